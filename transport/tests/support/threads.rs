//! Ranks as threads.

use std::sync::{Arc, mpsc};
use std::thread;

use shmlink::{Endpoint, Error, Rank};

use super::jobs::{DEADLINE, config, fresh_name};

/// Runs `count` threads, and fails if one fails or outlasts the deadline.
pub fn threads(count: u32, run: impl Fn(u32) -> Result<(), Error> + Send + Sync + 'static) {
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

/// Runs a job, each of whose ranks gets its number and its endpoint.
pub fn job(
    size: u32,
    settings: &str,
    rank: impl Fn(u32, Endpoint) -> Result<(), Error> + Send + Sync + 'static,
) {
    let (name, config) = (fresh_name(), config(settings));
    threads(size, move |me| rank(me, Endpoint::join_with(&name, Rank(me), size, &config)?));
}

/// The call fails with an error whose text has these `words`.
#[track_caller]
pub fn assert_fails<T>(outcome: Result<T, Error>, words: &str) {
    let text = outcome.err().expect("the call should fail").to_string();
    assert!(text.contains(words), "{text:?} lacks {words:?}");
}
