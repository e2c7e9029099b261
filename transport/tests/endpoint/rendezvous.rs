//! Messages beyond the cap, many at a time.

use std::sync::mpsc;
use std::thread;

use shmlink::{Any, Cause, Tag};

use crate::*;

const MIB: usize = 1 << 20;

#[test]
fn two_ranks_that_each_start_65_mib_before_receiving_finish() {
    job(2, "", |me, mut endpoint| {
        let mut send = endpoint.isend(Rank(1 - me), Tag(0), vec![me as u8; 65 * MIB])?;
        let message = endpoint.recv(Any, Any)?;
        assert!(*message == vec![1 - me as u8; 65 * MIB]);
        endpoint.wait(&mut send).map(drop)
    });
}

#[test]
fn a_small_message_that_is_wanted_passes_80_mib_that_are_not() {
    job(2, "", |me, mut endpoint| {
        if me == 0 {
            let mut large = endpoint.isend(Rank(1), Tag(0), vec![7; 80 * MIB])?;
            endpoint.sleep(BRIEF)?;
            endpoint.send(Rank(1), Tag(1), b"small")?;
            return endpoint.wait(&mut large).map(drop);
        }
        assert_eq!(*endpoint.recv(Rank(0), Tag(1))?, *b"small");
        assert_eq!(endpoint.counters(Rank(0))?.bytes_received, 5);
        endpoint.recv(Rank(0), Any).map(|large| assert_eq!(large.len(), 80 * MIB))
    });
}

#[test]
#[ignore = "a deep run, which .ci/run makes"]
fn deep_a_hundred_thousand_requests_are_outstanding_and_are_matched_in_any_order() {
    const COUNT: u32 = 100_000;
    job(2, "max_unmatched=1k", |me, mut endpoint| {
        let start = |tag| match me {
            0 => endpoint.isend(Rank(1), Tag(tag), tag.to_le_bytes().to_vec()),
            _ => endpoint.irecv(Rank(0), Tag(COUNT - 1 - tag)),
        };
        let mut requests = (0..COUNT).map(start).collect::<Result<Vec<_>, _>>()?;
        endpoint.wait_all(&mut requests)?;
        for (tag, request) in (0..COUNT).rev().zip(&mut requests).filter(|_| me == 1) {
            assert_eq!(*request.take_message().unwrap(), tag.to_le_bytes());
        }
        Ok(())
    });
}

#[test]
fn the_cap_on_requests_is_an_error_that_names_it() {
    let mut endpoint = alone("max_requests=2");
    let mut held = vec![endpoint.irecv(Any, Any).unwrap(), endpoint.irecv(Any, Any).unwrap()];
    for refused in [endpoint.irecv(Any, Any), endpoint.isend(Rank(0), Tag(0), b"unsent")] {
        assert!(refused.unwrap_err().to_string().contains("max_requests"));
    }
    assert_eq!(endpoint.test(&mut held[0]), Ok(None));
    held.pop();
    assert_matches!(endpoint.irecv(Any, Any), Ok(_));
}

#[test]
fn a_sender_with_more_to_announce_than_its_peer_accepts_waits_in_order() {
    let name = fresh_name();
    threads(2, move |me| {
        let config = config(["", "max_unmatched=1k max_requests=3"][me as usize]);
        let mut endpoint = Endpoint::join_with(&name, Rank(me), 2, &config)?;
        if me == 0 {
            (0..6).try_for_each(|tag| endpoint.isend(Rank(1), Tag(tag), bytes(2000)).map(drop))?;
            return endpoint.finalize();
        }
        assert_matches!(endpoint.recv(Rank(0), Tag(5)), Err(Error::UnmatchedFull { .. }));
        [2, 4, 0, 1, 3, 5].into_iter().try_for_each(|tag| {
            endpoint.recv(Rank(0), Tag(tag)).map(|message| assert!(*message == bytes(2000)))
        })
    });
}

#[test]
fn a_handler_gets_its_messages_in_order_although_a_small_one_passes() {
    let (mut endpoint, (seen, lengths)) = (alone("max_unmatched=1k"), mpsc::channel());
    endpoint.on_message(Tag(0), move |_, message| seen.send(message.len()).unwrap());
    endpoint.progress().unwrap();
    [5000, 1, 7000, 2].into_iter().for_each(|len| _ = endpoint.isend(Rank(0), Tag(0), bytes(len)));
    endpoint.flush().and_then(|()| endpoint.sleep(BRIEF)).unwrap();
    assert_eq!(lengths.try_iter().collect::<Vec<_>>(), [5000, 1, 7000, 2]);
}

#[test]
fn a_thread_sends_past_another_however_long_the_cap_has_held_that_up() {
    job(2, "max_unmatched=64k unmatched_timeout=1ms", |me, endpoint| {
        let shared = endpoint.share();
        if me == 0 {
            return thread::scope(|scope| {
                let large = scope.spawn(|| shared.send(Rank(1), Tag(0), bytes(MIB)));
                shared.recv(Rank(1), Any)?;
                shared.send(Rank(1), Tag(1), b"past")?;
                large.join().unwrap()
            });
        }
        assert_eq!(shared.probe(Rank(0), Any)?.len(), MIB);
        assert_matches!(shared.recv_timeout(Rank(0), Tag(1), BRIEF), Err(Error::Timeout));
        shared.send(Rank(0), Tag(0), b"go on")?;
        assert_eq!(*shared.recv(Rank(0), Tag(1))?, *b"past");
        shared.recv(Rank(0), Tag(0)).map(|large| assert!(*large == bytes(MIB)))
    });
}

#[test]
fn late_replies_are_discarded_however_many_there_are() {
    job(2, "max_unmatched=4MiB", |me, mut endpoint| {
        if me == 1 {
            let held: Vec<_> = (0..70).map(|_| endpoint.recv(Any, Tag(3)).unwrap()).collect();
            endpoint.recv(Any, Tag(4))?;
            held.iter().try_for_each(|request| endpoint.reply(request, &[0; MIB]))?;
            let request = endpoint.recv(Any, Tag(3))?;
            return endpoint.reply(&request, &request.to_ascii_uppercase());
        }
        for _ in 0..70 {
            let late = endpoint.call_timeout(Rank(1), Tag(3), b"slow", Duration::ZERO);
            assert_matches!(late, Err(Error::Timeout));
        }
        endpoint.send(Rank(1), Tag(4), b"answer now")?;
        let reply = endpoint.call(Rank(1), Tag(3), b"quick")?;
        assert_eq!((&*reply, reply.tag(), reply.source()), (&b"QUICK"[..], Tag(3), Rank(1)));
        assert_eq!(endpoint.counters(Rank(1))?.late_replies, 70);
        Ok(())
    });
}

#[test]
fn a_server_turns_clients_away_while_those_that_left_hold_more_than_the_cap() {
    let (name, mut server) = (fresh_name(), alone("max_unmatched=25k"));
    server.listen(&name).unwrap();
    let (left, departures) = mpsc::channel();
    server.on_peer_gone(move |_, _| left.send(()).unwrap());
    let visit = |server: &mut Endpoint| {
        let name = name.clone();
        let client = thread::spawn(move || {
            let mut client = alone("");
            client.connect(&name).and_then(|to| client.send(to, Tag(0), &[0; 10_000]))
        });
        while !client.is_finished() {
            server.progress().unwrap();
        }
        let outcome = client.join().unwrap();
        while outcome.is_ok() && departures.try_recv().is_err() {
            server.progress_timeout(DEADLINE).unwrap();
        }
        outcome
    };
    (0..3).for_each(|_| visit(&mut server).unwrap());
    let refused = visit(&mut server).unwrap_err();
    assert_matches!(refused, Error::PeerGone { cause: Cause::Full, .. });
    assert!(refused.to_string().contains("max_unmatched"));
    assert_eq!(server.recv(Any, Any).unwrap().len(), 10_000);
    visit(&mut server).unwrap();
}
