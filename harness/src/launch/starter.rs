//! Starts several ranks at a time, since each start waits until its child has run `exec`.

use std::io;
use std::os::unix::net::UnixStream;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::output::Output;
use super::process::{Place, Process};
use super::program::Program;

const MAX_THREADS: u64 = 4;

/// A rank dies with the thread that started it, so this must outlive the ranks.
pub(super) struct Starter(ThreadPool);

impl Starter {
    /// The most ranks that are started before a failure among them is seen.
    pub(super) const BATCH: usize = 64;

    /// One that suits a job of `ranks` ranks.
    pub(super) fn new(ranks: u64) -> io::Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(ranks.min(MAX_THREADS) as usize).build();
        pool.map(Self).map_err(io::Error::other)
    }

    /// [`Process::start`] for each of `places`.
    pub(super) fn start(
        &self,
        program: &Program,
        places: &[Place],
        output: &Output,
    ) -> Vec<io::Result<(Process, UnixStream)>> {
        let start = |place| Process::start(program, place, output);
        self.0.install(|| places.par_iter().with_max_len(1).map(start).collect())
    }
}
