//! What the code does, its Spin models can do too. So the two cannot drift apart unnoticed.
//!
//! Each model has a file that records runs of the code, as the events that the model observes.

mod link;
#[allow(dead_code)]
#[path = "../../../transport/tests/support/pipe.rs"]
mod pipe;
mod reliable;
mod simulated;
mod single_copy;
mod sleep;

use std::collections::BTreeSet;

use shmlink_proofs::spin::{Event, Model};

/// How many events a failure shows.
const SHOWN: usize = 40;

/// The model can do all that the code did, and the code did every kind of thing that it observes.
fn assert_follows(model: &Model, variant: &str, runs: &[Vec<Event>]) {
    if let Some(stray) = model.first_stray(variant, runs) {
        let last = stray[stray.len().saturating_sub(SHOWN)..].iter().map(Event::to_string);
        let last = Vec::from_iter(last).join("\n");
        panic!("{variant} cannot do the last of these, as the code did:\n{last}");
    }
    let reached = BTreeSet::from_iter(runs.iter().flatten().map(|event| event.kind));
    assert_eq!(reached, model.observed_kinds(), "the runs miss a kind of event");
    println!("{variant} follows {} runs, of {} events", runs.len(), runs.concat().len());
}

/// Each twin is a model that has drifted from the code, so the comparison must notice it.
fn assert_twins_stray(model: &Model, runs: &[Vec<Event>]) {
    for twin in model.macros("twin") {
        let stray = model.first_stray(twin, runs);
        let stray = stray.unwrap_or_else(|| panic!("no recorded run tells {twin} from the code"));
        println!("{twin} cannot do event {}, {}", stray.len(), stray[stray.len() - 1]);
    }
}
