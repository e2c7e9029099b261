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
//! | 6 | bump | index, step | none |
//! | 7, 8, 9 | [bytes](ByteRequest) | operator, count, and so many pairs of offset and length | see [`Reply`] |

use super::{Reader, pack};
use crate::platform::Update;

/// What a rank asks of the owner of an allocation. A first field is the index of a cell.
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
    /// Add to one cell, and give no answer.
    Bump(usize, u64),
    /// Access memory that has no cells.
    Bytes(ByteRequest<'a>),
}

/// Consecutive bytes of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Where they start.
    pub offset: usize,
    /// How many they are.
    pub len: usize,
}

/// The answer to a [`ByteRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// There is none, so the origin must know that the window has the runs.
    None = 7,
    /// One byte, which is 1 if the window lacks a run, and has then not been touched.
    Status = 8,
    /// The bytes of the runs as they were, and then the status.
    Bytes = 9,
}

/// A put, a get or an accumulate on some runs of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteRequest<'a> {
    /// The code of an accumulate's operator, or [`COPY`](Self::COPY).
    pub operator: u64,
    /// What the origin waits for.
    pub reply: Reply,
    runs: &'a [u8],
    /// Packed.
    pub operand: &'a [u8],
}

impl<'a> ByteRequest<'a> {
    /// In place of an operator: a get if the reply has the bytes, and otherwise a put.
    pub const COPY: u64 = 0;
    /// Where the runs start.
    pub const RUNS_AT: usize = 16;
    /// What each takes.
    pub const RUN_BYTES: usize = 16;

    /// The frame's tag and body, for `runs` that count from `start`.
    pub fn encode(
        (operator, reply): (u64, Reply),
        (start, runs): (usize, &[Run]),
        operand: &[u8],
    ) -> (u32, Vec<u8>) {
        let mut body =
            Vec::with_capacity(Self::RUNS_AT + Self::RUN_BYTES * runs.len() + operand.len());
        let pairs = runs.iter().map(|run| [start.wrapping_add(run.offset) as u64, run.len as u64]);
        for entry in [[operator, runs.len() as u64]].into_iter().chain(pairs).flatten() {
            body.extend_from_slice(&pack(entry));
        }
        body.extend_from_slice(operand);
        (reply as u32, body)
    }

    fn decode(reply: Reply, mut reader: Reader<'a>) -> Option<Self> {
        let (operator, count): (u64, usize) = (reader.wide()?, reader.wide()?);
        let (runs, operand) = reader.0.split_at_checked(count.checked_mul(Self::RUN_BYTES)?)?;
        Some(Self { operator, reply, runs, operand })
    }

    /// `None` if one is too wide for this process.
    pub fn runs(&self) -> Option<Vec<Run>> {
        let run = |mut pair: Reader<'_>| Some(Run { offset: pair.wide()?, len: pair.wide()? });
        self.runs.chunks(Self::RUN_BYTES).map(Reader).map(run).collect()
    }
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
            Self::Bump(index, step) => (6, &[index as u64, step], &[]),
            Self::Bytes(ByteRequest { operator, reply, runs, operand }) => {
                let count = (runs.len() / ByteRequest::RUN_BYTES) as u64;
                (reply as u32, &[operator, count], &[runs, operand].concat())
            }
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
            6 => Self::Bump(reader.wide()?, reader.wide()?),
            7 => Self::Bytes(ByteRequest::decode(Reply::None, reader)?),
            8 => Self::Bytes(ByteRequest::decode(Reply::Status, reader)?),
            9 => Self::Bytes(ByteRequest::decode(Reply::Bytes, reader)?),
            _ => return None,
        })
    }
}
