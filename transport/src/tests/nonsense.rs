//! Frames that no correct peer sends.

use super::rig::*;
use crate::layout::{Kind, Show};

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
    for (max_requests, limit) in [(1, 1 << 20), (600_000, 1_200_000)] {
        let mut rig = Rig::new(2, &format!("max_requests={max_requests}"));
        fill_link(&mut rig);
        (1..limit).for_each(|_| rig.engine().send_piece(TO_ONE, &[]).unwrap());
        let complaints = [1, 2].map(|id| {
            rig.peer(ONE).announce(0, (id, 0), false);
            rig.peer(ONE).tell(Kind::WITHDRAW, id);
            rig.complaint(ONE)
        });
        assert_eq!(complaints, [None, Some("requests whose answers it does not read")]);
    }
}
