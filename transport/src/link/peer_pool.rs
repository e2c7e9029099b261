//! A peer's pool, mapped piece by piece as its entries name them.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lease::{Backchannel, Piece};
use super::pool::MAX_PIECES;
use super::{Body, Lease, Nonsense};
use crate::Cause;
use crate::layout::{Descriptor, Extent, Form, Ticket};
use crate::platform::{Access, Host, Memory};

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
    #[inline]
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
        let (at, len) = place.ok_or(Nonsense("a body out of place in its piece"))?;
        let piece = self.piece(extent)?;
        Ok(Pooled { piece, at, len, ticket, ack_at, is_loan, is_leased: false })
    }

    #[inline]
    fn piece(&mut self, extent: Extent) -> Result<&Arc<Piece<H>>, Cause> {
        let is_full = self.pieces.len() == MAX_PIECES;
        let piece = match self.pieces.entry(extent.offset) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if is_full => return Err(Nonsense("too many pieces").into()),
            Entry::Vacant(new) => {
                let len = usize::try_from(extent.len).unwrap_or(usize::MAX);
                let memory = self.back.host.map(&self.segment, extent.offset, len, Access::Read)?;
                let memory = memory.ok_or(Nonsense("a piece outside its pool"))?;
                new.insert(Arc::new(Piece { memory, back: Arc::clone(&self.back) }))
            }
        };
        if piece.memory.len_bytes() as u64 != extent.len {
            return Err(Nonsense("a piece that changed its length").into());
        }
        Ok(piece)
    }
}

/// A body in a peer's pool.
pub(super) struct Pooled<'a, H: Host> {
    piece: &'a Arc<Piece<H>>,
    at: usize,
    len: usize,
    ticket: Ticket,
    ack_at: usize,
    is_loan: bool,
    /// If so, the lease acknowledges it.
    pub(super) is_leased: bool,
}

impl<H: Host> Body for Pooled<'_, H> {
    fn len_bytes(&self) -> usize {
        self.len
    }

    fn copy_to(&mut self, into: &mut [u8]) {
        self.piece.memory.read(self.at, into);
    }

    fn lease(&mut self) -> Option<Lease> {
        (self.is_loan && !self.is_leased).then(|| {
            self.is_leased = true;
            let Self { len, ticket, ack_at, .. } = *self;
            Lease { piece: Arc::clone(self.piece) as _, len, ticket, ack_at }
        })
    }
}
