use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use shmlink::{Config, Endpoint, Error, Rank};
use shmlink_model::{At, Outcome, Simulation};

use super::every_call;

/// A job of threads, which moves long buffers faster than the simulator does.
fn on_threads(size: u32, config: &Config, lengths: &[usize]) {
    static JOBS: AtomicU32 = AtomicU32::new(0);
    let job =
        &format!("every call {} {}", std::process::id(), JOBS.fetch_add(1, Ordering::Relaxed));
    let member = |rank| {
        let mut endpoint = Endpoint::join_with(job, Rank(rank), size, config)?;
        let world = endpoint.world();
        for (round, &len) in (size..).zip(lengths) {
            let wrong = every_call(&mut endpoint, &world, len, round)?;
            assert!(wrong.is_empty(), "rank {rank} of {size}, with {len} values: {wrong:#?}");
        }
        endpoint.finalize()
    };
    thread::scope(|scope| {
        (0..size).for_each(|rank| _ = scope.spawn(move || member(rank).unwrap()))
    });
}

fn with_every_root(size: u32) {
    on_threads(size, &Config::new(), &[0, 1, 3].repeat(size.div_ceil(3).min(6) as usize));
}

/// In values of 8 bytes: a short part, a piece with its signature, a short reduction, a part behind a table, and a post.
fn around_each_switch(size: u32) {
    let limits = [64, 128, 8192 / size as usize, 2048, 4096 / (size as usize - 1), 8192];
    on_threads(size, &Config::new(), limits.map(|len| [len, len + 1]).as_flattened());
}

fn around_a_segment(size: u32) {
    on_threads(size, &Config::new(), &[32_768, 32_769, 70_000]);
}

#[test]
fn every_call_is_right_for_every_size_and_root() {
    (1..=9).for_each(with_every_root);
}

#[test]
fn every_call_is_right_around_each_switch() {
    [2, 3, 5].into_iter().for_each(around_each_switch);
    around_a_segment(3);
}

#[test]
#[ignore = "a deep run, which .ci/run makes"]
fn deep_every_call_is_right_in_larger_jobs() {
    (10..=17).chain([24, 33]).for_each(with_every_root);
    [8, 11, 17].into_iter().for_each(around_each_switch);
    [2, 5].into_iter().for_each(around_a_segment);
}

#[test]
fn every_call_is_right_where_a_piece_takes_many_frames() -> Result<(), Error> {
    let config = Config::new().set("max_frag_size", 64)?.set("fifo_size", 2)?;
    on_threads(3, &config, &[5, 300]);
    on_threads(3, &config.set("reliable", true)?, &[5, 300]);
    Ok(())
}

#[test]
#[ignore = "a deep run, which .ci/run makes"]
fn deep_a_kill_at_any_step_gives_no_wrong_result_and_the_survivors_go_on() {
    let (mut failures, victim) = (0, Rank(1));
    let program = |mut endpoint: Endpoint<_>| {
        let world = endpoint.world();
        let outcome = every_call(&mut endpoint, &world, 1, 2);
        let left = world.shrink(&mut endpoint).unwrap();
        (outcome, left.size(), left.agree(&mut endpoint, 1))
    };
    Simulation::new(3).seeds(0..1).kill(victim, At::EveryStep).check_with(program, |run| {
        let [Outcome::Returned(first), _, Outcome::Returned(last)] = &run.outcomes[..] else {
            panic!("{:?}", run.outcomes);
        };
        assert_eq!((first.1, &first.2, &last.2), (last.1, &Ok(1), &Ok(1)));
        for outcome in [&first.0, &last.0] {
            match outcome {
                Ok(wrong) => assert!(wrong.is_empty(), "{wrong:?}"),
                Err(Error::PeerGone { rank, .. }) if *rank == victim => failures += 1,
                Err(other) => panic!("{other}"),
            }
        }
    });
    assert!(failures > 200, "only {failures} members failed");
}
