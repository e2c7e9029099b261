//! The collective calls on files. The library does all their work.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::requests::awaiting;
use crate::abi::{self, Comm, File, Ptr, Request};
use crate::communicator::{Communicator, term};
use crate::error::{Error, Result, locked};
use crate::operation::meet;
use crate::request::{Sort, When};

static FILES: Mutex<BTreeMap<File, Communicator>> = Mutex::new(BTreeMap::new());

pub fn open_file(comm: Comm, mode: i64, out: Ptr<File>, real: impl FnOnce() -> Result) -> Result {
    let comm = Communicator::get(comm)?;
    meet(comm.collective(vec![term("mode", mode)]), real)?;
    locked(&FILES).insert(out.get()?, comm.child());
    Ok(())
}

pub fn meet_on_file(file: File, real: impl FnOnce() -> Result) -> Result {
    let call = locked(&FILES).get(&file).map(|group| group.collective(Vec::new()));
    meet(call.ok_or_else(|| Error::new(abi::ERR_FILE, format!("{:#x} is no file", file.0)))?, real)
}

pub fn close_file(pointer: Ptr<File>, real: impl FnOnce() -> Result) -> Result {
    let file = pointer.get()?;
    meet_on_file(file, real)?;
    locked(&FILES).remove(&file);
    Ok(())
}

/// The library has done the work when it returns.
pub fn start_file_access(out: Ptr<Request>, real: impl FnOnce() -> Result) -> Result {
    real()?;
    When::Start(out).run(Sort::Message, awaiting(out.get()?, Vec::new))
}
