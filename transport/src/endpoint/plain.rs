//! The front end that has its endpoint to itself, in its own ranks or in a communicator's.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::caller::Caller;
use super::calls::{endpoint_calls, point_to_point_calls, request_calls};
use super::driver::{Driver, block};
use super::request::{Matched, Request, Unsent};
use super::state::Endpoint;
use crate::engine::{
    Buffer, Condition, Deadline, Message, SendKind, Source, Space, Status, Target, Within,
};
use crate::platform::{Linux, Platform, Wait};
use crate::{Error, Loan, Rank, Tag};

pub(super) mod sealed {
    pub trait HasSpace {
        #[doc(hidden)]
        fn space(&self) -> &super::Arc<super::Space>;
    }
}

/// A [`Communicator`](crate::Communicator) or an [`Intercommunicator`](crate::Intercommunicator).
pub trait MessageSpace: sealed::HasSpace {}

/// An endpoint whose calls use the message space and the ranks of a communicator. It comes from
/// [`Endpoint::on`].
pub struct On<'a, P: Platform = Linux> {
    pub(super) endpoint: &'a mut Endpoint<P>,
    pub(super) within: Within<'a>,
}

/// The calls that threads and tasks reach through `with`, if they do not wait.
macro_rules! plain_calls {
    () => {
        /// Sends without waiting. What there is no room for is queued, which copies a slice and keeps
        /// a `Vec`, and goes out during later calls. Later sends to that rank wait behind it.
        ///
        /// Unless this fails, `on_complete` runs once, and never within this call: when a small
        /// message has been published, when the receiver has acknowledged a larger one, or when it
        /// has failed. If the endpoint is dropped first, it runs then, with [`Error::Closed`].
        ///
        /// # Errors
        ///
        /// [`Error::QueueFull`], [`Error::PeerGone`], [`Error::NoSuchRank`], [`Error::Unreachable`]
        /// and [`Error::TooLong`].
        pub fn start_send<'b>(
            &mut self,
            to: Rank,
            tag: Tag,
            bytes: impl Into<Cow<'b, [u8]>>,
            on_complete: impl FnOnce(Result<(), Error>) + Send + 'static,
        ) -> Result<(), Error> {
            self.caller().enter(|endpoint, within| {
                let space = within.0.cloned();
                let done = move |sent: Result<_, _>| {
                    on_complete(sent.map_err(|it| Within(space.as_ref()).error(it)))
                };
                endpoint.engine.start_send(within.envelope(to, tag)?, bytes.into(), Box::new(done))
            })
        }

        /// Like a [`send`](Self::send) of each of `messages` in turn, but short ones share cache lines.
        /// Any receive can take them, and [`recv_batch`](Self::recv_batch) does so fastest.
        ///
        /// # Errors
        ///
        /// Those of `send`. The messages ahead of the one that failed have then been sent.
        #[inline]
        pub fn send_batch(
            &mut self,
            to: Rank,
            tag: Tag,
            mut messages: &[impl AsRef<[u8]>],
        ) -> Result<(), Error> {
            self.caller().driver.check_may_wait()?;
            while let Some(first) = messages.first() {
                let sent = self.caller().enter(|endpoint, within| {
                    Ok(endpoint.engine.send_batch(within.envelope(to, tag)?, messages))
                })?;
                if sent == 0 {
                    self.send(to, tag, first.as_ref())?;
                }
                messages = &messages[sent.max(1)..];
            }
            Ok(())
        }

        /// Like [`recv_into`](Self::recv_into), and may take further messages too, if they have come
        /// and fit. They lie back to back in `buffer`, and `statuses` is set to theirs. Gives the
        /// number of bytes.
        ///
        /// # Errors
        ///
        /// Those of `recv_into`, and then nothing has been received.
        #[inline]
        pub fn recv_batch(
            &mut self,
            source: impl Into<Option<Rank>>,
            tag: impl Into<Option<Tag>>,
            buffer: &mut [u8],
            statuses: &mut Vec<Status>,
        ) -> Result<usize, Error> {
            let (mut caller, from) = (self.caller(), (source.into(), tag.into()));
            statuses.clear();
            let filled = caller.enter(|endpoint, within| {
                Ok(endpoint.engine.receive_batch(within.pattern(from)?, buffer, statuses))
            })?;
            statuses.iter_mut().for_each(|status| *status = caller.within.status(*status));
            if let Some(filled) = filled.filter(|_| !statuses.is_empty()) {
                return Ok(filled);
            }
            statuses.push(self.recv_into(from.0, from.1, buffer)?);
            Ok(statuses[0].len())
        }

        /// Sends one loan to many ranks, with no copy and no wait. Gives those that it skipped,
        /// because they hold all that they may, have no room, or are gone.
        ///
        /// A rank that has no link yet, or that needs a copy, gets it during later calls.
        ///
        /// # Errors
        ///
        /// [`Error::NoSuchRank`] and [`Error::Unreachable`], and then it is sent to none.
        pub fn broadcast_loan(
            &mut self,
            to: &[Rank],
            tag: Tag,
            loan: Loan,
        ) -> Result<Vec<Rank>, Unsent> {
            let mut caller = self.caller();
            let reached = caller.enter(|endpoint, within| {
                for &rank in to {
                    match endpoint.engine.reach(within.peer(rank)?) {
                        Ok(_) | Err(Error::PeerGone { .. }) => {}
                        Err(error) => return Err(error),
                    }
                }
                // Credit comes back in frames.
                endpoint.progress()
            });
            if let Err(error) = reached {
                return Err(Unsent { error, loan });
            }
            let (Caller { driver, within }, loan) = (caller, loan.into_broadcast());
            let mut lend =
                |to| within.envelope(to, tag).is_ok_and(|to| driver.engine.lend_or_skip(to, &loan));
            Ok(to.iter().copied().filter(|&rank| !lend(rank)).collect())
        }
    };
}

impl<P: Platform> Endpoint<P> {
    pub(crate) fn caller(&mut self) -> Caller<'static, &mut Self> {
        Caller { driver: self, within: Within::OWN }
    }

    /// Makes calls in `communicator`: they use its message space, and name its ranks.
    ///
    /// ```
    /// # use shmlink::{Any, Endpoint, Rank, Tag};
    /// let mut endpoint = Endpoint::init()?;
    /// let row = endpoint.world().split(&mut endpoint, 0, 0)?;
    /// endpoint.on(&row).send(row.rank(), Tag(1), b"only in the row")?;
    /// assert_eq!(endpoint.on(&row).probe(Any, Any)?.source(), row.rank());
    /// # Ok::<(), shmlink::Error>(())
    /// ```
    pub fn on<'a>(&'a mut self, communicator: &'a impl MessageSpace) -> On<'a, P> {
        On { endpoint: self, within: Within(Some(communicator.space())) }
    }

    /// Lets `duration` pass, which is virtual in the simulator. The endpoint keeps going meanwhile.
    ///
    /// # Errors
    ///
    /// Only those of every call.
    pub fn sleep(&mut self, duration: Duration) -> Result<(), Error> {
        block!(self.caller().sleep(Wait::Time, duration))
    }

    point_to_point_calls!(self: [&mut], [], block, timed: all(), bytes: &'a [u8]);
    request_calls!(self: [&mut], [], block, timed: all());
    plain_calls!();
    endpoint_calls!(self: [&mut], [], block, timed: all());
}

impl<'s, P: Platform> On<'s, P> {
    pub(crate) fn caller(&mut self) -> Caller<'s, &mut Endpoint<P>> {
        Caller { driver: self.endpoint, within: self.within }
    }

    /// The endpoint, for its other calls and for collective ones.
    pub fn endpoint(&mut self) -> &mut Endpoint<P> {
        self.endpoint
    }

    point_to_point_calls!(self: [&mut], [], block, timed: all(), bytes: &'a [u8]);
    request_calls!(self: [&mut], [], block, timed: all());
    plain_calls!();
}

impl<P: Platform> fmt::Debug for On<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("On").field("endpoint", self.endpoint).finish_non_exhaustive()
    }
}
