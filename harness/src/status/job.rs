//! The boards of one job, put together.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::board::{Board, Link, NAME_BYTES, Peer, Wait, Whom};
use super::find::Process;

/// No more ranks than this share a machine.
const MAX_LOCALS: u32 = 1 << 16;

#[derive(Debug, Default)]
pub(super) struct Job {
    pub(super) name: String,
    instance: u64,
    pub(super) size: u32,
    /// How many of its ranks are on other machines.
    pub(super) remote: u32,
    /// Those on this machine, as far as they are known.
    pub(super) ranks: BTreeMap<u32, Member>,
    /// On the monotonic clock.
    pub(super) seen_at: Duration,
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) pid: Option<u32>,
    pub(super) state: State,
    /// An empty one, if the rank shows none.
    pub(super) board: Board,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    /// It is in no wait, and may be outside the library.
    Running,
    Waiting,
    Stopped,
    /// It has left the job, or its process has ended.
    Gone,
    /// It has not joined yet.
    Missing,
    /// A peer has a link with it, but it shows no board.
    Unknown,
}

impl State {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Stopped => "stopped",
            Self::Gone => "gone",
            Self::Missing => "missing",
            Self::Unknown => "unknown",
        }
    }
}

impl Job {
    /// There is at least one board.
    pub(super) fn new(boards: Vec<(Process, Board)>, seen_at: Duration) -> Self {
        let Board { ref job, instance, size, locals, .. } = boards[0].1;
        let (name, remote) = (String::from_utf8_lossy(job).into(), size.saturating_sub(locals));
        let mut job = Self { name, instance, size, remote, ranks: BTreeMap::new(), seen_at };
        for (process, board) in boards {
            let state = match (process.is_stopped, board.waits.is_empty()) {
                (true, _) => State::Stopped,
                (_, true) => State::Running,
                (_, false) => State::Waiting,
            };
            job.ranks.insert(board.rank, Member { pid: Some(process.pid), state, board });
        }
        let linked = job.ranks.values().flat_map(|member| &member.board.peers);
        let linked = linked.filter(|&(&rank, peer)| rank < size && peer.pid.is_some());
        let all = 0..if remote == 0 { size.min(MAX_LOCALS) } else { 0 };
        let mut unseen: BTreeSet<u32> = linked.map(|(&rank, _)| rank).chain(all).collect();
        unseen.retain(|rank| !job.ranks.contains_key(rank));
        let unseen: Vec<_> = unseen.into_iter().map(|rank| (rank, job.hearsay(rank))).collect();
        job.ranks.extend(unseen);
        job
    }

    /// What the others know of a rank that shows no board.
    fn hearsay(&self, rank: u32) -> Member {
        let records =
            || self.ranks.values().filter_map(|it| Some((it, it.board.peers.get(&rank)?)));
        let pid = records().find_map(|(member, peer)| member.pid_of(peer));
        let has = |link| records().any(|(_, peer)| peer.link == link);
        let state = match pid.map(Process::of) {
            _ if self.instance == 0 => State::Missing,
            Some(None) => State::Gone,
            _ if !has(Link::Up) || has(Link::Ended) || has(Link::Failed) => State::Gone,
            Some(Some(process)) if process.is_stopped => State::Stopped,
            _ => State::Unknown,
        };
        Member { pid, state, board: Board::default() }
    }

    pub(super) fn has_name(&self, wanted: &str) -> bool {
        let wanted = &wanted.as_bytes()[..wanted.len().min(NAME_BYTES)];
        self.ranks.values().any(|member| member.board.size > 0 && member.board.job == wanted)
    }

    pub(super) fn has_process(&self, is_wanted: impl Fn(u32) -> bool) -> bool {
        let shown = self.ranks.values().filter(|member| member.board.size > 0);
        shown.filter_map(|member| member.pid).any(is_wanted)
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        (&self.name, self.instance) == (&other.name, other.instance)
    }

    /// The ranks of which any one could end a wait of `rank`.
    pub(super) fn awaited(&self, rank: u32, wait: &Wait) -> BTreeSet<u32> {
        if wait.whom == Whom::Holders {
            let peers = self.ranks[&rank].board.peers.iter();
            return peers.filter(|(_, peer)| peer.loans_out > 0).map(|(&other, _)| other).collect();
        }
        let Whom::Ranks(ranks) = &wait.whom else {
            let members = self.ranks.iter().filter(|(_, member)| match member.state {
                State::Missing => true,
                state => state != State::Gone && self.instance != 0,
            });
            let peers =
                self.ranks[&rank].board.peers.iter().filter(|(other, peer)| {
                    peer.link == Link::Up && !self.ranks.contains_key(other)
                });
            let all = members.map(|(&other, _)| other).chain(peers.map(|(&other, _)| other));
            return all.filter(|&other| other != rank).collect();
        };
        ranks.iter().copied().collect()
    }

    /// The same for all its waits together.
    pub(super) fn waits_for(&self, rank: u32) -> BTreeSet<u32> {
        self.ranks[&rank].board.waits.iter().flat_map(|wait| self.awaited(rank, wait)).collect()
    }

    /// The record that `rank` keeps about `peer`.
    pub(super) fn record(&self, rank: u32, peer: u32) -> Option<&Peer> {
        self.ranks.get(&rank)?.board.peers.get(&peer)
    }
}

impl Member {
    /// A process id from another PID namespace means nothing here.
    pub(super) fn pid_of(&self, peer: &Peer) -> Option<u32> {
        peer.pid.filter(|_| self.pid == Some(self.board.pid))
    }
}
