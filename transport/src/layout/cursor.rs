//! Counting slots, modulo 2^32.

/// How many slots of a FIFO have been written, or read. A slot's stamp is its cursor.
///
/// Cursors have no order, only distances, so the wrap is no special case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor(pub u32);

impl Cursor {
    /// Every FIFO starts two slots before the wrap, so every test and every job crosses it.
    pub const START: Self = Self(u32::MAX - 1);

    /// The cursor `slots` later.
    #[inline]
    pub fn plus(self, slots: u32) -> Self {
        Self(self.0.wrapping_add(slots))
    }

    /// The cursor `slots` earlier.
    #[inline]
    pub fn minus(self, slots: u32) -> Self {
        Self(self.0.wrapping_sub(slots))
    }

    /// The free slots of a FIFO of `size` that is written up to `self` and read up to `read`.
    /// `None` if no reader could be there.
    #[inline]
    pub fn room(self, read: Self, size: u32) -> Option<u32> {
        size.checked_sub(self.0.wrapping_sub(read.0))
    }
}
