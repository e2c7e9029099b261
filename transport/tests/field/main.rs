//! What a machine does to a transport, on real processes.
//!
//! Each test starts this program again for its ranks: see [`stage`]. The tests that need root or
//! outside programs are ignored, and `.ci/field` runs them.

#![allow(unsafe_code, reason = "these tests fork, catch signals and count allocations")]

mod containers;
mod costs;
mod crowds;
mod deaths;
mod descriptors;
mod endurance;
mod examples;
#[cfg(target_arch = "x86_64")]
mod filters;
mod forks;
mod gauges;
mod kills;
mod limits;
mod memory;
mod signals;
mod stage;
mod start_up;
#[cfg(feature = "tracing")]
mod tracing;
mod users;
mod warnings;

#[path = "../support/jobs.rs"]
mod jobs;

use std::time::{Duration, Instant};

use shmlink::{Any, Cause, Endpoint, Error, Loan, Rank, Tag};

use jobs::{DEADLINE, bytes, eventually};
use stage::Stage;

/// For a wait that is meant to run out.
const BRIEF: Duration = Duration::from_millis(30);

fn filled(endpoint: &mut Endpoint, len: usize) -> Result<Loan, Error> {
    let mut loan = endpoint.loan(len)?;
    loan.copy_from_slice(&bytes(len));
    Ok(loan)
}

/// Both ends call this, and exchange a message on every path.
fn converse(endpoint: &mut Endpoint, other: Rank) -> Result<(), Error> {
    for len in [8, 3000, 30_000, 2 << 20] {
        let loan = filled(endpoint, len)?;
        endpoint.send_loan(other, Tag(0), loan)?;
        endpoint.send(other, Tag(0), &bytes(len))?;
        for is_lent in [true, false] {
            let message = endpoint.recv(other, Tag(0))?;
            assert!(message.is_lent() == is_lent && *message == bytes(len));
        }
    }
    Ok(())
}

#[track_caller]
fn cause_of<T>(outcome: Result<T, Error>) -> Cause {
    match outcome.map(drop) {
        Err(Error::PeerGone { cause, .. }) => cause,
        other => panic!("{other:?}, where the peer should be gone"),
    }
}

#[test]
fn any_text_names_a_job() {
    let stage = Stage::new(|me| {
        let name = me.hear();
        let mut endpoint = Endpoint::join(&format!("{name}{}", me.job), me.rank, 2)?;
        endpoint.send(me.other(), Tag(0), name.as_bytes())?;
        endpoint.recv(Any, Any).map(|theirs| assert_eq!(*theirs, *name.as_bytes()))
    });
    let long = "n".repeat(200);
    let names =
        ["two words", "../up/and/down", "déjà vu 名", "nul\0inside", &long, &(long.clone() + "2")];
    // All run at once, so two names that were taken for one would clash.
    let mut ranks: Vec<_> = names.iter().flat_map(|_| stage.start_all(2)).collect();
    ranks.iter_mut().enumerate().for_each(|(index, rank)| rank.say(names[index / 2]));
    ranks.into_iter().for_each(stage::Process::succeeds);
}
