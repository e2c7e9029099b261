//! A user's test of a user's program. `.ci/installs` also runs this file in a crate of its own.

use shmlink::{Endpoint, Error, Platform, Rank, Tag};
use shmlink_harness::trace::Trace;
use shmlink_model::{At, Simulation};

/// Rank 1 counts to five, and rank 0 says how far it got.
fn count<P: Platform>(mut endpoint: Endpoint<P>) -> Result<u8, Error> {
    for number in 0..5 {
        if endpoint.rank() == Rank(1) {
            endpoint.send(Rank(0), Tag(0), &[number])?;
            continue;
        }
        match endpoint.recv(Rank(1), Tag(0)) {
            Err(Error::PeerGone { .. }) => return Ok(number),
            message => assert_eq!(*message?, [number]),
        }
    }
    Ok(5)
}

#[test]
fn a_rank_that_is_killed_while_counting_shows_in_the_trace() {
    let simulation = Simulation::new(2).seeds(0..3).record(true).kill(Rank(1), At::EveryStep);
    let mut cut_short = 0;
    simulation.check_with(count, |run| {
        if run.outcomes[0].returned() != Some(&Ok(5)) {
            assert!(matches!(run.outcomes[0].returned(), Some(Ok(0..5))));
            assert!(Trace::of(run).to_svg().contains("is killed"));
            cut_short += 1;
        }
    });
    assert!(cut_short >= 5);
}
