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
//! | `driver` | how a thread and a task take the lock, and wait |
//! | `blocking`, `tasks`, `calls` | the front ends for those, and their calls |
//! | `progress` | the thread that only waits |

mod blocking;
mod calls;
mod driver;
mod handle;
mod hub;
mod progress;
#[cfg(feature = "tokio")]
mod tasks;

pub use blocking::SharedEndpoint;
pub use progress::ProgressThread;
#[cfg(feature = "tokio")]
pub use tasks::AsyncEndpoint;
