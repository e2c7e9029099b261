//! What to run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use shmlink::config::parse_time;

use crate::values;

/// The most ranks at a time, which is also the most that an endpoint deals with.
pub(super) const MAX_RANKS: u32 = 1 << 16;

const LONGEST_GRACE: Duration = Duration::from_secs(86_400);

/// A name in the environment, and its value.
pub(super) type Variable = (OsString, OsString);

/// One program of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Program {
    pub(super) count: u32,
    pub(super) path: OsString,
    pub(super) args: Vec<OsString>,
    /// Where it runs, if not where the launcher does.
    pub(super) directory: Option<PathBuf>,
    /// They override those of the whole job.
    pub(super) variables: Vec<Variable>,
}

pub(super) fn parse_count(text: &str) -> Result<u32, String> {
    let count = values::number(text).ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("the number of ranks must be from 1 to {MAX_RANKS}, not {text:?}"))
}

/// A number without a unit is in seconds.
fn parse_seconds(text: &str) -> Option<Duration> {
    let seconds = text.trim().trim_end_matches('s').trim_end().parse().ok();
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.or_else(|| parse_time(text))
}

pub(super) fn parse_timeout(text: &str) -> Result<Duration, String> {
    parse_seconds(text).ok_or_else(|| "it must be a time, such as 60 or 500ms".into())
}

pub(super) fn parse_grace(text: &str) -> Result<Duration, String> {
    let time = parse_seconds(text).filter(|&time| time <= LONGEST_GRACE);
    time.ok_or_else(|| "it must be from 0 to 86400 seconds, such as 2, 0.5 or 500ms".into())
}

/// Reads `PROGRAM [ARG]... [: -n M OTHER [ARG]...]...`, of which the first has `count` ranks.
pub(super) fn parse_all(count: u32, words: &[OsString]) -> Result<Vec<Program>, String> {
    let mut programs = Vec::new();
    for part in words.split(|word| word == ":") {
        let (count, part) = if programs.is_empty() { (count, part) } else { split_count(part)? };
        let (path, args) = part.split_first().ok_or("a program is missing beside `:`")?;
        let (path, args) = (path.clone(), args.to_vec());
        programs.push(Program { count, path, args, ..Program::default() });
    }
    parse_count(&total(&programs).to_string())?;
    Ok(programs)
}

pub(super) fn total(programs: &[Program]) -> u64 {
    programs.iter().map(|program| u64::from(program.count)).sum()
}

/// Takes the forms of `-n M` that the first program's count can have.
fn split_count(words: &[OsString]) -> Result<(u32, &[OsString]), String> {
    const EXPECTED: &str = "`:` must be followed by `-n M PROGRAM`";
    let (option, rest) = words.split_first().ok_or(EXPECTED)?;
    let option = option.to_string_lossy();
    let value = option.strip_prefix("--ranks").or(option.strip_prefix("-n")).ok_or(EXPECTED)?;
    if !value.is_empty() {
        return Ok((parse_count(value.strip_prefix('=').unwrap_or(value))?, rest));
    }
    let (value, rest) = rest.split_first().ok_or(EXPECTED)?;
    Ok((parse_count(&value.to_string_lossy())?, rest))
}
