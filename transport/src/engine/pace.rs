//! What an endpoint has learnt from its waits.

use crate::platform::{Host, Instant};

/// Who else wants this core, as the length of a yield has shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Contention {
    /// Nobody, so spinning is free.
    #[default]
    None,
    /// Someone who soon gives it back, like a peer. Spinning only delays that peer.
    Brief,
    /// Someone who keeps it. A sleeper gets it back sooner than a yielder, so do not yield for now.
    Greedy { until: Instant },
}

/// What one wait passes on to the next.
#[derive(Default)]
pub(crate) struct Pace {
    pub(super) contention: Contention,
    /// The job has more ranks on this machine than it has cores.
    pub(crate) is_crowded: bool,
    /// When a receive last began, roughly.
    pub(crate) received_at: Instant,
    /// The activity at the last poll that found nothing, and how many in a row have.
    pub(super) idle_polls: (u64, u32),
    /// While the cap holds up a peer: the count of completions, and when a warning is due.
    pub(super) standstill: Option<(u64, Instant)>,
}

impl Pace {
    /// Between two looks at a word that a peer is about to write.
    #[inline(always)]
    pub(crate) fn pause(&self, host: &impl Host) {
        if self.is_crowded { host.yield_core() } else { host.relax() }
    }

    /// Takes in what a wait has last `seen`, if anything, and gives what it is to assume.
    ///
    /// Among the job's own ranks, one that stopped yielding would only look greedy to the others. And a
    /// scheduler returns from many a yield at once although other ranks are ready to run.
    #[inline]
    pub(super) fn learn(&mut self, seen: Option<Contention>) -> Contention {
        self.contention = match seen {
            _ if self.is_crowded => Contention::Brief,
            seen => seen.unwrap_or(self.contention),
        };
        self.contention
    }
}
