//! The core: links between pairs of processes, each a FIFO either way, with fragments, loans and
//! a way to sleep.
//!
//! | file | job |
//! | --- | --- |
//! | `fifo` | entries through slots |
//! | `pool`, `arena` | the memory for bodies that do not fit an entry, and its pieces |
//! | `free_list`; `loan`, `shelf` | the reuse of fragments; loans, and their reuse |
//! | `tickets`, `lease` | that memory's way back, at the sender and at the receiver |
//! | `doorbell` | sleep and wake |
//! | `prefetcher` | which cache lines to ask for early |
//! | `cma`, `peer_memory` | cross-memory attach: copies to and from the peer's private memory |
//! | `reuse` | which buffers are pulled so often that huge pages pay |
//! | `cells` | one-sided memory |
//! | `ring` | the short data of collective calls, which many peers read |
//! | `duplex`, `draining` | all of these as one link, and what outlives it |
//! | `start_up`, `connection_manager` | finding the job's ranks, and making links |
//! | `mesh` | all the links of one endpoint |

mod arena;
mod cells;
mod cma;
mod connection_manager;
mod doorbell;
mod draining;
mod duplex;
mod fifo;
mod frame;
mod free_list;
mod lease;
mod loan;
mod mesh;
mod peer_memory;
mod peer_pool;
mod pool;
mod prefetcher;
mod protocol_error;
mod reuse;
mod ring;
mod shelf;
mod start_up;
mod tickets;

pub use cells::Cells;
pub use duplex::{Link, Sides};
pub use fifo::{Consumer, Halves, Producer};
pub use frame::{Body, Look, Sent, Sink, Token, Usage, Verdict};
pub use free_list::{FreeList, Growth};
pub use lease::Lease;
pub use loan::Loan;
pub use mesh::Mesh;
pub use peer_memory::PeerMemory;
pub use pool::Pool;
pub use protocol_error::ProtocolError;
pub use ring::{RingReader, RingWriter};
pub use start_up::{Membership, Roll};
