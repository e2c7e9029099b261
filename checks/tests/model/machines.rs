//! Jobs across machines: the shipped network protocol, and all above it, on a model of the network.

use std::sync::mpsc;
use std::time::Duration;

use shmlink::{Any, Cause, Collective, Endpoint, Error, Heap, Instant, Rank, Tag, op};
use shmlink_model::{At, Outcome, Partition, Resource, Run, Sim, Simulation};

use crate::support::{body, config, seeds};

const TAG: Tag = Tag(0);
const SECOND: Duration = Duration::from_secs(1);
/// The default of `network_timeout`.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The last takes three frames.
const SIZES: [usize; 4] = [0, 100, 5000, 300 << 10];

fn pair() -> Simulation {
    Simulation::new(2).machines(2)
}

fn other(end: &Endpoint<Sim>) -> Rank {
    Rank(1 - end.rank().0)
}

fn cause_of(error: &Error) -> Cause {
    match error {
        Error::PeerGone { cause, .. } => *cause,
        other => panic!("{other}"),
    }
}

fn returned<T>(run: &Run<T>, rank: usize) -> &T {
    run.outcomes[rank].returned().unwrap()
}

/// Both ends of each pair call at once, and there is less credit than they send.
#[test]
fn one_receive_takes_the_messages_of_near_and_far_ranks_in_order() {
    let simulation = Simulation::new(4).machines(2).config(config("max_unmatched=64KiB"));
    simulation.seeds(seeds(20)).check(|mut end| {
        assert_eq!(end.job().local_ranks(), [0, 1].map(|low| Rank(end.rank().0 & 2 | low)));
        let (own, mut sends, mut next) = (end.rank(), Vec::new(), [0; 4]);
        for (index, len) in SIZES.into_iter().enumerate() {
            for peer in (0..4).map(Rank).filter(|&peer| peer != own) {
                sends.push(end.isend(peer, TAG, body(index, len))?);
            }
        }
        for _ in 0..sends.len() {
            let message = end.recv(Any, TAG)?;
            let index = &mut next[message.source().0 as usize];
            assert!(*message == body(*index, SIZES[*index]));
            *index += 1;
        }
        end.wait_all(&mut sends)?;
        end.finalize()
    });
}

#[test]
fn a_stream_longer_than_the_window_completes_in_order() {
    const COUNT: usize = 3 * shmlink::route::network::WINDOW as usize;
    pair().seeds(seeds(5)).check(|mut end| {
        let (sender, completions) = mpsc::channel();
        for index in 0..COUNT {
            if end.rank() == Rank(1) {
                assert_eq!(*end.recv(Rank(0), TAG)?, body(index, 4));
                continue;
            }
            let sender = sender.clone();
            end.start_send(Rank(1), TAG, body(index, 4), move |done| {
                sender.send(done.map(|()| index)).unwrap();
            })?;
        }
        let count = if end.rank() == Rank(0) { COUNT } else { 0 };
        end.finalize()?;
        assert!(completions.try_iter().eq((0..count).map(Ok)));
        Ok::<_, Error>(())
    });
}

#[test]
fn what_was_sent_before_a_drop_arrives_before_the_farewell() {
    pair().seeds(seeds(100)).check(|mut end| {
        for index in 0..5 {
            match end.rank() {
                Rank(0) => end.send(Rank(1), TAG, &body(index, 8)[..])?,
                _ => assert_eq!(*end.recv(Rank(0), TAG)?, body(index, 8)),
            }
        }
        if end.rank() == Rank(1) {
            assert_eq!(cause_of(&end.recv(Rank(0), TAG).unwrap_err()), Cause::Exited);
        }
        Ok::<_, Error>(())
    });
}

/// Gives how many messages rank 1 has received of the 3 that rank 0 sent before it was killed.
fn received_from_the_killed(flushes: bool) -> Vec<usize> {
    let program = move |mut end: Endpoint<Sim>| {
        if end.rank() == Rank(0) {
            (0..3).for_each(|index| end.send(Rank(1), TAG, &body(index, 8)[..]).unwrap());
            if flushes {
                end.flush().unwrap();
            }
            Sim::crash();
        }
        let received = std::iter::from_fn(|| end.recv(Rank(0), TAG).ok()).enumerate();
        received.inspect(|(index, message)| assert_eq!(**message, body(*index, 8))).count()
    };
    let mut counts = Vec::new();
    pair().seeds(seeds(60)).check_with(program, |run| counts.push(*returned(run, 1)));
    counts
}

#[test]
fn only_a_flush_makes_messages_outlive_their_sender() {
    assert!(received_from_the_killed(true).iter().all(|&count| count == 3));
    assert!(received_from_the_killed(false).iter().any(|&count| count < 3));
}

/// Messages go back and forth, and each end gives what stopped it.
fn converse(mut end: Endpoint<Sim>) -> Result<(), Error> {
    let other = other(&end);
    for index in 0..3 {
        end.send(other, TAG, &body(index, 100)[..])?;
        assert_eq!(*end.recv(other, TAG)?, body(index, 100));
    }
    end.finalize()
}

#[test]
fn a_kill_at_any_step_is_noticed_at_once() {
    let mut causes = Vec::new();
    pair().kill(Rank(1), At::EveryStep).seeds(seeds(2)).check_with(converse, |run| {
        assert!(run.elapsed < SECOND);
        causes.extend(returned(run, 0).as_ref().err().map(cause_of));
    });
    assert!(causes.contains(&Cause::Absent) && causes.contains(&Cause::Crashed));
    assert!(causes.iter().all(|cause| matches!(cause, Cause::Absent | Cause::Crashed)));
}

#[test]
fn a_connection_that_is_lost_at_any_step_leaves_nobody_waiting() {
    let mut causes = Vec::new();
    let simulation = pair().refuse(Rank(1), Resource::Network, At::EveryStep).seeds(seeds(2));
    simulation.check_with(converse, |run| {
        causes.extend(returned(run, 1).as_ref().err().map(cause_of));
    });
    assert!(causes.contains(&Cause::Unreachable));
}

#[test]
fn a_rank_that_is_stopped_at_any_step_is_not_given_up_on() {
    pair().stall(Rank(1), At::EveryStep, 100 * TIMEOUT).seeds(seeds(1)).check(converse);
}

fn parted_for(length: Duration) -> Simulation {
    let partition = Partition::between([Rank(0)], [Rank(1)]).starting(SECOND..=SECOND);
    pair().partition(partition.lasting(length..=length)).seeds(seeds(20))
}

/// Sends once the partition has begun, and gives the outcome of the flush and its time.
fn flush_when_parted(mut end: Endpoint<Sim>) -> Result<(Result<(), Error>, Duration), Error> {
    end.barrier()?;
    end.sleep(2 * SECOND)?;
    end.send(other(&end), TAG, b"across")?;
    let (flushed, time) = (end.flush(), Sim::now() - Instant::default());
    assert_eq!(end.recv(other(&end), TAG).is_ok(), flushed.is_ok());
    Ok((flushed, time))
}

#[test]
fn a_partition_ends_links_only_if_it_outlasts_the_time_out() {
    for (length, cause) in [(TIMEOUT - SECOND, None), (Duration::MAX, Some(Cause::Unreachable))] {
        parted_for(length).check_with(flush_when_parted, |run| {
            for (flushed, time) in [0, 1].map(|rank| returned(run, rank).as_ref().unwrap()) {
                assert_eq!(flushed.as_ref().err().map(cause_of), cause);
                let ends_at = SECOND + length.min(TIMEOUT);
                assert!((ends_at..ends_at + SECOND).contains(time), "{time:?}");
            }
        });
    }
}

#[test]
fn a_disconnect_is_heard_after_the_messages_before_it() {
    pair().seeds(seeds(40)).check(|mut end| {
        if end.rank() == Rank(0) {
            end.send(Rank(1), TAG, b"last")?;
            end.disconnect(Rank(1))?;
            return end.sleep(SECOND);
        }
        assert_eq!(&*end.recv(Rank(0), TAG)?, b"last");
        assert_eq!(cause_of(&end.recv(Rank(0), TAG).unwrap_err()), Cause::Disconnected);
        Ok(())
    });
}

#[test]
fn atomics_count_the_same_from_near_and_far() {
    Simulation::new(5).machines(2).seeds(seeds(10)).check(|mut end| {
        let heap = Heap::new(&end.world());
        let counter = heap.atomics::<u32, _>(&mut end, 1)?;
        (0..4).try_for_each(|_| counter.fetch_add(&mut end, Rank(0), 0, 1).map(drop))?;
        heap.barrier(&mut end)?;
        assert_eq!(counter.load(&mut end, Rank(0), 0)?, 20);
        counter.free(&mut end)?;
        end.finalize()
    });
}

#[test]
fn a_ring_of_1024_ranks_on_64_machines_makes_only_the_links_that_it_uses() {
    let run = Simulation::new(1024).machines(64).run(0, |mut end| {
        let Rank(rank) = end.rank();
        end.send(Rank((rank + 1) % 1024), TAG, &rank.to_le_bytes())?;
        let before = (rank + 1023) % 1024;
        assert_eq!(*end.recv(Rank(before), TAG)?, before.to_le_bytes());
        end.finalize()
    });
    assert!(run.failure.is_none(), "{:?}", run.failure);
    assert!(run.outcomes.iter().all(|outcome| matches!(outcome, Outcome::Returned(Ok(())))));
    assert_eq!(count(&run, "network-link-up"), 2 * 64);
}

/// The bits of the results of every kind of call, with sums that depend on their bracketing.
fn every_call(mut end: Endpoint<Sim>) -> Result<Vec<Vec<u32>>, Error> {
    let (Rank(rank), size) = (end.rank(), end.size() as usize);
    let values = |len| Vec::from_iter((1..=len as u32).map(|at| 1.0 / (at + 7 * rank) as f32));
    let mut results = Vec::new();
    let mut keep =
        |values: &[f32]| results.push(values.iter().map(|value| value.to_bits()).collect());
    for len in [3, 5000] {
        let (own, mut one, mut all) = (values(len), vec![0.0; len], vec![0.0; len * size]);
        end.run(Collective::all_reduce(&own, &mut one, op::Sum))?;
        keep(&one);
        end.run(Collective::scan(&own, &mut one, op::Sum))?;
        keep(&one);
        end.run(Collective::reduce_scatter(&values(len * size), &mut one, op::Sum))?;
        keep(&one);
        end.run(Collective::all_gather(&own, &mut all))?;
        keep(&all);
        end.run(Collective::all_to_all(&values(len * size), &mut all))?;
        keep(&all);
        for root in (0..size as u32).map(Rank).filter(|root| len == 3 || root.0 == 3) {
            end.run(Collective::reduce(root, &own, &mut one, op::Sum))?;
            keep(&one);
            end.run(Collective::gather(root, &own, &mut all))?;
            keep(&all);
            end.run(Collective::scatter(root, &values(len * size), &mut one))?;
            keep(&one);
            end.run(Collective::broadcast(root, &mut one))?;
            keep(&one);
        }
    }
    end.finalize().map(|()| results)
}

#[test]
fn collective_calls_give_the_bits_that_they_give_on_one_machine() {
    for (ranks, machines) in [(4, 2), (5, 2), (7, 2), (11, 3), (12, 2), (15, 2), (10, 5), (14, 7)] {
        let [near, far] = [1, machines].map(|machines| {
            let run = Simulation::new(ranks).machines(machines).run(0, every_call);
            Vec::from_iter((0..ranks as usize).map(|rank| returned(&run, rank).clone().unwrap()))
        });
        assert!(near == far, "{ranks} ranks on {machines} machines");
    }
}

#[test]
fn of_1024_ranks_on_64_machines_only_the_leaders_use_the_network_for_short_calls() {
    let run = Simulation::new(1024).machines(64).run(0, |mut end| {
        let mut values = [end.rank().0];
        end.run(Collective::all_reduce_in_place(&mut values, op::Sum))?;
        assert_eq!(values, [1023 * 512]);
        values = [end.rank().0];
        end.run(Collective::broadcast(Rank(1001), &mut values))?;
        assert_eq!(values, [1001]);
        end.finalize()
    });
    assert!(run.outcomes.iter().all(|outcome| matches!(outcome, Outcome::Returned(Ok(())))));
    // Eight leaders each have seven children and seven peers, and each link has two ends.
    assert_eq!(count(&run, "network-link-up"), 8 * (2 * 7 + 7));
}

#[test]
fn members_on_several_machines_that_disagree_or_die_leave_nobody_waiting() {
    for odd_one in 0..7 {
        Simulation::new(7).machines(2).seeds(seeds(2)).check(move |mut end| {
            let outcome = match end.rank().0 == odd_one {
                true => end.run(Collective::scan(&[1], &mut [0], op::Sum)),
                false => end.run(Collective::all_reduce(&[1], &mut [0], op::Sum)),
            };
            let outcome = outcome.and_then(|()| end.run(Collective::barrier()));
            assert!(outcome.unwrap_err().to_string().contains("different collective calls"));
            end.barrier()
        });
        let simulation = Simulation::new(7).machines(2).kill(Rank(odd_one), At::Random);
        simulation.seeds(seeds(10)).check(|mut end| {
            for mut sum in [[0]; 3] {
                match end.run(Collective::all_reduce(&[1], &mut sum, op::Sum)) {
                    Ok(()) => assert_eq!(sum, [7]),
                    Err(error) => _ = cause_of(&error),
                }
            }
            // A survivor that left would end the waits of the others by that alone.
            end.world().agree(&mut end, 1).map(drop)
        });
    }
}

fn count<T>(run: &Run<T>, path: &str) -> u64 {
    run.coverage.iter().find(|(name, _)| name == path).map_or(0, |(_, count)| count)
}
