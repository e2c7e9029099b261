//! How the calls of a communicator are counted.

use crate::Tag;

/// The place of a collective call among those of its message space. It wraps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position(pub(super) u32);

impl Position {
    #[inline]
    pub(super) fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    /// How many calls it is after `earlier`.
    #[inline]
    pub(super) fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0)
    }

    /// Whether it is `origin`, or later.
    #[inline]
    pub(super) fn is_from(self, origin: Self) -> bool {
        self.0.wrapping_sub(origin.0).cast_signed() >= 0
    }

    /// That of its frames.
    #[inline]
    pub(super) fn tag(self) -> Tag {
        Tag(self.0)
    }
}
