//! A broken promise.

use std::fmt;

use serde::{Deserialize, Serialize};
use shmlink::Rank;

use super::MessageId;

/// Which promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Damaged,
    /// A message did not come, or not in its turn.
    Lost,
    Duplicate,
    /// A non-blocking send did not complete exactly once.
    Completion,
    /// Fragments did not come back.
    Leak,
    Hang,
    /// The reliable layer gave up.
    Unreachable,
    /// Two ranks touched the same bytes with nothing to order them.
    Race,
    /// A rank panicked, or died unasked.
    Crash,
    /// A call failed that should not have.
    Error,
    /// A scenario computed something wrong.
    WrongResult,
    /// Not a violation: the machine refused something, so there is no verdict.
    Refused,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Violation {
    pub(crate) kind: Kind,
    pub(crate) text: String,
    /// The rank that met it.
    pub(crate) rank: u32,
    /// The other rank concerned.
    pub(crate) peer: Option<u32>,
    pub(crate) message: Option<MessageId>,
    /// When, on the run's clock.
    pub(crate) at: u64,
    /// It may be no more than the effect of a violation that made a peer leave.
    pub(crate) is_echo: bool,
}

impl Violation {
    pub(crate) fn new(kind: Kind, Rank(rank): Rank, text: impl fmt::Display) -> Self {
        let text = text.to_string();
        Self { kind, text, rank, peer: None, message: None, at: u64::MAX, is_echo: false }
    }

    /// What the receiver of `message` met. `text` goes on from the message's name.
    pub(crate) fn of(message: MessageId, kind: Kind, text: impl fmt::Display) -> Self {
        let violation = Self::new(kind, Rank(message.to), format_args!("{message} {text}"));
        Self { peer: Some(message.from), message: Some(message), ..violation }
    }

    pub(crate) fn with_peer(self, Rank(peer): Rank) -> Self {
        Self { peer: Some(peer), ..self }
    }
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Damaged => "damaged",
            Self::Lost => "lost",
            Self::Duplicate => "duplicate",
            Self::Completion => "completion",
            Self::Leak => "leak",
            Self::Hang => "hang",
            Self::Unreachable => "unreachable",
            Self::Race => "race",
            Self::Crash => "crash",
            Self::Error => "error",
            Self::WrongResult => "wrong result",
            Self::Refused => "cannot run",
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind.name(), self.text)
    }
}
