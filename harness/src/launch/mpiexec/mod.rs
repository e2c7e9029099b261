//! `shmlink mpiexec`: the launcher as job scripts know it, whose ranks get shmlink's MPI.
//!
//! | file | job |
//! | --- | --- |
//! | `options` | what MPICH's and Open MPI's launchers can be told |
//! | `hosts` | lists of hosts, which may name only this machine |

mod hosts;
mod options;

use std::ffi::OsString;
use std::process::ExitCode;

use options::{Job, Part};

use super::placement::{Level, Topology};
use super::program::{self, Program};
use super::supervisor::Policy;
use super::{check, redirect};
use crate::exit::Exit;

/// Start an MPI program on shmlink's MPI, with the options of MPICH's and Open MPI's launchers
#[derive(Clone, Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// See `mpiexec --help`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// Runs the job to its end.
pub fn run(args: Args) -> ExitCode {
    let mut parts = args.words.split(|word| word == ":");
    let job: Job = options::parse(parts.next().unwrap_or_default());
    let checking = job.checking.clone();
    match plan(job, parts.map(options::parse).collect()) {
        Ok((policy, programs)) => super::start(policy, &programs, &checking),
        Err(why) => super::fail(why, Exit::WrongUsage),
    }
}

fn plan(mut job: Job, others: Vec<Part>) -> Result<(Policy, Vec<Program>), String> {
    let topology = Topology::of_process()?;
    let core = if job.use_hwthread_cpus { Level::Thread } else { Level::Core };
    let cores = topology.count(core);
    let slots =
        job.hostfile.as_deref().map(|path| hosts::slots_in_file(path, cores)).transpose()?;
    let mapping = job.map_by.unwrap_or_default();
    let mapped = mapping.ranks_each.map(|each| each * topology.count(mapping.level));
    let binding = job.bind_to.or(job.common.pin.then_some(Level::Thread.into()));
    let fill = (cores / mapping.width.unwrap_or(1)).max(1);
    let default_count = if others.is_empty() { slots.unwrap_or(fill) } else { 1 };

    let is_checked = job.checking.check && check::is_one_run();
    let mut variables = options::assignments(&job.genv);
    variables.extend(options::exports(&std::mem::take(&mut job.first.export)));
    let mut programs = Vec::new();
    for part in [job.first].into_iter().chain(others) {
        let slots = part.host.as_deref().map(hosts::slots_in_list).transpose()?;
        let mut own = [options::assignments(&part.env), options::exports(&part.export)].concat();
        own.extend(redirect::variables(&[&variables[..], &own].concat(), is_checked)?);
        let (path, args) = part.words.split_first().expect("clap requires a word");
        programs.push(Program {
            count: part.count.or(job.ppn).or(mapped).or(slots).unwrap_or(default_count),
            path: path.clone(),
            args: args.to_vec(),
            directory: part.wdir,
            variables: own,
        });
    }
    program::parse_count(&program::total(&programs).to_string())?;
    variables.extend(redirect::variables(&variables, is_checked)?);
    let policy = Policy {
        cpus: topology.places(job.map_by, binding, core),
        variables,
        labels: options::labels(job.tag_output, job.prepend_rank),
        timeout: job.timeout.filter(|timeout| !timeout.is_zero()),
        ..job.common.policy()?
    };
    Ok((policy, programs))
}
