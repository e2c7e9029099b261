//! Catches an allocation whose size a peer chose, even if it fails or is never touched.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(0) };
    static AVAILABLE: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Watchful;

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

// SAFETY: every block comes from `System` and goes back to it, with the caller's layout.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        if layout.size() > AVAILABLE.get() {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Runs `work`, and panics if this thread has asked for more than `limit_bytes` at once meanwhile.
pub fn at_most<T>(limit_bytes: usize, work: impl FnOnce() -> T) -> T {
    LARGEST.set(0);
    let made = work();
    let largest = LARGEST.get();
    assert!(largest <= limit_bytes, "an allocation of {largest} bytes");
    made
}

/// Runs `work`, and refuses this thread more than `limit_bytes` at once meanwhile. That aborts the
/// process, unless the code that asked is ready for a refusal.
pub fn short_of<T>(limit_bytes: usize, work: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            AVAILABLE.set(self.0);
        }
    }
    let _restore = Restore(AVAILABLE.replace(limit_bytes));
    work()
}

#[test]
fn a_shortage_refuses_only_what_is_past_the_limit() {
    let is_granted = |len| std::hint::black_box(&mut Vec::<u8>::new()).try_reserve(len).is_ok();
    assert_eq!(short_of(4096, || [4096, 4097].map(is_granted)), [true, false]);
    assert!(is_granted(4097));
}

#[test]
#[should_panic = "an allocation of 4097 bytes"]
fn growth_past_the_limit_is_caught() {
    at_most(4096, || std::hint::black_box(vec![0_u8; 1]).reserve_exact(4096));
}
