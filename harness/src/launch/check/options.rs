//! What `--check` can be told.

use std::ops::Range;
use std::path::PathBuf;

use shmlink_judge::choice::Schedule;
use shmlink_judge::finding::Kind;
use shmlink_judge::wire;

use crate::values;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "checking")]
#[command(next_help_heading = "Checking an MPI program")]
pub(in crate::launch) struct Options {
    /// Run the job under many seeds, and look for deadlocks, races and misuse of MPI. The exit status
    /// is 0 if nothing was found, 1 for a finding, 2 for wrong usage and 3 if it could not be checked
    #[arg(long)]
    pub(in crate::launch) check: bool,

    /// The seeds to run. A program with no open choices needs only the first two [default: 0..100]
    #[arg(long, value_name = "A..B", requires = "check", value_parser = values::seeds)]
    pub(super) seeds: Option<Range<u64>>,

    /// Do not look for these: deadlock, race, crash, mismatch, buffer, window, argument, loose-end, leak
    #[arg(long, value_name = "KIND,...", requires = "check", value_delimiter = ',', value_parser = kind)]
    pub(super) ignore: Vec<Kind>,

    /// Take warnings for findings. They are about what MPI forbids, where it does no harm
    #[arg(long, requires = "check")]
    pub(super) strict: bool,

    /// Take it for a race if a rank's standard output depends on the seed
    #[arg(long, requires = "check")]
    pub(super) compare_output: bool,

    /// Print the result as JSON, and the program's output on the standard error
    #[arg(long, requires = "check")]
    pub(super) json: bool,

    /// Where the picture of a finding goes [default: shmlink-failures/PROGRAM.svg]
    #[arg(long, value_name = "FILE", requires = "check")]
    pub(super) picture: Option<PathBuf>,

    /// Make one run, with the choices that a finding has named
    #[arg(long, value_name = "CHOICES", requires = "check")]
    pub(super) replay: Option<Schedule>,

    /// Replay with this rank under gdb, which stops at the finding
    #[arg(long, value_name = "RANK", requires = "replay", value_parser = values::number::<u32>)]
    pub(super) gdb: Option<u32>,
}

/// Whether this process is the launcher of one run of a check.
pub(in crate::launch) fn is_one_run() -> bool {
    std::env::var_os(wire::SOCKET).is_some()
}

/// In any case, and also in the plural.
fn kind(text: &str) -> Result<Kind, String> {
    let text = text.trim().to_lowercase().replace(['_', ' '], "-");
    let is_named = |name| text.strip_prefix(name).is_some_and(|end| ["", "s", "es"].contains(&end));
    let found = Kind::ALL.into_iter().find(|&(_, name)| is_named(name));
    let names = || format!("the kinds are {}", Kind::ALL.map(|(_, name)| name).join(", "));
    found.map(|(kind, _)| kind).ok_or_else(names)
}
