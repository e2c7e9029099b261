//! [`Fabric`] on Linux: control connections over TCP, and channels through UCX.
//!
//! | file | job |
//! | --- | --- |
//! | `interface` | which interface a rank uses |
//! | `port` | where a rank listens, and the keys by which two ranks come to share a secret |
//! | `tcp` | the control connections |
//! | `ucp`, `context`, `worker` | UCX's library, its settings, and the channels |

mod context;
mod interface;
mod port;
mod tcp;
mod ucp;
mod worker;

use std::task::Waker;
use std::time::Duration;

pub use interface::Interface;
pub(crate) use port::random_bytes;
pub use port::{Contact, Port};

use self::port::PrivateKey;
use self::tcp::Connections;
use self::worker::Worker;
use super::{LinuxHost, SystemError};
use crate::Rank;
use crate::platform::Instant;
use crate::platform::fabric::{Connection, Event, Fabric, Secret};

/// A real network.
pub struct UcxFabric {
    key: PrivateKey,
    /// By rank.
    contacts: Vec<Option<Contact>>,
    /// The ranks on this machine, in order.
    locals: Vec<Rank>,
    connections: Connections,
    worker: Worker,
}

impl UcxFabric {
    /// Loads UCX. A connection ends once the other machine has been silent for `timeout`. An error
    /// is a text for people.
    pub fn new(
        host: &LinuxHost,
        port: Port,
        (contacts, locals): (Vec<Option<Contact>>, Vec<Rank>),
        timeout: Duration,
    ) -> Result<Self, String> {
        let worker = Worker::new(host, &port.interface)?;
        let connections =
            Connections::new(host, port.listener, timeout).map_err(|error| error.to_string())?;
        Ok(Self { key: port.key, contacts, locals, connections, worker })
    }

    /// That of a rank on another machine.
    fn contact(&self, peer: Rank) -> Option<&Contact> {
        self.contacts
            .get(peer.0 as usize)?
            .as_ref()
            .filter(|_| self.locals.binary_search(&peer).is_err())
    }
}

impl Fabric for UcxFabric {
    fn max_body_bytes(&self) -> usize {
        worker::MAX_BODY_BYTES
    }

    fn knows(&self, peer: Rank) -> bool {
        self.contact(peer).is_some()
    }

    fn machine_of(&self, rank: Rank) -> Option<u64> {
        Some(self.contacts.get(rank.0 as usize)?.as_ref()?.machine)
    }

    fn secret(&self, peer: Rank) -> Option<Secret> {
        self.key.shared_with(self.contact(peer)?)
    }

    fn dial(&mut self, peer: Rank) -> Result<Connection, SystemError> {
        let unknown = SystemError::new("call a rank that has no address", libc::EHOSTUNREACH);
        let address = self.contact(peer).ok_or(unknown)?.address;
        self.connections.dial(address)
    }

    fn write(&mut self, connection: Connection, bytes: &[u8]) {
        self.connections.write(connection, bytes);
    }

    fn hang_up(&mut self, connection: Connection) {
        self.connections.hang_up(connection);
    }

    fn events(&mut self, events: &mut Vec<Event>) {
        self.connections.events(events);
        events.extend(self.worker.take_failed().map(Event::ChannelFailed));
    }

    fn address(&self) -> &[u8] {
        self.worker.address()
    }

    fn open(&mut self, peer: Rank, address: &[u8]) {
        self.worker.open(peer, address);
    }

    fn post(&mut self, peer: Rank, head: &[u8], body: &[u8]) -> bool {
        self.worker.post(peer, head, body)
    }

    fn shut(&mut self, peer: Rank) {
        self.worker.shut(peer);
    }

    fn progress(&mut self, take: &mut dyn FnMut(&[u8], &[u8])) -> bool {
        self.worker.progress(take)
    }

    fn arm(&mut self, _news_comes_as_events: &Waker) {
        self.worker.arm();
    }

    fn alarm(&self) -> Instant {
        if self.worker.may_sleep() { self.connections.alarm() } else { Instant::default() }
    }

    fn close(&mut self) {
        self.connections.close();
        self.worker.shut_all();
    }
}
