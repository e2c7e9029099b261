//! The blocks that the process has from `malloc`, as far as `allocator` has seen them.
//!
//! There is no thread-local variable here, since the loader gets the memory for those from `malloc`.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::error::locked;

pub type Pointer = *mut c_void;
/// Their ends, by their starts.
type Blocks = BTreeMap<u64, u64>;

static BLOCKS: Mutex<Blocks> = Mutex::new(Blocks::new());
/// The thread that has locked the blocks, or 0.
static KEEPER: AtomicUsize = AtomicUsize::new(0);
/// In the child of a fork, the lock may belong to a thread that is not there.
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// The block that has this address in it.
pub fn block_of(address: u64) -> Option<Range<u64>> {
    let last = with_blocks(|blocks| blocks.range(..=address).next_back().map(|it| *it.0..*it.1));
    last.filter(|block| block.contains(&address))
}

/// Does nothing for the allocations of another `work`.
fn with_blocks<T>(work: impl FnOnce(&mut Blocks) -> Option<T>) -> Option<T> {
    // SAFETY: it has no conditions.
    let me = unsafe { libc::pthread_self() } as usize;
    if KEEPER.load(Relaxed) == me || IS_FORKED.load(Relaxed) {
        return None;
    }
    let mut blocks = locked(&BLOCKS);
    KEEPER.store(me, Relaxed);
    let outcome = work(&mut blocks);
    KEEPER.store(0, Relaxed);
    outcome
}

pub fn note(block: Pointer, size: usize) -> Pointer {
    if !block.is_null() {
        with_blocks(|blocks| blocks.insert(block as u64, block as u64 + size as u64));
    }
    block
}

pub fn forget(block: Pointer) -> Option<Range<u64>> {
    with_blocks(|blocks| Some(block as u64..blocks.remove(&(block as u64))?))
}

/// Runs `work` without noting its allocations, unless this is one of those.
pub fn unnoted<T>(work: impl FnOnce() -> T) -> Option<T> {
    with_blocks(|_| Some(work()))
}

pub extern "C" fn after_fork() {
    IS_FORKED.store(true, Relaxed);
}
