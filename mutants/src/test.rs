//! One test, run in a process of its own.

use std::collections::HashSet;
use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use crate::mutant::Id;
use crate::scratch::Program;
use crate::shell::{Outcome, output_of};

/// A mutant may ask for any amount of memory, private or shared.
const CAPS: [&str; 3] = ["--data=3000000000", "--fsize=3000000000", "--core=0"];

pub struct Test<'a> {
    program: &'a Program,
    pub name: String,
    /// How long it ran with no mutant on.
    pub time: Duration,
    /// It had not ended by then. So it gets no longer with a mutant, and only a failure counts.
    is_cut_short: bool,
    pub reaches: HashSet<Id>,
}

#[derive(PartialEq)]
enum Ending {
    Passed,
    Failed,
    Stopped,
}

/// Runs each test with no mutant on, for at most `limit`. It gives those that do not fail, the
/// quickest first.
pub fn survey(programs: &[Program], limit: Duration) -> Outcome<Vec<Test<'_>>> {
    let mut named = Vec::new();
    for program in programs {
        let list = output_of(Command::new(&program.path).arg("--list"))?;
        let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
        named.extend(names.map(|name| (program, name.to_owned())));
    }
    let measure = |(program, name): (_, String)| {
        let (reached, start) = (tempfile::NamedTempFile::new()?, Instant::now());
        let ending = run(command(program, &name, limit).env("MUTANTS_REACHED", reached.path()))?;
        if ending == Ending::Failed {
            println!("left out, since it fails with no mutant on: {name}");
            return Ok(None);
        }
        let (time, is_cut_short) = (start.elapsed(), ending == Ending::Stopped);
        let reaches = fs::read_to_string(reached)?.lines().flat_map(str::parse).collect();
        Ok(Some(Test { program, name, time, is_cut_short, reaches }))
    };
    let tests = named.into_iter().par_bridge().filter_map(|test| measure(test).transpose());
    let mut tests: Vec<_> = tests.collect::<Outcome<_>>()?;
    tests.sort_by_key(|test| test.time);
    Ok(tests)
}

impl Test<'_> {
    /// Its name, among those of all programs.
    pub fn title(&self) -> String {
        format!("{} {}", self.program.name, self.name)
    }

    /// Whether it fails or hangs twice in a row with the mutant on. Once could be a busy machine.
    pub fn catches(&self, mutant: Id) -> Outcome<bool> {
        let hang = Duration::from_millis(1500) + 5 * self.time;
        let limit = if self.is_cut_short { self.time } else { hang };
        let objects = || -> Outcome<bool> {
            let mut command = command(self.program, &self.name, limit);
            let ending = run(command.env("MUTANT", mutant.to_string()))?;
            Ok(ending == Ending::Failed || ending == Ending::Stopped && !self.is_cut_short)
        };
        Ok(objects()? && objects()?)
    }
}

fn command(program: &Program, test: &str, limit: Duration) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=1", &limit.as_secs_f64().to_string(), "prlimit"]).args(CAPS);
    command.arg(&program.path).args(["--exact", test]).current_dir(&program.package);
    // To explain a failure would take far longer than to find it.
    command.envs([("PROPTEST_MAX_SHRINK_ITERS", "0"), ("SHMLINK_TEST_SHRINK_STEPS", "0")]);
    command.envs([("PROPTEST_DISABLE_FAILURE_PERSISTENCE", "1"), ("RUST_BACKTRACE", "0")]);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

fn run(command: &mut Command) -> Outcome<Ending> {
    Ok(match command.status()?.code() {
        Some(0) => Ending::Passed,
        Some(124) => Ending::Stopped,
        _ => Ending::Failed,
    })
}
