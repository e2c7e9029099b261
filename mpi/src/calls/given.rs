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
pub(super) struct Given<F = Shape>(pub(super) Address, pub(super) F);

/// So many items.
#[derive(Clone, Copy)]
pub(super) struct One(pub(super) i64, pub(super) abi::Datatype);

/// So many items for each rank.
#[derive(Clone, Copy)]
pub(super) struct Equal(pub(super) i64, pub(super) abi::Datatype);

/// Counts, and their places in items. Without places, they follow each other.
#[derive(Clone, Copy)]
pub(super) struct Varying(pub(super) Numbers, pub(super) Option<Numbers>, pub(super) abi::Datatype);

/// Counts, their places in bytes, and their types.
#[derive(Clone, Copy)]
pub(super) struct Mixed(pub(super) Numbers, pub(super) Numbers, pub(super) In<abi::Datatype>);

/// Any of those. A call holds this in memory, and so is quicker while it knows the [`Form`] by its type.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// This rank has no such buffer.
    Nothing,
    One(One),
    Equal(Equal),
    Varying(Varying),
    Mixed(Mixed),
}

/// One way to describe a buffer.
pub(super) trait Form: Copy {
    const VARIES: bool;

    fn shape(self) -> Shape;

    /// The bytes at `address`, if their type is basic, and all numbers are sound and not negative. If the
    /// parts of the `size` ranks vary, it appends the bytes of each to `ranges`.
    fn plain(self, address: Address, size: usize, ranges: &mut Ranges) -> Option<Basic>;
}

impl Form for One {
    const VARIES: bool = false;

    fn shape(self) -> Shape {
        Shape::One(self)
    }

    #[inline(always)]
    fn plain(self, address: Address, _: usize, _: &mut Ranges) -> Option<Basic> {
        Data::basic((address, self.0, self.1))
    }
}

impl Form for Equal {
    const VARIES: bool = false;

    fn shape(self) -> Shape {
        Shape::Equal(self)
    }

    #[inline(always)]
    fn plain(self, address: Address, size: usize, _: &mut Ranges) -> Option<Basic> {
        Data::basic((address, self.0.checked_mul(size as i64)?, self.1))
    }
}

impl Form for Varying {
    const VARIES: bool = true;

    fn shape(self) -> Shape {
        Shape::Varying(self)
    }

    #[inline(always)]
    fn plain(self, address: Address, size: usize, ranges: &mut Ranges) -> Option<Basic> {
        let Self(counts, places, datatype) = self;
        let (unit, mut last, mut end) = (Datatype::basic_size(datatype)?, 0usize, 0);
        for rank in 0..size {
            let len = counts.natural(rank)?.checked_mul(unit)?;
            let start = match places {
                Some(places) if len > 0 => places.natural(rank)?.checked_mul(unit)?,
                _ => last,
            };
            last = start.checked_add(len)?;
            end = end.max(last);
            ranges.push(start..last);
        }
        Data::basic((address, end.try_into().ok()?, abi::BYTE))
    }
}

impl Form for Mixed {
    const VARIES: bool = true;

    fn shape(self) -> Shape {
        Shape::Mixed(self)
    }

    fn plain(self, _: Address, _: usize, _: &mut Ranges) -> Option<Basic> {
        None
    }
}

/// `None` at a rank that has no such buffer.
impl<F: Form> Form for Option<F> {
    const VARIES: bool = F::VARIES;

    fn shape(self) -> Shape {
        self.map_or(Shape::Nothing, F::shape)
    }

    #[inline(always)]
    fn plain(self, address: Address, size: usize, ranges: &mut Ranges) -> Option<Basic> {
        let Some(form) = self else { return Some(Basic::NOTHING) };
        form.plain(address, size, ranges)
    }
}

impl<F: Form> Given<F> {
    #[inline(always)]
    pub(super) fn unless_in_place(self) -> Option<Self> {
        (self.0 != Address::IN_PLACE).then_some(self)
    }

    #[inline(always)]
    pub(super) fn only_if(self, has_meaning: bool) -> Given<Option<F>> {
        Given(self.0, has_meaning.then_some(self.1))
    }

    #[inline(always)]
    pub(super) fn any(self) -> Given {
        Given(self.0, self.1.shape())
    }
}

impl Given {
    /// A block for each of `size` ranks. They are all the same if there is only one.
    pub(super) fn blocks(self, size: usize) -> Result<Vec<Data>> {
        match self.1 {
            _ if size == 0 => Ok(Vec::new()),
            Shape::One(One(count, datatype)) => Ok(vec![Data::new(self.0, count, datatype)?; size]),
            Shape::Equal(Equal(count, datatype)) => {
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
            Shape::Nothing => Ok(Side::Nothing),
            Shape::One(One(count, datatype)) => whole(count, datatype),
            Shape::Equal(Equal(count, datatype)) => {
                whole(count.saturating_mul(size as i64), datatype)
            }
            Shape::Varying(Varying(counts, places, datatype)) => {
                let of = Datatype::committed(datatype);
                let unit = of.as_ref().map_or(0, |of| of.layout.extent());
                self.parts(size, (counts, places), unit, |_| of.clone())
            }
            Shape::Mixed(Mixed(counts, places, types)) => {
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
        require!(self.0 != Address::IN_PLACE, ERR_BUFFER, "this buffer cannot be MPI_IN_PLACE");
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
