//! The memory model without ranks or time, so that a test can compare it with the standard.

use std::sync::atomic::Ordering::{self, Relaxed};

use shmlink::platform::{CellAccess, Instant, Width};

use super::atomics::{Atomics, Attempt};
use super::picker::Path;
use super::words::Words;
use crate::Fence;
use crate::kernel::TaskId;

/// Numbered 32-bit atomics, which numbered threads share.
pub struct BareMemory<'a> {
    words: Words,
    path: &'a mut Path,
}

impl BareMemory<'_> {
    /// How many `SeqCst` operations a simulation keeps in order.
    pub const WINDOW: usize = super::sequence::WINDOW;

    /// Calls `run` once for each way in which its own choices and the model's can go.
    pub fn explore(threads: usize, window: usize, run: &mut dyn FnMut(BareMemory)) {
        let mut path = Path::default();
        loop {
            let mut words = Words::new(Atomics::new(window));
            (0..threads).for_each(|_| words.add_task());
            run(BareMemory { words, path: &mut path });
            if !path.advance() {
                return;
            }
        }
    }

    /// Returns a number below `count`.
    pub fn choose(&mut self, count: usize) -> usize {
        self.path.fork(count)
    }

    /// Runs a fence.
    pub fn fence(&mut self, thread: usize, ordering: Ordering) {
        self.words.fence(TaskId(thread), Fence::Full, ordering);
    }

    /// Runs an access, and returns what it read.
    pub fn access(
        &mut self,
        thread: usize,
        atomic: usize,
        access: CellAccess,
        ordering: Ordering,
    ) -> Option<u64> {
        let attempt = attempt(thread, atomic, access, ordering);
        self.words.access(attempt, |most| self.path.fork(most + 1)).read
    }

    /// Returns the last value in the atomic's modification order.
    pub fn last(&mut self, atomic: usize) -> Option<u64> {
        self.words.access(attempt(0, atomic, CellAccess::Load, Relaxed), |_| 0).read
    }
}

fn attempt(thread: usize, atomic: usize, access: CellAccess, ordering: Ordering) -> Attempt {
    let (task, now, orderings) = (TaskId(thread), Instant::default(), [ordering; 2].into());
    Attempt { task, now, key: (0, atomic), width: Width::Four, access, orderings }
}
