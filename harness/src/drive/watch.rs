//! Follows the bulletins of real ranks, until they are all done or it is plain that they never
//! will be.
//!
//! Idle time is counted in each rank's bulletins, and not by the watcher's clock. So a machine that
//! is too busy to run the ranks does not make them hang.

use std::time::Duration;

use shmlink::Rank;

use super::Report;
use super::rank::{self, Bulletin};
use crate::check::{Doing, Ledger, Violation, judge};
use crate::plan::Plan;
use crate::trace::{Event, Timeline, What};

const IDLE_LIMIT: Duration = Duration::from_secs(20);
/// Where frames are damaged and nothing repairs them, a hang is what one expects.
const IDLE_LIMIT_WITH_LOSSES: Duration = Duration::from_secs(2);
/// A single message shows no progress, and may be this slow.
const SLOWEST_BYTES_PER_SECOND: u64 = 10 << 20;
/// After a violation, the others get so many bulletins to tell of its cause.
const LAST_BULLETINS: u128 = 2;

pub(super) struct Watch<'a> {
    plan: &'a Plan,
    ledgers: Vec<Ledger>,
    ranks: Vec<Watched>,
    /// How many bulletins without progress make a hang.
    idle_limit: u128,
    has_violation: bool,
    killed_at: Option<u64>,
}

#[derive(Default)]
struct Watched {
    timeline: Timeline,
    /// Its bulletins since any rank got anywhere, or since the first violation.
    idle: u128,
    is_over: bool,
}

impl<'a> Watch<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        let has_losses = !plan.faults.is_empty() && !plan.resolved_settings().reliable;
        let usual = if has_losses { IDLE_LIMIT_WITH_LOSSES } else { IDLE_LIMIT };
        let usual = usual + Duration::from_secs(plan.size.end() / SLOWEST_BYTES_PER_SECOND);
        let idle_limit = plan.timeout.unwrap_or(usual).as_millis();
        Self {
            plan,
            ledgers: vec![Ledger::default(); plan.ranks as usize],
            ranks: (0..plan.ranks).map(|_| Watched::default()).collect(),
            idle_limit: idle_limit.div_ceil(rank::heartbeat(plan).as_millis()),
            has_violation: false,
            killed_at: None,
        }
    }

    pub(super) fn hear(&mut self, Rank(rank): Rank, Bulletin { ledger, events, .. }: Bulletin) {
        let (known, watched) = (&mut self.ledgers[rank as usize], &mut self.ranks[rank as usize]);
        events.into_iter().for_each(|event| watched.timeline.push(event));
        // Joining has a time limit of its own.
        let has_moved = known.progress() != ledger.progress() || ledger.doing == Doing::Joining;
        let has_violation = ledger.violation.is_some();
        watched.idle += 1;
        watched.is_over |= ledger.doing == Doing::Done;
        *known = ledger;
        if !self.has_violation && (has_moved || has_violation) {
            self.restart_count(has_violation);
        }
    }

    fn restart_count(&mut self, has_violation: bool) {
        self.ranks.iter_mut().for_each(|watched| watched.idle = 0);
        self.has_violation |= has_violation;
    }

    /// Notes what the watcher has done to `rank`.
    pub(super) fn record(&mut self, Rank(rank): Rank, what: What) {
        let at = rank::now();
        self.killed_at = self.killed_at.or((what == What::Killed).then_some(at));
        self.ranks[rank as usize].timeline.push(Event { at, rank, what });
        self.restart_count(false);
    }

    /// No more will be heard of `rank`. Unless that is as planned, `violation` is what it means.
    pub(super) fn lose(&mut self, rank: Rank, violation: Violation) {
        let was_over = std::mem::replace(&mut self.ranks[rank.0 as usize].is_over, true);
        let was_killed = self.plan.kill == Some(rank) && self.killed_at.is_some();
        if !was_over && !was_killed {
            let violation = Violation { at: rank::now(), ..violation };
            self.ledgers[rank.0 as usize].violation.get_or_insert(violation);
            self.restart_count(true);
        }
    }

    pub(super) fn is_over(&self) -> bool {
        let idle_limit = if self.has_violation { LAST_BULLETINS } else { self.idle_limit };
        self.ranks.iter().all(|watched| watched.is_over || watched.idle >= idle_limit)
    }

    pub(super) fn report(mut self) -> Report {
        let events = self.ranks.iter_mut().flat_map(|watched| watched.timeline.take()).collect();
        let heard_at = self.ledgers.iter().filter_map(|ledger| ledger.bereaved_at).max();
        let mourning =
            heard_at.zip(self.killed_at).map(|(heard, killed)| heard.saturating_sub(killed));
        let report = Report::new(self.plan, &self.ledgers, judge(self.plan, &self.ledgers), events);
        Report { mourning: mourning.map(Duration::from_nanos), ..report }
    }
}
