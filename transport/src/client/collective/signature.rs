//! What the members of a collective call must agree on. It comes ahead of any data.

use super::position::Position;
use crate::Error;
use crate::layout::Opening;

macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($variant:ident: $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $type { $($variant,)* }

        impl $type {
            /// By the numbers of the variants, which are part of the wire format.
            pub(crate) const NAMES: &[&str] = &[$($name,)*];
        }
    };
}

named!(CallKind {
    Refused: "a call whose arguments are wrong",
    Barrier: "Collective::barrier",
    Broadcast: "broadcast",
    AllReduce: "all_reduce",
    Reduce: "reduce",
    Scan: "scan",
    ExclusiveScan: "exclusive_scan",
    ReduceScatter: "reduce_scatter",
    Gather: "gather",
    Scatter: "scatter",
    AllGather: "all_gather",
    AllToAll: "all_to_all",
    LastingBarrier: "a barrier",
    Agreement: "agree or shrink",
});

named!(
    /// The library's own call that this one is part of.
    Purpose {
        None: "",
        BroadcastBytes: "broadcast of a Vec",
        AllGatherBytes: "all_gather of bytes",
        Duplicate: "duplicate",
        Restrict: "restrict",
        Split: "split",
        Allocate: "an allocation",
        Spawn: "spawn",
    }
);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Signature {
    /// From the lowest byte up: the kind, the purpose, whether the parts vary, the type, and the root.
    call: u64,
    len: u64,
}

impl From<Opening> for Signature {
    fn from(Opening { signature: [call, len], .. }: Opening) -> Self {
        Self { call, len }
    }
}

impl Signature {
    /// That of a member whose own arguments are wrong. If every member's are, no harm is done.
    pub(crate) const REFUSED: Self = Self { call: CallKind::Refused as u64, len: 0 };
    pub(super) const AGREEMENT: Self = Self { call: CallKind::Agreement as u64, len: 0 };

    /// A type on the wire: its size, and 16 more if it is signed, or 32 more if it is a float.
    pub(crate) const fn type_number((name, size): (&str, usize)) -> u8 {
        match name.as_bytes() {
            [b'i', ..] => 16 + size as u8,
            [b'f', ..] => 32 + size as u8,
            _ => size as u8,
        }
    }

    pub(crate) fn new(
        (kind, purpose, is_varying): (CallKind, Purpose, bool),
        (type_number, root): (u8, u32),
        len: u64,
    ) -> Self {
        let what = [kind as u8, purpose as u8, is_varying.into(), type_number];
        Self { call: u64::from(root) << 32 | u64::from(u32::from_le_bytes(what)), len }
    }

    /// Whether it is that of the barrier which outlasts the failures of other calls.
    #[inline(always)]
    pub(super) fn is_barrier(self) -> bool {
        self.call as u8 == CallKind::LastingBarrier as u8
    }

    #[inline(always)]
    pub(super) fn words(self) -> [u64; 2] {
        [self.call, self.len]
    }

    #[inline(always)]
    pub(super) fn opening(self, len: usize) -> Opening {
        Opening { signature: self.words(), len: len as u64 }
    }

    /// Says how the signature of `partner` differs from this one, which is that of `rank`.
    #[cold]
    pub(super) fn mismatch(self, (rank, partner): (u32, u32), theirs: Self) -> Error {
        let mut both = [(rank, self), (partner, theirs)];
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
                format!("are in different collective calls: ranks {rank} and {partner}")
            });
        Error::InvalidArgument(format!("the members {why}"))
    }

    #[cold]
    pub(super) fn unequal_parts((rank, partner): (u32, u32), (due, sent): (u64, u64)) -> Error {
        // No post can name a longer part.
        let text = |len| format!("{}{len}", if len == u32::MAX.into() { "at least " } else { "" });
        let [due, sent]: [String; 2] = [due, sent].map(text);
        Error::InvalidArgument(format!(
            "the members disagree on the length: rank {partner} sends {sent} bytes, and rank {rank} expects {due}"
        ))
    }

    #[cold]
    pub(super) fn earlier_mismatch((rank, partner): (u32, u32)) -> Error {
        Error::InvalidArgument(format!(
            "the members were in different collective calls: rank {partner} has disagreed on the kind, \
             the root, the type or the length of a call that rank {rank} has left"
        ))
    }

    fn lookup(self, byte: usize, names: &[&'static str]) -> &'static str {
        names
            .get(usize::from(self.call.to_le_bytes()[byte]))
            .copied()
            .unwrap_or("something unknown")
    }

    fn name(self) -> String {
        match self.lookup(1, Purpose::NAMES) {
            "" => [self.lookup(2, &["", "a varying "]), self.lookup(0, CallKind::NAMES)].concat(),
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

/// The signatures of a member's latest calls, each at its position modulo a power of two.
#[derive(Default)]
pub(super) struct History {
    slots: Vec<Signature>,
    /// How many of them are filled.
    len: usize,
}

impl History {
    /// It keeps so many calls that have ended, which is more than a partner can be behind.
    const ENDED: usize = 224;

    /// Adds the next call, before which so many are `unfinished`.
    #[inline(always)]
    pub(super) fn push(&mut self, position: Position, signature: Signature, unfinished: u32) {
        if self.len < self.slots.len() || self.len <= Self::ENDED + unfinished as usize {
            self.lengthen();
        }
        let slot = position.0 as usize & (self.slots.len() - 1);
        self.slots[slot] = signature;
    }

    #[inline(never)]
    fn lengthen(&mut self) {
        // In two copies, each call is also where a modulus of twice the size puts it.
        match self.slots.len() {
            0 => self.slots.resize(4, Signature::default()),
            len if len == self.len => self.slots.extend_from_within(..),
            _ => {}
        }
        self.len += 1;
    }

    /// That of the call at `position`, which is the latest if its `age` is 1.
    pub(super) fn get(&self, position: Position, age: u32) -> Option<Signature> {
        let is_kept = (1..=self.len).contains(&(age as usize));
        is_kept.then(|| self.at(position))
    }

    /// The same for one that is sure to be kept.
    #[inline(always)]
    pub(super) fn at(&self, position: Position) -> Signature {
        self.slots[position.0 as usize & (self.slots.len() - 1)]
    }
}
