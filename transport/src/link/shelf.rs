//! The blocks that loans are made of: their sizes, their reuse, and the cap on their memory.
//!
//! A block is a piece of the pool whose length is a power of two, so that few lengths exist and a
//! piece that peers have mapped is likely to be wanted again. Only its start is backed by memory.

#![allow(unsafe_code, reason = "only the shelf knows which blocks no loan has")]

use std::collections::BTreeSet;
use std::sync::Arc;

use super::arena::{Arena, MAX_PIECES, Role};
use super::loan::{Block, Loan, Returned};
use crate::layout::Extent;
use crate::platform::{Host, SystemError};

/// The most blocks at a time. Each is a mapping, and the system allows about four times as many.
const MAX_BLOCKS: usize = 1 << 14;
/// So many public pieces go to whoever asks first. The others are kept for the lengths that come
/// late, and for fragments.
const COMMON_PIECES: usize = MAX_PIECES / 4 * 3;
const PIECES_KEPT_FOR_EACH_LENGTH: usize = 64;
const PIECES_KEPT_FOR_FRAGMENTS: usize = 2048;
/// So little memory is not worth a wake-up to give it back.
const NEVER_TRIMMED_BYTES: u64 = 4 << 20;

/// The memory of a loan: whole pages, in eight steps from one power of two to the next.
#[derive(Clone, Copy, Debug)]
struct Size {
    /// Sizes are numbered from 0, in order.
    bin: usize,
    bytes: u64,
}

impl Size {
    const PAGE_BITS: u32 = 12;

    #[inline(always)]
    fn of(len: u64) -> Self {
        let last_page = len.saturating_sub(1) >> Self::PAGE_BITS;
        let step_bits = (last_page | 15).ilog2() - 3;
        let last_step = last_page >> step_bits;
        Self {
            bin: 8 * step_bits as usize + last_step as usize,
            bytes: (last_step + 1) << (step_bits + Self::PAGE_BITS),
        }
    }
}

/// Makes blocks, reuses them, and keeps their memory under a cap.
pub(super) struct Shelf {
    /// By bin. The last returned is the first reused, being the likeliest to be in a cache.
    #[expect(clippy::vec_box, reason = "a block moves to and from its loan as one pointer")]
    idle: Vec<Vec<Box<Block>>>,
    returned: Arc<Returned>,
    /// The endpoint has found no room, so the next block to come back must wake it.
    is_awaited: bool,
    /// The length and offset of each piece that has no block, but that peers may have mapped.
    hollow: BTreeSet<(u64, u64)>,
    /// How many public pieces there are, by the logarithm of their length.
    public_pieces: [usize; u64::BITS as usize],
    blocks: usize,
    backed_bytes: u64,
    idle_bytes: u64,
    cap_bytes: u64,
}

impl Shelf {
    pub(super) fn new(cap_bytes: u64) -> Self {
        Self {
            idle: (0..=Size::of(cap_bytes).bin).map(|_| Vec::new()).collect(),
            returned: Arc::default(),
            is_awaited: false,
            hollow: BTreeSet::new(),
            public_pieces: [0; u64::BITS as usize],
            blocks: 0,
            backed_bytes: 0,
            idle_bytes: 0,
            cap_bytes,
        }
    }

    /// Where loans go when they are dropped.
    pub(super) fn returned(&self) -> &Arc<Returned> {
        &self.returned
    }

    pub(super) fn cap_bytes(&self) -> u64 {
        self.cap_bytes
    }

    /// The memory of the blocks that have not been seen to come back.
    #[inline]
    pub(super) fn bytes_out(&self) -> u64 {
        self.backed_bytes - self.idle_bytes
    }

    /// A loan of `len` bytes, which is at most the cap, if an idle block has just its size.
    #[inline(always)]
    pub(super) fn take_idle(&mut self, len: usize) -> Option<Loan> {
        self.pop(Size::of(len as u64).bin).map(|block| Loan::new(block, len))
    }

    /// Takes a loan that its last receiver has returned. Unlike a drop, this needs no lock.
    #[inline(always)]
    pub(super) fn take_back(&mut self, loan: Loan) {
        if !std::mem::take(&mut self.is_awaited) {
            self.push(loan.into_block());
        }
    }

    /// Takes the first line of the next loan of `len` bytes from its last reader.
    #[inline(always)]
    pub(super) fn claim_next(&mut self, len: usize) {
        if let Some(block) = self.idle[Size::of(len as u64).bin].last_mut() {
            block.buffer.bytes_mut(1)[0] = 0;
        }
    }

    #[inline(always)]
    fn pop(&mut self, bin: usize) -> Option<Box<Block>> {
        self.idle[bin].pop().inspect(|block| self.idle_bytes -= block.backed_bytes)
    }

    #[inline(always)]
    fn push(&mut self, mut block: Box<Block>) {
        block.is_stale = false;
        self.idle_bytes += block.backed_bytes;
        self.idle[block.bin].push(block);
    }

    /// Takes in the loans that have been dropped.
    fn collect<H: Host>(&mut self, arena: &mut Arena<H>) {
        while let Some(block) = self.returned.take() {
            if block.is_public { self.push(block) } else { self.retire(arena, *block) }
        }
    }

    /// A loan of `len` bytes, which is at most the cap. If too much is out, the next block to come
    /// back ends the endpoint's sleep.
    pub(super) fn take<H: Host>(
        &mut self,
        arena: &mut Arena<H>,
        len: usize,
    ) -> Result<Option<Loan>, SystemError> {
        let size = Size::of(len as u64);
        let size = Size { bytes: size.bytes.min(self.cap_bytes), ..size };
        loop {
            self.collect(arena);
            if let Some(loan) = self.take_idle(len) {
                return Ok(Some(loan));
            }
            if self.bytes_out() + size.bytes <= self.cap_bytes {
                break;
            }
            if self.returned.wake_for_next(|| arena.host.waker()) {
                self.is_awaited = true;
                return Ok(None);
            }
        }
        let mut block = self.provide(arena, size);
        if block.is_err() && self.retire_idle(arena) {
            block = self.provide(arena, size);
        }
        Ok(Some(Loan::new(block?, len)))
    }

    /// Sees to it that a block for `len` bytes is idle, if that takes little memory. It can do without.
    #[cold]
    pub(super) fn add_spare<H: Host>(&mut self, arena: &mut Arena<H>, len: usize) {
        let size = Size::of(len as u64);
        if self.idle[size.bin].is_empty()
            && self.backed_bytes + size.bytes <= NEVER_TRIMMED_BYTES.min(self.cap_bytes / 16)
            && self.may_publish(arena, size.bytes.next_power_of_two())
            && let Ok(block) = self.provide(arena, size)
        {
            self.push(block);
        }
    }

    /// A block of a size that no idle one has. There is room for it among those that are out.
    fn provide<H: Host>(
        &mut self,
        arena: &mut Arena<H>,
        size: Size,
    ) -> Result<Box<Block>, SystemError> {
        let piece_len = size.bytes.next_power_of_two().min(self.cap_bytes);
        let similar = self.take_similar(size, piece_len);
        let (had_bytes, new_blocks) = similar.as_ref().map_or((0, 1), |it| (it.backed_bytes, 0));
        while self.backed_bytes - had_bytes + size.bytes > self.cap_bytes
            || self.blocks + new_blocks > MAX_BLOCKS
        {
            let largest = (0..self.idle.len()).rev().find_map(|bin| self.pop(bin));
            let too_many = SystemError::out_of_memory("have more than 16,384 loans at a time");
            self.retire(arena, *largest.ok_or(too_many)?);
        }
        let block = match similar {
            Some(block) => self.resize(arena, block, size)?,
            None => self.make(arena, size, piece_len)?,
        };
        self.blocks += new_blocks;
        self.backed_bytes = self.backed_bytes - had_bytes + size.bytes;
        Ok(block)
    }

    /// The idle block of this length that is nearest in size. While little is idle there is none,
    /// so that loans of varying sizes each come to have a block, and need no system call.
    fn take_similar(&mut self, size: Size, piece_len: u64) -> Option<Box<Block>> {
        if self.idle_bytes <= self.cap_bytes / 16 {
            return None;
        }
        let next = self.idle.iter().filter_map(|blocks| blocks.last());
        let bins = next.filter(|block| block.piece.len == piece_len).map(|block| block.bin);
        self.pop(bins.min_by_key(|bin| bin.abs_diff(size.bin))?)
    }

    fn resize<H: Host>(
        &mut self,
        arena: &Arena<H>,
        mut block: Box<Block>,
        size: Size,
    ) -> Result<Box<Block>, SystemError> {
        let offset = block.piece.offset + size.bytes.min(block.backed_bytes);
        let change = size.bytes.abs_diff(block.backed_bytes) as usize;
        if size.bytes < block.backed_bytes {
            // SAFETY: the block is idle.
            unsafe { arena.release(offset, change) };
        } else if let Err(error) = arena.host.reserve(&arena.segment, offset, change) {
            self.push(block);
            return Err(error);
        }
        (block.bin, block.backed_bytes) = (size.bin, size.bytes);
        Ok(block)
    }

    /// The best piece for a block is a hollow one of its length, then a new public one, then a longer
    /// hollow one. The last resort is a private one, from which the loan is sent by copying.
    fn make<H: Host>(
        &mut self,
        arena: &mut Arena<H>,
        size: Size,
        piece_len: u64,
    ) -> Result<Box<Block>, SystemError> {
        let has_own_length = |piece: &Extent| piece.len == piece_len;
        if self.shortest_hollow(piece_len).filter(has_own_length).is_none()
            && !self.may_publish(arena, piece_len)
        {
            self.retire_idle(arena);
        }
        let is_public = self.may_publish(arena, piece_len);
        match self.shortest_hollow(piece_len) {
            Some(piece) if has_own_length(&piece) || !is_public => self.refill(arena, size, piece),
            Some(piece) => {
                self.cut(arena, size, piece_len, true).or_else(|_| self.refill(arena, size, piece))
            }
            None => self.cut(arena, size, piece_len, is_public),
        }
    }

    fn shortest_hollow(&self, at_least: u64) -> Option<Extent> {
        self.hollow.range((at_least, 0)..).next().map(|&(len, offset)| Extent { offset, len })
    }

    fn may_publish<H: Host>(&self, arena: &Arena<H>, piece_len: u64) -> bool {
        let is_rare = self.public_pieces[piece_len.ilog2() as usize] < PIECES_KEPT_FOR_EACH_LENGTH;
        let limit = if is_rare { MAX_PIECES - PIECES_KEPT_FOR_FRAGMENTS } else { COMMON_PIECES };
        arena.public_pieces() < limit
    }

    fn cut<H: Host>(
        &mut self,
        arena: &mut Arena<H>,
        size: Size,
        piece_len: u64,
        is_public: bool,
    ) -> Result<Box<Block>, SystemError> {
        let len =
            usize::try_from(piece_len).map_err(|_| SystemError::out_of_memory("map a loan"))?;
        // SAFETY: the piece is new, and this block's alone. Peers read it only once its loan is sent.
        let map = |host: &H, segment: &_, offset| unsafe { host.map_buffer(segment, offset, len) };
        let (piece, buffer) = arena.cut(role(is_public), len, size.bytes as usize, map)?;
        self.public_pieces[piece_len.ilog2() as usize] += usize::from(is_public);
        Ok(Box::new(Block { is_public, ..self.block::<H>(buffer, piece, size) }))
    }

    fn refill<H: Host>(
        &mut self,
        arena: &Arena<H>,
        size: Size,
        piece: Extent,
    ) -> Result<Box<Block>, SystemError> {
        // SAFETY: the piece is hollow, so no other block has it and no peer is reading it.
        let buffer = unsafe {
            arena.back(piece.offset, size.bytes as usize, |host, segment, offset| {
                host.map_buffer(segment, offset, piece.len as usize)
            })
        }?;
        self.hollow.remove(&(piece.len, piece.offset));
        Ok(Box::new(Block { was_named: true.into(), ..self.block::<H>(buffer, piece, size) }))
    }

    fn block<H: Host>(&self, buffer: H::Buffer, piece: Extent, size: Size) -> Block {
        Block {
            buffer: Box::new(buffer),
            piece,
            bin: size.bin,
            backed_bytes: size.bytes,
            is_public: true,
            was_named: false.into(),
            is_stale: false,
            is_broadcast: false,
            home: Arc::downgrade(&self.returned),
        }
    }

    /// Gives back a block's mapping and memory, and also its piece unless a peer may have mapped it.
    fn retire<H: Host>(&mut self, arena: &mut Arena<H>, block: Block) {
        let Block { buffer, piece, backed_bytes, is_public, was_named, .. } = block;
        drop(buffer);
        self.blocks -= 1;
        self.backed_bytes -= backed_bytes;
        if was_named.into_inner() {
            // SAFETY: the block was idle, so every peer has returned it.
            unsafe { arena.release(piece.offset, backed_bytes as usize) };
            self.hollow.insert((piece.len, piece.offset));
        } else {
            // SAFETY: the piece was this block's, whose buffer is gone.
            unsafe { arena.vacate(role(is_public), piece) };
            self.public_pieces[piece.len.ilog2() as usize] -= usize::from(is_public);
        }
    }

    /// Retires every block that is not in use, and says whether there was any.
    pub(super) fn retire_idle<H: Host>(&mut self, arena: &mut Arena<H>) -> bool {
        let before = self.blocks;
        self.collect(arena);
        for bin in 0..self.idle.len() {
            while let Some(block) = self.pop(bin) {
                self.retire(arena, *block);
            }
        }
        self.blocks < before
    }

    /// Whether it has enough memory to be worth a [`trim`](Self::trim).
    #[inline]
    pub(super) fn needs_trims(&self) -> bool {
        self.backed_bytes > NEVER_TRIMMED_BYTES
    }

    /// Retires the blocks that have been idle since the last call.
    pub(super) fn trim<H: Host>(&mut self, arena: &mut Arena<H>) {
        self.collect(arena);
        for bin in 0..self.idle.len() {
            for mut block in std::mem::take(&mut self.idle[bin]) {
                if std::mem::replace(&mut block.is_stale, true) {
                    self.idle_bytes -= block.backed_bytes;
                    self.retire(arena, *block);
                } else {
                    self.idle[bin].push(block);
                }
            }
        }
    }
}

fn role(is_public: bool) -> Role {
    if is_public { Role::Public } else { Role::Private }
}

#[cfg(test)]
mod tests;
