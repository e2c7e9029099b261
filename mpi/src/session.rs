//! Sessions. All share the process's one endpoint, so each is little more than its error handler.

use std::sync::Mutex;

use crate::abi;
use crate::error::{Result, error};
use crate::sync::lock;
use crate::table::{Kind, Table};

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
