//! Message spaces, and the ranks by which their calls name peers.

use std::sync::Arc;

use super::envelope::{Context, Envelope, Pattern};
use super::message::{Message, Status};
use crate::job::{Owner, Roster};
use crate::{Error, Rank, Tag};

/// A communicator's message space, and those who can be named in it.
#[derive(Debug)]
pub struct Space {
    pub(crate) owner: Owner,
    /// This process's own, which it uses for no other space. Frames carry that of their receiver.
    pub(crate) number: u32,
    /// What each member's number is above that, wrapping. `None` if all have the same.
    pub(crate) offsets: Option<Arc<[u32]>>,
    pub(crate) roster: Roster,
}

impl Space {
    pub(crate) const WORLD: u32 = 0;
    /// The last of those that every endpoint has.
    pub(crate) const LOCAL: u32 = 2;

    /// The number that it has at `member`.
    pub(crate) fn number_at(&self, Rank(member): Rank) -> u32 {
        let offset = self.offsets.as_ref().and_then(|all| all.get(member as usize));
        self.number.wrapping_add(offset.copied().unwrap_or(0))
    }
}

/// Where a call is made: in a communicator, or with `None` among the endpoint's own ranks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Within<'a>(pub(crate) Option<&'a Arc<Space>>);

impl Within<'_> {
    pub(crate) const OWN: Within<'static> = Within(None);

    /// For the program's messages and agreements, as they arrive at this process.
    #[inline(always)]
    pub(crate) fn context(self) -> Context {
        Context(self.0.map_or(0, |space| 2 * space.number))
    }

    /// The [`context`](Self::context) of `member`, which a frame for it must carry.
    #[inline(always)]
    pub(crate) fn context_at(self, member: Rank) -> Context {
        Context(self.0.map_or(0, |space| space.number_at(member).wrapping_mul(2)))
    }

    /// Fails unless the space belongs to `owner`.
    #[inline(always)]
    pub(crate) fn check(self, owner: Owner) -> Result<(), Error> {
        match self.0 {
            Some(space) if space.owner != owner => space.owner.check(owner),
            _ => Ok(()),
        }
    }

    pub(crate) fn is_of(self, owner: Owner) -> bool {
        self.0.is_none_or(|space| space.owner == owner)
    }

    /// How many members there are, where the job has `size`.
    #[inline]
    pub(crate) fn count(self, size: u32) -> u32 {
        self.0.map_or(size, |space| space.roster.group.size())
    }

    /// The endpoint's rank for `member`.
    #[inline(always)]
    pub(crate) fn peer(self, member: Rank) -> Result<Rank, Error> {
        match self.0 {
            Some(space) => space.roster.peer(member),
            None => Ok(member),
        }
    }

    /// The inverse of [`peer`](Self::peer).
    #[inline(always)]
    pub(crate) fn member(self, peer: Rank) -> Option<Rank> {
        self.0.map_or(Some(peer), |space| space.roster.member(peer))
    }

    #[inline(always)]
    pub(crate) fn envelope(self, to: Rank, tag: Tag) -> Result<Envelope, Error> {
        Ok(Envelope { context: self.context_at(to), peer: self.peer(to)?, tag })
    }

    #[inline(always)]
    pub(crate) fn pattern(
        self,
        (source, tag): (Option<Rank>, Option<Tag>),
    ) -> Result<Pattern, Error> {
        let source = match source {
            Some(member) => Some(self.peer(member)?),
            None => None,
        };
        Ok(Pattern { context: self.context(), source, tag })
    }

    /// Makes a status that names one of the endpoint's peers name that member.
    #[inline(always)]
    pub(crate) fn status(self, status: Status) -> Status {
        Status { source: self.member(status.source).unwrap_or(status.source), ..status }
    }

    /// Likewise for a message, in place.
    #[inline(always)]
    pub(crate) fn rename(self, message: &mut Message) {
        message.source = self.member(message.source).unwrap_or(message.source);
    }

    /// Likewise for an error.
    #[inline(always)]
    pub(crate) fn error(self, error: Error) -> Error {
        match self.0 {
            Some(space) => space.roster.translate(error),
            None => error,
        }
    }
}
