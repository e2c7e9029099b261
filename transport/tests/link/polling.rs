//! Which links a poll looks at, and who is rung.

use shmlink::layout::Farewell;
use shmlink::link::{Body, Look, Sent, Token};
use shmlink::platform::Note;
use shmlink::{Cause, Rank};

use crate::rig::{End, HEADER, LONG, job, link, star};

/// Lets time pass, and gives the peers whose links have never been parked.
fn unparked(hub: &mut End, mut meanwhile: impl FnMut()) -> Vec<u32> {
    for _ in 0..3 {
        meanwhile();
        hub.tick();
    }
    let peers = hub.heard.up.iter().filter(|&&peer| hub.count(Note::Parked(peer)) == 0);
    peers.map(|peer| peer.0).collect()
}

#[test]
fn idle_links_are_parked_only_if_there_are_more_than_four() {
    assert_eq!(unparked(&mut star::<5>("")[0], || ()), [1, 2, 3, 4]);
    assert_eq!(unparked(&mut star::<6>("")[0], || ()), []);
}

#[test]
fn a_parked_link_is_left_alone_until_a_complete_look_hears_its_ring() {
    let [hub, _, caller, ..] = &mut star::<6>("");
    assert_eq!(hub.mesh.only_hot_peer(), None);
    unparked(hub, || ());
    caller.send(0, b"");
    assert!(!hub.glance(Look::Quick) && hub.mesh.hot_link(Rank(2)).is_none());
    assert!(hub.glance(Look::Complete));
    assert_eq!(hub.heard.frames, [Rank(2)]);

    unparked(hub, || ());
    assert_eq!(hub.mesh.only_hot_peer(), Some(Rank(2)), "a lone hot link stays hot");
}

#[test]
fn a_link_that_is_in_use_or_owes_a_completion_stays_hot() {
    let [hub, talker, taker, ..] = &mut star::<6>("");
    assert_eq!(hub.mesh.send(Rank(2), HEADER, LONG, Some(Token(0))), Sent::Pending);
    assert_eq!(unparked(hub, || talker.send(0, b"")), [1, 2]);
    taker.tick();
    assert_eq!(unparked(hub, || talker.send(0, b"")), [1]);
}

#[test]
fn a_link_with_news_that_nobody_has_taken_is_not_parked() {
    let [hub, talker, leaver, ..] = &mut star::<6>("");
    hub.heard.enough = Some(0);
    talker.send(0, b"");
    leaver.mesh.close(Farewell::Exited);
    assert_eq!(unparked(hub, || ()), [1, 2]);
}

#[test]
fn a_wait_for_a_loan_leaves_parked_those_who_hold_none() {
    let [hub, ..] = &mut star::<6>("max_loan_memory=4k");
    hub.lend(3, 1);
    unparked(hub, || ());
    assert!(hub.mesh.loan(1).unwrap().is_none());
    assert_eq!(hub.mesh.only_hot_peer(), Some(Rank(3)));
}

#[test]
fn a_wait_for_cells_asks_every_peer_to_ring() {
    let [hub, writer, ..] = &mut star::<6>("");
    unparked(hub, || ());
    for has_asked in [false, true] {
        hub.mesh.arm();
        hub.mesh.expect_cells();
        assert_eq!(hub.may_sleep(), has_asked);
    }
    writer.mesh.live_link(Rank(0)).unwrap().tell_of_cells();
    assert_eq!(writer.count(Note::Rang(Rank(0))), 1);

    hub.mesh.disarm();
    hub.mesh.arm();
    hub.mesh.expect_cells();
    assert!(!hub.may_sleep(), "that arming asked only for entries");
}

#[test]
fn a_poll_starts_at_the_link_in_focus_and_stops_when_it_has_enough() {
    let [hub, others @ ..] = &mut star::<4>("");
    for (taken, focus) in [3, 2, 2, 1, 3].map(Rank).into_iter().enumerate() {
        others.iter_mut().for_each(|other| other.send(0, b""));
        hub.heard.enough = Some(taken + 1);
        hub.mesh.focus(focus);
        assert!(hub.glance(Look::Quick));
        assert_eq!(hub.heard.frames[taken..], [focus]);
    }
}

#[test]
fn a_spinning_poll_takes_an_entry_from_any_link_and_ends_without_one() {
    let [hub, others @ ..] = &mut star::<4>("");
    for peer in [3, 1, 1, 2] {
        assert!(!hub.glance(Look::Spinning(100)));
        others[peer as usize - 1].send(0, b"");
        assert!(hub.glance(Look::Spinning(100)));
        assert_eq!(std::mem::take(&mut hub.heard.frames), [Rank(peer)]);
    }
}

#[test]
fn events_are_taken_only_when_they_are_due() {
    let answers_a_call = |poll: fn(&mut End, &mut End) -> bool| {
        let [hub, peer, caller] = &mut job("");
        link(hub, peer);
        caller.mesh.connect(Rank(0));
        poll(hub, peer);
        caller.tick()
    };
    assert!(!answers_a_call(|hub, _| hub.glance(Look::Quick)));
    assert!(!answers_a_call(|hub, _| hub.glance(Look::Complete)));
    assert!(answers_a_call(|hub, _| hub.glance(Look::Woken)));
    assert!(answers_a_call(|hub, _| hub.tick()));
    assert!(answers_a_call(|hub, _| {
        hub.mesh.disarm();
        hub.glance(Look::Quick)
    }));
    // What ended the sleep goes first.
    assert!(!answers_a_call(|hub, peer| {
        peer.send(0, b"");
        hub.mesh.disarm();
        hub.glance(Look::Quick)
    }));
}

#[test]
fn a_complete_look_finds_a_frame_on_a_link_that_is_up_only_at_the_sender() {
    let [hub, caller] = &mut job("");
    caller.mesh.connect(Rank(0));
    hub.tick();
    caller.tick();
    caller.send(0, b"");
    hub.glance(Look::Complete);
    assert_eq!(hub.heard.frames, [Rank(1)]);
}

#[test]
fn a_sleeper_is_rung_once_for_each_nap_and_a_poller_never() {
    let [hub, peer] = &mut star("");
    for naps in 0..6 {
        hub.mesh.arm();
        hub.mesh.disarm();
        peer.send(0, b"");
        assert_eq!(peer.count(Note::Rang(Rank(0))), naps);
        hub.mesh.arm();
        peer.send(0, b"");
        peer.send(0, b"");
        assert_eq!(peer.count(Note::Rang(Rank(0))), naps + 1);
        hub.tick();
    }
}

#[test]
fn an_acknowledgement_rings_even_if_the_receiver_then_stops_polling() {
    let [hub, peer] = &mut star("");
    assert_eq!(hub.mesh.send(Rank(1), HEADER, LONG, Some(Token(0))), Sent::Pending);
    hub.mesh.arm();
    peer.heard.enough = Some(1);
    peer.tick();
    assert_eq!(peer.count(Note::Rang(Rank(0))), 1);
}

#[test]
fn a_wait_until_a_link_is_drained_may_sleep_and_is_rung() {
    let [hub, peer] = &mut star("");
    hub.send(1, b"");
    for has_asked in [false, true] {
        hub.mesh.arm();
        assert!(!hub.mesh.is_drained(Rank(1)));
        assert_eq!(hub.may_sleep(), has_asked);
    }
    peer.tick();
    assert_eq!(peer.count(Note::Rang(Rank(0))), 1);
    assert!(hub.mesh.is_drained(Rank(1)) && hub.may_sleep());
    hub.mesh.disarm();
    assert!(hub.mesh.is_drained(Rank(1)) && !hub.may_sleep());
}

#[test]
fn the_short_cuts_take_what_a_poll_would() {
    fn copy(body: &mut impl Body) -> Option<Vec<u8>> {
        let mut bytes = vec![0; body.len_bytes()];
        body.copy_to(&mut bytes);
        Some(bytes)
    }
    let [hub, peer] = &mut star("");
    assert!(hub.mesh.hot_link(Rank(1)).unwrap().try_send_inline(HEADER, b"short"));
    hub.send(1, LONG);
    let link = peer.mesh.hot_link(Rank(0)).unwrap();
    let head = link.peek(1).unwrap();
    assert_eq!(link.take_inline(head, |body| copy(body)).unwrap(), b"short");
    let head = link.peek(1).unwrap();
    assert_eq!(link.take_pooled(head, |body| copy(body)).unwrap(), LONG);
    assert_eq!(link.peek(1), None);
}

#[test]
fn a_fifo_that_fills_or_wraps_says_so() {
    let [hub, _peer] = &mut star("fifo_size=4");
    let notes =
        |hub: &End| [Note::FifoWrapped, Note::FifoFull].map(|note| hub.count(note(Rank(1))));
    (0..4).for_each(|_| hub.send(1, b""));
    assert_eq!(notes(hub), [1, 0]);
    assert_eq!(hub.mesh.send(Rank(1), HEADER, b"", None), Sent::Blocked);
    assert_eq!(notes(hub), [1, 1]);
}

#[test]
fn a_peer_that_may_be_writing_here_goes_down_only_when_it_has_left_too() {
    let [hub, writer, _other] = &mut star("");
    hub.mesh.set_writer(Rank(1), true);
    [1, 2].into_iter().for_each(|peer| hub.mesh.disconnect(Rank(peer), Cause::Unreachable));
    hub.tick();
    assert_eq!(hub.heard.down, [(Rank(2), Cause::Unreachable)]);
    hub.mesh.arm();
    assert!(!hub.glance(Look::Quick) && hub.may_sleep());
    assert_eq!(writer.mesh.send(Rank(0), HEADER, b"", None), Sent::Blocked);
    writer.tick();
    hub.tick();
    assert_eq!(hub.heard.down[1..], [(Rank(1), Cause::Unreachable)]);
}
