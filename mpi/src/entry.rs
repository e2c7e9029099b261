//! The exported symbols. `build/entries.rs` says how each follows from its declaration.
#![allow(non_snake_case, unsafe_code, unused_variables)]
#![allow(clippy::redundant_closure, clippy::useless_conversion)]

use std::ffi::{c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::args::{Address, In, Out};
use crate::error::{Result, error};
use crate::request::When;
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
fn code_of(call: impl FnOnce() -> Result) -> c_int {
    match catch_unwind(AssertUnwindSafe(call)).map(|outcome| outcome.map_err(|it| it.0.code)) {
        Ok(Ok(())) => abi::SUCCESS,
        // The checks that it shares with the other chapters give their classes.
        Ok(Err(abi::ERR_ARG)) => abi::T_ERR_INVALID,
        Ok(Err(code)) if code > abi::T_ERR_CANNOT_INIT => code,
        Ok(Err(_)) | Err(_) => abi::T_ERR_NOT_ACCESSIBLE,
    }
}
