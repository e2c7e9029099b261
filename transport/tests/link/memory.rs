//! A pool grows only when it must, and gets everything back.

use shmlink::link::{Cells, Sent, Usage};
use shmlink::platform::{Cookie, Note, Update};
use shmlink::{Cause, Rank};

use crate::rig::{End, HEADER, LONG, bare, job, star};

#[test]
fn one_fragment_serves_every_link_and_every_length_up_to_its_own() {
    let [hub, peers @ ..] = &mut star::<3>("free_list_num=1 fifo_size=4 eager_limit=1000");
    for (peer, len) in [(0, 1000), (1, 49), (0, 999), (1, 1000)] {
        hub.send(peer as u32 + 1, &LONG[..len]);
        peers[peer].tick();
    }
    assert_eq!(hub.count(Note::PoolGrew), 1);
}

#[test]
fn a_link_takes_back_its_fragments_when_it_runs_out_of_them_or_of_tickets() {
    for (settings, burst) in [("free_list_num=1", 1), ("free_list_num=8", 4)] {
        let [sender, receiver] = &mut bare(settings, Cookie::default());
        for sent in 1..=12 {
            assert_eq!(sender.link.send(&mut sender.pool, HEADER, LONG, None), Ok(Sent::Done));
            assert!(sender.pool.fragments_out() <= burst);
            if sent % burst == 0 {
                assert_eq!(receiver.poll(), Ok(true));
            }
        }
    }
}

#[test]
fn a_link_with_spares_of_both_takes_them_back_every_32_sends() {
    let [hub, peer] = &mut star("free_list_num=100 fifo_size=4");
    let most_out = (0..100).map(|_| {
        hub.send(1, LONG);
        peer.tick();
        hub.mesh.pool().fragments_out()
    });
    assert_eq!(most_out.max(), Some(32));
}

#[test]
fn usage_tells_fragments_from_loans() {
    let [hub, _peer] = &mut star("");
    hub.send(1, LONG);
    (0..2).for_each(|_| _ = hub.lend(1, 1));
    for peer in [None, Some(Rank(1))] {
        assert_eq!(hub.mesh.usage(peer), Usage { fragments_out: 1, loans_out: 2, is_full: false });
    }
}

#[test]
fn a_loan_that_has_come_back_is_the_next_of_its_size() {
    let [hub, peer] = &mut star("");
    drop(hub.mesh.loan(1 << 16));
    let first = hub.lend(1, 100);
    peer.tick();
    let lease = peer.heard.leases.pop().unwrap();
    assert_eq!((lease.len_bytes(), format!("{lease:?}")), (100, "Lease { len: 100, .. }".into()));
    drop(lease);
    assert_eq!(hub.lend(1, 200), first);
}

#[test]
fn in_a_ping_pong_two_blocks_take_turns_unless_they_would_take_much_of_the_cap() {
    for (len, takes_turns) in [(1 << 15, true), (1 << 16, false)] {
        let [hub, peer] = &mut star("max_loan_memory=1M");
        let blocks = [(); 5].map(|()| {
            let block = hub.lend(1, len);
            peer.tick();
            peer.heard.leases.clear();
            peer.send(0, b"reply");
            hub.tick();
            block
        });
        assert_eq!((blocks[2] != blocks[3], blocks[2]), (takes_turns, blocks[4]));
    }
}

#[test]
fn idle_loans_make_room_for_another_size_within_the_cap() {
    let [end] = &mut job("max_loan_memory=16k");
    let mut loan = |len| end.mesh.loan(len).unwrap();
    let kept = loan(8192);
    drop([loan(4096), loan(4096)]);
    let (second, third) = (loan(8192), loan(4096));
    assert!(kept.is_some() && second.is_some() && third.is_none());
}

#[test]
fn a_loan_that_is_dropped_unsent_forbids_one_sleep() {
    let [end] = &mut job("max_loan_memory=4k");
    let loan = end.mesh.loan(1).unwrap();
    end.mesh.arm();
    assert!(end.mesh.loan(1).unwrap().is_none() && end.may_sleep());
    drop(loan);
    assert!(!end.may_sleep());
    end.mesh.arm();
    assert!(end.may_sleep());
}

#[test]
fn a_pool_knows_its_own_loans() {
    let [ours, theirs] = &mut job("");
    let loan = ours.mesh.loan(1).unwrap().unwrap();
    assert!(ours.mesh.pool().owns(&loan) && !theirs.mesh.pool().owns(&loan));
}

#[test]
fn a_pool_has_at_most_16_384_pieces() {
    let [end] = &mut job("");
    let loans: Vec<_> = (0..=1 << 14).map_while(|_| end.mesh.loan(1).ok()).collect();
    assert_eq!(loans.len(), 1 << 14);
}

#[test]
fn what_an_ended_link_had_lent_comes_back_when_the_peer_lets_go() {
    let [hub, peer] = &mut star("");
    (0..2).for_each(|_| _ = hub.lend(1, 1));
    hub.mesh.disconnect(Rank(1), Cause::Disconnected);
    peer.tick();
    for held in [2, 1, 0] {
        peer.heard.leases.truncate(held);
        hub.tick();
        assert_eq!(hub.mesh.usage(None).loans_out as usize, held);
    }
}

#[test]
fn two_ends_that_part_with_unread_fragments_do_not_wait_for_each_other() {
    let mut ends = star::<2>("");
    ends.iter_mut().zip([1, 0]).for_each(|(end, peer)| end.send(peer, LONG));
    for (end, peer) in ends.iter_mut().zip([1, 0]) {
        end.mesh.disconnect(Rank(peer), Cause::Disconnected);
    }
    for end in &mut ends {
        end.tick();
        assert_eq!(end.mesh.usage(None), Usage::default());
    }
}

#[test]
fn cells_lie_side_by_side_until_their_memory_is_released() {
    let [end] = &mut job("");
    let (memory, piece) = end.mesh.pool_mut().cut_cells(4096).unwrap();
    let cells = Cells(memory);
    cells.put(0, &[1_u64, 2]);
    assert_eq!(cells.update::<u64>(1, Update::Add(5)), 2);
    assert_eq!([0, 1].map(|index| cells.load::<u64>(index)), [1, 7]);
    end.mesh.pool_mut().release_cells(piece);
    assert_eq!(cells.load::<u64>(1), 0);
}

#[test]
fn the_place_of_released_cells_goes_to_later_cells_as_zeros_and_never_to_a_loan() {
    let [end] = &mut job("");
    let pool = end.mesh.pool_mut();
    let [(late_writer, first), (_, second), (_, third)] =
        [8; 3].map(|len| pool.cut_cells(len).unwrap());
    [first, third, second].into_iter().for_each(|piece| pool.release_cells(piece));
    let loan = pool.loan(8).unwrap().unwrap();
    Cells(late_writer).put(0, &[u64::MAX]);
    assert_eq!(*loan, [0; 8]);
    let (memory, all_three) = pool.cut_cells(3 << 16).unwrap();
    assert_eq!((all_three.offset, Cells(memory).load::<u64>(0)), (first.offset, 0));
}

#[test]
fn a_loan_that_is_waited_for_forbids_a_sleep_when_it_is_reaped() {
    let [hub, peer] = &mut star("max_loan_memory=4k");
    hub.lend(1, 1);
    peer.tick();
    assert!(hub.mesh.loan(1).unwrap().is_none());
    hub.mesh.arm();
    assert!(hub.mesh.loan(1).unwrap().is_none() && hub.may_sleep());
    peer.heard.leases.clear();
    assert!(hub.mesh.usage(None).loans_out == 0 && !hub.may_sleep());
}

#[test]
fn a_loan_for_one_peer_is_given_back_if_it_is_foreign_or_the_peer_is_full() {
    let [hub, peer] = &mut star("max_in_flight=2");
    let foreign = peer.mesh.loan(1).unwrap().unwrap();
    let [first, second] = [2, 3].map(|len| hub.mesh.loan(len).unwrap().unwrap());
    let lend = |loan| hub.mesh.lend_to_one(Rank(1), HEADER, loan).map_err(|loan| loan.len());
    assert_eq!([foreign, first, second].map(lend), [Err(1), Ok(()), Err(3)]);
    peer.tick();
    assert_eq!(Vec::from_iter(peer.heard.leases.iter().map(|lease| lease.len())), [2]);
}

#[test]
fn loans_of_varying_sizes_keep_their_memory_while_they_are_in_use_and_then_lose_it() {
    let [end] = &mut job("");
    let count_use = |end: &mut End, len: usize| {
        let mut loan = end.mesh.loan(len).unwrap().unwrap();
        loan[len - 1] += 1;
        loan[len - 1]
    };
    for round in 1..=3 {
        assert_eq!([5 << 20, 7 << 20].map(|len| count_use(end, len)), [round; 2]);
        end.tick();
    }
    end.mesh.arm();
    assert!(!end.may_sleep());
    end.tick();
    assert!(end.may_sleep());
    assert_eq!(count_use(end, 5 << 20), 1);
}

#[test]
fn a_loan_cannot_be_released_as_if_it_were_cells() {
    let [end] = &mut job("");
    let mut loan = end.mesh.pool_mut().loan(4096).unwrap().unwrap();
    loan.fill(7);
    end.mesh.pool_mut().release_cells(shmlink::layout::Extent { offset: 0, len: 4096 });
    assert_eq!(*loan, [7; 4096]);
}
