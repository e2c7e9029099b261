//! The places of a pool's pieces in its segment.
//!
//! A peer maps a piece when a descriptor first names it, and may keep that mapping for good. So a
//! piece that has been named keeps its offset and length, and there is a limit on such pieces. Any
//! other piece can be vacated, and its place used again.

#![allow(unsafe_code, reason = "only the arena knows which places are vacant")]

use std::collections::BTreeMap;

use crate::layout::Extent;
use crate::platform::{Host, SystemError};

/// Pieces start on a multiple of the largest page size, so that each can be mapped on its own. The
/// gaps are never backed by memory.
const PIECE_ALIGN: u64 = 64 << 10;

/// The most pieces that descriptors may name, and so the most mappings that a peer can cause.
pub(super) const MAX_PIECES: usize = 1 << 14;

/// What a piece is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Bodies that descriptors may name.
    Public,
    /// What no descriptor names.
    Private,
}

/// A segment, and which parts of it are pieces.
pub(super) struct Arena<H: Host> {
    pub(super) host: H,
    pub(super) segment: H::Segment,
    /// Nothing from here on has been used.
    end: u64,
    /// Places that no peer has mapped.
    unseen: Vacancies,
    public_pieces: usize,
}

impl<H: Host> Arena<H> {
    pub(super) fn new(host: &H) -> Result<Self, SystemError> {
        let (segment, unseen) = (host.create()?, Vacancies::default());
        Ok(Self { host: host.clone(), segment, end: 0, unseen, public_pieces: 0 })
    }

    pub(super) fn public_pieces(&self) -> usize {
        self.public_pieces
    }

    /// Cuts a piece of `len` zeros, backs the first `backed` of them with memory, and has it mapped
    /// at its offset. A failure uses nothing up.
    pub(super) fn cut<M>(
        &mut self,
        role: Role,
        len: usize,
        backed: usize,
        map: impl FnOnce(&H, &H::Segment, u64) -> Result<M, SystemError>,
    ) -> Result<(Extent, M), SystemError> {
        if role == Role::Public && self.public_pieces == MAX_PIECES {
            return Err(SystemError::out_of_memory("cut the pool into more than 16,384 pieces"));
        }
        let room = (len as u64).next_multiple_of(PIECE_ALIGN);
        let offset = self.unseen.find(room, self.end).unwrap_or(self.end);
        // SAFETY: the place is vacant.
        let mapping = unsafe {
            self.host.allot(&self.segment, offset, len)?;
            self.back(offset, backed, map)?
        };
        self.unseen.occupy(offset, room);
        self.end = self.end.max(offset + room);
        self.public_pieces += usize::from(role == Role::Public);
        Ok((Extent { offset, len: len as u64 }, mapping))
    }

    /// Backs the first `backed` bytes of a piece that has no memory, and has it mapped.
    ///
    /// # Safety
    ///
    /// No loan has the piece.
    pub(super) unsafe fn back<M>(
        &self,
        offset: u64,
        backed: usize,
        map: impl FnOnce(&H, &H::Segment, u64) -> Result<M, SystemError>,
    ) -> Result<M, SystemError> {
        self.host.reserve(&self.segment, offset, backed)?;
        // SAFETY: the caller's promise.
        map(&self.host, &self.segment, offset)
            .inspect_err(|_| unsafe { self.release(offset, backed) })
    }

    /// Gives memory back to the system.
    ///
    /// # Safety
    ///
    /// No loan has any of it.
    pub(super) unsafe fn release(&self, offset: u64, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.host.release(&self.segment, offset, len) };
    }

    /// Gives up a piece that no descriptor has named, with its memory and its place.
    ///
    /// # Safety
    ///
    /// It was cut for `role`. No buffer maps it, and it is given up only once.
    pub(super) unsafe fn vacate(&mut self, role: Role, piece: Extent) {
        // SAFETY: the caller's promise.
        unsafe { self.release(piece.offset, piece.len as usize) };
        self.public_pieces -= usize::from(role == Role::Public);
        self.unseen.add(piece.offset, piece.len.next_multiple_of(PIECE_ALIGN));
    }
}

/// The end of each vacant range, by its start. No two touch.
#[derive(Debug, Default)]
struct Vacancies(BTreeMap<u64, u64>);

impl Vacancies {
    /// The start of the first range that holds `len` bytes, or is followed by nothing but `unused`
    /// space.
    fn find(&self, len: u64, unused: u64) -> Option<u64> {
        let is_enough = |&(start, &end): &(&u64, &u64)| end - start >= len || end == unused;
        self.0.iter().find(is_enough).map(|(&start, _)| start)
    }

    /// Takes `len` bytes from the range that begins at `start`, if there is one.
    fn occupy(&mut self, start: u64, len: u64) {
        if let Some(end) = self.0.remove(&start).filter(|&end| end > start + len) {
            self.0.insert(start + len, end);
        }
    }

    fn add(&mut self, start: u64, len: u64) {
        let end = self.0.remove(&(start + len)).unwrap_or(start + len);
        let before = self.0.range(..start).next_back().filter(|&(_, &end)| end == start);
        self.0.insert(before.map_or(start, |(&start, _)| start), end);
    }
}

#[cfg(test)]
mod tests {
    use super::Vacancies;

    #[test]
    fn a_vacancy_is_used_up_from_its_start_and_the_last_one_may_grow() {
        let mut places = Vacancies::default();
        places.add(10, 5);
        places.add(20, 2);
        let found = [(5, 99), (6, 99), (6, 22)].map(|(len, unused)| places.find(len, unused));
        assert_eq!(found, [Some(10), None, Some(20)]);
        places.occupy(10, 3);
        places.occupy(20, 2);
        assert_eq!(Vec::from_iter(places.0), [(13, 15)]);
    }
}
