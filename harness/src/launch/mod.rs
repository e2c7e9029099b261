//! `shmlink launch`: starts a job on this machine, and serves it PMI-1.
//!
//! | file | job |
//! | --- | --- |
//! | `program` | what to run |
//! | `process` | starting one rank, and seeing it end |
//! | `output`, `signals` | what passes between the user and the ranks |
//! | `server`, `spawn` | the answers to what ranks ask |
//! | `supervisor` | the event loop, and when the job ends |

mod output;
mod process;
mod program;
mod server;
mod signals;
mod spawn;
mod supervisor;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use supervisor::{Policy, Supervisor};

const WRONG_USAGE: u8 = 2;
const NO_VERDICT: u8 = 3;

/// Start a job on this machine
#[derive(Clone, Debug, clap::Args)]
#[command(after_help = "The exit status is that of the first rank to fail, with 128 + N for \
    signal N. Rank 0 gets the standard input.")]
pub struct Args {
    /// How many ranks run PROGRAM
    #[arg(short = 'n', long = "ranks", value_name = "N", value_parser = program::parse_count)]
    count: u32,

    /// Let the other ranks go on when one fails
    #[arg(long)]
    keep_going: bool,

    /// Pin the ranks, in turn, to the cores that this process may use
    #[arg(long)]
    pin: bool,

    /// Seconds between asking ranks to end and killing them
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = program::parse_seconds)]
    grace: std::time::Duration,

    /// The program and its arguments; `: -n M OTHER [ARG]...` adds a program
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

/// Runs the job to its end.
pub fn run(args: Args) -> ExitCode {
    let programs = match program::parse_all(args.count, &args.words) {
        Ok(programs) => programs,
        Err(why) => {
            complain(why);
            return WRONG_USAGE.into();
        }
    };
    let policy = Policy { keep_going: args.keep_going, pin: args.pin, grace: args.grace };
    let status = Supervisor::new(policy).and_then(|supervisor| supervisor.run(&programs));
    status
        .unwrap_or_else(|error| {
            complain(error);
            NO_VERDICT
        })
        .into()
}

fn complain(what: impl std::fmt::Display) {
    let _ = writeln!(io::stderr().lock(), "shmlink launch: {what}");
}
