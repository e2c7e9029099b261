//! A failure in words, and the variables by which it is replayed.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fs, io, thread};

use shmlink::platform::Note;
use shmlink::{Cause, Rank};

use super::case::Case;
use super::choice::Kind;
use super::rules::Rules;
use super::run::Value;
use super::{Event, Failure, Run, What, picture};

const SEED: &str = "SHMLINK_TEST_SEED";
const STEP: &str = "SHMLINK_TEST_STEP";
const CASE: &str = "SHMLINK_TEST_CASE";
const SHRINK_STEPS: &str = "SHMLINK_TEST_SHRINK_STEPS";
const PICTURES: &str = "SHMLINK_TEST_PICTURES";

const EVENTS_IN_TEXT: usize = 16;
/// Before those come so many marks and faults, which tell the story that messages would drown.
const LANDMARKS_IN_TEXT: usize = 24;
const EVENTS_IN_PICTURE: usize = 60;
const EVENTS_IN_REPLAY: usize = 2000;
const MAX_FAULTS_LISTED: usize = 16;
/// A longer case goes in a file, and not in the command.
const MAX_CASE_LETTERS: usize = 200;

/// What the environment asks for: one run, or another effort in shrinking.
#[derive(Default)]
pub(super) struct Replay {
    pub(super) seed: Option<u64>,
    pub(super) step: Option<u64>,
    pub(super) case: Option<Case>,
    pub(super) shrink_steps: Option<u64>,
}

impl Replay {
    pub(super) fn of_environment() -> Result<Self, String> {
        let number = |name| variable(name, "a whole number", |text| text.parse().ok());
        let case = variable(CASE, "what a failed check has printed", |text| {
            Case::from_str(text).or_else(|()| fs::read_to_string(text).map_err(drop)?.parse()).ok()
        });
        Ok(Self {
            seed: number(SEED)?,
            step: number(STEP)?,
            case: case?,
            shrink_steps: number(SHRINK_STEPS)?,
        })
    }

    pub(super) fn is_asked(&self) -> bool {
        self.seed.is_some() || self.case.is_some()
    }
}

fn variable<T>(
    name: &str,
    must_be: &str,
    read: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, String> {
    let value = env::var_os(name).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(None),
        text => {
            read(text).map(Some).ok_or(format!("{name} cannot be {text:?}: it must be {must_be}"))
        }
    }
}

/// Says what is wrong with a run that the simulator found nothing wrong with, if anything is.
pub(super) type Judge<'a> = &'a mut dyn FnMut(&mut Run<Value>) -> Option<Complaint>;

/// What is wrong with a run.
pub(super) struct Complaint {
    pub(super) text: String,
    /// Whose result it is about.
    pub(super) rank: Option<Rank>,
}

impl Complaint {
    /// The simulator's, or else that of `judge`.
    pub(super) fn about(run: &mut Run<Value>, judge: Judge<'_>) -> Option<Self> {
        let failure = run.failure.as_ref().map(|why| Self { text: why.to_string(), rank: None });
        failure.or_else(|| judge(run))
    }
}

/// A run that has failed.
pub(super) struct Failed {
    pub(super) case: Case,
    pub(super) run: Run<Value>,
    pub(super) complaint: Complaint,
}

impl Failed {
    /// The same run, with all its choices spelled out.
    pub(super) fn scripted(&self) -> Case {
        Case { script: Some(self.run.notes.choices.clone()), ..self.case.clone() }
    }

    /// What two runs must share to have failed in the same way: the words, but not the numbers.
    pub(super) fn symptom(&self) -> String {
        match &self.run.failure {
            None | Some(Failure::Panic { .. }) => {
                let line = self.complaint.text.lines().next().unwrap_or_default();
                let words = line.split_whitespace().filter(|word| !word.contains(char::is_numeric));
                words.collect()
            }
            Some(failure) => failure.kind().to_owned(),
        }
    }

    /// Those that led up to the failure, without routine and without the teardown.
    fn telling_events(&self) -> Vec<&Event> {
        let (events, blamed) = (&self.run.events, self.complaint.rank);
        let is_exit = |event: &Event| event.what == What::Exited && Some(event.rank) == blamed;
        let end = events.iter().rposition(is_exit).map_or(events.len(), |exit| exit + 1);
        let hangs = matches!(
            self.run.failure,
            Some(Failure::Deadlock(_) | Failure::Livelock(_) | Failure::Idle { .. })
        );
        let mut has_moved_on = vec![false; self.run.outcomes.len()];
        let is_telling = |event: &&Event| {
            let has_moved_on = &mut has_moved_on[event.rank.0 as usize];
            let is_telling = match event.what {
                What::Note(Note::Sleeping(_)) => {
                    !*has_moved_on && (hangs || Some(event.rank) == blamed)
                }
                What::Note(Note::Gone(_, cause)) => {
                    cause != Cause::Exited || Some(event.rank) == blamed
                }
                What::Note(_) | What::Woke => false,
                What::Exited => return hangs || is_exit(event),
                _ => true,
            };
            *has_moved_on |= is_telling;
            is_telling
        };
        let mut telling: Vec<_> = events[..end].iter().rev().filter(is_telling).collect();
        telling.reverse();
        telling
    }

    /// Its parameters and all that was done to it, a line for each.
    fn circumstances(&self) -> Vec<String> {
        let Run { parameters, faults, disturbances, .. } = &self.run;
        let parameters = parameters.iter().map(|(name, value)| format!("{name} is {value}"));
        let faults = faults.iter().map(ToString::to_string).chain(disturbances.iter().cloned());
        let more = faults.clone().count().checked_sub(MAX_FAULTS_LISTED + 1);
        let more = more.map(|more| format!("{} more faults strike", more + 1));
        parameters.chain(faults.take(MAX_FAULTS_LISTED)).chain(more).collect()
    }

    fn size(&self) -> String {
        let count = |kind| self.run.notes.choices.iter().filter(|c| c.point.kind == kind).count();
        let (preemptions, stale) = (count(Kind::Preemption), count(Kind::Stale));
        format!("steps: {}, preemptions: {preemptions}, stale loads: {stale}", self.run.steps)
    }
}

pub(super) fn report(found: &Failed, shrunk: Option<&Failed>, replay: &Replay) -> String {
    let mut text = format!("seed {} fails: {}\n", found.run.seed, found.complaint.text);
    found.circumstances().iter().for_each(|line| _ = writeln!(text, "In this run {line}."));
    if let Some(shrunk) = shrunk {
        let _ = writeln!(text, "It was shrunk from ({}) to ({}).", found.size(), shrunk.size());
        let _ = writeln!(text, "The shrunk run fails: {}", shrunk.complaint.text);
        shrunk.circumstances().iter().for_each(|line| _ = writeln!(text, "In that run {line}."));
    }
    let shown = shrunk.unwrap_or(found);
    let events = shown.telling_events();
    let listed = match replay.is_asked() {
        true => Vec::from_iter(last(&shown.run.events, EVENTS_IN_REPLAY)),
        false => last(&events, EVENTS_IN_TEXT).to_vec(),
    };
    if !replay.is_asked() {
        let earlier = events[..events.len() - listed.len()].iter();
        let landmarks = Vec::from_iter(earlier.filter(|event| is_landmark(&event.what)));
        if !landmarks.is_empty() {
            text.push_str("Earlier marks and faults:\n");
        }
        last(&landmarks, LANDMARKS_IN_TEXT).iter().for_each(|event| _ = writeln!(text, "{event}"));
    }
    text.push_str("The last events:\n");
    listed.iter().for_each(|event| _ = writeln!(text, "{event}"));

    let svg = picture::draw(
        shown.circumstances(),
        last(&events, EVENTS_IN_PICTURE),
        (&shown.complaint.text, shown.complaint.rank),
    );
    let _ = match save(found.run.seed, "svg", &svg) {
        Ok(path) => write!(text, "A picture of them: {}", path.display()),
        Err(error) => {
            write!(text, "A picture could not be written ({error}); {PICTURES} sets its folder.")
        }
    };
    text
}

fn is_landmark(what: &What) -> bool {
    matches!(
        what,
        What::Mark(_) | What::Fault(_) | What::Unsynced(_) | What::Restarted | What::Resumed
    )
}

/// The lines that follow a report.
pub(super) fn commands(
    rules: &Rules,
    found: &Failed,
    shrunk: Option<&Failed>,
    replay: &Replay,
) -> String {
    let variables = match (&replay.case, rules.sweep().and_then(|plan| found.case.draws[plan])) {
        (Some(_), _) => case_variable(found),
        (None, Some(step)) => format!("{SEED}={} {STEP}={step}", found.run.seed),
        (None, None) => format!("{SEED}={}", found.run.seed),
    };
    let command = test_command();
    let mut text = format!("\nReplay it with:\n    {variables} {command}");
    if let Some(shrunk) = shrunk {
        let _ =
            write!(text, "\nReplay the shrunk run with:\n    {} {command}", case_variable(shrunk));
    }
    text
}

fn last<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}

fn case_variable(failed: &Failed) -> String {
    let text = failed.case.to_string();
    let file = (text.len() > MAX_CASE_LETTERS)
        .then(|| save(failed.run.seed, "case", &text).ok())
        .flatten();
    let path = file.and_then(|file| Some(shlex::try_quote(file.to_str()?).ok()?.into_owned()));
    format!("{CASE}={}", path.unwrap_or(text))
}

/// Writes a file that is named after the test, by default beside the test's program.
fn save(seed: u64, ending: &str, contents: &str) -> io::Result<PathBuf> {
    let program = env::current_exe()?;
    let beside = || program.with_file_name("shmlink-failures");
    let folder =
        env::var_os(PICTURES).filter(|name| !name.is_empty()).map_or_else(beside, PathBuf::from);
    let program = program.file_stem().map(Path::new).unwrap_or(Path::new("")).display();
    let name = format!("{program}-{}", thread::current().name().unwrap_or("thread"));
    let letters =
        name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '-' });
    let path = folder.join(format!("{}-{seed}.{ending}", String::from_iter(letters.take(200))));
    fs::create_dir_all(&folder)?;
    fs::write(&path, contents)?;
    Ok(path)
}

/// Cargo tells a test its package, and the test harness names each thread after its test.
fn test_command() -> String {
    let package = env::var("CARGO_PKG_NAME").ok();
    let thread = thread::current();
    let mut words = vec!["cargo", "test"];
    words.extend(package.iter().flat_map(|package| ["-p", package]));
    if let Some(test) = thread.name().filter(|&name| name != "main") {
        words.extend(["--", "--include-ignored", "--exact", test]);
    }
    shlex::try_join(words).unwrap_or_else(|_| "cargo test".to_owned())
}
