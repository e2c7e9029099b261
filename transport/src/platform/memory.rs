//! Shared memory, as the protocol sees it.

use std::panic::Location;

use super::distance::{Distance, PORTION_BYTES};
use super::{Bits, CellAccess, Order, Outgoing, Site, Update, Width};
use crate::Element;

/// What a mapping allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Loads and reads.
    Read,
    /// Stores and writes as well.
    Write,
}

/// A mapping of shared memory. Clones share the mapping, which lasts as long as any of them.
///
/// A byte is part of an atomic word, part of a cell, or payload, and keeps that role for good. Words
/// and cells are little-endian on every machine. Offsets count bytes from the start of the mapping.
///
/// # Panics
///
/// Every access panics if it is out of bounds, if a word is not aligned, or if it writes to a
/// read-only mapping. Offsets that come from a peer are checked before they get here.
pub trait Memory: Clone + Send + Sync + 'static {
    /// Whether cells of eight bytes are atomic.
    const HAS_WIDE_ATOMICS: bool;

    /// The length of the mapping.
    fn len_bytes(&self) -> usize;

    /// Reads the word at `at`, with the ordering of `site`.
    fn load(&self, at: usize, site: Site) -> u32;

    /// Writes the word at `at`, with the ordering of `site`.
    fn store(&self, at: usize, value: u32, site: Site);

    /// Reads a cell of a writable mapping.
    fn load_cell(&self, at: usize, width: Width, site: Site) -> u64;

    /// Writes as much of `value` as the cell holds.
    fn store_cell(&self, at: usize, width: Width, value: u64, site: Site);

    /// Changes an atomic cell in one step, and gives what it held.
    fn update_cell(&self, at: usize, width: Width, update: Update, site: Site) -> u64;

    /// Stores `values` in consecutive cells, in any order. `site` is relaxed.
    #[inline(always)]
    fn store_cells<T: Bits>(&self, at: usize, values: &[T], site: Site) {
        store_each(self, at, values, site);
    }

    /// The inverse of [`store_cells`](Self::store_cells).
    #[inline(always)]
    fn load_cells<T: Bits>(&self, at: usize, values: &mut [T], site: Site) {
        load_each(self, at, values, site);
    }

    /// Panics unless the mapping has a writable, aligned cell at `at`.
    fn check_cell(&self, at: usize, width: Width);

    /// Accesses a cell for the program, and gives what it held.
    ///
    /// # Safety
    ///
    /// The cell has passed [`check_cell`](Self::check_cell).
    unsafe fn access_cell(&self, at: usize, width: Width, access: CellAccess, order: Order) -> u64;

    /// Stores `new` if the cell holds `expected`, but may fail even so. It gives what the cell held, as
    /// `Ok` if it stored.
    ///
    /// # Safety
    ///
    /// As for [`access_cell`](Self::access_cell).
    unsafe fn swap_cell_weakly(
        &self,
        at: usize,
        width: Width,
        expected_and_new: (u64, u64),
        order: Order,
    ) -> Result<u64, u64>;

    /// Copies the program's payload out. A race is the program's bug, for a checker to report. On
    /// real memory the elements are cells, so that it is no undefined behaviour.
    #[inline(always)]
    fn read_elements<T: Element>(&self, at: usize, into: &mut [T], _: &'static Location<'static>) {
        self.load_cells(at, into, Site::CellLoad);
    }

    /// The inverse of [`read_elements`](Self::read_elements).
    #[inline(always)]
    fn write_elements<T: Element>(&self, at: usize, from: &[T], _: &'static Location<'static>) {
        self.store_cells(at, from, Site::CellStore);
    }

    /// A fence of the program's.
    fn program_fence(order: Order);

    /// Marks one fruitless turn of the program's spin loop.
    fn spin_loop();

    /// Copies payload out. The copy never changes afterwards, whatever a peer does.
    fn read(&self, at: usize, into: &mut [u8]);

    /// Copies payload in.
    fn write(&self, at: usize, from: &[u8]);

    /// The same, for lines that were last read from this distance.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn overwrite(&self, at: usize, from: &[u8], readers: &mut Distance) {
        // SAFETY: a slice has no gaps.
        unsafe { self.fill(at, from, readers) }
    }

    /// The same for any body. One with gaps may be packed where it is to lie.
    ///
    /// # Safety
    ///
    /// If it has gaps, nothing else reads or writes those bytes meanwhile.
    #[allow(unsafe_code)]
    unsafe fn fill<B: Outgoing>(&self, at: usize, mut body: B, _readers: &mut Distance) {
        if !B::HAS_GAPS {
            return self.write(at, body.bytes());
        }
        let mut bytes = vec![0; body.len_bytes()];
        body.pack(&mut bytes);
        self.write(at, &bytes);
    }

    /// Whether a short body with gaps reaches a near reader soonest if it is packed into lines that the reader no longer has.
    fn packs_into_cold_lines() -> bool {
        false
    }

    /// Shows payload to `copy`, in place if possible. A peer that breaks the protocol can change it
    /// meanwhile, so `copy` only moves the bytes, and decides nothing by them.
    fn read_with(&self, at: usize, len: usize, copy: impl FnOnce(&[u8])) {
        let mut bytes = vec![0; len];
        self.read(at, &mut bytes);
        copy(&bytes);
    }

    /// [`read`](Self::read), for a value that should go straight to registers.
    fn read_array<const LEN: usize>(&self, at: usize) -> [u8; LEN] {
        let mut bytes = [0; LEN];
        self.read(at, &mut bytes);
        bytes
    }

    /// [`write`](Self::write), for a value that should come straight from registers. One that went
    /// by the stack could not be loaded again until every earlier store had got its cache line.
    fn write_array<const LEN: usize>(&self, at: usize, bytes: [u8; LEN]) {
        self.write(at, &bytes);
    }

    /// A hint that the line at `at` will soon be read, or written. It has no effect but on speed.
    #[inline(always)]
    fn prefetch(&self, _at: usize, _access: Access) {}

    /// The same for the lines that an [`overwrite`](Self::overwrite) of this range would fetch.
    #[inline(always)]
    fn prefetch_overwrite(&self, at: usize, len: usize) {
        if len <= PORTION_BYTES {
            (at..at + len).step_by(64).for_each(|line| self.prefetch(line, Access::Write));
        }
    }

    /// The first `len` bytes of a read-only mapping, in place.
    ///
    /// # Safety
    ///
    /// Nothing writes to them, or releases them, while the slice lives.
    unsafe fn view(&self, len: usize) -> &[u8];

    /// A fence with the ordering of `site`.
    fn fence(site: Site);

    /// A fence that orders only against another process's [`Host::heavy_fence`], and in return
    /// costs nothing.
    ///
    /// [`Host::heavy_fence`]: super::Host::heavy_fence
    fn light_fence(site: Site);
}

#[inline(always)]
pub(super) fn store_each<T: Bits>(memory: &impl Memory, at: usize, values: &[T], site: Site) {
    for (index, value) in values.iter().enumerate() {
        memory.store_cell(at + index * size_of::<T>(), T::WIDTH, value.into_cell(), site);
    }
}

#[inline(always)]
pub(super) fn load_each<T: Bits>(memory: &impl Memory, at: usize, values: &mut [T], site: Site) {
    for (index, value) in values.iter_mut().enumerate() {
        *value = T::from_cell(memory.load_cell(at + index * size_of::<T>(), T::WIDTH, site));
    }
}

/// The only writable mapping of a range of payload, which its owner can therefore use in place.
pub trait Buffer: Send + Sync + 'static {
    /// The first `len` bytes.
    fn bytes(&self, len: usize) -> &[u8];

    /// The first `len` bytes, to write to.
    fn bytes_mut(&mut self, len: usize) -> &mut [u8];

    /// Whether this is a forked child's copy, which has no bytes.
    fn is_forked(&self) -> bool {
        false
    }
}
