//! So many items at an address, and their packing.
#![allow(unsafe_code)]

use std::slice;

use shmlink::{Buffer, Rank, Raw, Source, Tag};

use super::copy::{copy_stripe, pointer, transfer};
use super::cursor::{Cursor, Stripe};
use super::handles::Datatype;
use crate::abi;
use crate::args::Address;
use crate::error::{self, Result, require, with_room};
use crate::sync::Ref;

/// No program has data in the first page.
const FIRST_ADDRESS: usize = 4096;

/// One of the program's buffers, which is ours until the operation on it is complete. The slices
/// that it gives last only as long, whatever their types say.
#[derive(Clone)]
pub struct Data {
    /// An integer, since offsets from `MPI_BOTTOM` are whole addresses.
    base: isize,
    pub count: usize,
    pub of: Ref<Datatype>,
}

/// The same where the items are of a basic type.
#[derive(Clone, Copy)]
pub struct Basic {
    start: *mut u8,
    pub len: usize,
}

impl Basic {
    pub const NOTHING: Self = Self { start: std::ptr::dangling_mut(), len: 0 };

    #[inline(always)]
    pub fn bytes(self) -> &'static [u8] {
        // SAFETY: they are the program's buffer.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }

    #[inline(always)]
    pub fn bytes_mut(self) -> &'static mut [u8] {
        // SAFETY: they are the program's buffer, which overlaps no other of the call.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }

    #[inline(always)]
    pub fn is_apart_from(self, other: Self) -> bool {
        let (ours, theirs) = (self.start.addr(), other.start.addr());
        ours.wrapping_sub(theirs) >= other.len && theirs.wrapping_sub(ours) >= self.len
    }
}

impl Data {
    /// `None` unless the type is basic, and the address and the count are sound.
    #[inline(always)]
    pub fn basic((address, count, datatype): (Address, i64, abi::Datatype)) -> Option<Basic> {
        let len = count.checked_mul(Datatype::basic_size(datatype)? as i64)?;
        let (start, len) =
            (address.get().cast::<u8>(), isize::try_from(len).ok()?.try_into().ok()?);
        (start.addr() >= FIRST_ADDRESS).then_some(Basic { start, len })
    }

    #[inline(always)]
    pub fn new(address: Address, count: i64, datatype: abi::Datatype) -> Result<Self> {
        // Programs name no type for no items.
        let datatype =
            if (count, datatype) == (0, abi::DATATYPE_NULL) { abi::BYTE } else { datatype };
        Self::at(address, 0, count, Datatype::committed(datatype)?)
    }

    /// The same, from `offset` bytes after `address`.
    #[inline(always)]
    pub fn at(address: Address, offset: isize, count: i64, of: Ref<Datatype>) -> Result<Self> {
        let count = error::count(count)?;
        let len = count.checked_mul(of.layout.size).filter(|&len| len <= isize::MAX as usize);
        require!(len.is_some(), ERR_COUNT, "{count} such items exceed the address space");
        let base = (address.get().expose_provenance() as isize).wrapping_add(offset);
        require!(
            base.wrapping_add(of.layout.true_bounds.start) as usize >= FIRST_ADDRESS
                || len == Some(0),
            ERR_BUFFER,
            "the buffer is null, or is MPI_IN_PLACE where that has no meaning"
        );
        Ok(Self { base, count, of })
    }

    /// The same number of the same items in memory of the library's.
    ///
    /// # Safety
    ///
    /// They must lie within an allocation that outlives the result.
    pub unsafe fn within(base: *mut u8, count: usize, of: Ref<Datatype>) -> Self {
        Self { base: base.expose_provenance() as isize, count, of }
    }

    /// For a send, which reads the items until it has ended.
    #[inline]
    pub fn source(&self) -> Source {
        self.bytes().map_or_else(|| Source::gapped(self.clone()), Source::Borrowed)
    }

    /// For a receive, which writes them until it has ended.
    #[inline(always)]
    pub fn buffer(&self) -> Buffer {
        self.bytes_mut().map_or_else(|| Buffer::Gapped(Box::new(self.clone())), Buffer::Borrowed)
    }

    /// Sends them if they can go at once.
    #[inline(always)]
    pub fn send_now(&self, raw: &mut Raw, space: &shmlink::Communicator, to: (Rank, Tag)) -> bool {
        match self.bytes() {
            Some(bytes) => raw.send_now(space, to.0, to.1, bytes),
            None => raw.send_gapped_now(space, to, self),
        }
    }

    /// In bytes, when packed.
    #[inline]
    pub fn len(&self) -> usize {
        self.count * self.of.layout.size
    }

    #[inline]
    fn start(&self) -> Option<*mut u8> {
        let layout = &self.of.layout;
        if self.len() == 0 {
            return Some(std::ptr::dangling_mut());
        }
        let start = pointer(self.base.wrapping_add(layout.true_bounds.start));
        layout.is_contiguous(self.count).then_some(start)
    }

    /// Its bytes where they lie, unless there are gaps.
    #[inline]
    pub fn bytes(&self) -> Option<&'static [u8]> {
        // SAFETY: they are the program's buffer.
        self.start().map(|start| unsafe { slice::from_raw_parts(start, self.len()) })
    }

    /// Likewise, for a buffer that the call may write.
    #[inline]
    pub fn bytes_mut(&self) -> Option<&'static mut [u8]> {
        // SAFETY: they are the program's buffer, which overlaps no other of the call.
        self.start().map(|start| unsafe { slice::from_raw_parts_mut(start, self.len()) })
    }

    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = with_room(self.len())?;
        self.append_to(&mut bytes);
        Ok(bytes)
    }

    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        bytes.reserve(self.len());
        // SAFETY: there is room for them, and `copy` writes every one.
        unsafe {
            self.copy::<true>(0, bytes.as_mut_ptr().add(bytes.len()), self.len());
            bytes.set_len(bytes.len() + self.len());
        }
    }

    /// Gives the addresses of its packed bytes from `offset` on.
    #[inline]
    pub fn cursor(&self, offset: usize) -> Cursor<'_> {
        Cursor::new(&self.of.layout, self.base, self.count, offset)
    }

    /// [`transfer`] from `offset` on. All of one stripe needs no cursor, which takes as long to start as a short
    /// message takes to arrive.
    ///
    /// # Safety
    ///
    /// `packed` has `len` bytes, which may be written if it `IS_PACKING`.
    #[inline(always)]
    unsafe fn copy<const IS_PACKING: bool>(&self, offset: usize, packed: *mut u8, len: usize) {
        let is_one_item = self.count == 1 && offset == 0 && len == self.of.layout.size;
        // SAFETY: the runs are in the program's buffer, and have at most `len` bytes.
        unsafe {
            match self.of.stripe {
                Some(stripe) if is_one_item => {
                    let start = stripe.start.wrapping_add(self.base);
                    copy_stripe::<IS_PACKING>(Stripe { start, ..stripe }, packed);
                }
                _ => transfer::<IS_PACKING>(&mut self.cursor(offset), packed, len),
            }
        }
    }

    pub fn pack(&self, into: &mut [u8]) {
        self.pack_at(0, &mut into[..self.len()]);
    }

    /// Fills `into` with its packed bytes from `offset` on, as far as they go.
    pub fn pack_at(&self, offset: usize, into: &mut [u8]) {
        // SAFETY: the runs are in the program's buffer.
        unsafe { self.copy::<true>(offset, into.as_mut_ptr(), into.len()) }
    }

    /// Stores as many of `bytes` as there is room for.
    pub fn unpack(&self, bytes: &[u8]) {
        self.unpack_at(0, bytes);
    }

    /// The same, as its packed bytes from `offset` on.
    pub fn unpack_at(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: the runs are in the program's buffer, and `bytes` are only read.
        unsafe { self.copy::<false>(offset, bytes.as_ptr().cast_mut(), bytes.len()) }
    }
}

impl shmlink::Gapped for Data {
    fn len(&self) -> usize {
        self.len()
    }

    fn read(&self, offset: usize, into: &mut [u8]) {
        self.pack_at(offset, into);
    }

    fn write(&self, offset: usize, from: &[u8]) {
        self.unpack_at(offset, from);
    }
}
