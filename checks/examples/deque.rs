//! A work-stealing deque after Chase and Lev: its owner pushes and pops at the bottom, and the other
//! ranks steal from the top.
//!
//! The broken variant lacks the fence in `pop`, so the owner and a thief can take the same job.
//!
//! ```text
//! cargo test --example deque -- --nocapture    # the checks, and the orderings
//! cargo test --example deque -- --ignored      # fails, as your test would
//! shmlink launch -n 3 target/debug/examples/deque               # on real processes
//! ```

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use shmlink::{Atomic, Endpoint, Error, Heap, Platform, Rank, Region};

/// Two cursors, and a slot and a word of input for each job.
fn region_bytes(jobs: u32) -> usize {
    8 + 8 * jobs as usize
}

struct Deque<P: Platform> {
    top: Atomic<i32, P>,
    bottom: Atomic<i32, P>,
    /// A thief reads a slot before it knows that the job is its own, so these are atomics.
    slots: Vec<Atomic<u32, P>>,
    region: Region<P>,
    is_broken: bool,
}

impl<P: Platform> Deque<P> {
    fn new(mut region: Region<P>, capacity: u32, is_broken: bool) -> Result<Self, Error> {
        let (top, bottom) = (region.atomic()?, region.atomic()?);
        let slots = (0..capacity).map(|_| region.atomic()).collect::<Result<_, _>>()?;
        Ok(Self { top, bottom, slots, region, is_broken })
    }

    fn slot(&self, cursor: i32) -> &Atomic<u32, P> {
        &self.slots[cursor as usize % self.slots.len()]
    }

    fn push(&self, job: u32) {
        let (bottom, top) = (self.bottom.load(Relaxed), self.top.load(Acquire));
        assert!(bottom - top < self.slots.len() as i32, "the deque is full");
        self.slot(bottom).store(job, Relaxed);
        self.region.fence(Release);
        self.bottom.store(bottom + 1, Relaxed);
    }

    fn pop(&self) -> Option<u32> {
        let bottom = self.bottom.load(Relaxed) - 1;
        self.bottom.store(bottom, Relaxed);
        if !self.is_broken {
            self.region.fence(SeqCst);
        }
        let top = self.top.load(Relaxed);
        if top < bottom {
            return Some(self.slot(bottom).load(Relaxed));
        }
        // The last job goes to whoever moves the top.
        let has_won = top == bottom && self.advance(top);
        self.bottom.store(bottom + 1, Relaxed);
        has_won.then(|| self.slot(bottom).load(Relaxed))
    }

    fn steal(&self) -> Option<u32> {
        let top = self.top.load(Acquire);
        self.region.fence(SeqCst);
        let job = (top < self.bottom.load(Acquire)).then(|| self.slot(top).load(Relaxed))?;
        self.advance(top).then_some(job)
    }

    fn advance(&self, top: i32) -> bool {
        self.top.compare_exchange(top, top + 1, SeqCst, Relaxed).is_ok()
    }
}

/// One rank's part, which gives how many jobs it did. To do a job is to use up its input. That is
/// payload, so a job that is taken twice, or too early, is a race.
fn play<P: Platform>(
    rank: Rank,
    mut region: Region<P>,
    jobs: u32,
    is_broken: bool,
) -> Result<u32, Error> {
    let inputs = region.payload::<u32>(jobs as usize)?;
    let deque = Deque::new(region, jobs, is_broken)?;
    let work = |job: u32| {
        assert!(inputs.get(job as usize) == 1, "job {job} has no input");
        inputs.set(job as usize, 0);
    };
    if rank != Rank(0) {
        return Ok((0..jobs).filter_map(|_| deque.steal()).map(work).count() as u32);
    }
    for job in 0..jobs {
        inputs.set(job as usize, 1);
        deque.push(job);
    }
    Ok(std::iter::from_fn(|| deque.pop()).map(work).count() as u32)
}

fn main() -> Result<(), Error> {
    const JOBS: u32 = 100_000;
    let mut endpoint = Endpoint::init()?;
    let world = endpoint.world();
    let region = Heap::new(&world).region(&mut endpoint, region_bytes(JOBS))?;
    let mut done = [play(endpoint.rank(), region, JOBS, false)?];
    println!("rank {} did {} jobs", endpoint.rank(), done[0]);
    world.all_reduce(&mut endpoint, &mut done, |left, right| left + right)?;
    assert_eq!(done, [JOBS]);
    endpoint.finalize()
}

#[cfg(test)]
mod tests {
    use shmlink_model::{At, Interleavings, Run, Sim, Simulation};

    use super::*;

    const JOBS: u32 = 3;

    fn simulated(is_broken: bool) -> impl Fn(Endpoint<Sim>) -> u32 {
        move |endpoint| {
            play(endpoint.rank(), Sim::region(region_bytes(JOBS)), JOBS, is_broken).unwrap()
        }
    }

    /// A rank that is killed cannot say how many it did.
    fn each_job_is_done_once(run: &Run<u32>) {
        let done: u32 = run.outcomes.iter().filter_map(|outcome| outcome.returned()).sum();
        assert!(done == JOBS || done < JOBS && !run.faults.is_empty(), "{done} jobs were done");
    }

    fn under_loom(is_broken: bool) {
        Interleavings::new(2, region_bytes(2))
            .check(move |rank, region| play(rank, region, 2, is_broken).map(drop));
    }

    #[test]
    fn no_job_is_done_twice_under_loom() {
        under_loom(false);
    }

    #[test]
    fn no_job_is_done_twice_whoever_is_killed_and_wherever() {
        for victim in [Rank(0), Rank(1)] {
            let simulation = Simulation::new(3).seeds(0..10).kill(victim, At::EveryStep);
            simulation.check_with(simulated(false), each_job_is_done_once);
        }
    }

    /// The report is about this test, which never uses a slot twice. Only that would need the
    /// `Acquire` in `push`.
    #[test]
    fn the_fences_are_needed() {
        let simulation = Simulation::new(3).seeds(0..1000);
        let orderings = simulation.orderings_with(simulated(false), each_job_is_done_once);
        println!("{orderings}");
        let is_fence = |need: &&shmlink_model::Need| need.operation == "fence";
        let fences =
            Vec::from_iter(orderings.needs.iter().filter(is_fence).map(|need| need.needed));
        assert_eq!(fences, [Release, SeqCst, SeqCst]);
    }

    #[test]
    #[should_panic = "data race"]
    fn loom_catches_the_missing_fence() {
        under_loom(true);
    }

    #[test]
    #[should_panic = "data race"]
    fn the_simulator_catches_it() {
        the_broken_variant();
    }

    #[test]
    #[ignore = "fails, to show what a failure looks like"]
    fn the_broken_variant() {
        Simulation::new(2).seeds(0..1000).check_with(simulated(true), each_job_is_done_once);
    }
}
