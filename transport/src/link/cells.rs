//! The memory of one-sided access, and the order in which ranks see it change.
//!
//! ```text
//! writer                           reader
//!   put the data     (CellStore)     get the flag   (CellLoad)
//!   fence            (PutFence)      fence          (GetFence)
//!   put the flag     (CellStore)     get the data   (CellLoad)
//! ```
//!
//! Every cell is a relaxed atomic, so a race gives a mix of old and new cells and nothing worse.
//! The writer's fence is the program's to ask for. The reader's ends every get.

use crate::platform::{Memory, Site, Update, Width};

/// One rank's part of an allocation. All who access it use one width, and stay within its bounds.
#[derive(Clone, Debug)]
pub struct Cells<M>(pub M);

impl<M: Memory> Cells<M> {
    /// Stores `values` from `index` on.
    #[inline(always)]
    pub fn put(&self, width: Width, index: usize, values: impl Iterator<Item = u64>) {
        for (value, index) in values.zip(index..) {
            self.0.store_cell(index * width.bytes(), width, value, Site::CellStore);
        }
    }

    /// Loads a cell for each of `places`, from `index` on.
    #[inline(always)]
    pub fn get<T>(
        &self,
        width: Width,
        index: usize,
        places: impl Iterator<Item = T>,
        mut take: impl FnMut(T, u64),
    ) {
        for (place, index) in places.zip(index..) {
            take(place, self.0.load_cell(index * width.bytes(), width, Site::CellLoad));
        }
        M::fence(Site::GetFence);
    }

    /// Loads one cell.
    #[inline(always)]
    pub fn load(&self, width: Width, index: usize) -> u64 {
        let mut cell = 0;
        self.get(width, index, 0..1, |_, value| cell = value);
        cell
    }

    /// Changes one cell, and gets what it held.
    #[inline(always)]
    pub fn update(&self, width: Width, index: usize, update: Update) -> u64 {
        let old = self.0.update_cell(index * width.bytes(), width, update, Site::CellUpdate);
        M::fence(Site::GetFence);
        old
    }

    /// Whoever sees a later put or update sees the earlier ones.
    #[inline(always)]
    pub fn fence() {
        M::fence(Site::PutFence);
    }

    /// Earlier puts can be seen before any later get is done.
    #[inline(always)]
    pub fn quiet() {
        M::fence(Site::QuietFence);
    }
}
