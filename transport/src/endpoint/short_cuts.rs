//! The way of a message of one frame, on a bare link, when nothing else is going on. A short cut
//! that does not apply has done nothing, and leaves the message, and any error, to the long way.
//!
//! A processor overlaps the cache misses of as many messages as fit its window of instructions. So
//! the case of one slot is compiled into the caller by itself, where it has no loop and no call.

use super::credit::Cost;
use super::message::Payload;
use super::{Endpoint, Envelope, Patience, Pattern, Status};
use crate::Loan;
use crate::layout::{Form, Kind, Slot};
use crate::link::{Body, Mesh, Sent};
use crate::platform::Platform;
use crate::route::Route;

impl<P: Platform> Endpoint<P> {
    /// Each of these says whether the message has gone.
    #[inline(always)]
    pub(super) fn send_in_slots(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        self.send_frame(
            to,
            bytes.len(),
            Cost::of(bytes.len() as u64),
            #[inline(always)]
            |mesh| {
                let Some(link) = mesh.hot_link(to.peer) else { return false };
                link.try_send_inline(to.header(Kind::WHOLE), bytes)
            },
        )
    }

    #[inline(always)]
    pub(super) fn send_in_fragment(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        let is_sent = self.send_frame(to, bytes.len(), Cost::of(bytes.len() as u64), |mesh| {
            bytes.len() <= mesh.pool().max_body()
                && mesh.send(to.peer, to.header(Kind::WHOLE), bytes, None) == Sent::Done
        });
        self.activity += u64::from(is_sent);
        is_sent
    }

    /// Gives the loan back if it has not gone.
    #[inline(always)]
    pub(super) fn send_in_place(&mut self, to: Envelope, loan: Loan) -> Option<Loan> {
        let (len, mut unsent) = (loan.len_bytes(), Some(loan));
        let is_sent = self.send_frame(to, len, Cost::LENT, |mesh| {
            let lend = |loan| mesh.lend_to_one(to.peer, to.header(Kind::LENT), loan).err();
            unsent = unsent.take().and_then(lend);
            unsent.is_none()
        });
        self.activity += u64::from(is_sent);
        unsent
    }

    #[inline(always)]
    fn send_frame(
        &mut self,
        to: Envelope,
        len: usize,
        cost: Cost,
        send: impl FnOnce(&mut Mesh<P::Host>) -> bool,
    ) -> bool {
        if let Some(peer) = self.desk.peers.get_mut(to.peer)
            && peer.route == Some(Route::SHARED_MEMORY)
            && peer.outbox.is_empty()
            && peer.outbox.purse.covers(cost)
            && len as u64 <= peer.outbox.max_message_bytes
            && let Some(mesh) = self.routes.bare()
            && let () = peer.announce(&self.host, to.peer, len)
            && send(mesh)
        {
            peer.outbox.purse.spend(cost);
            peer.counters.sent(len);
            return true;
        }
        false
    }

    /// Takes a match of one slot that is already at the front of its link.
    #[inline(always)]
    pub(super) fn take_ready(&mut self, pattern: Pattern, buffer: &mut [u8]) -> Option<Status> {
        (self.desk.unmatched.is_empty() && self.is_brisk()).then_some(())?;
        let room = buffer.len().min(Slot::FIRST_LEN);
        self.take_front::<false, _>(pattern, 0, &mut buffer[..room]).map(|(status, ())| status)
    }

    /// Takes a match that comes to the front of its link during a brief spin.
    #[inline(always)]
    pub(super) fn take_next<T: Taker>(
        &mut self,
        pattern: Pattern,
        patience: Patience,
        taker: T,
    ) -> Option<(Status, T::Taken)> {
        self.desk.unmatched.peek(pattern).is_none().then_some(())?;
        let spins = if patience == Patience::None { 0 } else { 4 * (self.polls() - 1) };
        self.take_front::<true, _>(pattern, spins, taker)
    }

    #[inline(always)]
    fn take_front<const FROM_POOL_TOO: bool, T: Taker>(
        &mut self,
        pattern: Pattern,
        spins: u32,
        taker: T,
    ) -> Option<(Status, T::Taken)> {
        (self.desk.callbacks.is_idle() && self.desk.peers.backlog().is_empty()).then_some(())?;
        let source = pattern.source.or_else(|| self.routes.only_busy_peer())?;
        let peer = self.desk.peers.get_mut(source).filter(|peer| peer.assembly.is_none())?;
        let link = self.routes.bare()?.hot_link(source)?;
        let head = link.peek(spins)?;
        let envelope = Envelope::of(source, head.header);
        pattern.matches(envelope).then_some(())?;

        let admit = |len: usize, is_lent| {
            let cost = if is_lent { Cost::LENT } else { Cost::of(len as u64) };
            let is_routine =
                len as u64 <= self.desk.max_message_bytes && peer.ledger.is_routine(cost);
            is_routine.then_some((len, cost))
        };
        let ((len, cost), taken) = match (head.form, head.header.kind) {
            (Form::INLINE, Kind::WHOLE) => {
                let admitted = admit(head.len.into(), false)?;
                (
                    admitted,
                    link.take_inline(
                        head,
                        #[inline(always)]
                        |body| taker.take(body, false),
                    )?,
                )
            }
            (Form::FRAGMENT, Kind::WHOLE) | (Form::LOAN, Kind::LENT) if FROM_POOL_TOO => {
                let is_lent = head.form == Form::LOAN;
                self.activity += 1;
                link.take_pooled(head, |body| {
                    Some((admit(body.len_bytes(), is_lent)?, taker.take(body, is_lent)?))
                })?
            }
            _ => return None,
        };
        peer.ledger.pass(cost);
        peer.counters.received(&self.host, source, len);
        Some((Status { source, tag: envelope.tag, len }, taken))
    }
}

/// Where a receive wants its message.
pub(super) trait Taker {
    type Taken;

    /// `None`, with `body` untouched, if there is no room.
    fn take(self, body: &mut impl Body, is_lent: bool) -> Option<Self::Taken>;
}

impl Taker for &mut [u8] {
    type Taken = ();

    #[inline(always)]
    fn take(self, body: &mut impl Body, _is_lent: bool) -> Option<()> {
        body.copy_to(self.get_mut(..body.len_bytes())?);
        Some(())
    }
}

/// In a [`Message`](super::Message).
pub(super) struct Keep;

impl Taker for Keep {
    type Taken = Payload;

    #[inline(always)]
    fn take(self, body: &mut impl Body, is_lent: bool) -> Option<Payload> {
        if is_lent { body.lease().map(Payload::Lent) } else { Payload::copy_of(body).ok() }
    }
}
