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
mod stat;
mod status;
mod values;

/// Has the tests compile the manual's code.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    mod readme {}
    #[doc = include_str!("../../docs/collectives.md")]
    mod collectives {}
    #[doc = include_str!("../../docs/guide.md")]
    mod guide {}
    #[doc = include_str!("../../docs/harness.md")]
    mod harness {}
    #[doc = include_str!("../../docs/jobs.md")]
    mod jobs {}
    #[doc = include_str!("../../docs/loans.md")]
    mod loans {}
    #[doc = include_str!("../../docs/messages.md")]
    mod messages {}
    #[doc = include_str!("../../docs/settings.md")]
    mod settings {}
    #[doc = include_str!("../../docs/threads.md")]
    mod threads {}
}
