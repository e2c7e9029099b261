//! The network between machines, as the protocol sees it.

use std::task::Waker;

use super::{Instant, SystemError};
use crate::Rank;

/// What two ranks of one run of a job know, and nobody else.
pub type Secret = [u8; 32];

/// A control connection. A fabric numbers them in rising order, and never gives one out twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Connection(pub u64);

/// How a control connection has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The other machine has answered that no process holds the other end.
    Closed,
    /// The other machine has stopped answering, or there is no route to it.
    Silent,
}

/// What [`Fabric::events`] reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Somebody has connected, who may be anybody.
    Accepted(Connection),
    /// The next bytes of a connection.
    Bytes(Connection, Vec<u8>),
    /// Nothing more will come. The connection must still be [hung up](Fabric::hang_up).
    Ended(Connection, Ending),
    /// The channel to this peer takes no more packets, and may have lost some.
    ChannelFailed(Rank),
}

/// One endpoint's handle on the network. No call blocks.
///
/// It offers two things. A *control connection* is a stream that carries a few hundred bytes in
/// all, and that the two kernels keep alive, so it ends if a process or the network dies and not
/// if a process is busy. A *channel* carries packets one way, each at most once, in any order.
/// Neither says who is at the other end.
pub trait Fabric: Send {
    /// The longest body of a packet. It is the same at every rank.
    fn max_body_bytes(&self) -> usize;

    /// Whether `peer` is on another machine, and start-up has learned where.
    fn knows(&self, peer: Rank) -> bool;

    /// A number that is equal for the ranks of one machine, this one too, and the same at every rank.
    fn machine_of(&self, rank: Rank) -> Option<u64>;

    /// The secret that this rank shares with `peer`, if it knows that peer.
    fn secret(&self, peer: Rank) -> Option<Secret>;

    /// Starts a control connection. If nobody answers, it [ends](Event::Ended).
    fn dial(&mut self, peer: Rank) -> Result<Connection, SystemError>;

    /// Sends `bytes`, as soon as the connection has been made.
    fn write(&mut self, connection: Connection, bytes: &[u8]);

    /// Closes a connection. What has been sent on it still arrives.
    fn hang_up(&mut self, connection: Connection);

    /// Appends what has happened. A connection that has been hung up is not heard of again.
    fn events(&mut self, events: &mut Vec<Event>);

    /// What a peer needs to [open](Self::open) a channel to this rank.
    fn address(&self) -> &[u8];

    /// Starts the channel to `peer`. If that cannot be done, it [fails](Event::ChannelFailed).
    fn open(&mut self, peer: Rank, address: &[u8]);

    /// Sends a packet, and says whether there was room. If not, a sleep ends when there is.
    fn post(&mut self, peer: Rank, head: &[u8], body: &[u8]) -> bool;

    /// Closes the channel to `peer`, if there is one. Packets that are on their way may be lost.
    fn shut(&mut self, peer: Rank);

    /// Moves all channels on, and gives `take` the head and the body of each packet that has
    /// arrived. Says whether anything happened.
    fn progress(&mut self, take: &mut dyn FnMut(&[u8], &[u8])) -> bool;

    /// Sees to it that news ends the coming sleep, through `waker` or through the host's events.
    fn arm(&mut self, waker: &Waker);

    /// When the coming sleep must end, if no news ends it.
    fn alarm(&self) -> Instant;

    /// Closes every connection and channel, and turns all callers away. No other call follows.
    fn close(&mut self);
}
