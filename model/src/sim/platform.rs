//! The simulator as a platform.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rand::RngExt;
use shmlink::Rank;
use shmlink::layout::Slot;
use shmlink::platform::{CellAccess, Instant, Note, Passage, Seam, Site, Wait, Width};

use super::atomics::{Attempt, Effect};
use super::case::program_rng;
use super::choice::Kind;
use super::noise::Chance;
use super::usage::{Role, Usage};
use super::view::Stamp;
use super::words::Spot;
use super::world::{Turn, World};
use super::{Failure, Race, Touch, What, coroutines};
use crate::kernel::{Blocker, HostId, Kernel, Region, TaskId};
use crate::on_shuttle::{USE_SHUTTLE, is_under_shuttle};
use crate::seam::{
    Checker, Elements, Fence, Mapping, Mishap, ModelHost, ModelThreads, Origin, Step, ordering_of,
};

/// The platform of a [`Simulation`](crate::Simulation).
///
/// Its functions are for a rank to call. Outside a run they do nothing, unless they say that they panic.
#[derive(Debug)]
pub enum Sim {}

/// A rank's handle on [`Sim`].
#[doc(hidden)]
pub type SimHost = ModelHost<Sim>;

// SAFETY: each region has bytes of its own, and a mapping reaches only its range of one region.
#[allow(unsafe_code)]
unsafe impl Seam for Sim {
    type Memory = Mapping<Self>;
    type Host = SimHost;
    type Threads = ModelThreads<Self>;
}

/// Unwinds the threads of a process that has ended.
struct Ended;

/// In an exhaustive search, waits until every rank has got here.
pub(super) fn pass_gate() {
    proceed(|world| {
        let is_blocked =
            world.is_gated && world.kernel.block(world.me, Blocker::Gate, Instant::NEVER);
        is_blocked.then_some(Turn::Blocked)
    });
}

/// The whole life of a task. `finish` gets its result, or the message of its panic, unless its
/// process ends first.
pub(super) fn live<T>(run: impl FnOnce() -> T, finish: impl FnOnce(Result<T, String>)) {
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
        let stamp = world.words.view(world.me).release(world.me);
        world.kernel.finish_task(world.me, stamp);
        world.unfinished -= 1;
        world.notice_end();
        if world.unfinished > 0 {
            world.pass_turn(Turn::Blocked);
        }
    });
}

pub(super) fn unwind() -> ! {
    World::with(|world| world.set_unwinding(true));
    resume_unwind(Box::new(Ended))
}

/// Runs `call` if the calling task's process is alive.
#[inline]
pub(super) fn alive<R>(call: impl FnOnce(&mut World) -> R) -> Option<R> {
    World::with(|world| world.is_alive().then(|| call(world)))?
}

/// Lets `decide` say whether others get a turn. A task whose process has ended, before or
/// meanwhile, unwinds from here, unless it already does.
#[inline]
fn proceed(decide: impl FnOnce(&mut World) -> Option<Turn>) {
    // To switch from one of shuttle's stacks to one of ours would abort the process.
    if is_under_shuttle() {
        return assert!(std::thread::panicking(), "shuttle runs a simulated rank; {USE_SHUTTLE}");
    }
    let next = World::with(|world| {
        let turn = if world.is_alive() { decide(world) } else { None };
        // Other ranks would take this one's panic for their own.
        let turn = turn.filter(|&turn| turn != Turn::Offered || !std::thread::panicking());
        let turn = turn.filter(|_| world.is_alive());
        let is_stalled = turn == Some(Turn::Blocked) && world.kernel.is_stalled(world.process());
        let must_switch = turn.is_some_and(|turn| world.leave(turn));
        (must_switch || is_stalled || !world.is_alive()).then_some((must_switch, is_stalled))
    });
    if let Some(Some((must_switch, is_stalled))) = next {
        hand_over(must_switch, is_stalled);
    }
}

fn hand_over(must_switch: bool, is_stalled: bool) {
    if must_switch {
        coroutines::switch();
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
    /// The running task offers its turn. Says whether another takes it.
    #[inline]
    fn leave(&mut self, turn: Turn) -> bool {
        if turn != Turn::Offered {
            // If the thread is panicking, this is the last chance to learn whose panic it is.
            self.is_unwinding();
        }
        self.pass_turn(turn)
    }

    /// Gives a peer of the endpoint on `host` its rank in the simulation. `false` if it has none yet.
    fn rename(&self, host: HostId, peer: Option<&mut Rank>) -> bool {
        peer.is_none_or(|peer| self.peers.rank_of(host, *peer).map(|rank| *peer = rank).is_some())
    }

    /// The running task passes `site`, with the ordering that this gives.
    fn pass(&mut self, site: Site) -> Ordering {
        self.threads[self.me.0].last_site = Some(site);
        self.run.weakened_site_ran |= self.rules.weakened == Some(site);
        ordering_of(site, self.rules.weakened)
    }

    /// The ordering with which the running task now does something.
    fn ordering(&mut self, origin: Origin, role: Role) -> Ordering {
        let order = match origin {
            Origin::Site(site) => return self.pass(site),
            Origin::Program(order) => order,
        };
        let ordering = if role == Role::FailedUpdate { order.on_failure } else { order.ordering };
        let usage = Usage { location: order.location, role, ordering };
        if ordering != Ordering::Relaxed && !self.run.notes.usages.contains(&usage) {
            self.run.notes.usages.push(usage);
        }
        let replaced = self.rules.replaced.iter().find(|(other, _)| *other == usage);
        replaced.map_or(ordering, |&(_, weaker)| weaker)
    }

    #[inline]
    fn load(&mut self, spot: Spot, ordering: Ordering) -> u64 {
        let Self { words, chooser, noise, kernel, me, .. } = self;
        let value = words.load((*me, kernel.now), spot, ordering, |most| {
            chooser.decide(*me, Kind::Stale, |rng| noise.lag(most, rng)).min(most as u64) as usize
        });
        self.digest(value);
        value
    }

    fn count_lines(&mut self, region: &Region, bytes: Range<usize>) {
        if !self.lines.is_empty()
            && let Some(lines) = self.lines.get_mut(&self.rank())
        {
            let touched = bytes.start / Slot::LEN..bytes.end.div_ceil(Slot::LEN);
            lines.extend(touched.map(|line| (region.id, line)));
        }
    }

    fn fails_spuriously(&mut self) -> bool {
        let Self { chooser, picker, me, .. } = self;
        let by_chance = |rng: &mut _| Chance::SPURIOUS_FAILURE.comes_up(rng).into();
        let draw = |rng: &mut _| picker.deviation(1).unwrap_or_else(|| by_chance(rng));
        chooser.decide(*me, Kind::Mishap, draw) > 0
    }

    /// Accesses one of shmlink's own cells.
    fn at_site(&mut self, spot: Spot, width: Width, access: CellAccess, site: Site) -> Effect {
        let (who, ordering) = ((self.me, self.kernel.now), self.pass(site));
        let change = |old| access.apply(width, old);
        let read = match access {
            CellAccess::Load => Some(self.load(spot, ordering)),
            CellAccess::Store(value) => {
                self.words.store(who, spot, ordering, value);
                None
            }
            _ => Some(self.words.update(who, spot, ordering, change))
                .inspect(|&old| self.digest(old)),
        };
        Effect { read, written: change(read.unwrap_or(0)), is_stale: false }
    }

    /// Accesses one of the program's atomics.
    fn at_atomic(
        &mut self,
        key: (usize, usize),
        width: Width,
        access: CellAccess,
        origin: Origin,
    ) -> Effect {
        let roles = match access {
            CellAccess::Load => [Role::Load; 2],
            CellAccess::Store(_) => [Role::Store; 2],
            _ => [Role::Update, Role::FailedUpdate],
        };
        let orderings = roles.map(|role| self.ordering(origin, role)).into();
        let Self { words, chooser, picker, noise, kernel, me, .. } = self;
        let attempt = Attempt { task: *me, now: kernel.now, key, width, access, orderings };
        let effect = words.access(attempt, |most| {
            let draw = |rng: &mut _| picker.deviation(most).unwrap_or_else(|| noise.lag(most, rng));
            chooser.decide(*me, Kind::Stale, draw).min(most as u64) as usize
        });
        effect.read.into_iter().for_each(|value| self.digest(value));
        effect
    }

    #[inline]
    fn log_step(&mut self, step: impl FnOnce() -> Step) {
        if self.rules.records_steps {
            self.log(|| What::Step(step()));
        }
    }

    fn log_atomic(&mut self, origin: Origin, values: (Option<u64>, Option<u64>), is_stale: bool) {
        if let Origin::Program(order) = origin {
            let (ordering, location) = (order.ordering, order.location);
            self.log_once(What::Atomic { ordering, values, is_stale, location });
        }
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
        let left =
            World::with(|world| (world.kernel.blocker_of(world.me), world.leave(Turn::Blocked)));
        let Some((blocker, must_switch)) = left else { return };
        hand_over(must_switch, false);
        World::with(|world| {
            let is_sleep = matches!(blocker, Some(Blocker::Events(_) | Blocker::Unpark));
            if is_sleep && world.kernel.has_timed_out(world.me) {
                world.progress.restless_steps = 0;
            }
            if let Some(Blocker::Events(_)) = blocker {
                world.log(|| What::Woke);
            }
        });
    }

    fn start(task: TaskId, run: impl FnOnce() + Send + 'static) {
        World::with(|world| {
            world.add_thread(Some(Box::new(move || live(run, drop))));
            let stamp = world.words.view(world.me).release(world.me);
            world.words.view(task).acquire(&stamp);
        });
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
        within(region, |world| {
            let ordering = world.pass(site);
            let value = world.load(Spot::word(region, at), ordering);
            world.count_lines(region, at..at + 4);
            world.log_step(|| Step::Load(site, value as u32));
            value
        }) as u32
    }

    fn cell(region: &Region, at: usize, width: Width, access: CellAccess, origin: Origin) -> u64 {
        within(region, |world| {
            let Effect { read: old, written: new, is_stale } = match origin {
                Origin::Site(site) => world.at_site(Spot::cell(region, at), width, access, site),
                Origin::Program(_) => world.at_atomic((region.id, at), width, access, origin),
            };
            world.kernel.advances += u64::from(new.is_some() && new != old);
            world.log_atomic(origin, (old, new), is_stale);
            old.unwrap_or(0)
        })
    }

    fn store(region: &Region, at: usize, value: u32, site: Site) {
        approach(region);
        alive(|world| {
            if region.run != world.kernel.run {
                return;
            }
            world.count_lines(region, at..at + 4);
            world.log_writing(&value.to_le_bytes());
            if world.kernel.is_private(region, world.process()) {
                return region.bytes.set_word(at, value);
            }
            let ordering = world.pass(site);
            let who = (world.me, world.kernel.now);
            world.words.store(who, Spot::word(region, at), ordering, value.into());
            world.log_step(|| Step::Store(site, value));
            if site == Site::SlotPublish {
                let words = (at..at + Slot::LEN).step_by(4).map(|at| region.bytes.word(at));
                world.log_step(|| Step::Entry(words.flat_map(u32::to_ne_bytes).collect()));
            }
            // Relaxed sites publish nothing, and a rank that naps in vain keeps passing one.
            if site.ordering() != Ordering::Relaxed {
                world.kernel.advances += 1;
                world.threads[world.me.0].wait = None;
            }
        });
    }

    fn fence(fence: Fence, origin: Origin) {
        Self::step();
        alive(|world| {
            let ordering = world.ordering(origin, Role::Fence);
            world.log_atomic(origin, (None, None), false);
            if let Origin::Site(site) = origin {
                world.log_step(|| Step::Fence(site, fence));
            }
            if ordering != Ordering::Relaxed {
                world.words.fence(world.me, fence, ordering);
            }
        });
    }

    fn touch(region: &Region, range: Range<usize>, is_write: bool, of: Option<Elements>) -> bool {
        approach(region);
        let is_allowed = alive(|world| {
            if region.run != world.kernel.run {
                return false;
            }
            let (rank, step, after) =
                (world.rank(), world.run.steps, world.threads[world.me.0].last_site);
            world.count_lines(region, range.clone());
            let (offset, location) = (range.start, of.map(|elements| elements.location));
            let later = Touch { rank, is_write, after, location, step, offset, len: range.len() };
            if let Some(location) = location {
                world.log_once(What::Payload { is_write, offset, location });
            }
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
        World::with(|world| {
            let rank = world.processes.get(process).map(|process| process.rank);
            rank.is_some_and(|rank| world.noise.has_heavy_fence[rank.0 as usize])
        }) == Some(true)
    }

    fn suffers(mishap: Mishap) -> bool {
        if let Mishap::Refusal(_) = mishap {
            Self::step();
        }
        let suffers = alive(|world| {
            let chance = match mishap {
                Mishap::EarlyWake => world.noise.early_wake,
                Mishap::Busy => world.noise.busy,
                Mishap::NoCopy => world.noise.no_copy,
                Mishap::SpuriousFailure => return world.fails_spuriously(),
                Mishap::Refusal(resource) => return world.refuses(resource),
            };
            world.chooser.decide(world.me, Kind::Mishap, |rng| chance.comes_up(rng).into()) > 0
        });
        suffers == Some(true)
    }

    fn offer_turn() {
        Self::step();
    }

    fn random() -> Option<u64> {
        World::with(|world| {
            let (seed, process) = (world.run.seed, world.own());
            let new = || Box::new(program_rng(seed, process.rank, process.restarts));
            process.rng.get_or_insert_with(new).random()
        })
    }

    /// A peer that has yet to answer a `connect` has no name, so a note on it is only counted.
    fn note(host: HostId, mut note: Note) {
        alive(|world| {
            if world.rename(host, note.peer_mut()) {
                return world.note(note);
            }
            world.run.coverage.add(note, 1);
            world.threads[world.me.0].wait = None;
        });
    }

    fn trace(host: HostId, passage: Passage) {
        World::with(|world| world.log_passage(host, passage));
    }

    fn trace_link(host: HostId, peer: Rank, end: usize) {
        alive(|world| {
            let rank = world.processes[world.kernel.peer(end)].rank;
            world.peers.add_link(host, peer, rank, end);
        });
    }

    fn trace_wait(host: HostId, mut wait: Wait) -> Option<Arc<()>> {
        alive(|world| {
            let (is_named, token) = (world.rename(host, wait.peer_mut()), Arc::new(()));
            let calls = &mut world.threads[world.me.0].calls;
            calls.retain(|(_, token)| token.strong_count() > 0);
            calls.push((is_named.then_some(wait), Arc::downgrade(&token)));
            token
        })
    }

    fn trace_lock(location: &'static Location<'static>) {
        World::with(|world| world.threads[world.me.0].locks_at = Some(location));
    }

    fn wrote(bytes: &[u8]) {
        alive(|world| world.log_writing(bytes));
    }

    fn witness(step: impl FnOnce() -> Step) {
        World::with(|world| world.log_step(step));
    }
}

/// A step that accesses `region`. It gives 0 to a rank that is dead.
fn within(region: &Region, access: impl FnOnce(&mut World) -> u64) -> u64 {
    approach(region);
    alive(|world| (region.run == world.kernel.run).then(|| access(world))).flatten().unwrap_or(0)
}
