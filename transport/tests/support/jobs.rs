//! What it takes to run a job within one test.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use shmlink::Config;

pub const DEADLINE: Duration = Duration::from_secs(90);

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
