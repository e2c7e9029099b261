//! What MPICH's and Open MPI's launchers can be told.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, Parser};

use crate::launch::output::Labels;
use crate::launch::placement::{Binding, Mapping};
use crate::launch::program::{Variable, parse_count, parse_timeout};
use crate::launch::{Common, check};

const IGNORED: &str = "Accepted, and without meaning here";

/// Starts a program on this machine, on shmlink's MPI, whichever MPI it was built for
#[derive(Debug, Parser)]
#[command(name = "mpiexec", display_name = "mpiexec (shmlink)", version)]
#[command(
    args_override_self = true,
    after_help = "Every long option may have one dash or two. \
    `: [OPTION]... OTHER [ARG]...` adds a program, with its own -n, -wdir, -env, -x and -host."
)]
pub(super) struct Job {
    #[command(flatten)]
    pub(super) first: Part,

    #[command(flatten)]
    pub(super) common: Common,

    /// Set a variable for every program
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    pub(super) genv: Vec<OsString>,

    /// The ranks on this machine, if there is no -n
    #[arg(short = 'N', long, visible_aliases = ["npernode", "perhost"], value_parser = parse_count)]
    pub(super) ppn: Option<u32>,

    /// A file of hosts, which must all be this machine
    #[arg(short = 'f', long, visible_alias = "machinefile", value_name = "FILE")]
    pub(super) hostfile: Option<PathBuf>,

    /// Pin each rank to a hwthread, core, l1cache, l2cache, l3cache, numa or socket, or to none
    #[arg(long, value_name = "LEVEL")]
    pub(super) bind_to: Option<Binding>,

    /// Deal the ranks out in turn over these: [ppr:RANKS:]LEVEL[:PE=CORES]
    #[arg(long, value_name = "LEVEL")]
    pub(super) map_by: Option<Mapping>,

    /// Count each hardware thread as a core
    #[arg(long)]
    pub(super) use_hwthread_cpus: bool,

    /// Start each line of output with `[JOB,RANK]<STREAM>: `
    #[arg(long)]
    pub(super) tag_output: bool,

    /// Start each line of output with `[RANK] `
    #[arg(short = 'l', long)]
    pub(super) prepend_rank: bool,

    /// End the job after so long, with status 110
    #[arg(long, value_name = "SECONDS", env = "MPIEXEC_TIMEOUT", value_parser = parse_timeout)]
    pub(super) timeout: Option<Duration>,

    #[arg(short, long, help_heading = IGNORED)]
    #[arg(visible_aliases = ["oversubscribe", "allow-run-as-root", "genvall", "envall"])]
    quiet: bool,

    #[arg(long, help_heading = IGNORED, visible_aliases = ["gmca", "prtemca", "pmixmca"])]
    #[arg(num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    mca: Vec<OsString>,

    #[command(flatten)]
    pub(super) checking: check::Options,
}

/// One program, and the options that are its own.
#[derive(Debug, Parser)]
#[command(name = "mpiexec", args_override_self = true)]
pub(super) struct Part {
    /// How many ranks run PROGRAM [default: one for each slot of the hosts, or else for each core]
    #[arg(short = 'n', long = "np", short_alias = 'c', aliases = ["n", "ranks"])]
    #[arg(value_name = "N", value_parser = parse_count)]
    pub(super) count: Option<u32>,

    /// Where it runs
    #[arg(long, visible_alias = "wd", value_name = "DIRECTORY", value_parser = parse_directory)]
    pub(super) wdir: Option<PathBuf>,

    /// Set a variable for this program
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    pub(super) env: Vec<OsString>,

    /// Set a variable. Before the first program, it is set for all
    #[arg(short = 'x', value_name = "NAME[=VALUE]")]
    pub(super) export: Vec<OsString>,

    /// Hosts, which must all be this machine
    #[arg(short = 'H', long, visible_alias = "hosts", value_name = "HOST[:SLOTS],...")]
    pub(super) host: Option<String>,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub(super) words: Vec<OsString>,
}

fn parse_directory(text: &str) -> Result<PathBuf, String> {
    Some(PathBuf::from(text))
        .filter(|path| path.is_dir())
        .ok_or("there is no such directory".into())
}

/// Exits after a mistake, `--help` or `--version`.
pub(super) fn parse<Options: Parser>(words: &[OsString]) -> Options {
    let mut command = Options::command();
    command.build();
    let (mut words, mut usual) = (words.iter(), vec![OsString::from("mpiexec")]);
    // clap takes `-np` for `-n -p`, so each long option gets its second dash here.
    while let Some(word) = words.next() {
        let Some(option) = word.to_str().filter(|word| word.starts_with('-') && *word != "--")
        else {
            usual.push(word.clone());
            break;
        };
        let bare = option.trim_start_matches('-');
        let name = bare.split('=').next().unwrap_or(bare);
        let is_long = name.len() > 1 && !name.as_bytes()[1].is_ascii_digit();
        usual.push(if is_long { format!("--{bare}").into() } else { word.clone() });
        let known = command.get_arguments().find(|known| name == bare && is_called(known, name));
        let values = known.and_then(Arg::get_num_args).map_or(0, |range| range.min_values());
        let is_assignment = ["env", "genv"].contains(&name);
        match words.as_slice().first().filter(|_| is_assignment).and_then(|next| split(next)) {
            Some((name, value)) => {
                usual.extend([name, value]);
                words.next();
            }
            None => usual.extend(words.by_ref().take(values).cloned()),
        }
    }
    Options::parse_from(usual.into_iter().chain(words.cloned()))
}

fn is_called(option: &Arg, name: &str) -> bool {
    let mut longs = option.get_all_aliases().into_iter().flatten().chain(option.get_long());
    let mut shorts = option.get_all_short_aliases().into_iter().flatten().chain(option.get_short());
    longs.any(|long| long == name) || shorts.any(|short| name.chars().eq([short]))
}

fn split(assignment: &OsStr) -> Option<Variable> {
    let mut halves = assignment.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    Some((halves.next()?.into(), halves.next()?.into()))
}

pub(super) fn assignments(words: &[OsString]) -> Vec<Variable> {
    words.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect()
}

/// A name alone asks for the launcher's own value, which every rank gets anyway.
pub(super) fn exports(words: &[OsString]) -> Vec<Variable> {
    words.iter().filter_map(|word| split(word)).collect()
}

pub(super) fn labels(tag_output: bool, prepend_rank: bool) -> Labels {
    match (tag_output, prepend_rank) {
        (true, _) => Labels::RankAndStream,
        (_, true) => Labels::Rank,
        _ => Labels::None,
    }
}
