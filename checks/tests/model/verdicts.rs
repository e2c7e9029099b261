//! Wrong programs that a check must fail, right ones that it must pass, and what it then says.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use shmlink::{Any, Endpoint, Error, Instant, Rank, Tag};
use shmlink_model::{At, Failure, Outcome, Partition, Sim, Simulation, What};

use crate::support::message_of;

const SECOND: Duration = Duration::from_secs(1);
const NOW: RangeInclusive<Duration> = Duration::ZERO..=Duration::ZERO;

fn for_ever() -> Partition {
    Partition::between([Rank(0)], [Rank(1)]).starting(NOW).lasting(Duration::MAX..=Duration::MAX)
}

/// Rank 0 serves for ten seconds. Rank 1 connects, and calls it after `pause`.
fn call_by_name(pause: Duration) -> impl Fn(Endpoint<Sim>) -> Result<(), Error> + Copy {
    move |mut endpoint| {
        if Sim::rank() == Rank(0) {
            endpoint.listen("server")?;
            while endpoint.now() - Instant::default() < 10 * SECOND {
                if let Ok(call) = endpoint.recv_timeout(Any, Any, SECOND) {
                    endpoint.reply(&call, &b"yes"[..])?;
                }
            }
            return Ok(());
        }
        let server = endpoint.connect_timeout("server", SECOND)?;
        Sim::mark("connected");
        endpoint.sleep(pause)?;
        endpoint.call_timeout(server, Tag(1), b"there?", SECOND).map(drop)
    }
}

#[test]
fn a_partition_parts_processes_however_they_met() {
    let program = call_by_name(2 * SECOND);
    let pair = || Simulation::new(2).seeds(0..10);
    let restarted = || pair().kill(Rank(1), At::Step(0)).restart_alone(Rank(1), NOW);
    for simulation in [pair(), restarted()] {
        simulation.check(program);
        let one_way = |from, to| Partition::one_way([Rank(from)], [Rank(to)]).starting(NOW);
        let long = 5 * SECOND..=5 * SECOND;
        for (partition, connects) in [
            (for_ever(), false),
            (one_way(0, 1).lasting(long.clone()), false),
            (one_way(1, 0).lasting(long), false),
            (for_ever().starting(SECOND..=SECOND), true),
        ] {
            simulation.clone().partition(partition).check_with(program, |run| {
                assert_eq!(run.outcomes[1].returned(), Some(&Err(Error::Timeout)));
                let mark = What::Mark("connected".to_owned());
                assert_eq!(run.events.iter().any(|event| event.what == mark), connects);
            });
        }
    }
}

#[test]
fn a_partition_that_held_back_only_a_farewell_never_struck() {
    let program = |mut endpoint: Endpoint<Sim>| {
        let Rank(me) = endpoint.rank();
        endpoint.send(Rank(1 - me), Tag(0), b"")?;
        endpoint.recv(Any, Any)?;
        endpoint.sleep((2 + me) * SECOND)
    };
    let late = Simulation::new(2).seeds(0..5).partition(for_ever().starting(SECOND..=SECOND));
    let message = message_of(|| _ = late.check(program));
    assert!(message.contains("took effect in none of its 5 runs"), "{message}");
}

#[test]
fn a_send_on_a_thread_of_the_system_fails_the_run_even_if_its_panic_is_ignored() {
    let plain = |mut endpoint: Endpoint<Sim>| {
        endpoint.send(Rank(0), Tag(0), b"")?;
        let sender = std::thread::spawn(move || endpoint.send(Rank(0), Tag(0), b"lost"));
        sender.join().unwrap_or(Ok(()))
    };
    let shared = |endpoint: Endpoint<Sim>| {
        let shared = endpoint.share();
        let send = || shared.send(Rank(0), Tag(0), b"lost");
        std::thread::scope(|scope| scope.spawn(send).join().unwrap_or(Ok(())))
    };
    for program in [plain, shared] {
        let message = message_of(|| _ = Simulation::new(1).check(program));
        assert!(message.contains("on a thread that it does not run"), "{message}");
    }
}

#[test]
fn a_real_endpoint_cannot_be_made_inside_a_simulation() {
    let message = message_of(|| _ = Simulation::new(1).check(|_| Endpoint::standalone().map(drop)));
    assert!(message.contains("a real endpoint cannot be made inside a simulation"), "{message}");
    Endpoint::standalone().unwrap();
}

/// Rank 0 sends 16 numbers in the order of a `HashSet`, as tags or as bytes.
fn unordered(as_tags: bool) -> impl Fn(Endpoint<Sim>) -> Result<Vec<u8>, Error> + Copy {
    move |mut endpoint| {
        if endpoint.rank() == Rank(1) {
            return (0..16).map(|_| Ok(endpoint.recv(Any, Any)?[0])).collect();
        }
        for number in HashSet::<u8>::from_iter(0..16) {
            let (tag, byte) = if as_tags { (number.into(), 0) } else { (0, number) };
            endpoint.send(Rank(1), Tag(tag), &[byte])?;
        }
        Ok(Vec::new())
    }
}

#[test]
fn a_program_that_is_not_deterministic_is_told_where_and_gets_no_replay_command() {
    let pair = Simulation::new(2);
    let message = message_of(|| _ = pair.check(unordered(true)));
    assert!(message.contains("the program is not deterministic"), "{message}");
    let second = message.lines().find(|line| line.starts_with("In the second run")).unwrap();
    assert!(second.contains("rank 0 sends message"), "{message}");

    let is_sorted = |run: &shmlink_model::Run<Result<Vec<u8>, Error>>| {
        assert!(run.outcomes[1].returned().unwrap().as_ref().unwrap().is_sorted(), "unsorted");
    };
    let message = message_of(|| _ = pair.check_with(unordered(false), is_sorted));
    for words in ["seed 0 fails: unsorted", "not deterministic", "rank 0 writes other bytes"] {
        assert!(message.contains(words), "no {words:?} in {message}");
    }
    assert!(!message.contains("Replay"), "{message}");

    assert!(pair.try_check(unordered(false)).is_err());
    pair.check_determinism(false).check(unordered(true));
}

#[test]
fn a_long_loop_of_sleeps_or_time_outs_is_no_livelock() {
    const NAP: Duration = Duration::from_millis(10);
    let sleeps = |mut endpoint: Endpoint<Sim>| (0..60_000).try_for_each(|_| endpoint.sleep(NAP));
    let time_outs = |mut endpoint: Endpoint<Sim>| {
        endpoint.listen("nobody calls")?;
        (0..60_000).for_each(|_| assert!(endpoint.recv_timeout(Any, Any, NAP).is_err()));
        Ok(())
    };
    for program in [sleeps, time_outs] {
        let run = Simulation::new(1).run(0, program);
        assert_eq!((run.failure, run.outcomes[0].returned()), (None, Some(&Ok(()))));
    }
}

#[test]
fn an_endless_loop_of_time_outs_still_fails() {
    let run = Simulation::new(1)
        .max_idle_steps(5000)
        .run(0, |mut endpoint| while endpoint.sleep(SECOND).is_ok() {});
    let expected = "only time-outs have happened for max_idle_steps, which is 5000: \
                    rank 0 waits for time to pass";
    assert_eq!(run.failure.unwrap().to_string(), expected);
    assert!(run.elapsed > 50 * SECOND, "the default would not allow for 100,000 sleeps");
}

/// Rank 0 serves for ever, and wakes after each `pause`. It cannot bear the last word of a client.
fn service(
    pause: Duration,
    last_word: &'static [u8],
) -> impl Fn(Endpoint<Sim>) -> Result<(), Error> {
    move |mut endpoint| {
        if Sim::rank() != Rank(0) {
            let server = endpoint.connect("server")?;
            assert_eq!(&*endpoint.call(server, Tag(0), b"word")?, b"WORD");
            return endpoint.send(server, Tag(1), last_word);
        }
        endpoint.listen("server")?;
        loop {
            match endpoint.recv_timeout(Any, Any, pause) {
                Ok(call) if call.tag() == Tag(0) => {
                    endpoint.reply(&call, &call.to_ascii_uppercase())?
                }
                Ok(message) => assert_eq!(&*message, b"bye", "a rude client"),
                Err(_) => {}
            }
        }
    }
}

#[test]
fn a_daemon_is_stopped_once_it_has_taken_in_what_its_clients_left() {
    let plain = Simulation::new(3).standalone().seeds(0..8).shrink(false);
    let deadlock = plain.try_check(service(Duration::MAX, b"bye")).unwrap_err();
    assert_eq!(deadlock.failure.unwrap().to_string(), "deadlock: rank 0 waits for a message");
    let daemon = plain.daemon(Rank(0));
    for pause in [Duration::MAX, SECOND / 10, Duration::ZERO] {
        for simulation in [daemon.clone(), daemon.clone().delay(3 * SECOND..=3 * SECOND)] {
            simulation.check_with(service(pause, b"bye"), |run| {
                assert!(matches!(
                    run.outcomes[..],
                    [Outcome::Stopped, Outcome::Returned(Ok(())), Outcome::Returned(Ok(()))]
                ));
            });
            let mut runs = simulation.runs(service(pause, b"bah"));
            assert!(runs.all(|run| matches!(run.failure, Some(Failure::Panic { .. }))));
        }
    }
    let stuck = daemon.try_check(|mut endpoint| {
        endpoint.listen(&Sim::rank().to_string())?;
        endpoint.recv(Any, Any)
    });
    assert_eq!(stuck.unwrap_err().failure.unwrap().kind(), "deadlock");
    for (daemon, reason) in [(0, "daemons only"), (1, "a daemon for rank 1, in a job of 1")] {
        let report = Simulation::new(1).daemon(Rank(daemon)).try_check(|_| Ok::<_, Error>(()));
        assert!(report.unwrap_err().to_string().contains(reason));
    }
}

/// Each rank waits in a task, for what the other never sends.
fn tasks_that_wait(endpoint: Endpoint<Sim>) -> Result<(), Error> {
    let (Rank(me), endpoint) = (endpoint.rank(), endpoint.into_async()?);
    Sim::block_on(async {
        let peer = Rank(1 - me);
        assert!(endpoint.timeout(SECOND, endpoint.recv(peer, Tag(99))).await.is_err());
        tokio::try_join!(endpoint.recv(peer, Tag(me)), endpoint.recv(peer, Tag(7))).map(drop)
    })
}

#[test]
fn a_deadlock_of_tasks_or_threads_names_each_source_and_tag() {
    for run in Simulation::new(2).seeds(0..20).runs(tasks_that_wait) {
        let failure = run.failure.unwrap().to_string();
        let mut waits = Vec::from_iter(failure["deadlock: ".len()..].split("; "));
        waits.sort();
        let expected = [(0, 0), (0, 7), (1, 1), (1, 7)].map(|(rank, tag)| {
            format!("rank {rank} waits for a message from rank {} with tag {tag}", 1 - rank)
        });
        assert_eq!(waits, expected);
    }
    let threads = |endpoint: Endpoint<Sim>| {
        let shared = endpoint.share();
        let _other = shared.spawn_thread(|shared| shared.recv(Rank(0), Tag(1)))?;
        shared.recv(Rank(0), Tag(2))
    };
    for run in Simulation::new(1).seeds(0..20).runs(threads) {
        let failure = run.failure.unwrap().to_string();
        assert!(failure.contains("with tag 1") && failure.contains("with tag 2"), "{failure}");
    }
}

#[tokio::test]
async fn the_runtime_around_a_check_has_no_effect_on_it() {
    Simulation::new(2).seeds(0..100).check(|endpoint| {
        let (peer, endpoint) = (Rank(1 - endpoint.rank().0), endpoint.into_async()?);
        Sim::block_on(endpoint.spawn(async move |endpoint| {
            endpoint.send(peer, Tag(0), b"hello").await?;
            endpoint.recv(peer, Tag(0)).await.map(drop)
        }))
    });
}

#[test]
fn a_report_and_its_picture_name_processes_that_met_by_name() {
    let program = |mut endpoint: Endpoint<Sim>| {
        let peer = if endpoint.rank() == Rank(0) {
            endpoint.listen("server")?;
            endpoint.recv(Any, Any)?.source()
        } else {
            let server = endpoint.connect("server")?;
            endpoint.send(server, Tag(0), b"hello").map(|()| server)?
        };
        assert_eq!(peer, Rank(2));
        endpoint.recv(peer, Tag(5)).map(drop)
    };
    let message = message_of(|| _ = Simulation::new(2).check(program));
    let deadlock = "deadlock: rank 0 waits for a message from rank 1 with tag 5; \
                    rank 1 waits for a message from rank 0 with tag 5";
    assert!(message.contains(deadlock) && !message.contains("rank 2"), "{message}");
    let path = message.lines().find_map(|line| line.strip_prefix("A picture of them: ")).unwrap();
    assert_eq!(std::fs::read_to_string(path).unwrap().matches("marker-end").count(), 1);
}
