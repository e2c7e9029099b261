//! What a seed draws before its job starts.
//!
//! Each thread goes through the lines in their order, and plays those that name it. A call waits
//! without a time-out only for the other party to its line. So the first line that is not finished
//! can always finish, and no correct transport deadlocks on a script.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shmlink::{Rank, Tag};
use shmlink_model::{FaultKind, Resource};

/// Under the settings below, these lengths take one slot, several slots or one fragment, several
/// fragments, and a single copy. The last are also more than a small `max_unmatched` has room for.
pub const LENGTHS: [Range<usize>; 4] = [0..49, 49..257, 600..1000, 1024..3000];
pub const TAGS: u32 = 2;
/// Longer than any time that is a setting's default, other than for start-up.
const AGES: Duration = Duration::from_secs(20);

/// How the ranks reach each other. On each route they also send to themselves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// Bare shared memory. The simulator forbids the copy under some seeds.
    SingleCopy,
    /// Bare shared memory, with `single_copy` off.
    Fragments,
    Reliable,
    /// Some ranks may share a machine.
    Network,
}

/// Whose rules the endpoints follow. Under MPI's, a job makes only the calls that MPI has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rules {
    Rust,
    Mpi,
}

impl Rules {
    /// The front ends to draw from.
    pub fn fronts(self) -> &'static [FrontKind] {
        match self {
            Self::Rust => {
                &[FrontKind::Plain, FrontKind::Plain, FrontKind::Threads, FrontKind::Tasks]
            }
            Self::Mpi => &[FrontKind::Plain, FrontKind::Threads],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FrontKind {
    Plain,
    Threads,
    Tasks,
}

/// One of a rank's threads or tasks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Actor {
    pub rank: Rank,
    pub thread: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sending {
    Blocking,
    Synchronous,
    Lent,
    /// An `isend`, and a wait for it.
    Waited,
    /// An `isend` or an `issend`, whose request is kept for later.
    Started {
        is_synchronous: bool,
    },
    /// An `isend` whose request is dropped.
    Dropped,
    /// Like `Started`, and cancelled later.
    Cancelled {
        is_synchronous: bool,
    },
    Impatient,
    InFailingScope,
}

impl Sending {
    /// Whether the message comes, unless one end dies.
    pub fn is_certain(self) -> bool {
        !matches!(self, Self::Cancelled { .. } | Self::Impatient | Self::InFailingScope)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub from: Actor,
    pub to: Actor,
    pub tag: Tag,
    /// No other message to that rank has this length, so a status tells which message it is of.
    pub len: usize,
    pub sending: Sending,
    /// Whether `to` stays at this line until the message has been received.
    pub is_awaited: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Line {
    Transfer(Transfer),
    /// A receive or a probe that does not wait for long, and may stay posted.
    Receive(Actor),
    /// Tests, cancels or drops one of the rank's requests.
    Settle(Actor),
    Sleep(Actor, Duration),
    /// It strikes after so many more steps of that rank.
    Fault(Actor, FaultKind, u64),
}

pub struct Script {
    pub seed: u64,
    pub route: Route,
    pub rules: Rules,
    pub machines: u32,
    pub settings: String,
    /// Each rank's front end.
    pub fronts: Vec<FrontKind>,
    pub victim: Option<Rank>,
    pub lines: Vec<Line>,
    /// Whether a receiver has room for all that is sent to it.
    is_roomy: bool,
}

impl Script {
    pub fn draw(route: Route, rules: Rules, seed: u64) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream((rules as u64) << 32 | route as u64);
        let ranks = *[2, 3, 3, 4].choose(rng).unwrap();
        let is_roomy = rng.random_ratio(2, 3);
        let mut script = Self {
            seed,
            route,
            rules,
            machines: if route == Route::Network { rng.random_range(2..=ranks) } else { 1 },
            settings: settings(route, is_roomy, rng),
            fronts: (0..ranks).map(|_| *rules.fronts().choose(rng).unwrap()).collect(),
            victim: rng.random_ratio(1, 3).then(|| Rank(rng.random_range(1..ranks))),
            lines: Vec::new(),
            is_roomy,
        };
        let mut lengths = BTreeSet::new();
        for _ in 0..rng.random_range(10..50u8) {
            script.add_line(&mut lengths, rng);
        }
        if let Some(rank) = script.victim {
            let kill = Line::Fault(script.actor_of(rank, rng), FaultKind::Kill, steps(rng));
            script.lines.insert(rng.random_range(0..script.lines.len() as u32) as usize, kill);
        }
        script
    }

    pub fn ranks(&self) -> u32 {
        self.fronts.len() as u32
    }

    pub fn threads_of(&self, rank: Rank) -> u32 {
        if self.fronts[rank.0 as usize] == FrontKind::Plain { 1 } else { 2 }
    }

    /// Whether a send that has succeeded outlives its sender, with no flush.
    pub fn is_durable(&self) -> bool {
        matches!(self.route, Route::SingleCopy | Route::Fragments)
    }

    fn actor_of(&self, rank: Rank, rng: &mut ChaCha8Rng) -> Actor {
        Actor { rank, thread: rng.random_range(0..self.threads_of(rank)) }
    }

    fn add_line(&mut self, lengths: &mut BTreeSet<(Rank, usize)>, rng: &mut ChaCha8Rng) {
        let anyone = self.actor_of(Rank(rng.random_range(0..self.ranks())), rng);
        // Most messages go to rank 0, so that its receives have several to choose from.
        let is_any = rng.random_ratio(1, 4);
        let receiver = Rank(if is_any { rng.random_range(0..self.ranks()) } else { 0 });
        let receiver = self.actor_of(receiver, rng);
        let line = match rng.random_range(0..16u8) {
            0..4 => Line::Receive(receiver),
            4 => Line::Settle(receiver),
            5 => Line::Settle(anyone),
            6 => Line::Sleep(anyone, pause(rng)),
            7 if rng.random_ratio(1, 4) => {
                Line::Fault(anyone, FaultKind::Refuse(Resource::Copy), 0)
            }
            7 => Line::Sleep(receiver, pause(rng)),
            _ => {
                if rng.random_ratio(1, 3) {
                    let time = if rng.random_ratio(1, 30) { AGES } else { 4 * pause(rng) };
                    let stalled = if rng.random_ratio(1, 4) { receiver } else { anyone };
                    self.lines.push(Line::Fault(stalled, FaultKind::Stall(time), steps(rng)));
                }
                let mut drawn = std::iter::repeat_with(|| length(rng));
                let len = drawn.find(|&len| lengths.insert((receiver.rank, len))).unwrap();
                Line::Transfer(self.transfer(anyone, receiver, len, rng))
            }
        };
        self.lines.push(line);
    }

    fn transfer(&self, from: Actor, to: Actor, len: usize, rng: &mut ChaCha8Rng) -> Transfer {
        use Sending::*;
        let is_synchronous = rng.random_ratio(1, 3);
        let (started, cancelled) = (Started { is_synchronous }, Cancelled { is_synchronous });
        let waiting = [Blocking, Blocking, Blocking, Synchronous, Lent, Waited];
        let others = [started, started, Dropped, cancelled, Impatient, InFailingScope];
        let is_waiting = rng.random();
        let sending = match *if is_waiting { waiting } else { others }.choose(rng).unwrap() {
            Lent if self.rules == Rules::Mpi => Waited,
            Impatient | InFailingScope if self.rules == Rules::Mpi => cancelled,
            // A later loan of another thread could take the only place that the receiver has.
            Lent if !self.is_roomy => Blocking,
            InFailingScope if self.fronts[from.rank.0 as usize] != FrontKind::Plain => Impatient,
            sending => sending,
        };
        let needs_receive = is_waiting && (sending == Synchronous || !self.is_roomy);
        let sending = if needs_receive && from == to { started } else { sending };
        let is_awaited = needs_receive || (sending.is_certain() && rng.random_ratio(1, 3));
        Transfer { from, to, tag: Tag(rng.random_range(0..TAGS)), len, sending, is_awaited }
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { machines, settings, fronts, victim, .. } = self;
        writeln!(f, "{fronts:?} on {machines} machines, victim {victim:?}, {settings}")?;
        self.lines.iter().try_for_each(|line| writeln!(f, "{line:?}"))
    }
}

fn settings(route: Route, is_roomy: bool, rng: &mut ChaCha8Rng) -> String {
    let choices: [(&str, &[&str]); 10] = [
        ("fifo_size", &["2", "8", "232"]),
        ("eager_limit", &["64", "256"]),
        ("max_frag_size", &["256"]),
        ("free_list_max", &["2", "256"]),
        ("max_in_flight", if is_roomy { &["256"] } else { &["2", "256"] }),
        ("max_unmatched", if is_roomy { &["64M"] } else { &["1k", "4k"] }),
        ("add_procs_cutoff", &["0", "16", "16"]),
        ("single_copy", if route == Route::Fragments { &["off"] } else { &["on"] }),
        ("single_copy_min", &["1k"]),
        ("reliable", if route == Route::Reliable { &["on"] } else { &["off"] }),
    ];
    choices.map(|(name, values)| format!("{name}={}", values.choose(rng).unwrap())).join(" ")
}

fn length(rng: &mut ChaCha8Rng) -> usize {
    let class = LENGTHS.choose(rng).unwrap().clone();
    let offset = if rng.random_ratio(1, 8) { 0 } else { rng.random_range(0..class.len() as u32) };
    class.start + offset as usize
}

/// From a microsecond to some milliseconds.
pub fn pause(rng: &mut ChaCha8Rng) -> Duration {
    Duration::from_micros(1 << rng.random_range(0..13u32))
}

/// About as many as one send takes, so that a fault strikes in the middle of it.
fn steps(rng: &mut ChaCha8Rng) -> u64 {
    rng.random_range(0..60)
}
