//! One-sided memory that its owner has dropped, but that peers may still read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::Rank;
use crate::link::Cells;
use crate::platform::Memory;

pub(crate) struct Retired<M> {
    pub(crate) number: u32,
    pub(crate) cells: Cells<M>,
    /// The cell that tells a reader that the memory is still the same, unless it is zero.
    pub(crate) mark_at: usize,
    pub(crate) readers: Vec<Rank>,
}

/// An endpoint's list of those, to which any thread may add.
pub(crate) struct Retiring<M>(Arc<Mutex<Vec<Retired<M>>>>);

impl<M: Memory> Retiring<M> {
    pub(crate) fn add(&self, retired: Retired<M>) {
        self.list().push(retired);
    }

    /// Clears the marks of those that no rank may read any more, and gives their numbers.
    pub(crate) fn take_unread(&self, mut may_read: impl FnMut(Rank) -> bool) -> Vec<u32> {
        let is_unread = |it: &mut Retired<M>| !it.readers.iter().any(|&rank| may_read(rank));
        let unread = Vec::from_iter(self.list().extract_if(.., is_unread));
        let clear = |Retired { number, cells, mark_at, .. }: Retired<M>| {
            cells.put(mark_at, &[0u32]);
            Cells::<M>::fence();
            number
        };
        unread.into_iter().map(clear).collect()
    }

    fn list(&self) -> MutexGuard<'_, Vec<Retired<M>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<M> Clone for Retiring<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<M> Default for Retiring<M> {
    fn default() -> Self {
        Self(Arc::default())
    }
}
