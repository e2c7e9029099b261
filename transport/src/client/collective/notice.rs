//! How the news that a collective call has failed is written down.

use super::position::Position;
use crate::layout::Reader;
use crate::{Cause, Error, Rank};

const CAUSES: [Cause; 4] = [Cause::Crashed, Cause::Exited, Cause::Absent, Cause::Disconnected];

/// On the wire its error is a member, and how that is gone. With 0 it is not, but was the first to give
/// up, and its reason follows.
#[derive(Debug, PartialEq)]
pub(super) struct Notice {
    /// Calls fail from here on.
    pub(super) origin: Position,
    /// The call that the notice is about will never be made by all members.
    pub(super) is_final: bool,
    pub(super) error: Error,
}

impl Notice {
    pub(super) fn encode(&self, own: Rank) -> Vec<u8> {
        let how = |cause| CAUSES.iter().position(|known| known == cause).unwrap_or(3) as u32 + 1;
        let (Rank(rank), how, reason) = match &self.error {
            Error::PeerGone { rank, cause } => (*rank, how(cause), String::new()),
            Error::Abandoned { rank, reason } => (*rank, 0, reason.clone()),
            other => (own, 0, other.to_string()),
        };
        let words = [self.origin.0, self.is_final.into(), rank, how].map(u32::to_le_bytes);
        [words.as_flattened(), reason.as_bytes()].concat()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut from = Reader(bytes);
        let (origin, is_final, rank) =
            (Position(from.word()?), from.word()? != 0, Rank(from.word()?));
        let error = match from.word()?.checked_sub(1) {
            Some(how) => Error::PeerGone { rank, cause: *CAUSES.get(how as usize)? },
            None => Error::Abandoned { rank, reason: String::from_utf8_lossy(from.0).into_owned() },
        };
        Some(Self { origin, is_final, error })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_keeps_who_is_gone_and_how() {
        for (how, cause) in (1u8..).zip(CAUSES) {
            let error = Error::PeerGone { rank: Rank(9), cause };
            let notice = Notice { origin: Position(7), is_final: true, error };
            assert_eq!(notice.encode(Rank(0)), [7, 0, 0, 0, 1, 0, 0, 0, 9, 0, 0, 0, how, 0, 0, 0]);
            assert_eq!(Notice::decode(&notice.encode(Rank(0))), Some(notice));
        }
    }
}
