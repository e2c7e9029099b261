//! Calls that wait by blocking their thread.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::handle::{Handle, Started};
use super::hub::{CallId, Hub, Rest, Watch};
use crate::endpoint::{Parcel, Pattern, Wish};
use crate::platform::{Host, Instant, Linux, Platform, Threads};
use crate::{Endpoint, Error, Loan, Message, Rank, Status, Tag, Unsent};

const ENDLESS: Duration = Duration::MAX;

/// An [`Endpoint`] that any number of threads use at once. It is `Clone + Send + Sync`, and leaves
/// the job when its last clone is dropped.
///
/// A thread that waits holds up no other. Messages that one thread sends to one rank arrive in
/// order, and each message goes to exactly one receive. Since another thread could always send or
/// receive, no call fails with [`Error::NoSender`] or [`Error::UnmatchedFull`]: it waits.
///
/// ```
/// # use shmlink::{Any, Endpoint, Rank, Tag};
/// let shared = Endpoint::join("share-example", Rank(0), 1)?.share();
/// let receiver = shared.clone();
/// let receiver = std::thread::spawn(move || receiver.recv(Any, Tag(1)));
/// shared.send(Rank(0), Tag(1), b"across threads")?;
/// assert_eq!(&*receiver.join().unwrap()?, b"across threads");
/// # Ok::<(), shmlink::Error>(())
/// ```
pub struct SharedEndpoint<P: Platform = Linux> {
    pub(super) handle: Arc<Handle<P>>,
}

/// What a waiting thread does next, without the lock.
enum Next {
    Return(Result<(), Error>),
    Park,
    Rest(Watch, Rest),
}

impl<P: Platform> Endpoint<P> {
    /// Turns this endpoint into one that threads can share.
    #[must_use = "dropping it leaves the job"]
    pub fn share(self) -> SharedEndpoint<P> {
        SharedEndpoint { handle: Arc::new(Handle::new(self)) }
    }
}

impl<P: Platform> SharedEndpoint<P> {
    /// This process's rank.
    pub fn rank(&self) -> Rank {
        self.handle.rank
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.handle.size
    }

    /// Runs `act` on the endpoint, with the other threads locked out. This is the way to all that
    /// does not wait: the `try_` calls, callbacks, `broadcast_loan`, `listen`, `counters`.
    ///
    /// A call in `act` that would wait fails with [`Error::WouldBlock`] instead, and leaves what
    /// its time-out would: a barrier has been entered. So use [`barrier`](Self::barrier) for that.
    ///
    /// # Errors
    ///
    /// Those of `act`. This and every other call fail with [`Error::InvalidArgument`] within `act`
    /// or a callback, where they would wait for their own thread.
    pub fn with<T>(
        &self,
        act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.handle.with(act)
    }

    /// See [`Endpoint::send`]. A `Vec` is kept, and a slice is copied unless it goes at once in one
    /// fragment.
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::send`.
    pub fn send<'a>(
        &self,
        to: Rank,
        tag: Tag,
        bytes: impl Into<Cow<'a, [u8]>>,
    ) -> Result<(), Error> {
        self.send_timeout(to, tag, bytes, ENDLESS)
    }

    /// Like [`send`](Self::send), but waits for at most `timeout`.
    ///
    /// # Errors
    ///
    /// Also [`Error::Timeout`]. No part of the message is then delivered, and the link stays good.
    pub fn send_timeout<'a>(
        &self,
        to: Rank,
        tag: Tag,
        bytes: impl Into<Cow<'a, [u8]>>,
        timeout: Duration,
    ) -> Result<(), Error> {
        self.finish(self.handle.start_send(to, tag, bytes.into()), timeout)
    }

    /// See [`Endpoint::recv`].
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::recv`.
    pub fn recv(
        &self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Message, Error> {
        self.recv_timeout(source, tag, ENDLESS)
    }

    /// Like [`recv`](Self::recv), but waits for at most `timeout`.
    ///
    /// # Errors
    ///
    /// Also [`Error::Timeout`], which loses nothing, even in the middle of a message.
    pub fn recv_timeout(
        &self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        timeout: Duration,
    ) -> Result<Message, Error> {
        let pattern = Pattern::world(source, tag);
        let wish = || Wish::Message(pattern);
        self.retry(wish, timeout, |endpoint| endpoint.try_recv(pattern.source, pattern.tag))
    }

    /// See [`Endpoint::recv_into`].
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::recv_into`.
    pub fn recv_into(
        &self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        buffer: &mut [u8],
    ) -> Result<Status, Error> {
        self.recv_into_timeout(source, tag, buffer, ENDLESS)
    }

    /// Like [`recv_into`](Self::recv_into), but waits for at most `timeout`.
    ///
    /// # Errors
    ///
    /// Also [`Error::Timeout`], which loses nothing.
    pub fn recv_into_timeout(
        &self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        buffer: &mut [u8],
        timeout: Duration,
    ) -> Result<Status, Error> {
        let pattern @ Pattern { source, tag, .. } = Pattern::world(source, tag);
        let wish = || Wish::Message(pattern);
        self.retry(wish, timeout, |endpoint| endpoint.try_recv_into(source, tag, buffer))
    }

    /// See [`Endpoint::loan`]. It waits for loans that other threads hold, too.
    ///
    /// # Errors
    ///
    /// [`Error::TooLong`] beyond `max_loan_memory`, and [`Error::System`].
    pub fn loan(&self, len: usize) -> Result<Loan, Error> {
        self.loan_timeout(len, ENDLESS)
    }

    /// Like [`loan`](Self::loan), but waits for at most `timeout`.
    ///
    /// # Errors
    ///
    /// Also [`Error::LoansHeld`] when the time runs out.
    pub fn loan_timeout(&self, len: usize, timeout: Duration) -> Result<Loan, Error> {
        let loan = self.retry(|| Wish::Loan(len), timeout, |endpoint| endpoint.try_loan(len));
        loan.map_err(Endpoint::<P>::why_no_loan)
    }

    /// See [`Endpoint::send_loan`].
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::send_loan`.
    pub fn send_loan(&self, to: Rank, tag: Tag, loan: Loan) -> Result<(), Unsent> {
        self.send_loan_timeout(to, tag, loan, ENDLESS)
    }

    /// Like [`send_loan`](Self::send_loan), but waits for at most `timeout`.
    ///
    /// # Errors
    ///
    /// When the time runs out, [`Error::LoansHeld`] if that is why, or else [`Error::Timeout`].
    pub fn send_loan_timeout(
        &self,
        to: Rank,
        tag: Tag,
        loan: Loan,
        timeout: Duration,
    ) -> Result<(), Unsent> {
        let loan = Arc::new(loan);
        let started = self.handle.post(to, tag, Parcel::Loan(Arc::clone(&loan)));
        self.finish(started, timeout).map_err(|error| {
            let named = self.handle.visit(|hub| hub.endpoint.why_unsent(to, error.clone()));
            Unsent::new(named.unwrap_or(error), loan)
        })
    }

    /// See [`Endpoint::barrier`]. Calls from several threads are several barriers.
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::barrier`.
    pub fn barrier(&self) -> Result<(), Error> {
        self.barrier_timeout(ENDLESS)
    }

    /// See [`Endpoint::barrier_timeout`].
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::barrier_timeout`.
    pub fn barrier_timeout(&self, timeout: Duration) -> Result<(), Error> {
        self.finish(self.handle.start(Wish::Barrier, Endpoint::barrier), timeout)
    }

    /// See [`Endpoint::flush`].
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::flush`.
    pub fn flush(&self) -> Result<(), Error> {
        self.finish(self.handle.start(Wish::Flush, Endpoint::flush), ENDLESS)
    }

    /// See [`Endpoint::finalize`]. The calls of every clone then fail with [`Error::Closed`], those
    /// that are waiting included.
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::flush`.
    pub fn finalize(self) -> Result<(), Error> {
        let flushed = self.finish(self.handle.start(Wish::Flush, Endpoint::start_closing), ENDLESS);
        self.with(|endpoint| endpoint.finish_closing(flushed))
    }

    fn finish(&self, started: Result<Started<()>, Error>, timeout: Duration) -> Result<(), Error> {
        let Started::Waiting(call) = started? else { return Ok(()) };
        self.wait(call, self.handle.host.now() + timeout)
    }

    /// Another thread may take what a wish was granted for, before its caller is back.
    fn retry<T>(
        &self,
        wish: impl Fn() -> Wish,
        timeout: Duration,
        mut attempt: impl FnMut(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut deadline = None;
        loop {
            match self.handle.start(wish(), &mut attempt)? {
                Started::Done(value) => return Ok(value),
                Started::Waiting(call) => {
                    let deadline = deadline.get_or_insert_with(|| self.handle.host.now() + timeout);
                    self.wait(call, *deadline)?;
                }
            }
        }
    }

    pub(super) fn wait(&self, call: CallId, deadline: Instant) -> Result<(), Error> {
        let (host, mut held) = (&self.handle.host, None);
        loop {
            match self.handle.visit(|hub| Self::next(hub, call, deadline, held.take()))? {
                Next::Return(outcome) => return outcome,
                Next::Park => P::Threads::park(deadline),
                Next::Rest(watch, Rest::Spin(idle)) => held.insert(watch).pause(host, idle),
                Next::Rest(watch, Rest::Sleep(until)) => {
                    held = Some(watch);
                    host.sleep(until);
                }
            }
        }
    }

    fn next(hub: &mut Hub<P>, call: CallId, deadline: Instant, held: Option<Watch>) -> Next {
        hub.wake_with(call, None);
        let mut watch = held.or_else(|| hub.take_watch());
        let mut rest = Rest::Spin(Duration::ZERO);
        if hub.is_waiting(call) && hub.endpoint.now() >= deadline {
            hub.turn();
            hub.answer(call, Err(Error::Timeout));
        } else if let Some(watch) = watch.as_mut().filter(|_| hub.is_waiting(call)) {
            rest = hub.keep_watch(watch, deadline);
        }
        match (hub.collect(call), watch) {
            (Some(outcome), watch) => {
                watch.into_iter().for_each(|watch| hub.leave_watch(watch));
                Next::Return(outcome)
            }
            (None, Some(watch)) => Next::Rest(watch, rest),
            (None, None) => {
                hub.wake_with(call, Some(P::Threads::unparker()));
                Next::Park
            }
        }
    }
}

impl<P: Platform> Clone for SharedEndpoint<P> {
    fn clone(&self) -> Self {
        Self { handle: Arc::clone(&self.handle) }
    }
}

impl<P: Platform> fmt::Debug for SharedEndpoint<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("SharedEndpoint");
        fields.field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}
