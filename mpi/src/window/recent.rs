//! The windows and operators that the general way has met, for the next [attempt](super::attempt).

use std::cell::RefCell;

use crate::runtime;

const PLACES: usize = 64;

/// Each place has the last of the items whose keys lead to it.
pub(super) struct Recent<T>([RefCell<Option<T>>; PLACES]);

// SAFETY: `place` gives nothing under `MPI_THREAD_MULTIPLE`. Below it, the program makes one call at a time.
#[allow(unsafe_code)]
unsafe impl<T: Send> Sync for Recent<T> {}

impl<T> Recent<T> {
    pub(super) const fn new() -> Self {
        Self([const { RefCell::new(None) }; PLACES])
    }

    #[inline(always)]
    fn place(&self, key: usize) -> Option<&RefCell<Option<T>>> {
        runtime::shared().is_none().then(|| &self.0[key % PLACES])
    }

    pub(super) fn set(&self, key: usize, item: impl FnOnce() -> Option<T>) {
        if let Some(place) = self.place(key) {
            place.replace(item());
        }
    }

    #[inline(always)]
    pub(super) fn with<U>(&self, key: usize, act: impl FnOnce(&T) -> Option<U>) -> Option<U> {
        act(self.place(key)?.try_borrow().ok()?.as_ref()?)
    }
}
