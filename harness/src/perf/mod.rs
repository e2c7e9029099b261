//! `shmlink perf`: two processes, each pinned to a core, that use only the public API.

mod method;

use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::{env, io, thread};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use shmlink::platform::linux::Tether;
use shmlink::{Config, Endpoint, Rank};

use crate::command::{Exit, Trouble, say, values};
use crate::drive::fresh_job_name;
use method::Test;

/// Measure latency or bandwidth between two pinned processes
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Prints lines of test,bytes,value. Each value is the median of 15 batches, \
    after one batch of warm-up. Settings come from the environment, as SHMLINK_<NAME>."
)]
pub(crate) struct Args {
    #[arg(ignore_case = true)]
    test: Test,

    /// Message sizes, such as 8 or 64KiB
    #[arg(value_name = "BYTES", required = true, value_parser = values::bytes)]
    sizes: Vec<u64>,

    /// Makes this process one of the two.
    #[arg(long, hide = true, requires = "job")]
    as_rank: Option<u32>,

    #[arg(long, hide = true)]
    job: Option<String>,
}

pub(crate) fn run(args: &Args) -> Result<Exit, Trouble> {
    let settings = Config::new().resolve().map_err(Trouble::usage)?;
    let (limit, setting) = match args.test {
        Test::Loan => (settings.max_loan_memory, "max_loan_memory"),
        Test::Lat | Test::Bw => (settings.max_message_size, "max_message_size"),
    };
    if let Some(size) = args.sizes.iter().find(|&&size| size > limit) {
        return Err(Trouble::usage(format!("{size} bytes are more than {setting}, {limit}")));
    }
    let allowed = sched_getaffinity(None).map_err(io::Error::from)?;
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    if cores.len() < 2 {
        return Err(Trouble::cannot("perf needs two cores, and this process may use only one"));
    }
    match (args.as_rank, &args.job) {
        (Some(rank), Some(job)) => measure(args, job, Rank(rank), cores[rank as usize % 2]),
        _ => start_both(args),
    }
}

fn start_both(args: &Args) -> Result<Exit, Trouble> {
    let (job, (ended, endings)) = (fresh_job_name(), mpsc::channel());
    let mut tethers = Vec::new();
    for rank in ["0", "1"] {
        let mut command = Command::new(env::current_exe()?);
        command.args(["perf", args.test.name(), "--as-rank", rank, "--job", &job]);
        command.args(args.sizes.iter().map(u64::to_string)).stdin(Stdio::null());
        let ((mut child, tether), ended) = (Tether::spawn(command, None)?, ended.clone());
        tethers.push(tether);
        thread::spawn(move || ended.send((rank, child.wait())));
    }
    for (rank, status) in endings.iter().take(2) {
        let status = status?;
        match status.code() {
            Some(0) => {}
            Some(1) => return Ok(Exit::Broken),
            _ => return Err(Trouble::cannot(format!("rank {rank} ended with {status}"))),
        }
    }
    Ok(Exit::Passed)
}

fn measure(args: &Args, job: &str, rank: Rank, core: usize) -> Result<Exit, Trouble> {
    let mut only = CpuSet::new();
    only.set(core);
    sched_setaffinity(None, &only).map_err(io::Error::from)?;
    let mut endpoint = Endpoint::join(job, rank, 2)?;
    for &bytes in &args.sizes {
        let value = args.test.measure(&mut endpoint, bytes as usize)?;
        if rank == Rank(0) {
            say(format_args!("{},{bytes},{value:.1}", args.test.name()));
        }
    }
    endpoint.finalize()?;
    Ok(Exit::Passed)
}
