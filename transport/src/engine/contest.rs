//! The state of [late matching](super::late).

use std::collections::{BTreeMap, BTreeSet};

use super::envelope::Pattern;
use super::matching::Order;
use crate::Rank;

/// The patterns of the receives and probes for which a look at the front of a queue is not enough.
#[derive(Default)]
pub(super) struct Contest {
    /// Something has changed that concerns these.
    pub(super) stirred: BTreeSet<Pattern>,
    /// A receive with one of these accepts an unexpected message.
    pub(super) open: BTreeSet<Pattern>,
    /// These wait behind an older receive of another pattern.
    pub(super) behind: BTreeSet<Pattern>,
    /// A probe has passed over these senders, whose messages now count as no older than this. So the
    /// receive after the probe passes over them too.
    pub(super) passed: BTreeMap<Rank, Order>,
    /// One of the above is not empty.
    pub(super) is_active: bool,
}

impl Contest {
    /// Whether no posted receive accepts an unexpected message, and the oldest is the next.
    pub(super) fn is_calm(&self) -> bool {
        !self.is_active
    }

    pub(super) fn is_stirred(&self) -> bool {
        self.is_active && !self.stirred.is_empty()
    }

    #[cold]
    pub(super) fn stir(&mut self, pattern: Pattern) {
        self.stirred.insert(pattern);
        self.is_active = true;
    }

    /// A receive is no longer posted, which may free those behind it.
    pub(super) fn receive_left(&mut self, pattern: Pattern) {
        if self.is_active {
            self.stirred.insert(pattern);
            self.stirred.extend(std::mem::take(&mut self.behind));
        }
    }
}
