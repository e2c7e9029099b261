//! A model's first comment lists the macros to define, one at a time. Each `variant:` must hold,
//! and each `twin:` must not.

use std::fs;
use std::process::Command;

use crate::{output_of, read};

/// A file in `spin/`.
#[derive(Debug)]
pub struct Model(pub String);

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

    /// Searches all states under weak fairness, with `defined` defined.
    pub fn check(&self, defined: &str) -> Verdict {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("model.pml"), &self.0).unwrap();
        let run = |program: &str, arguments: &[&str]| {
            output_of(Command::new(program).args(arguments).current_dir(&folder))
        };
        run("spin", &[&format!("-D{defined}"), "-a", "model.pml"]);
        run("gcc", &["-w", "-O1", "-DNOREDUCE", "-DNFAIR=3", "-DMEMLIM=2048", "-opan", "pan.c"]);
        let report = run("timeout", &["600", "./pan", "-a", "-f", "-n", "-m1000000", "-w24"]);

        let faults = ["pan:1: assertion violated", "pan:1: acceptance cycle"];
        if let Some(line) = report.lines().find(|line| faults.iter().any(|f| line.starts_with(f))) {
            return Verdict::Refuted(line["pan:1: ".len()..].to_owned());
        }
        // A search that ran out of depth or memory also counts no errors.
        let is_cut_short = ["too small", "depth reached 999999"].iter().any(|t| report.contains(t))
            || report.contains("not completed");
        assert!(report.contains("errors: 0") && !is_cut_short, "no verdict:\n{report}");
        let stored = report.lines().find_map(|line| line.split_once(" states, stored"));
        Verdict::Holds(stored.and_then(|(count, _)| count.trim().parse().ok()).expect(&report))
    }
}
