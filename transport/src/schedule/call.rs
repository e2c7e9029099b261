//! What one member asks of a collective call, in bytes, and whether that makes sense.

use std::ops::Range;

use super::step::{Area, Span};
pub(super) use crate::client::CallKind as Kind;
use crate::client::{Purpose, Signature};
use crate::engine::Gapped;
use crate::{Error, Rank};

const MAX_RECORD_BYTES: usize = 256 << 20;

type Ranges<'a> = &'a [Range<usize>];

pub(crate) struct Call<'a> {
    pub(super) kind: Kind,
    pub(crate) purpose: Purpose,
    pub(super) root: u32,
    /// The type of its numbers, and their size.
    pub(super) lane: (u8, usize),
    /// The bytes of a value, by which ranges count, and of what an operator needs whole.
    pub(super) value: usize,
    pub(super) record: usize,
    /// `None` if the call is in place.
    pub(super) input: Option<&'a [u8]>,
    pub(super) output: &'a mut [u8],
    /// In place of the input and of the output, which are then empty.
    pub(super) gapped: [Option<&'a dyn Gapped>; 2],
    /// Where each member's part lies in the input and in the output, unless the parts are equal.
    pub(super) varying: Option<(Ranges<'a>, Ranges<'a>)>,
}

// A shared reference gives no access to the bytes with gaps.
impl std::panic::RefUnwindSafe for Call<'_> {}

/// All that a member's schedule in a communicator depends on, but for its [ranges](Call::ranges).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    /// Its kind, purpose, type and root, and whether it is in place and varies.
    call: u64,
    lengths: (usize, usize, usize, usize),
}

/// A buffer that has a part for each member.
#[derive(Clone, Copy)]
pub(super) struct Parts<'a> {
    pub(super) whole: Span,
    ranges: Option<Ranges<'a>>,
    /// The bytes of a part, or with `ranges` of a value.
    stride: usize,
}

impl Parts<'_> {
    #[inline]
    pub(super) fn of(self, rank: u32) -> Span {
        let rank = rank as usize;
        let range = self.ranges.map_or(rank..rank + 1, |ranges| ranges[rank].clone());
        self.whole.part(range.start * self.stride..range.end * self.stride)
    }
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub(super) fn shape(&self) -> Shape {
        let forms = u8::from(self.input.is_some()) | u8::from(self.varying.is_some()) << 1;
        let call = u32::from_le_bytes([self.kind as u8, self.purpose as u8, self.lane.0, forms]);
        let lengths = (self.value, self.record, self.input().len, self.output().len);
        Shape { call: u64::from(call) << 32 | u64::from(self.root), lengths }
    }

    /// Those of its input and of its output.
    #[inline(always)]
    pub(super) fn ranges(&self) -> Option<[Ranges<'a>; 2]> {
        self.varying.map(Into::into)
    }

    #[inline]
    pub(super) fn output(&self) -> Span {
        Span {
            area: Area::Output,
            start: 0,
            len: self.gapped[1].map_or(self.output.len(), Gapped::len),
        }
    }

    #[inline]
    pub(super) fn input(&self) -> Span {
        self.input.map_or(self.output(), |all| Span {
            area: Area::Input,
            start: 0,
            len: self.gapped[0].map_or(all.len(), Gapped::len),
        })
    }

    #[inline]
    pub(super) fn sent(&self, size: u32) -> Parts<'a> {
        self.parts(self.input(), self.varying.map(|both| both.0), size)
    }

    #[inline]
    pub(super) fn received(&self, size: u32) -> Parts<'a> {
        self.parts(self.output(), self.varying.map(|both| both.1), size)
    }

    #[inline]
    fn parts(&self, whole: Span, ranges: Option<Ranges<'a>>, size: u32) -> Parts<'a> {
        let stride = if ranges.is_some() { self.value } else { whole.len / size as usize };
        Parts { whole, ranges, stride }
    }

    pub(super) fn signature(&self, len: u64) -> Signature {
        Signature::new(
            (self.kind, self.purpose, self.varying.is_some()),
            (self.lane.0, self.root),
            len,
        )
    }

    /// Checks the arguments, and gives the length that every member must have. That of parts which
    /// vary is a digest, or 0 where only the two ends of each part know it.
    #[inline]
    pub(super) fn check(&self, seat: (u32, u32)) -> Result<u64, Error> {
        let ((rank, size), input, output) = (seat, self.input(), self.output());
        if self.root >= size {
            return Err(Error::NoSuchRank { rank: Rank(self.root), size });
        }
        if self.record != self.value || self.value == 0 {
            self.check_records(input.len)?;
        }
        let (is_root, is_even) = (rank == self.root, self.varying.is_none());
        let known_to_all = |len: usize| if is_even { len as u64 } else { 0 };
        match self.kind {
            Kind::Gather if !is_root => Ok(known_to_all(input.len)),
            Kind::Scatter if !is_root => Ok(known_to_all(output.len)),
            Kind::Gather => self.check_parts(self.received(size), input, seat).map(known_to_all),
            Kind::Scatter => self.check_parts(self.sent(size), output, seat).map(known_to_all),
            Kind::AllGather => {
                let own = self.check_parts(self.received(size), input, seat)?;
                Ok(self.varying.map_or(own as u64, |(_, ranges)| digest(ranges, 0)))
            }
            Kind::ReduceScatter => {
                let own = self.check_parts(self.sent(size), output, seat)?;
                Ok(self.varying.map_or(own as u64, |(ranges, _)| digest(ranges, input.len)))
            }
            Kind::AllToAll => {
                let (sent, received) = (self.sent(size), self.received(size));
                self.check_ranges(sent, size)?;
                self.check_parts(received, sent.of(rank), seat).map(known_to_all)
            }
            _ if !is_even => Err(self.wrong(format_args!("has no parts that could vary"))),
            Kind::Reduce if !is_root => Ok(input.len as u64),
            Kind::ExclusiveScan if rank == 0 => Ok(input.len as u64),
            _ => self.check_equal(input, output).map(|()| input.len as u64),
        }
    }

    #[cold]
    fn check_records(&self, len: usize) -> Result<(), Error> {
        match self.record {
            1..=MAX_RECORD_BYTES if len.is_multiple_of(self.record) => Ok(()),
            1..=MAX_RECORD_BYTES => Err(self.wrong(format_args!("has an incomplete record"))),
            _ => Err(self.wrong(format_args!("needs records of 1 byte to 256 MiB"))),
        }
    }

    /// Gives the length of this member's part, which is that of its other buffer.
    fn check_parts(
        &self,
        parts: Parts<'_>,
        other: Span,
        (rank, size): (u32, u32),
    ) -> Result<usize, Error> {
        self.check_ranges(parts, size)?;
        let own = parts.of(rank);
        self.input.map_or(Ok(()), |_| self.check_equal(own, other)).map(|()| own.len)
    }

    fn check_ranges(&self, parts: Parts<'_>, size: u32) -> Result<(), Error> {
        let values = || parts.whole.len / self.value;
        let Some(ranges) = parts.ranges else {
            let is_even = parts.stride * size as usize == parts.whole.len;
            return match is_even && parts.stride.is_multiple_of(self.value) {
                true => Ok(()),
                false => Err(self
                    .wrong(format_args!("cannot cut {} values in {size} equal parts", values()))),
            };
        };
        if ranges.len() != size as usize {
            return Err(self.wrong(format_args!("has {} ranges for {size} members", ranges.len())));
        }
        let values = values();
        match ranges.iter().find(|range| range.start > range.end || range.end > values) {
            Some(range) => {
                Err(self.wrong(format_args!("has the range {range:?} in {values} values")))
            }
            None => Ok(()),
        }
    }

    #[inline]
    fn check_equal(&self, one: Span, other: Span) -> Result<(), Error> {
        if one.len == other.len {
            return Ok(());
        }
        let (one, other) = (one.len / self.value, other.len / self.value);
        Err(self.wrong(format_args!("has {one} values in one buffer for {other} in the other")))
    }

    #[cold]
    fn wrong(&self, what: std::fmt::Arguments<'_>) -> Error {
        Error::InvalidArgument(format!("this {} {what}", Kind::NAMES[self.kind as usize]))
    }
}

/// Of the lengths of `ranges`. If they lie in a buffer of `whole` bytes that the members combine,
/// it covers their places too.
fn digest(ranges: Ranges<'_>, whole: usize) -> u64 {
    let words = ranges.iter().flat_map(|range| [range.len(), range.start.min(whole)]);
    words.fold(whole as u64, |digest, word| {
        (digest.rotate_left(23) ^ word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_digest_of_ranges_is_part_of_the_wire_format() {
        assert_eq!(super::digest(&[0..999, 999..3000], 4000), 0xc4bd_d521_2036_cda2);
    }
}
