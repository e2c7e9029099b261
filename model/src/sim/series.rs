//! The runs that one seed stands for.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use shmlink::Rank;
use shmlink::platform::Instant;

use super::case::{Case, Stream, rng};
use super::coroutines::{self, Body};
use super::picker::Picker;
use super::platform::live;
use super::rules::Rules;
use super::run::Value;
use super::world::World;
use super::{Failure, Outcome, Run, SimHost, What};
use crate::kernel::STRAYED;

/// The whole life of a rank's process.
pub(super) type Program = Arc<dyn Fn(Rank, SimHost) -> Outcome<Value> + Send + Sync>;

/// A program, and the rules that it runs under.
pub(super) struct Subject {
    pub(super) rules: Rules,
    pub(super) program: Program,
}

impl Subject {
    /// The case that `seed` draws. A fault at every step gets `swept_step`, or else a random one.
    pub(super) fn draw(&self, seed: u64, swept_step: Option<u64>) -> Case {
        let rehearse = |case: &Case| self.run(case).notes.steps;
        Case::new(&self.rules, seed).with_faults(&self.rules, |_| true, swept_step, rehearse)
    }

    /// The case's first schedule.
    pub(super) fn run(&self, case: &Case) -> Run<Value> {
        self.follow(case, self.picker(case.seed)).0
    }

    /// Every schedule of one seed. A fault at every step strikes at `only_step`, or else at each.
    pub(super) fn series(&self, seed: u64, only_step: Option<u64>) -> Series {
        let case = self.draw(seed, only_step.or(Some(0)));
        let sweep = self.rules.sweep().filter(|_| only_step.is_none());
        Series { case, sweep, struck_at: None, picker: Some(self.picker(seed)) }
    }

    fn picker(&self, seed: u64) -> Picker {
        Picker::new(self.rules.schedule, &mut rng(seed, Stream::Schedule))
    }

    fn follow(&self, case: &Case, picker: Picker) -> (Run<Value>, Picker) {
        (self.rules.before_each)();
        let outcomes = Vec::from_iter((0..self.rules.ranks).map(|_| Outcome::Unfinished));
        let outcomes = Rc::new(RefCell::new(outcomes));
        let next = |world: &mut World| {
            let task = (world.unfinished > 0).then_some(world.me)?;
            let thread = &mut world.threads[task.0];
            let is_new = !std::mem::replace(&mut thread.has_started, true);
            let body = thread.body.take().or_else(|| is_new.then(|| self.main(world, &outcomes)));
            Some((task, body))
        };
        let world = World::new(&self.rules, case, picker);
        let mut world = world.host(|| coroutines::run(|| World::with(next).flatten()));

        let mut outcomes = outcomes.take();
        let mut last: Vec<_> = world.processes[..outcomes.len()].iter().collect();
        world.processes.iter().for_each(|process| last[process.rank.0 as usize] = process);
        for (outcome, _) in outcomes.iter_mut().zip(&last).filter(|(_, p)| p.was_killed) {
            *outcome = Outcome::Killed;
        }
        for (outcome, _) in outcomes.iter_mut().zip(&last).filter(|(_, p)| p.was_stopped) {
            *outcome = Outcome::Stopped;
        }
        if world.kernel.registration.has_strayed() {
            world.run.failure = Some(Failure::Misuse(STRAYED.to_owned()));
        }
        world.run.notes.steps = last.iter().map(|process| process.steps).collect();
        world.run.notes.choices = world.chooser.made.unwrap_or_default();
        world.run.elapsed = world.kernel.now - Instant::default();
        (world.run.with(outcomes), world.picker)
    }

    /// The first thread of the process that is about to run. Its end takes the others with it.
    fn main(&self, world: &World, outcomes: &Rc<RefCell<Vec<Outcome<Value>>>>) -> Body {
        let (rank, host) = (world.rank(), SimHost::new(world.kernel.run, world.process()));
        let (program, outcomes) = (Arc::clone(&self.program), Rc::clone(outcomes));
        let finish = move |result: Result<Outcome<Value>, String>| {
            let exit = |world: &mut World| {
                if result.is_ok() {
                    world.log(|| What::Exited);
                }
                world.end_process(world.process());
            };
            if World::with(|world| world.is_alive().then(|| exit(world))).flatten().is_some() {
                outcomes.borrow_mut()[rank.0 as usize] = result.unwrap_or_else(Outcome::Panicked);
            }
        };
        Box::new(move || live(|| program(rank, host), finish))
    }
}

/// Every schedule of one seed, for every step of the fault that strikes at each.
pub(super) struct Series {
    /// That of the last run.
    pub(super) case: Case,
    /// The plan that moves on.
    sweep: Option<usize>,
    /// The earliest step at which that has struck since it last moved.
    struck_at: Option<u64>,
    /// `None` if this case has had all its schedules.
    picker: Option<Picker>,
}

impl Series {
    /// A sweep ends with a run that is over before its fault is due.
    pub(super) fn next(&mut self, subject: &Subject) -> Option<Run<Value>> {
        if self.picker.is_none() {
            self.case.draws[self.sweep?] = Some(self.struck_at.take()? + 1);
        }
        let picker = self.picker.take().unwrap_or_else(|| subject.picker(self.case.seed));
        let (run, mut picker) = subject.follow(&self.case, picker);
        self.picker = picker.advance().then_some(picker);
        let struck_at = self.sweep.and_then(|plan| run.notes.strikes[plan]);
        self.struck_at = struck_at.into_iter().chain(self.struck_at).min();
        Some(run)
    }
}
