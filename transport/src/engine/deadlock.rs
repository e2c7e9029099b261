//! Whether a wait that has found nothing could still succeed.

use super::credit::Cost;
use super::incoming::{Incoming, Stage};
use super::intake::Standstill;
use super::request::{
    Condition, Deadline, Operation, Probe, Receive, RequestId, SendStage, Target,
};
use super::space::Within;
use super::state::Engine;
use crate::platform::{Host, Instant};
use crate::{Error, Rank};

/// What keeps a request from ending.
enum Verdict {
    /// Those whom it needs have left, or have long been held up. The request fails.
    Hopeless(Error),
    /// Only a later call of this rank's could end it. The wait fails, and the request stays.
    Deadlock(Error),
}

impl<H: Host> Engine<H> {
    /// Ends those of `requests` that are hopeless. Fails if a wait for any of them, which began with
    /// this `deadline`, would never end. Otherwise a sleep ends when that changes.
    pub(crate) fn diagnose(
        &mut self,
        any_of: &[RequestId],
        deadline: Deadline,
    ) -> Result<(), Error> {
        let (mut deadlock, mut has_hope) = (None, false);
        self.inbox.post_calls(&mut self.core);
        for &id in any_of {
            match self.verdict(id, deadline) {
                Some(Verdict::Hopeless(error)) => {
                    self.fail(id, error);
                    return Ok(());
                }
                Some(Verdict::Deadlock(error)) if !self.is_shared => deadlock = Some(error),
                _ => has_hope = true,
            }
        }
        deadlock.filter(|_| !has_hope).map_or(Ok(()), Err)
    }

    /// Ends the hopeless receives of threads and tasks, which are not there to look.
    pub(super) fn review(&mut self) {
        for id in self.core.requests.pending(|entry| entry.waker.is_some()) {
            if let Some(Verdict::Hopeless(error)) = self.verdict(id, Deadline::Never) {
                self.fail(id, error);
            }
        }
    }

    fn fail(&mut self, receive: RequestId, error: Error) {
        self.inbox.unmatch(&mut self.core, receive);
        self.core.requests.complete(receive, Err(error));
    }

    fn verdict(&mut self, id: RequestId, deadline: Deadline) -> Option<Verdict> {
        let (own, is_last_look) = (self.rank(), self.core.is_last_look());
        let entry = self.core.requests.entries.get(id).filter(|entry| entry.outcome.is_none())?;
        let itself = self.core.peers.get(own).filter(|_| is_last_look);
        // A rank that waits to send to itself receives nothing meanwhile.
        let is_stuck_on_itself = itself.is_some_and(|peer| !peer.inbound.uncleared.is_empty());
        let error = match &entry.operation {
            Operation::Receive(Receive { pattern, message, .. })
                if self
                    .news
                    .deferred
                    .is_some_and(|(peer, _)| pattern.source.unwrap_or(peer) == peer)
                    && message
                        .is_none_or(|message| self.inbox.may_unmatch(&self.core, message)) =>
            {
                return self.news.deferred.map(|(_, error)| Verdict::Hopeless(error.into()));
            }
            // The offer of a try may never be followed by its message.
            Operation::Receive(receive)
                if receive.message.is_none_or(|id| self.inbox.messages[id].is_offered()) =>
            {
                let (source, senders) = (receive.pattern.source, receive.senders.clone());
                let is_quiet = matches!(receive.target, Target::Probe(Probe::Quiet));
                return self.check_senders((source, Within(senders.as_ref())), is_quiet, deadline);
            }
            Operation::Send(send) if send.to.peer == own && itself.is_some() => match send.stage {
                SendStage::Gone => Error::InvalidArgument(
                    "a synchronous send to oneself has gone, but no receive is posted".to_owned(),
                ),
                _ => is_stuck_on_itself.then(|| self.unmatched_full(own))?,
            },
            Operation::Condition(Condition::Flush) if is_stuck_on_itself => {
                itself?.outbound.has_unsent().then(|| self.unmatched_full(own))?
            }
            _ => return None,
        };
        Some(Verdict::Deadlock(error))
    }

    fn check_senders(
        &mut self,
        (source, senders): (Option<Rank>, Within<'_>),
        leaves_crash: bool,
        deadline: Deadline,
    ) -> Option<Verdict> {
        let (own, concerns) = (self.rank(), |rank| senders.member(rank).is_some());
        let mut stuck = None;
        if let Some(source) = source {
            (!self.could_send(source, &mut stuck)).then_some(())?;
        } else if let Some(crash) = self.core.peers.crash(concerns, !leaves_crash) {
            return Some(Verdict::Hopeless(crash));
        } else {
            (!self.could_anyone_send(senders, &mut stuck)).then_some(())?;
        }
        // Only a rank that has nothing left to do knows that it will not send to itself.
        let is_spent = !self.has_queued(own) && self.routes.is_loopback_idle();
        if !is_spent && !self.core.is_last_look() && source.is_none_or(|source| source == own) {
            self.news.has_doubts = true;
            return None;
        }
        match (stuck, self.core.peers.last_departure(concerns).filter(|_| source.is_none())) {
            // A caller that only looks in may be about to receive what the sender is stuck behind.
            (Some(_), _) if deadline == Deadline::Now => None,
            (Some(rank), _) if self.is_overdue(rank) => {
                Some(Verdict::Hopeless(self.unmatched_full(rank)))
            }
            (Some(rank), _) => Some(Verdict::Deadlock(self.unmatched_full(rank))),
            (None, Some(departure)) => Some(Verdict::Hopeless(departure)),
            (None, None) => {
                (deadline == Deadline::Never).then_some(Verdict::Deadlock(Error::NoSender))
            }
        }
    }

    /// The same for a wait on one-sided memory, which even a peer that is stuck can write.
    pub(crate) fn check_writers(
        &mut self,
        of: Within<'_>,
        deadline: Deadline,
    ) -> Result<(), Error> {
        let (own, concerns) = (self.rank(), |rank| of.member(rank).is_some());
        self.core.peers.crash(concerns, true).map_or(Ok(()), Err)?;
        let mut others = members(of, own, self.size()).filter(|&rank| rank != own);
        if others.any(|rank| self.core.peers.watch(&mut self.routes, rank)) {
            return Ok(());
        }
        let alone = (deadline == Deadline::Never).then_some(Error::NoSender);
        self.core.peers.last_departure(concerns).or(alone).map_or(Ok(()), Err)
    }

    /// One possible sender is enough, so a large job costs no more than a small one.
    fn could_anyone_send(&mut self, senders: Within<'_>, stuck: &mut Option<Rank>) -> bool {
        let (size, is_open) = (self.size(), senders.0.is_none());
        if is_open && self.is_listening()
            || members(senders, self.rank(), size).any(|rank| self.could_send(rank, stuck))
        {
            return true;
        }
        let dynamic = self.core.peers.iter().map(|(rank, _)| rank).filter(|rank| rank.0 >= size);
        is_open && dynamic.collect::<Vec<_>>().into_iter().any(|rank| self.could_send(rank, stuck))
    }

    /// Whether `rank` is another rank that could send a message. If so, its departure will be seen.
    fn could_send(&mut self, rank: Rank, stuck: &mut Option<Rank>) -> bool {
        if self.route(rank).is_err() {
            return false;
        }
        let inbound = &self.core.peers.meet(rank).inbound;
        // A peer withdraws its part of a collective call once it hears that the call has failed.
        let is_stuck = inbound.offer.is_some_and(|offer| {
            let Incoming { envelope, len, stage, .. } = &self.inbox.messages[offer];
            matches!(stage, Stage::Announced { is_cleared: false, .. })
                && !inbound.credit.covers(Cost::of(*len))
                && !self.calls.has_failed(envelope.context)
        });
        if is_stuck || self.is_overdue(rank) {
            *stuck = Some(rank);
            return false;
        }
        rank != self.rank() && self.core.peers.watch(&mut self.routes, rank)
    }

    fn unmatched_full(&self, rank: Rank) -> Error {
        Error::UnmatchedFull { rank, limit: self.settings().max_unmatched }
    }

    /// Whether the cap has held up a call of `rank` for `unmatched_timeout`, and nothing has moved.
    fn is_overdue(&self, rank: Rank) -> bool {
        let (Some(Some(standstill)), Some(peer)) =
            (self.news.held_up.get(&rank), self.core.peers.get(rank))
        else {
            return false;
        };
        let traffic = (peer.counters.messages_received, peer.inbound.credit.held);
        standstill.is_overdue && standstill.traffic == traffic && peer.inbound.awaited > 0
    }

    /// Times the peers that the cap holds up.
    pub(super) fn time_standstills(&mut self) {
        let (now, timeout) = (self.clock.now, self.core.settings.unmatched_timeout);
        self.news.held_up.retain(|&rank, standstill| {
            let peer = self.core.peers.get(rank).filter(|peer| peer.inbound.awaited > 0);
            let Some(peer) = peer else { return false };
            let traffic = (peer.counters.messages_received, peer.inbound.credit.held);
            standstill.take_if(|standstill| standstill.traffic != traffic);
            let since = || Standstill { since: self.core.host.now(), traffic, is_overdue: false };
            let standstill = standstill.get_or_insert_with(since);
            if !standstill.is_overdue && now >= standstill.since + timeout {
                (standstill.is_overdue, self.news.has_doubts) = (true, true);
            }
            true
        });
    }

    /// When the next of them is overdue.
    pub(super) fn standstill_alarm(&self) -> Instant {
        let timed = self.news.held_up.values().flatten().filter(|each| !each.is_overdue);
        let first = timed.map(|standstill| standstill.since).min();
        first.map_or(Instant::NEVER, |since| since + self.settings().unmatched_timeout)
    }
}

/// Each rank starts with itself, so that they do not all watch the same one.
fn members(within: Within<'_>, own: Rank, size: u32) -> impl Iterator<Item = Rank> {
    let start = within.member(own).map_or(0, |member| member.0);
    (start..within.count(size)).chain(0..start).filter_map(move |at| within.peer(Rank(at)).ok())
}
