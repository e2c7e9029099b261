//! The `shmlink` command.
//!
//! | file | job |
//! | --- | --- |
//! | `options` | what `run` can be told |
//! | `run`, `campaign` | one run, or one for each of many seeds |
//! | `text`, `json` | what they print |
//! | `list`, `info` | those subcommands |

mod campaign;
mod info;
mod json;
mod list;
mod options;
mod run;
mod text;

use std::process::ExitCode;

use clap::Parser;

pub use crate::console::plug_closed_streams;
use crate::console::warn;
use crate::exit::Trouble;
use crate::{launch, perf, status};

/// Messages between processes over shared memory: check them, measure them, start jobs, see inside them
#[derive(Debug, Parser)]
#[command(name = "shmlink", version)]
enum Command {
    Run(Box<options::Options>),
    /// List the scenarios, or the sites that --weaken takes
    List {
        #[arg(ignore_case = true)]
        what: list::What,
    },
    Perf(perf::Args),
    Launch(launch::Args),
    Mpiexec(launch::mpiexec::Args),
    Status(status::Args),
    Info(info::Args),
}

/// Does what this process's arguments say.
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(options) => run::run(&options),
        Command::List { what } => Ok(list::run(what)),
        Command::Perf(args) => perf::run(&args),
        Command::Launch(args) => return launch::run(args),
        Command::Mpiexec(args) => return launch::mpiexec::run(args),
        Command::Status(args) => status::run(&args),
        Command::Info(args) => info::run(&args),
    };
    let exit = outcome.unwrap_or_else(|Trouble { exit, text }| {
        warn(format_args!("error: {text}"));
        exit
    });
    ExitCode::from(exit as u8)
}
