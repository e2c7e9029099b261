//! The buffers of collective calls, as programs describe them.

use std::ops::Range;

use smallvec::SmallVec;

use crate::abi;
use crate::args::{Address, In, Numbers};
use crate::datatype::{Basic, Data, Datatype, Side};
use crate::error::{self, Result, error, require};
use crate::sync::Ref;

/// Where each rank's part lies in a buffer.
pub(super) type Ranges = SmallVec<[Range<usize>; 8]>;

/// A buffer as the program describes it. It is checked only at the ranks where it has a meaning.
#[derive(Clone, Copy)]
pub(super) struct Given(pub(super) Address, pub(super) Shape);

#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// This rank has no such buffer.
    Nothing,
    /// So many items.
    One(i64, abi::Datatype),
    /// So many items for each rank.
    Equal(i64, abi::Datatype),
    /// Counts, and their places in items. Without places, they follow each other.
    Varying(Numbers, Option<Numbers>, abi::Datatype),
    /// Counts, their places in bytes, and their types.
    Mixed(Numbers, Numbers, In<abi::Datatype>),
}

use Shape::{Equal, Mixed, Nothing, One, Varying};

impl Given {
    pub(super) const NOTHING: Self = Self(Address::NULL, Nothing);

    #[inline(always)]
    pub(super) fn is_in_place(self) -> bool {
        self.0 == Address::IN_PLACE
    }

    #[inline(always)]
    pub(super) fn unless_in_place(self) -> Option<Self> {
        (!self.is_in_place()).then_some(self)
    }

    /// `None` unless its type is basic, and all its numbers are sound and not negative. If its parts
    /// vary, it appends the bytes of each to `ranges`.
    #[inline(always)]
    pub(super) fn plain(&self, size: usize, ranges: &mut Ranges) -> Option<Basic> {
        let (count, datatype) = match self.1 {
            Nothing => return Some(Basic::NOTHING),
            One(count, datatype) => (count, datatype),
            Equal(count, datatype) => (count.checked_mul(size as i64)?, datatype),
            Varying(counts, places, datatype) => {
                let unit = Datatype::basic_size(datatype)?;
                (find_ranges((size, unit), (counts, places), ranges)?, abi::BYTE)
            }
            Mixed(..) => return None,
        };
        Data::basic((self.0, count, datatype))
    }

    /// A block for each of `size` ranks. They are all the same if there is only one.
    pub(super) fn blocks(self, size: usize) -> Result<Vec<Data>> {
        match self.1 {
            _ if size == 0 => Ok(Vec::new()),
            One(count, datatype) => Ok(vec![Data::new(self.0, count, datatype)?; size]),
            Equal(count, datatype) => {
                let Data { of, .. } =
                    Data::new(self.0, count.saturating_mul(size as i64), datatype)?;
                let stride = of.layout.extent().wrapping_mul(count as isize);
                let block = |at| Data::at(self.0, stride.wrapping_mul(at), count, of.clone());
                (0..size as isize).map(block).collect()
            }
            _ => Ok(self.side(size)?.parts().to_vec()),
        }
    }

    pub(super) fn side(self, size: usize) -> Result<Side> {
        let whole = |count, datatype| Data::new(self.0, count, datatype).map(Side::Whole);
        match self.1 {
            Nothing => Ok(Side::Nothing),
            One(count, datatype) => whole(count, datatype),
            Equal(count, datatype) => whole(count.saturating_mul(size as i64), datatype),
            Varying(counts, places, datatype) => {
                let of = Datatype::committed(datatype);
                let unit = of.as_ref().map_or(0, |of| of.layout.extent());
                self.parts(size, (counts, places), unit, |_| of.clone())
            }
            Mixed(counts, places, types) => {
                let types = types.slice(size)?;
                self.parts(size, (counts, Some(places)), 1, |rank| Datatype::committed(types[rank]))
            }
        }
    }

    fn parts(
        self,
        size: usize,
        (counts, places): (Numbers, Option<Numbers>),
        unit: isize,
        type_of: impl Fn(usize) -> Result<Ref<Datatype>>,
    ) -> Result<Side> {
        require!(!self.is_in_place(), ERR_BUFFER, "this buffer cannot be MPI_IN_PLACE");
        let places = places.map(|places| places.read(size)).transpose()?;
        let (mut parts, mut next) = (Vec::new(), 0i64);
        for (rank, count) in counts.read(size)?.into_iter().enumerate() {
            let place = places.as_ref().map_or(next, |places| places[rank].value);
            let offset = isize::try_from(place).ok().and_then(|place| place.checked_mul(unit));
            let offset = offset.ok_or_else(|| error!(ERR_ARG, "{place} is not a displacement"))?;
            next = place.saturating_add(count.value);
            parts.push(match error::count(count.value)? {
                0 => Data::at(self.0, 0, 0, Datatype::get(abi::BYTE)?)?,
                _ => Data::at(self.0, offset, count.value, type_of(rank)?)?,
            });
        }
        Ok(Side::Parts(parts))
    }

    pub(super) fn varies(self) -> bool {
        matches!(self.1, Varying(..) | Mixed(..))
    }
}

/// Appends the bytes of the parts of `size` ranks, for items of `unit` bytes, and gives where they end.
#[inline(always)]
fn find_ranges(
    (size, unit): (usize, usize),
    (counts, places): (Numbers, Option<Numbers>),
    ranges: &mut Ranges,
) -> Option<i64> {
    let (mut last, mut end) = (0usize, 0);
    for rank in 0..size {
        let bytes = |of: Numbers| usize::try_from(of.get(rank).ok()?).ok()?.checked_mul(unit);
        let len = bytes(counts)?;
        let start = places.filter(|_| len > 0).map_or(Some(last), bytes)?;
        last = start.checked_add(len)?;
        end = end.max(last);
        ranges.push(start..last);
    }
    end.try_into().ok()
}

/// Writes calls that only say what shapes their two buffers have.
macro_rules! moves {
    ($($name:ident = $any:ident(
        $from:ident($($a:ident: $a_type:ty),*), $to:ident($($b:ident: $b_type:ty),*) $(, $root:ident)?
    );)*) => {$(
        pub fn $name(
            from: Address, $($a: $a_type,)* to: Address, $($b: $b_type,)* $($root: std::ffi::c_int,)?
            comm: abi::Comm, when: When,
        ) -> Result {
            let (from, to) = (Given(from, $from($($a.into()),*)), Given(to, $to($($b.into()),*)));
            $any(from, to, $($root,)? comm, when)
        }
    )*};
}

pub(super) use moves;
