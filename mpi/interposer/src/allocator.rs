//! `malloc` and its relatives, which note what the real ones do.
//!
//! They stand before those only in a program that is linked with this library. In any other nothing
//! calls them, so no block is known and nothing is held against one.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::program::heap::{self, Pointer};
use crate::{claims, stores};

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
        FOUND.get().or_else(|| heap::unnoted(|| FOUND.get_or_init(Self::find)))
    }

    fn find() -> Self {
        fn next<F>(name: &CStr) -> F {
            // SAFETY: the C library comes later and has each of these, with the type of its field.
            unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_NEXT, name.as_ptr())) }
        }
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(heap::after_fork)) };
        let (malloc, calloc) = (next(c"malloc"), next(c"calloc"));
        Self { malloc, calloc, realloc: next(c"realloc"), free: next(c"free") }
    }
}

// Inlined, they would serve this library even where the program's own calls pass them by.

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn malloc(size: usize) -> Pointer {
    Allocator::get().map_or(null_mut(), |it| heap::note((it.malloc)(size), size))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn calloc(count: usize, size: usize) -> Pointer {
    Allocator::get()
        .map_or(null_mut(), |it| heap::note((it.calloc)(count, size), count.wrapping_mul(size)))
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn realloc(block: Pointer, size: usize) -> Pointer {
    heap::forget(block);
    // SAFETY: the caller has promised what the allocator asks.
    Allocator::get().map_or(null_mut(), |it| heap::note(unsafe { (it.realloc)(block, size) }, size))
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn free(block: Pointer) {
    if let Some(memory) = heap::forget(block) {
        claims::note_freed(&memory);
        stores::note_freed(memory, "free");
    }
    // SAFETY: the caller has promised what the allocator asks.
    Allocator::get().into_iter().for_each(|it| unsafe { (it.free)(block) });
}
