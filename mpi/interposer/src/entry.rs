//! The exported symbols. `build/entries.rs` says how each follows from `calls.txt`.
#![allow(non_snake_case, unsafe_code, unused_variables)]
#![allow(clippy::redundant_closure, clippy::too_many_arguments)]

use std::ffi::c_int;

use shmlink_judge::protocol::Mode;

use crate::abi::*;
use crate::calls::*;
use crate::error::Result;
use crate::real::{self, finish, rehearse};
use crate::request::When;
use crate::site::Within;
use crate::{fault, leaks, link, phase};

include!(concat!(env!("OUT_DIR"), "/entries.rs"));

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Anytime,
    Local,
    Followed,
}

/// Runs a call, and raises its failure on `comm`.
#[inline(always)]
fn guard(name: &'static str, scope: Scope, comm: Comm, mut call: impl FnMut() -> Result) -> c_int {
    guard_any(name, scope, comm, &mut call)
}

fn guard_any(
    name: &'static str,
    scope: Scope,
    comm: Comm,
    call: &mut dyn FnMut() -> Result,
) -> c_int {
    let within = Within::call(name);
    if scope != Scope::Anytime {
        phase::check_running();
    }
    let exclusive =
        (scope == Scope::Followed && within.is_outermost()).then(phase::Exclusive::enter);
    let outcome = call().inspect_err(fault::report_error);
    if scope == Scope::Followed {
        // A rank that crashes would take with it what the judge has not heard.
        link::flush();
    }
    drop(exclusive);
    fault::raise(outcome, comm)
}

fn unsupported() -> Result {
    fault::refuse("sessions and connections to other jobs are not followed")
}
