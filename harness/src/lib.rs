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
#[doc(hidden)]
pub mod perf;

mod check;
mod console;
mod drive;
mod exit;
mod journal;
mod plan;
mod scenarios;
mod seeded;
mod status;
mod values;

/// Has the tests compile the manual's code.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guide.md")]
#[doc = include_str!("../../docs/settings.md")]
struct Manual;
