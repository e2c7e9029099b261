//! Who may copy straight between two buffers, and for how long.

use std::time::Duration;

use super::rig::*;
use super::support::{exposures, solo};
use crate::engine::{
    Buffer, Condition, Deadline, Holder, Miss, Mode, Pattern, Pulls, RequestId, Send, SendKind,
    Source, Target,
};
use crate::layout::{Invite, Kind, ReadyToSend, Traits};
use crate::platform::{HUGE_PAGE_BYTES, Note};
use crate::{Error, Tag};

const LEN: usize = 2000;
const HALF: usize = 1000;
const MESSAGE: (u64, u64) = (1, LEN as u64);
const WAIT: Duration = Duration::from_millis(1);
const IN_PARTS: [Kind; 2] = [Kind::RESUME, Kind::PART];

fn rig_with(text: &str) -> (Rig, Peer) {
    let rig = Rig::new(2, &format!("single_copy_min=1k single_copy_wait=1ms {text}"));
    solo::TICK.set(Duration::ZERO);
    with_one(rig)
}

fn rig() -> (Rig, Peer) {
    rig_with("")
}

/// A send that a call has just begun to wait for.
fn awaited(rig: &mut Rig) -> (RequestId, ReadyToSend) {
    let send = Send::new(TO_ONE, Source::Borrowed(&[7; LEN]), Mode::Shared);
    let id = rig.engine().send(send, Holder::Call).unwrap();
    rig.engine().await_any(&[id], None);
    rig.turn();
    (id, rig.peer(ONE).announcement())
}

/// What rank 1 hears so much later.
fn kinds_after(rig: &mut Rig, time: Duration) -> Vec<Kind> {
    solo::pass(time);
    rig.settle();
    rig.peer(ONE).kinds()
}

/// The same for a wait of `single_copy_wait` that begins now.
fn kinds_after_the_wait(rig: &mut Rig) -> Vec<Kind> {
    [Duration::ZERO, WAIT].map(|time| kinds_after(rig, time)).concat()
}

fn is_exposed(address: u64) -> bool {
    exposures::with(address as usize, 1, |_| {})
}

fn post_borrowed(rig: &mut Rig, pattern: Pattern, deadline: Deadline) -> RequestId {
    rig.post_for(pattern, Target::Buffer(Buffer::Borrowed(vec![0; LEN].leak())), deadline)
}

/// Writes nines where it has been invited to, and says so.
fn accept_invitation(one: &Peer) {
    for (_, body) in one.frames().into_iter().filter(|frame| frame.0.kind == Kind::INVITE) {
        let Invite { id, address } = Invite::decode(body.try_into().unwrap());
        assert!(exposures::with(address as usize, HALF, |half| half.fill(9)));
        one.tell(Kind::WRITTEN, id);
    }
}

#[test]
fn a_message_is_shown_only_by_a_sender_that_can_be_bound_and_can_read_its_peer() {
    use SendKind::{Acknowledged, Standard};
    for (kind, mode, is_timed, is_readable, is_shown, is_waiting) in [
        (Standard, Mode::Blocking, false, true, true, true),
        (Standard, Mode::Shared, false, true, true, true),
        (Standard, Mode::Nonblocking, false, true, true, false),
        (Standard, Mode::Blocking, true, true, false, false),
        (Acknowledged, Mode::Blocking, false, true, false, false),
        (Standard, Mode::Blocking, false, false, false, false),
    ] {
        let (mut rig, one) = rig_with("max_frag_size=1k");
        rig.host.record().are_peers_dead = !is_readable;
        let mut send = Send::new(TO_ONE, Source::Borrowed(&[7; LEN]), mode);
        (send.kind, send.is_timed) = (kind, is_timed);
        rig.engine().send(send, Holder::Call).unwrap();
        let ReadyToSend { address, traits, .. } = one.announcement();
        let seen = (is_exposed(address), traits.has(Traits::WAITING), traits.has(Traits::FOLLOWS));
        assert_eq!(seen, (is_shown, is_waiting, !is_shown), "{kind:?}, {mode:?}, {is_timed}");
    }
}

#[test]
fn a_message_stays_with_its_sender_until_any_receive_matches_it() {
    for (pattern, deadline) in [(FROM_ONE, NEVER), (FROM_ANY, Deadline::Now)] {
        let (mut rig, one) = rig();
        one.show(0, MESSAGE, Traits::NONE);
        assert_eq!(kinds_after_the_wait(&mut rig), []);
        let id = rig.post(pattern, LEN, deadline);
        assert_eq!(one.heard(), [(Kind::CLAIM, 1), (Kind::PULLED, 1)]);
        assert_eq!(rig.buffer(id), [7; LEN]);
        assert_eq!(rig.end.counters(ONE).unwrap().single_copies_received, 1);
    }
}

#[test]
fn the_sends_of_an_exchange_are_announced_before_its_receives_are_pulled() {
    let (mut rig, one) = with_one(Rig::of_mpi(3, "single_copy_min=1k"));
    let two = rig.peer(TWO);
    two.show(0, MESSAGE, Traits::NONE);
    rig.settle();
    rig.warm();
    let id = rig.post(from(Some(TWO), 0), LEN, NEVER);
    for _ in 0..2 {
        rig.queue(LEN, Mode::Nonblocking);
    }
    assert_eq!(one.kinds(), [Kind::READY_TO_SEND; 2]);
    assert_eq!(two.kinds(), []);
    assert_eq!(rig.engine().drain(0, Pulls::Now), Err(Miss::Busy));
    assert_eq!((rig.got(id), two.kinds()), (Some((TWO, LEN)), vec![Kind::CLAIM, Kind::PULLED]));
}

#[test]
fn a_sender_that_is_blocked_has_its_message_pulled_once_there_is_room() {
    let (mut rig, one) = rig_with("max_unmatched=4k");
    one.send(1, 3000);
    one.show(0, MESSAGE, Traits::WAITING);
    one.tell(Kind::BLOCKED, 1);
    assert_eq!(kinds_after_the_wait(&mut rig), []);
    rig.end.recv(ONE, Tag(1)).unwrap();
    assert!(one.kinds().contains(&Kind::PULLED));
    assert_eq!(*rig.end.try_recv(ONE, TAG).unwrap(), [7; LEN]);
}

#[test]
fn a_message_that_cannot_be_pulled_is_asked_for_in_parts() {
    type Spoil = fn(&Peer, usize);
    let cases: [(&str, Spoil, &[Kind]); 3] = [
        ("", |one, _| one.recall(), &[]),
        ("single_copy=off", |_, _| {}, &[]),
        ("", |_, address| exposures::close(address, &mut []), &[Kind::CLAIM]),
    ];
    for (text, spoil, first) in cases {
        let (mut rig, one) = rig_with(text);
        spoil(&one, one.show(0, MESSAGE, Traits::NONE));
        let id = rig.post(FROM_ONE, LEN, NEVER);
        assert_eq!((rig.got(id), one.kinds()), (None, [first, &[Kind::CLEAR_TO_SEND]].concat()));
        assert_eq!(rig.noted(Note::SingleCopyFailed(ONE)), first.len());
        one.resume(1, LEN);
        assert_eq!((rig.got(id), rig.buffer(id)), (Some((ONE, LEN)), vec![7; LEN]));
    }
}

#[test]
fn a_receive_from_any_source_is_still_free_after_a_pull_has_failed() {
    let (mut rig, one) = rig();
    exposures::close(one.show(0, MESSAGE, Traits::NONE), &mut []);
    let id = rig.post(FROM_ANY, LEN, NEVER);
    assert_eq!((rig.got(id), one.kinds()), (None, vec![Kind::CLAIM, Kind::CLEAR_TO_SEND]));
    assert!(!rig.engine().has_matched(id));
    one.resume(1, LEN);
    assert_eq!((rig.got(id), rig.buffer(id)), (Some((ONE, LEN)), vec![7; LEN]));
}

#[test]
fn under_mpi_a_rank_with_sends_of_its_own_needs_no_further_call_of_its_sender() {
    let (mut rig, one) = with_one(Rig::of_mpi(2, "single_copy_min=1k"));
    for _ in 0..2 {
        rig.queue(LEN, Mode::Nonblocking);
        assert_ne!(one.announcement().address, 0);
    }
    let id = rig.post(FROM_ONE, LEN, NEVER);
    one.show(0, MESSAGE, Traits::NONE);
    rig.settle();
    assert_eq!(one.kinds(), [Kind::CLAIM, Kind::PULLED]);
    assert_eq!((rig.got(id), rig.buffer(id)), (Some((ONE, LEN)), vec![7; LEN]));
}

#[test]
fn what_is_read_from_a_sender_that_has_left_is_not_delivered() {
    let (mut rig, one) = rig();
    one.show(0, MESSAGE, Traits::NONE);
    rig.settle();
    one.leave();
    assert!(matches!(rig.end.recv(ONE, TAG), Err(Error::PeerGone { .. })));
}

#[test]
fn a_receive_whose_buffer_a_pull_has_spoilt_says_why_even_if_its_time_is_up() {
    for (is_death_known, why) in [(true, "rank 1"), (false, "the buffer may hold a part")] {
        let (mut rig, one) = rig();
        one.show(0, MESSAGE, Traits::NONE);
        rig.end.recv(ONE, TAG).unwrap();
        one.show(0, (2, LEN as u64), Traits::NONE);
        rig.settle();
        rig.host.record().are_peers_dead = true;
        let id = rig.post(FROM_ONE, LEN, Deadline::After(BRIEF));
        is_death_known.then(|| one.leave());
        let finished = rig.engine().finish(id, Err(Error::Timeout));
        assert_eq!(finished.bytes, Some(vec![7; LEN]));
        let error = finished.outcome.unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn only_a_receive_that_stays_to_the_end_lets_a_sender_that_waits_write() {
    for (pattern, deadline, traits, is_invited) in [
        (FROM_ONE, NEVER, Traits::WAITING, true),
        (FROM_ONE, NEVER, Traits::NONE, false),
        (FROM_ONE, Deadline::After(BRIEF), Traits::WAITING, false),
        (FROM_ANY, NEVER, Traits::WAITING, false),
    ] {
        let (mut rig, one) = rig();
        let id = post_borrowed(&mut rig, pattern, deadline);
        one.show(0, MESSAGE, traits);
        assert_eq!(rig.got(id).is_none(), is_invited, "{pattern:?}, {deadline:?}, {traits:?}");
        assert_eq!(one.kinds().contains(&Kind::INVITE), is_invited);
        one.during(|one| one.tell(Kind::WITHDRAW, 1), || rig.end.leave());
    }
}

#[test]
fn each_end_copies_its_half() {
    let ((mut rig, one), mut buffer) = (rig(), [0; LEN + 1]);
    one.show(0, MESSAGE, Traits::WAITING);
    one.during(accept_invitation, || rig.end.recv_into(ONE, TAG, &mut buffer)).unwrap();
    assert_eq!(buffer[..], [&[7; HALF][..], &[9; HALF], &[0]].concat());

    let ((send, ReadyToSend { id, address: shown, .. }), address) =
        (awaited(&mut rig), exposures::open(&[0; HALF]));
    one.tell(Kind::CLAIM, id);
    one.say(Kind::INVITE, 0, &Invite { id, address: address as u64 }.encode());
    assert_eq!((rig.got(send), one.heard()), (None, vec![(Kind::WRITTEN, id)]));
    assert!(exposures::with(address, HALF, |half| assert_eq!(half, [7; HALF])));
    one.tell(Kind::PULLED, id);
    assert!(rig.got(send).is_some() && !is_exposed(shown));
}

#[test]
fn a_send_whose_write_fails_goes_in_parts_and_the_next_still_loses_patience() {
    let (mut rig, one) = rig();
    let (send, ReadyToSend { id, .. }) = awaited(&mut rig);
    one.tell(Kind::CLAIM, id);
    one.say(Kind::INVITE, 0, &Invite { id, address: 1 }.encode());
    assert_eq!((rig.got(send).is_some(), one.kinds()), (true, IN_PARTS.into()));
    assert_eq!(rig.noted(Note::SingleCopyFailed(ONE)), 1);
    one.tell(Kind::PULLED, id);
    assert!(!awaited(&mut rig).1.traits.has(Traits::WAITING));
    assert_eq!(kinds_after_the_wait(&mut rig), IN_PARTS);
}

#[test]
fn a_send_that_a_call_has_long_waited_for_is_recalled_and_goes_in_parts() {
    let (mut rig, one) = rig();
    let (id, ready) = awaited(&mut rig);
    assert_eq!(kinds_after(&mut rig, WAIT - Duration::from_nanos(1)), []);
    assert_eq!(kinds_after(&mut rig, Duration::from_nanos(1)), IN_PARTS);
    assert!(rig.engine().is_complete(id) && !is_exposed(ready.address));
    assert!(!one.0.borrow_mut().mesh.live_link(rig.end.rank()).unwrap().can_pull(ready.epoch));

    assert_eq!(awaited(&mut rig).1.epoch, ready.epoch + 1);
    rig.engine().arm();
    assert_eq!(kinds_after(&mut rig, Duration::ZERO), IN_PARTS, "the call would go to sleep");
}

#[test]
fn one_that_has_no_credit_says_once_that_it_is_blocked() {
    let (mut rig, _) = rig_with("max_unmatched=1k");
    let (_, ready) = awaited(&mut rig);
    assert_eq!([(); 2].map(|()| kinds_after(&mut rig, WAIT)), [vec![Kind::BLOCKED], vec![]]);
    assert!(is_exposed(ready.address));
}

#[test]
fn a_send_that_nobody_waits_for_stays_announced_until_a_flush() {
    let (mut rig, _) = rig();
    rig.queue(LEN, Mode::Nonblocking);
    rig.engine().arm();
    assert_eq!(kinds_after_the_wait(&mut rig), [Kind::READY_TO_SEND]);
    rig.engine().expect(Condition::Flush);
    assert_eq!(kinds_after_the_wait(&mut rig), IN_PARTS);
}

#[test]
fn a_send_is_patient_while_its_receiver_is_pulling_another_and_then_waits_anew() {
    let (mut rig, one) = rig();
    let [(_, first), _] = [(); 2].map(|()| awaited(&mut rig));
    one.tell(Kind::CLAIM, first.id);
    assert_eq!(kinds_after_the_wait(&mut rig), []);
    one.tell(Kind::PULLED, first.id);
    assert_eq!(kinds_after(&mut rig, WAIT), []);
    assert_eq!(kinds_after(&mut rig, WAIT), IN_PARTS);
}

#[test]
fn a_claim_that_is_still_in_the_link_keeps_a_send_from_being_cancelled() {
    for is_claimed in [true, false] {
        let (mut rig, one) = rig();
        let (send, ready) = awaited(&mut rig);
        is_claimed.then(|| one.tell(Kind::CLAIM, ready.id));
        rig.engine().cancel(send);
        assert_eq!(rig.engine().outcome(send), (!is_claimed).then_some(Err(Error::Cancelled)));
        assert_eq!(is_exposed(ready.address), is_claimed);
        assert_eq!(one.kinds().contains(&Kind::WITHDRAW), !is_claimed);
    }
}

#[test]
fn a_send_whose_pull_has_failed_cannot_be_cancelled_while_its_parts_wait_for_room() {
    let (mut rig, one) = rig();
    let (send, ready) = awaited(&mut rig);
    assert!(fill_link(&mut rig) > 0);
    [Kind::CLAIM, Kind::CLEAR_TO_SEND].into_iter().for_each(|kind| one.tell(kind, ready.id));
    rig.settle();
    rig.engine().cancel(send);
    assert_eq!(rig.engine().outcome(send), None);
    assert!(!one.kinds().contains(&Kind::RESUME), "there was room");
    assert_eq!(kinds_after(&mut rig, Duration::ZERO), IN_PARTS);
    assert!(rig.got(send).is_some());
}

#[test]
fn borrowed_bytes_are_given_back_only_when_the_receiver_has_read_them() {
    type GiveUp = fn(&mut Rig, RequestId);
    let ways: [GiveUp; 2] = [
        |rig, id| rig.engine().abandon(id),
        |rig, id| assert!(rig.engine().finish(id, Err(Error::Interrupted)).outcome.is_ok()),
    ];
    for give_up in ways {
        let (mut rig, one) = rig();
        let (send, ready) = awaited(&mut rig);
        one.tell(Kind::CLAIM, ready.id);
        let pull = move |one: &Peer| {
            assert!(is_exposed(ready.address));
            one.tell(Kind::PULLED, ready.id);
        };
        one.during(pull, || give_up(&mut rig, send));
        assert_eq!(rig.end.counters(ONE).unwrap().single_copies_sent, 1);
    }
}

#[test]
fn a_buffer_outlasts_the_link_of_a_peer_that_may_be_writing_to_it() {
    let (mut rig, one) = rig();
    let id = post_borrowed(&mut rig, FROM_ONE, NEVER);
    one.show(0, MESSAGE, Traits::WAITING);
    rig.settle();
    rig.end.disconnect(ONE).unwrap();
    assert_eq!(rig.got(id), None);
    one.leave();
    solo::pass(BRIEF);
    (0..2).for_each(|_| rig.turn());
    assert!(rig.engine().is_complete(id));
}

#[test]
fn a_receive_that_is_abandoned_or_closed_waits_for_the_write_and_loses_nothing() {
    for is_closed in [false, true] {
        let (mut rig, one) = rig();
        let id = post_borrowed(&mut rig, FROM_ONE, NEVER);
        one.show(0, MESSAGE, Traits::WAITING);
        assert_eq!(rig.got(id), None);
        if is_closed {
            one.during(accept_invitation, || rig.end.leave());
            assert!(rig.engine().outcome(id).unwrap().is_ok());
        } else {
            one.during(accept_invitation, || rig.engine().abandon(id));
            assert_eq!(*rig.end.try_recv(ONE, TAG).unwrap(), [[7; HALF], [9; HALF]].concat());
        }
    }
}

#[test]
fn no_peer_is_invited_to_a_buffer_of_the_engines_own() {
    let (mut rig, one) = rig();
    rig.post(FROM_ONE, LEN, NEVER);
    one.show(0, MESSAGE, Traits::WAITING);
    assert_eq!(kinds_after_the_wait(&mut rig), [Kind::CLAIM, Kind::PULLED]);
}

#[test]
fn a_buffer_moves_to_huge_pages_at_its_16th_send_if_the_setting_or_mpi_says_so() {
    // Wherever it lies, it holds just one whole page.
    let bytes = &*vec![7; 2 * HUGE_PAGE_BYTES - 1].leak();
    let (plain, of_mpi): (fn(_, _) -> _, fn(_, _) -> _) = (Rig::new, Rig::of_mpi);
    for (start, text, moved) in [
        (plain, "", 0),
        (plain, "huge_pages=on", HUGE_PAGE_BYTES),
        (of_mpi, "", HUGE_PAGE_BYTES),
        (of_mpi, "huge_pages=off", 0),
    ] {
        let mut rig = start(2, text);
        let after_so_many_more = [15, 1].map(|sends| {
            for _ in 0..sends {
                let send = Send::new(TO_ONE, Source::Borrowed(bytes), Mode::Nonblocking);
                rig.engine().send(send, Holder::Call).unwrap();
            }
            rig.host.record().huge_bytes
        });
        assert_eq!(after_so_many_more, [0, moved], "{text}");
    }
}
