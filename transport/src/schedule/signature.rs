//! What the members of a call must agree on. It opens each exchange, ahead of any data.

use super::call::{Call, Kind, Purpose};
use crate::Error;

/// A type on the wire: its size, and 16 more if it is signed, or 32 more if it is a float.
pub(super) const fn type_number((name, size): (&str, usize)) -> u8 {
    match name.as_bytes() {
        [b'i', ..] => 16 + size as u8,
        [b'f', ..] => 32 + size as u8,
        _ => size as u8,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Signature {
    /// From the lowest byte up: the kind, the purpose, whether the parts vary, the type, and the root.
    call: u64,
    len: u64,
}

impl Signature {
    /// With the length of the data that follows.
    pub(super) const LEN: usize = 24;
    /// That of a member whose own arguments are wrong. If every member's are, no harm is done.
    pub(super) const REFUSED: Self = Self { call: Kind::Refused as u64, len: 0 };

    #[inline]
    pub(super) fn of(call: &Call<'_>, len: u64) -> Self {
        let what =
            [call.kind as u8, call.purpose as u8, call.varying.is_some().into(), call.lane.0];
        Self { call: u64::from(call.root) << 32 | u64::from(u32::from_le_bytes(what)), len }
    }

    #[inline]
    pub(super) fn encode(self, follows: usize) -> [u64; 3] {
        [self.call, self.len, follows as u64].map(u64::to_le)
    }

    /// Whether `words` are its [encoding](Self::encode). They have just been stored, and a wider load
    /// would have to wait for that.
    #[inline]
    pub(super) fn is_in(self, words: [u64; 3], follows: usize) -> bool {
        let ours = self.encode(follows);
        (words[0] ^ ours[0]) | (words[1] ^ ours[1]) | (words[2] ^ ours[2]) == 0
    }

    /// Says what is wrong with the `words` that `partner` has sent, where `expected` bytes are due.
    #[cold]
    pub(super) fn mismatch(
        self,
        (rank, partner): (u32, u32),
        words: [u64; 3],
        expected: usize,
    ) -> Error {
        let [call, len, follows] = words.map(u64::from_le);
        let mut both = [(rank, self), (partner, Self { call, len })];
        both.sort_by_key(|&(rank, _)| rank);
        let differ = |what: &str, show: fn(Self) -> String| {
            let [(low, one), (high, other)] = both.map(|(rank, it)| (rank, show(it)));
            (one != other)
                .then(|| format!("{what}: rank {low} has {one}, and rank {high} has {other}"))
        };
        let why = differ("are in different collective calls", Self::name)
            .or_else(|| differ("name different roots", |it| format!("root {}", it.call >> 32)))
            .or_else(|| differ("disagree on the type", Self::type_name))
            .or_else(|| differ("disagree on the length", Self::length))
            .unwrap_or_else(|| {
                format!("disagree on the length: rank {partner} sends {follows} bytes, and rank {rank} expects {expected}")
            });
        Error::InvalidArgument(format!("the members {why}"))
    }

    fn lookup(self, byte: usize, names: &[&'static str]) -> &'static str {
        names
            .get(usize::from(self.call.to_le_bytes()[byte]))
            .copied()
            .unwrap_or("something unknown")
    }

    fn name(self) -> String {
        match self.lookup(1, Purpose::NAMES) {
            "" => [self.lookup(2, &["", "a varying "]), self.lookup(0, Kind::NAMES)].concat(),
            purpose => purpose.to_owned(),
        }
    }

    fn type_name(self) -> String {
        let number = usize::from(self.call.to_le_bytes()[3]);
        format!("{}{}", ["u", "i", "f"].get(number / 16).unwrap_or(&"?"), number % 16 * 8)
    }

    fn length(self) -> String {
        match self.call.to_le_bytes()[2] {
            0 => format!("{} bytes", self.len),
            _ => format!("ranges with the digest {:x}", self.len),
        }
    }
}
