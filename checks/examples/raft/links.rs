//! What the nodes say to each other, and how it gets there.

use std::time::Duration;

use shmlink::{Endpoint, Error, Instant, Message, Platform, Rank, Tag, portable};

use crate::journal::{to_bytes, to_words};

pub const NODES: usize = 3;

/// A client's call, with a value. The reply is that value once it is committed, and empty from a
/// node that does not lead.
pub const PUT: Tag = Tag(0);
const ASK: Tag = Tag(1);
const GRANT: Tag = Tag(2);
const APPEND: Tag = Tag(3);
const APPENDED: Tag = Tag(4);

/// A node does nothing else while it connects, so it tries briefly, and then leaves a pause.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(25);
const CONNECT_PAUSE: Duration = Duration::from_millis(75);

#[derive(Clone, Copy)]
pub struct Entry {
    pub term: u64,
    pub value: u64,
}

/// The end of a log, or of a part of one. The greater is the more up to date.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub term: u64,
    pub len: usize,
}

pub enum Body {
    Ask(Position),
    Grant,
    Append {
        after: Position,
        committed: usize,
        entries: Vec<Entry>,
    },
    /// So many entries now match the leader's or, if these did not fit, may do so.
    Appended {
        did_fit: bool,
        len: usize,
    },
}

/// It names its sender, since an endpoint's number for a peer changes whenever they meet anew.
pub struct Letter {
    pub from: usize,
    pub term: u64,
    pub body: Body,
}

impl Letter {
    fn encode(&self) -> (Tag, Vec<u8>) {
        let (tag, rest) = match &self.body {
            Body::Ask(end) => (ASK, vec![end.term, end.len as u64]),
            Body::Grant => (GRANT, vec![]),
            Body::Append { after, committed, entries } => {
                let head = [after.term, after.len as u64, *committed as u64].into_iter();
                (APPEND, head.chain(entries.iter().flat_map(|it| [it.term, it.value])).collect())
            }
            &Body::Appended { did_fit, len } => (APPENDED, vec![did_fit.into(), len as u64]),
        };
        (tag, to_bytes(&[vec![self.from as u64, self.term], rest].concat()))
    }

    pub fn decode(message: &Message) -> Option<Self> {
        let words = to_words(message);
        let (&[from, term], rest) = words.split_first_chunk()?;
        let body = match (message.tag(), rest) {
            (ASK, &[term, len]) => Body::Ask(Position { term, len: len as usize }),
            (GRANT, []) => Body::Grant,
            (APPEND, &[term, len, committed, ref entries @ ..]) => Body::Append {
                after: Position { term, len: len as usize },
                committed: committed as usize,
                entries: entries
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&[term, value]| Entry { term, value })
                    .collect(),
            },
            (APPENDED, &[did_fit, len]) => {
                Body::Appended { did_fit: did_fit == 1, len: len as usize }
            }
            _ => return None,
        };
        (from < NODES as u64).then_some(Self { from: from as usize, term, body })
    }
}

/// An endpoint, and its way to each node of a cluster.
pub struct Links<P: Platform> {
    pub endpoint: Endpoint<P>,
    cluster: String,
    /// Its number for the node, or else when to try again.
    peers: [Result<Rank, Instant>; NODES],
}

impl<P: Platform> Links<P> {
    pub fn new(cluster: &str) -> Result<Self, Error> {
        let peers = [Err(Instant::default()); NODES];
        Ok(Self { endpoint: portable::standalone()?, cluster: cluster.to_owned(), peers })
    }

    pub fn name_of(&self, node: usize) -> String {
        format!("node {node} of {}", self.cluster)
    }

    /// Gives what `exchange` does with the node, or `None` if that cannot be reached just now.
    pub fn reach<T>(
        &mut self,
        node: usize,
        exchange: impl FnOnce(&mut Endpoint<P>, Rank) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        if self.peers[node].is_err_and(|again| again <= self.endpoint.now()) {
            self.peers[node] =
                match self.endpoint.connect_timeout(&self.name_of(node), CONNECT_TIMEOUT) {
                    Ok(peer) => Ok(peer),
                    Err(Error::Timeout | Error::PeerGone { .. }) => {
                        Err(self.endpoint.now() + CONNECT_PAUSE)
                    }
                    Err(error) => return Err(error),
                };
        }
        let Ok(peer) = self.peers[node] else { return Ok(None) };
        match exchange(&mut self.endpoint, peer) {
            Err(Error::PeerGone { .. }) => self.peers[node] = Err(Instant::default()),
            Err(Error::WouldBlock | Error::Timeout) => {}
            outcome => return outcome.map(Some),
        }
        Ok(None)
    }

    /// Raft repeats whatever matters, so a letter that cannot go at once is dropped.
    pub fn send(&mut self, node: usize, letter: &Letter) -> Result<(), Error> {
        let (tag, bytes) = letter.encode();
        self.reach(node, |endpoint, peer| endpoint.try_send(peer, tag, &bytes)).map(drop)
    }
}
