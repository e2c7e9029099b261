//! The public form of each operation, written once for every front end.
//!
//! A front end has a method `caller`, and says how its calls take `self`, whether they are `async`,
//! which macro runs an operation, and in what type its sends take their bytes. `timed` is `all()` if
//! it has the `try_` and `_timeout` forms, and `any()` if it does not.

/// The calls that name ranks, and so can be made in any communicator.
macro_rules! message_calls {
    (
        self: [& $($mut:ident)?], [$($async:ident)?], $run:ident, timed: $timed:meta,
        bytes: $(<$a:lifetime>)? ($bytes:ty)
    ) => {
        /// Sends `bytes`, of any length, to the rank `to`, which may be this one.
        ///
        /// Once this returns the message can be received, even if this process is then killed. It
        /// waits only for room, for a link that has not been made, or while the receiver copies a
        /// large message, and takes in messages meanwhile.
        ///
        /// # Errors
        ///
        /// [`Error::PeerGone`], [`Error::NoSuchRank`], [`Error::Unreachable`], [`Error::TooLong`],
        /// [`Error::System`] if memory is short, and for a message to oneself
        /// [`Error::UnmatchedFull`].
        #[inline]
        pub $($async)? fn send$(<$a>)?(
            &$($mut)? self, to: Rank, tag: Tag, bytes: $bytes,
        ) -> Result<(), Error> {
            let (mut caller, bytes) = (self.caller(), Into::<Cow<'_, [u8]>>::into(bytes));
            if caller.send_at_once(to, tag, &bytes) {
                return Ok(());
            }
            $run!(caller.send((to, tag), bytes, (Kind::Standard, Deadline::Never))).map(drop)
        }

        /// Like [`send`](Self::send), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`]. No part of the message is then delivered, and the link stays
        /// good.
        #[cfg($timed)]
        #[inline]
        pub fn send_timeout$(<$a>)?(
            &$($mut)? self, to: Rank, tag: Tag, bytes: $bytes, timeout: Duration,
        ) -> Result<(), Error> {
            $run!(self.caller().send((to, tag), bytes.into(), (Kind::Standard, Deadline::After(timeout))))
                .map(drop)
        }

        /// Like [`send`](Self::send), but never waits, and so takes only what fits one fragment.
        /// [`isend`](Self::isend) takes any length.
        ///
        /// # Errors
        ///
        /// Also [`Error::WouldBlock`], and [`Error::TooLong`] beyond `max_frag_size`.
        #[cfg($timed)]
        #[inline]
        pub fn try_send$(<$a>)?(
            &$($mut)? self, to: Rank, tag: Tag, bytes: $bytes,
        ) -> Result<(), Error> {
            let (mut caller, bytes) = (self.caller(), Into::<Cow<'_, [u8]>>::into(bytes));
            if caller.send_at_once(to, tag, &bytes) {
                return Ok(());
            }
            $run!(caller.send((to, tag), bytes, (Kind::Try, Deadline::Now))).map(drop)
        }

        /// A synchronous [`send`](Self::send): it returns only once a receive or a handler has
        /// taken the message.
        ///
        /// # Errors
        ///
        /// Also [`Error::Unsupported`] if the receiver runs a release that has no synchronous
        /// sends.
        pub $($async)? fn ssend$(<$a>)?(
            &$($mut)? self, to: Rank, tag: Tag, bytes: $bytes,
        ) -> Result<(), Error> {
            $run!(self.caller().send((to, tag), bytes.into(), (Kind::Synchronous, Deadline::Never)))
                .map(drop)
        }

        /// Sends a loan, which the receiver's [`Message`] then reads in place. Where there is no
        /// bare shared-memory link, as to oneself, the bytes are copied.
        ///
        /// It waits like [`send`](Self::send), and while the receiver holds all the loans that it
        /// may.
        ///
        /// # Errors
        ///
        /// Those of `send`, with the loan.
        #[inline]
        pub $($async)? fn send_loan(
            &$($mut)? self, to: Rank, tag: Tag, loan: Loan,
        ) -> Result<(), Unsent> {
            let mut caller = self.caller();
            let Some(loan) = caller.lend_at_once(to, tag, loan) else { return Ok(()) };
            $run!(caller.send_loan((to, tag), loan, Deadline::Never))
        }

        /// Like [`send_loan`](Self::send_loan), but waits for at most `timeout`, which may be zero.
        ///
        /// # Errors
        ///
        /// When the time runs out, [`Error::LoansHeld`] if that is why, or else [`Error::Timeout`].
        #[cfg($timed)]
        pub fn send_loan_timeout(
            &$($mut)? self, to: Rank, tag: Tag, loan: Loan, timeout: Duration,
        ) -> Result<(), Unsent> {
            $run!(self.caller().send_loan((to, tag), loan, Deadline::After(timeout)))
        }

        /// Like [`send_loan`](Self::send_loan), but never waits.
        ///
        /// # Errors
        ///
        /// Also [`Error::WouldBlock`], with the loan.
        #[cfg($timed)]
        pub fn try_send_loan(&$($mut)? self, to: Rank, tag: Tag, loan: Loan) -> Result<(), Unsent> {
            $run!(self.caller().send_loan((to, tag), loan, Deadline::Now))
        }

        /// Waits for the oldest message from `source` with `tag`. Either may be
        /// [`Any`](crate::Any).
        ///
        /// Messages from one sender arrive whole, once and in order.
        ///
        /// # Errors
        ///
        /// - [`Error::PeerGone`] once `source` has left and no message of its matches. From any
        ///   source: once for each linked peer that crashes, and whenever no possible sender remains.
        /// - [`Error::UnmatchedFull`] and [`Error::NoSender`], where it would otherwise wait for ever.
        /// - [`Error::System`] if there was no memory for the message, which is then lost.
        /// - [`Error::NoSuchRank`] and [`Error::Unreachable`].
        #[inline]
        pub $($async)? fn recv(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
        ) -> Result<Message, Error> {
            let (mut caller, from) = (self.caller(), (source.into(), tag.into()));
            match caller.recv_at_once(from, Deadline::Never) {
                Some(message) => Ok(message),
                None => $run!(caller.recv(from, Deadline::Never)),
            }
        }

        /// Like [`recv`](Self::recv), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`], which loses nothing, even in the middle of a message.
        #[cfg($timed)]
        #[inline]
        pub fn recv_timeout(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
            timeout: Duration,
        ) -> Result<Message, Error> {
            let (mut caller, from) = (self.caller(), (source.into(), tag.into()));
            match caller.recv_at_once(from, Deadline::After(timeout)) {
                Some(message) => Ok(message),
                None => $run!(caller.recv(from, Deadline::After(timeout))),
            }
        }

        /// Like [`recv`](Self::recv), but never waits.
        ///
        /// # Errors
        ///
        /// Also [`Error::WouldBlock`].
        #[cfg($timed)]
        #[inline]
        pub fn try_recv(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
        ) -> Result<Message, Error> {
            let (mut caller, from) = (self.caller(), (source.into(), tag.into()));
            match caller.recv_at_once(from, Deadline::Now) {
                Some(message) => Ok(message),
                None => $run!(caller.recv(from, Deadline::Now)),
            }
        }

        /// Like [`recv`](Self::recv), but copies the message to the start of `buffer`. The rest of
        /// the buffer may be overwritten too, by a message whose sender gave up or died.
        ///
        /// # Errors
        ///
        /// Also [`Error::BufferTooSmall`], which keeps the message.
        #[inline]
        pub $($async)? fn recv_into(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
            buffer: &mut [u8],
        ) -> Result<Status, Error> {
            let (mut caller, from) = (self.caller(), (source.into(), tag.into()));
            match caller.recv_into_at_once(from, buffer, Deadline::Never) {
                Some(status) => Ok(status),
                None => $run!(caller.recv_into(from, buffer, Deadline::Never)),
            }
        }

        /// Like [`recv_into`](Self::recv_into), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`], which loses nothing, even in the middle of a message.
        #[cfg($timed)]
        #[inline]
        pub fn recv_into_timeout(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
            buffer: &mut [u8], timeout: Duration,
        ) -> Result<Status, Error> {
            let (mut caller, from) = (self.caller(), (source.into(), tag.into()));
            match caller.recv_into_at_once(from, buffer, Deadline::After(timeout)) {
                Some(status) => Ok(status),
                None => $run!(caller.recv_into(from, buffer, Deadline::After(timeout))),
            }
        }

        /// Like [`recv_into`](Self::recv_into), but never waits.
        ///
        /// # Errors
        ///
        /// Also [`Error::WouldBlock`].
        #[cfg($timed)]
        #[inline]
        pub fn try_recv_into(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
            buffer: &mut [u8],
        ) -> Result<Status, Error> {
            let (mut caller, from) = (self.caller(), (source.into(), tag.into()));
            match caller.recv_into_at_once(from, buffer, Deadline::Now) {
                Some(status) => Ok(status),
                None => $run!(caller.recv_into(from, buffer, Deadline::Now)),
            }
        }

        /// Sends and receives at once, so that ranks which exchange messages of any length cannot
        /// wait for each other.
        ///
        /// # Errors
        ///
        /// Those of [`send`](Self::send), and then nothing has been received. Those of
        /// [`recv_into`](Self::recv_into), and then the message may have been sent.
        pub $($async)? fn sendrecv$(<$a>)?(
            &$($mut)? self, to: Rank, send_tag: Tag, bytes: $bytes, source: impl Into<Option<Rank>>,
            tag: impl Into<Option<Tag>>, buffer: &mut [u8],
        ) -> Result<Status, Error> {
            let (sent, from) = ((to, send_tag, bytes.into()), (source.into(), tag.into()));
            $run!(self.caller().sendrecv(sent, from, buffer))
        }

        /// Waits for the message that [`recv`](Self::recv) would give, and leaves it to be
        /// received.
        ///
        /// # Errors
        ///
        /// Those of `recv`.
        pub $($async)? fn probe(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
        ) -> Result<Status, Error> {
            $run!(self.caller().probe((source.into(), tag.into()), Deadline::Never))
        }

        /// Like [`probe`](Self::probe), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`].
        #[cfg($timed)]
        pub fn probe_timeout(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
            timeout: Duration,
        ) -> Result<Status, Error> {
            $run!(self.caller().probe((source.into(), tag.into()), Deadline::After(timeout)))
        }

        /// Like [`probe`](Self::probe), but never waits.
        ///
        /// # Errors
        ///
        /// Also [`Error::WouldBlock`].
        #[cfg($timed)]
        pub fn try_probe(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
        ) -> Result<Status, Error> {
            $run!(self.caller().probe((source.into(), tag.into()), Deadline::Now))
        }

        /// Like [`probe`](Self::probe), but takes the message, so that only
        /// [`recv_matched`](Self::recv_matched) can receive it. It returns as soon as the length is
        /// known.
        ///
        /// # Errors
        ///
        /// Those of `probe`, and [`Error::TooManyRequests`].
        pub $($async)? fn mprobe(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
        ) -> Result<Matched, Error> {
            $run!(self.caller().mprobe((source.into(), tag.into()), Deadline::Never))
        }

        /// Like [`mprobe`](Self::mprobe), but waits for at most `timeout`, which may be zero.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`].
        #[cfg($timed)]
        pub fn mprobe_timeout(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
            timeout: Duration,
        ) -> Result<Matched, Error> {
            $run!(self.caller().mprobe((source.into(), tag.into()), Deadline::After(timeout)))
        }

        /// Receives the message that [`mprobe`](Self::mprobe) has taken.
        ///
        /// # Errors
        ///
        /// [`Error::PeerGone`] or [`Error::Cancelled`] if its sender has died, or given it up, in
        /// the middle.
        pub $($async)? fn recv_matched(&$($mut)? self, message: Matched) -> Result<Message, Error> {
            $run!(self.caller().recv_matched(message, None))?.into_message()
        }

        /// Like [`recv_matched`](Self::recv_matched), but copies it to the start of `buffer`.
        ///
        /// # Errors
        ///
        /// Also [`Error::BufferTooSmall`], which puts the message back.
        pub $($async)? fn recv_matched_into(
            &$($mut)? self, message: Matched, buffer: &mut [u8],
        ) -> Result<Status, Error> {
            $run!(self.caller().recv_matched(message, Some(buffer)))?.outcome
        }

        /// Sends a request, and waits for the [`reply`](Self::reply) to that very message. The
        /// reply has the request's tag. One that comes after the call has timed out or been
        /// cancelled is discarded, and [counted](crate::Counters::late_replies).
        ///
        /// # Errors
        ///
        /// Those of [`send`](Self::send) and [`recv`](Self::recv).
        pub $($async)? fn call$(<$a>)?(
            &$($mut)? self, to: Rank, tag: Tag, bytes: $bytes,
        ) -> Result<Message, Error> {
            let reply = $run!(self.caller().send((to, tag), bytes.into(), (Kind::Call, Deadline::Never)));
            Ok(reply?.expect("a call ends with its reply"))
        }

        /// Like [`call`](Self::call), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`]. The request may have been delivered all the same.
        #[cfg($timed)]
        pub fn call_timeout$(<$a>)?(
            &$($mut)? self, to: Rank, tag: Tag, bytes: $bytes, timeout: Duration,
        ) -> Result<Message, Error> {
            let (bytes, how) = (bytes.into(), (Kind::Call, Deadline::After(timeout)));
            Ok($run!(self.caller().send((to, tag), bytes, how))?.expect("a call ends with its reply"))
        }

        /// Answers the [`call`](Self::call) that sent `request`.
        ///
        /// # Errors
        ///
        /// Those of [`send`](Self::send).
        pub $($async)? fn reply$(<$a>)?(
            &$($mut)? self, request: &Message, bytes: $bytes,
        ) -> Result<(), Error> {
            let how = (Kind::Standard, Deadline::Never);
            $run!(self.caller().send_to(request.reply_to(), bytes.into(), how)).map(drop)
        }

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
            self.caller().isend((to, tag, Kind::Standard), bytes.into())
        }

        /// Likewise, starts an [`ssend`](Self::ssend).
        ///
        /// # Errors
        ///
        /// Those of [`isend`](Self::isend).
        pub fn issend<'b>(
            &$($mut)? self, to: Rank, tag: Tag, bytes: impl Into<Cow<'b, [u8]>>,
        ) -> Result<Request, Error> {
            self.caller().isend((to, tag, Kind::Synchronous), bytes.into())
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
            self.caller().start_receive((source.into(), tag.into()), Target::Message(None), false)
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
            self.caller().start_receive((source.into(), tag.into()), target, false)
        }

        /// Waits until `request` has ended, and gives its outcome.
        ///
        /// # Errors
        ///
        /// Those of the request. It goes on after [`Error::NoSender`] or [`Error::UnmatchedFull`],
        /// where these say that only a later call of this rank could end it.
        #[inline]
        pub $($async)? fn wait(&$($mut)? self, request: &mut Request) -> Result<Status, Error> {
            let mut caller = self.caller();
            if caller.wait_at_once(std::slice::from_mut(request))
                && let Some(outcome) = request.outcome()
            {
                return outcome;
            }
            $run!(caller.wait(request, Deadline::Never))
        }

        /// Like [`wait`](Self::wait), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`], after which the request goes on.
        #[cfg($timed)]
        pub fn wait_timeout(
            &$($mut)? self, request: &mut Request, timeout: Duration,
        ) -> Result<Status, Error> {
            $run!(self.caller().wait(request, Deadline::After(timeout)))
        }

        /// Like [`wait`](Self::wait), but never waits. `None` if the request has not ended.
        ///
        /// # Errors
        ///
        /// Those of the request.
        pub fn test(&$($mut)? self, request: &mut Request) -> Result<Option<Status>, Error> {
            self.caller().test(request)
        }

        /// Waits until all `requests` have ended.
        ///
        /// # Errors
        ///
        /// The first failure among them, once all have ended, and those of [`wait`](Self::wait).
        #[inline]
        pub $($async)? fn wait_all(&$($mut)? self, requests: &mut [Request]) -> Result<(), Error> {
            let mut caller = self.caller();
            if caller.wait_at_once(requests) {
                return Ok(());
            }
            $run!(caller.wait_all(requests, Deadline::Never))
        }

        /// Like [`wait_all`](Self::wait_all), but waits for at most `timeout`, which may be zero.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`], after which the requests go on.
        #[cfg($timed)]
        pub fn wait_all_timeout(
            &$($mut)? self, requests: &mut [Request], timeout: Duration,
        ) -> Result<(), Error> {
            $run!(self.caller().wait_all(requests, Deadline::After(timeout)))
        }

        /// Waits until one of `requests` has ended that no wait or test has reported, and gives its
        /// index. `None` if there is no such request left. Its [outcome](Request::outcome) may be a
        /// failure.
        ///
        /// # Errors
        ///
        /// [`Error::NoSender`] and [`Error::UnmatchedFull`] if none of them could end.
        pub $($async)? fn wait_any(
            &$($mut)? self, requests: &mut [Request],
        ) -> Result<Option<usize>, Error> {
            $run!(self.caller().wait_any(requests, Deadline::Never))
        }

        /// Like [`wait_any`](Self::wait_any), but waits for at most `timeout`, which may be zero.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`], after which the requests go on.
        #[cfg($timed)]
        pub fn wait_any_timeout(
            &$($mut)? self, requests: &mut [Request], timeout: Duration,
        ) -> Result<Option<usize>, Error> {
            $run!(self.caller().wait_any(requests, Deadline::After(timeout)))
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

        /// Makes the link to `peer` now, so that the first send does not wait for it. This waits
        /// until the peer next calls the library.
        ///
        /// # Errors
        ///
        /// [`Error::PeerGone`], [`Error::NoSuchRank`] and [`Error::Unreachable`].
        pub $($async)? fn prepare(&$($mut)? self, peer: Rank) -> Result<(), Error> {
            $run!(self.caller().prepare(peer))
        }

        /// Like [`send`](Self::send), for numbers. They travel as little-endian bytes.
        ///
        /// # Errors
        ///
        /// Those of `send`.
        #[inline]
        pub $($async)? fn send_values<T: crate::Datum>(
            &$($mut)? self, to: Rank, tag: Tag, values: &[T],
        ) -> Result<(), Error> {
            let mut bytes = Cow::Borrowed(bytemuck::cast_slice(values));
            if cfg!(target_endian = "big") {
                crate::schedule::to_wire::<T>(bytes.to_mut());
            }
            let mut caller = self.caller();
            if caller.send_at_once(to, tag, &bytes) {
                return Ok(());
            }
            $run!(caller.send((to, tag), bytes, (Kind::Standard, Deadline::Never))).map(drop)
        }

        /// Like [`recv_into`](Self::recv_into), for what [`send_values`](Self::send_values) has sent.
        /// A message does not say its type, and [`Status::count`] gives the number of values.
        ///
        /// # Errors
        ///
        /// Those of `recv_into`.
        #[inline]
        pub $($async)? fn recv_values<T: crate::Datum>(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
            values: &mut [T],
        ) -> Result<Status, Error> {
            let (mut caller, from) = (self.caller(), (source.into(), tag.into()));
            let buffer = bytemuck::cast_slice_mut(values);
            let status = match caller.recv_into_at_once(from, buffer, Deadline::Never) {
                Some(status) => status,
                None => $run!(caller.recv_into(from, buffer, Deadline::Never))?,
            };
            crate::schedule::to_wire::<T>(&mut buffer[..status.len()]);
            Ok(status)
        }

        /// Makes a collective call, and waits until this member's part in it is done. Calls from
        /// several threads or tasks count in the order in which they begin.
        ///
        /// # Errors
        ///
        /// Those of a [collective call](crate::Communicator#collective-calls).
        /// [`Error::InvalidArgument`] or [`Error::NoSuchRank`] if this member's own arguments are
        /// wrong, which does no harm if every member's are.
        #[inline]
        pub $($async)? fn run<T: crate::Datum>(
            &$($mut)? self, mut collective: crate::Collective<'_, T, impl crate::Operator<T>>,
        ) -> Result<(), Error> {
            let (mut caller, work) = (self.caller(), (&mut collective.call, &mut collective.kernel));
            let Some(run) = caller.begin_run(work.0, work.1, Deadline::Never)? else { return Ok(()) };
            $run!(caller.finish_run(run, work, Deadline::Never))
        }

        /// Like [`run`](Self::run), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`], which fails the call at the other members, and later ones too. To
        /// try again instead, [start](crate::Scope::start) the call and time a wait for its request.
        #[cfg($timed)]
        pub fn run_timeout<T: crate::Datum>(
            &$($mut)? self, mut collective: crate::Collective<'_, T, impl crate::Operator<T>>,
            timeout: Duration,
        ) -> Result<(), Error> {
            let deadline = Deadline::After(timeout);
            let (mut caller, work) = (self.caller(), (&mut collective.call, &mut collective.kernel));
            let Some(run) = caller.begin_run(work.0, work.1, deadline)? else { return Ok(()) };
            $run!(caller.finish_run(run, work, deadline))
        }

        /// Waits until every rank has called this. Calls from several threads are several barriers.
        /// After one that has timed out or was cancelled, the next goes on in the same barrier.
        ///
        /// # Errors
        ///
        /// [`Error::PeerGone`] if a rank left without calling it. Every later barrier then fails
        /// too.
        pub $($async)? fn barrier(&$($mut)? self) -> Result<(), Error> {
            $run!(self.caller().barrier(Deadline::Never))
        }

        /// Like [`barrier`](Self::barrier), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`].
        #[cfg($timed)]
        pub fn barrier_timeout(&$($mut)? self, timeout: Duration) -> Result<(), Error> {
            $run!(self.caller().barrier(Deadline::After(timeout)))
        }
    };
}

/// The calls that concern the whole endpoint.
macro_rules! endpoint_calls {
    (self: [& $($mut:ident)?], [$($async:ident)?], $run:ident, timed: $timed:meta) => {
        /// Borrows `len` bytes of shared memory, to fill in place and [send](Self::send_loan). If
        /// `max_loan_memory` is used up, this waits for earlier loans to be dropped.
        ///
        /// # Errors
        ///
        /// [`Error::TooLong`] beyond `max_loan_memory`, [`Error::System`], and [`Error::LoansHeld`]
        /// if an endpoint that is not shared holds the memory itself.
        #[inline]
        pub $($async)? fn loan(&$($mut)? self, len: usize) -> Result<Loan, Error> {
            let mut caller = self.caller();
            match caller.loan_at_once(len) {
                Some(loan) => Ok(loan),
                None => $run!(caller.loan(len, Deadline::Never)),
            }
        }

        /// Like [`loan`](Self::loan), but waits for at most `timeout`, which may be zero.
        ///
        /// # Errors
        ///
        /// Also [`Error::LoansHeld`] when the time runs out.
        #[cfg($timed)]
        pub fn loan_timeout(&$($mut)? self, len: usize, timeout: Duration) -> Result<Loan, Error> {
            $run!(self.caller().loan(len, Deadline::After(timeout)))
        }

        /// Like [`loan`](Self::loan), but never waits.
        ///
        /// # Errors
        ///
        /// Also [`Error::WouldBlock`].
        #[cfg($timed)]
        pub fn try_loan(&$($mut)? self, len: usize) -> Result<Loan, Error> {
            $run!(self.caller().loan(len, Deadline::Now))
        }

        /// Waits until every message that was sent or started can be received even if this process
        /// then dies. After `send` that is so at once, unless the reliable layer is on or the peer
        /// is on another machine. Such a peer must acknowledge it, which it does within its calls.
        ///
        /// # Errors
        ///
        /// - [`Error::PeerGone`] if, since the last flush, the link to such a peer has ended with
        ///   messages unacknowledged, as when the network failed. The other peers' messages are
        ///   flushed all the same. A peer that has exited or crashed is no failure.
        /// - The failure of a send whose [`Request`] was dropped, or of a message for a handler.
        /// - [`Error::UnmatchedFull`] if a message to oneself can never go.
        pub $($async)? fn flush(&$($mut)? self) -> Result<(), Error> {
            $run!(self.caller().expect(Condition::Flush, Deadline::Never)).map(drop)
        }

        /// From now on, lets processes of this user [`connect`](Self::connect) to `name`, which may
        /// be any text. Each gets a rank that no other peer has had, and shows as the source of its
        /// messages.
        ///
        /// # Errors
        ///
        /// [`Error::NameTaken`] and [`Error::System`].
        pub fn listen(&$($mut)? self, name: &str) -> Result<(), Error> {
            self.caller().listen(name)
        }

        /// Frees `name`, so that no more processes connect to it. Those that have stay peers.
        ///
        /// # Errors
        ///
        /// [`Error::InvalidArgument`] unless this endpoint [listens](Self::listen) on `name`.
        pub fn stop_listening(&$($mut)? self, name: &str) -> Result<(), Error> {
            self.caller().enter(|endpoint, _| endpoint.engine.stop_serving(name))
        }

        /// The job's other ranks and the processes that are connected, in order, but for those that
        /// this endpoint has seen leave.
        ///
        /// # Errors
        ///
        /// Only those of every call: [`Error::Closed`] and [`Error::Forked`].
        pub fn peers(&$($mut)? self) -> Result<Vec<Rank>, Error> {
            self.caller().enter(|endpoint, _| Ok(endpoint.engine.peers()))
        }

        /// Links with the process that [listens](Self::listen) on `name`, and gives the rank that
        /// it has here. It waits for one to do so, for as long as `join_timeout`.
        ///
        /// # Errors
        ///
        /// [`Error::Timeout`], [`Error::TooManyPeers`], and [`Error::PeerGone`] if the listener
        /// refuses.
        pub $($async)? fn connect(&$($mut)? self, name: &str) -> Result<Rank, Error> {
            $run!(self.caller().connect(name, None))
        }

        /// Like [`connect`](Self::connect), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Those of `connect`.
        #[cfg($timed)]
        pub fn connect_timeout(
            &$($mut)? self, name: &str, timeout: Duration,
        ) -> Result<Rank, Error> {
            $run!(self.caller().connect(name, Some(timeout)))
        }

        /// [Flushes](Self::flush), runs the completions that are left, and leaves the job. It does
        /// not wait for other ranks to do the same. The calls of any clones then fail with
        /// [`Error::Closed`], those that are waiting included.
        ///
        /// Dropping the endpoint leaves the job too, but gives up whatever a flush would wait for.
        ///
        /// # Errors
        ///
        /// Those of `flush`, and [`Error::Uncollected`]. The endpoint has left the job all the
        /// same.
        pub $($async)? fn finalize($($mut)? self) -> Result<(), Error> {
            $run!(self.caller().finalize())
        }
    };
}

pub(crate) use {endpoint_calls, message_calls};
