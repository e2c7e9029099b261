//! The core: links between pairs of processes, each a FIFO either way, with fragments, loans and
//! a way to sleep.
//!
//! | file | job |
//! | --- | --- |
//! | `fifo` | entries through slots |
//! | `free_list`, `pool`, `loan` | the memory for bodies that do not fit an entry |
//! | `tickets`, `lease` | that memory's way back, at the sender and at the receiver |
//! | `bell` | sleep and wake |
//! | `pace` | which cache lines to ask for early |
//! | `cross` | copies to and from the peer's private memory |
//! | `cells` | one-sided memory |
//! | `duplex`, `remains` | all of these as one link, and what outlives it |
//! | `roll_call`, `switchboard` | finding the job's ranks, and making links |
//! | `mesh` | all the links of one endpoint |

mod bell;
mod cells;
mod cross;
mod duplex;
mod fifo;
mod frame;
mod free_list;
mod lease;
mod loan;
mod mesh;
mod pace;
mod peer_pool;
mod pool;
mod remains;
mod roll_call;
mod switchboard;
mod tickets;

pub use cells::Cells;
pub use cross::PeerMemory;
pub use duplex::{Link, Sides};
pub use fifo::{Consumer, Halves, Producer};
pub use frame::{Body, Look, Nonsense, Sent, Sink, Token, Verdict};
pub use free_list::{FreeList, Growth};
pub use lease::Lease;
pub use loan::Loan;
pub use mesh::{Mesh, Usage};
pub use pool::Pool;
pub use roll_call::{Membership, Roll};
