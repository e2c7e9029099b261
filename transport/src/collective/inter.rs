//! Two groups that share a message space.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Communicator;
use super::shorthand::point_to_point;
use crate::endpoint::{HasSpace, MessageSpace};
use crate::engine::Space;
use crate::{Endpoint, Error, Group, Message, Platform, Rank, Status, Tag};

/// The way between a job and one that it has [spawned](Communicator::spawn). Every rank in its
/// calls is one of the *other* side.
#[derive(Clone)]
pub struct Intercommunicator {
    /// Its roster is the other side.
    space: Arc<Space>,
    /// The parents and then the children, in the last lane of that space.
    both: Communicator,
}

impl Communicator {
    /// Turns a new communicator into the way to `remote`, a part of it that lacks this process.
    #[doc(hidden)]
    pub fn divide(self, remote: Group) -> Intercommunicator {
        let space = self.part(remote, self.space.number, |member| self.space.number_at(member));
        Intercommunicator { space, both: self.lane(Space::LANES - 1) }
    }
}

impl Intercommunicator {
    /// Its sends and receives as those of a communicator, which takes no collective call.
    #[doc(hidden)]
    pub fn messages(&self) -> Communicator {
        Communicator { space: Arc::clone(&self.space), rank: self.both.rank }
    }

    pub(super) fn of_spaces([space, both]: [Arc<Space>; 2]) -> Self {
        Self { space, both: Communicator::of(both).expect("this process is on its own side") }
    }

    pub(super) fn into_spaces(self) -> [Arc<Space>; 2] {
        [self.space, self.both.space]
    }

    /// How many ranks the other side has.
    pub fn remote_size(&self) -> u32 {
        self.remote_group().size()
    }

    /// The other side.
    pub fn remote_group(&self) -> &Group {
        &self.space.roster.group
    }

    /// The communicator of both sides, the parents first. Every call gives the same one, and sends
    /// nothing.
    pub fn merged(&self) -> Communicator {
        self.both.clone()
    }

    point_to_point!();

    /// Waits for every process of both sides to call this, or for one to be gone, and then ends the
    /// links between the sides.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] with another endpoint.
    pub fn disconnect<P: Platform>(self, endpoint: &mut Endpoint<P>) -> Result<(), Error> {
        match self.both.barrier(endpoint) {
            Ok(()) | Err(Error::PeerGone { .. }) => endpoint.flush()?,
            Err(error) => return Err(error),
        }
        let others = &self.space.roster;
        others.group.names().for_each(|name| _ = endpoint.registry.relatives.peers.remove(&name));
        (0..others.group.size()).try_for_each(|at| endpoint.disconnect(others.peer(Rank(at))?))
    }
}

impl HasSpace for Intercommunicator {
    #[inline]
    fn space(&self) -> &Arc<Space> {
        &self.space
    }
}

impl MessageSpace for Intercommunicator {}

impl fmt::Debug for Intercommunicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Intercommunicator");
        fields.field("remote_group", self.remote_group()).finish_non_exhaustive()
    }
}
