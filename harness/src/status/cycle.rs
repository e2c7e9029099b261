//! Ranks that wait for each other.
//!
//! A wait ends if any one of the ranks that it names acts. So a rank is *stuck* only if all of those
//! are stuck too. Start with every rank that waits, and strike out those that could be helped by one
//! outside the set. Each that is left waits for another that is left, so there is a cycle among them.

use std::collections::{BTreeMap, BTreeSet};

use super::board::Whom;
use super::job::{Job, State};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Cycle {
    /// Each waits for the next, and the last for the first.
    pub(super) ranks: Vec<u32>,
    /// Those, and all that wait only for them or for each other.
    pub(super) stuck: BTreeSet<u32>,
}

impl Cycle {
    /// A cycle among the ranks that have not moved since `earlier`.
    pub(super) fn of(job: &Job, earlier: &Job) -> Option<Self> {
        let still = job.ranks.keys().copied().filter(|&rank| stands_still(job, earlier, rank));
        let mut stuck: BTreeMap<_, _> = still.map(|rank| (rank, job.waits_for(rank))).collect();
        stuck.retain(|rank, awaited| {
            awaited.remove(rank);
            !awaited.is_empty()
        });
        loop {
            let before: BTreeSet<_> = stuck.keys().copied().collect();
            stuck.retain(|_, awaited| awaited.is_subset(&before));
            if stuck.len() == before.len() {
                break;
            }
        }
        let mut ranks = vec![*stuck.keys().next()?];
        loop {
            let next = *stuck[ranks.last()?].first()?;
            if let Some(start) = ranks.iter().position(|&rank| rank == next) {
                ranks.drain(..start);
                return Some(Self { ranks, stuck: stuck.into_keys().collect() });
            }
            ranks.push(next);
        }
    }
}

/// Whether only ranks that are known could end the waits of `rank`, and nothing has happened to it.
fn stands_still(job: &Job, earlier: &Job, rank: u32) -> bool {
    let (member, Some(before)) = (&job.ranks[&rank], earlier.ranks.get(&rank)) else {
        return false;
    };
    let is_closed = |whom: &Whom| match whom {
        Whom::Ranks(_) => true,
        Whom::AnyRank => job.remote == 0,
        Whom::AnyProcess => false,
    };
    // One that has yet to get a core may be about to find what it waits for.
    let has_news = || member.board.peers.keys().any(|&peer| job.unread(rank, peer) > Some(0));
    member.board.waits.iter().all(|wait| is_closed(&wait.whom))
        && member.board.activity == before.board.activity
        && (&member.board.waits, &member.board.peers) == (&before.board.waits, &before.board.peers)
        && (member.state == State::Stopped || !has_news())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::board::{Board, Peer, Traffic, Wait};
    use super::super::find::Process;
    use super::*;

    /// A job in which each rank waits for these, since `since_s`.
    fn job(waits: &[Option<Whom>], since_s: u64) -> Job {
        let (size, since) = (waits.len() as u32, Duration::from_secs(since_s));
        let boards = waits.iter().zip(0..).map(|(whom, rank)| {
            let wait = |whom| Wait { what: String::new(), since, has_deadline: false, whom };
            let waits = whom.clone().map(wait).into_iter().collect();
            let board = Board { instance: 1, rank, size, locals: size, waits, ..Board::default() };
            (Process::default(), board)
        });
        Job::new(boards.collect(), Duration::ZERO)
    }

    fn on(ranks: &[u32]) -> Option<Whom> {
        Some(Whom::Ranks(ranks.to_vec()))
    }

    fn cycle(waits: &[Option<Whom>]) -> Option<Vec<u32>> {
        Cycle::of(&job(waits, 0), &job(waits, 0)).map(|cycle| cycle.ranks)
    }

    #[test]
    fn a_cycle_leaves_out_those_that_only_wait_for_it() {
        let job = job(&[on(&[3]), on(&[2]), on(&[3]), on(&[1]), None], 0);
        let expected = Cycle { ranks: vec![3, 1, 2], stuck: [0, 1, 2, 3].into() };
        assert_eq!(Cycle::of(&job, &job), Some(expected));
    }

    #[test]
    fn a_wait_that_anyone_outside_could_end_is_in_no_cycle() {
        let (any, open) = (Some(Whom::AnyRank), Some(Whom::AnyProcess));
        assert_eq!(cycle(&[any.clone(), on(&[0]), on(&[0])]), Some(vec![0, 1]));
        assert_eq!(cycle(&[any, on(&[0]), None]), None);
        assert_eq!(cycle(&[open, on(&[0])]), None);
        assert_eq!(cycle(&[on(&[1, 2]), on(&[0]), on(&[])]), None);
        assert_eq!(cycle(&[on(&[1]), on(&[7])]), None);
        assert_eq!(cycle(&[on(&[0]), on(&[0])]), None);
    }

    #[test]
    fn ranks_that_move_or_are_about_to_are_in_no_cycle() {
        let waits = [on(&[1]), on(&[0])];
        assert_eq!(Cycle::of(&job(&waits, 2), &job(&waits, 1)), None);
        let mut job = job(&waits, 1);
        let sent = Peer { sent: Traffic { messages: 1, bytes: 0 }, ..Peer::default() };
        job.ranks.get_mut(&0).unwrap().board.peers.insert(1, sent);
        job.ranks.get_mut(&1).unwrap().board.peers.insert(0, Peer::default());
        assert_eq!(Cycle::of(&job, &job), None);
        job.ranks.get_mut(&1).unwrap().state = State::Stopped;
        assert!(Cycle::of(&job, &job).is_some());
    }
}
