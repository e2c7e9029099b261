//! How long a call may wait.

use std::time::Duration;

#[cfg(doc)]
use crate::Error;
use crate::platform::Instant;

/// How long a call may wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Deadline {
    /// Not at all: it fails with [`Error::WouldBlock`].
    Now,
    /// This long, and then it fails with [`Error::Timeout`].
    After(Duration),
    /// Until this moment, likewise.
    At(Instant),
    /// For as long as it could still succeed.
    #[default]
    Never,
}

impl Deadline {
    /// Fixes the moment for a wait that starts `now`, and gives it.
    pub(crate) fn start(&mut self, now: Instant) -> Instant {
        match *self {
            Self::Now => now,
            Self::After(timeout) => {
                *self = Self::At(now + timeout);
                now + timeout
            }
            Self::At(moment) => moment,
            Self::Never => Instant::NEVER,
        }
    }
}
