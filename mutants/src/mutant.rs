//! The changes that cargo-mutants proposes.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;

use crate::shell::{Outcome, output_of, workspace};

/// A mutant's place in the list, by which its switch knows it.
pub type Id = usize;

pub struct Mutant {
    pub id: Id,
    /// It has no line number in it, and so outlasts most edits of its file.
    pub name: String,
    pub file: PathBuf,
    pub line: usize,
    /// The bytes of the file that it replaces.
    pub bytes: Range<usize>,
    pub replacement: String,
    /// Whether those are all of a function's body.
    pub is_body: bool,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    file: PathBuf,
    span: Range<Position>,
    replacement: String,
    genre: String,
}

/// Both count from 1, and a column is a character.
#[derive(Deserialize)]
struct Position {
    line: usize,
    column: usize,
}

impl Position {
    fn offset_in(&self, text: &str) -> usize {
        let line: usize = text.split_inclusive('\n').take(self.line - 1).map(str::len).sum();
        line + text[line..].chars().take(self.column - 1).map(char::len_utf8).sum::<usize>()
    }
}

/// Those of the files that `.cargo/mutants.toml` names.
pub fn list() -> Outcome<Vec<Mutant>> {
    let mut cargo = Command::new("cargo");
    cargo.args(["mutants", "--list", "--json", "--no-shuffle", "-p", "shmlink"]);
    let listed: Vec<Listed> = serde_json::from_str(&output_of(cargo.current_dir(workspace()))?)?;
    let mut namesakes = HashMap::<String, u32>::new();
    let describe = |(id, Listed { name, file, span, replacement, genre })| {
        let text = fs::read_to_string(workspace().join(&file))?;
        let (_, change) = name.split_once(": ").ok_or("a mutant's name has no place in it")?;
        let change = Vec::from_iter(change.split_whitespace()).join(" ");
        let name = format!("{}: {change}", file.strip_prefix("transport/src")?.display());
        let name = match *namesakes.entry(name.clone()).and_modify(|n| *n += 1).or_insert(1) {
            1 => name,
            nth => format!("{name} #{nth}"),
        };
        let (line, is_body) = (span.start.line, genre == "FnValue");
        let bytes = span.start.offset_in(&text)..span.end.offset_in(&text);
        Ok(Mutant { id, name, file, line, bytes, replacement, is_body })
    };
    listed.into_iter().enumerate().map(describe).collect()
}
