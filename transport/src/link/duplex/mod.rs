//! One link: frames to and from one peer.

mod receiving;
mod sending;

use std::sync::Arc;

use super::doorbell::{Doorbell, hear_rings};
use super::draining::DrainingLink;
use super::lease::Backchannel;
use super::peer_pool::PeerPool;
use super::prefetcher::Prefetcher;
use super::tickets::Tickets;
use super::{Cells, Consumer, Halves, PeerMemory, Pool, Producer, RingReader, Usage};
use crate::layout::{Farewell, Geometry, Greeting, RingLayout, RingNews, Slot, Wants};
use crate::platform::record::Peer;
use crate::platform::{
    Access, Claim, Distance, Host, Meeting, Memory, Note, Site, SystemError, Width,
};
use crate::{Cause, Rank};

/// What a link is made from, once both ends have greeted.
pub struct Sides<H: Host> {
    /// The connection on which they did.
    pub wire: H::Wire,
    /// Both halves, [formatted](Halves::format).
    pub halves: Halves<H::Memory>,
    /// What this end said.
    pub ours: Greeting,
    /// What the peer said.
    pub theirs: Greeting,
    /// The peer's pool.
    pub their_pool: H::Segment,
    /// The peer's one-sided memory.
    pub their_cells: H::Segment,
    /// How they met, unless they are of one job.
    pub meeting: Option<Meeting>,
}

/// One end of a link. An error from any call ends the link, with that cause.
pub struct Link<H: Host> {
    producer: Producer<H::Memory>,
    consumer: Consumer<H::Memory>,
    doorbell: Doorbell<H::Memory>,
    prefetcher: Prefetcher,
    distance: Distance,
    /// The wire has hung up. The FIFO may still hold entries.
    hung_up: bool,
    tickets: Tickets<H::Memory>,
    their_pool: PeerPool<H>,
    their_cells: H::Segment,
    _name_on_board: Option<Claim>,
    back: Arc<Backchannel<H>>,
    peer: Rank,
    peer_memory: PeerMemory<H>,
    pub(super) epoch: u32,
}

impl<H: Host> Link<H> {
    /// The link to `peer`. It publishes its progress about every `lazy_free` slots.
    pub fn new(host: &H, peer: Rank, sides: Sides<H>, lazy_free: u32) -> Self {
        let Sides { wire, halves, ours, theirs, their_pool, their_cells, meeting } = sides;
        let doorbell =
            Doorbell::new(halves.clone(), ours.has_heavy_fence && theirs.has_heavy_fence);
        let row = host.board().row(peer);
        row.set(Peer::Pid, host.peer_pid(&wire).into());
        row.set(Peer::LinkId, meeting.as_ref().map_or(0, |meeting| meeting.id));
        let back = Arc::new(Backchannel {
            host: host.clone(),
            wire: Arc::new(wire),
            doorbell: doorbell.clone(),
            geometry: ours.geometry,
            row,
        });
        Self {
            producer: Producer::new(halves.clone(), ours.geometry),
            tickets: Tickets::new(halves.theirs.clone(), theirs.geometry),
            consumer: Consumer::new(halves, theirs.geometry, lazy_free),
            their_pool: PeerPool::new(their_pool, Arc::clone(&back)),
            their_cells,
            _name_on_board: meeting.and_then(|meeting| host.board().meeting(&meeting)),
            peer_memory: PeerMemory::new(host, Arc::clone(&back.wire), theirs.cookie),
            doorbell,
            prefetcher: Prefetcher::default(),
            distance: Distance::default(),
            hung_up: false,
            epoch: 0,
            back,
            peer,
        }
    }

    /// Wakes the peer if it sleeps for want of `news`, which has just been published.
    #[inline(always)]
    fn tell(&mut self, news: Wants) {
        if self.doorbell.must_ring(news) {
            self.ring();
        }
    }

    #[cold]
    fn ring(&self) {
        self.back.host.note(Note::Rang(self.peer));
        self.back.host.ring(&self.back.wire);
    }

    /// Maps the peer's part of a one-sided allocation. `None` if the peer has no such memory.
    ///
    /// It is private to the crate, because the range must be one that the peer has named.
    pub(crate) fn map_cells(
        &self,
        offset: u64,
        len: usize,
    ) -> Result<Option<Cells<H::Memory>>, SystemError> {
        let is_aligned = offset.is_multiple_of(Width::Eight.bytes() as u64);
        let memory = self.back.host.map(&self.their_cells, offset, len, Access::Write)?;
        Ok(memory.filter(|_| is_aligned).map(Cells))
    }

    /// Maps a ring that the peer has named. `None` if it has no such memory, or this process no room.
    pub fn map_ring(&self, news: RingNews) -> Option<RingReader<H::Memory>> {
        let RingNews { offset, generation, .. } = news;
        offset.is_multiple_of(Slot::LEN as u64).then_some(())?;
        let memory =
            self.back.host.map(&self.their_pool.segment, offset, RingLayout::LEN, Access::Read);
        Some(RingReader::new(memory.ok()??, generation))
    }

    /// Wakes the peer if it may be waiting for the cells that have just been written, or for a ring.
    #[inline(always)]
    pub fn tell_of_cells(&mut self) {
        self.tell(Wants::ROOM);
    }

    pub(super) fn halves(&self) -> &Halves<H::Memory> {
        &self.doorbell.halves
    }

    #[inline(always)]
    fn farewell(&self) -> u32 {
        self.doorbell.halves.theirs.load(Geometry::FAREWELL_AT, Site::FarewellRead)
    }

    #[inline(always)]
    pub(super) fn peer_has_left(&self) -> bool {
        self.hung_up || self.farewell() != 0
    }

    fn cause_of(&self, farewell: u32) -> Option<Cause> {
        Some(match Farewell::decode(farewell) {
            Some(Farewell::Exited) => Cause::Exited,
            Some(Farewell::Panicked) => Cause::Crashed,
            Some(Farewell::Disconnected) => Cause::Disconnected,
            None if farewell != 0 => Cause::Corrupt("a farewell that is none"),
            None if self.hung_up => Cause::Crashed,
            None => return None,
        })
    }

    /// Whether a poll would find an entry.
    pub(super) fn has_entry(&self) -> bool {
        self.consumer.has_entry()
    }

    /// Whether a poll would find an entry or an end.
    pub fn has_news(&self) -> bool {
        self.consumer.has_entry() || self.peer_has_left()
    }

    /// Whether the peer has taken every frame sent so far.
    pub fn is_drained(&mut self) -> Result<bool, Cause> {
        Ok(self.producer.is_drained()?)
    }

    /// Asks to be rung for new entries and, if `is_blocked` or a completion is due, for room. The
    /// caller then issues the nap's fence and looks once more.
    pub fn arm(&mut self, is_blocked: bool) {
        let wants_room = is_blocked || self.tickets.owes_completions();
        self.doorbell.ask(if wants_room { Wants::ANYTHING } else { Wants::ENTRY });
    }

    /// Asks to be rung no more.
    pub fn disarm(&mut self) {
        self.doorbell.ask(Wants::NOTHING);
    }

    /// Takes what the wire holds, after an event on it.
    pub fn answer_wire(&mut self) -> Result<(), Cause> {
        hear_rings(&self.back.host, &self.back.wire, &mut self.doorbell, &mut self.hung_up)
    }

    /// Takes back the fragments and loans that the peer has acknowledged.
    pub fn reap(&mut self, pool: &mut Pool<H>) {
        self.tickets.reap(pool);
    }

    /// Has the status board show how many loans the peer holds.
    pub(super) fn show_loans(&self) {
        self.back.row.set(Peer::LoansOut, self.tickets.loans_out().into());
    }

    /// What has not been taken back.
    pub fn usage(&self) -> Usage {
        Usage {
            fragments_out: self.tickets.fragments_out(),
            loans_out: self.tickets.loans_out(),
            is_full: self.tickets.is_full(),
        }
    }

    pub(super) fn tickets(&self) -> &Tickets<H::Memory> {
        &self.tickets
    }

    pub(super) fn tickets_mut(&mut self) -> &mut Tickets<H::Memory> {
        &mut self.tickets
    }

    pub(super) fn owes_completions(&self) -> bool {
        self.tickets.owes_completions()
    }

    /// The peer's private memory, unless the peer has left.
    pub fn peer_memory(&mut self) -> Option<&mut PeerMemory<H>> {
        (!self.peer_has_left()).then_some(&mut self.peer_memory)
    }

    /// Tells the peer that nothing more will be published.
    pub fn say_farewell(&self, farewell: Farewell) {
        self.doorbell.halves.ours.store(
            Geometry::FAREWELL_AT,
            farewell as u32,
            Site::FarewellPublish,
        );
        // Leases may keep the wire open, so its hang-up cannot be left to wake the peer.
        self.back.host.ring(&self.back.wire);
    }

    /// Ends the link, but remembers what the peer may still be reading.
    pub(super) fn end(self) -> DrainingLink<H> {
        self.say_farewell(Farewell::Disconnected);
        let Self { mut doorbell, tickets, back, hung_up, .. } = self;
        doorbell.ask(Wants::NOTHING);
        DrainingLink { wire: Arc::clone(&back.wire), doorbell, tickets, hung_up }
    }
}
