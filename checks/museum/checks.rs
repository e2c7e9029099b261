//! The checks that face each planted bug. They are ordinary tests, and know nothing of the museum.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::scratch::{Outcome, Scratch};

/// A name, a program, and which tests of that it is.
pub type Check = (&'static str, &'static str, &'static [&'static str]);

/// The quick ones come first. The tests of the checkers themselves are left out, since they expect
/// failures.
pub const CHECKS: &[Check] = &[
    ("the layout's tests", "layout", &["--skip", "the_same_property"]),
    ("proptest", "model", &["reference::", "matching::"]),
    ("the simulator", "model", &["traffic::"]),
    ("the specification", "model", &["specification::"]),
    ("the simulator's threads", "model", &["sharing::", "--skip", "protocols::"]),
    ("the simulator's collectives", "model", &["collectives::"]),
    ("faults at every step", "model", &["faults::", "single_copy::", "requests::"]),
    LOOM,
    SHUTTLE,
];
pub const LOOM: Check = ("loom", "model", &["protocols::under_loom::"]);
pub const SHUTTLE: Check = ("shuttle", "model", &["protocols::under_shuttle::"]);

/// The first test that failed.
pub struct Catch {
    check: &'static str,
    program: &'static str,
    pub test: String,
    /// How long all tests had run by then.
    after: Duration,
    message: String,
}

/// Runs the checks' tests one by one, until one fails.
pub fn first_catch(scratch: &Scratch, checks: &[Check]) -> Outcome<Option<Catch>> {
    let mut after = Duration::ZERO;
    for &(check, program, filters) in checks {
        let path = scratch.build(program)?;
        let listing = Command::new(&path).arg("--list").args(filters).output()?.stdout;
        let listing = String::from_utf8(listing)?;
        let tests: Vec<_> = listing.lines().filter_map(|l| l.strip_suffix(": test")).collect();
        if tests.is_empty() {
            return Err(format!("no test is left of {check}").into());
        }
        for test in tests {
            let start = Instant::now();
            let failure = failure_of(&path, test)?;
            after += start.elapsed();
            if let Some(message) = failure {
                return Ok(Some(Catch { check, program, test: test.to_owned(), after, message }));
            }
        }
    }
    Ok(None)
}

impl Catch {
    /// Whether the same test fails on `scratch`.
    pub fn recurs(&self, scratch: &Scratch) -> Outcome<bool> {
        Ok(failure_of(&scratch.build(self.program)?, &self.test)?.is_some())
    }
}

/// The first line of the test's last panic, if it fails.
fn failure_of(program: &Path, test: &str) -> Outcome<Option<String>> {
    let mut command = Command::new(program);
    // To shrink a failure would take far longer than to find it.
    command.envs([("PROPTEST_MAX_SHRINK_ITERS", "0"), ("SHMLINK_TEST_SHRINK_STEPS", "0")]);
    let output = command.args(["--exact", test]).env("RUST_BACKTRACE", "0").output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let panic = text.rsplit_once(" panicked at ").and_then(|(_, rest)| rest.lines().nth(1));
    let message = panic.map_or_else(|| output.status.to_string(), str::to_owned);
    Ok((!output.status.success()).then_some(message))
}

impl fmt::Display for Catch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { check, test, after, message, .. } = self;
        writeln!(f, "  caught by {check}, after {:.2} s", after.as_secs_f64())?;
        write!(f, "  {test}\n  {message:.200}")
    }
}
