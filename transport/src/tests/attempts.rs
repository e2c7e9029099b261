//! When a message needs no request, and when it must have one.

use std::time::Duration;

use super::rig::*;
use super::support::solo;
use crate::engine::{Buffer, Condition, Deadline, Keep, Miss, Pulls, Target};
use crate::layout::{Batch, Kind};
use crate::link::Look;
use crate::platform::{Host, Passage};
use crate::{Endpoint, Error, Rank, Raw, Status, Tag};

fn status(len: usize) -> Status {
    Status { source: ONE, tag: TAG, len }
}

fn receive_now(rig: &mut Rig) -> Result<Status, Miss> {
    rig.engine().receive_now(FROM_ONE, 0, &mut [0; 2000][..]).map(|taken| taken.1)
}

#[test]
fn in_a_long_row_of_short_receives_those_whose_messages_wait_need_no_request() {
    for (len, expected) in [(4096, "rrrrrrr---rrrrrrrrr"), (4097, "rrrrrrrrrrrrrrrrrrr")] {
        let mut rig = Rig::of_mpi(2, "");
        let world = rig.end.world();
        rig.warm();
        (1..=10).for_each(|len| rig.peer(ONE).send(0, len));
        let mut requests = Vec::new();
        let ways = (1..20).map(|number| {
            let wanted = ((Some(ONE), Some(TAG)), &mut [0; 4097][..len]);
            let Some(taken) = Raw(&mut rig.end).take_waiting(&world, wanted) else {
                requests.push((number, rig.post(FROM_ONE, len, NEVER)));
                return 'r';
            };
            assert_eq!(taken, status(number));
            '-'
        });
        assert_eq!(String::from_iter(ways), expected);
        for (number, id) in requests {
            assert_eq!(rig.got(id), (number <= 10).then_some((ONE, number)));
        }
    }
}

#[test]
fn calls_that_come_thick_and_fast_share_a_reading_of_the_clock() {
    let mut rig = Rig::new(1, "");
    solo::TICK.set(Duration::ZERO);
    let mut calls_on_the_next_reading = |after_us| {
        let before = rig.engine().recently();
        solo::pass(Duration::from_micros(after_us));
        (1..100).find(|_| rig.engine().enter().is_ok() && rig.engine().recently() > before).unwrap()
    };
    calls_on_the_next_reading(1000);
    let strides = Vec::from_iter((0..40).map(|_| calls_on_the_next_reading(249)));
    assert_eq!(strides, Vec::from_iter((1..=33).chain([33; 7])));
    assert_eq!([250, 1, 1].map(calls_on_the_next_reading), [33, 1, 2]);
}

/// Whether calls that never wait have asked the system for its events, so long after one came.
fn hears_after(time: Duration, mut rig: Rig) -> bool {
    rig.engine().look(Look::Woken);
    rig.peer(ONE).send(0, 8);
    rig.peer(TWO).leave();
    assert!(rig.host.is_woken());
    solo::pass(time);
    (0..40).for_each(|_| rig.engine().enter().unwrap());
    assert_eq!(rig.taken_in(ONE), 0, "frames stay in their links");
    !rig.host.is_woken()
}

#[test]
fn a_rank_that_never_waits_hears_of_deaths_and_sooner_while_anyone_may_call() {
    assert_eq!([BRIEF, 4 * BRIEF].map(|time| hears_after(time, Rig::new(3, ""))), [false, true]);
    let one_is_unlinked = Rig::unlinked(4, "").with_peer(&settings("")).with_peer(&settings(""));
    assert!(hears_after(BRIEF, one_is_unlinked));
    let mut server = Rig::new(3, "");
    server.end.listen(&server.job.name).unwrap();
    assert!(hears_after(BRIEF, server));
}

#[test]
fn no_call_is_hot_once_the_endpoint_has_closed_or_forked() {
    let mut rig = Rig::new(1, "");
    rig.warm();
    solo::IS_FORKED.set(true);
    assert_eq!((rig.engine().enter(), rig.engine().may_clean_up()), (Err(Error::Forked), false));
    solo::IS_FORKED.set(false);
    assert!(rig.engine().may_clean_up());
    rig.end.leave();
    assert_eq!(rig.engine().enter(), Err(Error::Closed));
}

#[test]
fn a_rank_that_a_simulator_has_killed_cleans_nothing_up() {
    let mut rig = Rig::new(1, "");
    solo::pass(Duration::MAX);
    assert!(rig.engine().is_dead() && !rig.engine().may_clean_up());
}

#[test]
fn a_message_of_one_frame_goes_at_once_unless_it_is_for_single_copy() {
    let mut rig = Rig::new(2, "single_copy_min=4k");
    rig.warm();
    let gone = [4096, 8, 200, 4095].map(|len| rig.engine().send_now(TO_ONE, &vec![0; len]));
    assert_eq!(gone, [false, true, true, true]);
    assert_eq!(rig.peer(ONE).heard(), [8, 200, 4095].map(|len| (Kind::WHOLE, len)));
    let last = Passage { peer: ONE, has_arrived: false, number: 2, tag: TAG, len: 4095 };
    assert_eq!(solo::LAST_PASSAGE.get(), Some(last));

    let mut rig = Rig::new(2, "single_copy_min=1");
    assert!(rig.engine().send_now(TO_ONE, &[0; 200]), "it fits its slots");
}

#[test]
fn a_loan_that_has_come_back_is_made_and_sent_again_at_once() {
    let mut rig = Rig::new(2, "");
    drop([(); 3].map(|()| rig.end.loan(100)));
    let _kept = rig.end.loan(100);
    rig.warm();
    let loan = rig.engine().loan_now(100).unwrap().unwrap();
    assert!(rig.engine().lend_now(TO_ONE, loan).is_none());
    assert_eq!(rig.end.counters(ONE).unwrap().loans_out, 1);
    assert_eq!(rig.peer(ONE).heard(), [(Kind::LENT, 100)]);

    solo::IS_FORKED.set(true);
    assert_eq!(rig.end.loan(100).unwrap_err(), Error::Forked);
    solo::IS_FORKED.set(false);
}

#[test]
fn a_message_at_the_front_of_its_link_is_taken_at_once() {
    let mut rig = Rig::new(2, "");
    rig.warm();
    assert_eq!(receive_now(&mut rig), Err(Miss::Quiet));
    for len in [8, 200, 2000] {
        (0..2).for_each(|_| rig.peer(ONE).send(0, len));
        assert_eq!(receive_now(&mut rig), Ok(status(len)));
        assert_eq!(
            *rig.engine().receive_now(FROM_ANY, 0, Keep).map(crate::Message::new).unwrap(),
            vec![7; len]
        );
    }
    rig.peer(ONE).send(0, 0);
    rig.turn();
    rig.peer(ONE).lend(100);
    assert_eq!(receive_now(&mut rig), Ok(status(0)), "an older message goes first");
    assert!(
        rig.engine().receive_now(FROM_ONE, 0, Keep).map(crate::Message::new).unwrap().is_lent()
    );
    assert_eq!(rig.end.counters(ONE).unwrap().bytes_received, 2 * 2208 + 100);
}

#[test]
fn a_posted_receive_ends_without_a_wait_and_only_a_borrowed_buffer_is_collected_in_passing() {
    let mut rig = Rig::new(2, "");
    let [owned, borrowed] = [Buffer::Owned(vec![0; 3]), Buffer::Borrowed(vec![0; 3].leak())]
        .map(|buffer| rig.post_for(FROM_ONE, Target::Buffer(buffer), NEVER));
    rig.warm();
    for (id, taken) in [(owned, None), (borrowed, Some(status(2)))] {
        assert_eq!(rig.engine().spin_until(&[id], 0), Err(Miss::Quiet));
        assert_eq!(rig.engine().core.requests.take_received(id), None);
        rig.peer(ONE).send(0, 2);
        assert_eq!(rig.engine().spin_until(&[id], 0), Ok(()));
        assert_eq!(rig.engine().core.requests.take_received(id), taken);
    }
    assert_eq!(rig.buffer(owned), [7, 7, 0]);
    assert!(rig.engine().core.requests.is_empty());
}

#[test]
fn a_receive_leaves_to_a_turn_whatever_is_not_routine() {
    type Prepare = fn(&mut Rig);
    let cases: [(&str, Prepare); 8] = [
        ("an older receive", |rig| _ = rig.post(FROM_ANY, 8, NEVER)),
        ("a handler", |rig| rig.end.on_message(TAG, |_, _| {})),
        ("a callback that is due", |rig| rig.end.on_peer_up(|_| {})),
        ("a callback to come", |rig| rig.end.start_send(ONE, TAG, vec![0; 900], drop).unwrap()),
        ("a frame to send", |rig| {
            fill_link(rig);
            rig.vote(&[]);
        }),
        ("a message in parts", |rig| (rig.peer(ONE).begin(9, (1, 9)), rig.turn()).0),
        ("too long a message", |rig| rig.peer(ONE).send(0, 1001)),
        ("credit that falls due", |rig| {
            for _ in 0..16 {
                rig.peer(ONE).send(0, 767);
                assert_eq!(receive_now(rig), Ok(status(767)));
            }
        }),
    ];
    for (what, prepare) in cases {
        let mut rig = Rig::new(2, "max_message_size=1000 max_unmatched=64k fifo_size=99");
        rig.warm();
        prepare(&mut rig);
        rig.peer(ONE).send(0, 8);
        assert_eq!(receive_now(&mut rig), Err(Miss::Busy), "{what}");
    }
}

#[test]
fn attempts_succeed_again_once_the_work_is_done() {
    let mut rig = Rig::new(2, "");
    rig.end.start_send(ONE, TAG, vec![0; 100_000], drop).unwrap();
    rig.peer(ONE).frames();
    assert_eq!(rig.end.progress(), Ok(1));
    rig.peer(ONE).send(0, 8);
    assert_eq!(receive_now(&mut rig), Ok(status(8)));
    assert!(rig.engine().send_now(TO_ONE, &[]));
}

#[test]
fn a_receive_spins_on_one_link_only_while_nothing_else_waits() {
    let mut rig = Rig::new(3, "");
    rig.warm();
    rig.peer(TWO).send(5, 8);
    assert_eq!(receive_now(&mut rig), Err(Miss::Quiet));
    rig.post(from(Some(TWO), 5), 8, NEVER);
    assert_eq!(receive_now(&mut rig), Err(Miss::Busy));

    rig.post(from(Some(ONE), 5), 8, NEVER);
    rig.warm();
    rig.peer(ONE).send(0, 8);
    assert_eq!(receive_now(&mut rig), Ok(status(8)), "the other receive wants another tag");

    let mut rig = Rig::new(3, "");
    rig.end.on_message(Tag(5), |_, _| {});
    rig.warm();
    (0..2).for_each(|_| rig.peer(ONE).send(0, 8));
    rig.peer(TWO).send(5, 8);
    let attempts = [(); 2].map(|()| receive_now(&mut rig));
    assert!(attempts.contains(&Err(Miss::Busy)), "the handler's link has its turn");
}

#[test]
fn a_wait_spins_for_a_frame_only_if_nothing_else_could_end_it() {
    let spins = |prepare: fn(&mut Rig)| {
        let mut rig = Rig::new(3, "");
        rig.warm();
        prepare(&mut rig);
        let before = solo::PAUSES.get();
        assert!(rig.engine().drain(8, Pulls::Now).is_err());
        solo::PAUSES.get() > before
    };
    assert!(spins(|_| {}));
    assert!(!spins(|rig| rig.end.on_peer_up(|_| {})));
    assert!(spins(|rig| _ = rig.engine().idle(crate::platform::Wait::Time)));
    assert!(!spins(|rig| {
        let all = rig.engine().settings().max_loan_memory;
        let held = rig.end.loan(all as usize).unwrap();
        rig.engine().is_shared = true;
        rig.engine().expect(Condition::Loan(held.len()));
        std::mem::forget(held);
    }));
}

#[test]
fn a_call_that_has_no_time_does_not_spin_and_one_under_a_lock_spins_less() {
    let Endpoint { engine, .. } = &mut Endpoint::standalone().unwrap();
    let polls = crate::platform::linux::LinuxHost::POLLS_PER_CLOCK;
    assert_eq!((engine.polls(), engine.spins(Deadline::Now)), (polls, 0));
    let spins = engine.spins(NEVER);
    assert!(spins > 2 * polls && engine.calls().spins(NEVER) == spins);
    engine.is_shared = true;
    assert!((spins / 10..spins / 4).contains(&engine.calls().spins(NEVER)));
}

#[test]
fn a_batch_takes_what_the_credit_covers_and_passes_nothing() {
    let messages = [[0; 8]; 5];
    let mut rig = Rig::new(2, "max_unmatched=1k");
    assert_eq!(rig.engine().send_batch(TO_ONE, &messages), 3);
    assert_eq!(rig.peer(ONE).heard(), [(Kind::BATCH, 27)]);

    let mut rig = Rig::new(2, "max_unmatched=1k");
    rig.end.start_send(ONE, TAG, vec![0; 2000], drop).unwrap();
    assert_eq!(rig.engine().send_batch(TO_ONE, &messages), 0);
}

#[test]
fn each_message_of_a_batch_is_charged_as_its_sender_charged_it() {
    let (mut rig, mut batch) = (Rig::new(2, "max_unmatched=4k"), Batch::default());
    (0..3).for_each(|_| assert!(batch.push(&[7; 8], 100)));
    rig.peer(ONE).say(Kind::BATCH, 0, batch.body());
    let mut statuses = Vec::new();
    assert_eq!(rig.engine().receive_batch(FROM_ONE, &mut [0; 24], &mut statuses), Some(24));
    rig.peer(ONE).send(0, 0);
    rig.end.recv(ONE, TAG).unwrap();
    assert_eq!(rig.peer(ONE).heard(), [(Kind::CREDIT, 3 * 264 + 256)]);
}

#[test]
fn a_poll_stops_once_a_waiting_call_is_served_unless_more_receives_are_posted() {
    for (posted, taken_in) in [(1, 1), (2, 2)] {
        let mut rig = Rig::new(2, "");
        let ids = Vec::from_iter((0..posted).map(|_| rig.post(FROM_ONE, 8, NEVER)));
        rig.engine().await_any(&ids, None);
        (0..3).for_each(|_| rig.peer(ONE).send(0, 8));
        rig.turn();
        assert_eq!(rig.taken_in(ONE), taken_in);
    }
    let mut rig = Rig::new(2, "");
    rig.peer(ONE).say_in(1, Kind::PIECE, 0, &[]);
    rig.peer(ONE).send(0, 8);
    rig.turn();
    assert_eq!(rig.taken_in(ONE), 0, "a piece serves its call");
}

#[test]
fn a_broadcast_loan_waits_for_a_link_but_not_behind_a_send() {
    let mut rig = Rig::unlinked(3, "").with_peer(&settings("max_unmatched=1k"));
    rig.end.start_send(ONE, TAG, vec![0; 2000], drop).unwrap();
    assert!(rig.engine().has_queued(ONE));
    let loan = rig.end.loan(8).unwrap().into();
    assert!(!rig.engine().lend_or_skip(TO_ONE, &loan));
    assert!(rig.engine().lend_or_skip(crate::engine::Envelope { peer: Rank(2), ..TO_ONE }, &loan));
}
