//! The choices that the standard leaves open.
//!
//! Option 0 of each is the *plain* one, which most libraries take on one quiet machine. A choice is
//! named by the rank and the operation that it concerns, so it keeps its meaning when a shrinker
//! leaves out others.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::str::FromStr;

use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::finding::{Call, Part, Rank};

/// What a choice is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Whether a send waits for its receive.
    Unbuffered,
    /// Whether a collective call waits for all members.
    Synchronising,
    /// Whether puts land at once, and not at the end of their epoch.
    Landing,
    /// Whose message a wildcard gets.
    Wildcard,
    /// Which request `MPI_Waitany` and its relatives give.
    Request,
    /// Whether a test says "not yet" although it need not.
    Test,
    /// The same for `MPI_Iprobe` and `MPI_Improbe`.
    Probe,
    /// Which rank goes on first when all wait.
    Order,
}

impl Topic {
    /// With their letters in a replay.
    const ALL: [(Self, char); 8] = [
        (Self::Unbuffered, 'u'),
        (Self::Synchronising, 's'),
        (Self::Landing, 'l'),
        (Self::Wildcard, 'w'),
        (Self::Request, 'r'),
        (Self::Test, 't'),
        (Self::Probe, 'p'),
        (Self::Order, 'o'),
    ];

    /// Whether it only makes something happen later or sooner, so that the two extremes show all.
    fn is_monotone(self) -> bool {
        matches!(self, Self::Unbuffered | Self::Synchronising | Self::Landing)
    }
}

/// Names a choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    /// What it is about.
    pub topic: Topic,
    rank: Rank,
    number: u64,
}

/// A choice that was not the plain one.
#[derive(Clone, Debug)]
pub struct Unusual {
    point: Point,
    option: usize,
    /// What it means.
    pub part: Part,
}

impl Unusual {
    /// What it is about.
    pub fn topic(&self) -> Topic {
        self.point.topic
    }
}

/// All that decides a run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Schedule {
    /// Seed 0 is plain throughout. Seed 1 buffers nothing, and synchronises everything.
    Seed(u64),
    /// The options of these choices. All others are plain.
    Only(BTreeMap<Point, usize>),
}

impl Schedule {
    /// The one that makes just these choices.
    pub fn of<'a>(unusual: impl IntoIterator<Item = &'a Unusual>) -> Self {
        Self::Only(unusual.into_iter().map(|it| (it.point, it.option)).collect())
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |(Point { topic, rank, number }, option): (&Point, _)| {
            format!("{}{}.{number}.{option}", Topic::ALL[*topic as usize].1, rank.0)
        };
        match self {
            Self::Seed(seed) => write!(f, "{seed}"),
            Self::Only(options) if options.is_empty() => write!(f, "0"),
            Self::Only(options) => f.write_str(&Vec::from_iter(options.iter().map(word)).join("-")),
        }
    }
}

impl FromStr for Schedule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let choice = |word: &str| {
            let (topic, rest) =
                Topic::ALL.iter().find_map(|&(topic, it)| Some((topic, word.strip_prefix(it)?)))?;
            let [rank, number, option] = Vec::from_iter(rest.split('.'))[..] else { return None };
            let (rank, number) = (Rank(rank.parse().ok()?), number.parse().ok()?);
            Some((Point { topic, rank, number }, option.parse().ok()?))
        };
        let seed = text.trim().parse().ok().map(Self::Seed);
        seed.or_else(|| text.trim().split('-').map(choice).collect::<Option<_>>().map(Self::Only))
            .ok_or("it is neither a seed nor the choices of a finding, such as u0.3.1-w1.2.1")
    }
}

/// Half of the random seeds have a rank that nearly always goes last. That lets a long chain of other
/// ranks' moves come before its wildcard, which a fair draw seldom would.
#[derive(Clone, Copy)]
enum Slow {
    Nobody,
    /// One of the first that compete.
    Undecided,
    Rank(Rank),
}

/// Makes the choices of one run.
pub(crate) struct Chooser {
    schedule: Schedule,
    rng: ChaCha8Rng,
    /// For each topic, how often a random seed draws an option in place of the plain one.
    rates: [f64; Topic::ALL.len()],
    slow: Slow,
    pub(crate) unusual: Vec<Unusual>,
    /// For each topic, how many choices had more than one option.
    pub(crate) counts: BTreeMap<Topic, u64>,
}

impl Chooser {
    pub(crate) fn new(schedule: Schedule) -> Self {
        let seed = if let Schedule::Seed(seed) = schedule { seed } else { 0 };
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        // Some faults need one unusual choice among many plain ones, and others need them all.
        let rates = Topic::ALL.map(|(topic, _)| {
            let rates =
                if topic.is_monotone() { [0.0, 0.0, 0.2, 1.0] } else { [0.1, 0.5, 1.0, 1.0] };
            rates[rng.random_range(0..rates.len())]
        });
        let slow = if seed > 1 && rng.random() { Slow::Undecided } else { Slow::Nobody };
        Self { schedule, rng, rates, slow, unusual: Vec::new(), counts: BTreeMap::new() }
    }

    /// Whether other seeds can show more than seeds 0 and 1 do.
    pub(crate) fn is_open(&self) -> bool {
        self.counts.keys().any(|topic| !topic.is_monotone())
    }

    /// One of so many `options`, of which `explain` gives the verb and the call.
    pub(crate) fn choose(
        &mut self,
        name: (Topic, Rank, u64),
        options: usize,
        explain: impl FnOnce(usize) -> (String, Rc<Call>),
    ) -> usize {
        self.choose_or(None, name, options, explain)
    }

    /// Which of these calls is served first, in the judge's move with this `number`.
    pub(crate) fn order(&mut self, number: u64, calls: &[&Rc<Call>]) -> usize {
        if let (Slow::Undecided, 2..) = (self.slow, calls.len()) {
            self.slow = Slow::Rank(calls[self.rng.random_range(0..calls.len())].rank);
        }
        let forced = match self.slow {
            Slow::Rank(slow) if self.rng.random_bool(0.95) => {
                (0..calls.len()).filter(|&it| calls[it].rank != slow).choose(&mut self.rng)
            }
            _ => None,
        };
        let explain = |it: usize| ("is served out of turn in".to_owned(), Rc::clone(calls[it]));
        self.choose_or(forced, (Topic::Order, Rank(0), number), calls.len(), explain)
    }

    fn choose_or(
        &mut self,
        forced: Option<usize>,
        (topic, rank, number): (Topic, Rank, u64),
        options: usize,
        explain: impl FnOnce(usize) -> (String, Rc<Call>),
    ) -> usize {
        if options < 2 {
            return 0;
        }
        *self.counts.entry(topic).or_default() += 1;
        let point = Point { topic, rank, number };
        let option = forced.unwrap_or_else(|| match &self.schedule {
            Schedule::Only(only) => {
                only.get(&point).copied().filter(|&it| it < options).unwrap_or(0)
            }
            Schedule::Seed(0) => 0,
            Schedule::Seed(1) => topic.is_monotone().into(),
            Schedule::Seed(_) if !self.rng.random_bool(self.rates[topic as usize]) => 0,
            Schedule::Seed(_) if topic.is_monotone() => 1,
            Schedule::Seed(_) => self.rng.random_range(0..options),
        });
        if option > 0 {
            let (verb, call) = explain(option);
            self.unusual.push(Unusual { point, option, part: Part { verb, call } });
        }
        option
    }

    /// Whether `call` does what `verb` says, which is the unusual one of two options.
    pub(crate) fn does(&mut self, topic: Topic, number: u64, verb: &str, call: &Rc<Call>) -> bool {
        self.choose((topic, call.rank, number), 2, |_| (verb.to_owned(), Rc::clone(call))) == 1
    }
}
