//! The orderings in a program's source.

use std::panic::Location;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

/// What an ordering is given to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Load,
    Store,
    Update,
    FailedUpdate,
    Fence,
}

/// One ordering that the program has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Usage {
    pub(super) location: &'static Location<'static>,
    pub(super) role: Role,
    pub(super) ordering: Ordering,
}

impl Role {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Store => "store",
            Self::Update => "update",
            Self::FailedUpdate => "failed update",
            Self::Fence => "fence",
        }
    }
}

impl Usage {
    /// The weaker orderings that it could have, the weakest first. A relaxed fence is none at all.
    pub(super) fn weaker(self) -> &'static [Ordering] {
        match (self.ordering, self.role) {
            (Relaxed, _) => &[],
            (SeqCst, Role::Load | Role::FailedUpdate) => &[Relaxed, Acquire],
            (SeqCst, Role::Store) => &[Relaxed, Release],
            (SeqCst, _) => &[Relaxed, Acquire, Release, AcqRel],
            (AcqRel, _) => &[Relaxed, Acquire, Release],
            _ => &[Relaxed],
        }
    }
}
