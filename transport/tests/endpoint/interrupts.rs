//! Waits that another thread ends.

use std::thread;

use shmlink::{Any, Tag};

use crate::*;

#[test]
fn an_interrupted_call_has_the_effect_of_a_time_out_and_calls_wait_again_after_a_reset() {
    let meet = meeting(2);
    job(2, "max_unmatched=1k", move |me, mut endpoint| {
        if me == 1 {
            meet();
            assert_eq!(endpoint.recv(Rank(0), Any)?.tag(), Tag(2));
            endpoint.send(Rank(0), Tag(3), b"kept")?;
            return endpoint.barrier();
        }
        let interrupter = endpoint.interrupter();
        let other = interrupter.clone();
        thread::spawn(move || other.interrupt());
        assert_matches!(endpoint.recv(Rank(1), Any), Err(Error::Interrupted));
        assert_eq!(endpoint.send(Rank(1), Tag(1), &bytes(4096)), Err(Error::Interrupted));
        assert_eq!(endpoint.barrier(), Err(Error::Interrupted));
        assert_eq!(endpoint.sleep(DEADLINE), Err(Error::Interrupted));
        assert_matches!(endpoint.try_recv(Rank(1), Any), Err(Error::WouldBlock));
        endpoint.send(Rank(1), Tag(2), b"need not wait")?;
        assert!(interrupter.is_interrupted());
        interrupter.reset();
        meet();
        assert_eq!(&*endpoint.recv(Rank(1), Any)?, b"kept");
        endpoint.barrier()
    });
}

#[test]
fn an_interrupt_ends_the_wait_of_every_thread_but_not_the_progress_thread() {
    job(1, "", |_, mut endpoint| {
        let (interrupter, (heard, news)) = (endpoint.interrupter(), std::sync::mpsc::channel());
        endpoint.on_message(Tag(9), move |_, _| heard.send(()).unwrap());
        let shared = endpoint.share();
        let _progress = shared.spawn_progress()?;
        thread::scope(|scope| {
            let waiters = [0, 1, 2].map(|tag| (shared.clone(), Tag(tag)));
            let waiters = waiters.map(|(it, tag)| scope.spawn(move || it.recv(Any, tag)));
            assert_matches!(shared.recv_timeout(Any, Tag(3), BRIEF), Err(Error::Timeout));
            interrupter.interrupt();
            for waiter in waiters {
                assert_matches!(waiter.join().unwrap(), Err(Error::Interrupted));
            }
        });
        shared.send(Rank(0), Tag(9), b"")?;
        assert_eq!(news.recv_timeout(DEADLINE), Ok(()));
        Ok(())
    });
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn an_interrupt_ends_the_wait_of_every_task() {
    let endpoint = alone("");
    let (interrupter, endpoint) = (endpoint.interrupter(), endpoint.into_async().unwrap());
    let interrupt = async {
        tokio::task::yield_now().await;
        interrupter.interrupt();
    };
    let waiter = |tag| {
        let endpoint = endpoint.clone();
        tokio::spawn(async move { endpoint.recv(Any, Tag(tag)).await.map(drop) })
    };
    let all = async { tokio::join!(waiter(1), waiter(2), interrupt) };
    let (first, second, ()) = tokio::time::timeout(DEADLINE, all).await.unwrap();
    assert_eq!(
        [first.unwrap(), second.unwrap()],
        [Err(Error::Interrupted), Err(Error::Interrupted)]
    );
}
