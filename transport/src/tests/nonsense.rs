//! Frames that no correct peer sends.

use super::rig::*;
use crate::layout::{Header, Kind, ReadyToSend, Show};

fn show(peer: &Peer) {
    peer.say(Kind::SHOW, 0, &Show { address: 1, split: 0 }.encode());
}

#[test]
fn each_breach_of_the_protocol_ends_the_link_and_is_named() {
    type Breach = fn(&Peer);
    let breaches: [(&str, Breach); 7] = [
        ("no credit", |one| one.send(0, 769)),
        ("no credit", |one| [Kind::OFFER, Kind::BEGIN].into_iter().for_each(|k| one.tell(k, 769))),
        ("belongs to no message", |one| {
            one.tell(Kind::BEGIN, 10);
            (0..2).for_each(|_| one.say(Kind::PART, 0, &[0; 6]));
        }),
        ("an address of no message", |one| {
            one.tell(Kind::BEGIN, 10);
            one.say(Kind::PART, 0, &[0; 6]);
            show(one);
        }),
        ("an address of no message", |one| {
            one.tell(Kind::BEGIN, 10);
            (0..2).for_each(|_| show(one));
        }),
        ("too many", |one| (0..2).for_each(|_| one.announce(0, (1, 900), false))),
        ("too many", |one| (0..3).for_each(|id| one.announce(0, (id, 900), false))),
    ];
    for (words, breach) in breaches {
        let mut rig = Rig::new(2, "max_unmatched=1k max_requests=2");
        breach(&rig.peer(ONE));
        let complaint = rig.complaint(ONE);
        assert!(complaint.is_some_and(|it| it.contains(words)), "{complaint:?} lacks {words:?}");
    }
}

#[test]
fn a_peer_that_never_reads_cannot_make_answers_pile_up_without_limit() {
    let mut rig = Rig::new(2, "max_requests=1");
    let (one, ready) = (rig.peer(ONE), ReadyToSend { id: 1, len: 0, is_awaited: false }.encode());
    let mut announced = 0;
    while rig.complaint(ONE).is_none() {
        assert!(announced < (1 << 20) + 1000);
        for _ in 0..50 {
            one.say(Kind::READY_TO_SEND, 0, &ready);
            assert!(one.try_say(Header::of(Kind::WITHDRAW), &ready[..8]));
            announced += 1;
        }
    }
    assert!(announced > 1 << 20);
}
