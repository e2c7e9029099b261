//! Starts one rank, and sees it end.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{fmt, io};

use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use shmlink::job::Launcher;
use shmlink::platform::linux::Tether;

use super::output::{Output, Stream};
use super::program::Program;

/// What a rank is told.
pub(super) struct Place {
    pub(super) rank: u32,
    pub(super) size: u32,
    pub(super) is_spawned: bool,
    /// Which of the allowed cores it gets, counting round and round.
    pub(super) core: Option<usize>,
}

/// A rank that has not been reaped, so its number still names its process group.
pub(super) struct Process {
    child: Child,
    pidfd: OwnedFd,
    _tether: Tether,
}

impl Process {
    /// Also gives the launcher's end of its PMI socket.
    pub(super) fn start(
        program: &Program,
        place: &Place,
        output: &mut Output,
    ) -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let command = command(program, place, &theirs);
        let (mut child, tether) =
            on_core(place.core, || Tether::spawn(command, Some(theirs.into())))?;
        output.forward(child.stdout.take().expect("it is piped"), Stream::Out)?;
        output.forward(child.stderr.take().expect("it is piped"), Stream::Err)?;
        let pidfd = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        Ok((Self { child, pidfd, _tether: tether }, ours))
    }

    /// Signals the rank and all that it has started.
    pub(super) fn signal(&self, signal: Signal) {
        // This fails only if there is nobody left to signal.
        let _ = kill_process_group(Pid::from_child(&self.child), signal);
    }

    /// Kills what is left of its group, and gives the rank's own end.
    pub(super) fn reap(mut self) -> io::Result<Ending> {
        self.signal(Signal::KILL);
        self.child.wait().map(Ending::Exited)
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
    command.args(&program.args).stdout(Stdio::piped()).stderr(Stdio::piped());
    if place.rank != 0 || place.is_spawned {
        command.stdin(Stdio::null());
    }
    if let Some(directory) = &program.directory {
        command.current_dir(directory);
    }
    // Whatever started the launcher must not pass for the ranks' own launcher.
    for outer in Launcher::DETECTED.into_iter().take_while(|&other| other != Launcher::Pmi) {
        outer.markers().iter().for_each(|marker| _ = command.env_remove(marker));
    }
    command.env_remove("PMI_PORT").env_remove("PMI_ID");
    command.env("PMI_FD", socket.as_raw_fd().to_string());
    command.env("PMI_RANK", place.rank.to_string()).env("PMI_SIZE", place.size.to_string());
    command.env("PMI_SPAWNED", if place.is_spawned { "1" } else { "0" });
    command
}

/// A child inherits its cores, so it is pinned from its first instruction.
fn on_core<T>(core: Option<usize>, start: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let Some(core) = core else { return start() };
    let allowed = sched_getaffinity(None)?;
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    let mut one = CpuSet::new();
    one.set(cores[core % cores.len()]);
    sched_setaffinity(None, &one)?;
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
}

impl Ending {
    /// As a shell would report it.
    pub(super) fn status(self) -> u8 {
        match self {
            Self::Exited(status) => {
                status.code().or(status.signal().map(|n| 128 + n)).unwrap_or(1) as u8
            }
            Self::Aborted(status) => status,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) if status.code().is_none() => write!(f, "was ended by {status}"),
            Self::Exited(_) => write!(f, "exited with status {}", self.status()),
            Self::Aborted(status) => write!(f, "aborted the job with status {status}"),
        }
    }
}
