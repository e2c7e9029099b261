//! Checks inside proptest.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{TestError, TestRng, TestRunner};
use shmlink::{Any, Endpoint, Error, Rank, Tag};
use shmlink_model::{At, PlannedFault, Sim, Simulation, strategy};

const SECOND: Duration = Duration::from_secs(1);

fn runner() -> TestRunner {
    let config = ProptestConfig { failure_persistence: None, cases: 64, ..Default::default() };
    let rng = TestRng::deterministic_rng(config.rng_algorithm);
    TestRunner::new_with_rng(config, rng)
}

/// Rank 0 sends a number each second. Rank 1 cannot bear a large one that is late.
fn stream(numbers: Vec<u8>) -> impl Fn(Endpoint<Sim>) -> Result<(), Error> {
    move |mut endpoint| {
        for &number in &numbers {
            if endpoint.rank() == Rank(0) {
                endpoint.sleep(SECOND)?;
                _ = endpoint.send(Rank(1), Tag(0), &[number]);
            } else if endpoint
                .recv_timeout(Any, Any, 2 * SECOND)
                .is_err_and(|it| it == Error::Timeout)
            {
                assert!(number < 100, "{number} is late");
            }
        }
        Ok(())
    }
}

#[test]
fn proptest_shrinks_the_input_and_the_faults_around_a_check() {
    let input = (prop::collection::vec(any::<u8>(), 0..6), strategy::faults(2, 5 * SECOND));
    let outcome = runner().run(&input, |(numbers, faults)| {
        let simulation = Simulation::new(2).seeds(0..2).shrink(false).faults(faults);
        Ok(simulation.try_check(stream(numbers)).map(drop)?)
    });
    let Err(TestError::Fail(report, (numbers, faults))) = outcome else { panic!("{outcome:?}") };
    assert_eq!((numbers.iter().max(), faults.len()), (Some(&100), 1), "{numbers:?} {faults:?}");
    let report = report.message();
    assert!(
        report.contains("rank 1 panicked: 100 is late") && !report.contains("Replay"),
        "{report}"
    );
}

#[test]
fn every_drawn_fault_is_one_that_a_simulation_takes_and_each_kind_strikes() {
    let struck = std::cell::RefCell::new(std::collections::HashSet::new());
    let outcome = runner().run(&strategy::faults(2, 3 * SECOND), |faults| {
        for fault in faults {
            let kind = std::mem::discriminant(&fault);
            let summary =
                Simulation::new(2).seeds(0..1).faults([fault]).try_check(stream(vec![0; 3]))?;
            struck.borrow_mut().extend((summary.runs_with_faults > 0).then_some(kind));
        }
        Ok(())
    });
    assert_eq!((outcome, struck.into_inner().len()), (Ok(()), 4));
}

#[test]
fn a_drawn_fault_need_not_strike_but_any_other_must() {
    let (rank, at) = (Rank(0), At::Step(999_999));
    let pair = || Simulation::new(2).seeds(0..2).restart(rank, SECOND..=SECOND);
    let drawn = pair().faults([PlannedFault::Kill { rank, at }]);
    assert_eq!(drawn.try_check(stream(vec![0])).unwrap().runs_with_faults, 0);
    let report = drawn.kill(rank, at).try_check(stream(vec![0])).unwrap_err();
    assert!(
        report.seed.is_none() && report.to_string().contains("took effect in none"),
        "{report}"
    );
}
