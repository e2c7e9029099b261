//! Random jobs, held to the [specification](shmlink_model::specification) of matching.
//!
//! | file | job |
//! | --- | --- |
//! | `script` | what a seed draws: settings, messages and faults |
//! | `front` | the three front ends, behind one set of calls |
//! | `journal` | the history, as it is written |
//! | `player`, `play`, `sends`, `receives` | a thread's part in the script, and its ways to send and to receive |
//! | `tally` | which paths the jobs have taken |
//! | `cases` | one small program for each way in which matching has gone wrong |

mod cases;
mod front;
mod journal;
mod play;
mod player;
mod receives;
mod rules;
mod script;
mod sends;
mod tally;

use std::sync::Arc;

use shmlink_model::{Outcome, Simulation};

use self::journal::Journal;
use self::script::{Route, Rules, Script};
use self::tally::Tally;
use crate::support::{config, seeds};

fn hold_to_the_specification(route: Route, rules: Rules, jobs: u64) {
    let replayed = std::env::var("SHMLINK_TEST_SEED").ok().and_then(|seed| seed.parse().ok());
    let mut tally = Tally::default();
    for seed in replayed.map_or(seeds(jobs), |seed: u64| seed..seed + 1) {
        let script = Arc::new(Script::draw(route, rules, seed));
        if replayed.is_some() {
            println!("{script}");
        }
        let journal = Journal::default();
        let (to_reset, to_write, to_play) = (journal.clone(), journal.clone(), Arc::clone(&script));
        let settings = config(&script.settings);
        let simulation = Simulation::new(script.ranks())
            .machines(script.machines)
            .config(if rules == Rules::Mpi { settings.with_mpi_rules() } else { settings })
            .seeds(seed..seed + 1)
            .before_each(move || to_reset.reset(rules));
        simulation.check_with(
            move |endpoint| play::play(endpoint, &to_play, &to_write),
            |run| {
                let is_fine = |it: &_| matches!(it, Outcome::Returned(()) | Outcome::Killed);
                assert!(run.outcomes.iter().all(is_fine), "{:?}", run.outcomes);
                let pages = journal.pages();
                if let Err(violation) = pages.history.check() {
                    if replayed.is_some() {
                        println!("{}", pages.history);
                    }
                    panic!("{violation}");
                }
                tally.add(&script, &pages);
            },
        );
    }
    if replayed.is_none() {
        tally.assert_covers(route, rules);
    }
}

#[test]
fn jobs_with_single_copy_keep_the_rules() {
    hold_to_the_specification(Route::SingleCopy, Rules::Rust, 250);
}

#[test]
fn jobs_without_single_copy_keep_the_rules() {
    hold_to_the_specification(Route::Fragments, Rules::Rust, 250);
}

#[test]
fn jobs_on_the_reliable_layer_keep_the_rules() {
    hold_to_the_specification(Route::Reliable, Rules::Rust, 250);
}

#[test]
fn jobs_across_machines_keep_the_rules() {
    hold_to_the_specification(Route::Network, Rules::Rust, 250);
}

#[test]
fn mpi_jobs_with_single_copy_keep_the_rules() {
    hold_to_the_specification(Route::SingleCopy, Rules::Mpi, 100);
}

#[test]
fn mpi_jobs_without_single_copy_keep_the_rules() {
    hold_to_the_specification(Route::Fragments, Rules::Mpi, 100);
}

#[test]
fn mpi_jobs_on_the_reliable_layer_keep_the_rules() {
    hold_to_the_specification(Route::Reliable, Rules::Mpi, 100);
}

#[test]
fn mpi_jobs_across_machines_keep_the_rules() {
    hold_to_the_specification(Route::Network, Rules::Mpi, 100);
}
