//! Active messages.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;

use shmlink::{Any, Cause, Endpoint, Error, Rank, Tag};

use crate::*;

/// Makes progress until a callback has sent something to `results`.
fn next<T>(endpoint: &mut Endpoint, results: &mpsc::Receiver<T>) -> T {
    loop {
        if let Ok(result) = results.try_recv() {
            return result;
        }
        assert!(endpoint.progress_timeout(DEADLINE).unwrap() > 0);
    }
}

#[test]
fn a_handler_replies_and_each_send_completes_once() {
    job(2, "fifo_size=4", |me, mut endpoint| {
        let (done, results) = mpsc::channel();
        if me == 0 {
            endpoint.on_message(Tag(1), |reply, request| {
                reply.start_send(request.source(), Tag(2), &*request, Result::unwrap).unwrap();
            });
            return endpoint.barrier();
        }
        let lengths = [0, 8, 3000, 200_000, 40, 5000];
        for len in lengths {
            let done = done.clone();
            endpoint.start_send(Rank(0), Tag(1), &bytes(len)[..], move |sent| {
                done.send((len, sent)).unwrap()
            })?;
        }
        assert!(results.try_recv().is_err(), "a completion ran within its send");
        let mut completed: Vec<_> = lengths.map(|_| next(&mut endpoint, &results)).into();
        for len in lengths {
            assert!(*endpoint.recv(Rank(0), Tag(2))? == bytes(len));
            completed.retain(|outcome| *outcome != (len, Ok(())));
        }
        endpoint.barrier()?;
        assert!(completed.is_empty() && results.try_recv().is_err());
        Ok(())
    });
}

#[test]
fn a_handler_gets_earlier_messages_and_gives_its_tag_back() {
    let (mut endpoint, (seen, results)) = (alone(""), mpsc::channel());
    endpoint.send(Rank(0), Tag(1), b"early").unwrap();
    endpoint.probe(Any, Tag(1)).unwrap();
    endpoint.on_message(Tag(1), move |_, message| seen.send(message.to_vec()).unwrap());
    assert_eq!((endpoint.progress(), results.try_recv()), (Ok(1), Ok(b"early".to_vec())));
    endpoint.remove_handler(Tag(1));
    endpoint.send(Rank(0), Tag(1), b"late").unwrap();
    assert_eq!(*endpoint.recv(Any, Any).unwrap(), *b"late");
}

#[test]
fn a_full_queue_pushes_back_and_a_departure_fails_what_it_holds() {
    let meet = meeting(2);
    job(2, "max_queued=3", move |me, mut endpoint| {
        meet();
        if me == 1 {
            meet();
            return Ok(());
        }
        let ((done, results), (gone, departures)) = (mpsc::channel(), mpsc::channel());
        endpoint.on_peer_gone(move |rank, cause| gone.send((rank, cause)).unwrap());
        for expected in [Ok(()), Ok(()), Ok(()), Err(true)] {
            let done = done.clone();
            let started = endpoint
                .start_send(Rank(1), Tag(0), bytes(3 << 20), move |sent| done.send(sent).unwrap());
            assert_eq!(started.map_err(|error| error.to_string().contains("max_queued")), expected);
        }
        meet();
        (0..3).for_each(|_| {
            assert_matches!(next(&mut endpoint, &results), Err(Error::PeerGone { .. }))
        });
        assert_eq!(next(&mut endpoint, &departures), (Rank(1), Cause::Exited));
        Ok(())
    });
}

#[test]
fn a_callback_that_panics_closes_the_endpoint_and_its_peer_sees_a_crash() {
    let meet = meeting(2);
    job(2, "", move |me, mut endpoint| {
        if me == 0 {
            endpoint.on_message(Tag(1), |_, _| resume_unwind(Box::new(())));
            assert!(catch_unwind(AssertUnwindSafe(|| endpoint.recv(Any, Any))).is_err());
            assert_eq!(endpoint.send(Rank(1), Tag(0), b""), Err(Error::Closed));
        } else {
            endpoint.send(Rank(0), Tag(1), b"")?;
            assert_matches!(
                endpoint.recv(Rank(0), Any),
                Err(Error::PeerGone { cause: Cause::Crashed, .. })
            );
        }
        meet();
        Ok(())
    });
}

#[test]
fn dropping_an_endpoint_runs_the_completions_of_its_pending_sends() {
    let (mut endpoint, (done, results)) = (alone("max_unmatched=1k"), mpsc::channel());
    endpoint.progress().unwrap();
    for len in [8, 5000, 5000] {
        let done = done.clone();
        endpoint
            .start_send(Rank(0), Tag(0), bytes(len), move |sent| done.send(sent).unwrap())
            .unwrap();
    }
    drop(endpoint);
    assert_eq!(
        Vec::from_iter(results.try_iter()),
        [Ok(()), Err(Error::Closed), Err(Error::Closed)]
    );
}

#[test]
fn a_handler_answers_a_call() {
    job(2, "", |me, mut endpoint| {
        if me == 0 {
            endpoint.on_message(Tag(1), |responder, request| {
                responder.start_reply(&request, request.to_ascii_uppercase(), drop).unwrap();
            });
        } else {
            assert_eq!(&*endpoint.call(Rank(0), Tag(1), b"ping")?, b"PING");
        }
        endpoint.barrier()
    });
}
