//! Guesses which cache lines a link needs next. Nothing here can change what is delivered.
//!
//! A line takes longer to move between cores than a message takes to handle, and several can move
//! at once. So a producer in a stream asks for its next slots early. It asks for few, since each line
//! that one end takes too soon must be taken back by the other. For that reason the consumer of a stream
//! asks for none. One that waits watches all the slots that the last entry took, so that they arrive
//! together with the stamp.
//!
//! An entry moves its line twice: from the reader who is polling it to its writer, and back. Where the two
//! ends take turns, each further look also asks for the slot of the reply. That line then travels together
//! with the entry which it answers.

use std::ops::Range;

/// So many entries in one direction are a stream.
const STREAM: i32 = 3;
/// How many entries early the producer of a stream asks.
const AHEAD: u32 = 2;
const MIN_AHEAD_SLOTS: u32 = 4;

/// A range gives the slots to ask for, counted from the next one.
#[derive(Debug, Default)]
pub(super) struct Prefetcher {
    /// Entries sent in a row or, below zero, received in a row. It stops at [`STREAM`].
    run: i32,
    /// The last entries to go were several in a row, as the next are then likely to be.
    is_bursty: bool,
    /// Of the last entry received.
    pub(super) span: u32,
    /// How many of the stream's next slots have been asked for.
    ahead: u32,
}

impl Prefetcher {
    #[inline(always)]
    pub(super) fn is_stream_out(&self) -> bool {
        self.run == STREAM
    }

    #[inline(always)]
    pub(super) fn is_stream_in(&self) -> bool {
        self.run == -STREAM
    }

    /// An entry of `span` slots has gone.
    #[inline(always)]
    pub(super) fn sent(&mut self, span: u32) -> Range<u32> {
        if self.is_stream_out() {
            let asked = std::mem::replace(&mut self.ahead, MIN_AHEAD_SLOTS.max(AHEAD * span));
            return asked.saturating_sub(span)..self.ahead;
        }
        (self.run, self.ahead) = (self.run.max(0) + 1, 0);
        if self.run == 1 && self.is_bursty { 0..STREAM as u32 * span } else { 0..0 }
    }

    /// One has been taken.
    #[inline(always)]
    pub(super) fn received(&mut self, span: u32) {
        self.is_bursty = if self.run > 0 { self.run > 1 } else { self.is_bursty };
        (self.run, self.span) = ((self.run.min(0) - 1).max(-STREAM), span);
    }

    /// A look has found nothing.
    #[inline(always)]
    pub(super) fn missed(&self) -> Range<u32> {
        1..self.span
    }

    /// Those of this end's own slots to ask for before it looks again.
    #[inline(always)]
    pub(super) fn reply(&self) -> Range<u32> {
        0..u32::from(self.run == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::Prefetcher;

    #[test]
    fn a_ping_pong_watches_the_slots_of_the_last_entry_and_asks_for_that_of_the_reply() {
        let mut prefetcher = Prefetcher::default();
        for _ in 0..5 {
            assert_eq!((prefetcher.sent(3), prefetcher.reply()), (0..0, 0..1));
            prefetcher.received(3);
            assert_eq!((prefetcher.missed(), prefetcher.reply()), (1..3, 0..0));
        }
    }

    #[test]
    fn a_stream_out_stays_two_entries_ahead_and_asks_for_no_slot_twice() {
        let mut prefetcher = Prefetcher::default();
        assert_eq!([9; 5].map(|span| prefetcher.sent(span)), [0..0, 0..0, 0..0, 0..18, 9..18]);
    }

    #[test]
    fn three_entries_in_a_row_are_a_stream_and_the_next_burst_is_expected() {
        let mut prefetcher = Prefetcher::default();
        (0..2).for_each(|_| _ = prefetcher.sent(1));
        let is_stream = [1; 4].map(|span| {
            prefetcher.received(span);
            prefetcher.is_stream_in()
        });
        assert_eq!((is_stream, prefetcher.sent(2)), ([false, false, true, true], 0..6));
    }
}
