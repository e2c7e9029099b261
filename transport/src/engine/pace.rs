//! What an endpoint has learnt from its waits.

use std::time::Duration;

use crate::platform::{Host, Instant};

/// A scheduler returns from many a yield at once although other ranks are ready to run. So only this many
/// in a row show that they sleep.
const QUICK_YIELDS: u8 = 200;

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

impl Contention {
    const SWITCH: Duration = Duration::from_nanos(1500);
    const TIME_SLICE: Duration = Duration::from_micros(500);
    const GRUDGE: Duration = Duration::from_millis(50);

    /// Yields the core, which this thread has had until `now`.
    pub(super) fn by_yield(host: &impl Host, now: Instant) -> Self {
        host.yield_core();
        match host.now() - now {
            away if away > Self::TIME_SLICE => Self::Greedy { until: now + Self::GRUDGE },
            away if away > Self::SWITCH => Self::Brief,
            _ => Self::None,
        }
    }
}

/// What one wait passes on to the next.
#[derive(Default)]
pub(crate) struct Pace {
    pub(super) contention: Contention,
    /// The job has more ranks on this machine than it has cores.
    pub(crate) is_oversubscribed: bool,
    /// How many yields in a row have found nobody else who wanted the core.
    quick_yields: u8,
    /// The last receive that looked for its message as it was started has found it.
    pub(crate) is_behind: bool,
    /// When a receive last began, roughly.
    pub(crate) received_at: Instant,
    /// The activity at the last poll that found nothing, and how many in a row have.
    pub(super) idle_polls: (u64, u32),
    /// While the cap holds up a peer: the count of completions, and when a warning is due.
    pub(super) standstill: Option<(u64, Instant)>,
}

impl Pace {
    /// Whether other ranks of the job are likely to be waiting for this core.
    pub(crate) fn is_crowded(&self) -> bool {
        self.is_oversubscribed && self.quick_yields < QUICK_YIELDS
    }

    /// Between two looks at a word that a peer is about to write.
    pub(crate) fn pause(&mut self, host: &impl Host) {
        if self.is_crowded() { self.yield_core(host) } else { host.relax() }
    }

    #[inline(never)]
    pub(crate) fn yield_core(&mut self, host: &impl Host) {
        self.learn(Some(Contention::by_yield(host, host.now())));
    }

    /// Takes in what a yield has `seen`, if there was one, and gives what a wait is to assume. Among
    /// the job's own ranks, one that stopped yielding would only look greedy to the others.
    pub(super) fn learn(&mut self, seen: Option<Contention>) -> Contention {
        if let Some(seen) = seen {
            let is_quick = seen == Contention::None;
            self.quick_yields = if is_quick { self.quick_yields.saturating_add(1) } else { 0 };
            self.contention = seen;
        }
        if self.is_crowded() {
            self.contention = Contention::Brief;
        }
        self.contention
    }
}
