//! The standard library's threads.

use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};
use std::thread::{self, JoinHandle, Thread};

use super::host::{monotonic_now, random};
use super::{SystemError, cannot};
use crate::platform::{Instant, Lock, Threads};

/// Real threads.
pub enum StdThreads {}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl Threads for StdThreads {
    type Lock<T: Send + 'static> = Mutex<T>;
    type Thread = JoinHandle<()>;

    fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<Self::Thread, SystemError> {
        thread::Builder::new().name(name.to_owned()).spawn(run).map_err(cannot("start a thread"))
    }

    fn join(thread: Self::Thread) {
        // The panic hook has already reported any panic.
        let _ = thread.join();
    }

    #[inline]
    fn id() -> NonZeroUsize {
        thread_local!(static PLACE: u8 = const { 0 });
        PLACE.with(|place| NonNull::from(place).addr())
    }

    fn unparker() -> Waker {
        Arc::new(Unparker(thread::current())).into()
    }

    fn park(until: Instant) {
        thread::park_timeout(until - monotonic_now());
    }

    fn yield_now() {
        thread::yield_now();
    }

    fn now() -> Instant {
        monotonic_now()
    }

    fn random() -> u64 {
        random()
    }
}

impl<T: Send + 'static> Lock<T> for Mutex<T> {
    type Guard<'a> = MutexGuard<'a, T>;

    fn new(value: T) -> Self {
        Mutex::new(value)
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, T> {
        Mutex::lock(self).unwrap_or_else(PoisonError::into_inner)
    }
}
