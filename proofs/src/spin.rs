//! A model's first comment lists the macros to define, one at a time. Each `variant:` must hold,
//! and each `twin:` must not.

use std::collections::BTreeSet;
use std::process::Command;
use std::{fmt, fs};

use tempfile::TempDir;

use crate::{output_of, read};

/// A file in `spin/`.
#[derive(Debug)]
pub struct Model(pub String);

/// What the code did, as the arguments with which the model calls `observe`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// Who did it: 0 or 1.
    pub rank: u32,
    /// The name of one of the model's macros.
    pub kind: &'static str,
    /// Less than 100.
    pub value: u32,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} {} {}", self.rank, self.kind, self.value)
    }
}

/// What a search found.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No run breaks an assertion, and no fair run breaks the formula. So many states were stored.
    Holds(u64),
    /// A run does, and this is Spin's word for it.
    Refuted(String),
}

impl Model {
    /// Reads `spin/NAME.pml`.
    pub fn named(name: &str) -> Self {
        Self(read(&format!("spin/{name}.pml")))
    }

    /// The macros that it lists as `role`.
    pub fn macros(&self, role: &str) -> Vec<&str> {
        let prefix = format!(" * {role}: ");
        self.0.lines().filter_map(|line| line.strip_prefix(&prefix)).collect()
    }

    /// The kinds of event in its calls of `observe`.
    pub fn observed_kinds(&self) -> BTreeSet<&str> {
        let calls = self.0.split("observe(").skip(1);
        calls.filter_map(|arguments| arguments.split(", ").nth(1)).collect()
    }

    /// Makes the program `pan`, which searches the model with these macros defined.
    fn compile(&self, defined: &[&str], for_gcc: &[&str]) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("model.pml"), &self.0).unwrap();
        for file in ["recorded.h", "recorded.c"] {
            fs::write(folder.path().join(file), read(&format!("spin/{file}"))).unwrap();
        }
        let macros = defined.iter().map(|name| format!("-D{name}"));
        output_of(Command::new("spin").args(macros).args(["-a", "model.pml"]).current_dir(&folder));
        let always = ["-w", "-DNOREDUCE", "-DMEMLIM=2048", "-opan", "pan.c"];
        output_of(Command::new("gcc").args(always).args(for_gcc).current_dir(&folder));
        folder
    }

    /// The first of the code's `runs` that the model has no run like, up to the event at which it
    /// cannot follow.
    pub fn first_stray<'a>(&self, defined: &str, runs: &'a [Vec<Event>]) -> Option<&'a [Event]> {
        let folder = self.compile(&[defined, "RECORDED"], &["-DSAFETY", "-DNOCLAIM", "recorded.c"]);
        let number = |&Event { rank, kind: name, value }: &Event| {
            assert!(value < 100, "{name} has the value {value}");
            let prefix = format!("#define {name} ");
            let kind = self.0.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok());
            let kind: u32 = kind.unwrap_or_else(|| panic!("the model observes no {name}"));
            (1000 * kind + 100 * rank + value).to_string()
        };
        runs.iter().find_map(|run| {
            let mut search = Command::new(folder.path().join("pan"));
            search.env("RUN", Vec::from_iter(run.iter().map(number)).join(" "));
            let report = output_of(search.args(["-A", "-E", "-n", "-w16"]).current_dir(&folder));
            assert!(!report.contains("too small"), "the search was cut short:\n{report}");
            let followed =
                report.lines().find_map(|line| line.strip_prefix("followed ")?.parse().ok());
            let followed: usize = followed.expect(&report);
            run.get(..=followed)
        })
    }

    /// Searches all states under weak fairness, with `defined` defined.
    pub fn check(&self, defined: &str) -> Verdict {
        let folder = self.compile(&[defined], &["-O1", "-DNFAIR=3"]);
        let search = ["600", "./pan", "-a", "-f", "-n", "-m4000000", "-w24"];
        let report = output_of(Command::new("timeout").args(search).current_dir(&folder));

        let faults = ["pan:1: assertion violated", "pan:1: acceptance cycle"];
        if let Some(line) = report.lines().find(|line| faults.iter().any(|f| line.starts_with(f))) {
            return Verdict::Refuted(line["pan:1: ".len()..].to_owned());
        }
        // A search that ran out of depth or memory also counts no errors.
        let is_cut_short =
            ["too small", "depth reached 3999999"].iter().any(|t| report.contains(t))
                || report.contains("not completed");
        assert!(report.contains("errors: 0") && !is_cut_short, "no verdict:\n{report}");
        let stored = report.lines().find_map(|line| line.split_once(" states, stored"));
        Verdict::Holds(stored.and_then(|(count, _)| count.trim().parse().ok()).expect(&report))
    }
}
