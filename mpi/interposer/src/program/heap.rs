//! The blocks that the process has from `malloc`.
//!
//! These functions stand before the allocator's only in a program that is linked with this library.
//! In any other nothing calls them, so no block is known and nothing is held against one. They use
//! no thread-local variable, since the loader gets the memory for those from `malloc`.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use crate::error::locked;
use crate::{claims, stores};

type Pointer = *mut c_void;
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

fn note(block: Pointer, size: usize) -> Pointer {
    if !block.is_null() {
        with_blocks(|blocks| blocks.insert(block as u64, block as u64 + size as u64));
    }
    block
}

fn forget(block: Pointer) -> Option<Range<u64>> {
    with_blocks(|blocks| Some(block as u64..blocks.remove(&(block as u64))?))
}

/// The functions that the program would have had without this library.
struct Allocator {
    malloc: extern "C" fn(usize) -> Pointer,
    calloc: extern "C" fn(usize, usize) -> Pointer,
    realloc: unsafe extern "C" fn(Pointer, usize) -> Pointer,
    free: unsafe extern "C" fn(Pointer),
}

impl Allocator {
    /// `None` for the allocations of the search itself, which `dlsym` can do without.
    fn get() -> Option<&'static Self> {
        static FOUND: OnceLock<Allocator> = OnceLock::new();
        FOUND.get().or_else(|| with_blocks(|_| Some(FOUND.get_or_init(Self::find))))
    }

    fn find() -> Self {
        extern "C" fn after_fork() {
            IS_FORKED.store(true, Relaxed);
        }
        fn next<F>(name: &CStr) -> F {
            // SAFETY: the C library comes later and has each of these, with the type of its field.
            unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_NEXT, name.as_ptr())) }
        }
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
        let (malloc, calloc) = (next(c"malloc"), next(c"calloc"));
        Self { malloc, calloc, realloc: next(c"realloc"), free: next(c"free") }
    }
}

// Inlined, they would serve this library even where the program's own calls pass them by.

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn malloc(size: usize) -> Pointer {
    Allocator::get().map_or(null_mut(), |it| note((it.malloc)(size), size))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn calloc(count: usize, size: usize) -> Pointer {
    Allocator::get()
        .map_or(null_mut(), |it| note((it.calloc)(count, size), count.wrapping_mul(size)))
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn realloc(block: Pointer, size: usize) -> Pointer {
    forget(block);
    // SAFETY: the caller has promised what the allocator asks.
    Allocator::get().map_or(null_mut(), |it| note(unsafe { (it.realloc)(block, size) }, size))
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn free(block: Pointer) {
    if let Some(memory) = forget(block) {
        claims::note_freed(&memory);
        stores::note_freed(memory, "free");
    }
    // SAFETY: the caller has promised what the allocator asks.
    Allocator::get().into_iter().for_each(|it| unsafe { (it.free)(block) });
}
