//! How a collective call moves its data where a member runs the first release.
//!
//! Data goes up and down a binomial tree. Each message has a receive that waits for nothing else,
//! so no cap on unexpected messages can stop a call. Whatever the root, a member's neighbours in the
//! tree are a power of two away from it, and so get its notice if its call fails.

use super::Communicator;
use crate::element::{decode, encode};
use crate::endpoint::{Caller, Driver, Held, lend};
use crate::engine::{
    Deadline, Envelope, Holder, NOTICE, Pattern, Position, Receive, Send, Target, Within,
    read_notice,
};
use crate::layout::Reader;
use crate::{Element, Error, Message, Rank, Tag};

/// What the members are doing. It is the tag of their messages, so that a mix-up is noticed.
#[derive(Clone, Copy)]
enum Call {
    Gather,
    Reduce,
    Broadcast(Rank),
}

/// One member's part in a call. Unless it [succeeds](Self::end), the others hear that it has failed.
pub(super) struct Tree<'a, D: Driver> {
    caller: Caller<'a, D>,
    tag: Tag,
    rank: u32,
    size: u32,
    /// This member's distance after the root.
    place: u32,
    /// `None` while the call lasts, and so if it is cancelled or panics.
    outcome: Option<Result<(), Error>>,
}

impl<'a, D: Driver> Tree<'a, D> {
    pub(super) async fn broadcast(
        members: &'a Communicator,
        driver: D,
        root: Rank,
        bytes: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let mut tree = Self::begin(members, driver, Call::Broadcast(root))?;
        let outcome = tree.spread(bytes).await;
        tree.end(outcome)
    }

    pub(super) async fn all_gather(
        members: &'a Communicator,
        driver: D,
        bytes: &[u8],
    ) -> Result<Vec<Vec<u8>>, Error> {
        let mut tree = Self::begin(members, driver, Call::Gather)?;
        let mut all = [&encode(&[bytes.len() as u64]), bytes].concat();
        let merged = tree.merge(&mut all, |all, _, more| {
            all.extend_from_slice(more);
            Ok(())
        });
        let merged = merged.await;
        tree.end(merged.and_then(|()| {
            let parts = split(&all).filter(|parts| parts.len() == members.size() as usize);
            parts.ok_or_else(|| Error::InvalidArgument("an all-gather came out unsound".to_owned()))
        }))
    }

    pub(super) async fn all_reduce<T: Element>(
        members: &'a Communicator,
        driver: D,
        values: &mut [T],
        mut combine: impl FnMut(T, T) -> T,
    ) -> Result<(), Error> {
        let (mut tree, mut bytes) = (Self::begin(members, driver, Call::Reduce)?, encode(values));
        let merged = tree.merge(&mut bytes, |ours, from, theirs| {
            if ours.len() != theirs.len() {
                let (rank, ours, theirs) = (members.rank(), ours.len(), theirs.len());
                return Err(Error::InvalidArgument(format!(
                    "rank {rank} reduces {ours} bytes, but rank {from} reduces {theirs}"
                )));
            }
            let pairs = decode(ours).zip(decode(theirs));
            *ours = encode(&pairs.map(|(a, b)| combine(a, b)).collect::<Vec<T>>());
            Ok(())
        });
        let merged = merged.await;
        tree.end(merged)?;
        values.iter_mut().zip(decode(&bytes)).for_each(|(value, result)| *value = result);
        Ok(())
    }

    fn begin(members: &'a Communicator, driver: D, call: Call) -> Result<Self, Error> {
        let (space, Rank(rank)) = (&members.space, members.rank());
        let (mut caller, size) =
            (Caller { driver, within: Within(Some(space)) }, space.roster.group.size());
        caller.enter(|endpoint, within| Ok(endpoint.engine.check_call(within, None)))??;
        if size > 1 {
            caller.driver.check_may_wait()?;
        }
        let (tag, root) = match call {
            Call::Gather => (1, 0),
            Call::Reduce => (2, 0),
            Call::Broadcast(Rank(root)) => (3 + root, root),
        };
        let place = (rank + size - root) % size;
        Ok(Self { caller, tag: Tag(tag), rank, size, place, outcome: None })
    }

    fn end<T>(mut self, outcome: Result<T, Error>) -> Result<T, Error> {
        self.outcome = Some(outcome.as_ref().map(drop).map_err(Error::clone));
        outcome
    }

    /// Merges the bytes of all members, in order, and gives every member the result.
    async fn merge(
        &mut self,
        bytes: &mut Vec<u8>,
        mut merge: impl FnMut(&mut Vec<u8>, Rank, &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for child in self.children() {
            merge(bytes, child, &self.recv(child).await?)?;
        }
        if let Some(parent) = self.parent() {
            self.send(parent, bytes).await?;
        }
        self.spread(bytes).await
    }

    /// Gives every member the root's `bytes`.
    async fn spread(&mut self, bytes: &mut Vec<u8>) -> Result<(), Error> {
        if let Some(parent) = self.parent() {
            let message = self.recv(parent).await?;
            bytes.clear();
            bytes.extend_from_slice(&message);
        }
        for child in self.children().into_iter().rev() {
            self.send(child, bytes).await?;
        }
        Ok(())
    }

    fn parent(&self) -> Option<Rank> {
        let before = |distance: u32| Rank((self.rank + self.size - distance) % self.size);
        (self.place > 0).then(|| before(1 << self.place.trailing_zeros()))
    }

    /// The nearest first.
    fn children(&self) -> Vec<Rank> {
        let distances = (0..self.place.trailing_zeros()).map(|round| 1 << round);
        let distances = distances.take_while(|&distance| distance < self.size - self.place);
        distances.map(|distance| Rank((self.rank + distance) % self.size)).collect()
    }

    /// Sends, unless the receiver's notice comes first.
    #[allow(unsafe_code)]
    async fn send(&mut self, member: Rank, bytes: &[u8]) -> Result<(), Error> {
        let (within, mode) = (self.caller.within, self.caller.mode(Deadline::Never));
        let (context, peer) = (within.inner_context(), within.peer(member)?);
        let to = Envelope { context, peer, tag: self.tag };
        if self.caller.enter(|endpoint, _| Ok(endpoint.engine.send_now(to, bytes)))? {
            return Ok(());
        }
        // SAFETY: `held` collects or abandons the request, and if `D` blocks nothing suspends before.
        let send = Send::new(to, unsafe { lend::<D>(bytes.into()) }, mode);
        let notice = Pattern { context, source: Some(peer), tag: Some(NOTICE) };
        let notice = Receive::new(notice, None, Target::Message(None), Deadline::Never);
        let (notice, sent) = self.caller.enter(|endpoint, _| {
            let engine = &mut endpoint.engine;
            Ok((engine.receive(notice, Holder::Call), engine.send(send, Holder::Call)))
        })?;
        let ids = [*sent.as_ref().unwrap_or(&notice), notice];
        let mut held = Held::new(&mut self.caller.driver, ids);
        let waited = match sent {
            Ok(_) => held.driver.until_any(&ids, Deadline::Never).await,
            Err(error) => Err(error),
        };
        let Err(error) = waited.and_then(|()| held.collect(0)?.outcome) else { return Ok(()) };
        Err(held
            .collect(1)?
            .into_message()
            .map_or(within.error(error), |n| read_notice(member, &n)))
    }

    async fn recv(&mut self, from: Rank) -> Result<Message, Error> {
        let within = self.caller.within;
        let (context, source) = (within.inner_context(), Some(within.peer(from)?));
        let message =
            self.caller.recv_from(Pattern { context, source, tag: None }, Deadline::Never);
        match message.await? {
            message if message.tag() == self.tag => Ok(message),
            message if message.tag() == NOTICE => Err(read_notice(from, &message)),
            _ => Err(Error::InvalidArgument(format!(
                "ranks {from} and {} are in different collective calls, or name different roots",
                self.rank
            ))),
        }
    }
}

impl<D: Driver> Drop for Tree<'_, D> {
    fn drop(&mut self) {
        if let Err(error) = self.outcome.take().unwrap_or(Err(Error::Cancelled)) {
            let space = self.caller.within.0.cloned();
            self.caller.driver.clean_up(move |engine| {
                engine.give_up(Within(space.as_ref()), (Position::default(), &error), &[])
            });
        }
    }
}

/// Reads parts that each follow their length.
fn split(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (mut reader, mut parts) = (Reader(bytes), Vec::new());
    while !reader.0.is_empty() {
        let len = reader.wide()?;
        parts.push(reader.0.split_off(..len)?.to_vec());
    }
    Some(parts)
}
