//! Whether a receive, or a wait on one-sided memory, that has found nothing could still succeed.

use super::pattern::Everyone;
use super::peers::Standing;
use super::{Endpoint, Members, Patience, Pattern};
use crate::platform::Platform;
use crate::route::Route;
use crate::{Error, Rank};

impl<P: Platform> Endpoint<P> {
    /// Fails if the receive must not wait. Otherwise a sleep will end when that changes.
    pub(super) fn check_hope(
        &mut self,
        pattern: Pattern,
        senders: Option<&dyn Members>,
        patience: Patience,
    ) -> Result<(), Error> {
        let concerns = |rank| senders.is_none_or(|members| members.index_of(rank).is_some());
        let mut stuck = None;
        if let Some(source) = pattern.source {
            self.desk.peers.named(source)?;
            if self.could_send(source, &mut stuck) {
                return Ok(());
            }
        } else {
            self.desk.peers.take_crash(concerns).map_or(Ok(()), Err)?;
            if self.could_anyone_send(senders, &mut stuck) {
                return Ok(());
            }
        }
        // Only a rank that has nothing left to do knows that it will not send to itself. And a
        // caller that only looks in may be about to receive what the sender is stuck behind.
        let itself = self.desk.peers.get(self.rank).map(|peer| &peer.outbox);
        let is_spent =
            itself.is_none_or(|outbox| outbox.is_empty()) && self.routes.is_loopback_idle();
        let is_spent = is_spent || self.is_dozing;
        let departure =
            self.desk.peers.last_departure(concerns).filter(|_| pattern.source.is_none());
        let names_another = pattern.source.is_some_and(|source| source != self.rank);
        match (stuck, departure) {
            (Some(rank), _) if patience != Patience::None && (names_another || is_spent) => {
                Err(self.desk.peers.unmatched_full(rank))
            }
            (None, Some(departure)) if is_spent => Err(departure),
            (None, None) if is_spent && patience == Patience::Endless => Err(Error::NoSender),
            _ => Ok(()),
        }
    }

    /// The same for a wait on one-sided memory, which even a peer that is stuck can write.
    pub(super) fn check_writers(
        &mut self,
        writers: &dyn Members,
        patience: Patience,
    ) -> Result<(), Error> {
        let concerns = |rank| writers.index_of(rank).is_some();
        self.desk.peers.take_crash(concerns).map_or(Ok(()), Err)?;
        let own = writers.index_of(self.rank).unwrap_or(0);
        let mut others = (own + 1..writers.count()).chain(0..own).map(|index| writers.at(index));
        if others.any(|rank| self.route_to(rank).is_ok_and(|route| self.watch(rank, route))) {
            return Ok(());
        }
        let alone = (patience == Patience::Endless).then_some(Error::NoSender);
        self.desk.peers.last_departure(concerns).or(alone).map_or(Ok(()), Err)
    }

    /// One possible sender is enough, so a large job costs no more than a small one. Each rank
    /// starts the search after itself, so that they do not all watch the same one.
    fn could_anyone_send(
        &mut self,
        senders: Option<&dyn Members>,
        stuck: &mut Option<Rank>,
    ) -> bool {
        let size = self.size;
        let job = Everyone(size);
        let members = senders.unwrap_or(&job);
        let start = members.index_of(self.rank).unwrap_or(0);
        let mut ranks = (start..members.count()).chain(0..start).map(|index| members.at(index));
        if senders.is_none() && self.is_listening || ranks.any(|rank| self.could_send(rank, stuck))
        {
            return true;
        }
        let guests = self.desk.peers.iter().map(|(rank, _)| rank).filter(|rank| rank.0 >= size);
        senders.is_none()
            && guests.collect::<Vec<_>>().into_iter().any(|g| self.could_send(g, stuck))
    }

    /// Whether `rank` is another rank that could send a message. If so, its departure will be seen.
    fn could_send(&mut self, rank: Rank, stuck: &mut Option<Rank>) -> bool {
        let Ok(route) = self.route_to(rank) else { return false };
        // A peer withdraws its part of a collective call once it hears that the call has failed.
        let stuck_on = self.desk.peers.meet(rank).ledger.stuck_on();
        if stuck_on.is_some_and(|on| !self.registry.broken.contains_key(&on.context.0)) {
            *stuck = Some(rank);
            return false;
        }
        rank != self.rank && self.watch(rank, route)
    }

    /// Sees to it that the departure of `rank` will be seen. `false` if it has been.
    fn watch(&mut self, rank: Rank, route: Route) -> bool {
        let peer = self.desk.peers.meet(rank);
        if peer.standing == Standing::Unlinked && route == Route::SHARED_MEMORY {
            peer.standing = Standing::Watched;
            self.routes.local().watch(rank);
        }
        route == Route::SHARED_MEMORY || self.reach(rank).is_ok()
    }
}
