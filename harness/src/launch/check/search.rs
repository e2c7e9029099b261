//! Runs the seeds until one has a finding, and shrinks that.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use shmlink_explain::shrink::{Subject, shrink};
use shmlink_judge::Stop;
use shmlink_judge::choice::{Schedule, Topic};
use shmlink_judge::finding::{Finding, Kind};

use super::trial::{Job, Trial};

const SEEDS: Range<u64> = 0..100;
/// The shrinker spends half of this on leaving out choices, and nothing else applies here.
const EFFORT: u64 = 400;

/// What a check has shown.
pub(super) struct Results {
    /// The run that has ended the search, shrunk, or else the first.
    pub(super) shown: Trial,
    /// Whether a finding that needs choices has shown again with just those.
    pub(super) repeats: bool,
    /// The first leak. It does not end the search, since it must not hide anything worse.
    pub(super) leak: Option<(Finding, Schedule)>,
    /// Of all runs, one of each sort.
    pub(super) warnings: Vec<Finding>,
    pub(super) coverage: Coverage,
}

#[derive(Default)]
pub(super) struct Coverage {
    /// Those that have run. A replay has none.
    pub(super) seeds: Range<u64>,
    pub(super) runs: u64,
    /// The runs that a fault of an ignored kind has ended.
    pub(super) cut_short: u64,
    pub(super) choices: BTreeMap<Topic, u64>,
    /// Whether the seeds have shown all that any could.
    pub(super) is_complete: bool,
}

pub(super) fn search(job: &Job) -> io::Result<Results> {
    let seeds = job.options.seeds.clone().unwrap_or(SEEDS);
    let mut search =
        Search { job, plain: None, kind: Kind::Leak, tried: BTreeSet::new(), error: None };
    let results = match &job.options.replay {
        Some(schedule) => search.through(0..0, [schedule.clone()].into_iter()),
        None => search.through(seeds.clone(), seeds.map(Schedule::Seed)),
    };
    job.progress.finish();
    search.error.map_or(results, Err)
}

/// How the run with no unusual choice has ended.
struct Plain {
    status: Option<i32>,
    lines: Vec<String>,
}

struct Search<'a> {
    job: &'a Job<'a>,
    plain: Option<Plain>,
    /// That of the finding which is being shrunk.
    kind: Kind,
    /// The schedules that the shrinker has run.
    tried: BTreeSet<Schedule>,
    /// What has gone wrong while shrinking.
    error: Option<io::Error>,
}

impl Search<'_> {
    fn through(
        &mut self,
        seeds: Range<u64>,
        schedules: impl Iterator<Item = Schedule>,
    ) -> io::Result<Results> {
        self.job.progress.start("checking", (seeds.end - seeds.start).max(1));
        let mut coverage = Coverage { seeds: seeds.start..seeds.start, ..Coverage::default() };
        let (mut shown, mut leak, mut is_open) = (None, None, false);
        let mut warnings = BTreeMap::new();
        for schedule in schedules {
            let trial = self.run(schedule)?;
            let record = &trial.record;
            coverage.runs += 1;
            coverage.seeds.end += u64::from(!seeds.is_empty());
            coverage.cut_short += u64::from(matches!(record.stop, Some(Stop::Ignored)));
            record
                .choices
                .iter()
                .for_each(|(&topic, count)| *coverage.choices.entry(topic).or_default() += count);
            leak = leak.or_else(|| Some((record.leak.clone()?, trial.schedule.clone())));
            for warning in &record.warnings {
                warnings.entry(warning.text.clone()).or_insert_with(|| warning.clone());
            }
            is_open |= record.is_open;
            if matches!(record.stop, Some(Stop::Found(_) | Stop::Refused(..))) {
                shown = Some(trial);
                break;
            }
            shown.get_or_insert(trial);
            if coverage.seeds == (0..2) && !is_open {
                coverage.is_complete = coverage.cut_short == 0;
                break;
            }
        }
        let (shown, repeats) = self.shrunk(shown.expect("there is a schedule"));
        Ok(Results { shown, repeats, leak, warnings: warnings.into_values().collect(), coverage })
    }

    fn shrunk(&mut self, trial: Trial) -> (Trial, bool) {
        let needs_choices = !trial.record.unusual.is_empty() && self.job.options.replay.is_none();
        let Some(finding) = trial.finding().filter(|_| needs_choices) else { return (trial, true) };
        self.kind = finding.kind;
        self.job.progress.start("shrinking", EFFORT / 2);
        match self.attempt(Schedule::of(&trial.record.unusual)) {
            Some(again) => (shrink(self, again, EFFORT), true),
            None => (trial, false),
        }
    }

    /// Also tells a race from a crash, by the plain run.
    fn run(&mut self, schedule: Schedule) -> io::Result<Trial> {
        let options = self.job.options;
        if options.compare_output
            && options.gdb.is_none()
            && self.plain.is_none()
            && schedule != Schedule::Seed(0)
        {
            self.run(Schedule::Seed(0))?;
        }
        let mut trial = self.job.run(schedule)?;
        let lines = if options.compare_output { trial.output.lines()? } else { Vec::new() };
        if trial.record.unusual.is_empty() && self.plain.is_none() {
            self.plain = Some(Plain { status: trial.status, lines: lines.clone() });
        }
        let (plain, is_plain) = (self.plain.as_ref(), trial.record.unusual.is_empty());
        match &mut trial.record.stop {
            Some(Stop::Found(Finding { kind: kind @ Kind::Crash, .. })) => {
                if !is_plain && plain.is_none_or(|plain| plain.status != trial.status) {
                    *kind = Kind::Race;
                }
            }
            stop @ None => {
                *stop = plain.and_then(|it| difference(&it.lines, &lines)).map(Stop::Found)
            }
            Some(_) => {}
        }
        if let Some(Schedule::Only(named)) = &options.replay
            && named.len() > trial.record.unusual.len()
        {
            let why = "the run has not come to all the choices of the replay. Check it again without that";
            trial.record.stop.get_or_insert(Stop::Refused(why.to_owned(), Vec::new()));
        }
        if trial.finding().is_some_and(|finding| options.ignore.contains(&finding.kind)) {
            trial.record.stop = Some(Stop::Ignored);
        }
        Ok(trial)
    }
}

fn difference(plain: &[String], lines: &[String]) -> Option<Finding> {
    let at = (0..plain.len().max(lines.len())).find(|&at| plain.get(at) != lines.get(at))?;
    let [old, new] =
        [plain, lines].map(|it| it.get(at).map_or("nothing".into(), |it| format!("{it:?}")));
    let text = format!("the output has {new}, where that of the plain run has {old}");
    Some(Finding { kind: Kind::Race, text, parts: Vec::new() })
}

impl Subject for Search<'_> {
    type Case = Schedule;
    type Failed = Trial;

    fn attempt(&mut self, case: Schedule) -> Option<Trial> {
        if !self.tried.insert(case.clone()) {
            return None;
        }
        let trial = self.run(case).map_err(|error| self.error = Some(error)).ok()?;
        // A race that needs none of its choices is a crash.
        let is_same = |kind| kind == self.kind || (kind, self.kind) == (Kind::Crash, Kind::Race);
        trial.finding().is_some_and(|finding| is_same(finding.kind)).then_some(trial)
    }

    fn steps_taken(&self) -> u64 {
        self.tried.len() as u64
    }

    fn case_of(failed: &Trial) -> &Schedule {
        &failed.schedule
    }

    /// Only the user knows on how few ranks a program runs.
    fn smaller(&self, _: &Schedule) -> Vec<Schedule> {
        Vec::new()
    }

    /// A list of choices has no seed, so this has been tried, and costs no run.
    fn reseeded(&mut self, case: &Schedule, _: u64) -> Schedule {
        case.clone()
    }

    fn choices(failed: &Trial) -> Vec<u8> {
        failed.record.unusual.iter().map(|choice| choice.topic() as u8).collect()
    }

    fn keeping(failed: &Trial, indices: &[usize]) -> Option<Schedule> {
        Some(Schedule::of(indices.iter().map(|&index| &failed.record.unusual[index])))
    }
}
