//! How a collective call moves its data, and its failure.
//!
//! Data goes up and down a binomial tree. Each message has a receive that waits for nothing else,
//! so no cap on unmatched messages can stop a call.
//!
//! Whatever the root, a member's neighbours in the tree are a power of two away from it. A member
//! whose call fails sends a *notice* to all of those, and one that gets a notice fails in turn. So
//! nobody waits for a member that has given up, in this call or in a later one.

use super::space::Space;
use crate::endpoint::{Envelope, Patience, Pattern, Signal};
use crate::layout::{Reader, pack};
use crate::{Endpoint, Error, Message, Platform, Rank, Tag};

const NOTICE: Tag = Tag(0);

/// What the members are doing. It is the tag of their messages, so that a mix-up is noticed.
#[derive(Clone, Copy)]
pub(super) enum Call {
    Gather,
    Reduce,
    Broadcast(Rank),
}

pub(super) struct Tree<'a, P: Platform> {
    space: &'a Space,
    rank: Rank,
    endpoint: &'a mut Endpoint<P>,
    tag: Tag,
    /// This member's distance after the root.
    place: u32,
}

impl<'a, P: Platform> Tree<'a, P> {
    pub(super) fn run<T>(
        space: &'a Space,
        endpoint: &'a mut Endpoint<P>,
        call: Call,
        steps: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let group = &space.roster.group;
        let (rank, size) =
            (group.rank().expect("only members make collective calls"), group.size());
        space.owner.check(&endpoint.registry.owner)?;
        endpoint.enter()?;
        if let Some(error) = endpoint.registry.broken.get(&space.inner_context().0) {
            return Err(error.clone());
        }
        let (tag, root) = match call {
            Call::Gather => (1, 0),
            Call::Reduce => (2, 0),
            Call::Broadcast(Rank(root)) => (3 + root, root),
        };
        let place = (rank.0 + size - root) % size;
        let mut tree = Self { space, rank, endpoint, tag: Tag(tag), place };
        steps(&mut tree).inspect_err(|error| tree.give_up(error))
    }

    /// Merges the bytes of all below this member into `bytes`, in order, and passes them up.
    pub(super) fn collect(
        &mut self,
        bytes: &mut Vec<u8>,
        mut merge: impl FnMut(&mut Vec<u8>, Rank, &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for child in self.children() {
            merge(bytes, child, &self.recv(child)?)?;
        }
        self.parent().map_or(Ok(()), |parent| self.send(parent, bytes))
    }

    /// Gives every member the root's `bytes`.
    pub(super) fn spread(&mut self, bytes: &mut Vec<u8>) -> Result<(), Error> {
        if let Some(parent) = self.parent() {
            let message = self.recv(parent)?;
            bytes.clear();
            bytes.extend_from_slice(&message);
        }
        self.children().rev().try_for_each(|child| self.send(child, bytes))
    }

    fn size(&self) -> u32 {
        self.space.roster.group.size()
    }

    fn after(&self, distance: u32) -> Rank {
        Rank((self.rank.0 + distance) % self.size())
    }

    fn parent(&self) -> Option<Rank> {
        let size = self.size();
        (self.place > 0).then(|| self.after(size - (1 << self.place.trailing_zeros())))
    }

    /// The nearest first.
    fn children(&self) -> impl DoubleEndedIterator<Item = Rank> + use<P> {
        let (Rank(rank), size) = (self.rank, self.size());
        let room = size - self.place;
        let distances = (0..self.place.trailing_zeros()).map(|round| 1 << round);
        distances.filter(move |&distance| distance < room).map(move |d| Rank((rank + d) % size))
    }

    fn envelope(&self, member: Rank, tag: Tag) -> Result<Envelope, Error> {
        let space = self.space;
        Ok(Envelope { context: space.inner_context(), peer: space.roster.peer(member)?, tag })
    }

    fn send(&mut self, to: Rank, bytes: &[u8]) -> Result<(), Error> {
        let envelope @ Envelope { context, peer, .. } = self.envelope(to, self.tag)?;
        let notice = Pattern { context, source: Some(peer), tag: Some(NOTICE) };
        match self.endpoint.send_unless(envelope, bytes, notice) {
            Ok(None) => Ok(()),
            Ok(Some(notice)) => Err(read_notice(to, &notice)),
            Err(error) => Err(self.space.roster.translate(error)),
        }
    }

    fn recv(&mut self, from: Rank) -> Result<Message, Error> {
        let Envelope { context, peer, .. } = self.envelope(from, self.tag)?;
        let pattern = Pattern { context, source: Some(peer), tag: None };
        match self.endpoint.recv_in(pattern, None, Patience::Endless) {
            Ok(message) if message.tag() == self.tag => Ok(message),
            Ok(message) if message.tag() == NOTICE => Err(read_notice(from, &message)),
            Ok(_) => Err(Error::InvalidArgument(format!(
                "ranks {from} and {} are in different collective calls, or name different roots",
                self.rank
            ))),
            Err(error) => Err(self.space.roster.translate(error)),
        }
    }

    #[cold]
    fn give_up(&mut self, error: &Error) {
        self.endpoint.registry.broken.insert(self.space.inner_context().0, error.clone());
        let (notice, size) = (write_notice(self.rank, error), self.size());
        for distance in (0..u32::BITS).map(|round| 1 << round).take_while(|&d| d < size) {
            for neighbour in [self.after(distance), self.after(size - distance)] {
                if let Ok(envelope) = self.envelope(neighbour, NOTICE) {
                    self.endpoint.send_eventually(envelope, &notice);
                }
            }
        }
    }
}

/// A barrier's signal, and if that names nobody, the rank that gave up first and its reason.
fn write_notice(own: Rank, error: &Error) -> Vec<u8> {
    let (Rank(rank), reason) = match error {
        &Error::PeerGone { rank, cause } => return pack(Signal::gone(rank, cause).0).to_vec(),
        Error::Abandoned { rank, reason } => (*rank, reason.clone()),
        other => (own, other.to_string()),
    };
    [&pack(Signal::ARRIVED.0)[..], &rank.to_le_bytes(), reason.as_bytes()].concat()
}

fn read_notice(from: Rank, notice: &[u8]) -> Error {
    let mut reader = Reader(notice);
    let signal = reader.wide().map_or(Signal::ARRIVED, Signal);
    signal.check().err().unwrap_or_else(|| {
        let rank = reader.word().map_or(from, Rank);
        Error::Abandoned { rank, reason: String::from_utf8_lossy(reader.0).into_owned() }
    })
}
