//! Large messages that go from buffer to buffer, with a fault at every step.
//!
//! The simulator also fails any run in which a rank writes to a buffer that is no longer exposed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use shmlink::platform::Note;
use shmlink::{Any, Endpoint, Error, Rank, Tag};
use shmlink_model::{At, Outcome, Resource, Sim, Simulation, Summary};

use crate::support::{body, config, seeds};

const SENDER: Rank = Rank(0);
const RECEIVER: Rank = Rank(1);
const MESSAGES: usize = 3;
const LEN: usize = 9000;
const HOUR: Duration = Duration::from_secs(3600);

/// The sender spins for long enough to hear an invitation.
fn pair() -> Simulation {
    let settings = "single_copy_min=1k max_frag_size=4k spin_time=2ms single_copy_wait=2ms";
    Simulation::new(2).seeds(seeds(6)).config(config(settings))
}

/// Gives the number of messages that went, or came, before the first error.
fn stream(mut endpoint: Endpoint<Sim>, on_sent: impl Fn()) -> (usize, Option<Error>) {
    for index in 0..MESSAGES {
        let outcome = match endpoint.rank() {
            SENDER => endpoint.send(RECEIVER, Tag(0), &body(index, LEN)).map(|()| on_sent()),
            _ => receive(&mut endpoint, index),
        };
        if outcome.is_err() {
            return (index, outcome.err());
        }
    }
    (MESSAGES, None)
}

/// Both ends copy the first and the last. The receiver alone copies the second.
fn receive(endpoint: &mut Endpoint<Sim>, index: usize) -> Result<(), Error> {
    let mut buffer = vec![0; LEN];
    let source = Some(SENDER).filter(|_| index != 1);
    assert_eq!(endpoint.recv_into(source, Any, &mut buffer)?.len(), LEN);
    assert!(buffer == body(index, LEN), "message {index} is not what was sent");
    Ok(())
}

fn all_arrive(simulation: Simulation) -> Summary {
    let whole = |endpoint| stream(endpoint, || ()).1.map_or(Ok(()), Err);
    copied_once(simulation.check(whole))
}

fn copied_once(summary: Summary) -> Summary {
    assert!(summary.coverage.count(Note::SingleCopy(SENDER)) > 0, "all went in fragments");
    summary
}

#[test]
fn a_sender_killed_in_mid_copy_leaves_whole_messages_only() {
    kill_the_sender(pair());
}

fn kill_the_sender(pair: Simulation) {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&sent);
    copied_once(pair.kill(SENDER, At::EveryStep).check_with(
        move |endpoint| stream(endpoint, || _ = counter.fetch_add(1, Relaxed)),
        |run| {
            let sent = sent.swap(0, Relaxed);
            let (received, error) = run.outcomes[1].returned().unwrap();
            assert!((sent..=sent + 1).contains(received), "{sent} sent, {received} received");
            assert!(matches!(error, None | Some(Error::PeerGone { .. })), "{error:?}");
        },
    ));
}

#[test]
fn a_receiver_killed_in_mid_copy_lets_its_sender_go() {
    kill_the_receiver(pair());
}

fn kill_the_receiver(pair: Simulation) {
    copied_once(pair.kill(RECEIVER, At::EveryStep).check_with(
        |endpoint| stream(endpoint, || ()),
        |run| match run.outcomes[0].returned().unwrap() {
            (_, Some(Error::PeerGone { .. })) => {
                assert!(matches!(run.outcomes[1], Outcome::Killed))
            }
            outcome => assert_eq!(outcome, &(MESSAGES, None)),
        },
    ));
}

#[test]
fn a_rank_stalled_in_mid_copy_only_delays_the_messages() {
    for rank in [SENDER, RECEIVER] {
        all_arrive(pair().stall(rank, At::EveryStep, HOUR));
    }
}

/// The sender soon loses patience, by the clock or because it would sleep. So a recall crosses the claim.
fn impatient_pairs() -> [Simulation; 2] {
    ["single_copy_wait=2us", "spin_time=3us"]
        .map(|haste| pair().config(config(&format!("single_copy_min=1k max_frag_size=4k {haste}"))))
}

#[test]
fn a_stall_at_any_step_of_a_pull_or_a_recall_only_decides_which_way_the_message_goes() {
    for (pair, rank) in impatient_pairs().iter().flat_map(|it| [(it, SENDER), (it, RECEIVER)]) {
        let summary = all_arrive(pair.clone().stall(rank, At::EveryStep, HOUR));
        assert!(summary.coverage.count(Note::MatchingLate(SENDER)) > 0, "none was recalled");
    }
}

#[test]
fn a_kill_at_any_step_of_a_pull_or_a_recall_leaves_whole_messages_only() {
    for pair in impatient_pairs() {
        kill_the_sender(pair.clone());
        kill_the_receiver(pair);
    }
}

#[test]
fn a_copy_that_is_refused_falls_back_on_fragments() {
    for rank in [SENDER, RECEIVER] {
        let summary = all_arrive(pair().refuse(rank, Resource::Copy, At::EveryStep));
        assert!(summary.coverage.count(Note::SingleCopyFailed(rank)) > 0);
    }
}

/// It could not give up in the middle of a pull, so it goes in parts.
#[test]
fn a_send_with_a_time_out_is_never_pulled_and_delivers_all_or_nothing() {
    let program = |mut endpoint: Endpoint<Sim>| {
        if endpoint.rank() == RECEIVER {
            receive(&mut endpoint, 0)?;
            return Ok(endpoint.counters(SENDER)?.single_copies_received > 0);
        }
        let first = endpoint.send_timeout(RECEIVER, Tag(0), &body(0, LEN), HOUR / 2);
        if first == Err(Error::Timeout) {
            return endpoint.send(RECEIVER, Tag(0), &body(0, LEN)).map(|()| true);
        }
        first.map(|()| false)
    };
    let mut time_outs = 0;
    let narrow = pair().config(config("single_copy_min=1k max_frag_size=4k free_list_max=1"));
    narrow.stall(RECEIVER, At::EveryStep, HOUR).check_with(program, |run| {
        let [has_timed_out, was_pulled] =
            [0, 1].map(|rank| run.outcomes[rank].returned().unwrap().clone().unwrap());
        assert!(has_timed_out || !was_pulled);
        time_outs += u32::from(has_timed_out);
    });
    assert!(time_outs > 0);
}

/// The receiver has sends of its own queued. The last needs memory, for want of which its link ends.
#[test]
fn a_buffer_stays_exposed_while_its_sender_may_write_even_if_the_link_fails() {
    let settings = config(
        "single_copy_min=1k max_frag_size=4k spin_time=2ms single_copy_wait=2ms fifo_size=2",
    );
    let simulation = pair().seeds(seeds(30)).config(settings);
    for ahead in 1..10 {
        let program = move |mut endpoint: Endpoint<Sim>| {
            if endpoint.rank() == RECEIVER {
                for len in std::iter::repeat_n(8, ahead).chain([500]) {
                    _ = endpoint.start_send(SENDER, Tag(0), body(0, len), |_| ());
                }
            }
            stream(endpoint, || ())
        };
        let mut failed_links = 0;
        let refused = simulation.clone().refuse(RECEIVER, Resource::Memory, At::Step(0));
        refused.check_with(program, |run| failed_links += run.faults.len());
        assert!(failed_links > 0);
    }
}

#[test]
fn a_large_send_with_room_waits_for_no_absent_receiver() {
    let program = |mut endpoint: Endpoint<Sim>| {
        if endpoint.rank() == RECEIVER {
            return (0..2).try_for_each(|_| endpoint.recv(SENDER, Tag(0)).map(drop));
        }
        let start = endpoint.now();
        endpoint.send_timeout(RECEIVER, Tag(0), &[1; 2000], Duration::ZERO)?;
        endpoint.send(RECEIVER, Tag(0), &[2; 2000])?;
        assert!(endpoint.now() - start < Duration::from_millis(500));
        Ok(())
    };
    let simulation = Simulation::new(2).config(config("single_copy_min=1k spin_time=1s"));
    simulation.seeds(0..10).stall(RECEIVER, At::Step(0), Duration::from_secs(1)).check(program);
}

#[test]
fn a_sender_that_stalls_in_mid_message_holds_up_no_other_at_a_busy_receiver() {
    const PAUSE: Duration = Duration::from_millis(200);
    let program = |mut endpoint: Endpoint<Sim>| match endpoint.rank() {
        SENDER => endpoint.send(RECEIVER, Tag(0), &[1; 1000]).or(Ok(())),
        RECEIVER => {
            let (start, mut buffer) = (endpoint.now(), [0; 1000]);
            endpoint.recv_into(Any, Tag(0), &mut buffer)?;
            assert!(endpoint.now() - start < PAUSE / 2);
            Ok(())
        }
        _ => {
            endpoint.sleep(Duration::from_micros(100))?;
            endpoint.send(RECEIVER, Tag(0), &[2]).or(Ok::<_, Error>(()))
        }
    };
    // Like one that is kept busy, this receiver never gets to sleep.
    let simulation = Simulation::new(3).config(config("max_frag_size=256 spin_time=1s"));
    simulation.seeds(0..1).stall(SENDER, At::EveryStep, PAUSE).check(program);
}
