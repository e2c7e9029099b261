//! What the tests share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::time::Duration;

use shmlink::platform::{Access, Address, Dialed, Fetched, Host, Instant, PostOutcome};
use shmlink::{Config, Rank};

/// `SHMLINK_TEST_DEPTH`: each level adds a preemption under loom, and multiplies the seeds by ten.
pub fn depth() -> u32 {
    let Some(depth) = std::env::var_os("SHMLINK_TEST_DEPTH") else { return 0 };
    let depth = depth.to_str().and_then(|depth| depth.trim().parse().ok());
    depth.filter(|&depth| depth <= 6).expect("SHMLINK_TEST_DEPTH must be a number from 0 to 6")
}

pub fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * 10u64.pow(depth())
}

pub fn message_of(fails: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(fails)).expect_err("it should fail").downcast().unwrap()
}

/// Settings, written as `name=value name=value`.
pub fn config(settings: &str) -> Config {
    settings.split_whitespace().fold(Config::new(), |config, setting| {
        let (name, value) = setting.split_once('=').unwrap();
        config.set(name, value).unwrap()
    })
}

/// The bytes of message number `index`. They differ from those of its neighbours at every place.
pub fn body(index: usize, len: usize) -> Vec<u8> {
    // Tests are not optimised, so this copies: each row of 256 is the same cycle, from another start.
    static CYCLES: LazyLock<[u8; 512]> = LazyLock::new(|| std::array::from_fn(|at| (at * 7) as u8));
    const INVERSE_OF_7: usize = 183;
    let mut bytes = Vec::with_capacity(len);
    for row in 0..len.div_ceil(256) {
        let start = (1 + index * 37 + row) * INVERSE_OF_7 % 256;
        bytes.extend_from_slice(&CYCLES[start..start + (len - row * 256).min(256)]);
    }
    bytes
}

/// Rank 0 makes a segment, lets `format` write to it, and hands it to the others.
pub fn share<H: Host>(
    (rank, ranks): (Rank, usize),
    host: &H,
    len: usize,
    format: impl FnOnce(&H::Segment),
) -> H::Segment {
    let address = Address("shared".to_owned());
    let wait = |until| {
        host.sleep(until);
        host.events(&mut Vec::new());
    };
    if rank != Rank(0) {
        let wire = loop {
            match host.dial(&address).unwrap() {
                Dialed::Connected(_, wire) => break wire,
                _ => wait(host.now() + Duration::from_micros(1)),
            }
        };
        loop {
            match host.fetch(&wire).unwrap() {
                Fetched::Packet(_, mut segments) => return segments.remove(0),
                _ => wait(Instant::NEVER),
            }
        }
    }
    let (_, listener) = host.listen(&address).unwrap().unwrap();
    let segment = host.create().unwrap();
    host.reserve(&segment, 0, len).unwrap();
    format(&segment);
    for _ in 1..ranks {
        let wire = loop {
            match host.accept(&listener).unwrap() {
                Some((_, wire)) => break wire,
                None => wait(Instant::NEVER),
            }
        };
        while host.post(&wire, b"go", &[&segment]).unwrap() == PostOutcome::Busy {}
    }
    segment
}

pub fn map<H: Host>(host: &H, segment: &H::Segment, offset: usize, len: usize) -> H::Memory {
    host.map(segment, offset as u64, len, Access::Write).unwrap().unwrap()
}
