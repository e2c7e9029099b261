//! Messages between processes on Linux: over shared memory within a machine and, with the feature
//! `ucx`, over the network between machines.
//!
//! A *job* is a set of processes, its *ranks*. Each has one [`Endpoint`], through which it sends
//! bytes under a [`Tag`], and receives by source and tag.
//!
//! ```
//! use shmlink::{Any, Endpoint, Error, Rank, Tag};
//!
//! fn run(me: Rank, other: Rank) -> Result<(), Error> {
//!     let mut endpoint = Endpoint::join("crate-example", me, 2)?;
//!     endpoint.send(other, Tag(7), b"hello")?;
//!     let message = endpoint.recv(Any, Tag(7))?;
//!     assert_eq!((&*message, message.source()), (&b"hello"[..], other));
//!     endpoint.finalize()
//! }
//! # let other = std::thread::spawn(|| run(Rank(1), Rank(0)));
//! # run(Rank(0), Rank(1))?;
//! # other.join().unwrap()?;
//! # Ok::<(), Error>(())
//! ```
//!
//! # Promises
//!
//! - Messages from one sender arrive whole, once and in order, whatever their sizes.
//! - A message whose `send` has returned can be received, even if the sender is then killed.
//!   Between machines that holds once `flush` has returned.
//! - A call that names a peer who has left fails with [`Error::PeerGone`], after that peer's last
//!   message. A stopped peer is alive.
//! - Every queue has a limit, which a [`Config`] sets, and pushes back when it is full.
//! - A peer that corrupts shared memory breaks its own link, and no other.
//! - Nothing is left behind, even if every rank is killed.
//!
//! # Checking a program
//!
//! A function that is generic over [`Platform`], and that waits and tells the time only through its
//! endpoint, also runs in the seeded simulator of the `shmlink-model` package. [`portable`] has
//! endpoints, threads, locks and random numbers for such a function.

#[doc(hidden)]
pub mod config;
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

pub mod portable;

mod binding;
mod client;
mod collective;
mod element;
mod endpoint;
mod engine;
mod error;
mod ids;
mod one_sided;
mod rank_map;
mod schedule;
mod sharing;

// Under an emulator of another processor, they would add only time.
#[cfg(all(test, target_pointer_width = "64"))]
mod tests;
#[cfg(test)]
extern crate self as shmlink;

pub use collective::{Communicator, Intercommunicator};
pub use config::Config;
pub use element::{Element, Integer};
pub use endpoint::{Endpoint, Matched, MessageSpace, On, Request, Responder, Scope, Unsent};
pub use engine::{Any, Counters, Interrupter, Message, Status};
#[doc(hidden)]
pub use engine::{Buffer, Gapped, RequestId, Source};
pub use error::{Cause, Error, ErrorKind};
pub use ids::{Rank, Tag};
pub use job::{AsyncPlatform, Group, Job, Platform, ThreadLevel};
pub use link::Loan;
#[doc(hidden)]
pub use one_sided::window;
pub use one_sided::{Array, Atomic, Atomics, Feed, Frame, Heap, Payload, Region, Subscription};
pub use platform::{Instant, Linux, SystemError};
pub use portable::thread::Thread;
pub use schedule::{Collective, Datum, Operator, op};
pub use sharing::{ProgressThread, SharedEndpoint};
#[doc(hidden)]
pub use {binding::Access, binding::Raw, collective::Program, collective::tag_of};
#[cfg(feature = "tokio")]
pub use {portable::task::Task, sharing::AsyncEndpoint};
