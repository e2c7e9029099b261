//! How far away the readers of some memory are.

use super::Memory;

/// Up to so many bytes, `memcpy` uses vectors, and any copy fetches the lines that it writes.
pub(crate) const PORTION_BYTES: usize = 2048;
/// By the time that a longer body's fragment comes round again in a pool of the default size, its lines have left the reader's own cache.
/// To replace them is then the faster way at any distance.
pub(crate) const MAX_CACHED_BYTES: usize = 24 << 10;
/// One write in so many measures.
const PERIOD: u8 = 64;
/// So many measurements in a row change a settled opinion, since an interrupt or a page fault can
/// spoil one.
const PATIENCE: u8 = 2;

/// What a writer has measured of its readers. It has no effect but on speed.
#[derive(Debug, Default)]
pub struct Distance {
    writes_left: u8,
    /// From [`PATIENCE`] on they are far. It stays below twice that.
    opinion: u8,
}

impl Distance {
    /// Whether the readers seem far. Now and then it asks `measure`.
    #[inline(always)]
    pub fn is_far(&mut self, measure: impl FnOnce() -> bool) -> bool {
        if self.writes_left == 0 {
            let step = if measure() { 1 } else { -1 };
            self.opinion = self.opinion.saturating_add_signed(step).min(2 * PATIENCE - 1);
            self.writes_left = PERIOD;
        }
        self.writes_left -= 1;
        self.opinion >= PATIENCE
    }

    /// Whether `len` bytes are best written to lines that the readers no longer have. To take a line from
    /// a distant cache takes longer than to write one to memory.
    ///
    /// A body that `has_gaps` measures on a warm line. A cold one may have left every cache, and so would
    /// make any reader seem far. Its write may ask [`is_far`](Self::is_far) twice.
    #[inline(always)]
    pub fn prefers_cold_lines<M: Memory>(&self, len: usize, has_gaps: bool) -> bool {
        let suits_near = || has_gaps && len <= MAX_CACHED_BYTES && M::packs_into_cold_lines();
        let measures_warm = has_gaps && self.writes_left < 2;
        (self.opinion >= PATIENCE || suits_near()) && len > PORTION_BYTES && !measures_warm
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stray_measurement_changes_nothing_and_two_in_a_row_do() {
        let mut distance = Distance::default();
        let opinions = [1, 0, 1, 0, 1, 1, 1, 0, 1, 0, 0].map(|is_far| {
            let opinion = distance.is_far(|| is_far == 1);
            assert!((1..PERIOD).all(|_| distance.is_far(|| unreachable!()) == opinion));
            u8::from(opinion)
        });
        assert_eq!(opinions, [0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0]);
    }
}
