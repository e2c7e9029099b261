//! Whole endpoints, which sleep as soon as they have to wait. A lost wake-up is a deadlock.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use shmlink::platform::{Instant, Threads};
use shmlink::{Any, Cause, Endpoint, Error, Rank, Tag};

use super::{Bounds, Checked, Explored, laps};
use crate::support::{body, config};

pub(super) const SENDER: Rank = Rank(0);
pub(super) const RECEIVER: Rank = Rank(1);
pub(super) const TAG: Tag = Tag(0);
pub(super) const SMALL: usize = 8;
const FRAGMENT: usize = 60;
/// Two fragments.
const SPLIT: usize = 100;
const LAZY_LINKS: &str = "add_procs_cutoff=0";

pub fn a_sleeping_receiver_is_woken<P: Checked>(bounds: Bounds) -> Explored {
    stream::<P>(bounds, "", &[SMALL; 2])
}

pub fn a_sleeping_receiver_is_woken_with_full_fences<P: Checked>(bounds: Bounds) -> Explored {
    stream::<P>(Bounds { has_heavy_fences: false, ..bounds }, "", &[SMALL; 2])
}

pub fn a_sender_that_sleeps_for_room_is_woken<P: Checked>(bounds: Bounds) -> Explored {
    stream::<P>(bounds, "fifo_size=1", &[SMALL; 2])
}

pub fn a_sender_that_sleeps_for_a_fragment_is_woken<P: Checked>(bounds: Bounds) -> Explored {
    stream::<P>(bounds, "free_list_max=1", &[FRAGMENT; 2])
}

/// Three messages use up the credit.
pub fn a_sender_that_sleeps_for_credit_is_woken<P: Checked>(bounds: Bounds) -> Explored {
    stream::<P>(bounds, "max_unmatched=1k", &[SMALL; 4])
}

pub fn small_and_split_messages_keep_their_order<P: Checked>(bounds: Bounds) -> Explored {
    stream::<P>(bounds, "free_list_max=1", &[SMALL, SPLIT, SMALL])
}

fn stream<P: Checked>(bounds: Bounds, settings: &str, lens: &'static [usize]) -> Explored {
    explore::<P>(bounds, 2, settings, move |mut end| {
        for (index, len) in laps::<P>(lens) {
            match end.rank() {
                SENDER => end.send(RECEIVER, TAG, &body(index, len)).unwrap(),
                _ => assert_eq!(*end.recv(SENDER, TAG).unwrap(), body(index, len)),
            }
        }
        P::abandon(end);
    })
}

/// The receiver asks for the second message first, and the first is beyond its cap.
pub fn a_sender_that_sleeps_for_a_clear_to_send_is_woken<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 2, "max_unmatched=1k max_frag_size=1k", |mut end| {
        if end.rank() == SENDER {
            let mut large = end.isend(RECEIVER, TAG, body(0, 800)).unwrap();
            end.send(RECEIVER, Tag(1), &[]).and_then(|()| end.wait(&mut large)).unwrap();
        } else {
            end.recv(SENDER, Tag(1)).unwrap();
            assert_eq!(*end.recv(SENDER, TAG).unwrap(), body(0, 800));
        }
        P::abandon(end);
    })
}

pub fn a_synchronous_sender_is_woken_by_its_match<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 2, "", |mut end| {
        if end.rank() == SENDER {
            return end.ssend(RECEIVER, TAG, &body(0, SMALL)).unwrap();
        }
        assert_eq!(*end.recv(SENDER, TAG).unwrap(), body(0, SMALL));
        assert_eq!(cause(end.recv(SENDER, TAG)), Cause::Exited);
    })
}

pub fn a_batch_keeps_its_place_among_other_messages<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 2, "", |mut end| {
        if end.rank() == SENDER {
            end.send_batch(RECEIVER, TAG, &[[1], [2]]).unwrap();
            end.send(RECEIVER, TAG, &[3]).unwrap();
        } else {
            let (mut buffer, mut filled) = ([0; 3], 0);
            while filled < buffer.len() {
                filled +=
                    end.recv_batch(SENDER, TAG, &mut buffer[filled..], &mut Vec::new()).unwrap();
            }
            assert_eq!(buffer, [1, 2, 3]);
        }
        P::abandon(end);
    })
}

pub fn both_ends_share_a_single_copy_or_fall_back<P: Checked>(bounds: Bounds) -> Explored {
    single_copy::<P>(bounds, Some(SENDER))
}

/// A receive from any source may have to end early, so it lets nobody write to its buffer.
pub fn a_receiver_makes_a_single_copy_alone_or_falls_back<P: Checked>(bounds: Bounds) -> Explored {
    single_copy::<P>(bounds, None)
}

/// The sender falls back on fragments unless the invitation is there when it looks.
fn single_copy<P: Checked>(bounds: Bounds, source: Option<Rank>) -> Explored {
    let ways = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = Arc::clone(&ways);
    let executions = explore::<P>(bounds, 2, "single_copy_min=49", move |mut end| {
        if end.rank() == SENDER {
            end.send(RECEIVER, TAG, &body(0, FRAGMENT)).unwrap();
        } else {
            let mut buffer = [0; FRAGMENT];
            end.recv_into(source, TAG, &mut buffer).unwrap();
            assert_eq!(buffer[..], body(0, FRAGMENT));
            let copies = end.counters(SENDER).unwrap().single_copies_received;
            seen.lock().unwrap().insert(copies);
        }
        P::abandon(end);
    })?;
    assert_eq!(*ways.lock().unwrap(), [0, 1].into(), "one way was never taken");
    Ok(executions)
}

/// There is memory for one loan.
pub fn a_loan_dropped_on_another_thread_wakes_its_sender<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 2, "max_loan_memory=4k", |mut end| {
        if end.rank() == SENDER {
            lend(&mut end, 0);
            end.loan(SMALL).unwrap().fill(0);
        } else {
            let message = end.recv(SENDER, TAG).unwrap();
            let read = move || assert_eq!(*message, body(0, SMALL));
            P::Threads::join(P::Threads::spawn("reader", read).unwrap());
        }
        P::abandon(end);
    })
}

pub fn a_loan_is_not_reused_while_a_disconnected_peer_reads_it<P: Checked>(
    bounds: Bounds,
) -> Explored {
    explore::<P>(bounds, 2, "max_loan_memory=4k", |mut end| {
        if end.rank() == SENDER {
            lend(&mut end, 0);
            end.disconnect(RECEIVER).unwrap();
            end.loan(SMALL).unwrap().fill(0);
        } else {
            let message = end.recv(SENDER, TAG).unwrap();
            assert_eq!(cause(end.recv(SENDER, TAG)), Cause::Disconnected);
            assert_eq!(*message, body(0, SMALL));
        }
        P::abandon(end);
    })
}

fn lend<P: Checked>(end: &mut Endpoint<P>, index: usize) {
    let mut loan = end.loan(SMALL).unwrap();
    loan.copy_from_slice(&body(index, SMALL));
    end.send_loan(RECEIVER, TAG, loan).unwrap();
}

pub fn several_senders_reach_one_receiver<P: Checked>(bounds: Bounds) -> Explored {
    let nth = |Rank(source), lap| body(source as usize * P::LAPS + lap, SMALL);
    explore::<P>(bounds, 1 + P::CROWD, "", move |mut end| {
        if let me @ Rank(1..) = end.rank() {
            (0..P::LAPS).for_each(|lap| end.send(Rank(0), TAG, &nth(me, lap)).unwrap());
        } else {
            let mut counts = vec![0; P::CROWD as usize];
            while counts.iter().any(|&count| count < P::LAPS) {
                let message = end.recv(Any, Any).unwrap();
                let count = &mut counts[message.source().0 as usize - 1];
                assert_eq!(*message, nth(message.source(), *count));
                *count += 1;
            }
        }
        P::abandon(end);
    })
}

/// The last message goes in whichever fragment is back first.
pub fn fragments_come_back_from_several_peers_in_any_order<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 1 + P::CROWD, "free_list_num=2 free_list_max=2", |mut end| {
        let peers = (1..=P::CROWD).cycle().map(Rank);
        for (index, to) in peers.take(P::CROWD as usize * P::LAPS + 1).enumerate() {
            if end.rank() == SENDER {
                end.send(to, TAG, &body(index, FRAGMENT)).unwrap();
            } else if end.rank() == to {
                assert_eq!(*end.recv(SENDER, TAG).unwrap(), body(index, FRAGMENT));
            }
        }
        P::abandon(end);
    })
}

/// A rank with many links stops polling those that have been idle for some milliseconds. Rank 0 does
/// so just when its peers send.
pub fn a_message_on_an_idle_link_is_noticed<P: Checked>(bounds: Bounds) -> Explored {
    let sleep_until = |end: &mut Endpoint<P>, millis| {
        end.sleep(Instant::default() + Duration::from_millis(millis) - end.now()).unwrap();
    };
    explore::<P>(bounds, 1 + P::CROWD, "", move |mut end| {
        for lap in 1..=P::LAPS as u64 {
            sleep_until(&mut end, 100 * lap - 50);
            sleep_until(&mut end, 100 * lap);
            match end.rank() {
                Rank(0) => (0..P::CROWD).for_each(|_| drop(end.recv(Any, TAG).unwrap())),
                _ => end.send(Rank(0), TAG, &[]).unwrap(),
            }
        }
        P::abandon(end);
    })
}

pub fn ranks_that_dial_each_other_get_one_link<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 2, LAZY_LINKS, |mut end| {
        let (me, other) = (end.rank().0, 1 - end.rank().0);
        end.send(Rank(other), TAG, &body(me as usize, SMALL)).unwrap();
        assert_eq!(*end.recv(Rank(other), TAG).unwrap(), body(other as usize, SMALL));
        P::abandon(end);
    })
}

pub fn a_link_made_on_first_use_outlives_its_sender<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 2, LAZY_LINKS, |mut end| {
        if end.rank() == SENDER {
            return end.send(RECEIVER, TAG, &body(0, FRAGMENT)).unwrap();
        }
        assert_eq!(*end.recv(Any, TAG).unwrap(), body(0, FRAGMENT));
        assert_eq!(cause(end.recv(Any, TAG)), Cause::Exited);
    })
}

pub fn a_rank_that_leaves_without_a_link_is_noticed<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 2, LAZY_LINKS, |mut end| {
        if end.rank() == RECEIVER {
            assert_eq!(cause(end.recv(SENDER, TAG)), Cause::Absent);
        }
    })
}

pub fn a_crash_comes_after_the_last_message<P: Checked>(bounds: Bounds) -> Explored {
    explore::<P>(bounds, 2, "", |mut end| {
        if end.rank() == SENDER {
            end.send(RECEIVER, TAG, &body(0, FRAGMENT)).unwrap();
            return P::crash();
        }
        assert_eq!(*end.recv(SENDER, TAG).unwrap(), body(0, FRAGMENT));
        assert_eq!(cause(end.recv(SENDER, TAG)), Cause::Crashed);
    })
}

pub fn ranks_join_in_any_order<P: Checked>(bounds: Bounds) -> Explored {
    let join = joiner::<P>(2, "");
    P::explore(bounds, 2, |_, host| host, move |rank, host| drop(join(rank, host)))
}

fn cause<T>(outcome: Result<T, Error>) -> Cause {
    match outcome.map(drop) {
        Err(Error::PeerGone { cause, .. }) => cause,
        other => panic!("{other:?}, where the peer should be gone"),
    }
}

pub(super) fn joiner<P: Checked>(
    size: u32,
    settings: &str,
) -> impl Fn(Rank, P::Host) -> Endpoint<P> + use<P> {
    let small = "fifo_size=4 max_in_flight=4 max_frag_size=64 spin_time=0s";
    let settings = config(&format!("{small} {settings}")).without_env();
    move |rank, host| P::join(host, (rank, size), &settings)
}

pub(super) fn explore<P: Checked>(
    bounds: Bounds,
    size: u32,
    settings: &str,
    body: impl Fn(Endpoint<P>) + Send + Sync + 'static,
) -> Explored {
    P::explore(bounds, size, joiner::<P>(size, settings), move |_, end| body(end))
}
