//! Wires and listeners: Unix sockets that carry packets and descriptors, and watch for death.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown,
};
use rustix::process::Pid;

use super::handover::{Control, Handover, InFlight, Offered, Outgoing};
use super::identity::{peer_process, trusted_peer};
use super::place::{FLAGS, Found, Place, new_socket};
use super::poller::{Poller, is_readable};
use super::segment::Segment;
use super::{SystemError, cannot};
use crate::platform::{Address, Dialed, Fetched, Key, MAX_PACKET_BYTES, PostOutcome};

const BACKLOG: i32 = 4096;
/// The sender's pidfd and three segments.
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(4));

/// The listening sockets of one address.
pub struct Listener {
    /// Under this process's user id and, in a user namespace, under the [outer](Place::outer) one.
    sockets: Vec<OwnedFd>,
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
        let _lock = directory.map(DirectoryLock::take).transpose()?;
        // A socket file outlives a crash. It is stale if nobody answers it.
        let file = place.file();
        if let Some(path) = &file {
            if !matches!(Wire::dial(poller, address, directory)?, Dialed::Absent) {
                return Ok(None);
            }
            let _ = fs::unlink(path);
        }
        let Some(socket) = bound(&place)? else { return Ok(None) };
        let mut listener = Self { sockets: vec![socket], file, poller: Arc::clone(poller) };
        listener.sockets.extend(place.outer().as_ref().map(bound).transpose()?.flatten());
        let key = poller.new_key();
        for socket in &listener.sockets {
            net::listen(socket, BACKLOG).map_err(cannot("listen on a socket"))?;
            poller.watch(socket, key)?;
        }
        Ok(Some((key, listener)))
    }

    pub(super) fn accept(&self) -> Result<Option<(Key, Wire)>, SystemError> {
        for listening in &self.sockets {
            loop {
                match net::accept_with(listening, FLAGS) {
                    Ok(socket) => {
                        if let Some(pid) = trusted_peer(&socket)? {
                            let wire = Wire::new(&self.poller, socket, pid)?;
                            return Ok(Some((wire.key, wire)));
                        }
                    }
                    Err(Errno::AGAIN) => break,
                    Err(Errno::CONNABORTED) => {}
                    Err(errno) => return Err(cannot("accept a connection")(errno)),
                }
            }
        }
        Ok(None)
    }
}

/// `None` if another socket has the place.
fn bound(place: &Place<'_>) -> Result<Option<OwnedFd>, SystemError> {
    let socket = new_socket()?;
    match net::bind(&socket, &place.socket_address()?) {
        Err(Errno::ADDRINUSE) => Ok(None),
        outcome => outcome.map(|()| Some(socket)).map_err(cannot("bind a socket")),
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
        if let Some(path) = &self.file {
            let _ = fs::unlink(path);
        }
        // A forked child would keep the socket open. Refuse new callers and hang up on the rest.
        for socket in &self.sockets {
            self.poller.unwatch(socket);
            let _ = net::shutdown(socket, Shutdown::Both);
            while net::accept_with(socket, FLAGS).is_ok() {}
        }
    }
}

/// A connected socket, and a pidfd of the process at its other end.
///
/// The socket alone would not show a death while a forked child of the dead process holds it.
pub struct Wire {
    socket: Arc<OwnedFd>,
    handover: Mutex<Handover>,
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
        Ok(match Place::of(address, directory).call()? {
            Found::Listener(socket, pid) => match Self::new(poller, socket, pid)? {
                wire if wire.peer_is_dead() => Dialed::Absent,
                wire => Dialed::Connected(wire.key, wire),
            },
            Found::Busy => Dialed::Busy,
            Found::Stranger | Found::Nobody => Dialed::Absent,
        })
    }

    fn new(poller: &Arc<Poller>, socket: OwnedFd, pid: libc::pid_t) -> Result<Self, SystemError> {
        let mut wire = Self {
            socket: Arc::new(socket),
            handover: Mutex::default(),
            process: OnceLock::new(),
            pid,
            was_dead_at_first: false,
            key: poller.new_key(),
            poller: Arc::clone(poller),
        };
        poller.watch(&wire.socket, wire.key)?;
        match Pid::from_raw(pid).map(|pid| peer_process(&wire.socket, pid)).transpose()? {
            Some(Some(process)) => wire.watch_process(process)?,
            Some(None) => wire.was_dead_at_first = true,
            None => {}
        }
        Ok(wire)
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

    fn handover(&self) -> MutexGuard<'_, Handover> {
        self.handover.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Segments travel behind a pidfd of their `sender`, or else by an [offer](super::handover).
    pub(super) fn post(
        &self,
        packet: &[u8],
        sender: BorrowedFd<'_>,
        segments: &[&Segment],
        in_flight: &InFlight,
    ) -> Result<PostOutcome, SystemError> {
        if segments.is_empty() {
            return self.send(packet, &[]);
        }
        if self.handover().outgoing == Outgoing::Offered {
            match self.fetch()? {
                Fetched::Empty => {}
                Fetched::HungUp => return Ok(PostOutcome::HungUp),
                _ => return Err(cannot("hand shared memory to a peer")(Errno::PROTO)),
            }
        }
        let outgoing = self.handover().outgoing;
        match outgoing {
            Outgoing::Offered => return Ok(PostOutcome::Awaited),
            Outgoing::Taken => return self.send(packet, &[]),
            Outgoing::MayOffer if in_flight.is_full() => return self.offer(segments),
            _ => {}
        }
        let files: Vec<_> =
            [sender].into_iter().chain(segments.iter().map(|s| s.0.as_fd())).collect();
        match self.send(packet, &files)? {
            PostOutcome::Busy if outgoing == Outgoing::MayOffer => self.offer(segments),
            PostOutcome::Sent => {
                in_flight.add(&self.socket);
                Ok(PostOutcome::Sent)
            }
            other => Ok(other),
        }
    }

    fn offer(&self, segments: &[&Segment]) -> Result<PostOutcome, SystemError> {
        let offered = segments.iter().map(|segment| Offered::of(segment));
        let offered = offered.collect::<Result<_, _>>().map_err(cannot("offer shared memory"))?;
        let outcome = self.send(&Control::Offer(offered).encode(), &[])?;
        if outcome != PostOutcome::Sent {
            return Ok(outcome);
        }
        self.handover().outgoing = Outgoing::Offered;
        Ok(PostOutcome::Awaited)
    }

    /// Acts on `packet` and says so, if it is a step of a handover that is due.
    fn takes_as_control(&self, packet: &[u8]) -> Result<bool, SystemError> {
        let handover = &mut *self.handover();
        match (Control::decode(packet), handover.outgoing) {
            (Some(Control::Taken), Outgoing::Offered) => handover.outgoing = Outgoing::Taken,
            (Some(Control::Declined), Outgoing::Offered) => handover.outgoing = Outgoing::Declined,
            (Some(Control::Offer(offered)), _) if handover.pulled.is_none() => {
                let pulled: Option<Vec<_>> = offered.iter().map(|one| one.open(self.pid)).collect();
                let answer = if pulled.is_some() { Control::Taken } else { Control::Declined };
                handover.pulled = Some(pulled.unwrap_or_default());
                // The peer has read all else that was sent, so there is room.
                self.send(&answer.encode(), &[])?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn send(&self, packet: &[u8], files: &[BorrowedFd<'_>]) -> Result<PostOutcome, SystemError> {
        let mut room = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut room);
        if !files.is_empty() {
            assert!(control.push(SendAncillaryMessage::ScmRights(files)), "too many segments");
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
            len if self.takes_as_control(&packet[..len])? => return self.receive(),
            len => {
                segments.extend(self.handover().pulled.iter_mut().flat_map(std::mem::take));
                Fetched::Packet(packet[..len].to_vec(), segments)
            }
        })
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
