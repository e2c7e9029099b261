//! What collective calls and agreements wait for.

use std::sync::Arc;

use super::position::Position;
use crate::engine::{Envelope, Space, Within};
use crate::{Error, Rank, Tag};

/// Names the [`Team`](super::team::Team) of a communicator, for as long as that lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TeamId(pub(super) u32);

/// A call that has begun, and has yet to [end](super::calls::Calls::end).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ticket {
    pub(crate) team: TeamId,
    pub(super) position: Position,
}

/// What a call lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Want {
    /// The end of the calls before it.
    Turn,
    /// A member's first or second post.
    Post { is_second: bool },
    /// Room in its ring for so many bytes.
    Room(usize),
    /// A frame with a member's data.
    Data,
    /// A frame that says that a member has taken data, unless it is gone.
    Answer,
    /// Room in the link for the frames that it has queued.
    Link,
}

/// Why a call cannot go on.
#[derive(Debug)]
pub(crate) enum Halt {
    /// For a member.
    Wait(u32, Want),
    Fail(Box<Error>),
    /// It is a barrier, which must start again in the reserve, since an earlier call has failed.
    Move(Box<Error>),
}

impl From<Error> for Halt {
    #[cold]
    fn from(error: Error) -> Self {
        Self::Fail(error.into())
    }
}

/// What a collective call needs before it can go on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    pub(super) ticket: Ticket,
    pub(super) member: u32,
    pub(super) peer: Rank,
    pub(super) want: Want,
    /// The team's when the call last looked.
    pub(super) news: u64,
    /// How often it has been found wanting.
    pub(super) looks: u32,
    /// No caller waits for this, so its end is an [event](crate::engine::Event::Background).
    pub(crate) is_background: bool,
}

/// What an agreement needs of a member: its next vote, or else that the frames for it have gone.
pub(crate) struct Ballot {
    pub(crate) space: Option<Arc<Space>>,
    pub(crate) peer: Rank,
    pub(crate) is_vote: bool,
}

/// The envelope of the votes of `peer`. They have no positions, which differ if members have failed in
/// different calls.
pub(super) fn votes_of(within: Within<'_>, peer: Rank) -> Envelope {
    Envelope { context: within.context(), peer, tag: Tag(u32::MAX) }
}
