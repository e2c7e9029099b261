//! Ranks that wait for each other.
//!
//! A wait ends if any one of the ranks that it names acts. So a rank is *stuck* only if all of those
//! are stuck too. Start with every rank that waits, and strike out those that could be helped by one
//! outside the set. Each that is left waits for another that is left, so there is a cycle among them.

use std::collections::{BTreeMap, BTreeSet};

use super::board::Whom;
use super::job::State;
use super::scene::{Node, Scene};

/// The ranks that are stuck, each with its number for a stuck peer that it waits for, and that peer.
#[derive(Debug)]
pub(super) struct Stuck(BTreeMap<Node, (u32, Node)>);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Cycle {
    /// Each waits for the next, which it knows by this number, and the last for the first.
    pub(super) steps: Vec<(Node, u32)>,
    /// The ranks of one job that are among those, or that wait only for stuck ranks.
    pub(super) stuck: BTreeSet<u32>,
}

impl Stuck {
    /// Those among the ranks that have not moved since `earlier`.
    pub(super) fn in_scene(scene: &Scene, earlier: &Scene) -> Self {
        let awaited = |node: Node| {
            let mut peers = scene.jobs[node.job].waits_for(node.rank);
            peers.remove(&node.rank);
            let far = |peer| Some((peer, scene.far_end(node, peer)?.0));
            let peers: Vec<_> = peers.into_iter().map(far).collect::<Option<_>>()?;
            (!peers.is_empty() && stands_still(scene, earlier, node)).then_some((node, peers))
        };
        let mut stuck: BTreeMap<_, _> = scene.nodes().filter_map(awaited).collect();
        loop {
            let before: BTreeSet<_> = stuck.keys().copied().collect();
            stuck.retain(|_, awaited| awaited.iter().all(|(_, far)| before.contains(far)));
            if stuck.len() == before.len() {
                return Self(stuck.into_iter().map(|(node, awaited)| (node, awaited[0])).collect());
            }
        }
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = Node> {
        self.0.keys().copied()
    }

    /// A cycle that holds up this job.
    pub(super) fn cycle_of(&self, job: usize) -> Option<Cycle> {
        let stuck: BTreeSet<_> =
            self.nodes().filter(|it| it.job == job).map(|it| it.rank).collect();
        let (mut node, mut steps) = (Node { job, rank: *stuck.first()? }, Vec::new());
        loop {
            let (peer, next) = self.0[&node];
            steps.push((node, peer));
            if let Some(start) = steps.iter().position(|step| step.0 == next) {
                steps.drain(..start);
                return Some(Cycle { steps, stuck });
            }
            node = next;
        }
    }
}

/// Whether only ranks that are known could end the waits of `node`, and nothing has happened to it.
fn stands_still(scene: &Scene, earlier: &Scene, node: Node) -> bool {
    let (job, member) = (&scene.jobs[node.job], scene.member(node));
    let Some(before) = earlier.twin(job).and_then(|job| job.ranks.get(&node.rank)) else {
        return false;
    };
    let is_closed = |whom: &Whom| match whom {
        Whom::Ranks(_) | Whom::Holders => true,
        Whom::AnyRank => job.remote == 0,
        Whom::AnyProcess => false,
    };
    // One that has yet to get a core may be about to find what it waits for.
    let has_news = || member.board.peers.keys().any(|&peer| scene.unread(node, peer) > Some(0));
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
    fn job(waits: &[Option<Whom>], since_s: u64) -> Scene {
        let (size, since) = (waits.len() as u32, Duration::from_secs(since_s));
        let boards = waits.iter().zip(0..).map(|(whom, rank)| {
            let wait = |whom| Wait { what: String::new(), since, has_deadline: false, whom };
            let waits = whom.clone().map(wait).into_iter().collect();
            let board = Board { instance: 1, rank, size, locals: size, waits, ..Board::default() };
            (Process::default(), board)
        });
        Scene::new(boards.collect())
    }

    fn on(ranks: &[u32]) -> Option<Whom> {
        Some(Whom::Ranks(ranks.to_vec()))
    }

    fn cycle_in(scene: &Scene, earlier: &Scene) -> Option<Cycle> {
        Stuck::in_scene(scene, earlier).cycle_of(0)
    }

    fn cycle(waits: &[Option<Whom>]) -> Option<Vec<u32>> {
        let cycle = cycle_in(&job(waits, 0), &job(waits, 0))?;
        Some(cycle.steps.iter().map(|(node, _)| node.rank).collect())
    }

    #[test]
    fn a_cycle_leaves_out_those_that_only_wait_for_it() {
        let job = job(&[on(&[3]), on(&[2]), on(&[3]), on(&[1]), None], 0);
        let steps = [(3, 1), (1, 2), (2, 3)].map(|(rank, next)| (Node { job: 0, rank }, next));
        let expected = Cycle { steps: steps.into(), stuck: [0, 1, 2, 3].into() };
        assert_eq!(cycle_in(&job, &job), Some(expected));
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
        assert_eq!(cycle_in(&job(&waits, 2), &job(&waits, 1)), None);
        let mut job = job(&waits, 1);
        let sent = Peer { sent: Traffic { messages: 1, bytes: 0 }, ..Peer::default() };
        job.jobs[0].ranks.get_mut(&0).unwrap().board.peers.insert(1, sent);
        job.jobs[0].ranks.get_mut(&1).unwrap().board.peers.insert(0, Peer::default());
        assert_eq!(cycle_in(&job, &job), None);
        job.jobs[0].ranks.get_mut(&1).unwrap().state = State::Stopped;
        assert!(cycle_in(&job, &job).is_some());
    }
}
