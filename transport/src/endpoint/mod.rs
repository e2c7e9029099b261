//! What users call first.
//!
//! | file | job |
//! | --- | --- |
//! | `join`, `send`, `receive`, `callbacks`, `barrier`, `loans`, `guests`, `counters` | the calls |
//! | `services`, `access`, `windows` | what collectives and one-sided memory need besides |
//! | `wait` | the one loop in which they all wait |
//! | `outside`, `wish` | the same for those who wait elsewhere: event loops, and threads that share it |
//! | `hope` | whether a receive could still succeed |
//! | `outbox`, `intake` | messages into frames, and frames into messages |
//! | `short_cuts` | messages of one frame, around all of that |
//! | `single_copy` | large messages, straight from buffer to buffer |
//! | `credit`, `unmatched` | messages that come early: their cap, and their store |
//! | `peers`, `pattern`, `posted`, `message` | what is known of each peer, receive and message |

mod access;
mod barrier;
mod callbacks;
mod counters;
mod credit;
mod guests;
mod hope;
mod intake;
mod join;
mod loans;
mod message;
mod outbox;
mod outside;
mod pattern;
mod peers;
mod posted;
mod receive;
mod send;
mod services;
mod short_cuts;
mod single_copy;
mod unmatched;
mod wait;
mod windows;
mod wish;

use std::fmt;
use std::task::Poll;
use std::time::Duration;

use rustc_hash::FxHashMap;

pub(crate) use barrier::Signal;
pub use callbacks::Responder;
pub use counters::Counters;
pub use loans::Unsent;
pub use message::{Message, Status};
pub use pattern::{Any, Context, Envelope, Members, Pattern};
pub use unmatched::Unmatched;
pub(crate) use wait::Company;
pub use wait::Patience;
pub(crate) use wish::{Parcel, Wish};

use crate::config::Settings;
use crate::job::{Job, Registry, pmi};
use crate::layout::Farewell;
use crate::platform::{Host, Instant, Linux, Platform, Wait};
use crate::route::Routes;
use crate::{Error, Rank};

/// One process's place in a job: all its links, and the messages that wait for it.
///
/// It is `Send`, and takes no lock. It moves only within its calls: there is no hidden thread.
/// Besides the errors that each call lists, any can fail with [`Error::Closed`] or
/// [`Error::Forked`].
pub struct Endpoint<P: Platform = Linux> {
    pub(crate) host: P::Host,
    pub(crate) routes: Routes<P::Host>,
    desk: intake::Desk,
    rank: Rank,
    size: u32,
    clock: wait::Clock,
    company: wait::Company,
    /// Grows whenever something happens, by which a wait tells that it is not idle.
    activity: u64,
    /// The last token given out.
    tokens: u64,
    /// This turn is the last before a sleep.
    is_dozing: bool,
    /// The activity when a doze began that outlasts its call.
    dozed_at: Option<u64>,
    /// It lies under a lock, so no call may wait.
    pub(crate) is_shared: bool,
    is_listening: bool,
    is_closed: bool,
    barriers: FxHashMap<Context, barrier::Unfinished>,
    pub(crate) settings: Settings,
    pub(crate) job: Job,
    pub(crate) registry: Registry,
    pub(crate) launcher: Option<pmi::Client>,
}

impl<P: Platform> Endpoint<P> {
    /// This process's rank.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The time, which is virtual in the simulator.
    pub fn now(&self) -> Instant {
        self.host.now()
    }

    /// Lets `duration` pass, which is virtual in the simulator. The endpoint keeps going meanwhile.
    ///
    /// # Errors
    ///
    /// Only those of every call.
    pub fn sleep(&mut self, duration: Duration) -> Result<(), Error> {
        self.enter()?;
        match self.wait_until(Wait::Time, Patience::For(duration), |_| Poll::Pending) {
            Err(Error::Timeout) => Ok(()),
            other => other,
        }
    }

    /// [Flushes](Self::flush), runs the completions that are left, and leaves the job. It does not
    /// wait for other ranks to do the same.
    ///
    /// Dropping the endpoint leaves the job too, but gives up whatever a flush would wait for.
    ///
    /// # Errors
    ///
    /// Those of `flush`. The endpoint has left the job all the same.
    pub fn finalize(mut self) -> Result<(), Error> {
        let flushed = self.start_closing();
        self.finish_closing(flushed)
    }

    /// Drops whatever arrives from now on, and flushes.
    pub(crate) fn start_closing(&mut self) -> Result<(), Error> {
        self.desk.is_closing = true;
        self.desk.ask_for(|_| true);
        self.flush()
    }

    /// Runs the completions that are left, if the flush has ended, and leaves.
    pub(crate) fn finish_closing(&mut self, flushed: Result<(), Error>) -> Result<(), Error> {
        if matches!(flushed, Ok(()) | Err(Error::PeerGone { .. })) {
            self.complete_unacknowledged();
        }
        self.leave();
        flushed
    }

    pub(crate) fn check_open(&self) -> Result<(), Error> {
        match (self.host.is_forked(), self.is_closed) {
            (true, _) => Err(Error::Forked),
            (_, true) => Err(Error::Closed),
            _ => Ok(()),
        }
    }

    pub(crate) fn leave(&mut self) {
        self.close(if std::thread::panicking() { Farewell::Panicked } else { Farewell::Exited });
    }

    pub(crate) fn close(&mut self, farewell: Farewell) {
        if self.check_open().is_ok() {
            self.is_closed = true;
            self.stop_clock();
            // The launcher hears first, so that it blames this rank and not one that finds it gone.
            self.launcher = None;
            self.routes.close(farewell);
        }
    }
}

impl<P: Platform> Drop for Endpoint<P> {
    fn drop(&mut self) {
        self.leave();
    }
}

impl<P: Platform> fmt::Debug for Endpoint<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Endpoint");
        fields.field("rank", &self.rank).field("size", &self.size).finish_non_exhaustive()
    }
}
