//! The rounds of a run.
//!
//! In a round the ranks run until each waits or has ended. The judge then hears their reports, in
//! the order of the ranks, and answers every wait that has only one answer. Only if there is none
//! does it make a choice, since by then it knows all the options. If there is no choice to make
//! either, the job is in a deadlock.

use std::collections::BTreeMap;
use std::rc::Rc;

use shmlink_explain::diagram::Mark;

use crate::choice::{Schedule, Topic, Unusual};
use crate::finding::{Call, Finding, Kind, Part, Rank, Site};
use crate::meetings::Meetings;
use crate::messages::{Messages, Wildcard};
use crate::protocol::{Answer, Context, Event, OpId, Purpose, Report, SiteId, Step};
use crate::run::{Moment, Run, Start, Stop};
use crate::trace::Trace;
use crate::waits::{NOT_YET, Waiter};
use crate::windows::Window;

/// A program may stop polling at any time, so polls prove no deadlock. After so many in a row, with
/// nothing else going on, the judge gives up.
const MAX_VAIN_POLLS: u64 = 200_000;
/// How many messages or requests a finding names.
const MAX_NAMED: usize = 8;

/// What a run has shown.
#[derive(Debug)]
pub struct Record {
    /// Why the judge has stopped it, if it has.
    pub stop: Option<Stop>,
    /// The objects that were never freed.
    pub leak: Option<Finding>,
    /// The faults that do no harm, one of each sort.
    pub warnings: Vec<Finding>,
    /// The choices that were not plain.
    pub unusual: Vec<Unusual>,
    /// How many choices of each topic there were.
    pub choices: BTreeMap<Topic, u64>,
    /// Whether other seeds can show more than seeds 0 and 1 do.
    pub is_open: bool,
    /// Its last calls.
    pub trace: Trace,
    /// The last call of each rank.
    pub last_calls: Vec<Option<Rc<Call>>>,
}

#[derive(Default)]
struct Member {
    sites: Vec<Rc<Site>>,
    waiter: Option<Waiter>,
    waits: u64,
    last_call: Option<Rc<Call>>,
    /// The immediate probe that its next test is for.
    probe: Option<OpId>,
    /// Its request for a turn, or to cancel an operation.
    turn: Option<(Start, Step)>,
}

/// What the judge can do when all ranks wait.
enum Move {
    Match(Wildcard),
    Lock(Context),
    Turn,
    Answer,
}

/// The judge of one run.
pub struct Judge {
    run: Run,
    members: Vec<Member>,
    messages: Messages,
    meetings: Meetings,
    windows: BTreeMap<Context, Window>,
    leak: Option<Finding>,
    warnings: Vec<Finding>,
    moves: u64,
    vain_polls: u64,
}

impl Judge {
    /// One for a job of so many `ranks`, which does not look for the kinds that are `ignored`.
    pub fn new(ranks: usize, schedule: Schedule, ignored: Vec<Kind>) -> Self {
        let members = (0..ranks).map(|_| Member::default()).collect();
        let (messages, meetings, windows, leak, warnings, moves, vain_polls) = Default::default();
        let run = Run::new(ranks, schedule, ignored);
        Self { run, members, messages, meetings, windows, leak, warnings, moves, vain_polls }
    }

    /// Whether the run is over.
    pub fn has_stopped(&self) -> bool {
        self.run.stop.is_some()
    }

    /// How many calls and waits it has heard of.
    pub fn steps(&self) -> u64 {
        self.run.calls()
    }

    /// Takes the next report of a rank.
    pub fn hear(&mut self, rank: Rank, report: Report) {
        match report {
            _ if self.has_stopped() => {}
            Report::Site(site) => self.members[rank.index()].sites.push(Rc::new(site)),
            Report::Start(op, site, steps) => {
                let details = steps.iter().map(Step::to_string).filter(|it| !it.is_empty());
                let call = self.call(rank, site, Vec::from_iter(details).join("; "));
                if !steps.iter().any(|step| matches!(step, Step::Send { .. } | Step::Turn { .. })) {
                    self.run.trace.add(&call, Mark::Dot);
                }
                let start = self.run.start(op, call, steps.len());
                steps.into_iter().for_each(|step| self.begin(start.clone(), step));
            }
            Report::Wait(wait) => {
                let earlier = self.members[rank.index()].last_call.clone();
                let mut call = self.call(rank, wait.site, String::new());
                match earlier.filter(|earlier| Rc::ptr_eq(&earlier.site, &call.site)) {
                    Some(same) => call = same,
                    None => self.run.trace.add(&call, Mark::Dot),
                }
                let member = &mut self.members[rank.index()];
                member.waits += 1;
                member.last_call = Some(Rc::clone(&call));
                member.waiter = Some(Waiter::new(wait, self.run.moment(call), member.waits));
            }
            Report::Complete(op) => self.run.release((rank, op)),
            Report::Forget(op) => self.run.forget((rank, op)),
            Report::Attach(pool, size_bytes) => self.messages.attach(rank, pool, size_bytes),
            Report::Window(context, site, event) => {
                self.hear_of_window(rank, (context, site), event)
            }
            Report::Fault(kind, text, sites) => {
                let parts = self.parts(rank, sites);
                if kind == Kind::Leak {
                    self.leak.get_or_insert(Finding { kind, text, parts });
                } else {
                    parts.last().inspect(|part| self.run.trace.add(&part.call, Mark::Killed));
                    self.run.condemn(kind, text, parts);
                }
            }
            Report::Warning(kind, text, sites) => {
                if self.warnings.iter().all(|it| it.text != text) {
                    let parts = self.parts(rank, sites);
                    self.warnings.push(Finding { kind, text, parts });
                }
            }
            Report::Refusal(why, site) => {
                let call = self.call(rank, site, String::new());
                self.run.refuse(why, vec![Part::new("calls", &call)]);
            }
            Report::Abort(site) => _ = self.call(rank, site, String::new()),
            Report::Finalized => {}
        }
    }

    /// Ends a round, and gives the answers. With none, the run is over.
    pub fn answer(&mut self) -> Vec<(Rank, Answer)> {
        while !self.has_stopped() && self.waiters().next().is_some() {
            let mut served = Vec::new();
            for waiter in self.members.iter_mut().filter_map(|member| member.waiter.as_mut()) {
                served.extend(waiter.is_served(&self.run).then_some(waiter.at.call.rank));
            }
            if served.is_empty() {
                served.extend(self.choose());
            }
            let answers = Vec::from_iter(served.into_iter().filter_map(|rank| self.release(rank)));
            if self.vain_polls > MAX_VAIN_POLLS {
                let why = format!(
                    "it has polled {MAX_VAIN_POLLS} times in a row for what cannot come, which is a \
                     deadlock unless it gives up later"
                );
                self.run.refuse(why, self.waiting_parts(self.polling_parts(&answers)));
            } else if !answers.is_empty() && !self.has_stopped() {
                return answers;
            }
        }
        Vec::new()
    }

    /// Looks for loose ends, once every rank has finalized.
    pub fn conclude(&mut self) {
        // A receive whose request was freed may not have been needed so far.
        while let Some(wildcard) = self.messages.wildcards().into_iter().next() {
            self.messages.decide(&mut self.run, wildcard);
        }
        let parts = |verb, starts: &mut dyn Iterator<Item = &Start>| {
            Vec::from_iter(starts.take(MAX_NAMED).map(|start| Part::new(verb, &start.at.call)))
        };
        let unreceived = parts("has sent it with", &mut self.messages.unreceived().into_iter());
        let unmatched = parts("has posted it with", &mut self.messages.unmatched_receives());
        let unseen = self.run.unseen_receives().take(MAX_NAMED);
        let unseen = unseen.map(|call| Part::new("has freed the request of", call)).collect();
        let mut ends = vec![
            ("nothing tells a rank that a receive is complete".to_owned(), unseen),
            ("a message is never received".to_owned(), unreceived),
            ("a receive never gets a message".to_owned(), unmatched),
        ];
        ends.extend(self.meetings.unattended().next().map(|(start, absent)| {
            let text = format!("{absent} never takes part in a collective call");
            (text, vec![Part::new("calls", &start.at.call)])
        }));
        for (text, parts) in ends.into_iter().filter(|(_, parts)| !parts.is_empty()) {
            self.run.accuse(Kind::LooseEnd, text, parts);
        }
    }

    /// What the run has shown.
    pub fn into_record(self) -> Record {
        let (warnings, is_open) = (self.warnings, self.run.chooser.is_open());
        let Run { stop, chooser, trace, .. } = self.run;
        let last_calls = self.members.into_iter().map(|member| member.last_call).collect();
        let (unusual, choices, leak) = (chooser.unusual, chooser.counts, self.leak);
        Record { stop, leak, warnings, unusual, choices, is_open, trace, last_calls }
    }

    fn parts(&mut self, rank: Rank, sites: Vec<(String, SiteId)>) -> Vec<Part> {
        let part = |(verb, site)| Part { verb, call: self.call(rank, site, String::new()) };
        sites.into_iter().map(part).collect()
    }

    fn call(&mut self, rank: Rank, SiteId(site): SiteId, details: String) -> Rc<Call> {
        let member = &mut self.members[rank.index()];
        let unknown = || Rc::new(Site { function: "an unknown function".to_owned(), place: None });
        let site = member.sites.get(site as usize).cloned().unwrap_or_else(unknown);
        Rc::clone(member.last_call.insert(Rc::new(Call { rank, site, details })))
    }

    fn begin(&mut self, start: Start, step: Step) {
        let (run, key @ (rank, op)) = (&mut self.run, start.key);
        match step {
            Step::Send { context, to, tag, mode, data } => {
                self.messages.send(run, start, (context, to), (tag, mode, data));
            }
            Step::Receive { context, pattern, purpose } => {
                if let Purpose::Probe { is_immediate: true, .. } = purpose {
                    self.members[rank.index()].probe = Some(op);
                    if run.chooser.does(Topic::Probe, op.0, NOT_YET, &start.at.call) {
                        return;
                    }
                }
                self.messages.receive(run, start, (context, pattern, purpose));
            }
            Step::Collect { probe, room } => self.messages.collect(run, &start, probe, &room),
            Step::Flush(pool) => self.messages.flush(run, key, pool),
            Step::Collective(collective) => self.meetings.arrive(run, start, collective),
            Step::Epoch(context, epoch) => {
                self.windows.entry(context).or_default().open(run, start, epoch)
            }
            Step::Cancel(_) | Step::Turn { .. } => {
                self.members[rank.index()].turn = Some((start, step))
            }
            Step::Manual => {}
            Step::Nothing => run.release(key),
        }
    }

    fn hear_of_window(&mut self, rank: Rank, (context, site): (Context, SiteId), event: Event) {
        let call = if let Event::Access(access) = &event {
            let (data, target, at) = (&access.signature, access.target, access.displacement);
            let call = self.call(rank, site, format!("{data} at {target}, displacement {at}"));
            self.run.trace.add(&call, Mark::Dot);
            call
        } else {
            self.call(rank, site, String::new())
        };
        let (at, is_free) = (self.run.moment(call), matches!(event, Event::Free));
        let window = self.windows.entry(context).or_default();
        window.hear(&mut self.run, &at, event);
        if is_free && window.is_freed() {
            self.windows.remove(&context);
        }
    }

    /// Makes one move, and gives the rank that is to be answered, if the move is that.
    fn choose(&mut self) -> Option<Rank> {
        let mut moves = self.moves();
        if moves.is_empty() {
            self.declare_deadlock();
            return None;
        }
        // The plain move is the oldest, so no rank starves.
        moves.sort_by_key(|(age, ..)| *age);
        self.moves += 1;
        let calls = Vec::from_iter(moves.iter().map(|(_, call, _)| call));
        let option = self.run.chooser.order(self.moves, &calls);
        let (age, call, chosen) = moves.swap_remove(option);
        match chosen {
            Move::Match(wildcard) => self.messages.decide(&mut self.run, wildcard),
            Move::Lock(context) => self.windows.get_mut(&context)?.grant(&mut self.run, age),
            Move::Turn => {
                let (start, step) = self.members[call.rank.index()].turn.as_ref()?;
                if let Step::Cancel(op) = step {
                    self.messages.cancel(&mut self.run, (call.rank, *op));
                }
                self.run.release(start.key);
            }
            Move::Answer => return Some(call.rank),
        }
        None
    }

    fn moves(&mut self) -> Vec<(u64, Rc<Call>, Move)> {
        let wildcards = self.messages.wildcards().into_iter();
        let mut moves =
            Vec::from_iter(wildcards.map(|it| (it.age, Rc::clone(&it.call), Move::Match(it))));
        let mut add = |at: &Moment, it| moves.push((at.age, Rc::clone(&at.call), it));
        for (&context, window) in &self.windows {
            window.grantable().for_each(|start| add(&start.at, Move::Lock(context)));
        }
        let turns = self.members.iter().filter_map(|member| member.turn.as_ref());
        turns.for_each(|(start, _)| add(&start.at, Move::Turn));
        let answerable = self.waiters().filter(|waiter| waiter.is_answerable(&self.run));
        answerable.for_each(|waiter| add(&waiter.at, Move::Answer));
        moves
    }

    fn release(&mut self, rank: Rank) -> Option<(Rank, Answer)> {
        let member = &mut self.members[rank.index()];
        let (waiter, probe, turn) =
            (member.waiter.take()?, member.probe.take(), member.turn.take());
        let mut answer = waiter.answer(&mut self.run, probe.is_none());
        if let Some(op) = probe.filter(|_| answer.is_empty()) {
            self.messages.cancel(&mut self.run, (rank, op));
            self.run.collect((rank, op));
        }
        let is_vain = answer.is_empty() || matches!(turn, Some((_, Step::Turn { is_idle: true })));
        self.vain_polls = if is_vain { self.vain_polls + 1 } else { 0 };
        let forgotten = std::mem::take(&mut self.run.unannounced[rank.index()]);
        answer.extend(forgotten.into_iter().map(|op| (op, self.run.collect((rank, op)))));
        Some((rank, answer))
    }

    fn declare_deadlock(&mut self) {
        let parts = self.waiting_parts(Vec::new());
        if self.waiters().any(|waiter| waiter.wait.has_threads) {
            let why =
                "every rank waits, which is a deadlock unless another of its threads calls MPI";
            return self.run.refuse(why, parts);
        }
        self.run.condemn(Kind::Deadlock, "no rank can go on", parts);
    }

    fn polling_parts(&self, answers: &[(Rank, Answer)]) -> Vec<Part> {
        let calls =
            answers.iter().filter_map(|(rank, _)| self.members[rank.index()].last_call.as_ref());
        calls.map(|call| Part::new("polls with", call)).collect()
    }

    /// Adds what each rank waits for, and the messages that might have been meant for it.
    fn waiting_parts(&self, mut parts: Vec<Part>) -> Vec<Part> {
        parts.extend(self.waiters().flat_map(|waiter| waiter.parts(&self.run)));
        let sent = self.messages.unreceived().into_iter().filter(|it| self.run.has_ended(it.key));
        parts.extend(
            sent.take(MAX_NAMED).map(|it| Part::new("has an unreceived message from", &it.at.call)),
        );
        parts
    }

    fn waiters(&self) -> impl Iterator<Item = &Waiter> {
        self.members.iter().filter_map(|member| member.waiter.as_ref())
    }
}
