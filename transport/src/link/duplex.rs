//! One link: frames to and from one peer.

use std::sync::Arc;

use super::doorbell::{Doorbell, hear_rings};
use super::draining::DrainingLink;
use super::lease::Backchannel;
use super::peer_pool::{PeerPool, Pooled, Unopened};
use super::prefetcher::Prefetcher;
use super::tickets::{Held, Tickets};
use super::{
    Body, Cells, Consumer, Halves, Loan, PeerMemory, Pool, Producer, ProtocolError, RingReader,
    Sent, Sink, Token, Usage,
};
use crate::layout::{
    AckStatus, Descriptor, Extent, Farewell, Form, Geometry, Greeting, Head, Header, Reader,
    RingLayout, RingNews, Slot, Ticket, Wants,
};
use crate::platform::record::Peer;
use crate::platform::{
    Access, Claim, Distance, Host, Meeting, Memory, Note, Site, SystemError, Width,
};
use crate::{Cause, Rank};

/// The most entries that one poll takes from one link, so that a busy peer starves no other.
const ENTRIES_PER_TURN: u32 = 32;
/// How long a reader that has caught up with a stream pauses between two looks.
const STREAM_PAUSES: u32 = 12;

/// What a link is made from, once both ends have greeted.
pub struct Sides<H: Host> {
    /// The connection on which they did.
    pub wire: H::Wire,
    /// Both halves, [formatted](Halves::format).
    pub halves: Halves<H::Memory>,
    /// What this end said.
    pub ours: Greeting,
    /// What the peer said.
    pub theirs: Greeting,
    /// The peer's pool.
    pub their_pool: H::Segment,
    /// The peer's one-sided memory.
    pub their_cells: H::Segment,
    /// How they met, unless they are of one job.
    pub meeting: Option<Meeting>,
}

/// One end of a link. An error from any call ends the link, with that cause.
pub struct Link<H: Host> {
    producer: Producer<H::Memory>,
    consumer: Consumer<H::Memory>,
    doorbell: Doorbell<H::Memory>,
    prefetcher: Prefetcher,
    distance: Distance,
    /// The wire has hung up. The FIFO may still hold entries.
    hung_up: bool,
    tickets: Tickets<H::Memory>,
    their_pool: PeerPool<H>,
    their_cells: H::Segment,
    _name_on_board: Option<Claim>,
    back: Arc<Backchannel<H>>,
    peer: Rank,
    peer_memory: PeerMemory<H>,
    pub(super) epoch: u32,
}

impl<H: Host> Link<H> {
    /// The link to `peer`. It publishes its progress about every `lazy_free` slots.
    pub fn new(host: &H, peer: Rank, sides: Sides<H>, lazy_free: u32) -> Self {
        let Sides { wire, halves, ours, theirs, their_pool, their_cells, meeting } = sides;
        let doorbell =
            Doorbell::new(halves.clone(), ours.has_heavy_fence && theirs.has_heavy_fence);
        let row = host.board().row(peer);
        row.set(Peer::Pid, host.peer_pid(&wire).into());
        row.set(Peer::LinkId, meeting.as_ref().map_or(0, |meeting| meeting.id));
        let back = Arc::new(Backchannel {
            host: host.clone(),
            wire: Arc::new(wire),
            doorbell: doorbell.clone(),
            geometry: ours.geometry,
            row,
        });
        Self {
            producer: Producer::new(halves.clone(), ours.geometry),
            tickets: Tickets::new(halves.theirs.clone(), theirs.geometry),
            consumer: Consumer::new(halves, theirs.geometry, lazy_free),
            their_pool: PeerPool::new(their_pool, Arc::clone(&back)),
            their_cells,
            _name_on_board: meeting.and_then(|meeting| host.board().meeting(&meeting)),
            peer_memory: PeerMemory::new(host, Arc::clone(&back.wire), theirs.cookie),
            doorbell,
            prefetcher: Prefetcher::default(),
            distance: Distance::default(),
            hung_up: false,
            epoch: 0,
            back,
            peer,
        }
    }

    /// The longest body that goes inside its slots.
    #[inline]
    pub fn max_inline(&self) -> usize {
        self.producer.max_payload()
    }

    /// Sends a frame inside its slots. `false`, and nothing done, if that cannot be done at once.
    #[inline(always)]
    pub fn try_send_inline(&mut self, header: Header, body: &[u8]) -> bool {
        let fits = body.len() <= self.producer.max_payload()
            && !self.peer_has_left()
            && self.producer.has_room(body.len()) == Ok(true);
        if fits {
            self.push(Form::INLINE, header, body);
        }
        fits
    }

    /// Sends a frame whose body is at most [`Pool::max_body`] long.
    #[inline(always)]
    pub fn send(
        &mut self,
        pool: &mut Pool<H>,
        header: Header,
        body: &[u8],
        token: Option<Token>,
    ) -> Result<Sent, Cause> {
        if body.len() <= self.producer.max_payload() {
            if !self.has_room(body.len())? {
                return Ok(Sent::Blocked);
            }
            self.push(Form::INLINE, header, body);
            return Ok(Sent::Done);
        }
        let len = body.len();
        if !pool.has_spare(len) || !self.tickets.can_issue() {
            self.tickets.reap(pool);
        }
        if !self.has_room(Descriptor::LEN)? || !self.tickets.can_issue() {
            return Ok(Sent::Blocked);
        }
        let fragment = match pool.take((len, &self.distance), self.tickets.fragments_out() == 0) {
            Ok(Some(fragment)) => fragment,
            Ok(None) => return Ok(Sent::Blocked),
            Err(error) => return Ok(Sent::Failed(error)),
        };
        let (piece, body) = pool.fill(&fragment, body, &mut self.distance);
        let ticket = self.tickets.issue();
        self.push(Form::FRAGMENT, header, &Descriptor { ticket, piece, body }.encode());
        self.tickets.hold(ticket, fragment, token);
        // The peer is busy with this one, so now is the time to get ready for the next.
        if !pool.has_spare(len) || self.tickets.is_reap_due() {
            self.tickets.reap(pool);
        }
        pool.prefetch_next(len);
        Ok(if token.is_some() { Sent::Pending } else { Sent::Done })
    }

    /// Sends a frame whose body is `loan`, unless the peer already holds all that it may.
    pub fn lend(
        &mut self,
        pool: &mut Pool<H>,
        header: Header,
        loan: &Arc<Loan>,
    ) -> Result<Sent, Cause> {
        if !self.may_lend(pool)? {
            return Ok(Sent::Blocked);
        }
        self.push_loan(pool, header, loan.name(), Held::SharedLoan(Arc::clone(loan)));
        Ok(Sent::Done)
    }

    /// Whether there is room for a loan, and a ticket.
    #[inline(always)]
    pub(super) fn may_lend(&mut self, pool: &mut Pool<H>) -> Result<bool, ProtocolError> {
        if !self.tickets.can_lend() {
            self.tickets.reap(pool);
        }
        Ok(self.has_room(Descriptor::LEN)? && self.tickets.can_lend())
    }

    /// Sends a loan that goes to no other peer. [`may_lend`](Self::may_lend) must be true.
    #[inline(always)]
    pub(super) fn lend_to_one(&mut self, pool: &mut Pool<H>, header: Header, loan: Loan) {
        self.push_loan(pool, header, loan.name(), Held::Loan(loan));
    }

    #[inline(always)]
    fn push_loan(
        &mut self,
        pool: &mut Pool<H>,
        header: Header,
        (piece, body): (Extent, Extent),
        held: Held,
    ) {
        let ticket = self.tickets.issue();
        self.push(Form::LOAN, header, &Descriptor { ticket, piece, body }.encode());
        self.tickets.hold_loan(ticket, held);
        if !self.prefetcher.is_stream_out() {
            self.tickets.reap(pool);
            pool.shelf.claim_next(body.len as usize);
        }
    }

    /// A peer that has left has no room, and the next poll says why.
    #[inline]
    fn has_room(&mut self, len: usize) -> Result<bool, ProtocolError> {
        if self.peer_has_left() {
            return Ok(false);
        }
        let has_room = self.producer.has_room(len)?;
        if !has_room {
            self.back.host.note(Note::FifoFull(self.peer));
        }
        Ok(has_room)
    }

    #[inline(always)]
    fn push(&mut self, form: Form, header: Header, payload: &[u8]) {
        self.producer.push(form, header, payload);
        self.tell(Wants::ENTRY);
        self.producer.prefetch(self.prefetcher.sent(Slot::span(payload.len() as u16)));
        if self.producer.is_at_first_slot() {
            self.back.host.note(Note::FifoWrapped(self.peer));
        }
    }

    /// Wakes the peer if it sleeps for want of `news`, which has just been published.
    #[inline(always)]
    fn tell(&mut self, news: Wants) {
        if self.doorbell.must_ring(news) {
            self.ring();
        }
    }

    #[cold]
    fn ring(&self) {
        self.back.host.note(Note::Rang(self.peer));
        self.back.host.ring(&self.back.wire);
    }

    /// Maps the peer's part of a one-sided allocation. `None` if the peer has no such memory.
    ///
    /// It is private to the crate, because the range must be one that the peer has named.
    pub(crate) fn map_cells(
        &self,
        offset: u64,
        len: usize,
    ) -> Result<Option<Cells<H::Memory>>, SystemError> {
        let is_aligned = offset.is_multiple_of(Width::Eight.bytes() as u64);
        let memory = self.back.host.map(&self.their_cells, offset, len, Access::Write)?;
        Ok(memory.filter(|_| is_aligned).map(Cells))
    }

    /// Maps a ring that the peer has named. `None` if it has no such memory, or this process no room.
    pub fn map_ring(&self, news: RingNews) -> Option<RingReader<H::Memory>> {
        let RingNews { offset, generation, .. } = news;
        offset.is_multiple_of(Slot::LEN as u64).then_some(())?;
        let memory =
            self.back.host.map(&self.their_pool.segment, offset, RingLayout::LEN, Access::Read);
        Some(RingReader::new(memory.ok()??, generation))
    }

    /// Wakes the peer if it may be waiting for the cells that have just been written, or for a ring.
    #[inline(always)]
    pub fn tell_of_cells(&mut self) {
        self.tell(Wants::ROOM);
    }

    /// The head of the next entry, if it is sound and comes within so many `spins`.
    #[inline(always)]
    pub fn peek(&mut self, spins: u32) -> Option<Head> {
        self.await_entry(spins).then_some(())?;
        let head = self.consumer.head();
        self.consumer.is_sound(head).then_some(head)
    }

    /// Whether an entry is waiting, or comes within so many `spins`.
    #[inline(always)]
    pub(super) fn await_entry(&mut self, mut spins: u32) -> bool {
        while !self.consumer.has_entry() {
            let Some(left) = spins.checked_sub(1) else { return false };
            spins = left;
            // A reader on the heels of a stream takes each line from the writer while it is being
            // filled. Holding back lets the writer get ahead.
            if self.prefetcher.is_stream_in() {
                (0..STREAM_PAUSES).for_each(|_| self.back.host.relax());
            }
            self.consumer.prefetch(self.prefetcher.missed());
            self.back.host.relax();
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
        self.consumer.prefetch(self.prefetcher.received(Slot::span(head.len)));
        if has_published || is_acknowledged {
            self.tell(Wants::ROOM);
        }
        if is_acknowledged && self.prefetcher.is_stream_in() {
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

    pub(super) fn halves(&self) -> &Halves<H::Memory> {
        &self.doorbell.halves
    }

    #[inline(always)]
    fn farewell(&self) -> u32 {
        self.doorbell.halves.theirs.load(Geometry::FAREWELL_AT, Site::FarewellRead)
    }

    #[inline(always)]
    pub(super) fn peer_has_left(&self) -> bool {
        self.hung_up || self.farewell() != 0
    }

    fn cause_of(&self, farewell: u32) -> Option<Cause> {
        Some(match Farewell::decode(farewell) {
            Some(Farewell::Exited) => Cause::Exited,
            Some(Farewell::Panicked) => Cause::Crashed,
            Some(Farewell::Disconnected) => Cause::Disconnected,
            None if farewell != 0 => Cause::Corrupt("a farewell that is none"),
            None if self.hung_up => Cause::Crashed,
            None => return None,
        })
    }

    /// Whether a poll would find an entry.
    pub(super) fn has_entry(&self) -> bool {
        self.consumer.has_entry()
    }

    /// Whether a poll would find an entry or an end.
    pub fn has_news(&self) -> bool {
        self.consumer.has_entry() || self.peer_has_left()
    }

    /// Whether the peer has taken every frame sent so far.
    pub fn is_drained(&mut self) -> Result<bool, Cause> {
        Ok(self.producer.is_drained()?)
    }

    /// Asks to be rung for new entries and, if `is_blocked` or a completion is due, for room. The
    /// caller then issues the nap's fence and looks once more.
    pub fn arm(&mut self, is_blocked: bool) {
        let wants_room = is_blocked || self.tickets.owes_completions();
        self.doorbell.ask(if wants_room { Wants::ANYTHING } else { Wants::ENTRY });
    }

    /// Asks to be rung no more.
    pub fn disarm(&mut self) {
        self.doorbell.ask(Wants::NOTHING);
    }

    /// Takes what the wire holds, after an event on it.
    pub fn answer_wire(&mut self) -> Result<(), Cause> {
        hear_rings(&self.back.host, &self.back.wire, &mut self.doorbell, &mut self.hung_up)
    }

    /// Takes back the fragments and loans that the peer has acknowledged.
    pub fn reap(&mut self, pool: &mut Pool<H>) {
        self.tickets.reap(pool);
    }

    /// Has the status board show how many loans the peer holds.
    pub(super) fn show_loans(&self) {
        self.back.row.set(Peer::LoansOut, self.tickets.loans_out().into());
    }

    /// What has not been taken back.
    pub fn usage(&self) -> Usage {
        Usage {
            fragments_out: self.tickets.fragments_out(),
            loans_out: self.tickets.loans_out(),
            is_full: self.tickets.is_full(),
        }
    }

    pub(super) fn tickets(&self) -> &Tickets<H::Memory> {
        &self.tickets
    }

    pub(super) fn tickets_mut(&mut self) -> &mut Tickets<H::Memory> {
        &mut self.tickets
    }

    pub(super) fn owes_completions(&self) -> bool {
        self.tickets.owes_completions()
    }

    /// The peer's private memory, unless the peer has left.
    pub fn peer_memory(&mut self) -> Option<&mut PeerMemory<H>> {
        (!self.peer_has_left()).then_some(&mut self.peer_memory)
    }

    /// Tells the peer that nothing more will be published.
    pub fn say_farewell(&self, farewell: Farewell) {
        self.doorbell.halves.ours.store(
            Geometry::FAREWELL_AT,
            farewell as u32,
            Site::FarewellPublish,
        );
        // Leases may keep the wire open, so its hang-up cannot be left to wake the peer.
        self.back.host.ring(&self.back.wire);
    }

    /// Ends the link, but remembers what the peer may still be reading.
    pub(super) fn end(self) -> DrainingLink<H> {
        self.say_farewell(Farewell::Disconnected);
        let Self { mut doorbell, tickets, back, hung_up, .. } = self;
        doorbell.ask(Wants::NOTHING);
        DrainingLink { wire: Arc::clone(&back.wire), doorbell, tickets, hung_up }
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
}
