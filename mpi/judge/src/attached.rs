//! The room in a buffer for `MPI_Bsend`.
//!
//! A sender may be any way ahead of its receivers. So it has the room of a message again only once it
//! knows of that message's receive, or has flushed.

use crate::clock::{Clock, Stamp};
use crate::run::{Key, Run};

/// The least `MPI_BSEND_OVERHEAD` of any ABI, which is MPICH's.
const OVERHEAD_BYTES: u64 = 96;

#[derive(Default)]
pub(crate) struct Attached {
    pub(crate) size_bytes: u64,
    used_bytes: u64,
    unmatched: usize,
    /// The room of the messages that have matched, after their receives.
    matched: Vec<(Stamp, u64)>,
    flushes: Vec<Key>,
}

impl Attached {
    /// A message that `stays` takes its room until [`Self::vacate`]. Any other only has to fit.
    pub(crate) fn reserve(&mut self, len: u64, known: &Clock, stays: bool) -> Result<(), String> {
        let needed = len + OVERHEAD_BYTES;
        if self.used_bytes + needed > self.size_bytes {
            self.reclaim(|receive| known.knows(receive));
        }
        let Self { size_bytes, used_bytes, .. } = *self;
        if used_bytes + needed > size_bytes {
            return Err(format!(
                "{len} bytes and their overhead do not fit the attached {size_bytes}, of which \
                 {used_bytes} may be in use"
            ));
        }
        if stays {
            self.used_bytes += needed;
            self.unmatched += 1;
        }
        Ok(())
    }

    pub(crate) fn vacate(&mut self, run: &mut Run, len: u64, receive: Stamp) {
        self.matched.push((receive, len + OVERHEAD_BYTES));
        self.unmatched -= 1;
        self.end_flushes(run);
    }

    pub(crate) fn flush(&mut self, run: &mut Run, key: Key) {
        self.flushes.push(key);
        self.end_flushes(run);
    }

    fn end_flushes(&mut self, run: &mut Run) {
        if self.unmatched == 0 && !self.flushes.is_empty() {
            self.reclaim(|_| true);
            self.flushes.drain(..).for_each(|key| run.release(key));
        }
    }

    fn reclaim(&mut self, is_over: impl Fn(Stamp) -> bool) {
        let over = self.matched.extract_if(.., |(receive, _)| is_over(*receive));
        self.used_bytes -= over.map(|(_, bytes)| bytes).sum::<u64>();
    }
}
