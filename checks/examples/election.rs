//! A leader election whose split brain only a partition shows.
//!
//! A rank that has long heard nothing from a lower one asks all for a lease, again and again. Each
//! rank grants one lease at a time. The broken variant leads as soon as it has any grant, even its own.
//! That survives crashes, delays and a slow rank, but not a partition. The fix is to need a majority.
//!
//! ```text
//! cargo test --example election                  # finds the bug, and checks the fix
//! cargo test --example election -- --ignored     # fails, as your test would
//! shmlink launch -n 3 target/debug/examples/election              # on real processes
//! ```

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use shmlink::{Any, Endpoint, Error, Instant, Platform, Rank, Tag};

/// Each carries the number of the round in which the candidate asked.
const ASK: Tag = Tag(0);
const GRANT: Tag = Tag(1);

const ROUND: Duration = Duration::from_millis(250);
const LEASE: Duration = Duration::from_secs(1);

/// The times at which a rank took itself for the leader.
type Terms = Vec<Range<Instant>>;

/// One rank's part, for so many rounds. It leads with the grants of `quorum` ranks.
fn elect<P: Platform>(mut endpoint: Endpoint<P>, rounds: u8, quorum: u32) -> Result<Terms, Error> {
    let (me, start) = (endpoint.rank(), endpoint.now());
    let start_of = |round: u8| start + ROUND * round.into();
    // Higher ranks wait longer, so that one candidate comes forward at a time.
    let (patience, mut heard_from_lower) = (2 * LEASE * me.0, start);
    let mut granted = (me, start);
    let (mut grants, mut terms) = (BTreeMap::<u8, u32>::new(), Terms::new());

    for round in 0..rounds {
        if endpoint.now() - heard_from_lower >= patience {
            (0..endpoint.size())
                .try_for_each(|rank| tell(&mut endpoint, Rank(rank), ASK, round))?;
        }
        while endpoint.now() < start_of(round + 1) {
            let message =
                match endpoint.recv_timeout(Any, Any, start_of(round + 1) - endpoint.now()) {
                    Ok(message) => message,
                    Err(Error::Timeout) => break,
                    // With every peer gone, a receive would not wait.
                    Err(Error::PeerGone { .. } | Error::NoSender) => {
                        endpoint.sleep(ROUND / 4)?;
                        continue;
                    }
                    Err(error) => return Err(error),
                };
            let (from, asked_in, now) = (message.source(), message[0], endpoint.now());
            if message.tag() == GRANT {
                let count = grants.entry(asked_in).and_modify(|count| *count += 1).or_insert(1);
                // The lease counts from the asking, so it ends here before it does at any granter.
                terms.extend((*count == quorum).then(|| now..start_of(asked_in) + LEASE));
                continue;
            }
            if from < me {
                heard_from_lower = now;
            }
            if granted.0 == from || granted.1 <= now {
                granted = (from, now + LEASE);
                tell(&mut endpoint, from, GRANT, asked_in)?;
            }
        }
    }
    terms.retain(|term| !term.is_empty());
    Ok(terms)
}

fn tell<P: Platform>(
    endpoint: &mut Endpoint<P>,
    to: Rank,
    tag: Tag,
    round: u8,
) -> Result<(), Error> {
    match endpoint.send(to, tag, &[round]) {
        Err(Error::PeerGone { .. }) => Ok(()),
        outcome => outcome,
    }
}

fn main() -> Result<(), Error> {
    let endpoint = Endpoint::init()?;
    let (rank, majority) = (endpoint.rank(), endpoint.size() / 2 + 1);
    println!("rank {rank} won {} leases", elect(endpoint, 8, majority)?.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use shmlink_model::{At, Partition, Run, Sim, Simulation};

    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn terms_of(run: &Run<Terms>) -> Vec<(usize, &Range<Instant>)> {
        let ranks = run.outcomes.iter().enumerate();
        let returned = ranks.filter_map(|(rank, outcome)| Some((rank, outcome.returned()?)));
        returned.flat_map(|(rank, terms)| terms.iter().map(move |term| (rank, term))).collect()
    }

    /// Gives in how many runs a rank other than 0 came to lead.
    fn check(simulation: Simulation, quorum: u32) -> usize {
        let mut takeovers = 0;
        let program =
            move |endpoint| elect(endpoint, Sim::parameter("rounds") as u8, quorum).unwrap();
        // A failure is shrunk to few rounds, so its last events are those of the split.
        simulation.seeds(0..60).parameter("rounds", 8..=40).check_with(program, |run| {
            let terms = terms_of(run);
            for (one, first) in &terms {
                for (other, second) in terms.iter().filter(|(other, _)| other > one) {
                    let overlap = first.start < second.end && second.start < first.end;
                    assert!(!overlap, "split brain: ranks {one} and {other} lead at once");
                }
            }
            takeovers += usize::from(terms.iter().any(|&(rank, _)| rank != 0));
        });
        takeovers
    }

    #[test]
    fn without_a_partition_even_the_broken_variant_passes() {
        let simulation = Simulation::new(3)
            .kill(Rank(0), At::Within(3 * LEASE))
            .delay(Duration::ZERO..=200 * MILLISECOND)
            .slow(Rank(2), Duration::ZERO..=MILLISECOND / 10);
        assert!(check(simulation, 1) > 0);
    }

    #[test]
    fn a_majority_holds_under_partitions_and_delays_of_seconds() {
        assert!(check(Simulation::new(3).partition(Partition::random()), 2) > 0);
        let deaf = Partition::one_way([Rank(1), Rank(2)], [Rank(0)]);
        check(Simulation::new(3).partition(deaf).delay(Duration::ZERO..=3 * LEASE), 2);
    }

    #[test]
    #[should_panic = "split brain"]
    fn a_partition_shows_the_split_brain() {
        the_broken_variant();
    }

    #[test]
    #[ignore = "fails, to show what a failure looks like"]
    fn the_broken_variant() {
        check(Simulation::new(3).partition(Partition::random()), 1);
    }
}
