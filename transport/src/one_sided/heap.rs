//! Allocation, and the calls that order accesses.

use super::allocation::Allocation;
use super::origin::quiet_all;
use super::{Array, Atomics, Region};
use crate::link::Cells;
use crate::{Communicator, Element, Endpoint, Error, Integer, Platform};

/// A symmetric heap: each allocation has a part of the same length at every member of a
/// communicator, and each member can read and write every part.
///
/// ```
/// use shmlink::{Endpoint, Heap, Rank};
///
/// let mut endpoint = Endpoint::init()?;
/// let next = Rank((endpoint.rank().0 + 1) % endpoint.size());
/// let heap = Heap::new(&endpoint.world());
/// let data = heap.array::<f64, _>(&mut endpoint, 3)?;
/// let ready = heap.atomics::<u32, _>(&mut endpoint, 1)?;
///
/// data.put(&mut endpoint, next, 0, &[1.0, 2.0, 3.0])?;
/// heap.fence(&mut endpoint)?;
/// ready.store(&mut endpoint, next, 0, 1)?;
///
/// ready.wait_until(&mut endpoint, 0, |flag| flag == 1)?;
/// let (mut own, me) = ([0.0; 3], endpoint.rank());
/// data.get(&mut endpoint, me, 0, &mut own)?;
/// assert_eq!(own, [1.0, 2.0, 3.0]);
/// data.free(&mut endpoint)?;
/// # Ok::<(), shmlink::Error>(())
/// ```
///
/// On plain shared memory an access is a copy, and the owner takes no part in it once the two have
/// a link. On any other route, as with the setting `reliable`, the owner carries it out within its
/// own calls. No access, and no barrier, waits behind unmatched messages.
#[derive(Clone, Debug)]
pub struct Heap {
    members: Communicator,
}

impl Heap {
    /// The heap of a communicator's members, which has its ranks. This sends nothing.
    pub fn new(members: &Communicator) -> Self {
        Self { members: members.clone() }
    }

    /// Allocates `len` zeros at every member. It is a
    /// [collective call](Communicator#collective-calls).
    ///
    /// # Errors
    ///
    /// Those of a collective call. These fail it at every member, and leave the heap working:
    /// [`Error::InvalidArgument`] if types or lengths differ, [`Error::TooLong`] beyond
    /// `max_heap_memory`, and [`Error::System`]. The others get those two as [`Error::Abandoned`].
    pub fn array<T: Element, P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        len: usize,
    ) -> Result<Array<T, P>, Error> {
        Allocation::new(&self.members, endpoint, len, false).map(Array)
    }

    /// Like [`array`](Self::array), for integers that are changed atomically.
    ///
    /// # Errors
    ///
    /// Also [`Error::InvalidArgument`] for 64-bit integers, if a member's processor has no such
    /// atomics.
    pub fn atomics<T: Integer, P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        len: usize,
    ) -> Result<Atomics<T, P>, Error> {
        Allocation::new(&self.members, endpoint, len, true).map(Atomics)
    }

    /// Makes one [`Region`] of `len_bytes` zeros, which all members map. It is a
    /// [collective call](Communicator#collective-calls).
    ///
    /// The memory counts against the `max_heap_memory` of member 0 until that leaves the job. It
    /// stays usable for as long as any handle on it lives, whoever has left or died.
    ///
    /// # Errors
    ///
    /// Those of [`array`](Self::array), and [`Error::InvalidArgument`] unless every member reaches
    /// member 0 by plain shared memory, as none does with the setting `reliable`.
    pub fn region<P: Platform>(
        &self,
        endpoint: &mut Endpoint<P>,
        len_bytes: usize,
    ) -> Result<Region<P>, Error> {
        Region::share(&self.members, endpoint, len_bytes)
    }

    /// Orders this rank's writes to each member: whoever sees a later one sees the earlier ones too.
    /// It never waits.
    ///
    /// # Errors
    ///
    /// Only those of every call.
    #[inline]
    pub fn fence<P: Platform>(&self, endpoint: &mut Endpoint<P>) -> Result<(), Error> {
        endpoint.engine.enter()?;
        Cells::<P::Memory>::fence();
        Ok(())
    }

    /// Waits until all this rank's writes can be seen by every member.
    ///
    /// # Errors
    ///
    /// Only those of every call. A write to a member that has since left counts as done.
    pub fn quiet<P: Platform>(&self, endpoint: &mut Endpoint<P>) -> Result<(), Error> {
        quiet_all(endpoint)
    }

    /// Waits until every member has called this. Each then sees all that any wrote before.
    ///
    /// # Errors
    ///
    /// Those of [`Communicator::barrier`].
    pub fn barrier<P: Platform>(&self, endpoint: &mut Endpoint<P>) -> Result<(), Error> {
        quiet_all(endpoint)?;
        self.members.barrier(endpoint)
    }
}
