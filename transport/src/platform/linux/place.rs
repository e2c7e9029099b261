//! The sockets that stand for an address.
//!
//! A socket's name has the user id in it, so that users do not take each other's names. But a user
//! has another id in a rootless container than outside. So a caller that finds nobody under its own
//! id tries others, and asks the kernel whose socket it has reached.

use std::fmt;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Pid, geteuid, test_kill_process};

use super::identity::trusted_peer;
use super::{SystemError, cannot};
use crate::platform::Address;

pub(super) const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// The id of every user that has none in this namespace, which therefore proves nothing.
const OVERFLOW_UID: u32 = 65534;

/// Where a socket is: in the abstract namespace, or a file in a directory.
pub(super) struct Place<'a> {
    directory: Option<&'a Path>,
    uid: u32,
    /// It stands for the address, since a socket's name has only 107 bytes.
    digest: String,
}

/// What a call finds.
pub(super) enum Found {
    /// A connection to this process of the same user.
    Listener(OwnedFd, libc::pid_t),
    /// A listener that has too many callers waiting.
    Busy,
    /// A listener of another user.
    Stranger,
    Nobody,
}

pub(super) fn new_socket() -> Result<OwnedFd, SystemError> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)
        .map_err(cannot("open a socket"))
}

fn is_alive(pid: libc::pid_t) -> bool {
    Pid::from_raw(pid).is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

impl<'a> Place<'a> {
    /// Where this process would listen.
    pub(super) fn of(address: &Address, directory: Option<&'a Path>) -> Self {
        let digest = sha1_smol::Sha1::from(&address.0).digest().to_string()[..24].to_owned();
        Self { directory, uid: geteuid().as_raw(), digest }
    }

    fn name(&self) -> String {
        format!("shmlink-{}-{}", self.uid, self.digest)
    }

    pub(super) fn file(&self) -> Option<PathBuf> {
        self.directory.map(|directory| directory.join(self.name()))
    }

    pub(super) fn socket_address(&self) -> Result<SocketAddrUnix, SystemError> {
        match self.file() {
            None => SocketAddrUnix::new_abstract_name(self.name().as_bytes()),
            Some(path) => SocketAddrUnix::new(path),
        }
        .map_err(cannot("name a socket in socket_dir"))
    }

    /// Calls whoever of this user listens on the address, under any id.
    pub(super) fn call(&self) -> Result<Found, SystemError> {
        let mut found = self.connect()?;
        if matches!(found, Found::Listener(..) | Found::Busy) {
            return Ok(found);
        }
        for alias in self.aliases() {
            match alias.connect() {
                Ok(Found::Nobody) => {}
                Ok(listener @ Found::Listener(..)) => return Ok(listener),
                Err(error) if error.raw_os_error() != libc::EACCES => return Err(error),
                _ => found = Found::Stranger,
            }
        }
        Ok(found)
    }

    fn connect(&self) -> Result<Found, SystemError> {
        let socket = new_socket()?;
        match net::connect(&socket, &self.socket_address()?) {
            Ok(()) => {
                Ok(trusted_peer(&socket)?
                    .map_or(Found::Stranger, |pid| Found::Listener(socket, pid)))
            }
            Err(Errno::CONNREFUSED | Errno::NOENT) => Ok(Found::Nobody),
            Err(Errno::AGAIN) => Ok(Found::Busy),
            Err(errno) => Err(cannot("connect a socket")(errno)),
        }
    }

    /// The other sockets that may stand for the address. A directory shows which there are.
    fn aliases(&self) -> Vec<Self> {
        let Some(directory) = self.directory else { return self.outer().into_iter().collect() };
        let id_in = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let (uid, digest) = name.strip_prefix("shmlink-")?.split_once('-')?;
            uid.parse().ok().filter(|_| digest == self.digest)
        };
        let ids = fs::read_dir(directory).into_iter().flatten().flatten().filter_map(id_in);
        ids.filter_map(|uid| self.under(uid)).collect()
    }

    /// Abstract sockets are too many to search. So in a user namespace, a process also listens and
    /// calls under the id that it has outside.
    pub(super) fn outer(&self) -> Option<Self> {
        let ranges = self.directory.is_none().then(|| fs::read_to_string("/proc/self/uid_map"))?;
        self.under(ranges.ok()?.lines().find_map(|range| {
            let mut numbers = range.split_whitespace().map(|number| number.parse::<u32>().ok());
            let (inner, outer, count) = (numbers.next()??, numbers.next()??, numbers.next()??);
            outer.checked_add(self.uid.checked_sub(inner).filter(|&offset| offset < count)?)
        })?)
    }

    fn under(&self, uid: u32) -> Option<Self> {
        let is_alias = uid != self.uid && self.uid != OVERFLOW_UID;
        is_alias.then(|| Self { uid, digest: self.digest.clone(), ..*self })
    }

    /// Who has the socket, as far as a call can tell.
    pub(super) fn holder(&self) -> String {
        let own = std::process::id() as libc::pid_t;
        match self.call() {
            Ok(Found::Listener(_, pid)) if pid == own => {
                "another endpoint of this process listens on it".to_owned()
            }
            Ok(Found::Listener(_, pid @ 1..)) if is_alive(pid) => {
                format!("process {pid} listens on it")
            }
            Ok(Found::Listener(_, 0) | Found::Busy) | Err(_) => {
                "another endpoint listens on it".to_owned()
            }
            Ok(Found::Stranger) => "a process of another user listens on it".to_owned(),
            Ok(Found::Listener(..) | Found::Nobody) => {
                "its listener has stopped, but a child that was forked meanwhile holds the socket \
                 until it exits or runs a program"
                    .to_owned()
            }
        }
    }

    /// What keeps this process from meeting the listener, as far as a call can tell.
    pub(super) fn obstacle(&self) -> String {
        match (self.call(), self.file()) {
            (Err(error), _) => error.to_string(),
            (Ok(Found::Listener(..) | Found::Busy), _) => {
                "it listens but has not answered, so it is stopped or makes no calls".to_owned()
            }
            (Ok(Found::Stranger), _) => "only a process of another user listens there".to_owned(),
            (Ok(Found::Nobody), Some(file)) if file.exists() => {
                format!("the process that listened on {self} has ended")
            }
            (Ok(Found::Nobody), Some(_)) => {
                format!("there is no socket {self}; both ends need the same socket_dir")
            }
            (Ok(Found::Nobody), None) => format!(
                "nobody listens on {self} in this network namespace; containers meet by socket_dir"
            ),
        }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file() {
            Some(path) => path.display().fmt(f),
            None => write!(f, "@{}", self.name()),
        }
    }
}

/// Leaves `packet` with whoever listens at `address`, and says whether somebody does. It needs no
/// host, and only one descriptor.
pub fn leave_packet(
    address: &Address,
    directory: Option<&Path>,
    packet: &[u8],
) -> Result<bool, SystemError> {
    Ok(match Place::of(address, directory).call()? {
        Found::Listener(socket, _) => net::send(socket, packet, SendFlags::NOSIGNAL).is_ok(),
        _ => false,
    })
}
