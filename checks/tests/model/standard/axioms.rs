//! What C++20 allows, straight from `[intro.races]`, `[atomics.order]` and `[atomics.fences]`.
//!
//! It lists every candidate execution, and keeps those that break no rule. It shares nothing with the
//! simulator. One rule is added: no load sees a store that can only run after it.

use std::sync::atomic::Ordering::SeqCst;

use super::program::{ATOMICS, Action, Op, Outcome, Outcomes, product};

const MAX_OPS: usize = 12;

/// Bit `b` of row `a` says that `a` is related to `b`.
#[derive(Clone, Copy, PartialEq)]
struct Relation([u16; MAX_OPS]);

impl Relation {
    fn of(len: usize, holds: impl Fn(usize, usize) -> bool) -> Self {
        let row = |a| (0..len).filter(|&b| a < len && holds(a, b)).map(|b| 1 << b).sum();
        Self(std::array::from_fn(row))
    }

    fn has(&self, a: usize, b: usize) -> bool {
        self.0[a] >> b & 1 == 1
    }

    fn or(self, other: Self) -> Self {
        Self(std::array::from_fn(|a| self.0[a] | other.0[a]))
    }

    fn then(self, other: Self) -> Self {
        let through = |row: u16| (0..MAX_OPS).filter(move |b| row >> b & 1 == 1);
        Self(self.0.map(|row| through(row).fold(0, |all, b| all | other.0[b])))
    }

    fn closure(self) -> Self {
        let wider = self.or(self.then(self));
        if wider == self { self } else { wider.closure() }
    }

    fn is_irreflexive(self) -> bool {
        (0..MAX_OPS).all(|a| !self.has(a, a))
    }
}

pub(super) fn allowed(ops: &[Op]) -> Outcomes {
    let writes = |atomic| {
        Vec::from_iter(
            (0..ops.len()).filter(|&a| ops[a].action.writes() && ops[a].atomic == atomic),
        )
    };
    let mut outcomes = Outcomes::new();
    for orders in product((0..ATOMICS).map(|atomic| permutations(writes(atomic)))) {
        let places = ops.iter().enumerate().map(|(a, op)| {
            let order = &orders[op.atomic];
            match order.iter().position(|&write| write == a) {
                Some(place) => vec![place],
                None if op.action == Action::Load => (0..=order.len()).collect(),
                None => vec![0],
            }
        });
        for places in product(places) {
            let execution = Execution { ops, orders: &orders, places };
            outcomes.extend(execution.is_consistent().then(|| execution.outcome()));
        }
    }
    outcomes
}

fn permutations(items: Vec<usize>) -> Vec<Vec<usize>> {
    let mut all = product(items.iter().map(|_| items.clone()));
    all.retain(|order| items.iter().all(|item| order.contains(item)));
    all
}

struct Execution<'a> {
    ops: &'a [Op],
    /// Each atomic's writes, in its modification order.
    orders: &'a [Vec<usize>],
    /// For each access, how many of those come before it. One that reads takes the last one's value.
    places: Vec<usize>,
}

impl Execution<'_> {
    fn is_consistent(&self) -> bool {
        let Self { ops, orders, places } = self;
        let relation = |holds: &dyn Fn(usize, usize) -> bool| Relation::of(ops.len(), holds);
        let those = |is_kept: &dyn Fn(Op) -> bool| relation(&|a, b| a == b && is_kept(ops[a]));
        let is_fence = |op: Op| op.action == Action::Fence;

        let sequenced = relation(&|a, b| a < b && ops[a].thread == ops[b].thread);
        let read_by = relation(&|a, b| {
            ops[b].action.reads() && orders[ops[b].atomic][..places[b]].last() == Some(&a)
        });
        let rank = |a: usize| (places[a], ops[a].action.writes());
        let coherence = relation(&|a, b| {
            let are_accesses = !is_fence(ops[a]) && !is_fence(ops[b]);
            are_accesses && ops[a].atomic == ops[b].atomic && rank(a) < rank(b)
        });

        let releases = those(&|op| op.releases() && op.action.writes())
            .or(those(&|op| op.releases() && is_fence(op)).then(sequenced));
        let acquires = those(&|op| op.acquires() && op.action.reads())
            .or(sequenced.then(those(&|op| op.acquires() && is_fence(op))));
        // Only an update both reads and is read, so this follows release sequences.
        let synchronises = releases.then(read_by.closure()).then(acquires);
        let happens = sequenced.or(synchronises).closure();

        let sequential = those(&|op| op.ordering == SeqCst);
        let fences = those(&|op| op.ordering == SeqCst && is_fence(op));
        let accesses = those(&|op| op.ordering == SeqCst && !is_fence(op));
        let strongly = sequenced
            .or(accesses.then(synchronises).then(accesses))
            .or(sequenced.then(happens).then(sequenced))
            .closure();
        let (left, right) = (accesses.or(fences.then(happens)), accesses.or(happens.then(fences)));
        let total = sequential.then(strongly).then(sequential).or(left.then(coherence).then(right));

        sequenced.or(read_by).closure().is_irreflexive()
            && happens.then(coherence).is_irreflexive()
            && total.closure().is_irreflexive()
    }

    fn outcome(&self) -> Outcome {
        let Self { ops, orders, places } = self;
        let value_after = |writes: &[usize]| {
            writes.iter().fold(0, |value, &write| match ops[write].action {
                Action::Store(new) => new,
                _ => value + 1,
            })
        };
        let reads = ops.iter().zip(places).filter(|(op, _)| op.action.reads());
        let reads = reads.map(|(op, &place)| value_after(&orders[op.atomic][..place]));
        (reads.collect(), std::array::from_fn(|atomic| value_after(&orders[atomic])))
    }
}
