//! A group with a message space of its own.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use super::shorthand::point_to_point;
use super::tree::{Call, Tree};
use crate::element::{decode, encode};
use crate::endpoint::{Driver, HasSpace, MessageSpace, block_on};
use crate::engine::Space;
use crate::job::{Name, Roster};
use crate::layout::Reader;
use crate::{Element, Endpoint, Error, Group, Message, Platform, Rank, Status, Tag};

/// A [`Group`] that this process is in, with a message space of its own. Its calls, and their
/// errors, use the group's ranks. It works only with the endpoint that made it, and needs no freeing.
///
/// ```
/// let mut endpoint = shmlink::Endpoint::init()?;
/// let world = endpoint.world();
///
/// let mut sum = [world.rank().0 + 1];
/// world.all_reduce(&mut endpoint, &mut sum, |a, b| a + b)?;
/// assert_eq!(sum[0], world.size() * (world.size() + 1) / 2);
/// # Ok::<(), shmlink::Error>(())
/// ```
///
/// # Collective calls
///
/// Every member makes the same collective calls, in the same order. If a member is gone, a call
/// fails with [`Error::PeerGone`] at each member whose result depends on it, and none is left
/// waiting. Any other failure of one member reaches the others as [`Error::Abandoned`]. Where a
/// call has failed so, later ones that move data fail too, while sends and receives go on working.
#[derive(Clone)]
pub struct Communicator {
    pub(crate) space: Arc<Space>,
    rank: Rank,
}

impl<P: Platform> Endpoint<P> {
    /// The communicator of the whole job. Its message space is that of the endpoint's own calls, so
    /// its receives from any source also take the messages of processes that have connected.
    pub fn world(&self) -> Communicator {
        self.built_in(Space::WORLD, Group::of_job(Name::OWN_JOB, self.size(), self.rank()))
    }

    /// The communicator of the job's ranks on this machine.
    pub fn local_communicator(&self) -> Communicator {
        self.built_in(Space::LOCAL, self.own_ranks(self.job().local_ranks()))
    }

    /// The communicator of this rank alone.
    pub fn self_communicator(&self) -> Communicator {
        self.built_in(Space::SELF, self.own_ranks(&[self.rank()]))
    }

    fn own_ranks(&self, ranks: &[Rank]) -> Group {
        self.world().group().include(ranks).expect("start-up has checked them")
    }

    fn built_in(&self, number: u32, group: Group) -> Communicator {
        let space =
            Arc::new(Space { owner: self.engine.owner, number, roster: Roster::new(group) });
        Communicator::of(space).expect("this rank is a member")
    }
}

impl Communicator {
    /// `None` if this process is not a member.
    pub(crate) fn of(space: Arc<Space>) -> Option<Self> {
        Some(Self { rank: space.roster.group.rank()?, space })
    }

    /// This process's rank.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// How many members it has.
    pub fn size(&self) -> u32 {
        self.group().size()
    }

    /// Its members.
    pub fn group(&self) -> &Group {
        &self.space.roster.group
    }

    /// The same message space among some members only, for the survivors of a test to meet in.
    #[doc(hidden)]
    pub fn among(&self, group: Group) -> Option<Self> {
        self.numbered(group, self.space.number)
    }

    /// The message space `number` among some members, who have agreed on it by themselves and use
    /// it for nothing else. Numbers are below 2^31 - 1, and this crate counts its own up from 0.
    #[doc(hidden)]
    pub fn numbered(&self, group: Group, number: u32) -> Option<Self> {
        let Space { owner, roster, .. } = &*self.space;
        Self::of(Arc::new(Space { owner: *owner, number, roster: roster.part(group) }))
    }

    point_to_point!();

    /// Waits until every member has called this.
    ///
    /// # Errors
    ///
    /// [`Error::PeerGone`] if a member left without calling it, and [`Error::Unreachable`].
    pub fn barrier<P: Platform>(&self, endpoint: &mut Endpoint<P>) -> Result<(), Error> {
        endpoint.on(self).barrier()
    }

    /// Replaces every member's `bytes` with those of `root`.
    ///
    /// Even if they are few or none, they then lie in an allocation of 16 bytes or more, which
    /// `malloc` aligns as a [`Message`](crate::Message) is aligned.
    ///
    /// # Errors
    ///
    /// Those of a [collective call](Self#collective-calls), and [`Error::NoSuchRank`].
    pub fn broadcast<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        root: Rank,
        bytes: &mut Vec<u8>,
    ) -> Result<(), Error> {
        block_on(pin!(self.run_broadcast(endpoint, root, bytes)))
    }

    /// Gives every member's `bytes`, in order of rank. Their lengths may differ, and each is
    /// aligned as those of [`broadcast`](Self::broadcast) are.
    ///
    /// # Errors
    ///
    /// Those of a [collective call](Self#collective-calls).
    pub fn all_gather<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        bytes: &[u8],
    ) -> Result<Vec<Vec<u8>>, Error> {
        block_on(pin!(self.run_all_gather(endpoint, bytes)))
    }

    /// Combines all members' `values`, element by element, and gives each member the result.
    ///
    /// `combine` must be associative. It gets the lower ranks' value first, and its calls depend
    /// only on the size, so sums of floats are the same at every member and in every run.
    ///
    /// # Errors
    ///
    /// Those of a [collective call](Self#collective-calls), and [`Error::InvalidArgument`] if the
    /// lengths differ. `values` are then unchanged.
    pub fn all_reduce<T: Element, P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        values: &mut [T],
        combine: impl FnMut(T, T) -> T,
    ) -> Result<(), Error> {
        block_on(pin!(self.run_all_reduce(endpoint, values, combine)))
    }

    pub(crate) async fn run_broadcast(
        &self,
        driver: impl Driver,
        root: Rank,
        bytes: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.space.roster.peer(root)?;
        let mut tree = Tree::begin((&self.space, self.rank), driver, Call::Broadcast(root))?;
        let outcome = tree.spread(bytes).await;
        tree.end(outcome).map(|()| align(bytes))
    }

    pub(crate) async fn run_all_gather(
        &self,
        driver: impl Driver,
        bytes: &[u8],
    ) -> Result<Vec<Vec<u8>>, Error> {
        let mut tree = Tree::begin((&self.space, self.rank), driver, Call::Gather)?;
        let mut all = [&encode(&[bytes.len() as u64]), bytes].concat();
        let merged = tree.merge(&mut all, |all, _, more| {
            all.extend_from_slice(more);
            Ok(())
        });
        let merged = merged.await;
        tree.end(merged.and_then(|()| {
            let parts = split(&all).filter(|parts| parts.len() == self.size() as usize);
            parts.ok_or_else(|| Error::InvalidArgument("an all-gather came out unsound".to_owned()))
        }))
    }

    pub(crate) async fn run_all_reduce<T: Element>(
        &self,
        driver: impl Driver,
        values: &mut [T],
        mut combine: impl FnMut(T, T) -> T,
    ) -> Result<(), Error> {
        let mut tree = Tree::begin((&self.space, self.rank), driver, Call::Reduce)?;
        let mut bytes = encode(values);
        let merged = tree.merge(&mut bytes, |ours, from, theirs| {
            if ours.len() != theirs.len() {
                let (rank, ours, theirs) = (self.rank, ours.len(), theirs.len());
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
}

impl HasSpace for Communicator {
    #[inline]
    fn space(&self) -> &Arc<Space> {
        &self.space
    }
}

impl MessageSpace for Communicator {}

/// An empty vector has no allocation and the address 1, and a short one may be aligned to less
/// than 16.
fn align(bytes: &mut Vec<u8>) {
    bytes.reserve(16usize.saturating_sub(bytes.len()));
}

/// Reads parts that each follow their length.
fn split(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (mut reader, mut parts) = (Reader(bytes), Vec::new());
    while !reader.0.is_empty() {
        let len = reader.wide()?;
        let mut part = reader.0.split_off(..len)?.to_vec();
        align(&mut part);
        parts.push(part);
    }
    Some(parts)
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Communicator");
        fields.field("rank", &self.rank).field("group", self.group()).finish_non_exhaustive()
    }
}
