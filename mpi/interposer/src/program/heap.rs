//! The blocks that the program has from `malloc`.
//!
//! These functions stand before the allocator's only in a program that is linked with this library.
//! In any other nothing calls them, so no block is known and nothing is held against one.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use crate::error::locked;
use crate::stores;

type Pointer = *mut c_void;

/// Their ends, by their starts.
static BLOCKS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
/// In the child of a fork, the lock may belong to a thread that is not there.
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// On whose behalf a thread allocates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Client {
    Program,
    Mpi,
    Bookkeeping,
}

thread_local! {
    static CLIENT: Cell<Client> = const { Cell::new(Client::Program) };
}

/// Gives the client so far.
pub fn serve(client: Client) -> Client {
    CLIENT.replace(client)
}

/// The block that has this address in it.
pub fn block_of(address: u64) -> Option<Range<u64>> {
    let last = keep_books(|| locked(&BLOCKS).range(..=address).next_back().map(|it| *it.0..*it.1));
    last.filter(|block| block.contains(&address))
}

/// Does nothing where that would be a recursion.
fn keep_books<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    let client = serve(Client::Bookkeeping);
    let outcome = (client != Client::Bookkeeping).then(work).flatten();
    serve(client);
    outcome
}

fn note(block: Pointer, size: usize) -> Pointer {
    if CLIENT.get() == Client::Program && !block.is_null() && !IS_FORKED.load(Ordering::Relaxed) {
        keep_books(|| locked(&BLOCKS).insert(block as u64, block as u64 + size as u64));
    }
    block
}

fn forget(block: Pointer) -> Option<Range<u64>> {
    let start = Some(block as u64).filter(|_| !IS_FORKED.load(Ordering::Relaxed))?;
    keep_books(|| Some(start..locked(&BLOCKS).remove(&start)?))
}

/// One of the allocator's own functions, whose type is `F`.
struct Next<F>(&'static CStr, AtomicPtr<c_void>, std::marker::PhantomData<F>);

impl<F> Next<F> {
    const fn new(name: &'static CStr) -> Self {
        Self(name, AtomicPtr::new(ptr::null_mut()), std::marker::PhantomData)
    }

    /// `None` if the search for it calls it, which `dlsym` may do and can do without.
    fn get(&self) -> Option<F> {
        extern "C" fn after_fork() {
            IS_FORKED.store(true, Ordering::Relaxed);
        }
        thread_local!(static IS_SEARCHING: Cell<bool> = const { Cell::new(false) });
        if self.1.load(Ordering::Relaxed).is_null() && !IS_SEARCHING.replace(true) {
            // SAFETY: the name ends in a zero.
            self.1
                .store(unsafe { libc::dlsym(libc::RTLD_NEXT, self.0.as_ptr()) }, Ordering::Relaxed);
            IS_SEARCHING.set(false);
            // SAFETY: the handler only stores to an atomic.
            unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
        }
        let function = self.1.load(Ordering::Relaxed);
        // SAFETY: `F` is the type that the C standard gives the function of this name.
        (!function.is_null()).then(|| unsafe { std::mem::transmute_copy(&function) })
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn malloc(size: usize) -> Pointer {
    static NEXT: Next<extern "C" fn(usize) -> Pointer> = Next::new(c"malloc");
    NEXT.get().map_or(ptr::null_mut(), |malloc| note(malloc(size), size))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn calloc(count: usize, size: usize) -> Pointer {
    static NEXT: Next<extern "C" fn(usize, usize) -> Pointer> = Next::new(c"calloc");
    NEXT.get().map_or(ptr::null_mut(), |calloc| note(calloc(count, size), count.wrapping_mul(size)))
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn realloc(block: Pointer, size: usize) -> Pointer {
    static NEXT: Next<unsafe extern "C" fn(Pointer, usize) -> Pointer> = Next::new(c"realloc");
    forget(block);
    // SAFETY: the caller has promised what the allocator asks.
    NEXT.get().map_or(ptr::null_mut(), |realloc| note(unsafe { realloc(block, size) }, size))
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn free(block: Pointer) {
    static NEXT: Next<unsafe extern "C" fn(Pointer)> = Next::new(c"free");
    if let Some(memory) = forget(block).filter(|_| CLIENT.get() == Client::Program) {
        stores::check_unwatched(memory);
    }
    if let Some(free) = NEXT.get() {
        // SAFETY: the caller has promised what the allocator asks.
        unsafe { free(block) };
    }
}
