//! A simulation as a test: every run must pass, and one that does not explains itself.

use std::fmt::{self, Debug};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::time::{Duration, Instant};

use shmlink::{Endpoint, Rank};

use super::case::Case;
use super::repeat::{self, Sample};
use super::report::{Complaint, Failed, Judge, Replay, commands, report};
use super::rules::Rules;
use super::run::Value;
use super::series::{Program, Subject};
use super::shrink::{quietly, shrink};
use super::simulation::joined;
use super::{Coverage, Failure, Outcome, Run, Sim, Simulation};

/// A check that takes this long without optimisation says how to speed it up.
const PATIENCE: Duration = Duration::from_secs(1);

/// What a check that passed has covered.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// How many runs there were.
    pub runs: u64,
    /// In how many of them a fault struck.
    pub runs_with_faults: u64,
    /// Their steps.
    pub steps: u64,
    /// How often the rare paths ran in them.
    pub coverage: Coverage,
}

/// Why a check did not pass. It displays as the message of [`Simulation::check`], but without the
/// commands that replay the test, which could not know its input.
#[derive(Clone, thiserror::Error)]
#[error("{text}")]
#[non_exhaustive]
pub struct Report {
    /// The seed of the run that failed, if one did.
    pub seed: Option<u64>,
    /// Why the simulator stopped that run or refused to make it, if it did.
    pub failure: Option<Box<Failure>>,
    pub(super) text: String,
    pub(super) commands: String,
}

impl Report {
    fn new(seed: Option<u64>, failure: Option<Failure>, text: String) -> Self {
        Self { seed, failure: failure.map(Box::new), text, commands: String::new() }
    }
}

/// The same as it displays, so that `unwrap` prints it readably.
impl Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Simulation {
    /// Makes all the [`runs`](Self::runs), from a `#[test]`. In each, every rank that is not killed
    /// must return `Ok`.
    ///
    /// # Panics
    ///
    /// At the first run that fails. The message gives its faults, the smallest run found that fails
    /// in the same way, the events that led up to that, the path of a picture of them, and commands
    /// that replay both runs.
    ///
    /// Also if a fault that was asked for struck in no run, since the check would then show nothing,
    /// and if two runs of one seed [differ](Self::check_determinism).
    #[track_caller]
    pub fn check<T: Send + 'static, E: Debug + Send + 'static>(
        &self,
        program: impl Fn(Endpoint<Sim>) -> Result<T, E> + Send + Sync + 'static,
    ) -> Summary {
        self.judge(joined(program), &mut all_are_ok::<T, E>())
    }

    /// Like [`check`](Self::check), but it is for `inspect` to assert what the outcomes of a run
    /// must be. It sees only runs that the simulator found nothing wrong with.
    ///
    /// # Panics
    ///
    /// As `check` does, and if `inspect` does.
    #[track_caller]
    pub fn check_with<T: Send + 'static>(
        &self,
        program: impl Fn(Endpoint<Sim>) -> T + Send + Sync + 'static,
        inspect: impl FnMut(&Run<T>),
    ) -> Summary {
        self.judge(joined(program), &mut asserting(inspect))
    }

    /// Like [`check`](Self::check), but it prints nothing, and gives its report. So a property
    /// test can go on to shrink the program's input. Turn [`shrink`](Self::shrink) off for that.
    ///
    /// # Errors
    ///
    /// Wherever `check` would panic.
    pub fn try_check<T: Send + 'static, E: Debug + Send + 'static>(
        &self,
        program: impl Fn(Endpoint<Sim>) -> Result<T, E> + Send + Sync + 'static,
    ) -> Result<Summary, Report> {
        quietly(|| self.verdict(joined(program), &mut all_are_ok::<T, E>()))
    }

    /// Like [`try_check`](Self::try_check), with runs judged as by [`check_with`](Self::check_with).
    ///
    /// # Errors
    ///
    /// Wherever `check_with` would panic.
    pub fn try_check_with<T: Send + 'static>(
        &self,
        program: impl Fn(Endpoint<Sim>) -> T + Send + Sync + 'static,
        inspect: impl FnMut(&Run<T>),
    ) -> Result<Summary, Report> {
        quietly(|| self.verdict(joined(program), &mut asserting(inspect)))
    }

    #[track_caller]
    pub(super) fn judge(&self, program: Program, judge: Judge<'_>) -> Summary {
        match self.verdict(program, judge) {
            Ok(summary) => summary,
            Err(Report { text, commands, .. }) => panic!("{text}{commands}"),
        }
    }

    pub(super) fn verdict(&self, program: Program, judge: Judge<'_>) -> Result<Summary, Report> {
        let replay = self.rules.check().and_then(|()| Replay::of_environment()).map_err(|why| {
            let failure = Failure::Setup(why);
            Report::new(None, Some(failure.clone()), failure.to_string())
        })?;
        let subject = Subject { rules: Rules { records: true, ..self.rules.clone() }, program };
        let (mut summary, mut unmet, start) = (Summary::default(), Unmet::of(self), Instant::now());
        // A replay is one run, for prints or a debugger.
        let mut sample = (self.repeats && !replay.is_asked()).then(Sample::default);
        let failed = self.search(&subject, &replay, judge, |case, run| {
            summary.runs += 1;
            let has_struck = run.notes.strikes.iter().any(Option::is_some);
            summary.runs_with_faults += u64::from(has_struck || !run.faults.is_empty());
            summary.steps += run.steps;
            summary.coverage.merge(&run.coverage);
            unmet.strike_out(&run);
            advise_if_slow(start);
            if let Some(sample) = &mut sample {
                sample.offer(case, run);
            }
        });
        if let Some(failed) = failed {
            return Err(self.explain(&subject, failed, judge, &replay));
        }
        if let Some((seed, how)) = sample.and_then(|sample| sample.repeat(&subject)) {
            return Err(Report::new(Some(seed), None, how));
        }
        let (seeds, runs) = (&self.seeds, summary.runs);
        let text = match unmet.first(&self.rules) {
            _ if replay.is_asked() => return Ok(summary),
            _ if seeds.is_empty() => {
                format!("nothing was checked, since the seeds {seeds:?} are empty")
            }
            Some(name) => {
                format!(
                    "the check shows nothing, since {name} took effect in none of its {runs} runs"
                )
            }
            None => return Ok(summary),
        };
        Err(Report::new(None, None, text))
    }

    fn explain(
        &self,
        subject: &Subject,
        failed: Failed,
        judge: Judge<'_>,
        replay: &Replay,
    ) -> Report {
        // No seed decides what a thread of the system's does.
        let may_rerun =
            !replay.is_asked() && !matches!(failed.run.failure, Some(Failure::Misuse(_)));
        let unsteady =
            (may_rerun && self.repeats).then(|| repeat::of_failure(subject, &failed, judge));
        let (text, commands) = match unsteady.flatten() {
            Some(how) => {
                let text = report(&failed, None, replay);
                (format!("{text}\nNo command can replay it, since {how}"), String::new())
            }
            None => {
                let shrunk = (may_rerun && self.shrinks)
                    .then(|| shrink(subject, &failed, judge, replay.shrink_steps));
                let shrunk = shrunk.as_ref().and_then(Option::as_ref);
                (report(&failed, shrunk, replay), commands(&self.rules, &failed, shrunk, replay))
            }
        };
        Report { commands, ..Report::new(Some(failed.run.seed), failed.run.failure, text) }
    }

    /// The first run that fails. `passed` hears of those before it.
    pub(super) fn search(
        &self,
        subject: &Subject,
        replay: &Replay,
        judge: Judge<'_>,
        mut passed: impl FnMut(&Case, Run<Value>),
    ) -> Option<Failed> {
        let mut examine = |case: &Case, mut run| match Complaint::about(&mut run, judge) {
            Some(complaint) => Some(Failed { case: case.clone(), run, complaint }),
            None => {
                passed(case, run);
                None
            }
        };
        if let Some(case) = &replay.case {
            // A test may make several checks, and the case is meant for one of them.
            return case.fits(&subject.rules).then(|| examine(case, subject.run(case)))?;
        }
        for seed in self.seeds.clone().take_while(|_| replay.seed.is_none()).chain(replay.seed) {
            let mut series = subject.series(seed, replay.step.or(self.only_step));
            while let Some(run) = series.next(subject) {
                if let Some(failed) = examine(&series.case, run) {
                    return Some(failed);
                }
            }
        }
        None
    }
}

pub(super) fn all_are_ok<T: 'static, E: Debug + 'static>()
-> impl FnMut(&mut Run<Value>) -> Option<Complaint> {
    let error_in: fn(&Value) -> Option<String> =
        |value| Some(format!("{:?}", value.downcast_ref::<Result<T, E>>()?.as_ref().err()?));
    move |run| first_error(run, error_in)
}

/// Of several errors it blames one that is not a mere echo of another rank's leaving.
fn first_error(run: &Run<Value>, error_in: fn(&Value) -> Option<String>) -> Option<Complaint> {
    let complaints = (0..).map(Rank).zip(&run.outcomes).filter_map(|(rank, outcome)| {
        let text = match outcome {
            Outcome::Returned(value) => format!("rank {rank} returned {}", error_in(value)?),
            Outcome::NotJoined(error) => format!("rank {rank} could not join: {error}"),
            _ => return None,
        };
        Some(Complaint { text, rank: Some(rank) })
    });
    complaints.min_by_key(|complaint| complaint.text.contains("PeerGone"))
}

pub(super) fn asserting<T: 'static>(
    mut inspect: impl FnMut(&Run<T>),
) -> impl FnMut(&mut Run<Value>) -> Option<Complaint> {
    move |run| {
        let typed = std::mem::replace(run, Run::empty(0).with(Vec::new())).typed();
        let inspected = catch_unwind(AssertUnwindSafe(|| inspect(&typed)));
        *run = typed.map(|value| Box::new(value) as Value);
        Some(Complaint { text: crate::text_of(&*inspected.err()?), rank: None })
    }
}

/// What a simulation asks for, and no run has had so far.
struct Unmet {
    plans: Vec<usize>,
    demands: Vec<String>,
    has_idle_site: bool,
}

impl Unmet {
    fn of(Simulation { rules, demands, optional, .. }: &Simulation) -> Self {
        let restarts = rules.restarts.iter().filter(|_| optional.is_none()).map(|it| it.demand());
        let is_needed = |plan: &usize| !optional.iter().flatten().any(|other| other == plan);
        Self {
            plans: (0..rules.plans.len()).filter(is_needed).collect(),
            demands: restarts.chain(demands.iter().cloned()).collect(),
            has_idle_site: rules.weakened.is_some(),
        }
    }

    fn strike_out(&mut self, run: &Run<Value>) {
        self.plans.retain(|&plan| run.notes.strikes[plan].is_none());
        self.demands.retain(|demand| !run.notes.met.contains(demand));
        self.has_idle_site &= !run.weakened_site_ran;
    }

    fn first(&self, rules: &Rules) -> Option<String> {
        let plan = self.plans.first().map(|&plan| rules.plans[plan].to_string());
        let site = rules.weakened.filter(|_| self.has_idle_site);
        plan.or(self.demands.first().cloned()).or(site.map(|site| format!("weakening {site}")))
    }
}

/// Once in a process. It writes past the test harness, which shows nothing of a test that passes.
fn advise_if_slow(start: Instant) {
    static ADVISED: Once = Once::new();
    if env!("SIMULATOR_OPT_LEVEL") == "0" && start.elapsed() > PATIENCE {
        let advice = "note: shmlink's simulator is not optimised, and runs many times faster with \
                      these two lines in your workspace's Cargo.toml:\n[profile.dev]\nopt-level = 1\n";
        ADVISED.call_once(|| _ = std::io::stderr().write_all(advice.as_bytes()));
    }
}
