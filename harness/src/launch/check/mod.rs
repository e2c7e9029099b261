//! `--check`: runs an MPI job under [the judge](shmlink_judge), once for each seed.
//!
//! Each run is this same command again, as a child that only launches. Its ranks load the interposer
//! in place of the MPI library, and connect to the socket that their environment names.
//!
//! | file | job |
//! | --- | --- |
//! | `options` | what it can be told |
//! | `search` | the seeds, and the shrinking of a finding |
//! | `trial` | one run, from its launcher's start to its verdict |
//! | `ranks` | the sockets of one run, and its rounds |
//! | `input`, `capture` | the same input for every run, and the output of one |
//! | `debugger` | gdb on one rank |
//! | `progress`, `report` | what the user is told meanwhile, and at the end |
//! | `words`, `replay` | a finding in words, and the command that repeats it |

mod capture;
mod debugger;
mod input;
mod options;
mod progress;
mod ranks;
mod replay;
mod report;
mod search;
mod trial;
mod words;

pub(super) use options::{Options, is_one_run};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::output::Labels;
use super::program::{self, Program};
use super::supervisor::Policy;
use super::{descriptors, redirect};
use crate::exit::{Exit, Trouble};

/// A collective call costs the judge the square of this.
const MAX_RANKS: u64 = 512;

/// Checks the job, and says what it has found.
pub(super) fn run(
    options: &Options,
    policy: &Policy,
    programs: &[Program],
) -> Result<Exit, Trouble> {
    let ranks = program::total(programs);
    if ranks > MAX_RANKS {
        return Err(Trouble::usage(format!("--check takes at most {MAX_RANKS} ranks")));
    }
    if let Some(rank) = options.gdb.filter(|&rank| u64::from(rank) >= ranks) {
        return Err(Trouble::usage(format!("--gdb names rank {rank}, and there are only {ranks}")));
    }
    redirect::library(true).map_err(Trouble::cannot)?;
    descriptors::make_room(ranks)?;
    let job = trial::Job::new(options, ranks as usize, policy.timeout.is_some());
    let results = search::search(&job)?;
    Ok(report::tell(options, &results, &programs[0].path)?)
}

/// Makes this process the launcher of one run.
pub(super) fn prepare(options: &Options, policy: &mut Policy) -> Result<(), Trouble> {
    set_parent_process_death_signal(Some(Signal::TERM)).map_err(Trouble::cannot)?;
    let loader = redirect::variables(&policy.variables, true).map_err(Trouble::cannot)?;
    policy.variables.extend(loader);
    policy.keep_going = false;
    if options.compare_output && policy.labels == Labels::None {
        policy.labels = Labels::Rank;
    }
    Ok(())
}
