//! What the simulator promises its users.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use shmlink::platform::{Instant, Lock, Note, Seam, Site, Threads, Wait};
use shmlink::{Any, Cause, Endpoint, Error, Rank, Tag};
use shmlink_model::{At, Failure, FaultKind, Outcome, Schedule, Sim, Simulation, What};

use crate::jobs::handshakes;
use crate::support::{body, config, message_of, seeds};

type SimThreads = <Sim as Seam>::Threads;

const HOUR: Duration = Duration::from_secs(3600);

/// A token goes round, in slots and in fragments by turns.
fn ring(laps: usize) -> impl Fn(Endpoint<Sim>) -> Result<(), Error> + Copy {
    move |mut endpoint| {
        let (Rank(me), size) = (endpoint.rank(), endpoint.size());
        for lap in 0..laps {
            let token = body(lap, [8, 1000][lap % 2]);
            if me == 0 {
                endpoint.send(Rank(1), Tag(0), &token)?;
            }
            assert_eq!(*endpoint.recv(Rank((me + size - 1) % size), Tag(0))?, token);
            if me != 0 {
                endpoint.send(Rank((me + 1) % size), Tag(0), &token)?;
            }
        }
        endpoint.finalize()
    }
}

/// Rank 0 sends, and never hears back.
fn flood(mut endpoint: Endpoint<Sim>) -> Result<(), Error> {
    (0..12).try_for_each(|index| {
        let bytes = body(index, if index < 6 { 8 } else { 1000 });
        match endpoint.rank() {
            Rank(0) => endpoint.send(Rank(1), Tag(0), &bytes),
            _ => endpoint.recv(Rank(0), Tag(0)).map(|message| assert_eq!(*message, bytes)),
        }
    })
}

#[test]
fn a_seed_gives_one_run_on_any_thread_recorded_or_not() {
    let hashes = |records| {
        let simulation = Simulation::new(4).seeds(0..40).record(records).kill(Rank(1), At::Random);
        simulation.runs(ring(3)).map(|run| run.trace_hash).collect::<Vec<_>>()
    };
    let elsewhere = std::thread::spawn(move || hashes(true));
    let here = hashes(false);
    assert_eq!(here, elsewhere.join().unwrap());
    assert_eq!(BTreeSet::from_iter(&here).len(), here.len(), "two seeds gave one run");
}

#[test]
fn a_ring_passes_under_every_kind_of_schedule() {
    for schedule in [Schedule::Random, Schedule::Pct { depth: 3 }] {
        Simulation::new(20).seeds(seeds(10)).schedule(schedule).check(ring(3));
    }
    let search = |preemptions| {
        let simulation =
            Simulation::new(2).seeds(0..1).schedule(Schedule::Exhaustive { preemptions });
        simulation.check(ring(2)).runs
    };
    let runs = [0, 1, 2].map(search);
    assert!(runs[0] < runs[1] && 10 * runs[1] < runs[2], "{runs:?} runs");
}

#[test]
fn a_ring_of_256_ranks_passes() {
    Simulation::new(256).seeds(seeds(2)).check(ring(2));
}

/// A ping-pong of messages that are long enough to be pulled.
fn long_rally(mut endpoint: Endpoint<Sim>) -> Result<(), Error> {
    let (me, other) = (endpoint.rank(), Rank(1 - endpoint.rank().0));
    for round in 0..60 {
        if round % 2 == me.0 {
            endpoint.send(other, Tag(0), &[round as u8; 300])?;
        } else {
            assert_eq!(*endpoint.recv(other, Tag(0))?, [round as u8; 300]);
        }
    }
    Ok(())
}

#[test]
fn a_weakened_claim_fence_makes_a_run_fail() {
    let pair =
        Simulation::new(2).config(config("fifo_size=4 single_copy_min=256 single_copy_wait=0s"));
    let weakened = pair.clone().seeds(0..2000).weaken(Site::ClaimFence);
    let has_lost = |outcome: &Outcome<_>| matches!(outcome, Outcome::Returned(Err(_)));
    let failed = weakened
        .runs(long_rally)
        .find(|run| run.failure.is_some() || run.outcomes.iter().any(has_lost));
    let failed = failed.expect("nothing fails without it");
    assert!(failed.weakened_site_ran);
    pair.seeds(0..failed.seed + 1).check(long_rally);
}

/// Enough for the root to go round its ring.
fn broadcasts(mut endpoint: Endpoint<Sim>) -> Result<(), Error> {
    (0..12).try_for_each(|_| endpoint.barrier())?;
    (0..80)
        .try_for_each(|round| endpoint.run(shmlink::Collective::broadcast(Rank(0), &mut [round])))
}

#[test]
fn every_other_weakened_site_makes_a_run_fail() {
    let pair = Simulation::new(2).seeds(0..2000).config(config("fifo_size=2 free_list_max=1"));
    for site in Site::ordered().filter(|&site| site != Site::ClaimFence) {
        let weakened = pair.clone().weaken(site);
        let runs = weakened.runs(flood).zip(weakened.runs(ring(4))).zip(weakened.runs(handshakes));
        let runs = runs.zip(weakened.runs(broadcasts));
        let mut runs = runs.flat_map(|(((a, b), c), d)| [a, b, c, d]);
        let has_lost = |outcome: &Outcome<_>| matches!(outcome, Outcome::Returned(Err(_)));
        let failed = runs.find(|run| run.failure.is_some() || run.outcomes.iter().any(has_lost));
        let failed = failed.unwrap_or_else(|| panic!("nothing fails without {site}"));
        println!("{site}: seed {}: {:?}", failed.seed, failed.failure.map(|f| f.to_string()));
        assert!(failed.weakened_site_ran);
    }
    pair.clone().seeds(seeds(300)).check(flood);
    pair.seeds(seeds(300)).check(ring(4));
}

#[test]
fn a_race_names_both_accesses() {
    let failure = Simulation::new(2).weaken(Site::SlotPoll).runs(flood).find_map(|run| run.failure);
    let Some(Failure::Race(race)) = failure else { panic!("{failure:?}") };
    assert_eq!((race.earlier.rank, race.earlier.is_write), (Rank(0), true));
    assert_eq!((race.later.rank, race.later.is_write), (Rank(1), false));
    assert_eq!(race.later.after, Some(Site::SlotPoll));
}

#[test]
fn time_outs_fire_at_their_time_and_cost_few_steps() {
    let program = |mut endpoint: Endpoint<Sim>| {
        let start = endpoint.now();
        let outcome = match endpoint.rank() {
            Rank(0) => endpoint.recv_timeout(Any, Any, HOUR).map(drop),
            _ => endpoint.sleep(2 * HOUR),
        };
        (outcome, (endpoint.now() - start).as_secs())
    };
    Simulation::new(2).check_with(program, |run| {
        assert_eq!(run.outcomes[0].returned(), Some(&(Err(Error::Timeout), 3600)));
        assert_eq!(run.outcomes[1].returned(), Some(&(Ok(()), 7200)));
        assert!(run.steps < 2000, "{} steps", run.steps);
    });
}

#[test]
fn a_rank_that_polls_does_not_keep_the_clock_from_a_sleeper() {
    Simulation::new(2).seeds(0..6).check(|mut endpoint| {
        if endpoint.rank() == Rank(0) {
            endpoint.sleep(HOUR / 6)?;
            return endpoint.send(Rank(1), Tag(0), b"late");
        }
        loop {
            match endpoint.try_recv(Rank(0), Any) {
                Err(Error::WouldBlock) => {}
                outcome => return outcome.map(drop),
            }
        }
    });
}

#[test]
fn a_deadlock_says_what_each_rank_waits_for() {
    let run = Simulation::new(2).run(0, |mut endpoint| match endpoint.rank() {
        Rank(0) => endpoint.recv(Rank(1), Tag(7)).map(drop),
        _ => endpoint.barrier(),
    });
    let expected = "deadlock: rank 0 waits for a message from rank 1 with tag 7; \
                    rank 1 waits for rank 0 in a collective call";
    assert_eq!(run.failure.unwrap().to_string(), expected);
    assert!(run.outcomes.iter().all(|outcome| matches!(outcome, Outcome::Unfinished)));
}

#[test]
fn a_livelock_is_told_from_a_long_run() {
    let run = Simulation::new(2).run(0, |mut endpoint| {
        while endpoint.rank() == Rank(0) && endpoint.try_recv(Any, Any).is_err() {}
        endpoint.recv(Rank(0), Any).map(drop)
    });
    let expected = "livelock: rank 0 keeps polling; rank 1 waits for a message from rank 0";
    assert_eq!(run.failure.unwrap().to_string(), expected);

    let run = Simulation::new(2).max_steps(1_500_000).run(0, ring(usize::MAX));
    assert!(matches!(run.failure, Some(Failure::TooLong { steps: 1_500_000, .. })));
}

#[test]
fn a_panic_ends_the_run_and_names_its_rank() {
    let run = Simulation::new(3).run(0, |mut endpoint| {
        assert!(endpoint.rank() != Rank(2), "not this one");
        endpoint.sleep(HOUR)
    });
    assert_eq!(run.failure.unwrap().to_string(), "rank 2 panicked: not this one");
    assert!(matches!(run.outcomes[..], [Outcome::Unfinished, _, Outcome::Panicked(_)]));
}

#[test]
fn the_destructors_of_a_killed_rank_reach_nobody() {
    struct LastWords(Endpoint<Sim>);
    impl Drop for LastWords {
        fn drop(&mut self) {
            let _ = self.0.send(Rank(1), Tag(0), b"farewell");
            let _ = self.0.recv(Any, Any);
        }
    }
    let program = |mut endpoint: Endpoint<Sim>| {
        if endpoint.rank() == Rank(1) {
            return endpoint.recv(Rank(0), Any).err();
        }
        let _guard = LastWords(endpoint);
        Sim::crash()
    };
    Simulation::new(2).check_with(program, |run| {
        assert!(matches!(run.outcomes[0], Outcome::Killed));
        let error = run.outcomes[1].returned().unwrap();
        assert!(matches!(error, Some(Error::PeerGone { cause: Cause::Crashed, .. })), "{error:?}");
    });
}

#[test]
fn a_fault_that_was_drawn_strikes_again_at_its_step() {
    for drawn in Simulation::new(3).seeds(0..20).kill(Rank(1), At::Random).runs(ring(3)) {
        let again = Simulation::new(3).kill(Rank(1), At::Step(drawn.faults[0].step));
        assert_eq!(again.run(drawn.seed, ring(3)).trace_hash, drawn.trace_hash);
    }
}

#[test]
fn events_tell_a_stall_a_sleep_and_a_mark_in_order() {
    let run = Simulation::new(2).record(true).run(0, |mut endpoint| {
        if endpoint.rank() == Rank(1) {
            return endpoint.recv(Rank(0), Tag(1)).map(drop);
        }
        Sim::mark("sending");
        Sim::arm(FaultKind::Stall(HOUR), 0);
        endpoint.send(Rank(1), Tag(1), b"")
    });
    let mut events = run.events.iter().map(|event| (event.rank.0, event.what.clone()));
    let stalled = [(0, What::Mark("sending".into())), (0, What::Fault(FaultKind::Stall(HOUR)))];
    for expected in
        stalled.into_iter().chain([(0, What::Resumed), (1, What::Woke), (1, What::Exited)])
    {
        assert!(events.any(|event| event == expected), "no {expected:?} in {:#?}", run.events);
    }
    let sleep = Note::Sleeping(Wait::Message(Some(Rank(0)), Some(Tag(1))));
    assert!(run.events.iter().any(|event| event.what == What::Note(sleep)));
    assert!(run.coverage.iter().any(|counted| counted == ("link-up".to_owned(), 2)));
}

#[test]
fn threads_share_an_endpoint_under_a_lock_wherever_their_rank_is_killed() {
    let program = |mut endpoint: Endpoint<Sim>| {
        if endpoint.rank() == Rank(1) {
            return Vec::from_iter(std::iter::from_fn(|| {
                Some(endpoint.recv(Rank(0), Any).ok()?.tag())
            }));
        }
        let shared = Arc::new(<SimThreads as Threads>::Lock::new(endpoint));
        let (clone, unparker) = (Arc::clone(&shared), SimThreads::unparker());
        let helper = SimThreads::spawn("helper", move || {
            clone.with(|endpoint| endpoint.send(Rank(1), Tag(1), b"")).unwrap();
            unparker.wake();
        });
        shared.with(|endpoint| endpoint.send(Rank(1), Tag(0), b"")).unwrap();
        SimThreads::park(Instant::NEVER);
        SimThreads::join(helper.unwrap());
        Vec::new()
    };
    let mut orders = BTreeSet::new();
    Simulation::new(2).seeds(seeds(20)).kill(Rank(0), At::EveryStep).check_with(program, |run| {
        orders.insert(Vec::from_iter(run.outcomes[1].returned().unwrap().iter().map(|tag| tag.0)));
    });
    assert_eq!(orders, [vec![], vec![0], vec![1], vec![0, 1], vec![1, 0]].into());
}

#[test]
fn a_failed_check_ends_with_the_command_that_replays_it() {
    let simulation = Simulation::new(2).seeds(5..9).kill(Rank(0), At::EveryStep);
    let message = message_of(|| _ = simulation.check(flood));
    assert!(message.starts_with("seed 5 fails: rank 1 returned PeerGone"), "{message}");
    assert!(message.contains("rank 0 is killed at its step 0"), "{message}");
    assert!(
        message.contains("\n    SHMLINK_TEST_SEED=5 SHMLINK_TEST_STEP=0 cargo test"),
        "{message}"
    );
}

#[test]
fn an_impossible_simulation_is_refused_with_its_reason() {
    let pair = || Simulation::new(2);
    let twice = pair().kill(Rank(0), At::EveryStep).kill(Rank(1), At::EveryStep);
    for (simulation, reason) in [
        (Simulation::new(0), "a job of 0 ranks"),
        (Simulation::new(u32::MAX), "from 1 to 1024"),
        (pair().kill(Rank(2), At::Random), "a fault for rank 2, in a job of 2"),
        (twice, "more than one fault at every step"),
        (pair().seeds(3..3), "nothing was checked"),
    ] {
        let message = message_of(|| _ = simulation.check(flood));
        assert!(message.contains(reason), "{message}");
    }
}
