//! The endpoint's promises, through its public calls, on real shared memory. Each rank is a thread.

mod barriers;
mod callbacks;
mod departures;
mod event_loop;
mod flow;
mod guests;
mod joining;
mod loans;
mod messages;
mod settings;
mod sharing;
mod single_copy;
#[cfg(feature = "tokio")]
mod tasks;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{process, thread};

use shmlink::{Config, Endpoint, Error, Rank};

const DEADLINE: Duration = Duration::from_secs(90);
/// For a wait that is meant to run out.
const BRIEF: Duration = Duration::from_millis(20);

/// A name that no other test uses.
fn fresh_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("test {} {}", process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

fn config(settings: &[(&str, &str)]) -> Config {
    settings
        .iter()
        .try_fold(Config::new(), |config, (name, value)| config.set(name, value))
        .unwrap()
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

/// Runs a job, each of whose ranks gets its number and its endpoint.
fn job(
    size: u32,
    settings: &[(&str, &str)],
    rank: impl Fn(u32, Endpoint) -> Result<(), Error> + Send + Sync + 'static,
) {
    let (name, config) = (fresh_name(), config(settings));
    threads(size, move |me| rank(me, Endpoint::join_with(&name, Rank(me), size, &config)?));
}

fn alone(settings: &[(&str, &str)]) -> Endpoint {
    Endpoint::join_with(&fresh_name(), Rank(0), 1, &config(settings)).unwrap()
}

/// Bytes that differ from place to place, and from one length to the next.
fn bytes(len: usize) -> Vec<u8> {
    (0..len).map(|at| ((at + len).wrapping_mul(2_654_435_761) >> 13) as u8).collect()
}

/// Where ranks meet without their endpoints, which therefore take nothing in meanwhile.
fn meeting(ranks: usize) -> impl Fn() + Send + Sync + 'static {
    let barrier = std::sync::Barrier::new(ranks);
    move || _ = barrier.wait()
}

macro_rules! assert_matches {
    ($value:expr, $pattern:pat $(if $guard:expr)?) => {
        match $value {
            $pattern $(if $guard)? => {}
            other => panic!("{other:?} is not {}", stringify!($pattern)),
        }
    };
}
use assert_matches;
