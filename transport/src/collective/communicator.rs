//! A group with a message space of its own.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::shorthand::point_to_point;
use crate::endpoint::{HasSpace, MessageSpace};
use crate::engine::Space;
use crate::job::{Name, Roster};
use crate::{Endpoint, Error, Group, Message, Platform, Rank, Status, Tag};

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
/// Besides the calls below, [`Endpoint::on`] runs any [`Collective`](crate::Collective) in it.
///
/// Every member makes the same collective calls, in the same order. Members that disagree on the
/// call, the root, the type or a length get an error that says so, in that call or in a later
/// one. The root of a short broadcast or scatter, and a leaf of a short reduction or gather, do not wait
/// for the others.
/// If a member is gone, a call fails with [`Error::PeerGone`] at each member whose result depends on
/// it, and none is left waiting. Any other failure of one member reaches the others as
/// [`Error::Abandoned`].
///
/// Where a call has failed so, its output may have been written in part, and later calls that move
/// data fail too. Sends and receives go on working, and [`shrink`](Self::shrink) gives a
/// communicator that works again.
#[derive(Clone)]
pub struct Communicator {
    pub(crate) space: Arc<Space>,
    pub(super) rank: Rank,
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
        let space = Arc::new(Space::new(self.engine.owner, number, Roster::new(group)));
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

    /// The same message space among some members only. Its collective calls must be the space's only ones.
    #[doc(hidden)]
    pub fn among(&self, group: Group) -> Option<Self> {
        Self::of(self.part(group, self.space.number, |it| self.space.number_at(it)))
    }

    /// A new space among some members, for which each member of this one has taken a
    /// [number](crate::Raw::new_number). `None` if this process is not among them.
    #[doc(hidden)]
    pub fn numbered(&self, group: Group, numbers: &[u32]) -> Option<Self> {
        let number_at = |Rank(member)| numbers[member as usize];
        Self::of(self.part(group, number_at(self.rank), number_at))
    }

    /// The same members in a further space that needs no agreement. A binding has the lanes 1 to 3. Only
    /// one result of this may be used for collective calls, which are counted for as long as that lives.
    #[doc(hidden)]
    pub fn lane(&self, lane: u32) -> Self {
        Self { space: Arc::new(self.space.lane(lane)), rank: self.rank }
    }

    /// A space among some members, which has `number` here and `number_at` each of these ranks.
    pub(super) fn part(
        &self,
        group: Group,
        number: u32,
        number_at: impl Fn(Rank) -> u32,
    ) -> Arc<Space> {
        let members = group.names().filter_map(|name| self.group().rank_of(name));
        let roster = self.space.roster.part(group.clone());
        Arc::new(self.space.derive(number, roster, members.map(number_at)))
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
}

impl HasSpace for Communicator {
    #[inline]
    fn space(&self) -> &Arc<Space> {
        &self.space
    }
}

impl MessageSpace for Communicator {}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Communicator");
        fields.field("rank", &self.rank).field("group", self.group()).finish_non_exhaustive()
    }
}
