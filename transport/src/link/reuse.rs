//! The buffers that peers pull again and again.
//!
//! A pull spends most of its time pinning the sender's pages one by one, and a huge page is pinned as one.
//! To move a buffer to huge pages costs about as much as that saves in [`FIRST_MOVE`] pulls.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::platform::HUGE_PAGE_BYTES;

const FIRST_MOVE: u64 = 16;
/// With more buffers than this, the counts start anew.
const MAX_BUFFERS: usize = 4096;

/// How often each buffer has been offered, by the huge pages that would lie wholly within it.
#[derive(Default)]
pub(super) struct Reuse(FxHashMap<Range<usize>, u64>);

impl Reuse {
    /// Counts an offer of the bytes at `addresses`, and gives any that are due to move. The program may have
    /// mapped them anew since they last did, so they are due again, ever more rarely.
    pub(super) fn count(&mut self, addresses: Range<usize>) -> Option<Range<usize>> {
        let start = addresses.start.checked_next_multiple_of(HUGE_PAGE_BYTES)?;
        let pages = start..addresses.end - addresses.end % HUGE_PAGE_BYTES;
        (!pages.is_empty()).then_some(())?;
        if self.0.len() > MAX_BUFFERS {
            self.0.clear();
        }
        let count = self.0.entry(pages.clone()).or_default();
        *count += 1;
        (*count >= FIRST_MOVE && count.is_power_of_two()).then_some(pages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: usize = HUGE_PAGE_BYTES;

    #[test]
    fn only_whole_pages_within_a_buffer_move_and_ever_more_rarely() {
        let mut reuse = Reuse::default();
        let mut moves = Vec::new();
        for round in 1..=100 {
            assert_eq!(reuse.count(PAGE + 1..3 * PAGE - 1), None);
            moves.extend(reuse.count(PAGE - round..3 * PAGE + round).map(|it| (round, it)));
        }
        assert_eq!(moves, [16, 32, 64].map(|round| (round, PAGE..3 * PAGE)));
    }

    #[test]
    fn only_so_many_buffers_are_counted() {
        let mut reuse = Reuse::default();
        for (first, pages) in (0..100).flat_map(|first| (1..100).map(move |pages| (first, pages))) {
            assert_eq!(reuse.count(first * PAGE..(first + pages) * PAGE), None);
        }
        assert!(reuse.0.len() <= MAX_BUFFERS + 1);
    }
}
