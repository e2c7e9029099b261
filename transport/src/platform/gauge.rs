//! A number that one process keeps up to date, and that another may look at.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Eight little-endian bytes. No protocol reads them, so they need no ordering and have no site.
#[derive(Debug)]
#[repr(C, align(8))]
pub(crate) struct Gauge([AtomicUsize; 8 / size_of::<usize>()]);

impl Gauge {
    /// On a 32-bit machine this is two stores, so a reader may see a carry half done.
    #[inline(always)]
    pub(super) fn set(&self, value: u64) {
        for (part, shift) in self.0.iter().zip([0, 32]) {
            part.store(((value >> shift) as usize).to_le(), Relaxed);
        }
    }

    /// Changes a small count, from any thread.
    #[inline]
    pub(super) fn add(&self, amount: isize) {
        if cfg!(target_endian = "little") {
            self.0[0].fetch_add(amount as usize, Relaxed);
        } else {
            let sum = |old| Some(usize::from_le(old).wrapping_add_signed(amount).to_le());
            let _ = self.0[0].fetch_update(Relaxed, Relaxed, sum);
        }
    }
}
