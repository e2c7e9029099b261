//! The frames of collective calls.

use std::cell::RefCell;
use std::rc::Rc;

use super::rig::*;
use super::support::solo::Solo;
use super::support::threads::assert_fails;
use crate::layout::{Header, Kind, Opening, PartEntry};
use crate::{Collective, Endpoint, Error, Rank, op};

const INNER: u32 = 1;
const BARRIER: [u64; 2] = [1 | 1 << 24, 0];

/// An opening that brings no data.
fn opening(signature: [u64; 2]) -> [u8; Opening::LEN] {
    Opening { signature, len: 0 }.encode()
}

fn notice(peer: &Peer, position: u8) {
    let notice = [&[position, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0][..], b"why"].concat();
    peer.say_in(INNER, Kind::NOTICE, position.into(), &notice);
}

fn abandoned() -> Error {
    Error::Abandoned { rank: ONE, reason: "why".to_owned() }
}

/// The ranks that have got a notice since they last looked.
fn notified(rig: &Rig) -> Vec<u32> {
    (1..rig.job.size).filter(|&rank| rig.peer(Rank(rank)).kinds().contains(&Kind::NOTICE)).collect()
}

/// Runs `calls` against a partner that sends every piece back, and gives the pieces' lengths.
fn mirrored(rig: &mut Rig, calls: impl FnOnce(&mut Endpoint<Solo>)) -> Vec<usize> {
    let (one, lengths) = (rig.peer(ONE), Rc::new(RefCell::new(Vec::new())));
    let seen = Rc::clone(&lengths);
    let reflect = move |peer: &Peer| {
        for (header, body) in peer.frames() {
            seen.borrow_mut().extend(header.kind.has_data().then_some(body.len()));
            assert!(peer.try_say(header, &body));
        }
    };
    one.during(reflect, || calls(&mut rig.end));
    lengths.take()
}

#[test]
fn data_goes_with_its_signature_or_in_pieces_of_up_to_64_kib() {
    for (len, expected) in [
        (1024, vec![24 + 1024]),
        (33_000, vec![24, 33_000]),
        (300_000, vec![24, 65_536, 65_536, 65_536, 65_536, 37_856]),
    ] {
        let lengths = mirrored(&mut Rig::new(2, "single_copy=off"), |end| {
            end.run(Collective::all_to_all_in_place(&mut vec![0u32; len / 2])).unwrap();
        });
        assert_eq!(lengths, expected);
    }
}

#[test]
fn a_repeated_call_allocates_nothing() {
    let (mut rig, mut values) = (Rig::new(1, ""), [1; 9]);
    let mut sum = || rig.end.run(Collective::all_reduce_in_place(&mut values, op::Sum)).unwrap();
    (0..40).for_each(|_| sum());
    assert_eq!(allocation_counter::measure(sum).count_total, 0);
}

#[test]
fn a_call_of_several_segments_starts_with_the_first_each_time() {
    let (mut rig, input) = (Rig::new(1, ""), vec![7u8; 300_000]);
    for _ in 0..2 {
        let mut output = vec![0; input.len()];
        rig.end.run(Collective::scan(&input, &mut output, op::Sum)).unwrap();
        assert!(output == input);
    }
}

#[test]
fn an_opening_is_put_together_from_its_parts_though_another_sender_leaves_one_unfinished() {
    let (mut rig, whole) = (Rig::new(3, ""), opening([2 | 1 << 24 | 1 << 32, 0]));
    for rank in [ONE, TWO] {
        rig.peer(rank).say_in(INNER, Kind::PIECE_PART, 0, &whole[..5]);
    }
    rig.turn();
    rig.peer(ONE).say_in(INNER, Kind::OPENING, 0, &whole[5..]);
    rig.peer(TWO).leave();
    assert_eq!(rig.end.run(Collective::broadcast(ONE, &mut [0u8; 0])), Ok(()));
}

#[test]
fn a_table_cannot_place_a_part_outside_its_post() {
    let call = |rig: &mut Rig| {
        let mut values = [1u8, 2, 3];
        let call = Collective::all_to_all_in_place(&mut values).varying(&[0..1, 1..2, 2..3]);
        rig.end.run_timeout(call, BRIEF).map(|()| values)
    };
    // The peers answer with the rank's own post, which has two parts behind a table of 32 bytes.
    let mut first = Rig::new(3, "");
    call(&mut first).unwrap_err();
    let (header, post) = first.peer(ONE).frames().remove(0);
    let answered_with = |offset| {
        let (mut rig, mut post) = (Rig::new(3, ""), post.clone());
        post[Opening::LEN..][..PartEntry::LEN]
            .copy_from_slice(&PartEntry { offset, len: 1 }.encode());
        assert!([ONE, TWO].iter().all(|&rank| rig.peer(rank).try_say(header, &post)));
        call(&mut rig)
    };
    assert_eq!([32, 33].map(answered_with), [Ok([1, 2, 2]), Ok([1, 3, 3])]);
    for offset in [34, u32::MAX] {
        assert_fails(answered_with(offset), "rank 2");
    }
}

#[test]
fn a_frame_that_waits_for_room_keeps_its_call_from_ending() {
    let mut rig = Rig::new(2, "");
    fill_link(&mut rig);
    rig.peer(ONE).say_in(INNER, Kind::OPENING, 0, &opening(BARRIER));
    assert_eq!(rig.end.run_timeout(Collective::barrier(), BRIEF), Err(Error::Timeout));
}

#[test]
fn a_root_stops_a_window_ahead_of_what_its_partner_has_taken() {
    let mut rig = Rig::new(2, "");
    let broadcast = |rig: &mut Rig| {
        rig.peer(ONE).frames();
        rig.end.run_timeout(Collective::broadcast(Rank(0), &mut [0u8; 24]), BRIEF)
    };
    assert!((0..126).all(|_| broadcast(&mut rig).is_ok()));
    rig.peer(ONE).say_in(INNER, Kind::TAKEN, 0, &(2u64 << 11).to_le_bytes());
    assert_eq!([(); 3].map(|()| broadcast(&mut rig)), [Ok(()), Ok(()), Err(Error::Timeout)]);
}

#[test]
fn a_notice_fails_the_calls_from_its_position_on_but_only_the_barrier_in_its_place() {
    for (position, barrier, call) in
        [(0, abandoned(), abandoned()), (1, Error::Timeout, Error::Timeout)]
    {
        let mut rig = Rig::new(2, "");
        notice(&rig.peer(ONE), position);
        assert_eq!(rig.end.barrier_timeout(BRIEF), Err(barrier));
        let mut rig = Rig::new(2, "");
        notice(&rig.peer(ONE), position);
        assert_eq!(rig.end.run_timeout(Collective::barrier(), BRIEF), Err(call));
        assert!(rig.end.run(Collective::barrier()).is_err());
    }
}

#[test]
fn a_query_from_another_call_fails_this_one_whether_it_comes_early_or_late() {
    let query = |rig: &mut Rig| {
        rig.peer(ONE).say_in(INNER, Kind::QUERY, 0, &opening(BARRIER));
        rig.turn();
    };
    let broadcast = |rig: &mut Rig| rig.end.run(Collective::broadcast(Rank(0), &mut [0u8]));
    for is_early in [true, false] {
        let mut rig = Rig::new(2, "");
        if !is_early {
            broadcast(&mut rig).unwrap();
        }
        query(&mut rig);
        assert_fails(broadcast(&mut rig), "rank 1 has Collective::barrier");
        assert_eq!(notified(&rig), [1]);
    }
}

#[test]
fn a_failure_is_told_to_the_neighbours_in_the_tree_and_to_the_partners() {
    let mut rig = Rig::new(12, "");
    assert!(rig.end.run_timeout(Collective::barrier(), BRIEF).is_err());
    assert_eq!(notified(&rig), [1, 2, 3, 4, 5, 6, 7, 8]);
    let parts = &mut [0u8; 12_000];
    assert!(rig.end.run_timeout(Collective::gather_in_place(Rank(0), parts), BRIEF).is_err());
    assert_eq!(notified(&rig), Vec::from_iter(1..12));
}

#[test]
fn a_call_in_the_background_fails_with_its_partner() {
    let mut rig = Rig::new(2, "");
    let one = rig.peer(ONE);
    let outcome = rig.end.scope(|scope| {
        let mut request = scope.start(Collective::barrier())?;
        one.leave();
        scope.wait_timeout(&mut request, BRIEF)
    });
    assert!(matches!(outcome, Err(Error::PeerGone { rank: ONE, .. })), "{outcome:?}");
}

#[test]
fn all_handles_on_a_built_in_communicator_count_its_calls_together() {
    let mut rig = Rig::new(2, "");
    for _ in 0..2 {
        let local = rig.end.local_communicator();
        rig.end.on(&local).run(Collective::broadcast(Rank(0), &mut [0u8])).unwrap();
    }
    assert_eq!(Vec::from_iter(rig.peer(ONE).frames().iter().map(|frame| frame.0.tag)), [0, 1]);
}

#[test]
fn a_one_sided_request_is_answered_with_the_value_that_was_there() {
    let mut rig = Rig::new(2, "");
    let (cells, _) = rig.end.open_window::<u64>(5, 1).unwrap();
    let add = crate::layout::RmaRequest::Update(0, crate::platform::Update::Add(3)).encode();
    assert!(rig.peer(ONE).try_say(Header { kind: Kind::REQUEST, context: 5, tag: add.0 }, &add.1));
    assert_eq!(rig.complaint(ONE), None);
    assert_eq!((rig.peer(ONE).frames().remove(0).1, cells.load::<u64>(0)), (vec![0; 8], 3));
}
