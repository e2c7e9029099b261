//! Barriers.

use std::sync::atomic::{AtomicU32, Ordering};

use shmlink::{Error, Rank};

use crate::*;

#[test]
fn no_rank_leaves_a_barrier_before_all_have_entered() {
    for (size, cutoff) in [(1, "16"), (2, "16"), (5, "16"), (7, "0")] {
        let entered = AtomicU32::new(0);
        job(size, &format!("add_procs_cutoff={cutoff}"), move |_, mut endpoint| {
            (1..=50).try_for_each(|round| {
                entered.fetch_add(1, Ordering::SeqCst);
                endpoint.barrier().map(|()| assert!(entered.load(Ordering::SeqCst) >= round * size))
            })
        });
    }
}

#[test]
fn a_barrier_that_timed_out_is_resumed_and_not_entered_twice() {
    let meet = meeting(2);
    job(2, "", move |me, mut endpoint| {
        if me == 0 {
            (0..3).for_each(|_| assert_eq!(endpoint.barrier_timeout(BRIEF), Err(Error::Timeout)));
        }
        meet();
        endpoint.barrier()?;
        if me == 1 {
            assert_eq!(endpoint.barrier_timeout(BRIEF), Err(Error::Timeout));
        }
        meet();
        Ok(())
    });
}

#[test]
fn every_survivor_hears_who_left_a_barrier() {
    let meet = meeting(5);
    job(6, "", move |me, mut endpoint| {
        if me != 2 {
            for _ in 0..2 {
                assert_matches!(endpoint.barrier(), Err(Error::PeerGone { rank: Rank(2), .. }));
            }
            meet();
        }
        Ok(())
    });
}

#[test]
fn a_barrier_after_a_burst_and_a_pause_waits_its_whole_time() {
    let meet = crate::meeting(2);
    job(2, "", move |me, mut endpoint| {
        for calls in (200..203).filter(|_| me == 0) {
            (0..calls).try_for_each(|_| endpoint.progress().map(drop))?;
            std::thread::sleep(BRIEF);
            let start = endpoint.now();
            assert_eq!(endpoint.barrier_timeout(BRIEF), Err(Error::Timeout));
            assert!(endpoint.now() - start >= BRIEF);
        }
        meet();
        Ok(())
    });
}
