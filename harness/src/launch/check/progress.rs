//! How far a check has come: a bar on a terminal, and now and then a line in a log.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use shmlink_judge::finding::Rank;

use crate::console::warn;

const BAR_PERIOD: Duration = Duration::from_millis(200);
const LOG_PERIOD: Duration = Duration::from_secs(10);

pub(super) struct Progress {
    bar: ProgressBar,
    /// When it is next shown. `None` is never.
    due: Cell<Option<Instant>>,
}

impl Progress {
    pub(super) fn new(is_shown: bool) -> Self {
        let style =
            ProgressStyle::with_template("{prefix} {bar:20} {pos}/{len}, {elapsed}{wide_msg}");
        let bar = if is_shown { ProgressBar::new(1) } else { ProgressBar::hidden() };
        let bar = bar.with_style(style.expect("the template is sound"));
        let due = Cell::new(is_shown.then(|| Instant::now() + period(&bar)));
        Self { bar, due }
    }

    /// The `work` takes at most so many `runs`.
    pub(super) fn start(&self, work: &'static str, runs: u64) {
        self.bar.set_prefix(work);
        self.bar.set_length(runs);
        self.bar.set_position(0);
    }

    /// The current run has made so many `steps`, and the judge waits for the rank that is `busy`.
    pub(super) fn tick(&self, steps: u64, busy: Option<Rank>) {
        let (bar, now) = (&self.bar, Instant::now());
        if self.due.get().is_none_or(|due| now < due) {
            return;
        }
        self.due.set(Some(now + period(bar)));
        let busy = busy.map_or(String::new(), |rank| format!(", where {rank} computes"));
        bar.set_message(format!(", at step {steps}{busy}"));
        if bar.is_hidden() {
            let (run, runs) = (bar.position() + 1, bar.length().unwrap_or(0));
            warn(format_args!(
                "check: {}, in run {run} of at most {runs}{}",
                bar.prefix(),
                bar.message()
            ));
        }
    }

    pub(super) fn count_run(&self) {
        self.bar.inc(1);
    }

    pub(super) fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

fn period(bar: &ProgressBar) -> Duration {
    if bar.is_hidden() { LOG_PERIOD } else { BAR_PERIOD }
}
