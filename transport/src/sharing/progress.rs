//! A thread that keeps a shared endpoint going while no call does.

use std::fmt;

use super::blocking::SharedEndpoint;
use crate::Error;
use crate::endpoint::{Driver, block};
use crate::engine::{Deadline, RequestId};
use crate::platform::{Host, Linux, Platform, Threads, Wait};

/// A thread that runs callbacks, sends what is queued, and answers new peers. It sleeps until there
/// is something to do. Dropping this stops the thread, and waits for it.
///
/// It holds a clone of the endpoint. If a callback panics, the thread ends and the endpoint closes.
#[must_use = "dropping it stops the thread"]
pub struct ProgressThread<P: Platform = Linux> {
    shared: SharedEndpoint<P>,
    /// The thread waits for a request that never ends.
    call: RequestId,
    thread: Option<<P::Threads as Threads>::Thread>,
}

impl<P: Platform> SharedEndpoint<P> {
    /// Starts a [`ProgressThread`]. Callbacks then run on it, or on any thread that is in a call.
    ///
    /// ```
    /// # use shmlink::{Any, Endpoint, Rank, Tag};
    /// let mut endpoint = Endpoint::join("progress-example", Rank(0), 1)?;
    /// let (heard, news) = std::sync::mpsc::channel();
    /// endpoint.on_message(Tag(1), move |_, message| heard.send(message).unwrap());
    /// let shared = endpoint.share();
    /// let _progress = shared.spawn_progress()?;
    /// shared.send(Rank(0), Tag(1), b"ping")?;
    /// assert_eq!(&*news.recv().unwrap(), b"ping");
    /// # Ok::<(), shmlink::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::System`] if there can be no more threads.
    pub fn spawn_progress(&self) -> Result<ProgressThread<P>, Error> {
        let call = self.caller().enter(|endpoint, _| Ok(endpoint.engine.idle(Wait::Others)))?;
        let shared = self.clone();
        let mut progress = ProgressThread { shared: self.clone(), call, thread: None };
        let run = move || _ = block!(shared.caller().driver.until_any(&[call], Deadline::Never));
        progress.thread = Some(P::Threads::spawn("shmlink", run)?);
        Ok(progress)
    }
}

impl<P: Platform> Drop for ProgressThread<P> {
    fn drop(&mut self) {
        let (thread, call) = (self.thread.take(), self.call);
        if self.shared.handle.visit_soon(move |hub| hub.endpoint.engine.abandon(call)) {
            thread.into_iter().for_each(P::Threads::join);
        } else if self.shared.handle.host.is_forked() {
            // There is no such thread here. Otherwise it waits for this callback, and ends alone.
            std::mem::forget(thread);
        }
    }
}

impl<P: Platform> fmt::Debug for ProgressThread<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProgressThread").finish_non_exhaustive()
    }
}
