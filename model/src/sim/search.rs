//! The exhaustive search, for [`Interleavings`](crate::Interleavings).

use std::sync::Arc;

use shmlink::Rank;

use super::platform::pass_gate;
use super::run::Value;
use super::world::World;
use super::{Outcome, Schedule, Simulation};

/// Checks every run of `program`, whose ranks have no endpoints, and gives their number.
#[track_caller]
pub(crate) fn search(ranks: u32, preemptions: u8, program: Arc<dyn Fn(Rank) + Send + Sync>) -> u64 {
    let simulation = Simulation::new(ranks).seeds(0..1);
    let program = Arc::new(move |rank, _| {
        pass_gate();
        program(rank);
        Outcome::Returned(Box::new(()) as Value)
    });
    let simulation = simulation.schedule(Schedule::Exhaustive { preemptions });
    match simulation.verdict(program, &mut |_| None) {
        Ok(summary) => summary.runs,
        Err(it) => panic!("the search that follows loom fails: {}{}", it.text, it.commands),
    }
}

/// Whether the caller is a simulated rank.
pub(crate) fn is_simulating() -> bool {
    World::with(|_| ()).is_some()
}
