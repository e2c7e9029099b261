//! What the user should know although no call fails, or although its error has no room for it.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

/// So that a program which tries again and again floods neither its log nor this list.
const MAX_WARNINGS: usize = 16;

/// The lines that one endpoint has written to the standard error.
#[derive(Default)]
pub(super) struct Warnings(Mutex<Vec<String>>);

impl Warnings {
    /// Writes `text`, unless it has been written before.
    #[cold]
    pub(super) fn give(&self, text: std::fmt::Arguments<'_>) {
        let line = format!("shmlink: {text}\n");
        let mut given = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if given.len() < MAX_WARNINGS && !given.contains(&line) {
            let _ = io::stderr().write_all(line.as_bytes());
            given.push(line);
        }
    }
}
