//! A simulation's failure, for the shrinker: few faults, low parameters, and few unusual choices.

use std::cell::Cell;
use std::panic;
use std::sync::Once;

use shmlink_explain::shrink::{self, usual_effort};

use super::case::Case;
use super::report::{Complaint, Failed, Judge};
use super::run::Value;
use super::series::Subject;
use super::{Run, Schedule};

/// What to set a run up costs, in steps.
const OVERHEAD: u64 = 200;

/// The smallest run found that fails in the same way. There is none if the failure does not repeat.
pub(super) fn shrink(
    subject: &Subject,
    failed: &Failed,
    judge: Judge<'_>,
    steps: Option<u64>,
) -> Option<Failed> {
    let effort = steps.unwrap_or(usual_effort(failed.run.steps));
    let mut runs = Runs { subject, judge, symptom: failed.symptom(), steps: 0 };
    quietly(|| {
        let mut best =
            (effort > 0).then(|| shrink::Subject::attempt(&mut runs, failed.scripted()))??;
        // The seed alone does not give the schedules of an exhaustive search.
        if !matches!(subject.rules.schedule, Schedule::Exhaustive { .. }) {
            best.case = failed.case.clone();
        }
        Some(shrink::shrink(&mut runs, best, effort))
    })
}

struct Runs<'a, 'j> {
    subject: &'a Subject,
    judge: Judge<'j>,
    symptom: String,
    steps: u64,
}

impl Runs<'_, '_> {
    fn run(&mut self, case: &Case) -> Run<Value> {
        let run = self.subject.run(case);
        self.steps += run.steps + OVERHEAD;
        run
    }
}

impl shrink::Subject for Runs<'_, '_> {
    type Case = Case;
    type Failed = Failed;

    fn attempt(&mut self, case: Case) -> Option<Failed> {
        let mut run = self.run(&case);
        let complaint = Complaint::about(&mut run, self.judge)?;
        Some(Failed { case, run, complaint }).filter(|failed| failed.symptom() == self.symptom)
    }

    fn steps_taken(&self) -> u64 {
        self.steps
    }

    fn case_of(failed: &Failed) -> &Case {
        &failed.case
    }

    /// With one plan less, or one parameter lower.
    fn smaller(&self, case: &Case) -> Vec<Case> {
        let mut shapes = Vec::new();
        for plan in (0..case.draws.len()).filter(|&plan| case.draws[plan].is_some()) {
            let mut shape = case.clone();
            shape.draws[plan] = None;
            shapes.push(shape);
        }
        for (index, (_, values)) in self.subject.rules.parameters.iter().enumerate() {
            let excess = case.parameters[index] - values.start();
            let mut cuts = vec![excess, excess.div_ceil(2), excess.div_ceil(4), 1];
            cuts.dedup();
            for cut in cuts.into_iter().filter(|cut| (1..=excess).contains(cut)) {
                let mut shape = case.clone();
                shape.parameters[index] -= cut;
                shapes.push(shape);
            }
        }
        shapes
    }

    fn reseeded(&mut self, like: &Case, later: u64) -> Case {
        let (rules, parameters) = (&self.subject.rules, like.parameters.clone());
        let bare = Case { parameters, ..Case::new(rules, like.seed.wrapping_add(later)) };
        let is_wanted = |plan: usize| like.draws[plan].is_some();
        bare.with_faults(rules, is_wanted, None, |case| self.run(case).notes.steps)
    }

    fn choices(failed: &Failed) -> Vec<u8> {
        failed.run.notes.choices.iter().map(|choice| choice.point.kind as u8).collect()
    }

    fn keeping(failed: &Failed, indices: &[usize]) -> Option<Case> {
        let script = indices.iter().map(|&index| failed.run.notes.choices[index]).collect();
        Some(Case { script: Some(script), ..failed.case.clone() })
    }
}

/// Runs `work`, and keeps the panics of this thread from being printed meanwhile.
pub(super) fn quietly<R>(work: impl FnOnce() -> R) -> R {
    thread_local!(static IS_QUIET: Cell<bool> = const { Cell::new(false) });
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_QUIET.set(self.0);
        }
    }

    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_QUIET.get() {
                hook(info);
            }
        }));
    });
    let _restore = Restore(IS_QUIET.replace(true));
    work()
}
