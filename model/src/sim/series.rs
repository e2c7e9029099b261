//! The runs that one seed stands for.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shmlink::Rank;
use shmlink::platform::Instant;

use super::search::Search;
use super::world::{Rules, World};
use super::{At, Coverage, Failure, Fault, FaultKind, Outcome, Run, Sim, SimHost, What};
use crate::kernel::TaskId;

/// The most ranks. Each has a stack, and vector clocks grow with the square of their number.
const MAX_RANKS: u32 = 1024;

/// A rank's whole life, given the run's seed.
pub(super) type Program<T> = Arc<dyn Fn(Rank, SimHost, u64) -> Outcome<T> + Send + Sync>;

/// A fault whose step may be yet to choose.
pub(super) type Plan = (Rank, FaultKind, At);

/// Each use of the seed has a stream of its own, so that a fault changes nothing before it strikes.
#[derive(Clone, Copy)]
enum Stream {
    Schedule,
    World,
    Faults,
}

fn rng(seed: u64, stream: Stream) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(stream as u64);
    rng
}

/// Every schedule of one seed, for every step of the fault that strikes at each.
pub(super) struct Series<T> {
    rules: Rules,
    program: Program<T>,
    seed: u64,
    /// The last is the one that sweeps, if any does.
    faults: Vec<Fault>,
    sweep: Option<Sweep>,
    search: Search,
}

struct Sweep {
    /// The earliest step at which the fault has struck since it last moved.
    struck_at: Option<u64>,
}

impl<T: Send + 'static> Series<T> {
    pub(super) fn new(
        rules: &Rules,
        plans: &[Plan],
        program: &Program<T>,
        seed: u64,
    ) -> Result<Self, Failure> {
        check_setup(rules, plans).map_err(Failure::Setup)?;
        let mut series = Self {
            rules: rules.clone(),
            program: Arc::clone(program),
            seed,
            faults: Vec::new(),
            sweep: None,
            search: new_search(rules, seed),
        };
        let mut plans = plans.to_vec();
        plans.sort_by_key(|(_, _, at)| (*at == At::EveryStep, *at == At::Random));
        let mut rng = rng(seed, Stream::Faults);
        for (rank, kind, at) in plans {
            let step = match at {
                At::Step(step) => step,
                At::Random => rng.random_range(0..series.rehearse(rank).max(1)),
                At::EveryStep => {
                    series.sweep = Some(Sweep { struck_at: None });
                    0
                }
            };
            series.faults.push(Fault { rank, step, kind });
        }
        Ok(series)
    }

    /// How many steps `rank` takes, under the faults that are settled so far.
    fn rehearse(&mut self, rank: Rank) -> u64 {
        self.search.advance();
        let (world, _) = self.execute();
        self.search = new_search(&self.rules, self.seed);
        world.processes[rank.0 as usize].steps.unwrap_or(0)
    }

    fn execute(&mut self) -> (World, Vec<Outcome<T>>) {
        let (seed, ranks) = (self.seed, self.rules.ranks as usize);
        let mut world =
            World::new(&self.rules, &self.faults, Run::empty(seed), rng(seed, Stream::World));
        let run = world.kernel.run;
        (0..ranks).for_each(|process| _ = world.kernel.add_task(process));

        let outcomes =
            Arc::new(Mutex::new(Vec::from_iter((0..ranks).map(|_| Outcome::Unfinished))));
        let (program, shared) = (Arc::clone(&self.program), Arc::clone(&outcomes));
        let start = move || {
            for process in 0..ranks {
                let (program, outcomes) = (Arc::clone(&program), Arc::clone(&shared));
                let live = move || program(Rank(process as u32), SimHost::new(run, process), seed);
                Sim::spawn(TaskId(process), live, move |result| {
                    if Sim::is_alive() {
                        exit(result.is_ok());
                        outcomes.lock().unwrap_or_else(PoisonError::into_inner)[process] =
                            result.unwrap_or_else(Outcome::Panicked);
                    }
                });
            }
        };
        let world = world.host(|| self.search.follow(start));
        (world, std::mem::take(&mut outcomes.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl<T: Send + 'static> Iterator for Series<T> {
    type Item = Run<T>;

    /// A sweep ends with a run that is over before its fault is due.
    fn next(&mut self) -> Option<Run<T>> {
        while !self.search.advance() {
            self.faults.last_mut()?.step = self.sweep.as_mut()?.struck_at.take()? + 1;
            self.search = new_search(&self.rules, self.seed);
        }
        let (world, mut outcomes) = self.execute();
        for (outcome, _) in outcomes.iter_mut().zip(&world.processes).filter(|(_, p)| p.was_killed)
        {
            *outcome = Outcome::Killed;
        }
        if let (Some(sweep), Some(swept)) = (&mut self.sweep, self.faults.last()) {
            let is_swept =
                |f: &&Fault| (f.rank, f.kind) == (swept.rank, swept.kind) && f.step >= swept.step;
            let steps = world.run.faults.iter().filter(is_swept).map(|fault| fault.step);
            sweep.struck_at = steps.chain(sweep.struck_at).min();
        }
        let Run {
            seed,
            failure,
            faults,
            steps,
            trace_hash,
            weakened_site_ran,
            coverage,
            events,
            ..
        } = world.run;
        let elapsed = world.kernel.now - Instant::default();
        Some(Run {
            seed,
            outcomes,
            failure,
            faults,
            steps,
            trace_hash,
            elapsed,
            weakened_site_ran,
            coverage,
            events,
        })
    }
}

impl<T> Series<T> {
    /// Holds the sweeping fault at `step`. `false` if none sweeps.
    pub(super) fn pin(&mut self, step: u64) -> bool {
        let swept = self.sweep.take().and(self.faults.last_mut());
        swept.map(|fault| fault.step = step).is_some()
    }

    /// The step from which the sweeping fault could strike in the last run.
    pub(super) fn swept_step(&self) -> Option<u64> {
        self.sweep.as_ref().and(self.faults.last()).map(|fault| fault.step)
    }
}

/// The running process's first thread has ended, and takes the others with it.
fn exit(has_returned: bool) {
    World::with(|world| {
        if has_returned {
            world.log(|| What::Exited);
        }
        world.end_process(world.process());
    });
}

fn new_search(rules: &Rules, seed: u64) -> Search {
    Search::new(rules.schedule, &mut rng(seed, Stream::Schedule))
}

fn check_setup(rules: &Rules, plans: &[Plan]) -> Result<(), String> {
    let ranks = rules.ranks;
    if !(1..=MAX_RANKS).contains(&ranks) {
        return Err(format!("a job of {ranks} ranks; it must have from 1 to {MAX_RANKS}"));
    }
    if let Some((rank, ..)) = plans.iter().find(|(rank, ..)| rank.0 >= ranks) {
        return Err(format!("a fault for rank {rank}, in a job of {ranks}"));
    }
    if plans.iter().filter(|(.., at)| *at == At::EveryStep).count() > 1 {
        return Err("more than one fault at every step".to_owned());
    }
    Ok(())
}

impl<T> Run<T> {
    pub(super) fn refused(seed: u64, failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::empty(seed) }
    }

    fn empty(seed: u64) -> Self {
        Self {
            seed,
            outcomes: Vec::new(),
            failure: None,
            faults: Vec::new(),
            steps: 0,
            trace_hash: 0,
            elapsed: Duration::ZERO,
            weakened_site_ran: false,
            coverage: Coverage::default(),
            events: Vec::new(),
        }
    }
}
