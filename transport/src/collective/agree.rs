//! The calls that work after a failure, both of which run the [consensus](super::consensus).

use std::pin::pin;

use super::Communicator;
use super::consensus::{Action, Estimate, script};
use super::derive::new_number;
use crate::client::{Awaited, Ballot};
use crate::endpoint::{Caller, Driver, block_on};
use crate::engine::{Condition, Deadline, Within};
use crate::platform::Wait;
use crate::{Endpoint, Error, Platform, Rank};

const AGREE: u32 = 1;
const SHRINK: u32 = 2;

impl Communicator {
    /// Gives every member that survives the same value: the bitwise AND of the `flags` of all
    /// survivors, and perhaps of some members that have died since they called this.
    ///
    /// It works even where other collective calls have failed, and deaths do not fail it. It waits for
    /// every member to call it or be gone, and ends any other collective call that one makes in its
    /// place. It takes as many rounds as there are members.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] if some members [`shrink`](Self::shrink) instead. After
    /// [`Error::Interrupted`] the others wait until this member leaves, and it cannot call this again.
    pub fn agree<P: Platform>(&self, endpoint: &mut Endpoint<P>, flags: u64) -> Result<u64, Error> {
        block_on(pin!(self.run_agree(endpoint, flags)))
    }

    /// A communicator of the members that are left, in their order here. Like
    /// [`agree`](Self::agree), it works after any failure, and every survivor gets the same. One that
    /// dies meanwhile may be in it, and then its collective calls fail, and it can shrink in turn.
    ///
    /// # Errors
    ///
    /// Those of `agree`.
    pub fn shrink<P: Platform>(&self, endpoint: &mut Endpoint<P>) -> Result<Self, Error> {
        block_on(pin!(self.run_shrink(endpoint)))
    }

    pub(crate) async fn run_agree(&self, driver: impl Driver, flags: u64) -> Result<u64, Error> {
        Ok(self.decide(driver, (AGREE, 1), flags).await?.flags)
    }

    pub(crate) async fn run_shrink(&self, mut driver: impl Driver) -> Result<Self, Error> {
        let number = driver.with(new_number)?;
        let Estimate { numbers, .. } = self.decide(&mut driver, (SHRINK, number), 0).await?;
        let voters = (0..).map(Rank).zip(&numbers).filter(|(_, number)| **number != 0);
        let group = self.group().include(&Vec::from_iter(voters.map(|(rank, _)| rank)))?;
        let survivors = self.part(group, number, |Rank(member)| numbers[member as usize]);
        // The others have taken this member for gone, as when its links have ended.
        Self::of(survivors).ok_or(Error::NoSuchRank { rank: self.rank(), size: self.size() })
    }

    async fn decide(
        &self,
        driver: impl Driver,
        (call, number): (u32, u32),
        flags: u64,
    ) -> Result<Estimate, Error> {
        let mut caller = Caller { driver, within: Within(Some(&self.space)) };
        caller.driver.check_may_wait()?;
        caller.enter(|endpoint, within| endpoint.engine.calls().begin_agreement(within))?;
        let (Rank(own), size) = (self.rank(), self.size());
        let numbers = (0..size).map(|rank| if rank == own { number } else { 0 }).collect();
        let mut estimate = Estimate { calls: call, flags, numbers };
        for action in script(own, size) {
            match action {
                Action::Tell(to) => caller.enter(|endpoint, within| {
                    endpoint.engine.calls().send_vote(within, Rank(to), &estimate.encode())
                })?,
                Action::Merge(from) => {
                    let vote = hear(&mut caller, Rank(from), size).await?;
                    vote.iter().for_each(|vote| estimate.merge(vote));
                }
                Action::Adopt(from) => {
                    estimate = hear(&mut caller, Rank(from), size).await?.unwrap_or(estimate);
                }
            }
        }
        for rank in 0..size {
            wait(&mut caller, Rank(rank), false).await?;
        }
        caller.enter(|endpoint, within| endpoint.engine.calls().end_agreement(within))?;
        if estimate.calls != call {
            let why = "the members are in different collective calls: agree and shrink";
            return Err(Error::InvalidArgument(why.to_owned()));
        }
        Ok(estimate)
    }
}

/// The next estimate of the member `from`, unless it is gone.
async fn hear<D: Driver>(
    caller: &mut Caller<'_, D>,
    from: Rank,
    size: u32,
) -> Result<Option<Estimate>, Error> {
    match wait(caller, from, true).await {
        Err(Error::PeerGone { .. }) => return Ok(None),
        outcome => outcome?,
    }
    let vote = caller.enter(|endpoint, within| {
        Ok(endpoint.engine.calls().take_vote((within, within.peer(from)?), Estimate::decode))
    })?;
    Ok(vote.filter(|vote| vote.numbers.len() == size as usize))
}

/// Waits for the next vote of `member`, or else until those for it have gone.
async fn wait<D: Driver>(
    caller: &mut Caller<'_, D>,
    member: Rank,
    is_vote: bool,
) -> Result<(), Error> {
    let (space, peer) = (caller.within.0.cloned(), caller.within.peer(member)?);
    let ballot = Awaited::Ballot(Ballot { space, peer, is_vote });
    caller.expect(Condition::Client(Wait::Barrier(peer), ballot), Deadline::Never).await.map(drop)
}
