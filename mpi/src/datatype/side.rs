//! One side of a collective call: the program's buffers, as the one run of bytes that the transport takes.
#![allow(unsafe_code)]

use std::ops::Range;

use shmlink::Gapped;

use super::data::Data;
use super::staging::Staging;
use crate::error::{Result, error, with_room};

pub enum Side {
    /// This rank has no such buffer.
    Nothing,
    Whole(Data),
    /// One for each rank.
    Parts(Vec<Data>),
}

/// The bytes of a side, for the transport.
pub struct Lent {
    /// Empty if they have gaps.
    addresses: Range<usize>,
    /// Where each part lies among them.
    ranges: Vec<Range<usize>>,
    gapped: Option<Box<Joined>>,
    _copy: Option<Staging>,
}

/// Parts that count as one run of bytes, each with its end in that.
struct Joined(Vec<(usize, Data)>);

impl Joined {
    /// Each part that has any of `len` bytes from `offset` on, where they start in it, and which they are.
    fn shares(
        &self,
        offset: usize,
        len: usize,
    ) -> impl Iterator<Item = (&Data, usize, Range<usize>)> {
        let parts = self.0[self.0.partition_point(|part| part.0 <= offset)..].iter();
        parts.map_while(move |(end, part)| {
            let (start, from) = (end - part.len(), offset.max(end - part.len()));
            (start < offset + len)
                .then(|| (part, from - start, from - offset..len.min(end - offset)))
        })
    }
}

impl Gapped for Joined {
    fn len(&self) -> usize {
        self.0.last().map_or(0, |part| part.0)
    }

    fn read(&self, offset: usize, into: &mut [u8]) {
        self.shares(offset, into.len())
            .for_each(|(part, at, share)| part.pack_at(at, &mut into[share]));
    }

    fn write(&self, offset: usize, from: &[u8]) {
        self.shares(offset, from.len())
            .for_each(|(part, at, share)| part.unpack_at(at, &from[share]));
    }
}

impl Side {
    pub fn parts(&self) -> &[Data] {
        match self {
            Self::Nothing => &[],
            Self::Whole(data) => std::slice::from_ref(data),
            Self::Parts(parts) => parts,
        }
    }

    /// Copies it only if it lies among the bytes of `other`.
    pub fn lend(&self, other: Option<&Lent>) -> Result<Lent> {
        match self.in_place() {
            Some(lent) if other.is_none_or(|other| lent.is_apart_from(other)) => Ok(lent),
            contiguous => self.joined(contiguous.is_some()),
        }
    }

    fn in_place(&self) -> Option<Lent> {
        let (addresses, ranges) = match self {
            Self::Nothing => (addresses_of(&[]), Vec::new()),
            Self::Whole(data) => (addresses_of(data.bytes()?), Vec::new()),
            Self::Parts(parts) => span(parts)?,
        };
        Some(Lent { addresses, ranges, gapped: None, _copy: None })
    }

    fn joined(&self, is_copied: bool) -> Result<Lent> {
        let (mut ranges, mut end) = (Vec::new(), 0usize);
        for part in self.parts() {
            let next = end.checked_add(part.len());
            let next =
                next.ok_or_else(|| error!(ERR_COUNT, "the parts exceed the address space"))?;
            ranges.push(std::mem::replace(&mut end, next)..next);
        }
        if !is_copied {
            let joined =
                Joined(ranges.iter().map(|it| it.end).zip(self.parts().to_vec()).collect());
            return Ok(Lent {
                addresses: addresses_of(&[]),
                ranges,
                gapped: Some(joined.into()),
                _copy: None,
            });
        }
        let mut bytes = with_room(end)?;
        self.parts().iter().for_each(|part| part.append_to(&mut bytes));
        let copy = Staging::from(bytes);
        Ok(Lent { addresses: addresses_of(copy.lend()), ranges, gapped: None, _copy: Some(copy) })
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
    fn is_apart_from(&self, Self { addresses: theirs, .. }: &Self) -> bool {
        self.addresses.end <= theirs.start || theirs.end <= self.addresses.start
    }

    #[inline]
    pub fn bytes(&self) -> &'static [u8] {
        let start = std::ptr::with_exposed_provenance(self.addresses.start);
        // SAFETY: they are the copy, or the program's. The transport leaves the holes between
        // the parts alone.
        unsafe { std::slice::from_raw_parts(start, self.addresses.len()) }
    }

    #[inline]
    pub fn bytes_mut(&self) -> &'static mut [u8] {
        let start = std::ptr::with_exposed_provenance_mut(self.addresses.start);
        // SAFETY: likewise, and the call's other side is kept apart from them.
        unsafe { std::slice::from_raw_parts_mut(start, self.addresses.len()) }
    }

    #[inline]
    pub fn ranges(&self) -> &'static [Range<usize>] {
        // SAFETY: the vector never changes, and its elements stay where they are when it moves.
        unsafe { &*std::ptr::from_ref(self.ranges.as_slice()) }
    }

    #[inline]
    pub fn gapped(&self) -> Option<&'static dyn Gapped> {
        // SAFETY: the box never changes, and its contents stay where they are when it moves.
        self.gapped.as_deref().map(|joined| unsafe { &*std::ptr::from_ref(joined) } as _)
    }
}
