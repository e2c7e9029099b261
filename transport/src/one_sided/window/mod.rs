//! Windows, as in MPI: bytes of any layout at each member, with locks, signals and accumulates.
//!
//! Each member has its *data*, and a *control block* of cells. Members that share plain memory map
//! each other's control blocks, and their data too unless that is the program's own memory. Every
//! call here is complete at its origin when it returns.
//!
//! | file | job |
//! | --- | --- |
//! | `accumulator` | what an accumulate does to an element |
//! | `data` | accesses to data within this process's reach, and the server of those that come as frames |
//! | `private` | the program's own memory |
//! | `parts` | the window, and the way to each member's data and control block |
//! | `open`, `attach` | making and freeing it, and attaching memory |
//! | `sync` | flushes, fences and signals |
//! | `outbox` | the short puts that go with a fence |
//! | `lock` | the locks |
//! | `batches`, `transfer` | puts, gets and accumulates, by each route |
//! | `attempt` | the one try that comes before those |
#![allow(clippy::missing_errors_doc, reason = "the type's documentation gives them")]

mod accumulator;
mod attach;
mod attempt;
mod batches;
mod data;
mod lock;
mod open;
mod outbox;
mod parts;
mod private;
mod sync;
mod transfer;

pub use super::origin::Origin;
pub use crate::layout::Run;
pub use accumulator::{Accumulator, Accumulators, Effect, Kernel};
pub use lock::LockMode;
pub use parts::{Flavor, Window};
pub use sync::Signal;
pub use transfer::{Due, Target};
