//! One-sided memory, as in OpenSHMEM.
//!
//! | file | job |
//! | --- | --- |
//! | `heap` | allocation, and the calls that order accesses |
//! | `array`, `atomics` | the two kinds of allocation |
//! | `region` | one piece of memory for the program's own structures |
//! | `feed` | the latest frames of one publisher, in memory that its subscribers read |
//! | `allocation` | what they share: the way to each member's part |
//! | `access` | each kind of access, by a mapping and by frames |
//! | `memory` | making this rank's memory, mapping a peer's, and waiting on it |
//! | `origin` | requests and their answers, from an endpoint that may be shared |
//! | `window` | memory of any layout, with locks and accumulates, as in MPI |
//!
//! The ordering of cells is in `link::cells`, and the frames are served in `client::one_sided`.

mod access;
mod allocation;
mod array;
mod atomics;
mod feed;
mod heap;
mod memory;
mod origin;
mod region;
pub mod window;

pub use array::Array;
pub use atomics::Atomics;
pub use feed::{Feed, Frame, Subscription};
pub use heap::Heap;
pub use region::{Atomic, Payload, Region};
