//! How a wait backs off, and what ends its sleep.

use std::task::{Poll, Waker};
use std::time::Duration;

use super::rig::*;
use super::support::jobs::config;
use super::support::solo;
use crate::engine::{Backoff, Condition, Keep, Mode, Rest, Within};
use crate::layout::{Kind, Traits};
use crate::platform::linux::LinuxHost;
use crate::platform::{Host, Instant, Wait};
use crate::{Error, Request, Tag};

fn round(rig: &mut Rig, backoff: &mut Backoff<'_>) -> Rest {
    rig.engine().round::<()>(backoff, 1, &mut |_, _| Poll::Pending).unwrap_err()
}

/// A round, and the rest after it. Says whether that was a yield.
fn yields(rig: &mut Rig, backoff: &mut Backoff<'_>) -> bool {
    let (rest, before) = (round(rig, backoff), solo::YIELDS.get());
    backoff.rest(&rig.host, rest);
    solo::YIELDS.get() > before
}

/// A rank whose last yield has taken so long.
fn after_a_yield_of(nanos: u64) -> Rig {
    let (mut rig, backoff) = (Rig::new(1, "spin_time=1s"), &mut Backoff::new(Wait::Time, NEVER));
    solo::TICK.set(Duration::ZERO);
    solo::YIELD_TIME.set(Duration::from_nanos(nanos));
    assert!(!yields(&mut rig, backoff));
    solo::pass(Duration::from_micros(10));
    assert!(yields(&mut rig, backoff));
    round(&mut rig, backoff);
    rig
}

/// What its next wait does in its first ten microseconds.
fn manner(rig: &mut Rig) -> &'static str {
    let backoff = &mut Backoff::new(Wait::Time, NEVER);
    if yields(rig, backoff) {
        return "yields";
    }
    solo::pass(Duration::from_nanos(9999));
    assert!(!yields(rig, backoff));
    solo::pass(Duration::from_nanos(1));
    if yields(rig, backoff) {
        return "spins and yields";
    }
    assert!(matches!(round(rig, backoff), Rest::Sleep(_)));
    rig.engine().wake(backoff);
    assert_eq!(rig.engine().alarm(), Instant::default(), "it is still armed");
    "spins and sleeps"
}

#[test]
fn a_wait_learns_from_the_length_of_a_yield_who_else_wants_the_core() {
    let manners = [0, 1500, 1501, 500_000, 500_001].map(|ns| manner(&mut after_a_yield_of(ns)));
    let [alone, brief, greedy] = ["spins and yields", "yields", "spins and sleeps"];
    assert_eq!(manners, [alone, alone, brief, brief, greedy]);

    for (nanos_later, expected) in [(48_989_999, greedy), (48_990_000, alone), (1 << 30, alone)] {
        let mut rig = after_a_yield_of(1_000_000);
        solo::pass(Duration::from_nanos(nanos_later));
        assert_eq!(manner(&mut rig), expected, "it tries again 50 ms after the yield began");
    }
}

#[test]
fn under_mpi_a_rank_with_a_core_of_its_own_polls_for_10_ms_unless_it_is_told_otherwise() {
    let mpi = |text| config(text).with_mpi_rules();
    for (config, micros) in [(mpi(""), 10_000), (mpi("spin_time=70us"), 70), (config(""), 50)] {
        let mut rig = Rig::start(1, &config.resolve().unwrap());
        solo::TICK.set(Duration::ZERO);
        let backoff = &mut Backoff::new(Wait::Time, NEVER);
        let has_slept = [0, micros - 1, 1].map(|micros| {
            solo::pass(Duration::from_micros(micros));
            (0..2).any(|_| matches!(round(&mut rig, backoff), Rest::Sleep(_)))
        });
        assert_eq!(has_slept, [false, false, true], "{micros}");
    }
}

#[test]
fn in_a_crowded_job_a_wait_yields_however_long_the_last_yield_took() {
    for nanos in [0, 1501, 500_001] {
        let mut rig = after_a_yield_of(nanos);
        rig.engine().pace.is_oversubscribed = true;
        assert_eq!(manner(&mut rig), "yields");
    }
}

#[test]
fn a_crowded_job_spins_once_many_yields_in_a_row_are_quick_and_until_one_is_not() {
    let mut rig = after_a_yield_of(1501);
    rig.engine().pace.is_oversubscribed = true;
    solo::YIELD_TIME.set(Duration::from_nanos(1500));
    let backoff = &mut Backoff::new(Wait::Time, NEVER);
    (0..200).for_each(|_| assert!(yields(&mut rig, backoff)));
    assert_eq!(manner(&mut rig), "yields");
    round(&mut rig, backoff);
    assert_eq!(manner(&mut rig), "spins and yields");

    solo::YIELD_TIME.set(Duration::from_nanos(1501));
    assert!(yields(&mut rig, backoff));
    round(&mut rig, backoff);
    assert_eq!(manner(&mut rig), "yields");
}

#[test]
fn an_attempt_is_thorough_only_before_a_rest_and_now_and_then_while_news_keep_coming() {
    let (mut rig, backoff) = (Rig::new(2, "spin_time=1s"), &mut Backoff::new(Wait::Time, NEVER));
    let mut attempts = |rig: &mut Rig| {
        let mut thorough = Vec::new();
        let _ = rig.engine().round::<()>(backoff, 3, &mut |_, it| {
            thorough.push(it);
            Poll::Pending
        });
        thorough
    };
    assert_eq!(attempts(&mut rig), [false, false, true]);
    let thorough = (1..40).filter(|_| {
        rig.peer(ONE).send(0, 8);
        attempts(&mut rig) == [true]
    });
    assert_eq!(Vec::from_iter(thorough), [2, 18, 34]);
}

#[test]
fn polls_that_find_nothing_yield_now_and_then_and_always_in_a_crowded_job() {
    type Look = fn(&mut Rig, &mut Request) -> bool;
    let looks: [Look; 3] = [
        |rig, _| rig.end.try_recv(ONE, TAG).is_ok(),
        |rig, _| rig.end.try_probe(ONE, TAG).is_ok(),
        |rig, request| rig.end.test(request).unwrap().is_some(),
    ];
    for look in looks {
        for (is_crowded, has_news, yields) in
            [(false, false, 4), (true, false, 64), (false, true, 0)]
        {
            let mut rig = Rig::new(2, "");
            rig.engine().pace.is_oversubscribed = is_crowded;
            let (mut request, before) = (rig.end.irecv(ONE, Tag(1)).unwrap(), solo::YIELDS.get());
            for _ in 0..64 {
                has_news.then(|| rig.peer(ONE).send(2, 0));
                assert!(!look(&mut rig, &mut request));
            }
            assert_eq!(solo::YIELDS.get() - before, yields, "{is_crowded}, {has_news}");
        }
    }
}

#[test]
fn whatever_another_thread_does_that_could_end_a_wait_wakes_the_one_that_sleeps_for_all() {
    type Act = fn(&mut Rig);
    let acts: [(&str, Act); 13] = [
        ("a fragment goes", |rig| assert!(rig.engine().send_now(TO_ONE, &[0; 2000]))),
        ("an announcement goes", |rig| _ = rig.end.issend(ONE, TAG, &[]).map(std::mem::forget)),
        ("a loan goes", |rig| {
            let loan = rig.end.loan(8).unwrap();
            assert!(rig.engine().lend_now(TO_ONE, loan).is_none());
        }),
        ("a vote goes", |rig| rig.vote(&[])),
        ("a fragment comes", |rig| {
            rig.peer(ONE).send(0, 2000);
            rig.engine().receive_now(FROM_ONE, 0, Keep).unwrap();
        }),
        ("a collective call takes its turn", |rig| {
            let team = rig.engine().calls().team(Within::OWN).unwrap();
            let ticket = rig.engine().calls().begin(team, |_| Default::default());
            rig.engine().calls().end(ticket, false);
        }),
        ("a handler is set", |rig| rig.end.on_message(TAG, |_, _| {})),
        ("a callback is due", |rig| rig.end.on_peer_up(|_| {})),
        ("a callback has run", |rig| {
            rig.engine().report_links();
            rig.engine().next_event().unwrap();
        }),
        ("a listener stops", |rig| {
            let name = &rig.job.name.clone();
            rig.engine().serve(name).and_then(|()| rig.engine().stop_serving(name)).unwrap();
        }),
        ("a waiter's request ends", |rig| {
            let id = rig.post(FROM_ONE, 8, NEVER);
            rig.engine().await_any(&[id], Some(Waker::noop()));
            rig.engine().cancel(id);
        }),
        ("a request is dropped", |rig| drop(rig.end.irecv(ONE, TAG))),
        ("the endpoint closes", |rig| rig.end.leave()),
    ];
    for (what, act) in acts {
        assert!(Rig::new(2, "").stirs(act), "{what}");
    }
    assert!(!Rig::new(2, "").stirs(|rig| rig.post(FROM_ANY, 8, NEVER)));
}

#[test]
fn so_does_a_message_that_is_put_back_or_fetched_and_a_long_send_that_is_awaited() {
    let mut rig = Rig::new(2, "single_copy_min=1k");
    let id = rig.post(FROM_ONE, 8, NEVER);
    rig.peer(ONE).send(0, 8);
    assert!(rig.stirs(|rig| rig.engine().abandon(id)));

    rig.peer(ONE).show(1, (1, 2000), Traits::NONE);
    rig.engine().is_shared = true;
    assert!(!rig.stirs(|rig| rig.post(from(None, 2), 2000, NEVER)));
    assert!(rig.stirs(|rig| rig.post(from(None, 1), 2000, NEVER)));

    let id = rig.queue(2000, Mode::Nonblocking);
    assert!(rig.stirs(|rig| _ = rig.engine().await_any(&[id], None)));
}

#[test]
fn a_departure_or_a_collective_call_that_can_go_on_is_an_event() {
    let mut rig = Rig::new(2, "");
    rig.end.on_peer_gone(|_, _| {});
    assert!(!rig.engine().has_events());
    rig.peer(ONE).leave();
    rig.turn();
    assert!(rig.engine().has_events());

    let mut rig = Rig::new(2, "");
    assert_eq!(rig.end.barrier_timeout(BRIEF), Err(Error::Timeout));
    assert!(!rig.engine().has_events());
    rig.peer(ONE).say_in(1, Kind::OPENING, 0, &[0; crate::layout::Opening::LEN]);
    rig.turn();
    assert!(rig.engine().has_events());
}

#[test]
fn an_interrupt_wakes_each_waiter_once_and_lasts_until_it_is_reset() {
    let mut rig = Rig::new(2, "");
    let (id, interrupter) = (rig.post(FROM_ONE, 8, NEVER), rig.end.interrupter());
    rig.engine().await_any(&[id], Some(Waker::noop()));
    assert!(rig.stirs(|_| interrupter.interrupt()));
    assert!(rig.stirs(|rig| (interrupter.interrupt(), rig.turn())));
    rig.turn();
    let mut due = Vec::new();
    rig.engine().take_wakers(&mut due);
    assert_eq!(due.len(), 2);
    assert_eq!(rig.end.recv_timeout(ONE, Tag(1), BRIEF).unwrap_err(), Error::Interrupted);
    interrupter.reset();
    assert_eq!(rig.end.recv_timeout(ONE, Tag(1), BRIEF).unwrap_err(), Error::Timeout);
}

#[test]
fn a_sleep_ends_when_the_time_for_a_link_is_up() {
    let mut rig = Rig::unlinked(2, "");
    let until = rig.end.now() + BRIEF;
    rig.engine().expect(Condition::Link(ONE, until));
    rig.engine().arm();
    assert_eq!(rig.engine().alarm(), until);
}

#[test]
fn arming_again_with_no_news_keeps_the_wish_for_room() {
    let mut rig = Rig::new(2, "");
    fill_link(&mut rig);
    rig.vote(&[]);
    rig.engine().disarm();
    (0..2).for_each(|_| rig.engine().arm());
    assert!(!rig.host.is_woken() && rig.engine().alarm() > Instant::default());
    rig.peer(ONE).frames();
    assert!(rig.host.is_woken());
}

#[test]
fn only_a_pinned_rank_takes_it_on_trust_that_each_has_a_core() {
    let host = LinuxHost::new(None).unwrap();
    let is_pinned = rustix::thread::sched_getaffinity(None).unwrap().count() == 1;
    assert_eq!([1, 1 << 20].map(|ranks| host.has_core_for_each(ranks)), [true, is_pinned]);
}
