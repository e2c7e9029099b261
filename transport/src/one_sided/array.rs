//! Elements that are copied to and fro.

use std::fmt;
use std::time::Duration;

use super::access::common_calls;
use super::allocation::Allocation;
use crate::engine::Deadline;
use crate::{Element, Endpoint, Error, Linux, Platform, Rank};

/// An array at every member of a [`Heap`](super::Heap).
///
/// Elements are only ever copied in and out, since a peer may write at any time. Accesses that race
/// give a mix of old and new elements. An element itself tears only if it has 64 bits and a member's
/// processor has no atomics of that size.
pub struct Array<T, P: Platform = Linux>(pub(super) Allocation<T, P>);

impl<T: Element, P: Platform> Array<T, P> {
    /// Copies `values` into the part of `to`, which may be this rank, from `index` on.
    ///
    /// They may arrive later, and in any order, unless a [fence](super::Heap::fence), a
    /// [quiet](super::Heap::quiet) or a [barrier](super::Heap::barrier) says otherwise. They do
    /// arrive before a message that this rank sends to `to` afterwards.
    ///
    /// # Errors
    ///
    /// Those of [`get`](Self::get).
    #[inline]
    pub fn put(
        &self,
        endpoint: &mut Endpoint<P>,
        to: Rank,
        index: usize,
        values: &[T],
    ) -> Result<(), Error> {
        self.0.put(endpoint, (to, index), values)
    }

    common_calls!();
}

impl<T: Element, P: Platform> fmt::Debug for Array<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.show("Array", f)
    }
}
