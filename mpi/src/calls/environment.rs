//! Start-up, and what a program can ask about its surroundings.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread::ThreadId;

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use super::buffered::{Owner, detach, flush_all_buffers};
use super::info::Info;
use crate::args::{Address, Out};
use crate::communicator::Lane;
use crate::error::{Result, error, require};
use crate::runtime::{self, call};
use crate::sync::lock;
use crate::{abi, communicator, handlers, streams};

type Argv = Out<Out<Out<c_char>>>;

static USERS: Mutex<Users> = Mutex::new(Users { open_sessions: 0, has_had_session: false });
static WORLD: OnceLock<World> = OnceLock::new();
static IS_WORLD_FINALIZED: AtomicBool = AtomicBool::new(false);

/// A process can start only one endpoint. So once it has had a session, after which it may begin
/// another, the endpoint lasts until it exits.
struct Users {
    open_sessions: usize,
    has_had_session: bool,
}

/// What `MPI_Init` has settled.
struct World {
    thread_level: c_int,
    main_thread: ThreadId,
}

pub fn init(_: Out<c_int>, _: Argv) -> Result {
    start_world(abi::THREAD_SINGLE)
}

pub fn init_thread(_: Out<c_int>, _: Argv, level: c_int, provided: Out<c_int>) -> Result {
    use abi::{THREAD_FUNNELED, THREAD_MULTIPLE, THREAD_SERIALIZED, THREAD_SINGLE};
    let levels = [THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED, THREAD_MULTIPLE];
    require!(levels.contains(&level), ERR_ARG, "{level} is no thread level");
    provided.set_with(|| start_world(level).map(|()| level))
}

fn start_world(thread_level: c_int) -> Result {
    let _turn = lock(&USERS);
    require!(WORLD.get().is_none(), ERR_OTHER, "a process can initialize MPI only once");
    start(thread_level)?;
    WORLD.get_or_init(|| World { thread_level, main_thread: std::thread::current().id() });
    Ok(())
}

fn start(level: c_int) -> Result {
    if runtime::started().is_some() {
        return runtime::running().map(drop);
    }
    streams::buffer_by_line();
    let (endpoint, level) = super::tools::start_endpoint(level)?;
    communicator::start(&endpoint)?;
    runtime::start(endpoint, level);
    Ok(())
}

/// A session that comes first takes the highest thread level, since a later one may need it.
#[allow(unsafe_code)]
pub(super) fn begin_session() -> Result {
    let mut users = lock(&USERS);
    start(abi::THREAD_MULTIPLE)?;
    // SAFETY: the function takes no arguments, and does not unwind.
    let is_hooked = users.has_had_session || unsafe { libc::atexit(leave_at_exit) } == 0;
    require!(is_hooked, ERR_NO_MEM, "cannot register an exit handler");
    *users = Users { open_sessions: users.open_sessions + 1, has_had_session: true };
    Ok(())
}

pub(super) fn end_session() {
    lock(&USERS).open_sessions -= 1;
}

/// A process that exits with MPI in use is left to look like the crash that it is.
extern "C" fn leave_at_exit() {
    let is_world_over = WORLD.get().is_none() || IS_WORLD_FINALIZED.load(Ordering::Acquire);
    if is_world_over && USERS.try_lock().is_ok_and(|users| users.open_sessions == 0) {
        _ = std::panic::catch_unwind(|| leave(|| Ok(())));
    }
}

/// Nobody leaves before all have called it. Until then a rank may still test or cancel a receive,
/// which would fail once its senders had gone.
pub fn finalize() -> Result {
    world()?;
    let all = communicator::predefined()?;
    all.alone.attributes.delete_all(abi::COMM_SELF.0)?;
    all.world.attributes.delete_all(abi::COMM_WORLD.0)?;
    let barrier = || call!(all.world.lane(Lane::Meetings) => barrier());
    let outcome = if lock(&USERS).has_had_session {
        detach(Owner::Process).and_then(|_| barrier())
    } else {
        runtime::with(|raw| {
            raw.show_finalizing();
            Ok(())
        })?;
        leave(barrier)
    };
    IS_WORLD_FINALIZED.store(outcome.is_ok() || runtime::is_finalized(), Ordering::Release);
    outcome
}

fn leave(barrier: impl Fn() -> Result) -> Result {
    let connected = communicator::connected();
    let awaited = connected.as_ref().unwrap_or(communicator::predefined()?.alone.group());
    runtime::access(|access| access.take_leave(awaited))?;
    barrier()?;
    // Once every rank has flushed, the messages of the receives that were freed are within reach.
    runtime::with(|raw| {
        raw.start_closing();
        Ok(())
    })?;
    flush_all_buffers()?;
    call!(flush())?;
    barrier()?;
    super::requests::finish_freed()?;
    super::jobs::unpublish_all();
    runtime::finalize()
}

fn world() -> Result<&'static World> {
    require!(
        !IS_WORLD_FINALIZED.load(Ordering::Acquire),
        ERR_OTHER,
        "MPI_Finalize has been called"
    );
    WORLD.get().ok_or_else(runtime::not_running)
}

pub fn abort(_: abi::Comm, code: c_int) -> Result {
    handlers::say(format_args!("the program called MPI_Abort with the code {code}"));
    runtime::abort(code)
}

pub fn initialized(flag: Out<c_int>) -> Result {
    flag.set(WORLD.get().is_some().into())
}

pub fn finalized(flag: Out<c_int>) -> Result {
    flag.set(IS_WORLD_FINALIZED.load(Ordering::Acquire).into())
}

pub fn query_thread(level: Out<c_int>) -> Result {
    runtime::running()?;
    level.set(WORLD.get().map_or(abi::THREAD_MULTIPLE, |world| world.thread_level))
}

pub fn is_thread_main(flag: Out<c_int>) -> Result {
    flag.set((world()?.main_thread == std::thread::current().id()).into())
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

pub fn get_version(major: Out<c_int>, minor: Out<c_int>) -> Result {
    major.set(abi::VERSION).and(minor.set(abi::SUBVERSION))
}

pub fn abi_get_version(major: Out<c_int>, minor: Out<c_int>) -> Result {
    major.set(abi::ABI_VERSION).and(minor.set(abi::ABI_SUBVERSION))
}

pub fn abi_get_info(info: Out<abi::Info>) -> Result {
    let sizes = [("aint", size_of::<isize>()), ("count", 8), ("offset", 8)];
    let pairs = sizes.map(|(name, size)| (format!("mpi_{name}_size"), size.to_string()));
    info.set_with(|| Info::of(pairs).create())
}

pub fn get_library_version(text: Out<c_char>, len: Out<c_int>) -> Result {
    let version = concat!("shmlink ", env!("CARGO_PKG_VERSION"));
    len.set(text.set_text(version.as_bytes(), abi::MAX_LIBRARY_VERSION_STRING)?)
}

pub fn get_processor_name(text: Out<c_char>, len: Out<c_int>) -> Result {
    len.set(text.set_text(rustix::system::uname().nodename().to_bytes(), abi::MAX_PROCESSOR_NAME)?)
}

/// It is there for profilers to replace.
pub fn pcontrol(_level: c_int) -> Result {
    Ok(())
}

#[allow(unsafe_code)]
pub fn alloc_mem(len: isize, hints: abi::Info, out: Address) -> Result {
    const KEY: &str = "mpi_minimum_memory_alignment";
    require!(len >= 0, ERR_ARG, "{len} is not a size");
    let text = Info::hints(hints)?.get(KEY.as_bytes()).map(|it| String::from_utf8_lossy(it).into());
    let text: String = text.unwrap_or("1".to_owned());
    let align = text.trim().parse().ok().filter(|align: &usize| align.is_power_of_two());
    let align = align.ok_or_else(|| error!(ERR_ARG, "{KEY} is {text:?}, not a power of two"))?;
    let mut memory = std::ptr::null_mut();
    out.set(memory)?;
    // SAFETY: it only writes the pointer.
    let failure = unsafe { libc::posix_memalign(&mut memory, align.max(64), len as usize) };
    require!(failure == 0, ERR_NO_MEM, "cannot allocate {len} bytes");
    out.set(memory)
}

#[allow(unsafe_code)]
pub fn free_mem(memory: Address) -> Result {
    // SAFETY: the program has it from `alloc_mem`.
    unsafe { libc::free(memory.get()) };
    Ok(())
}
