//! This rank's one-sided requests, and what its one-sided calls wait for.

use std::collections::BTreeMap;

use crate::engine::Frames;
use crate::layout::{Header, Kind};
use crate::link::{Body, ProtocolError};
use crate::platform::Host;
use crate::{Error, Rank};

/// What a one-sided call waits for. Each fails if the peer is gone.
pub enum Await {
    /// The link to the peer.
    Link(Rank),
    /// No other thread waits for an answer of the peer's.
    Turn(Rank),
    /// The requests to the peer have gone.
    Room(Rank),
    /// All of the peer's answer.
    Answer(Rank),
    /// Nothing but the error for a peer whose link is ending, once its last frames are in.
    Departure(Rank),
    /// A test of this rank's own cells, which these peers could make true.
    Cells(Box<dyn Fn() -> bool + Send>, Vec<Rank>),
}

#[derive(Default)]
pub(crate) struct Origin {
    /// The answers that this rank waits for: how long each is, and what has come of it.
    answers: BTreeMap<Rank, (usize, Vec<u8>)>,
    /// Counts the calls that a program could repeat while it polls memory.
    pub(crate) polls: u32,
    /// The peers that may not have carried out all puts, each with the allocation of the last.
    pub(crate) unquiet: BTreeMap<Rank, u32>,
}

impl Origin {
    /// Whether no answer of the peer's is awaited, so that it may be asked.
    pub(crate) fn may_ask(&self, peer: Rank) -> bool {
        !self.answers.contains_key(&peer)
    }

    /// Sends a request to the allocation `number`, whose answer has `answer_len` bytes, if any.
    pub(crate) fn ask(
        &mut self,
        frames: &mut Frames<'_, impl Host>,
        (peer, number): (Rank, u32),
        (tag, body): (u32, Vec<u8>),
        answer_len: usize,
    ) -> Result<(), Error> {
        frames.reach(peer)?;
        if answer_len == 0 {
            self.unquiet.insert(peer, number);
        } else {
            self.answers.insert(peer, (answer_len, Vec::new()));
        }
        frames.send_owned(peer, Header { kind: Kind::REQUEST, context: number, tag }, body);
        Ok(())
    }

    /// Takes the next part of an answer.
    #[cold]
    pub(in crate::client) fn hear(
        &mut self,
        peer: Rank,
        body: &mut dyn Body,
    ) -> Result<(), ProtocolError> {
        match self.answers.get_mut(&peer) {
            Some((len, bytes)) if body.len_bytes() <= *len - bytes.len() => {
                let start = bytes.len();
                bytes.resize(start + body.len_bytes(), 0);
                body.copy_to(&mut bytes[start..]);
                Ok(())
            }
            _ => Err(ProtocolError("an answer to no request")),
        }
    }

    /// Ends the wait for an answer. No request has followed that one, so all are done, or lost.
    pub(crate) fn take_answer(&mut self, peer: Rank) -> Vec<u8> {
        self.unquiet.remove(&peer);
        self.answers.remove(&peer).unwrap_or_default().1
    }

    /// Whether the wait is over. If not, a sleep ends when that changes.
    pub(crate) fn test(
        &self,
        frames: &mut Frames<'_, impl Host>,
        awaited: &Await,
    ) -> Result<bool, Error> {
        Ok(match *awaited {
            Await::Link(peer) => frames.core.peers.is_up(peer)?,
            Await::Turn(peer) => self.may_ask(peer),
            // A failure to send belongs to the thread that would wait in vain for an answer.
            Await::Room(peer) => {
                self.may_ask(peer) && !frames.core.peers.has_unsent_request(peer)?
            }
            Await::Answer(peer) => match self.answers.get(&peer) {
                Some((len, bytes)) if bytes.len() == *len => true,
                _ => frames.core.peers.has_unsent_request(peer).map(|_| false)?,
            },
            Await::Departure(peer) => frames.watch(peer).map(|()| false)?,
            Await::Cells(ref test, _) if test() => true,
            Await::Cells(_, ref writers) => {
                writers.iter().try_for_each(|&peer| frames.watch(peer))?;
                frames.routes.bare().into_iter().for_each(|mesh| mesh.expect_cells());
                false
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_to_no_request_is_nonsense() {
        let mut origin = Origin::default();
        origin.answers.insert(Rank(1), (1, Vec::new()));
        let mut hear = |peer| origin.hear(Rank(peer), &mut &[0][..]).is_ok();
        assert_eq!([hear(2), hear(1), hear(1)], [false, true, false]);
    }
}
