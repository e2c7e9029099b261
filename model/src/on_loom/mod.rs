//! The platform on which loom tries every interleaving of a small model.

mod interleavings;
mod lines;
mod model;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use loom::sync::Mutex;
use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
use loom::thread::Thread;
use rustc_hash::FxHashMap;
use shmlink::config::Settings;
use shmlink::job::Start;
use shmlink::link::Roll;
use shmlink::platform::{CellAccess, Instant, Platform, Seam, Site, Width};
use shmlink::route::Wiring;
use shmlink::{Config, Endpoint, Error, Rank};

use crate::kernel::{Kernel, Region, TaskId};
use crate::seam::{
    Checker, Elements, Fence, Mapping, Mishap, ModelHost, ModelThreads, Origin, ordering_of,
};
use crate::sim::{Sim, is_simulating};
pub use interleavings::Interleavings;
use lines::{Line, Visit};
pub use model::Model;

/// shmlink's own payload is tracked by the line. Two parties that shared one would raise a false alarm.
const LINE_BYTES: usize = 64;
/// loom has five threads, of which the first only starts the others.
const MAX_TASKS: usize = 4;
const MAX_WORDS: usize = 48;
const MAX_CELLS: usize = 8;
const MAX_LINES: usize = 96;
const STACK_BYTES: usize = 256 << 10;
/// Longer than any spin, so that a wait spins once and then sleeps.
const RELAX_TIME: Duration = Duration::from_micros(500);

/// Why loom's search ends at something that it has no exact model of.
const BEYOND_LOOM: &str = "the program does what loom cannot judge";

/// The platform of [`Interleavings`].
#[derive(Debug)]
pub enum Loom {}

/// A rank's handle on [`Loom`].
#[doc(hidden)]
pub type LoomHost = ModelHost<Loom>;

impl Platform for Loom {
    fn provide<T>(
        place: (&str, Rank, u32),
        config: &Config,
        join: impl FnOnce(Start<'_, LoomHost>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        LoomHost::provide(None, place, config, join)
    }
}

// SAFETY: each region has bytes of its own, and a mapping reaches only its range of one region.
#[allow(unsafe_code)]
unsafe impl Seam for Loom {
    type Memory = Mapping<Self>;
    type Host = LoomHost;
    type Threads = ModelThreads<Self>;
}

/// Passes what one thread has seen to the next thread that passes through it.
#[derive(Clone, Default)]
pub struct Turnstile(Rc<Mutex<()>>);

impl Turnstile {
    fn pass(&self) {
        drop(self.0.lock());
    }
}

/// loom objects that are made before the threads, and given a place on first use. loom counts
/// making one as a write, so one made later would race with its other users.
struct Stock<T> {
    spare: Vec<Rc<T>>,
    placed: FxHashMap<(usize, usize), Rc<T>>,
}

impl<T: Default> Stock<T> {
    fn new(len: usize) -> Self {
        Self { spare: (0..len).map(|_| Rc::default()).collect(), placed: FxHashMap::default() }
    }

    fn at(&mut self, region: &Region, at: usize) -> Rc<T> {
        let take = || {
            self.spare.pop().expect("the model touches too many places in shared memory for loom")
        };
        Rc::clone(self.placed.entry((region.id, at)).or_insert_with(take))
    }
}

/// One execution of a model.
struct World {
    weakened: Option<Site>,
    has_heavy_fences: bool,
    kernel: Kernel<Turnstile>,
    /// Every system call changes it, so that loom tries them in every order. It orders no memory.
    syscalls: Rc<AtomicU32>,
    words: Stock<AtomicU32>,
    cells: Stock<AtomicU64>,
    lines: Stock<Line>,
    /// The access that loom is checking. It is left here if it races.
    visiting: Option<(Rc<Line>, Visit)>,
    /// One for each task, started or not. Its light fences pass through its own, and a heavy one
    /// through them all.
    light_fences: Vec<Turnstile>,
    suspended: Vec<(TaskId, Thread)>,
}

thread_local!(static WORLD: RefCell<Option<World>> = const { RefCell::new(None) });
loom::thread_local!(static TASK: Cell<TaskId> = Cell::new(TaskId(0)));

/// It is apart from its generic callers, so that loom's look-up is optimised even where those are not.
#[inline(never)]
fn current_task() -> TaskId {
    TASK.with(Cell::get)
}

impl World {
    /// The program may touch so many `places` of its own.
    fn new(ranks: usize, places: usize, weakened: Option<Site>, has_heavy_fences: bool) -> Self {
        Self {
            kernel: Kernel::new(ranks),
            syscalls: Rc::default(),
            words: Stock::new(MAX_WORDS),
            cells: Stock::new(MAX_CELLS + places),
            lines: Stock::new(MAX_LINES + places),
            visiting: None,
            light_fences: (0..MAX_TASKS).map(|_| Turnstile::default()).collect(),
            suspended: Vec::new(),
            weakened,
            has_heavy_fences,
        }
    }

    /// `call` must not let loom switch threads. A failed execution is left alone, because loom
    /// aborts if a destructor touches it.
    fn with<R>(call: impl FnOnce(&mut Self, TaskId) -> R) -> Option<R> {
        if std::thread::panicking() {
            return None;
        }
        WORLD.with_borrow_mut(|world| Some(call(world.as_mut()?, current_task())))
    }

    /// Like [`with`](Self::with), if the caller's process is alive.
    fn alive<R>(call: impl FnOnce(&mut Self, TaskId) -> R) -> Option<R> {
        Self::with(|world, me| {
            world.kernel.is_alive(world.kernel.process_of(me)).then(|| call(world, me))
        })?
    }

    /// The ordering, and that of an update that stores nothing.
    fn orderings(&self, origin: Origin) -> (Ordering, Ordering) {
        match origin {
            Origin::Site(site) => (ordering_of(site, self.weakened), Ordering::Relaxed),
            Origin::Program(order) => (order.ordering, order.on_failure),
        }
    }

    fn resume_ready(&mut self) {
        let ready = self.suspended.extract_if(.., |(task, _)| self.kernel.is_ready(*task));
        ready.for_each(|(_, thread)| thread.unpark());
    }

    /// The caller is about to stop running. Time passes only if no other task can run.
    fn hand_over(&mut self, will_wait: bool) {
        let is_stuck = !self.kernel.idle() && (will_wait || !self.suspended.is_empty());
        assert!(!is_stuck, "deadlock: every thread waits, and nothing will wake it");
        self.resume_ready();
    }
}

impl Loom {
    /// Joins the job of a [`Model`]. It is not generic, so that models share this crate's optimised engine.
    #[doc(hidden)]
    pub fn join_on(
        host: LoomHost,
        (rank, size): (Rank, u32),
        settings: &Settings,
        wiring: Wiring,
    ) -> Result<Endpoint<Self>, Error> {
        Endpoint::join_on(host, Roll::local("model", rank, size, settings)?, settings, wiring)
    }

    /// Ends the calling rank as `kill -9` would. Whatever it still does has no effect.
    #[doc(hidden)]
    pub fn crash() {
        let Some(stamp) = Self::stamp() else { return };
        Self::step();
        Self::kernel(|kernel, me| kernel.end_process(kernel.process_of(me), &[stamp]));
    }

    /// Drops `value` with no effect on any rank. An endpoint that said farewell, or hung up, would
    /// end a sleep that nothing else does, and so hide a lost wake-up.
    #[doc(hidden)]
    pub fn abandon<T>(value: T) {
        let world = WORLD.take();
        drop(value);
        WORLD.set(world);
    }

    fn word(region: &Region, at: usize, site: Site) -> Option<(Rc<AtomicU32>, Ordering)> {
        World::alive(|world, _| (world.words.at(region, at), ordering_of(site, world.weakened)))
    }
}

/// Ends loom's search, without the noise of a panic, so that the simulator can take over.
fn leave_loom() {
    if World::with(|_, _| ()).is_some() {
        std::panic::resume_unwind(Box::new(BEYOND_LOOM));
    }
}

/// loom takes a `SeqCst` access for one that only acquires and releases, and lets any two `SeqCst`
/// fences synchronise. So it would find bugs that are none, and miss races.
fn leave_if_sequential(origin: Origin) {
    if let Origin::Program(order) = origin
        && [order.ordering, order.on_failure].contains(&Ordering::SeqCst)
    {
        leave_loom();
    }
}

/// When [`Interleavings`] has the simulator search, a region's calls go there.
impl Checker for Loom {
    type Stamp = Turnstile;

    fn kernel<R>(call: impl FnOnce(&mut Kernel<Turnstile>, TaskId) -> R) -> Option<R> {
        World::with(|world, me| {
            let result = call(&mut world.kernel, me);
            world.resume_ready();
            result
        })
    }

    fn step() {
        if let Some(syscalls) = World::alive(|world, _| Rc::clone(&world.syscalls)) {
            syscalls.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn suspend() {
        let must_park = World::with(|world, me| {
            world.hand_over(true);
            // loom would lose the unpark of a thread that had yielded, if it were its own.
            let must_park = !world.kernel.is_ready(me);
            world.suspended.extend(must_park.then(|| (me, loom::thread::current())));
            must_park
        });
        if must_park == Some(true) {
            loom::thread::park();
        }
    }

    fn start(task: TaskId, run: impl FnOnce() + Send + 'static) {
        let thread = loom::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            TASK.with(|me| me.set(task));
            run();
            let Some(stamp) = Self::stamp() else { return };
            Self::step();
            World::with(|world, _| {
                world.kernel.finish_task(task, stamp);
                world.hand_over(false);
            });
        });
        thread.expect("loom reports no errors here");
    }

    fn relax() {
        if is_simulating() {
            return Sim::relax();
        }
        if World::alive(|world, _| world.kernel.now = world.kernel.now + RELAX_TIME).is_some() {
            World::with(|world, _| world.resume_ready());
            loom::thread::yield_now();
        }
    }

    fn now() -> Instant {
        World::alive(|world, _| world.kernel.now).unwrap_or(Instant::NEVER)
    }

    fn stamp() -> Option<Turnstile> {
        World::with(|_, _| Turnstile::default()).inspect(Turnstile::pass)
    }

    fn absorb(stamp: &Turnstile) {
        stamp.pass();
    }

    fn load(region: &Region, at: usize, site: Site) -> u32 {
        Self::word(region, at, site).map_or(0, |(word, ordering)| word.load(ordering))
    }

    fn store(region: &Region, at: usize, value: u32, site: Site) {
        if let Some((word, ordering)) = Self::word(region, at, site) {
            word.store(value, ordering);
        }
    }

    fn cell(region: &Region, at: usize, width: Width, access: CellAccess, origin: Origin) -> u64 {
        if is_simulating() {
            return Sim::cell(region, at, width, access, origin);
        }
        leave_if_sequential(origin);
        let found = World::alive(|world, _| (world.cells.at(region, at), world.orderings(origin)));
        let Some((cell, (ordering, on_failure))) = found else { return 0 };
        match access {
            CellAccess::Load => cell.load(ordering),
            CellAccess::Store(value) => {
                cell.store(value, ordering);
                0
            }
            _ => {
                let old = cell.fetch_update(ordering, on_failure, |old| access.apply(width, old));
                old.unwrap_or_else(|old| old)
            }
        }
    }

    fn fence(kind: Fence, origin: Origin) {
        if is_simulating() {
            return Sim::fence(kind, origin);
        }
        leave_if_sequential(origin);
        let Some((ordering, _)) = World::with(|world, _| world.orderings(origin)) else { return };
        let turnstiles = World::alive(|world, me| match kind {
            _ if ordering == Ordering::Relaxed => None,
            Fence::Light => Some(world.light_fences[me.0..=me.0].to_vec()),
            Fence::Full => Some(Vec::new()),
            Fence::Heavy => Some(world.light_fences.clone()),
        });
        let Some(turnstiles) = turnstiles.flatten() else { return };
        if kind != Fence::Light {
            fence(ordering);
        }
        turnstiles.iter().for_each(Turnstile::pass);
    }

    fn touch(region: &Region, range: Range<usize>, is_write: bool, of: Option<Elements>) -> bool {
        if is_simulating() {
            return Sim::touch(region, range, is_write, of);
        }
        let unit = of.map_or(LINE_BYTES, |elements| elements.len_bytes);
        let check = |world: &mut World, task| {
            let (rank, location) = (world.kernel.process_of(task), of.map(|it| it.location));
            let visit = Visit { task, rank, is_write, location };
            for index in range.start / unit..range.end.div_ceil(unit) {
                let line = world.lines.at(region, index * unit);
                world.visiting.insert((line, visit)).0.visit(visit);
                world.visiting = None;
            }
            region.run == world.kernel.run
        };
        World::alive(check) == Some(true)
    }

    /// loom cannot choose whether a call fails.
    fn suffers(mishap: Mishap) -> bool {
        (mishap == Mishap::SpuriousFailure).then(leave_loom);
        is_simulating() && Sim::suffers(mishap)
    }

    fn has_heavy_fence(_process: usize) -> bool {
        World::with(|world, _| world.has_heavy_fences) == Some(true)
    }
}
