//! Datatypes for a part of an array.

use std::ffi::c_int;
use std::sync::Arc;

use super::{Arguments, New, block_len, scaled};
use crate::abi;
use crate::args::Numbers;
use crate::datatype::{Datatype, Layout, Part};
use crate::error::{Result, error, require};

/// The axes, from the one along which items are neighbours.
fn inside_out(axes: c_int, order: c_int) -> Result<impl Iterator<Item = usize>> {
    require!(axes > 0, ERR_ARG, "an array cannot have {axes} dimensions");
    require!(matches!(order, abi::ORDER_C | abi::ORDER_FORTRAN), ERR_ARG, "{order} is no order");
    Ok((0..axes).map(move |at| if order == abi::ORDER_C { axes - 1 - at } else { at } as usize))
}

/// A row of the subarray is a block within a row of the array, and a plane is a block of rows.
pub fn type_create_subarray(
    axes: c_int,
    sizes: Numbers,
    lens: Numbers,
    starts: Numbers,
    order: c_int,
    old: abi::Datatype,
    new: New,
) -> Result {
    let inside_out = inside_out(axes, order)?;
    let mut arguments = Arguments::of(abi::COMBINER_SUBARRAY);
    let axes = arguments.count(axes.into())?;
    let [sizes, lens, starts] = [sizes, lens, starts].map(|array| arguments.numbers(array, axes));
    let (sizes, lens, starts, mut layout) = (sizes?, lens?, starts?, arguments.layout(old)?);
    arguments.number(order);
    for axis in inside_out {
        let (size, len, start) = (sizes[axis], lens[axis], starts[axis]);
        let fits = size > 0 && (0..=size).contains(&len) && (0..=size - len).contains(&start);
        require!(fits, ERR_ARG, "{len} items from {start} on do not fit a dimension of {size}");
        let part = Part::block(scaled(start, &layout)?, block_len(len)?, &layout);
        layout = Arc::new(Layout::new(vec![part])?.resized(0, scaled(size, &layout)?)?);
    }
    new.set_with(|| Datatype::create(layout, arguments.0))
}

/// The length of the blocks that an axis of `size` items is dealt out in, to so many `ranks` in turn.
fn dealt_len(how: c_int, wanted: i64, size: i64, ranks: i64) -> Result<i64> {
    let (is_default, least) = (wanted == abi::DISTRIBUTE_DFLT_DARG.into(), (size - 1) / ranks + 1);
    let len = match how {
        abi::DISTRIBUTE_NONE => {
            require!(ranks == 1, ERR_ARG, "a dimension that is not distributed has {ranks} ranks");
            size.max(1)
        }
        abi::DISTRIBUTE_BLOCK if is_default => least.max(1),
        abi::DISTRIBUTE_BLOCK => {
            require!(
                wanted >= least,
                ERR_ARG,
                "{ranks} blocks of {wanted} do not cover {size} items"
            );
            wanted
        }
        abi::DISTRIBUTE_CYCLIC if is_default => 1,
        abi::DISTRIBUTE_CYCLIC => wanted,
        _ => return Err(error!(ERR_ARG, "{how} is no distribution")),
    };
    require!(len > 0, ERR_ARG, "{len} is not the length of a block");
    Ok(len)
}

/// The items of an axis that go to the rank at `place`: whole blocks, and then what is left.
fn share(of: &Arc<Layout>, (size, len): (i64, i64), (place, ranks): (i64, i64)) -> Result<Layout> {
    let (whole, extent) = (size / len, scaled(size, of)?);
    let (blocks, mut parts) = (whole / ranks + i64::from(place < whole % ranks), Vec::new());
    if blocks > 0 {
        let stride = if blocks > 1 { scaled(ranks * len, of)? } else { 0 };
        let first = Part::block(scaled(place * len, of)?, block_len(len)?, of);
        parts.push(Part { blocks: block_len(blocks)?, stride, ..first });
    }
    if place == whole % ranks {
        parts.push(Part::block(scaled(whole * len, of)?, block_len(size % len)?, of));
    }
    Layout::new(parts)?.resized(0, extent)
}

/// The grid of ranks is in the order of C, whatever that of the array is.
pub fn type_create_darray(
    ranks: c_int,
    rank: c_int,
    axes: c_int,
    sizes: Numbers,
    distributions: Numbers,
    lens: Numbers,
    grid: Numbers,
    order: c_int,
    old: abi::Datatype,
    new: New,
) -> Result {
    let inside_out = inside_out(axes, order)?;
    require!((0..ranks).contains(&rank), ERR_ARG, "there is no rank {rank} among {ranks}");
    let mut arguments = Arguments::of(abi::COMBINER_DARRAY);
    let [ranks, mut rest, axes] = [ranks, rank, axes].map(|number| arguments.number(number));
    let [sizes, distributions, lens, grid] =
        [sizes, distributions, lens, grid].map(|array| arguments.numbers(array, axes as usize));
    let (sizes, distributions, lens, grid) = (sizes?, distributions?, lens?, grid?);
    arguments.number(order);
    let in_grid = grid.iter().try_fold(1i64, |all, &it| all.checked_mul(it).filter(|_| it > 0));
    require!(in_grid == Some(ranks), ERR_ARG, "the grid does not have {ranks} ranks");
    let (mut places, mut layout) = (grid.clone(), arguments.layout(old)?);
    places.iter_mut().rev().for_each(|place| (*place, rest) = (rest % *place, rest / *place));
    for axis in inside_out {
        let (size, ranks) = (sizes[axis], grid[axis]);
        require!(size >= 0, ERR_ARG, "a dimension cannot have {size} items");
        let len = dealt_len(distributions[axis] as c_int, lens[axis], size, ranks)?;
        layout = Arc::new(share(&layout, (size, len), (places[axis], ranks))?);
    }
    new.set_with(|| Datatype::create(layout, arguments.0))
}
