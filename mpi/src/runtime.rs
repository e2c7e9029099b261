//! The process's endpoint: a plain one, or under `MPI_THREAD_MULTIPLE` a shared one.

use std::cell::{RefCell, RefMut};
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use shmlink::{Access, Endpoint, Raw, RequestId, SharedEndpoint};

use crate::abi;
use crate::error::{Error, Result, error};
use crate::sync::stop_locking;

/// It has an endpoint only below `MPI_THREAD_MULTIPLE`.
struct Plain(RefCell<Option<Endpoint>>);

// SAFETY: at those levels, and before start-up, the program makes one call at a time.
#[allow(unsafe_code)]
unsafe impl Sync for Plain {}

static PLAIN: Plain = Plain(RefCell::new(None));
static SHARED: OnceLock<SharedEndpoint> = OnceLock::new();
static STARTED: OnceLock<Started> = OnceLock::new();
static IS_FINALIZED: AtomicBool = AtomicBool::new(false);

/// A value that whoever has the endpoint has too, so that a call takes one lock.
pub struct Guarded<T>(RefCell<T>);

// SAFETY: only the thread that has the process's one endpoint gets at the value.
#[allow(unsafe_code)]
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// What this gives must be dropped before the endpoint is let go.
    #[inline(always)]
    pub fn get(&self, _endpoint: &Raw) -> RefMut<'_, T> {
        self.0.borrow_mut()
    }
}

pub struct Started {
    pub thread_level: c_int,
    pub rank: u32,
}

pub fn start(endpoint: Endpoint, thread_level: c_int) {
    let rank = endpoint.rank().0;
    if thread_level == abi::THREAD_MULTIPLE {
        SHARED.get_or_init(|| endpoint.share());
    } else {
        PLAIN.0.replace(Some(endpoint));
        stop_locking();
    }
    STARTED.get_or_init(|| Started { thread_level, rank });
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

/// The endpoint, below `MPI_THREAD_MULTIPLE`.
#[inline(always)]
pub fn plain() -> Result<RefMut<'static, Endpoint>> {
    #[cold]
    fn is_busy() -> Error {
        let why = "from an operator, or from two threads without MPI_THREAD_MULTIPLE";
        error!(ERR_OTHER, "MPI was called from within another call: {why}")
    }
    let plain = PLAIN.0.try_borrow_mut().map_err(|_| is_busy())?;
    RefMut::filter_map(plain, Option::as_mut).map_err(|_| not_running())
}

/// Keeps the shared endpoint's code from crowding the plain one's out of the registers.
#[inline(never)]
pub fn out_of_line<T>(act: impl FnOnce() -> Result<T, shmlink::Error>) -> Result<T> {
    Ok(act()?)
}

/// Makes a call that both kinds of endpoint have, in the transport's communicator if one is given.
/// Its arguments are then plain names: they move into a closure, where `&mut array` would borrow a copy.
macro_rules! call {
    ($space:expr => $name:ident($($argument:ident),*) $($then:tt)*) => {
        match (&*$space, $crate::runtime::shared()) {
            (space, Some(shared)) => $crate::runtime::out_of_line(move || shared.on(space).$name($($argument),*)$($then)*),
            (space, None) => $crate::runtime::plain()?.on(space).$name($($argument),*)$($then)*.map_err($crate::error::Error::from),
        }
    };
    ($($call:tt)*) => {
        match $crate::runtime::shared() {
            Some(shared) => $crate::runtime::out_of_line(|| shared.$($call)*),
            None => $crate::runtime::plain()?.$($call)*.map_err($crate::error::Error::from),
        }
    };
}

/// Evaluates a `Result`, which must not wait, on the endpoint's requests. It is a macro so that the
/// plain endpoint's copy is no closure, and keeps its values in registers.
macro_rules! with_raw {
    (|$raw:ident| $act:expr) => {
        match $crate::runtime::shared() {
            Some(shared) => $crate::runtime::under_lock(shared, &mut move |$raw| $act),
            None => {
                let mut endpoint = $crate::runtime::plain()?;
                let $raw = &mut shmlink::Raw(&mut endpoint);
                $act
            }
        }
    };
}

pub(crate) use {call, with_raw};

#[inline(never)]
pub fn under_lock<T>(
    shared: &SharedEndpoint,
    act: &mut impl FnMut(&mut Raw) -> Result<T>,
) -> Result<T> {
    shared.with(|endpoint| Ok(act(&mut Raw(endpoint))))?
}

/// Runs `act`, which must not wait, on the endpoint's requests.
pub fn with<T>(act: impl FnOnce(&mut Raw) -> Result<T>) -> Result<T> {
    match shared() {
        Some(shared) => shared.with(|endpoint| Ok(act(&mut Raw(endpoint))))?,
        None => act(&mut Raw(&mut *plain()?)),
    }
}

/// Runs a call of the transport's that has many steps, and may wait.
pub fn access<T>(act: impl FnOnce(&mut Access) -> Result<T, shmlink::Error>) -> Result<T> {
    match shared() {
        Some(shared) => Ok(act(&mut Access::Shared(shared))?),
        None => Ok(act(&mut Access::Plain(&mut *plain()?))?),
    }
}

/// The same for a collective call with `arguments` that only its leader has. If they are wrong, the
/// leader takes part all the same, so that the others hear of it.
pub fn led<A, T>(
    arguments: Option<Result<A>>,
    act: impl FnOnce(&mut Access, Result<A, shmlink::Error>) -> Result<T, shmlink::Error>,
) -> Result<T> {
    let mistake = arguments.as_ref().and_then(|it| it.as_ref().err().cloned());
    let arguments = arguments.map_or(Err(String::new()), |it| it.map_err(|error| error.0.why));
    let outcome = access(|access| act(access, arguments.map_err(shmlink::Error::InvalidArgument)));
    outcome.map_err(|error| mistake.unwrap_or(error))
}

/// Waits until one of the transport's requests has ended, or only looks whether one could.
pub fn wait(any_of: &[RequestId], may_wait: bool) -> Result {
    access(|access| access.wait(any_of, may_wait))
}

/// Tells a call that has found nothing in its time from one that has failed.
pub fn none_yet<T>(error: shmlink::Error) -> Result<Option<T>, shmlink::Error> {
    match error {
        shmlink::Error::WouldBlock | shmlink::Error::Timeout => Ok(None),
        error => Err(error),
    }
}

/// For a rank that is about to abort because a peer is gone. A launcher knows better why that is, and
/// will end this rank. So every survivor need not say the same, nor take the blame.
pub fn await_launcher() {
    const PATIENCE: Duration = Duration::from_secs(2);
    if shmlink::job::is_watched(&Default::default()) {
        crate::streams::flush();
        std::thread::sleep(PATIENCE);
    }
}

/// Ends the job. The status is never 0 unless `code` is.
#[allow(unsafe_code)]
pub fn abort(code: c_int) -> ! {
    let status = if code as u8 == 0 { c_int::from(code != 0) } else { c_int::from(code as u8) };
    crate::streams::flush();
    // Without its endpoint, the process's exit tells the launcher.
    _ = with(|Raw(endpoint)| {
        endpoint.abort_job(status);
        Ok(())
    });
    // SAFETY: it has no conditions. The program's exit handlers might call MPI, and so do not run.
    unsafe { libc::_exit(status) }
}
