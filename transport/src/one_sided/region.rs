//! One piece of memory for the program's own structures.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release};

use crate::platform::{CellAccess, CheckedCell, Combine, LINE_BYTES, Memory, Order, Update, Width};
use crate::schedule::Purpose;
use crate::{Communicator, Element, Endpoint, Error, Integer, Linux, Platform, Rank};

/// In place of an offset, for memory that cannot be mapped.
const PRIVATE: u64 = u64::MAX;

/// Memory that several ranks share, for a seqlock, a queue or any structure of the program's own.
///
/// Each rank divides it into [`Atomic`]s and [`Payload`]s, by the same calls in the same order. On
/// Linux an access is the bare instruction. Under loom and in the simulator of `shmlink-model`, the
/// same code has its orderings checked, and its payload watched for races.
///
/// ```
/// use std::sync::atomic::Ordering::{Acquire, Release};
/// use shmlink::{Endpoint, Heap, Rank};
///
/// let mut endpoint = Endpoint::init()?;
/// let mut region = Heap::new(&endpoint.world()).region(&mut endpoint, 64)?;
/// let (is_ready, text) = (region.atomic::<u32>()?, region.payload::<u8>(5)?);
/// if endpoint.rank() == Rank(0) {
///     text.write(0, b"hello");
///     is_ready.store(1, Release);
/// }
/// while is_ready.load(Acquire) == 0 {
///     region.spin_loop();
/// }
/// assert_eq!(text.get(4), b'o');
/// # Ok::<(), shmlink::Error>(())
/// ```
pub struct Region<P: Platform = Linux> {
    memory: P::Memory,
    len_bytes: usize,
    /// All before it has been given out, so no byte gets two roles.
    used_bytes: usize,
}

impl<P: Platform> Region<P> {
    /// All of `memory`, for a checking platform.
    #[doc(hidden)]
    pub fn over(memory: P::Memory) -> Self {
        Self { len_bytes: memory.len_bytes(), memory, used_bytes: 0 }
    }

    pub(super) fn share(
        members: &Communicator,
        endpoint: &mut Endpoint<P>,
        len_bytes: usize,
    ) -> Result<Self, Error> {
        let number = members.agree_on_number(endpoint, Purpose::Allocate)?;
        let memory = map_at_all(members, endpoint, number, len_bytes);
        let memory = memory.inspect_err(|_| endpoint.close_window(number))?;
        Ok(Self { memory, len_bytes, used_bytes: 0 })
    }

    /// Takes the next atomic integer, which starts as 0.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] if the region has no room left for it, or if it has 64 bits and the
    /// processor has no such atomics.
    pub fn atomic<T: Integer>(&mut self) -> Result<Atomic<T, P>, Error> {
        if T::WIDTH == Width::Eight && !P::Memory::HAS_WIDE_ATOMICS {
            return Err(Error::InvalidArgument("this processor has no 64-bit atomics".to_owned()));
        }
        let at = self.take::<T>(1)?;
        Ok(Atomic(CheckedCell::new(self.memory.clone(), at)))
    }

    /// Takes the next `len` elements of payload, which start as zeros.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] if the region has no room left for them.
    pub fn payload<T: Element>(&mut self, len: usize) -> Result<Payload<T, P>, Error> {
        let at = self.take::<T>(len)?;
        Ok(Payload { memory: self.memory.clone(), at, len, element: PhantomData })
    }

    /// Skips to the next multiple of 64 bytes, so that what follows has a cache line of its own.
    pub fn skip_to_cache_line(&mut self) {
        self.used_bytes = self.used_bytes.next_multiple_of(LINE_BYTES);
    }

    fn take<T: Element>(&mut self, count: usize) -> Result<usize, Error> {
        let at = self.used_bytes.next_multiple_of(size_of::<T>());
        let end = count.checked_mul(size_of::<T>()).and_then(|len| at.checked_add(len));
        self.used_bytes = end.filter(|&end| end <= self.len_bytes).ok_or_else(|| {
            let (name, len) = (T::NAME, self.len_bytes);
            Error::InvalidArgument(format!(
                "{count} of {name} at offset {at} do not fit a region of {len} bytes"
            ))
        })?;
        Ok(at)
    }

    /// [`std::sync::atomic::fence`], which a checker would not see.
    ///
    /// # Panics
    ///
    /// If `ordering` is `Relaxed`.
    #[inline(always)]
    #[track_caller]
    pub fn fence(&self, ordering: Ordering) {
        assert!(ordering != Relaxed, "a fence cannot be Relaxed");
        let location = Location::caller();
        P::Memory::program_fence(Order { ordering, on_failure: Relaxed, location });
    }

    /// [`std::hint::spin_loop`]. Call it in each turn of a loop that waits for another rank, so that
    /// a checker lets that rank run.
    #[inline(always)]
    pub fn spin_loop(&self) {
        P::Memory::spin_loop();
    }
}

/// Member 0 makes the memory, and stays until the others have mapped it.
fn map_at_all<P: Platform>(
    members: &Communicator,
    endpoint: &mut Endpoint<P>,
    number: u32,
    len_bytes: usize,
) -> Result<P::Memory, Error> {
    let is_owner = members.rank() == Rank(0);
    let opened = is_owner.then(|| endpoint.open_window::<u8>(number, len_bytes)).transpose();
    let own = members.agree_on_outcome(endpoint, opened)?;
    let mut card =
        own.as_ref().map_or([0; 2], |(_, offset)| [offset.unwrap_or(PRIVATE), len_bytes as u64]);
    members.all_reduce(endpoint, &mut card, u64::max)?;
    let [offset, owners_len] = card;
    let mapped = match own {
        Some((cells, _)) => Ok(Some(cells)),
        None if owners_len != len_bytes as u64 => Err(Error::InvalidArgument(format!(
            "rank {} asks for a region of {len_bytes} bytes, but rank 0 for {owners_len}",
            members.rank()
        ))),
        None if offset == PRIVATE => Ok(None),
        None => endpoint.map_window(members.space.roster.peer(Rank(0))?, offset, len_bytes.max(1)),
    };
    let why = "a region needs plain shared memory between each member and member 0";
    let mapped = mapped.and_then(|cells| cells.ok_or(Error::InvalidArgument(why.to_owned())));
    Ok(members.agree_on_outcome(endpoint, mapped)?.0)
}

/// An atomic integer in a [`Region`].
///
/// Each call does what its namesake of [`AtomicU32`](std::sync::atomic::AtomicU32) does, and panics
/// for the same orderings.
pub struct Atomic<T, P: Platform = Linux>(CheckedCell<T, P::Memory>);

#[allow(clippy::missing_errors_doc, clippy::missing_panics_doc, reason = "as in `std`")]
impl<T: Integer, P: Platform> Atomic<T, P> {
    /// Reads it.
    #[inline(always)]
    #[track_caller]
    pub fn load(&self, ordering: Ordering) -> T {
        assert!(!matches!(ordering, Release | AcqRel), "a load cannot be {ordering:?}");
        self.0.access(CellAccess::Load, ordering, Relaxed)
    }

    /// Writes it.
    #[inline(always)]
    #[track_caller]
    pub fn store(&self, value: T, ordering: Ordering) {
        assert!(!matches!(ordering, Acquire | AcqRel), "a store cannot be {ordering:?}");
        self.0.access(CellAccess::Store(value.into_cell()), ordering, Relaxed);
    }

    /// Stores `new`, and gives what was there.
    #[inline(always)]
    #[track_caller]
    pub fn swap(&self, new: T, ordering: Ordering) -> T {
        self.0.access(CellAccess::Update(Update::Swap(new.into_cell())), ordering, Relaxed)
    }

    /// Adds `step`, wrapping around, and gives what was there.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_add(&self, step: T, ordering: Ordering) -> T {
        self.0.access(CellAccess::Update(Update::Add(step.into_cell())), ordering, Relaxed)
    }

    /// Subtracts `step`, wrapping around, and gives what was there.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_sub(&self, step: T, ordering: Ordering) -> T {
        self.fetch_add(T::from_cell(step.into_cell().wrapping_neg()), ordering)
    }

    /// Sets the bits that `bits` has, and gives what was there.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_or(&self, bits: T, ordering: Ordering) -> T {
        self.combine(Combine::Or, bits, ordering)
    }

    /// Clears the bits that `bits` lacks, and gives what was there.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_and(&self, bits: T, ordering: Ordering) -> T {
        self.combine(Combine::And, bits, ordering)
    }

    /// Stores the lesser of its value and `limit`, and gives what was there.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_min(&self, limit: T, ordering: Ordering) -> T {
        self.combine(Combine::Min { is_signed: T::IS_SIGNED }, limit, ordering)
    }

    /// Stores the greater of its value and `limit`, and gives what was there.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_max(&self, limit: T, ordering: Ordering) -> T {
        self.combine(Combine::Max { is_signed: T::IS_SIGNED }, limit, ordering)
    }

    #[inline(always)]
    #[track_caller]
    fn combine(&self, how: Combine, operand: T, ordering: Ordering) -> T {
        self.0.access(CellAccess::Combine(how, operand.into_cell()), ordering, Relaxed)
    }

    /// Stores `new` if `current` is there. It gives what was there, as `Ok` if it stored.
    #[inline(always)]
    #[track_caller]
    pub fn compare_exchange(
        &self,
        current: T,
        new: T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<T, T> {
        assert!(!matches!(failure, Release | AcqRel), "a failure cannot be {failure:?}");
        let update = Update::CompareSwap { expected: current.into_cell(), new: new.into_cell() };
        let old = self.0.access(CellAccess::Update(update), success, failure);
        if old == current { Ok(old) } else { Err(old) }
    }

    /// Like [`compare_exchange`](Self::compare_exchange), but it may fail although `current` is there.
    /// Under every checker it sometimes does.
    #[inline(always)]
    #[track_caller]
    pub fn compare_exchange_weak(
        &self,
        current: T,
        new: T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<T, T> {
        assert!(!matches!(failure, Release | AcqRel), "a failure cannot be {failure:?}");
        self.0.swap_weakly(current, new, success, failure)
    }

    /// Stores what `change` makes of the value, and starts again if another rank was quicker. It
    /// gives what was there, as `Err` if `change` gave `None`.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_update(
        &self,
        set_order: Ordering,
        fetch_order: Ordering,
        mut change: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let mut old = self.load(fetch_order);
        while let Some(new) = change(old) {
            match self.compare_exchange(old, new, set_order, fetch_order) {
                Err(newer) => old = newer,
                stored => return stored,
            }
        }
        Err(old)
    }
}

/// Plain data in a [`Region`], which the program's atomics must protect.
///
/// Two accesses to an element, one of them a write, must be ordered. If they are not, a checker
/// reports the race. On Linux a read then gives a mix of old and new elements, and nothing worse.
/// Data that is read while it may be written, as in a seqlock, belongs in relaxed [`Atomic`]s.
///
/// # Panics
///
/// Every access panics if it is out of bounds, as a slice's does.
pub struct Payload<T, P: Platform = Linux> {
    memory: P::Memory,
    at: usize,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element, P: Platform> Payload<T, P> {
    /// Fills `into` with the elements from `index` on.
    #[inline(always)]
    #[track_caller]
    pub fn read(&self, index: usize, into: &mut [T]) {
        self.memory.read_elements(self.offset(index, into.len()), into, Location::caller());
    }

    /// Copies `values` to the elements from `index` on.
    #[inline(always)]
    #[track_caller]
    pub fn write(&self, index: usize, values: &[T]) {
        self.memory.write_elements(self.offset(index, values.len()), values, Location::caller());
    }

    /// Reads one element.
    #[inline(always)]
    #[track_caller]
    pub fn get(&self, index: usize) -> T {
        let mut value = [T::default()];
        self.read(index, &mut value);
        value[0]
    }

    /// Writes one element.
    #[inline(always)]
    #[track_caller]
    pub fn set(&self, index: usize, value: T) {
        self.write(index, &[value]);
    }

    #[inline(always)]
    #[track_caller]
    fn offset(&self, index: usize, count: usize) -> usize {
        let len = self.len;
        let fits = index <= len && count <= len - index;
        assert!(fits, "{count} elements from index {index} on do not fit a payload of {len}");
        self.at + index * size_of::<T>()
    }
}

impl<P: Platform> fmt::Debug for Region<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Region");
        fields.field("len_bytes", &self.len_bytes).field("used_bytes", &self.used_bytes);
        fields.finish_non_exhaustive()
    }
}

/// It shows no value, since to load one would be a step of the program.
impl<T: Integer, P: Platform> fmt::Debug for Atomic<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Atomic").field("element", &T::NAME).finish_non_exhaustive()
    }
}

impl<T: Element, P: Platform> fmt::Debug for Payload<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Payload");
        fields.field("element", &T::NAME).field("len", &self.len).finish_non_exhaustive()
    }
}
