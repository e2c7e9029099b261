//! What launchers and the processes that they start need of the system.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::{fs, io};

use rustix::fs::{Mode, OFlags, fcntl_setfl};
use rustix::io::{Errno, FdFlags, fcntl_getfd, fcntl_setfd};
use rustix::net::sockopt::socket_type;
use rustix::process::{Pid, Signal, getpid, getppid, set_parent_process_death_signal, setpgid};

/// The same on every architecture that Rust runs Linux on, but missing from `libc`.
const F_SETSIG: libc::c_int = 10;

/// A copy of a socket that this process was started with. Its own children inherit neither.
pub fn inherited_socket(number: u32) -> io::Result<OwnedFd> {
    let number = i32::try_from(number).map_err(|_| Errno::BADF)?;
    // SAFETY: the number is not negative. Whoever started this process gave it the descriptor for
    // this use. If that is untrue the first call fails, and nothing is closed in any case.
    let socket = unsafe { BorrowedFd::borrow_raw(number) };
    socket_type(socket)?;
    // One that would not have survived an `exec` was opened here, by someone else.
    if fcntl_getfd(socket)?.contains(FdFlags::CLOEXEC) {
        return Err(io::Error::other("it was not inherited"));
    }
    fcntl_setfd(socket, FdFlags::CLOEXEC)?;
    socket.try_clone_to_owned()
}

/// A number that is equal for processes that can reach each other's sockets.
pub fn machine_id(has_socket_dir: bool) -> u64 {
    let boot = fs::read("/proc/sys/kernel/random/boot_id");
    let boot = boot.unwrap_or_else(|_| rustix::system::uname().nodename().to_bytes().to_vec());
    let mut hash = sha1_smol::Sha1::from(boot);
    if !has_socket_dir && let Ok(network) = fs::read_link("/proc/self/ns/net") {
        hash.update(network.as_os_str().as_encoded_bytes());
    }
    hash.digest().bytes().into_iter().take(8).fold(0, |id, byte| id << 8 | u64::from(byte))
}

/// Ties a child's life to this value's. When it is dropped, or this process dies in any way, the
/// kernel kills the child's whole process group.
///
/// It is the writing end of a pipe. The child inherits the reading end, which is set up to raise
/// SIGKILL in its group at the end of the file.
#[derive(Debug)]
pub struct Tether {
    _writer: io::PipeWriter,
}

impl Tether {
    /// Starts `command` in a process group of its own, with no controlling terminal. It also has `inherited`,
    /// under the same number. The child dies with the calling thread too, in case it closes the pipe.
    pub fn spawn(mut command: Command, inherited: Option<OwnedFd>) -> io::Result<(Child, Self)> {
        let (tether, tie) = Self::new()?;
        let prepare = move || {
            tie.fasten()?;
            Ok(inherited.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::empty()))?)
        };
        // SAFETY: the closure only makes system calls. It takes no lock and allocates nothing.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        Ok((child, tether))
    }

    pub(super) fn new() -> io::Result<(Self, Tie)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self { _writer: writer }, Tie { reader, parent: getpid() }))
    }
}

/// The child's end of a [`Tether`].
pub(super) struct Tie {
    reader: io::PipeReader,
    parent: Pid,
}

impl Tie {
    /// For the child to call before `exec`. It only makes system calls.
    pub(super) fn fasten(&self) -> io::Result<()> {
        // A session of its own would give the child its own group in the scheduler too. A switch between
        // two ranks would then take up to twice as long, and `nice` would have no effect.
        setpgid(None, None)?;
        leave_terminal();
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() != Some(self.parent) {
            return Err(Errno::SRCH.into());
        }
        let owner = -getpid().as_raw_nonzero().get();
        for (request, value) in [(libc::F_SETOWN, owner), (F_SETSIG, libc::SIGKILL)] {
            // SAFETY: both requests take an integer, and the descriptor is open.
            if unsafe { libc::fcntl(self.reader.as_raw_fd(), request, value) } == -1 {
                return Err(io::Error::last_os_error());
            }
        }
        fcntl_setfl(&self.reader, OFlags::ASYNC)?;
        Ok(fcntl_setfd(&self.reader, FdFlags::empty())?)
    }
}

/// Gives up the controlling terminal, if there is one. It would stop a process that reads from it outside
/// the foreground group.
fn leave_terminal() {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(terminal) = rustix::fs::open(c"/dev/tty", flags, Mode::empty()) {
        // SAFETY: the request takes no argument, and the descriptor is open.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) };
    }
}
