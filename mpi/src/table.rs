//! From handles to objects.
//!
//! A handle that the library makes is a positive `int`: its kind, then its slot's generation, then
//! the slot's index. So it differs from every predefined one, converts to an integer for nothing,
//! and one that is stale, of another kind or made up gives an error, and is never followed.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::{Result, require};

const INDEX_BITS: u32 = 21;
const GENERATION_BITS: u32 = 6;
const INDEX: usize = (1 << INDEX_BITS) - 1;
const GENERATION: usize = ((1 << GENERATION_BITS) - 1) << INDEX_BITS;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Communicator = 1,
    Datatype,
    Errhandler,
    Group,
    Info,
    Key,
    Message,
    Operator,
    Request,
}

pub struct Table<T> {
    kind: Kind,
    /// The handle that each answers to, and its object, unless that is lent out or yet to come.
    slots: Vec<(usize, Option<T>)>,
    free: Vec<usize>,
}

impl<T> Table<T> {
    pub const fn new(kind: Kind) -> Self {
        Self { kind, slots: Vec::new(), free: Vec::new() }
    }

    /// A handle whose slot is empty.
    #[inline]
    pub fn reserve(&mut self) -> Result<usize> {
        if let Some(handle) = self.free.pop() {
            self.slots[handle & INDEX].0 = handle;
            return Ok(handle);
        }
        let (index, kind) = (self.slots.len(), self.kind);
        require!(index <= INDEX, ERR_NO_MEM, "all {index} {kind:?} handles are in use");
        let handle = (kind as usize) << (GENERATION_BITS + INDEX_BITS) | index;
        self.slots.push((handle, None));
        Ok(handle)
    }

    #[inline]
    pub fn insert(&mut self, object: T) -> Result<usize> {
        self.reserve().inspect(|handle| self.slots[handle & INDEX].1 = Some(object))
    }

    #[inline]
    pub fn slot(&mut self, handle: usize) -> Option<&mut Option<T>> {
        let (current, slot) = self.slots.get_mut(handle & INDEX)?;
        (*current == handle).then_some(slot)
    }

    #[inline]
    pub fn get(&mut self, handle: usize) -> Option<&mut T> {
        self.slot(handle)?.as_mut()
    }

    /// Frees the handle, and gives what its slot held.
    #[inline]
    pub fn remove(&mut self, handle: usize) -> Option<T> {
        let object = self.slot(handle)?.take();
        // No handle with another index can reach this slot.
        self.slots[handle & INDEX].0 = !handle;
        self.free.push(handle & !GENERATION | (handle + INDEX + 1) & GENERATION);
        object
    }
}

static HAS_THREADS: AtomicBool = AtomicBool::new(true);

/// A value that is locked only if the program's threads may call at once.
pub struct Serial<T> {
    lock: Mutex<()>,
    value: RefCell<T>,
}

// SAFETY: either the lock or the program's thread level keeps the calls of `with` apart.
unsafe impl<T: Send> Sync for Serial<T> {}

impl<T> Serial<T> {
    pub const fn new(value: T) -> Self {
        Self { lock: Mutex::new(()), value: RefCell::new(value) }
    }

    /// `act` must not come back here.
    #[inline(always)]
    pub fn with<U>(&self, act: impl FnOnce(&mut T) -> U) -> U {
        let _guard = HAS_THREADS.load(Ordering::Relaxed).then(|| lock(&self.lock));
        act(&mut self.value.borrow_mut())
    }
}

/// For a program that has asked for less than `MPI_THREAD_MULTIPLE`.
pub fn stop_locking() {
    HAS_THREADS.store(false, Ordering::Relaxed);
}

/// A panic has been reported as an error already, and should not fail every later call.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An object, which outlives its handle for as long as an operation uses it.
pub struct Ref<T: 'static> {
    object: *const T,
    /// A predefined object needs no counting.
    owner: Option<Arc<T>>,
}

// SAFETY: it is a `&T` or an `Arc<T>`.
unsafe impl<T: Send + Sync> Send for Ref<T> {}
// SAFETY: likewise.
unsafe impl<T: Send + Sync> Sync for Ref<T> {}

impl<T> Ref<T> {
    #[inline(always)]
    pub fn predefined(object: &'static T) -> Self {
        Self { object, owner: None }
    }

    #[inline(always)]
    pub fn made(owner: Arc<T>) -> Self {
        Self { object: Arc::as_ptr(&owner), owner: Some(owner) }
    }

    pub fn is_predefined(&self) -> bool {
        self.owner.is_none()
    }
}

impl<T> Clone for Ref<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self { object: self.object, owner: self.owner.clone() }
    }
}

impl<T> Deref for Ref<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it is static, or `owner` keeps it.
        unsafe { &*self.object }
    }
}
