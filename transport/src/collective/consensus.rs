//! How the survivors of a death come to one view, even if more die meanwhile.
//!
//! Each member first tells all its own vote, and merges those that it hears into an estimate. Then
//! the members take turns, in order of rank: each sends its estimate to all, who adopt it. A link
//! reports a death only after all that was sent, and never reports one falsely. So all adopt the
//! estimate of the first member that lives through its turn, and later turns only repeat it.

use crate::element::{decode, encode};
use crate::layout::Reader;

/// One step of a member. It skips one that would hear from a member which is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Tell(u32),
    Merge(u32),
    Adopt(u32),
}

pub(super) fn script(own: u32, size: u32) -> impl Iterator<Item = Action> {
    let others = move || (0..size).filter(move |&rank| rank != own);
    let turns = (0..own).map(Action::Adopt).chain(others().map(Action::Tell));
    let votes = others().map(Action::Tell).chain(others().map(Action::Merge));
    votes.chain(turns).chain((own + 1..size).map(Action::Adopt))
}

/// A vote, or what is known of all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Estimate {
    /// A bit for each kind of call that a voter is in.
    pub(super) calls: u32,
    pub(super) flags: u64,
    /// Each member's number for a new message space, or 0 if its vote does not count.
    pub(super) numbers: Vec<u32>,
}

impl Estimate {
    pub(super) fn merge(&mut self, vote: &Self) {
        self.calls |= vote.calls;
        self.flags &= vote.flags;
        self.numbers.iter_mut().zip(&vote.numbers).for_each(|(ours, theirs)| *ours |= theirs);
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let Self { calls, flags, numbers } = self;
        [&calls.to_le_bytes()[..], &flags.to_le_bytes(), &encode(numbers)].concat()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut from = Reader(bytes);
        let (calls, flags) = (from.word()?, from.wide()?);
        Some(Self { calls, flags, numbers: decode(from.0).collect() })
    }
}

/// The exhaustive model. Each receive names its sender, so the order in which the members run changes
/// nothing, and all that shows of a death is how many of the member's sends came before it.
#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, VecDeque};

    use super::*;

    /// What each member decides, if it lives to. Each dies at its first send beyond its allowance.
    fn play(scripts: &[Vec<Action>], mut allowances: Vec<u32>) -> Vec<Option<Estimate>> {
        let size = scripts.len();
        let vote = |own: usize| {
            let numbers =
                (0..size).map(|rank| if rank == own { own as u32 + 1 } else { 0 }).collect();
            Estimate { calls: 1, flags: !(1 << own), numbers }
        };
        let (mut states, mut next) = (Vec::from_iter((0..size).map(vote).map(Some)), vec![0; size]);
        let mut links = BTreeMap::<_, VecDeque<_>>::new();
        while (0..size).any(|own| states[own].is_some() && next[own] < scripts[own].len()) {
            let before = next.clone();
            for own in 0..size {
                let Some((&action, mut state)) =
                    scripts[own].get(next[own]).zip(states[own].clone())
                else {
                    continue;
                };
                match action {
                    Action::Tell(_) if allowances[own] == 0 => {
                        (states[own], next[own]) = (None, usize::MAX);
                        continue;
                    }
                    Action::Tell(to) => {
                        allowances[own] -= 1;
                        links.entry((own, to as usize)).or_default().push_back(state.encode());
                    }
                    Action::Merge(from) | Action::Adopt(from) => {
                        let heard = links.entry((from as usize, own)).or_default().pop_front();
                        match (heard.map(|bytes| Estimate::decode(&bytes).unwrap()), action) {
                            (Some(theirs), Action::Merge(_)) => state.merge(&theirs),
                            (Some(theirs), _) => state = theirs,
                            (None, _) if states[from as usize].is_some() => continue,
                            (None, _) => {}
                        }
                    }
                }
                (states[own], next[own]) = (Some(state), next[own] + 1);
            }
            assert_ne!(next, before, "the members wait for each other");
        }
        states
    }

    /// Whether, for every set of deaths, the survivors decide alike and count all their own votes.
    fn always_agrees(size: u32, is_kept: impl Fn(usize) -> bool) -> bool {
        let kept =
            |own| script(own, size).enumerate().filter(|step| is_kept(step.0)).map(|step| step.1);
        let (scripts, fates) =
            (Vec::from_iter((0..size).map(|own| kept(own).collect())), 2 * size - 1);
        (0..fates.pow(size)).all(|case| {
            let decided =
                play(&scripts, (0..size).map(|own| case / fates.pow(own) % fates).collect());
            let mut survivors =
                decided.iter().enumerate().filter_map(|(own, it)| Some((own, it.as_ref()?)));
            let first = decided.iter().flatten().next();
            survivors.all(|(own, it)| {
                Some(it) == first && it.numbers[own] == own as u32 + 1 && it.flags & 1 << own == 0
            })
        })
    }

    #[test]
    fn survivors_agree_whoever_dies_at_whichever_send() {
        assert!((1..=5).all(|size| always_agrees(size, |_| true)));
    }

    #[test]
    fn the_votes_alone_would_not_do() {
        assert!(!always_agrees(3, |step| step < 4));
    }

    #[test]
    fn an_estimate_keeps_every_call_that_it_has_heard_of() {
        let vote = |calls| Estimate { calls, flags: 0, numbers: Vec::new() };
        let mut estimate = vote(1);
        estimate.merge(&vote(2));
        assert_eq!(estimate, vote(3));
    }
}
