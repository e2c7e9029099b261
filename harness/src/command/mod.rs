//! The `shmlink` command.
//!
//! | file | job |
//! | --- | --- |
//! | `options`, `values` | what `run` can be told |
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
pub(crate) mod values;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::{self, ExitCode};

use clap::Parser;

use crate::{launch, perf};

/// Messages between processes over shared memory: check them, measure them, start jobs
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
    Info(info::Args),
}

/// The command's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Passed = 0,
    Broken = 1,
    WrongUsage = 2,
    NoVerdict = 3,
}

/// Why the command stops short.
#[derive(Debug)]
pub(crate) struct Trouble {
    exit: Exit,
    text: String,
}

impl Trouble {
    pub(crate) fn broken(why: impl Display) -> Self {
        Self { exit: Exit::Broken, text: why.to_string() }
    }

    pub(crate) fn usage(why: impl Display) -> Self {
        Self { exit: Exit::WrongUsage, text: why.to_string() }
    }

    pub(crate) fn cannot(why: impl Display) -> Self {
        Self { exit: Exit::NoVerdict, text: why.to_string() }
    }
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::cannot(error)
    }
}

impl From<shmlink::Error> for Trouble {
    fn from(error: shmlink::Error) -> Self {
        Self::cannot(error)
    }
}

/// Does what this process's arguments say.
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(options) => run::run(&options),
        Command::List { what } => Ok(list::run(what)),
        Command::Perf(args) => perf::run(&args),
        Command::Launch(args) => return launch::run(args),
        Command::Info(args) => info::run(&args),
    };
    let exit = outcome.unwrap_or_else(|Trouble { exit, text }| {
        let _ = io::stderr().write_all(format!("error: {text}\n").as_bytes());
        exit
    });
    ExitCode::from(exit as u8)
}

/// Prints lines in one write, so that those of several ranks do not mix. If nobody reads them,
/// there is nobody to give a verdict to, and the command ends.
pub(crate) fn say(lines: impl Display) {
    if let Err(error) = io::stdout().write_all(format!("{lines}\n").as_bytes()) {
        if error.kind() != io::ErrorKind::BrokenPipe {
            let _ = writeln!(io::stderr(), "error: cannot write the output: {error}");
        }
        process::exit(Exit::NoVerdict as i32);
    }
}
