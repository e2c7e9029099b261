//! A status board is a memfd, which its user finds among the process's descriptors in `/proc`.

use std::slice;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{Mode, fchmod};

use super::fork::ForkDetector;
use super::segment::Segment;
use crate::platform::record::{Header, MODE, RECORD_BYTES, WORDS};
use crate::platform::{Backing, Board, Gauge, Pages};

struct File {
    segment: Segment,
    fork: Arc<ForkDetector>,
}

struct Mapped(MmapRaw);

/// A new board, or none if the system has no room for it. A job runs as well without.
pub(super) fn create(fork: &Arc<ForkDetector>) -> Board {
    let segment = Segment::create().ok().filter(|it| fchmod(&it.0, Mode::from(MODE)).is_ok());
    let file = segment.map(|segment| File { segment, fork: Arc::clone(fork) });
    let board = file.map(Board::new).unwrap_or_default();
    board.set(Header::Pid, std::process::id().into());
    board
}

impl Backing for File {
    fn grow(&self, offset: usize, len: usize) -> Option<Pages> {
        self.segment.reserve(offset as u64, len).ok()?;
        let pages = MmapOptions::new().offset(offset as u64).len(len).map_raw(&self.segment.0);
        Some(Arc::new(Mapped(pages.ok()?)))
    }

    fn is_forked(&self) -> bool {
        self.fork.is_child()
    }
}

impl AsRef<[[Gauge; WORDS]]> for Mapped {
    fn as_ref(&self) -> &[[Gauge; WORDS]] {
        // SAFETY: the mapping starts at a multiple of a record's length, in a file that cannot
        // shrink. Gauges are atomics, for which any bytes will do.
        unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / RECORD_BYTES) }
    }
}
