//! How far away the readers of some memory are.

/// The length of a cache line.
pub(crate) const LINE_BYTES: usize = 64;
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
    /// a distant cache takes longer than to write one to memory. On some processors that `suits_near` readers of a short body too.
    ///
    /// A short body, or one that `has_gaps`, measures on a warm line. A cold one may have left every cache, and so
    /// would make any reader seem far.
    #[inline(always)]
    pub fn prefers_cold_lines(&self, (len, has_gaps): (usize, bool), suits_near: bool) -> bool {
        let is_short = len <= MAX_CACHED_BYTES;
        let measures_warm = (has_gaps || is_short) && self.writes_left == 0;
        (self.opinion >= PATIENCE || suits_near && is_short)
            && len > PORTION_BYTES
            && !measures_warm
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_write_that_measures_a_distant_reader_takes_a_warm_line() {
        for has_gaps in [false, true] {
            let (mut distance, mut counts) = (Distance::default(), [[0; 2]; 2]);
            for _ in 0..10 * usize::from(PERIOD) {
                let (is_cold, mut measures) =
                    (distance.prefers_cold_lines((4096, has_gaps), false), false);
                distance.is_far(|| {
                    measures = true;
                    true
                });
                counts[usize::from(measures)][usize::from(is_cold)] += 1;
            }
            let [[_, cold], [measured_warm, measured_cold]] = counts;
            assert!(cold > 500 && measured_warm >= 10 && measured_cold == 0, "{counts:?}");
        }
    }

    #[test]
    fn a_near_reader_gets_cold_lines_only_for_a_short_body_that_they_suit() {
        let mut distance = Distance::default();
        distance.is_far(|| false);
        let cases =
            [(4096, true), (4096, false), (PORTION_BYTES, true), (MAX_CACHED_BYTES + 1, true)];
        let are_cold = cases.map(|(len, suits)| distance.prefers_cold_lines((len, true), suits));
        assert_eq!(are_cold, [true, false, false, false]);
    }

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
