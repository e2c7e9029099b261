//! The jobs on this machine at one moment, and the links that lead from one to another.

use std::collections::BTreeMap;
use std::io;

use rustix::time::{ClockId, clock_gettime};

use super::board::{Board, Peer};
use super::find::{self, Process};
use super::job::{Job, Member};

/// A rank of any job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Node {
    /// Its place in [`Scene::jobs`].
    pub(super) job: usize,
    pub(super) rank: u32,
}

#[derive(Debug, Default)]
pub(super) struct Scene {
    pub(super) jobs: Vec<Job>,
    /// The ends of each link that `connect` has made, each with its number for the other.
    ends: BTreeMap<u64, Vec<(Node, u32)>>,
}

impl Scene {
    pub(super) fn new(boards: Vec<(Process, Board)>) -> Self {
        let mut jobs = BTreeMap::<_, Vec<_>>::new();
        for (process, board) in boards {
            jobs.entry((board.job.clone(), board.instance)).or_default().push((process, board));
        }
        let now = clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default();
        let jobs = jobs.into_values().map(|boards| Job::new(boards, now)).collect();
        let mut scene = Self { jobs, ends: BTreeMap::new() };
        let mut ends = BTreeMap::<_, Vec<_>>::new();
        for node in scene.nodes() {
            for (&number, peer) in &scene.member(node).board.peers {
                peer.link_id.inspect(|&id| ends.entry(id).or_default().push((node, number)));
            }
        }
        scene.ends = ends;
        scene
    }

    /// The jobs that have the name `wanted`. Failing that, those of the process with that id, or else
    /// those that it has started.
    pub(super) fn matching(&self, wanted: Option<&str>) -> io::Result<Vec<usize>> {
        let pick = |is_it: &dyn Fn(&Job) -> bool| {
            Vec::from_iter((0..self.jobs.len()).filter(|&job| is_it(&self.jobs[job])))
        };
        let named = pick(&|job| wanted.is_none_or(|name| job.has_name(name)));
        let pid = wanted.and_then(|text| text.trim().parse::<u32>().ok());
        let Some(pid) = pid.filter(|_| named.is_empty()) else { return Ok(named) };
        let own = pick(&|job| job.has_process(|its| its == pid));
        if !own.is_empty() {
            return Ok(own);
        }
        let started = find::descendants(pid, &find::processes()?);
        Ok(pick(&|job| job.has_process(|its| started.contains(&its))))
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = Node> {
        let jobs = self.jobs.iter().enumerate();
        jobs.flat_map(|(job, it)| it.ranks.keys().map(move |&rank| Node { job, rank }))
    }

    pub(super) fn member(&self, node: Node) -> &Member {
        &self.jobs[node.job].ranks[&node.rank]
    }

    /// The same job in another scene.
    pub(super) fn twin(&self, job: &Job) -> Option<&Job> {
        self.jobs.iter().find(|other| other.is_same(job))
    }

    /// The rank that `node` calls `peer`, and what that calls `node`.
    pub(super) fn far_end(&self, node: Node, peer: u32) -> Option<(Node, u32)> {
        let job = &self.jobs[node.job];
        if peer < job.size {
            return job
                .ranks
                .contains_key(&peer)
                .then_some((Node { rank: peer, ..node }, node.rank));
        }
        let ends = self.ends.get(&job.record(node.rank, peer)?.link_id?)?;
        ends.iter().copied().find(|&end| end != (node, peer))
    }

    /// The record that `peer` keeps about `node`.
    pub(super) fn far_record(&self, node: Node, peer: u32) -> Option<&Peer> {
        let (far, number) = self.far_end(node, peer)?;
        self.jobs[far.job].record(far.rank, number)
    }

    /// The name by which `node` and `peer` have met, unless they are of one job.
    pub(super) fn met_by(&self, node: Node, peer: u32) -> Option<&str> {
        let id = self.jobs[node.job].record(node.rank, peer)?.link_id?;
        let name_at = |&(end, _): &(Node, u32)| self.member(end).board.names.get(&id);
        self.ends.get(&id)?.iter().find_map(name_at).map(String::as_str)
    }

    /// The messages that `peer` has sent, and that `node` has yet to take out of their link.
    pub(super) fn unread(&self, node: Node, peer: u32) -> Option<u64> {
        let taken =
            self.jobs[node.job].record(node.rank, peer).map_or(0, |it| it.received.messages);
        Some(self.far_record(node, peer)?.sent.messages.saturating_sub(taken))
    }
}
