//! Fault injection and traces for programs built on shmlink, and the parts of the `shmlink` command.
//!
//! [`inject`] damages what endpoints send, on real processes or in the simulator. [`trace`] draws a
//! simulated run.

pub mod inject;
pub mod trace;

#[doc(hidden)]
pub mod command;
#[doc(hidden)]
pub mod launch;

mod check;
mod drive;
mod journal;
mod perf;
mod plan;
mod scenarios;
mod seeded;
