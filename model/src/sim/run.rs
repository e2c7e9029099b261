//! What became of one run.

use std::fmt;
use std::time::Duration;

use shmlink::platform::{Instant, Note};
use shmlink::{Error, Rank};

use super::{Coverage, Failure, Fault, FaultKind};

/// One run of a program, in which each rank returns a `T`.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "a run that failed says so only in its `failure`"]
pub struct Run<T> {
    /// The seed that it ran from.
    pub seed: u64,
    /// What became of each rank.
    pub outcomes: Vec<Outcome<T>>,
    /// Why the simulator stopped it, if it did.
    pub failure: Option<Failure>,
    /// The faults that struck, in order.
    pub faults: Vec<Fault>,
    /// The accesses to shared memory and system calls of all ranks.
    pub steps: u64,
    /// A digest of who took each step, and what each load returned.
    pub trace_hash: u64,
    /// The virtual time that it took.
    pub elapsed: Duration,
    /// Whether a rank passed the [weakened](crate::Simulation::weaken) site.
    #[doc(hidden)]
    pub weakened_site_ran: bool,
    /// How often the rare paths ran.
    pub coverage: Coverage,
    /// What happened, in order, if that was [recorded](crate::Simulation::record).
    pub events: Vec<Event>,
}

/// What became of a rank.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome<T> {
    /// Its program returned this.
    Returned(T),
    /// It was killed.
    Killed,
    /// Its program panicked, with this message.
    Panicked(String),
    /// It could not join the job, so its program never started.
    NotJoined(Error),
    /// It was still running when the run failed.
    Unfinished,
}

impl<T> Outcome<T> {
    /// What its program returned, if it did.
    pub fn returned(&self) -> Option<&T> {
        match self {
            Self::Returned(value) => Some(value),
            _ => None,
        }
    }
}

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// When, on the virtual clock.
    pub time: Instant,
    /// When, in steps of the whole run.
    pub step: u64,
    /// To whom.
    pub rank: Rank,
    /// What it was.
    pub what: What,
}

/// The content of an [`Event`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum What {
    /// A message is about to be sent. A send that is tried again has the same number.
    #[non_exhaustive]
    Sending {
        /// Its receiver.
        to: Rank,
        /// How many went to that rank before.
        number: u64,
        /// Its length.
        len: usize,
    },
    /// The endpoint has taken in a message, whether or not a receive has asked for it.
    #[non_exhaustive]
    Arrived {
        /// Its sender.
        from: Rank,
        /// How many came from that rank before.
        number: u64,
        /// Its length.
        len: usize,
    },
    /// The core took a rare path.
    #[doc(hidden)]
    Note(Note),
    /// The program called [`Sim::mark`](crate::Sim::mark).
    Mark(String),
    /// The endpoint's sleep ended.
    Woke,
    /// A fault struck.
    Fault(FaultKind),
    /// A stall ended.
    Resumed,
    /// The program returned.
    Exited,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>12.3?}  rank {} ", self.time - Instant::default(), self.rank)?;
        match &self.what {
            What::Note(Note::Sleeping(wait)) => write!(f, "sleeps, waiting for {wait}"),
            What::Note(note) => write!(f, "notes {}", note.name()),
            What::Sending { to, number, len } => {
                write!(f, "sends message {number} to rank {to} ({len} B)")
            }
            What::Arrived { from, number, .. } => {
                write!(f, "takes in message {number} from rank {from}")
            }
            What::Mark(text) => write!(f, "marks: {text}"),
            What::Woke => write!(f, "wakes"),
            What::Fault(kind) => write!(f, "{kind}"),
            What::Resumed => write!(f, "goes on"),
            What::Exited => write!(f, "exits"),
        }
    }
}
