//! The endpoint's part in one-sided access: making memory, reaching a peer's, and waiting on it.

use std::marker::PhantomData;
use std::task::Poll;

use crate::client::{Await, Engine, OwnPart, Serve};
use crate::endpoint::{Endpoint, assert_not_forked};
use crate::engine::Deadline;
use crate::layout::Extent;
use crate::link::Cells;
use crate::platform::{Access, Host, Platform, Wait};
use crate::route::{Look, Route};
use crate::{Cause, Element, Error, Rank, SystemError};

/// The memory that so many bytes take, which is whole pages.
fn spent_on(len: u64) -> u64 {
    len.checked_next_multiple_of(4096).unwrap_or(u64::MAX)
}

/// Whether a wait is over. If not, a sleep ends when that changes.
pub(super) fn test_access(engine: &mut Engine<impl Host>, awaited: &Await) -> Result<bool, Error> {
    let (client, mut frames) = engine.split();
    client.origin.test(&mut frames, awaited)
}

impl<P: Platform> Endpoint<P> {
    /// Makes this rank's part of an allocation, all zeros, and gives its offset if peers can map it.
    pub(crate) fn open_window<T: Element>(
        &mut self,
        number: u32,
        count: usize,
    ) -> Result<(Cells<P::Memory>, Option<u64>), Error> {
        let len = (count.max(1) as u64).saturating_mul(size_of::<T>() as u64);
        let (memory, offset) = self.open_memory(number, len, |memory, piece| {
            Box::new(OwnPart::<T, _> { cells: Cells(memory), piece, element: PhantomData })
        })?;
        Ok((Cells(memory), offset))
    }

    /// The same for `len` bytes, on which the result of `server` carries out requests.
    pub(crate) fn open_memory(
        &mut self,
        number: u32,
        len: u64,
        server: impl FnOnce(P::Memory, Option<Extent>) -> Box<dyn Serve>,
    ) -> Result<(P::Memory, Option<u64>), Error> {
        let engine = &mut self.engine;
        let retiring = engine.client.retiring.clone();
        let may_read = |rank| rank != engine.rank() && engine.route(rank).is_ok();
        retiring.take_unread(may_read).into_iter().for_each(|it| self.close_window(it));
        let (total, limit) = (
            self.engine.client.windows.open_bytes.saturating_add(spent_on(len)),
            self.engine.settings().max_heap_memory,
        );
        if total > spent_on(limit) {
            return Err(Error::TooLong { len: total, limit, setting: "max_heap_memory" });
        }
        let too_big = SystemError::out_of_memory("map one-sided memory");
        let len = usize::try_from(len).map_err(|_| too_big)?;
        let (memory, piece) = match self.engine.routes.bare() {
            Some(mesh) => mesh.pool_mut().cut_cells(len).map(|(m, piece)| (m, Some(piece)))?,
            None => {
                let segment = self.engine.host().create()?;
                self.engine.host().reserve(&segment, 0, len)?;
                (self.engine.host().map(&segment, 0, len, Access::Write)?.ok_or(too_big)?, None)
            }
        };
        self.engine.client.windows.open_bytes = total;
        self.engine.client.windows.open.insert(number, server(memory.clone(), piece));
        Ok((memory, piece.map(|piece| piece.offset)))
    }

    pub(crate) fn close_window(&mut self, number: u32) {
        let Some(window) = self.engine.client.windows.open.remove(&number) else { return };
        let (len, piece) = window.room();
        self.engine.client.windows.open_bytes -= spent_on(len as u64);
        if let (Some(piece), Some(mesh)) = (piece, self.engine.routes.bare()) {
            mesh.pool_mut().release_cells(piece);
        }
    }

    /// Whether the route to `peer` is bare shared memory, as far as is known before the link is up.
    /// This starts the link.
    pub(crate) fn may_map(&mut self, peer: Rank) -> Result<bool, Error> {
        let route = self.engine.reach(peer)?;
        Ok(self.engine.routes.bare_to((route, peer)).is_some())
    }

    /// Maps `len` bytes of a peer's one-sided memory. `None` if the route to it is not bare shared memory.
    #[cold]
    pub(crate) fn map_window(
        &mut self,
        peer: Rank,
        offset: u64,
        len: usize,
    ) -> Result<Option<Cells<P::Memory>>, Error> {
        if !self.may_map(peer)? {
            return Ok(None);
        }
        self.prepare(peer)?;
        if !self.may_map(peer)? {
            return Ok(None);
        }
        let link = self.engine.routes.bare().and_then(|mesh| mesh.live_link(peer));
        match link.map(|link| link.map_cells(offset, len)).transpose()? {
            Some(Some(cells)) => return Ok(Some(cells)),
            Some(None) => {
                let cause = Cause::Corrupt("an allocation outside its one-sided memory");
                self.engine.routes.transport(Route::SHARED_MEMORY).disconnect(peer, cause);
            }
            None => {}
        }
        Err(self.departure_of(peer))
    }

    /// Runs `access` on the mapped memory of `peer`, unless that has left, and wakes it if need be.
    #[inline(always)]
    pub(crate) fn access_mapped<T>(
        &mut self,
        peer: Rank,
        is_write: bool,
        access: impl FnOnce() -> T,
    ) -> Result<T, Error> {
        if peer == self.rank() {
            return Ok(access());
        }
        let Some(link) = self.engine.routes.bare().and_then(|mesh| mesh.live_link(peer)) else {
            return Err(self.departure_of(peer));
        };
        let outcome = access();
        if is_write {
            link.tell_of_cells();
        }
        Ok(outcome)
    }

    /// The error for a peer whose link is ending, once its last frames are in.
    #[cold]
    fn departure_of(&mut self, peer: Rank) -> Error {
        self.await_access(&Await::Departure(peer)).expect_err("that wait can only fail")
    }

    /// Waits for what a one-sided call needs. Under a shared endpoint's lock it only looks.
    pub(crate) fn await_access(&mut self, awaited: &Await) -> Result<(), Error> {
        if test_access(&mut self.engine, awaited)? {
            return Ok(());
        }
        let what = match *awaited {
            Await::Link(peer) | Await::Departure(peer) => Wait::Link(peer),
            Await::Room(peer) => Wait::Room(peer),
            Await::Turn(peer) | Await::Answer(peer) => Wait::Answer(peer),
            Await::Cells(..) => Wait::Cell,
        };
        self.wait_until(what, Deadline::Never, |engine, _| {
            if test_access(engine, awaited)? { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
    }

    /// Carries out the requests that have arrived.
    pub(crate) fn serve_requests(&mut self) {
        self.engine.turn(Look::Quick);
    }

    /// Waits until `look` finds what it wants in one-sided memory, or `check_writers` finds that
    /// nobody is left to write it.
    #[inline(always)]
    pub(crate) fn await_cells<T>(
        &mut self,
        check_writers: impl Fn(&mut Engine<P::Host>) -> Result<(), Error>,
        is_served: bool,
        deadline: Deadline,
        mut look: impl FnMut() -> Option<T>,
    ) -> Result<T, Error> {
        for _ in 0..if is_served { 0 } else { self.engine.polls() } {
            if let Some(found) = look() {
                return Ok(found);
            }
            self.engine.host().relax();
        }
        assert_not_forked(self.engine.host());
        self.wait_until(Wait::Cell, deadline, |engine, is_thorough| {
            let found = look();
            assert_not_forked(engine.host());
            if let Some(found) = found {
                return Poll::Ready(Ok(found));
            }
            if is_thorough {
                check_writers(engine)?;
            }
            if let Some(mesh) = engine.routes.bare() {
                mesh.expect_cells();
            }
            Poll::Pending
        })
    }
}
