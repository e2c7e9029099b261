//! The window, and the way to each member's data and control block.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};

use super::data::Mapped;
use super::private::{Private, SLOTS};
use crate::client::Await;
use crate::layout::RmaRequest;
use crate::link::Cells;
use crate::one_sided::access::Access;
use crate::one_sided::origin::{Origin, request};
use crate::platform::Update;
use crate::{Communicator, Endpoint, Error, Linux, Platform, Rank};

/// Where the data of a window lies. It is the same at every member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// In one range of the program's memory.
    Created,
    /// In the ranges of the program's memory that it attaches. Offsets are addresses.
    Dynamic,
    /// In new memory, which is all zeros.
    Allocated,
    /// Likewise, but in one piece that every member maps, in the order of their ranks.
    Shared,
}

/// Data at every member of a communicator, which each of them can access.
///
/// Any thread may make any call on it, but a rank holds each lock at most once, and one thread at a
/// time makes its collective calls and waits for each kind of signal.
///
/// # Errors
///
/// Every call can fail with [`Error::PeerGone`] and [`Error::System`], one that names a member with
/// [`Error::NoSuchRank`], and an access with [`Error::OutOfBounds`].
pub struct Window<P: Platform = Linux> {
    pub(super) members: Communicator,
    pub(super) flavor: Flavor,
    pub(super) parts: Box<[Part<P::Memory>]>,
    /// This rank's control block.
    pub(super) control: Cells<P::Memory>,
    pub(super) private: Private,
    pub(super) has_wide_atomics: bool,
    /// Every member reaches all data without frames. So a lock keeps apart the accumulates on elements
    /// that are no atomic cells. Otherwise the owner does, by carrying out all of them itself.
    pub(super) is_direct: bool,
    /// A request for this window has gone that has no answer, so that a flush must ask for one.
    pub(super) has_sent: AtomicBool,
    /// `None` unless its fences go by outboxes.
    pub(super) fences: Option<Fences>,
}

/// How far this member's fences by outboxes have got. A set has a bit for each member.
#[derive(Default)]
pub(super) struct Fences {
    /// How many have ended.
    pub(super) count: AtomicU32,
    /// The length of the puts that wait for the next, and the set of their targets.
    pub(super) filled: AtomicUsize,
    pub(super) targets: AtomicU32,
    /// The members that a fence which has begun has yet to hear. An interrupted one goes on from here.
    pub(super) unheard: AtomicU32,
    /// The members that may not have carried out their puts of the last.
    pub(super) behind: AtomicU32,
}

/// Some one-sided memory of a peer's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) number: u32,
    /// In the peer's segment, if this rank can map it.
    pub(super) offset: Option<u64>,
}

pub(super) struct Part<M> {
    pub(super) peer: Rank,
    pub(super) is_own: bool,
    /// The offset or the address of its first byte, and how many it has.
    pub(super) start: usize,
    pub(super) len: usize,
    pub(super) data_at: Place,
    pub(super) control_at: Place,
    /// Both are mapped on first use.
    pub(super) data: OnceLock<Mapped<M>>,
    pub(super) control: OnceLock<Cells<M>>,
    /// How many of its signals of each kind this rank has taken.
    pub(super) taken: [AtomicU32; 2],
    /// A thread of this rank holds the lock of its accumulates, or waits for it.
    pub(super) is_accumulating: Arc<AtomicBool>,
}

/// The indices of a control block, whose cells have 32 bits. `docs/layout.md` shows it.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) members: usize,
    pub(super) flavor: Flavor,
}

impl Block {
    const LINE: usize = 16;
    /// Each member reads the outboxes of all others.
    const MAX_WITH_OUTBOXES: usize = 8;
    /// Grows whenever a lock that the owner waits for may have come to its turn.
    pub(super) const BELL: usize = 0;
    /// The last fence that has brought the owner any puts, once it has carried them out.
    pub(super) const APPLIED: usize = 1;
    pub(super) const SLOT_CELLS: usize = 4;
    pub(super) const OUTBOX_CELLS: usize = 4 << 10;

    pub(super) fn slot(slot: usize) -> usize {
        Self::LINE + Self::SLOT_CELLS * slot
    }

    /// The first cell of lock 0 or 1, which is followed by two more and then one for each member.
    pub(super) fn lock(self, which: usize) -> usize {
        Self::slot(SLOTS) + which * (3 + self.members).next_multiple_of(Self::LINE)
    }

    /// How many signals of kind 0 or 1 have come from a member.
    pub(super) fn signals(self, kind: usize, from: usize) -> usize {
        self.lock(2) + kind * self.members + from
    }

    /// The first cell of outbox 0 or 1.
    pub(super) fn outbox(self, which: usize) -> usize {
        self.signals(2, 0).next_multiple_of(Self::LINE) + which * Self::OUTBOX_CELLS
    }

    /// Whether there is room for outboxes, which are used if all members map all blocks.
    pub(super) fn has_outboxes(self) -> bool {
        self.flavor == Flavor::Created && self.members <= Self::MAX_WITH_OUTBOXES
    }

    pub(super) fn len(self) -> usize {
        self.outbox(if self.has_outboxes() { 2 } else { 0 })
    }
}

impl<P: Platform> Window<P> {
    /// Its members.
    pub fn members(&self) -> &Communicator {
        &self.members
    }

    pub(super) fn block(&self) -> Block {
        Block { members: self.parts.len(), flavor: self.flavor }
    }

    pub(super) fn own(&self) -> usize {
        self.members.rank().0 as usize
    }

    #[inline(always)]
    pub(super) fn part(&self, rank: Rank) -> Result<&Part<P::Memory>, Error> {
        let size = self.parts.len() as u32;
        self.parts.get(rank.0 as usize).ok_or(Error::NoSuchRank { rank, size })
    }

    /// Makes an error speak of members.
    #[cold]
    pub(super) fn translate(&self, error: Error) -> Error {
        self.members.space.roster.translate(error)
    }

    /// Begins an access to mapped memory, and says whether its owner is still there.
    #[inline(always)]
    pub(super) fn enter(&self, endpoint: &mut Endpoint<P>, part: &Part<P::Memory>) -> bool {
        let engine = &mut endpoint.engine;
        if engine.owner != self.members.space.owner || !engine.try_enter() {
            return false;
        }
        match engine.routes.bare() {
            Some(mesh) if !part.is_own => mesh.live_link(part.peer).is_some(),
            _ => part.is_own,
        }
    }

    /// Whether accesses can come as frames.
    #[inline(always)]
    pub(super) fn is_served(&self) -> bool {
        !self.is_direct || matches!(self.flavor, Flavor::Created | Flavor::Dynamic)
    }

    /// Begins any other call.
    pub(super) fn check(&self, origin: &mut impl Origin<P>) -> Result<(), Error> {
        origin.visit(|endpoint| {
            self.members.space.owner.check(endpoint.engine.owner)?;
            endpoint.engine.enter()
        })
    }

    /// Why [`enter`](Self::enter) has failed.
    #[cold]
    pub(super) fn why_not(&self, origin: &mut impl Origin<P>, part: &Part<P::Memory>) -> Error {
        let waited = self.check(origin).and_then(|()| origin.wait_for(Await::Departure(part.peer)));
        waited.expect_err("that wait can only fail")
    }

    /// The link was made with the window, so the owner takes no part in this.
    pub(super) fn map(
        origin: &mut impl Origin<P>,
        (peer, offset): (Rank, u64),
        len: usize,
    ) -> Result<P::Memory, Error> {
        match origin.visit(|endpoint| endpoint.map_window(peer, offset, len.max(1))) {
            Ok(Some(cells)) => Ok(cells.0),
            Ok(None) | Err(Error::WouldBlock) => {
                Err(origin.wait_for(Await::Departure(peer)).expect_err("that wait can only fail"))
            }
            Err(error) => Err(error),
        }
    }

    /// A member's data, if it can be mapped and the member is still there.
    pub(super) fn mapped<'a>(
        &self,
        origin: &mut impl Origin<P>,
        part: &'a Part<P::Memory>,
    ) -> Result<Option<&'a Mapped<P::Memory>>, Error> {
        if let (None, Some(offset)) = (part.data.get(), part.data_at.offset) {
            let memory = Self::map(origin, (part.peer, offset), part.len)?;
            _ = part.data.set(Mapped { memory, has_wide_atomics: self.has_wide_atomics });
        }
        self.entered(origin, part, part.data.get())
    }

    /// The same for its control block.
    pub(super) fn control_of<'a>(
        &self,
        origin: &mut impl Origin<P>,
        part: &'a Part<P::Memory>,
    ) -> Result<Option<&'a Cells<P::Memory>>, Error> {
        if let (None, Some(offset)) = (part.control.get(), part.control_at.offset) {
            let len = self.block().len() * size_of::<u32>();
            _ = part.control.set(Cells(Self::map(origin, (part.peer, offset), len)?));
        }
        self.entered(origin, part, part.control.get())
    }

    fn entered<T>(
        &self,
        origin: &mut impl Origin<P>,
        part: &Part<P::Memory>,
        mapping: Option<T>,
    ) -> Result<Option<T>, Error> {
        match mapping {
            None => self.check(origin).map(|()| None),
            Some(_) if origin.visit(|endpoint| Ok(self.enter(endpoint, part)))? => Ok(mapping),
            Some(_) => Err(self.why_not(origin, part)),
        }
    }

    /// Accesses a member's control block, after all that this thread has done to that block before.
    pub(super) fn on_control<A: Access<P>>(
        &self,
        origin: &mut impl Origin<P>,
        (part, index): (&Part<P::Memory>, usize),
        access: A,
    ) -> Result<A::Outcome, Error> {
        let Some(cells) = self.control_of(origin, part)? else {
            self.has_sent.store(true, Relaxed);
            return access.by_frames(origin, part.peer, part.control_at.number, index);
        };
        if A::IS_WRITE {
            Cells::<P::Memory>::fence();
        }
        Ok(access.on_cells(cells, index))
    }

    /// Adds 1 to a cell on which the member may be waiting. If it `follows_data`, the member then sees
    /// all earlier accesses too.
    pub(super) fn bump(
        &self,
        origin: &mut impl Origin<P>,
        (part, index): (&Part<P::Memory>, usize),
        follows_data: bool,
    ) -> Result<(), Error> {
        let is_behind_frames = follows_data
            && self.has_sent.load(Relaxed)
            && origin.visit(|it| Ok(it.engine.client.origin.unquiet.contains_key(&part.peer)))?;
        Cells::<P::Memory>::fence();
        let Some(cells) = self.control_of(origin, part)?.filter(|_| !is_behind_frames) else {
            self.has_sent.store(true, Relaxed);
            let to = (part.peer, part.control_at.number);
            return request(origin, to, RmaRequest::Bump(index, 1).encode(), 0).map(drop);
        };
        cells.update::<u32>(index, Update::Add(1));
        // The end of a visit wakes this rank's own threads.
        origin.visit(|endpoint| {
            let link = endpoint.engine.routes.bare().and_then(|mesh| mesh.live_link(part.peer));
            link.into_iter().for_each(|link| link.tell_of_cells());
            Ok(())
        })
    }
}

impl<P: Platform> fmt::Debug for Window<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Window");
        fields.field("flavor", &self.flavor).field("members", &self.members).finish_non_exhaustive()
    }
}
