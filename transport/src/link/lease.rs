//! The receiver's side of a loan, which may outlive its link and end on any thread.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::ProtocolError;
use super::doorbell::Doorbell;
use crate::layout::{AckStatus, Geometry, Ticket, Wants};
use crate::platform::record::Peer;
use crate::platform::{Host, Memory, Row, Site};

/// The way back to a sender, shared by a link and its leases. It needs no lock, because each ticket
/// has its own word.
pub(super) struct Backchannel<H: Host> {
    pub(super) host: H,
    pub(super) wire: Arc<H::Wire>,
    pub(super) doorbell: Doorbell<H::Memory>,
    /// Of our half.
    pub(super) geometry: Geometry,
    /// The peer on the status board.
    pub(super) row: Row,
}

impl<H: Host> Backchannel<H> {
    /// Where to acknowledge `ticket`, which came from the peer.
    #[inline]
    pub(super) fn place_of(&self, ticket: Ticket) -> Result<usize, ProtocolError> {
        self.geometry.ack_at(ticket.index).ok_or(ProtocolError("a ticket that has no word"))
    }

    /// The caller sees to it that a sleeping peer hears of it.
    #[inline(always)]
    pub(super) fn acknowledge(&self, at: usize, word: u32) {
        self.doorbell.halves.ours.store(at, word, Site::AckPublish);
    }

    fn publish(&self, at: usize, word: u32) {
        // A forked child has a copy of every lease, but the parent is still reading them.
        if self.host.is_forked() {
            return;
        }
        self.acknowledge(at, word);
        if self.doorbell.sleeper(Wants::ROOM).is_some() {
            self.host.ring(&self.wire);
        }
    }
}

impl<H: Host> Drop for Backchannel<H> {
    /// With the link and its last lease gone, nothing here reads the peer's pool again.
    fn drop(&mut self) {
        self.publish(Geometry::RELEASED_AT, 1);
    }
}

/// A mapped piece of a peer's pool.
pub(super) struct Piece<H: Host> {
    pub(super) memory: H::Memory,
    pub(super) back: Arc<Backchannel<H>>,
}

/// A [`Piece`] on any platform.
pub(super) trait Lent: Send + Sync {
    fn view(&self, len: usize) -> &[u8];
    fn give_back(&self, ack_at: usize, ticket: Ticket);
}

impl<H: Host> Lent for Piece<H> {
    #[allow(unsafe_code)]
    fn view(&self, len: usize) -> &[u8] {
        // Once the parent has returned the loan, its bytes would change under the child's eyes.
        assert!(
            !self.back.host.is_forked(),
            "a forked child cannot read its parent's lent message"
        );
        // SAFETY: the slice borrows a lease, and a peer is trusted to leave a loan alone until it
        // is returned.
        unsafe { self.memory.view(len) }
    }

    fn give_back(&self, ack_at: usize, ticket: Ticket) {
        self.back.publish(ack_at, ticket.ack(AckStatus::Delivered));
        if !self.back.host.is_forked() {
            self.back.row.add(Peer::LoansHeld, -1);
        }
    }
}

/// A peer's loan, read in place. Dropping it returns the loan.
pub struct Lease {
    pub(super) piece: Arc<dyn Lent>,
    pub(super) len: usize,
    pub(super) ticket: Ticket,
    pub(super) ack_at: usize,
}

impl Lease {
    /// The loan's length, without a look at its bytes.
    pub fn len_bytes(&self) -> usize {
        self.len
    }
}

impl Deref for Lease {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.piece.view(self.len)
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        self.piece.give_back(self.ack_at, self.ticket);
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("len", &self.len).finish_non_exhaustive()
    }
}
