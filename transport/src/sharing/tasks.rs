//! Calls that wait as tokio's tasks. A task of its own keeps the watch for good.

use std::borrow::Cow;
use std::sync::Arc;
use std::task::Poll;
use std::{fmt, future};

use tokio::runtime;
use tokio::task::{coop, yield_now};

use super::handle::{Handle, Started};
use super::hub::{CallId, Rest, Watch};
use crate::endpoint::{Parcel, Pattern, Wish};
use crate::platform::linux::Reactor;
use crate::platform::{Instant, Linux};
use crate::{Endpoint, Error, Loan, Message, Rank, Status, Tag, Unsent};

/// An [`Endpoint`] for tokio's tasks, with the promises of a [`SharedEndpoint`](super::SharedEndpoint).
/// It leaves the job when its last clone is dropped, or its runtime shuts down.
///
/// Every call can be cancelled, by `timeout`, `select!` or a drop. A receive then loses nothing, even
/// in the middle of a message. A send is delivered whole or not at all, and the link stays good.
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
#[derive(Clone)]
pub struct AsyncEndpoint(Arc<Owner>);

/// The clones have one of these together, and the task that keeps the watch has another. Neither
/// is of any use alone, so the first to go closes the endpoint.
struct Owner(Arc<Handle<Linux>>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.visit_soon(|hub| hub.endpoint.leave());
    }
}

impl Endpoint {
    /// Turns this endpoint into one for the current tokio runtime, on which it spawns a task that
    /// keeps it going and runs its callbacks.
    ///
    /// Joining and connecting block, so do them first, or in `spawn_blocking`.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] outside a runtime, and [`Error::System`].
    ///
    /// # Panics
    ///
    /// Like tokio's own sockets, if the runtime was built without I/O.
    pub fn into_async(self) -> Result<AsyncEndpoint, Error> {
        let runtime = runtime::Handle::try_current();
        let runtime = runtime.map_err(|error| Error::InvalidArgument(error.to_string()))?;
        let reactor = Reactor::new(&self.host)?;
        let handle = Arc::new(Handle::new(self));
        let watch = handle.visit(|hub| hub.take_watch())?.expect("nobody has waited yet");
        runtime.spawn(keep_watch(Owner(Arc::clone(&handle)), reactor, watch));
        Ok(AsyncEndpoint(Arc::new(Owner(handle))))
    }
}

/// Ends when the endpoint has closed.
async fn keep_watch(owner: Owner, reactor: Reactor, mut watch: Watch) -> Result<(), Error> {
    loop {
        let rest = owner.0.visit(|hub| {
            hub.endpoint.check_open().map(|()| hub.keep_watch(&mut watch, Instant::NEVER))
        });
        match rest?? {
            Rest::Spin(_) => yield_now().await,
            Rest::Sleep(until) => reactor.sleep(until).await?,
        }
    }
}

impl AsyncEndpoint {
    /// This process's rank.
    pub fn rank(&self) -> Rank {
        self.handle().rank
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.handle().size
    }

    /// See [`SharedEndpoint::with`](super::SharedEndpoint::with).
    ///
    /// # Errors
    ///
    /// Those of `SharedEndpoint::with`.
    pub fn with<T>(&self, act: impl FnOnce(&mut Endpoint) -> Result<T, Error>) -> Result<T, Error> {
        self.handle().with(act)
    }

    /// See [`Endpoint::send`]. A `Vec` is kept, and a slice is copied unless it goes at once in one
    /// fragment, so nothing is borrowed while the call waits.
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::send`.
    pub async fn send<'a>(
        &self,
        to: Rank,
        tag: Tag,
        bytes: impl Into<Cow<'a, [u8]>>,
    ) -> Result<(), Error> {
        coop::consume_budget().await;
        self.finish(self.handle().start_send(to, tag, bytes.into())).await
    }

    /// See [`Endpoint::recv`].
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::recv`.
    pub async fn recv(
        &self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Message, Error> {
        let pattern @ Pattern { source, tag, .. } = Pattern::world(source, tag);
        self.retry(|| Wish::Message(pattern), |endpoint| endpoint.try_recv(source, tag)).await
    }

    /// See [`Endpoint::recv_into`]. It writes to `buffer` only in the poll that ends it.
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::recv_into`.
    pub async fn recv_into(
        &self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        buffer: &mut [u8],
    ) -> Result<Status, Error> {
        let pattern @ Pattern { source, tag, .. } = Pattern::world(source, tag);
        let wish = || Wish::Message(pattern);
        self.retry(wish, |endpoint| endpoint.try_recv_into(source, tag, buffer)).await
    }

    /// See [`Endpoint::loan`]. It waits for loans that other tasks hold, too.
    ///
    /// # Errors
    ///
    /// [`Error::TooLong`] beyond `max_loan_memory`, and [`Error::System`].
    pub async fn loan(&self, len: usize) -> Result<Loan, Error> {
        self.retry(|| Wish::Loan(len), |endpoint| endpoint.try_loan(len)).await
    }

    /// See [`Endpoint::send_loan`]. If it is cancelled before the loan has gone, it drops the loan.
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::send_loan`.
    pub async fn send_loan(&self, to: Rank, tag: Tag, loan: Loan) -> Result<(), Unsent> {
        coop::consume_budget().await;
        let loan = Arc::new(loan);
        let started = self.handle().post(to, tag, Parcel::Loan(Arc::clone(&loan)));
        self.finish(started).await.map_err(|error| Unsent::new(error, loan))
    }

    /// See [`Endpoint::flush`].
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::flush`.
    pub async fn flush(&self) -> Result<(), Error> {
        self.finish(self.handle().start(Wish::Flush, Endpoint::flush)).await
    }

    /// See [`SharedEndpoint::finalize`](super::SharedEndpoint::finalize).
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::flush`.
    pub async fn finalize(self) -> Result<(), Error> {
        let flushed = self.finish(self.handle().start(Wish::Flush, Endpoint::start_closing)).await;
        self.with(|endpoint| endpoint.finish_closing(flushed))
    }

    fn handle(&self) -> &Handle<Linux> {
        &self.0.0
    }

    async fn finish(&self, started: Result<Started<()>, Error>) -> Result<(), Error> {
        let Started::Waiting(call) = started? else { return Ok(()) };
        self.wait(call).await
    }

    /// The result is taken in the very poll that returns it, so a cancelled call takes nothing.
    async fn retry<T>(
        &self,
        wish: impl Fn() -> Wish,
        mut attempt: impl FnMut(&mut Endpoint) -> Result<T, Error>,
    ) -> Result<T, Error> {
        coop::consume_budget().await;
        loop {
            let call = match self.handle().start(wish(), &mut attempt)? {
                Started::Done(value) => return Ok(value),
                Started::Waiting(call) => call,
            };
            self.wait(call).await?;
        }
    }

    async fn wait(&self, call: CallId) -> Result<(), Error> {
        let cancel = Cancel { handle: self.handle(), call };
        let outcome = future::poll_fn(|context| {
            let outcome = self.handle().visit(|hub| {
                hub.wake_with(call, Some(context.waker().clone()));
                hub.collect(call)
            });
            outcome?.map_or(Poll::Pending, Poll::Ready)
        });
        let outcome = outcome.await;
        std::mem::forget(cancel);
        outcome
    }
}

/// Withdraws the wish of a future that is dropped.
struct Cancel<'a> {
    handle: &'a Handle<Linux>,
    call: CallId,
}

impl Drop for Cancel<'_> {
    fn drop(&mut self) {
        let call = self.call;
        self.handle.visit_soon(move |hub| {
            hub.answer(call, Err(Error::Timeout));
            hub.collect(call);
        });
    }
}

impl fmt::Debug for AsyncEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("AsyncEndpoint");
        fields.field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}
