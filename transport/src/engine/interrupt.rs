//! Ending waits from another thread, or from a signal handler.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

/// Interrupts the calls of one endpoint, so that a program can end cleanly.
///
/// From [`interrupt`](Self::interrupt) until [`reset`](Self::reset), each call that is waiting or
/// has to wait fails with [`Error::Interrupted`](crate::Error::Interrupted), in every thread and
/// task. That has the same effect as if the call had timed out, so the message of a `call` or an
/// `ssend` may have been delivered. A call that need not wait still
/// succeeds, so a loop that may never run out of messages should also ask
/// [`is_interrupted`](Self::is_interrupted).
///
/// Start-up is not interrupted, nor a one-sided access that waits for its target's answer, nor a
/// send or a receive during the moment in which its peer is copying to or from its buffer.
///
/// Its methods take no lock and allocate nothing, so a signal handler may call them.
///
/// ```
/// # use shmlink::{Any, Endpoint, Error};
/// let mut endpoint = Endpoint::standalone()?;
/// endpoint.listen("interrupter-example")?;
/// let interrupter = endpoint.interrupter();
/// std::thread::spawn(move || interrupter.interrupt());
/// assert_eq!(endpoint.recv(Any, Any).unwrap_err(), Error::Interrupted);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Interrupter(Arc<Flags>);

struct Flags {
    is_set: AtomicBool,
    /// The engine has yet to wake its waiters. It does not sleep meanwhile.
    is_new: AtomicBool,
    endpoint: Waker,
}

impl Interrupter {
    pub(super) fn new(endpoint: Waker) -> Self {
        Self(Arc::new(Flags { is_set: false.into(), is_new: false.into(), endpoint }))
    }

    /// Ends the waits that are in progress, and those to come.
    pub fn interrupt(&self) {
        self.0.is_set.store(true, Ordering::Relaxed);
        // A waiter that is woken for this must find `is_set`.
        self.0.is_new.store(true, Ordering::Release);
        self.0.endpoint.wake_by_ref();
    }

    /// Lets calls wait again, as `finalize` may have to.
    pub fn reset(&self) {
        self.0.is_set.store(false, Ordering::Relaxed);
    }

    /// Whether [`interrupt`](Self::interrupt) has been called since the last [`reset`](Self::reset).
    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.0.is_set.load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn is_new(&self) -> bool {
        self.0.is_new.load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn take_new(&self) -> bool {
        self.is_new() && self.0.is_new.swap(false, Ordering::Acquire)
    }
}

impl fmt::Debug for Interrupter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Interrupter").field("is_interrupted", &self.is_interrupted()).finish()
    }
}
