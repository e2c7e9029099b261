//! Programs that take a `SeqCst` access for a fence. Every way to check them must fail them.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};

use shmlink::{Endpoint, Error, Platform, Rank, Region};
use shmlink_model::{Interleavings, Schedule, Sim, Simulation};

use crate::support::message_of;

const BYTES: usize = 16;

#[derive(Clone, Copy)]
enum Program {
    /// With a `SeqCst` counter and relaxed data.
    Seqlock { is_fenced: bool },
    /// Dekker's flags, which are stored with `SeqCst` and loaded with this.
    Dekker(Ordering),
}

impl Program {
    fn play<P: Platform>(self, Rank(me): Rank, mut region: Region<P>) -> Result<(), Error> {
        let atomics = [region.atomic::<u32>()?, region.atomic()?, region.atomic()?];
        let guarded = region.payload::<u32>(1)?;
        // The report weakens orderings in the order of the source, so these come first.
        let before_data = || region.fence(Release);
        let after_data = || region.fence(Acquire);
        match (self, &atomics) {
            (Self::Seqlock { is_fenced }, [counter, data @ ..]) if me == 0 => {
                counter.store(1, SeqCst);
                is_fenced.then(before_data);
                data.iter().for_each(|half| half.store(7, Relaxed));
                counter.store(2, SeqCst);
            }
            (Self::Seqlock { is_fenced }, [counter, first, second]) => {
                let before = counter.load(SeqCst);
                let pair = [first.load(Relaxed), second.load(Relaxed)];
                is_fenced.then(after_data);
                if before != 1 && counter.load(SeqCst) == before {
                    assert!(pair[0] == pair[1], "a torn read of {pair:?}");
                }
            }
            (Self::Dekker(ordering), flags) => {
                flags[me as usize].store(1, SeqCst);
                if flags[1 - me as usize].load(ordering) == 0 {
                    guarded.set(0, me);
                }
            }
        }
        Ok(())
    }

    fn simulated(self) -> impl Fn(Endpoint<Sim>) -> Result<(), Error> {
        move |endpoint| self.play(endpoint.rank(), Sim::region(BYTES))
    }

    fn by_interleavings(self) {
        Interleavings::new(2, BYTES).check(move |rank, region| self.play(rank, region));
    }

    fn by_search(self) {
        let schedule = Schedule::Exhaustive { preemptions: 2 };
        Simulation::new(2).seeds(0..1).schedule(schedule).shrink(false).check(self.simulated());
    }

    fn by_seeds(self) {
        Simulation::new(2).seeds(0..500).shrink(false).check(self.simulated());
    }
}

macro_rules! checks {
    ($($check:ident),*) => {$(
        mod $check {
            use super::*;

            #[test]
            fn a_seqlock_tears_without_its_fences() {
                Program::Seqlock { is_fenced: true }.$check();
                let message = message_of(|| Program::Seqlock { is_fenced: false }.$check());
                assert!(message.contains("a torn read"), "{message}");
            }

            #[test]
            fn dekker_s_flags_race_unless_their_loads_are_seq_cst_too() {
                Program::Dekker(SeqCst).$check();
                let message = message_of(|| Program::Dekker(Acquire).$check());
                assert!(message.contains("data race"), "{message}");
            }
        }
    )*};
}

checks!(by_interleavings, by_search, by_seeds);

#[test]
fn the_report_says_that_the_seqlock_s_fences_are_needed() {
    let program = Program::Seqlock { is_fenced: true }.simulated();
    let report = Simulation::new(2).seeds(0..500).orderings(program);
    let fences = report.needs.iter().filter(|need| need.operation == "fence");
    assert_eq!(Vec::from_iter(fences.map(|need| need.needed)), [Release, Acquire], "{report}");
}

/// Peterson's lock, for far more operations than the simulator keeps in order.
fn take_turns<P: Platform>(
    Rank(me): Rank,
    mut region: Region<P>,
    rounds: u32,
) -> Result<(), Error> {
    let (wants, waiter) = ([region.atomic::<u32>()?, region.atomic()?], region.atomic::<u32>()?);
    let count = region.payload::<u32>(1)?;
    for _ in 0..rounds {
        wants[me as usize].store(1, SeqCst);
        waiter.store(me, SeqCst);
        while wants[1 - me as usize].load(SeqCst) == 1 && waiter.load(SeqCst) == me {
            region.spin_loop();
        }
        count.set(0, count.get(0) + 1);
        wants[me as usize].store(0, SeqCst);
    }
    Ok(())
}

#[test]
fn a_lock_that_rests_on_seq_cst_holds_however_long_it_is_used() {
    Simulation::new(2).check(|own| take_turns(own.rank(), Sim::region(BYTES), 100));
    assert!(Interleavings::new(2, BYTES).check(|rank, region| take_turns(rank, region, 1)) > 1);
}

#[test]
fn ranks_that_spin_do_not_keep_the_search_from_the_one_that_they_wait_for() {
    Interleavings::new(3, BYTES).preemptions(0).check(|Rank(me), mut region| {
        let is_open = region.atomic::<u32>()?;
        (me == 2).then(|| is_open.store(1, SeqCst));
        while is_open.load(SeqCst) == 0 {
            region.spin_loop();
        }
        Ok::<_, Error>(())
    });
}
