//! The cap on unmatched messages.

use shmlink::{Any, Error, Rank, Tag};

use crate::*;

const CAPPED: &str = "max_unmatched=16KiB";

#[test]
fn a_flood_stops_at_the_cap_and_a_barrier_still_gets_through() {
    job(2, CAPPED, |me, mut endpoint| {
        if me == 1 {
            (0..1000).try_for_each(|_| {
                endpoint.start_send(Rank(0), Tag(1), bytes(768), Result::unwrap)
            })?;
            endpoint.barrier()?;
            return endpoint.finalize();
        }
        endpoint.barrier()?;
        let error = endpoint.recv(Rank(1), Tag(2)).unwrap_err();
        assert!(error.to_string().contains("max_unmatched"), "{error}");
        assert_matches!(
            endpoint.recv(Any, Tag(2)),
            Err(Error::UnmatchedFull { rank: Rank(1), .. })
        );
        assert_eq!(endpoint.counters(Rank(1))?.messages_received, 16);
        (0..1000)
            .try_for_each(|_| endpoint.recv(Any, Tag(1)).map(|got| assert!(*got == bytes(768))))
    });
}

#[test]
fn a_message_beyond_the_cap_goes_once_a_receive_or_a_probe_asks_for_it() {
    job(2, CAPPED, |me, mut endpoint| {
        let mut buffer = vec![0; 300_000];
        for round in 0..30 {
            match (me, round % 3) {
                (1, _) => endpoint.send(Rank(0), Tag(round), &bytes(300_000))?,
                (_, 0) => assert_eq!(endpoint.recv_into(Any, Any, &mut buffer)?.tag(), Tag(round)),
                (_, 1) => assert!(*endpoint.recv(Rank(1), Tag(round))? == bytes(300_000)),
                _ => assert_eq!(endpoint.probe(Any, Any)?.len(), endpoint.recv(Any, Any)?.len()),
            }
        }
        Ok(())
    });
}

#[test]
fn ranks_that_only_try_get_past_a_cap_below_their_messages() {
    job(2, CAPPED, |me, mut endpoint| {
        for tag in (0..20).map(Tag) {
            let mut attempt = || match me {
                0 => endpoint.try_recv(Any, Any).map(|message| assert_eq!(message.tag(), tag)),
                _ => endpoint.try_send(Rank(0), tag, &[0; 20_000]),
            };
            std::iter::repeat_with(&mut attempt)
                .find(|tried| *tried != Err(Error::WouldBlock))
                .unwrap()?;
        }
        Ok(())
    });
}

#[test]
fn a_send_to_oneself_beyond_the_cap_fails_and_names_it() {
    let mut endpoint = alone(CAPPED);
    assert_matches!(
        endpoint.send(Rank(0), Tag(1), &bytes(20_000)),
        Err(Error::UnmatchedFull { .. })
    );
    endpoint.send(Rank(0), Tag(2), b"fits").unwrap();
    assert_eq!(endpoint.recv(Any, Any).unwrap().tag(), Tag(2));
}

#[test]
fn ranks_that_finalize_with_floods_for_each_other_both_end() {
    job(2, CAPPED, |me, mut endpoint| {
        (0..100).try_for_each(|_| endpoint.start_send(Rank(1 - me), Tag(1), bytes(5000), drop))?;
        endpoint.barrier()?;
        endpoint.finalize()
    });
}
