//! The model of a program's atomics, against the standard's rules and the usual litmus tests.

mod axioms;
mod program;
mod runs;

use std::sync::atomic::Ordering::SeqCst;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shmlink_model::BareMemory;

use crate::support::seeds;
use program::{Action, Op, Outcome, Outcomes, mixes, threads};

const WINDOW: usize = BareMemory::WINDOW;

/// A test, the outcome that no interleaving gives, and the orderings with which C++20 forbids that.
struct Litmus {
    name: &'static str,
    source: &'static str,
    reads: &'static [u64],
    /// Of `x` and so on, as far as they matter.
    last: &'static [u64],
    is_forbidden: fn(&[Op]) -> bool,
}

/// Whether `from` releases and `to` acquires.
fn sync(ops: &[Op], from: usize, to: usize) -> bool {
    ops[from].releases() && ops[to].acquires()
}

fn sc(ops: &[Op], indices: &[usize]) -> bool {
    indices.iter().all(|&index| ops[index].ordering == SeqCst)
}

macro_rules! litmus {
    ($($name:literal: $source:literal, $reads:expr, $last:expr, $is_forbidden:expr;)*) => {
        [$(Litmus { name: $name, source: $source, reads: &$reads, last: &$last, is_forbidden: $is_forbidden }),*]
    };
}

const TESTS: &[Litmus] = &litmus! {
    "MP": "Wx1 Wy1 | Ry Rx", [1, 0], [], |o| sync(o, 1, 2);
    "SB": "Wx1 Ry | Wy1 Rx", [0, 0], [], |o| sc(o, &[0, 1, 2, 3]);
    "S": "Wx2 Wy1 | Ry Wx1", [1], [2], |o| sync(o, 1, 2);
    "R": "Wx1 Wy1 | Wy2 Rx", [0], [1, 2], |o| sc(o, &[0, 1, 2, 3]);
    "2+2W": "Wx1 Wy2 | Wy1 Wx2", [], [1, 1], |o| sc(o, &[0, 1, 2, 3]);
    "CoRR": "Wx1 | Rx Rx", [1, 0], [], |_| true;
    "CoWR": "Wx1 Rx | Wx2", [2], [1], |_| true;
    "CoRW": "Rx Wx1 | Wx2", [2], [2], |_| true;
    "CoWW": "Wx1 Wx2 | Rx", [0], [1], |_| true;
    "atomicity": "Ax | Ax", [0, 0], [], |_| true;
    "a store ends a release sequence": "wx1 Wy1 wy2 | Ry rx", [2, 0], [], |_| false;
    "SB+updates": "Ax Ry | Ay Rx", [0, 0, 0, 0], [], |o| sc(o, &[0, 1, 2, 3]);
    "MP+fences": "Wx1 F Wy1 | Ry F Rx", [1, 0], [],
        |o| (o[1].releases() || o[2].releases()) && (o[3].acquires() || o[4].acquires());
    "SB+fences": "Wx1 F Ry | Wy1 F Rx", [0, 0], [],
        |o| (sc(o, &[1]) || sc(o, &[0, 2])) && (sc(o, &[4]) || sc(o, &[3, 5]));
    "R+fences": "wx1 F wy1 | wy2 F rx", [0], [1, 2], |o| sc(o, &[1, 4]);
    "2+2W+fences": "wx1 F wy2 | wy1 F wx2", [], [1, 1], |o| sc(o, &[1, 4]);
    "WRC": "Wx1 | Rx Wy1 | Ry Rx", [1, 1, 0], [], |o| sync(o, 2, 3);
    "RWC": "Wx1 | Rx Ry | Wy1 Rx", [1, 0, 0], [], |o| sc(o, &[1, 2, 3, 4]);
    "ISA2": "Wx1 Wy1 | Ry Wz1 | Rz Rx", [1, 1, 0], [], |o| sync(o, 1, 2) && sync(o, 3, 4);
    "IRIW": "Wx1 | Rx Ry | Ry Rx | Wy1", [1, 0, 1, 0], [], |o| sc(o, &[1, 2, 3, 4]);
    "Z6.U": "Wx1 Wy1 | Ay ry | Wy3 Rx", [1, 3, 0], [1, 3], |o| sc(o, &[0, 1, 4, 5]);
    "an update carries a release sequence on": "wx1 Wy1 | Ay | Ry rx", [1, 2, 0], [], |o| sync(o, 1, 3);
    "RWC+fences": "wx1 | rx F ry | wy1 F rx", [1, 0, 0], [], |o| sc(o, &[2, 5]);
    "ISA2+fences": "wx1 F wy1 | ry wz1 | rz F rx", [1, 1, 0], [], |_| false;
    "IRIW+fences": "wx1 | rx F ry | ry F rx | wy1", [1, 0, 1, 0], [], |o| sc(o, &[2, 5]);
};

impl Litmus {
    fn is_weak(&self, (reads, last): &Outcome) -> bool {
        reads == self.reads && last.starts_with(self.last)
    }

    fn judge(&self, ops: &[Op], found: &Outcomes) {
        let is_found = found.iter().any(|outcome| self.is_weak(outcome));
        assert_eq!(is_found, !(self.is_forbidden)(ops), "{}: {ops:?}", self.name);
        assert_eq!(found, &axioms::allowed(ops), "{}: {ops:?}", self.name);
    }
}

/// A prime `stride` still gives each operation each of its orderings.
fn judge_the_model(stride: usize) {
    for test in TESTS {
        let mixes = mixes(test.source);
        for ops in mixes.iter().step_by(if mixes.len() > 81 { stride } else { 1 }) {
            test.judge(ops, &runs::of_the_model(ops, WINDOW));
        }
    }
}

#[test]
fn the_model_gives_exactly_the_standard_s_outcomes() {
    judge_the_model(7);
}

#[test]
#[ignore = "a deep run, which .ci/run makes"]
fn deep_it_does_in_every_mix_of_orderings() {
    judge_the_model(1);
}

/// C++20 allows it unless one thread synchronises with the other.
#[test]
fn load_buffering_is_beyond_the_model() {
    for ops in mixes("Rx Wy1 | Ry Wx1") {
        let reads = runs::of_the_model(&ops, WINDOW).into_iter().map(|(reads, _)| reads);
        assert_eq!(Vec::from_iter(reads), [[0, 0], [0, 1], [1, 0]]);
    }
}

#[test]
fn interleavings_finds_them_for_two_ranks() {
    for test in TESTS {
        let mixes = mixes(test.source);
        // A prime stride, so that each operation still takes each of its orderings.
        let stride = if mixes.len() > 81 { 23 } else { 1 };
        for ops in mixes.iter().rev().step_by(stride).filter(|ops| threads(ops) == 2) {
            test.judge(ops, &runs::of_interleavings(ops));
        }
    }
}

#[test]
fn seeds_find_the_weak_outcome_of_the_strongest_mix_that_has_one() {
    for test in TESTS {
        let mut mixes = mixes(test.source);
        let Some(ops) = mixes.drain(..).rfind(|ops| !(test.is_forbidden)(ops)) else { continue };
        let found = runs::of_seeds(&ops, 3000);
        assert!(found.is_subset(&axioms::allowed(&ops)), "{}: {found:?}", test.name);
        assert!(found.iter().any(|outcome| test.is_weak(outcome)), "{}: {ops:?}", test.name);
    }
}

/// Two or three threads with seven operations, of which half are `SeqCst`.
fn random_program(seed: u64) -> Vec<Op> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let shapes: [&[usize]; 3] = [&[3, 4], &[2, 2, 3], &[1, 3, 3]];
    let shape = shapes.choose(&mut rng).unwrap().iter().enumerate();
    let threads = shape.flat_map(|(thread, &len)| std::iter::repeat_n(thread, len));
    let op = |(thread, number): (usize, u64)| {
        let store = Action::Store(10 * number);
        let actions = [Action::Load, Action::Load, store, store, Action::Add, Action::Fence];
        let action = *actions.choose(&mut rng).unwrap();
        let ordering =
            if rng.random() { SeqCst } else { *action.orderings().choose(&mut rng).unwrap() };
        Op { thread, action, atomic: rng.random_range(0..2), ordering }
    };
    threads.zip(1..).map(op).collect()
}

#[test]
fn random_programs_have_the_standard_s_outcomes_and_a_short_window_only_loses_some() {
    let mut has_lost = false;
    for ops in seeds(60).map(random_program) {
        let allowed = axioms::allowed(&ops);
        assert_eq!(runs::of_the_model(&ops, WINDOW), allowed, "{ops:?}");
        for window in [2, 3] {
            let found = runs::of_the_model(&ops, window);
            assert!(found.is_subset(&allowed), "with a window of {window}: {ops:?}");
            has_lost |= found != allowed;
        }
    }
    assert!(has_lost, "no window was ever full");
}
