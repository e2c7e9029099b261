//! A message that has been received.

use std::fmt;
use std::ops::Deref;

use bytemuck::{Pod, Zeroable};

use super::envelope::{Context, Envelope};
use crate::layout::Slot;
use crate::link::{Body, Lease};
use crate::{Rank, SystemError, Tag};

const MAX_SPARE_BYTES: usize = 256 << 10;

/// A received message, which dereferences to its bytes. They are aligned to 16.
///
/// They are a private copy, unless the sender sent a [`Loan`](crate::Loan). Those are read in
/// place, and go back when the message is dropped: on any thread, in any order, and even after the
/// sender's death or the endpoint's drop. In a forked child, reading a lent message panics.
pub struct Message {
    pub(crate) source: Rank,
    pub(super) tag: Tag,
    /// Its sender among the endpoint's own ranks, and its number on that link.
    pub(super) origin: (Rank, u32),
    pub(super) payload: Payload,
}

impl Message {
    pub(crate) fn new(
        (payload, Status { source, tag, .. }, number): (Payload, Status, u32),
    ) -> Self {
        Self { source, tag, origin: (source, number), payload }
    }

    pub(crate) fn retagged(self, tag: Tag) -> Self {
        Self { tag, ..self }
    }

    /// Where a reply to it goes.
    pub(crate) fn reply_to(&self) -> Envelope {
        Envelope { context: Context::REPLIES, peer: self.origin.0, tag: Tag(self.origin.1) }
    }

    /// Who sent it.
    pub fn source(&self) -> Rank {
        self.source
    }

    /// The tag that it was sent with.
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// Whether the bytes are the sender's loan, and not a copy.
    pub fn is_lent(&self) -> bool {
        matches!(self.payload, Payload::Lent(_))
    }

    /// Its source, tag and length.
    pub fn status(&self) -> Status {
        let len = match &self.payload {
            Payload::Lent(lease) => lease.len_bytes(),
            _ => self.len(),
        };
        Status { source: self.source, tag: self.tag, len }
    }
}

impl Deref for Message {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.payload
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Status { source, tag, len } = self.status();
        let mut fields = f.debug_struct("Message");
        fields.field("source", &source).field("tag", &tag).field("len", &len);
        fields.finish_non_exhaustive()
    }
}

/// All about a message but its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub(crate) source: Rank,
    pub(crate) tag: Tag,
    pub(crate) len: usize,
}

impl Status {
    /// That of a message of `len` bytes which has come in this envelope.
    pub(super) fn of(Envelope { peer: source, tag, .. }: Envelope, len: usize) -> Self {
        Self { source, tag, len }
    }

    /// Who sent it.
    pub fn source(&self) -> Rank {
        self.source
    }

    /// The tag that it was sent with.
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// Its length in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Its length in values of `T`. `None` if that is no whole number.
    pub fn count<T>(&self) -> Option<usize> {
        self.len.checked_div(size_of::<T>()).filter(|count| count * size_of::<T>() == self.len)
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Block([u8; 16]);

/// Its fields are whole words, so that it moves in registers.
#[repr(u64)]
pub enum Payload {
    /// What fits one slot takes no allocation.
    Small(usize, [Block; 3]),
    Large(AlignedBytes),
    Lent(Lease),
}

impl Default for Payload {
    fn default() -> Self {
        Self::Large(AlignedBytes::default())
    }
}

impl Deref for Payload {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Small(len, blocks) => &bytemuck::bytes_of(blocks)[..*len],
            Self::Large(bytes) => bytes,
            Self::Lent(lease) => lease,
        }
    }
}

impl Payload {
    /// A copy of `body`, which may take the memory of `spare`.
    #[inline(always)]
    pub(super) fn copy_of(
        body: &mut (impl Body + ?Sized),
        spare: &mut AlignedBytes,
    ) -> Result<Self, SystemError> {
        let len = body.len_bytes();
        if len <= Slot::FIRST_LEN {
            return Ok(Self::Small(len, bytemuck::cast(body.copy_short())));
        }
        // A message counts for its length, and so may not keep much more.
        let is_apt = spare.blocks.capacity() <= blocks_for(len + len / 8);
        let mut bytes = if is_apt { std::mem::take(spare) } else { AlignedBytes::default() };
        bytes.reserve(len, len)?;
        body.copy_to(bytes.grow(len));
        Ok(Self::Large(bytes))
    }

    /// Leaves its memory for a later copy, which then need neither get nor clear any.
    #[inline]
    pub(super) fn recycle(&mut self, spare: &mut AlignedBytes) {
        if let Self::Large(bytes) = self
            && (1..=MAX_SPARE_BYTES).contains(&bytes.len)
        {
            bytes.len = 0;
            std::mem::swap(bytes, spare);
        }
    }
}

/// A `Vec<u8>` that is aligned to 16.
#[derive(Default)]
pub struct AlignedBytes {
    blocks: Vec<Block>,
    len: usize,
}

impl AlignedBytes {
    /// Makes room for `more` bytes, on the way to `total`. Memory follows the bytes that have come,
    /// and not the total, which is only a peer's word.
    pub(super) fn reserve(&mut self, more: usize, total: usize) -> Result<(), SystemError> {
        const HEAD_START: usize = 256 << 10;
        if blocks_for(self.len + more) <= self.blocks.capacity() {
            return Ok(());
        }
        let room = self.len.saturating_mul(2).max(HEAD_START).min(total).max(self.len + more);
        let reserved = self.blocks.try_reserve_exact(blocks_for(room) - self.blocks.len());
        reserved.map_err(|_| SystemError::out_of_memory("hold a message"))
    }

    /// Appends `more` bytes, for which there is room.
    pub(super) fn grow(&mut self, more: usize) -> &mut [u8] {
        self.len += more;
        self.blocks.resize(blocks_for(self.len).max(self.blocks.len()), Block::default());
        &mut bytemuck::cast_slice_mut(&mut self.blocks)[self.len - more..self.len]
    }
}

fn blocks_for(len: usize) -> usize {
    len.div_ceil(size_of::<Block>())
}

impl Deref for AlignedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.blocks)[..self.len]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_doubles_from_256_kib_so_that_a_claimed_length_costs_little() {
        const KIB: usize = 1 << 10;
        let mut bytes = AlignedBytes::default();
        let room = [1, 254, 1, 1, 300, 100].map(|more| {
            bytes.reserve(more * KIB, 1000 * KIB).unwrap();
            bytes.grow(more * KIB);
            bytes.blocks.capacity() * size_of::<Block>() / KIB
        });
        assert_eq!(room, [256, 256, 256, 512, 557, 1000]);
    }
}
