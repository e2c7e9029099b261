//! Integers that are changed in one step.

use std::fmt;
use std::time::Duration;

use super::access::common_calls;
use super::allocation::Allocation;
use crate::engine::Deadline;
use crate::platform::Update;
use crate::{Endpoint, Error, Integer, Linux, Platform, Rank};

/// An array of atomic integers at every member of a [`Heap`](super::Heap).
///
/// A change is ordered after this rank's earlier writes only by a [fence](super::Heap::fence) or a
/// [quiet](super::Heap::quiet). Every call has the errors of [`get`](Self::get).
///
/// ```
/// use shmlink::{Endpoint, Heap, Rank};
///
/// let mut endpoint = Endpoint::init()?;
/// let heap = Heap::new(&endpoint.world());
/// let tickets = heap.atomics::<u32, _>(&mut endpoint, 1)?;
/// let ticket = tickets.fetch_add(&mut endpoint, Rank(0), 0, 1)?;
/// assert!(ticket < endpoint.size());
/// tickets.free(&mut endpoint)?;
/// # Ok::<(), shmlink::Error>(())
/// ```
pub struct Atomics<T, P: Platform = Linux>(pub(super) Allocation<T, P>);

#[allow(clippy::missing_errors_doc, reason = "the type's documentation gives them")]
impl<T: Integer, P: Platform> Atomics<T, P> {
    /// The integer at `index` of the part of `rank`.
    #[inline]
    pub fn load(&self, endpoint: &mut Endpoint<P>, rank: Rank, index: usize) -> Result<T, Error> {
        let mut value = [T::default()];
        self.0.get(endpoint, (rank, index), &mut value).map(|()| value[0])
    }

    /// Sets that integer. Like a put, this may arrive later.
    #[inline]
    pub fn store(
        &self,
        endpoint: &mut Endpoint<P>,
        rank: Rank,
        index: usize,
        value: T,
    ) -> Result<(), Error> {
        self.0.put(endpoint, (rank, index), &[value])
    }

    /// Adds `step`, wrapping around, and gives what was there.
    #[inline]
    pub fn fetch_add(
        &self,
        endpoint: &mut Endpoint<P>,
        rank: Rank,
        index: usize,
        step: T,
    ) -> Result<T, Error> {
        self.0.update(endpoint, (rank, index), Update::Add(step.into_cell()))
    }

    /// Stores `new`, and gives what was there.
    #[inline]
    pub fn swap(
        &self,
        endpoint: &mut Endpoint<P>,
        rank: Rank,
        index: usize,
        new: T,
    ) -> Result<T, Error> {
        self.0.update(endpoint, (rank, index), Update::Swap(new.into_cell()))
    }

    /// Stores `new` if `expected` is there, and in any case gives what was there.
    #[inline]
    pub fn compare_swap(
        &self,
        endpoint: &mut Endpoint<P>,
        rank: Rank,
        index: usize,
        expected: T,
        new: T,
    ) -> Result<T, Error> {
        let update = Update::CompareSwap { expected: expected.into_cell(), new: new.into_cell() };
        self.0.update(endpoint, (rank, index), update)
    }

    common_calls!();
}

impl<T: Integer, P: Platform> fmt::Debug for Atomics<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.show("Atomics", f)
    }
}
