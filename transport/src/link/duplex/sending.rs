//! Frames to the peer.

use std::sync::Arc;

use super::Link;
use crate::Cause;
use crate::layout::{Descriptor, Extent, Form, Header, Slot, Wants};
use crate::link::tickets::Held;
use crate::link::{Loan, Pool, ProtocolError, Sent, Token};
use crate::platform::{Host, MAX_CACHED_BYTES, Memory, Note, Outgoing};

impl<H: Host> Link<H> {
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
    pub fn send<B: Outgoing>(
        &mut self,
        pool: &mut Pool<H>,
        header: Header,
        mut body: B,
        token: Option<Token>,
    ) -> Result<Sent, Cause> {
        let len = body.len_bytes();
        if len <= self.producer.max_payload() {
            if !self.has_room(len)? {
                return Ok(Sent::Blocked);
            }
            self.push(Form::INLINE, header, body.bytes());
            return Ok(Sent::Done);
        }
        // A long body's gaps fill the caches, so that only the fragments that were used last are still there.
        if (B::HAS_GAPS && len > MAX_CACHED_BYTES)
            || !pool.has_spare(len)
            || !self.tickets.can_issue()
        {
            self.tickets.reap(pool);
        }
        if !self.has_room(Descriptor::LEN)? || !self.tickets.can_issue() {
            return Ok(Sent::Blocked);
        }
        let suits_near = B::HAS_GAPS && H::Memory::packs_into_cold_lines();
        let is_cold = self.distance.prefers_cold_lines((len, B::HAS_GAPS), suits_near);
        let fragment = match pool.take((len, is_cold), self.tickets.fragments_out() == 0) {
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
    pub(in crate::link) fn may_lend(&mut self, pool: &mut Pool<H>) -> Result<bool, ProtocolError> {
        if !self.tickets.can_lend() {
            self.tickets.reap(pool);
        }
        Ok(self.has_room(Descriptor::LEN)? && self.tickets.can_lend())
    }

    /// Sends a loan that goes to no other peer. [`may_lend`](Self::may_lend) must be true.
    #[inline(always)]
    pub(in crate::link) fn lend_to_one(&mut self, pool: &mut Pool<H>, header: Header, loan: Loan) {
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
}
