//! Wires and listeners: Unix sockets that carry packets and descriptors, and watch for death.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketAddrUnix, SocketFlags,
    SocketType,
};
use rustix::process::{Pid, PidfdFlags, geteuid, pidfd_open};

use super::poller::{Poller, is_readable};
use super::segment::Segment;
use super::{SystemError, cannot};
use crate::platform::{Address, Dialed, Fetched, Key, MAX_PACKET_BYTES, PostOutcome};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const BACKLOG: i32 = 4096;
/// The sender's pidfd and two segments.
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(3));

/// Where an address lives: in the abstract namespace, or as a file in a directory.
enum Place {
    Abstract(String),
    File(PathBuf),
}

impl Place {
    /// A digest stands for the address, since a socket's name has only 107 bytes.
    fn of(address: &Address, directory: Option<&Path>) -> Self {
        let digest = sha1_smol::Sha1::from(&address.0).digest().to_string();
        let name = format!("shmlink-{}-{}", geteuid().as_raw(), &digest[..24]);
        match directory {
            Some(directory) => Self::File(directory.join(name)),
            None => Self::Abstract(name),
        }
    }

    fn socket_address(&self) -> Result<SocketAddrUnix, SystemError> {
        match self {
            Self::Abstract(name) => SocketAddrUnix::new_abstract_name(name.as_bytes()),
            Self::File(path) => SocketAddrUnix::new(path),
        }
        .map_err(cannot("name a socket in socket_dir"))
    }
}

fn new_socket() -> Result<OwnedFd, SystemError> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)
        .map_err(cannot("open a socket"))
}

/// A listening socket.
pub struct Listener {
    socket: OwnedFd,
    file: Option<PathBuf>,
    poller: Arc<Poller>,
}

impl Listener {
    pub(super) fn bind(
        poller: &Arc<Poller>,
        address: &Address,
        directory: Option<&Path>,
    ) -> Result<Option<(Key, Self)>, SystemError> {
        let place = Place::of(address, directory);
        let name = place.socket_address()?;
        let _lock = directory.map(DirectoryLock::take).transpose()?;
        // A socket file outlives a crash. It is stale if nobody answers it.
        if let Place::File(path) = &place
            && matches!(Wire::dial(poller, address, directory)?, Dialed::Absent)
        {
            let _ = fs::unlink(path);
        }
        let socket = new_socket()?;
        match net::bind(&socket, &name) {
            Err(Errno::ADDRINUSE) => return Ok(None),
            bound => bound.map_err(cannot("bind a socket"))?,
        }
        let file = if let Place::File(path) = place { Some(path) } else { None };
        let listener = Self { socket, file, poller: Arc::clone(poller) };
        net::listen(&listener.socket, BACKLOG).map_err(cannot("listen on a socket"))?;
        let key = poller.new_key();
        poller.watch(&listener.socket, key)?;
        Ok(Some((key, listener)))
    }

    pub(super) fn accept(&self) -> Result<Option<(Key, Wire)>, SystemError> {
        loop {
            match net::accept_with(&self.socket, FLAGS) {
                Ok(socket) => {
                    if let Some(wire) = Wire::admit(&self.poller, socket)? {
                        return Ok(Some((wire.key, wire)));
                    }
                }
                Err(Errno::AGAIN) => return Ok(None),
                Err(Errno::CONNABORTED) => {}
                Err(errno) => return Err(cannot("accept a connection")(errno)),
            }
        }
    }
}

/// Keeps two processes from each taking the other's new socket for a stale one.
struct DirectoryLock(OwnedFd);

impl DirectoryLock {
    fn take(directory: &Path) -> Result<Self, SystemError> {
        let failed = cannot("lock socket_dir");
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let lock = fs::open(directory, flags, Mode::empty()).map_err(&failed)?;
        rustix::io::retry_on_intr(|| fs::flock(&lock, FlockOperation::LockExclusive))
            .map_err(failed)?;
        Ok(Self(lock))
    }
}

impl Drop for DirectoryLock {
    fn drop(&mut self) {
        // A child that another thread has forked meanwhile would keep the lock for life.
        let _ = fs::flock(&self.0, FlockOperation::Unlock);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.poller.fork.is_child() {
            return;
        }
        self.poller.unwatch(&self.socket);
        if let Some(path) = &self.file {
            let _ = fs::unlink(path);
        }
        // A forked child would keep the socket open. Refuse new callers and hang up on the rest.
        let _ = net::shutdown(&self.socket, Shutdown::Both);
        while net::accept_with(&self.socket, FLAGS).is_ok() {}
    }
}

/// A connected socket, and a pidfd of the process at its other end.
///
/// The socket alone would not show a death while a forked child of the dead process holds it.
pub struct Wire {
    socket: OwnedFd,
    /// Opened from the peer's process id, or sent by a peer in another PID namespace.
    process: OnceLock<OwnedFd>,
    /// 0 if the peer is in an outer PID namespace.
    pub(super) pid: libc::pid_t,
    was_dead_at_first: bool,
    key: Key,
    poller: Arc<Poller>,
}

impl Wire {
    pub(super) fn dial(
        poller: &Arc<Poller>,
        address: &Address,
        directory: Option<&Path>,
    ) -> Result<Dialed<Self>, SystemError> {
        let socket = new_socket()?;
        match net::connect(&socket, &Place::of(address, directory).socket_address()?) {
            Ok(()) => Ok(match Self::admit(poller, socket)? {
                Some(wire) if !wire.peer_is_dead() => Dialed::Connected(wire.key, wire),
                _ => Dialed::Absent,
            }),
            Err(Errno::CONNREFUSED | Errno::NOENT) => Ok(Dialed::Absent),
            Err(Errno::AGAIN) => Ok(Dialed::Busy),
            Err(errno) => Err(cannot("connect a socket")(errno)),
        }
    }

    /// `None` if the other end belongs to another user.
    fn admit(poller: &Arc<Poller>, socket: OwnedFd) -> Result<Option<Self>, SystemError> {
        let peer = credentials(&socket)?;
        if peer.uid != geteuid().as_raw() {
            return Ok(None);
        }
        let mut wire = Self {
            socket,
            process: OnceLock::new(),
            pid: peer.pid,
            was_dead_at_first: false,
            key: poller.new_key(),
            poller: Arc::clone(poller),
        };
        poller.watch(&wire.socket, wire.key)?;
        match Pid::from_raw(peer.pid).map(|pid| pidfd_open(pid, PidfdFlags::empty())) {
            Some(Ok(process)) => wire.watch_process(process)?,
            Some(Err(Errno::SRCH | Errno::INVAL)) => wire.was_dead_at_first = true,
            Some(Err(errno)) => return Err(cannot("watch a peer's process")(errno)),
            None => {}
        }
        Ok(Some(wire))
    }

    fn watch_process(&self, process: OwnedFd) -> Result<(), SystemError> {
        if self.process.get().is_none() {
            self.poller.watch(self.process.get_or_init(|| process), self.key)?;
        }
        Ok(())
    }

    pub(super) fn peer_is_dead(&self) -> bool {
        self.was_dead_at_first
            || self.process.get().is_some_and(|process| is_readable(process, Some(Duration::ZERO)))
    }

    /// Segments travel behind a pidfd of their `sender`.
    pub(super) fn post(
        &self,
        packet: &[u8],
        sender: BorrowedFd<'_>,
        segments: &[&Segment],
    ) -> Result<PostOutcome, SystemError> {
        let files: Vec<_> =
            [sender].into_iter().chain(segments.iter().map(|s| s.0.as_fd())).collect();
        let mut room = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut room);
        if !segments.is_empty() {
            assert!(control.push(SendAncillaryMessage::ScmRights(&files)), "too many segments");
        }
        let packet = [IoSlice::new(packet)];
        match net::sendmsg(&self.socket, &packet, &mut control, SendFlags::NOSIGNAL) {
            Ok(_) => Ok(PostOutcome::Sent),
            Err(Errno::AGAIN | Errno::TOOMANYREFS) => Ok(PostOutcome::Busy),
            Err(Errno::PIPE | Errno::CONNRESET) => Ok(PostOutcome::HungUp),
            Err(errno) => Err(cannot("send a packet")(errno)),
        }
    }

    pub(super) fn ring(&self) {
        // A full socket already holds a ring, and a closed one needs none.
        let _ = net::send(&self.socket, &[0], SendFlags::NOSIGNAL);
    }

    pub(super) fn fetch(&self) -> Result<Fetched<Segment>, SystemError> {
        match self.receive()? {
            // The peer may have posted between the first look and its death.
            Fetched::Empty if self.peer_is_dead() => match self.receive()? {
                Fetched::Empty => Ok(Fetched::HungUp),
                last => Ok(last),
            },
            fetched => Ok(fetched),
        }
    }

    fn receive(&self) -> Result<Fetched<Segment>, SystemError> {
        let failed = cannot("receive a peer's descriptors");
        let mut packet = [0; MAX_PACKET_BYTES];
        let mut room = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = RecvAncillaryBuffer::new(&mut room);
        let into = &mut [IoSliceMut::new(&mut packet)];
        let received = match net::recvmsg(&self.socket, into, &mut control, RecvFlags::CMSG_CLOEXEC)
        {
            Ok(received) => received,
            Err(Errno::AGAIN) => return Ok(Fetched::Empty),
            // Reported once, and ahead of the packets that the peer left behind.
            Err(Errno::CONNRESET) => return self.receive(),
            Err(errno) => return Err(failed(errno)),
        };
        if received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(failed(Errno::MFILE));
        }
        let mut segments = Vec::new();
        if let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() {
            files.next().map(|process| self.watch_process(process)).transpose()?;
            segments.extend(files.map(Segment));
        }
        Ok(match received.bytes {
            0 => Fetched::HungUp,
            1 => Fetched::Ring,
            len => Fetched::Packet(packet[..len].to_vec(), segments),
        })
    }
}

/// `SO_PEERCRED`. rustix's own call cannot express the process id 0, which is what a peer in an
/// outer PID namespace has.
fn credentials(socket: &OwnedFd) -> Result<libc::ucred, SystemError> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (fd, into) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `into` points to `len` writable bytes, of a type for which any bytes are valid.
    match unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut len) } {
        0 => Ok(peer),
        _ => Err(cannot("identify a peer")(std::io::Error::last_os_error())),
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        if self.poller.fork.is_child() {
            return;
        }
        self.poller.unwatch(&self.socket);
        if let Some(process) = self.process.get() {
            self.poller.unwatch(process);
        }
        // A forked child would keep the socket open.
        let _ = net::shutdown(&self.socket, Shutdown::Both);
    }
}
