//! One side of a collective call: the program's buffers, as the one slice that the transport takes.
#![allow(unsafe_code)]

use std::ops::Range;

use super::data::Data;
use super::staging::Staging;
use crate::error::{Result, with_room};

pub enum Side {
    /// This rank has no such buffer.
    Nothing,
    Whole(Data),
    /// One for each rank.
    Parts(Vec<Data>),
}

/// The bytes of a side. They are where the program has them, unless they had to be packed.
pub struct Lent {
    addresses: Range<usize>,
    /// Where each part lies among them.
    ranges: Vec<Range<usize>>,
    staging: Option<Staging>,
}

impl Side {
    pub fn parts(&self) -> &[Data] {
        match self {
            Self::Nothing => &[],
            Self::Whole(data) => std::slice::from_ref(data),
            Self::Parts(parts) => parts,
        }
    }

    /// Packs it if it has gaps, or lies among the bytes of `other`.
    #[inline(always)]
    pub fn lend(&self, other: Option<&Lent>) -> Result<Lent> {
        let is_apart = |Lent { addresses: ours, .. }: &Lent| {
            other.is_none_or(|it| ours.end <= it.addresses.start || it.addresses.end <= ours.start)
        };
        self.in_place().filter(is_apart).map_or_else(|| self.packed(), Ok)
    }

    #[inline(always)]
    fn in_place(&self) -> Option<Lent> {
        let (addresses, ranges) = match self {
            Self::Nothing => (addresses_of(&[]), Vec::new()),
            Self::Whole(data) => (addresses_of(data.bytes()?), Vec::new()),
            Self::Parts(parts) => span(parts)?,
        };
        Some(Lent { addresses, ranges, staging: None })
    }

    fn packed(&self) -> Result<Lent> {
        let len = self.parts().iter().fold(0usize, |len, part| len.saturating_add(part.len()));
        let mut bytes = with_room(len)?;
        let append = |part: &Data| {
            part.append_to(&mut bytes);
            bytes.len() - part.len()..bytes.len()
        };
        let (ranges, staging) = (self.parts().iter().map(append).collect(), Staging::from(bytes));
        Ok(Lent { addresses: addresses_of(staging.lend()), ranges, staging: Some(staging) })
    }
}

#[inline]
fn addresses_of(bytes: &[u8]) -> Range<usize> {
    let start = bytes.as_ptr().expose_provenance();
    start..start + bytes.len()
}

/// The addresses from the first part to the last, and each one's range in them, if none has gaps.
fn span(parts: &[Data]) -> Option<(Range<usize>, Vec<Range<usize>>)> {
    let each = parts.iter().map(|part| part.bytes().map(addresses_of));
    let mut ranges = each.collect::<Option<Vec<_>>>()?;
    let filled = ranges.iter().filter(|range| !range.is_empty()).cloned();
    let all = filled.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    let (all, mut end) = (all.unwrap_or(addresses_of(&[])), 0);
    for range in &mut ranges {
        let start = if Range::is_empty(range) { end } else { range.start - all.start };
        end = start + range.len();
        *range = start..end;
    }
    Some((all, ranges))
}

/// The slices last only as long as this does, which an operation keeps until it has ended.
impl Lent {
    #[inline]
    pub fn bytes(&self) -> &'static [u8] {
        let start = std::ptr::with_exposed_provenance(self.addresses.start);
        // SAFETY: they are the staging, or the program's. The transport leaves the holes between
        // the parts alone.
        unsafe { std::slice::from_raw_parts(start, self.addresses.len()) }
    }

    #[inline]
    pub fn bytes_mut(&self) -> &'static mut [u8] {
        let start = std::ptr::with_exposed_provenance_mut(self.addresses.start);
        // SAFETY: likewise, and `lend` has kept the call's other side apart from them.
        unsafe { std::slice::from_raw_parts_mut(start, self.addresses.len()) }
    }

    #[inline]
    pub fn ranges(&self) -> &'static [Range<usize>] {
        // SAFETY: the vector never changes, and its elements stay where they are when it moves.
        unsafe { &*std::ptr::from_ref(self.ranges.as_slice()) }
    }

    pub fn is_packed(&self) -> bool {
        self.staging.is_some()
    }

    /// Stores the results in the `parts` that it was lent from, unless they are there already.
    #[inline]
    pub fn unpack(&self, parts: &[Data]) {
        if let Some(staging) = &self.staging {
            parts.iter().zip(&self.ranges).for_each(|(part, at)| part.unpack(&staging[at.clone()]));
        }
    }
}
