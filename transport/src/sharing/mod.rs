//! One endpoint for many threads, or many tasks.
//!
//! The endpoint lies under a lock, and nobody waits while holding it. A call that cannot end at
//! once leaves a request with the engine, which wakes that caller alone when it ends. One waiter is
//! the *poller*: it spins and sleeps for all. The others only park.
//!
//! | file | job |
//! | --- | --- |
//! | `hub` | what is under the lock: the endpoint, the parked threads, and who polls |
//! | `handle` | the lock |
//! | `calls` | what both front ends have besides an endpoint's calls |
//! | `blocking`, `progress` | calls that wait by blocking a thread, and the thread that only waits |
//! | `tasks` | calls that wait as async tasks |

mod blocking;
mod calls;
mod handle;
mod hub;
mod progress;
#[cfg(feature = "tokio")]
mod tasks;

pub use blocking::SharedEndpoint;
pub use progress::ProgressThread;
#[cfg(feature = "tokio")]
pub use tasks::AsyncEndpoint;
