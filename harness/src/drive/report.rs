//! What came of a run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use shmlink::platform::Site;

use crate::check::{Kind, Ledger, Totals, Violation};
use crate::plan::Plan;
use crate::trace::Event;

/// What came of one run.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub(crate) plan: Plan,
    pub(crate) violation: Option<Violation>,
    pub(crate) totals: Totals,
    /// The options that asked for faults in vain.
    pub(crate) unstruck: BTreeSet<String>,
    /// How often each rare path ran.
    pub(crate) coverage: BTreeMap<String, u64>,
    /// From the first rank's start to the last one's end. It is virtual in the simulator.
    pub(crate) elapsed: Duration,
    /// From a real rank's kill until the last survivor had heard of it.
    pub(crate) mourning: Option<Duration>,
    pub(crate) simulated: Option<Simulated>,
    /// In order, if they were kept.
    pub(crate) events: Vec<Event>,
}

/// What only the simulator knows of a run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Simulated {
    pub(crate) steps: u64,
    pub(crate) trace_hash: u64,
    pub(crate) weakened_site_ran: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Pass,
    Fail,
    Inconclusive,
}

impl Report {
    pub(super) fn new(
        plan: &Plan,
        ledgers: &[Ledger],
        violation: Option<Violation>,
        mut events: Vec<Event>,
    ) -> Self {
        let began = ledgers.iter().filter_map(|ledger| ledger.began_at).min().unwrap_or(0);
        let ended = ledgers.iter().filter_map(|ledger| ledger.ended_at).max().unwrap_or(0);
        let mut coverage = BTreeMap::new();
        for (path, count) in ledgers.iter().flat_map(|ledger| &ledger.coverage) {
            *coverage.entry(path.clone()).or_default() += count;
        }
        let is_unstruck = |option: &String| {
            !plan.allows_unstruck && !ledgers.iter().any(|ledger| ledger.struck.contains(option))
        };
        events.sort_by_key(|event| event.at);
        Self {
            plan: plan.clone(),
            violation,
            totals: Totals::of(ledgers),
            unstruck: plan.faults.options().filter(is_unstruck).collect(),
            coverage,
            elapsed: Duration::from_nanos(ended.saturating_sub(began)),
            mourning: None,
            simulated: None,
            events,
        }
    }

    /// The weakened site, if it never ran.
    pub(crate) fn idle_site(&self) -> Option<Site> {
        self.plan.weaken.filter(|_| !self.simulated.is_some_and(|run| run.weakened_site_ran))
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let has_tested = self.idle_site().is_none() && self.unstruck.is_empty();
        match &self.violation {
            Some(violation) if violation.kind != Kind::Refused => Verdict::Fail,
            None if has_tested => Verdict::Pass,
            _ => Verdict::Inconclusive,
        }
    }
}
