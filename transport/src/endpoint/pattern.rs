//! What a receive asks for.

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
    #[inline]
    pub(super) fn world(peer: Rank, tag: Tag) -> Self {
        Self { context: Context::WORLD, peer, tag }
    }

    #[inline]
    pub(super) fn of(peer: Rank, header: Header) -> Self {
        Self { context: Context(header.context), peer, tag: Tag(header.tag) }
    }

    #[inline]
    pub(super) fn header(self, kind: Kind) -> Header {
        Header { kind, context: self.context.0, tag: self.tag.0 }
    }
}

/// The messages that a receive accepts. `None` is any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// Their message space.
    pub context: Context,
    /// Their sender.
    pub source: Option<Rank>,
    /// Their tag.
    pub tag: Option<Tag>,
}

impl Pattern {
    /// A pattern in the endpoint's own message space.
    #[inline]
    pub fn world(source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>) -> Self {
        Self { context: Context::WORLD, source: source.into(), tag: tag.into() }
    }

    /// Whether it accepts a message in `envelope`.
    #[inline]
    pub fn matches(self, envelope: Envelope) -> bool {
        self.context == envelope.context
            && self.source.is_none_or(|source| source == envelope.peer)
            && self.tag.is_none_or(|tag| tag == envelope.tag)
    }
}

/// The endpoint's ranks that share a message space, in an order that they all agree on.
pub trait Members {
    /// How many there are.
    fn count(&self) -> u32;

    /// The one at `index`, which is below the count.
    fn at(&self, index: u32) -> Rank;

    /// The inverse of [`at`](Self::at).
    fn index_of(&self, rank: Rank) -> Option<u32>;
}

/// The members of a job of this size.
pub(super) struct Everyone(pub(super) u32);

impl Members for Everyone {
    fn count(&self) -> u32 {
        self.0
    }

    fn at(&self, index: u32) -> Rank {
        Rank(index)
    }

    fn index_of(&self, rank: Rank) -> Option<u32> {
        (rank.0 < self.0).then_some(rank.0)
    }
}
