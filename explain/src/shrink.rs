//! Makes a failure small: first its shape, and then the number of its unusual choices.
//!
//! The effort is counted in steps, so one failure always shrinks to the same run.

use std::collections::BTreeSet;

/// Another shape gives another schedule, so it gets several seeds to fail with.
const SEEDS_PER_SHAPE: u64 = 48;
/// The usual effort. A large failure gets the steps of `RUNS` like itself on top.
const STEPS: u64 = 4_000_000;
const RUNS: u64 = 4;

/// A program that has failed, and that can be run again.
pub trait Subject {
    /// All that decides one run.
    type Case: Clone;
    /// A run that fails in the same way as the first.
    type Failed;

    /// Runs `case`, and gives the run if it fails in that way.
    fn attempt(&mut self, case: Self::Case) -> Option<Self::Failed>;

    /// What all its runs have cost so far.
    fn steps_taken(&self) -> u64;

    /// That which gave `failed`.
    fn case_of(failed: &Self::Failed) -> &Self::Case;

    /// The cases that are smaller in one way, the boldest first.
    fn smaller(&self, case: &Self::Case) -> Vec<Self::Case>;

    /// The same shape, with a seed that is so much `later`.
    fn reseeded(&mut self, case: &Self::Case, later: u64) -> Self::Case;

    /// The kind of each choice in the run that is not the plain one.
    fn choices(failed: &Self::Failed) -> Vec<u8>;

    /// The case that makes only the choices with these indices, if there is one.
    fn keeping(failed: &Self::Failed, indices: &[usize]) -> Option<Self::Case>;
}

/// The effort that suits a failure which took so many `steps`.
pub fn usual_effort(steps: u64) -> u64 {
    STEPS + RUNS * steps
}

/// The smallest run found, in about so many steps of `effort`, that fails as `best` does.
pub fn shrink<S: Subject>(subject: &mut S, mut best: S::Failed, effort: u64) -> S::Failed {
    let mut search = Search { subject, limit: 0 };
    search.allow(effort / 8 * 3);
    while let Some(smaller) = search.smaller_shape(S::case_of(&best)) {
        best = smaller;
    }
    search.allow(effort / 8);
    let shape = S::case_of(&best).clone();
    for later in 1..=SEEDS_PER_SHAPE {
        let is_calmer = |other: &S::Failed| S::choices(other).len() < S::choices(&best).len();
        if let Some(other) = search.reseed(&shape, later).filter(is_calmer) {
            best = other;
        }
    }
    search.allow(effort / 2);
    search.fewer_choices(best)
}

struct Search<'a, S> {
    subject: &'a mut S,
    limit: u64,
}

impl<S: Subject> Search<'_, S> {
    fn allow(&mut self, steps: u64) {
        self.limit = self.subject.steps_taken().saturating_add(steps);
    }

    fn may_go_on(&self) -> bool {
        self.subject.steps_taken() < self.limit
    }

    fn attempt(&mut self, case: S::Case) -> Option<S::Failed> {
        self.may_go_on().then(|| self.subject.attempt(case))?
    }

    fn reseed(&mut self, case: &S::Case, later: u64) -> Option<S::Failed> {
        let case = self.may_go_on().then(|| self.subject.reseeded(case, later))?;
        self.attempt(case)
    }

    fn smaller_shape(&mut self, case: &S::Case) -> Option<S::Failed> {
        let shapes = self.subject.smaller(case);
        shapes.iter().find_map(|shape| self.attempt(shape.clone())).or_else(|| {
            let reseed = |shape| (1..=SEEDS_PER_SHAPE).find_map(|later| self.reseed(shape, later));
            shapes.iter().find_map(reseed)
        })
    }

    /// Leaves out each kind of choice as a whole, and then ever shorter stretches of the rest.
    fn fewer_choices(&mut self, mut best: S::Failed) -> S::Failed {
        loop {
            let before = S::choices(&best);
            for kind in BTreeSet::from_iter(before.iter().copied()) {
                self.leave_out(&mut best, |_, its| its == kind);
            }
            let mut len = S::choices(&best).len().next_power_of_two();
            while len > 1 && self.may_go_on() {
                len /= 2;
                // From the end, since a change disturbs only what comes after it.
                for stretch in (0..S::choices(&best).len().div_ceil(len)).rev() {
                    self.leave_out(&mut best, |index, _| index / len == stretch);
                }
            }
            if S::choices(&best).len() >= before.len() {
                return best;
            }
        }
    }

    fn leave_out(&mut self, best: &mut S::Failed, is_left_out: impl Fn(usize, u8) -> bool) {
        if !self.may_go_on() {
            return;
        }
        let choices = S::choices(best);
        let kept = Vec::from_iter((0..choices.len()).filter(|&at| !is_left_out(at, choices[at])));
        if kept.len() < choices.len()
            && let Some(smaller) = S::keeping(best, &kept).and_then(|case| self.attempt(case))
        {
            *best = smaller;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fails if it has at least 5 ranks, and the choices 3 and 11.
    struct Toy(u64);

    impl Subject for Toy {
        type Case = (u32, Vec<u8>);
        type Failed = Self::Case;

        fn attempt(&mut self, case: Self::Case) -> Option<Self::Case> {
            self.0 += 1;
            (case.0 >= 5 && case.1.contains(&3) && case.1.contains(&11)).then_some(case)
        }

        fn steps_taken(&self) -> u64 {
            self.0
        }

        fn case_of(failed: &Self::Case) -> &Self::Case {
            failed
        }

        fn smaller(&self, (ranks, choices): &Self::Case) -> Vec<Self::Case> {
            vec![(ranks / 2, choices.clone()), (ranks - 1, choices.clone())]
        }

        fn reseeded(&mut self, case: &Self::Case, _: u64) -> Self::Case {
            case.clone()
        }

        fn choices(failed: &Self::Case) -> Vec<u8> {
            failed.1.iter().map(|choice| choice % 4).collect()
        }

        fn keeping((ranks, choices): &Self::Case, indices: &[usize]) -> Option<Self::Case> {
            Some((*ranks, indices.iter().map(|&at| choices[at]).collect()))
        }
    }

    #[test]
    fn a_failure_shrinks_to_what_it_needs_and_no_further_than_the_effort_allows() {
        let large = (100, Vec::from_iter(0..40));
        assert_eq!(shrink(&mut Toy(0), large.clone(), 1000), (5, vec![3, 11]));
        let mut toy = Toy(0);
        assert_eq!(shrink(&mut toy, large, 8).0, 12);
        assert!(toy.0 <= 8, "{} steps", toy.0);
    }
}
