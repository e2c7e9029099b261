//! The builder.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use shmlink::platform::Site;
use shmlink::route::Wiring;
use shmlink::{Config, Endpoint, Error, Rank};

use super::platform::pass_gate;
use super::report::Replay;
use super::rules::{Plan, Restart, Rules};
use super::run::Value;
use super::series::{Program, Series, Subject};
use super::world::World;
use super::{At, FaultKind, Outcome, Partition, PlannedFault, Run, Schedule, Sim, SimHost, What};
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
    pub(super) only_step: Option<u64>,
    /// What must happen in some run, besides the plans.
    pub(super) demands: Vec<String>,
    /// The plans that need not strike. `None` unless [`faults`](Self::faults) was called.
    pub(super) optional: Option<Vec<usize>>,
    pub(super) shrinks: bool,
    pub(super) repeats: bool,
}

impl Simulation {
    /// A job of `ranks`, from 1 to 1,024, with default settings, the seeds `0..100` and no faults.
    pub fn new(ranks: u32) -> Self {
        let rules = Rules {
            ranks,
            machines: 1,
            schedule: Schedule::default(),
            settings: Arc::new(Config::new().without_env()),
            wiring: Arc::new(|_, _| Wiring::default()),
            before_each: Arc::new(|| ()),
            plans: Vec::new(),
            restarts: Vec::new(),
            daemons: Vec::new(),
            is_standalone: false,
            parameters: Vec::new(),
            has_faults_during_join: false,
            weakened: None,
            replaced: Vec::new(),
            max_steps: 100_000_000,
            max_idle_steps: 10_000_000,
            records: false,
            records_steps: false,
        };
        let (only_step, demands, optional) = Default::default();
        Self { rules, seeds: 0..100, only_step, demands, optional, shrinks: true, repeats: true }
    }

    /// The seeds to run.
    pub fn seeds(self, seeds: Range<u64>) -> Self {
        Self { seeds, ..self }
    }

    /// Spreads the ranks evenly over so many machines, with consecutive ranks together. If there are
    /// more machines than ranks, each rank has its own.
    ///
    /// Between machines, shmlink's network protocol runs on a model in which a crossing takes 2 to
    /// 20 µs. A [partition](Self::partition) that lasts for `network_timeout` ends the links that it
    /// parts, and [refusing](Self::refuse) [`Resource::Network`] breaks one.
    pub fn machines(mut self, machines: u32) -> Self {
        self.rules.machines = machines;
        self
    }

    /// Makes the ranks separate processes of no job, which meet by `listen` and `connect`. Each gets
    /// an endpoint as from [`Endpoint::standalone`], and [`Sim::rank`] tells it its part.
    pub fn standalone(mut self) -> Self {
        self.rules.is_standalone = true;
        self
    }

    /// Lets `rank` run for ever, as a server does.
    ///
    /// Once all ranks but the daemons have ended, those get one more second and the longest
    /// [delay](Self::delay), or at most 100,000 steps, to take in what is left. Their outcome is
    /// then [`Outcome::Stopped`].
    pub fn daemon(mut self, rank: Rank) -> Self {
        self.rules.daemons.push(rank);
        self
    }

    /// How the next thread is chosen.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.rules.schedule = schedule;
        self
    }

    /// Every rank's settings. The environment's are ignored.
    pub fn config(mut self, config: Config) -> Self {
        self.rules.settings = Arc::new(config.without_env());
        self
    }

    /// Has each seed draw a number from `values`, which the ranks read by [`Sim::parameter`]. A
    /// failure is shrunk towards the least. It replaces an earlier parameter of that name.
    pub fn parameter(mut self, name: &str, values: RangeInclusive<u64>) -> Self {
        self.rules.parameters.retain(|(other, _)| other != name);
        self.rules.parameters.push((name.to_owned(), values));
        self
    }

    /// Calls `reset` before every run of the program, for state that the ranks share outside the
    /// simulator. That includes the runs that count steps for [`At::Random`], repeat a seed or shrink
    /// a failure.
    pub fn before_each(mut self, reset: impl Fn() + Send + Sync + 'static) -> Self {
        self.rules.before_each = Arc::new(reset);
        self
    }

    /// Gives each rank's transports, from its rank and the run's seed.
    #[doc(hidden)]
    pub fn wiring(mut self, wiring: impl Fn(Rank, u64) -> Wiring + Send + Sync + 'static) -> Self {
        self.rules.wiring = Arc::new(wiring);
        self
    }

    /// Makes a check fail unless some run reports each of these to [`Sim::injected`]. They replace
    /// any earlier ones.
    #[doc(hidden)]
    pub fn demand(self, demands: impl IntoIterator<Item = String>) -> Self {
        Self { demands: demands.into_iter().collect(), ..self }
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
        self.plan(Plan::Strike(rank, FaultKind::Kill, at))
    }

    /// Stops `rank` for `duration` of virtual time.
    pub fn stall(self, rank: Rank, at: At, duration: Duration) -> Self {
        self.plan(Plan::Strike(rank, FaultKind::Stall(duration), at))
    }

    /// Fails the first request that `rank` makes for `resource` from that step on.
    pub fn refuse(self, rank: Rank, resource: Resource, at: At) -> Self {
        self.plan(Plan::Strike(rank, FaultKind::Refuse(resource), at))
    }

    /// Makes every step of `rank` take a time that the seed draws once, in place of 20 ns. To send
    /// or to receive a short message takes about five steps.
    pub fn slow(self, rank: Rank, step_time: RangeInclusive<Duration>) -> Self {
        self.plan(Plan::Slow(rank, step_time))
    }

    /// Delays each frame between two ranks by a time that the seed draws. Those from one sender keep
    /// their order.
    ///
    /// With this or a partition, the ranks act as they would across a network: loans and one-sided
    /// accesses travel as copies, and there is no [`Heap::region`](shmlink::Heap::region).
    pub fn delay(self, delay: RangeInclusive<Duration>) -> Self {
        self.plan(Plan::Delay(delay))
    }

    /// Adds a partition. It parts processes however they have met, and holds up a `connect`.
    pub fn partition(self, partition: Partition) -> Self {
        self.plan(Plan::Partition(partition))
    }

    /// Adds faults that were drawn, as by a [`strategy`](crate::strategy). A check passes even if
    /// they never strike, and so never cause a restart. [`Summary`](crate::Summary) counts the runs
    /// in which one did.
    pub fn faults(mut self, faults: impl IntoIterator<Item = PlannedFault>) -> Self {
        let first = self.rules.plans.len();
        self = faults.into_iter().fold(self, |simulation, fault| match fault {
            PlannedFault::Kill { rank, at } => simulation.kill(rank, at),
            PlannedFault::Stall { rank, at, duration } => simulation.stall(rank, at, duration),
            PlannedFault::Partition(partition) => simulation.partition(partition),
            PlannedFault::Delay(delay) => simulation.delay(delay),
        });
        self.optional.get_or_insert_default().extend(first..self.rules.plans.len());
        self
    }

    fn plan(mut self, plan: Plan) -> Self {
        self.rules.plans.push(plan);
        self
    }

    /// Whenever `rank` is killed, runs the program again in a new process, after a `delay` that the
    /// seed draws. That finds only what is left on its [`Disk`](crate::Disk).
    ///
    /// As on Linux, a link is never made twice. So the new process joins the job from the start, and
    /// waits until the survivors have dropped their endpoints and called [`Sim::join`]. If that times
    /// out, the rank's outcome is [`Outcome::Killed`], as it is if it dies again after 100 restarts.
    pub fn restart(self, rank: Rank, delay: RangeInclusive<Duration>) -> Self {
        self.add_restart(Restart { rank, delay, is_alone: false })
    }

    /// Like [`restart`](Self::restart), for a program whose processes meet by `listen` and `connect`
    /// while the others carry on. The new process is a job of one, and [`Sim::rank`] tells it its part.
    pub fn restart_alone(self, rank: Rank, delay: RangeInclusive<Duration>) -> Self {
        self.add_restart(Restart { rank, delay, is_alone: true })
    }

    fn add_restart(mut self, restart: Restart) -> Self {
        self.rules.restarts.retain(|other| other.rank != restart.rank);
        self.rules.restarts.push(restart);
        self
    }

    /// Holds the fault at [every step](At::EveryStep) at this one, to look at a run that has failed.
    pub fn at_step(self, step: u64) -> Self {
        Self { only_step: Some(step), ..self }
    }

    /// Whether a rank's steps count from its very start, so that faults can strike while it joins.
    pub fn faults_during_join(mut self, has_faults_during_join: bool) -> Self {
        self.rules.has_faults_during_join = has_faults_during_join;
        self
    }

    /// Whether a check that fails looks for a smaller run that fails in the same way, as it does by
    /// default. That runs the program up to some thousand times more.
    pub fn shrink(self, shrinks: bool) -> Self {
        Self { shrinks, ..self }
    }

    /// Whether a check runs some seeds twice, and fails if the two runs differ, as it does by
    /// default. Without that, a replay may not give the run that failed.
    pub fn check_determinism(self, repeats: bool) -> Self {
        Self { repeats, ..self }
    }

    /// Whether to keep [`Run::events`]. This changes nothing else about a run.
    pub fn record(mut self, records: bool) -> Self {
        self.rules.records = records;
        self
    }

    /// Keeps [`Run::events`], with each [`Step`](crate::Step) among them. No load is then stale, so
    /// their order is the one in which they took effect.
    #[doc(hidden)]
    pub fn record_steps(mut self) -> Self {
        self.rules.records_steps = true;
        self.record(true)
    }

    /// The most steps in one run, by default 100 million. A livelock is found long before.
    pub fn max_steps(mut self, max_steps: u64) -> Self {
        self.rules.max_steps = max_steps;
        self
    }

    /// The most steps in a row in which ranks only sleep and time out, by default 10 million. That
    /// allows for more than 100,000 sleeps.
    pub fn max_idle_steps(mut self, max_idle_steps: u64) -> Self {
        self.rules.max_idle_steps = max_idle_steps;
        self
    }

    /// Runs `program` on every rank, once. This prints nothing and does not panic if the run fails.
    pub fn run<T: Send + 'static>(
        &self,
        seed: u64,
        program: impl Fn(Endpoint<Sim>) -> T + Send + Sync + 'static,
    ) -> Run<T> {
        self.first_run(seed, joined(program)).typed()
    }

    /// Every run: one for each seed, or many with [`At::EveryStep`] or [`Schedule::Exhaustive`].
    pub fn runs<T: Send + 'static>(
        &self,
        program: impl Fn(Endpoint<Sim>) -> T + Send + Sync + 'static,
    ) -> impl Iterator<Item = Run<T>> {
        self.all_runs(joined(program)).map(Run::typed)
    }

    /// Like `run`, for ranks that join by themselves. Steps count from the start.
    #[doc(hidden)]
    pub fn run_hosts<T: Send + 'static>(
        &self,
        seed: u64,
        program: impl Fn(Rank, SimHost) -> T + Send + Sync + 'static,
    ) -> Run<T> {
        self.first_run(seed, bare(program)).typed()
    }

    /// Like `runs`, for ranks that join by themselves. Steps count from the start.
    #[doc(hidden)]
    pub fn runs_of_hosts<T: Send + 'static>(
        &self,
        program: impl Fn(Rank, SimHost) -> T + Send + Sync + 'static,
    ) -> impl Iterator<Item = Run<T>> {
        self.all_runs(bare(program)).map(Run::typed)
    }

    fn first_run(&self, seed: u64, program: Program) -> Run<Value> {
        let step = self.rules.check().and_then(|()| match self.rules.sweep() {
            Some(_) if self.only_step.is_none() => {
                Replay::of_environment().map(|replay| replay.step)
            }
            _ => Ok(self.only_step),
        });
        let subject = Subject { rules: self.rules.clone(), program };
        step.map_or_else(
            |why| Run::refused(seed, why),
            |step| subject.run(&subject.draw(seed, step)),
        )
    }

    fn all_runs(&self, program: Program) -> impl Iterator<Item = Run<Value>> {
        let subject = Subject { rules: self.rules.clone(), program };
        let (mut seeds, mut series) = (self.seeds.clone(), None::<Series>);
        std::iter::from_fn(move || {
            if let Some(run) = series.as_mut().and_then(|series| series.next(&subject)) {
                return Some(run);
            }
            let seed = seeds.next()?;
            match self.rules.check() {
                Ok(()) => series.insert(subject.series(seed, self.only_step)).next(&subject),
                Err(why) => Some(Run::refused(seed, why)),
            }
        })
    }
}

/// A program that starts with an endpoint.
pub(super) fn joined<T: 'static>(
    program: impl Fn(Endpoint<Sim>) -> T + Send + Sync + 'static,
) -> Program {
    after_joining(Box::new(move |endpoint| Box::new(program(endpoint))))
}

fn after_joining(program: Box<dyn Fn(Endpoint<Sim>) -> Value + Send + Sync>) -> Program {
    Arc::new(move |_, _| {
        let is_restarted = Sim::restarts() > 0;
        World::with(|world| is_restarted.then(|| world.log(|| What::Restarted)));
        match Sim::join() {
            Ok(endpoint) => {
                begin();
                Outcome::Returned(program(endpoint))
            }
            Err(Error::JoinTimeout { .. }) if is_restarted => Outcome::Killed,
            Err(error) => Outcome::NotJoined(error),
        }
    })
}

fn bare<T: 'static>(program: impl Fn(Rank, SimHost) -> T + Send + Sync + 'static) -> Program {
    Arc::new(move |rank, host| {
        begin();
        Outcome::Returned(Box::new(program(rank, host)) as Value)
    })
}

/// The program proper starts here, and with it the faults.
fn begin() {
    pass_gate();
    World::with(|world| {
        world.set_counting(true);
        let (rank, restarts) = (world.rank(), world.own().restarts);
        let restart =
            world.rules.restarts.iter().find(|restart| restart.rank == rank && restarts > 0);
        restart.map(Restart::demand).into_iter().for_each(|demand| world.meet(demand));
    });
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("ranks", &self.rules.ranks)
            .field("seeds", &self.seeds)
            .field("schedule", &self.rules.schedule)
            .field("faults", &self.rules.plans)
            .field("restarts", &self.rules.restarts)
            .field("daemons", &self.rules.daemons)
            .field("parameters", &self.rules.parameters)
            .finish_non_exhaustive()
    }
}
