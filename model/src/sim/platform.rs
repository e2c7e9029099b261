//! The simulator as a platform.

use std::fmt::Display;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering;

use rand::RngExt;
use shmlink::platform::{Instant, Note, Platform, Seam, Site};

use super::view::Stamp;
use super::words::Spot;
use super::world::{Thread, Turn, World};
use super::{Failure, Fault, FaultKind, Race, Touch, What, search};
use crate::kernel::{Blocker, Kernel, Region, TaskId};
use crate::seam::{
    CellAccess, Checker, Fence, Mapping, Mishap, ModelHost, ModelThreads, ordering_of,
};

/// The platform of a [`Simulation`](crate::Simulation).
///
/// Its functions are for a rank to call. None of them is a step, and outside a run they do nothing.
#[derive(Debug)]
pub enum Sim {}

/// A rank's handle on [`Sim`].
#[doc(hidden)]
pub type SimHost = ModelHost<Sim>;

impl Platform for Sim {}

// SAFETY: each region has bytes of its own, and a mapping reaches only its range of one region.
#[allow(unsafe_code)]
unsafe impl Seam for Sim {
    type Memory = Mapping<Self>;
    type Host = SimHost;
    type Threads = ModelThreads<Self>;
}

/// Unwinds the threads of a process that has ended.
struct Ended;

impl Sim {
    /// The virtual time.
    pub fn now() -> Instant {
        World::with(|world| world.kernel.now).unwrap_or_default()
    }

    /// The steps that all ranks have taken so far.
    pub fn steps() -> u64 {
        World::with(|world| world.run.steps).unwrap_or(0)
    }

    /// Adds an [`Event`](crate::Event) to a run that is recorded.
    pub fn mark(text: impl Display) {
        if World::with(|world| world.rules.records) == Some(true) {
            let text = text.to_string();
            World::with(|world| world.log(|| What::Mark(text)));
        }
    }

    /// `false` once the calling rank has been killed, or its run has failed. Its stack is then
    /// unwound, but nothing that its destructors do reaches another rank.
    pub fn is_alive() -> bool {
        World::with(|world| world.is_alive()) == Some(true)
    }

    /// Counts `note` in the run's coverage, and records it.
    #[doc(hidden)]
    pub fn note(note: Note) {
        alive(|world| {
            if let Note::Sleeping(wait) = note {
                world.threads[world.me.0].wait = Some(wait);
            }
            world.run.coverage.add(note, 1);
            world.log(|| What::Note(note));
        });
    }

    /// Ends the calling rank as `kill -9` would.
    ///
    /// # Panics
    ///
    /// Outside a run.
    pub fn crash() -> ! {
        World::with(World::kill).expect("only a simulated rank can crash");
        unwind()
    }

    /// Makes a fault strike the calling rank once it has taken `steps` more.
    pub fn arm(kind: FaultKind, steps: u64) {
        World::with(|world| {
            let (rank, process) = (world.rank(), world.process());
            let process = &mut world.processes[process];
            let step = process.steps.get_or_insert(0).saturating_add(steps);
            process.faults.push(Fault { rank, step, kind });
        });
    }

    /// From here on the calling rank's steps count, and its faults can strike.
    pub(super) fn count_steps() {
        World::with(|world| {
            let process = world.process();
            world.processes[process].steps.get_or_insert(0);
        });
    }

    /// In an exhaustive search, waits until every rank has got here.
    pub(super) fn pass_gate() {
        let is_blocked = alive(|world| {
            world.is_gated && world.kernel.block(world.me, Blocker::Gate, Instant::NEVER)
        });
        if is_blocked == Some(true) {
            proceed(|_| Some(Turn::Blocked));
        }
    }

    /// Starts a thread that knows nothing yet. `finish` gets its result, or the message of its
    /// panic, unless its process ends first.
    pub(super) fn spawn<T>(
        task: TaskId,
        run: impl FnOnce() -> T + Send + 'static,
        finish: impl FnOnce(Result<T, String>) + Send + 'static,
    ) {
        World::with(|world| {
            world.threads.push(Thread::default());
            world.words.add_task();
        });
        search::spawn(move || {
            let result = catch_unwind(AssertUnwindSafe(|| {
                proceed(|_| None);
                run()
            }));
            World::with(|world| world.set_unwinding(false));
            match result {
                Ok(value) => finish(Ok(value)),
                Err(panic) if panic.is::<Ended>() => {}
                Err(panic) => {
                    let message = crate::text_of(&*panic);
                    finish(Err(message.clone()));
                    World::with(|world| world.fail(Failure::Panic { rank: world.rank(), message }));
                }
            }
            World::with(|world| {
                let stamp = world.words.view(task).release(task);
                world.kernel.finish_task(task, stamp);
            });
        });
    }
}

fn unwind() -> ! {
    World::with(|world| world.set_unwinding(true));
    resume_unwind(Box::new(Ended))
}

/// Runs `call` if the calling task's process is alive.
#[inline]
fn alive<R>(call: impl FnOnce(&mut World) -> R) -> Option<R> {
    World::with(|world| world.is_alive().then(|| call(world)))?
}

/// Lets `decide` say whether others get a turn. A task whose process has ended, before or
/// meanwhile, unwinds from here, unless it already does.
#[inline]
fn proceed(decide: impl FnOnce(&mut World) -> Option<Turn>) {
    let next = World::with(|world| {
        let turn = if world.is_alive() { decide(world) } else { None };
        // Other ranks would take this one's panic for their own.
        let turn = turn.filter(|&turn| turn != Turn::Offered || !std::thread::panicking());
        world.pending_turn = turn.filter(|_| world.is_alive());
        let is_stalled = turn == Some(Turn::Blocked) && world.kernel.is_stalled(world.process());
        (world.pending_turn.is_some() || !world.is_alive()).then_some(is_stalled)
    });
    if let Some(Some(is_stalled)) = next {
        hand_over(is_stalled);
    }
}

fn hand_over(is_stalled: bool) {
    let must_switch = World::with(|world| {
        world.is_unwinding();
        world.pending_turn.is_some()
    });
    if must_switch == Some(true) {
        search::switch();
    }
    let must_unwind = World::with(|world| {
        if is_stalled {
            world.log(|| What::Resumed);
        }
        !world.is_alive() && !world.is_unwinding()
    });
    if must_unwind == Some(true) {
        unwind();
    }
}

/// Comes before an access to `region`. While no other task can reach it, that is no step.
#[inline]
fn approach(region: &Region) {
    proceed(|world| {
        let is_shared =
            region.run == world.kernel.run && !world.kernel.is_private(region, world.process());
        if is_shared { world.step() } else { None }
    });
}

impl World {
    /// The running task passes `site`, with the ordering that this gives.
    fn pass(&mut self, site: Site) -> Ordering {
        self.threads[self.me.0].last_site = Some(site);
        self.run.weakened_site_ran |= self.rules.weakened == Some(site);
        ordering_of(site, self.rules.weakened)
    }
}

impl Checker for Sim {
    type Stamp = Stamp;

    fn kernel<R>(call: impl FnOnce(&mut Kernel<Stamp>, TaskId) -> R) -> Option<R> {
        World::with(|world| call(&mut world.kernel, world.me))
    }

    fn step() {
        proceed(World::step);
    }

    fn suspend() {
        let blocker = World::with(|world| {
            world.pending_turn = Some(Turn::Blocked);
            world.kernel.blocker_of(world.me)
        });
        hand_over(false);
        if blocker == Some(Some(Blocker::Events)) {
            World::with(|world| world.log(|| What::Woke));
        }
    }

    fn start(task: TaskId, run: impl FnOnce() + Send + 'static) {
        let stamp = Self::stamp();
        Self::spawn(task, run, drop);
        World::with(|world| stamp.inspect(|stamp| world.words.view(task).acquire(stamp)));
    }

    fn relax() {
        proceed(|world| {
            world.kernel.now = world.kernel.now + world.noise.relax;
            world.tick();
            Some(Turn::Yielded)
        });
    }

    /// For the dead every deadline has passed, so that their destructors wait for nothing.
    fn now() -> Instant {
        proceed(World::tick);
        alive(|world| world.kernel.now).unwrap_or(Instant::NEVER)
    }

    fn stamp() -> Option<Stamp> {
        World::with(|world| world.words.view(world.me).release(world.me))
    }

    fn absorb(stamp: &Stamp) {
        World::with(|world| world.words.view(world.me).acquire(stamp));
    }

    fn load(region: &Region, at: usize, site: Site) -> u32 {
        within(region, |world| load(world, Spot::word(region, at), site)) as u32
    }

    fn cell(region: &Region, at: usize, access: CellAccess, site: Site) -> u64 {
        within(region, |world| {
            let (who, spot) = ((world.me, world.kernel.now), Spot::cell(region, at));
            let (old, has_changed) = match access {
                CellAccess::Load => return load(world, spot, site),
                CellAccess::Store(value) => {
                    let ordering = world.pass(site);
                    world.words.store(who, spot, ordering, value);
                    (0, true)
                }
                CellAccess::Update(width, update) => {
                    let ordering = world.pass(site);
                    let change = |old| update.apply(width, old);
                    let old = world.words.update(who, spot, ordering, change);
                    (old, change(old).is_some_and(|new| new != old))
                }
            };
            world.digest(old);
            world.kernel.advances += u64::from(has_changed);
            old
        })
    }

    fn store(region: &Region, at: usize, value: u32, site: Site) {
        approach(region);
        alive(|world| {
            if region.run != world.kernel.run {
                return;
            }
            if world.kernel.is_private(region, world.process()) {
                return region.bytes.set_word(at, value);
            }
            let ordering = world.pass(site);
            let who = (world.me, world.kernel.now);
            world.words.store(who, Spot::word(region, at), ordering, value.into());
            // Relaxed sites publish nothing, and a rank that naps in vain keeps passing one.
            if site.ordering() != Ordering::Relaxed {
                world.kernel.advances += 1;
                world.threads[world.me.0].wait = None;
            }
        });
    }

    fn fence(fence: Fence, site: Site) {
        Self::step();
        alive(|world| {
            let ordering = world.pass(site);
            if ordering != Ordering::Relaxed {
                world.words.fence(world.me, fence, ordering);
            }
        });
    }

    fn touch(region: &Region, range: Range<usize>, is_write: bool) -> bool {
        approach(region);
        let is_allowed = alive(|world| {
            if region.run != world.kernel.run {
                return false;
            }
            let (rank, step, after) =
                (world.rank(), world.run.steps, world.threads[world.me.0].last_site);
            let later =
                Touch { rank, is_write, after, step, offset: range.start, len: range.len() };
            world.digest((range.start as u64) << 32 | range.len() as u64);
            // A program may fill or read a loan a byte at a time, for as long as it likes.
            world.kernel.advances += u64::from(is_write || range.start == 0);
            let view = world.words.view(world.me);
            let recorded = world.shadow.record(region, range, view, (view.epoch(world.me), later));
            recorded.map_err(|earlier| world.fail(Failure::Race(Race { earlier, later }))).is_ok()
        });
        if is_allowed == Some(false) {
            proceed(|_| None);
        }
        is_allowed == Some(true)
    }

    fn has_heavy_fence(process: usize) -> bool {
        World::with(|world| world.noise.has_heavy_fence.get(process) == Some(&true)) == Some(true)
    }

    fn suffers(mishap: Mishap) -> bool {
        if let Mishap::Refusal(_) = mishap {
            Self::step();
        }
        let suffers = alive(|world| match mishap {
            Mishap::EarlyWake => world.noise.early_wake.comes_up(&mut world.rng),
            Mishap::Busy => world.noise.busy.comes_up(&mut world.rng),
            Mishap::NoCopy => world.noise.no_copy.comes_up(&mut world.rng),
            Mishap::Refusal(resource) => world.refuses(resource),
        });
        suffers == Some(true)
    }

    fn note(note: Note) {
        Self::note(note);
    }

    fn trace(passage: shmlink::platform::Passage) {
        World::with(|world| world.log_passage(passage));
    }
}

/// A step that accesses `region`. It gives 0 to a rank that is dead.
fn within(region: &Region, access: impl FnOnce(&mut World) -> u64) -> u64 {
    approach(region);
    alive(|world| (region.run == world.kernel.run).then(|| access(world))).flatten().unwrap_or(0)
}

fn load(world: &mut World, spot: Spot, site: Site) -> u64 {
    let ordering = world.pass(site);
    let World { words, rng, noise, kernel, me, .. } = world;
    let lag = |most: usize| {
        if noise.stale.comes_up(rng) { rng.random_range(1..=most as u32) as usize } else { 0 }
    };
    let value = words.load((*me, kernel.now), spot, ordering, lag);
    world.digest(value);
    value
}
