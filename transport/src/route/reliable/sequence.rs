//! The numbers of a stream's frames.

/// A frame's place in its stream. It wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequence(pub u32);

impl Sequence {
    /// Just before the wrap, so that every stream crosses it, and not only one in a long run.
    pub const FIRST: Self = Self(u32::MAX - 3);

    /// The place `frames` later.
    #[inline]
    pub fn plus(self, frames: u32) -> Self {
        Self(self.0.wrapping_add(frames))
    }

    /// How far this is past `other`. `None` if it is before.
    #[inline]
    pub(super) fn past(self, other: Self) -> Option<u32> {
        u32::try_from(self.0.wrapping_sub(other.0).cast_signed()).ok()
    }
}
