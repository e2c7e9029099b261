//! From handles to objects.
//!
//! A handle that the library makes is a positive `int`: its kind, then its slot's generation, then
//! the slot's index. So it differs from every predefined one, converts to an integer for nothing,
//! and one that is stale, of another kind or made up gives an error, and is never followed.

use crate::error::{Result, require};

const INDEX_BITS: u32 = 21;
const GENERATION_BITS: u32 = 6;
const INDEX: usize = (1 << INDEX_BITS) - 1;
const GENERATION: usize = ((1 << GENERATION_BITS) - 1) << INDEX_BITS;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Communicator = 1,
    Datatype,
    Errhandler,
    Group,
    Info,
    Key,
    Message,
    Operator,
    Request,
    File,
    Session,
    Window,
    /// It has no table.
    Done,
}

impl Kind {
    pub const fn first_handle(self) -> usize {
        (self as usize) << (GENERATION_BITS + INDEX_BITS)
    }
}

pub struct Table<T> {
    kind: Kind,
    /// The handle that each answers to, and its object, unless that is yet to come.
    slots: Vec<(usize, Option<T>)>,
    free: Vec<usize>,
}

impl<T> Table<T> {
    pub const fn new(kind: Kind) -> Self {
        Self { kind, slots: Vec::new(), free: Vec::new() }
    }

    /// A handle whose slot is empty.
    #[inline(always)]
    pub fn reserve(&mut self) -> Result<usize> {
        let Some(handle) = self.free.pop() else { return self.grow() };
        self.slots[handle & INDEX].0 = handle;
        Ok(handle)
    }

    #[cold]
    fn grow(&mut self) -> Result<usize> {
        let (index, kind) = (self.slots.len(), self.kind);
        require!(index <= INDEX, ERR_NO_MEM, "all {index} {kind:?} handles are in use");
        self.slots.push((kind.first_handle() | index, None));
        Ok(kind.first_handle() | index)
    }

    #[inline]
    pub fn insert(&mut self, object: T) -> Result<usize> {
        self.insert_with(|| object).map(|(handle, _)| handle)
    }

    /// The same, made in place.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> T) -> Result<(usize, &mut T)> {
        let handle = self.reserve()?;
        let slot = &mut self.slots[handle & INDEX].1;
        std::mem::forget(slot.replace(make()));
        Ok((handle, slot.as_mut().expect("it was just filled")))
    }

    #[inline]
    pub fn slot(&mut self, handle: usize) -> Option<&mut Option<T>> {
        let (current, slot) = self.slots.get_mut(handle & INDEX)?;
        (*current == handle).then_some(slot)
    }

    #[inline]
    pub fn get(&mut self, handle: usize) -> Option<&mut T> {
        self.slot(handle)?.as_mut()
    }

    #[inline(always)]
    pub fn peek(&self, handle: usize) -> Option<&T> {
        self.slots.get(handle & INDEX).filter(|(current, _)| *current == handle)?.1.as_ref()
    }

    /// Frees the handle, and gives what its slot held.
    #[inline]
    pub fn remove(&mut self, handle: usize) -> Option<T> {
        let object = self.slot(handle)?.take();
        self.free(handle);
        object
    }

    /// Frees a handle that is sound, and drops its object where it is.
    #[inline(always)]
    pub fn free(&mut self, handle: usize) {
        *self.vacate(handle) = None;
    }

    /// The same, but the caller must empty what this gives.
    #[inline(always)]
    pub fn vacate(&mut self, handle: usize) -> &mut Option<T> {
        // No handle with another index can reach this slot.
        self.free.push(handle & !GENERATION | (handle + INDEX + 1) & GENERATION);
        let (current, slot) = &mut self.slots[handle & INDEX];
        *current = !handle;
        slot
    }
}
