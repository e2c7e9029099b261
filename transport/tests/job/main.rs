//! Jobs: start-up, communicators, spawning and one-sided memory.

mod bootstrap;
mod collectives;
mod communicators;
mod debug;
mod feeds;
mod moves;
mod one_sided;
mod regions;
mod spawn;
mod start_up;

#[path = "../support/jobs.rs"]
mod jobs;
#[path = "../support/threads.rs"]
mod threads;

use jobs::{config, fresh_name};
use shmlink::{Endpoint, Error};
use threads::{assert_fails, threads};

/// Runs a job of threads, each of which finalizes at the end.
fn job(
    size: u32,
    settings: &str,
    rank: impl Fn(u32, &mut Endpoint) -> Result<(), Error> + Send + Sync + 'static,
) {
    threads::job(size, settings, move |me, mut endpoint| {
        rank(me, &mut endpoint).and_then(|()| endpoint.finalize())
    });
}
