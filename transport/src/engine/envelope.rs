//! What matching knows of a message, and what a receive asks for.

use crate::layout::{Header, Kind};
use crate::{Rank, Tag};

/// Stands for every source, or for every tag, in a receive. So does `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Any;

impl From<Any> for Option<Rank> {
    fn from(_: Any) -> Self {
        None
    }
}

impl From<Any> for Option<Tag> {
    fn from(_: Any) -> Self {
        None
    }
}

/// A message space. No receive sees the messages of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context(pub u32);

impl Context {
    /// That of the endpoint's own calls.
    pub const WORLD: Self = Self(0);
    /// That of replies. A reply's tag is the number, on its link, of the message that it answers.
    pub(crate) const REPLIES: Self = Self(u32::MAX);

    /// That of the collective calls of the communicator whose messages have this one.
    #[inline]
    pub(crate) fn inner(self) -> Self {
        Self(self.0 + 1)
    }

    /// Whether the program's own sends use it, and not collective calls or replies.
    pub(crate) fn is_programs(self) -> bool {
        self.0.is_multiple_of(2)
    }
}

/// All that matching knows of a message. The peer is its source, or for a sender its destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// Its message space.
    pub context: Context,
    /// The other end.
    pub peer: Rank,
    /// Its tag.
    pub tag: Tag,
}

impl Envelope {
    pub(crate) fn of(peer: Rank, header: Header) -> Self {
        Self { context: Context(header.context), peer, tag: Tag(header.tag) }
    }

    /// Accepts just what has this envelope.
    pub(crate) fn pattern(self) -> Pattern {
        Pattern { context: self.context, source: Some(self.peer), tag: Some(self.tag) }
    }

    /// All that accept it.
    #[inline]
    pub(super) fn patterns(self) -> [Pattern; 4] {
        let (context, source, tag) = (self.context, Some(self.peer), Some(self.tag));
        let all = [(source, tag), (source, None), (None, tag), (None, None)];
        all.map(|(source, tag)| Pattern { context, source, tag })
    }

    pub(crate) fn header(self, kind: Kind) -> Header {
        Header { kind, context: self.context.0, tag: self.tag.0 }
    }
}

/// The messages that a receive accepts. `None` is any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pattern {
    /// Their message space.
    pub context: Context,
    /// Their sender.
    pub source: Option<Rank>,
    /// Their tag.
    pub tag: Option<Tag>,
}

impl Pattern {
    /// Whether it accepts a message in `envelope`.
    pub fn matches(self, envelope: Envelope) -> bool {
        self.context == envelope.context
            && self.source.is_none_or(|source| source == envelope.peer)
            && self.tag.is_none_or(|tag| tag == envelope.tag)
    }
}
