//! The tool interface. It works before start-up and after the end, and any thread may use it.

mod categories;
mod control;
mod events;
mod performance;

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::sync::{LazyLock, Mutex, MutexGuard};

pub use categories::*;
pub use control::*;
pub use events::*;
pub use performance::*;
use shmlink::config::Settings;
use shmlink::{Config, Endpoint};

use crate::args::{Address, In, Out};
use crate::error::{Result, error, require};
use crate::sync::lock;
use crate::{abi, runtime};

/// The endpoint's lock comes second, where both are taken.
static TOOLS: LazyLock<Mutex<Tools>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Tools {
    /// The calls of `MPI_T_init_thread` that no `MPI_T_finalize` has matched.
    users: usize,
    /// A tool has been promised `MPI_THREAD_MULTIPLE`.
    has_threads: bool,
    /// What has been written to control variables.
    written: Config,
    /// Those of the endpoint, once it has started.
    in_force: Option<Settings>,
    handles_made: usize,
    /// The index of each handle's control variable.
    controls: BTreeMap<usize, usize>,
    sessions: BTreeMap<usize, Session>,
}

impl Tools {
    /// No handle is given twice, nor equals a predefined one.
    fn new_handle(&mut self) -> usize {
        self.handles_made += 1;
        0x1000 + self.handles_made
    }
}

fn tools() -> Result<MutexGuard<'static, Tools>> {
    let tools = lock(&TOOLS);
    require!(tools.users > 0, T_ERR_NOT_INITIALIZED, "MPI_T_init_thread has not been called");
    Ok(tools)
}

/// Starts the endpoint with the settings that tools have written. It also gives the thread level,
/// which is raised if a tool's threads may read the endpoint's counters at any time.
pub(super) fn start_endpoint(level: c_int) -> Result<(Endpoint, c_int)> {
    let mut tools = lock(&TOOLS);
    let config = tools.written.clone().with_mpi_rules();
    let (settings, endpoint) = (config.resolve()?, Endpoint::init_with(&config)?);
    tools.in_force = Some(settings);
    Ok((endpoint, if tools.has_threads { abi::THREAD_MULTIPLE } else { level }))
}

pub fn t_init_thread(level: c_int, provided: Out<c_int>) -> Result {
    use abi::{THREAD_FUNNELED, THREAD_MULTIPLE, THREAD_SERIALIZED, THREAD_SINGLE};
    let levels = [THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED, THREAD_MULTIPLE];
    require!(levels.contains(&level), T_ERR_INVALID, "{level} is no thread level");
    let mut tools = lock(&TOOLS);
    let level = runtime::started().map_or(level, |started| level.min(started.thread_level));
    provided.set(level)?;
    tools.users += 1;
    tools.has_threads |= level == THREAD_MULTIPLE;
    Ok(())
}

pub fn t_finalize() -> Result {
    let mut tools = tools()?;
    tools.users -= 1;
    if tools.users == 0 {
        tools.has_threads = false;
        tools.controls.clear();
        tools.sessions.clear();
    }
    Ok(())
}

fn item<T>(all: &[T], index: c_int) -> Result<&T> {
    tools().map(drop)?;
    all.get(index as usize).ok_or_else(|| error!(T_ERR_INVALID_INDEX, "there is no item {index}"))
}

fn give_len(len: usize, out: Out<c_int>) -> Result {
    tools().and_then(|_| out.set(len as c_int))
}

/// The names of variables and categories start with this, which makes them those of the environment.
const PREFIX: &str = "shmlink_";

fn give_index<'a>(
    mut names: impl Iterator<Item = &'a str>,
    name: In<c_char>,
    index: Out<c_int>,
) -> Result {
    tools().map(drop)?;
    let bare = name.text()?.strip_prefix(PREFIX.as_bytes());
    let found = names.position(|its| Some(its.as_bytes()) == bare);
    index.set(found.ok_or_else(|| error!(T_ERR_INVALID_NAME, "nothing has that name"))? as c_int)
}

/// For a result that the tool may do without.
fn offer<T: Copy>(out: Out<T>, value: T) {
    _ = out.set(value);
}

/// Writes as much of `text` as `len` has room for, and then sets `len` to what all of it needs.
fn offer_text(text: &str, out: Out<c_char>, len: Out<c_int>) {
    if let Ok(room @ 1..) = len.get() {
        _ = out.set_text(text.as_bytes(), room);
    }
    offer(len, text.len() as c_int + 1);
}

fn offer_name(name: &str, out: Out<c_char>, len: Out<c_int>) {
    offer_text(&format!("{PREFIX}{name}"), out, len);
}

/// A variable's buffer, as a pointer to the type that its description names.
#[allow(unsafe_code)]
fn typed<T>(buffer: Address) -> Out<T> {
    // SAFETY: both are transparent pointers, and the program's buffer is for values of this type.
    unsafe { std::mem::transmute(buffer) }
}
