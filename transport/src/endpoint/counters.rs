//! What has passed between an endpoint and each peer.

use super::Endpoint;
use super::peers::Peer;
use crate::platform::{Host, Passage, Platform};
use crate::{Error, Rank};

/// The traffic with one peer since the link was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Messages that have gone out whole.
    pub messages_sent: u64,
    /// Their bytes.
    pub bytes_sent: u64,
    /// Messages that have been taken in whole, whether or not a receive has asked for them.
    pub messages_received: u64,
    /// Their bytes.
    pub bytes_received: u64,
    /// Those of the messages sent that went straight into the receiver's buffer.
    pub single_copies_sent: u64,
    /// Those of the messages received that came straight from the sender's buffer.
    pub single_copies_received: u64,
    /// Sends that could not go out at once.
    pub waits: u64,
    /// Fragments that the peer has yet to acknowledge.
    pub fragments_out: u32,
    /// Loans that the peer has yet to return.
    pub loans_out: u32,
}

impl Counters {
    #[inline(always)]
    pub(super) fn sent(&mut self, len: usize) {
        self.messages_sent += 1;
        self.bytes_sent += len as u64;
    }

    #[inline(always)]
    pub(super) fn received(&mut self, host: &impl Host, peer: Rank, len: usize) {
        host.trace(Passage { peer, has_arrived: true, number: self.messages_received, len });
        self.messages_received += 1;
        self.bytes_received += len as u64;
    }
}

impl Peer {
    /// A message is about to go to this peer, behind those in its queue.
    #[inline(always)]
    pub(super) fn announce(&self, host: &impl Host, peer: Rank, len: usize) {
        let number = self.counters.messages_sent + self.outbox.queue.len() as u64;
        host.trace(Passage { peer, has_arrived: false, number, len });
    }
}

impl<P: Platform> Endpoint<P> {
    /// The traffic with `peer`. Those of a guest are forgotten when it leaves.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchRank`].
    pub fn counters(&mut self, peer: Rank) -> Result<Counters, Error> {
        self.enter()?;
        if let Err(error @ Error::NoSuchRank { .. }) = self.desk.peers.named(peer) {
            return Err(error);
        }
        let counters = self.desk.peers.get(peer).map(|peer| peer.counters).unwrap_or_default();
        let usage = self.routes.local().usage(Some(peer));
        Ok(Counters { fragments_out: usage.fragments_out, loans_out: usage.loans_out, ..counters })
    }

    /// The fragments that are on no free list, whoever has them.
    #[doc(hidden)]
    pub fn fragments_out(&mut self) -> Result<u32, Error> {
        self.enter()?;
        Ok(self.routes.local().usage(None).fragments_out)
    }
}
