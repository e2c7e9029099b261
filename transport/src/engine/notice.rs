//! How the news that a collective call has failed is written down.
//!
//! A notice starts with the position from which calls fail, a member, and how that is gone. With 0 it
//! is not, but was the first to give up, and its reason follows.

use super::space::Position;
use crate::layout::Reader;
use crate::{Cause, Error, Rank};

const CAUSES: [Cause; 4] = [Cause::Crashed, Cause::Exited, Cause::Absent, Cause::Disconnected];

pub(super) fn write_notice(own: Rank, (origin, error): (Position, &Error)) -> Vec<u8> {
    let how = |cause| CAUSES.iter().position(|known| known == cause).unwrap_or(3) as u32 + 1;
    let (Rank(rank), how, reason) = match error {
        Error::PeerGone { rank, cause } => (*rank, how(cause), String::new()),
        Error::Abandoned { rank, reason } => (*rank, 0, reason.clone()),
        other => (own, 0, other.to_string()),
    };
    [[origin.0, rank, how].map(u32::to_le_bytes).as_flattened(), reason.as_bytes()].concat()
}

pub(super) fn read_notice(notice: &[u8]) -> Option<(Position, Error)> {
    let mut from = Reader(notice);
    let (origin, rank, how) = (Position(from.word()?), Rank(from.word()?), from.word()?);
    let error = match how.checked_sub(1) {
        Some(how) => Error::PeerGone { rank, cause: *CAUSES.get(how as usize)? },
        None => Error::Abandoned { rank, reason: String::from_utf8_lossy(from.0).into_owned() },
    };
    Some((origin, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_keeps_who_is_gone_and_how() {
        for (how, cause) in (1u8..).zip(CAUSES) {
            let error = Error::PeerGone { rank: Rank(9), cause };
            let notice = write_notice(Rank(0), (Position(7), &error));
            assert_eq!(notice, [7, 0, 0, 0, 9, 0, 0, 0, how, 0, 0, 0]);
            assert_eq!(read_notice(&notice), Some((Position(7), error)));
        }
    }
}
