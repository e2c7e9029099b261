//! The program's own threads, and their time, on any platform.

use std::fmt;
use std::sync::mpsc;
use std::time::Duration;

use crate::endpoint::block;
use crate::platform::{Linux, Platform, Threads, Wait};
use crate::{Error, SharedEndpoint};

/// A thread that [`SharedEndpoint::spawn_thread`] started. Dropping this lets it run on.
pub struct Thread<T, P: Platform = Linux> {
    thread: <P::Threads as Threads>::Thread,
    result: mpsc::Receiver<T>,
}

impl<P: Platform> SharedEndpoint<P> {
    /// Runs `work` on a new thread, with a clone of this endpoint. On Linux that is a `std::thread`.
    /// Unlike one of those, it also runs in the simulator.
    ///
    /// ```
    /// # use shmlink::{Any, Endpoint, Rank, Tag};
    /// let shared = Endpoint::join("thread-example", Rank(0), 1)?.share();
    /// let receiver = shared.spawn_thread(|shared| shared.recv(Any, Tag(1)))?;
    /// shared.send(Rank(0), Tag(1), b"across threads")?;
    /// assert_eq!(&*receiver.join()?, b"across threads");
    /// # Ok::<(), shmlink::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::System`] if there can be no more threads.
    pub fn spawn_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> T + Send + 'static,
    ) -> Result<Thread<T, P>, Error> {
        let shared = self.clone();
        Thread::spawn(move || work(shared))
    }

    /// Lets `duration` pass, which is virtual in the simulator. The endpoint keeps going meanwhile.
    ///
    /// # Errors
    ///
    /// Only those of every call.
    pub fn sleep(&self, duration: Duration) -> Result<(), Error> {
        block!(self.caller().sleep(Wait::Time, duration))
    }
}

impl<T, P: Platform> Thread<T, P> {
    pub(super) fn spawn(work: impl FnOnce() -> T + Send + 'static) -> Result<Self, Error>
    where
        T: Send + 'static,
    {
        let (sender, result) = mpsc::channel();
        let thread = P::Threads::spawn("worker", move || _ = sender.send(work()))?;
        Ok(Self { thread, result })
    }

    /// Waits for the thread to end, and gives what it returned.
    ///
    /// # Panics
    ///
    /// If the thread did.
    pub fn join(self) -> T {
        P::Threads::join(self.thread);
        self.result.try_recv().expect("the thread has panicked")
    }
}

impl<T, P: Platform> fmt::Debug for Thread<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread").finish_non_exhaustive()
    }
}
