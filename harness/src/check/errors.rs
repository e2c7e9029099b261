//! What a failed call says about the promises.

use shmlink::{Cause, Error, Rank};

use super::{Doing, Kind, Violation};

impl Violation {
    /// The call that `rank` is in has failed with `error`.
    pub(crate) fn of_error(error: &Error, rank: Rank, doing: Doing) -> Self {
        let failed = |kind| Self::new(kind, rank, format_args!("rank {rank} failed: {error}"));
        match (error, doing) {
            (&Error::PeerGone { rank: peer, cause, .. }, _) => {
                Self::of_departure(peer, cause, rank, doing)
            }
            (Error::System(_) | Error::TooManyPeers { .. } | Error::JoinTimeout { .. }, _) => {
                failed(Kind::Refused)
            }
            (Error::Rejected { .. }, _) => failed(Kind::Damaged),
            (Error::BufferTooSmall { needed, .. }, Doing::Receiving(id)) => Self::of(
                id,
                Kind::Damaged,
                format_args!("has {needed} bytes, more than any that was sent"),
            ),
            (Error::BufferTooSmall { .. }, _) => failed(Kind::Damaged),
            (Error::UnmatchedFull { .. }, Doing::Receiving(id)) => {
                Self::of(id, Kind::Lost, format_args!("did not arrive: {error}"))
            }
            _ => failed(Kind::Error),
        }
    }

    /// `rank` has heard that `peer`, whom nobody has killed, is gone.
    pub(crate) fn of_departure(peer: Rank, cause: Cause, rank: Rank, doing: Doing) -> Self {
        let of_link = |kind, text: String| Self::new(kind, rank, text).with_peer(peer);
        let gone = format!("rank {peer} is gone, as {cause}");
        match (cause, doing) {
            (Cause::Unreachable, _) => {
                let text = format!(
                    "rank {rank} gave up on rank {peer}: none of its retries was acknowledged"
                );
                of_link(Kind::Unreachable, text)
            }
            (Cause::System(error), _) => {
                of_link(Kind::Refused, format!("rank {rank} has no link to rank {peer}: {error}"))
            }
            (Cause::Corrupt(what), _) => {
                of_link(Kind::Damaged, format!("rank {rank} got {what} from rank {peer}"))
            }
            (_, Doing::Receiving(id)) if id.from == peer.0 => Self {
                is_echo: true,
                ..Self::of(id, Kind::Lost, format_args!("did not arrive: {gone}"))
            },
            _ => Self {
                is_echo: true,
                ..of_link(Kind::Error, format!("rank {rank} found that {gone}"))
            },
        }
    }
}
