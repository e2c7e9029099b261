//! The body of the frame that starts a rendezvous.

use super::{Reader, Writer};

/// A message for which its sender has no credit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadyToSend {
    /// Names the send in later frames. It means nothing to the receiver.
    pub id: u64,
    /// The message's length, or 0 for a loan.
    pub len: u64,
    /// Whether a call of the sender's is waiting for it to go.
    pub is_awaited: bool,
}

impl ReadyToSend {
    /// Two 64-bit entries and a word.
    pub const LEN: usize = 20;

    /// The body as it lies in a slot.
    pub fn encode(self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        Writer::new(&mut bytes).wide(self.id).wide(self.len).word(self.is_awaited.into());
        bytes
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(bytes: [u8; Self::LEN]) -> Self {
        let mut from = Reader(&bytes);
        let (id, len) = (from.wide().unwrap_or(0), from.wide().unwrap_or(0));
        Self { id, len, is_awaited: from.word().is_some_and(|flags| flags & 1 != 0) }
    }
}
