//! What the simulator offers to a user's program: restarts, time, tasks, and failures that explain
//! themselves. The examples show the same on whole protocols.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use shmlink::{Any, Cause, Endpoint, Error, Instant, Rank, Tag};
use shmlink_model::{At, Outcome, Partition, Sim, Simulation};

use crate::support::message_of;

const SECOND: Duration = Duration::from_secs(1);
const NOW: std::ops::RangeInclusive<Duration> = Duration::ZERO..=Duration::ZERO;

fn seconds() -> u64 {
    (Sim::now() - Instant::default()).as_secs()
}

fn greet(mut endpoint: Endpoint<Sim>) -> Result<(), Error> {
    let peer = Rank(1 - endpoint.rank().0);
    endpoint.send(peer, Tag(7), b"hello")?;
    endpoint.recv(peer, Any).map(drop)
}

#[test]
fn a_rank_that_restarts_alone_connects_to_a_server_that_carries_on() {
    let simulation = Simulation::new(2).kill(Rank(1), At::Time(SECOND)).restart_alone(Rank(1), NOW);
    simulation.check(|mut endpoint| match (Sim::rank(), Sim::restarts()) {
        (Rank(0), _) => {
            endpoint.listen("server")?;
            assert!(matches!(endpoint.recv(Any, Any), Err(Error::PeerGone { rank: Rank(1), .. })));
            endpoint
                .recv(Any, Any)
                .map(|message| assert_eq!((&*message, seconds()), (&b"back"[..], 1)))
        }
        (_, 0) => endpoint.prepare(Rank(0)).and_then(|()| endpoint.sleep(Duration::MAX)),
        _ => {
            let server = endpoint.connect("server")?;
            endpoint.send(server, Tag(0), b"back")
        }
    });
}

#[test]
fn a_partition_holds_messages_and_the_news_of_a_death_in_one_direction_until_it_heals() {
    let partition =
        Partition::one_way([Rank(0)], [Rank(1)]).starting(NOW).lasting(9 * SECOND..=9 * SECOND);
    let program = |mut endpoint: Endpoint<Sim>| {
        let peer = Rank(1 - endpoint.rank().0);
        (0..3).for_each(|number| endpoint.send(peer, Tag(0), &[number]).unwrap());
        (0..3).for_each(|number| assert_eq!(*endpoint.recv(peer, Any).unwrap(), [number]));
        if peer == Rank(1) {
            assert_eq!(seconds(), 0);
            Sim::crash();
        }
        let gone = endpoint.recv(peer, Any);
        assert!(matches!(gone, Err(Error::PeerGone { cause: Cause::Crashed, .. })), "{gone:?}");
        seconds()
    };
    Simulation::new(2).partition(partition).check_with(program, |run| {
        assert_eq!(run.outcomes[1].returned(), Some(&9));
        assert_eq!(
            run.disturbances,
            ["nothing gets from rank 0 to rank 1 from 0.000ns until 9.000s"]
        );
    });
}

#[test]
fn delays_and_a_slow_rank_take_the_time_that_the_seed_draws() {
    let times = |simulation: Simulation| {
        let simulation = simulation.seeds(0..30);
        let runs = simulation.runs(|endpoint| greet(endpoint).map(|()| seconds()).unwrap());
        let times = Vec::from_iter(runs.map(|run| *run.outcomes[1].returned().unwrap()));
        (*times.iter().min().unwrap(), *times.iter().max().unwrap())
    };
    assert_eq!(times(Simulation::new(2).delay(2 * SECOND..=5 * SECOND)), (2, 4));
    let (least, most) = times(Simulation::new(2).slow(Rank(1), SECOND..=10 * SECOND));
    assert!(least >= 4 && most > 3 * least, "from {least} s to {most} s");
}

#[test]
fn threads_and_tasks_sleep_and_time_out_in_virtual_time() {
    let hour = 3600 * SECOND;
    let program = move |endpoint: Endpoint<Sim>| {
        if endpoint.rank() == Rank(0) {
            let shared = endpoint.share();
            let late = shared.spawn_thread(move |shared| {
                shared.sleep(2 * hour)?;
                shared.send(Rank(1), Tag(0), b"late")
            });
            return late?.join();
        }
        let endpoint = endpoint.into_async()?;
        Sim::block_on(endpoint.spawn(async move |endpoint| {
            let early = endpoint.timeout(hour, endpoint.recv(Rank(0), Any)).await;
            assert_eq!((early.err(), seconds()), (Some(Error::Timeout), 3600));
            let late = endpoint.timeout(2 * hour, endpoint.recv(Rank(0), Any)).await??;
            assert_eq!((&*late, seconds()), (&b"late"[..], 7200));
            Ok(())
        }))
    };
    Simulation::new(2).check(program);
    let killed = Simulation::new(2).seeds(0..3).kill(Rank(1), At::EveryStep);
    killed.check_with(program, |run| assert!(run.outcomes[0].returned().is_some()));
}

#[test]
fn shared_state_is_reset_before_every_run_and_every_rehearsal() {
    let starts = Arc::new(AtomicU32::new(0));
    let (to_reset, to_count) = (Arc::clone(&starts), Arc::clone(&starts));
    let simulation = Simulation::new(2).stall(Rank(0), At::Random, SECOND);
    let program = move |endpoint| greet(endpoint).map(|()| to_count.fetch_add(1, Relaxed));
    let simulation = simulation.before_each(move || to_reset.store(0, Relaxed));
    simulation.check_with(program, |_| assert_eq!(starts.load(Relaxed), 2));
}

#[test]
fn one_run_of_a_sweep_is_repeated_by_its_seed_and_step() {
    let sweep = Simulation::new(2).seeds(3..4).kill(Rank(0), At::EveryStep);
    let runs = Vec::from_iter(sweep.runs(greet));
    assert!(runs.len() > 5);
    for (step, run) in (0..).zip(runs) {
        assert_eq!(sweep.clone().at_step(step).run(3, greet).trace_hash, run.trace_hash);
    }
}

#[test]
fn a_check_fails_if_a_fault_never_struck_or_makes_no_sense() {
    let pair = || Simulation::new(2).seeds(0..3);
    let late = Partition::random().starting(SECOND..=SECOND);
    for (simulation, reason) in [
        (
            pair().kill(Rank(0), At::Step(999_999)),
            "is killed\" at Step(999999) took effect in none of its 3",
        ),
        (pair().restart(Rank(1), NOW), "the restart of rank 1 took effect in none"),
        (pair().partition(late), "took effect in none"),
        (
            pair().delay(SECOND..=Duration::ZERO),
            "the delay of a message is 1s..=0ns, which is empty",
        ),
        (pair().partition(Partition::between([Rank(0)], [Rank(0)])), "rank 0 on both sides"),
        (pair().partition(Partition::one_way([Rank(0)], [Rank(2)])), "rank 2, in a job of 2"),
        (pair().restart(Rank(2), NOW), "a restart for rank 2"),
        (Simulation::new(1).partition(Partition::random()), "a partition of a job of 1"),
    ] {
        let message = message_of(|| _ = simulation.check(greet));
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_failure_is_shrunk_to_what_it_needs_and_shown_up_to_where_it_happened() {
    let program = |mut endpoint: Endpoint<Sim>| {
        let count = Sim::parameter("messages");
        if endpoint.rank() == Rank(0) {
            (0..count).try_for_each(|_| endpoint.send(Rank(1), Tag(7), b"<b>&"))?;
            endpoint.sleep(60 * SECOND)?;
            (0..50).for_each(|_| Sim::mark("later"));
            return Ok(());
        }
        (0..count).try_for_each(|_| endpoint.recv(Rank(0), Any).map(drop))?;
        Sim::mark("<b>&");
        if count < 5 { Ok(()) } else { Err(Error::WouldBlock) }
    };
    let simulation = Simulation::new(2).parameter("messages", 1..=1000).delay(NOW);
    let message = message_of(|| _ = simulation.stall(Rank(1), At::Step(0), SECOND).check(program));
    let (found, shrunk) = message.split_once("It was shrunk").unwrap();
    assert!(
        found.contains("rank 1 is stopped for 1s") && found.contains("is delayed"),
        "{message}"
    );
    for words in ["preemptions: 0, stale loads: 0)", "messages is 5.", "4 from rank 0 (tag 7, 4 B)"]
    {
        assert!(shrunk.contains(words), "no {words:?} in {message}");
    }
    assert!(!["stopped", "delayed", "later"].iter().any(|word| shrunk.contains(word)), "{message}");

    let path = shrunk.lines().find_map(|line| line.strip_prefix("A picture of them: ")).unwrap();
    let picture = std::fs::read_to_string(path).unwrap();
    assert_eq!(picture.matches(r#""1.5"  marker-end"#).count(), 5);
    assert!(picture.contains("marks: &lt;b&gt;&amp;") && picture.contains("WouldBlock"));
}

#[test]
fn a_restart_that_finds_no_job_leaves_its_rank_killed() {
    let run = Simulation::new(2).kill(Rank(0), At::Step(0)).restart(Rank(0), NOW).run(0, greet);
    assert!(run.failure.is_none() && matches!(run.outcomes[0], Outcome::Killed), "{run:?}");
}

#[test]
fn a_rank_that_always_crashes_is_given_up() {
    let run = Simulation::new(1).restart(Rank(0), NOW).run::<()>(0, |_| Sim::crash());
    assert!(matches!(run.outcomes[0], Outcome::Killed) && run.disturbances.len() == 100);
}
