//! One node: elections, and the replication of the log.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use shmlink::{Any, Error, Instant, Message, portable};

use crate::journal::{self, to_words};
use crate::links::{Body, Entry, Letter, Links, NODES, PUT, Position};
use crate::machine::{Event, Machine};

const HEARTBEAT: Duration = Duration::from_millis(50);
/// A node that has heard from no leader for between one and two of these stands for election.
const PATIENCE: Duration = Duration::from_millis(150);
const MAX_BATCH: usize = 8;

/// Each record is a term, whether the node has voted in it, and for whom. The last one counts.
const VOTES: &str = "votes";
/// Each record is a place, and the entry that replaces all from that place on.
const LOG: &str = "log";

/// A mistake to make on purpose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bug {
    /// A node votes for a candidate whose log is behind its own.
    SkippedUpToDateCheck,
    /// A node grants its vote before that is durable.
    UnsyncedVote,
}

enum Role {
    Follower,
    Candidate {
        voters: BTreeSet<usize>,
    },
    /// For each node, where to go on, and how many entries it is known to have.
    Leader {
        next: [usize; NODES],
        matched: [usize; NODES],
    },
}

pub struct Node<M: Machine> {
    id: usize,
    machine: M,
    links: Links<M::Platform>,
    bug: Option<Bug>,
    term: u64,
    vote: Option<usize>,
    log: Vec<Entry>,
    committed: usize,
    role: Role,
    /// When a follower stands for election, and a candidate does so again.
    election_due: Instant,
    heartbeat_due: Instant,
    /// The clients' calls, each with the end of the log when its value was added.
    calls: Vec<(Position, Message)>,
}

impl<M: Machine> Node<M> {
    /// Recovers what an earlier process has left, and serves for ever.
    pub fn run(cluster: &str, id: usize, machine: M, bug: Option<Bug>) -> io::Result<Infallible> {
        let [term, has_voted, vote] = journal::recover(&machine, VOTES)?.pop().unwrap_or_default();
        let mut log = Vec::new();
        for [place, term, value] in journal::recover(&machine, LOG)? {
            log.truncate(place as usize);
            log.push(Entry { term, value });
        }
        machine.report(Event::Starts { term, entries: log.len() });
        let mut links = Links::new(cluster)?;
        links.endpoint.listen(&links.name_of(id))?;
        let mut node = Self {
            id,
            machine,
            links,
            bug,
            term,
            vote: (has_voted == 1).then_some(vote as usize),
            log,
            committed: 0,
            role: Role::Follower,
            election_due: Instant::default(),
            heartbeat_due: Instant::default(),
            calls: Vec::new(),
        };
        node.put_off_election();
        loop {
            node.take_turn()?;
        }
    }

    fn take_turn(&mut self) -> io::Result<()> {
        let due = match self.role {
            Role::Follower => self.election_due,
            Role::Candidate { .. } => self.election_due.min(self.heartbeat_due),
            Role::Leader { .. } => self.heartbeat_due,
        };
        let (now, leads) = (self.links.endpoint.now(), matches!(self.role, Role::Leader { .. }));
        if now >= due {
            return if leads || now < self.election_due { self.beat() } else { self.stand() };
        }
        match self.links.endpoint.recv_timeout(Any, Any, due - now) {
            Ok(call) if call.tag() == PUT => self.put(call),
            Ok(message) => Letter::decode(&message).map_or(Ok(()), |letter| self.read(letter)),
            Err(Error::Timeout | Error::PeerGone { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn read(&mut self, Letter { from, term, body }: Letter) -> io::Result<()> {
        if term > self.term {
            if let Role::Leader { .. } = std::mem::replace(&mut self.role, Role::Follower) {
                self.put_off_election();
            }
            self.save_vote(term, None)?;
        }
        match body {
            // The answer's term tells a leader that it has been replaced.
            Body::Append { .. } if term < self.term => {
                self.send(from, Body::Appended { did_fit: false, len: self.log.len() })
            }
            _ if term < self.term => Ok(()),
            Body::Ask(end) => self.consider(from, end),
            Body::Grant => self.count_vote(from),
            Body::Append { after, committed, entries } => {
                self.follow(from, after, committed, &entries)
            }
            Body::Appended { did_fit, len } => self.hear_follower(from, did_fit, len),
        }
    }

    fn stand(&mut self) -> io::Result<()> {
        self.save_vote(self.term + 1, Some(self.id))?;
        self.machine.report(Event::Stands { term: self.term, entries: self.log.len() });
        self.role = Role::Candidate { voters: [self.id].into() };
        self.put_off_election();
        self.beat()
    }

    fn consider(&mut self, candidate: usize, end: Position) -> io::Result<()> {
        let is_up_to_date = end >= self.end() || self.bug == Some(Bug::SkippedUpToDateCheck);
        if !is_up_to_date || self.vote.is_some_and(|vote| vote != candidate) {
            return Ok(());
        }
        if self.vote.is_none() {
            self.save_vote(self.term, Some(candidate))?;
            self.machine.report(Event::Votes { term: self.term, candidate });
        }
        self.put_off_election();
        self.send(candidate, Body::Grant)
    }

    fn save_vote(&mut self, term: u64, vote: Option<usize>) -> io::Result<()> {
        (self.term, self.vote) = (term, vote);
        journal::append(
            &self.machine,
            VOTES,
            [term, vote.is_some().into(), vote.unwrap_or(0) as u64],
        )?;
        let is_for_another = vote.is_some_and(|vote| vote != self.id);
        if is_for_another && self.bug == Some(Bug::UnsyncedVote) {
            return Ok(());
        }
        self.machine.sync(VOTES)
    }

    fn count_vote(&mut self, voter: usize) -> io::Result<()> {
        let Role::Candidate { voters } = &mut self.role else { return Ok(()) };
        if !voters.insert(voter) || voters.len() <= NODES / 2 {
            return Ok(());
        }
        self.role = Role::Leader { next: [self.log.len(); NODES], matched: [0; NODES] };
        self.machine.report(Event::Leads { term: self.term });
        // Entries of earlier terms are committed only along with one of this term.
        self.extend_log(self.log.len(), &[Entry { term: self.term, value: 0 }])?;
        self.beat()
    }

    /// A leader sends each node what it lacks, and a candidate asks again.
    fn beat(&mut self) -> io::Result<()> {
        let me = self.id;
        (0..NODES).filter(|&node| node != me).try_for_each(|node| self.address(node))?;
        self.heartbeat_due = self.links.endpoint.now() + HEARTBEAT;
        Ok(())
    }

    fn address(&mut self, node: usize) -> io::Result<()> {
        let Role::Leader { next, .. } = self.role else {
            return self.send(node, Body::Ask(self.end()));
        };
        let entries = self.log[next[node]..].iter().take(MAX_BATCH).copied().collect();
        let (after, committed) = (self.position(next[node]), self.committed);
        self.send(node, Body::Append { after, committed, entries })
    }

    fn follow(
        &mut self,
        leader: usize,
        after: Position,
        committed: usize,
        entries: &[Entry],
    ) -> io::Result<()> {
        self.role = Role::Follower;
        self.put_off_election();
        if after.len > self.log.len() || self.position(after.len) != after {
            let len = self.log.len().min(after.len.saturating_sub(1));
            return self.send(leader, Body::Appended { did_fit: false, len });
        }
        let pairs = self.log[after.len..].iter().zip(entries);
        let known = pairs.take_while(|(ours, theirs)| ours.term == theirs.term).count();
        if known < entries.len() {
            self.extend_log(after.len + known, &entries[known..])?;
        }
        let len = after.len + entries.len();
        self.commit(committed.min(len));
        self.send(leader, Body::Appended { did_fit: true, len })
    }

    fn hear_follower(&mut self, node: usize, did_fit: bool, len: usize) -> io::Result<()> {
        let Role::Leader { next, matched } = &mut self.role else { return Ok(()) };
        let len = len.min(self.log.len());
        if !did_fit {
            next[node] = next[node].min(len).max(matched[node]);
            return self.address(node);
        }
        matched[node] = matched[node].max(len);
        (next[node], matched[self.id]) = (matched[node], self.log.len());
        let mut sorted = *matched;
        sorted.sort_unstable();
        let with_majority = sorted[(NODES - 1) / 2];
        if self.position(with_majority).term == self.term {
            self.commit(with_majority);
        }
        Ok(())
    }

    /// Replaces all entries from `place` on.
    fn extend_log(&mut self, place: usize, entries: &[Entry]) -> io::Result<()> {
        self.log.truncate(place);
        for entry in entries {
            journal::append(&self.machine, LOG, [self.log.len() as u64, entry.term, entry.value])?;
            self.log.push(*entry);
        }
        self.machine.sync(LOG)
    }

    fn commit(&mut self, len: usize) {
        while self.committed < len {
            let Entry { term, value } = self.log[self.committed];
            self.committed += 1;
            self.machine.report(Event::Commits { index: self.committed, term, value });
            for (end, call) in self.calls.extract_if(.., |(end, _)| end.len == self.committed) {
                // A client that has given up, or left, needs no reply.
                _ = self.links.endpoint.reply(&call, if end.term == term { &call } else { &[] });
            }
        }
    }

    fn put(&mut self, call: Message) -> io::Result<()> {
        let (Role::Leader { .. }, &[value]) = (&self.role, &to_words(&call)[..]) else {
            _ = self.links.endpoint.reply(&call, &[]);
            return Ok(());
        };
        self.extend_log(self.log.len(), &[Entry { term: self.term, value }])?;
        self.calls.push((self.end(), call));
        self.beat()
    }

    fn put_off_election(&mut self) {
        let more = PATIENCE * (portable::random::<M::Platform>() % 1000) as u32 / 1000;
        self.election_due = self.links.endpoint.now() + PATIENCE + more;
    }

    fn position(&self, len: usize) -> Position {
        Position { term: self.log[..len].last().map_or(0, |entry| entry.term), len }
    }

    fn end(&self) -> Position {
        self.position(self.log.len())
    }

    fn send(&mut self, node: usize, body: Body) -> io::Result<()> {
        Ok(self.links.send(node, &Letter { from: self.id, term: self.term, body })?)
    }
}
