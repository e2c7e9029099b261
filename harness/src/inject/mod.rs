//! Seeded faults, for the frames that an endpoint sends.
//!
//! [`Faults`] says what can happen. It goes around an endpoint on a real process with
//! [`Faults::join`], and around each of a simulation's with [`Inject::inject`].
//!
//! ```
//! use shmlink::{Config, Error, Rank, Tag};
//! use shmlink_harness::inject::Faults;
//!
//! fn join(rank: u32) -> Result<shmlink::Endpoint, Error> {
//!     let job = format!("faulty-{}", std::process::id());
//!     let config = Config::new().set("reliable", true)?;
//!     Faults::new().error_rate(2, 10).drop(0.05).join(&job, Rank(rank), 2, &config, 42)
//! }
//!
//! let sender = std::thread::spawn(|| {
//!     let mut endpoint = join(0)?;
//!     (0..100).try_for_each(|number| endpoint.send(Rank(1), Tag(0), &[number]))?;
//!     endpoint.finalize()
//! });
//! let mut endpoint = join(1)?;
//! for number in 0..100 {
//!     assert_eq!(*endpoint.recv(Rank(0), Tag(0))?, [number]);
//! }
//! endpoint.finalize()?;
//! sender.join().unwrap()?;
//! # Ok::<(), Error>(())
//! ```

mod dice;
mod faults;
mod injector;
#[cfg(feature = "sim")]
mod simulated;
#[cfg(test)]
mod tests;
mod wiring;

pub use faults::{Fault, Faults, Strike, Target};
use injector::Injector;
#[cfg(feature = "sim")]
pub use simulated::Inject;
