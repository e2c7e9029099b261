//! Finds a test that catches a mutant.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::mutant::Mutant;
use crate::shell::{Outcome, home};
use crate::test::Test;

/// How many lines apart two mutants may be, for the one's catcher to be tried early on the other.
const NEAR_LINES: usize = 12;

pub enum Fate {
    Caught,
    /// So many tests reach it, and so many of those ran in the time allowed.
    Survived {
        reaching: usize,
        tried: usize,
    },
}

/// It remembers catchers from run to run, in `target/mutants/catchers.txt`, to try them first.
pub struct Hunt<'a> {
    mutants: &'a [Mutant],
    tests: &'a [Test<'a>],
    catchers: Mutex<BTreeMap<String, String>>,
    log: File,
}

impl<'a> Hunt<'a> {
    pub fn new(mutants: &'a [Mutant], tests: &'a [Test<'a>]) -> Outcome<Self> {
        let path = home().join("catchers.txt");
        let log = File::options().create(true).append(true).open(&path)?;
        let known = fs::read_to_string(path)?;
        let known = known.lines().filter_map(|line| line.split_once('\t'));
        let catchers = known.map(|(mutant, test)| (mutant.to_owned(), test.to_owned())).collect();
        Ok(Self { mutants, tests, catchers: Mutex::new(catchers), log })
    }

    /// The test that caught it last.
    pub fn catcher(&self, mutant: &Mutant) -> Option<String> {
        self.catchers.lock().unwrap().get(&mutant.name).cloned()
    }

    /// Starts one test after another, the likeliest first, until `budget` is spent.
    pub fn pursue(&self, mutant: &Mutant, budget: Duration) -> Outcome<Fate> {
        let is_near = |other: &&Mutant| {
            other.file == mutant.file && other.line.abs_diff(mutant.line) <= NEAR_LINES
        };
        let own = self.catcher(mutant);
        let near = self.mutants.iter().filter(is_near).filter_map(|other| self.catcher(other));
        let near = Vec::from_iter(near);
        let reaching = self.tests.iter().filter(|test| test.reaches.contains(&mutant.id));
        let mut reaching = Vec::from_iter(reaching.map(|test| (test.title(), test)));
        reaching.sort_by_key(|(title, _)| (own.as_ref() != Some(title), !near.contains(title)));

        let (start, mut tried) = (Instant::now(), 0);
        for (title, test) in reaching.iter().take_while(|_| start.elapsed() < budget) {
            if test.catches(mutant.id)? {
                (&self.log).write_all(format!("{}\t{title}\n", mutant.name).as_bytes())?;
                self.catchers.lock().unwrap().insert(mutant.name.clone(), title.clone());
                return Ok(Fate::Caught);
            }
            tried += 1;
        }
        Ok(Fate::Survived { reaching: reaching.len(), tried })
    }
}
