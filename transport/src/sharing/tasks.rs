//! Calls that wait as tokio's tasks. A task of its own polls for all.

use std::borrow::Cow;
use std::future;
use std::sync::Arc;

use super::calls::shared_calls;
use super::handle::Handle;
use crate::client::Engine;
use crate::collective::{collective_calls, communicator_calls};
use crate::endpoint::{Caller, Driver, endpoint_calls, point_to_point_calls, request_calls};
use crate::engine::{
    Backoff, Buffer, Condition, Deadline, Listing, RequestId, Rest, SendKind, Source, Space,
    Target, Within,
};
use crate::platform::{AsyncPlatform, Linux, Wait};
use crate::{
    Communicator, Element, Endpoint, Error, Group, Loan, Matched, Message, MessageSpace, Rank,
    Request, Status, Tag, Unsent,
};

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
    handle: Arc<Owner<P>>,
    space: Option<Arc<Space>>,
}

/// The clones have one of these together, and the task that polls has another. Neither
/// is of any use alone, so the first to go closes the endpoint.
struct Owner<P: AsyncPlatform>(Arc<Handle<P>>);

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

/// A call begins by letting other tasks run now and then, even if none has to wait.
macro_rules! suspend {
    (@begin) => {
        tokio::task::coop::consume_budget().await
    };
    ($operation:expr) => {
        $operation.await
    };
}

shared_calls!(AsyncEndpoint, AsyncPlatform);

impl<P: AsyncPlatform> AsyncEndpoint<P> {
    pub(crate) fn host(&self) -> &P::Host {
        &self.handle().host
    }

    fn handle(&self) -> &Handle<P> {
        &self.handle.0
    }

    fn caller(&self) -> Caller<'_, Suspending<'_, P>> {
        Caller { driver: Suspending(self.handle()), within: Within(self.space.as_ref()) }
    }

    communicator_calls!([async], suspend);
    collective_calls!(self: [&], [async], suspend, timed: any());
    point_to_point_calls!(self: [&], [async], suspend, timed: any(), bytes: impl Into<Cow<'a, [u8]>>);
    request_calls!(self: [&], [async], suspend, timed: any());
    endpoint_calls!(self: [&], [async], suspend, timed: any());
}

struct Suspending<'a, P: AsyncPlatform>(&'a Handle<P>);

impl<P: AsyncPlatform> Driver for Suspending<'_, P> {
    type Platform = P;
    const BLOCKS: bool = false;

    #[inline]
    fn with<T>(
        &mut self,
        act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.0.visit(|hub| act(&mut hub.endpoint))?
    }

    fn clean_up(&mut self, act: impl FnOnce(&mut Engine<P::Host>) + Send + 'static) {
        self.0.visit_soon(|hub| act(&mut hub.endpoint.engine));
    }

    /// A task that wants a deadline cancels its call.
    async fn until_any(&mut self, any_of: &[RequestId], _: Deadline) -> Result<(), Error> {
        let mut listing = Listing::default();
        future::poll_fn(|task| self.0.visit(|hub| hub.watch(any_of, task.waker(), &mut listing))?)
            .await
    }
}
