//! This rank's one-sided requests, and what its one-sided calls wait for.

use super::message::Status;
use super::peer::Standing;
use super::request::{Condition, RequestId};
use super::rma::Await;
use super::state::Engine;
use crate::layout::{Header, Kind};
use crate::platform::Host;
use crate::{Error, Rank, Tag};

impl<H: Host> Engine<H> {
    /// Whether no answer of the peer's is awaited, so that it may be asked.
    pub(crate) fn may_ask(&self, peer: Rank) -> bool {
        !self.windows.awaited.contains_key(&peer)
    }

    /// Sends a request to the allocation `number`, whose answer has `answer_len` bytes, if any.
    pub(crate) fn ask(
        &mut self,
        (peer, number): (Rank, u32),
        (tag, body): (u32, Vec<u8>),
        answer_len: usize,
    ) -> Result<(), Error> {
        self.reach(peer)?;
        if answer_len == 0 {
            self.windows.unquiet.insert(peer, number);
        } else {
            self.windows.awaited.insert(peer, (answer_len, Vec::new()));
        }
        self.send_rma(peer, Header { kind: Kind::REQUEST, context: number, tag }, body);
        Ok(())
    }

    /// Ends the wait for an answer. No request has followed that one, so all are done, or lost.
    pub(crate) fn take_answer(&mut self, peer: Rank) -> Vec<u8> {
        self.windows.unquiet.remove(&peer);
        self.windows.awaited.remove(&peer).unwrap_or_default().1
    }

    /// Whether the wait is over. If not, a sleep ends when that changes.
    pub(crate) fn test_access(&mut self, awaited: &Await) -> Result<bool, Error> {
        Ok(match *awaited {
            Await::Link(peer) => self.core.peers.named(peer)?.standing == Standing::Up,
            Await::Turn(peer) => self.may_ask(peer),
            // A failure to send belongs to the thread that would wait in vain for an answer.
            Await::Room(peer) => self.may_ask(peer) && !self.has_unsent_rma(peer)?,
            Await::Answer(peer) => match self.windows.awaited.get(&peer) {
                Some((len, bytes)) if bytes.len() == *len => true,
                _ => self.has_unsent_rma(peer).map(|_| false)?,
            },
            Await::Departure(peer) => self.route(peer).map(|_| false)?,
            Await::Cells(ref test, _) if test() => true,
            Await::Cells(_, ref writers) => {
                for &peer in writers {
                    self.route(peer)?;
                    self.core.peers.watch(&mut self.routes, peer);
                }
                self.routes.bare().into_iter().for_each(|mesh| mesh.expect_cells());
                false
            }
        })
    }

    /// A request that ends with the wait, for a thread that must let go of the lock meanwhile.
    /// `None` if the wait is over.
    pub(crate) fn expect_access(&mut self, awaited: Await) -> Result<Option<RequestId>, Error> {
        self.check_open()?;
        if self.test_access(&awaited)? {
            return Ok(None);
        }
        let id = self.expect(Condition::Never);
        self.windows.waits.push((id, awaited));
        Ok(Some(id))
    }

    /// Ends those requests whose waits are over. It follows all that a shared endpoint does.
    #[inline(always)]
    pub(crate) fn end_access_waits(&mut self) {
        if !self.windows.waits.is_empty() {
            self.test_access_waits();
        }
    }

    #[inline(never)]
    fn test_access_waits(&mut self) {
        if !self.may_clean_up() {
            return;
        }
        let mut waits = std::mem::take(&mut self.windows.waits);
        waits.retain(|&(id, ref awaited)| {
            if self.is_complete(id) {
                return false;
            }
            let outcome = self.test_access(awaited);
            if outcome == Ok(false) {
                return true;
            }
            let status = Status { source: self.rank(), tag: Tag(0), len: 0 };
            self.core.requests.complete(id, outcome.map(|_| status));
            false
        });
        self.windows.waits = waits;
    }
}
