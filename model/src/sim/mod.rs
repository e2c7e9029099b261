//! The simulator: whole jobs on one thread, from one seed.
//!
//! | file | job |
//! | --- | --- |
//! | `simulation`, `rules`, `fault`, `partition`, `schedule`, `strategy` | the builder, and what it is told |
//! | `case`, `series` | what a seed draws before a run, and the runs that it stands for |
//! | `check`, `repeat`, `orderings`, `usage` | verdicts on many runs |
//! | `shrink`, `report`, `picture` | a failure, made small and explained |
//! | `run`, `event`, `failure`, `coverage` | what a run reports |
//! | `calls`, `joining`, `disk`, `files`, `tasks` | what a simulated program can call |
//! | `platform`, `world`, `process`, `stuck` | steps, time, faults, and runs that get stuck |
//! | `peers`, `lag` | who is who, and what holds their messages back |
//! | `network`, `wires` | what lies between machines |
//! | `choice`, `picker`, `noise`, `coroutines` | what the seed decides during a run, and who runs |
//! | `view`, `version`, `words`, `races`, `bare` | weak memory |
//! | `atomics`, `sequence` | the program's atomics, and the order of its `SeqCst` operations |
//! | `search` | every run of ranks that only share a region |

mod atomics;
mod bare;
mod calls;
mod case;
mod check;
mod choice;
#[allow(unsafe_code)]
mod coroutines;
mod coverage;
mod disk;
mod event;
mod failure;
mod fault;
mod files;
mod joining;
mod lag;
mod network;
mod noise;
mod orderings;
mod partition;
mod peers;
mod picker;
mod picture;
mod platform;
mod process;
mod races;
mod repeat;
mod report;
mod rules;
mod run;
mod schedule;
mod search;
mod sequence;
mod series;
mod shrink;
mod simulation;
pub mod strategy;
mod stuck;
mod tasks;
mod usage;
mod version;
mod view;
mod wires;
mod words;
mod world;

pub use bare::BareMemory;
pub use check::{Report, Summary};
pub use coverage::Coverage;
pub use disk::Disk;
pub use event::{Event, What};
pub use failure::{Failure, Race, Touch, Waiter};
pub use fault::{At, Fault, FaultKind, PlannedFault};
pub use orderings::{Need, Orderings};
pub use partition::Partition;
pub use platform::{Sim, SimHost};
pub use run::{Outcome, Run};
pub use schedule::Schedule;
pub(crate) use search::{is_simulating, search};
pub use simulation::Simulation;
