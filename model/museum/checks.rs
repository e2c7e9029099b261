//! The checks that face each planted bug. They are ordinary tests, and know nothing of the museum.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::Outcome;
use crate::scratch::Programs;

/// Some of the tests of one program.
pub struct Check {
    pub name: &'static str,
    program: &'static str,
    filters: &'static [&'static str],
}

/// The tests of the checkers themselves are left out, since they expect failures.
pub const CHECKS: &[Check] = &[
    Check { name: "layout", program: "layout", filters: &["--skip", "the_same_property"] },
    Check { name: "proptest", program: "model", filters: &["reference::"] },
    Check { name: "loom", program: "model", filters: &["protocols::", "--skip", "every_ordering"] },
    Check { name: "simulator", program: "model", filters: &["traffic::", "faults::"] },
];

/// The first test of a check that failed.
pub struct Catch {
    /// Since the check began.
    after: Duration,
    test: String,
    message: String,
}

impl Check {
    /// Runs its tests one by one, in the order of their names, until one fails.
    pub fn run(&self, programs: &Programs) -> Outcome<Option<Catch>> {
        let program = programs.get(self.program).ok_or("a test program was not built")?;
        let listing = Command::new(program).arg("--list").args(self.filters).output()?.stdout;
        let listing = String::from_utf8(listing)?;
        let tests: Vec<_> = listing.lines().filter_map(|l| l.strip_suffix(": test")).collect();
        if tests.is_empty() {
            return Err(format!("the check {} has no tests", self.name).into());
        }
        let start = Instant::now();
        for test in tests {
            if let Some(message) = failure_of(program, test)? {
                return Ok(Some(Catch { after: start.elapsed(), test: test.to_owned(), message }));
            }
        }
        Ok(None)
    }
}

/// The first line of the test's last panic, if it fails.
fn failure_of(program: &Path, test: &str) -> Outcome<Option<String>> {
    let output =
        Command::new(program).args(["--exact", test]).env("RUST_BACKTRACE", "0").output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let panic = text.rsplit_once(" panicked at ").and_then(|(_, rest)| rest.lines().nth(1));
    let message = panic.map_or_else(|| output.status.to_string(), str::to_owned);
    Ok((!output.status.success()).then_some(message))
}

impl fmt::Display for Catch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "after {:.2} s, {}: {:.120}", self.after.as_secs_f64(), self.test, self.message)
    }
}
