//! A peer's pool, mapped piece by piece as its entries name them.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lease::{Backchannel, Piece};
use super::pool::MAX_PIECES;
use super::{Body, Lease, ProtocolError};
use crate::Cause;
use crate::layout::{AckStatus, Descriptor, Extent, Form, Slot, Ticket};
use crate::platform::{Access, Host, Memory};

/// About as many lines as a core can wait for at once.
const PREFETCHED_BYTES: usize = 1 << 10;

pub(super) struct PeerPool<H: Host> {
    pub(super) segment: H::Segment,
    /// By their offsets.
    pieces: FxHashMap<u64, Arc<Piece<H>>>,
    back: Arc<Backchannel<H>>,
}

impl<H: Host> PeerPool<H> {
    pub(super) fn new(segment: H::Segment, back: Arc<Backchannel<H>>) -> Self {
        Self { segment, pieces: FxHashMap::default(), back }
    }

    /// Checks all that `descriptor` says, and finds the body that it names.
    #[inline(always)]
    pub(super) fn open(
        &mut self,
        form: Form,
        descriptor: Descriptor,
    ) -> Result<Pooled<'_, H>, Cause> {
        let Descriptor { ticket, piece: extent, body } = descriptor;
        let ack_at = self.back.place_of(ticket)?;
        let is_loan = form == Form::LOAN;
        let is_allowed = if is_loan {
            body.offset == extent.offset
        } else {
            body.len <= Descriptor::MAX_FRAGMENT_BYTES
        };
        let place = extent.locate(body).filter(|_| is_allowed);
        let (at, len) = place.ok_or(ProtocolError("a body out of place in its piece"))?;
        self.back.doorbell.halves.ours.prefetch(ack_at, Access::Write);
        let piece = self.piece(extent)?;
        if is_loan {
            piece.memory.prefetch(at, Access::Read);
        }
        Ok(Pooled { piece, at, len, ticket, ack_at, is_loan, is_leased: false })
    }

    /// Asks early for the start of a body.
    #[inline]
    pub(super) fn prefetch(&self, Descriptor { piece, body, .. }: Descriptor) {
        if let (Some(known), Some((at, len))) =
            (self.pieces.get(&piece.offset), piece.locate::<usize>(body))
        {
            let lines = (at..at + len.min(PREFETCHED_BYTES)).step_by(Slot::LEN);
            lines.for_each(|line| known.memory.prefetch(line, Access::Read));
        }
    }

    #[inline]
    fn piece(&mut self, extent: Extent) -> Result<&Arc<Piece<H>>, Cause> {
        let is_full = self.pieces.len() == MAX_PIECES;
        let piece = match self.pieces.entry(extent.offset) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if is_full => return Err(ProtocolError("too many pieces").into()),
            Entry::Vacant(new) => {
                let len = usize::try_from(extent.len).unwrap_or(usize::MAX);
                let memory = self.back.host.map(&self.segment, extent.offset, len, Access::Read)?;
                let memory = memory.ok_or(ProtocolError("a piece outside its pool"))?;
                new.insert(Arc::new(Piece { memory, back: Arc::clone(&self.back) }))
            }
        };
        if piece.memory.len_bytes() as u64 != extent.len {
            return Err(ProtocolError("a piece that changed its length").into());
        }
        Ok(piece)
    }
}

/// A body in a peer's pool.
pub struct Pooled<'a, H: Host> {
    piece: &'a Arc<Piece<H>>,
    at: usize,
    len: usize,
    ticket: Ticket,
    ack_at: usize,
    is_loan: bool,
    /// If so, the lease acknowledges it.
    is_leased: bool,
}

impl<H: Host> Pooled<'_, H> {
    /// Says whether it did so, which it leaves to a lease if there is one.
    #[inline(always)]
    pub(super) fn acknowledge(self, status: AckStatus) -> bool {
        if !self.is_leased {
            self.piece.back.acknowledge(self.ack_at, self.ticket.ack(status));
        }
        !self.is_leased
    }
}

impl<H: Host> Body for Pooled<'_, H> {
    #[inline]
    fn len_bytes(&self) -> usize {
        self.len
    }

    #[inline]
    fn copy_to(&mut self, into: &mut [u8]) {
        self.piece.memory.read(self.at, into);
    }

    #[inline]
    fn lease(&mut self) -> Option<Lease> {
        (self.is_loan && !self.is_leased).then(|| {
            self.is_leased = true;
            let Self { len, ticket, ack_at, .. } = *self;
            Lease { piece: Arc::clone(self.piece) as _, len, ticket, ack_at }
        })
    }
}
