//! What destructors leave for whoever next has the engine, such as the requests whose handles were dropped.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::task::Waker;

use super::request::RequestId;

pub(crate) struct Orphans<T = RequestId> {
    list: Mutex<Vec<T>>,
    /// It changes only under the lock, and so needs no ordering of its own.
    is_any: AtomicBool,
    endpoint: Waker,
}

impl<T> Orphans<T> {
    pub(crate) fn new(endpoint: Waker) -> Self {
        Self { list: Mutex::default(), is_any: false.into(), endpoint }
    }

    pub(crate) fn add(&self, orphan: T) {
        let mut list = self.list.lock().unwrap_or_else(PoisonError::into_inner);
        list.push(orphan);
        let was_any = self.is_any.swap(true, Ordering::Relaxed);
        drop(list);
        if !was_any {
            self.endpoint.wake_by_ref();
        }
    }

    #[inline(always)]
    pub(crate) fn is_any(&self) -> bool {
        self.is_any.load(Ordering::Relaxed)
    }

    pub(crate) fn take(&self) -> Vec<T> {
        let mut list = self.list.lock().unwrap_or_else(PoisonError::into_inner);
        self.is_any.store(false, Ordering::Relaxed);
        std::mem::take(&mut list)
    }
}
