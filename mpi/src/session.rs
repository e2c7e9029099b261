//! Sessions. All share the process's one endpoint, so each is little more than its error handler.

use std::sync::Mutex;

use shmlink::Group;

use crate::abi;
use crate::communicator::predefined;
use crate::error::{Result, error};
use crate::sync::lock;
use crate::table::{Kind, Table};

pub const SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

/// Any thread may begin or end a session at any time.
static MADE: Mutex<Table<abi::Errhandler>> = Mutex::new(Table::new(Kind::Session));

pub fn create(handler: abi::Errhandler) -> Result<abi::Session> {
    lock(&MADE).insert(handler).map(abi::Session)
}

pub fn handler_of(handle: abi::Session) -> Option<abi::Errhandler> {
    lock(&MADE).get(handle.0).copied()
}

/// Gives its handler.
pub fn check(handle: abi::Session) -> Result<abi::Errhandler> {
    let unknown = || error!(ERR_SESSION, "{:#x} is no session, or was finalized", handle.0);
    handler_of(handle).ok_or_else(unknown)
}

pub fn set_handler(handle: abi::Session, handler: abi::Errhandler) {
    lock(&MADE).get(handle.0).into_iter().for_each(|its| *its = handler);
}

pub fn remove(handle: abi::Session) {
    lock(&MADE).remove(handle.0);
}

/// A name is a URI, whose host may be in either case.
pub fn set_named(name: &[u8]) -> Result<&'static Group> {
    let all = predefined()?;
    let found = SETS.iter().position(|set| set.as_bytes().eq_ignore_ascii_case(name));
    let missing = || error!(ERR_ARG, "there is no process set {}", name.escape_ascii());
    Ok([&all.world, &all.alone][found.ok_or_else(missing)?].group())
}
