//! A call first tries once to do without a request. An attempt that fails has done nothing, and
//! leaves the message, and any error, to the request that follows.
//!
//! A send succeeds if its message fits one frame and nothing is ahead of it. A receive succeeds if its
//! message is here or comes to the front of a link, and no posted receive or handler has a right to it.

use super::client::Client;
use super::credit::Cost;
use super::deadline::Deadline;
use super::envelope::{Context, Envelope, Pattern};
use super::gapped::{Gapped, Part};
use super::message::{Payload, Status};
use super::peer::Peer;
use super::request::MessageId;
use super::state::Engine;
use crate::layout::{Batch, Form, Head, Kind, Slot};
use crate::link::{Body, Link};
use crate::platform::{Host, Outgoing};
use crate::route::{Route, Routes, Sent, Token};
use crate::{Error, Loan, Rank, Tag};

/// Why an attempt has found nothing. A byte would split the words of a result that shares its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub(crate) enum Miss {
    /// Nothing has come.
    Quiet,
    /// Something has, or is waiting to go, that needs a turn.
    Busy,
}

impl<H: Host, C: Client<H>> Engine<H, C> {
    #[inline(always)]
    pub(crate) fn send_now(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        match bytes.len() {
            ..=Slot::FIRST_LEN if self.send_inline(to, bytes) => true,
            _ => self.send_longer(to.peer, (to.context, to.tag), bytes),
        }
    }

    /// It is apart so that the case of one slot has no loop and no call.
    #[inline(never)]
    fn send_longer(&mut self, peer: Rank, (context, tag): (Context, Tag), bytes: &[u8]) -> bool {
        let to = Envelope { context, peer, tag };
        bytes.len() > Slot::FIRST_LEN && self.send_inline(to, bytes)
            || (bytes.len() as u64) < self.core.settings.single_copy_min
                && self.send_body(to, bytes)
    }

    #[inline(always)]
    fn send_body(&mut self, to: Envelope, body: impl Outgoing) -> bool {
        let (len, header) = (body.len_bytes(), to.header(Kind::WHOLE));
        let sent = self.send_first((to, len, Cost::of(len)), |routes, route| {
            routes.try_send((route, to.peer), header, body).then_some(())
        });
        sent.inspect(|_| self.core.frames += 1).is_some()
    }

    #[inline(always)]
    fn send_inline(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        let (len, header) = (bytes.len(), to.header(Kind::WHOLE));
        let sent = self.send_first(
            (to, len, Cost::of(len)),
            #[inline(always)]
            |routes, route| routes.try_send_inline((route, to.peer), header, bytes).then_some(()),
        );
        sent.is_some()
    }

    /// The same for a message whose `token` is to come back.
    pub(super) fn send_in_frame(
        &mut self,
        to: Envelope,
        bytes: &[u8],
        token: Token,
    ) -> Option<Sent> {
        let sent = self.send_first((to, bytes.len(), Cost::of(bytes.len())), |routes, route| {
            (bytes.len() <= routes.max_body_bytes(route, to.peer)).then_some(())?;
            let (header, transport) = (to.header(Kind::WHOLE), routes.transport(route));
            let sent = transport.send(to.peer, header, bytes, Some(token));
            sent.has_gone().then_some(sent)
        });
        sent.inspect(|_| self.core.frames += 1)
    }

    /// The same for bytes with gaps.
    pub(crate) fn send_gapped_now(&mut self, to: Envelope, bytes: &dyn Gapped) -> bool {
        let mut stage = std::mem::take(&mut self.stage);
        let has_gone = self.send_body(to, Part { bytes, range: 0..bytes.len(), stage: &mut stage });
        stage.forget();
        self.stage = stage;
        has_gone
    }

    /// Gives the loan back if it has not gone.
    #[inline]
    pub(crate) fn lend_now(&mut self, to: Envelope, loan: Loan) -> Option<Loan> {
        let (len, mut unsent) = (loan.len_bytes(), Some(loan));
        self.send_first((to, len, Cost::LENT), |routes, route| {
            let mesh = routes.bare_to((route, to.peer))?;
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
        (to, len, cost): (Envelope, usize, Cost),
        send: impl FnOnce(&mut Routes<H>, Route) -> Option<T>,
    ) -> Option<T> {
        let peer = self.core.peers.get_mut(to.peer)?;
        (!peer.is_busy && peer.outbound.allows(len, cost)).then_some(())?;
        peer.counters.sending(&self.core.host, to, len);
        let sent = send(&mut self.routes, peer.route?)?;
        peer.outbound.credit.spend(cost);
        peer.counters.number_sent();
        peer.counters.sent(len);
        Some(sent)
    }

    /// Sends as many of the first `messages` as share one entry, and gives their number.
    #[inline]
    pub(crate) fn send_batch(&mut self, to: Envelope, messages: &[impl AsRef<[u8]>]) -> usize {
        let is_free = |peer: &&mut Peer| !peer.is_busy && peer.route == Some(Route::SHARED_MEMORY);
        let link = self.routes.hot_link(to.peer);
        let Some((peer, link)) = self.core.peers.get_mut(to.peer).filter(is_free).zip(link) else {
            return 0;
        };
        let (mut batch, mut cost, limit) = (Batch::default(), Cost::default(), link.max_inline());
        let fits = |message: &&_| {
            let message: &[u8] = AsRef::as_ref(*message);
            let total = Cost(cost.0 + Cost::of(message.len()).0);
            let fits = peer.outbound.allows(message.len(), total) && batch.push(message, limit);
            cost = if fits { total } else { cost };
            fits
        };
        let count = messages.iter().take_while(fits).count();
        if count == 0 || !link.try_send_inline(to.header(Kind::BATCH), batch.body()) {
            return 0;
        }
        peer.outbound.credit.spend(cost);
        let mut body = batch.body();
        while let Some(message) = Batch::split_first(&mut body) {
            peer.counters.sending(&self.core.host, to, message.len());
            peer.counters.number_sent();
            peer.counters.sent(message.len());
        }
        count
    }

    /// A loan of `len` bytes, unless too much is lent out.
    #[inline]
    pub(crate) fn loan_now(&mut self, len: usize) -> Result<Option<Loan>, Error> {
        let (limit, setting) = (self.core.settings.max_loan_memory, "max_loan_memory");
        if len as u64 > limit {
            return Err(Error::TooLong { len: len as u64, limit, setting });
        }
        match self.routes.bare().and_then(|mesh| mesh.idle_loan(len)) {
            None => Ok(self.routes.local().loan(len)?),
            idle => Ok(idle),
        }
    }

    /// Takes a match that comes to the front of its link within so many `spins`.
    #[inline(always)]
    pub(crate) fn receive_now<T: Taker>(
        &mut self,
        pattern: Pattern,
        spins: u32,
        taker: T,
    ) -> Result<Taken<T>, Miss> {
        self.collect_orphans();
        if let Some(id) = self.inbox.unexpected.first(pattern) {
            return self.receive_unexpected(id, taker).ok_or(Miss::Busy);
        }
        let limit = self.core.settings.max_message_size;
        let Front { head, envelope, link, peer, host } = self.front(pattern, spins)?;
        let admit = |len: usize, is_lent| {
            let cost = if is_lent { Cost::LENT } else { Cost::of(len) };
            (len as u64 <= limit && peer.inbound.credit.is_routine(cost)).then_some((len, cost))
        };
        let taken = match (head.form, head.header.kind) {
            (Form::INLINE, Kind::WHOLE) if head.is_one_slot() => link.take_inline(
                head,
                #[inline(always)]
                |body| Some((admit(head.len.into(), false)?, taker.take(body, false)?)),
            ),
            (Form::INLINE, Kind::WHOLE) => link.take_inline(head, |body| {
                Some((admit(head.len.into(), false)?, taker.take(body, false)?))
            }),
            (Form::FRAGMENT, Kind::WHOLE) | (Form::LOAN, Kind::LENT) => {
                let is_lent = head.form == Form::LOAN;
                link.take_pooled(
                    head,
                    #[inline(always)]
                    |body| Some((admit(body.len_bytes(), is_lent)?, taker.take(body, is_lent)?)),
                )
            }
            _ => None,
        };
        let ((len, cost), bytes) = taken.ok_or(Miss::Busy)?;
        peer.inbound.credit.pass(cost);
        let status = Status::of(envelope, len);
        let number = peer.counters.number_received();
        peer.counters.received(host, status, number);
        self.core.frames += u64::from(head.form != Form::INLINE);
        Ok((bytes, status, number))
    }

    #[inline(never)]
    fn receive_unexpected<T: Taker>(&mut self, id: MessageId, taker: T) -> Option<Taken<T>> {
        (!self.has_work()).then_some(())?;
        let taken = self.inbox.take_whole(&mut self.core, id, |it| taker.take_kept(it))?;
        self.settle();
        Some(taken)
    }

    pub(crate) fn has_unexpected(&mut self, pattern: Pattern) -> bool {
        self.inbox.unexpected.first(pattern).is_some()
    }

    /// What a receive would get, if that comes to the front of its link within so many `spins`.
    #[inline]
    pub(crate) fn probe_now(&mut self, pattern: Pattern, spins: u32) -> Option<Status> {
        self.collect_orphans();
        (!self.has_unexpected(pattern)).then_some(())?;
        let limit = self.core.settings.max_message_bytes();
        let Front { head, envelope, link, .. } = self.front(pattern, spins).ok()?;
        let len =
            link.body_len(head).filter(|&len| len <= limit && head.header.kind == Kind::WHOLE);
        link.prefetch_next_fragment();
        Some(Status::of(envelope, len? as usize))
    }

    /// The same as a receive for a batch, if all of it fits `into`. Gives the number of bytes, and appends to
    /// `statuses`, which must be empty.
    #[inline]
    pub(crate) fn receive_batch(
        &mut self,
        pattern: Pattern,
        into: &mut [u8],
        statuses: &mut Vec<Status>,
    ) -> Option<usize> {
        self.collect_orphans();
        (!self.has_unexpected(pattern)).then_some(())?;
        let spins = self.spins(self.allowed(Deadline::Never));
        let limit = self.core.settings.max_message_size;
        let Front { head, envelope, link, peer, host } = self.front(pattern, spins).ok()?;
        ((head.form, head.header.kind) == (Form::INLINE, Kind::BATCH)).then_some(())?;
        let taken = link.take_inline(head, |body| {
            let mut bytes = [0; Batch::MAX_BYTES];
            let bytes = bytes.get_mut(..body.len_bytes())?;
            body.copy_to(bytes);
            let (mut rest, mut filled) = (&*bytes, 0);
            while !rest.is_empty() {
                let message = Batch::split_first(&mut rest).filter(|m| m.len() as u64 <= limit)?;
                Batch::copy(message, into.get_mut(filled..filled + message.len())?);
                statuses.push(Status::of(envelope, message.len()));
                filled += message.len();
            }
            let cost = Cost(statuses.len() as i64 * Cost::of(0).0 + filled as i64);
            peer.inbound.credit.is_routine(cost).then_some((filled, cost))
        });
        let Some((filled, cost)) = taken else {
            statuses.clear();
            return None;
        };
        peer.inbound.credit.pass(cost);
        for &status in &*statuses {
            let number = peer.counters.number_received();
            peer.counters.received(host, status, number);
        }
        Some(filled)
    }

    /// The next entry to come within so many `spins`, if a new receive of `pattern` would match it.
    /// There must be no unexpected message for that.
    #[inline(always)]
    fn front(&mut self, pattern: Pattern, spins: u32) -> Result<Front<'_, H>, Miss> {
        if self.has_work() {
            return Err(Miss::Busy);
        }
        // Handlers and other requests must not starve while this receive spins.
        let is_alone = !self.inbox.handled.is_any() && self.core.requests.is_empty();
        let named = match pattern.source {
            Some(source) if is_alone => Some(source),
            _ => self.routes.only_busy_peer(),
        };
        let (source, spins) = match named {
            Some(source) => (source, spins),
            None => (self.await_entry(spins)?, 0),
        };
        let peer = self.core.peers.get_mut(source).ok_or(Miss::Busy)?;
        let link = self.routes.hot_link(source).ok_or(Miss::Busy)?;
        if peer.inbound.streaming.is_some() || pattern.source.is_some_and(|it| it != source) {
            return Err(Miss::Busy);
        }
        let head = link.peek(spins).ok_or(Miss::Quiet)?;
        let (envelope, inbox) = (Envelope::of(source, head.header), &mut self.inbox);
        let is_free =
            is_alone || !inbox.handled.covers(envelope) && inbox.posted.first(envelope).is_none();
        let front = Front { head, envelope, link, peer, host: &self.core.host };
        (is_free && pattern.matches(envelope)).then_some(front).ok_or(Miss::Busy)
    }

    /// The next peer, in turn, from which an entry is waiting or comes within so many `spins`.
    #[inline(always)]
    pub(super) fn await_entry(&mut self, spins: u32) -> Result<Rank, Miss> {
        self.routes.busy_links().ok_or(Miss::Busy)?.next_ready(spins).ok_or(Miss::Quiet)
    }
}

struct Front<'a, H: Host> {
    head: Head,
    envelope: Envelope,
    link: &'a mut Link<H>,
    peer: &'a mut Peer,
    host: &'a H,
}

/// What a taker has made of a message, its status, and its number on the link.
type Taken<T> = (<T as Taker>::Bytes, Status, u32);

/// Where a receive wants its message.
pub trait Taker: Sized {
    type Bytes;

    /// `None`, with `body` untouched, if there is no room.
    fn take(self, body: &mut impl Body, is_lent: bool) -> Option<Self::Bytes>;

    /// The same for a message that has been kept here.
    #[inline]
    fn take_kept(self, payload: &mut Payload) -> Option<Self::Bytes> {
        self.take(&mut &**payload, false)
    }
}

impl Taker for &mut [u8] {
    type Bytes = ();

    #[inline(always)]
    fn take(self, body: &mut impl Body, _is_lent: bool) -> Option<()> {
        self.get_mut(..body.len_bytes()).map(|into| body.copy_to(into))
    }
}

impl Taker for &dyn Gapped {
    type Bytes = ();

    #[inline]
    fn take(self, body: &mut impl Body, _is_lent: bool) -> Option<()> {
        (body.len_bytes() <= self.len()).then(|| body.show(&mut |bytes| self.write(0, bytes)))
    }
}

/// For a [`Message`](super::Message).
pub(crate) struct Keep;

impl Taker for Keep {
    type Bytes = Payload;

    #[inline(always)]
    fn take(self, body: &mut impl Body, is_lent: bool) -> Option<Payload> {
        match is_lent {
            true => body.lease().map(Payload::Lent),
            false => Payload::copy_of(body, &mut Default::default()).ok(),
        }
    }

    fn take_kept(self, payload: &mut Payload) -> Option<Payload> {
        Some(std::mem::take(payload))
    }
}
