//! What all parts of the judge share: the operations under way, the clocks, and the verdict.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::choice::{Chooser, Schedule};
use crate::clock::{Clock, Stamp};
use crate::finding::{Call, Finding, Kind, Part, Rank};
use crate::protocol::{OpId, Outcome};
use crate::trace::Trace;

/// Why a run goes no further.
#[derive(Clone, Debug)]
pub enum Stop {
    /// The program has a fault.
    Found(Finding),
    /// It has one of a kind that is turned off, and cannot go on after it.
    Ignored,
    /// It cannot be checked, for this reason.
    Refused(String, Vec<Part>),
}

/// Names an operation.
pub(crate) type Key = (Rank, OpId);

/// A call, with what was known when it was made.
#[derive(Clone, Debug)]
pub(crate) struct Moment {
    pub(crate) call: Rc<Call>,
    pub(crate) clock: Clock,
    pub(crate) stamp: Stamp,
    /// Counts the calls of all ranks.
    pub(crate) age: u64,
}

/// The start of an operation.
#[derive(Clone, Debug)]
pub(crate) struct Start {
    pub(crate) key: Key,
    pub(crate) at: Moment,
}

/// It lasts until its rank has been told its outcome.
pub(crate) struct Operation {
    pub(crate) call: Rc<Call>,
    pub(crate) steps_left: usize,
    pub(crate) is_forgotten: bool,
    outcome: Outcome,
    /// What its rank will know once it has seen it end.
    news: Clock,
    /// For a receive that has its message.
    pub(crate) delivery: Option<Delivery>,
}

/// Moments of a sender, which tell the receiver of a message once it knows them.
#[derive(Clone, Copy)]
pub(crate) struct Delivery {
    /// The start of a synchronous send. Who hears of it can conclude that the message has matched.
    pub(crate) proof: Option<Stamp>,
    /// The send, or else anything since the receive was posted. An empty message needs none.
    pub(crate) sign: Option<Stamp>,
}

pub(crate) struct Run {
    pub(crate) operations: BTreeMap<Key, Operation>,
    /// For each rank, the forgotten operations that have ended.
    pub(crate) unannounced: Vec<Vec<OpId>>,
    pub(crate) chooser: Chooser,
    pub(crate) trace: Trace,
    pub(crate) stop: Option<Stop>,
    /// The forgotten receives that have got data, with the signs of that.
    freed_receives: Vec<(Rc<Call>, Stamp)>,
    clocks: Vec<Clock>,
    calls: u64,
    pub(crate) ignored: Vec<Kind>,
}

impl Run {
    pub(crate) fn new(ranks: usize, schedule: Schedule, ignored: Vec<Kind>) -> Self {
        Self {
            operations: BTreeMap::new(),
            unannounced: vec![Vec::new(); ranks],
            chooser: Chooser::new(schedule),
            trace: Trace::default(),
            stop: None,
            freed_receives: Vec::new(),
            clocks: vec![Clock::default(); ranks],
            calls: 0,
            ignored,
        }
    }

    pub(crate) fn moment(&mut self, call: Rc<Call>) -> Moment {
        let clock = &mut self.clocks[call.rank.index()];
        let stamp = clock.tick(call.rank);
        self.calls += 1;
        Moment { call, clock: clock.clone(), stamp, age: self.calls }
    }

    pub(crate) fn calls(&self) -> u64 {
        self.calls
    }

    pub(crate) fn start(&mut self, op: OpId, call: Rc<Call>, steps_left: usize) -> Start {
        let (key, at) = ((call.rank, op), self.moment(Rc::clone(&call)));
        let (is_forgotten, outcome, news, delivery) = Default::default();
        let operation = Operation { call, steps_left, is_forgotten, outcome, news, delivery };
        self.operations.insert(key, operation);
        Start { key, at }
    }

    /// Ends one step of an operation.
    pub(crate) fn complete(&mut self, key: Key, outcome: Outcome, news: &Clock) {
        let Some(operation) = self.operations.get_mut(&key).filter(|it| it.steps_left > 0) else {
            return;
        };
        if !matches!(outcome, Outcome::Done) {
            operation.outcome = outcome;
        }
        operation.news.join(news);
        operation.steps_left -= 1;
        self.announce_if_forgotten(key);
    }

    /// The same for a step that brings neither data nor knowledge.
    pub(crate) fn release(&mut self, key: Key) {
        self.complete(key, Outcome::Done, &Clock::default());
    }

    pub(crate) fn forget(&mut self, key: Key) {
        self.operations.entry(key).and_modify(|operation| operation.is_forgotten = true);
        self.announce_if_forgotten(key);
    }

    /// The program does not see such an operation end, so it learns nothing from that.
    fn announce_if_forgotten(&mut self, key: Key) {
        let is_due = |it: &&mut Operation| it.is_forgotten && it.steps_left == 0;
        let Some(operation) = self.operations.get_mut(&key).filter(is_due) else { return };
        operation.news = Clock::default();
        if let Some(sign) = operation.delivery.and_then(|it| it.sign) {
            self.freed_receives.push((Rc::clone(&operation.call), sign));
        }
        self.unannounced[key.0.index()].push(key.1);
    }

    /// The forgotten receives whose ranks have had no sign from the sender.
    pub(crate) fn unseen_receives(&self) -> impl Iterator<Item = &Rc<Call>> {
        let is_unseen =
            |(call, sign): &&(Rc<Call>, Stamp)| !self.clocks[call.rank.index()].knows(*sign);
        self.freed_receives.iter().filter(is_unseen).map(|(call, _)| call)
    }

    /// Whether its rank can conclude that this receive has matched, so that a test must say so.
    pub(crate) fn is_proven(&self, key: Key) -> bool {
        let proof = self.operations.get(&key).and_then(|it| it.delivery?.proof);
        proof.is_some_and(|stamp| self.clocks[key.0.index()].knows(stamp))
    }

    /// The rank has seen the effect of something that `news` knows of.
    pub(crate) fn learn(&mut self, rank: Rank, news: &Clock) {
        self.clocks[rank.index()].join(news);
    }

    pub(crate) fn has_ended(&self, key: Key) -> bool {
        self.operations.get(&key).is_none_or(|operation| operation.steps_left == 0)
    }

    /// Hands an operation that has ended to its rank.
    pub(crate) fn collect(&mut self, key: Key) -> Outcome {
        let Some(operation) = self.operations.remove(&key) else { return Outcome::Done };
        self.learn(key.0, &operation.news);
        operation.outcome
    }

    /// Stops the run, unless that kind is turned off. The first finding counts.
    pub(crate) fn accuse(&mut self, kind: Kind, text: impl Into<String>, parts: Vec<Part>) {
        if !self.ignored.contains(&kind) {
            self.stop.get_or_insert(Stop::Found(Finding { kind, text: text.into(), parts }));
        }
    }

    /// The same for a fault after which nothing can go on.
    pub(crate) fn condemn(&mut self, kind: Kind, text: impl Into<String>, parts: Vec<Part>) {
        self.accuse(kind, text, parts);
        self.stop.get_or_insert(Stop::Ignored);
    }

    pub(crate) fn refuse(&mut self, why: impl Into<String>, parts: Vec<Part>) {
        self.stop.get_or_insert(Stop::Refused(why.into(), parts));
    }
}
