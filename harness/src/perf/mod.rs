//! `shmlink perf`, and the method that the benchmarks share with it.

pub mod channels;
mod pair;
mod sample;
mod work;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::ValueEnum;
use shmlink::{Config, Endpoint, Rank};

use crate::console::say;
use crate::exit::{Exit, Trouble};
use crate::values;
use channels::{Copies, Loans};
pub use pair::{Pair, serve};
pub use sample::Sample;
pub use work::{Channel, Failure, Test, WINDOW, Work};

const BATCHES: usize = 15;
/// Each round of a comparison starts both builds afresh, since where a process's memory happens to
/// lie can make it faster for as long as it lives.
const ROUNDS: usize = 31;

/// Measure latency or bandwidth between two pinned processes
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Prints lines of test,bytes,value. Each value is the median of 15 batches, \
    after one batch of warm-up. Settings come from the environment, as SHMLINK_<NAME>."
)]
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
    for (measure, bytes) in cases {
        let value = match &args.against {
            None => format!("{:.1}", alone(measure, bytes, &this)?),
            Some(other) => against(measure, bytes, [&this, &other.canonicalize()?])?,
        };
        say(format_args!("{},{bytes},{value}", measure.name()));
    }
    Ok(())
}

fn alone(measure: Measure, bytes: usize, binary: &Path) -> Result<f64, Failure> {
    let (mut pair, work) = (measure.start(binary)?, measure.batch(bytes));
    pair.figure(work)?;
    Ok((0..BATCHES).map(|_| pair.figure(work)).collect::<Result<Sample, _>>()?.median())
}

fn against(measure: Measure, bytes: usize, binaries: [&Path; 2]) -> Result<String, Failure> {
    let ratio = |round: usize| {
        let mut figures = [0.0; 2];
        for build in [round % 2, 1 - round % 2] {
            figures[build] = measure.start(binaries[build])?.figure(measure.batch(bytes))?;
        }
        Ok::<_, Failure>(figures[0] / figures[1])
    };
    let ratios = (0..ROUNDS).map(ratio).collect::<Result<Sample, _>>()?;
    let (median, (low, high)) = (ratios.median(), ratios.interval());
    let verdict = match (low > 1.0 || high < 1.0, (median > 1.0) == (measure == Measure::Bw)) {
        (false, _) => "no difference can be told",
        (true, true) => "this build is faster",
        (true, false) => "this build is slower",
    };
    Ok(format!("{median:.3} x the other (95%: {low:.3} to {high:.3}),{verdict}"))
}
