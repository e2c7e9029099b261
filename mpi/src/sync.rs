//! Locks and reference counts, which cost only as much as the program's thread level needs.
#![allow(unsafe_code)]

use std::cell::{RefCell, RefMut, UnsafeCell};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::Result;
use crate::table::{Kind, Table};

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
        act(&mut self.lock())
    }

    #[inline(always)]
    pub fn lock(&self) -> Locked<'_, T> {
        let _guard = HAS_THREADS.load(Ordering::Relaxed).then(|| lock(&self.lock));
        Locked { value: self.value.borrow_mut(), _guard }
    }
}

pub struct Locked<'a, T> {
    value: RefMut<'a, T>,
    _guard: Option<MutexGuard<'a, ()>>,
}

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Locked<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// The objects of one kind, about which any thread may ask at any thread level.
///
/// Below `MPI_THREAD_MULTIPLE`, one thread at a time makes all other calls. Its look-ups then take no
/// lock, since the others only read.
pub struct Registry<T: 'static> {
    lock: Mutex<()>,
    table: UnsafeCell<Table<Ref<T>>>,
}

// SAFETY: a change takes the lock, and so does every read that could run beside one.
unsafe impl<T: Send + Sync> Sync for Registry<T> {}

impl<T> Registry<T> {
    pub const fn new(kind: Kind) -> Self {
        Self { lock: Mutex::new(()), table: UnsafeCell::new(Table::new(kind)) }
    }

    #[inline(always)]
    pub fn get(&self, handle: usize) -> Option<Ref<T>> {
        let _guard = HAS_THREADS.load(Ordering::Relaxed).then(|| lock(&self.lock));
        // SAFETY: either the lock or the thread level keeps changes away.
        unsafe { &*self.table.get() }.peek(handle).cloned()
    }

    /// For any thread. `ask` must not come back here.
    pub fn inspect<U>(&self, handle: usize, ask: impl FnOnce(&T) -> U) -> Option<U> {
        let _guard = lock(&self.lock);
        // SAFETY: the lock keeps changes away.
        unsafe { &*self.table.get() }.peek(handle).map(|object| ask(object))
    }

    pub fn reserve(&self) -> Result<usize> {
        self.change(Table::reserve)
    }

    /// Gives a handle its object, unless it has been freed.
    pub fn set(&self, handle: usize, object: T) {
        let mut object = Some(Ref::new(object));
        self.change(|table| table.slot(handle).map(|slot| std::mem::swap(slot, &mut object)));
    }

    pub fn remove(&self, handle: usize) {
        self.change(|table| table.remove(handle));
    }

    fn change<U>(&self, act: impl FnOnce(&mut Table<Ref<T>>) -> U) -> U {
        let _guard = lock(&self.lock);
        // SAFETY: a read either takes the lock, or is kept apart from this by the thread level.
        act(unsafe { &mut *self.table.get() })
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
///
/// It is an `Arc` that counts atomically only if the program's threads may call at once. An atomic
/// update waits for every earlier store, and so for the cache line of the last message.
///
/// It is one word. Two would be written apart and moved together, which waits for earlier stores too.
pub struct Ref<T: 'static>(NonNull<T>);

/// This bit of the address is set unless the object is predefined, and so needs no counting.
const COUNTED: usize = 1;

#[repr(C)]
struct Counted<T> {
    object: T,
    refs: AtomicUsize,
}

// SAFETY: it is a `&T` or an `Arc<T>`. Without atomic counts, the thread level keeps its users apart.
unsafe impl<T: Send + Sync> Send for Ref<T> {}
// SAFETY: likewise.
unsafe impl<T: Send + Sync> Sync for Ref<T> {}

impl<T> Ref<T> {
    #[inline(always)]
    pub fn predefined(object: &'static T) -> Self {
        const { assert!(align_of::<T>() > COUNTED) };
        Self(object.into())
    }

    pub fn new(object: T) -> Self {
        let owner = NonNull::from(Box::leak(Box::new(Counted { object, refs: 1.into() })));
        Self(owner.cast().map_addr(|address| address | COUNTED))
    }

    #[inline(always)]
    pub fn is_predefined(&self) -> bool {
        self.0.addr().get() & COUNTED == 0
    }

    #[inline(always)]
    fn object(&self) -> *mut T {
        self.0.as_ptr().map_addr(|address| address & !COUNTED)
    }

    /// The object, if this is its last reference.
    pub fn into_inner(self) -> Option<T> {
        let this = ManuallyDrop::new(self);
        // SAFETY: it came from a box, and its last reference is gone.
        let owner = || unsafe { Box::<Counted<T>>::from_raw(this.object().cast()) };
        (this.count(-1) == Some(1)).then(|| owner().object)
    }

    /// Changes the count, if there is one, and gives what it was.
    #[inline(always)]
    fn count(&self, change: isize) -> Option<usize> {
        (!self.is_predefined()).then_some(())?;
        // SAFETY: the object is the first field of its owner, which this reference keeps.
        let refs = unsafe { &(*self.object().cast::<Counted<T>>()).refs };
        if HAS_THREADS.load(Ordering::Relaxed) {
            return Some(refs.fetch_add(change as usize, Ordering::AcqRel));
        }
        let before = refs.load(Ordering::Relaxed);
        refs.store(before.wrapping_add_signed(change), Ordering::Relaxed);
        Some(before)
    }
}

impl<T> Clone for Ref<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        self.count(1);
        Self(self.0)
    }
}

impl<T> Drop for Ref<T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn free<T>(owner: *mut Counted<T>) {
            // SAFETY: it came from a box, and its last reference is gone.
            drop(unsafe { Box::from_raw(owner) });
        }
        if self.count(-1) == Some(1) {
            free::<T>(self.object().cast());
        }
    }
}

impl<T> Deref for Ref<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it is static, or this reference keeps its owner.
        unsafe { &*self.object() }
    }
}
