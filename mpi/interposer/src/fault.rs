//! Tells the judge what is wrong with this rank by itself.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::sync::Mutex;

use shmlink_judge::finding::Kind;
use shmlink_judge::protocol::{Report, SiteId};

use crate::abi::{self, Comm, Ptr, output};
use crate::error::{Error, locked};
use crate::{link, real, site};

thread_local! {
    /// The code that would have ended the job, had `MPI_ERRORS_ARE_FATAL` been the real one.
    static FATAL: Cell<Option<c_int>> = const { Cell::new(None) };
}

/// Returns only if that kind is turned off. The current call comes after the `earlier` ones.
pub fn report(kind: Kind, text: impl Into<String>, earlier: &[(&str, SiteId)]) {
    if !link::is_ignored(kind) {
        link::stop(&Report::Fault(kind, text.into(), parts(earlier)));
    }
}

/// For what the standard forbids, but does no harm here. Each text is told once.
pub fn warn(kind: Kind, text: &'static str, earlier: &[(&str, SiteId)]) {
    static TOLD: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    if link::is_strict() {
        report(kind, text, earlier);
    } else if !link::is_ignored(kind) && locked(&TOLD).insert(text) {
        link::tell(&Report::Warning(kind, text.to_owned(), parts(earlier)));
    }
}

fn parts(earlier: &[(&str, SiteId)]) -> Vec<(String, SiteId)> {
    let parts = earlier.iter().copied().chain([("calls", site::here())]);
    parts.map(|(verb, site)| (verb.to_owned(), site)).collect()
}

pub fn refuse(why: impl Into<String>) -> ! {
    link::stop(&Report::Refusal(why.into(), site::here()))
}

/// Reports an error, unless a right program can meet it too.
pub fn report_error(error: &Error) {
    use abi::*;
    let kind = match error.code {
        ERR_RMA_SYNC | ERR_RMA_RANGE | ERR_RMA_CONFLICT | ERR_RMA_ATTACH => Kind::Window,
        ERR_TRUNCATE | ERR_NOT_SAME => Kind::Mismatch,
        ERR_ACCESS | ERR_BAD_FILE | ERR_FILE_EXISTS | ERR_FILE_IN_USE | ERR_NO_SUCH_FILE => return,
        ERR_IO | ERR_NO_SPACE | ERR_QUOTA | ERR_READ_ONLY | ERR_CONVERSION | ERR_NO_MEM => return,
        ERR_UNSUPPORTED_DATAREP | ERR_UNSUPPORTED_OPERATION | ERR_DUP_DATAREP | ERR_ABI => return,
        ERR_PROC_ABORTED | ERR_INTERN | ERR_IN_STATUS | ERR_OTHER | ERR_LASTCODE.. => return,
        _ => Kind::Argument,
    };
    report(kind, describe(error), &[]);
}

/// Does what the program's error handler on `comm` says, and gives the code if the program goes on.
pub fn raise(outcome: Result<(), Error>, comm: Comm) -> c_int {
    let error = outcome.err();
    if let Some(Error { code, why: Some(_) }) = error {
        _ = real::Comm_call_errhandler(comm, code);
    }
    if let Some(code) = FATAL.take() {
        let error = error.clone().unwrap_or(Error { code, why: None });
        eprintln!("shmlink: {}: {}", site::function(), describe(&error));
        _ = real::Abort(abi::COMM_WORLD, code);
    }
    error.map_or(abi::SUCCESS, |error| error.code)
}

/// Stands in for `MPI_ERRORS_ARE_FATAL`, so that the judge hears of an error before the job ends.
pub extern "C" fn defer_fatal(_object: abi::Address, code: Ptr<c_int>) {
    FATAL.set(code.get().ok());
}

/// The class and the cause. The library's words name its own call, which may be a rehearsal.
fn describe(Error { code, why }: &Error) -> String {
    let mut text = [0; abi::MAX_ERROR_STRING as usize];
    let len = output(|len| real::Error_string(*code, Ptr::to_all(&mut text), len)).unwrap_or(0);
    let text = String::from_utf8_lossy(&text[..len as usize]);
    let (class, rest) = text.split_once(" in MPI_").unwrap_or((&text, ""));
    let why = why.as_deref().or(rest.split_once(": ").map(|(_, why)| why));
    why.map_or(class.to_owned(), |why| format!("{why} ({class})"))
}
