//! What happened, in the protocol's words.

use std::collections::VecDeque;
use std::fmt;

use serde::{Deserialize, Serialize};
use shmlink::platform::Note;
use shmlink_model::FaultKind;

use crate::check::MessageId;
use crate::inject::{Fault, Target};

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
        len: u64,
    },
    Receive {
        id: MessageId,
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
    /// `None` for what is too common to be worth showing.
    pub(crate) fn of_note(note: Note) -> Option<Self> {
        let (text, peer) = match note {
            Note::Sleeping(wait) => return Some(Self::Sleep(wait.to_string())),
            Note::LinkDown(peer) => (format!("ends its link to rank {peer}"), Some(peer)),
            Note::FifoFull(peer) => (format!("finds the FIFO to rank {peer} full"), Some(peer)),
            Note::PoolExhausted => ("has no fragment left".to_owned(), None),
            Note::Rang(peer) => (format!("wakes rank {peer}"), Some(peer)),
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
    pub(crate) fn of_simulator(event: &shmlink_model::Event) -> Option<Self> {
        use shmlink_model::What as Simulated;
        let what = match &event.what {
            Simulated::Note(note) => What::of_note(*note)?,
            Simulated::Mark(text) => What::Mark(text.clone()),
            Simulated::Woke => What::Woke,
            Simulated::Fault(FaultKind::Kill) => What::Killed,
            Simulated::Fault(FaultKind::Stall(_)) => What::Stalled,
            Simulated::Fault(other) => What::Note { text: other.to_string(), peer: None },
            Simulated::Resumed => What::Resumed,
            Simulated::Exited => What::Exited,
            _ => return None,
        };
        Some(Self { at: event.time.as_nanos(), rank: event.rank.0, what })
    }
}

/// Goes on from the rank's name.
impl fmt::Display for What {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Send { id, len } => {
                write!(f, "sends message {} to rank {} ({len} B)", id.number, id.to)
            }
            Self::Receive { id, .. } => {
                write!(f, "receives message {} from rank {}", id.number, id.from)
            }
            Self::Fault { to, fault, target, .. } => {
                write!(f, "has {target} to rank {to} {}", fault.outcome())
            }
            Self::Sleep(wait) => write!(f, "sleeps, waiting for {wait}"),
            Self::Woke => write!(f, "wakes"),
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

    /// A rank that keeps finding the same thing is shown doing so once.
    pub(crate) fn push(&mut self, event: Event) {
        if matches!(event.what, What::Note { .. })
            && self.0.back().is_some_and(|last| last.what == event.what)
        {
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
