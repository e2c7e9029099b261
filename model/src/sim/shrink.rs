//! Makes a failure small: few faults, low parameters, and few choices that are not the plain ones.
//!
//! The effort is counted in steps, so one failure always shrinks to the same run.

use std::cell::Cell;
use std::panic;
use std::sync::Once;

use super::case::Case;
use super::choice::{Choice, Kind};
use super::report::{Complaint, Failed};
use super::series::Subject;
use super::{Run, Schedule};

/// Other faults or parameters give another schedule, so they get several seeds to fail with.
const SEEDS_PER_SHAPE: u64 = 48;
/// The effort, unless another is given. A large failure gets the steps of `RUNS` like itself on top.
const STEPS: u64 = 4_000_000;
const RUNS: u64 = 4;
/// What to set a run up costs, in steps.
const OVERHEAD: u64 = 200;

/// Says what is wrong with a run that the simulator found nothing wrong with, if anything is.
pub(super) type Judge<'a, T> = &'a mut dyn FnMut(&Run<T>) -> Option<Complaint>;

/// The smallest run found that fails in the same way. There is none if the failure does not repeat.
pub(super) fn shrink<T: 'static>(
    subject: &Subject<T>,
    failed: &Failed<T>,
    judge: Judge<'_, T>,
    steps: Option<u64>,
) -> Option<Failed<T>> {
    let budget = steps.unwrap_or(STEPS + RUNS * failed.run.steps);
    let mut search =
        Search { subject, judge, symptom: failed.symptom(), steps_left: budget / 8 * 3 };
    quietly(|| {
        let mut best = search.attempt(failed.scripted())?;
        // The seed alone does not give the schedules of an exhaustive search.
        if !matches!(subject.rules.schedule, Schedule::Exhaustive { .. }) {
            best.case = failed.case.clone();
        }
        while let Some(smaller) = search.smaller_shape(&best.case) {
            best = smaller;
        }
        search.steps_left = budget / 8;
        for seed in (1..=SEEDS_PER_SHAPE).map(|later| failed.case.seed.wrapping_add(later)) {
            let calmer =
                |other: &Failed<T>| other.run.notes.choices.len() < best.run.notes.choices.len();
            if let Some(other) = search.redraw(&best.case, seed).filter(calmer) {
                best = other;
            }
        }
        search.steps_left = budget / 2;
        Some(search.fewer_choices(best))
    })
}

struct Search<'a, T> {
    subject: &'a Subject<T>,
    judge: Judge<'a, T>,
    symptom: String,
    steps_left: u64,
}

impl<T: 'static> Search<'_, T> {
    fn run(&mut self, case: &Case) -> Run<T> {
        let run = self.subject.run(case);
        self.steps_left = self.steps_left.saturating_sub(run.steps + OVERHEAD);
        run
    }

    /// The run of `case`, if it fails in the same way.
    fn attempt(&mut self, case: Case) -> Option<Failed<T>> {
        let run = (self.steps_left > 0).then(|| self.run(&case))?;
        let complaint = Complaint::about(&run, self.judge)?;
        Some(Failed { case, run, complaint }).filter(|failed| failed.symptom() == self.symptom)
    }

    /// Tries the same plans and parameters under another seed.
    fn redraw(&mut self, like: &Case, seed: u64) -> Option<Failed<T>> {
        let rules = &(self.steps_left > 0).then_some(self.subject)?.rules;
        let bare = Case { parameters: like.parameters.clone(), ..Case::new(rules, seed) };
        let is_wanted = |plan: usize| like.draws[plan].is_some();
        let case = bare.with_faults(rules, is_wanted, None, |case| self.run(case).notes.steps);
        self.attempt(case)
    }

    /// A failure with one plan less, or one parameter lower.
    fn smaller_shape(&mut self, case: &Case) -> Option<Failed<T>> {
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
        shapes.iter().find_map(|shape| self.attempt(shape.clone())).or_else(|| {
            let seeds = (1..=SEEDS_PER_SHAPE).map(|later| case.seed.wrapping_add(later));
            shapes.iter().find_map(|shape| seeds.clone().find_map(|seed| self.redraw(shape, seed)))
        })
    }

    /// Leaves out each kind of choice as a whole, and then ever shorter stretches of the rest.
    fn fewer_choices(&mut self, mut best: Failed<T>) -> Failed<T> {
        loop {
            let before = best.run.notes.choices.len();
            for kind in Kind::ALL {
                self.leave_out(&mut best, |_, choice| choice.point.kind == kind);
            }
            let mut len = best.run.notes.choices.len().next_power_of_two();
            while len > 1 && self.steps_left > 0 {
                len /= 2;
                // From the end, since a change disturbs only what comes after it.
                for stretch in (0..best.run.notes.choices.len().div_ceil(len)).rev() {
                    self.leave_out(&mut best, |index, _| index / len == stretch);
                }
            }
            if best.run.notes.choices.len() == before {
                return best;
            }
        }
    }

    fn leave_out(&mut self, best: &mut Failed<T>, is_left_out: impl Fn(usize, &Choice) -> bool) {
        if self.steps_left == 0 {
            return;
        }
        let choices = &best.run.notes.choices;
        let kept =
            choices.iter().enumerate().filter(|(index, choice)| !is_left_out(*index, choice));
        let script = Vec::from_iter(kept.map(|(_, &choice)| choice));
        if script.len() < choices.len()
            && let Some(smaller) = self.attempt(Case { script: Some(script), ..best.case.clone() })
        {
            *best = smaller;
        }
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
