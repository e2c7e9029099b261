//! What happened, in the protocol's words.

use std::collections::VecDeque;
use std::fmt;

use serde::{Deserialize, Serialize};
use shmlink::platform::Note;

use crate::check::MessageId;
use crate::inject::{Fault, Target};

pub(super) const ENDS_LINK: &str = "ends its link to rank";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Event {
    /// On the run's clock, in nanoseconds.
    pub(crate) at: u64,
    pub(crate) rank: u32,
    pub(crate) what: What,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum What {
    Send {
        id: MessageId,
        /// A scenario does not tell it.
        tag: Option<u32>,
        len: u64,
    },
    Receive {
        id: MessageId,
        tag: Option<u32>,
        len: u64,
    },
    /// The injector has struck the rank's frame with this number.
    Fault {
        to: u32,
        frame: u64,
        fault: Fault,
        target: Target,
    },
    /// Holds what the rank waits for.
    Sleep(String),
    Woke,
    Rang {
        peer: u32,
    },
    /// A rare path, and the peer concerned. The text goes on from the rank's name.
    Note {
        text: String,
        peer: Option<u32>,
    },
    /// The program's own words.
    Mark(String),
    Killed,
    Stalled,
    Resumed,
    Exited,
}

impl What {
    /// The other rank concerned.
    pub(super) fn peer(&self) -> Option<u32> {
        match *self {
            Self::Send { id, .. } => Some(id.to),
            Self::Receive { id, .. } => Some(id.from),
            Self::Fault { to: peer, .. } | Self::Rang { peer } => Some(peer),
            Self::Note { peer, .. } => peer,
            _ => None,
        }
    }

    pub(super) fn sends(&self, message: MessageId) -> bool {
        matches!(*self, Self::Send { id, .. } if id == message)
    }

    /// `None` for what is too common to be worth showing.
    pub(crate) fn of_note(note: Note) -> Option<Self> {
        let (text, peer) = match note {
            Note::Sleeping(wait) => return Some(Self::Sleep(wait.to_string())),
            Note::LinkDown(peer) => (format!("{ENDS_LINK} {peer}"), Some(peer)),
            Note::FifoFull(peer) => (format!("finds the FIFO to rank {peer} full"), Some(peer)),
            Note::PoolExhausted => ("has no fragment left".to_owned(), None),
            Note::Rang(peer) => return Some(Self::Rang { peer: peer.0 }),
            Note::OutOfCredit(peer) => (format!("has no credit with rank {peer}"), Some(peer)),
            Note::MessageCutShort(peer) => {
                (format!("drops half a message of rank {peer}"), Some(peer))
            }
            Note::Retransmitted(peer) => (format!("repeats a frame to rank {peer}"), Some(peer)),
            _ => return None,
        };
        Some(Self::Note { text, peer: peer.map(|peer| peer.0) })
    }
}

impl Event {
    /// The message that this is a fault in.
    pub(super) fn strikes(&self) -> Option<MessageId> {
        let What::Fault { to, target, .. } = self.what else { return None };
        Some(MessageId { from: self.rank, to, number: target.message()? })
    }

    /// A rank that keeps finding the same thing is shown doing so once.
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        matches!(self.what, What::Note { .. })
            && (self.rank, &self.what) == (earlier.rank, &earlier.what)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} {}", self.rank, self.what)
    }
}

/// Goes on from the rank's name.
impl fmt::Display for What {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let contents = |tag: &Option<u32>, len| match tag {
            Some(tag) => format!("(tag {tag}, {len} B)"),
            None => format!("({len} B)"),
        };
        match self {
            Self::Send { id, tag, len } => {
                write!(f, "sends message {} to rank {} {}", id.number, id.to, contents(tag, *len))
            }
            Self::Receive { id, tag, len } => {
                write!(
                    f,
                    "receives message {} from rank {} {}",
                    id.number,
                    id.from,
                    contents(tag, *len)
                )
            }
            Self::Fault { to, fault, target, .. } => {
                write!(f, "has {target} to rank {to} {}", fault.outcome())
            }
            Self::Sleep(wait) => write!(f, "sleeps, waiting for {wait}"),
            Self::Woke => write!(f, "wakes"),
            Self::Rang { peer } => write!(f, "wakes rank {peer}"),
            Self::Note { text, .. } => write!(f, "{text}"),
            Self::Mark(text) => write!(f, "marks: {text}"),
            Self::Killed => write!(f, "is killed"),
            Self::Stalled => write!(f, "is stopped"),
            Self::Resumed => write!(f, "goes on"),
            Self::Exited => write!(f, "exits"),
        }
    }
}

/// The latest events of one rank.
#[derive(Debug, Default)]
pub(crate) struct Timeline(VecDeque<Event>);

impl Timeline {
    const MAX_EVENTS: usize = 50_000;

    pub(crate) fn push(&mut self, event: Event) {
        if self.0.back().is_some_and(|last| event.repeats(last)) {
            return;
        }
        if self.0.len() == Self::MAX_EVENTS {
            self.0.pop_front();
        }
        self.0.push_back(event);
    }

    pub(crate) fn take(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.0).into()
    }
}
