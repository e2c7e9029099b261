//! What came of a run.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::check::{Kind, Ledger, Totals, Violation};
use crate::plan::Plan;
use crate::trace::Event;

/// What came of one run.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub(crate) plan: Plan,
    pub(crate) violation: Option<Violation>,
    pub(crate) totals: Totals,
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
        events.sort_by_key(|event| event.at);
        Self {
            plan: plan.clone(),
            violation,
            totals: Totals::of(ledgers),
            coverage,
            elapsed: Duration::from_nanos(ended.saturating_sub(began)),
            mourning: None,
            simulated: None,
            events,
        }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let has_tested =
            self.plan.weaken.is_none() || self.simulated.is_some_and(|s| s.weakened_site_ran);
        match &self.violation {
            Some(violation) if violation.kind != Kind::Refused => Verdict::Fail,
            None if has_tested => Verdict::Pass,
            _ => Verdict::Inconclusive,
        }
    }
}
