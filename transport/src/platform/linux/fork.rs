//! Tells a forked child from its parent without a system call.

use std::sync::atomic::{AtomicBool, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use rustix::mm::{Advice, madvise};

use super::{SystemError, cannot};

/// A flag in a page that the kernel zeroes for the child of a `fork`.
pub(super) struct ForkDetector {
    page: MmapRaw,
}

impl ForkDetector {
    pub(super) fn new() -> Result<Self, SystemError> {
        let mut page = MmapOptions::new().len(1).map_anon().map_err(cannot("map a page"))?;
        page[0] = true.into();
        let page = MmapRaw::from(page);
        // SAFETY: the page is ours and private, and zero is a valid value of the flag in it.
        unsafe { madvise(page.as_mut_ptr().cast(), page.len(), Advice::LinuxWipeOnFork) }
            .map_err(cannot("watch for forks"))?;
        Ok(Self { page })
    }

    #[inline]
    pub(super) fn is_child(&self) -> bool {
        // SAFETY: the page lives as long as `self`, and its first byte is 0 or 1. The load is
        // atomic only so that the compiler repeats it after a fork.
        let is_parent = unsafe { AtomicBool::from_ptr(self.page.as_mut_ptr().cast()) };
        !is_parent.load(Ordering::Relaxed)
    }
}
