//! The calls that start a request, wait for it or cancel it.

macro_rules! request_calls {
    (self: [& $($mut:ident)?], [$($async:ident)?], $run:ident, timed: $timed:meta) => {
        /// Starts a [`send`](Self::send), and never waits. The [`Request`] keeps a `Vec`, and
        /// copies a slice unless that goes at once in one fragment.
        ///
        /// Messages are matched in the order in which they were started. One that the receiver has
        /// no room for holds up no later one.
        ///
        /// # Errors
        ///
        /// Those of `send` that are known at once, and [`Error::TooManyRequests`].
        #[inline]
        pub fn isend<'b>(
            &$($mut)? self, to: Rank, tag: Tag, bytes: impl Into<Cow<'b, [u8]>>,
        ) -> Result<Request, Error> {
            self.caller().start_send((to, tag, SendKind::Standard), bytes.into(), Source::owning)
        }

        /// Likewise, starts an [`ssend`](Self::ssend).
        ///
        /// # Errors
        ///
        /// Those of [`isend`](Self::isend).
        pub fn issend<'b>(
            &$($mut)? self, to: Rank, tag: Tag, bytes: impl Into<Cow<'b, [u8]>>,
        ) -> Result<Request, Error> {
            self.caller().start_send((to, tag, SendKind::Synchronous), bytes.into(), Source::owning)
        }

        /// Likewise, starts a [`send_loan`](Self::send_loan).
        ///
        /// # Errors
        ///
        /// Those of [`isend`](Self::isend), with the loan.
        pub fn isend_loan(
            &$($mut)? self, to: Rank, tag: Tag, loan: Loan,
        ) -> Result<Request, Unsent> {
            self.caller().isend_loan(to, tag, loan)
        }

        /// Starts a [`recv`](Self::recv), and never waits. A message goes to the oldest receive
        /// that accepts it.
        ///
        /// # Errors
        ///
        /// [`Error::NoSuchRank`] and [`Error::TooManyRequests`]. The others are those of the
        /// [`Request`].
        #[inline]
        pub fn irecv(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
        ) -> Result<Request, Error> {
            self.caller().start_receive((source.into(), tag.into()), Target::Message(None))
        }

        /// Likewise, starts a [`recv_into`](Self::recv_into) of the bytes that `buffer` has. The
        /// request [gives it back](Request::take_buffer).
        ///
        /// # Errors
        ///
        /// Those of [`irecv`](Self::irecv).
        #[inline]
        pub fn irecv_into(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
            buffer: Vec<u8>,
        ) -> Result<Request, Error> {
            let target = Target::Buffer(Buffer::Owned(buffer));
            self.caller().start_receive((source.into(), tag.into()), target)
        }

        crate::endpoint::waiting_calls! {
            [[$($mut)?] [$($async)?] $run] timed: $timed, |caller, deadline|

            /// Waits until `request` has ended, and gives its outcome.
            ///
            /// # Errors
            ///
            /// Those of the request. It goes on after [`Error::NoSender`] or [`Error::UnmatchedFull`],
            /// where these say that only a later call of this rank could end it.
            fn wait(request: &mut Request) -> Result<Status, Error> {
                $run!(caller.wait_all(std::slice::from_mut(request), deadline))?;
                request.outcome().expect("it has ended")
            }
            or timeout: wait_timeout, "Also [`Error::Timeout`], after which the request goes on.";

            /// Waits until all `requests` have ended.
            ///
            /// # Errors
            ///
            /// The first failure among them, once all have ended, and those of [`wait`](Self::wait).
            fn wait_all(requests: &mut [Request]) -> Result<(), Error> {
                $run!(caller.wait_all(requests, deadline))
            }
            or timeout: wait_all_timeout, "Also [`Error::Timeout`], after which the requests go on.";

            /// Waits until one of `requests` has ended that no wait or test has reported, and gives its
            /// index. `None` if there is no such request left. Its [outcome](Request::outcome) may be a
            /// failure.
            ///
            /// # Errors
            ///
            /// [`Error::NoSender`] and [`Error::UnmatchedFull`] if none of them could end.
            fn wait_any(requests: &mut [Request]) -> Result<Option<usize>, Error> {
                $run!(caller.wait_any(requests, deadline))
            }
            or timeout: wait_any_timeout, "Also [`Error::Timeout`], after which the requests go on.";
        }

        /// Like [`wait`](Self::wait), but never waits. `None` if the request has not ended.
        ///
        /// # Errors
        ///
        /// Those of the request.
        pub fn test(&$($mut)? self, request: &mut Request) -> Result<Option<Status>, Error> {
            self.caller().test(request)
        }

        /// Tries to end `request` with [`Error::Cancelled`], and says whether it did. A cancelled
        /// send delivers nothing, and a cancelled receive loses nothing. One that has got too far
        /// goes on, and must be waited for as usual.
        ///
        /// # Errors
        ///
        /// [`Error::InvalidArgument`] for a request of another endpoint.
        pub fn cancel(&$($mut)? self, request: &mut Request) -> Result<bool, Error> {
            self.caller().cancel(request)
        }
    };
}

pub(crate) use request_calls;
