//! How far away the readers of some memory are.

/// Up to so many bytes, `memcpy` uses vectors, and any copy fetches the lines that it writes.
pub(crate) const PORTION_BYTES: usize = 2048;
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
    /// A writer that `fills_caches` measures on a warm line. A cold one would have left every cache, and so would
    /// make any reader seem far. It may ask [`is_far`](Self::is_far) twice in one write.
    #[inline(always)]
    pub fn prefers_cold_lines(&self, len: usize, fills_caches: bool) -> bool {
        self.opinion >= PATIENCE && len > PORTION_BYTES && !(fills_caches && self.writes_left < 2)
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
