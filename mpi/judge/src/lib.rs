//! The judge of `mpiexec --check`: a model of what MPI allows, which a job's ranks report to.
//!
//! A rank starts *operations*, and waits for them. The judge says when each ends and with what, so
//! it makes every choice that the standard leaves open, and knows when no rank can go on. It does no
//! input or output, and reads no clock: the same reports and choices give the same run.
//!
//! | file | job |
//! | --- | --- |
//! | [`protocol`], [`signature`], [`wire`] | what the ranks and the judge tell each other |
//! | [`finding`], [`choice`] | what went wrong, and the choices that led there |
//! | `judge`, `waits` | the rounds of a run, and when a rank may go on |
//! | `run`, `clock`, `trace` | the operations under way, what happened before what, and the picture |
//! | `messages`, `mailbox`, `attached` | sends, receives and probes, the rules of matching, and the room for buffered sends |
//! | `meetings` | collective calls |
//! | `windows`, `epochs`, `races`, [`shadow`] | one-sided access |
//!
//! This is a part of `shmlink-harness`, and may change with any release.

pub mod choice;
pub mod finding;
pub mod protocol;
pub mod shadow;
pub mod signature;
pub mod wire;

mod attached;
mod clock;
mod epochs;
mod judge;
mod mailbox;
mod meetings;
mod messages;
mod races;
mod run;
mod trace;
mod waits;
mod windows;

pub use judge::{Judge, Record};
pub use run::Stop;
pub use trace::Trace;
