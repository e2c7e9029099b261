//! One endpoint, many threads.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use shmlink::{Any, Cause, SharedEndpoint, Tag};

use crate::*;

const TIGHT: &str = "fifo_size=2 free_list_max=2 max_unmatched=256KiB";

#[test]
fn each_threads_messages_arrive_whole_and_in_order() {
    let lengths = || (0..60).map(|index| [0, 8, 100, 5000, 70_000, 300_000][index % 6] + index);
    job(2, TIGHT, move |me, endpoint| {
        let (shared, other) = (endpoint.share(), Rank(1 - me));
        threads(6, move |thread| {
            let tag = Tag(thread / 2);
            lengths().try_for_each(|len| match (thread % 2, len % 5) {
                (0, 0) => {
                    let mut loan = shared.loan(len)?;
                    loan.copy_from_slice(&bytes(len));
                    Ok(shared.send_loan(other, tag, loan)?)
                }
                (0, _) => shared.send(other, tag, bytes(len).as_slice()),
                _ => shared.recv(other, tag).map(|message| assert!(*message == bytes(len))),
            })
        });
        Ok(())
    });
}

#[test]
fn a_thread_that_waits_to_receive_holds_up_no_send() {
    job(2, "", |me, mut endpoint| {
        if me == 1 {
            let question = endpoint.recv(Any, Any)?;
            return endpoint.send(Rank(0), Tag(2), &question);
        }
        let shared = endpoint.share();
        thread::scope(|scope| {
            let answer = scope.spawn(|| shared.recv(Any, Tag(2)));
            assert_matches!(shared.recv_timeout(Any, Tag(3), BRIEF), Err(Error::Timeout));
            shared.send(Rank(1), Tag(1), bytes(1 << 20))?;
            answer.join().unwrap().map(|answer| assert!(*answer == bytes(1 << 20)))
        })
    });
}

#[test]
fn each_message_goes_to_exactly_one_of_the_threads_that_want_it() {
    job(2, "", |me, mut endpoint| {
        if me == 1 {
            return (0..2000_u32).try_for_each(|n| endpoint.send(Rank(0), Tag(n), &[]));
        }
        let shared = endpoint.share();
        let drain = || std::iter::from_fn(|| shared.recv(Any, Any).ok()).map(|m| m.tag().0);
        let mut tags: Vec<_> = thread::scope(|scope| {
            let takers = [(); 3].map(|()| scope.spawn(|| drain().collect::<Vec<_>>()));
            takers.into_iter().flat_map(|taker| taker.join().unwrap()).collect()
        });
        tags.sort_unstable();
        assert!(tags.into_iter().eq(0..2000));
        Ok(())
    });
}

#[test]
fn a_shared_send_that_times_out_delivers_nothing_and_the_link_stays_good() {
    let meet = meeting(2);
    job(2, "fifo_size=2 free_list_max=2", move |me, mut endpoint| {
        meet();
        if me == 1 {
            meet();
            return endpoint.recv(Any, Any).map(|message| assert_eq!(&*message, b"next"));
        }
        let shared = endpoint.share();
        let late = shared.send_timeout(Rank(1), Tag(0), bytes(1 << 20), BRIEF);
        assert_eq!(late, Err(Error::Timeout));
        meet();
        shared.send(Rank(1), Tag(0), b"next")
    });
}

#[test]
fn a_loan_that_one_thread_drops_unsent_ends_the_wait_of_another() {
    let shared = alone("max_loan_memory=4KiB").share();
    let held = shared.loan(1).unwrap();
    let waiter = shared.clone();
    let (done, outcome) = mpsc::channel();
    thread::spawn(move || done.send(waiter.loan(2).map(|loan| loan.len())));
    assert_matches!(shared.loan_timeout(3, BRIEF), Err(Error::LoansHeld { .. }));
    drop(held);
    assert_eq!(outcome.recv_timeout(DEADLINE), Ok(Ok(2)));
}

#[test]
fn barriers_of_shared_and_plain_endpoints_meet() {
    let arrivals = AtomicU32::new(0);
    job(3, "", move |me, mut endpoint| {
        let rounds = |barrier: &mut dyn FnMut() -> Result<(), Error>| {
            (1..20).try_for_each(|round| {
                arrivals.fetch_add(1, Ordering::SeqCst);
                barrier().map(|()| assert!(arrivals.load(Ordering::SeqCst) >= 3 * round))
            })
        };
        if me == 0 {
            return rounds(&mut || endpoint.barrier());
        }
        let shared = endpoint.share();
        let _progress = (me == 1).then(|| shared.spawn_progress()).transpose()?;
        rounds(&mut || shared.barrier())
    });
}

#[test]
fn a_progress_thread_answers_while_the_program_is_elsewhere() {
    let meet = meeting(2);
    job(2, "", move |me, mut endpoint| {
        if me == 1 {
            for len in [1, 100_000] {
                endpoint.send(Rank(0), Tag(1), &bytes(len))?;
                assert!(*endpoint.recv(Any, Tag(2))? == bytes(len));
            }
            meet();
            return Ok(());
        }
        let shared = endpoint.share();
        let _progress = shared.spawn_progress()?;
        shared.with(|endpoint| {
            endpoint.on_message(Tag(1), |responder, message| {
                responder.start_send(message.source(), Tag(2), &*message, Result::unwrap).unwrap();
            });
            Ok(())
        })?;
        meet();
        Ok(())
    });
}

#[test]
fn a_callback_that_panics_closes_the_endpoint_for_every_thread() {
    job(2, "", |me, mut endpoint| {
        if me == 1 {
            endpoint.send(Rank(0), Tag(1), &[])?;
            let gone = endpoint.recv(Rank(0), Any);
            assert_matches!(gone, Err(Error::PeerGone { cause: Cause::Crashed, .. }));
            return Ok(());
        }
        endpoint.on_message(Tag(1), |_, _| panic!("on purpose"));
        let shared = endpoint.share();
        let waiters = [(); 3].map(|()| shared.clone());
        let waiters = waiters.map(|shared| thread::spawn(move || shared.recv(Any, Tag(2))));
        let survivors: Vec<_> = waiters.into_iter().filter_map(|w| w.join().ok()).collect();
        assert_matches!(&survivors[..], [Err(Error::Closed), Err(Error::Closed)]);
        assert_eq!(shared.send(Rank(1), Tag(0), &[]), Err(Error::Closed));
        Ok(())
    });
}

#[test]
fn a_call_that_would_wait_for_its_own_thread_is_refused() {
    let (itself, (tell, told)) = (Arc::new(OnceLock::<SharedEndpoint>::new()), mpsc::channel());
    let (mut endpoint, inside) = (alone(""), Arc::downgrade(&itself));
    endpoint.on_message(Tag(1), move |_, _| {
        tell.send(inside.upgrade().unwrap().get().unwrap().flush()).unwrap();
    });
    let shared = itself.get_or_init(|| endpoint.share());
    shared.send(Rank(0), Tag(1), &[]).unwrap();
    assert_matches!(shared.with(|endpoint| endpoint.recv(Any, Any)), Err(Error::WouldBlock));
    assert_matches!(shared.with(Endpoint::arm), Err(Error::InvalidArgument(_)));
    assert_matches!(told.try_recv(), Ok(Err(Error::InvalidArgument(_))));
}

#[test]
fn finalize_ends_the_waits_of_other_threads() {
    let shared = alone("").share();
    let _progress = shared.spawn_progress().unwrap();
    threads(3, move |thread| {
        if thread == 0 {
            assert_matches!(shared.recv_timeout(Any, Any, BRIEF), Err(Error::Timeout));
            return shared.clone().finalize();
        }
        assert_matches!(shared.recv_into(Any, Any, &mut []), Err(Error::Closed));
        Ok(())
    });
}

#[test]
fn a_shared_call_that_times_out_is_taken_up_by_the_next() {
    let meet = meeting(2);
    job(2, "", move |me, endpoint| {
        let (shared, mut buffer) = (endpoint.share(), [0; 4]);
        if me == 0 {
            assert_eq!(shared.barrier_timeout(BRIEF), Err(Error::Timeout));
            assert_eq!(shared.recv_into_timeout(Any, Any, &mut buffer, BRIEF), Err(Error::Timeout));
        }
        meet();
        shared.barrier()?;
        shared.send(Rank(1 - me), Tag(0), b"late")?;
        shared.recv_into_timeout(Any, Any, &mut buffer, DEADLINE)?;
        assert_eq!(&buffer, b"late");
        Ok(())
    });
}

#[test]
fn a_call_within_with_that_would_wait_has_no_effect() {
    job(2, "reliable=on", |me, mut endpoint| {
        let (world, other) = (endpoint.world(), Rank(1 - me));
        let counter = shmlink::Heap::new(&world).atomics::<u32, _>(&mut endpoint, 1)?;
        let shared = endpoint.share();
        for _ in 0..2 {
            let refusals = shared.with(|end| {
                Ok([
                    counter.fetch_add(end, other, 0, 1).err(),
                    world.all_reduce(end, &mut [1u8], u8::max).err(),
                    end.sendrecv(other, Tag(0), b"x", other, Any, &mut [0]).err(),
                    end.ssend(other, Tag(0), b"x").err(),
                    end.call(other, Tag(0), b"x").err(),
                    end.connect("nobody").err(),
                ])
            })?;
            assert!(refusals.iter().all(|each| *each == Some(Error::WouldBlock)), "{refusals:?}");
        }
        assert_eq!(shared.all_gather(&[me as u8])?, [[0], [1]]);
        assert_eq!(shared.with(|end| counter.load(end, Rank(me), 0))?, 0);
        assert_eq!(shared.try_probe(Any, Any), Err(Error::WouldBlock));
        shared.barrier().and_then(|()| shared.flush())
    });
}
