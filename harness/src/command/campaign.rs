//! Many seeds. They run in any order, and are reported in their own, so that neither the number of
//! threads nor their luck shows in the output.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::text::{Block, count, per_second};
use crate::check::Totals;
use crate::drive::{self, Report, Verdict};
use crate::plan::Request;

const MAX_SEEDS_LISTED: usize = 20;

/// Every `stride`th seed from `first` on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seeds {
    pub(super) first: u64,
    pub(super) stride: u64,
    pub(super) count: u64,
}

/// What the runs so far add up to.
#[derive(Debug, Default)]
pub(super) struct Summary {
    runs: u64,
    passed: u64,
    failed: Vec<u64>,
    /// The runs that the machine refused.
    refused: u64,
    /// Among the runs with no violation, those in which the weakened site never ran,
    site_idle: u64,
    /// and for each option those in which its faults never struck.
    unstruck: BTreeMap<String, u64>,
    totals: Totals,
    steps: u64,
    coverage: BTreeMap<String, u64>,
    elapsed: Duration,
}

/// Gives `each` the reports in turn, until it has had enough. To print, it must suspend the bar.
pub(super) fn run(
    request: &Request,
    seeds: Seeds,
    threads: usize,
    keeps_events: bool,
    mut each: impl FnMut(&Report, &ProgressBar) -> ControlFlow<()>,
) -> Summary {
    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} seeds, {eta} left");
    let bar = ProgressBar::new(seeds.count).with_style(style.expect("the template is sound"));
    let (start, mut summary, places) =
        (Instant::now(), Summary::default(), Mutex::new(0..seeds.count));
    let next_place = || places.lock().expect("nothing panics under the lock").next();
    thread::scope(|scope| {
        let (sender, reports) = mpsc::sync_channel(threads);
        for sender in std::iter::repeat_n(sender, threads) {
            scope.spawn(move || {
                while let Some(place) = next_place() {
                    let report =
                        drive::run(&request.plan(seeds.first + place * seeds.stride), keeps_events);
                    if sender.send((place, report)).is_err() {
                        break;
                    }
                }
            });
        }
        let mut early = BTreeMap::new();
        for (place, report) in reports {
            bar.inc(1);
            early.insert(place, report);
            while let Some(report) = early.remove(&summary.runs) {
                summary.add(&report);
                if each(&report, &bar).is_break() {
                    return;
                }
            }
        }
    });
    bar.finish_and_clear();
    Summary { elapsed: start.elapsed(), ..summary }
}

impl Summary {
    fn add(&mut self, report: &Report) {
        self.runs += 1;
        match report.verdict() {
            Verdict::Pass => self.passed += 1,
            Verdict::Fail => self.failed.push(report.plan.seed),
            Verdict::Inconclusive => self.refused += u64::from(report.violation.is_some()),
        }
        if report.violation.is_none() {
            self.site_idle += u64::from(report.idle_site().is_some());
            for option in &report.unstruck {
                *self.unstruck.entry(option.clone()).or_default() += 1;
            }
        }
        self.totals += report.totals;
        self.steps += report.simulated.map_or(0, |simulated| simulated.steps);
        for (path, count) in &report.coverage {
            *self.coverage.entry(path.clone()).or_default() += count;
        }
    }

    /// A weakened site need not run for every seed, nor a fault strike, but each must for one.
    pub(super) fn verdict(&self) -> Verdict {
        let is_always = |&runs: &u64| runs > 0 && runs == self.runs;
        let has_missed = is_always(&self.site_idle) || self.unstruck.values().any(is_always);
        if !self.failed.is_empty() {
            Verdict::Fail
        } else if self.refused > 0 || has_missed {
            Verdict::Inconclusive
        } else {
            Verdict::Pass
        }
    }

    pub(super) fn text(&self, request: &Request, heading: &str) -> String {
        let mut block = Block::new(self.verdict(), heading);
        let mut runs = format!("{} of {} passed", HumanCount(self.passed), HumanCount(self.runs));
        if !self.failed.is_empty() {
            let seeds: Vec<_> =
                self.failed.iter().take(MAX_SEEDS_LISTED).map(u64::to_string).collect();
            let more = if self.failed.len() > seeds.len() { ", ..." } else { "" };
            runs += &format!(
                "; {} failed: {}{more}",
                count(self.failed.len() as u64, "seed"),
                seeds.join(", ")
            );
        }
        block.row("runs", format!("{runs}, in {:.1?}", self.elapsed));
        if let Some(site) = request.weaken.filter(|_| self.site_idle > 0) {
            block.row("weakened", format!("{site} never ran in {}", count(self.site_idle, "run")));
        }
        for (option, &runs) in &self.unstruck {
            block.row("unstruck", format!("{option} never struck in {}", count(runs, "run")));
        }
        block.totals(&self.totals);
        if self.steps > 0 {
            let rate = HumanCount(per_second(self.steps, self.elapsed));
            block.row("simulated", format!("{}, {rate} a second", count(self.steps, "step")));
        }
        block.coverage(&self.coverage);
        block.finish()
    }
}
