//! Who gets a message, and what a matched probe promises.

use std::sync::mpsc;

use super::rig::*;
use crate::engine::{
    Context, Deadline, Holder, Mode, Pattern, Probe, Send, Source, Standing, Target, Within,
};
use crate::layout::{Kind, Traits};
use crate::{Cause, Error, Tag};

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

    one.announce(0, (1, 100), Traits::LENT);
    one.tell(Kind::RESUME, 1);
    assert_eq!(rig.end.mprobe_timeout(ONE, TAG, BRIEF).unwrap_err(), Error::Timeout, "a loan");
    one.lend(100);
    assert_eq!(rig.end.recv(ONE, TAG).unwrap().len(), 100);

    one.begin(0, (2, 50));
    assert_eq!(rig.end.mprobe_timeout(ONE, TAG, BRIEF).unwrap().status().len(), 50);
}

#[test]
fn the_receive_of_a_matched_message_fails_if_its_sender_has_given_it_up_or_left_since() {
    type End = fn(&Peer);
    let ends: [(End, _); 2] = [
        (|one| one.tell(Kind::WITHDRAW, 1), Error::Cancelled),
        (Peer::leave, Error::PeerGone { rank: ONE, cause: Cause::Exited }),
    ];
    for (end, error) in ends {
        let (mut rig, one) = with_one(Rig::new(2, ""));
        one.begin(0, (1, 3));
        let matched = rig.end.mprobe(ONE, TAG).unwrap();
        end(&one);
        rig.settle();
        assert_eq!(rig.end.recv_matched_into(matched, &mut [0; 3]), Err(error));
    }
}

#[test]
fn a_matched_message_is_not_received_once_another_thread_has_closed_the_endpoint() {
    let (mut rig, one) = with_one(Rig::new(2, ""));
    one.send(0, 3);
    let id = rig.post_for(FROM_ONE, Target::Probe(Probe::Matched), NEVER);
    assert_eq!(rig.got(id), Some((ONE, 3)));
    rig.end.leave();
    rig.engine().receive_matched(id, || Target::Message(None), true);
    assert_eq!(rig.engine().outcome(id), Some(Err(Error::Closed)));
}

#[test]
fn a_request_that_is_too_short_for_its_matched_message_leaves_it_to_the_next() {
    let ((mut rig, one), mut buffer) = (with_one(Rig::new(2, "")), [0; 2]);
    one.send(0, 3);
    let matched = rig.end.mprobe(ONE, TAG).unwrap();
    let outcome = rig.end.scope(|scope| scope.irecv_matched_into(matched, &mut buffer).map(drop));
    assert_eq!((outcome, buffer), (Err(Error::BufferTooSmall { needed: 3, available: 2 }), [0; 2]));
    assert_eq!(*rig.end.try_recv(ONE, TAG).unwrap(), [7; 3]);
}

#[test]
fn a_receive_that_has_matched_cannot_be_cancelled_and_loses_nothing_if_it_is_dropped() {
    let (mut rig, one) = with_one(Rig::new(2, ""));
    let mut request = rig.end.irecv_into(ONE, TAG, vec![0; 3]).unwrap();
    one.begin(0, (1, 3));
    one.say(Kind::PART, 0, &[1, 2]);
    rig.settle();
    assert_eq!(rig.end.cancel(&mut request), Ok(false));
    drop(request);
    rig.turn();
    one.part(1);
    assert_eq!(*rig.end.recv(ONE, TAG).unwrap(), [1, 2, 7]);
}

#[test]
fn a_send_in_parts_can_be_cancelled_only_if_it_is_timed_and_else_goes_on_when_abandoned() {
    const LEN: usize = 10_000;
    for is_timed in [false, true] {
        let (mut rig, one) = with_one(Rig::new(2, "max_frag_size=1k max_in_flight=2"));
        let mut send = Send::new(TO_ONE, Source::Borrowed(&[7; LEN]), Mode::Blocking);
        send.is_timed = is_timed;
        let id = rig.engine().send(send, Holder::Call).unwrap();
        rig.engine().cancel(id);
        assert_eq!(rig.engine().outcome(id), is_timed.then_some(Err(Error::Cancelled)));
        rig.engine().abandon(id);
        let heard = Vec::from_iter((0..40).flat_map(|_| (rig.turn(), one.heard()).1));
        let sent: u64 = heard.iter().filter(|it| it.0 == Kind::PART).map(|it| it.1).sum();
        let is_withdrawn = heard.last().unwrap().0 == Kind::WITHDRAW;
        assert_eq!((sent < LEN as u64, is_withdrawn), (is_timed, is_timed));
        assert!(rig.engine().core.requests.is_empty());
    }
}

#[test]
fn a_long_scope_does_not_grow_by_the_requests_that_it_has_waited_for() {
    let mut rig = Rig::new(2, "");
    let (one, mut buffers) = (rig.peer(ONE), [[0; 0]; 10_000]);
    let memory = allocation_counter::measure(|| {
        let received = rig.end.scope(|scope| {
            buffers.iter_mut().try_for_each(|buffer| {
                let mut request = scope.irecv_into(ONE, TAG, buffer)?;
                one.say(Kind::WHOLE, 0, &[]);
                scope.wait(&mut request).map(drop)
            })
        });
        assert_eq!(received, Ok(()));
    });
    assert!(memory.bytes_max < 10_000, "{memory:?}");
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
