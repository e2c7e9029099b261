//! The state of one run, and what a step does to it.

use std::cell::RefCell;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use shmlink::Rank;
use shmlink::platform::{Instant, Passage, Site, Wait};

use super::noise::NoiseProfile;
use super::races::Shadow;
use super::view::Stamp;
use super::words::Words;
use super::{Event, Failure, Fault, FaultKind, Run, Schedule, Waiter, What};
use crate::Resource;
use crate::kernel::{Blocker, Kernel, TaskId};

/// What a step takes.
const TICK: Duration = Duration::from_nanos(20);
/// A task that takes this many steps while nothing advances is polling, and yields.
const POLLING_STEPS: u64 = 128;
/// No task runs for longer than this without yielding, whatever its priority.
const SLICE_STEPS: u64 = 1 << 14;
/// So many steps with no advance are a livelock.
const LIVELOCK_STEPS: u64 = 1 << 20;
const MAX_LEAP: Duration = Duration::from_secs(1);

/// What a run needs to know of its simulation.
#[derive(Clone, Debug)]
pub(super) struct Rules {
    pub(super) ranks: u32,
    pub(super) schedule: Schedule,
    pub(super) weakened: Option<Site>,
    pub(super) max_steps: u64,
    pub(super) records: bool,
}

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
    pub(super) last_site: Option<Site>,
    /// What it said that it would sleep for, until it next advances.
    pub(super) wait: Option<Wait>,
    /// Its steps since it last woke, and since the kernel's advances were `quiet_at`.
    quiet_steps: u64,
    quiet_at: u64,
}

#[derive(Default)]
pub(super) struct Process {
    /// `None` until its steps begin to count.
    pub(super) steps: Option<u64>,
    pub(super) was_killed: bool,
    /// Those yet to strike.
    pub(super) faults: Vec<Fault>,
}

pub(super) struct World {
    pub(super) rules: Rules,
    pub(super) kernel: Kernel<Stamp>,
    pub(super) words: Words,
    pub(super) shadow: Shadow,
    pub(super) rng: ChaCha8Rng,
    pub(super) noise: NoiseProfile,
    pub(super) threads: Vec<Thread>,
    pub(super) processes: Vec<Process>,
    pub(super) run: Run<()>,
    /// The running task.
    pub(super) me: TaskId,
    pub(super) pending_turn: Option<Turn>,
    /// Whether an exhaustive search is still waiting for all ranks to join.
    pub(super) is_gated: bool,
    preemptions_left: Option<u8>,
    slice_steps: u64,
    /// The kernel's advances when they last changed, the time then, and the steps since.
    last_advance: (u64, Instant, u64),
    /// The tasks whose stacks are being unwound. The standard library counts them all as one.
    unwinding: Vec<TaskId>,
    candidates: Vec<TaskId>,
}

thread_local!(static WORLD: RefCell<Option<Box<World>>> = const { RefCell::new(None) });

impl World {
    pub(super) fn new(rules: &Rules, faults: &[Fault], run: Run<()>, mut rng: ChaCha8Rng) -> Self {
        let noise = NoiseProfile::draw(&mut rng, rules.ranks as usize);
        let (noise, preemptions_left) = match rules.schedule {
            Schedule::Exhaustive { preemptions } => (noise.calm(), Some(preemptions)),
            _ => (noise, None),
        };
        let process = |rank| Process {
            faults: faults.iter().copied().filter(|fault| fault.rank == Rank(rank)).collect(),
            ..Process::default()
        };
        Self {
            rules: rules.clone(),
            kernel: Kernel::new(rules.ranks as usize),
            words: Words::default(),
            shadow: Shadow::default(),
            rng,
            noise,
            threads: Vec::new(),
            processes: (0..rules.ranks).map(process).collect(),
            run,
            me: TaskId(0),
            pending_turn: None,
            is_gated: preemptions_left.is_some(),
            preemptions_left,
            slice_steps: 0,
            last_advance: Default::default(),
            unwinding: Vec::new(),
            candidates: Vec::new(),
        }
    }

    /// Makes this the thread's world while `run` runs.
    pub(super) fn host(self, run: impl FnOnce()) -> Self {
        WORLD.set(Some(Box::new(self)));
        run();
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
        Rank(self.process() as u32)
    }

    pub(super) fn is_alive(&self) -> bool {
        self.kernel.is_alive(self.process())
    }

    pub(super) fn log(&mut self, what: impl FnOnce() -> What) {
        if self.rules.records && self.is_alive() {
            let (time, step, rank) = (self.kernel.now, self.run.steps, self.rank());
            self.run.events.push(Event { time, step, rank, what: what() });
        }
    }

    /// A send that is tried again at once is logged once.
    pub(super) fn log_passage(&mut self, Passage { peer, has_arrived, number, len }: Passage) {
        let what = match has_arrived {
            true => What::Arrived { from: peer, number, len },
            false => What::Sending { to: peer, number, len },
        };
        if self.run.events.last().is_none_or(|last| (last.rank, &last.what) != (self.rank(), &what))
        {
            self.log(|| what);
        }
    }

    pub(super) fn digest(&mut self, value: u64) {
        let mixed = self.run.trace_hash.rotate_left(23) ^ value;
        self.run.trace_hash = mixed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    /// The running task, which is alive, is about to take a step.
    pub(super) fn step(&mut self) -> Option<Turn> {
        self.run.steps += 1;
        self.digest(self.me.0 as u64);
        if self.run.steps > self.rules.max_steps {
            self.fail(Failure::TooLong { steps: self.rules.max_steps });
        }
        let process = self.process();
        if let Process { steps: Some(steps), faults, .. } = &mut self.processes[process] {
            *steps += 1;
            if !faults.is_empty() && self.strike(|kind| !matches!(kind, FaultKind::Refuse(_))) {
                return Some(Turn::Blocked);
            }
        }
        let may_preempt = !self.is_gated && self.preemptions_left != Some(0);
        let has_woken = std::mem::take(&mut self.kernel.has_woken);
        self.tick().or_else(|| {
            let is_offered =
                may_preempt && (has_woken || self.noise.switch.comes_up(&mut self.rng));
            is_offered.then_some(Turn::Offered)
        })
    }

    /// Time passes, and a task that gets nowhere has to yield.
    pub(super) fn tick(&mut self) -> Option<Turn> {
        self.kernel.now = self.kernel.now + TICK;
        let advances = self.kernel.advances;
        if self.last_advance.0 != advances {
            self.last_advance = (advances, self.kernel.now, 0);
        }
        self.last_advance.2 += 1;
        if self.last_advance.2 == LIVELOCK_STEPS / 2 {
            // Whoever still waits for something will say so again.
            self.kernel.ready_tasks().for_each(|task| self.threads[task.0].wait = None);
        }
        if self.last_advance.2 > LIVELOCK_STEPS {
            self.fail(Failure::Livelock(self.waiters()));
        }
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
        let process = self.process();
        let Process { steps, faults, .. } = &mut self.processes[process];
        let Some(step) = steps.and_then(|steps| steps.checked_sub(1)) else { return false };
        let due = faults.iter().position(|fault| fault.step <= step && applies(fault.kind));
        let Some(fault) = due.map(|index| faults.remove(index)) else { return false };
        self.run.faults.push(Fault { step, ..fault });
        match fault.kind {
            FaultKind::Kill => self.kill(),
            kind => self.log(|| What::Fault(kind)),
        }
        if let FaultKind::Stall(duration) = fault.kind {
            self.kernel.stall(process, self.kernel.now + duration);
        }
        true
    }

    /// Kills the running process.
    pub(super) fn kill(&mut self) {
        self.log(|| What::Fault(FaultKind::Kill));
        let process = self.process();
        self.processes[process].was_killed |= self.kernel.is_alive(process);
        self.end_process(process);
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

    /// The tasks that may run next, in order. Where there are none, time passes until there are.
    pub(super) fn candidates(&mut self, turn: Turn) -> &[TaskId] {
        loop {
            self.candidates.clear();
            self.candidates.extend(self.kernel.ready_tasks());
            if !self.candidates.is_empty() {
                break;
            }
            if self.kernel.idle() {
                continue;
            }
            if std::mem::take(&mut self.is_gated) {
                self.kernel.open_gate();
            } else {
                assert!(self.run.failure.is_none(), "destructors wait for each other's locks");
                self.fail(Failure::Deadlock(self.waiters()));
            }
        }
        if turn == Turn::Yielded {
            self.leap();
        }
        // The dead go first, so that no live task runs while the thread counts as panicking.
        let is_dead = |&task: &TaskId| !self.kernel.is_alive(self.kernel.process_of(task));
        match self.candidates.iter().position(is_dead) {
            Some(dead) => &self.candidates[dead..=dead],
            None if self.is_gated => {
                let next = self.candidates.iter().position(|task| task.0 > self.me.0).unwrap_or(0);
                &self.candidates[next..=next]
            }
            None => &self.candidates,
        }
    }

    /// If all who can run are polling, only time can change anything, so it speeds up.
    fn leap(&mut self) {
        let is_polling = |task: &TaskId| {
            let Thread { quiet_steps, quiet_at, .. } = self.threads[task.0];
            quiet_at == self.kernel.advances && quiet_steps >= POLLING_STEPS
        };
        if self.candidates.iter().all(is_polling) {
            let waited = self.kernel.now - self.last_advance.1;
            self.kernel.now = self.kernel.now + MAX_LEAP.min(waited / 16);
        }
    }

    pub(super) fn give_turn(&mut self, next: TaskId, turn: Turn) {
        if let (Some(left), Turn::Offered) = (&mut self.preemptions_left, turn) {
            *left = left.saturating_sub((next != self.me).into());
        }
        if let (Some(thread), Turn::Blocked) = (self.threads.get_mut(self.me.0), turn) {
            thread.quiet_steps = 0;
        }
        if next != self.me || turn != Turn::Offered {
            self.slice_steps = 0;
        }
        self.me = next;
    }

    fn waiters(&self) -> Vec<Waiter> {
        let waiter = |task: TaskId| {
            let process = self.kernel.process_of(task);
            let wait = self.threads[task.0].wait;
            let (wait, doing) = match self.kernel.blocker_of(task) {
                _ if self.kernel.is_stalled(process) => (None, "is stopped"),
                None => (wait, "keeps polling"),
                Some(Blocker::Events) => (wait, "sleeps"),
                Some(Blocker::Unpark) => (wait, "has a thread that is parked"),
                Some(Blocker::Lock(_)) => (None, "has a thread that waits for a lock"),
                Some(Blocker::Join(_)) => (None, "has a thread that waits for another to end"),
                Some(Blocker::Gate) => (Some(Wait::Join), ""),
            };
            Waiter { rank: Rank(process as u32), wait, doing }
        };
        self.kernel.unfinished_tasks().map(waiter).collect()
    }
}
