//! What collective calls and agreements wait for.

use std::sync::Arc;

use super::signature::Signature;
use super::space::{Position, Space};
use crate::{Error, Rank};

/// Names the [`Team`](super::team::Team) of a communicator, for as long as that lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TeamId(pub(super) usize);

/// A call that has begun, and has yet to [end](super::Engine::end_call).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ticket {
    pub(crate) team: TeamId,
    pub(super) position: Position,
    pub(super) signature: Signature,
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
    pub(super) team: TeamId,
    pub(super) position: Position,
    pub(super) member: u32,
    pub(super) peer: Rank,
    pub(super) want: Want,
    /// The team's when the call last looked.
    pub(super) news: u64,
    /// How often it has been found wanting.
    pub(super) looks: u32,
    /// No caller waits for this, so its end is an [event](super::Event::Collectives).
    pub(crate) is_background: bool,
}

/// What an agreement needs of a member: its next vote, or else that the frames for it have gone.
pub(crate) struct Ballot {
    pub(crate) space: Option<Arc<Space>>,
    pub(crate) peer: Rank,
    pub(crate) is_vote: bool,
}
