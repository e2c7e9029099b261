//! The memory behind a region.

use std::cell::UnsafeCell;
use std::ops::Range;

/// A region's payload: zeroed at first, and aligned to 16 as loans are promised to be.
pub struct Bytes {
    cells: Box<[UnsafeCell<u128>]>,
    len: usize,
}

// SAFETY: a mapping copies bytes in or out only with the checker's leave, which it gives only on
// the one real thread that all tasks of the region's run share. Slices follow the seam's rules.
unsafe impl Sync for Bytes {}

impl Bytes {
    pub(crate) fn new(len: usize) -> Self {
        // Zeroed integers come from the allocator untouched, so large pools cost only what is used.
        let zeros = Box::into_raw(vec![0u128; len.div_ceil(16)].into_boxed_slice());
        // SAFETY: the pointer comes from a box, and `UnsafeCell<T>` has the layout of `T`.
        Self { cells: unsafe { Box::from_raw(zeros as *mut [UnsafeCell<u128>]) }, len }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The word at `at`, for a checker that keeps a word's first value here.
    pub(crate) fn word(&self, at: usize) -> u32 {
        // SAFETY: the bytes are in bounds, and checkers call this only on their run's thread.
        unsafe { self.slice(at..at + 4).cast::<u32>().read_unaligned() }
    }

    pub(crate) fn set_word(&self, at: usize, value: u32) {
        // SAFETY: as in `word`. No slice covers a word, since words are never payload.
        unsafe { self.slice(at..at + 4).cast::<u32>().write_unaligned(value) }
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> *mut [u8] {
        assert!(range.start <= range.end && range.end <= self.len);
        let start = UnsafeCell::raw_get(self.cells.as_ptr()).cast::<u8>();
        std::ptr::slice_from_raw_parts_mut(start.wrapping_add(range.start), range.len())
    }
}
