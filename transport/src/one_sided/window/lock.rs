//! The locks: ticket locks for readers and writers, which serve in the order of arrival.
//!
//! A lock is cells of its target's control block, so any mix of mappings and frames works. It counts
//! *requests* and *releases*, the writers in the low half of a cell and the readers in the high half.
//! A carry between the halves happens alike in both counts. A member's *ticket* is the count of
//! requests before its own. A writer enters when the releases equal its ticket, and a reader when
//! their low halves do.
//!
//! ```text
//! waiter                               holder
//!   state := busy                        add to the releases
//!   add to the requests                  fence                       (QuietFence)
//!   state := waiting, with the ticket    read the requests and the states
//!   fence             (QuietFence)       ring those whose turn may have come
//!   read the states, then the releases   state := idle
//!   sleep until its own bell rings
//! ```
//!
//! Whichever fence comes second sees what the other side wrote before its own, so the waiter finds the
//! release or the holder finds the waiter.
//!
//! A state is not idle from before the request until after the last ring. So a waiter watches just
//! those members, and gives up if one is gone. Its ticket is then never released, and so it marks the
//! lock as *broken*, which fails every other wait for it, now and later.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::parts::{Block, Part, Window};
use crate::client::Await;
use crate::link::Cells;
use crate::one_sided::access::{Change, Get, Put};
use crate::one_sided::origin::Origin;
use crate::platform::Update;
use crate::{Cause, Error, Platform, Rank};

/// Fewer requests than this are outstanding, so neither half of a count catches up with itself.
pub(super) const MAX_MEMBERS: usize = u16::MAX as usize;

/// The two locks of each target.
const PROGRAMS: usize = 0;
const ACCUMULATES: usize = 1;

/// The cells of a lock.
const REQUESTS: usize = 0;
const RELEASES: usize = 1;
const BROKEN: usize = 2;
const STATES: usize = 3;

/// The high half of `BROKEN`, whose low half is the member that is to blame.
const CRASHED: u32 = 1;
const EXITED: u32 = 2;
const GAVE_UP: u32 = 3;

/// A member's state. One that waits has the low half of its ticket in the high half.
const IDLE: u32 = 0;
const BUSY: u32 = 1;

/// How a lock is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// With any others who share it.
    Shared,
    /// Alone.
    Exclusive,
}

impl LockMode {
    fn step(self) -> u32 {
        if self == Self::Shared { 1 << 16 } else { 1 }
    }

    fn admits(self, ticket: u32, releases: u32) -> bool {
        if self == Self::Shared { ticket as u16 == releases as u16 } else { ticket == releases }
    }

    fn waiting(self, ticket: u32) -> u32 {
        ticket << 16 | (2 + self as u32)
    }
}

/// One lock of one target.
struct Lock<'a, P: Platform> {
    window: &'a Window<P>,
    target: &'a Part<P::Memory>,
    first_cell: usize,
    mode: LockMode,
}

impl<P: Platform> Lock<'_, P> {
    fn set(&self, origin: &mut impl Origin<P>, cell: usize, value: u32) -> Result<(), Error> {
        self.window.on_control(origin, (self.target, self.first_cell + cell), Put(&[value]))
    }

    fn set_state(&self, origin: &mut impl Origin<P>, state: u32) -> Result<(), Error> {
        self.set(origin, STATES + self.window.own(), state)
    }

    fn get(&self, origin: &mut impl Origin<P>, cell: usize, into: &mut [u32]) -> Result<(), Error> {
        self.window.on_control(origin, (self.target, self.first_cell + cell), Get(into))
    }

    fn states(&self, origin: &mut impl Origin<P>) -> Result<Vec<u32>, Error> {
        let mut states = vec![IDLE; self.window.parts.len()];
        self.get(origin, STATES, &mut states).map(|()| states)
    }

    /// Counts a request or a release, and gives the count before it.
    fn count(&self, origin: &mut impl Origin<P>, cell: usize) -> Result<u32, Error> {
        let add = Change(Update::Add(self.mode.step().into()), PhantomData);
        self.window.on_control(origin, (self.target, self.first_cell + cell), add)
    }

    fn has_turn(&self, origin: &mut impl Origin<P>, ticket: u32) -> Result<bool, Error> {
        let mut cells = [0; 2];
        self.get(origin, RELEASES, &mut cells)?;
        let [releases, broken] = cells;
        if broken == 0 {
            return Ok(self.mode.admits(ticket, releases));
        }
        let rank = self.window.parts.get(usize::from(broken as u16)).unwrap_or(self.target).peer;
        Err(match broken >> 16 {
            CRASHED => Error::PeerGone { rank, cause: Cause::Crashed },
            EXITED => Error::PeerGone { rank, cause: Cause::Exited },
            _ => Error::Abandoned { rank, reason: "it has broken a lock of the window".to_owned() },
        })
    }

    fn acquire(&self, origin: &mut impl Origin<P>) -> Result<(), Error> {
        self.set_state(origin, BUSY)?;
        let acquired = self.count(origin, REQUESTS).and_then(|ticket| {
            if self.has_turn(origin, ticket)? { Ok(()) } else { self.wait(origin, ticket) }
        });
        acquired.inspect_err(|error| _ = self.give_up(origin, error))
    }

    #[cold]
    fn wait(&self, origin: &mut impl Origin<P>, ticket: u32) -> Result<(), Error> {
        let Self { window, target, .. } = *self;
        self.set_state(origin, self.mode.waiting(ticket))?;
        let mut departure = None;
        loop {
            let rings = window.control.load(Block::BELL);
            Cells::<P::Memory>::quiet();
            let states = self.states(origin)?;
            if self.has_turn(origin, ticket)? {
                return self.set_state(origin, BUSY);
            }
            let active = window.parts.iter().zip(states).filter(|(_, state)| *state != IDLE);
            let watched = Vec::from_iter(active.map(|(part, _)| part).chain([target]));
            if let Some(error @ Error::PeerGone { rank, .. }) = departure
                && watched.iter().any(|part| part.peer == rank)
            {
                return Err(error);
            }
            // A member may have released the lock and then left, so this looks once more.
            departure = match origin.wait_for(window.change_of(Block::BELL, rings, watched)) {
                gone @ Err(Error::PeerGone { .. }) => gone.err(),
                outcome => outcome.map(|()| None)?,
            };
        }
    }

    /// Breaks the lock, unless it is broken, and wakes all who wait for it.
    #[cold]
    fn give_up(&self, origin: &mut impl Origin<P>, why: &Error) -> Result<(), Error> {
        let members = &self.window.members;
        let (how, culprit) = match *why {
            Error::PeerGone { rank, cause } => {
                (if cause.is_clean() { EXITED } else { CRASHED }, members.space.roster.member(rank))
            }
            _ => (GAVE_UP, None),
        };
        let new = (how << 16 | culprit.unwrap_or(members.rank()).0).into();
        let mark = Change::<u32>(Update::CompareSwap { expected: 0, new }, PhantomData);
        self.window.on_control(origin, (self.target, self.first_cell + BROKEN), mark)?;
        Cells::<P::Memory>::quiet();
        self.ring(origin, |state| state > BUSY)?;
        self.set_state(origin, IDLE)
    }

    fn release(&self, origin: &mut impl Origin<P>) -> Result<(), Error> {
        let mut release = || {
            let releases = self.count(origin, RELEASES)?.wrapping_add(self.mode.step());
            Cells::<P::Memory>::quiet();
            let mut requests = [0];
            self.get(origin, REQUESTS, &mut requests)?;
            if requests != [releases] {
                let [reader, writer] =
                    [LockMode::Shared, LockMode::Exclusive].map(|mode| mode.waiting(releases));
                let was_writer = self.mode == LockMode::Exclusive;
                self.ring(origin, |state| state == writer || was_writer && state == reader)?;
            }
            self.set_state(origin, IDLE)
        };
        release().inspect_err(|error| _ = self.give_up(origin, error))
    }

    fn ring(&self, origin: &mut impl Origin<P>, is_due: impl Fn(u32) -> bool) -> Result<(), Error> {
        let states = self.states(origin)?;
        for (part, _) in self.window.parts.iter().zip(states).filter(|(_, state)| is_due(*state)) {
            match self.window.bump(origin, (part, Block::BELL), false) {
                Ok(()) | Err(Error::PeerGone { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl<P: Platform> Window<P> {
    fn lock_of<'a>(
        &'a self,
        target: &'a Part<P::Memory>,
        which: usize,
        mode: LockMode,
    ) -> Lock<'a, P> {
        Lock { window: self, target, first_cell: self.block().lock(which), mode }
    }

    /// Waits for the lock of a member's data. It fails, and so does every later try, if it would wait
    /// while a member that holds the lock or waits for it is gone.
    pub fn lock(
        &self,
        origin: &mut impl Origin<P>,
        member: Rank,
        mode: LockMode,
    ) -> Result<(), Error> {
        let lock = self.lock_of(self.part(member)?, PROGRAMS, mode);
        lock.acquire(origin).map_err(|error| self.translate(error))
    }

    /// Completes this rank's accesses to that data, and releases the lock, which it holds in this `mode`.
    pub fn unlock(
        &self,
        origin: &mut impl Origin<P>,
        member: Rank,
        mode: LockMode,
    ) -> Result<(), Error> {
        let part = self.part(member)?;
        // A release that goes as a frame follows the accesses anyway.
        let flushed = match part.control_at.offset {
            Some(_) => self.flush(origin, member),
            None => self.sync(origin),
        };
        let released = self.lock_of(part, PROGRAMS, mode).release(origin);
        flushed.and(released.map_err(|error| self.translate(error)))
    }

    /// Runs `accumulate` while no other thread of any member does so for this target.
    pub(super) fn exclusively<O: Origin<P>>(
        &self,
        origin: &mut O,
        target: &Part<P::Memory>,
        accumulate: impl FnOnce(&mut O) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // A member has one state in the lock, so its threads take turns.
        while target.is_accumulating.swap(true, Acquire) {
            let is_taken = Arc::clone(&target.is_accumulating);
            origin.wait_for(Await::Cells(Box::new(move || !is_taken.load(Relaxed)), Vec::new()))?;
        }
        let lock = self.lock_of(target, ACCUMULATES, LockMode::Exclusive);
        let outcome =
            lock.acquire(origin).and_then(|()| accumulate(origin).and(lock.release(origin)));
        target.is_accumulating.store(false, Release);
        // The end of a visit wakes the next of those threads.
        outcome.and(origin.visit(|_| Ok(())))
    }
}
