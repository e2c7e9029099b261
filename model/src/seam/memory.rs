//! Mappings, which ask the checker before every access.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use shmlink::platform::{Access, Buffer, Memory, Site, Update, Width};

use super::{CellAccess, Checker, Fence};
use crate::kernel::Region;

/// A range of a segment, as one process sees it.
pub struct Mapping<C> {
    region: Arc<Region>,
    range: Range<usize>,
    access: Access,
    checker: PhantomData<fn() -> C>,
}

impl<C> Clone for Mapping<C> {
    fn clone(&self) -> Self {
        Self { region: Arc::clone(&self.region), range: self.range.clone(), ..*self }
    }
}

impl<C: Checker> Mapping<C> {
    pub(super) fn new((region, range): (Arc<Region>, Range<usize>), access: Access) -> Self {
        Self { region, range, access, checker: PhantomData }
    }

    /// Where `len` bytes at `at` lie in the region.
    fn locate(&self, at: usize, len: usize, is_write: bool) -> Range<usize> {
        let fits = at.checked_add(len).is_some_and(|end| end <= self.range.len());
        assert!(fits, "{len} bytes at {at} are outside a mapping of {}", self.range.len());
        assert!(!is_write || self.access == Access::Write, "a write to a read-only mapping");
        self.range.start + at..self.range.start + at + len
    }

    fn word(&self, at: usize, is_write: bool) -> usize {
        let at = self.locate(at, 4, is_write).start;
        assert!(at.is_multiple_of(4), "a word at {at} is not aligned");
        at
    }

    fn cell(&self, at: usize, width: Width, access: CellAccess, site: Site) -> u64 {
        let at = self.locate(at, width.bytes(), true).start;
        assert!(at.is_multiple_of(width.bytes()), "a cell at {at} is not aligned");
        C::cell(&self.region, at, access, site)
    }

    /// The bytes, and whether the checker lets the access go ahead.
    fn payload(&self, at: usize, len: usize, is_write: bool) -> (*mut [u8], bool) {
        let range = self.locate(at, len, is_write);
        let is_allowed = len > 0 && C::touch(&self.region, range.clone(), is_write);
        (self.region.bytes.slice(range), is_allowed)
    }

    pub(super) fn zero(&self) {
        if let (bytes, true) = self.payload(0, self.range.len(), true) {
            // SAFETY: as in `write`.
            unsafe { &mut *bytes }.fill(0);
        }
    }
}

impl<C: Checker> Memory for Mapping<C> {
    const HAS_WIDE_ATOMICS: bool = true;

    fn len_bytes(&self) -> usize {
        self.range.len()
    }

    fn load(&self, at: usize, site: Site) -> u32 {
        C::load(&self.region, self.word(at, false), site)
    }

    fn store(&self, at: usize, value: u32, site: Site) {
        C::store(&self.region, self.word(at, true), value, site);
    }

    fn load_cell(&self, at: usize, width: Width, site: Site) -> u64 {
        self.cell(at, width, CellAccess::Load, site)
    }

    fn store_cell(&self, at: usize, width: Width, value: u64, site: Site) {
        self.cell(at, width, CellAccess::Store(width.cut(value)), site);
    }

    fn update_cell(&self, at: usize, width: Width, update: Update, site: Site) -> u64 {
        self.cell(at, width, CellAccess::Update(width, update), site)
    }

    fn read(&self, at: usize, into: &mut [u8]) {
        if let (bytes, true) = self.payload(at, into.len(), false) {
            // SAFETY: the bytes are in bounds, and no other task runs during the copy.
            into.copy_from_slice(unsafe { &*bytes });
        }
    }

    fn write(&self, at: usize, from: &[u8]) {
        if let (bytes, true) = self.payload(at, from.len(), true) {
            // SAFETY: the bytes are in bounds, no other task runs during the copy, and the checker
            // has found every earlier access to them, views included, to happen before this one.
            unsafe { &mut *bytes }.copy_from_slice(from);
        }
    }

    unsafe fn view(&self, len: usize) -> &[u8] {
        assert!(self.access == Access::Read, "a view of a writable mapping");
        // SAFETY: the bytes are in bounds and live as long as `self`. By the seam's contract their
        // owner does not write to them while the slice lives.
        unsafe { &*self.payload(0, len, false).0 }
    }

    fn fence(site: Site) {
        C::fence(Fence::Full, site);
    }

    fn light_fence(site: Site) {
        C::fence(Fence::Light, site);
    }
}

/// The only writable mapping of its range.
pub struct ModelBuffer<C>(pub(super) Mapping<C>);

impl<C: Checker> Buffer for ModelBuffer<C> {
    fn bytes(&self, len: usize) -> &[u8] {
        // SAFETY: the bytes are in bounds, and writing to them takes `&mut self`.
        unsafe { &*self.0.payload(0, len, false).0 }
    }

    fn bytes_mut(&mut self, len: usize) -> &mut [u8] {
        // SAFETY: the bytes are in bounds and have no other writable mapping. By the seam's
        // contract no peer views them until they are lent.
        unsafe { &mut *self.0.payload(0, len, true).0 }
    }
}
