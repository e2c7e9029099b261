//! The basic types of a message's values, in their order.

use super::layout::Layout;
use crate::abi;

/// Gives each basic type, with how many values of it follow one another. A pair such as
/// `MPI_FLOAT_INT` is its two members.
pub struct Signature<'a> {
    /// For each level of nesting: the items that are left, and the next part of the first of them.
    levels: Vec<(&'a Layout, usize, usize)>,
}

impl<'a> Signature<'a> {
    pub fn new(of: &'a Layout, count: usize) -> Self {
        Self { levels: if count > 0 && of.size > 0 { vec![(of, count, 0)] } else { Vec::new() } }
    }
}

impl Iterator for Signature<'_> {
    type Item = (abi::Datatype, usize);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (of, count, at) = self.levels.pop()?;
            if let Some(element) = of.element {
                return Some((element, count.saturating_mul(of.elements)));
            }
            match of.parts().len() - at {
                1 if count == 1 => {}
                1 => self.levels.push((of, count - 1, 0)),
                _ => self.levels.push((of, count, at + 1)),
            }
            let part = &of.parts()[at];
            self.levels.push((&part.of, part.blocks * part.len, 0));
        }
    }
}
