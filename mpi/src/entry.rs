//! The exported symbols. `build/entries.rs` says how each follows from its declaration.
#![allow(non_snake_case, unsafe_code, unused_variables)]
#![allow(clippy::redundant_closure, clippy::useless_conversion)]

use std::ffi::{c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::args::{Address, In, Out};
use crate::error::{Error, Result, error};
use crate::request::{When, unpack_freed};
use crate::{abi, calls, handlers};

include!(concat!(env!("OUT_DIR"), "/entries.rs"));

/// Runs a call, and raises its failure or its panic on `comm`.
#[inline(always)]
fn guard(name: &str, comm: abi::Comm, call: impl FnOnce() -> Result) -> c_int {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => abi::SUCCESS,
        Ok(Err(error)) => handlers::raise(name, comm, error),
        Err(_) => handlers::raise(name, comm, error!(ERR_INTERN, "the library panicked")),
    }
}

/// The tool interface only returns its errors.
#[allow(dead_code)]
fn code_of(outcome: Result) -> c_int {
    outcome.map_or_else(|error| error.0.code, |()| abi::SUCCESS)
}

fn unsupported() -> Error {
    error!(ERR_UNSUPPORTED_OPERATION, "shmlink does not have this function")
}
