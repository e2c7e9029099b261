//! Where an endpoint that follows MPI differs.

use super::rig::*;
use crate::engine::{Holder, Mode, Pattern, Send, SendKind, Source, Within};
use crate::layout::{Kind, Traits};
use crate::{Any, Error, Rank};

#[test]
fn even_a_receive_from_any_source_matches_an_announcement_and_stays_with_it() {
    let (mut rig, one) = with_one(Rig::of_mpi(3, "max_unmatched=1k"));
    let id = rig.post(FROM_ANY, 2000, NEVER);
    one.announce(0, (1, 2000), Traits::NONE);
    rig.settle();
    rig.peer(TWO).send(0, 8);
    rig.engine().cancel(id);
    assert_eq!((rig.got(id), one.heard()), (None, vec![(Kind::CLEAR_TO_SEND, 1)]));
    one.resume(1, 2000);
    assert_eq!((rig.got(id), rig.buffer(id)), (Some((ONE, 2000)), vec![7; 2000]));
}

#[test]
fn only_the_programs_own_messages_are_truncated_and_none_is_put_back_so() {
    let mut rig = Rig::of_mpi(2, "");
    let inner = Pattern { context: Within::OWN.context().inner(), ..FROM_ONE };
    let [own, inner] = [FROM_ONE, inner].map(|pattern| rig.post(pattern, 2, NEVER));
    (0..2).for_each(|context| rig.peer(ONE).say_in(context, Kind::WHOLE, 0, &[7; 3]));
    assert_eq!(rig.got(own), Some((ONE, 3)));
    let too_small = Error::BufferTooSmall { needed: 3, available: 2 };
    assert_eq!(rig.engine().outcome(inner), Some(Err(too_small)));
    rig.engine().abandon(own);
    assert_eq!(rig.end.try_recv(ONE, TAG).unwrap_err(), Error::WouldBlock);
}

#[test]
fn the_end_of_a_truncated_message_takes_no_memory_however_it_comes() {
    const LEN: u64 = 60_000;
    type Way = fn(&Peer);
    let ways: [Way; 2] = [
        |one| _ = one.show(0, (1, LEN), Traits::WAITING),
        |one| {
            one.begin(0, (1, LEN));
            (0..20).for_each(|_| one.part(LEN as usize / 20));
        },
    ];
    for send in ways {
        let (mut rig, one) = with_one(Rig::of_mpi(2, ""));
        let id = rig.post(FROM_ONE, 4000, NEVER);
        send(&one);
        let memory = allocation_counter::measure(|| rig.settle());
        assert!(memory.bytes_max < LEN / 4, "{memory:?}");
        assert_eq!((rig.got(id), rig.buffer(id)), (Some((ONE, LEN as usize)), vec![7; 4000]));
    }
}

#[test]
fn all_senders_share_one_reserve_of_which_long_messages_get_a_quarter() {
    // Each costs 8 KiB, of 64.
    const LEN: u64 = (8 << 10) - 256;
    for (max_frag_size, admitted) in [("8k", 7), ("4k", 2)] {
        let mut rig = Rig::of_mpi(4, &format!("max_unmatched=64k max_frag_size={max_frag_size}"));
        let peers = [ONE, TWO, Rank(3)].map(|rank| rig.peer(rank));
        let cleared = |rig: &mut Rig| {
            rig.settle();
            peers.iter().flat_map(Peer::kinds).filter(|&kind| kind == Kind::CLEAR_TO_SEND).count()
        };
        let mut count = 0;
        for peer in &peers {
            (1..=4).for_each(|id| peer.announce(0, (id, LEN), Traits::NONE));
            count += cleared(&mut rig);
        }
        assert_eq!(count, admitted);
        peers[0].resume(1, 4096);
        peers[0].part(LEN as usize - 4096);
        rig.end.recv(ONE, Any).unwrap();
        assert_eq!(cleared(&mut rig), 1, "the room goes to the next");
    }
}

#[test]
fn a_receiver_forgets_a_cancelled_message_unless_it_has_been_matched_or_probed() {
    type Meet = fn(&mut Rig);
    let cases: [(Meet, _); 3] = [
        (|_| {}, true),
        (|rig| _ = rig.post(FROM_ONE, 2000, NEVER), false),
        (|rig| _ = rig.end.probe(ONE, TAG).unwrap(), false),
    ];
    for (meet, is_forgotten) in cases {
        for is_whole in [false, true] {
            let (mut rig, one) = with_one(Rig::of_mpi(2, "max_unmatched=1k"));
            let traits = Traits::SYNCHRONOUS.with(Traits::FOLLOWS, is_whole);
            one.announce(0, (1, if is_whole { 8 } else { 2000 }), traits);
            is_whole.then(|| one.part(8));
            rig.settle();
            meet(&mut rig);
            one.tell(Kind::CANCEL, 1);
            rig.settle();
            assert_eq!(one.heard().contains(&(Kind::CANCELLED, 1)), is_forgotten);
            assert!(!is_forgotten || rig.end.try_probe(ONE, TAG) == Err(Error::WouldBlock));
        }
    }
}

#[test]
fn a_cancelled_send_ends_as_its_receiver_says() {
    type Answer = fn(&Peer, u64);
    let answers: [(Answer, _); 3] = [
        (|one, id| one.tell(Kind::CANCELLED, id), Err(Error::Cancelled)),
        (|one, _| one.leave(), Err(Error::Cancelled)),
        (|one, id| one.tell(Kind::MATCHED, id), Ok(())),
    ];
    for (answer, outcome) in answers {
        let (mut rig, one) = with_one(Rig::of_mpi(2, ""));
        let mut send = Send::new(TO_ONE, Source::Borrowed(&[7]), Mode::Nonblocking);
        send.kind = SendKind::Synchronous;
        let send = rig.engine().send(send, Holder::Call).unwrap();
        let id = one.announcement().id;
        (0..2).for_each(|_| rig.engine().cancel(send));
        assert_eq!((one.heard(), rig.engine().outcome(send)), (vec![(Kind::CANCEL, id)], None));
        answer(&one, id);
        rig.settle();
        assert_eq!(rig.engine().outcome(send).unwrap().map(drop), outcome);
    }
}

#[test]
fn a_send_that_is_cancelled_on_its_way_asks_again_once_it_has_gone() {
    let (mut rig, one) = with_one(Rig::of_mpi(2, "max_unmatched=1k"));
    let mut request = rig.end.issend(ONE, TAG, vec![7; 2000]).unwrap();
    let id = one.announcement().id;
    one.tell(Kind::CLEAR_TO_SEND, id);
    assert_eq!(rig.end.cancel(&mut request), Ok(false));
    rig.settle();
    assert_eq!(one.kinds(), [Kind::CANCEL, Kind::RESUME, Kind::PART, Kind::CANCEL]);
}
