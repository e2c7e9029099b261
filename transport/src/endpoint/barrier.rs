//! A dissemination barrier. In round *k* each member signals the one 2^*k* places after it, and
//! waits for the one 2^*k* places before. After log *n* rounds, each has heard from all.
//!
//! Signals need no credit, so no flood holds them up. A member that finds another gone passes that
//! on at every distance, so that every survivor fails and none waits: in this barrier, or in the
//! next for those who got through this one.

use std::task::Poll;
use std::time::Duration;

use super::pattern::Everyone;
use super::{Context, Endpoint, Members, Patience};
use crate::layout::{Header, Kind};
use crate::platform::{Platform, Wait};
use crate::{Cause, Error, Rank};

/// A barrier that a call has left unfinished.
#[derive(Clone, Copy, Debug)]
pub(super) enum Unfinished {
    /// The signal to the member at this distance is on its way, and the next call goes on from here.
    At { distance: u64 },
    /// A member is gone, so no barrier in this message space will ever end.
    Broken(Signal),
}

/// The low word is the member that is gone, and the high word how. 0 says that all is well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signal(pub(crate) u64);

impl Signal {
    pub(crate) const ARRIVED: Self = Self(0);
    const CAUSES: [Cause; 4] = [Cause::Crashed, Cause::Exited, Cause::Absent, Cause::Disconnected];

    pub(crate) fn gone(rank: Rank, cause: Cause) -> Self {
        let how = Self::CAUSES.iter().position(|&known| known == cause).unwrap_or(3) as u64;
        Self((how + 1) << 32 | u64::from(rank.0))
    }

    pub(crate) fn check(self) -> Result<(), Error> {
        let Some(how) = (self.0 >> 32).checked_sub(1) else { return Ok(()) };
        let cause = Self::CAUSES[how.min(3) as usize];
        Err(Error::PeerGone { rank: Rank(self.0 as u32), cause })
    }
}

impl<P: Platform> Endpoint<P> {
    /// Waits until every rank of the job has called this.
    ///
    /// # Errors
    ///
    /// [`Error::PeerGone`] if a rank left without calling it. Every later barrier then fails too.
    pub fn barrier(&mut self) -> Result<(), Error> {
        self.barrier_in(Context::WORLD, &Everyone(self.size), Patience::Endless)
    }

    /// Like [`barrier`](Self::barrier), but waits for at most `timeout`.
    ///
    /// # Errors
    ///
    /// Also [`Error::Timeout`]. This rank has then entered the barrier, and its next call goes on
    /// waiting in the same one.
    pub fn barrier_timeout(&mut self, timeout: Duration) -> Result<(), Error> {
        self.barrier_in(Context::WORLD, &Everyone(self.size), Patience::For(timeout))
    }

    /// A barrier among the `members` of any message space. Its errors name them by their indices.
    #[doc(hidden)]
    pub fn barrier_in(
        &mut self,
        context: Context,
        members: &dyn Members,
        patience: Patience,
    ) -> Result<(), Error> {
        self.enter()?;
        let (count, patience) = (u64::from(members.count()), patience.starting(self.now()));
        let index = members.index_of(self.rank);
        let index = index.ok_or(Error::NoSuchRank { rank: self.rank, size: members.count() })?;
        let after = |places: u64| members.at(((u64::from(index) + places) % count) as u32);
        let member = |rank| members.index_of(rank).map_or(rank, Rank);
        let header = Header { kind: Kind::SIGNAL, context: context.0, tag: 0 };
        let signalled = match self.barriers.get(&context) {
            Some(&Unfinished::Broken(signal)) => return signal.check(),
            Some(&Unfinished::At { distance }) => distance,
            None => 0,
        };
        let distances = (0..u32::BITS).map(|round| 1 << round).filter(|&d| d < count);
        for distance in distances.clone().filter(|&distance| distance >= signalled) {
            let (to, from) = (after(distance), after(count - distance));
            if distance > signalled {
                if let Err(Error::Unreachable { .. }) = self.reach(to) {
                    return Err(Error::Unreachable { rank: member(to) });
                }
                self.desk.peers.tell(to, header, Signal::ARRIVED.0);
                self.pump();
            }
            match self.finish_round(context, to, (from, member(from)), patience) {
                Ok(()) => {}
                Err(Error::PeerGone { rank, cause }) => {
                    let signal = Signal::gone(rank, cause);
                    distances.for_each(|each| self.desk.peers.tell(after(each), header, signal.0));
                    self.pump();
                    self.barriers.insert(context, Unfinished::Broken(signal));
                    return Err(Error::PeerGone { rank, cause });
                }
                Err(error) => {
                    self.barriers.insert(context, Unfinished::At { distance });
                    return Err(error);
                }
            }
        }
        self.barriers.remove(&context);
        Ok(())
    }

    /// Waits until our signal has gone, since there may be no later call, and theirs has come.
    fn finish_round(
        &mut self,
        context: Context,
        to: Rank,
        (from, member): (Rank, Rank),
        patience: Patience,
    ) -> Result<(), Error> {
        self.wait_until(Wait::Barrier(from), patience, |this| {
            let peers = &mut this.desk.peers;
            let has_gone = !peers.get(to).is_some_and(|peer| peer.outbox.has_control(Kind::SIGNAL));
            if let Some(signals) = peers.get_mut(from).map(|peer| &mut peer.signals)
                && let Some(place) = signals.iter().position(|&(of, _)| of == context)
            {
                Signal(signals[place].1).check()?;
                if !has_gone {
                    return Poll::Pending;
                }
                signals.remove(place);
                peers.forget_if_spent(from);
                return Poll::Ready(Ok(()));
            }
            this.reach(from).map_err(|error| match error {
                Error::PeerGone { cause, .. } => Error::PeerGone { rank: member, cause },
                Error::Unreachable { .. } => Error::Unreachable { rank: member },
                other => other,
            })?;
            Poll::Pending
        })
    }
}
