//! Jobs: start-up, groups, communicators, spawning and one-sided memory.

mod bootstrap;
mod communicators;
mod groups;
mod one_sided;
mod servers;
mod spawn;
mod start_up;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{process, thread};

use shmlink::{Config, Endpoint, Error, Rank};

const DEADLINE: Duration = Duration::from_secs(120);

/// Settings, written as `name=value name=value`.
fn config(settings: &str) -> Config {
    let mut pairs = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.try_fold(Config::new(), |config, (name, value)| config.set(name, value)).unwrap()
}

/// Runs `count` threads, and fails if one fails or outlasts the deadline.
fn threads(count: u32, run: impl Fn(u32) -> Result<(), Error> + Send + Sync + 'static) {
    let (run, (done, outcomes)) = (Arc::new(run), mpsc::channel());
    for index in 0..count {
        let (run, done) = (Arc::clone(&run), done.clone());
        thread::spawn(move || done.send((index, run(index))));
    }
    drop(done);
    for _ in 0..count {
        let (index, outcome) = outcomes.recv_timeout(DEADLINE).expect("a rank panicked or hangs");
        assert_eq!(outcome, Ok(()), "rank {index}");
    }
}

/// Runs a job of threads, each of which gets its number and its endpoint.
fn job(
    size: u32,
    settings: &str,
    rank: impl Fn(u32, &mut Endpoint) -> Result<(), Error> + Send + Sync + 'static,
) {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let name = format!("job test {} {}", process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
    let config = config(settings);
    threads(size, move |me| {
        let mut endpoint = Endpoint::join_with(&name, Rank(me), size, &config)?;
        rank(me, &mut endpoint)?;
        endpoint.finalize()
    });
}

/// The call fails with an error whose text has these `words`.
#[track_caller]
fn assert_fails<T>(outcome: Result<T, Error>, words: &str) {
    let text = outcome.err().expect("the call should fail").to_string();
    assert!(text.contains(words), "{text:?} lacks {words:?}");
}
