//! Starts one rank, and sees it end.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::{fmt, io};

use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitOptions, kill_process_group, pidfd_open, waitpid,
};
use rustix::stdio::{raw_stderr, raw_stdin, raw_stdout};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use shmlink::job::Launcher;
use shmlink::platform::linux::Tether;

use super::output::Output;
use super::program::{Program, Variable};
use super::signals::IGNORED_BY_RANKS;
use crate::stat::Stat;

/// What a rank is told.
pub(super) struct Place<'a> {
    /// 0 for the launcher's own job, and more for a spawned one.
    pub(super) job: usize,
    pub(super) rank: u32,
    pub(super) size: u32,
    /// The processors that it is pinned to.
    pub(super) cpus: Option<&'a [usize]>,
    pub(super) variables: &'a [Variable],
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.job {
            0 => write!(f, "rank {}", self.rank),
            job => write!(f, "rank {} of spawned job {job}", self.rank),
        }
    }
}

/// A rank that has not been reaped, so its number still names its process group. Dropping it kills
/// that group.
pub(super) struct Process {
    pid: Pid,
    pidfd: OwnedFd,
    is_reaped: bool,
    _tether: Tether,
}

impl Process {
    /// Also gives the launcher's end of its PMI socket.
    pub(super) fn start(
        program: &Program,
        place: &Place,
        output: &Output,
    ) -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (out, err) = output.pipes(place.job, place.rank)?;
        let has_input = place.job == 0 && place.rank == 0;
        let no_input = (!has_input).then(|| File::open("/dev/null")).transpose()?;
        let mut descriptors = vec![
            (out.as_fd(), raw_stdout()),
            (err.as_fd(), raw_stderr()),
            (theirs.as_fd(), theirs.as_raw_fd()),
        ];
        descriptors.extend(no_input.as_ref().map(|null| (null.as_fd(), raw_stdin())));
        let command = command(program, place, &theirs);
        let (pid, tether) =
            on_cpus(place.cpus, || Tether::vfork(&command, &descriptors, &IGNORED_BY_RANKS))?;
        let pidfd = pidfd_open(pid, PidfdFlags::empty())?;
        Ok((Self { pid, pidfd, is_reaped: false, _tether: tether }, ours))
    }

    /// Signals the rank and all that it has started.
    pub(super) fn signal(&self, signal: Signal) {
        // This fails only if there is nobody left to signal.
        let _ = kill_process_group(self.pid, signal);
    }

    /// Whether it has begun to end. The kernel says so before it closes any of its descriptors.
    pub(super) fn is_exiting(&self) -> bool {
        Stat::of(self.pid.as_raw_nonzero().get() as u32).is_some_and(|stat| stat.is_exiting)
    }

    /// Kills what is left of its group, and gives the rank's own end.
    pub(super) fn reap(mut self) -> io::Result<Ending> {
        self.kill_and_wait()
    }

    fn kill_and_wait(&mut self) -> io::Result<Ending> {
        self.is_reaped = true;
        self.signal(Signal::KILL);
        let ended = retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()))?;
        let (_, status) = ended.expect("the call waits until there is a status");
        Ok(Ending::Exited(ExitStatus::from_raw(status.as_raw())))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.is_reaped {
            let _ = self.kill_and_wait();
        }
    }
}

/// Readable once the rank has ended.
impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}

fn command(program: &Program, place: &Place, socket: &UnixStream) -> Command {
    let mut command = Command::new(&program.path);
    command.args(&program.args);
    if let Some(directory) = &program.directory {
        command.current_dir(directory);
    }
    command.envs(place.variables.iter().chain(&program.variables).cloned());
    // Whatever started the launcher must not pass for the ranks' own launcher.
    for outer in Launcher::DETECTED.into_iter().take_while(|&other| other != Launcher::Pmi) {
        outer.markers().iter().for_each(|marker| _ = command.env_remove(marker));
    }
    command.env_remove("PMI_PORT").env_remove("PMI_ID");
    command.env("PMI_FD", socket.as_raw_fd().to_string());
    command.env("PMI_RANK", place.rank.to_string()).env("PMI_SIZE", place.size.to_string());
    for name in ["MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK"] {
        command.env(name, place.rank.to_string());
    }
    for name in ["MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"] {
        command.env(name, place.size.to_string());
    }
    // Python would hold back whole lines from a pipe, and lose them if the rank is killed.
    let is_given = command.get_envs().any(|(name, _)| name == "PYTHONUNBUFFERED");
    if !is_given && std::env::var_os("PYTHONUNBUFFERED").is_none() {
        command.env("PYTHONUNBUFFERED", "1");
    }
    command.env("PMI_SPAWNED", if place.job > 0 { "1" } else { "0" });
    command
}

/// A child inherits its cores, so it is pinned from its first instruction.
fn on_cpus<T>(cpus: Option<&[usize]>, start: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let Some(cpus) = cpus else { return start() };
    let allowed = sched_getaffinity(None)?;
    let mut own = CpuSet::new();
    cpus.iter().for_each(|&cpu| own.set(cpu));
    sched_setaffinity(None, &own)?;
    let started = start();
    sched_setaffinity(None, &allowed)?;
    started
}

/// How a rank ended.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ending {
    Exited(ExitStatus),
    /// It asked for the job to end, with this status.
    Aborted(u8),
    /// It exited with status 0, but in the middle of the job.
    Unfinalized,
}

impl Ending {
    pub(super) fn is_by_signal(self) -> bool {
        matches!(self, Self::Exited(status) if status.signal().is_some())
    }

    /// As a shell would report it.
    pub(super) fn status(self) -> u8 {
        match self {
            Self::Exited(status) => {
                status.code().or(status.signal().map(|n| 128 + n)).unwrap_or(1) as u8
            }
            Self::Aborted(status) => status,
            Self::Unfinalized => 1,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) if self.is_by_signal() => write!(f, "was ended by {status}"),
            Self::Exited(_) => write!(f, "exited with status {}", self.status()),
            Self::Aborted(status) => write!(f, "aborted the job with status {status}"),
            Self::Unfinalized => write!(f, "exited without finalizing"),
        }
    }
}
