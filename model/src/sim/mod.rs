//! The simulator: whole jobs on one thread, from one seed.
//!
//! | file | job |
//! | --- | --- |
//! | `simulation`, `series`, `check` | the builder, the runs that it stands for, and their verdict |
//! | `run`, `failure`, `fault`, `coverage` | what a run reports |
//! | `platform`, `world` | steps, time, faults, and runs that get stuck |
//! | `schedule`, `search`, `noise` | what the seed decides |
//! | `view`, `words`, `races` | weak memory |

mod check;
mod coverage;
mod failure;
mod fault;
mod noise;
mod platform;
mod races;
mod run;
mod schedule;
mod search;
mod series;
mod simulation;
mod view;
mod words;
mod world;

pub use check::Summary;
pub use coverage::Coverage;
pub use failure::{Failure, Race, Touch, Waiter};
pub use fault::{At, Fault, FaultKind};
pub use platform::{Sim, SimHost};
pub use run::{Event, Outcome, Run, What};
pub use schedule::Schedule;
pub use simulation::Simulation;
