//! What an endpoint keeps for its communicators.

use std::collections::BTreeSet;
use std::process::Child;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Relatives;
use crate::Error;

/// Ties a handle to the endpoint that made it. No two endpoints of a process have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner(usize);

impl Owner {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    #[inline(always)]
    pub(crate) fn check(self, other: Self) -> Result<(), Error> {
        if self == other { Ok(()) } else { Err(Self::stranger()) }
    }

    /// Ends the process if an endpoint that has borrowed buffers has been swapped for another. It
    /// could then write to them at any time, even during a panic.
    #[inline(always)]
    pub(crate) fn insist(self, other: Self) {
        if self != other {
            eprintln!("shmlink: an endpoint was moved away from its scope or its lock");
            std::process::abort();
        }
    }

    #[cold]
    fn stranger() -> Error {
        Error::InvalidArgument("this was made by another endpoint".to_owned())
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    /// The highest number that this process has given a space or an allocation. None is used twice.
    pub(crate) last_number: u32,
    pub(crate) relatives: Relatives,
    /// The names at which other jobs can ask to meet this one.
    pub(crate) ports: BTreeSet<String>,
    /// Processes that this one has started itself, and must reap.
    pub(crate) children: Vec<Child>,
}

impl Registry {
    /// Reaps the children that have ended. The others outlive this process, if they like.
    pub(crate) fn reap(&mut self) {
        self.children.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.reap();
    }
}
