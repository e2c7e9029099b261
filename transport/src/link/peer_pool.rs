//! A peer's pool, mapped piece by piece as its entries name them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::arena::MAX_PIECES;
use super::lease::{Backchannel, Piece};
use super::{Body, Lease, ProtocolError};
use crate::Cause;
use crate::layout::{AckStatus, Descriptor, Extent, Form, Slot, Ticket};
use crate::platform::record::Peer;
use crate::platform::{Access, Host, Memory, SystemError};

/// All of a small fragment.
const PREFETCHED_BYTES: usize = 4 << 10;

/// Why a body cannot be read in place.
pub(super) enum Unopened {
    /// The peer is at fault.
    Unsound(Cause),
    /// The descriptor is sound, but this process has no room for another mapping.
    Unmapped(SystemError),
}

impl From<ProtocolError> for Unopened {
    fn from(error: ProtocolError) -> Self {
        Self::Unsound(error.into())
    }
}

pub(super) struct PeerPool<H: Host> {
    pub(super) segment: H::Segment,
    pieces: Vec<Arc<Piece<H>>>,
    /// Indices into `pieces`.
    by_offset: FxHashMap<u64, usize>,
    /// The entry of that which was last used, as the next most likely is too.
    last: Option<(u64, usize)>,
    back: Arc<Backchannel<H>>,
}

impl<H: Host> PeerPool<H> {
    pub(super) fn new(segment: H::Segment, back: Arc<Backchannel<H>>) -> Self {
        Self { segment, pieces: Vec::new(), by_offset: FxHashMap::default(), last: None, back }
    }

    /// Checks all that `descriptor` says, and finds the body that it names.
    #[inline(always)]
    pub(super) fn open(
        &mut self,
        form: Form,
        descriptor: Descriptor,
    ) -> Result<Pooled<'_, H>, Unopened> {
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
        let piece = self.piece(extent, is_loan)?;
        if is_loan {
            piece.memory.prefetch(at, Access::Read);
        }
        Ok(Pooled { piece, at, len, ticket, ack_at, is_loan, is_leased: false })
    }

    /// Asks early for the start of a body.
    #[inline]
    pub(super) fn prefetch(&self, Descriptor { piece, body, .. }: Descriptor) {
        if let (Some(index), Some((at, len))) = (self.find(piece), piece.locate::<usize>(body)) {
            let lines = (at..at + len.min(PREFETCHED_BYTES)).step_by(Slot::LEN);
            lines.for_each(|line| self.pieces[index].memory.prefetch(line, Access::Read));
        }
    }

    #[inline(always)]
    fn find(&self, piece: Extent) -> Option<usize> {
        match self.last {
            Some((offset, index)) if offset == piece.offset => Some(index),
            _ => self.by_offset.get(&piece.offset).copied(),
        }
    }

    #[inline(always)]
    fn piece(&mut self, extent: Extent, is_loan: bool) -> Result<&Arc<Piece<H>>, Unopened> {
        let index = match self.find(extent) {
            Some(index) => index,
            None => self.map(extent, is_loan)?,
        };
        self.last = Some((extent.offset, index));
        let piece = &self.pieces[index];
        if piece.memory.len_bytes() as u64 != extent.len {
            return Err(ProtocolError("a piece that changed its length").into());
        }
        Ok(piece)
    }

    /// Maps a new piece, and gives its index.
    #[cold]
    fn map(&mut self, extent: Extent, is_loan: bool) -> Result<usize, Unopened> {
        if self.pieces.len() == MAX_PIECES {
            return Err(ProtocolError("too many pieces").into());
        }
        let len = usize::try_from(extent.len).unwrap_or(usize::MAX);
        let map = || self.back.host.map(&self.segment, extent.offset, len, Access::Read);
        let mut mapped = map();
        // A loan can be read in no other way, so the pieces that no lease is using make room.
        if is_loan && mapped.is_err() {
            self.by_offset.clear();
            self.last = None;
            self.pieces.clear();
            mapped = map();
        }
        let memory = mapped.map_err(|error| match error.is_out_of_memory() {
            true => Unopened::Unmapped(error),
            false => Unopened::Unsound(error.into()),
        })?;
        let memory = memory.ok_or(ProtocolError("a piece outside its pool"))?;
        self.by_offset.insert(extent.offset, self.pieces.len());
        self.pieces.push(Arc::new(Piece { memory, back: Arc::clone(&self.back) }));
        Ok(self.pieces.len() - 1)
    }

    /// A fragment that was [unmapped](Unopened::Unmapped), to be read by a system call.
    #[cold]
    pub(super) fn unmapped(&self, body: Extent) -> Result<Unmapped<'_, H>, SystemError> {
        let first_byte = &mut [0][..usize::from(body.len > 0)];
        self.back.host.read(&self.segment, body.offset, first_byte)?;
        Ok(Unmapped { pool: self, body })
    }
}

/// A fragment whose piece has no mapping here.
pub(super) struct Unmapped<'a, H: Host> {
    pool: &'a PeerPool<H>,
    body: Extent,
}

impl<H: Host> Body for Unmapped<'_, H> {
    fn len_bytes(&self) -> usize {
        self.body.len as usize
    }

    fn copy_to(&mut self, into: &mut [u8]) {
        let read = self.pool.back.host.read(&self.pool.segment, self.body.offset, into);
        read.expect("a segment that cannot shrink, and has been read once, can be read again");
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

    fn show(&mut self, take: &mut dyn FnMut(&[u8])) {
        self.piece.memory.read_with(self.at, self.len, take);
    }

    #[inline]
    fn lease(&mut self) -> Option<Lease> {
        (self.is_loan && !self.is_leased).then(|| {
            self.is_leased = true;
            self.piece.back.row.add(Peer::LoansHeld, 1);
            let Self { len, ticket, ack_at, .. } = *self;
            Lease { piece: Arc::clone(self.piece) as _, len, ticket, ack_at }
        })
    }
}
