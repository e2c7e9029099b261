//! `shmlink run`.

use std::ops::{ControlFlow, Range};
use std::thread;

use super::campaign::{self, Seeds};
use super::options::{Options, check};
use super::{Exit, Trouble, json, say, text};
use crate::drive::{self, Report, Verdict};
use crate::plan::{On, Request};

pub(super) fn run(options: &Options) -> Result<Exit, Trouble> {
    let request = options.request().map_err(Trouble::usage)?;
    let first_seed = options.seeds.as_ref().map_or(options.seed, |seeds| seeds.start);
    let plan = check(&request, first_seed).map_err(Trouble::usage)?;
    if let (Some(rank), Some(job)) = (options.as_rank, &options.job) {
        drive::processes::act_as_rank(&plan, job, rank, options.record);
        return Ok(Exit::Passed);
    }
    let verdict = match &options.seeds {
        Some(seeds) => run_many(options, &request, seeds),
        None => {
            let report = drive::run(&plan, options.trace.is_some());
            present(options, &report);
            report.verdict()
        }
    };
    Ok(verdict.into())
}

fn run_many(options: &Options, request: &Request, range: &Range<u64>) -> Verdict {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads =
        if options.on == On::Sim { options.threads.map_or(cores, usize::from) } else { 1 };
    let seeds = Seeds { first: range.start, stride: 1, count: range.end - range.start };
    let prints = |report: &Report| options.json || report.violation.is_some();
    let each = |report: &Report| {
        if prints(report) {
            present(options, report);
        }
        let goes_on = report.violation.is_none() || options.keep_going;
        if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let summary = campaign::run(request, seeds, threads, each, prints);
    if !options.json {
        let heading =
            format!("{} {}, seeds {range:?}", request.scenario.name, text::place(request.on));
        say(summary.text(request, &heading));
    }
    summary.verdict()
}

fn present(options: &Options, report: &Report) {
    say(if options.json { json::line(report, None) } else { text::verdict(report, None) });
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Passed,
            Verdict::Fail => Self::Broken,
            Verdict::Inconclusive => Self::NoVerdict,
        }
    }
}
