//! A message of one frame needs no request if nothing is ahead of it on its peer. A fast path that
//! does not apply has done nothing, and leaves the message, and any error, to a request.
//!
//! A processor overlaps the cache misses of as many messages as fit its window of instructions. So
//! the case of one slot is compiled into the caller by itself, where it has no loop and no call.

use super::credit::Cost;
use super::envelope::{Envelope, Pattern};
use super::inbox::Inbox;
use super::message::{Message, Payload, Status};
use super::peer::Peer;
use super::request::{Buffer, Deadline, Entry, Operation, RequestId, Target};
use super::state::{Contention, Engine};
use crate::layout::{Form, Head, Kind, Slot};
use crate::link::{Body, Link};
use crate::platform::Host;
use crate::route::{Route, Routes, Sent, Token};
use crate::{Error, Loan, Rank};

/// Why a receive found nothing to take at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Miss {
    /// Nothing has come.
    Quiet,
    /// Something has, or is waiting to go, that needs a turn.
    Busy,
}

impl<H: Host> Engine<H> {
    /// Counts a call, and says whether it can do without [`enter`](Self::enter)'s work.
    #[inline(always)]
    pub(super) fn is_hot(&mut self) -> bool {
        let is_hot = self.clock.calls_left > 0 && !self.core.host.is_forked();
        self.clock.calls_left -= u32::from(is_hot);
        is_hot
    }

    /// How many polls to take between two looks at the clock.
    #[inline]
    pub(crate) fn polls(&self) -> u32 {
        if self.contention == Contention::Brief { 1 } else { H::POLLS_PER_CLOCK }
    }

    /// How many times a receive looks at its link before it is posted.
    #[inline]
    pub(crate) fn spins(&self, deadline: Deadline) -> u32 {
        if deadline == Deadline::Now { 0 } else { 4 * (self.polls() - 1) }
    }

    /// Like [`send_now`](Self::send_now), even before [`enter`](Self::enter).
    #[inline(always)]
    pub(crate) fn send_at_once(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        self.is_hot()
            && (bytes.len() <= Slot::FIRST_LEN && self.send_inline(to, bytes)
                || self.send_now(to, bytes))
    }

    /// Sends a message of one frame, unless it should go by single copy.
    #[inline(never)]
    pub(crate) fn send_now(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        let is_short = (bytes.len() as u64) < self.core.settings.single_copy_min;
        self.send_inline(to, bytes) || is_short && self.send_in_frame(to, bytes, None).is_some()
    }

    #[inline(always)]
    fn send_inline(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        let sent = self.send_first(
            to,
            (bytes.len(), Cost::of(bytes.len())),
            #[inline(always)]
            |routes, route| {
                let mesh = routes.bare().filter(|_| route == Route::SHARED_MEMORY)?;
                mesh.hot_link(to.peer)?.try_send_inline(to.header(Kind::WHOLE), bytes).then_some(())
            },
        );
        sent.is_some()
    }

    #[inline]
    pub(super) fn send_in_frame(
        &mut self,
        to: Envelope,
        bytes: &[u8],
        token: Option<Token>,
    ) -> Option<Sent> {
        let sent = self.send_first(to, (bytes.len(), Cost::of(bytes.len())), |routes, route| {
            (bytes.len() <= routes.max_body_bytes(route)).then_some(())?;
            let sent = routes.transport(route).send(to.peer, to.header(Kind::WHOLE), bytes, token);
            matches!(sent, Sent::Done | Sent::Pending).then_some(sent)
        });
        sent.inspect(|_| self.core.frames += 1)
    }

    /// Gives the loan back if it has not gone.
    #[inline]
    pub(crate) fn lend_now(&mut self, to: Envelope, loan: Loan) -> Option<Loan> {
        let (len, mut unsent) = (loan.len_bytes(), Some(loan));
        self.send_first(to, (len, Cost::LENT), |routes, route| {
            let mesh = routes.bare().filter(|_| route == Route::SHARED_MEMORY)?;
            unsent = mesh.lend_to_one(to.peer, to.header(Kind::LENT), unsent.take()?).err();
            unsent.is_none().then_some(())
        });
        self.core.frames += u64::from(unsent.is_none());
        unsent
    }

    /// Lets `send` try, if the peer has credit and nothing is ahead.
    #[inline(always)]
    fn send_first<T>(
        &mut self,
        to: Envelope,
        (len, cost): (usize, Cost),
        send: impl FnOnce(&mut Routes<H>, Route) -> Option<T>,
    ) -> Option<T> {
        let peer = self.core.peers.get_mut(to.peer)?;
        (!peer.is_busy && peer.outbound.allows(len, cost)).then_some(())?;
        peer.counters.sending(&self.core.host, to.peer, to.tag, len);
        let sent = send(&mut self.routes, peer.route?)?;
        peer.outbound.spend(cost);
        peer.counters.sent(len);
        Some(sent)
    }

    /// Like [`receive_soon`](Self::receive_soon), for a buffer.
    #[inline(always)]
    pub(crate) fn receive_at_once(
        &mut self,
        pattern: Pattern,
        into: &mut [u8],
        deadline: Deadline,
    ) -> Option<Status> {
        let mut spins = self.spins(self.allowed(deadline));
        if self.core.requests.entries.is_empty()
            && self.inbox.messages.is_empty()
            && !self.has_work()
            && let Some(source) = pattern.source.or_else(|| self.routes.only_busy_peer())
            && (!self.inbox.has_handlers() || self.routes.only_busy_peer() == Some(source))
            && self.is_hot()
        {
            let room = into.len().min(Slot::FIRST_LEN);
            match self.take_front::<false, _>(pattern, source, spins, &mut into[..room]) {
                Ok(status) => return Some(status),
                Err(Miss::Quiet) => return None,
                Err(Miss::Busy) => spins = 0,
            }
        }
        self.receive_soon(pattern, spins, into)
    }

    /// Like [`receive_now`](Self::receive_now), even before [`enter`](Self::enter).
    #[inline(never)]
    pub(crate) fn receive_soon<T: Taker>(
        &mut self,
        pattern: Pattern,
        spins: u32,
        taker: T,
    ) -> Option<T::Taken> {
        self.is_hot().then(|| self.receive_now(pattern, spins, taker).ok())?
    }

    /// Like [`loan_now`](Self::loan_now), even before [`enter`](Self::enter).
    #[inline]
    pub(crate) fn loan_at_once(&mut self, len: usize) -> Option<Loan> {
        (self.is_hot() && len as u64 <= self.core.settings.max_loan_memory).then_some(())?;
        self.routes.bare()?.idle_loan(len)
    }

    /// Like [`lend_now`](Self::lend_now), even before [`enter`](Self::enter).
    #[inline]
    pub(crate) fn lend_at_once(&mut self, to: Envelope, loan: Loan) -> Option<Loan> {
        if self.is_hot() { self.lend_now(to, loan) } else { Some(loan) }
    }

    /// Collects a receive into a buffer that has succeeded, or that does so by the fast path, even
    /// before [`enter`](Self::enter). Gives the buffer too, if the request owned it.
    #[inline(always)]
    pub(crate) fn finish_at_once(&mut self, id: RequestId) -> Option<(Status, Option<Vec<u8>>)> {
        if !self.is_complete(id) {
            self.is_hot().then_some(())?;
            self.receive_posted(id, self.allowed(Deadline::Never)).ok()?;
        }
        let Entry { operation: Operation::Receive(receive), outcome: Some(Ok(status)), .. } =
            self.core.requests.entries.get_mut(id)?
        else {
            return None;
        };
        let finished = match &mut receive.target {
            Target::Buffer(Buffer::Owned(bytes)) => (*status, Some(std::mem::take(bytes))),
            Target::Buffer(Buffer::Borrowed(_)) => (*status, None),
            _ => return None,
        };
        self.core.requests.remove(id);
        Some(finished)
    }

    #[inline(always)]
    pub(super) fn has_work(&self) -> bool {
        !self.core.peers.busy.is_empty() || self.core.requests.started > 0 || self.has_events()
    }

    /// Spins for a moment until a frame comes, where nothing else could end a wait. This sees the
    /// frame sooner than turns would.
    #[inline]
    pub(crate) fn await_frame(&mut self, deadline: Deadline) {
        let spins = self.spins(deadline);
        if !self.has_work()
            && self.conditions.is_empty()
            && let Some(mesh) = self.routes.busy_links()
        {
            mesh.next_ready(spins);
        }
    }

    /// A loan of `len` bytes, unless too much is lent out.
    pub(crate) fn loan_now(&mut self, len: usize) -> Result<Option<Loan>, Error> {
        let (limit, setting) = (self.core.settings.max_loan_memory, "max_loan_memory");
        if len as u64 > limit {
            return Err(Error::TooLong { len: len as u64, limit, setting });
        }
        Ok(self.routes.local().loan(len)?)
    }

    /// Takes a match that comes to the front of its link within so many `spins`.
    #[inline(always)]
    pub(crate) fn receive_now<T: Taker>(
        &mut self,
        pattern: Pattern,
        spins: u32,
        taker: T,
    ) -> Result<T::Taken, Miss> {
        let (source, spins) = self.next_source(pattern, spins)?;
        self.take_front::<true, T>(pattern, source, spins, taker)
    }

    /// The same for a posted receive into a buffer, which leaves its queue for the moment.
    #[inline]
    pub(crate) fn receive_posted(&mut self, id: RequestId, deadline: Deadline) -> Result<(), Miss> {
        // A dropped request must not put its message back while this one is out of the queue.
        self.collect_orphans();
        let Some(Operation::Receive(receive)) = self.core.requests.pending_operation(id) else {
            return Err(Miss::Busy);
        };
        let pattern = receive.pattern;
        if self.inbox.posted.first_with(pattern) != Some(id) {
            return Err(Miss::Busy);
        }
        let Target::Buffer(buffer) = &mut receive.target else { return Err(Miss::Busy) };
        let mut buffer = std::mem::replace(buffer, Buffer::Borrowed(&mut []));
        self.inbox.posted.remove(id, pattern);
        let taken = self.ready_source(pattern, self.spins(deadline)).and_then(|(source, spins)| {
            self.take_front::<true, _>(pattern, source, spins, Numbered(buffer.bytes()))
        });
        let receive = self.core.requests.receive(id);
        receive.target = Target::Buffer(buffer);
        let (status, number) =
            taken.inspect_err(|_| self.inbox.posted.insert(id, receive.order.0, pattern))?;
        receive.order = (self.inbox.next_order(), number);
        self.core.peers.meet(status.source).inbound.last_matched = receive.order.0;
        self.core.requests.complete(id, Ok(status));
        Ok(())
    }

    /// The peer whose link a receive should look at, and for how many more spins.
    #[inline]
    pub(super) fn next_source(
        &mut self,
        pattern: Pattern,
        spins: u32,
    ) -> Result<(Rank, u32), Miss> {
        self.collect_orphans();
        self.ready_source(pattern, spins)
    }

    #[inline]
    fn ready_source(&mut self, pattern: Pattern, spins: u32) -> Result<(Rank, u32), Miss> {
        if self.has_work() || self.inbox.unexpected.first(pattern).is_some() {
            return Err(Miss::Busy);
        }
        // Handlers and other requests must not starve while this receive spins.
        let is_alone = !self.inbox.has_handlers() && self.core.requests.entries.is_empty();
        match (pattern.source, self.routes.only_busy_peer()) {
            (Some(source), _) if is_alone => Ok((source, spins)),
            (named, Some(only)) if named.is_none_or(|source| source == only) => Ok((only, spins)),
            (named, _) => {
                let mesh = self.routes.busy_links().ok_or(Miss::Busy)?;
                let ready = mesh.next_ready(spins).ok_or(Miss::Quiet)?;
                if named.is_none_or(|source| source == ready) {
                    Ok((ready, 0))
                } else {
                    Err(Miss::Busy)
                }
            }
        }
    }

    /// The next entry from `source`, if a receive of `pattern` would be the first to match it.
    #[inline]
    pub(super) fn front(
        &mut self,
        pattern: Pattern,
        source: Rank,
        spins: u32,
    ) -> Result<(Head, Envelope), Miss> {
        let peer = self.core.peers.get(source).ok_or(Miss::Busy)?;
        let link = self.routes.bare().and_then(|mesh| mesh.hot_link(source)).ok_or(Miss::Busy)?;
        front_of::<true, H>((peer, link, &self.inbox), pattern, source, spins)
    }

    #[inline(always)]
    fn take_front<const FROM_POOL_TOO: bool, T: Taker>(
        &mut self,
        pattern: Pattern,
        source: Rank,
        spins: u32,
        taker: T,
    ) -> Result<T::Taken, Miss> {
        let peer = self.core.peers.get_mut(source).ok_or(Miss::Busy)?;
        let link = self.routes.bare().and_then(|mesh| mesh.hot_link(source)).ok_or(Miss::Busy)?;
        let (head, envelope) =
            front_of::<FROM_POOL_TOO, H>((peer, link, &self.inbox), pattern, source, spins)?;
        let inbound = &mut peer.inbound;
        let limit = self.core.settings.max_message_size;
        let admit = |len: usize, is_lent| {
            let cost = if is_lent { Cost::LENT } else { Cost::of(len) };
            (len as u64 <= limit && inbound.credit.is_routine(cost)).then_some((len, cost))
        };
        let taken = match (head.form, head.header.kind) {
            (Form::INLINE, Kind::WHOLE) => admit(head.len.into(), false).and_then(
                #[inline(always)]
                |admitted| {
                    let taken = link.take_inline(
                        head,
                        #[inline(always)]
                        |body| taker.take(body, false),
                    );
                    Some((admitted, taken?))
                },
            ),
            (Form::FRAGMENT, Kind::WHOLE) | (Form::LOAN, Kind::LENT) if FROM_POOL_TOO => {
                let is_lent = head.form == Form::LOAN;
                self.core.frames += 1;
                link.take_pooled(head, |body| {
                    Some((admit(body.len_bytes(), is_lent)?, taker.take(body, is_lent)?))
                })
            }
            _ => None,
        };
        let ((len, cost), bytes) = taken.ok_or(Miss::Busy)?;
        inbound.credit.pass(cost);
        let number = peer.counters.received(&self.core.host, source, envelope.tag, len);
        Ok(T::finish(bytes, Status { source, tag: envelope.tag, len }, number))
    }
}

#[inline(always)]
fn front_of<const MAY_HAVE_POSTED: bool, H: Host>(
    (peer, link, inbox): (&Peer, &mut Link<H>, &Inbox),
    pattern: Pattern,
    source: Rank,
    spins: u32,
) -> Result<(Head, Envelope), Miss> {
    if peer.inbound.arriving.is_some() || peer.inbound.offer.is_some() {
        return Err(Miss::Busy);
    }
    let head = link.peek(spins).ok_or(Miss::Quiet)?;
    let envelope = Envelope::of(source, head.header);
    let is_claimed = inbox.is_handled(envelope)
        || MAY_HAVE_POSTED && !inbox.posted.is_empty() && inbox.posted.first(envelope).is_some();
    if pattern.matches(envelope) && !is_claimed { Ok((head, envelope)) } else { Err(Miss::Busy) }
}

/// Where a receive wants its message.
pub(crate) trait Taker {
    type Bytes;
    type Taken;

    /// `None`, with `body` untouched, if there is no room.
    fn take(self, body: &mut impl Body, is_lent: bool) -> Option<Self::Bytes>;

    fn finish(bytes: Self::Bytes, status: Status, number: u32) -> Self::Taken;
}

impl Taker for &mut [u8] {
    type Bytes = ();
    type Taken = Status;

    #[inline(always)]
    fn take(self, body: &mut impl Body, _is_lent: bool) -> Option<()> {
        body.copy_to(self.get_mut(..body.len_bytes())?);
        Some(())
    }

    #[inline(always)]
    fn finish((): (), status: Status, _number: u32) -> Status {
        status
    }
}

/// In a buffer, for a request, which keeps the message's number in case it is put back.
struct Numbered<'a>(&'a mut [u8]);

impl Taker for Numbered<'_> {
    type Bytes = ();
    type Taken = (Status, u32);

    #[inline(always)]
    fn take(self, body: &mut impl Body, is_lent: bool) -> Option<()> {
        Taker::take(self.0, body, is_lent)
    }

    #[inline(always)]
    fn finish((): (), status: Status, number: u32) -> (Status, u32) {
        (status, number)
    }
}

/// In a [`Message`].
pub(crate) struct Keep;

impl Taker for Keep {
    type Bytes = Payload;
    type Taken = Message;

    #[inline(always)]
    fn take(self, body: &mut impl Body, is_lent: bool) -> Option<Payload> {
        if is_lent { body.lease().map(Payload::Lent) } else { Payload::copy_of(body).ok() }
    }

    #[inline(always)]
    fn finish(payload: Payload, status: Status, number: u32) -> Message {
        Message::new(status, number, payload)
    }
}
