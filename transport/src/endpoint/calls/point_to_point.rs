//! The calls that send, receive or probe for one message, and return when that is done.

/// The attempt, and then the operation. A function could not keep the first out of the second's future.
macro_rules! send {
    ($run:ident, $this:ident, ($to:ident, $tag:ident, $bytes:ident), $kind:expr, $by:expr) => {{
        let (mut caller, bytes) = ($this.caller(), Into::<Cow<'_, [u8]>>::into($bytes));
        $run!(@begin caller);
        if caller.send_now($to, $tag, &bytes) {
            return Ok(());
        }
        $run!(caller.send(($to, $tag), bytes, ($kind, $by))).map(drop)
    }};
}

/// Likewise for a receive.
macro_rules! receive {
    (
        $run:ident, $this:ident, $attempt:ident,
        $operation:ident(($source:ident, $tag:ident), $($argument:expr),+)
    ) => {{
        let (mut caller, from) = ($this.caller(), ($source.into(), $tag.into()));
        $run!(@begin caller);
        match caller.$attempt(from, $($argument),+) {
            Some(received) => Ok(received),
            None => $run!(caller.$operation(from, $($argument),+)),
        }
    }};
}

macro_rules! point_to_point_calls {
    (
        self: [& $($mut:ident)?], [$($async:ident)?], $run:ident, timed: $timed:meta,
        bytes: $(<$a:lifetime>)? ($bytes:ty)
    ) => {
        /// Sends `bytes`, of any length, to the rank `to`, which may be this one.
        ///
        /// Once this returns the message can be received, even if this process is then killed. It
        /// waits only for room, for a link that has not been made, or for the receiver to copy a
        /// large message, which it gives `single_copy_wait` to begin. It takes in messages meanwhile.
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
            crate::endpoint::calls::send!($run, self, (to, tag, bytes), Kind::Standard, Deadline::Never)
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
            crate::endpoint::calls::send!($run, self, (to, tag, bytes), Kind::Standard, Deadline::After(timeout))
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
            crate::endpoint::calls::send!($run, self, (to, tag, bytes), Kind::Try, Deadline::Now)
        }

        /// A synchronous [`send`](Self::send): it returns only once a receive or a handler has
        /// taken the message.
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
            $run!(@begin caller);
            let Some(loan) = caller.lend_now(to, tag, loan) else { return Ok(()) };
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
        /// - [`Error::Cancelled`] if its sender was interrupted in the middle of the message.
        /// - [`Error::NoSuchRank`] and [`Error::Unreachable`].
        #[inline]
        pub $($async)? fn recv(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
        ) -> Result<Message, Error> {
            crate::endpoint::calls::receive!($run, self, recv_now, recv((source, tag), Deadline::Never))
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
            crate::endpoint::calls::receive!($run, self, recv_now, recv((source, tag), Deadline::After(timeout)))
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
            crate::endpoint::calls::receive!($run, self, recv_now, recv((source, tag), Deadline::Now))
        }

        /// Like [`recv`](Self::recv), but copies the message to the start of `buffer`. The rest of
        /// the buffer stays as it is.
        ///
        /// # Errors
        ///
        /// Also [`Error::BufferTooSmall`], which keeps the message.
        #[inline]
        pub $($async)? fn recv_into(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
            buffer: &mut [u8],
        ) -> Result<Status, Error> {
            crate::endpoint::calls::receive!($run, self, recv_into_now, recv_into((source, tag), buffer, Deadline::Never))
        }

        /// Like [`recv_into`](Self::recv_into), but waits for at most `timeout`.
        ///
        /// # Errors
        ///
        /// Also [`Error::Timeout`], which loses nothing, even in the middle of a message. If a single
        /// copy has failed halfway by then, the error is [`Error::System`], and the message stays too.
        #[cfg($timed)]
        #[inline]
        pub fn recv_into_timeout(
            &$($mut)? self, source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>,
            buffer: &mut [u8], timeout: Duration,
        ) -> Result<Status, Error> {
            crate::endpoint::calls::receive!($run, self, recv_into_now, recv_into((source, tag), buffer, Deadline::After(timeout)))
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
            crate::endpoint::calls::receive!($run, self, recv_into_now, recv_into((source, tag), buffer, Deadline::Now))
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
        /// [`recv_matched`](Self::recv_matched) can receive it. It need not wait for the bytes,
        /// unless they are a loan or their send has a time-out.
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
            let (mut caller, bytes) = (self.caller(), Into::<Cow<'_, [u8]>>::into(bytes));
            $run!(@begin caller);
            if caller.send_now_to(request.reply_to(), &bytes) {
                return Ok(());
            }
            $run!(caller.send_to(request.reply_to(), bytes, (Kind::Standard, Deadline::Never))).map(drop)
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
            crate::endpoint::calls::send!($run, self, (to, tag, bytes), Kind::Standard, Deadline::Never)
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
            let buffer = bytemuck::cast_slice_mut(values);
            let status = crate::endpoint::calls::receive!(
                $run, self, recv_into_now, recv_into((source, tag), buffer, Deadline::Never)
            )?;
            crate::schedule::to_wire::<T>(&mut buffer[..status.len()]);
            Ok(status)
        }
    };
}

pub(crate) use {point_to_point_calls, receive, send};
