//! The calls that send, receive or probe for one message, and return when that is done.
//!
//! The attempt stands here, before the operation, so that it stays out of that one's future.

macro_rules! point_to_point_calls {
    (self: [& $($mut:ident)?], [$($async:ident)?], $run:ident, timed: $timed:meta, bytes: $bytes:ty) => {
        crate::endpoint::waiting_calls! {
            [[$($mut)?] [$($async)?] $run] timed: $timed, |caller, deadline|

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
            fn send<'a>(to: Rank, tag: Tag, bytes: $bytes) -> Result<(), Error> {
                let (to, bytes) = (caller.within.envelope(to, tag)?, Into::<Cow<'_, _>>::into(bytes));
                let kind = if deadline == Deadline::Now { SendKind::Try } else { SendKind::Standard };
                if caller.send_now(to, &bytes) {
                    return Ok(());
                }
                $run!(caller.send(to, bytes, (kind, deadline))).map(drop)
            }
            or timeout: send_timeout, "Also [`Error::Timeout`]. No part of the message is then delivered, and the \
                link stays good.";
            or now: try_send, "Also [`Error::WouldBlock`], and [`Error::TooLong`] beyond `max_frag_size`, since it \
                takes only what fits one fragment. [`isend`](Self::isend) takes any length.";

            /// A synchronous [`send`](Self::send): it returns only once a receive or a handler has
            /// taken the message.
            fn ssend<'a>(to: Rank, tag: Tag, bytes: $bytes) -> Result<(), Error> {
                let to = caller.within.envelope(to, tag)?;
                $run!(caller.send(to, bytes.into(), (SendKind::Synchronous, deadline))).map(drop)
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
            fn send_loan(to: Rank, tag: Tag, loan: Loan) -> Result<(), Unsent> {
                let Some(loan) = caller.lend_now(to, tag, loan) else { return Ok(()) };
                $run!(caller.send_loan((to, tag), loan, deadline))
            }
            or timeout: send_loan_timeout, "When the time runs out, [`Error::LoansHeld`] if that is why, or else \
                [`Error::Timeout`].";
            or now: try_send_loan, "Also [`Error::WouldBlock`], with the loan.";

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
            fn recv(source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>) -> Result<Message, Error> {
                let from = (source.into(), tag.into());
                match caller.recv_now(from, deadline) {
                    Some(message) => Ok(message),
                    None => $run!(caller.recv(caller.within.pattern(from)?, deadline)),
                }
            }
            or timeout: recv_timeout, "Also [`Error::Timeout`], which loses nothing, even in the middle of a message.";
            or now: try_recv, "Also [`Error::WouldBlock`].";

            /// Like [`recv`](Self::recv), but copies the message to the start of `buffer`. The rest of
            /// the buffer stays as it is.
            ///
            /// # Errors
            ///
            /// Also [`Error::BufferTooSmall`], which keeps the message.
            fn recv_into(
                source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>, buffer: &mut [u8],
            ) -> Result<Status, Error> {
                let from = (source.into(), tag.into());
                match caller.recv_into_now(from, buffer, deadline) {
                    Some(status) => Ok(status),
                    None => $run!(caller.recv_into(from, buffer, deadline)),
                }
            }
            or timeout: recv_into_timeout, "Also [`Error::Timeout`], which loses nothing, even in the middle of a \
                message. If a single copy has failed halfway by then, the error is [`Error::System`], and the message \
                stays too.";
            or now: try_recv_into, "Also [`Error::WouldBlock`].";

            /// Sends and receives at once, so that ranks which exchange messages of any length cannot
            /// wait for each other.
            ///
            /// # Errors
            ///
            /// Those of [`send`](Self::send), and then nothing has been received. Those of
            /// [`recv_into`](Self::recv_into), and then the message may have been sent.
            fn sendrecv<'a>(
                to: Rank, send_tag: Tag, bytes: $bytes,
                source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>, buffer: &mut [u8],
            ) -> Result<Status, Error> {
                let (sent, from) = ((to, send_tag, bytes.into()), (source.into(), tag.into()));
                $run!(caller.sendrecv(sent, from, buffer, deadline))
            }

            /// Waits for the message that [`recv`](Self::recv) would give, and leaves it to be
            /// received.
            ///
            /// # Errors
            ///
            /// Those of `recv`.
            fn probe(source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>) -> Result<Status, Error> {
                $run!(caller.probe((source.into(), tag.into()), deadline))
            }
            or timeout: probe_timeout, "Also [`Error::Timeout`].";
            or now: try_probe, "Also [`Error::WouldBlock`].";

            /// Like [`probe`](Self::probe), but takes the message, so that only
            /// [`recv_matched`](Self::recv_matched) can receive it. It need not wait for the bytes,
            /// unless they are a loan or their send has a time-out.
            ///
            /// # Errors
            ///
            /// Those of `probe`, and [`Error::TooManyRequests`].
            fn mprobe(source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>) -> Result<Matched, Error> {
                $run!(caller.mprobe((source.into(), tag.into()), deadline))
            }
            or timeout: mprobe_timeout, "Also [`Error::Timeout`].";

            /// Receives the message that [`mprobe`](Self::mprobe) has taken.
            ///
            /// # Errors
            ///
            /// [`Error::PeerGone`] or [`Error::Cancelled`] if its sender has died, or given it up, in
            /// the middle.
            fn recv_matched(message: Matched) -> Result<Message, Error> {
                $run!(caller.recv_matched(message, None, deadline))?.into_message()
            }

            /// Like [`recv_matched`](Self::recv_matched), but copies it to the start of `buffer`.
            ///
            /// # Errors
            ///
            /// Also [`Error::BufferTooSmall`], which puts the message back.
            fn recv_matched_into(message: Matched, buffer: &mut [u8]) -> Result<Status, Error> {
                $run!(caller.recv_matched(message, Some(buffer), deadline))?.outcome
            }

            /// Sends a request, and waits for the [`reply`](Self::reply) to that very message. The
            /// reply has the request's tag. One that comes after the call has timed out or been
            /// cancelled is discarded, and [counted](crate::Counters::late_replies).
            ///
            /// # Errors
            ///
            /// Those of [`send`](Self::send) and [`recv`](Self::recv).
            fn call<'a>(to: Rank, tag: Tag, bytes: $bytes) -> Result<Message, Error> {
                let to = caller.within.envelope(to, tag)?;
                let reply = $run!(caller.send(to, bytes.into(), (SendKind::Call, deadline)))?;
                Ok(reply.expect("a call ends with its reply"))
            }
            or timeout: call_timeout, "Also [`Error::Timeout`]. The request may have been delivered all the same.";

            /// Answers the [`call`](Self::call) that sent `request`.
            ///
            /// # Errors
            ///
            /// Those of [`send`](Self::send).
            fn reply<'a>(request: &Message, bytes: $bytes) -> Result<(), Error> {
                let (to, bytes) = (request.reply_to(), Into::<Cow<'_, _>>::into(bytes));
                if caller.send_now(to, &bytes) {
                    return Ok(());
                }
                $run!(caller.send(to, bytes, (SendKind::Standard, deadline))).map(drop)
            }

            /// Makes the link to `peer` now, so that the first send does not wait for it. This waits
            /// until the peer next calls the library.
            ///
            /// # Errors
            ///
            /// [`Error::PeerGone`], [`Error::NoSuchRank`] and [`Error::Unreachable`].
            fn prepare(peer: Rank) -> Result<(), Error> {
                $run!(caller.prepare(peer, deadline))
            }

            /// Like [`send`](Self::send), for numbers. They travel as little-endian bytes.
            ///
            /// # Errors
            ///
            /// Those of `send`.
            fn send_values<T: crate::Datum>(to: Rank, tag: Tag, values: &[T]) -> Result<(), Error> {
                let (to, mut bytes) = (caller.within.envelope(to, tag)?, Cow::Borrowed(bytemuck::cast_slice(values)));
                if cfg!(target_endian = "big") {
                    crate::schedule::to_wire::<T>(bytes.to_mut());
                }
                if caller.send_now(to, &bytes) {
                    return Ok(());
                }
                $run!(caller.send(to, bytes, (SendKind::Standard, deadline))).map(drop)
            }

            /// Like [`recv_into`](Self::recv_into), for what [`send_values`](Self::send_values) has sent.
            /// A message does not say its type, and [`Status::count`] gives the number of values.
            ///
            /// # Errors
            ///
            /// Those of `recv_into`.
            fn recv_values<T: crate::Datum>(
                source: impl Into<Option<Rank>>, tag: impl Into<Option<Tag>>, values: &mut [T],
            ) -> Result<Status, Error> {
                let (from, buffer) = ((source.into(), tag.into()), bytemuck::cast_slice_mut(values));
                let status = match caller.recv_into_now(from, buffer, deadline) {
                    Some(status) => status,
                    None => $run!(caller.recv_into(from, buffer, deadline))?,
                };
                crate::schedule::to_wire::<T>(&mut buffer[..status.len()]);
                Ok(status)
            }
        }
    };
}

pub(crate) use point_to_point_calls;
