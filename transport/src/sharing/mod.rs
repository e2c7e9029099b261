//! One endpoint for many threads, or many tasks.
//!
//! The endpoint lies under a lock, and nobody waits while holding it. A call that cannot end at
//! once leaves a *wish* with the hub. One waiter keeps the *watch*: it spins and sleeps for all,
//! acts on every wish, and wakes those whose wishes are granted. The others only park.
//!
//! | file | job |
//! | --- | --- |
//! | `hub` | what is under the lock: the wishes, and who has the watch |
//! | `handle` | the lock, and the first step of each call |
//! | `blocking`, `progress` | calls that wait by blocking a thread, and the thread that only waits |
//! | `tasks` | calls that wait as tokio's tasks |

mod blocking;
mod handle;
mod hub;
mod progress;
#[cfg(feature = "tokio")]
mod tasks;

pub use blocking::SharedEndpoint;
pub use progress::ProgressThread;
#[cfg(feature = "tokio")]
pub use tasks::AsyncEndpoint;
