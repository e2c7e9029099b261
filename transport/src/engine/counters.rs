//! What has passed between an endpoint and each peer.

use super::envelope::Envelope;
use super::message::Status;
use crate::platform::record::Peer;
use crate::platform::{Host, Passage, Row};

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
    /// Those of the messages sent that the receiver copied straight from the sender's buffer.
    pub single_copies_sent: u64,
    /// Those of the messages received that came straight from the sender's buffer.
    pub single_copies_received: u64,
    /// Sends that could not go out at once.
    pub waits: u64,
    /// Fragments that the peer has yet to acknowledge.
    pub fragments_out: u32,
    /// Loans that the peer has yet to return.
    pub loans_out: u32,
    /// Replies that were discarded, because no [call](crate::Endpoint::call) waited for them.
    pub late_replies: u64,
}

/// A peer's counters, and its row on the status board, which keeps up with them.
pub(super) struct Tally {
    pub(super) total: Counters,
    /// Those of the last messages to go and to come.
    numbers: (u32, u32),
    pub(super) row: Row,
}

impl Tally {
    pub(super) fn new(row: Row) -> Self {
        Self { total: Counters::default(), numbers: (0, 0), row }
    }

    /// A message is about to go, perhaps not for the first time.
    pub(super) fn sending(&self, host: &impl Host, to: Envelope, len: usize) {
        let (Envelope { peer, tag, .. }, number) = (to, self.numbers.0.into());
        host.trace(Passage { peer, has_arrived: false, number, tag, len });
    }

    /// Gives the next message its number. Both ends count alike, at a message's first frame.
    pub(super) fn number_sent(&mut self) -> u32 {
        self.numbers.0 = self.numbers.0.wrapping_add(1);
        self.numbers.0
    }

    pub(super) fn number_received(&mut self) -> u32 {
        self.numbers.1 = self.numbers.1.wrapping_add(1);
        self.numbers.1
    }

    /// All of a message has gone.
    #[inline(always)]
    pub(super) fn sent(&mut self, len: usize) {
        let Counters { messages_sent: messages, bytes_sent: bytes, .. } = &mut self.total;
        (*messages, *bytes) = (*messages + 1, *bytes + len as u64);
        self.row.set_two([(Peer::MessagesSent, *messages), (Peer::BytesSent, *bytes)]);
    }

    /// All of the message with this `number` has come.
    pub(super) fn received(&mut self, host: &impl Host, status: Status, number: u32) {
        let (Status { source: peer, tag, len }, number) = (status, number.wrapping_sub(1).into());
        host.trace(Passage { peer, has_arrived: true, number, tag, len });
        let Counters { messages_received: messages, bytes_received: bytes, .. } = &mut self.total;
        (*messages, *bytes) = (*messages + 1, *bytes + len as u64);
        self.row.set_two([(Peer::MessagesReceived, *messages), (Peer::BytesReceived, *bytes)]);
    }
}
