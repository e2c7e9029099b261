//! The requests and the peers, on which every other part of the engine acts.

use super::lane::Lane;
use super::peer::{Peer, Peers, Standing};
use super::request::{Holder, Mode, Operation, RequestId, Requests, Send, Source};
use crate::config::Settings;
use crate::platform::Host;
use crate::route::Routes;
use crate::{Error, Rank};

pub(super) struct Core<H> {
    pub(super) host: H,
    pub(super) settings: Settings,
    pub(super) rank: Rank,
    pub(super) requests: Requests,
    pub(super) peers: Peers,
    /// Counts the frames that come and go.
    pub(super) frames: u64,
    /// The [activity](Self::activity) when the endpoint last asked to be rung, if it still does.
    pub(super) armed_at: Option<u64>,
}

impl<H: Host> Core<H> {
    /// Grows whenever something happens, by which a wait tells that it is not idle.
    #[inline(always)]
    pub(super) fn activity(&self) -> u64 {
        self.frames + self.requests.woken
    }

    /// Whether the endpoint will sleep unless something happens now.
    #[inline]
    pub(super) fn is_last_look(&self) -> bool {
        self.armed_at == Some(self.activity())
    }

    /// The way to `rank`, if it is up.
    #[inline]
    pub(super) fn lane<'a>(
        &'a mut self,
        routes: &'a mut Routes<H>,
        rank: Rank,
    ) -> Option<(Lane<'a, H>, &'a mut Peer, &'a mut Requests)> {
        let (route, is_last_look) = (self.peers.reach(routes, rank).ok()?, self.is_last_look());
        let Self { host, settings, requests, peers, frames: activity, .. } = self;
        let peer = peers.get_mut(rank).filter(|peer| peer.standing == Standing::Up)?;
        let lane = Lane { host, settings, routes, route, peer: rank, activity, is_last_look };
        Some((lane, peer, requests))
    }

    /// Sends what there is room for to `rank`.
    pub(super) fn pump(&mut self, routes: &mut Routes<H>, rank: Rank) {
        let own = self.rank;
        let Some((mut lane, peer, requests)) = self.lane(routes, rank) else { return };
        let _ = peer.outbound.pump(&mut lane, (requests, &mut peer.counters), own);
    }

    /// Queues a send behind the others to its peer, and sends what there is room for.
    pub(super) fn send(
        &mut self,
        routes: &mut Routes<H>,
        send: Send,
        holder: Holder,
    ) -> Result<RequestId, Error> {
        self.check(routes, &send, send.source.len())?;
        let id = self.requests.insert(Operation::Send(send), holder);
        self.enqueue(routes, id);
        Ok(id)
    }

    /// Starts the link for a send of `len` bytes, or fails if that can never go.
    pub(super) fn check(
        &mut self,
        routes: &mut Routes<H>,
        send: &Send,
        len: usize,
    ) -> Result<(), Error> {
        let route = self.peers.reach(routes, send.to.peer)?;
        let limit = routes.max_body_bytes(route) as u64;
        if send.mode == Mode::Try && !matches!(send.source, Source::Loan(_)) && len as u64 > limit {
            return Err(Error::TooLong { len: len as u64, limit, setting: "max_frag_size" });
        }
        let peer = self.peers.meet(send.to.peer);
        if peer.standing == Standing::Up { peer.outbound.check(send, len) } else { Ok(()) }
    }

    pub(super) fn enqueue(&mut self, routes: &mut Routes<H>, id: RequestId) {
        let send = self.requests.send(id).expect("it is new");
        let (to, is_try) = (send.to.peer, send.mode == Mode::Try);
        self.peers.meet(to).outbound.enqueue(id, send);
        self.peers.mark_busy(to);
        self.pump(routes, to);
        if !is_try && self.requests.send(id).is_some_and(|send| !send.has_gone()) {
            let peer = self.peers.meet(to);
            peer.counters.waits += 1;
            peer.show_queue();
        }
    }
}
