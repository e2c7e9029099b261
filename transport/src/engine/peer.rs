//! What an endpoint knows of each peer.

use std::collections::VecDeque;

use super::counters::Tally;
use super::credit::{Cost, ReceiveCredit, Reserve};
use super::incoming::Inbound;
use super::outbound::{Control, Outbound};
use super::request::Source;
use crate::config::Settings;
use crate::layout::{Header, Kind, Terms};
use crate::platform::record::{self, LinkState};
use crate::platform::{Board, Host};
use crate::rank_map::RankMap;
use crate::route::{Route, Routes};
use crate::{Cause, Error, Rank};

/// How many dynamic peers that have left, and crashes that no receive has reported, are remembered.
const REMEMBERED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Unlinked,
    /// Still unlinked, but its departure will be noticed.
    Watched,
    Linking,
    Up,
    Gone(Cause),
}

pub(super) struct Peer {
    pub(super) standing: Standing,
    /// Chosen on first use.
    pub(super) route: Option<Route>,
    pub(super) outbound: Outbound,
    pub(super) inbound: Inbound,
    pub(super) counters: Tally,
    /// It is on the list of peers that each turn moves on. If not, nothing is ahead of a new send.
    pub(super) is_busy: bool,
}

impl Peer {
    /// Counts a message against the cap or, with a negative cost, no longer.
    #[inline]
    fn hold(&mut self, Cost(cost): Cost) {
        self.inbound.credit.held += cost;
        self.counters.row.set(record::Peer::UnexpectedBytes, self.inbound.credit.held as u64);
    }

    pub(super) fn show_queue(&self) {
        self.counters.row.set(record::Peer::QueuedSends, self.outbound.unsent);
    }

    pub(super) fn show_link(&self, state: LinkState) {
        self.counters.row.set(record::Peer::Link, state as u64);
    }
}

#[derive(Default)]
pub(crate) struct Peers {
    board: Board,
    known: RankMap<Peer>,
    pub(super) busy: Vec<Rank>,
    /// The job's size. Ranks from here on are dynamic peers.
    pub(crate) size: u32,
    /// What each starts with.
    credit_bytes: u64,
    reserve: Reserve,
    /// The rank after the highest dynamic peer so far.
    end: u32,
    /// The latest departures, oldest first.
    pub(super) departed: VecDeque<(Rank, Cause)>,
    /// Crashes that no receive from any source has reported, oldest first.
    unreported: VecDeque<(Rank, Cause)>,
    /// The cost of the unexpected messages of dynamic peers that have left.
    left_behind: i64,
}

impl Peers {
    pub(super) fn new(size: u32, settings: &Settings, board: Board) -> Self {
        let (credit_bytes, reserve) = (Terms::from(settings).credit_bytes, Reserve::new(settings));
        Self { board, size, credit_bytes, reserve, end: size, ..Self::default() }
    }

    #[inline(always)]
    pub(super) fn get(&self, rank: Rank) -> Option<&Peer> {
        self.known.get(rank)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, rank: Rank) -> Option<&mut Peer> {
        self.known.get_mut(rank)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Rank, &Peer)> {
        self.known.iter()
    }

    /// The peer that a transport speaks of, which may be new.
    #[inline]
    pub(super) fn meet(&mut self, rank: Rank) -> &mut Peer {
        if self.known.get(rank).is_none() {
            self.add(rank);
        }
        self.known.get_mut(rank).expect("it was just added")
    }

    #[cold]
    fn add(&mut self, rank: Rank) {
        self.end = self.end.max(rank.0.saturating_add(1));
        let peer = Peer {
            standing: Standing::Unlinked,
            route: (rank.0 >= self.size).then_some(Route::SHARED_MEMORY),
            outbound: Outbound::default(),
            inbound: Inbound {
                credit: ReceiveCredit::new(self.credit_bytes),
                ..Inbound::default()
            },
            counters: Tally::new(self.board.row(rank)),
            is_busy: false,
        };
        self.known.insert(rank, peer);
    }

    /// The peer that the program names, unless there is none or it is gone.
    #[inline]
    pub(super) fn named(&mut self, rank: Rank) -> Result<&mut Peer, Error> {
        if rank.0 >= self.end {
            return Err(Error::NoSuchRank { rank, size: self.size });
        }
        if rank.0 >= self.size && self.known.get(rank).is_none() {
            let departure = self.departed.iter().find(|&&(other, _)| other == rank);
            let cause = departure.map_or(Cause::Disconnected, |&(_, cause)| cause);
            return Err(Error::PeerGone { rank, cause });
        }
        let peer = self.meet(rank);
        match peer.standing {
            Standing::Gone(cause) => Err(Error::PeerGone { rank, cause }),
            _ => Ok(peer),
        }
    }

    /// Chooses the route to `rank`, unless that has been done.
    pub(super) fn route(
        &mut self,
        routes: &mut Routes<impl Host>,
        rank: Rank,
    ) -> Result<(Route, &mut Standing), Error> {
        let peer = self.named(rank)?;
        peer.route = peer.route.or_else(|| routes.choose(rank));
        Ok((peer.route.ok_or(Error::Unreachable { rank })?, &mut peer.standing))
    }

    /// Also starts a link.
    pub(super) fn reach(
        &mut self,
        routes: &mut Routes<impl Host>,
        rank: Rank,
    ) -> Result<Route, Error> {
        let (route, standing) = self.route(routes, rank)?;
        if matches!(standing, Standing::Unlinked | Standing::Watched) {
            *standing = Standing::Linking;
            routes.transport(route).connect(rank);
        }
        Ok(route)
    }

    /// Sees to it that the departure of `rank` will be seen. `false` if it has been.
    pub(super) fn watch(&mut self, routes: &mut Routes<impl Host>, rank: Rank) -> bool {
        match self.route(routes, rank) {
            Ok((Route::SHARED_MEMORY, standing @ Standing::Unlinked)) => {
                *standing = Standing::Watched;
                routes.local().watch(rank);
                true
            }
            Ok((Route::SHARED_MEMORY, _)) => true,
            _ => self.reach(routes, rank).is_ok(),
        }
    }

    /// Records a departure. A dynamic peer is forgotten, so that a server does not grow.
    pub(super) fn depart(&mut self, rank: Rank, cause: Cause) {
        let peer = self.meet(rank);
        let was = std::mem::replace(&mut peer.standing, Standing::Gone(cause));
        peer.show_link(if cause.is_clean() { LinkState::Ended } else { LinkState::Failed });
        peer.counters.row.set(record::Peer::QueuedSends, 0);
        if rank.0 >= self.size {
            self.left_behind += self.known.remove(rank).map_or(0, |peer| peer.inbound.credit.held);
        }
        let limit = REMEMBERED + self.size as usize;
        let is_news = was == Standing::Up && !cause.is_clean();
        for list in [&mut self.departed].into_iter().chain(is_news.then_some(&mut self.unreported))
        {
            list.drain(..usize::from(list.len() == limit));
            list.push_back((rank, cause));
        }
    }

    /// Whether the dynamic peers that have left hold, all together, more than one peer may.
    pub(super) fn has_left_too_much(&self) -> bool {
        self.left_behind > self.credit_bytes as i64
    }

    /// The oldest unreported crash among those that `concerns` picks.
    pub(super) fn crash(&mut self, concerns: impl Fn(Rank) -> bool, take: bool) -> Option<Error> {
        let place = self.unreported.iter().position(|&(rank, _)| concerns(rank))?;
        let (rank, cause) =
            if take { self.unreported.remove(place)? } else { self.unreported[place] };
        Some(Error::PeerGone { rank, cause })
    }

    pub(super) fn last_departure(&self, concerns: impl Fn(Rank) -> bool) -> Option<Error> {
        let &(rank, cause) = self.departed.iter().rfind(|&&(rank, _)| concerns(rank))?;
        Some(Error::PeerGone { rank, cause })
    }

    /// Counts a message of `rank` against its cap or, with a negative cost, no longer.
    #[inline]
    pub(super) fn hold(&mut self, rank: Rank, cost: Cost) {
        self.reserve.held += cost.0;
        match self.known.get_mut(rank) {
            Some(peer) => peer.hold(cost),
            None => self.left_behind += cost.0,
        }
    }

    /// Whether a further message of `rank` stays under the cap.
    pub(super) fn has_room(&self, rank: Rank, cost: Cost) -> bool {
        self.get(rank).is_some_and(|peer| peer.inbound.credit.fits(cost)) || self.reserve.fits(cost)
    }

    /// Whether `rank` has a link. It fails if there is no such peer, or it is gone.
    pub(crate) fn is_up(&mut self, rank: Rank) -> Result<bool, Error> {
        Ok(self.named(rank)?.standing == Standing::Up)
    }

    /// Whether any frame that needs no credit waits for room.
    #[inline(always)]
    pub(crate) fn is_lagging(&self, to: Rank) -> bool {
        self.get(to).is_some_and(|peer| !peer.outbound.control.is_empty())
    }

    pub(crate) fn has_queued_frame(&self, to: Rank, kind: Kind) -> bool {
        self.get(to).is_some_and(|peer| peer.outbound.has_control(kind))
    }

    /// Whether a [`REQUEST`](Kind::REQUEST) waits for room. It fails if the peer is gone, and once for a
    /// request that was dropped for want of memory.
    pub(crate) fn has_unsent_request(&mut self, to: Rank) -> Result<bool, Error> {
        let failure = self.named(to)?.outbound.request_failure.take();
        failure.map_or(Ok(self.has_queued_frame(to, Kind::REQUEST)), |error| Err(error.into()))
    }

    /// Queues `bytes` that need no credit, for a peer that is not gone.
    pub(crate) fn queue(&mut self, rank: Rank, header: Header, bytes: Vec<u8>) {
        self.tell_with(rank, header, Control::Bytes(Source::Owned(bytes), 0));
    }

    /// Queues a control frame for a peer that is not gone.
    pub(super) fn tell(&mut self, rank: Rank, kind: Kind, value: u64) {
        self.tell_with(rank, Header::of(kind), Control::Value(value));
    }

    fn tell_with(&mut self, rank: Rank, header: Header, control: Control) {
        if let Ok(peer) = self.named(rank) {
            peer.outbound.tell(header, control);
            self.mark_busy(rank);
        }
    }

    #[inline]
    pub(super) fn mark_busy(&mut self, rank: Rank) {
        if !std::mem::replace(&mut self.meet(rank).is_busy, true) {
            self.busy.push(rank);
        }
    }

    /// Drops from the list those peers that have nothing to send.
    pub(super) fn trim_busy(&mut self) {
        self.busy.retain(|&rank| {
            self.known.get_mut(rank).is_some_and(|peer| {
                peer.show_queue();
                peer.is_busy = !peer.outbound.is_idle();
                peer.is_busy
            })
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_causes_of_the_latest_departures_are_remembered() {
        let mut peers = Peers::new(2, &Settings::default(), Board::default());
        (2..2 + 1027).for_each(|rank| peers.depart(Rank(rank), Cause::Exited));
        let causes = [2, 3].map(|rank| match peers.named(Rank(rank)) {
            Err(Error::PeerGone { cause, .. }) => cause,
            _ => panic!("rank {rank} is not gone"),
        });
        assert_eq!(causes, [Cause::Disconnected, Cause::Exited]);
    }

    #[test]
    fn dynamic_peers_that_have_left_share_one_cap() {
        let settings = Settings { max_unmatched: 1000, ..Settings::default() };
        let mut peers = Peers::new(1, &settings, Board::default());
        let is_too_much = [(1, 999), (2, 1), (3, 1), (4, 500)].map(|(rank, cost)| {
            peers.meet(Rank(rank)).hold(Cost(cost));
            peers.depart(Rank(rank), Cause::Exited);
            peers.has_left_too_much()
        });
        assert_eq!(is_too_much, [false, false, true, true]);
        peers.hold(Rank(4), Cost(-500));
        assert!(peers.has_left_too_much());
        peers.hold(Rank(3), Cost(-1));
        assert!(!peers.has_left_too_much());
    }
}
