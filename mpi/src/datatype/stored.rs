//! What a file needs to know of a datatype: the order of its data, and its layout where the basic
//! types have other sizes than in memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Datatype, Layout, Part, Signature};
use crate::abi;
use crate::error::{Result, error, require};

/// How the blocks of an item follow one another, from the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Falling,
    /// Each starts no earlier than the one before it, but may overlap it.
    Overlapping,
    Rising,
}

impl Order {
    /// Of two pieces that start `step` apart, of which the first has `len` bytes.
    fn of(step: i128, len: i128) -> Self {
        match step {
            ..0 => Self::Falling,
            _ if step < len => Self::Overlapping,
            _ => Self::Rising,
        }
    }
}

impl Layout {
    /// It takes time for the description, however many bytes that describes.
    pub fn order(&self) -> Order {
        let (mut order, mut left, mut seen) = (Order::Rising, vec![self], HashSet::new());
        while let Some(layout) = left.pop() {
            let mut before = None;
            for Part { offset, blocks, stride, len, of } in layout.parts() {
                let start = i128::from(*offset) + of.true_bounds.start as i128;
                if let Some((its_start, its_len)) = before {
                    order = order.min(Order::of(start - its_start, its_len));
                }
                let mut reach = of.true_bounds.len() as i128;
                for (count, step) in [(*len, of.extent() as i128), (*blocks, (*stride).into())] {
                    if count > 1 {
                        order = order.min(Order::of(step, reach));
                        reach += (count - 1) as i128 * step;
                    }
                }
                before = Some((start, reach));
                left.extend(seen.insert(Arc::as_ptr(of)).then_some(&**of));
            }
        }
        order
    }
}

const MAX_NESTING: usize = 256;

/// Makes layouts again with other basic types. What a constructor was given in items grows with
/// them, what it was given in bytes stays, and nothing is aligned.
struct Rebuilder<F> {
    size_of: F,
    made: HashMap<*const Layout, Arc<Layout>>,
}

impl Datatype {
    /// Its layout where each basic type has the size that `size_of` gives.
    pub fn stored(&self, size_of: impl Fn(abi::Datatype) -> Result<usize>) -> Result<Arc<Layout>> {
        Rebuilder { size_of, made: HashMap::new() }.rebuild(self, MAX_NESTING)
    }
}

fn check_depth(depth_left: usize) -> Result<usize> {
    require!(depth_left > 0, ERR_TYPE, "the datatype is nested more than {MAX_NESTING} deep");
    Ok(depth_left - 1)
}

impl<F: Fn(abi::Datatype) -> Result<usize>> Rebuilder<F> {
    fn rebuild(&mut self, datatype: &Datatype, depth_left: usize) -> Result<Arc<Layout>> {
        let Datatype { layout, contents, .. } = datatype;
        if let Some(made) = self.made.get(&Arc::as_ptr(layout)) {
            return Ok(made.clone());
        }
        let depth_left = check_depth(depth_left)?;
        let new = match (contents.combiner, &contents.types[..]) {
            (abi::COMBINER_STRUCT, types) => {
                let (lens, offsets) = contents.numbers[1..].split_at(types.len());
                let parts = types.iter().zip(lens).zip(offsets).map(|((of, len), offset)| {
                    let of = self.rebuild(of, depth_left)?;
                    Ok(Part::block(offset.value, len.value as usize, &of))
                });
                Layout::new(parts.collect::<Result<_>>()?)?.into()
            }
            (combiner, [old]) => {
                let new = self.rebuild(old, depth_left)?;
                Swap { combiner, old: &old.layout, new }.apply(layout, depth_left)?
            }
            _ => self.predefined(layout)?.into(),
        };
        Ok(self.made.entry(Arc::as_ptr(layout)).or_insert(new).clone())
    }

    fn predefined(&self, layout: &Layout) -> Result<Layout> {
        let (mut parts, mut end) = (Vec::new(), 0i64);
        for (basic, count) in Signature::new(layout, 1) {
            let size = (self.size_of)(basic)?;
            parts.push(Part::block(end, count, &Layout::basic(basic, size, 1).into()));
            end = end.saturating_add(size.saturating_mul(count) as i64);
        }
        Layout::new(parts)
    }
}

/// Replaces the one type that a constructor was given.
struct Swap<'a> {
    combiner: std::ffi::c_int,
    old: &'a Arc<Layout>,
    new: Arc<Layout>,
}

impl Swap<'_> {
    fn distance(&self, bytes: i64) -> Result<i64> {
        use abi::{COMBINER_HINDEXED, COMBINER_HINDEXED_BLOCK, COMBINER_HVECTOR, COMBINER_RESIZED};
        let in_bytes =
            [COMBINER_HVECTOR, COMBINER_HINDEXED, COMBINER_HINDEXED_BLOCK, COMBINER_RESIZED];
        if in_bytes.contains(&self.combiner) {
            return Ok(bytes);
        }
        let items = bytes.checked_div(self.old.extent() as i64).unwrap_or(0);
        let bytes = items.checked_mul(self.new.extent() as i64);
        bytes.ok_or_else(|| error!(ERR_TYPE, "the datatype exceeds the offsets of a file"))
    }

    /// An array has a layout for each of its dimensions, and the other constructors have one.
    fn apply(&self, layout: &Arc<Layout>, depth_left: usize) -> Result<Arc<Layout>> {
        if Arc::ptr_eq(layout, self.old) {
            return Ok(self.new.clone());
        }
        let depth_left = check_depth(depth_left)?;
        let parts = layout.parts().iter().map(|&Part { offset, blocks, stride, len, ref of }| {
            let (offset, stride) = (self.distance(offset)?, self.distance(stride)?);
            Ok(Part { offset, blocks, stride, len, of: self.apply(of, depth_left)? })
        });
        let new = Layout::new(parts.collect::<Result<_>>()?)?;
        let sets_bounds = [abi::COMBINER_RESIZED, abi::COMBINER_SUBARRAY, abi::COMBINER_DARRAY];
        if !sets_bounds.contains(&self.combiner) && layout.size > 0 {
            return Ok(new.into());
        }
        let (lower, extent) = (layout.bounds.start as i64, layout.extent() as i64);
        Ok(new.resized(self.distance(lower)?, self.distance(extent)?)?.into())
    }
}
