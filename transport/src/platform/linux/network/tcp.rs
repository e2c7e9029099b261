//! Control connections: TCP, with the kernel's keep-alive probes.
//!
//! The other machine's kernel answers the probes, and so few bytes are sent that its window never
//! fills. So `TCP_USER_TIMEOUT` runs out only if the network or that machine has failed.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SendFlags, Shutdown, SocketFlags, SocketType, sockopt};

use crate::platform::error::cannot;
use crate::platform::fabric::{Connection, Ending, Event};
use crate::platform::linux::LinuxHost;
use crate::platform::linux::host::monotonic_now;
use crate::platform::{Instant, SystemError};

const LISTENER: Connection = Connection(0);
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const EVENTS_PER_CALL: usize = 64;
const PROBE_PERIOD: Duration = Duration::from_secs(1);
/// How soon a caller is tried again that there was no descriptor for.
const RETRY_PERIOD: Duration = Duration::from_millis(10);

struct Socket {
    fd: OwnedFd,
    /// What waits for the connection to be made.
    unsent: Vec<u8>,
}

pub(super) struct Connections {
    /// Triggered by levels, so each call may leave some work for the next.
    epoll: OwnedFd,
    listener: TcpListener,
    sockets: BTreeMap<Connection, Socket>,
    last: Connection,
    /// Connections that have failed, and that no event has told of.
    ended: Vec<Event>,
    /// When to look again at what the last look has left.
    retry_at: Instant,
    timeout: Duration,
}

impl Connections {
    pub(super) fn new(
        host: &LinuxHost,
        listener: TcpListener,
        timeout: Duration,
    ) -> Result<Self, SystemError> {
        let failed = cannot("make an event queue");
        let epoll = epoll::create(CreateFlags::CLOEXEC).map_err(&failed)?;
        epoll::add(&epoll, &listener, data(LISTENER), EventFlags::IN).map_err(&failed)?;
        host.wake_on(&epoll)?;
        let (sockets, ended, retry_at) = (BTreeMap::new(), Vec::new(), Instant::NEVER);
        Ok(Self { epoll, listener, sockets, last: LISTENER, ended, retry_at, timeout })
    }

    fn add(&mut self, fd: OwnedFd) -> Result<Connection, Errno> {
        sockopt::set_tcp_nodelay(&fd, true)?;
        sockopt::set_socket_keepalive(&fd, true)?;
        sockopt::set_tcp_keepidle(&fd, PROBE_PERIOD.max(self.timeout / 3))?;
        sockopt::set_tcp_keepintvl(&fd, PROBE_PERIOD)?;
        sockopt::set_tcp_user_timeout(&fd, self.timeout.as_millis() as u32)?;
        self.last.0 += 1;
        epoll::add(&self.epoll, &fd, data(self.last), EventFlags::IN)?;
        self.sockets.insert(self.last, Socket { fd, unsent: Vec::new() });
        Ok(self.last)
    }

    pub(super) fn dial(&mut self, address: SocketAddr) -> Result<Connection, SystemError> {
        let failed = cannot("connect to another machine");
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let fd = net::socket_with(family, SocketType::STREAM, FLAGS, None).map_err(&failed)?;
        let connection = self.add(fd).map_err(&failed)?;
        match net::connect(&self.sockets[&connection].fd, &address) {
            Ok(()) | Err(Errno::INPROGRESS) => {}
            Err(errno) => self.fail(connection, errno),
        }
        Ok(connection)
    }

    pub(super) fn write(&mut self, connection: Connection, bytes: &[u8]) {
        let Some(Socket { fd, unsent }) = self.sockets.get_mut(&connection) else { return };
        unsent.extend_from_slice(bytes);
        match net::send(&*fd, unsent, SendFlags::NOSIGNAL) {
            Ok(sent) => drop(unsent.drain(..sent)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            // What the other end said before it closed is still to be read.
            Err(errno) if ending(errno) == Ending::Closed => unsent.clear(),
            Err(errno) => return self.fail(connection, errno),
        }
        let room = if unsent.is_empty() { EventFlags::empty() } else { EventFlags::OUT };
        if let Err(errno) = epoll::modify(&self.epoll, fd, data(connection), EventFlags::IN | room)
        {
            self.fail(connection, errno);
        }
    }

    pub(super) fn hang_up(&mut self, connection: Connection) {
        self.ended.retain(|event| !matches!(event, Event::Ended(other, _) if *other == connection));
        if let Some(Socket { fd, .. }) = self.sockets.remove(&connection) {
            // Closing is not enough while a forked child holds a copy.
            let _ = epoll::delete(&self.epoll, &fd);
            let _ = net::shutdown(&fd, Shutdown::Write);
        }
    }

    pub(super) fn close(&mut self) {
        // This stops the listening, and resets the calls that have not been accepted.
        let _ = net::shutdown(&self.listener, Shutdown::Read);
        while let Some((&connection, _)) = self.sockets.first_key_value() {
            self.hang_up(connection);
        }
    }

    fn fail(&mut self, connection: Connection, errno: Errno) {
        self.hang_up(connection);
        self.ended.push(Event::Ended(connection, ending(errno)));
    }

    pub(super) fn events(&mut self, events: &mut Vec<Event>) {
        let mut room = [MaybeUninit::uninit(); EVENTS_PER_CALL];
        let ready = epoll::wait(&self.epoll, &mut room, Some(&Timespec::default()));
        let (before, mut is_short) = (events.len(), false);
        for event in ready.map_or(&[][..], |(ready, _)| ready) {
            match Connection(event.data.u64()) {
                LISTENER => is_short = self.accept(events).is_err(),
                connection => {
                    self.read(connection, events);
                    if { event.flags }.contains(EventFlags::OUT) {
                        self.write(connection, &[]);
                    }
                }
            }
        }
        events.append(&mut self.ended);
        // The host hears only of edges, so a sleep needs a look that has found nothing.
        self.retry_at = match (events.len() > before, is_short) {
            (true, _) => Instant::default(),
            (false, true) => monotonic_now() + RETRY_PERIOD,
            (false, false) => Instant::NEVER,
        };
    }

    fn accept(&mut self, events: &mut Vec<Event>) -> Result<(), Errno> {
        for _ in 0..EVENTS_PER_CALL {
            let connection = match net::accept_with(&self.listener, FLAGS) {
                Err(Errno::AGAIN) => break,
                fd => self.add(fd?)?,
            };
            events.push(Event::Accepted(connection));
            self.read(connection, events);
        }
        Ok(())
    }

    fn read(&mut self, connection: Connection, events: &mut Vec<Event>) {
        let Some(socket) = self.sockets.get(&connection) else { return };
        let mut bytes = [0; 4096];
        match rustix::io::read(&socket.fd, &mut bytes) {
            Ok(0) => self.fail(connection, Errno::PIPE),
            Ok(len) => events.push(Event::Bytes(connection, bytes[..len].to_vec())),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(errno) => self.fail(connection, errno),
        }
    }

    pub(super) fn alarm(&self) -> Instant {
        if self.ended.is_empty() { self.retry_at } else { Instant::default() }
    }
}

fn data(connection: Connection) -> EventData {
    EventData::new_u64(connection.0)
}

fn ending(errno: Errno) -> Ending {
    match errno {
        Errno::PIPE | Errno::CONNRESET | Errno::CONNREFUSED => Ending::Closed,
        _ => Ending::Silent,
    }
}
