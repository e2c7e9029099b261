//! A file of theorems starts with what they share. Each then has this form:
//!
//! ```text
//! ;; theorem: what it says
//! ;; about: the Rust functions, as functions.smt2 names them
//! ;; twin: text in functions.smt2 => the text that breaks it
//! (assert ...)                       what it assumes
//! (define-fun claim () Bool ...)     what must follow
//! ```

use std::fs;
use std::process::Command;

use crate::{output_of, read};

/// The files of theorems.
pub const TOPICS: [&str; 4] = ["cursor", "fifo", "bounds", "packing"];

/// One claim, for all values that its assumptions allow.
#[derive(Debug)]
pub struct Theorem {
    /// What it says.
    pub title: String,
    /// The Rust functions that it is about.
    pub about: Vec<String>,
    /// The definitions, with the fault that must make the claim false.
    pub broken_functions: String,
    /// Its declarations, assumptions and claim.
    pub body: String,
}

/// The definitions of the Rust functions.
pub fn functions() -> String {
    read("z3/functions.smt2")
}

/// The theorems in `z3/TOPIC.smt2`.
pub fn theorems(topic: &str) -> Vec<Theorem> {
    let (text, functions) = (read(&format!("z3/{topic}.smt2")), functions());
    let mut parts = text.split(";; theorem: ");
    let shared = parts.next().unwrap_or_default();
    let parse = |part: &str| {
        let (title, rest) = part.split_once("\n;; about: ")?;
        let (about, rest) = rest.split_once("\n;; twin: ")?;
        let (twin, body) = rest.split_once('\n')?;
        let (sound, broken) = twin.split_once(" => ")?;
        assert_eq!(functions.matches(sound).count(), 1, "the twin must change one place: {title}");
        Some(Theorem {
            title: title.to_owned(),
            about: about.split(", ").map(str::to_owned).collect(),
            broken_functions: functions.replace(sound, broken),
            body: format!("{shared}{body}"),
        })
    };
    parts.map(|part| parse(part).unwrap_or_else(|| panic!("a malformed theorem: {part}"))).collect()
}

/// Z3's answers to `script`, one for each line that it prints.
pub fn ask(script: &str) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, script).unwrap();
    let answers = output_of(Command::new("z3").args(["-smt2", "-T:300"]).arg(file.path()));
    answers.lines().map(str::to_owned).collect()
}
