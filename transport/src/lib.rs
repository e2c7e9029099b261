//! Messages between processes on one Linux machine, over shared memory.

#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod endpoint;
#[doc(hidden)]
pub mod job;
#[doc(hidden)]
pub mod layout;
#[doc(hidden)]
pub mod link;
#[doc(hidden)]
pub mod platform;
#[doc(hidden)]
pub mod route;

mod error;
mod ids;

pub use config::Config;
pub use endpoint::{Any, Counters, Endpoint, Message, Responder, Status, Unsent};
pub use error::{Cause, Error};
pub use ids::{Rank, Tag};
pub use job::{Group, Job, ThreadLevel};
pub use link::Loan;
pub use platform::{Instant, Linux, Platform, SystemError};
