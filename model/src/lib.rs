//! Runs shmlink, and programs built on it, in a seeded simulator, under loom and under shuttle.
//!
//! Start with [`Simulation`], which runs whole jobs with virtual time and faults. [`Interleavings`]
//! tries every order of a few accesses to a [`Region`](shmlink::Region). [`Shuttle`]
//! puts endpoints into a [shuttle] test, among its own threads, locks and futures.

mod kernel;
mod on_loom;
mod on_shuttle;
mod seam;
mod sim;
pub mod specification;

use std::any::Any;

pub use on_loom::{Interleavings, Loom};
pub use on_shuttle::Shuttle;
pub use seam::Resource;
pub use shuttle;
#[doc(hidden)]
pub use sim::BareMemory;
pub use sim::{
    At, Coverage, Disk, Event, Failure, Fault, FaultKind, Need, Orderings, Outcome, Partition,
    PlannedFault, Race, Report, Run, Schedule, Sim, Simulation, Summary, Touch, Waiter, What,
    strategy,
};
#[doc(hidden)]
pub use {
    on_loom::{LoomHost, Model},
    on_shuttle::ShuttleHost,
    seam::{Fence, Step},
    sim::SimHost,
};

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/shuttle.md")]
struct ShuttleManual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/proptest.md")]
struct PropertyTests;

/// The message of a panic.
fn text_of(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message").to_owned()
}
