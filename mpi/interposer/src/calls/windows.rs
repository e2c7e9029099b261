//! Making and freeing windows, and their epochs.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::Ordering;

use shmlink_judge::finding::Rank;
use shmlink_judge::protocol::{Epoch, Event, Outcome, Promises, Quorum, Report, Step};

use super::environment::set_window_handler;
use crate::abi::{self, Address, Comm, Group, Ptr, Win};
use crate::buffer::{self, is_mapped};
use crate::communicator::{Communicator, ranks_of, term};
use crate::error::{Error, Result, locked};
use crate::operation::{self, meet};
use crate::window::Window;
use crate::{link, real, site, stores};

/// Where a window's memory comes from, and its size.
pub enum Memory {
    Given(Address, i64),
    /// The call writes its address there.
    Allocated(Address, i64),
    /// Other ranks store to it directly, so a change says nothing of who has made it.
    Shared(i64),
    Dynamic,
}

fn span(address: Address, size: i64) -> Result<Range<u64>> {
    let memory = address.0 as u64..(address.0 as u64).wrapping_add(size.max(0) as u64);
    buffer::check_fit((address, size, abi::BYTE))?;
    let missing = || Error::new(abi::ERR_BASE, "a window reaches outside the process's memory");
    Some(memory).filter(|it| size <= 0 || is_mapped(it.clone())).ok_or_else(missing)
}

pub fn create_window(
    comm: Comm,
    memory: Memory,
    unit: i64,
    out: Ptr<Win>,
    real: impl FnOnce() -> Result,
) -> Result {
    let comm = Communicator::get(comm)?;
    let group = comm.child();
    let size = match memory {
        Memory::Given(_, size) | Memory::Allocated(_, size) | Memory::Shared(size) => size,
        Memory::Dynamic => 0,
    };
    let create =
        Event::Create { unit_bytes: unit as u64, is_shared: matches!(memory, Memory::Shared(_)) };
    // The others may access it as soon as they have left the call.
    for event in [create, Event::Attach(0..size as u64)] {
        link::tell(&Report::Window(group.context, site::here(), event));
    }
    meet(comm.collective(Vec::new()), real)?;
    let watched = match memory {
        Memory::Given(address, _) => span(address, size)?,
        Memory::Allocated(place, _) => span(Ptr::new(place).get()?, size)?,
        Memory::Shared(_) | Memory::Dynamic => 0..0,
    };
    stores::watch(group.context, watched, 0);
    Window::register(out.get()?, group);
    set_window_handler(out.get()?, abi::ERRORS_ARE_FATAL)
}

pub fn attach_memory(
    win: Win,
    (address, size): (Address, i64),
    real: impl FnOnce() -> Result,
) -> Result {
    real()?;
    let (window, memory) = (Window::get(win)?, span(address, size)?);
    window.tell(Event::Attach(memory.clone()));
    stores::watch(window.group.context, memory.clone(), memory.start);
    Ok(())
}

pub fn detach_memory(win: Win, address: Address, real: impl FnOnce() -> Result) -> Result {
    real()?;
    let window = Window::get(win)?;
    window.tell(Event::Detach(address.0 as u64));
    stores::unwatch(window.group.context, Some(address.0 as u64));
    Ok(())
}

pub fn meet_on_window(win: Win, real: impl FnOnce() -> Result) -> Result {
    meet(Window::get(win)?.group.collective(Vec::new()), real)
}

pub fn free_window(pointer: Ptr<Win>, real: impl FnOnce() -> Result) -> Result {
    let win = pointer.get()?;
    let window = Window::get(win)?;
    window.tell(Event::Free);
    stores::unwatch(window.group.context, None);
    meet_on_window(win, real)?;
    Window::forget(win);
    Ok(())
}

fn asserts(assertion: i64, mode: c_int) -> bool {
    assertion & i64::from(mode) != 0
}

fn promises(assertion: i64) -> Promises {
    let [no_put, no_store] = [abi::MODE_NOPUT, abi::MODE_NOSTORE].map(|it| asserts(assertion, it));
    Promises { no_put, no_store }
}

/// Waits until the judge lets this rank into an access epoch.
fn enter(window: &Window, steps: Vec<Step>, real: impl FnOnce() -> Result) -> Result {
    let outcome = operation::outcome(operation::announce(steps));
    window.is_early.store(matches!(outcome, Outcome::Early), Ordering::Relaxed);
    stores::exposed(real)
}

pub fn fence(win: Win, assertion: i64, real: impl FnOnce() -> Result) -> Result {
    let window = Window::get(win)?;
    window.land(None)?;
    let [no_precede, no_succeed] =
        [abi::MODE_NOPRECEDE, abi::MODE_NOSUCCEED].map(|mode| asserts(assertion, mode));
    let terms =
        vec![term("MPI_MODE_NOPRECEDE", no_precede), term("MPI_MODE_NOSUCCEED", no_succeed)];
    let epoch = Step::Epoch(
        window.group.context,
        Epoch::Fence { no_precede, no_succeed, promises: promises(assertion) },
    );
    enter(&window, vec![epoch, Step::Collective(window.group.collective(terms))], real)
}

fn members(window: &Window, group: Group) -> Result<Vec<Rank>> {
    let ranks = ranks_of(group)?;
    match ranks.iter().find(|rank| window.group.members.binary_search(rank).is_err()) {
        Some(rank) => Err(Error::new(abi::ERR_GROUP, format!("{rank} is no member of the window"))),
        None => Ok(ranks),
    }
}

pub fn post(win: Win, (group, assertion): (Group, i64), real: impl FnOnce() -> Result) -> Result {
    let window = Window::get(win)?;
    let epoch = Epoch::Post {
        origins: members(&window, group)?,
        promises: promises(assertion),
        no_check: asserts(assertion, abi::MODE_NOCHECK),
    };
    *locked(&window.exposure) =
        Some(operation::announce(vec![Step::Epoch(window.group.context, epoch)]));
    real()
}

pub fn start_epoch(
    win: Win,
    (group, assertion): (Group, i64),
    real: impl FnOnce() -> Result,
) -> Result {
    let (window, no_check) = (Window::get(win)?, asserts(assertion, abi::MODE_NOCHECK));
    let epoch = Epoch::Start { targets: members(&window, group)?, no_check };
    enter(&window, vec![Step::Epoch(window.group.context, epoch)], real)
}

pub fn complete_epoch(win: Win, real: impl FnOnce() -> Result) -> Result {
    close(&*Window::get(win)?, None, Event::Complete, real).map(|_| ())
}

/// A test has a `flag`.
pub fn end_exposure(win: Win, flag: Option<Ptr<c_int>>) -> Result {
    let window = Window::get(win)?;
    flag.map_or(Ok(()), |flag| flag.set(0))?;
    let op = *locked(&window.exposure);
    if op.is_some_and(|op| operation::wait(vec![op], Quorum::All, flag.is_some()).is_none()) {
        return Ok(());
    }
    *locked(&window.exposure) = None;
    stores::exposed(|| real::Win_wait(win))?;
    window.tell(Event::Waited);
    flag.map_or(Ok(()), |flag| flag.set(1))
}

/// Runs `call` with the target that `rank` names, unless that is `MPI_PROC_NULL`. No rank is all.
fn with_target(
    (win, rank): (Win, Option<i64>),
    real: impl Fn() -> Result,
    call: impl FnOnce(&Window, Option<Rank>, &dyn Fn() -> Result) -> Result,
) -> Result {
    let window = Window::get(win)?;
    match rank.map(|rank| window.group.peer(rank)).transpose()? {
        Some(None) => real(),
        target => call(&window, target.flatten(), &real),
    }
}

pub fn lock(win: Win, rank: Option<i64>, sort: i64, real: impl Fn() -> Result) -> Result {
    with_target((win, rank), real, |window, target, real| {
        let targets = target.map_or_else(|| window.group.members.clone(), |target| vec![target]);
        let epoch = Epoch::Lock { targets, is_exclusive: sort == abi::LOCK_EXCLUSIVE.into() };
        enter(window, vec![Step::Epoch(window.group.context, epoch)], real)
    })
}

pub fn unlock(win: Win, rank: Option<i64>, real: impl Fn() -> Result) -> Result {
    with_target((win, rank), real, |window, target, real| {
        close(window, target, Event::Unlock(target), real).map(|_| ())
    })
}

pub fn flush(win: Win, rank: Option<i64>, is_local: bool, real: impl Fn() -> Result) -> Result {
    with_target((win, rank), real, |window, target, real| {
        let had_turn = close(window, target, Event::Flush { target, is_local }, real)?;
        // A program may spin on this call too.
        if !had_turn {
            operation::perform(Step::Turn { is_idle: true });
        }
        Ok(())
    })
}

/// A program may spin on its own memory with this call, so the others get their turns.
pub fn synchronize(win: Win, real: impl Fn() -> Result) -> Result {
    real()?;
    let window = Window::get(win)?;
    window.tell(Event::Sync);
    operation::perform(Step::Turn { is_idle: true });
    window.tell(Event::Sync);
    Ok(())
}

/// Completes accesses, and says whether that took a turn.
fn close(
    window: &Window,
    target: Option<Rank>,
    event: Event,
    real: impl FnOnce() -> Result,
) -> Result<bool> {
    let had_turn = window.land(target)?;
    stores::exposed(real)?;
    window.tell(event);
    Ok(had_turn)
}
