//! What it takes to run a job within one test.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use shmlink::Config;

pub const DEADLINE: Duration = Duration::from_secs(120);

/// A name that no other test uses.
pub fn fresh_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("test {} {}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Settings, written as `name=value name=value`.
pub fn config(settings: &str) -> Config {
    let pairs = settings.split_whitespace().map(|setting| setting.split_once('=').unwrap());
    pairs.fold(Config::new(), |config, (name, value)| config.set(name, value).unwrap())
}

/// Bytes that differ from place to place, and from one length to the next.
pub fn bytes(len: usize) -> Vec<u8> {
    // Tests are not optimised, so long ones repeat. The period is prime, and so divides no size here.
    const PERIOD: usize = 10_007;
    let byte = |at: usize| ((at + len).wrapping_mul(2_654_435_761) >> 13) as u8;
    let mut all = Vec::from_iter((0..len.min(PERIOD)).map(byte)).repeat(len.div_ceil(PERIOD));
    all.truncate(len);
    all
}

/// Waits for a condition that gives no event.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}
