//! The front end for tokio's tasks. A task of its own polls for all.

use std::sync::Arc;

use super::handle::Handle;
use crate::engine::{Backoff, Deadline, Rest, Space};
use crate::platform::{AsyncPlatform, Linux, Wait};
use crate::{Endpoint, Error};

/// An [`Endpoint`] for tokio's tasks, with the promises of a [`SharedEndpoint`](super::SharedEndpoint).
/// It leaves the job when its last clone is dropped, or its runtime shuts down.
///
/// Every call can be cancelled, by `timeout`, `select!` or a drop. A receive then loses nothing, even
/// in the middle of a message. A send is delivered whole or not at all, and the link stays good.
/// A collective call that moves data fails at the other members, and so do later ones. Nothing is
/// borrowed while a call waits: a send copies a slice that does not go at once in one fragment, and
/// `recv_into` writes to its buffer only in the poll that ends it.
///
/// ```
/// # use shmlink::{Any, Endpoint, Rank, Tag};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), shmlink::Error> {
/// let endpoint = Endpoint::join("async-example", Rank(0), 1)?.into_async()?;
/// let (message, sent) =
///     tokio::join!(endpoint.recv(Any, Tag(1)), endpoint.send(Rank(0), Tag(1), b"hello"));
/// assert_eq!((&*message?, sent), (&b"hello"[..], Ok(())));
/// # Ok(())
/// # }
/// ```
pub struct AsyncEndpoint<P: AsyncPlatform = Linux> {
    pub(super) handle: Arc<Owner<P>>,
    pub(super) space: Option<Arc<Space>>,
}

/// The clones have one of these together, and the task that polls has another. Neither
/// is of any use alone, so the first to go closes the endpoint.
pub(super) struct Owner<P: AsyncPlatform>(Arc<Handle<P>>);

impl<P: AsyncPlatform> std::ops::Deref for Owner<P> {
    type Target = Handle<P>;

    fn deref(&self) -> &Handle<P> {
        &self.0
    }
}

impl<P: AsyncPlatform> Drop for Owner<P> {
    fn drop(&mut self) {
        self.0.visit_soon(|hub| hub.endpoint.leave());
    }
}

impl<P: AsyncPlatform> Endpoint<P> {
    /// Turns this endpoint into one for the current tokio runtime, on which it spawns a task that
    /// keeps it going and runs its callbacks.
    ///
    /// Joining blocks, so do it first, or in `spawn_blocking`.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] outside a runtime, and [`Error::System`].
    ///
    /// # Panics
    ///
    /// Like tokio's own sockets, if the runtime was built without I/O.
    pub fn into_async(self) -> Result<AsyncEndpoint<P>, Error> {
        if !P::has_runtime() {
            let why = "`into_async` must be called within a tokio runtime";
            return Err(Error::InvalidArgument(why.to_owned()));
        }
        let reactor = P::reactor(self.engine.host())?;
        let handle = Arc::new(Handle::new(self));
        let poller = poll_for_all(Owner(Arc::clone(&handle)), reactor);
        P::spawn(async { _ = poller.await });
        Ok(AsyncEndpoint { handle: Arc::new(Owner(handle)), space: None })
    }
}

/// Ends when the endpoint has closed.
async fn poll_for_all<P: AsyncPlatform>(owner: Owner<P>, reactor: P::Reactor) -> Result<(), Error> {
    let mut backoff = Backoff::new(Wait::Others, Deadline::Never);
    loop {
        match owner.0.visit(|hub| hub.poll_for_all(&mut backoff))?? {
            Rest::Sleep(until) => P::await_events(&reactor, until).await?,
            Rest::None | Rest::Spin(_) => P::yield_now().await,
        }
    }
}

impl<P: AsyncPlatform> AsyncEndpoint<P> {
    pub(crate) fn host(&self) -> &P::Host {
        &self.handle.host
    }
}
