//! Error codes, and what happens when one is raised.
//!
//! The library's own codes are the standard's classes, so that a program may compare them directly.
//! The cause of the thread's last failure goes into the string of its class.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::communicator::Communicator;
use crate::error::{Error, Failure, Result, error, require};
use crate::sync::lock;
use crate::table::{Kind, Table};
use crate::{abi, file, runtime, session, window};

/// A function has one handle, which lasts as long as the process, so nothing need be counted.
static FUNCTIONS: Mutex<(Table<abi::ErrorFunction>, BTreeMap<usize, abi::Errhandler>)> =
    Mutex::new((Table::new(Kind::Errhandler), BTreeMap::new()));
/// The classes and codes that the program has added.
pub static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());
pub static LAST_USED_CODE: AtomicI32 = AtomicI32::new(abi::ERR_LASTCODE);

thread_local! {
    static LAST_FAILURE: RefCell<(c_int, String)> = const { RefCell::new((-1, String::new())) };
}

pub struct Added {
    pub class: c_int,
    pub text: Vec<u8>,
    /// How many codes it has, if it is a class.
    pub codes: usize,
}

/// A new code of `class`, or else a new class.
pub fn add(class: Option<c_int>) -> c_int {
    let code = LAST_USED_CODE.fetch_add(1, Ordering::Relaxed) + 1;
    let mut added = lock(&ADDED);
    class.and_then(|class| added.get_mut(&class)).into_iter().for_each(|class| class.codes += 1);
    added.insert(code, Added { class: class.unwrap_or(code), text: Vec::new(), codes: 0 });
    code
}

fn name_of(class: c_int) -> Option<&'static str> {
    let mut all = abi::CLASSES.iter().chain(&[(abi::ERR_LASTCODE, "ERR_LASTCODE")]);
    all.find(|&&(its, _)| its == class).map(|&(_, name)| name)
}

pub fn class_of(code: c_int) -> Result<c_int> {
    let class = lock(&ADDED).get(&code).map(|it| it.class).or_else(|| name_of(code).map(|_| code));
    class.ok_or_else(|| error!(ERR_ARG, "{code} is no error code"))
}

pub fn describe(code: c_int) -> Result<Vec<u8>> {
    class_of(code)?;
    let Some(name) = name_of(code) else {
        return Ok(lock(&ADDED).get(&code).map(|added| added.text.clone()).unwrap_or_default());
    };
    let cause = LAST_FAILURE.try_with(|last| {
        let (its, text) = &*last.borrow();
        (*its == code).then(|| format!(" in {text}"))
    });
    Ok(format!("MPI_{name}{}", cause.ok().flatten().unwrap_or_default()).into())
}

pub fn create(function: abi::ErrorFunction) -> Result<abi::Errhandler> {
    let (table, known) = &mut *lock(&FUNCTIONS);
    if let Some(&handle) = known.get(&(function as usize)) {
        return Ok(handle);
    }
    Ok(*known.entry(function as usize).or_insert(abi::Errhandler(table.insert(function)?)))
}

fn function_of(handler: abi::Errhandler) -> Option<abi::ErrorFunction> {
    lock(&FUNCTIONS).0.get(handler.0).copied()
}

pub fn check(handler: abi::Errhandler) -> Result {
    let is_known =
        matches!(handler, abi::ERRORS_ARE_FATAL | abi::ERRORS_ABORT | abi::ERRORS_RETURN)
            || function_of(handler).is_some();
    require!(is_known, ERR_ERRHANDLER, "{:#x} is no error handler", handler.0);
    Ok(())
}

/// Who hears of an error in a call on `handle`, which may be that of any object that has a handler.
fn audience_of(handle: abi::Comm) -> (abi::Comm, abi::Errhandler) {
    let handler = window::handler_of(abi::Win(handle.0))
        .or_else(|| file::handler_of(abi::File(handle.0)))
        .or_else(|| session::handler_of(abi::Session(handle.0)));
    handler.map_or_else(|| Communicator::audience(handle), |handler| (handle, handler))
}

/// Tells the handler, and gives the code if that returns. It may throw an exception of C++.
#[cold]
#[allow(unsafe_code)]
pub fn raise(call: &str, comm: abi::Comm, Error(failure): Error) -> c_int {
    let Failure { code, why, audience, is_asked_for } = *failure;
    let (mut comm, handler) = audience.unwrap_or_else(|| audience_of(comm));
    // An exit handler may call MPI when its thread's variables are gone.
    _ = LAST_FAILURE.try_with(|last| last.replace((code, format!("{call}: {why}"))));
    if let Some(function) = function_of(handler) {
        // SAFETY: the program gave it as a handler.
        unsafe { function(&mut comm, &mut { code }) };
    } else if handler != abi::ERRORS_RETURN {
        if code == abi::ERR_PROC_ABORTED && !is_asked_for {
            runtime::await_launcher();
        }
        let class = name_of(code).map_or(format!("error {code}"), |name| format!("MPI_{name}"));
        say(format_args!("{class} in {call}: {why}"));
        runtime::abort(code);
    }
    if is_asked_for { abi::SUCCESS } else { code }
}

/// Writes one line to the standard error, in one piece.
pub fn say(text: std::fmt::Arguments) {
    let rank = runtime::started().map_or(String::new(), |it| format!("rank {}: ", it.rank));
    _ = std::io::stderr().write_all(format!("shmlink: {rank}{text}\n").as_bytes());
}
