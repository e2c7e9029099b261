//! Matches that are made before a message is whole, or undone.

use std::sync::mpsc;
use std::time::Duration;

use super::rig::*;
use super::support::solo;
use crate::engine::{Context, Deadline, Pattern, Standing, Within};
use crate::layout::Kind;
use crate::{Any, Error, Tag};

const MICROSECOND: Duration = Duration::from_micros(1);

#[test]
fn a_handler_comes_before_a_posted_receive_and_gets_only_the_endpoints_own_messages() {
    let (mut rig, (handle, handled)) = (Rig::new(2, ""), mpsc::channel());
    let other = Pattern { context: Context(2), ..FROM_ONE };
    let [own, other] = [FROM_ONE, other].map(|pattern| rig.post(pattern, 8, Deadline::Never));
    rig.end.on_message(TAG, move |_, message| handle.send(message.len()).unwrap());
    rig.peer(ONE).say_in(2, Kind::WHOLE, 0, &[0; 2]);
    rig.peer(ONE).send(0, 3);
    rig.end.progress().unwrap();
    assert_eq!(Vec::from_iter(handled.try_iter()), [3]);
    assert_eq!([own, other].map(|id| rig.engine().is_complete(id)), [false, true]);
}

#[test]
fn a_matched_probe_ends_as_soon_as_the_length_is_known() {
    let (mut rig, mut buffer) = (Rig::new(2, ""), [0; 3]);
    let one = rig.peer(ONE);
    one.send(0, 3);
    let matched = rig.end.mprobe(ONE, TAG).unwrap();
    rig.end.recv_matched_into(matched, &mut buffer).unwrap();
    assert_eq!(buffer, [7; 3]);

    one.announce(0, (1, 0), false);
    one.tell(Kind::RESUME, 1);
    assert_eq!(rig.end.mprobe_timeout(ONE, TAG, BRIEF).unwrap_err(), Error::Timeout, "a loan");
    one.lend(100);
    assert_eq!(rig.end.recv(ONE, TAG).unwrap().len(), 100);

    one.tell(Kind::BEGIN, 50);
    assert_eq!(rig.end.mprobe_timeout(ONE, TAG, BRIEF).unwrap().status().len(), 50);
}

#[test]
fn parts_go_straight_to_a_buffer_unless_its_receive_would_soon_have_to_copy_them_back() {
    for (deadline, has_begun, is_straight) in [
        (Deadline::Never, true, true),
        (Deadline::After(BRIEF), false, true),
        (Deadline::After(BRIEF), true, false),
        (Deadline::Now, false, false),
    ] {
        let mut rig = Rig::new(2, "");
        rig.peer(ONE).tell(Kind::BEGIN, 3);
        has_begun.then(|| rig.peer(ONE).say(Kind::PART, 0, &[7]));
        rig.turn();
        let id = rig.post(FROM_ONE, 3, deadline);
        rig.peer(ONE).say(Kind::PART, 0, &[7]);
        rig.turn();
        let buffer = rig.engine().finish(id, Ok(())).contents.take_bytes().unwrap();
        assert_eq!(buffer[0] == 7, is_straight, "{deadline:?}, {has_begun}");
    }
}

#[test]
fn a_receive_cannot_be_cancelled_once_a_later_message_of_its_sender_is_matched() {
    let mut rig = Rig::new(2, "");
    let [mut first, _second] = [(); 2].map(|()| rig.end.irecv(ONE, TAG).unwrap());
    rig.peer(ONE).announce(0, (1, 8), false);
    rig.peer(ONE).send(0, 8);
    rig.turn();
    assert_eq!(rig.end.cancel(&mut first), Ok(false));
}

#[test]
fn a_receive_from_any_source_turns_to_another_once_its_sender_has_paused_for_a_millisecond() {
    let mut rig = Rig::new(3, "");
    solo::TICK.set(Duration::ZERO);
    let id = rig.post(FROM_ANY, 8, Deadline::Never);
    rig.peer(ONE).tell(Kind::BEGIN, 8);
    rig.turn();
    rig.peer(TWO).send(0, 8);
    let mut outcome_after = |pause, has_moved: bool| {
        solo::pass(pause);
        has_moved.then(|| rig.peer(ONE).say(Kind::PART, 0, &[7]));
        rig.turn();
        rig.engine().outcome(id).map(|status| status.unwrap().source)
    };
    assert_eq!(outcome_after(900 * MICROSECOND, true), None);
    assert_eq!(outcome_after(1000 * MICROSECOND, false), None);
    assert_eq!(outcome_after(MICROSECOND, false), Some(TWO));
}

#[test]
fn a_receive_that_cannot_wait_takes_the_message_that_is_whole() {
    let mut rig = Rig::new(3, "");
    rig.peer(ONE).tell(Kind::BEGIN, 8);
    rig.turn();
    rig.peer(TWO).send(0, 8);
    rig.turn();
    assert_eq!(rig.end.try_recv(Any, Any).unwrap().source(), TWO);
}

#[test]
fn only_the_programs_own_messages_are_truncated_and_none_is_put_back_so() {
    let mut rig = Rig::new(2, "");
    rig.end.truncate_long_messages();
    let inner = Pattern { context: Within::OWN.inner_context(), ..FROM_ONE };
    let [own, inner] = [FROM_ONE, inner].map(|pattern| rig.post(pattern, 2, Deadline::Never));
    (0..2).for_each(|context| rig.peer(ONE).say_in(context, Kind::WHOLE, 0, &[7; 3]));
    rig.turn();
    let too_small = Error::BufferTooSmall { needed: 3, available: 2 };
    assert_eq!(rig.engine().outcome(inner), Some(Err(too_small)));
    assert_eq!(rig.engine().outcome(own).unwrap().unwrap().len(), 3);
    rig.engine().abandon(own);
    assert_eq!(rig.end.try_recv(ONE, TAG).unwrap_err(), Error::WouldBlock);
}

#[test]
fn the_room_for_a_flood_is_given_back_and_that_for_usual_traffic_is_kept() {
    let mut rig = Rig::new(2, "");
    let mut pass_through_the_queue = |count| {
        allocation_counter::measure(|| {
            for _ in 0..count {
                rig.peer(ONE).say(Kind::WHOLE, 0, &[]);
                rig.turn();
            }
            (0..count).for_each(|_| _ = rig.end.try_recv(ONE, TAG).unwrap());
        })
    };
    pass_through_the_queue(100);
    assert_eq!(pass_through_the_queue(100).count_total, 0);
    let flood = pass_through_the_queue(5000);
    assert!(flood.bytes_max > 500_000 && flood.bytes_current < 10_000, "{flood:?}");
}

#[test]
fn a_named_receive_starts_a_link_and_a_wait_for_anyone_only_watches() {
    let mut rig = Rig::unlinked(3, "");
    (0..2).for_each(|_| rig.engine().check_writers(Within::OWN, Deadline::Never).unwrap());
    let _receive = rig.end.irecv(TWO, Tag(1));
    let standings = [ONE, TWO].map(|rank| rig.engine().standing(rank));
    assert_eq!(standings, [Standing::Watched, Standing::Linking]);
}

#[test]
fn a_thread_that_gives_up_a_matched_probe_leaves_the_next_message_alone() {
    let rig = Rig::new(2, "");
    let (one, shared) = (rig.peer(ONE), rig.end.share());
    assert_eq!(shared.mprobe_timeout(ONE, TAG, BRIEF).unwrap_err(), Error::Timeout);
    one.send(0, 8);
    assert_eq!(shared.recv_timeout(ONE, TAG, BRIEF).unwrap().len(), 8);
}
