//! The calls that open and close the epochs of a window, and flush it.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use shmlink::Rank;
use shmlink::window::{LockMode, Signal};

use crate::abi;
use crate::args::Out;
use crate::calls::groups::group_of;
use crate::error::{Result, error, require};
use crate::sync::lock;
use crate::window::{Epoch, Window, attempt, on_endpoint};

/// Every call takes every assertion, and ignores those that it has no use for.
fn check_assertions(given: c_int) -> Result {
    use abi::{MODE_NOCHECK, MODE_NOPRECEDE, MODE_NOPUT, MODE_NOSTORE, MODE_NOSUCCEED};
    let all = MODE_NOCHECK | MODE_NOPRECEDE | MODE_NOPUT | MODE_NOSTORE | MODE_NOSUCCEED;
    require!(given & !all == 0, ERR_ASSERT, "{given} is no set of assertions");
    Ok(())
}

pub fn win_fence(assertions: c_int, window: abi::Win) -> Result {
    let window = Window::get(window)?;
    check_assertions(assertions).and_then(|()| window.epochs.check_closed())?;
    on_endpoint!(|origin| window.memory.fence(origin))?;
    window.epochs.is_fenced.store(assertions & abi::MODE_NOSUCCEED == 0, Relaxed);
    Ok(())
}

fn members_of(group: abi::Group, window: &Window) -> Result<Vec<Rank>> {
    let (group, all) = (group_of(group)?, window.memory.members().group());
    let stranger = |rank| error!(ERR_GROUP, "rank {rank} of the group is no member of the window");
    (0..group.size())
        .map(|rank| group.translate(Rank(rank), all).ok_or_else(|| stranger(rank)))
        .collect()
}

/// Does something for each member, even if it has failed for one.
fn for_all(members: impl IntoIterator<Item = Rank>, act: impl FnMut(Rank) -> Result) -> Result {
    members.into_iter().map(act).fold(Ok(()), Result::and)
}

fn signal(window: &Window, signal: Signal, to: Rank) -> Result {
    on_endpoint!(|origin| window.memory.signal(origin, signal, to))
}

pub fn win_post(group: abi::Group, assertions: c_int, window: abi::Win) -> Result {
    let window = Window::get(window)?;
    let origins = members_of(group, &window)?;
    check_assertions(assertions).and_then(|()| window.epochs.check_no_exposure())?;
    *lock(&window.epochs.posted) = Some(origins.clone());
    for_all(origins, |origin| signal(&window, Signal::Post, origin))
}

pub fn win_start(group: abi::Group, assertions: c_int, window: abi::Win) -> Result {
    let window = Window::get(window)?;
    let targets = members_of(group, &window)?;
    check_assertions(assertions).and_then(|()| window.epochs.check_no_access())?;
    on_endpoint!(|origin| window.memory.take_signals(origin, (Signal::Post, &targets), true))?;
    targets.iter().try_for_each(|&target| window.epochs.open(target, Epoch::Started))?;
    *lock(&window.epochs.started) = Some(targets);
    window.epochs.is_fenced.store(false, Relaxed);
    Ok(())
}

pub fn win_complete(window: abi::Win) -> Result {
    let window = Window::get(window)?;
    let targets = lock(&window.epochs.started).take();
    for_all(
        targets.ok_or_else(|| error!(ERR_RMA_SYNC, "MPI_Win_start has not been called"))?,
        |target| {
            window.epochs.close(target);
            signal(&window, Signal::Complete, target)
        },
    )
}

/// Says whether the exposure has ended. A failure ends it too.
fn end_exposure(window: abi::Win, may_wait: bool) -> Result<bool> {
    let window = Window::get(window)?;
    let origins = lock(&window.epochs.posted).clone();
    let origins =
        origins.ok_or_else(|| error!(ERR_RMA_SYNC, "MPI_Win_post has not been called"))?;
    let awaited = (Signal::Complete, &origins[..]);
    let has_ended = on_endpoint!(|origin| window.memory.take_signals(origin, awaited, may_wait));
    if !matches!(has_ended, Ok(false)) {
        *lock(&window.epochs.posted) = None;
    }
    has_ended
}

pub fn win_wait(window: abi::Win) -> Result {
    end_exposure(window, true).map(drop)
}

pub fn win_test(window: abi::Win, flag: Out<c_int>) -> Result {
    flag.set_with(|| end_exposure(window, false).map(c_int::from))
}

fn mode_of(epoch: Epoch) -> Option<LockMode> {
    match epoch {
        Epoch::Shared => Some(LockMode::Shared),
        Epoch::Exclusive => Some(LockMode::Exclusive),
        _ => None,
    }
}

fn acquire(window: &Window, target: Rank, epoch: Epoch, assertions: c_int) -> Result {
    let epoch = if assertions & abi::MODE_NOCHECK == 0 { epoch } else { Epoch::Unchecked };
    window.epochs.open(target, epoch)?;
    let take = || match mode_of(epoch) {
        Some(mode) => on_endpoint!(|origin| window.memory.lock(origin, target, mode)),
        None => on_endpoint!(|origin| window.memory.sync(origin)),
    };
    take().inspect_err(|_| window.epochs.close(target))?;
    window.epochs.is_fenced.store(false, Relaxed);
    Ok(())
}

/// The epoch ends even if this fails.
fn release(window: &Window, target: Rank) -> Result {
    let give_back = || match mode_of(window.epochs.of(target)) {
        Some(mode) => on_endpoint!(|origin| window.memory.unlock(origin, target, mode)),
        None => on_endpoint!(|origin| window.memory.flush(origin, target)),
    };
    let released = give_back();
    window.epochs.close(target);
    released
}

pub fn win_lock(kind: c_int, rank: c_int, assertions: c_int, window: abi::Win) -> Result {
    let (window, ()) = (Window::get(window)?, check_assertions(assertions)?);
    let epoch = match kind {
        abi::LOCK_SHARED => Epoch::Shared,
        abi::LOCK_EXCLUSIVE => Epoch::Exclusive,
        _ => return Err(error!(ERR_LOCKTYPE, "{kind} is no type of lock")),
    };
    if rank == abi::PROC_NULL {
        return Ok(());
    }
    acquire(&window, window.member(rank)?, epoch, assertions)
}

pub fn win_unlock(rank: c_int, window: abi::Win) -> Result {
    let window = Window::get(window)?;
    if rank == abi::PROC_NULL {
        return Ok(());
    }
    let (target, has_all) = (window.member(rank)?, window.epochs.has_all_locks.load(Relaxed));
    require!(!has_all, ERR_RMA_SYNC, "the lock was taken by MPI_Win_lock_all");
    window.epochs.check_locked(target).and_then(|()| release(&window, target))
}

/// All take the locks in the same order, and so cannot block each other in a cycle.
pub fn win_lock_all(assertions: c_int, window: abi::Win) -> Result {
    let window = Window::get(window)?;
    check_assertions(assertions).and_then(|()| window.epochs.check_no_access())?;
    for target in 0..window.parts.len() as u32 {
        acquire(&window, Rank(target), Epoch::Shared, assertions)
            .inspect_err(|_| _ = for_all((0..target).map(Rank), |held| release(&window, held)))?;
    }
    window.epochs.has_all_locks.store(true, Relaxed);
    Ok(())
}

pub fn win_unlock_all(window: abi::Win) -> Result {
    let window = Window::get(window)?;
    let has_all = window.epochs.has_all_locks.swap(false, Relaxed);
    require!(has_all, ERR_RMA_SYNC, "MPI_Win_lock_all has not been called");
    for_all((0..window.parts.len() as u32).map(Rank), |target| release(&window, target))
}

/// `None` for `MPI_PROC_NULL`.
fn locked(window: &Window, rank: c_int) -> Result<Option<Rank>> {
    if rank == abi::PROC_NULL {
        return Ok(None);
    }
    let target = window.member(rank)?;
    window.epochs.check_locked(target).map(|()| Some(target))
}

#[inline(always)]
pub fn win_flush(rank: c_int, window: abi::Win) -> Result {
    if attempt::flush(rank, window).is_some() { Ok(()) } else { flush_anyhow(rank, window) }
}

#[inline(never)]
fn flush_anyhow(rank: c_int, window: abi::Win) -> Result {
    let window = Window::get(window)?;
    let Some(target) = locked(&window, rank)? else { return Ok(()) };
    on_endpoint!(|origin| window.memory.flush(origin, target))
}

pub fn win_flush_all(window: abi::Win) -> Result {
    let window = Window::get(window)?;
    window.epochs.check_any_locked()?;
    on_endpoint!(|origin| window.memory.flush_all(origin))
}

/// Every access is complete at its origin when its call returns.
pub fn win_flush_local(rank: c_int, window: abi::Win) -> Result {
    let window = Window::get(window)?;
    locked(&window, rank)?;
    on_endpoint!(|origin| window.memory.keep_going(origin))
}

pub fn win_flush_local_all(window: abi::Win) -> Result {
    let window = Window::get(window)?;
    window.epochs.check_any_locked()?;
    on_endpoint!(|origin| window.memory.keep_going(origin))
}

pub fn win_sync(window: abi::Win) -> Result {
    let window = Window::get(window)?;
    on_endpoint!(|origin| window.memory.sync(origin))
}
