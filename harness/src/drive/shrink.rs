//! Makes a simulated failure small: few ranks, few and short messages, few faults.
//!
//! Any change gives another schedule, so a smaller plan gets several seeds to fail in the same way.
//! The effort is counted in steps, so one failure always shrinks to the same run.

use shmlink::Rank;

use super::{Report, sim};
use crate::check::{Kind, Violation};
use crate::inject::Faults;
use crate::plan::Plan;
use crate::trace::What;

const SEEDS_PER_PLAN: u64 = 24;
const STEPS: u64 = 3_000_000;
/// A large failure gets the steps of this many runs like itself on top.
const RUNS: u64 = 4;

/// The smallest run found that fails as `report` does, with its events.
pub(crate) fn shrink(report: &Report) -> Option<Report> {
    let steps_left = STEPS + RUNS * report.simulated?.steps;
    let mut search = Search { symptom: symptom(report.violation.as_ref()?), steps_left };
    let mut plan = report.plan.clone();
    for _ in 0..2 {
        while let Some(smaller) = simpler(&plan).find_map(|candidate| search.failing(candidate)) {
            plan = smaller;
        }
        // With faults that no seed decides, other plans may fail that did not before.
        match with_listed_faults(&plan).filter(|listed| search.fails(listed)) {
            Some(listed) => plan = listed,
            None => break,
        }
    }
    Some(sim::run(&plan, true))
}

/// What two violations must share to count as the same failure.
fn symptom(violation: &Violation) -> (Kind, bool, bool) {
    (violation.kind, violation.message.is_some(), violation.is_echo)
}

struct Search {
    symptom: (Kind, bool, bool),
    steps_left: u64,
}

impl Search {
    fn fails(&mut self, plan: &Plan) -> bool {
        let report = sim::run(plan, false);
        self.steps_left =
            self.steps_left.saturating_sub(report.simulated.map_or(0, |run| run.steps));
        report.violation.is_some_and(|violation| symptom(&violation) == self.symptom)
    }

    fn failing(&mut self, plan: Plan) -> Option<Plan> {
        let seeds = (0..SEEDS_PER_PLAN).map(|later| plan.seed.wrapping_add(later));
        let mut plans = seeds.map(|seed| Plan { seed, ..plan.clone() });
        plans.find(|plan| self.steps_left > 0 && self.fails(plan))
    }
}

/// Plans that are smaller in one way, the boldest first.
fn simpler(plan: &Plan) -> impl Iterator<Item = Plan> + use<> {
    let mut plans = Vec::new();
    let mut with = |change: &dyn Fn(&mut Plan)| {
        plans.push(plan.clone());
        change(plans.last_mut().expect("it was just pushed"));
    };
    for ranks in below(plan.ranks.into(), 2) {
        with(&|plan| set_ranks(plan, ranks as u32));
    }
    for messages in below(plan.messages, 1) {
        with(&|plan| plan.messages = messages);
    }
    let (least, most) = plan.size.clone().into_inner();
    for most in [8, most / 8, most / 2].into_iter().filter(|&less| (8..most).contains(&less)) {
        with(&|plan| plan.size = least.min(most)..=most);
    }
    if plan.stall.is_some() {
        with(&|plan| plan.stall = None);
    }
    if plan.kill.is_some() && !plan.scenario.kills_a_rank {
        with(&|plan| plan.kill = None);
    }
    let listed: Vec<_> = plan.faults.listed.keys().collect();
    let lengths = [listed.len().div_ceil(2), 1].into_iter().filter(|&len| len > 0);
    for chunk in lengths.flat_map(|len| listed.chunks(len).take(16)) {
        with(&|plan| plan.faults.listed.retain(|key, _| !chunk.contains(&key)));
    }
    plans.into_iter()
}

fn below(count: u64, least: u64) -> impl Iterator<Item = u64> {
    let mut counts = vec![least, count / 2, count - count / 4, count - 1];
    counts.dedup();
    counts.into_iter().filter(move |fewer| (least..count).contains(fewer))
}

fn set_ranks(plan: &mut Plan, ranks: u32) {
    let within = |Rank(rank)| Rank(rank.min(ranks - 1));
    (plan.ranks, plan.kill, plan.stall) = (ranks, plan.kill.map(within), plan.stall.map(within));
    plan.faults.listed.retain(|(rank, _), _| rank.0 < ranks);
}

/// The same run, with each random fault spelled out, unless there are none or very many.
fn with_listed_faults(plan: &Plan) -> Option<Plan> {
    const MAX_LISTED: usize = 32;
    if !plan.faults.is_random() {
        return None;
    }
    let faults =
        sim::run(plan, true).events.iter().fold(Faults::new(), |faults, event| match event.what {
            What::Fault { frame, fault, .. } => faults.at(Rank(event.rank), frame, fault),
            _ => faults,
        });
    (faults.listed.len() <= MAX_LISTED).then(|| Plan { faults, ..plan.clone() })
}
