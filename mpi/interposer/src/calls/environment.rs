//! Start-up and the end, error handlers, and the freeing of what may still be in use.

use std::ffi::c_int;
use std::sync::OnceLock;

use shmlink_judge::protocol::Report;

use crate::abi::{self, Address, Comm, Datatype, Errhandler, Op, Ptr, Win, output};
use crate::communicator::{self, Communicator, context_of};
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::{fault, kept, leaks, link, operation, phase, real, request, site, stores};

/// What stands in for `MPI_ERRORS_ARE_FATAL`, on communicators and on windows.
static STAND_INS: OnceLock<[Errhandler; 2]> = OnceLock::new();

pub fn init(real: impl FnOnce() -> Result) -> Result {
    if phase::has_started() {
        return Err(Error::new(abi::ERR_OTHER, "MPI has been started before"));
    }
    site::here();
    real()?;
    phase::start(output(real::Query_thread)?);
    let handler = Address(fault::defer_fatal as *const () as usize);
    let for_comms = output(|it| real::Comm_create_errhandler(handler, it))?;
    let for_windows = output(|it| real::Win_create_errhandler(handler, it))?;
    STAND_INS.get_or_init(|| [for_comms, for_windows]);
    for comm in [abi::COMM_WORLD, abi::COMM_SELF] {
        set_comm_handler(comm, abi::ERRORS_ARE_FATAL)?;
        Communicator::adopt(comm)?;
    }
    let (none, last) = (Address(0), Address(take_leave as *const () as usize));
    let key = output(|key| real::Comm_create_keyval(none, last, key, none))?;
    real::Comm_set_attr(abi::COMM_SELF, key, none)
}

/// `MPI_Finalize` first deletes the attributes of `MPI_COMM_SELF`, whose callbacks may communicate.
/// This is that of the oldest, which comes last.
extern "C" fn take_leave(_: Comm, _: c_int, _: Address, _: Address) -> c_int {
    request::report_unfinished();
    let leave = |world: &Communicator| {
        operation::meet(communicator::barrier(context_of("the end"), world.members.clone()), || {
            Ok(())
        })
    };
    Communicator::get(abi::COMM_WORLD)
        .and_then(|it| leave(&it))
        .map_or_else(|it| it.code, |()| abi::SUCCESS)
}

pub fn finalize(real: impl FnOnce() -> Result) -> Result {
    site::here();
    real()?;
    phase::finalize();
    leaks::report();
    link::tell(&Report::Finalized);
    Ok(())
}

fn stand_in(handler: Errhandler, which: usize) -> Errhandler {
    if handler == abi::ERRORS_ARE_FATAL { STAND_INS.wait()[which] } else { handler }
}

pub fn abort(real: impl FnOnce() -> Result) -> Result {
    if phase::has_started() {
        link::tell(&Report::Abort(site::here()));
        link::flush();
    }
    real()
}

pub fn set_comm_handler(comm: Comm, handler: Errhandler) -> Result {
    real::Comm_set_errhandler(comm, stand_in(handler, 0))
}

pub fn set_window_handler(win: Win, handler: Errhandler) -> Result {
    real::Win_set_errhandler(win, stand_in(handler, 1))
}

pub fn get_handler(out: Ptr<Errhandler>, real: impl FnOnce() -> Result) -> Result {
    real()?;
    if STAND_INS.wait().contains(&out.get()?) { out.set(abi::ERRORS_ARE_FATAL) } else { Ok(()) }
}

pub fn free_datatype(datatype: Ptr<Datatype>) -> Result {
    Layout::forget(datatype.get()?);
    kept::free(datatype, abi::DATATYPE_NULL, real::Type_free)
}

pub fn free_operator(operator: Ptr<Op>) -> Result {
    kept::free(operator, abi::OP_NULL, real::Op_free)
}

pub fn free_memory(address: Address, real: impl FnOnce() -> Result) -> Result {
    stores::note_freed(address.0 as u64..(address.0 as u64).saturating_add(1), "MPI_Free_mem");
    real()
}
