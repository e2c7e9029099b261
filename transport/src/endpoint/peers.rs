//! What an endpoint knows of each peer.

use std::collections::VecDeque;

use super::credit::{Cost, Ledger};
use super::intake::Assembly;
use super::outbox::Outbox;
use super::{Context, Counters, Envelope};
use crate::layout::{Header, Kind};
use crate::rank_map::RankMap;
use crate::route::Route;
use crate::{Cause, Error, Rank};

/// How many guests that have left, and crashes that no receive has reported, are remembered.
const REMEMBERED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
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
    pub(super) outbox: Outbox,
    pub(super) ledger: Ledger,
    /// The split message that is arriving.
    pub(super) assembly: Option<Assembly>,
    /// Its steps in barriers, which this rank has yet to reach.
    pub(super) signals: VecDeque<(Context, u64)>,
    pub(super) counters: Counters,
    is_in_backlog: bool,
}

pub(super) struct Peers {
    known: RankMap<Peer>,
    /// Those whose outboxes may hold something.
    backlog: Vec<Rank>,
    /// The job's size. Ranks from here on are guests.
    size: u32,
    max_unmatched: u64,
    /// The rank after the highest guest so far.
    guests_end: u32,
    /// The latest departures, oldest first.
    departed: VecDeque<(Rank, Cause)>,
    /// Crashes that no receive from any source has reported, oldest first.
    unreported: VecDeque<(Rank, Cause)>,
    /// The first peer since the last flush whose link ended with frames unacknowledged.
    pub(super) stranded: Option<(Rank, Cause)>,
}

impl Peers {
    pub(super) fn new(size: u32, max_unmatched: u64) -> Self {
        let (known, backlog, departed, unreported, stranded) = Default::default();
        Self {
            known,
            backlog,
            size,
            max_unmatched,
            guests_end: size,
            departed,
            unreported,
            stranded,
        }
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
        self.guests_end = self.guests_end.max(rank.0.saturating_add(1));
        let peer = Peer {
            standing: Standing::Unlinked,
            route: (rank.0 >= self.size).then_some(Route::SHARED_MEMORY),
            outbox: Outbox::default(),
            ledger: Ledger::new(self.max_unmatched),
            assembly: None,
            signals: VecDeque::new(),
            counters: Counters::default(),
            is_in_backlog: false,
        };
        self.known.insert(rank, peer);
    }

    /// The peer that the program names, unless there is none or it is gone.
    #[inline]
    pub(super) fn named(&mut self, rank: Rank) -> Result<&mut Peer, Error> {
        if rank.0 >= self.guests_end {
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

    /// Records a departure.
    pub(super) fn depart(&mut self, rank: Rank, cause: Cause) {
        let was_up = self.meet(rank).standing == Standing::Up;
        self.meet(rank).standing = Standing::Gone(cause);
        self.forget_if_spent(rank);
        let limit = REMEMBERED + self.size as usize;
        let is_news = was_up && !cause.is_clean();
        for list in [&mut self.departed].into_iter().chain(is_news.then_some(&mut self.unreported))
        {
            list.drain(..usize::from(list.len() == limit));
            list.push_back((rank, cause));
        }
    }

    /// Forgets a guest that has left, so that a server does not grow, unless a barrier still needs it.
    pub(super) fn forget_if_spent(&mut self, rank: Rank) {
        let is_spent = |p: &Peer| matches!(p.standing, Standing::Gone(_)) && p.signals.is_empty();
        if rank.0 >= self.size && self.known.get(rank).is_some_and(is_spent) {
            self.known.remove(rank);
        }
    }

    /// The oldest unreported crash among those that `concerns` picks, which is then reported.
    pub(super) fn take_crash(&mut self, concerns: impl Fn(Rank) -> bool) -> Option<Error> {
        let place = self.unreported.iter().position(|&(rank, _)| concerns(rank))?;
        self.unreported.remove(place).map(|(rank, cause)| Error::PeerGone { rank, cause })
    }

    pub(super) fn has_crash(&self) -> bool {
        !self.unreported.is_empty()
    }

    pub(super) fn last_departure(&self, concerns: impl Fn(Rank) -> bool) -> Option<Error> {
        let &(rank, cause) = self.departed.iter().rfind(|&&(rank, _)| concerns(rank))?;
        Some(Error::PeerGone { rank, cause })
    }

    pub(super) fn unmatched_full(&self, rank: Rank) -> Error {
        Error::UnmatchedFull { rank, limit: self.max_unmatched }
    }

    /// The program has taken a message of `rank`, or the message was cut short.
    #[inline]
    pub(super) fn release(&mut self, rank: Rank, cost: Cost) {
        let Some(peer) = self.known.get_mut(rank) else { return };
        peer.ledger.release(cost);
        if let Some(credit) = peer.ledger.top_up() {
            self.tell(rank, Header::of(Kind::CREDIT), credit);
        }
        self.consider_offer(rank, |_| false);
    }

    /// Gives `rank` leave to send what it has offered, if that fits or `is_wanted`.
    #[inline]
    pub(super) fn consider_offer(&mut self, rank: Rank, is_wanted: impl FnOnce(Envelope) -> bool) {
        if let Some(number) = self.known.get_mut(rank).and_then(|peer| peer.ledger.clear(is_wanted))
        {
            self.tell(rank, Header::of(Kind::CLEAR), number.into());
        }
    }

    /// Queues a control frame for a peer that is not gone.
    pub(super) fn tell(&mut self, rank: Rank, header: Header, value: u64) {
        if let Ok(peer) = self.named(rank) {
            peer.outbox.tell(header, value);
            self.add_to_backlog(rank);
        }
    }

    /// Like [`tell`](Self::tell), for bytes that take as many frames as they need.
    pub(super) fn tell_bytes(&mut self, rank: Rank, header: Header, bytes: Vec<u8>) {
        if let Ok(peer) = self.named(rank) {
            peer.outbox.tell_bytes(header, bytes);
            self.add_to_backlog(rank);
        }
    }

    pub(super) fn add_to_backlog(&mut self, rank: Rank) {
        if !std::mem::replace(&mut self.meet(rank).is_in_backlog, true) {
            self.backlog.push(rank);
        }
    }

    #[inline(always)]
    pub(super) fn backlog(&self) -> &[Rank] {
        &self.backlog
    }

    /// Drops the peers whose outboxes are empty from the backlog.
    pub(super) fn trim_backlog(&mut self) {
        self.backlog.retain(|&rank| {
            self.known.get_mut(rank).is_some_and(|peer| {
                peer.is_in_backlog = !peer.outbox.is_empty();
                peer.is_in_backlog
            })
        });
    }
}
