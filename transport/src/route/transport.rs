//! What an endpoint needs of a way to reach peers.

use std::task::Waker;

use super::{Farewell, Header, Look, Sent, Sink, Token, Usage};
use crate::platform::{Address, Instant, SystemError};
use crate::{Cause, Rank};

/// The most that a link's terms take from the length of a body.
pub const MAX_OVERHEAD: usize = 16;

/// What a transport says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// Its name, for people.
    pub name: &'static str,
    /// Among the transports that reach a peer, the highest exclusivity wins,
    pub exclusivity: u32,
    /// and then the lowest latency.
    pub latency: u32,
    /// The longest body of a frame, which is at least 32.
    pub max_body_bytes: usize,
}

/// Moves frames of bounded size to and from peers, in order. No call blocks.
///
/// Splitting, matching and flow control sit above it. To sleep, an endpoint calls
/// [`arm`](Self::arm), tries once more all that it waits for, sleeps until
/// [`alarm`](Self::alarm) if that brought nothing, and calls [`disarm`](Self::disarm).
pub trait Transport: Send {
    /// What it says of itself. This never changes.
    fn profile(&self) -> Profile;

    /// The longest body of a frame to `peer`. It may fall by [`MAX_OVERHEAD`] when the peer comes up.
    fn max_body_bytes(&self, _peer: Rank) -> usize {
        self.profile().max_body_bytes
    }

    /// Whether it can reach `peer`.
    fn reaches(&self, peer: Rank) -> bool;

    /// A number that is equal for the ranks of one machine, and the same at every rank, if it knows.
    fn machine_of(&self, _rank: Rank) -> Option<u64> {
        None
    }

    /// Sees to it that `peer` comes [up](Sink::up) or goes [down](Sink::down). Peers also come up
    /// by their own doing.
    fn connect(&mut self, peer: Rank);

    /// Sees to it that `peer` goes down with `cause`, and tells it so.
    fn disconnect(&mut self, peer: Rank, cause: Cause);

    /// Sends a frame to a peer that is up. Only a frame with a `token` can be [`Sent::Pending`].
    fn send(&mut self, peer: Rank, header: Header, body: &[u8], token: Option<Token>) -> Sent;

    /// Gives `sink` what has arrived, acts on the time, and says whether anything happened.
    fn poll(&mut self, now: Instant, look: Look, sink: &mut dyn Sink) -> bool;

    /// Whether it has been idle for so long that a [quick](Look::Quick) poll passes it by.
    fn is_parked(&self) -> bool {
        false
    }

    /// Whether `peer` has taken every frame sent so far. If not, a sleep ends when it takes more.
    fn is_drained(&mut self, peer: Rank) -> bool;

    /// Whether all that was sent can be received even if this process now dies.
    fn is_flushed(&self) -> bool;

    /// Sees to it that news ends the coming sleep, through `waker` or through the host's events.
    fn arm(&mut self, waker: &Waker);

    /// When the coming sleep must end, if no news ends it.
    fn alarm(&self) -> Instant;

    /// The sleep is over.
    fn disarm(&mut self);

    /// Says `farewell` to every peer. No other call follows. Only this call may wait, and only
    /// for a bounded time, so that what was sent arrives.
    fn close(&mut self, farewell: Farewell);

    /// The shared-memory transport, if this is it or wraps it.
    fn local(&mut self) -> Option<&mut dyn Local>;
}

/// What only the shared-memory transport does, and no wrapper needs to see.
pub trait Local {
    /// Sees to it that `peer` goes down when it leaves, without making a link.
    fn watch(&mut self, peer: Rank);

    /// Takes dynamic peers' calls at `address`. `false` if another process does.
    fn listen(&mut self, address: &Address) -> Result<bool, SystemError>;

    /// Takes no more calls at `address`.
    fn stop_listening(&mut self, address: &Address);

    /// Turns away all who call a listener, or no longer.
    fn set_full(&mut self, is_full: bool);

    /// Starts a link to whoever listens at `address`, now or later, and gives the rank that it will
    /// have. `None` if there is no room for another peer.
    fn call(&mut self, address: Address) -> Option<Rank>;

    /// A loan of `len` bytes, unless too much is lent out.
    fn loan(&mut self, len: usize) -> Result<Option<crate::Loan>, SystemError>;

    /// Sees to it that no part of a message of `len` bytes to `peer` can fail for want of memory.
    fn provide(&mut self, peer: Rank, len: usize) -> Result<(), SystemError>;

    /// What `peer`, or all peers together, have of the pool.
    fn usage(&mut self, peer: Option<Rank>) -> Usage;
}

/// Lets a wrapper that is generic over its transport wrap a boxed one.
impl<T: Transport + ?Sized> Transport for Box<T> {
    fn profile(&self) -> Profile {
        (**self).profile()
    }

    fn max_body_bytes(&self, peer: Rank) -> usize {
        (**self).max_body_bytes(peer)
    }

    fn reaches(&self, peer: Rank) -> bool {
        (**self).reaches(peer)
    }

    fn machine_of(&self, rank: Rank) -> Option<u64> {
        (**self).machine_of(rank)
    }

    fn connect(&mut self, peer: Rank) {
        (**self).connect(peer);
    }

    fn disconnect(&mut self, peer: Rank, cause: Cause) {
        (**self).disconnect(peer, cause);
    }

    fn send(&mut self, peer: Rank, header: Header, body: &[u8], token: Option<Token>) -> Sent {
        (**self).send(peer, header, body, token)
    }

    fn poll(&mut self, now: Instant, look: Look, sink: &mut dyn Sink) -> bool {
        (**self).poll(now, look, sink)
    }

    fn is_parked(&self) -> bool {
        (**self).is_parked()
    }

    fn is_drained(&mut self, peer: Rank) -> bool {
        (**self).is_drained(peer)
    }

    fn is_flushed(&self) -> bool {
        (**self).is_flushed()
    }

    fn arm(&mut self, waker: &Waker) {
        (**self).arm(waker);
    }

    fn alarm(&self) -> Instant {
        (**self).alarm()
    }

    fn disarm(&mut self) {
        (**self).disarm();
    }

    fn close(&mut self, farewell: Farewell) {
        (**self).close(farewell);
    }

    fn local(&mut self) -> Option<&mut dyn Local> {
        (**self).local()
    }
}
