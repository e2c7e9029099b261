//! Ranks as threads.

use std::sync::{Arc, mpsc};
use std::thread;

use shmlink::Error;

use crate::jobs::DEADLINE;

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
