//! A value for each byte of some memory, kept once for each stretch of bytes that share it.

use std::collections::BTreeMap;
use std::ops::Range;

/// Bytes that are not listed have the default value.
#[derive(Debug)]
pub struct Shadow<T> {
    /// By its start, each stretch's end and value.
    stretches: BTreeMap<u64, (u64, T)>,
}

impl<T: Clone + Default + PartialEq> Shadow<T> {
    /// One with the default value everywhere.
    pub const fn new() -> Self {
        Self { stretches: BTreeMap::new() }
    }

    /// Has `change` visit every stretch of `range`, in order.
    pub fn update(&mut self, range: Range<u64>, mut change: impl FnMut(Range<u64>, &mut T)) {
        self.split_at(range.start);
        self.split_at(range.end);
        let mut at = range.start;
        while at < range.end {
            let (end, mut value) = self.stretches.remove(&at).unwrap_or_else(|| {
                let next = self.stretches.range(at..range.end).next();
                (next.map_or(range.end, |(&start, _)| start), T::default())
            });
            change(at..end, &mut value);
            if value != T::default() {
                self.stretches.insert(at, (end, value));
            }
            at = end;
        }
    }

    /// The value of some byte of `range` that does not have the default one.
    pub fn any_in(&self, range: &Range<u64>) -> Option<&T> {
        let (_, (end, value)) = self.stretches.range(..range.end).next_back()?;
        (!range.is_empty() && *end > range.start).then_some(value)
    }

    fn split_at(&mut self, at: u64) {
        if let Some((_, (end, value))) = self.stretches.range_mut(..at).next_back()
            && *end > at
        {
            let rest = (std::mem::replace(end, at), value.clone());
            self.stretches.insert(at, rest);
        }
    }
}

impl<T: Clone + Default + PartialEq> Default for Shadow<T> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_agrees_with_an_array() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let (mut shadow, mut array) = (Shadow::<u8>::new(), [0; 40]);
        for _ in 0..2000 {
            let start = rng.random_range(0..40);
            let (end, mut at) = (rng.random_range(start..=40), start);
            shadow.update(start..end, |stretch, value| {
                assert_eq!(std::mem::replace(&mut at, stretch.end), stretch.start);
                let next = (*value + 1) % 3;
                for byte in &mut array[stretch.start as usize..stretch.end as usize] {
                    assert_eq!(std::mem::replace(byte, next), *value);
                }
                *value = next;
            });
            assert_eq!(at, end);
            let is_set = array[start as usize..end as usize].iter().any(|&byte| byte != 0);
            assert_eq!(shadow.any_in(&(start..end)).is_some(), is_set);
        }
    }
}
