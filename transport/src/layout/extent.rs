//! Translation between a place in a segment, which processes share, and a place in a mapping,
//! which they do not.

/// A range of a segment. Its numbers are 64 bits wide in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// Bytes from the start of the segment.
    pub offset: u64,
    /// Bytes in the range.
    pub len: u64,
}

impl Extent {
    /// The `len` bytes that lie `at` bytes into a mapping of `self`, if it holds them.
    #[inline]
    pub fn part(self, at: u64, len: u64) -> Option<Self> {
        (at.checked_add(len)? <= self.len)
            .then_some(Self { offset: self.offset.checked_add(at)?, len })
    }

    /// Where a mapping of `self` holds `part`, as position and length, in a process whose addresses
    /// are `W`. `None` if it does not hold all of it, or if `W` cannot reach its end.
    #[inline]
    pub fn locate<W: TryFrom<u64>>(self, part: Self) -> Option<(W, W)> {
        let at = part.offset.checked_sub(self.offset)?;
        let end = at.checked_add(part.len).filter(|&end| end <= self.len)?;
        W::try_from(end).ok()?;
        Some((at.try_into().ok()?, part.len.try_into().ok()?))
    }
}
