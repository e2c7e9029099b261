//! What every model takes and gives, and the two checkers that run it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use shmlink::config::Settings;
use shmlink::platform::Site;
use shmlink::route::Wiring;
use shmlink::{Endpoint, Platform, Rank};
use shmlink_model::shuttle::scheduler::{PctScheduler, RandomScheduler};
use shmlink_model::shuttle::sync::Barrier;
use shmlink_model::shuttle::{Config, Runner};
use shmlink_model::{Loom, LoomHost, Model, Shuttle, ShuttleHost};

use crate::support::seeds;

/// For each of shuttle's two schedulers.
const SCHEDULES: u64 = 40;

/// The number of executions, or the message of the first that failed.
pub type Explored = Result<u64, String>;

/// What a model is told by whoever runs it.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub preemptions: usize,
    pub weakened: Option<Site>,
    pub has_heavy_fences: bool,
}

impl Bounds {
    /// The ranks have light fences. Full ones, on every send, would hide a missing ordering.
    pub fn new(preemptions: usize) -> Self {
        Self { preemptions, weakened: None, has_heavy_fences: true }
    }
}

/// A platform that explores models.
pub trait Checked: Platform {
    /// How many peers or threads a model has where it needs several.
    const CROWD: u32;
    /// How often a model repeats its messages.
    const LAPS: usize;

    /// Each rank runs `prepare`. When all have, each runs `body`.
    fn explore<T>(
        bounds: Bounds,
        ranks: u32,
        prepare: impl Fn(Rank, Self::Host) -> T + Send + Sync + 'static,
        body: impl Fn(Rank, T) + Send + Sync + 'static,
    ) -> Explored;

    /// Joins the job as a rank, of so many.
    fn join(host: Self::Host, seat: (Rank, u32), settings: &Settings) -> Endpoint<Self>;

    /// Drops `value` with no effect on any rank, since a farewell would hide a lost wake-up.
    fn abandon<T>(value: T);

    fn crash();
}

/// The lengths of a stream's messages, as often as the checker can take them, with their indices.
pub fn laps<P: Checked>(lens: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    lens.repeat(P::LAPS).into_iter().enumerate()
}

impl Checked for Loom {
    const CROWD: u32 = 2;
    const LAPS: usize = 1;

    fn explore<T>(
        Bounds { preemptions, weakened, has_heavy_fences }: Bounds,
        ranks: u32,
        prepare: impl Fn(Rank, LoomHost) -> T + Send + Sync + 'static,
        body: impl Fn(Rank, T) + Send + Sync + 'static,
    ) -> Explored {
        let model = Model::new(ranks).preemptions(preemptions).heavy_fences(has_heavy_fences);
        weakened.map_or(model, |site| model.weaken(site)).explore(prepare, body)
    }

    fn join(host: LoomHost, seat: (Rank, u32), settings: &Settings) -> Endpoint<Self> {
        Self::join_on(host, seat, settings, Wiring::default()).unwrap()
    }

    fn abandon<T>(value: T) {
        Self::abandon(value);
    }

    fn crash() {
        Self::crash();
    }
}

thread_local! {
    /// The rare paths that the models' bodies have taken under shuttle.
    pub static PATHS: RefCell<BTreeSet<String>> = RefCell::default();
}

impl Checked for Shuttle {
    const CROWD: u32 = 8;
    const LAPS: usize = 5;

    /// A failure panics, after shuttle has printed its schedule.
    fn explore<T>(
        bounds: Bounds,
        ranks: u32,
        prepare: impl Fn(Rank, ShuttleHost) -> T + Send + Sync + 'static,
        body: impl Fn(Rank, T) + Send + Sync + 'static,
    ) -> Explored {
        let program = Arc::new(move |rank, host, gate: &Barrier| {
            let prepared = prepare(rank, host);
            gate.wait();
            Self::observe(|note| _ = PATHS.with_borrow_mut(|paths| paths.insert(note.name())));
            body(rank, prepared);
        });
        Ok(schedule(bounds, ranks, program))
    }

    fn join(host: ShuttleHost, seat: (Rank, u32), settings: &Settings) -> Endpoint<Self> {
        Self::join_on(host, seat, settings, Wiring::default()).unwrap()
    }

    fn abandon<T>(value: T) {
        Self::abandon(value);
    }

    fn crash() {
        Self::crash();
    }
}

type Program = Arc<dyn Fn(Rank, ShuttleHost, &Barrier) + Send + Sync>;

fn schedule(bounds: Bounds, ranks: u32, program: Program) -> u64 {
    let test = move || {
        let (program, gate) = (Arc::clone(&program), Barrier::new(ranks as usize));
        Shuttle::hosts(ranks, move |rank, host| program(rank, host, &gate));
    };
    let count = seeds(SCHEDULES).end as usize;
    let random = RandomScheduler::new_from_seed(0, count);
    let pct = PctScheduler::new_from_seed(0, bounds.preemptions + 3, count);
    let by_chance = Runner::new(random, Config::new()).run(test.clone());
    (by_chance + Runner::new(pct, Config::new()).run(test)) as u64
}
