//! Credit, announcements, and the waits that they make hopeless.

use std::sync::mpsc;
use std::time::Duration;

use super::rig::*;
use super::support::solo;
use crate::engine::{Condition, Deadline, Envelope, Mode, Within};
use crate::layout::{Header, Kind, Traits};
use crate::platform::{Instant, Note};
use crate::{Any, Error, Rank, Tag};

const CAP: &str = "max_unmatched=1k unmatched_timeout=1s";
const FULL: Error = Error::UnmatchedFull { rank: ONE, limit: 1024 };
const SECOND: Duration = Duration::from_secs(1);

#[test]
fn credit_goes_back_once_a_quarter_of_the_cap_has_been_received() {
    let mut rig = Rig::new(2, "max_unmatched=4k");
    for (len, credit) in [(256, None), (255, None), (0, Some(1279)), (768, Some(1024))] {
        rig.peer(ONE).send(0, len);
        rig.end.recv(ONE, TAG).unwrap();
        assert_eq!(rig.peer(ONE).heard(), Vec::from_iter(credit.map(|it| (Kind::CREDIT, it))));
    }
}

#[test]
fn credit_that_finds_no_room_adds_up() {
    let (mut rig, one) = with_one(Rig::new(2, "max_unmatched=4k fifo_size=4 fifo_lazy_free=1"));
    let filled = fill_link(&mut rig);
    for _ in 0..2 {
        one.send(0, 768);
        rig.end.recv(ONE, TAG).unwrap();
    }
    assert_eq!(one.frames().len(), filled);
    rig.turn();
    assert_eq!(one.heard(), [(Kind::CREDIT, 2048)]);
}

#[test]
fn an_announced_message_is_cleared_once_it_fits_or_nobody_will_ask_for_it() {
    let (mut rig, one) = with_one(Rig::new(2, CAP));
    one.send(1, 500);
    one.announce(2, (77, 500), Traits::NONE);
    rig.turn();
    assert_eq!(one.heard(), []);
    rig.end.recv(ONE, Tag(1)).unwrap();
    assert_eq!(one.heard(), [(Kind::CREDIT, 756), (Kind::CLEAR_TO_SEND, 77)]);

    let (mut rig, one) = with_one(Rig::new(2, CAP));
    one.send(1, 8);
    one.announce(0, (1, 2000), Traits::LAST);
    rig.turn();
    rig.engine().start_closing();
    rig.turn();
    assert_eq!(one.heard(), [(Kind::CLEAR_TO_SEND, 1)]);
    assert_eq!(rig.end.try_recv(ONE, Tag(1)).map(|message| message.len()), Ok(8));
}

#[test]
fn a_message_in_parts_holds_credit_unless_it_goes_straight_to_a_buffer() {
    for is_posted in [true, false] {
        let (mut rig, one) = with_one(Rig::new(2, CAP));
        is_posted.then(|| rig.post(FROM_ONE, 500, NEVER));
        one.begin(0, (1, 500));
        rig.settle();
        assert_eq!(one.heard(), Vec::from_iter(is_posted.then_some((Kind::CREDIT, 756))));
        one.tell(Kind::WITHDRAW, 1);
        rig.settle();
        assert_eq!(one.heard(), Vec::from_iter((!is_posted).then_some((Kind::CREDIT, 756))));
    }
}

#[test]
fn a_send_that_just_fits_its_limits_goes_whole_and_counts_as_no_wait() {
    for limits in ["max_unmatched=1256", "max_message_size=1000", "max_frag_size=1000"] {
        let mut rig = Rig::new(2, limits);
        rig.queue(1000, Mode::Nonblocking);
        assert_eq!(rig.peer(ONE).heard(), [(Kind::WHOLE, 1000)], "{limits}");
        assert_eq!(rig.end.counters(ONE).unwrap().waits, 0);
    }
}

#[test]
fn a_send_that_cannot_wait_overdraws_only_credit_that_is_fresh() {
    let (mut rig, one) = with_one(Rig::new(2, CAP));
    for (credit, outcome) in [(0, Ok(())), (900, Err(Error::WouldBlock)), (1, Ok(()))] {
        one.tell(Kind::CREDIT, credit);
        rig.turn();
        assert_eq!(rig.end.try_send(ONE, TAG, &[0; 900]), outcome);
        assert_eq!(one.heard(), Vec::from_iter(outcome.map(|()| (Kind::WHOLE, 900))));
    }
}

#[test]
fn later_sends_pass_one_that_has_no_credit_unless_that_has_said_that_it_is_the_last() {
    for (mode, is_last) in
        [(Mode::Blocking, true), (Mode::Shared, false), (Mode::Nonblocking, false)]
    {
        let (mut rig, one) = with_one(Rig::new(2, CAP));
        let first = rig.queue(800, mode);
        let ready = one.announcement();
        assert_eq!(ready.traits, Traits::NONE.with(Traits::LAST, is_last));
        assert_eq!(rig.noted(if is_last { Note::OutOfCredit } else { Note::Announced }(ONE)), 1);
        let second = rig.queue(8, mode);
        assert_eq!(rig.engine().is_complete(second), !is_last);
        rig.engine().cancel(first);
        let heard = one.heard();
        assert!(heard.contains(&(Kind::WITHDRAW, ready.id)) && heard.contains(&(Kind::WHOLE, 8)));
    }
}

#[test]
fn a_withdrawn_announcement_leaves_nothing_to_flush() {
    let (mut rig, one) = with_one(Rig::new(2, CAP));
    let mut request = rig.end.isend(ONE, TAG, vec![0; 900]).unwrap();
    assert_eq!(rig.end.cancel(&mut request), Ok(true));
    assert_eq!(one.kinds(), [Kind::READY_TO_SEND, Kind::WITHDRAW]);
    rig.post(FROM_ONE, 8, Deadline::Never);
    assert_eq!(rig.end.flush(), Ok(()));
}

#[test]
fn a_sender_that_is_stuck_fails_a_wait_at_once_and_never_its_request() {
    let mut rig = Rig::new(2, CAP);
    let id = rig.post(from(Some(ONE), 5), 8, Deadline::Never);
    rig.peer(ONE).announce(0, (1, 2000), Traits::LAST);
    rig.turn();
    assert_eq!(rig.engine().diagnose(&[id], Deadline::Now), Ok(()));
    for _ in 0..2 {
        assert_eq!(rig.engine().diagnose(&[id], Deadline::Never), Err(FULL));
        solo::pass(2 * SECOND);
        assert_eq!(rig.got(id), None);
    }
}

#[test]
fn a_sender_is_not_stuck_behind_a_message_that_a_receive_is_about_to_take() {
    let (mut rig, one) = with_one(Rig::new(2, CAP));
    let _fetching = rig.end.irecv(ONE, Tag(1)).unwrap();
    one.announce(1, (1, 2000), Traits::NONE);
    one.announce(2, (2, 700), Traits::LAST);
    let id = rig.post(from(Some(ONE), 5), 8, NEVER);
    rig.settle();
    assert_eq!(one.heard(), [(Kind::CLEAR_TO_SEND, 1)]);
    assert_eq!(rig.engine().diagnose(&[id], NEVER), Ok(()));
    one.resume(1, 2000);
    rig.settle();
    assert_eq!(one.heard().last(), Some(&(Kind::CLEAR_TO_SEND, 2)));
}

#[test]
fn a_sender_is_stuck_only_if_nothing_comes_behind_a_message_that_nobody_wants() {
    for (traits, is_wanted, is_shared, outcome) in [
        (Traits::LAST, false, false, Err(FULL)),
        (Traits::NONE, false, false, Ok(())),
        (Traits::LAST, true, false, Ok(())),
        (Traits::LAST, false, true, Ok(())),
    ] {
        let mut rig = Rig::new(2, CAP);
        rig.engine().is_shared = is_shared;
        rig.peer(ONE).announce(0, (1, 2000), traits);
        rig.turn();
        is_wanted.then(|| rig.post(FROM_ONE, 2000, NEVER));
        let id = rig.post(from(Some(ONE), 5), 8, NEVER);
        solo::pass(2 * SECOND);
        assert_eq!(rig.got(id), None);
        assert_eq!(rig.engine().diagnose(&[id], NEVER), outcome);
    }
}

#[test]
fn a_shared_endpoint_warns_once_of_a_sender_that_the_cap_has_long_held_up() {
    let sleep_after = |rig: &mut Rig, time| {
        solo::pass(time);
        rig.settle();
        rig.engine().arm();
        let (alarm, now) = (rig.engine().alarm(), rig.end.now());
        ((alarm != Instant::NEVER).then(|| alarm - now), rig.noted(Note::HeldUp(ONE)))
    };
    let (mut rig, one) = with_one(Rig::new(2, CAP));
    solo::TICK.set(Duration::ZERO);
    one.announce(0, (1, 2000), Traits::NONE);
    assert_eq!(sleep_after(&mut rig, SECOND), (None, 0), "it is not shared");
    rig.engine().is_shared = true;
    assert_eq!(sleep_after(&mut rig, SECOND), (Some(SECOND), 0));
    assert_eq!(sleep_after(&mut rig, SECOND / 2), (Some(SECOND / 2), 0));
    rig.queue(8, Mode::Shared);
    assert_eq!(sleep_after(&mut rig, SECOND / 2), (Some(SECOND), 0), "a request has ended");
    (0..2).for_each(|_| assert_eq!(sleep_after(&mut rig, SECOND), (None, 1)));
}

#[test]
fn a_rank_that_is_alone_knows_that_nobody_will_send_only_once_it_has_nothing_left_to_do() {
    let mut rig = Rig::new(1, CAP);
    rig.end.prepare(Rank(0)).unwrap();
    for pattern in [FROM_ANY, from(Some(Rank(0)), 0)] {
        let id = rig.post(pattern, 8, Deadline::Never);
        assert_eq!(rig.engine().diagnose(&[id], Deadline::Never), Err(Error::NoSender));
        rig.end.send(Rank(0), Tag(5), &[]).unwrap();
        assert_eq!(rig.engine().diagnose(&[id], Deadline::Never), Ok(()));
        rig.engine().arm();
        assert_eq!(rig.engine().diagnose(&[id], Deadline::Never), Err(Error::NoSender));
        rig.turn();
    }
    assert_eq!(rig.engine().check_writers(Within::OWN, Deadline::Never), Err(Error::NoSender));
    assert_eq!(rig.engine().check_writers(Within::OWN, Deadline::After(BRIEF)), Ok(()));

    let _unsent = rig.end.isend(Rank(0), Tag(5), vec![0; 2000]);
    assert_eq!(rig.end.flush(), Err(Error::UnmatchedFull { rank: Rank(0), limit: 1024 }));
}

#[test]
fn a_loan_waits_for_memory_that_a_peer_holds_but_not_for_its_callers_own() {
    let (mut rig, one) = with_one(Rig::new(2, "max_loan_memory=4k"));
    let loan = rig.end.loan(4096).unwrap();
    assert_eq!(rig.end.loan(1).unwrap_err(), Error::LoansHeld { setting: "max_loan_memory" });
    rig.end.send_loan(ONE, TAG, loan).unwrap();
    let id = rig.engine().expect(Condition::Loan(1));
    one.frames();
    rig.turn();
    assert!(!rig.engine().is_complete(id));
    one.0.borrow_mut().heard.leases.clear();
    one.frames();
    rig.turn();
    assert!(matches!(rig.engine().outcome(id), Some(Ok(_))));
}

#[test]
fn want_of_memory_fails_a_one_sided_request_and_only_delays_a_vote() {
    let (mut rig, one) = with_one(Rig::new(2, ""));
    rig.host.record().is_out_of_memory = true;
    rig.engine().split().1.send_owned(ONE, Header::of(Kind::REQUEST), vec![0; 2000]);
    assert!(matches!(rig.engine().core.peers.has_unsent_request(ONE), Err(Error::System(_))));
    rig.vote(&[0; 2000]);
    rig.host.record().is_out_of_memory = false;
    solo::pass(SECOND);
    rig.turn();
    let heard = Vec::from_iter(one.frames().into_iter().map(|(it, body)| (it.kind, body.len())));
    assert_eq!(heard, [(Kind::VOTE, 2000)]);
}

#[test]
fn a_send_that_can_get_no_fragment_fails_before_a_receive_could_match_it() {
    let (mut rig, one) = with_one(Rig::new(2, "max_frag_size=1k max_unmatched=4k"));
    rig.host.record().is_out_of_memory = true;
    assert!(matches!(rig.end.send(ONE, TAG, &[0; 2000]), Err(Error::System(_))));
    assert_eq!(one.heard(), []);
    let send = rig.queue(5000, Mode::Blocking);
    one.tell(Kind::CLEAR_TO_SEND, one.announcement().id);
    rig.settle();
    assert!(matches!(rig.engine().outcome(send), Some(Err(Error::System(_)))));
    assert_eq!(one.kinds(), [Kind::WITHDRAW]);
}

#[test]
fn a_loan_that_cannot_be_mapped_fails_the_receives_that_wait_for_it_and_is_not_lost() {
    let mut rig = Rig::new(3, "");
    rig.peer(ONE).lend(100);
    rig.host.record().cannot_map = true;
    assert!(matches!(rig.end.recv_timeout(ONE, Any, BRIEF), Err(Error::System(_))));
    assert_eq!(rig.end.recv_timeout(TWO, Any, BRIEF).unwrap_err(), Error::Timeout);
    rig.host.record().cannot_map = false;
    assert_eq!(rig.end.recv(ONE, Any).unwrap().status().len(), 100);
}

#[test]
fn at_the_end_a_message_that_can_be_received_counts_as_delivered() {
    let (mut rig, (done, outcome)) = (Rig::new(2, ""), mpsc::channel());
    rig.end.start_send(ONE, TAG, vec![0; 2000], move |sent| done.send(sent).unwrap()).unwrap();
    rig.end.leave();
    assert_eq!(outcome.try_recv(), Ok(Ok(())));
}

#[test]
fn once_memory_is_scarce_a_subscriber_may_hold_only_a_quarter_of_what_is_left() {
    // Of 100 pages, the first rank holds so many, and then the second takes all that it may.
    for (held, pages_each, taken) in [(0, 1, 75), (70, 1, 6), (80, 1, 4), (99, 1, 1), (0, 30, 2)] {
        let mut rig = Rig::new(3, "max_loan_memory=400k fifo_size=512");
        for _ in 0..held {
            let loan = rig.end.loan(1).unwrap();
            rig.end.send_loan(ONE, TAG, loan).unwrap();
        }
        let takes_another = |_: &usize| {
            let loan = rig.engine().loan_now(pages_each << 12).unwrap();
            let to = Envelope { peer: TWO, ..TO_ONE };
            loan.is_some_and(|loan| rig.engine().lend_or_skip(to, &loan.into_broadcast()))
        };
        assert_eq!((0..).take_while(takes_another).count(), taken, "{held}, {pages_each}");
        assert!(held == 99 || rig.engine().routes.local().usage(Some(TWO)).is_full);
    }
}

#[test]
fn a_loan_whose_broadcast_is_refused_comes_back_as_it_was() {
    let mut rig = Rig::new(2, "");
    let loan = rig.end.loan(8).unwrap();
    let unsent = rig.end.broadcast_loan(&[ONE, Rank(2)], TAG, loan).unwrap_err();
    assert_eq!(unsent.error, Error::NoSuchRank { rank: Rank(2), size: 2 });
    assert!(!unsent.loan.is_broadcast());
}
