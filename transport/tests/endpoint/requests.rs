//! Non-blocking operations.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use shmlink::{Any, Cause, Request, Tag};

use crate::*;

const ME: Rank = Rank(0);

fn message_of(request: &mut Request) -> Vec<u8> {
    request.take_message().expect("it has a message").to_vec()
}

#[test]
fn requests_carry_every_length_and_give_their_buffers_back() {
    for settings in ["", "fifo_size=2 free_list_max=2 max_unmatched=1k", "reliable=on"] {
        job(2, settings, |me, mut endpoint| {
            let other = Rank(1 - me);
            for len in [0, 8, 49, 529, 65_537, 3 << 20] {
                let mut requests = [
                    endpoint.isend(other, Tag(1), bytes(len))?,
                    endpoint.issend(other, Tag(2), &bytes(len)[..])?,
                    endpoint.irecv_into(other, Tag(2), vec![0; len + 1])?,
                    endpoint.irecv(Any, Tag(1))?,
                ];
                endpoint.wait_all(&mut requests)?;
                let [sent, _, into, whole] = &mut requests;
                let status = into.outcome().unwrap()?;
                assert_eq!((status.source(), status.tag(), status.len()), (other, Tag(2), len));
                assert!(into.take_buffer().unwrap()[..len] == bytes(len));
                assert!(message_of(whole) == bytes(len) && sent.take_buffer() == Some(bytes(len)));
            }
            endpoint.finalize()
        });
    }
}

#[test]
fn a_message_goes_to_the_oldest_receive_that_accepts_it() -> Result<(), Error> {
    let mut endpoint = alone("");
    let patterns = [(Some(ME), Some(Tag(2))), (None, None), (Some(ME), None), (None, Some(Tag(1)))];
    let mut requests = patterns.map(|(source, tag)| endpoint.irecv(source, tag).unwrap());
    for (value, tag) in (0..).zip([1, 1, 2, 1, 1]) {
        endpoint.send(ME, Tag(tag), &[value])?;
    }
    assert_eq!(*endpoint.recv(ME, Tag(1))?, [4], "a blocking receive is the newest");
    endpoint.wait_all(&mut requests)?;
    assert_eq!(requests.each_mut().map(message_of), [[2], [0], [1], [3]]);
    Ok(())
}

#[test]
fn a_blocking_receive_does_not_pass_a_posted_one_on_its_fast_path() {
    let meet = meeting(2);
    job(2, "", move |me, mut endpoint| {
        if me == 1 {
            meet();
            (0..2).try_for_each(|value| endpoint.send(ME, Tag(0), &[value]))?;
            meet();
            return endpoint.barrier();
        }
        let (mut first, mut second) = (endpoint.irecv(Any, Any)?, [0]);
        meet();
        meet();
        endpoint.recv_into(Rank(1), Tag(0), &mut second)?;
        endpoint.wait(&mut first)?;
        assert_eq!((message_of(&mut first), second), (vec![0], [1]));
        endpoint.barrier()
    });
}

#[test]
fn tests_and_timed_waits_leave_a_request_going_and_wait_any_reports_each_once() -> Result<(), Error>
{
    let mut endpoint = alone("");
    let mut requests = [0, 1, 2].map(|tag| endpoint.irecv(Any, Tag(tag)).unwrap());
    assert_eq!(endpoint.test(&mut requests[0]), Ok(None));
    assert_eq!(endpoint.wait_timeout(&mut requests[0], BRIEF), Err(Error::Timeout));
    assert_eq!(endpoint.wait_any_timeout(&mut requests, BRIEF), Err(Error::Timeout));
    assert_eq!(endpoint.wait_any(&mut requests), Err(Error::NoSender));
    for tag in [2, 0] {
        endpoint.send(ME, Tag(tag), b"x")?;
        assert_eq!(endpoint.wait_any(&mut requests), Ok(Some(tag as usize)));
    }
    assert_eq!(endpoint.wait_all_timeout(&mut requests, BRIEF), Err(Error::Timeout));
    endpoint.send(ME, Tag(1), b"xy")?;
    assert_eq!(endpoint.test(&mut requests[1])?.map(|status| status.len()), Some(2));
    assert_eq!(endpoint.wait_any(&mut requests), Ok(None));

    let mut foreign = alone("").irecv(Any, Any)?;
    assert_matches!(endpoint.wait(&mut foreign), Err(Error::InvalidArgument(_)));
    assert_matches!(endpoint.irecv(Rank(1), Any), Err(Error::NoSuchRank { .. }));
    Ok(())
}

#[test]
fn a_cancelled_send_delivers_nothing_and_a_cancelled_receive_loses_nothing() -> Result<(), Error> {
    let mut endpoint = alone("max_unmatched=1k");
    let (mut receive, loan) = (endpoint.irecv(Any, Any)?, endpoint.loan(5000)?);
    assert_eq!(endpoint.cancel(&mut receive), Ok(true));
    assert_eq!(endpoint.wait(&mut receive), Err(Error::Cancelled));
    let mut sends =
        [endpoint.isend(ME, Tag(0), bytes(5000))?, endpoint.isend_loan(ME, Tag(0), loan)?];
    endpoint.progress()?;
    assert_eq!(sends.each_mut().map(|send| endpoint.cancel(send)), [Ok(true), Ok(true)]);
    assert!(sends[0].take_buffer() == Some(bytes(5000)) && sends[1].take_loan().is_some());

    let mut gone = endpoint.isend(ME, Tag(1), b"next")?;
    endpoint.progress()?;
    assert_eq!(endpoint.cancel(&mut gone), Ok(false));
    assert_eq!(*endpoint.recv(Any, Any)?, *b"next");
    Ok(())
}

#[test]
fn a_buffer_that_is_too_small_leaves_the_message_to_the_next_receive() -> Result<(), Error> {
    let mut endpoint = alone("");
    for len in [9, 200_000] {
        let mut short = endpoint.irecv_into(Any, Any, vec![0; len - 1])?;
        let mut next = endpoint.irecv(Any, Any)?;
        endpoint.send(ME, Tag(0), &bytes(len))?;
        assert_matches!(endpoint.wait(&mut short), Err(Error::BufferTooSmall { .. }));
        endpoint.wait(&mut next)?;
        assert!(message_of(&mut next) == bytes(len));
    }
    Ok(())
}

#[test]
fn a_dropped_receive_puts_its_message_back_in_its_place() -> Result<(), Error> {
    let mut endpoint = alone("");
    let dropped = [
        endpoint.irecv(Any, Any)?,
        endpoint.irecv_into(Any, Any, vec![0; 9])?,
        endpoint.irecv(Any, Tag(9))?,
    ];
    (0..3).try_for_each(|value| endpoint.send(ME, Tag(0), &[value]))?;
    endpoint.progress()?;
    drop(dropped);
    endpoint.send(ME, Tag(9), &[3])?;
    for value in 0..4 {
        assert_eq!(*endpoint.recv(Any, Any)?, [value]);
    }
    endpoint.finalize()
}

#[test]
fn a_forgotten_receive_and_a_dropped_send_that_fails_are_reported() {
    let mut endpoint = alone("");
    std::mem::forget(endpoint.irecv(Any, Any));
    endpoint.send(ME, Tag(0), b"never seen").and_then(|()| endpoint.progress()).unwrap();
    assert_matches!(endpoint.finalize(), Err(Error::Uncollected { messages: 1, .. }));

    job(2, "max_unmatched=1k", |me, mut endpoint| {
        if me == 1 {
            assert!(*endpoint.recv(ME, Tag(0))? == bytes(5000), "a dropped send goes on");
            return Ok(());
        }
        for tag in [1, 0] {
            drop(endpoint.isend(Rank(1), Tag(tag), bytes(5000))?);
        }
        assert_matches!(endpoint.flush(), Err(Error::PeerGone { rank: Rank(1), .. }));
        endpoint.flush()
    });
}

#[test]
fn a_departure_ends_each_request_that_names_the_peer_and_no_other() {
    let meet = meeting(3);
    job(3, "max_unmatched=1k", move |me, mut endpoint| {
        if me > 0 {
            meet();
            return if me == 2 { endpoint.recv(ME, Any).map(drop) } else { Ok(()) };
        }
        let mut named = [
            endpoint.irecv(Rank(1), Any)?,
            endpoint.irecv_into(Rank(1), Tag(1), vec![0; 8])?,
            endpoint.isend(Rank(1), Tag(0), bytes(5000))?,
            endpoint.issend(Rank(1), Tag(0), b"small")?,
        ];
        let mut other = endpoint.irecv(Rank(2), Any)?;
        meet();
        assert!(endpoint.wait_all(&mut named).is_err());
        for request in named {
            let outcome = request.outcome().unwrap();
            assert_matches!(
                outcome,
                Err(Error::PeerGone { rank: Rank(1), cause: Cause::Exited, .. })
            );
        }
        assert_eq!(endpoint.test(&mut other), Ok(None));
        endpoint.send(Rank(2), Tag(0), &[])
    });
}

#[test]
fn a_synchronous_send_ends_only_once_a_receive_has_taken_it() {
    let meet = meeting(2);
    job(2, "", move |me, mut endpoint| {
        for len in [0, 8, 100_000] {
            if me == 0 {
                let mut send = endpoint.issend(Rank(1), Tag(0), bytes(len))?;
                endpoint.recv(Rank(1), Tag(1))?;
                assert_eq!(endpoint.wait_timeout(&mut send, BRIEF), Err(Error::Timeout));
                meet();
                assert_eq!(endpoint.wait(&mut send)?.len(), len);
                endpoint.ssend(Rank(1), Tag(0), &bytes(len))?;
            } else {
                endpoint.probe(ME, Tag(0))?;
                endpoint.send(ME, Tag(1), b"probed")?;
                meet();
                (0..2).try_for_each(|_| endpoint.recv(ME, Tag(0)).map(drop))?;
            }
        }
        endpoint.barrier()
    });
    assert_matches!(alone("").ssend(ME, Tag(0), b""), Err(Error::InvalidArgument(_)));
}

#[test]
fn a_matched_probe_keeps_its_message_from_other_receives() {
    job(2, "max_unmatched=64k", |me, mut endpoint| {
        for len in [1, 5000, 3 << 20] {
            if me == 1 {
                (0..3).try_for_each(|tag| endpoint.isend(ME, Tag(tag), bytes(len)).map(drop))?;
                endpoint.flush()?;
                continue;
            }
            let (first, second) = (endpoint.mprobe(Any, Any)?, endpoint.mprobe(Rank(1), Any)?);
            assert_eq!((first.status().len(), second.status().tag()), (len, Tag(1)));
            assert_eq!(endpoint.recv(Any, Any)?.tag(), Tag(2));
            assert!(*endpoint.recv_matched(second)? == bytes(len));
            let short = endpoint.recv_matched_into(first, &mut []);
            assert_matches!(short, Err(Error::BufferTooSmall { .. }));
            let (again, mut buffer) = (endpoint.mprobe(Any, Any)?, vec![0; len]);
            assert_eq!(endpoint.recv_matched_into(again, &mut buffer)?.tag(), Tag(0));
            assert!(buffer == bytes(len));
        }
        Ok(())
    });
    assert_matches!(alone("").mprobe_timeout(Any, Any, BRIEF), Err(Error::Timeout));
}

#[test]
fn a_ring_exchanges_more_than_the_cap_by_sendrecv() {
    job(3, "max_unmatched=64k", |me, mut endpoint| {
        for len in [8, 2 << 20] {
            let (next, previous) = (Rank((me + 1) % 3), Rank((me + 2) % 3));
            let (sent, mut buffer) = (bytes(len + me as usize), vec![0; len + 3]);
            let status = endpoint.sendrecv(next, Tag(1), &sent, previous, Tag(1), &mut buffer)?;
            assert!(buffer[..status.len()] == bytes(len + previous.0 as usize));
        }
        Ok(())
    });
}

#[test]
fn a_scope_waits_for_its_requests_even_if_their_handles_are_forgotten() {
    job(2, "max_unmatched=64k", |me, mut endpoint| {
        let (other, edge) = (Rank(1 - me), bytes(2 << 20));
        let (mut large, mut small) = (vec![0; edge.len()], [0; 4]);
        endpoint.scope(|scope| {
            std::mem::forget(scope.irecv_into(other, Tag(0), &mut large)?);
            std::mem::forget(scope.isend(other, Tag(0), &edge)?);
            let mut first = scope.irecv_into(other, Tag(1), &mut small)?;
            scope.issend(other, Tag(1), b"abc")?;
            assert_eq!(scope.wait(&mut first)?.len(), 3);
            scope.barrier()
        })?;
        assert!(large == edge && small == *b"abc\0");
        endpoint.finalize()
    });
}

#[test]
fn a_scope_that_panics_or_fails_lets_go_of_its_buffers_and_loses_no_message() {
    for panics in [true, false] {
        let mut endpoint = alone("max_unmatched=64k");
        let (mut taken, mut idle, unsent) = ([0; 4], [0; 4], bytes(100_000));
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            endpoint.scope(|scope| {
                scope.irecv_into(Any, Tag(0), &mut taken)?;
                scope.irecv_into(Any, Tag(1), &mut idle)?;
                scope.isend(ME, Tag(2), &unsent)?;
                scope.send(ME, Tag(0), b"kept")?;
                scope.endpoint().progress()?;
                if panics { resume_unwind(Box::new(())) } else { Err::<(), _>(Error::Timeout) }
            })
        }));
        assert_eq!((outcome.is_err(), &taken), (panics, b"kept"));
        endpoint.send(ME, Tag(1), b"late").unwrap();
        for expected in [b"kept", b"late"] {
            assert_eq!(*endpoint.recv(Any, Any).unwrap(), *expected);
        }
        assert_eq!((endpoint.recv(Any, Any).err(), idle), (Some(Error::NoSender), [0; 4]));
    }
}

#[test]
fn requests_allocate_nothing_once_warm() {
    job(2, "", |me, mut endpoint| {
        let (other, mut owned, mut borrowed) = (Rank(1 - me), vec![0; 8], [0; 8]);
        let mut exchange = || {
            let receive = endpoint.irecv_into(other, Tag(0), std::mem::take(&mut owned))?;
            let mut both = [receive, endpoint.isend(other, Tag(0), &[1; 8])?];
            endpoint.wait_all(&mut both)?;
            owned = both[0].take_buffer().unwrap();
            endpoint.scope(|scope| {
                scope.irecv_into(other, Tag(1), &mut borrowed)?;
                scope.isend(other, Tag(1), &[2; 8])
            })
        };
        // Each way that a message can take allocates the first time, which any batch may be.
        let mut batch =
            || allocation_counter::measure(|| (0..200).for_each(|_| _ = exchange().unwrap()));
        let counts = [(); 20].map(|()| batch().count_total);
        assert!(counts.iter().filter(|&&count| count > 0).count() < 8, "{counts:?}");
        Ok(())
    });
}

#[test]
fn the_offer_that_a_try_leaves_is_no_reason_to_wait() {
    let mut endpoint = alone("max_unmatched=1k");
    let sent = (0..).take_while(|_| endpoint.try_send(ME, Tag(0), b"x").is_ok()).count();
    assert_eq!((0..sent).filter(|_| endpoint.recv(Any, Any).is_ok()).count(), 3);
    assert_eq!(endpoint.recv(Any, Any).err(), Some(Error::NoSender));
}
