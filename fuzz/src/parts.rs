//! What several targets are made of.

use std::collections::VecDeque;
use std::time::Duration;

use arbitrary::{Arbitrary, Unstructured};
use shmlink::config::Settings;
use shmlink::link::Roll;
use shmlink::route::Wiring;
use shmlink::{Endpoint, Error};

use crate::support::solo::{Solo, SoloHost};

/// No script sends a quarter of this, so a larger allocation was sized by a claim.
pub const MAX_ALLOCATION_BYTES: usize = 8 << 20;
const MAX_STEPS: usize = 128;

/// For a wait that may well run out.
pub const BRIEF: Duration = Duration::from_millis(8);
/// For a wait that must not.
pub const AMPLE: Duration = Duration::from_secs(20);

/// Reads an input as a set-up and then steps, so that a change to one step leaves the others alone.
pub fn script<'a, S: Arbitrary<'a>, T: Arbitrary<'a>>(input: &'a [u8]) -> (S, VecDeque<T>) {
    const TOTAL: &str = "missing bytes count as zeros";
    let mut input = Unstructured::new(input);
    let setup = input.arbitrary().expect(TOTAL);
    let steps = std::iter::from_fn(|| (!input.is_empty()).then(|| input.arbitrary().expect(TOTAL)));
    (setup, steps.take(MAX_STEPS).collect())
}

/// Settings so small that a few steps reach each limit.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Sizes(pub [u8; 5]);

impl Sizes {
    pub fn settings(self) -> Settings {
        let [slots, lazy, tickets, pool, cap] = self.0.map(u32::from);
        let mut settings = Settings::default();
        settings.fifo_size = [4, 1, 2, 3, 8, 9, 16, 40][slots as usize % 8];
        settings.fifo_lazy_free = 1 + lazy % 40;
        settings.max_in_flight = 2 + tickets % 7;
        (settings.eager_limit, settings.max_frag_size) = (128, 1024);
        settings.free_list_num = 1 + pool % 2;
        settings.free_list_inc = 1 + pool / 2 % 2;
        settings.free_list_max = 1 + pool / 4 % 6;
        settings.max_unmatched = [ROOMY_BYTES, 1 << 10, 4 << 10][cap as usize % 3];
        settings.single_copy_min = if cap < 128 { 200 } else { ROOMY_BYTES };
        settings.max_queued = 8;
        settings.max_loan_memory = 32 << 10;
        settings.spin_time = Duration::ZERO;
        settings.add_procs_cutoff = 0;
        settings
    }
}

/// A cap on unmatched messages that no script reaches.
pub const ROOMY_BYTES: u64 = 4 << 20;

/// A length that is as likely to fit a slot as a fragment, or neither.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Len(pub u16);

impl Len {
    pub const MAX: usize = 5000;

    pub fn get(self) -> usize {
        usize::from(self.0 >> 2) % [64, 256, 1100, Self::MAX][usize::from(self.0 & 3)]
    }

    /// Bytes that differ from place to place, and from one `number` to the next.
    pub fn bytes(self, number: u32) -> Vec<u8> {
        let byte = |at: u32| ((at ^ number << 13).wrapping_mul(2_654_435_761) >> 24) as u8;
        (0..self.get() as u32).map(byte).collect()
    }
}

pub fn join(host: &SoloHost, roll: Roll, settings: &Settings) -> Result<Endpoint<Solo>, Error> {
    Endpoint::join_on(host.clone(), roll, settings, Wiring::default())
}
