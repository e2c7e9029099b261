//! Acknowledgements, and the places reserved for them.

/// The right to one acknowledgement.
///
/// The sender takes a ticket before it names a fragment or a loan in an entry. The receiver answers
/// in the word of its own half that the ticket's index names, so an acknowledgement always has room,
/// and needs no order among others. The generation tells it from the previous one in that word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// Which word takes the acknowledgement.
    pub index: u16,
    /// How often the index has been used, modulo 256. The first use is 1.
    pub generation: u8,
}

/// What became of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckStatus {
    /// The receiver took it.
    Delivered,
    /// The receiver does not know its type, and skipped it.
    UnknownType,
}

impl Ticket {
    /// The ticket for the next use of this index.
    pub fn renewed(self) -> Self {
        Self { generation: self.generation.wrapping_add(1), ..self }
    }

    /// The ticket as it stands in an entry.
    #[inline]
    pub fn encode(self) -> u32 {
        u32::from(self.index) | u32::from(self.generation) << 16
    }

    /// The inverse of [`encode`](Self::encode).
    #[inline]
    pub fn decode(word: u32) -> Self {
        Self { index: word as u16, generation: (word >> 16) as u8 }
    }

    /// The word that acknowledges this ticket.
    #[inline]
    pub fn ack(self, status: AckStatus) -> u32 {
        self.encode() | (status as u32) << 24
    }

    /// The status in `word`, if it acknowledges this ticket.
    #[inline]
    pub fn status_in(self, word: u32) -> Option<AckStatus> {
        let status = if word >> 24 == 0 { AckStatus::Delivered } else { AckStatus::UnknownType };
        (Self::decode(word) == self).then_some(status)
    }
}
