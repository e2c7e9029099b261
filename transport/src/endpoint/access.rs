//! The endpoint's part in one-sided access: making memory, reaching a peer's, and waiting on it.

use std::marker::PhantomData;
use std::task::Poll;

use super::callbacks::assert_not_forked;
use super::driver::Driver;
use super::state::Endpoint;
use crate::engine::{Deadline, Engine, Window};
use crate::layout::{Header, Kind, RmaRequest};
use crate::link::Cells;
use crate::platform::{Access, Host, Platform, Wait};
use crate::route::{Look, Route};
use crate::{Cause, Element, Error, Rank, SystemError};

/// The memory that so many bytes take, which is whole pages.
fn spent_on(len: u64) -> u64 {
    len.checked_next_multiple_of(4096).unwrap_or(u64::MAX)
}

impl<P: Platform> Endpoint<P> {
    /// Makes this rank's part of an allocation, all zeros, and gives its offset if peers can map it.
    pub(crate) fn open_window<T: Element>(
        &mut self,
        number: u32,
        count: usize,
    ) -> Result<(Cells<P::Memory>, Option<u64>), Error> {
        let len = (count.max(1) as u64).saturating_mul(size_of::<T>() as u64);
        let (total, limit) = (
            self.engine.windows.open_bytes.saturating_add(spent_on(len)),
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
        let cells = Cells(memory);
        self.engine.windows.open_bytes = total;
        self.engine.windows.open.insert(
            number,
            Box::new(Window::<T, _> { cells: cells.clone(), piece, element: PhantomData }),
        );
        Ok((cells, piece.map(|piece| piece.offset)))
    }

    pub(crate) fn close_window(&mut self, number: u32) {
        let Some(window) = self.engine.windows.open.remove(&number) else { return };
        let (len, piece) = window.room();
        self.engine.windows.open_bytes -= spent_on(len as u64);
        if let (Some(piece), Some(mesh)) = (piece, self.engine.routes.bare()) {
            mesh.pool_mut().release_cells(piece);
        }
    }

    /// Maps `len` bytes of a peer's one-sided memory. `None` if the route to it is not bare shared memory.
    #[cold]
    pub(crate) fn map_window(
        &mut self,
        peer: Rank,
        offset: u64,
        len: usize,
    ) -> Result<Option<Cells<P::Memory>>, Error> {
        if self.engine.reach(peer)? != Route::SHARED_MEMORY || self.engine.routes.bare().is_none() {
            return Ok(None);
        }
        self.prepare(peer)?;
        if self.engine.routes.bare().is_some_and(|mesh| mesh.is_reliable(peer)) {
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
        let never = self.wait_until(Wait::Link(peer), Deadline::Never, |engine, _| {
            engine.route(peer)?;
            Poll::<Result<std::convert::Infallible, _>>::Pending
        });
        let Err(error) = never;
        error
    }

    /// The most bytes of cells that one put to `peer` can carry, once earlier puts have gone.
    pub(crate) fn room_for_cells(&mut self, peer: Rank) -> Result<usize, Error> {
        self.engine.reach(peer)?;
        self.await_room(peer)?;
        Ok((self.engine.max_body_bytes(peer)? - RmaRequest::CELLS_AT)
            .min(RmaRequest::MAX_ANSWER_BYTES))
    }

    /// Sends a request, and waits for its answer of `answer_len` bytes. With none, it waits until the
    /// request has gone.
    pub(crate) fn request(
        &mut self,
        peer: Rank,
        number: u32,
        request: RmaRequest<'_>,
        answer_len: usize,
    ) -> Result<Vec<u8>, Error> {
        self.engine.reach(peer)?;
        let (tag, body) = request.encode();
        if answer_len == 0 {
            self.engine.windows.unquiet.insert(peer, number);
        } else {
            self.check_may_wait()?;
            self.engine.windows.awaited = Some((peer, answer_len, Vec::new()));
        }
        self.engine.send_rma(peer, Header { kind: Kind::REQUEST, context: number, tag }, body);
        if answer_len == 0 {
            // Under a lock the rest of a put is queued, since a part of it may have gone.
            let waited = if self.engine.is_shared { Ok(()) } else { self.await_room(peer) };
            return waited.map(|()| Vec::new());
        }
        self.wait_until(Wait::Answer(peer), Deadline::Never, |engine, _| {
            match engine.windows.awaited.take_if(|(_, len, bytes)| bytes.len() == *len) {
                Some((.., answer)) => Poll::Ready(Ok(answer)),
                None => engine.has_unsent_rma(peer).map(|_| Poll::Pending)?,
            }
        })
    }

    /// Waits until the requests to `peer` have gone.
    fn await_room(&mut self, peer: Rank) -> Result<(), Error> {
        if !self.engine.has_unsent_rma(peer)? {
            return Ok(());
        }
        self.wait_until(Wait::Room(peer), Deadline::Never, |engine, _| {
            if engine.has_unsent_rma(peer)? { Poll::Pending } else { Poll::Ready(Ok(())) }
        })
    }

    /// Waits until every put is done, or its target is gone.
    pub(crate) fn quiet(&mut self) -> Result<(), Error> {
        self.engine.enter()?;
        Cells::<P::Memory>::quiet();
        if !self.engine.windows.unquiet.is_empty() {
            self.check_may_wait()?;
        }
        while let Some((peer, number)) = self.engine.windows.unquiet.pop_first() {
            match self.request(peer, number, RmaRequest::Quiet, 1) {
                Ok(_) | Err(Error::PeerGone { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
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
