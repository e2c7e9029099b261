//! The *ring* in which a member of a communicator posts the short data of collective calls, and the
//! frames that go with those calls.
//!
//! ```text
//!        0            64       128     384     512                8,704
//! ring   | generation | cursor | marks | unused | 2 × 64 cells    | 256 KiB of data |
//!
//!        0       4           20    24                           64
//! cell   | stamp | signature | len | the data, or its offset    |
//! ```
//!
//! A call has a cell for each of its two rounds, and a mark. All three follow from its position.

use super::{Reader, Writer};

/// The shape of a ring.
#[derive(Debug)]
pub enum RingLayout {}

impl RingLayout {
    /// So many calls have cells and marks at once.
    pub const CALLS: u32 = 64;
    /// Grows when the ring's communicator is freed.
    pub const GENERATION_AT: usize = 0;
    /// The position of the first call that the ring's owner has not finished.
    pub const CURSOR_AT: usize = 64;
    /// Where a cell's [`Opening`] lies in it, without the upper half of the length.
    pub const OPENING_AT: usize = 4;
    /// The length of that.
    pub const OPENING_LEN: usize = 20;
    /// Where a cell's data lies in it.
    pub const INLINE_AT: usize = Self::OPENING_AT + Self::OPENING_LEN;
    /// Longer data lies behind the cells.
    pub const INLINE_LEN: usize = Self::CELL_LEN - Self::INLINE_AT;
    /// Where that starts.
    pub const DATA_AT: usize = Self::CELLS_AT + 2 * Self::CALLS as usize * Self::CELL_LEN;
    /// How much of it there is.
    pub const DATA_LEN: usize = 256 << 10;
    /// The longest post.
    pub const MAX_POST_BYTES: usize = Self::DATA_LEN / 4;
    /// The length of a ring.
    pub const LEN: usize = Self::DATA_AT + Self::DATA_LEN;

    const MARKS_AT: usize = 128;
    const CELLS_AT: usize = 512;
    const CELL_LEN: usize = 64;

    /// Where the cell of a call's first or second round lies.
    #[inline(always)]
    pub fn cell_at(position: u32, is_second: bool) -> usize {
        let index = u32::from(is_second) * Self::CALLS + position % Self::CALLS;
        Self::CELLS_AT + index as usize * Self::CELL_LEN
    }

    /// Where a call's mark lies.
    #[inline(always)]
    pub fn mark_at(position: u32) -> usize {
        Self::MARKS_AT + (position % Self::CALLS) as usize * 4
    }
}

/// What comes ahead of any data of a collective call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening {
    /// What the members must agree on.
    pub signature: [u64; 2],
    /// The length of the data.
    pub len: u64,
}

impl Opening {
    /// Three 64-bit entries.
    pub const LEN: usize = 24;

    /// Its bytes.
    #[inline(always)]
    pub fn encode(self) -> [u8; Self::LEN] {
        bytemuck::cast([self.signature[0], self.signature[1], self.len].map(u64::to_le))
    }

    /// The inverse of [`encode`](Self::encode).
    #[inline(always)]
    pub fn decode(bytes: [u8; Self::LEN]) -> Self {
        let [call, whole, len] = bytemuck::cast::<_, [u64; 3]>(bytes).map(u64::from_le);
        Self { signature: [call, whole], len }
    }
}

/// One member's entry in the table with which a post of parts that vary starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartEntry {
    /// Where its part lies in the post, unless that follows in a transfer.
    pub offset: u32,
    /// The length of the part, or `u32::MAX` for any greater one.
    pub len: u32,
}

impl PartEntry {
    /// Two words.
    pub const LEN: usize = 8;

    /// The length of a table for so many members. The parts behind it are aligned for any number.
    pub fn table_len(members: u32) -> usize {
        (members as usize * Self::LEN).next_multiple_of(16)
    }

    /// Its bytes.
    #[inline]
    pub fn encode(self) -> [u8; Self::LEN] {
        bytemuck::cast([self.offset, self.len].map(u32::to_le))
    }

    /// The inverse of [`encode`](Self::encode).
    #[inline]
    pub fn decode(bytes: [u8; Self::LEN]) -> Self {
        let [offset, len] = bytemuck::cast::<_, [u32; 2]>(bytes).map(u32::from_le);
        Self { offset, len }
    }
}

/// What a member tells a neighbour of its ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingNews {
    /// Where the ring lies in its pool.
    pub offset: u64,
    /// The ring's generation.
    pub generation: u32,
    /// How far the two have got.
    pub stage: RingStage,
}

/// The steps by which two neighbours turn from frames to their rings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RingStage {
    /// The sender has a ring.
    Offered,
    /// It has mapped the receiver's too.
    Mapped,
    /// Both have, and it posts in its ring from the position in the frame's tag on.
    Posting,
}

impl RingNews {
    /// A 64-bit entry and two words.
    pub const LEN: usize = 16;

    /// Its bytes.
    pub fn encode(self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        Writer::new(&mut bytes).wide(self.offset).word(self.generation).word(self.stage as u32);
        bytes
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        const STAGES: [RingStage; 3] = [RingStage::Offered, RingStage::Mapped, RingStage::Posting];
        let mut from = Reader(bytes);
        let (offset, generation) = (from.wide()?, from.word()?);
        Some(Self { offset, generation, stage: *STAGES.get(from.word()? as usize)? })
    }
}
