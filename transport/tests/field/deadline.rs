//! No test waits for ever.

use std::time::{Duration, Instant};

pub const DEADLINE: Duration = Duration::from_secs(120);

/// Waits for a condition that gives no event.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}
