//! `shmlink perf`, and the method that the benchmarks share with it.

pub mod channels;
mod comparison;
mod pair;
mod sample;
mod work;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use clap::ValueEnum;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rustix::fs::{Access, access};
use shmlink::{Config, Endpoint, Rank};

use crate::console::say;
use crate::exit::{Exit, Trouble};
use crate::values;
use channels::{Copies, Loans};
use comparison::Comparison;
pub use pair::{Pair, serve};
pub use sample::Sample;
pub use work::{Channel, Failure, Test, WINDOW, Work, WrongStamp};

const BATCHES: usize = 15;

/// Measure latency or bandwidth between two pinned processes
#[derive(Debug, clap::Args)]
#[command(after_help = "Prints lines of test,bytes,value, under a header if to a terminal. \
    Each value is the median of 15 batches, \
    after one batch of warm-up. Settings come from the environment, as SHMLINK_<NAME>.")]
pub(crate) struct Args {
    #[arg(ignore_case = true, required_unless_present = "against", requires = "sizes")]
    measure: Option<Measure>,

    /// Message sizes, such as 8 or 64KiB
    #[arg(value_name = "BYTES", value_parser = values::bytes)]
    sizes: Vec<u64>,

    /// Take turns with another build of this command, and print how this one compares
    #[arg(long, value_name = "OTHER_BINARY")]
    against: Option<PathBuf>,

    /// Makes this process one rank of the pair at this socket. Other builds use it too.
    #[arg(long, hide = true, requires = "as_rank")]
    serve: Option<PathBuf>,

    #[arg(long, hide = true)]
    as_rank: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Measure {
    /// Half a round trip of a blocking ping-pong, in ns
    Lat,
    /// Windows of 64 sends with one reply each, in MB/s
    Bw,
    /// Like lat, with loans that are written and read in place
    Loan,
}

impl Measure {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn batch(self, bytes: usize) -> Work {
        match self {
            Self::Lat => Work::batch(Test::Lat, bytes),
            Self::Bw => Work::batch(Test::Bw, bytes),
            Self::Loan => Work { bytes, ..Work::batch(Test::Lat, 1) },
        }
    }

    fn start(self, binary: &Path) -> Result<Pair, Failure> {
        Pair::start(|socket| {
            let command = |rank| {
                let mut command = Command::new(binary);
                command.args(["perf", &self.name(), "0", "--as-rank", rank, "--serve"]).arg(socket);
                command
            };
            ["0", "1"].map(command).into()
        })
    }
}

pub(crate) fn run(args: &Args) -> Result<Exit, Trouble> {
    let settings = Config::new().resolve().map_err(Trouble::usage)?;
    let (limit, setting) = match args.measure {
        Some(Measure::Loan) => (settings.max_loan_memory / 4, "a quarter of max_loan_memory"),
        _ => (settings.max_message_size.min(isize::MAX as u64), "max_message_size"),
    };
    if let Some(size) = args.sizes.iter().find(|&&size| size > limit) {
        return Err(Trouble::usage(format!("{size} bytes are more than {setting}, {limit}")));
    }
    if let Some(other) = args.against.as_ref().filter(|other| !other.is_file()) {
        return Err(Trouble::usage(format!("there is no binary at {}", other.display())));
    }
    measure(args).map(|()| Exit::Passed).map_err(|failure| match failure.downcast_ref() {
        Some(work::WrongStamp) => Trouble::broken(failure),
        None => Trouble::cannot(failure),
    })
}

fn measure(args: &Args) -> Result<(), Failure> {
    if let (Some(socket), Some(rank)) = (&args.serve, args.as_rank) {
        let endpoint = Endpoint::join(&socket.to_string_lossy(), Rank(rank), 2)?;
        return match args.measure {
            Some(Measure::Loan) => serve(socket, rank, Loans(endpoint)),
            _ => serve(socket, rank, Copies::new(endpoint)),
        };
    }
    let cases: Vec<_> = match args.measure {
        Some(measure) => args.sizes.iter().map(|&bytes| (measure, bytes as usize)).collect(),
        None => [8, 4 << 10, 1 << 20]
            .iter()
            .flat_map(|&n| [(Measure::Lat, n), (Measure::Bw, n)])
            .collect(),
    };
    let this = env::current_exe()?;
    let other = args.against.as_deref().map(Path::canonicalize).transpose()?;
    if io::stdout().is_terminal() {
        say(header(args.measure, other.is_some()));
    }
    for &(measure, bytes) in &cases {
        let value = match &other {
            None => format!("{:.1}", alone(measure, bytes, &this)?),
            Some(other) => against(measure, bytes, [&this, other], cases.len())?.to_string(),
        };
        say(format_args!("{},{bytes},{value}", measure.name()));
    }
    Ok(())
}

fn header(measure: Option<Measure>, is_comparison: bool) -> String {
    let unit = match measure {
        Some(Measure::Lat | Measure::Loan) => "ns one way",
        Some(Measure::Bw) => "MB/s",
        None => "ns one way or MB/s",
    };
    match is_comparison {
        false => format!("test,bytes,{unit}"),
        true => format!("test,bytes,ratio of {unit},verdict"),
    }
}

fn alone(measure: Measure, bytes: usize, binary: &Path) -> Result<f64, Failure> {
    let (mut pair, work) = (measure.start(binary)?, measure.batch(bytes));
    pair.figure(work)?;
    Ok((0..BATCHES).map(|_| pair.figure(work)).collect::<Result<Sample, _>>()?.median())
}

/// Each figure comes from new processes and a new copy of their binary. Where a process's memory or
/// a file's pages happen to lie can make it faster for as long as it exists, and so can the length
/// of its path.
fn against(
    measure: Measure,
    bytes: usize,
    binaries: [&Path; 2],
    cases: usize,
) -> Result<Comparison, Failure> {
    let coin = &mut ChaCha8Rng::seed_from_u64(RandomState::new().hash_one(bytes));
    Comparison::make(cases, measure == Measure::Bw, coin, |build| {
        let folder = tempfile::tempdir()?;
        let copy = folder.path().join("shmlink");
        fs::copy(binaries[build], &copy)?;
        // The folder may be mounted `noexec`.
        let binary = if access(&copy, Access::EXEC_OK).is_ok() { &copy } else { binaries[build] };
        measure.start(binary)?.figure(measure.batch(bytes))
    })
}
