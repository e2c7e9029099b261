//! The process's endpoint: a plain one, or under `MPI_THREAD_MULTIPLE` a shared one.

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::ThreadId;

use shmlink::{Endpoint, SharedEndpoint};

use crate::abi;
use crate::error::{Error, Result, error, require};
use crate::table::stop_locking;

/// It has an endpoint only below `MPI_THREAD_MULTIPLE`.
struct Plain(RefCell<Option<Endpoint>>);

// SAFETY: at those levels, and before start-up, the program makes one call at a time.
#[allow(unsafe_code)]
unsafe impl Sync for Plain {}

static PLAIN: Plain = Plain(RefCell::new(None));
static SHARED: OnceLock<SharedEndpoint> = OnceLock::new();
static STARTED: OnceLock<Started> = OnceLock::new();
static IS_FINALIZED: AtomicBool = AtomicBool::new(false);

pub struct Started {
    pub thread_level: c_int,
    pub main_thread: ThreadId,
    pub rank: u32,
}

pub fn start(mut endpoint: Endpoint, thread_level: c_int) {
    let (main_thread, rank) = (std::thread::current().id(), endpoint.rank().0);
    endpoint.truncate_long_messages();
    if thread_level == abi::THREAD_MULTIPLE {
        SHARED.get_or_init(|| endpoint.share());
    } else {
        PLAIN.0.replace(Some(endpoint));
        stop_locking();
    }
    STARTED.get_or_init(|| Started { thread_level, main_thread, rank });
}

pub fn finalize() -> Result {
    IS_FINALIZED.store(true, Ordering::Release);
    let left = match shared() {
        Some(shared) => shared.clone().finalize(),
        None => PLAIN.0.take().ok_or_else(not_running)?.finalize(),
    };
    match left {
        // A program may free a receive, and so never collect it.
        Ok(()) | Err(shmlink::Error::Uncollected { .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub fn started() -> Option<&'static Started> {
    STARTED.get()
}

#[inline]
pub fn is_finalized() -> bool {
    IS_FINALIZED.load(Ordering::Acquire)
}

pub fn running() -> Result<&'static Started> {
    started().filter(|_| !is_finalized()).ok_or_else(not_running)
}

#[cold]
pub fn not_running() -> Error {
    let call = if is_finalized() { "MPI_Finalize has" } else { "MPI_Init has not" };
    error!(ERR_OTHER, "{call} been called")
}

#[inline(always)]
pub fn shared() -> Option<&'static SharedEndpoint> {
    SHARED.get()
}

#[inline(always)]
pub fn with_plain<T>(act: impl FnOnce(&mut Endpoint) -> Result<T, shmlink::Error>) -> Result<T> {
    let why = "from an operator, or from two threads without MPI_THREAD_MULTIPLE";
    let Ok(mut plain) = PLAIN.0.try_borrow_mut() else {
        return Err(error!(ERR_OTHER, "MPI was called from within another call: {why}"));
    };
    Ok(act(plain.as_mut().ok_or_else(not_running)?)?)
}

/// Keeps the shared endpoint's code from crowding the plain one's out of the registers.
#[inline(never)]
pub fn out_of_line<T>(act: impl FnOnce() -> Result<T, shmlink::Error>) -> Result<T> {
    Ok(act()?)
}

/// Makes a call that both kinds of endpoint have, in the transport's communicator if one is given.
macro_rules! call {
    ($space:expr => $($call:tt)*) => {
        match $crate::runtime::shared() {
            Some(shared) => $crate::runtime::out_of_line(|| shared.on($space).$($call)*),
            None => $crate::runtime::with_plain(
                #[inline(always)]
                |endpoint| endpoint.on($space).$($call)*,
            ),
        }
    };
    ($($call:tt)*) => {
        match $crate::runtime::shared() {
            Some(shared) => $crate::runtime::out_of_line(|| shared.$($call)*),
            None => $crate::runtime::with_plain(
                #[inline(always)]
                |endpoint| endpoint.$($call)*,
            ),
        }
    };
}

pub(crate) use call;

/// Runs `act`, which must not wait, on the endpoint.
#[inline(always)]
pub fn with<T>(act: impl FnOnce(&mut Endpoint) -> Result<T, shmlink::Error>) -> Result<T> {
    match shared() {
        Some(shared) => out_of_line(|| shared.with(act)),
        None => with_plain(act),
    }
}

/// Tells a call that has found nothing in its time from one that has failed.
pub fn none_yet<T>(error: shmlink::Error) -> Result<Option<T>, shmlink::Error> {
    match error {
        shmlink::Error::WouldBlock | shmlink::Error::Timeout => Ok(None),
        error => Err(error),
    }
}

pub fn check_not_started() -> Result {
    require!(started().is_none(), ERR_OTHER, "a process can initialize MPI only once");
    Ok(())
}

/// Ends the job. The status is never 0 unless `code` is.
#[allow(unsafe_code)]
pub fn abort(code: c_int) -> ! {
    let status = if code as u8 == 0 { c_int::from(code != 0) } else { c_int::from(code as u8) };
    // SAFETY: a null stream stands for all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    // Without its endpoint, the process's exit tells the launcher.
    _ = with(|endpoint| {
        endpoint.abort_job(status);
        Ok(())
    });
    // SAFETY: it has no conditions. The program's exit handlers might call MPI, and so do not run.
    unsafe { libc::_exit(status) }
}
