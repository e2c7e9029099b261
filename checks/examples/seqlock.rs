//! A seqlock: one rank writes a pair of numbers, and the others read it without ever holding it up.
//!
//! The broken variant lacks the writer's fence. It works on x86, and tears on ARM.
//!
//! ```text
//! cargo test --example seqlock -- --nocapture    # the checks, and the orderings
//! cargo test --example seqlock -- --ignored      # fails, as your test would
//! shmlink launch -n 3 target/debug/examples/seqlock               # on real processes
//! ```

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use shmlink::{Atomic, Endpoint, Error, Heap, Platform, Rank, Region};

const REGION_BYTES: usize = 12;

struct Seqlock<P: Platform> {
    /// Odd while the writer is at work.
    sequence: Atomic<u32, P>,
    /// Readers race with the writer by design, so these are atomics and not payload.
    pair: [Atomic<u32, P>; 2],
    region: Region<P>,
    is_broken: bool,
}

impl<P: Platform> Seqlock<P> {
    fn new(mut region: Region<P>, is_broken: bool) -> Result<Self, Error> {
        let (sequence, pair) = (region.atomic()?, [region.atomic()?, region.atomic()?]);
        Ok(Self { sequence, pair, region, is_broken })
    }

    fn write(&self, pair: [u32; 2]) {
        let sequence = self.sequence.load(Relaxed);
        self.sequence.store(sequence.wrapping_add(1), Relaxed);
        if !self.is_broken {
            self.region.fence(Release);
        }
        self.pair[0].store(pair[0], Relaxed);
        self.pair[1].store(pair[1], Relaxed);
        self.sequence.store(sequence.wrapping_add(2), Release);
    }

    /// It does not wait for a write to end, since the writer may have died in the middle.
    fn try_read(&self) -> Option<[u32; 2]> {
        let before = self.sequence.load(Acquire);
        let pair = [self.pair[0].load(Relaxed), self.pair[1].load(Relaxed)];
        self.region.fence(Acquire);
        (before.is_multiple_of(2) && self.sequence.load(Relaxed) == before).then_some(pair)
    }
}

/// One rank's part. Rank 0 writes pairs of equal numbers, so any other pair is torn.
fn play<P: Platform>(
    rank: Rank,
    region: Region<P>,
    rounds: u32,
    is_broken: bool,
) -> Result<(), Error> {
    let lock = Seqlock::new(region, is_broken)?;
    for round in 1..=rounds {
        if rank == Rank(0) {
            lock.write([round, round]);
        } else if let Some([first, second]) = lock.try_read() {
            assert!(first == second, "a torn read of {first} and {second}");
        }
    }
    Ok(())
}

fn main() -> Result<(), Error> {
    let mut endpoint = Endpoint::init()?;
    let region = Heap::new(&endpoint.world()).region(&mut endpoint, REGION_BYTES)?;
    play(endpoint.rank(), region, 1_000_000, false)?;
    println!("rank {} saw no torn pair", endpoint.rank());
    endpoint.finalize()
}

#[cfg(test)]
mod tests {
    use shmlink_model::{At, Interleavings, Sim, Simulation};

    use super::*;

    fn simulated(is_broken: bool) -> impl Fn(Endpoint<Sim>) -> Result<(), Error> {
        move |endpoint| play(endpoint.rank(), Sim::region(REGION_BYTES), 3, is_broken)
    }

    #[test]
    fn no_read_is_torn_under_loom() {
        Interleavings::new(2, REGION_BYTES).check(|rank, region| play(rank, region, 2, false));
    }

    #[test]
    fn no_read_is_torn_wherever_the_writer_is_killed() {
        Simulation::new(3).seeds(0..20).kill(Rank(0), At::EveryStep).check(simulated(false));
    }

    #[test]
    fn every_ordering_is_needed() {
        let orderings = Simulation::new(2).seeds(0..1000).orderings(simulated(false));
        println!("{orderings}");
        assert_eq!((orderings.needs.len(), orderings.too_strong().count()), (4, 0));
    }

    #[test]
    #[should_panic = "a torn read"]
    fn loom_catches_the_missing_fence() {
        Interleavings::new(2, REGION_BYTES).check(|rank, region| play(rank, region, 2, true));
    }

    #[test]
    #[should_panic = "which is stale"]
    fn the_simulator_catches_it_and_shows_the_stale_load() {
        the_broken_variant();
    }

    #[test]
    #[ignore = "fails, to show what a failure looks like"]
    fn the_broken_variant() {
        Simulation::new(2).seeds(0..1000).check(simulated(true));
    }
}
