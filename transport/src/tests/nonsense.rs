//! Frames that no correct peer sends.

use super::rig::*;
use super::support::solo;
use crate::engine::{Buffer, Mode, Target};
use crate::layout::{Header, Invite, Kind, Traits};
use crate::{Cause, Error};

/// Those whose body is the id of a send.
const FROM_SENDERS: [Kind; 5] =
    [Kind::RESUME, Kind::WRITTEN, Kind::BLOCKED, Kind::WITHDRAW, Kind::CANCEL];
const FROM_RECEIVERS: [Kind; 5] =
    [Kind::CLEAR_TO_SEND, Kind::CLAIM, Kind::PULLED, Kind::CANCELLED, Kind::MATCHED];

#[track_caller]
fn assert_complaint(rig: &mut Rig, words: &str) {
    let complaint = rig.complaint(ONE);
    assert!(complaint.is_some_and(|it| it.contains(words)), "{complaint:?} lacks {words:?}");
}

#[test]
fn each_breach_of_the_protocol_ends_the_link_and_is_named() {
    type Breach = fn(&Peer);
    let breaches: [(&str, Breach); 19] = [
        ("no credit", |one| [0, 513].into_iter().for_each(|len| one.send(0, len))),
        ("no credit", |one| one.begin(0, (1, 769))),
        ("no credit", |one| (one.announce(0, (1, 769), Traits::NONE), one.resume(1, 769)).0),
        ("max_message_size", |one| one.announce(0, (1, 2001), Traits::NONE)),
        ("max_message_size", |one| one.announce(0, (1, u64::MAX), Traits::NONE)),
        ("belongs to no message", |one| one.part(1)),
        ("belongs to no message", |one| (one.begin(0, (1, 10)), one.part(6), one.part(6)).0),
        ("belongs to no message", |one| {
            one.announce(0, (1, 10), Traits::FOLLOWS.with(Traits::LENT, true));
            one.part(10);
        }),
        ("in the middle of another", |one| (one.begin(0, (1, 10)), one.send(0, 1)).0),
        ("in the middle of another", |one| (one.begin(0, (1, 10)), one.lend(10)).0),
        ("in the middle of another", |one| (1..3).for_each(|id| one.begin(0, (id, 10)))),
        ("in the middle of another", |one| (one.begin(0, (1, 10)), one.tell(Kind::RESUME, 1)).0),
        ("in the middle of another", |one| {
            one.announce(0, (1, 10), Traits::FOLLOWS.with(Traits::LENT, true));
            one.lend(11);
        }),
        ("in no loan", |one| one.say(Kind::LENT, 0, &[0; 8])),
        ("the bytes of no message", |one| one.tell(Kind::RESUME, 1)),
        ("the bytes of no message", |one| one.tell(Kind::WRITTEN, 1)),
        ("too many", |one| one.announce(0, (0, 900), Traits::NONE)),
        ("too many", |one| (0..2).for_each(|_| one.announce(0, (1, 900), Traits::NONE))),
        ("too many", |one| (1..5).for_each(|id| one.announce(0, (id, 900), Traits::NONE))),
    ];
    for (words, breach) in breaches {
        let mut rig = Rig::new(2, "max_unmatched=1k max_requests=2 max_message_size=2000");
        breach(&rig.peer(ONE));
        assert_complaint(&mut rig, words);
    }
}

#[test]
fn a_frame_of_a_rendezvous_must_have_its_length() {
    let others = [Kind::READY_TO_SEND, Kind::INVITE, Kind::CREDIT];
    for kind in [&FROM_SENDERS[..], &FROM_RECEIVERS, &others].concat() {
        let mut rig = Rig::new(2, "");
        rig.peer(ONE).say(kind, 0, &[1; 9]);
        assert_complaint(&mut rig, "the wrong length");
    }
}

#[test]
fn a_word_about_a_message_that_has_ended_or_is_not_the_speakers_changes_nothing() {
    let (mut rig, one) = with_one(Rig::new(3, "single_copy_min=1k"));
    let send = rig.queue(2000, Mode::Nonblocking);
    let id = one.announcement().id;
    rig.post(FROM_ONE, 8, NEVER);
    for kind in FROM_SENDERS[2..].iter().chain(&FROM_RECEIVERS) {
        rig.peer(TWO).tell(*kind, id);
        [0, id + 1, u64::MAX].into_iter().for_each(|other| one.tell(*kind, other));
    }
    [Kind::PULLED, Kind::CANCELLED, Kind::MATCHED].into_iter().for_each(|kind| one.tell(kind, id));
    one.say(Kind::INVITE, 0, &Invite { id, address: 1 }.encode());
    assert_eq!([ONE, TWO].map(|rank| rig.complaint(rank)), [None; 2]);
    assert_eq!((rig.engine().outcome(send), one.heard()), (None, vec![]));
}

/// Every sequence of two of `count` moves.
fn pairs(count: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..count * count).map(move |both| [both / count, both % count])
}

#[test]
fn whatever_a_sender_says_of_its_message_the_receive_ends_with_it_or_with_an_error() {
    for (start, moves) in (0..6).flat_map(|start| pairs(6).map(move |moves| (start, moves))) {
        let (mut rig, one) = with_one([Rig::new, Rig::of_mpi][start / 3](2, ""));
        let id = rig.post_for(FROM_ONE, Target::Buffer(Buffer::Borrowed(vec![0; 8].leak())), NEVER);
        match start % 3 {
            0 => _ = one.show(0, (1, 8), Traits::WAITING),
            1 => one.announce(0, (1, 8), Traits::SYNCHRONOUS),
            _ => one.begin(0, (1, 8)),
        }
        for kind in moves.map(|it| FROM_SENDERS.get(it).unwrap_or(&Kind::PART)) {
            rig.settle();
            one.try_say(Header::of(*kind), &1u64.to_le_bytes());
        }
        rig.settle();
        one.leave();
        solo::pass(4 * BRIEF);
        rig.settle();
        match rig.engine().outcome(id) {
            Some(Ok(status)) => assert_eq!(status.len(), 8),
            Some(Err(Error::Cancelled | Error::PeerGone { .. })) => {}
            other => panic!("{other:?} after {start}, {moves:?}"),
        }
    }
}

#[test]
fn whatever_a_receiver_says_of_a_send_that_ends_at_the_latest_with_the_link() {
    for moves in pairs(6) {
        let (mut rig, one) = with_one(Rig::new(2, "single_copy_min=1k"));
        let send = rig.queue(2000, Mode::Blocking);
        let id = one.announcement().id;
        for kind in moves.map(|it| FROM_RECEIVERS.get(it)) {
            match kind {
                Some(&kind) => one.tell(kind, id),
                None => one.say(Kind::INVITE, 0, &Invite { id, address: 0 }.encode()),
            }
            rig.settle();
        }
        one.leave();
        rig.settle();
        let outcome = rig.engine().outcome(send).unwrap().map(drop);
        let gone = Error::PeerGone { rank: ONE, cause: Cause::Exited };
        assert!([Ok(()), Err(gone)].contains(&outcome), "{outcome:?} after {moves:?}");
    }
}

#[test]
fn a_peer_that_never_reads_cannot_make_answers_pile_up_without_limit() {
    for (max_requests, limit) in [(1, 1 << 20), (600_000, 1_200_000)] {
        let mut rig = Rig::new(2, &format!("max_requests={max_requests}"));
        fill_link(&mut rig);
        (1..limit).for_each(|_| rig.vote(&[]));
        let complaints = [1, 2].map(|id| {
            rig.peer(ONE).announce(0, (id, 1 << 30), Traits::NONE);
            rig.peer(ONE).tell(Kind::CANCEL, id);
            rig.complaint(ONE)
        });
        assert_eq!(complaints, [None, Some("requests whose answers it does not read")]);
    }
}
