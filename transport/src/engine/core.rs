//! The requests and the peers, on which every other part of the engine acts.

use super::lane::Lane;
use super::outbound::Books;
use super::peer::{Peer, Peers, Standing};
use super::request::{RequestId, Send, SendKind, Source};
use super::requests::Requests;
use crate::config::Settings;
use crate::link::ProtocolError;
use crate::platform::Host;
use crate::route::Routes;
use crate::{Error, Rank};

pub(crate) struct Core<H> {
    pub(crate) host: H,
    pub(crate) settings: Settings,
    pub(crate) rank: Rank,
    pub(crate) requests: Requests,
    pub(crate) peers: Peers,
    /// Counts the frames that come and go.
    pub(super) frames: u64,
    /// The [activity](Self::activity) when the endpoint last asked to be rung, if it still does.
    pub(super) armed_at: Option<u64>,
}

impl<H: Host> Core<H> {
    /// Grows whenever something happens, by which a wait tells that it is not idle.
    pub(crate) fn activity(&self) -> u64 {
        self.frames + self.requests.woken
    }

    /// Whether the endpoint will sleep unless something happens now.
    pub(crate) fn is_last_look(&self) -> bool {
        self.armed_at == Some(self.activity())
    }

    /// Sends what there is room for to `rank`, if it is up.
    #[inline(never)]
    pub(super) fn pump(&mut self, routes: &mut Routes<H>, rank: Rank) {
        let Ok(route) = self.peers.reach(routes, rank) else { return };
        let Self { host, settings, requests, peers, frames: activity, .. } = self;
        let Some(Peer { standing: Standing::Up, outbound, counters, .. }) = peers.get_mut(rank)
        else {
            return;
        };
        let mut lane = Lane { host, settings, routes, route, peer: rank, activity };
        outbound.pump(&mut lane, &mut Books { host, requests, counters });
    }

    /// Takes back the address of a send. `false` if the link must be polled first, for a claim.
    pub(super) fn recall(&mut self, routes: &mut Routes<H>, id: RequestId) -> bool {
        let Some(&mut Send { shown: Some(shown), to, .. }) = self.requests.send(id) else {
            return true;
        };
        let Some(mesh) = routes.bare() else { return true };
        let is_recalled = mesh.live_link(to.peer).is_some_and(|link| link.recall(shown.epoch));
        if !is_recalled {
            mesh.focus(to.peer);
            self.frames += 1;
        }
        is_recalled
    }

    pub(super) fn check_length(&self, len: u64) -> Result<usize, ProtocolError> {
        let is_allowed = len <= self.settings.max_message_bytes();
        is_allowed.then_some(len as usize).ok_or(ProtocolError("a message beyond max_message_size"))
    }

    /// Starts the link for a send of `len` bytes, or fails if that can never go.
    pub(super) fn check(
        &mut self,
        routes: &mut Routes<H>,
        send: &Send,
        len: usize,
    ) -> Result<(), Error> {
        let route = self.peers.reach(routes, send.to.peer)?;
        let limit = routes.max_body_bytes(route, send.to.peer) as u64;
        if send.kind == SendKind::Try
            && !matches!(send.source, Source::Loan(_))
            && len as u64 > limit
        {
            return Err(Error::TooLong { len: len as u64, limit, setting: "max_frag_size" });
        }
        let peer = self.peers.meet(send.to.peer);
        if peer.standing == Standing::Up { peer.outbound.check(len) } else { Ok(()) }
    }

    /// Queues a send behind the others to its peer, and sends what there is room for.
    pub(super) fn enqueue(&mut self, routes: &mut Routes<H>, id: RequestId) {
        let send = self.requests.send(id).expect("it is new");
        let (to, is_try) = (send.to.peer, send.kind == SendKind::Try);
        self.peers.meet(to).outbound.enqueue(id, send);
        self.peers.mark_busy(to);
        self.pump(routes, to);
        if !is_try && self.requests.send(id).is_some_and(|send| !send.has_gone()) {
            let peer = self.peers.meet(to);
            peer.counters.total.waits += 1;
            peer.show_queue();
        }
    }
}
