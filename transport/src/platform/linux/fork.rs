//! Tells a forked child from its parent without a system call.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use rustix::mm::{Advice, madvise};

use super::{SystemError, cannot};

/// How many calls of libc's `fork` lie between this process and the one that began to count.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// A word that has another value in the child of a `fork`.
///
/// It lies in a page that the kernel zeroes for the child. Where the kernel does not do that, it is
/// [`FORKS`], which misses only a child that was made by a bare system call.
pub(super) struct ForkDetector {
    word: *const AtomicU32,
    in_parent: u32,
    _page: Option<MmapRaw>,
}

// SAFETY: `word` points to an atomic that is static, or lies in `_page`, which is `Send`.
unsafe impl Send for ForkDetector {}
// SAFETY: it is only ever loaded from.
unsafe impl Sync for ForkDetector {}

impl ForkDetector {
    pub(super) fn new() -> Result<Self, SystemError> {
        let mut page = MmapOptions::new().len(4).map_anon().map_err(cannot("map a page"))?;
        page.fill(0xff);
        let page = MmapRaw::from(page);
        // SAFETY: the page is ours and private, and zero is a valid value of the word in it.
        match unsafe { madvise(page.as_mut_ptr().cast(), page.len(), Advice::LinuxWipeOnFork) } {
            Ok(()) => Ok(Self { word: page.as_ptr().cast(), in_parent: !0, _page: Some(page) }),
            Err(_) => Self::by_counting(),
        }
    }

    fn by_counting() -> Result<Self, SystemError> {
        extern "C" fn count() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        static OUTCOME: OnceLock<i32> = OnceLock::new();
        // SAFETY: the handler only changes an atomic, which a forked child may do.
        match *OUTCOME.get_or_init(|| unsafe { libc::pthread_atfork(None, None, Some(count)) }) {
            0 => Ok(Self { word: &FORKS, in_parent: FORKS.load(Ordering::Relaxed), _page: None }),
            code => Err(SystemError::new("watch for forks with pthread_atfork", code)),
        }
    }

    #[inline]
    pub(super) fn is_child(&self) -> bool {
        // SAFETY: the word is aligned, and lives as long as `self`. The load is atomic only so that
        // the compiler repeats it after a fork.
        unsafe { &*self.word }.load(Ordering::Relaxed) != self.in_parent
    }
}
