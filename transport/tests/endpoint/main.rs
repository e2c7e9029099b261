//! The endpoint's promises, through its public calls, on real shared memory. Each rank is a thread.
//!
//! No test here may start a process. Until it ran its program, the child would hold the sockets of
//! every other test, and those that take a name again would find it taken.

mod barriers;
mod bindings;
mod callbacks;
mod departures;
mod dynamic_peers;
mod errors;
mod event_loop;
mod flow;
mod interrupts;
mod joining;
mod loans;
mod messages;
mod rendezvous;
mod requests;
mod servers;
mod settings;
mod sharing;
mod single_copy;
#[cfg(feature = "tokio")]
mod tasks;

#[path = "../support/jobs.rs"]
mod jobs;
#[path = "../support/threads.rs"]
mod threads;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use jobs::{DEADLINE, bytes, config, fresh_name};
use shmlink::{Endpoint, Error, Rank};
use threads::{assert_fails, job, threads};

/// For a wait that is meant to run out.
const BRIEF: Duration = Duration::from_millis(20);

fn alone(settings: &str) -> Endpoint {
    Endpoint::join_with(&fresh_name(), Rank(0), 1, &config(settings)).unwrap()
}

/// Peers see an endpoint that is dropped during a panic as crashed.
fn crash(endpoint: Endpoint) {
    let unwind = move || {
        let _dropped = endpoint;
        resume_unwind(Box::new(()))
    };
    catch_unwind(AssertUnwindSafe(unwind)).unwrap_err();
}

/// Where ranks meet without their endpoints, which therefore take nothing in meanwhile.
fn meeting(ranks: usize) -> impl Fn() + Send + Sync + 'static {
    let barrier = std::sync::Barrier::new(ranks);
    move || _ = barrier.wait()
}

macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            other => panic!("{other:?} is not {}", stringify!($pattern)),
        }
    };
}
use assert_matches;
