//! The builder.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use shmlink::link::Roll;
use shmlink::platform::Site;
use shmlink::route::Wiring;
use shmlink::{Config, Endpoint, Rank};

use super::series::{Plan, Program, Series};
use super::world::Rules;
use super::{At, FaultKind, Outcome, Run, Schedule, Sim, SimHost};
use crate::Resource;

/// A simulated job: its size, its settings, its seeds, and what goes wrong in it.
///
/// All its ranks run on the calling thread, one step at a time. A seed decides every choice, so it
/// gives the same run in any build. That holds for a program that waits and tells time only through
/// its endpoint, and that uses no randomness of the system's, as a `HashMap`'s order does.
///
/// ```
/// use shmlink::{Endpoint, Error, Platform, Rank, Tag};
/// use shmlink_model::Simulation;
///
/// fn pass_on<P: Platform>(mut endpoint: Endpoint<P>) -> Result<(), Error> {
///     let (Rank(me), size) = (endpoint.rank(), endpoint.size());
///     endpoint.send(Rank((me + 1) % size), Tag(0), b"token")?;
///     assert_eq!(&*endpoint.recv(Rank((me + size - 1) % size), Tag(0))?, b"token");
///     endpoint.finalize()
/// }
///
/// Simulation::new(3).seeds(0..50).check(pass_on);
/// ```
#[derive(Clone)]
#[must_use = "a simulation does nothing until it is run or checked"]
pub struct Simulation {
    pub(super) rules: Rules,
    pub(super) seeds: Range<u64>,
    pub(super) plans: Vec<Plan>,
    config: Config,
    wiring: Arc<dyn Fn(Rank, u64) -> Wiring + Send + Sync>,
    has_faults_during_join: bool,
}

impl Simulation {
    /// A job of `ranks`, from 1 to 1,024, with default settings, the seeds `0..100` and no faults.
    pub fn new(ranks: u32) -> Self {
        let (schedule, max_steps) = (Schedule::default(), 100_000_000);
        Self {
            rules: Rules { ranks, schedule, weakened: None, max_steps, records: false },
            seeds: 0..100,
            plans: Vec::new(),
            config: Config::new(),
            wiring: Arc::new(|_, _| Wiring::default()),
            has_faults_during_join: false,
        }
    }

    /// The seeds to run.
    pub fn seeds(self, seeds: Range<u64>) -> Self {
        Self { seeds, ..self }
    }

    /// How the next thread is chosen.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.rules.schedule = schedule;
        self
    }

    /// Every rank's settings. The environment's are ignored.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Gives each rank's transports, from its rank and the run's seed.
    #[doc(hidden)]
    pub fn wiring(self, wiring: impl Fn(Rank, u64) -> Wiring + Send + Sync + 'static) -> Self {
        Self { wiring: Arc::new(wiring), ..self }
    }

    /// Makes `site` relaxed, or leaves it out if it is a fence.
    #[doc(hidden)]
    pub fn weaken(mut self, site: Site) -> Self {
        self.rules.weakened = Some(site);
        self
    }

    /// Kills `rank`, as `kill -9` would. Its stack is unwound, but nothing that its destructors do
    /// reaches another rank.
    pub fn kill(self, rank: Rank, at: At) -> Self {
        self.plan(rank, FaultKind::Kill, at)
    }

    /// Stops `rank` for `duration` of virtual time.
    pub fn stall(self, rank: Rank, at: At, duration: Duration) -> Self {
        self.plan(rank, FaultKind::Stall(duration), at)
    }

    /// Fails the first request that `rank` makes for `resource` from that step on.
    pub fn refuse(self, rank: Rank, resource: Resource, at: At) -> Self {
        self.plan(rank, FaultKind::Refuse(resource), at)
    }

    fn plan(mut self, rank: Rank, kind: FaultKind, at: At) -> Self {
        self.plans.push((rank, kind, at));
        self
    }

    /// Whether a rank's steps count from its very start, so that faults can strike while it joins.
    pub fn faults_during_join(self, has_faults_during_join: bool) -> Self {
        Self { has_faults_during_join, ..self }
    }

    /// Whether to keep [`Run::events`]. This changes nothing else about a run.
    pub fn record(mut self, records: bool) -> Self {
        self.rules.records = records;
        self
    }

    /// The most steps in one run, by default 100 million. A livelock is found long before.
    pub fn max_steps(mut self, max_steps: u64) -> Self {
        self.rules.max_steps = max_steps;
        self
    }

    /// Runs `program` on every rank, once. This prints nothing and does not panic if the run fails.
    pub fn run<T: Send + 'static>(
        &self,
        seed: u64,
        program: impl Fn(Endpoint<Sim>) -> T + Send + Sync + 'static,
    ) -> Run<T> {
        self.first_run(seed, &self.joined(program))
    }

    /// Every run: one for each seed, or many with [`At::EveryStep`] or [`Schedule::Exhaustive`].
    pub fn runs<T: Send + 'static>(
        &self,
        program: impl Fn(Endpoint<Sim>) -> T + Send + Sync + 'static,
    ) -> impl Iterator<Item = Run<T>> {
        self.all_runs(self.joined(program))
    }

    /// Like `run`, for ranks that join by themselves. Steps count from the start.
    #[doc(hidden)]
    pub fn run_hosts<T: Send + 'static>(
        &self,
        seed: u64,
        program: impl Fn(Rank, SimHost) -> T + Send + Sync + 'static,
    ) -> Run<T> {
        self.first_run(seed, &bare(program))
    }

    /// Like `runs`, for ranks that join by themselves. Steps count from the start.
    #[doc(hidden)]
    pub fn runs_of_hosts<T: Send + 'static>(
        &self,
        program: impl Fn(Rank, SimHost) -> T + Send + Sync + 'static,
    ) -> impl Iterator<Item = Run<T>> {
        self.all_runs(bare(program))
    }

    pub(super) fn joined<T>(
        &self,
        program: impl Fn(Endpoint<Sim>) -> T + Send + Sync + 'static,
    ) -> Program<T> {
        let (size, settings) = (self.rules.ranks, self.config.without_env());
        let Self { wiring, has_faults_during_join, .. } = self.clone();
        Arc::new(move |rank, host, seed| {
            if has_faults_during_join {
                Sim::count_steps();
            }
            let locals = (0..size).map(Rank).collect();
            let roll = Roll { job: "simulation".to_owned(), rank, size, locals };
            match Endpoint::join_on(host, roll, &settings, wiring(rank, seed)) {
                Ok(endpoint) => {
                    Sim::pass_gate();
                    Sim::count_steps();
                    Outcome::Returned(program(endpoint))
                }
                Err(error) => Outcome::NotJoined(error),
            }
        })
    }

    fn first_run<T: Send + 'static>(&self, seed: u64, program: &Program<T>) -> Run<T> {
        let once = |&(rank, kind, at): &Plan| {
            (rank, kind, if at == At::EveryStep { At::Random } else { at })
        };
        let plans: Vec<_> = self.plans.iter().map(once).collect();
        Series::new(&self.rules, &plans, program, seed).map_or_else(
            |why| Run::refused(seed, why),
            |mut series| series.next().expect("a seed has a run"),
        )
    }

    fn all_runs<T: Send + 'static>(&self, program: Program<T>) -> impl Iterator<Item = Run<T>> {
        self.seeds.clone().flat_map(move |seed| {
            let (series, refused) = match Series::new(&self.rules, &self.plans, &program, seed) {
                Ok(series) => (Some(series), None),
                Err(why) => (None, Some(Run::refused(seed, why))),
            };
            series.into_iter().flatten().chain(refused)
        })
    }
}

fn bare<T>(program: impl Fn(Rank, SimHost) -> T + Send + Sync + 'static) -> Program<T> {
    Arc::new(move |rank, host, _| {
        Sim::pass_gate();
        Sim::count_steps();
        Outcome::Returned(program(rank, host))
    })
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("rules", &self.rules)
            .field("seeds", &self.seeds)
            .field("faults", &self.plans)
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
