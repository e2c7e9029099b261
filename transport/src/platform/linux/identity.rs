//! Who is at the other end of a socket, and pidfds.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, geteuid, getpid, pidfd_open};

use super::{SystemError, cannot};

/// Without a pidfd, a forked child that holds a socket would hide its parent's death.
const WITHOUT_PIDFD_OPEN: &str = "watch for deaths (allow pidfd_open in the seccomp profile, or use \
    Linux 6.5 or later)";

/// The option `name` of `socket`.
///
/// # Safety
///
/// `T` is the option's type, for which any bytes are valid.
unsafe fn option<T>(socket: impl AsFd, name: libc::c_int, mut value: T) -> Result<T, Errno> {
    let (mut len, into) = (size_of::<T>() as libc::socklen_t, (&raw mut value).cast());
    let socket = socket.as_fd().as_raw_fd();
    // SAFETY: `into` points to `len` writable bytes.
    match unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, name, into, &mut len) } {
        0 => Ok(value),
        _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::INVAL)),
    }
}

/// The process at the other end of `socket`, unless it belongs to another user. Its id is 0 if it is
/// outside this PID namespace, which rustix's own call cannot express.
pub fn trusted_peer(socket: impl AsFd) -> Result<Option<libc::pid_t>, SystemError> {
    let nobody = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    // SAFETY: this option is a `ucred`, which is three integers.
    let peer = unsafe { option(socket, libc::SO_PEERCRED, nobody) };
    let peer = peer.map_err(cannot("identify a peer"))?;
    Ok((peer.uid == geteuid().as_raw()).then_some(peer.pid))
}

/// A pidfd of `pid`, which is at the other end of `socket`. `None` if it is dead.
pub(super) fn peer_process(socket: &OwnedFd, pid: Pid) -> Result<Option<OwnedFd>, SystemError> {
    open_or(pid, || peer_pidfd(socket))
}

/// A pidfd of this process.
pub(super) fn own_process() -> Result<OwnedFd, SystemError> {
    let by_socket = || {
        let pair = UnixStream::pair().map_err(|error| Errno::from_io_error(&error));
        let (ours, _theirs) = pair.map_err(|errno| errno.unwrap_or(Errno::INVAL))?;
        peer_pidfd(&ours.into())
    };
    open_or(getpid(), by_socket)?.ok_or(cannot(WITHOUT_PIDFD_OPEN)(Errno::INVAL))
}

/// Calls `pidfd_open` or, where a filter refuses that, `otherwise`.
fn open_or(
    pid: Pid,
    otherwise: impl FnOnce() -> Result<OwnedFd, Errno>,
) -> Result<Option<OwnedFd>, SystemError> {
    let opened = match pidfd_open(pid, PidfdFlags::empty()) {
        Err(refusal @ (Errno::PERM | Errno::NOSYS | Errno::ACCESS)) => match otherwise() {
            Err(Errno::NOPROTOOPT | Errno::PERM | Errno::NOSYS | Errno::ACCESS) => {
                return Err(cannot(WITHOUT_PIDFD_OPEN)(refusal));
            }
            opened => opened,
        },
        opened => opened,
    };
    match opened {
        Err(Errno::SRCH | Errno::INVAL) => Ok(None),
        opened => opened.map(Some).map_err(cannot("open a pidfd")),
    }
}

fn peer_pidfd(socket: &OwnedFd) -> Result<OwnedFd, Errno> {
    // SAFETY: this option is an integer, and is a new descriptor that nothing else owns.
    unsafe { option(socket, libc::SO_PEERPIDFD, -1).map(|number| OwnedFd::from_raw_fd(number)) }
}
