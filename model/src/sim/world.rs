//! The state of one run, and what a step does to it.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::Weak;
use std::task::{Context, Waker};
use std::time::Duration;

use rand::RngExt;
use rustc_hash::FxBuildHasher;
use shmlink::Rank;
use shmlink::platform::linux::set_simulating;
use shmlink::platform::{Instant, Note, Passage, Site, Wait};

use super::case::{Case, Stream, rng};
use super::choice::{Chooser, Kind};
use super::coroutines::Body;
use super::noise::NoiseProfile;
use super::partition::{Cut, nanos};
use super::peers::Peers;
use super::picker::Picker;
use super::process::{Due, Pending, Process};
use super::races::Shadow;
use super::rules::{Plan, Rules};
use super::run::Writing;
use super::view::Stamp;
use super::wires::Wires;
use super::words::Words;
use super::{At, Event, Failure, Fault, FaultKind, Run, Schedule, What};
use crate::Resource;
use crate::kernel::{Blocker, HostId, Kernel, TaskId};

/// What a step takes.
const TICK: Duration = Duration::from_nanos(20);
/// A task that takes this many steps while nothing advances is polling, and yields.
const POLLING_STEPS: u64 = 128;
/// No task runs for longer than this without yielding, whatever its priority.
const SLICE_STEPS: u64 = 1 << 14;
/// A rank that keeps crashing would otherwise fill the memory with its processes.
const MAX_RESTARTS: u32 = 100;
const MAX_LEAP: Duration = Duration::from_secs(1);

/// Why the running task offers its turn to others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    /// It could go on just as well.
    Offered,
    /// It has nothing useful to do.
    Yielded,
    /// It cannot go on.
    Blocked,
}

#[derive(Default)]
pub(super) struct Thread {
    /// What it will do, until it starts. The first thread of a process has none, and runs the program.
    pub(super) body: Option<Body>,
    pub(super) has_started: bool,
    pub(super) last_site: Option<Site>,
    /// What it said that it would sleep for, until it next advances.
    pub(super) wait: Option<Wait>,
    /// What its calls wait for, each for as long as its token lives. `None` is a `connect`.
    pub(super) calls: Vec<(Option<Wait>, Weak<()>)>,
    /// Where it last had to wait for a lock.
    pub(super) locks_at: Option<&'static Location<'static>>,
    /// The sleeps of the future that it runs.
    pub(super) timers: Vec<(Instant, Waker)>,
    /// The index of its latest event.
    last_event: Option<usize>,
    /// Its steps since it last woke, and since the kernel's advances were `quiet_at`.
    quiet_steps: u64,
    quiet_at: u64,
}

/// How long a run has been getting nowhere.
#[derive(Default)]
pub(super) struct Progress {
    /// The kernel's advances when they last changed, the time then, and the steps since.
    pub(super) advances: u64,
    pub(super) since: Instant,
    pub(super) idle_steps: u64,
    /// Of those steps, the ones since a sleep last went on to its deadline.
    pub(super) restless_steps: u64,
    /// Once only daemons are left, the time and the step after which they are stopped.
    pub(super) closing: Option<(Instant, u64)>,
}

pub(super) struct World {
    pub(super) rules: Rules,
    pub(super) kernel: Kernel<Stamp>,
    pub(super) words: Words,
    pub(super) shadow: Shadow,
    /// For each rank that is counting them, the cache lines that it has touched, each with its region.
    pub(super) lines: std::collections::BTreeMap<Rank, std::collections::BTreeSet<(usize, usize)>>,
    pub(super) chooser: Chooser,
    pub(super) picker: Picker,
    pub(super) noise: NoiseProfile,
    pub(super) threads: Vec<Thread>,
    pub(super) processes: Vec<Process>,
    pub(super) peers: Peers,
    pub(super) progress: Progress,
    /// The delays and partitions of this run, each with the index of its plan.
    pub(super) delays: Vec<(usize, RangeInclusive<Duration>)>,
    pub(super) cuts: Vec<(usize, Cut)>,
    /// Made on first use.
    pub(super) wires: Option<Wires>,
    pub(super) run: Run<()>,
    /// The running task, or the one that is about to.
    pub(super) me: TaskId,
    /// How many tasks have yet to end.
    pub(super) unfinished: usize,
    /// Whether an exhaustive search is still waiting for all ranks to join.
    pub(super) is_gated: bool,
    /// How often the ranks have asked for the common region.
    pub(super) region_calls: u32,
    preemptions_left: Option<u8>,
    slice_steps: u64,
    /// The tasks whose stacks are being unwound. The standard library counts them all as one.
    unwinding: Vec<TaskId>,
}

thread_local!(static WORLD: RefCell<Option<Box<World>>> = const { RefCell::new(None) });

impl World {
    pub(super) fn new(rules: &Rules, case: &Case, picker: Picker) -> Self {
        let mut rng = rng(case.seed, Stream::World);
        let noise = NoiseProfile::draw(&mut rng, rules.ranks as usize);
        let (noise, preemptions_left) = match rules.schedule {
            Schedule::Exhaustive { preemptions } => (noise.calm(), Some(preemptions)),
            _ if rules.records_steps => (noise.never_stale(), None),
            _ => (noise, None),
        };
        let mut world = Self {
            rules: rules.clone(),
            kernel: Kernel::new(rules.ranks as usize),
            words: Words::default(),
            shadow: Shadow::default(),
            lines: Default::default(),
            chooser: Chooser::new(rng, case.script.as_deref(), rules.records),
            picker,
            noise,
            threads: Vec::new(),
            processes: (0..rules.ranks).map(Rank).map(Process::new).collect(),
            delays: Vec::new(),
            cuts: Vec::new(),
            wires: None,
            run: Run::empty(case.seed),
            me: TaskId(0),
            unfinished: 0,
            is_gated: preemptions_left.is_some(),
            preemptions_left,
            region_calls: 0,
            slice_steps: 0,
            peers: Peers::default(),
            progress: Progress::default(),
            unwinding: Vec::new(),
        };
        let names = rules.parameters.iter().map(|(name, _)| name.clone());
        world.run.parameters = names.zip(case.parameters.iter().copied()).collect();
        world.run.notes.strikes = vec![None; rules.plans.len()];
        for (index, (plan, draw)) in rules.plans.iter().zip(&case.draws).enumerate() {
            draw.iter().for_each(|&draw| world.add_plan(index, plan, draw));
        }
        for process in 0..rules.ranks as usize {
            world.kernel.add_task(process);
            world.add_thread(None);
        }
        world.pass_turn(Turn::Blocked);
        world
    }

    fn add_plan(&mut self, index: usize, plan: &Plan, draw: u64) {
        let (rank, kind, due) = match *plan {
            Plan::Strike(rank, kind, At::Time(_) | At::Within(_)) => {
                (rank, kind, Due::Time(Instant::from_nanos(draw)))
            }
            Plan::Strike(rank, kind, _) => (rank, kind, Due::Step(draw)),
            Plan::Slow(rank, _) => {
                (rank, FaultKind::Slow(Duration::from_nanos(draw)), Due::Step(0))
            }
            Plan::Delay(ref times) => return self.delays.push((index, times.clone())),
            Plan::Partition(ref partition) => {
                let cut = partition.draw(self.rules.ranks, &mut rng(draw, Stream::Faults));
                return self.cuts.push((index, cut));
            }
        };
        self.processes[rank.0 as usize].pending.push(Pending { plan: Some(index), kind, due });
    }

    /// Gives a thread, which knows nothing yet, to the task that the kernel has just made.
    pub(super) fn add_thread(&mut self, body: Option<Body>) {
        self.threads.push(Thread { body, ..Thread::default() });
        self.words.add_task();
        self.chooser.add_task();
        self.unfinished += 1;
    }

    /// Makes this the thread's world while `run` runs.
    pub(super) fn host(self, run: impl FnOnce()) -> Self {
        WORLD.set(Some(Box::new(self)));
        set_simulating(true);
        // Within a task of tokio's, its channels and locks would soon have used up that task's
        // budget, and would wait for a runtime that cannot run.
        let run = pin!(tokio::task::coop::unconstrained(async { run() }));
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            _ = run.poll(&mut Context::from_waker(Waker::noop()));
        }));
        set_simulating(false);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
        *WORLD.take().expect("only this call takes the world away")
    }

    /// `None` outside a run. `call` must not switch tasks.
    #[inline]
    pub(super) fn with<R>(call: impl FnOnce(&mut Self) -> R) -> Option<R> {
        WORLD.try_with(|world| world.borrow_mut().as_deref_mut().map(call)).ok().flatten()
    }

    pub(super) fn process(&self) -> usize {
        self.kernel.process_of(self.me)
    }

    pub(super) fn rank(&self) -> Rank {
        self.processes[self.process()].rank
    }

    pub(super) fn own(&mut self) -> &mut Process {
        &mut self.processes[self.kernel.process_of(self.me)]
    }

    /// Says whether the running process's steps count from here on, and gives whether they did.
    pub(super) fn set_counting(&mut self, is_counting: bool) -> bool {
        let was_counting = std::mem::replace(&mut self.own().is_counting, is_counting);
        self.set_alarm();
        was_counting
    }

    fn set_alarm(&mut self) {
        let alarm = self.own().alarm();
        self.kernel.interrupt_at(self.process(), alarm);
    }

    /// One of `times`, of which the plain one is the least.
    pub(super) fn choose_time(&mut self, times: &RangeInclusive<Duration>) -> Duration {
        let most = nanos(*times.end() - *times.start());
        let more = self.chooser.decide(self.me, Kind::Delay, |rng| rng.random_range(0..=most));
        times.start().saturating_add(Duration::from_nanos(more.min(most)))
    }

    /// Notes that something which the simulation demands has happened.
    pub(super) fn meet(&mut self, demand: String) {
        if !self.run.notes.met.contains(&demand) {
            self.run.notes.met.push(demand);
        }
    }

    pub(super) fn is_alive(&self) -> bool {
        self.kernel.is_alive(self.process())
    }

    pub(super) fn log(&mut self, what: impl FnOnce() -> What) {
        if self.rules.records && self.is_alive() {
            let (time, step, rank) = (self.kernel.now, self.run.steps, self.rank());
            let threads = self.kernel.tasks_of(self.process());
            let thread = threads.partition_point(|task| task.0 < self.me.0);
            self.threads[self.me.0].last_event = Some(self.run.events.len());
            self.run.events.push(Event { time, step, rank, thread, what: what() });
        }
    }

    /// What a thread does again and again, as when it retries a send or spins, is logged once.
    pub(super) fn log_once(&mut self, what: What) {
        if self.threads[self.me.0].last_event.is_none_or(|last| self.run.events[last].what != what)
        {
            self.log(|| what);
        }
    }

    pub(super) fn note(&mut self, note: Note) {
        if let Note::Sleeping(wait) = note {
            self.threads[self.me.0].wait = Some(wait);
        }
        self.run.coverage.add(note, 1);
        self.log(|| What::Note(note));
    }

    /// Keeps a digest of bytes that the running task has written, to compare a repeat with.
    pub(super) fn log_writing(&mut self, bytes: &[u8]) {
        if !self.rules.records {
            return;
        }
        let (rank, events_before) = (self.rank(), self.run.events.len());
        let writings = &mut self.run.notes.writings;
        let earlier = writings.pop_if(|it| (it.rank, it.events_before) == (rank, events_before));
        let digest = FxBuildHasher.hash_one((earlier.map(|it| it.digest), bytes));
        writings.push(Writing { rank, events_before, digest });
    }

    pub(super) fn log_passage(&mut self, host: HostId, passage: Passage) {
        if !self.rules.records {
            return;
        }
        let Passage { peer, has_arrived, number, tag, len } =
            self.peers.rename(host, self.rank(), passage);
        self.log_once(match has_arrived {
            true => What::Arrived { from: peer, number, tag, len },
            false => What::Sending { to: peer, number, tag, len },
        });
    }

    pub(super) fn digest(&mut self, value: u64) {
        let mixed = self.run.trace_hash.rotate_left(23) ^ value;
        self.run.trace_hash = mixed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    /// The running task, which is alive, is about to take a step.
    #[inline]
    pub(super) fn step(&mut self) -> Option<Turn> {
        self.run.steps += 1;
        self.digest(self.me.0 as u64);
        if self.run.steps > self.rules.max_steps {
            self.fail(Failure::TooLong { steps: self.rules.max_steps });
            return None;
        }
        let process = self.own();
        process.steps += u64::from(process.is_counting);
        let step_time = process.step_time;
        if !process.pending.is_empty() && self.strike(|kind| !matches!(kind, FaultKind::Refuse(_)))
        {
            return Some(Turn::Blocked);
        }
        let turn = self.tick().unwrap_or(Turn::Offered);
        let is_slow = step_time
            .is_some_and(|time| self.kernel.block(self.me, Blocker::Time, self.kernel.now + time));
        Some(if is_slow { Turn::Blocked } else { turn })
    }

    /// Time passes, and a task that gets nowhere has to yield.
    pub(super) fn tick(&mut self) -> Option<Turn> {
        self.kernel.now = self.kernel.now + TICK;
        let advances = self.kernel.advances;
        self.watch_progress();
        let thread = &mut self.threads[self.me.0];
        thread.quiet_steps = if thread.quiet_at == advances { thread.quiet_steps + 1 } else { 1 };
        thread.quiet_at = advances;
        self.slice_steps += 1;
        let must_yield =
            thread.quiet_steps.is_multiple_of(POLLING_STEPS) || self.slice_steps >= SLICE_STEPS;
        must_yield.then_some(Turn::Yielded)
    }

    /// Whether a fault refuses the running task `resource`.
    pub(super) fn refuses(&mut self, resource: Resource) -> bool {
        self.strike(|kind| kind == FaultKind::Refuse(resource))
    }

    /// Lets one of the running process's faults strike, if one is due and `applies`.
    fn strike(&mut self, applies: impl Fn(FaultKind) -> bool) -> bool {
        let (process, rank, now) = (self.process(), self.rank(), self.kernel.now);
        let Some((step, Pending { plan, kind, .. })) = self.own().take_due(now, applies) else {
            return false;
        };
        self.set_alarm();
        self.run.faults.push(Fault { rank, step, kind });
        plan.into_iter().for_each(|plan| self.run.notes.strikes[plan] = Some(step));
        match kind {
            FaultKind::Kill => self.kill(),
            kind => self.log(|| What::Fault(kind)),
        }
        match kind {
            FaultKind::Stall(duration) => self.kernel.stall(process, now + duration),
            FaultKind::Slow(duration) => self.own().step_time = Some(duration),
            FaultKind::Kill | FaultKind::Refuse(_) => {}
        }
        true
    }

    /// Kills the running process, and has another take its place if the rules say so.
    pub(super) fn kill(&mut self) {
        if !self.is_alive() {
            return;
        }
        self.log(|| What::Fault(FaultKind::Kill));
        self.own().was_killed = true;
        let (rank, may_restart) = (self.rank(), self.own().restarts < MAX_RESTARTS);
        let restart = self.rules.restarts.iter().find(|restart| restart.rank == rank);
        let Some(delays) = restart.filter(|_| may_restart).map(|it| it.delay.clone()) else {
            return self.end_process(self.process());
        };
        self.lose_power();
        self.end_process(self.process());
        let delay = self.choose_time(&delays);
        self.run.disturbances.push(format!("rank {rank} is restarted after {delay:.3?}"));
        let successor = self.own().successor();
        self.processes.push(successor);
        let process = self.kernel.add_process();
        let task = self.kernel.add_task(process);
        self.add_thread(None);
        // Whoever starts the new process has seen the old one end.
        for &old in self.kernel.tasks_of(self.process()) {
            let stamp = self.words.view(old).release(old);
            self.words.view(task).acquire(&stamp);
        }
        self.kernel.block(task, Blocker::Time, self.kernel.now + delay);
    }

    fn lose_power(&mut self) {
        let (rank, Self { processes, chooser, kernel, me, .. }) = (self.rank(), &mut *self);
        let files = &mut processes[kernel.process_of(*me)].files;
        for fate in files.lose_power(|it| chooser.decide(*me, Kind::Disk, |rng| it.draw_fate(rng)))
        {
            self.run.disturbances.push(format!("rank {rank} {fate}"));
            self.log(|| What::Unsynced(fate));
        }
    }

    pub(super) fn end_process(&mut self, process: usize) {
        if self.kernel.is_alive(process) {
            let release = |&task| self.words.view(task).release(task);
            let stamps: Vec<_> = self.kernel.tasks_of(process).iter().map(release).collect();
            self.kernel.end_process(process, &stamps);
        }
    }

    /// Ends the run. Every task unwinds when it next runs.
    pub(super) fn fail(&mut self, failure: Failure) {
        self.run.failure.get_or_insert(failure);
        (0..self.processes.len()).for_each(|process| self.kernel.end_process(process, &[]));
    }

    /// Whether the running task's own stack is being unwound.
    pub(super) fn is_unwinding(&mut self) -> bool {
        if !std::thread::panicking() {
            self.unwinding.clear();
        } else if self.unwinding.is_empty() {
            self.unwinding.push(self.me);
        }
        self.unwinding.contains(&self.me)
    }

    pub(super) fn set_unwinding(&mut self, is_unwinding: bool) {
        self.unwinding.retain(|&task| task != self.me);
        self.unwinding.extend(is_unwinding.then_some(self.me));
    }

    /// Decides which task runs next, and says whether it is another.
    #[inline]
    pub(super) fn pass_turn(&mut self, turn: Turn) -> bool {
        let me = self.me;
        let next = if turn == Turn::Offered { self.preempter() } else { self.successor(turn) };
        if turn == Turn::Blocked {
            self.threads[me.0].quiet_steps = 0;
        }
        if next != me || turn != Turn::Offered {
            self.slice_steps = 0;
        }
        self.me = next;
        next != me
    }

    /// Who takes the running task's next step: most often, that task.
    #[inline]
    fn preempter(&mut self) -> TaskId {
        let Self { chooser, picker, noise, kernel, me, .. } = self;
        let has_woken = std::mem::take(&mut kernel.has_woken);
        if self.is_gated || self.preemptions_left == Some(0) {
            return *me;
        }
        let choice = chooser.decide(*me, Kind::Preemption, |rng| {
            if !has_woken && !noise.switch.comes_up(rng) {
                return 0;
            }
            let candidates = kernel.ready_tasks();
            let next =
                if candidates.len() > 1 { picker.pick(candidates, (*me, false), rng) } else { *me };
            if next == *me { 0 } else { next.0 as u64 + 1 }
        });
        let Some(next) = self.chosen(choice) else { return self.me };
        self.preemptions_left = self.preemptions_left.map(|left| left - 1);
        next
    }

    /// The task that a choice names, if it is ready. A script that has been shrunk may name any.
    fn chosen(&self, choice: u64) -> Option<TaskId> {
        let task = TaskId(choice.checked_sub(1)?.try_into().ok()?);
        (task.0 < self.threads.len() && self.kernel.is_ready(task)).then_some(task)
    }

    /// Who follows a task that has to wait. Where nobody can, time passes until somebody can.
    fn successor(&mut self, turn: Turn) -> TaskId {
        while !self.kernel.idle() {
            if std::mem::take(&mut self.is_gated) {
                self.kernel.open_gate();
            } else {
                self.end_standstill();
            }
        }
        if turn == Turn::Yielded {
            self.leap();
        }
        let Self { chooser, picker, kernel, me, .. } = self;
        // The dead go first, so that no live task runs while the thread counts as panicking.
        if let Some(dead) = kernel.dying_task() {
            return dead;
        }
        let advances = kernel.advances;
        let candidates = kernel.ready_tasks();
        let plain =
            candidates[candidates.partition_point(|task| task.0 <= me.0) % candidates.len()];
        if self.is_gated || candidates.len() == 1 {
            return plain;
        }
        let choice = chooser.decide(*me, Kind::Successor, |rng| {
            picker.note_advances(advances);
            let next = picker.pick(candidates, (*me, turn == Turn::Yielded), rng);
            if next == plain { 0 } else { next.0 as u64 + 1 }
        });
        self.chosen(choice).unwrap_or(plain)
    }

    /// If all who can run are polling, only time can change anything, so it speeds up.
    fn leap(&mut self) {
        let advances = self.kernel.advances;
        let is_polling = |task: &TaskId| {
            let Thread { quiet_steps, quiet_at, .. } = self.threads[task.0];
            quiet_at == advances && quiet_steps >= POLLING_STEPS
        };
        if self.kernel.ready_tasks().iter().all(is_polling) {
            let waited = self.kernel.now - self.progress.since;
            self.kernel.now = self.kernel.now + MAX_LEAP.min(waited / 16);
        }
    }
}
