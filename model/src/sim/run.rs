//! What became of one run.

use std::any::Any;
use std::time::Duration;

use shmlink::{Error, Rank};

use super::choice::Choice;
use super::usage::Usage;
use super::{Coverage, Event, Failure, Fault};

/// What a rank returns. Only the public calls know its type, so the rest is compiled once.
pub(super) type Value = Box<dyn Any>;

/// One run of a program, in which each rank returns a `T`.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "a run that failed says so only in its `failure`"]
pub struct Run<T> {
    /// The seed that it ran from.
    pub seed: u64,
    /// What became of each rank or, if it was restarted, of its last process.
    pub outcomes: Vec<Outcome<T>>,
    /// Why the simulator stopped it, if it did.
    pub failure: Option<Failure>,
    /// The faults that struck, in order.
    pub faults: Vec<Fault>,
    /// What else was done to it, in words: delays, partitions, restarts and damaged frames.
    pub disturbances: Vec<String>,
    /// The value of each [parameter](crate::Simulation::parameter).
    pub parameters: Vec<(String, u64)>,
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
    pub(super) notes: Notes,
}

/// What the simulator keeps of a run for itself.
#[derive(Debug, Default)]
pub(super) struct Notes {
    /// For each plan, the step of its rank at which it first struck.
    pub(super) strikes: Vec<Option<u64>>,
    /// Those of the simulation's demands that were met.
    pub(super) met: Vec<String>,
    /// For each rank, the steps that counted.
    pub(super) steps: Vec<u64>,
    /// If the run was recorded.
    pub(super) choices: Vec<Choice>,
    pub(super) usages: Vec<Usage>,
    /// If the run was recorded.
    pub(super) writings: Vec<Writing>,
}

/// What one rank wrote between two events.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Writing {
    pub(super) rank: Rank,
    pub(super) events_before: usize,
    pub(super) digest: u64,
}

impl Run<()> {
    pub(super) fn empty(seed: u64) -> Self {
        let (outcomes, failure, faults, disturbances, parameters) = Default::default();
        let (steps, trace_hash, elapsed, weakened_site_ran) = Default::default();
        let (coverage, events, notes) = Default::default();
        Self {
            seed,
            outcomes,
            failure,
            faults,
            disturbances,
            parameters,
            steps,
            trace_hash,
            elapsed,
            weakened_site_ran,
            coverage,
            events,
            notes,
        }
    }

    pub(super) fn refused<T>(seed: u64, why: String) -> Run<T> {
        Self { failure: Some(Failure::Setup(why)), ..Self::empty(seed) }.with(Vec::new())
    }
}

impl Run<Value> {
    /// For a program that returns a `T`.
    pub(super) fn typed<T: 'static>(self) -> Run<T> {
        self.map(|value| *value.downcast().expect("the program has returned it"))
    }
}

impl<U> Run<U> {
    pub(super) fn map<T>(mut self, convert: fn(U) -> T) -> Run<T> {
        let outcomes =
            std::mem::take(&mut self.outcomes).into_iter().map(|outcome| match outcome {
                Outcome::Returned(value) => Outcome::Returned(convert(value)),
                Outcome::Killed => Outcome::Killed,
                Outcome::Panicked(message) => Outcome::Panicked(message),
                Outcome::NotJoined(error) => Outcome::NotJoined(error),
                Outcome::Stopped => Outcome::Stopped,
                Outcome::Unfinished => Outcome::Unfinished,
            });
        self.with(outcomes.collect())
    }

    pub(super) fn with<T>(self, outcomes: Vec<Outcome<T>>) -> Run<T> {
        Run {
            seed: self.seed,
            outcomes,
            failure: self.failure,
            faults: self.faults,
            disturbances: self.disturbances,
            parameters: self.parameters,
            steps: self.steps,
            trace_hash: self.trace_hash,
            elapsed: self.elapsed,
            weakened_site_ran: self.weakened_site_ran,
            coverage: self.coverage,
            events: self.events,
            notes: self.notes,
        }
    }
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
    /// It is a [daemon](crate::Simulation::daemon), and was still running when the others had ended.
    Stopped,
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
