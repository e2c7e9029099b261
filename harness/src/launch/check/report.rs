//! What the user is told at the end: one run's output, the findings, and what was explored.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};
use shmlink_judge::Stop;
use shmlink_judge::choice::{Schedule, Topic};
use shmlink_judge::finding::{Finding, Part};

use super::options::Options;
use super::search::{Coverage, Results};
use super::trial::Trial;
use super::{replay, words};
use crate::console::{Stream, say, warn};
use crate::exit::Exit;

/// How many unusual choices are spelled out.
const MAX_LISTED: usize = 12;
/// With more, a replay names a seed, if there is one.
const MAX_IN_REPLAY: usize = 100;

/// A finding, with all that the user is told of it.
struct Entry<'a> {
    finding: &'a Finding,
    choices: Vec<&'a Part>,
    schedule: String,
    picture: Option<io::Result<PathBuf>>,
}

pub(super) fn tell(options: &Options, results: &Results, program: &OsStr) -> io::Result<Exit> {
    let Results { shown, warnings, coverage, .. } = results;
    shown.output.show(if options.json { Stream::Err } else { Stream::Out })?;
    let worst = shown.finding().map(|finding| {
        let unusual = &shown.record.unusual;
        let is_short = unusual.len() <= MAX_IN_REPLAY;
        let schedule = if is_short { Schedule::of(unusual) } else { shown.schedule.clone() };
        let choices = Vec::from_iter(unusual.iter().map(|choice| &choice.part));
        let picture = draw(shown, (finding, &choices));
        let picture = Some(save(options.picture.as_deref(), program, &picture));
        Entry { finding, choices, schedule: schedule.to_string(), picture }
    });
    let leak = results.leak.as_ref().map(|(finding, schedule)| Entry {
        finding,
        choices: Vec::new(),
        schedule: schedule.to_string(),
        picture: None,
    });
    let entries = Vec::from_iter(worst.into_iter().chain(leak));
    let refusal = match &shown.record.stop {
        Some(Stop::Refused(why, parts)) => Some(format!("{why}{}", words::list(parts))),
        _ => None,
    };
    let (exit, verdict) = match (entries.is_empty(), &refusal) {
        (false, _) => (Exit::Broken, "finding"),
        (true, Some(_)) => (Exit::NoVerdict, "unchecked"),
        (true, None) => (Exit::Passed, "passed"),
    };
    if options.json {
        let choices = coverage
            .choices
            .iter()
            .map(|(&topic, count)| (subject(topic).to_owned(), json!(count)));
        say(json!({
            "verdict": verdict,
            "findings": Vec::from_iter(entries.iter().map(|entry| entry.json(options))),
            "warnings": Vec::from_iter(warnings.iter().map(words::json)),
            "reason": refusal,
            "repeats": results.repeats,
            "runs": coverage.runs,
            "cut_short": coverage.cut_short,
            "complete": coverage.is_complete,
            "choices": serde_json::Map::from_iter(choices),
            "ignored": Vec::from_iter(options.ignore.iter().map(ToString::to_string)),
        }));
        return Ok(exit);
    }
    for Finding { kind, text, parts } in warnings {
        warn(format_args!("check: warning: {kind}: {text}{}", words::list(parts)));
    }
    // Under gdb the finding has been shown when the rank stopped.
    entries.iter().filter(|_| options.gdb.is_none()).for_each(|it| warn(it.text(options)));
    if !results.repeats {
        warn(
            "check: it did not show again. The program depends on more than MPI's choices, such as a clock.",
        );
    }
    refusal.inspect(|why| warn(format_args!("check: cannot check this program: {why}")));
    warn(summary(options, coverage, exit));
    if !warnings.is_empty() && exit == Exit::Passed {
        warn("MPI forbids what the warnings name. With --strict they are findings.");
    }
    Ok(exit)
}

impl Entry<'_> {
    fn text(&self, options: &Options) -> String {
        let mut text = words::explain(self.finding);
        text += &match self.choices.len() {
            0 => String::new(),
            1 => "\nIt takes 1 unusual choice, which the standard allows:".to_owned(),
            count => format!("\nIt takes {count} unusual choices, which the standard allows:"),
        };
        text += &words::list(self.choices.iter().copied().take(MAX_LISTED));
        if self.choices.len() > MAX_LISTED {
            text += &format!("\n  and {} more", self.choices.len() - MAX_LISTED);
        }
        match &self.picture {
            Some(Ok(path)) => text += &format!("\nA picture: {}", path.display()),
            Some(Err(error)) => text += &format!("\nThere is no picture: {error}"),
            None => {}
        }
        let [replay, debug] = self.commands(options);
        text + &format!("\nTo replay: {replay}\nUnder gdb: {debug}")
    }

    fn json(&self, options: &Options) -> Value {
        let [replay, debug] = self.commands(options);
        let mut json = words::json(self.finding);
        json["choices"] = self.choices.iter().copied().map(words::json_of_part).collect();
        json["picture"] =
            json!(self.picture.iter().flatten().next().map(|it| it.to_string_lossy()));
        json["schedule"] = json!(self.schedule);
        (json["replay"], json["gdb"]) = (json!(replay), json!(debug));
        json
    }

    /// The one that replays it, and the one that does so under gdb.
    fn commands(&self, options: &Options) -> [String; 2] {
        let replay = if options.replay.is_some() { &[][..] } else { &["--replay", &self.schedule] };
        let rank = self.finding.parts.last().map_or(0, |part| part.call.rank.0).to_string();
        [replay::command(replay), replay::command(&[replay, &["--gdb", &rank]].concat())]
    }
}

fn draw(trial: &Trial, (finding, choices): (&Finding, &[&Part])) -> String {
    let suspects = Vec::from_iter(finding.parts.iter().chain(choices.iter().copied()));
    let mut diagram = trial.record.trace.diagram(&suspects, words::describe);
    diagram.heading = choices.iter().take(MAX_LISTED).map(|part| words::sentence(part)).collect();
    diagram.failure =
        Some(format!("{}: {}{}", finding.kind, finding.text, words::list(&finding.parts)));
    diagram.blamed = finding.parts.last().map(|part| part.call.rank.0);
    diagram.to_svg()
}

fn save(path: Option<&Path>, program: &OsStr, picture: &str) -> io::Result<PathBuf> {
    let mut name = Path::new(program).file_name().unwrap_or(program).to_owned();
    name.push(".svg");
    let path = path.map_or_else(|| Path::new("shmlink-failures").join(name), Path::to_owned);
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, picture));
    written.map_err(|error| io::Error::other(format!("cannot write {path:?}: {error}")))?;
    Ok(path)
}

fn summary(options: &Options, coverage: &Coverage, exit: Exit) -> String {
    let Coverage { seeds, cut_short, .. } = coverage;
    let runs = match seeds.end - seeds.start {
        0 => "the replay".to_owned(),
        1 => format!("seed {}", seeds.start),
        _ => format!("seeds {seeds:?}"),
    };
    if exit == Exit::NoVerdict {
        return format!("check: no verdict after {runs}.");
    }
    if exit == Exit::Broken {
        return format!("check: failed in {runs}.");
    }
    let mut text = format!("check: nothing found in {runs}.");
    let choices =
        coverage.choices.iter().map(|(&topic, count)| format!("{} ({count})", subject(topic)));
    if !coverage.choices.is_empty() {
        text += &format!("\nThe choices were about {}.", Vec::from_iter(choices).join(", "));
    }
    text += match coverage.is_complete {
        true => "\nThe program leaves no order open, so more seeds would show nothing new.",
        false => "\nThat is a sample of what the standard allows. More --seeds explore more.",
    };
    if *cut_short > 0 {
        text += &format!("\nA fault that is ignored has ended {cut_short} of the runs early.");
    }
    let ignored = String::from_iter(
        options.ignore.iter().map(|kind| format!(" The kind {kind} is ignored.")),
    );
    text + &format!(
        "\nNot explored: other inputs, other numbers of ranks, and loads from buffers and windows.{ignored}"
    )
}

fn subject(topic: Topic) -> &'static str {
    match topic {
        Topic::Unbuffered => "buffering",
        Topic::Synchronising => "collective calls",
        Topic::Landing => "puts",
        Topic::Wildcard => "wildcards",
        Topic::Request => "requests",
        Topic::Test => "tests",
        Topic::Probe => "probes",
        Topic::Order => "order",
    }
}
