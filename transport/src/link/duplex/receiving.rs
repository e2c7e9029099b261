//! Frames from the peer.

use super::Link;
use crate::Cause;
use crate::layout::{AckStatus, Descriptor, Form, Head, Reader, Slot, Ticket, Wants};
use crate::link::peer_pool::{Pooled, Unopened};
use crate::link::{Body, Consumer, Pool, ProtocolError, Sink};
use crate::platform::{Host, Memory, SystemError};

/// The most entries that one poll takes from one link, so that a busy peer starves no other.
const ENTRIES_PER_TURN: u32 = 32;
/// Up to so many looks come before the first pause, which would make a reply from a near core a sixth later.
const QUICK_LOOKS: u32 = 64;
/// How long a reader that has caught up with a stream pauses between two looks.
const STREAM_PAUSES: u32 = 12;

impl<H: Host> Link<H> {
    /// The head of the next entry, if it is sound and comes within so many `spins`.
    #[inline(always)]
    pub fn peek(&mut self, spins: u32) -> Option<Head> {
        self.await_entry(spins).then_some(())?;
        let head = self.consumer.head();
        self.consumer.is_sound(head).then_some(head)
    }

    /// Whether an entry is waiting, or comes within so many `spins`.
    #[inline(always)]
    pub(in crate::link) fn await_entry(&mut self, mut spins: u32) -> bool {
        let mut quick_looks = QUICK_LOOKS.min(spins);
        while !self.consumer.has_entry() {
            let Some(left) = spins.checked_sub(1) else { return false };
            self.consumer.prefetch(self.prefetcher.missed());
            if self.prefetcher.is_stream_in() {
                // A reader on the heels of a stream takes each line from the writer while it is being
                // filled. Holding back lets the writer get ahead.
                (0..=STREAM_PAUSES).for_each(|_| self.back.host.relax());
                spins = left.saturating_sub(STREAM_PAUSES);
            } else if quick_looks > 0 {
                quick_looks -= 1;
                self.back.host.hesitate();
            } else {
                spins = left;
                self.back.host.relax();
            }
            self.producer.prefetch(self.prefetcher.reply());
        }
        true
    }

    /// Offers `take` the body of the inline entry that was peeked. If it declines, the entry stays.
    #[inline(always)]
    pub fn take_inline<T>(
        &mut self,
        head: Head,
        take: impl FnOnce(&mut Inline<'_, H::Memory>) -> Option<T>,
    ) -> Option<T> {
        let taken = take(&mut Inline { consumer: &self.consumer, len: head.len.into() })?;
        self.pop(head, false);
        Some(taken)
    }

    /// The same for a fragment or a loan. One that is unsound stays too, for a poll to report.
    #[inline(always)]
    pub fn take_pooled<T>(
        &mut self,
        head: Head,
        take: impl FnOnce(&mut Pooled<'_, H>) -> Option<T>,
    ) -> Option<T> {
        let mut body = self.their_pool.open(head.form, self.descriptor(head)?).ok()?;
        let taken = take(&mut body)?;
        let acknowledged = body.acknowledge(AckStatus::Delivered);
        self.pop(head, acknowledged);
        Some(taken)
    }

    /// The same for an entry of either form that is no loan.
    #[inline(always)]
    pub fn take<T>(
        &mut self,
        head: Head,
        take: impl FnOnce(&mut dyn Body) -> Option<T>,
    ) -> Option<T> {
        match head.form {
            Form::INLINE => self.take_inline(head, |body| take(body)),
            Form::FRAGMENT => self.take_pooled(head, |body| take(body)),
            _ => None,
        }
    }

    /// The length of the body of the entry that was peeked, as its sender gives it.
    #[inline]
    pub fn body_len(&self, head: Head) -> Option<u64> {
        if head.form == Form::INLINE {
            Some(head.len.into())
        } else {
            Some(self.descriptor(head)?.body.len)
        }
    }

    /// Asks early for the next entry.
    #[inline(always)]
    pub fn expect_next(&self) {
        self.consumer.prefetch(0..1);
    }

    /// Asks early for so many entries after the next, which are likely to be like the last.
    #[inline(always)]
    pub fn expect(&self, entries: u32) {
        let span = self.prefetcher.span;
        self.consumer.prefetch(span..self.consumer.max_ahead().min(span * (1 + entries)));
    }

    #[inline(always)]
    fn descriptor(&self, head: Head) -> Option<Descriptor> {
        let mut bytes = [0; Descriptor::LEN];
        (usize::from(head.len) >= bytes.len()).then(|| self.consumer.read(&mut bytes))?;
        Descriptor::decode(&bytes)
    }

    /// Moves past the entry that was peeked.
    #[inline(always)]
    fn pop(&mut self, head: Head, is_acknowledged: bool) {
        let has_published = self.consumer.pop(head);
        self.prefetcher.received(Slot::span(head.len));
        if has_published || is_acknowledged {
            self.tell(Wants::ROOM);
        }
        if is_acknowledged {
            self.prefetch_next_fragment();
        }
    }

    /// Asks early for the start of the next entry's fragment, if it has come and has one.
    pub fn prefetch_next_fragment(&self) {
        if let Ok(Some(head @ Head { form: Form::FRAGMENT, .. })) = self.consumer.peek()
            && let Some(descriptor) = self.descriptor(head)
        {
            self.their_pool.prefetch(descriptor);
        }
    }

    /// Gives `sink` what has arrived, and says whether anything had. Once the peer has left and its
    /// last frame is in, this fails with the cause.
    #[inline]
    pub fn poll<S: Sink + ?Sized>(
        &mut self,
        pool: &mut Pool<H>,
        sink: &mut S,
    ) -> Result<bool, Cause> {
        // Read before the FIFO and the acknowledgements, so that they are final if it is set.
        let farewell = self.farewell();
        let mut has_news = false;
        if self.tickets.owes_completions() {
            self.tickets.reap(pool);
            for (token, status) in self.tickets.take_completed() {
                sink.completed(self.peer, token, status);
                has_news = true;
            }
        }
        for _ in 0..ENTRIES_PER_TURN {
            if sink.is_satisfied() {
                return Ok(has_news);
            }
            if !self.consumer.has_entry() {
                // This end may be about to wait, so the peer must not be left waiting for it.
                if self.consumer.publish() {
                    self.tell(Wants::ROOM);
                }
                return self.cause_of(farewell).map_or(Ok(has_news), Err);
            }
            let head = self.consumer.head();
            if head.form == Form::INLINE && head.is_one_slot() {
                self.deliver_inline(head, sink)?;
            } else if let Some(error) = self.deliver(sink)? {
                pool.is_short = true;
                sink.deferred(self.peer, error);
                break;
            }
            has_news = true;
        }
        Ok(has_news)
    }

    #[inline(always)]
    fn deliver_inline<S: Sink + ?Sized>(&mut self, head: Head, sink: &mut S) -> Result<(), Cause> {
        let mut body = Inline { consumer: &self.consumer, len: head.len.into() };
        if sink.frame(self.peer, head.header, &mut body)? == AckStatus::UnknownType {
            return Err(
                ProtocolError("an entry of unknown type, with no ticket to refuse it").into()
            );
        }
        self.pop(head, false);
        Ok(())
    }

    /// Gives the shortage, if one keeps the entry in the FIFO.
    #[inline(never)]
    fn deliver<S: Sink + ?Sized>(&mut self, sink: &mut S) -> Result<Option<SystemError>, Cause> {
        const CUT_SHORT: ProtocolError = ProtocolError("a descriptor that is cut short");
        let Some(head) = self.consumer.peek()? else { return Ok(None) };
        let is_acknowledged = match head.form {
            Form::INLINE => return self.deliver_inline(head, sink).map(|()| None),
            Form::FRAGMENT | Form::LOAN => {
                let descriptor = self.descriptor(head).ok_or(CUT_SHORT)?;
                match self.their_pool.open(head.form, descriptor) {
                    Ok(mut body) => {
                        let status = sink.frame(self.peer, head.header, &mut body)?;
                        body.acknowledge(status)
                    }
                    Err(Unopened::Unsound(cause)) => return Err(cause),
                    Err(Unopened::Unmapped(error)) if head.form == Form::LOAN => {
                        return Ok(Some(error));
                    }
                    Err(Unopened::Unmapped(_)) => {
                        let mut body = self.their_pool.unmapped(descriptor.body)?;
                        let status = sink.frame(self.peer, head.header, &mut body)?;
                        self.acknowledge(descriptor.ticket, status)?;
                        true
                    }
                }
            }
            _ => {
                let payload = &mut [0; 4][..head.len.min(4).into()];
                self.consumer.read(payload);
                let ticket = Ticket::decode(Reader(payload).word().ok_or(CUT_SHORT)?);
                self.acknowledge(ticket, AckStatus::UnknownType)?;
                true
            }
        };
        self.pop(head, is_acknowledged);
        Ok(None)
    }

    fn acknowledge(&self, ticket: Ticket, status: AckStatus) -> Result<(), ProtocolError> {
        self.back.place_of(ticket).map(|at| self.back.acknowledge(at, ticket.ack(status)))
    }
}

/// A body in the slots of a FIFO.
pub struct Inline<'a, M> {
    consumer: &'a Consumer<M>,
    len: usize,
}

impl<M: Memory> Body for Inline<'_, M> {
    #[inline(always)]
    fn len_bytes(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn copy_to(&mut self, into: &mut [u8]) {
        self.consumer.read(into);
    }

    #[inline(always)]
    fn copy_short(&mut self) -> [u8; Slot::FIRST_LEN] {
        self.consumer.read_first_slot()
    }
}
