//! A simulation as a test: every run must pass, and one that does not says how to replay it.

use std::env;
use std::fmt::{Debug, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use shmlink::Endpoint;

use super::series::{Program, Series};
use super::{Coverage, Outcome, Run, Sim, Simulation};

const SEED: &str = "SHMLINK_TEST_SEED";
const STEP: &str = "SHMLINK_TEST_STEP";
const EVENTS_SHOWN: usize = 12;
const EVENTS_SHOWN_IN_REPLAY: usize = 2000;

/// What a check that passed has covered.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// How many runs there were.
    pub runs: u64,
    /// Their steps.
    pub steps: u64,
    /// How often the rare paths ran in them.
    pub coverage: Coverage,
}

impl Simulation {
    /// Makes all the [`runs`](Self::runs), from a `#[test]`. In each, every rank that is not killed
    /// must return `Ok`.
    ///
    /// # Panics
    ///
    /// At the first run that fails. The message ends with a command that replays it: that sets
    /// `SHMLINK_TEST_SEED`, and `SHMLINK_TEST_STEP` for [`EveryStep`](crate::At::EveryStep), to
    /// pick one run. The replay shows more of its events.
    #[track_caller]
    pub fn check<T: Send + 'static, E: Debug + Send + 'static>(
        &self,
        program: impl Fn(Endpoint<Sim>) -> Result<T, E> + Send + Sync + 'static,
    ) -> Summary {
        self.judge(&self.joined(program), |run| {
            (0..).zip(&run.outcomes).try_for_each(|(rank, outcome): (u32, _)| match outcome {
                Outcome::Returned(Err(error)) => Err(format!("rank {rank} returned {error:?}")),
                Outcome::NotJoined(error) => Err(format!("rank {rank} could not join: {error}")),
                _ => Ok(()),
            })
        })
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
        mut inspect: impl FnMut(&Run<T>),
    ) -> Summary {
        self.judge(&self.joined(program), |run| {
            catch_unwind(AssertUnwindSafe(|| inspect(run))).map_err(|panic| crate::text_of(&*panic))
        })
    }

    #[track_caller]
    fn judge<T: Send + 'static>(
        &self,
        program: &Program<T>,
        mut judge: impl FnMut(&Run<T>) -> Result<(), String>,
    ) -> Summary {
        let Self { rules, seeds, plans, .. } = self.clone().record(true);
        let (only_seed, only_step) = (number_in(SEED), number_in(STEP));
        let mut summary = Summary::default();
        for seed in seeds.filter(|_| only_seed.is_none()).chain(only_seed) {
            let mut series = match Series::new(&rules, &plans, program, seed) {
                Ok(series) => series,
                Err(failure) => panic!("{failure}"),
            };
            let only_step = only_step.filter(|&step| series.pin(step));
            while let Some(run) = series.next() {
                let verdict =
                    run.failure.as_ref().map_or_else(|| judge(&run), |f| Err(f.to_string()));
                if let Err(why) = verdict {
                    let shown = only_seed.map_or(EVENTS_SHOWN, |_| EVENTS_SHOWN_IN_REPLAY);
                    panic!("{}", report(&run, &why, series.swept_step().or(only_step), shown));
                }
                summary.runs += 1;
                summary.steps += run.steps;
                summary.coverage.merge(&run.coverage);
            }
        }
        assert!(
            summary.runs > 0,
            "nothing was checked, since the seeds {:?} are empty",
            self.seeds
        );
        summary
    }
}

#[track_caller]
fn number_in(variable: &str) -> Option<u64> {
    let value = env::var_os(variable)?;
    let text = value.to_string_lossy();
    let number = text.trim().parse().ok();
    let is_understood = number.is_some() || text.trim().is_empty();
    assert!(is_understood, "{variable} cannot be {text:?}: it must be a whole number");
    number
}

fn report<T>(run: &Run<T>, why: &str, step: Option<u64>, events: usize) -> String {
    let mut text = format!("seed {} fails: {why}\n", run.seed);
    run.faults.iter().for_each(|fault| _ = writeln!(text, "In this run {fault}."));
    text.push_str("The last events:\n");
    let last = &run.events[run.events.len().saturating_sub(events)..];
    last.iter().for_each(|event| _ = writeln!(text, "{event}"));
    let _ = write!(text, "Replay it with:\n    {SEED}={}", run.seed);
    if let Some(step) = step {
        let _ = write!(text, " {STEP}={step}");
    }
    text + " " + &test_command()
}

/// Cargo tells a test its package, and the test harness names each thread after its test.
fn test_command() -> String {
    let package = env::var("CARGO_PKG_NAME").ok();
    let thread = std::thread::current();
    let mut words = vec!["cargo", "test"];
    words.extend(package.iter().flat_map(|package| ["-p", package]));
    if let Some(test) = thread.name().filter(|&name| name != "main") {
        words.extend(["--", "--include-ignored", "--exact", test]);
    }
    shlex::try_join(words).unwrap_or_else(|_| "cargo test".to_owned())
}
