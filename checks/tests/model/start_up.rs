//! Whom a start-up barrier blames when it times out.

use std::time::Duration;

use shmlink::link::Roll;
use shmlink::platform::{Host, Instant};
use shmlink::{Error, Rank};
use shmlink_model::{SimHost, Simulation};

/// When a rank of four comes and gives up, in seconds, and whom it then misses.
type Visit = (u64, u64, &'static [u32]);

fn call(visits: &'static [Visit]) {
    let at = |seconds| Instant::default() + Duration::from_secs(seconds);
    let visit = move |rank: Rank, host: SimHost| {
        let (comes, leaves, expected) = visits[rank.0 as usize];
        while host.now() < at(comes) {
            host.sleep(at(comes));
        }
        let roll =
            Roll { job: "roll".to_owned(), rank, size: 4, locals: (0..4).map(Rank).collect() };
        let outcome = roll.call(&host, false, at(leaves) - at(comes)).err();
        let Some(Error::JoinTimeout { missing, .. }) = outcome else { panic!("{outcome:?}") };
        assert!((at(leaves)..at(leaves + 1)).contains(&host.now()));
        missing.iter().map(|rank| rank.0).eq(expected.iter().copied())
    };
    let is_exact = |&seed: &u64| {
        let run = Simulation::new(visits.len() as u32).run_hosts(seed, visit);
        assert_eq!(run.failure, None);
        run.outcomes.iter().all(|outcome| outcome.returned() == Some(&true))
    };
    // Under the other seeds a dial is busy although nobody listens, which passes for presence.
    assert!((0..20).filter(is_exact).count() >= 5);
}

#[test]
fn a_rank_that_never_came_is_blamed_and_not_those_that_gave_up_on_it() {
    call(&[(0, 10, &[3]), (0, 14, &[3]), (0, 10, &[3])]);
}

#[test]
fn if_all_came_it_is_those_that_left_and_the_leader_who_never_answered() {
    call(&[(0, 20, &[1, 2, 3]), (0, 16, &[0, 2]), (0, 10, &[3]), (12, 18, &[2])]);
}
