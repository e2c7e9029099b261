//! Collective calls, timed in a job of any size. `benches/collectives.c` does the same for MPI.

use std::env;
use std::ops::Range;
use std::process::{self, Command, Stdio};
use std::time::Instant;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use shmlink::{Collective, Endpoint, Rank, op};
use shmlink_harness::perf::Failure;

use crate::{Contestant, mpi};

/// The first argument of a process that is to be a member.
pub(crate) const AS_MEMBER: &str = "--as-member";

/// Each call's name, and the letter that stands for it in a member's arguments.
pub const CALLS: &[(&str, char)] = &[
    ("barrier", 'b'),
    ("broadcast", 'c'),
    ("all-reduce", 'r'),
    ("all-gather", 'g'),
    ("all-to-all", 'a'),
];

/// The same for the other calls. A capital is the varying form.
pub const FURTHER_CALLS: &[(&str, char)] = &[
    ("reduce", 'd'),
    ("reduce-scatter", 'x'),
    ("scan", 'p'),
    ("gather", 't'),
    ("varying gather", 'T'),
    ("scatter", 's'),
    ("varying scatter", 'S'),
    ("varying all-gather", 'G'),
    ("varying all-to-all", 'A'),
];

/// Runs a job that makes each call with parts of so many bytes, and gives the nanoseconds of each.
pub fn time(who: Contestant, ranks: u32, cases: &[(char, usize)]) -> Result<Vec<f64>, Failure> {
    let member = |rank: u32| {
        let mut command = Command::new(env::current_exe()?);
        command.args([AS_MEMBER, &format!("collectives {}", process::id())]);
        command.args([rank, ranks].map(|number| number.to_string()));
        Ok(command)
    };
    let commands = match mpi::launcher(who, "collectives", ranks) {
        Some(launcher) => vec![launcher?],
        None => (0..ranks).map(member).collect::<Result<_, Failure>>()?,
    };
    run(commands, cases)
}

/// Starts the commands of a job with these cases as their arguments, and reads a time for each.
pub(crate) fn run(commands: Vec<Command>, cases: &[(char, usize)]) -> Result<Vec<f64>, Failure> {
    let arguments = cases.iter().flat_map(|(call, bytes)| [call.to_string(), bytes.to_string()]);
    let start =
        |mut command: Command| command.args(arguments.clone()).stdout(Stdio::piped()).spawn();
    let mut text = String::new();
    for child in commands.into_iter().map(start).collect::<Result<Vec<_>, _>>()? {
        let output = child.wait_with_output()?;
        output.status.success().then_some(()).ok_or("a rank has failed")?;
        text += &String::from_utf8(output.stdout)?;
    }
    let nanos = Vec::from_iter(text.lines().filter_map(|line| line.parse().ok()));
    if nanos.len() == cases.len() { Ok(nanos) } else { Err(format!("it printed {text:?}").into()) }
}

/// Is one rank. It is pinned if each can have a core.
pub(crate) fn serve(arguments: &[String]) -> Result<(), Failure> {
    let [job, rank, size, cases @ ..] = arguments else { return Err("too few arguments".into()) };
    let (rank, size, allowed): (u32, u32, _) =
        (rank.parse()?, size.parse()?, sched_getaffinity(None)?);
    let core = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).nth(rank as usize);
    if let Some(core) = core.filter(|_| size <= allowed.count()) {
        let mut only = CpuSet::new();
        only.set(core);
        sched_setaffinity(None, &only)?;
    }
    let mut endpoint = Endpoint::join(job, Rank(rank), size)?;
    for case in cases.chunks_exact(2) {
        let count = case[1].parse::<usize>()? / size_of::<f64>();
        let [input, output] = [(); 2].map(|()| vec![0.0; count * size as usize]);
        let ranges = (0..size as usize).map(|at| at * count..(at + 1) * count).collect();
        let mut member = Member { endpoint: &mut endpoint, input, output, count, ranges };
        let nanos = member.nanos(case[0].parse()?)?;
        if rank == 0 {
            println!("{nanos}");
        }
    }
    Ok(endpoint.finalize()?)
}

struct Member<'a> {
    endpoint: &'a mut Endpoint,
    input: Vec<f64>,
    output: Vec<f64>,
    /// The values in a part.
    count: usize,
    /// For the varying calls, whose parts here have one length too.
    ranges: Vec<Range<usize>>,
}

impl Member<'_> {
    /// Doubles the number of calls until they take 20 ms at the slowest rank.
    fn nanos(&mut self, call: char) -> Result<f64, Failure> {
        let mut calls = 2;
        (0..2).try_for_each(|round| self.call(call, round))?;
        loop {
            self.endpoint.barrier()?;
            let start = Instant::now();
            (0..calls).try_for_each(|round| self.call(call, round))?;
            let mut seconds = [start.elapsed().as_secs_f64()];
            self.endpoint.run(Collective::all_reduce_in_place(&mut seconds, op::Max))?;
            if seconds[0] > 0.02 {
                return Ok(1e9 * seconds[0] / f64::from(calls));
            }
            calls *= 2;
        }
    }

    /// Each call's input has just been written, and the root goes round.
    fn call(&mut self, call: char, round: u32) -> Result<(), Failure> {
        let (Self { endpoint, input, output, count, ranges }, stamp) = (self, f64::from(round));
        let (rank, size, kind) = (endpoint.rank(), endpoint.size(), call.to_ascii_lowercase());
        let (root, part, all) = (Rank(round % size), *count, input.len());
        let at_root = |len| if rank == root { len } else { 0 };
        // The values that go in and come out, and how many members' are in each result.
        let (given, taken, terms) = match kind {
            'b' => return Ok(endpoint.barrier()?),
            'c' => (0, part, 1),
            'd' => (part, at_root(part), size),
            'r' => (part, part, size),
            'x' => (all, part, size),
            'p' => (part, part, rank.0 + 1),
            't' => (part, at_root(all), 1),
            's' => (at_root(all), part, 1),
            'g' => (part, all, 1),
            _ => (all, all, 1),
        };
        let (input, output) = (&mut input[..given], &mut output[..taken]);
        input.fill(stamp);
        if kind == 'c' && rank == root {
            output[0] = stamp;
        }
        match call {
            'c' => endpoint.run(Collective::broadcast(root, output)),
            'd' => endpoint.run(Collective::reduce(root, input, output, op::Sum)),
            'r' => endpoint.run(Collective::all_reduce(input, output, op::Sum)),
            'x' => endpoint.run(Collective::reduce_scatter(input, output, op::Sum)),
            'p' => endpoint.run(Collective::scan(input, output, op::Sum)),
            't' => endpoint.run(Collective::gather(root, input, output)),
            'T' => endpoint.run(Collective::gather(root, input, output).varying(ranges)),
            's' => endpoint.run(Collective::scatter(root, input, output)),
            'S' => endpoint.run(Collective::scatter(root, input, output).varying(ranges)),
            'g' => endpoint.run(Collective::all_gather(input, output)),
            'G' => endpoint.run(Collective::all_gather(input, output).varying(ranges)),
            'a' => endpoint.run(Collective::all_to_all(input, output)),
            _ => endpoint.run(Collective::all_to_all(input, output).varying(ranges)),
        }?;
        let is_right = output.first().is_none_or(|&value| value == stamp * f64::from(terms));
        if is_right { Ok(()) } else { Err("a call gave the wrong result".into()) }
    }
}
