//! Endpoints, threads, locks, the time and random numbers, on any [`Platform`].
//!
//! On [`Linux`](crate::Linux) each is the real thing. In a test the checker sees and decides it, so
//! the same source serves for both. On a checking platform they panic outside a run.
//!
//! ```
//! use shmlink::{Any, Error, Linux, Platform, Tag, portable};
//!
//! fn ask<P: Platform>(name: &'static str) -> Result<(), Error> {
//!     let mut server = portable::standalone::<P>()?;
//!     server.listen(name)?;
//!     let client = portable::spawn::<P, _>(move || {
//!         let (mut client, server) = portable::connect_to::<P>(name)?;
//!         client.send(server, Tag(0), &portable::random::<P>().to_le_bytes())
//!     })?;
//!     assert_eq!(server.recv(Any, Any)?.len(), 8);
//!     client.join()
//! }
//!
//! ask::<Linux>("portable-example")?;
//! # Ok::<(), Error>(())
//! ```

mod condvar;
mod mutex;
#[cfg(feature = "tokio")]
pub(crate) mod task;
pub(crate) mod thread;

pub use condvar::Condvar;
pub use mutex::{Mutex, MutexGuard};

use self::thread::Thread;
use crate::platform::Threads;
use crate::{AsyncPlatform, Config, Endpoint, Error, Instant, Platform, Rank};

/// [`Endpoint::join`], on any platform.
///
/// # Errors
///
/// Those of `Endpoint::join`.
pub fn join<P: Platform>(name: &str, rank: Rank, size: u32) -> Result<Endpoint<P>, Error> {
    join_with(name, rank, size, &Config::new())
}

/// [`Endpoint::join_with`], on any platform. In a simulation, the settings that `config` leaves
/// open are the simulation's, and not the environment's.
///
/// # Errors
///
/// Those of [`Endpoint::join`].
pub fn join_with<P: Platform>(
    name: &str,
    rank: Rank,
    size: u32,
    config: &Config,
) -> Result<Endpoint<P>, Error> {
    P::provide((name, rank, size), config, Endpoint::start_from)
}

/// [`Endpoint::standalone`], on any platform.
///
/// # Errors
///
/// Those of `Endpoint::standalone`.
pub fn standalone<P: Platform>() -> Result<Endpoint<P>, Error> {
    standalone_with(&Config::new())
}

/// [`Endpoint::standalone_with`], on any platform. It takes its settings as [`join_with`] does.
///
/// # Errors
///
/// Those of [`Endpoint::standalone`].
pub fn standalone_with<P: Platform>(config: &Config) -> Result<Endpoint<P>, Error> {
    Endpoint::start_alone(config)
}

/// [`Endpoint::connect_to`], on any platform.
///
/// # Errors
///
/// Those of `Endpoint::connect_to`.
pub fn connect_to<P: Platform>(name: &str) -> Result<(Endpoint<P>, Rank), Error> {
    let mut endpoint = standalone()?;
    endpoint.connect(name).map(|listener| (endpoint, listener))
}

/// Runs `work` on a new thread, which on Linux is a `std::thread`.
///
/// # Errors
///
/// [`Error::System`] if there can be no more threads.
pub fn spawn<P: Platform, T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<Thread<T, P>, Error> {
    Thread::spawn(work)
}

/// Lets other threads run. A checker may switch threads here, so a call between two accesses that
/// it cannot see lets it try both orders.
pub fn yield_thread<P: Platform>() {
    P::Threads::yield_now();
}

/// Like [`yield_thread`], for an async task. On Linux it is tokio's `yield_now`.
pub async fn yield_task<P: AsyncPlatform>() {
    P::offer_turn().await;
}

/// The time on the clock of every endpoint, which is virtual in the simulator.
pub fn now<P: Platform>() -> Instant {
    P::Threads::now()
}

/// A random number, to use as it is or as the seed of a generator. It is not fit for keys.
///
/// In the simulator the run's seed decides it, and each process has a sequence of its own.
pub fn random<P: Platform>() -> u64 {
    P::Threads::random()
}
