//! A simulated failure, for the shrinker: few ranks, few and short messages, few faults.

use shmlink::Rank;
use shmlink_explain::shrink::{self, Subject, usual_effort};

use super::{Report, sim};
use crate::check::{Kind, Violation};
use crate::inject::Faults;
use crate::plan::Plan;
use crate::trace::{Event, What};

/// More faults than this are left to the seed, so that the command which replays them stays short.
const MAX_LISTED: usize = 32;

/// The smallest run found that fails as `report` does, with its events.
pub(crate) fn shrink(report: &Report) -> Option<Report> {
    let effort = usual_effort(report.simulated?.steps) / 2;
    let mut runs = Runs { symptom: symptom(report.violation.as_ref()?), steps: 0 };
    let first = runs.attempt(report.plan.clone())?;
    let small = shrink::shrink(&mut runs, first, effort);
    // With faults that no seed decides, other plans may fail that did not before.
    let all = Vec::from_iter(0..Runs::choices(&small).len());
    let listed = Runs::keeping(&small, &all).filter(|_| !all.is_empty());
    Some(match listed.and_then(|plan| runs.attempt(plan)) {
        Some(listed) => shrink::shrink(&mut runs, listed, effort),
        None => small,
    })
}

/// What two violations must share to count as the same failure.
fn symptom(violation: &Violation) -> (Kind, bool, bool) {
    (violation.kind, violation.message.is_some(), violation.is_echo)
}

struct Runs {
    symptom: (Kind, bool, bool),
    steps: u64,
}

fn faults_in(report: &Report) -> Vec<&Event> {
    report.events.iter().filter(|event| matches!(event.what, What::Fault { .. })).collect()
}

impl Subject for Runs {
    type Case = Plan;
    type Failed = Report;

    fn attempt(&mut self, plan: Plan) -> Option<Report> {
        let report = sim::run(&plan, true);
        self.steps += report.simulated.map_or(0, |run| run.steps);
        (symptom(report.violation.as_ref()?) == self.symptom).then_some(report)
    }

    fn steps_taken(&self) -> u64 {
        self.steps
    }

    fn case_of(report: &Report) -> &Plan {
        &report.plan
    }

    fn smaller(&self, plan: &Plan) -> Vec<Plan> {
        simpler(plan)
    }

    fn reseeded(&mut self, plan: &Plan, later: u64) -> Plan {
        Plan { seed: plan.seed.wrapping_add(later), ..plan.clone() }
    }

    fn choices(report: &Report) -> Vec<u8> {
        vec![0; faults_in(report).len()]
    }

    fn keeping(report: &Report, indices: &[usize]) -> Option<Plan> {
        let (all, mut faults) = (faults_in(report), Faults::new());
        for event in indices.iter().map(|&index| all[index]) {
            let What::Fault { frame, fault, .. } = event.what else { continue };
            faults = faults.at(Rank(event.rank), frame, fault);
        }
        (indices.len() <= MAX_LISTED).then(|| Plan { faults, ..report.plan.clone() })
    }
}

/// Plans that are smaller in one way, the boldest first.
fn simpler(plan: &Plan) -> Vec<Plan> {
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
    plans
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
