//! The one interface for a protocol that uses the links, but not matching.
//!
//! A client's frames need no credit, so no flood of messages holds them up. It must bound them itself.

use super::core::Core;
use super::envelope::Envelope;
use super::inbox::Inbox;
use super::pace::Pace;
use super::peer::{Peers, Standing};
use super::request::{Operation, RequestId};
use super::requests::Holder;
use crate::layout::{Header, Kind};
use crate::link::{Body, Verdict};
use crate::platform::Host;
use crate::route::{MAX_OVERHEAD, Route, Routes};
use crate::{Cause, Error, Rank};

/// How many messages a client takes in while it looks for its own frame behind them.
const MAX_PASSED: u32 = 16;

/// What the engine asks of a client.
pub(crate) trait Client<H: Host>: Default {
    /// What one of its calls waits for, as a [condition](super::Condition::Client).
    type Awaited;

    /// Takes a frame of a kind that messages do not use. It can only [queue](Peers::queue) an answer.
    fn frame(&mut self, peers: &mut Peers, from: (Rank, Header), body: &mut dyn Body) -> Verdict;

    /// A peer has left.
    fn forget(&mut self, peer: Rank, cause: Cause);

    /// Whether that has come. If not, a sleep ends when this changes.
    fn test(&mut self, frames: &mut Frames<'_, H>, it: &mut Self::Awaited) -> Result<bool, Error>;

    /// Whether it is work in the background that waits.
    fn is_background(awaited: &Self::Awaited) -> bool;
}

/// What the engine offers a client. It must [settle](super::Engine::settle) afterwards.
pub(crate) struct Frames<'a, H: Host> {
    pub(crate) core: &'a mut Core<H>,
    pub(super) inbox: &'a mut Inbox,
    pub(crate) routes: &'a mut Routes<H>,
    pub(crate) pace: &'a mut Pace,
}

impl<H: Host> Frames<'_, H> {
    /// Starts a link, unless there is no route or the peer is gone.
    pub(crate) fn reach(&mut self, peer: Rank) -> Result<Route, Error> {
        self.core.peers.reach(self.routes, peer)
    }

    /// Fails likewise. Otherwise the peer's departure will be seen, even with no link.
    pub(crate) fn watch(&mut self, peer: Rank) -> Result<(), Error> {
        self.core.peers.route(self.routes, peer)?;
        self.core.peers.watch(self.routes, peer);
        Ok(())
    }

    /// The longest body that is sure to fit a frame to `peer`, whatever its terms turn out to be.
    pub(crate) fn max_body_bytes(&mut self, peer: Rank) -> Result<usize, Error> {
        let (route, standing) = self.core.peers.route(self.routes, peer)?;
        let doubt = if *standing == Standing::Up { 0 } else { MAX_OVERHEAD };
        Ok(self.routes.max_body_bytes(route, peer) - doubt)
    }

    /// Sends a frame, or queues a copy. One to a peer that has left is dropped.
    pub(crate) fn send(&mut self, to: Rank, header: Header, body: &[u8]) -> Result<(), Error> {
        let peer = self.core.peers.get(to).filter(|peer| peer.outbound.control.is_empty());
        if let Some(route) = peer.filter(|it| it.standing == Standing::Up).and_then(|it| it.route)
            && (self.routes.try_send_inline((route, to), header, body)
                || self.routes.try_send((route, to), header, body))
        {
            self.core.frames += 1;
            return Ok(());
        }
        match self.reach(to) {
            Ok(_) => self.send_owned(to, header, body.to_vec()),
            Err(Error::PeerGone { .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Queues `bytes`, which go in as many frames as they need, and sends what there is room for.
    pub(crate) fn send_owned(&mut self, to: Rank, header: Header, bytes: Vec<u8>) {
        self.core.peers.queue(to, header, bytes);
        self.core.pump(self.routes, to);
    }

    /// Offers `take` the next frame that is no message, if that comes to the front of a bare link within
    /// so many `spins`. One that it declines stays there, as does an unsound message, for a poll.
    pub(crate) fn take<T>(
        &mut self,
        (peer, spins): (Rank, u32),
        take: impl FnOnce(&mut Peers, (Envelope, Kind), &mut dyn Body) -> Option<T>,
    ) -> Option<T> {
        let link = self.routes.hot_link(peer)?;
        for _ in 0..MAX_PASSED {
            let head = link.peek(spins)?;
            let (from, kind) = (Envelope::of(peer, head.header), head.header.kind);
            self.core.frames += 1;
            if kind != Kind::WHOLE {
                return link.take(head, |body| take(&mut self.core.peers, (from, kind), body));
            }
            link.take(head, |body| self.inbox.take_in(self.core, (from, false), body).ok())?;
        }
        None
    }

    /// Something has happened, so no wait is idle.
    pub(crate) fn count_news(&mut self) {
        self.core.frames += 1;
    }

    /// Makes a request for work in the background, which only the client [ends](Self::end).
    pub(crate) fn open(&mut self, holder: Holder) -> RequestId {
        self.core.requests.insert(Operation::Background, holder)
    }

    pub(crate) fn end(&mut self, id: RequestId, outcome: Result<(), Error>) {
        self.core.requests.end_condition(id, outcome);
    }

    /// Has the front end move on the work in the [background](super::Event::Background).
    pub(crate) fn stir(&mut self) {
        self.core.requests.is_stirred = true;
    }
}
