//! The bodies of the frames of a single copy.

use super::{Reader, Writer};

/// Where a message lies in its sender's private memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Show {
    /// Its first byte.
    pub address: u64,
    /// The offset from which the sender offers to do the copying. The length means no offer.
    pub split: u64,
}

impl Show {
    /// Two 64-bit entries.
    pub const LEN: usize = 16;

    /// Shares a message out evenly. Where it is long enough to matter, the two ends get whole pages.
    pub fn split(len: usize) -> usize {
        const PAGE: usize = 4096;
        if len < 2 * PAGE { len.div_ceil(2) } else { (len / 2).next_multiple_of(PAGE) }
    }

    /// The body as it lies in a slot.
    pub fn encode(self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        Writer::new(&mut bytes).wide(self.address).wide(self.split);
        bytes
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(bytes: [u8; Self::LEN]) -> Option<Self> {
        let mut reader = Reader(&bytes);
        Some(Self { address: reader.wide()?, split: reader.wide()? })
    }
}

/// What became of a receiver's share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// It has been read.
    Done = 0,
    /// Send this message in parts.
    Declined = 1,
    /// Send every message in parts.
    Never = 2,
}

impl Reading {
    /// `None` for a value that is none of these.
    pub fn decode(value: u64) -> Option<Self> {
        [Self::Done, Self::Declined, Self::Never].into_iter().find(|&r| r as u64 == value)
    }
}
