//! The endpoint's part in one-sided access: making memory, reaching a peer's, and waiting on it.

use std::marker::PhantomData;
use std::task::Poll;

use super::posted::Posted;
use super::windows::Window;
use super::{Endpoint, Members, Patience};
use crate::layout::{Header, Kind, RmaRequest};
use crate::link::Cells;
use crate::platform::{Access, Host, Platform, Wait};
use crate::route::{Look, Route};
use crate::{Cause, Element, Error, Rank, SystemError};

impl<P: Platform> Endpoint<P> {
    /// Makes this rank's part of an allocation, all zeros, and gives its offset if peers can map it.
    pub(crate) fn open_window<T: Element>(
        &mut self,
        number: u32,
        count: usize,
    ) -> Result<(Cells<P::Memory>, Option<u64>), Error> {
        let len = (count.max(1) as u64).saturating_mul(size_of::<T>() as u64);
        let (total, limit) =
            (self.desk.windows.open_bytes.saturating_add(len), self.settings.max_heap_memory);
        if total > limit {
            return Err(Error::TooLong { len: total, limit, setting: "max_heap_memory" });
        }
        let too_big = SystemError::out_of_memory("map one-sided memory");
        let len = usize::try_from(len).map_err(|_| too_big)?;
        let (memory, piece) = match self.routes.bare() {
            Some(mesh) => mesh.pool_mut().cut_cells(len).map(|(m, piece)| (m, Some(piece)))?,
            None => {
                let segment = self.host.create()?;
                self.host.reserve(&segment, 0, len)?;
                (self.host.map(&segment, 0, len, Access::Write)?.ok_or(too_big)?, None)
            }
        };
        let cells = Cells(memory);
        self.desk.windows.open_bytes = total;
        self.desk.windows.open.insert(
            number,
            Box::new(Window::<T, _> { cells: cells.clone(), piece, element: PhantomData }),
        );
        Ok((cells, piece.map(|piece| piece.offset)))
    }

    pub(crate) fn close_window(&mut self, number: u32) {
        let Some(window) = self.desk.windows.open.remove(&number) else { return };
        let (len, piece) = window.room();
        self.desk.windows.open_bytes -= len as u64;
        if let (Some(piece), Some(mesh)) = (piece, self.routes.bare()) {
            mesh.pool_mut().release_cells(piece);
        }
    }

    /// Maps `len` bytes of a peer's pool. `None` if the route to it is not bare shared memory.
    #[cold]
    pub(crate) fn map_window(
        &mut self,
        peer: Rank,
        offset: u64,
        len: usize,
    ) -> Result<Option<Cells<P::Memory>>, Error> {
        if self.reach(peer)? != Route::SHARED_MEMORY || self.routes.bare().is_none() {
            return Ok(None);
        }
        self.await_link(peer, Patience::Endless)?;
        let link = self.routes.bare().and_then(|mesh| mesh.live_link(peer));
        match link.map(|link| link.map_cells(offset, len)).transpose()? {
            Some(Some(cells)) => return Ok(Some(cells)),
            Some(None) => {
                let cause = Cause::Corrupt("an allocation outside its pool");
                self.routes.transport(Route::SHARED_MEMORY).disconnect(peer, cause);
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
        if peer == self.rank {
            return Ok(access());
        }
        let Some(link) = self.routes.bare().and_then(|mesh| mesh.live_link(peer)) else {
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
        let never = self.wait_until(Wait::Link(peer), Patience::Endless, |this| {
            this.desk.peers.named(peer)?;
            Poll::<Result<std::convert::Infallible, _>>::Pending
        });
        let Err(error) = never;
        error
    }

    /// The most bytes of cells that one put to `peer` can carry.
    pub(crate) fn room_for_cells(&mut self, peer: Rank) -> Result<usize, Error> {
        let route = self.reach(peer)?;
        Ok((self.routes.max_body_bytes(route) - RmaRequest::CELLS_AT)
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
        self.reach(peer)?;
        if let RmaRequest::Put(..) = request {
            self.desk.windows.unquiet.insert(peer, number);
        }
        let (tag, body) = request.encode();
        let header = Header { kind: Kind::REQUEST, context: number, tag };
        let send = |this: &mut Self| {
            this.desk.peers.named(peer)?;
            let Some((_, mut lane)) = this.lane(peer) else { return Poll::Pending };
            match (lane.send(header, &body, None), lane.failure) {
                (Some(_), _) => Poll::Ready(Ok(())),
                (None, Some(error)) => Poll::Ready(Err(error.into())),
                (None, None) => Poll::Pending,
            }
        };
        match send(self) {
            Poll::Ready(sent) => sent?,
            Poll::Pending => self.wait_until(Wait::Room(peer), Patience::Endless, send)?,
        }
        if answer_len == 0 {
            return Ok(Vec::new());
        }
        self.desk.windows.awaited = Some((peer, answer_len, Vec::new()));
        self.wait_until(Wait::Answer(peer), Patience::Endless, |this| {
            match this.desk.windows.awaited.take_if(|(_, len, bytes)| bytes.len() == *len) {
                Some((.., answer)) => Poll::Ready(Ok(answer)),
                None => this.desk.peers.named(peer).map(|_| Poll::Pending)?,
            }
        })
    }

    /// Waits until every put is done, or its target is gone.
    pub(crate) fn quiet(&mut self) -> Result<(), Error> {
        self.enter()?;
        Cells::<P::Memory>::quiet();
        while let Some((peer, number)) = self.desk.windows.unquiet.pop_first() {
            match self.request(peer, number, RmaRequest::Quiet, 1) {
                Ok(_) | Err(Error::PeerGone { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Carries out the requests that have arrived.
    pub(crate) fn serve_requests(&mut self) {
        self.poll(Look::Quick, &mut Posted::nothing());
        self.pump();
    }

    /// Waits until `look` finds what it wants in memory that `writers` may write.
    #[inline(always)]
    pub(crate) fn await_cells<T>(
        &mut self,
        writers: &dyn Members,
        is_served: bool,
        patience: Patience,
        mut look: impl FnMut() -> Option<T>,
    ) -> Result<T, Error> {
        for _ in 0..if is_served { 0 } else { self.polls() } {
            if let Some(found) = look() {
                return Ok(found);
            }
            self.host.relax();
        }
        self.assert_not_forked();
        let mut has_doubts = true;
        self.wait_until(Wait::Cell, patience, |this| {
            let found = look();
            this.assert_not_forked();
            if let Some(found) = found {
                return Poll::Ready(Ok(found));
            }
            if std::mem::take(&mut has_doubts) || this.is_dozing {
                this.check_writers(writers, patience)?;
            }
            if let Some(mesh) = this.routes.bare() {
                mesh.expect_cells();
            }
            Poll::Pending
        })
    }
}
