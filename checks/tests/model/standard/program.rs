//! Litmus tests as data.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

/// `x`, `y` and `z`, which start as 0.
pub(super) const ATOMICS: usize = 3;

/// What each load and addition has read, in the order of the source, and each atomic's last value.
pub(super) type Outcome = (Vec<u64>, [u64; ATOMICS]);
pub(super) type Outcomes = BTreeSet<Outcome>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Load,
    Store(u64),
    /// Adds 1.
    Add,
    Fence,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Op {
    pub(super) thread: usize,
    pub(super) action: Action,
    pub(super) atomic: usize,
    /// A relaxed fence is none at all.
    pub(super) ordering: Ordering,
}

impl Action {
    pub(super) fn orderings(self) -> &'static [Ordering] {
        match self {
            Self::Load => &[Relaxed, Acquire, SeqCst],
            Self::Store(_) => &[Relaxed, Release, SeqCst],
            Self::Add | Self::Fence => &[Relaxed, Acquire, Release, AcqRel, SeqCst],
        }
    }

    pub(super) fn reads(self) -> bool {
        matches!(self, Self::Load | Self::Add)
    }

    pub(super) fn writes(self) -> bool {
        matches!(self, Self::Store(_) | Self::Add)
    }
}

impl Op {
    pub(super) fn acquires(self) -> bool {
        matches!(self.ordering, Acquire | AcqRel | SeqCst)
    }

    pub(super) fn releases(self) -> bool {
        matches!(self.ordering, Release | AcqRel | SeqCst)
    }
}

pub(super) fn threads(ops: &[Op]) -> usize {
    ops.last().map_or(0, |op| op.thread + 1)
}

/// Every way to take one item from each list.
pub(super) fn product<T: Clone>(lists: impl Iterator<Item = Vec<T>>) -> Vec<Vec<T>> {
    lists.fold(vec![vec![]], |heads, list| {
        let extend = |head: &Vec<T>, item: &T| [head, std::slice::from_ref(item)].concat();
        heads.iter().flat_map(|head| list.iter().map(|item| extend(head, item))).collect()
    })
}

/// The programs that `source` stands for. `|` parts its threads. `Wx1` stores 1 to `x`, `Rx` loads it,
/// `Ax` adds to it, and `F` is a fence. A capital takes each ordering in turn, and a small letter is relaxed.
pub(super) fn mixes(source: &str) -> Vec<Vec<Op>> {
    let threads = source.split('|').enumerate();
    let words =
        threads.flat_map(|(thread, text)| text.split_whitespace().map(move |w| (thread, w)));
    product(words.map(|(thread, word)| {
        let letters = word.as_bytes();
        let action = match letters[0].to_ascii_uppercase() {
            b'W' => Action::Store(word[2..].parse().unwrap()),
            b'R' => Action::Load,
            b'A' => Action::Add,
            _ => Action::Fence,
        };
        let atomic = letters.get(1).map_or(0, |name| usize::from(name - b'x'));
        let orderings =
            if letters[0].is_ascii_uppercase() { action.orderings() } else { &[Relaxed] };
        orderings.iter().map(|&ordering| Op { thread, action, atomic, ordering }).collect()
    }))
}
