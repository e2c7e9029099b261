//! A message that has been received.

use std::fmt;
use std::ops::Deref;

use bytemuck::{Pod, Zeroable};

use crate::link::{Body, Lease};
use crate::{Rank, SystemError, Tag};

/// A received message, which dereferences to its bytes. They are aligned to 16.
///
/// They are a private copy, unless the sender sent a [`Loan`](crate::Loan). Those are read in
/// place, and go back when the message is dropped: on any thread, in any order, and even after the
/// sender's death or the endpoint's drop. In a forked child, reading a lent message panics.
pub struct Message {
    pub(crate) source: Rank,
    pub(super) tag: Tag,
    pub(super) payload: Payload,
}

impl Message {
    /// A message that holds a copy of `bytes`, for tests of matching.
    #[doc(hidden)]
    pub fn new(source: Rank, tag: Tag, mut bytes: &[u8]) -> Result<Self, SystemError> {
        Ok(Self { source, tag, payload: Payload::copy_of(&mut bytes)? })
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

    pub(crate) fn status(&self) -> Status {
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
        match &self.payload {
            Payload::Small(blocks, len) => &bytemuck::bytes_of(blocks)[..usize::from(*len)],
            Payload::Large(bytes) => bytes,
            Payload::Lent(lease) => lease,
        }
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
    pub(super) tag: Tag,
    pub(super) len: usize,
}

impl Status {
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

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(16))]
pub(super) struct Block([u8; 16]);

pub(super) enum Payload {
    /// What fits one slot takes no allocation.
    Small([Block; 3], u8),
    Large(AlignedBytes),
    Lent(Lease),
}

impl Payload {
    #[inline]
    pub(super) fn copy_of(body: &mut (impl Body + ?Sized)) -> Result<Self, SystemError> {
        let (mut blocks, len) = (<[Block; 3]>::default(), body.len_bytes());
        if let Some(into) = bytemuck::bytes_of_mut(&mut blocks).get_mut(..len) {
            body.copy_to(into);
            return Ok(Self::Small(blocks, len as u8));
        }
        let mut bytes = AlignedBytes::default();
        body.copy_to(bytes.grow(len, len)?);
        Ok(Self::Large(bytes))
    }
}

/// A `Vec<u8>` that is aligned to 16.
#[derive(Default)]
pub(super) struct AlignedBytes {
    blocks: Vec<Block>,
    len: usize,
}

impl AlignedBytes {
    /// Appends `more` bytes, on the way to `total`. Memory follows the bytes that have come, and
    /// not the total, which is only a peer's word.
    pub(super) fn grow(&mut self, more: usize, total: usize) -> Result<&mut [u8], SystemError> {
        const HEAD_START: usize = 256 << 10;
        let blocks_for = |len: usize| len.div_ceil(size_of::<Block>());
        let (start, end) = (self.len, self.len + more);
        if blocks_for(end) > self.blocks.capacity() {
            let room = start.saturating_mul(2).max(HEAD_START).min(total).max(end);
            let reserved = self.blocks.try_reserve_exact(blocks_for(room) - self.blocks.len());
            reserved.map_err(|_| SystemError::out_of_memory("hold a message"))?;
        }
        self.blocks.resize(blocks_for(end), Block::default());
        self.len = end;
        Ok(&mut bytemuck::cast_slice_mut(&mut self.blocks)[start..end])
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.blocks)[..self.len]
    }
}
