//! Joining a job.

use shmlink::{Endpoint, Error, Rank};

use crate::*;

#[test]
fn a_time_out_names_the_missing_ranks() {
    for (me, others) in [(0, "ranks 1, 2"), (1, "ranks 0, 2")] {
        let config = config("join_timeout=20ms");
        let error = Endpoint::join_with(&fresh_name(), Rank(me), 3, &config).unwrap_err();
        assert!(error.to_string().ends_with(&format!("{others} are missing")), "{error}");
    }
}

#[test]
fn a_rank_is_taken_while_its_endpoint_lives_and_free_at_once_afterwards() {
    let name = format!("a/b \u{e9}\0 {} {}", "long".repeat(200), fresh_name());
    let first = Endpoint::join(&name, Rank(0), 1).unwrap();
    assert_matches!(Endpoint::join(&name, Rank(0), 1), Err(Error::RankTaken { .. }));
    drop(first);
    assert_matches!(Endpoint::join(&name, Rank(0), 1), Ok(_));
}

#[test]
fn both_ranks_hear_that_they_disagree_on_the_size() {
    let name = fresh_name();
    threads(2, move |me| {
        let joined = Endpoint::join(&name, Rank(me), 2 + me);
        assert_matches!(joined, Err(Error::SizeMismatch { other_size, .. }) if other_size == 3 - me);
        Ok(())
    });
}

#[test]
fn a_place_that_no_job_has_is_refused_at_once() {
    assert_matches!(Endpoint::join("x", Rank(0), 0), Err(Error::NoSuchRank { .. }));
    assert_matches!(Endpoint::join("x", Rank(2), 2), Err(Error::NoSuchRank { .. }));
    assert_matches!(Endpoint::join("x", Rank(0), u32::MAX), Err(Error::TooManyPeers { .. }));
}

#[test]
fn a_name_serves_one_run_of_a_job_after_another() {
    let name = fresh_name();
    threads(3, move |me| (0..20).try_for_each(|_| Endpoint::join(&name, Rank(me), 3)?.barrier()));
}
