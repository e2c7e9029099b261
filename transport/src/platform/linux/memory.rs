//! Mappings of shared memory.
//!
//! A peer may write to a mapping at any moment, so no reference to its payload is formed, except
//! for loans. Payload is copied through raw pointers, and any bytes are a valid result.

use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering, compiler_fence, fence};

use memmap2::MmapRaw;

use super::cells;
use super::copy::{copy, prefetch};
#[cfg(target_arch = "x86_64")]
use super::overwrite::overwrite;
use crate::platform::{Access, CellAccess, Distance, Memory, Order, Outgoing, Site, Update, Width};
#[cfg(target_arch = "x86_64")]
use crate::platform::{Bits, memory};

/// A shared mapping of part of a segment.
#[derive(Clone, Debug)]
pub struct Mapping {
    base: *mut u8,
    len: usize,
    /// `len`, or 0 if the mapping is read-only, so that one comparison checks bounds and access.
    writable_len: usize,
    _pages: Arc<MmapRaw>,
}

// SAFETY: `base` points into `_pages`, which is `Send`.
unsafe impl Send for Mapping {}
// SAFETY: the memory is already shared with other processes, and another thread is no worse.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(super) fn new(pages: MmapRaw, access: Access) -> Self {
        let (base, len) = (pages.as_mut_ptr(), pages.len());
        assert!(base.cast::<u32>().is_aligned(), "a mapping starts on a word");
        let writable_len = if access == Access::Write { len } else { 0 };
        Self { base, len, writable_len, _pages: Arc::new(pages) }
    }

    /// Where this process has the mapping.
    pub fn address(&self) -> usize {
        self.base.addr()
    }

    /// A pointer to `len` bytes at `at`, which all lie below `limit`.
    #[inline(always)]
    fn range(&self, at: usize, len: usize, limit: usize) -> *mut u8 {
        assert!(at.checked_add(len).is_some_and(|end| end <= limit), "access outside a mapping");
        self.base.wrapping_add(at)
    }

    #[inline(always)]
    fn word(&self, at: usize, limit: usize) -> &AtomicU32 {
        assert!(at.is_multiple_of(4), "misaligned word");
        // SAFETY: the word is aligned, in bounds, and mapped as long as `self` lives. Words are
        // only ever accessed atomically. A 32-bit atomic load is a plain load on every Linux
        // target, so it is sound on a read-only mapping too.
        unsafe { &*self.range(at, 4, limit).cast::<AtomicU32>() }
    }

    #[inline(always)]
    fn cell(&self, at: usize, width: Width) -> *mut u8 {
        let cell = self.range(at, width.bytes(), self.writable_len);
        assert!(cell.addr().is_multiple_of(width.bytes()), "misaligned cell");
        cell
    }

    /// The first of as many cells as `values`, if they are enough to pay for a string move.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn long_run<T: Bits>(&self, at: usize, values: &[T]) -> Option<*mut u8> {
        (values.len() >= 64).then(|| {
            self.range(at, size_of_val(values), self.writable_len);
            self.cell(at, T::WIDTH)
        })
    }
}

/// Elsewhere no way to write is known to beat the plain one.
///
/// # Safety
///
/// The target has `len` writable bytes. If the body has gaps, nothing else uses them meanwhile.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
unsafe fn overwrite<B: Outgoing>(mut body: B, (into, len): (*mut u8, usize), _: &mut Distance) {
    // SAFETY: the caller's promise.
    unsafe {
        match B::HAS_GAPS {
            true => body.pack(slice::from_raw_parts_mut(into, len)),
            false => copy(body.bytes()[..len].as_ptr(), into, len),
        }
    }
}

impl Memory for Mapping {
    const HAS_WIDE_ATOMICS: bool = cells::HAS_WIDE_ATOMICS;

    #[inline(always)]
    fn len_bytes(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn load(&self, at: usize, site: Site) -> u32 {
        // Rust promises that a load works on read-only memory only if it is relaxed.
        let value = self.word(at, self.len).load(Ordering::Relaxed);
        if site.ordering() != Ordering::Relaxed {
            fence(site.ordering());
        }
        u32::from_le(value)
    }

    #[inline(always)]
    fn store(&self, at: usize, value: u32, site: Site) {
        self.word(at, self.writable_len).store(value.to_le(), site.ordering());
    }

    #[inline(always)]
    fn load_cell(&self, at: usize, width: Width, site: Site) -> u64 {
        // SAFETY: `cell` has checked alignment, bounds and access, and a cell keeps its role.
        unsafe { cells::load(self.cell(at, width), width, site.ordering()) }
    }

    #[inline(always)]
    fn store_cell(&self, at: usize, width: Width, value: u64, site: Site) {
        // SAFETY: as in `load_cell`.
        unsafe { cells::store(self.cell(at, width), width, value, site.ordering()) }
    }

    #[inline(always)]
    fn update_cell(&self, at: usize, width: Width, update: Update, site: Site) -> u64 {
        let orderings = (site.ordering(), Ordering::Relaxed);
        // SAFETY: as in `load_cell`.
        unsafe { cells::update(self.cell(at, width), width, update, orderings) }
    }

    fn check_cell(&self, at: usize, width: Width) {
        self.cell(at, width);
    }

    #[inline(always)]
    unsafe fn access_cell(&self, at: usize, width: Width, access: CellAccess, order: Order) -> u64 {
        let (cell, Order { ordering, on_failure, .. }) = (self.base.wrapping_add(at), order);
        // SAFETY: the caller has had the cell checked, and a cell keeps its role.
        unsafe {
            match access {
                CellAccess::Load => cells::load(cell, width, ordering),
                CellAccess::Store(value) => {
                    cells::store(cell, width, value, ordering);
                    0
                }
                CellAccess::Update(how) => cells::update(cell, width, how, (ordering, on_failure)),
                CellAccess::Combine(how, operand) => {
                    cells::combine(cell, width, how, operand, ordering)
                }
                CellAccess::FailedUpdate => cells::load(cell, width, on_failure),
            }
        }
    }

    #[inline(always)]
    unsafe fn swap_cell_weakly(
        &self,
        at: usize,
        width: Width,
        values: (u64, u64),
        order: Order,
    ) -> Result<u64, u64> {
        let orderings = (order.ordering, order.on_failure);
        // SAFETY: as in `access_cell`.
        unsafe { cells::swap_weakly(self.base.wrapping_add(at), width, values, orderings) }
    }

    #[inline(always)]
    fn program_fence(order: Order) {
        fence(order.ordering);
    }

    #[inline(always)]
    fn spin_loop() {
        std::hint::spin_loop();
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn store_cells<T: Bits>(&self, at: usize, values: &[T], site: Site) {
        let Some(cells) = self.long_run(at, values) else {
            return memory::store_each(self, at, values, site);
        };
        // SAFETY: the cells have been checked, and no reference to them exists.
        unsafe { cells::copy(values.as_ptr().cast(), cells, T::WIDTH, values.len()) }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn load_cells<T: Bits>(&self, at: usize, values: &mut [T], site: Site) {
        let Some(cells) = self.long_run(at, values) else {
            return memory::load_each(self, at, values, site);
        };
        // SAFETY: as in `store_cells`, and any bits are a `T`.
        unsafe { cells::copy(cells, values.as_mut_ptr().cast(), T::WIDTH, values.len()) }
    }

    #[inline(always)]
    fn read(&self, at: usize, into: &mut [u8]) {
        let from = self.range(at, into.len(), self.len);
        // SAFETY: the source is in bounds, and cannot overlap a unique reference.
        unsafe { copy(from, into.as_mut_ptr(), into.len()) };
        // Keeps the compiler from reading shared memory again in place of the copy.
        compiler_fence(Ordering::Acquire);
    }

    #[inline(always)]
    fn write(&self, at: usize, from: &[u8]) {
        let into = self.range(at, from.len(), self.writable_len);
        // SAFETY: the target is in bounds and writable. No slice overlaps it, because only
        // read-only mappings hand out views, and the caller of `fill` rules out other writes.
        unsafe { copy(from.as_ptr(), into, from.len()) };
    }

    #[inline(always)]
    unsafe fn fill<B: Outgoing>(&self, at: usize, body: B, readers: &mut Distance) {
        let len = body.len_bytes();
        // SAFETY: as in `write`, and the caller promises that a body with gaps has the bytes to itself.
        unsafe { overwrite(body, (self.range(at, len, self.writable_len), len), readers) };
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn packs_into_cold_lines() -> bool {
        super::overwrite::is_zen_3()
    }

    #[inline(always)]
    fn read_with(&self, at: usize, len: usize, copy: impl FnOnce(&[u8])) {
        // SAFETY: the bytes are in bounds. Their sender leaves them alone until they are acknowledged.
        copy(unsafe { slice::from_raw_parts(self.range(at, len, self.len), len) });
        compiler_fence(Ordering::Acquire);
    }

    #[inline(always)]
    fn read_array<const LEN: usize>(&self, at: usize) -> [u8; LEN] {
        // SAFETY: as in `read`.
        let bytes = unsafe { self.range(at, LEN, self.len).cast::<[u8; LEN]>().read() };
        compiler_fence(Ordering::Acquire);
        bytes
    }

    #[inline(always)]
    fn write_array<const LEN: usize>(&self, at: usize, bytes: [u8; LEN]) {
        // SAFETY: as in `write`.
        unsafe { self.range(at, LEN, self.writable_len).cast::<[u8; LEN]>().write(bytes) };
    }

    #[inline(always)]
    fn prefetch(&self, at: usize, access: Access) {
        prefetch(self.base.wrapping_add(at), access);
    }

    #[inline]
    unsafe fn view(&self, len: usize) -> &[u8] {
        assert_eq!(self.writable_len, 0, "a view of a writable mapping");
        // SAFETY: the bytes are in bounds, and mapped as long as `self` lives. The caller promises
        // that they do not change.
        unsafe { slice::from_raw_parts(self.range(0, len, self.len), len) }
    }

    #[inline(always)]
    fn fence(site: Site) {
        fence(site.ordering());
    }

    #[inline(always)]
    fn light_fence(site: Site) {
        compiler_fence(site.ordering());
    }
}
