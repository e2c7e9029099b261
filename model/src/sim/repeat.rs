//! Running a case again, to see that its seed decides everything.

use std::fmt::Write;

use super::case::Case;
use super::report::{Complaint, Failed, Judge};
use super::run::Value;
use super::series::Subject;
use super::shrink::quietly;
use super::{Event, Run, Schedule};

/// Of the runs that pass, the first is repeated, and further ones for so many steps in all,
const FREE_STEPS: u64 = 20_000;
/// and for this part of the steps of the check, up to a limit, since their events are kept.
const SHARE: u64 = 16;
const MAX_STEPS: u64 = 2_000_000;
/// What to set a run up costs, in steps.
const OVERHEAD: u64 = 200;
/// A run that fails is repeated so often, unless it is long.
const MAX_REPEATS: u64 = 8;
const FAILURE_STEPS: u64 = 1_000_000;
const EVENTS_BEFORE: usize = 6;

const CAUSES: &str = "The usual causes are the order of a HashMap or a HashSet, the system's time or \
    random numbers, `select!` without `biased`, and state outside the simulator that `before_each` \
    does not reset.";

/// Some of the runs that have passed. They are repeated after the last, so that no repeat disturbs
/// what a test counts from one run to the next.
#[derive(Default)]
pub(super) struct Sample {
    runs: Vec<(Case, Run<()>)>,
    steps_offered: u64,
    steps_taken: u64,
}

impl Sample {
    pub(super) fn offer(&mut self, case: &Case, run: Run<Value>) {
        self.steps_offered += run.steps + OVERHEAD;
        if self.steps_taken <= MAX_STEPS.min(FREE_STEPS + self.steps_offered / SHARE) {
            self.steps_taken += run.steps + OVERHEAD;
            self.runs.push((case.clone(), run.with(Vec::new())));
        }
    }

    /// The seed of the first run that does not repeat, and how it differs.
    pub(super) fn repeat(&self, subject: &Subject) -> Option<(u64, String)> {
        let differs = |(case, run): &(Case, Run<()>)| difference(run, &again(subject, case, run));
        self.runs.iter().find_map(|it| Some((it.1.seed, differs(it)?)))
    }
}

/// Repeats a run that has failed. Says how a repeat differs from it, if one does.
pub(super) fn of_failure(
    subject: &Subject,
    Failed { case, run, .. }: &Failed,
    judge: Judge<'_>,
) -> Option<String> {
    (0..(FAILURE_STEPS / (run.steps + OVERHEAD)).clamp(1, MAX_REPEATS)).find_map(|_| {
        let mut second = again(subject, case, run);
        difference(run, &second).or_else(|| {
            let passes = quietly(|| Complaint::about(&mut second, judge)).is_none();
            let how = "Both take the same steps, but the second passes, so their results differ.";
            passes.then(|| explain(run.seed, &[], how))
        })
    })
}

fn again<U>(subject: &Subject, case: &Case, run: &Run<U>) -> Run<Value> {
    // The seed alone does not give the schedules of an exhaustive search.
    let is_searched = matches!(subject.rules.schedule, Schedule::Exhaustive { .. });
    let script = if is_searched { Some(run.notes.choices.clone()) } else { case.script.clone() };
    quietly(|| subject.run(&Case { script, ..case.clone() }))
}

/// The first place at which two lists differ, if they do.
fn first_difference<T: PartialEq>(first: &[T], second: &[T]) -> Option<usize> {
    (0..first.len().max(second.len())).find(|&index| first.get(index) != second.get(index))
}

fn difference<T, U>(first: &Run<T>, second: &Run<U>) -> Option<String> {
    let event = first_difference(&first.events, &second.events);
    let (writings, others) = (&first.notes.writings, &second.notes.writings);
    let writing = first_difference(writings, others).and_then(|index| {
        let (one, other) = (writings.get(index)?, others.get(index)?);
        let is_first = event.is_none_or(|event| one.events_before <= event);
        (is_first && (one.rank, one.events_before) == (other.rank, other.events_before))
            .then_some(one)
    });
    let (agreed, how) = match (writing, event) {
        (Some(writing), _) => {
            let how =
                "writes other bytes in the second run, to a message, shared memory or its disk";
            (writing.events_before, format!("Next, rank {} {how}.", writing.rank))
        }
        (None, Some(index)) => {
            let next =
                |events: &[Event]| events.get(index).map_or("nothing".into(), Event::in_full);
            let (one, other) = (next(&first.events), next(&second.events));
            (index, format!("In the first run comes next: {one}\nIn the second run: {other}"))
        }
        (None, None) if first.trace_hash == second.trace_hash => return None,
        (None, None) => (0, "Their events are the same, but not their steps.".to_owned()),
    };
    Some(explain(first.seed, &first.events[agreed.saturating_sub(EVENTS_BEFORE)..agreed], &how))
}

fn explain(seed: u64, agreed: &[Event], how: &str) -> String {
    let mut text = format!("the program is not deterministic: two runs of seed {seed} differ.\n");
    if !agreed.is_empty() {
        text.push_str("The last events that they share:\n");
    }
    agreed.iter().for_each(|event| _ = writeln!(text, "{event}"));
    format!("{text}{how}\n{CAUSES}")
}
