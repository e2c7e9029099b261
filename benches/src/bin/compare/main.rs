//! The full comparison, which `benches/compare` runs.

mod chart;
mod figures;
mod jobs;
mod report;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use shmlink::config::parse_bytes;
use shmlink_benches::Contestant;
use shmlink_benches::collectives::{CALLS, FURTHER_CALLS};
use shmlink_harness::perf::{Failure, Pair, Test, Work};

use figures::{Case, Figures, Heat, Measure};

/// Where a process's memory happens to lie can make it faster for as long as it lives.
const ROUNDS_PER_START: u32 = 3;

/// Lets shmlink and its peers take turns, a batch each, and prints the figures as Markdown
#[derive(Parser)]
struct Args {
    /// Batches of each contestant at each size
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,

    #[arg(long, value_delimiter = ',', default_value = "8,64,256,1KiB,4KiB,64KiB,1MiB,16MiB", value_parser = size)]
    sizes: Vec<usize>,

    #[arg(
        long,
        value_delimiter = ',',
        default_value = "lat,bw,touch,tail,exchange",
        ignore_case = true
    )]
    tests: Vec<Test>,

    /// Compare collective calls instead, in jobs of these sizes
    #[arg(long, value_name = "RANKS", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(2..=64))]
    collectives: Vec<u32>,

    /// Compare the further collective calls: reduce, reduce-scatter, scan, gather, scatter and the varying forms
    #[arg(long, requires = "collectives")]
    further: bool,

    /// Compare shmlink's MPI library with the others instead, on eight patterns of messages
    #[arg(long, conflicts_with_all = ["collectives", "sizes", "tests", "chart", "raw"])]
    messages: bool,

    /// Leave these contestants out
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    without: Vec<Contestant>,

    /// Draw the chart, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,

    /// Write every figure, as CSV
    #[arg(long, value_name = "FILE")]
    raw: Option<PathBuf>,
}

fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_bytes(text).filter(|bytes| (1..=1 << 26).contains(bytes));
    bytes.map(|bytes| bytes as usize).ok_or("it must be a size from 1 B to 64 MiB")
}

fn main() -> ExitCode {
    shmlink_benches::serve_if_asked();
    compare(&Args::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn compare(args: &Args) -> Result<(), Failure> {
    if args.messages {
        return jobs::messages(args.rounds, &args.without).map(|table| print!("{table}"));
    }
    if !args.collectives.is_empty() {
        let calls = if args.further { FURTHER_CALLS } else { CALLS };
        let table = |&ranks| jobs::collectives(calls, ranks, args.rounds, &args.without);
        return args
            .collectives
            .iter()
            .try_for_each(|ranks| table(ranks).map(|table| print!("{table}")));
    }
    let (mut figures, mut pairs) = (Figures::default(), BTreeMap::new());
    let mut missing: BTreeMap<_, _> =
        args.without.iter().map(|&who| (who, "left out".into())).collect();
    for round in 0..args.rounds {
        eprintln!("round {} of {}", round + 1, args.rounds);
        if round % ROUNDS_PER_START == 0 {
            pairs.clear();
        }
        for (work, mut contestants) in heats(args) {
            for &who in contestants.iter().chain(&[Contestant::Floor]) {
                if !pairs.contains_key(&who) && !missing.contains_key(&who) {
                    match who.start() {
                        Ok(pair) => _ = pairs.insert(who, pair),
                        Err(why) if round == 0 && Contestant::PEERS.contains(&who) => {
                            missing.insert(who, why);
                        }
                        Err(why) => return Err(format!("{who}: {why}").into()),
                    }
                }
            }
            let first = round as usize % contestants.len();
            contestants.rotate_left(first);
            run(work, &contestants, &mut pairs, &mut figures)?;
        }
    }
    if figures.heats().1 == 0 {
        return Err("nothing was measured: the test `tail` is made only at 8 B".into());
    }
    let parts = figures.by_distance();
    parts.iter().for_each(|(name, part)| print!("{}", report::markdown(name, part, &args.sizes)));
    for (who, why) in missing {
        println!("\nMissing: {who}: {why}.");
    }
    if let Some(path) = &args.raw {
        std::fs::write(path, figures.csv())?;
    }
    args.chart.as_ref().map_or(Ok(()), |path| chart::draw(&parts, &args.sizes, path))
}

/// Each batch of a round, and those who do it one after the other.
fn heats(args: &Args) -> Vec<(Work, Vec<Contestant>)> {
    use Contestant::*;
    let mut heats = Vec::new();
    for &test in &args.tests {
        for &bytes in args.sizes.iter().filter(|&&bytes| test != Test::Tail || bytes == 8) {
            let (batch, mut contestants) = (Work::batch(test, bytes), vec![Shmlink]);
            if test == Test::Lat {
                contestants.extend([Floor, Loans]);
            }
            if (test, bytes) == (Test::Lat, 8) {
                contestants.extend([AnySource, IdlePeers, BehindFew, BehindMany, Reliable, Put]);
                contestants.extend([Messages, Handler, ThirdRank, Requests]);
                contestants.extend([BehindFewReceives, BehindManyReceives]);
                contestants.extend([SharedBesideIdle, AsyncBesideIdle]);
            }
            match (test, bytes) {
                (Test::Lat, 8 | 65_536) => contestants.extend([Shared, Async]),
                (Test::Bw, 8) | (Test::Exchange, _) => contestants.push(Combined),
                _ => {}
            }
            // Two sockets that both send first would wait for each other.
            let can_do = |&who: &_| test != Test::Exchange || who != UnixSocket;
            contestants.extend(Contestant::PEERS.into_iter().filter(can_do));
            // Short turns, so that all meet the same machine.
            let count = if test == Test::Tail { batch.count } else { batch.count.div_ceil(2) };
            heats.push((Work { count, ..batch }, contestants));
        }
    }
    heats
}

fn run(
    work: Work,
    contestants: &[Contestant],
    pairs: &mut BTreeMap<Contestant, Pair>,
    figures: &mut Figures,
) -> Result<(), Failure> {
    let floor = |pairs: &mut BTreeMap<_, Pair>| {
        let pair = pairs.get_mut(&Contestant::Floor).ok_or("the floor cannot be left out")?;
        pair.figure(Work { test: Test::Lat, bytes: 8, count: 4000 })
    };
    let (before, mut answers) = (floor(pairs)?, Vec::new());
    for &who in contestants {
        let Some(pair) = pairs.get_mut(&who) else { continue };
        let is_stamp_only = matches!(who, Contestant::Floor | Contestant::Loans);
        let work = if is_stamp_only { Work { count: 10_000, ..work } } else { work };
        answers.push((who, work, pair.nanos(work).map_err(|why| format!("{who}: {why}"))?));
    }
    let floors = [before, floor(pairs)?];
    for (index, &measure) in Measure::of(work.test).iter().enumerate() {
        let all = answers.iter().map(|(who, work, nanos)| (*who, work.figure(nanos[index])));
        figures
            .record(Case { measure, bytes: work.bytes }, Heat { floors, figures: all.collect() });
    }
    Ok(())
}
