//! Which accesses the calls so far allow.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use shmlink::Rank;
use shmlink::window::Due;

use crate::error::{Result, require};
use crate::sync::lock;

/// What allows this rank to access one member, besides a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Epoch {
    None,
    Started,
    Shared,
    Exclusive,
    /// A lock that the program has said it need not take.
    Unchecked,
}

impl Epoch {
    #[inline(always)]
    fn of(number: u8) -> Self {
        match number {
            0 => Self::None,
            1 => Self::Started,
            2 => Self::Shared,
            3 => Self::Exclusive,
            _ => Self::Unchecked,
        }
    }

    #[inline(always)]
    pub fn is_passive(self) -> bool {
        !matches!(self, Self::None | Self::Started)
    }
}

/// The program orders its own calls on one target, so these need no ordering.
pub struct Epochs {
    targets: Box<[AtomicU8]>,
    /// How many of them are passive.
    locks: AtomicUsize,
    pub is_fenced: AtomicBool,
    pub has_all_locks: AtomicBool,
    /// The groups of `MPI_Win_start` and of `MPI_Win_post`, while their epochs last.
    pub started: Mutex<Option<Vec<Rank>>>,
    pub posted: Mutex<Option<Vec<Rank>>>,
}

impl Epochs {
    pub(super) fn new(members: usize) -> Self {
        let targets = (0..members).map(|_| AtomicU8::new(Epoch::None as u8)).collect();
        let (locks, is_fenced, has_all_locks, started, posted) = Default::default();
        Self { targets, locks, is_fenced, has_all_locks, started, posted }
    }

    #[inline(always)]
    pub fn of(&self, target: Rank) -> Epoch {
        Epoch::of(self.targets[target.0 as usize].load(Relaxed))
    }

    #[inline(always)]
    pub fn is_in_fence(&self) -> bool {
        self.is_fenced.load(Relaxed)
    }

    /// Fails if the target is in an epoch already.
    pub fn open(&self, target: Rank, epoch: Epoch) -> Result {
        let state = &self.targets[target.0 as usize];
        let is_new =
            state.compare_exchange(Epoch::None as u8, epoch as u8, Relaxed, Relaxed).is_ok();
        require!(is_new, ERR_RMA_SYNC, "an access epoch to rank {target} is open already");
        self.locks.fetch_add(epoch.is_passive().into(), Relaxed);
        Ok(())
    }

    pub fn close(&self, target: Rank) {
        let epoch = Epoch::of(self.targets[target.0 as usize].swap(Epoch::None as u8, Relaxed));
        self.locks.fetch_sub(epoch.is_passive().into(), Relaxed);
    }

    /// Checks that the target may be accessed, and says which call will complete a put to it.
    #[inline(always)]
    pub fn admit(&self, target: Rank) -> Result<Due> {
        let epoch = self.of(target);
        let is_open = epoch != Epoch::None || self.is_in_fence();
        require!(is_open, ERR_RMA_SYNC, "no access epoch to rank {target} is open");
        Ok(match epoch {
            Epoch::None => Due::AtFence,
            Epoch::Started => Due::AtSignal,
            _ => Due::AtFlush,
        })
    }

    #[inline(always)]
    pub fn check_locked(&self, target: Rank) -> Result {
        require!(self.of(target).is_passive(), ERR_RMA_SYNC, "rank {target} is not locked");
        Ok(())
    }

    pub fn check_any_locked(&self) -> Result {
        require!(self.locks.load(Relaxed) > 0, ERR_RMA_SYNC, "no rank is locked");
        Ok(())
    }

    pub fn check_no_access(&self) -> Result {
        require!(self.locks.load(Relaxed) == 0, ERR_RMA_SYNC, "a lock is still held");
        require!(
            lock(&self.started).is_none(),
            ERR_RMA_SYNC,
            "MPI_Win_complete has not been called"
        );
        Ok(())
    }

    pub fn check_no_exposure(&self) -> Result {
        require!(lock(&self.posted).is_none(), ERR_RMA_SYNC, "MPI_Win_wait has not been called");
        Ok(())
    }

    pub fn check_closed(&self) -> Result {
        self.check_no_access().and_then(|()| self.check_no_exposure())
    }
}
