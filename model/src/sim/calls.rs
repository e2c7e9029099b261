//! What a simulated program can ask of the simulator.

use std::fmt::Display;
use std::time::Duration;

use shmlink::platform::{Instant, Note};
use shmlink::{Rank, Region};

use super::choice::Kind;
use super::platform::{alive, unwind};
use super::process::{Due, Pending};
use super::world::World;
use super::{FaultKind, Sim, What};
use crate::kernel::Blocker;
use crate::seam::{Checker, Mapping};

/// Ranks finish joining at very different times, and a short test would be over before they met.
const STARTING_TIME: Duration = Duration::from_millis(10);

/// Runs `call` on the world of the run in progress, which `function` cannot do without.
#[track_caller]
pub(super) fn in_run<R>(function: &str, call: impl FnOnce(&mut World) -> R) -> R {
    let Some(result) = World::with(call) else {
        panic!("only a simulated rank can call {function}")
    };
    result
}

impl Sim {
    /// The virtual time.
    pub fn now() -> Instant {
        World::with(|world| world.kernel.now).unwrap_or_default()
    }

    /// The steps that all ranks have taken so far.
    pub fn steps() -> u64 {
        World::with(|world| world.run.steps).unwrap_or(0)
    }

    /// Runs `act`, and counts the cache lines of shared memory that this rank reads or writes meanwhile.
    #[doc(hidden)]
    pub fn count_lines<T>(act: impl FnOnce() -> T) -> (T, usize) {
        World::with(|world| world.lines.insert(world.rank(), Default::default()));
        let outcome = act();
        let lines = World::with(|world| world.lines.remove(&world.rank())).flatten();
        (outcome, lines.map_or(0, |lines| lines.len()))
    }

    /// The caller's rank in the simulation. Its endpoint has the same, unless it is
    /// [standalone](crate::Simulation::standalone) or was [restarted alone](crate::Simulation::restart_alone).
    ///
    /// # Panics
    ///
    /// Outside a run.
    #[track_caller]
    pub fn rank() -> Rank {
        in_run("Sim::rank", |world| world.rank())
    }

    /// How often the caller's rank has been [restarted](crate::Simulation::restart) so far.
    pub fn restarts() -> u32 {
        World::with(|world| world.own().restarts).unwrap_or(0)
    }

    /// This run's value of a [parameter](crate::Simulation::parameter).
    ///
    /// # Panics
    ///
    /// If the simulation has no parameter of that name, and outside a run.
    #[track_caller]
    pub fn parameter(name: &str) -> u64 {
        let value = in_run("Sim::parameter", |world| {
            world.run.parameters.iter().find(|(other, _)| other == name).map(|&(_, value)| value)
        });
        let Some(value) = value else { panic!("the simulation has no parameter {name:?}") };
        value
    }

    /// The run's one ready-made region, which starts as zeros and outlasts restarts. Unlike
    /// [`Heap::region`](shmlink::Heap::region) this takes no step, so every fault strikes in the
    /// code under test. It waits up to 10 ms for all ranks to call it, so that they start together.
    ///
    /// # Panics
    ///
    /// If an earlier call in this run gave another length, and outside a run.
    #[track_caller]
    pub fn region(len_bytes: usize) -> Region<Self> {
        let region = Region::over(Mapping::common(len_bytes));
        let must_wait = alive(|world| {
            world.region_calls += 1;
            if world.region_calls >= world.rules.ranks {
                world.kernel.open_gate();
                return false;
            }
            world.kernel.block(world.me, Blocker::Gate, world.kernel.now + STARTING_TIME)
        });
        if must_wait == Some(true) {
            Self::suspend();
        }
        region
    }

    /// Adds an [`Event`](crate::Event) to a run that is recorded.
    pub fn mark(text: impl Display) {
        if World::with(|world| world.rules.records) == Some(true) {
            let text = text.to_string();
            World::with(|world| world.log(|| What::Mark(text)));
        }
    }

    /// `false` once the calling rank has been killed, or its run has failed. Its stack is then
    /// unwound, but nothing that its destructors do reaches another rank.
    pub fn is_alive() -> bool {
        World::with(|world| world.is_alive()) == Some(true)
    }

    /// Counts `note` in the run's coverage, and records it.
    #[doc(hidden)]
    pub fn note(note: Note) {
        alive(|world| world.note(note));
    }

    /// Whether a fault that an injector has drawn may go ahead. It may not if it was shrunk away.
    #[doc(hidden)]
    pub fn allows_injection() -> bool {
        World::with(|world| world.chooser.decide(world.me, Kind::Injection, |_| 1)) != Some(0)
    }

    /// Lists a fault that an injector has made, and the [demands](crate::Simulation::demand) that it meets.
    #[doc(hidden)]
    pub fn injected(text: String, demands: Vec<String>) {
        alive(|world| {
            world.run.disturbances.push(text);
            demands.into_iter().for_each(|demand| world.meet(demand));
        });
    }

    /// Ends the calling rank as `kill -9` would.
    ///
    /// # Panics
    ///
    /// Outside a run.
    #[track_caller]
    pub fn crash() -> ! {
        in_run("Sim::crash", World::kill);
        unwind()
    }

    /// Makes a fault strike the calling rank once it has taken `steps` more.
    pub fn arm(kind: FaultKind, steps: u64) {
        World::with(|world| {
            world.set_counting(true);
            let due = Due::Step(world.own().steps.saturating_add(steps));
            world.own().pending.push(Pending { plan: None, kind, due });
        });
    }
}
