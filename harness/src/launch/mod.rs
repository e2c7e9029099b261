//! `shmlink launch`: starts a job on this machine, and serves it PMI-1.
//!
//! | file | job |
//! | --- | --- |
//! | `mpiexec` | the same launcher, with the options of other MPIs |
//! | `check` | many runs of an MPI job, under a judge |
//! | `redirect` | the variables that make a program load shmlink's MPI |
//! | `program`, `placement` | what to run, and on which processors |
//! | `process`, `starter`, `descriptors` | starting ranks, and seeing them end |
//! | `lines`, `forwarder`, `output` | what the ranks print, from their pipes to the user |
//! | `signals` | what the user sends the ranks |
//! | `server`, `spawn` | the answers to what ranks ask |
//! | `supervisor` | the event loop, and when the job ends |
//! | `finish` | the rest of the output, and the exit status |

mod check;
mod descriptors;
mod finish;
mod forwarder;
mod lines;
pub mod mpiexec;
mod output;
mod placement;
mod process;
mod program;
mod redirect;
mod server;
mod signals;
mod spawn;
mod starter;
mod supervisor;

use std::ffi::OsString;
use std::process::ExitCode;

use placement::{Level, Topology};
use program::Program;
use supervisor::{Policy, Supervisor};

use crate::console::Stream;
use crate::exit::{Exit, Trouble};

/// Start a job on this machine
#[derive(Clone, Debug, clap::Args)]
#[command(after_help = "The exit status is that of the first rank to fail, with 128 + N for \
    signal N, or 3 if the output could not be written. Rank 0 gets the standard input.")]
pub struct Args {
    /// How many ranks run PROGRAM
    #[arg(short = 'n', long = "ranks", value_name = "N", value_parser = program::parse_count)]
    count: u32,

    #[command(flatten)]
    common: Common,

    /// The program and its arguments; `: -n M OTHER [ARG]...` adds a program
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,

    #[command(flatten)]
    checking: check::Options,
}

// The options that `mpiexec` has too.
#[derive(Clone, Debug, clap::Args)]
struct Common {
    /// Let the other ranks go on when one fails
    #[arg(long)]
    keep_going: bool,

    /// Pin the ranks, in turn, to the cores that this process may use
    #[arg(long)]
    pin: bool,

    /// Seconds, or a time with its unit, between asking ranks to end and killing them
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = program::parse_grace)]
    grace: std::time::Duration,
}

impl Common {
    fn policy(&self) -> Result<Policy, String> {
        let pinned = self.pin.then(Topology::of_process).transpose()?;
        let cpus = pinned.map(|it| it.places(None, Some(Level::Thread.into()), Level::Thread));
        let (keep_going, grace, cpus) = (self.keep_going, self.grace, cpus.unwrap_or_default());
        Ok(Policy { keep_going, grace, cpus, ..Policy::default() })
    }
}

/// Runs the job to its end.
pub fn run(args: Args) -> ExitCode {
    match (args.common.policy(), program::parse_all(args.count, &args.words)) {
        (Ok(policy), Ok(programs)) => start(policy, &programs, &args.checking),
        (Err(why), _) | (_, Err(why)) => fail(why, Exit::WrongUsage),
    }
}

fn start(mut policy: Policy, programs: &[Program], checking: &check::Options) -> ExitCode {
    let outcome = match (checking.check, check::is_one_run()) {
        (false, _) => Ok(supervise(policy, programs)),
        (true, false) => check::run(checking, &policy, programs).map(|it| ExitCode::from(it as u8)),
        (true, true) => check::prepare(checking, &mut policy).map(|()| supervise(policy, programs)),
    };
    outcome.unwrap_or_else(|Trouble { exit, text }| fail(text, exit))
}

fn supervise(policy: Policy, programs: &[Program]) -> ExitCode {
    Supervisor::new(policy, program::total(programs))
        .and_then(|supervisor| supervisor.run(programs))
        .map_or_else(|error| fail(error, Exit::NoVerdict), ExitCode::from)
}

fn fail(why: impl std::fmt::Display, exit: Exit) -> ExitCode {
    let _ = Stream::Err.write_all(output::complaint(why).as_bytes());
    ExitCode::from(exit as u8)
}
