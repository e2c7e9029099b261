//! What a node needs besides shmlink, so that a test can put the simulator's in its place.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use shmlink::{Linux, Platform};

pub trait Machine {
    type Platform: Platform;

    /// A file that does not exist is empty.
    fn read(&self, file: &str) -> io::Result<Vec<u8>>;
    fn append(&self, file: &str, bytes: &[u8]) -> io::Result<()>;
    fn sync(&self, file: &str) -> io::Result<()>;
    /// Renames a file, durably.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, file: &str) -> io::Result<()>;
    /// Hears of what the node does.
    fn report(&self, event: Event);
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Starts {
        term: u64,
        entries: usize,
    },
    Stands {
        term: u64,
        entries: usize,
    },
    Votes {
        term: u64,
        candidate: usize,
    },
    Leads {
        term: u64,
    },
    /// Entries count from 1. The value 0 is that of the entry with which a leader opens its term.
    Commits {
        index: usize,
        term: u64,
        value: u64,
    },
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starts { term, entries } => {
                write!(f, "starts in term {term}, with a log of {entries}")
            }
            Self::Stands { term, entries } => {
                write!(f, "stands for term {term}, with a log of {entries}")
            }
            Self::Votes { term, candidate } => {
                write!(f, "votes for node {candidate} in term {term}")
            }
            Self::Leads { term } => write!(f, "leads term {term}"),
            Self::Commits { index, term, value } => {
                write!(f, "commits entry {index}: the value {value}, of term {term}")
            }
        }
    }
}

/// A real process, which keeps its files in this folder and prints its events.
pub struct Real(pub PathBuf);

impl Real {
    fn open(&self, file: &str) -> io::Result<File> {
        File::options().create(true).append(true).open(self.0.join(file))
    }
}

fn unless_missing<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    outcome.or_else(
        |error| if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) },
    )
}

impl Machine for Real {
    type Platform = Linux;

    fn read(&self, file: &str) -> io::Result<Vec<u8>> {
        unless_missing(fs::read(self.0.join(file)))
    }

    fn append(&self, file: &str, bytes: &[u8]) -> io::Result<()> {
        self.open(file)?.write_all(bytes)
    }

    fn sync(&self, file: &str) -> io::Result<()> {
        self.open(file)?.sync_data()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))?;
        File::open(&self.0)?.sync_all()
    }

    fn remove(&self, file: &str) -> io::Result<()> {
        unless_missing(fs::remove_file(self.0.join(file)))
    }

    fn report(&self, event: Event) {
        println!("{event}");
    }
}
