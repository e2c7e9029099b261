//! The memory model that a program's own structures are checked under.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use shmlink::{Endpoint, Error, Heap, Platform, Rank, Region};
use shmlink_model::{At, Failure, Interleavings, Shuttle, Sim, Simulation, shuttle};

use crate::support::{config, message_of};

const BYTES: usize = 16;

/// Each rank stores to its own flag, and gives what it then sees of the other's.
fn store_buffering<P: Platform>(
    Rank(me): Rank,
    mut region: Region<P>,
    [store, load]: [Ordering; 2],
) -> u32 {
    let flags = [(); 2].map(|()| region.atomic::<u32>().unwrap());
    flags[me as usize].store(1, store);
    flags[1 - me as usize].load(load)
}

#[test]
fn only_seq_cst_on_both_accesses_keeps_two_ranks_from_missing_each_other() {
    for orderings in [[SeqCst, SeqCst], [Release, SeqCst], [SeqCst, Acquire], [Relaxed, Relaxed]] {
        let simulation = Simulation::new(2).seeds(0..300);
        let runs =
            simulation.runs(move |own| store_buffering(own.rank(), Sim::region(BYTES), orderings));
        let sums = runs.map(|run| run.outcomes.iter().filter_map(|rank| rank.returned()).sum());
        let allowed = if orderings == [SeqCst; 2] { 1..=2u32 } else { 0..=2 };
        assert_eq!(BTreeSet::from_iter(sums), allowed.collect(), "{orderings:?}");
    }
}

/// A count of references: whoever is last to let go reads what all the others wrote.
fn let_go<P: Platform>(
    Rank(me): Rank,
    mut region: Region<P>,
    ordering: Ordering,
) -> Result<(), Error> {
    let (count, values) = (region.atomic::<u32>()?, region.payload::<u8>(3)?);
    values.set(me as usize, 1);
    if count.fetch_add(1, ordering) == 2 {
        region.fence(Acquire);
        assert_eq!([0, 1, 2].map(|index| values.get(index)), [1; 3]);
    }
    Ok(())
}

#[test]
fn updates_carry_a_release_sequence_on_and_a_race_names_its_lines() {
    let simulated =
        |ordering| move |own: Endpoint<Sim>| let_go(own.rank(), Sim::region(BYTES), ordering);
    Simulation::new(3).check(simulated(Release));
    Interleavings::new(3, BYTES).check(|rank, region| let_go(rank, region, Release));

    let failure = Simulation::new(3).runs(simulated(Acquire)).find_map(|run| run.failure);
    let Some(Failure::Race(race)) = failure else { panic!("{failure:?}") };
    let [write, read] = [race.earlier, race.later].map(|touch| touch.location.unwrap());
    assert_eq!((write.file(), read.line()), (file!(), write.line() + 3));
    let under_loom =
        || _ = Interleavings::new(3, BYTES).check(|rank, own| let_go(rank, own, Acquire));
    let message = message_of(under_loom);
    let is_named = |part: &String| message.contains(part);
    assert!(
        [format!("writes at {write}"), format!("reads at {read}")].iter().all(is_named),
        "{message}"
    );
}

#[test]
fn loom_names_the_access_that_a_write_races_with_and_not_one_that_it_follows() {
    let first = line!();
    let program = |Rank(me), mut region: Region<_>, is_read: bool| {
        let (is_ready, value) = (region.atomic::<u32>()?, region.payload::<u8>(1)?);
        if me == 0 {
            value.set(0, 1);
            is_ready.store(1, if is_read { Release } else { Relaxed });
            is_read.then(|| value.get(0));
        } else if is_ready.load(Acquire) == 1 {
            value.set(0, 2);
        }
        Ok::<_, Error>(())
    };
    for (is_read, verb, offset) in [(false, "writes", 4), (true, "reads", 6)] {
        let check =
            || _ = Interleavings::new(2, BYTES).check(move |rank, own| program(rank, own, is_read));
        let (message, file) = (message_of(check), file!());
        assert!(
            message.contains(&format!("race: rank 0 {verb} at {file}:{}:", first + offset)),
            "{message}"
        );
        assert!(
            message.contains(&format!("and rank 1 writes at {file}:{}:", first + 8)),
            "{message}"
        );
        assert!(!message.contains(", or "), "{message}");
    }
}

#[test]
fn the_report_weakens_orderings_only_as_far_as_they_pass_together() {
    let report = Simulation::new(3).orderings(|own| let_go(own.rank(), Sim::region(BYTES), SeqCst));
    let needs = Vec::from_iter(report.needs.iter().map(|need| (need.written, need.needed)));
    assert_eq!(needs, [(SeqCst, Release), (Acquire, Acquire)], "{report}");

    let report =
        Simulation::new(1).orderings(|_| Sim::region(BYTES).atomic().map(|n| n.swap(1u64, AcqRel)));
    assert!(report.to_string().contains("the update's AcqRel was needed in no run"), "{report}");
}

/// Each rank raises its own bit, and the last to do so reads what all have left.
fn combine<P: Platform>(Rank(me): Rank, mut region: Region<P>) -> Result<(), Error> {
    let [raised, cleared, least, most] = [(); 4].map(|()| region.atomic::<i32>().unwrap());
    let own = [-3, 5][me as usize];
    cleared.fetch_or(1 << me | 4 << me, Relaxed);
    cleared.fetch_and(!(1 << me), Relaxed);
    least.fetch_min(own, Relaxed);
    most.fetch_max(own, Relaxed);
    if raised.fetch_or(1 << me, AcqRel) != 0 {
        assert_eq!([raised, cleared, least, most].map(|it| it.load(Relaxed)), [3, 12, -3, 5]);
    }
    Ok(())
}

/// Rank 0 takes a flag that nobody else wants, in one try or in as many as it needs.
fn take_weakly<P: Platform>(
    Rank(me): Rank,
    mut region: Region<P>,
    retries: bool,
) -> Result<(), Error> {
    let flag = region.atomic::<u32>()?;
    while me == 0
        && let Err(found) = flag.compare_exchange_weak(0, 1, Acquire, Relaxed)
    {
        assert!(retries && found == 0, "it failed at {found}");
    }
    assert!(me != 0 || flag.compare_exchange_weak(0, 2, Acquire, Relaxed) == Err(1));
    Ok(())
}

fn under_shuttle(
    program: impl Fn(Rank, Region<Shuttle>) -> Result<(), Error> + Copy + Send + Sync + 'static,
) {
    let rank = move |mut own: Endpoint<Shuttle>| {
        program(own.rank(), Heap::new(&own.world()).region(&mut own, BYTES).unwrap()).unwrap();
    };
    shuttle::check_random_with_seed(move || _ = Shuttle::job(2, rank), 0, 40);
}

#[test]
fn bits_and_bounds_change_in_one_step_under_every_checker() {
    Interleavings::new(2, BYTES).check(combine);
    Simulation::new(2).check(|own| combine(own.rank(), Sim::region(BYTES)));
    under_shuttle(combine);
}

#[test]
fn a_weak_exchange_fails_spuriously_under_every_checker() {
    let checks: [fn(bool); 3] = [
        |retries| {
            _ = Interleavings::new(2, BYTES).check(move |rank, own| take_weakly(rank, own, retries))
        },
        |retries| {
            _ = Simulation::new(2)
                .check(move |own| take_weakly(own.rank(), Sim::region(BYTES), retries))
        },
        |retries| under_shuttle(move |rank, region| take_weakly(rank, region, retries)),
    ];
    for check in checks {
        check(true);
        assert!(message_of(|| check(false)).contains("it failed at 0"));
    }
}

fn count_in_a_heap_s_region(mut endpoint: Endpoint<Sim>) -> Result<u32, Error> {
    let count = Heap::new(&endpoint.world()).region(&mut endpoint, BYTES)?.atomic::<u32>()?;
    count.fetch_add(1, Relaxed);
    endpoint.barrier().map(|()| count.load(Relaxed))
}

#[test]
fn a_heap_s_region_is_one_for_all_members_or_else_an_error() {
    let three = || Simulation::new(3).seeds(0..20);
    three().check(|endpoint| count_in_a_heap_s_region(endpoint).map(|count| assert_eq!(count, 3)));
    three().seeds(0..2).kill(Rank(0), At::EveryStep).check_with(count_in_a_heap_s_region, |run| {
        assert!(run.outcomes[1..].iter().all(|rank| rank.returned().is_some()));
    });
    three().config(config("reliable=on")).check_with(count_in_a_heap_s_region, |run| {
        let errors = run.outcomes.iter().map(|rank| rank.returned().unwrap().clone().unwrap_err());
        assert!(errors.into_iter().all(|error| error.to_string().contains("plain shared memory")));
    });
}

#[test]
fn a_rank_that_spins_lets_the_one_run_that_it_waits_for() {
    Interleavings::new(2, BYTES).check(|Rank(me), mut region| {
        let (is_ready, value) = (region.atomic::<u32>()?, region.payload::<u8>(1)?);
        if me == 1 {
            value.set(0, 7);
            is_ready.store(1, Release);
        }
        while is_ready.load(Acquire) == 0 {
            region.spin_loop();
        }
        assert_eq!(value.get(0), 7);
        Ok::<_, Error>(())
    });
}
