//! What one endpoint says of itself. Its bytes are not trusted.

use std::collections::BTreeMap;
use std::time::Duration;

use shmlink::platform::record::{
    self, ANY_HOLDER, ANY_PROCESS, Header, Kind, LinkState, MAGIC, MAX_AWAITED, Meeting, MpiState,
    NAME_RECORDS, RECORD_BYTES, Waiting,
};

/// A board keeps this much of a job's name.
pub(super) const NAME_BYTES: usize = NAME_RECORDS * RECORD_BYTES;

#[derive(Clone, Debug, Default)]
pub(super) struct Board {
    pub(super) job: Vec<u8>,
    pub(super) instance: u64,
    /// In the process's own PID namespace.
    pub(super) pid: u32,
    pub(super) rank: u32,
    pub(super) size: u32,
    pub(super) locals: u32,
    pub(super) is_shared: bool,
    pub(super) is_mpi: bool,
    pub(super) is_finalizing: bool,
    pub(super) max_unmatched: u64,
    pub(super) max_requests: u64,
    pub(super) max_loans: u64,
    pub(super) activity: u64,
    /// The oldest first.
    pub(super) waits: Vec<Wait>,
    pub(super) peers: BTreeMap<u32, Peer>,
    /// The names that it has connected to, by the ids of those links.
    pub(super) names: BTreeMap<u64, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Wait {
    pub(super) what: String,
    /// On the monotonic clock.
    pub(super) since: Duration,
    pub(super) has_deadline: bool,
    pub(super) whom: Whom,
}

/// Those of whom any one could end a wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Whom {
    Ranks(Vec<u32>),
    AnyRank,
    /// Also a process that has yet to come.
    AnyProcess,
    /// Any peer that holds its loans.
    Holders,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Peer {
    /// In the PID namespace of the board's process.
    pub(super) pid: Option<u32>,
    pub(super) link: Link,
    pub(super) sent: Traffic,
    pub(super) received: Traffic,
    pub(super) unexpected_bytes: u64,
    pub(super) queued_sends: u64,
    pub(super) loans_held: u64,
    pub(super) loans_out: u64,
    pub(super) link_id: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Traffic {
    pub(super) messages: u64,
    pub(super) bytes: u64,
}

impl Traffic {
    /// The messages and the bytes a second, if it was `earlier` so long `ago`.
    pub(super) fn rates(self, earlier: Self, ago: Duration) -> [u64; 2] {
        [(self.messages, earlier.messages), (self.bytes, earlier.bytes)]
            .map(|(now, then)| (now.saturating_sub(then) as f64 / ago.as_secs_f64()).round() as u64)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Link {
    #[default]
    None,
    Up,
    Ended,
    Failed,
}

impl Link {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Up => "up",
            Self::Ended => "ended",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone, Copy)]
struct Record<'a>(&'a [u8; RECORD_BYTES]);

impl Record<'_> {
    fn word(self, index: usize) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[index])
    }

    fn peer(self) -> (u32, Peer) {
        use record::Peer as At;
        let word = |at: At| self.word(at as usize);
        let traffic = |messages, bytes| Traffic { messages: word(messages), bytes: word(bytes) };
        let link = match word(At::Link) {
            state if state == LinkState::Up as u64 => Link::Up,
            state if state == LinkState::Ended as u64 => Link::Ended,
            state if state == LinkState::Failed as u64 => Link::Failed,
            _ => Link::None,
        };
        let peer = Peer {
            pid: Some(word(At::Pid) as u32).filter(|&pid| pid != 0),
            link,
            sent: traffic(At::MessagesSent, At::BytesSent),
            received: traffic(At::MessagesReceived, At::BytesReceived),
            unexpected_bytes: word(At::UnexpectedBytes),
            queued_sends: word(At::QueuedSends),
            loans_held: word(At::LoansHeld),
            loans_out: word(At::LoansOut),
            link_id: Some(word(At::LinkId)).filter(|&id| id != 0),
        };
        (word(At::Rank) as u32, peer)
    }

    fn meeting(self) -> (u64, String) {
        let name = unpadded(&self.0[8 * Meeting::Name as usize..]);
        (self.word(Meeting::LinkId as usize), String::from_utf8_lossy(name).into_owned())
    }

    fn wait(self) -> Wait {
        let ranks = self.0[8 * Waiting::Ranks as usize..].as_chunks().0.iter();
        let whom = match self.word(Waiting::Count as usize) {
            ANY_PROCESS => Whom::AnyProcess,
            ANY_HOLDER => Whom::Holders,
            count if count > MAX_AWAITED as u64 => Whom::AnyRank,
            count => {
                Whom::Ranks(ranks.take(count as usize).map(|&it| u32::from_le_bytes(it)).collect())
            }
        };
        let text = unpadded(&self.0[8 * Waiting::Text as usize..]);
        Wait {
            what: String::from_utf8_lossy(text).into_owned(),
            since: Duration::from_nanos(self.word(Waiting::Since as usize)),
            has_deadline: self.word(Waiting::HasDeadline as usize) != 0,
            whom,
        }
    }
}

fn unpadded(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

impl Board {
    /// `None` unless it is the board of an endpoint that is in a job.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let (header, rest) = bytes.split_first_chunk()?;
        let (name, rest) = rest.split_at_checked(NAME_BYTES)?;
        let word = |at: Header| Record(header).word(at as usize);
        if word(Header::Magic) != MAGIC || word(Header::HasLeft) != 0 {
            return None;
        }
        let of_kind = |kind: Kind| {
            rest.as_chunks().0.iter().map(Record).filter(move |it| it.word(0) == kind as u64)
        };
        let mut waits: Vec<_> = of_kind(Kind::Waiting).map(Record::wait).collect();
        waits.sort_by_key(|wait| wait.since);
        let mut peers: BTreeMap<_, _> = of_kind(Kind::Peer).map(Record::peer).collect();
        // Every endpoint has a link with itself, which few use.
        let (rank, unused) =
            (word(Header::Rank) as u32, Peer { link: Link::Up, ..Peer::default() });
        peers.retain(|&other, peer| other != rank || *peer != unused);
        Some(Self {
            job: unpadded(name).to_vec(),
            instance: word(Header::Instance),
            pid: word(Header::Pid) as u32,
            rank,
            size: word(Header::Size) as u32,
            locals: word(Header::Locals) as u32,
            is_shared: word(Header::IsShared) != 0,
            is_mpi: word(Header::Mpi) != 0,
            is_finalizing: word(Header::Mpi) == MpiState::Finalizing as u64,
            max_unmatched: word(Header::MaxUnmatched),
            max_requests: word(Header::MaxRequests),
            max_loans: word(Header::MaxLoans),
            activity: word(Header::Activity),
            waits,
            peers,
            names: of_kind(Kind::Meeting).map(Record::meeting).collect(),
        })
    }
}
