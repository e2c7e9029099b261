//! Messages between processes on one Linux machine, over shared memory.

#[doc(hidden)]
pub mod job;
#[doc(hidden)]
pub mod platform;

mod ids;

pub use ids::{Rank, Tag};
pub use platform::{Instant, Linux, Platform, SystemError};
