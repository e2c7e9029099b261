//! Runs shmlink, and programs built on it, in a seeded simulator and under loom.
//!
//! Start with [`Simulation`]. The loom platform is for the protocols of shmlink's own core, and is
//! hidden here, as that core is.

mod kernel;
mod on_loom;
mod seam;
mod sim;

use std::any::Any;

pub use seam::Resource;
pub use sim::{
    At, Coverage, Event, Failure, Fault, FaultKind, Outcome, Race, Run, Schedule, Sim, Simulation,
    Summary, Touch, Waiter, What,
};
#[doc(hidden)]
pub use {
    on_loom::{Loom, LoomHost, Model},
    sim::SimHost,
};

#[cfg(doctest)]
#[doc = include_str!("../../docs/verification.md")]
struct Manual;

/// The message of a panic.
fn text_of(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message").to_owned()
}
