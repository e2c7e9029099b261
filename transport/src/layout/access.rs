//! One-sided access as frames, for a peer whose memory is not mapped.
//!
//! The header's context is the allocation's number, and its tag the operation. The body is 64-bit
//! entries, and for a put the cells after them, little-endian.
//!
//! | tag | operation | entries | answer |
//! | --- | --- | --- | --- |
//! | 0 | put | index | none |
//! | 1 | get | index, count | the cells |
//! | 2 | add | index, step | the cell as it was |
//! | 3 | swap | index, new | the cell as it was |
//! | 4 | compare and swap | index, expected, new | the cell as it was |
//! | 5 | quiet | none | one byte |

use super::{Reader, pack};
use crate::platform::Update;

/// What a rank asks of the owner of an allocation. Each starts with the index of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RmaRequest<'a> {
    /// Store these cells.
    Put(usize, &'a [u8]),
    /// Answer with so many cells.
    Get(usize, usize),
    /// Change one cell.
    Update(usize, Update),
    /// Answer, which shows that all earlier requests are done.
    Quiet,
}

impl<'a> RmaRequest<'a> {
    /// Where a put's cells start.
    pub const CELLS_AT: usize = 8;
    /// The longest answer that a get may ask for.
    pub const MAX_ANSWER_BYTES: usize = 256 << 10;

    /// The frame's tag and body.
    pub fn encode(self) -> (u32, Vec<u8>) {
        let (tag, entries, cells): (_, &[u64], &[u8]) = match self {
            Self::Put(index, cells) => (0, &[index as u64], cells),
            Self::Get(index, count) => (1, &[index as u64, count as u64], &[]),
            Self::Update(index, Update::Add(step)) => (2, &[index as u64, step], &[]),
            Self::Update(index, Update::Swap(new)) => (3, &[index as u64, new], &[]),
            Self::Update(index, Update::CompareSwap { expected, new }) => {
                (4, &[index as u64, expected, new], &[])
            }
            Self::Quiet => (5, &[], &[]),
        };
        let mut body: Vec<u8> = entries.iter().flat_map(|&entry| pack(entry)).collect();
        body.extend_from_slice(cells);
        (tag, body)
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(tag: u32, body: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(body);
        Some(match tag {
            0 => Self::Put(reader.wide()?, reader.0),
            1 => Self::Get(reader.wide()?, reader.wide()?),
            2 => Self::Update(reader.wide()?, Update::Add(reader.wide()?)),
            3 => Self::Update(reader.wide()?, Update::Swap(reader.wide()?)),
            4 => {
                let (index, expected, new) = (reader.wide()?, reader.wide()?, reader.wide()?);
                Self::Update(index, Update::CompareSwap { expected, new })
            }
            5 => Self::Quiet,
            _ => return None,
        })
    }
}
