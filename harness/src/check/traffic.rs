//! What each message must be. Sender and receiver work it out apart, so a message needs no room for
//! a number or a checksum, and can be empty.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use shmlink::Tag;
use shmlink::config::Settings;
use shmlink::layout::Slot;
use shmlink::route::reliable::Datagram;

use crate::seeded::hash;

/// The messages from one rank to another are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct MessageId {
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) number: u64,
}

/// How the lengths of messages are drawn.
#[derive(Clone, Debug)]
pub(crate) enum Lengths {
    /// Each order of magnitude in the range is as likely as any other.
    Spread(RangeInclusive<u64>),
    /// These in turn. There is at least one.
    Listed(Vec<u64>),
}

/// Every message of a run.
#[derive(Clone, Debug)]
pub(crate) struct Traffic {
    pub(crate) seed: u64,
    pub(crate) lengths: Lengths,
    /// How many tags there are.
    pub(crate) tags: u32,
}

/// The words of a message. No two are alike, so a piece in the wrong place is seen.
///
/// Its loops use no iterators, which would be most of the time of a run that is not optimised.
struct Words {
    key: u64,
    sum: u64,
}

impl Words {
    #[inline(always)]
    fn draw(&mut self) -> u64 {
        self.sum = self.sum.wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.sum ^ self.key
    }

    fn bytes(mut self) -> impl Iterator<Item = u8> {
        std::iter::repeat_with(move || self.draw().to_le_bytes()).flatten()
    }
}

impl Lengths {
    /// Every length in `range` at which the transport changes its way, and those on either side.
    pub(crate) fn around_thresholds(range: &RangeInclusive<u64>, settings: &Settings) -> Self {
        let in_slots = (0..8).map(|further| (Slot::FIRST_LEN + further * Slot::FURTHER_LEN) as u64);
        let [eager, max] = [settings.eager_limit, settings.max_frag_size].map(u64::from);
        let wrapping = if settings.reliable { Datagram::OVERHEAD as u64 } else { 0 };
        let in_frames = in_slots.chain([eager]).map(|len| len - wrapping);
        let in_parts = (1..=3).map(|parts| parts * (max - wrapping));
        let powers_of_two = (0..48).map(|power| 1 << power);
        let limits =
            [*range.start(), *range.end(), settings.max_unmatched - 256, settings.single_copy_min];
        let thresholds = in_frames.chain(in_parts).chain(powers_of_two).chain(limits);
        let mut lengths: Vec<_> = thresholds
            .flat_map(|len| [len.saturating_sub(1), len, len + 1])
            .filter(|len| range.contains(len))
            .collect();
        lengths.sort_by_key(|&len| hash(&[len]));
        lengths.dedup();
        Self::Listed(lengths)
    }
}

impl Traffic {
    fn key(&self, MessageId { from, to, number }: MessageId) -> u64 {
        hash(&[self.seed, u64::from(from) << 32 | u64::from(to), number])
    }

    pub(crate) fn tag(&self, id: MessageId) -> Tag {
        // 0, then the largest tags, which a transport might be tempted to reserve.
        Tag(((self.key(id) % u64::from(self.tags)) as u32).wrapping_neg())
    }

    pub(crate) fn len(&self, id: MessageId) -> usize {
        let len = match &self.lengths {
            Lengths::Spread(range) => {
                let (span, draw) = (range.end() - range.start(), hash(&[self.key(id)]));
                let bits = (draw >> 48) % u64::from(2 + u64::BITS - span.leading_zeros());
                range.start() + draw % (span.min(1 << bits) + 1)
            }
            Lengths::Listed(lengths) => {
                let first = self.key(MessageId { number: 0, ..id }) >> 1;
                lengths[((first + id.number) % lengths.len() as u64) as usize]
            }
        };
        len as usize
    }

    fn words(&self, id: MessageId) -> Words {
        Words { key: self.key(id), sum: 0 }
    }

    /// Writes a message. `bytes` has its length.
    pub(crate) fn fill(&self, id: MessageId, bytes: &mut [u8]) {
        let mut words = self.words(id);
        let (mut whole, rest) = bytes.as_chunks_mut();
        while let [chunk, further @ ..] = whole {
            (*chunk, whole) = (words.draw().to_le_bytes(), further);
        }
        rest.iter_mut().zip(words.bytes()).for_each(|(byte, right)| *byte = right);
    }

    /// Whether `bytes` are the message.
    pub(crate) fn is(&self, id: MessageId, tag: Tag, bytes: &[u8]) -> bool {
        let mut words = self.words(id);
        let ((mut whole, rest), mut wrong_bits) = (bytes.as_chunks(), 0);
        while let [chunk, further @ ..] = whole {
            wrong_bits |= u64::from_le_bytes(*chunk) ^ words.draw();
            whole = further;
        }
        (tag, bytes.len()) == (self.tag(id), self.len(id))
            && wrong_bits == 0
            && rest.iter().zip(words.bytes()).all(|(&byte, right)| byte == right)
    }

    /// Where `bytes` differ from the message: the offset, what is there, and what should be.
    pub(crate) fn differences(
        &self,
        id: MessageId,
        bytes: &[u8],
    ) -> impl Iterator<Item = (usize, u8, u8)> {
        let pairs = bytes.iter().zip(self.words(id).bytes()).enumerate();
        pairs.map(|(at, (&is, right))| (at, is, right)).filter(|(_, is, right)| is != right)
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "message {} from rank {} to rank {}", self.number, self.from, self.to)
    }
}
