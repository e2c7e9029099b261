//! The seam between the protocol and what it runs on.
//!
//! The layers above touch shared memory only through [`Memory`], the operating system only through
//! [`Host`], and other threads only through [`Threads`]. [`Linux`] implements the three for
//! production, and `shmlink-model` implements them to check the very same code.

mod address;
#[allow(unsafe_code)]
mod atomic;
#[allow(unsafe_code, reason = "a record is reached through a pointer to its page")]
mod board;
mod cell;
mod distance;
mod error;
#[cfg(feature = "ucx")]
pub mod fabric;
mod gauge;
#[allow(unsafe_code, reason = "it declares unsafe methods")]
mod host;
#[allow(unsafe_code)]
pub mod linux;
#[allow(unsafe_code, reason = "it declares an unsafe method")]
mod memory;
mod note;
mod outgoing;
pub mod record;
mod site;
mod tasks;
mod threads;
mod time;

pub use address::Address;
pub(crate) use atomic::CheckedCell;
pub(crate) use board::{Awaited, Backing, Claim, Notice, Pages, Row};
pub use board::{Board, Meeting};
pub(crate) use cell::Bits;
pub use cell::{CellAccess, Combine, Order, Update, Width};
pub use distance::Distance;
pub(crate) use distance::{LINE_BYTES, MAX_CACHED_BYTES, PORTION_BYTES};
pub use error::SystemError;
pub(crate) use gauge::Gauge;
pub use host::{
    Cookie, Dialed, Fetched, HUGE_PAGE_BYTES, Host, Key, MAX_PACKET_BYTES, PostOutcome, Pulled,
};
pub use linux::Linux;
pub(crate) use linux::{copy_block, copy_bytes};
pub use memory::{Access, Buffer, Memory};
pub use note::{Note, Passage, Wait};
pub use outgoing::Outgoing;
pub use site::{Operation, Site};
pub use tasks::Tasks;
pub use threads::{Lock, Threads};
pub use time::Instant;

// The layers above find these beside the seam that they extend. This layer has no use for them.
pub use crate::job::{AsyncPlatform, Platform};

/// The parts of a [`Platform`].
///
/// # Safety
///
/// Views of shared memory reach safe code as plain slices, so the parts must do what their traits
/// say. Above all, ranges of a segment that do not overlap must never share bytes.
#[allow(unsafe_code)]
pub unsafe trait Seam: Sized + 'static {
    /// A mapping of shared memory.
    type Memory: Memory;
    /// One endpoint's handle on the operating system.
    type Host: Host<Memory = Self::Memory>;
    /// Locks and threads within a process.
    type Threads: Threads;
}
