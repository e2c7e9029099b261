//! Making datatypes, and asking about them.

mod arrays;
mod fortran;

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::abi;
use crate::args::{Address, In, Number, Numbers, Out, Width};
use crate::datatype::{Contents, Datatype, Layout, Part};
use crate::error::{self, Result, error, require};

pub use arrays::*;
pub use fortran::*;

type New = Out<abi::Datatype>;

/// Reads a constructor's arguments, and notes them for `MPI_Type_get_contents`.
struct Arguments(Contents);

impl Arguments {
    fn of(combiner: c_int) -> Self {
        Self(Contents { combiner, numbers: Vec::new(), types: Vec::new() })
    }

    fn number(&mut self, number: impl Into<Number>) -> i64 {
        self.0.numbers.push(number.into());
        self.0.numbers[self.0.numbers.len() - 1].value
    }

    fn count(&mut self, number: Number) -> Result<usize> {
        error::count(self.number(number))
    }

    fn numbers(&mut self, array: Numbers, len: usize) -> Result<Vec<i64>> {
        Ok(array.read(len)?.into_iter().map(|number| self.number(number)).collect())
    }

    fn layout(&mut self, datatype: abi::Datatype) -> Result<Arc<Layout>> {
        let datatype = Datatype::get(datatype)?;
        self.0.types.push(datatype.clone());
        Ok(Arc::clone(&datatype.layout))
    }

    fn create(self, layout: Layout, new: New) -> Result {
        new.set_with(|| Datatype::create(Arc::new(layout), self.0))
    }
}

fn block_len(len: i64) -> Result<usize> {
    usize::try_from(len).map_err(|_| error!(ERR_COUNT, "{len} is not the length of a block"))
}

/// The bytes of so many items.
fn scaled(items: i64, of: &Layout) -> Result<i64> {
    let bytes = items.checked_mul(of.extent() as i64);
    bytes.ok_or_else(|| error!(ERR_ARG, "{items} such items exceed the address space"))
}

pub fn type_contiguous(count: Number, old: abi::Datatype, new: New) -> Result {
    let mut arguments = Arguments::of(abi::COMBINER_CONTIGUOUS);
    let part = Part::block(0, arguments.count(count)?, &arguments.layout(old)?);
    arguments.create(Layout::new(vec![part])?, new)
}

fn vector(combiner: c_int, numbers: [Number; 3], old: abi::Datatype, new: New) -> Result {
    let (mut arguments, [count, len, stride]) = (Arguments::of(combiner), numbers);
    let (blocks, len) = (arguments.count(count)?, block_len(arguments.number(len))?);
    let (stride, of) = (arguments.number(stride), arguments.layout(old)?);
    let stride = if combiner == abi::COMBINER_VECTOR { scaled(stride, &of)? } else { stride };
    arguments.create(Layout::new(vec![Part { offset: 0, blocks, stride, len, of }])?, new)
}

pub fn type_vector(
    count: Number,
    len: Number,
    step: Number,
    old: abi::Datatype,
    new: New,
) -> Result {
    vector(abi::COMBINER_VECTOR, [count, len, step], old, new)
}

pub fn type_create_hvector(
    count: Number,
    len: Number,
    stride: Number,
    old: abi::Datatype,
    new: New,
) -> Result {
    vector(abi::COMBINER_HVECTOR, [count, len, stride], old, new)
}

enum Lens {
    Same(Number),
    Each(Numbers),
}

fn indexed(
    combiner: c_int,
    (count, lens, offsets): (Number, Lens, Numbers),
    old: abi::Datatype,
    new: New,
) -> Result {
    let mut arguments = Arguments::of(combiner);
    let (count, of) = (arguments.count(count)?, arguments.layout(old)?);
    let lens = match lens {
        Lens::Same(len) => vec![arguments.number(len)],
        Lens::Each(lens) => arguments.numbers(lens, count)?,
    };
    let is_in_items = matches!(combiner, abi::COMBINER_INDEXED | abi::COMBINER_INDEXED_BLOCK);
    let part = |(offset, &len)| {
        let offset = if is_in_items { scaled(offset, &of)? } else { offset };
        Ok(Part::block(offset, block_len(len)?, &of))
    };
    let parts = arguments.numbers(offsets, count)?.into_iter().zip(lens.iter().cycle()).map(part);
    arguments.create(Layout::new(parts.collect::<Result<_>>()?)?, new)
}

macro_rules! indexed {
    ($($name:ident $combiner:ident $lens:ident($type:ty);)*) => {$(
        pub fn $name(count: Number, lens: $type, at: Numbers, old: abi::Datatype, new: New) -> Result {
            indexed(abi::$combiner, (count, Lens::$lens(lens), at), old, new)
        }
    )*};
}

indexed! {
    type_indexed COMBINER_INDEXED Each(Numbers);
    type_create_hindexed COMBINER_HINDEXED Each(Numbers);
    type_create_indexed_block COMBINER_INDEXED_BLOCK Same(Number);
    type_create_hindexed_block COMBINER_HINDEXED_BLOCK Same(Number);
}

pub fn type_create_struct(
    count: Number,
    lens: Numbers,
    offsets: Numbers,
    types: In<abi::Datatype>,
    new: New,
) -> Result {
    let (mut arguments, mut parts) = (Arguments::of(abi::COMBINER_STRUCT), Vec::new());
    let count = arguments.count(count)?;
    let (lens, offsets) = (arguments.numbers(lens, count)?, arguments.numbers(offsets, count)?);
    for ((len, offset), &of) in lens.into_iter().zip(offsets).zip(types.slice(count)?) {
        parts.push(Part::block(offset, block_len(len)?, &arguments.layout(of)?));
    }
    arguments.create(Layout::new(parts)?.padded(), new)
}

pub fn type_create_resized(old: abi::Datatype, lower: Number, extent: Number, new: New) -> Result {
    let mut arguments = Arguments::of(abi::COMBINER_RESIZED);
    let layout = Layout::new(vec![Part::block(0, 1, &arguments.layout(old)?)])?;
    let layout = layout.resized(arguments.number(lower), arguments.number(extent))?;
    arguments.create(layout, new)
}

pub fn type_dup(old: abi::Datatype, new: New) -> Result {
    let mut arguments = Arguments::of(abi::COMBINER_DUP);
    let (layout, old) = (arguments.layout(old)?, Datatype::get(old)?);
    new.set_with(|| {
        Datatype::create_with(layout, arguments.0, |new| {
            new.is_committed = old.is_committed.load(Ordering::Relaxed).into();
            new.kernels = old.kernels;
            old.attributes.copy(old.handle.0, (&new.attributes, new.handle.0))
        })
    })
}

pub fn type_commit(datatype: Out<abi::Datatype>) -> Result {
    Datatype::get(datatype.get()?).map(|it| it.is_committed.store(true, Ordering::Relaxed))
}

pub fn type_free(handle: Out<abi::Datatype>) -> Result {
    let datatype = Datatype::get(handle.get()?)?;
    require!(!datatype.is_permanent(), ERR_TYPE, "a predefined datatype cannot be freed");
    datatype.attributes.delete_all(datatype.handle.0)?;
    datatype.free_handle()?;
    handle.set(abi::DATATYPE_NULL)
}

pub fn type_size(datatype: abi::Datatype, size: Numbers) -> Result {
    size.set(Datatype::inspect(datatype, |layout| layout.size)? as i64)
}

pub fn type_get_extent(datatype: abi::Datatype, lower: Numbers, extent: Numbers) -> Result {
    let (start, len) =
        Datatype::inspect(datatype, |layout| (layout.bounds.start, layout.extent()))?;
    lower.set(start as i64).and(extent.set(len as i64))
}

pub fn type_get_true_extent(datatype: abi::Datatype, lower: Numbers, extent: Numbers) -> Result {
    let bounds = Datatype::inspect(datatype, |layout| layout.true_bounds.clone())?;
    lower.set(bounds.start as i64).and(extent.set(bounds.len() as i64))
}

fn numbers_of(contents: &Contents, width: Width) -> impl Iterator<Item = i64> {
    contents.numbers.iter().filter(move |it| it.width == width).map(|it| it.value)
}

fn check_has_no_large_counts(datatype: abi::Datatype) -> Result {
    let has_none = numbers_of(&Datatype::get(datatype)?.contents, Width::Count).next().is_none();
    require!(has_none, ERR_OTHER, "a datatype with large counts needs the form with _c");
    Ok(())
}

pub fn type_get_envelope(
    datatype: abi::Datatype,
    ints: Numbers,
    addresses: Numbers,
    types: Numbers,
    combiner: Out<c_int>,
) -> Result {
    check_has_no_large_counts(datatype)?;
    // There are no large counts, and `types` is written after their number.
    type_get_envelope_c(datatype, ints, addresses, types, types, combiner)
}

pub fn type_get_envelope_c(
    datatype: abi::Datatype,
    ints: Numbers,
    addresses: Numbers,
    counts: Numbers,
    types: Numbers,
    combiner: Out<c_int>,
) -> Result {
    let contents = &Datatype::get(datatype)?.contents;
    for (out, width) in [(ints, Width::Int), (addresses, Width::Aint), (counts, Width::Count)] {
        out.set(numbers_of(contents, width).count() as i64)?;
    }
    types.set(contents.types.len() as i64).and(combiner.set(contents.combiner))
}

pub fn type_get_contents(
    datatype: abi::Datatype,
    most_ints: i64,
    most_addresses: i64,
    most_types: i64,
    ints: Out<c_int>,
    addresses: Out<isize>,
    types: New,
) -> Result {
    check_has_no_large_counts(datatype)?;
    let none = Out::IGNORED;
    type_get_contents_c(
        datatype,
        most_ints,
        most_addresses,
        0,
        most_types,
        ints,
        addresses,
        none,
        types,
    )
}

pub fn type_get_contents_c(
    datatype: abi::Datatype,
    most_ints: i64,
    most_addresses: i64,
    most_counts: i64,
    most_types: i64,
    ints: Out<c_int>,
    addresses: Out<isize>,
    counts: Out<i64>,
    types: New,
) -> Result {
    let contents = &Datatype::get(datatype)?.contents;
    require!(contents.combiner != abi::COMBINER_NAMED, ERR_TYPE, "the datatype is predefined");
    let of = |width| numbers_of(contents, width);
    let rooms =
        [(Width::Int, most_ints), (Width::Aint, most_addresses), (Width::Count, most_counts)];
    let fit = rooms.into_iter().all(|(width, room)| of(width).count() as i64 <= room);
    require!(fit && contents.types.len() as i64 <= most_types, ERR_ARG, "an array is too short");
    ints.fill(of(Width::Int).map(|value| value as c_int))?;
    addresses.fill(of(Width::Aint).map(|value| value as isize))?;
    counts.fill(of(Width::Count))?;
    contents.types.iter().enumerate().try_for_each(|(index, old)| {
        types.at(index).set_with(|| match old.is_permanent() {
            true => Ok(old.handle),
            false => Datatype::create(Arc::clone(&old.layout), old.contents.clone()),
        })
    })
}

pub fn get_address(location: Address, address: Out<isize>) -> Result {
    address.set(location.get().expose_provenance() as isize)
}

pub fn aint_add(base: isize, offset: isize) -> isize {
    base.wrapping_add(offset)
}

pub fn aint_diff(a: isize, b: isize) -> isize {
    a.wrapping_sub(b)
}
