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

use crate::platform::{Bits, Memory, Site, Update};

/// One rank's part of an allocation. All who access it use one type, and stay within its bounds.
#[derive(Clone, Debug)]
pub struct Cells<M>(pub M);

impl<M: Memory> Cells<M> {
    /// Stores `values` from `index` on.
    #[inline(always)]
    pub fn put<T: Bits>(&self, index: usize, values: &[T]) {
        self.0.store_cells(index * size_of::<T>(), values, Site::CellStore);
    }

    /// Loads `values` from `index` on.
    #[inline(always)]
    pub fn get<T: Bits>(&self, index: usize, values: &mut [T]) {
        self.0.load_cells(index * size_of::<T>(), values, Site::CellLoad);
        M::fence(Site::GetFence);
    }

    /// Loads one cell.
    #[inline(always)]
    pub fn load<T: Bits>(&self, index: usize) -> T {
        let mut value = [T::zeroed()];
        self.get(index, &mut value);
        value[0]
    }

    /// Changes one cell, and gets what it held.
    #[inline(always)]
    pub fn update<T: Bits>(&self, index: usize, update: Update) -> T {
        let old = self.0.update_cell(index * size_of::<T>(), T::WIDTH, update, Site::CellUpdate);
        M::fence(Site::GetFence);
        T::from_cell(old)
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
