//! A fault at every step of a short run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use shmlink::platform::Note;
use shmlink::{Any, Cause, Endpoint, Error, Instant, Rank, Tag};
use shmlink_model::{At, Outcome, Resource, Run, Sim, Simulation};

use crate::support::{body, config, seeds};

const SENDER: Rank = Rank(0);
const RECEIVER: Rank = Rank(1);
/// In a slot, in a fragment, split, empty, and last a loan.
const LENS: [usize; 6] = [8, 60, 200, 0, 130, 100];
const HOUR: Duration = Duration::from_secs(3600);
const LINKS: [&str; 2] = ["", "add_procs_cutoff=0"];

fn tiny(ranks: u32, settings: &str) -> Simulation {
    let tiny = "fifo_size=2 max_frag_size=64 free_list_max=2 max_loan_memory=4k";
    Simulation::new(ranks).seeds(seeds(4)).config(config(&format!("{tiny} {settings}")))
}

/// What one end of a stream saw.
#[derive(Debug)]
struct Tally {
    messages: usize,
    /// What stopped it.
    error: Option<Error>,
}

/// Streams [`LENS`]. The receiver goes on until it gets an error.
fn stream(endpoint: &mut Endpoint<Sim>, on_sent: impl Fn()) -> Tally {
    let mut messages = 0;
    let mut step = |index: usize| {
        let tag = Tag(index as u32);
        if endpoint.rank() == RECEIVER {
            let message = endpoint.recv(SENDER, Any)?;
            assert_eq!((message.tag(), message.to_vec()), (tag, body(index, LENS[index])));
        } else if index == LENS.len() - 1 {
            let mut loan = endpoint.loan(LENS[index])?;
            loan.copy_from_slice(&body(index, LENS[index]));
            endpoint.send_loan(RECEIVER, tag, loan)?;
            on_sent();
        } else if index < LENS.len() {
            endpoint.send(RECEIVER, tag, &body(index, LENS[index]))?;
            on_sent();
        }
        messages += usize::from(index < LENS.len());
        Ok(())
    };
    let error = (0..=LENS.len()).try_for_each(&mut step).err();
    Tally { messages, error }
}

fn cause(error: Option<&Error>) -> Cause {
    match error {
        Some(&Error::PeerGone { cause, .. }) => cause,
        other => panic!("{other:?}, where the peer should be gone"),
    }
}

fn returned<T>(run: &Run<T>, rank: Rank) -> &T {
    run.outcomes[rank.0 as usize].returned().expect("the rank should have returned")
}

#[test]
fn a_killed_sender_leaves_every_message_that_it_sent_and_no_part_of_another() {
    for links in LINKS {
        let sent = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&sent);
        let mut prefixes = [false; LENS.len() + 1];
        let summary = tiny(2, links).kill(SENDER, At::EveryStep).check_with(
            move |mut endpoint| stream(&mut endpoint, || _ = counter.fetch_add(1, Relaxed)),
            |run| {
                let (sent, Tally { messages, error }) =
                    (sent.swap(0, Relaxed), returned(run, RECEIVER));
                assert!((sent..=sent + 1).contains(messages), "{sent} sent, {messages} received");
                match cause(error.as_ref()) {
                    Cause::Crashed => assert!(matches!(run.outcomes[0], Outcome::Killed)),
                    Cause::Exited => assert_eq!(sent, LENS.len()),
                    other => assert_eq!((other, *messages), (Cause::Absent, 0)),
                }
                prefixes[*messages] = true;
            },
        );
        assert!(prefixes.iter().all(|&occurred| occurred));
        assert!(summary.coverage.count(Note::MessageCutShort(SENDER)) > 0);
    }
}

#[test]
fn a_killed_receiver_gives_its_sender_all_its_memory_back() {
    for links in LINKS {
        let program = |mut endpoint: Endpoint<Sim>| {
            if endpoint.rank() == RECEIVER {
                // It leaves with the loan in hand.
                let messages = LENS.map(|_| endpoint.recv(SENDER, Any).unwrap());
                assert_eq!(*messages[2], body(2, LENS[2]));
                return;
            }
            let Tally { messages, error } = stream(&mut endpoint, || ());
            let gone = endpoint.recv(RECEIVER, Any).err();
            assert!(messages == LENS.len() || error == gone, "{error:?}, and then {gone:?}");
            cause(gone.as_ref());
            endpoint.loan(4096).expect("the only loan is back").fill(0);
            endpoint.sleep(Duration::from_millis(10)).unwrap();
            assert_eq!(endpoint.fragments_out(), Ok(0));
        };
        let summary = tiny(2, links).kill(RECEIVER, At::EveryStep).check_with(program, |run| {
            returned(run, SENDER);
        });
        assert!(summary.runs > 200, "only {} runs", summary.runs);
    }
}

#[test]
fn a_stalled_rank_only_delays_the_stream() {
    for rank in [SENDER, RECEIVER] {
        let stalled = tiny(2, "").seeds(seeds(2)).stall(rank, At::EveryStep, HOUR);
        stalled.check_with(
            |mut endpoint| stream(&mut endpoint, || ()),
            |run| {
                let Tally { messages, error } = returned(run, RECEIVER);
                assert_eq!((*messages, cause(error.as_ref())), (LENS.len(), Cause::Exited));
                assert_eq!(run.elapsed >= HOUR, !run.faults.is_empty());
            },
        );
    }
}

#[test]
fn a_rank_that_is_refused_a_resource_gets_an_error_that_names_it() {
    let resources = [Resource::Segment, Resource::Memory, Resource::Mapping, Resource::Link];
    for (resource, links) in resources.into_iter().flat_map(|r| LINKS.map(|links| (r, links))) {
        for rank in [SENDER, RECEIVER] {
            let simulation = tiny(2, links).faults_during_join(true);
            simulation.refuse(rank, resource, At::EveryStep).check_with(
                |mut endpoint| stream(&mut endpoint, || ()),
                |run| {
                    let error = match &run.outcomes[rank.0 as usize] {
                        Outcome::NotJoined(error) => Some(error),
                        _ => returned(run, rank).error.as_ref(),
                    };
                    let is_told = error.is_some_and(|e| e.to_string().contains("the limit is on"));
                    let arrived = run.outcomes[1].returned().map(|tally| tally.messages);
                    assert!(is_told || arrived == Some(LENS.len()), "{:?}", run.outcomes);
                },
            );
        }
    }
}

#[test]
fn no_rank_hangs_when_another_is_killed_while_it_joins() {
    for (links, victim) in LINKS.into_iter().flat_map(|links| [(links, Rank(0)), (links, Rank(2))])
    {
        let simulation = tiny(3, &format!("{links} join_timeout=1s")).faults_during_join(true);
        simulation.kill(victim, At::EveryStep).check_with(
            |mut endpoint| endpoint.barrier(),
            |run| {
                for outcome in &run.outcomes {
                    let (Outcome::NotJoined(error) | Outcome::Returned(Err(error))) = outcome
                    else {
                        continue;
                    };
                    assert!(!run.faults.is_empty(), "{error}");
                    let is_apt =
                        matches!(error, Error::PeerGone { .. } | Error::JoinTimeout { .. });
                    assert!(is_apt, "{error}");
                }
            },
        );
    }
}

#[test]
fn a_barrier_that_a_killed_rank_never_entered_fails_for_all_at_once() {
    for links in LINKS {
        let entered = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&entered);
        let program = move |mut endpoint: Endpoint<Sim>| {
            let mut enter = |_: &_| {
                counter.fetch_add(usize::from(endpoint.rank() == Rank(2)), Relaxed);
                endpoint.barrier().is_ok()
            };
            let passed = (0..3).take_while(&mut enter).count();
            assert!(
                endpoint.now() < Instant::default() + HOUR,
                "it waited for a survivor to leave"
            );
            endpoint.sleep(2 * HOUR).unwrap();
            passed
        };
        tiny(5, links).seeds(seeds(2)).kill(Rank(2), At::EveryStep).check_with(program, |run| {
            let entered = entered.swap(0, Relaxed);
            for &passed in run.outcomes.iter().filter_map(Outcome::returned) {
                assert!(passed <= entered, "{passed} barriers passed, and {entered} entered");
                assert!(passed == 3 || !run.faults.is_empty());
            }
        });
    }
}
