//! Who may copy straight between two buffers, and for how long.

use std::time::Duration;

use super::rig::*;
use super::support::{exposures, solo};
use crate::engine::{Deadline, Mode, Pattern};
use crate::layout::{Kind, Reading, Show};

const LEN: usize = 2000;
const HALF: u64 = 1000;
const DONE: (Kind, u64) = (Kind::READ, Reading::Done as u64);

fn rig() -> (Rig, Peer) {
    let rig = Rig::new(2, "single_copy_min=1k single_copy_wait=1ms");
    let one = rig.peer(ONE);
    solo::TICK.set(Duration::ZERO);
    (rig, one)
}

fn show(peer: &Peer, split: u64) {
    peer.tell(Kind::BEGIN, LEN as u64);
    let address = exposures::open(&[7; LEN]) as u64;
    peer.say(Kind::SHOW, 0, &Show { address, split }.encode());
}

#[test]
fn a_message_is_shown_only_by_a_sender_that_has_time_for_the_answer() {
    let wait = Duration::from_millis(1);
    for (mode, split) in [
        (Mode::Blocking(Deadline::Never), Some(HALF)),
        (Mode::Shared(Deadline::After(wait + Duration::from_nanos(1))), Some(HALF)),
        (Mode::Nonblocking, Some(2 * HALF)),
        (Mode::Blocking(Deadline::After(wait)), None),
        (Mode::Blocking(Deadline::Now), None),
        (Mode::Acknowledged, None),
    ] {
        let (mut rig, one) = rig();
        rig.queue(LEN, mode);
        let last = split.map_or((Kind::WHOLE, 2 * HALF), |split| (Kind::SHOW, split));
        assert_eq!(one.heard().last(), Some(&last), "{mode:?}");
    }
}

#[test]
fn a_sender_makes_sure_of_its_receiver_before_it_writes_unless_the_invitation_is_fresh() {
    for (age_us, is_written) in [(19, true), (20, false), (21, false)] {
        let (mut rig, one) = rig();
        rig.queue(LEN, Mode::Blocking(Deadline::Never));
        let buffer = exposures::open(&[0; LEN / 2]);
        one.tell(Kind::INVITE, buffer as u64);
        rig.host.record().are_peers_dead = true;
        solo::pass(Duration::from_micros(age_us));
        rig.turn();
        exposures::with(buffer, LEN / 2, |bytes| assert_eq!(bytes == [7; LEN / 2], is_written));
        assert_eq!(one.kinds().contains(&Kind::PART), !is_written);
    }
}

#[test]
fn only_a_receive_that_stays_to_the_end_lets_its_sender_write() {
    let cases: [(Pattern, _, _, _); 4] = [
        (FROM_ONE, Deadline::Never, HALF, true),
        (FROM_ONE, Deadline::Never, 2 * HALF, false),
        (FROM_ONE, Deadline::After(BRIEF), HALF, false),
        (FROM_ANY, Deadline::Never, HALF, false),
    ];
    for (pattern, deadline, split, is_invited) in cases {
        let (mut rig, one) = rig();
        rig.post(pattern, LEN, deadline);
        show(&one, split);
        rig.turn();
        let [(Kind::INVITE, address), DONE] = one.heard()[..] else { panic!("it was not read") };
        assert_eq!(address != 0, is_invited, "{pattern:?}, {deadline:?}, {split}");
    }
}

#[test]
fn a_message_that_no_receive_wants_gets_one_turn_to_meet_one() {
    for (is_met, answer) in [(true, DONE), (false, (Kind::READ, Reading::Declined as u64))] {
        let (mut rig, one) = rig();
        show(&one, HALF);
        rig.turn();
        assert_eq!(one.heard(), []);
        is_met.then(|| rig.post(FROM_ONE, LEN, Deadline::Never));
        rig.turn();
        assert_eq!(one.heard().last(), Some(&answer));
    }
}

#[test]
fn a_buffer_outlasts_the_link_and_the_request_of_a_peer_that_may_be_writing_to_it() {
    let (mut rig, one) = rig();
    let id = rig.post(FROM_ONE, LEN, Deadline::Never);
    show(&one, HALF);
    rig.turn();
    rig.end.disconnect(ONE).unwrap();
    rig.turn();
    assert!(!rig.engine().is_complete(id));
    one.leave();
    solo::pass(BRIEF);
    (0..2).for_each(|_| rig.turn());
    assert!(rig.engine().is_complete(id));

    let (mut rig, one) = self::rig();
    let request = rig.end.irecv_into(ONE, TAG, vec![0; LEN]);
    show(&one, HALF);
    rig.turn();
    drop(request);
    rig.turn();
    one.say(Kind::FINISH, 0, &[]);
    (0..2).for_each(|_| rig.turn());
    assert_eq!(rig.end.try_recv(ONE, TAG).unwrap()[0], 7, "the dropped request has put it back");
}

#[test]
fn closing_does_not_wait_for_a_peer_that_writes_to_a_buffer_of_the_engines_own() {
    let (mut rig, one) = rig();
    rig.post(FROM_ONE, LEN, Deadline::Never);
    show(&one, HALF);
    rig.turn();
    one.during(|_| panic!("it waits"), || rig.end.leave());
    assert_eq!(one.kinds(), [Kind::INVITE, Kind::READ]);
}
