//! Whether a wait that has found nothing could still succeed.

use std::task::Poll;

use super::client::Client;
use super::deadline::Deadline;
use super::envelope::Pattern;
use super::incoming::Stage;
use super::request::{Operation, Probe, RequestId, Target};
use super::space::Within;
use super::state::Engine;
use crate::layout::Traits;
use crate::platform::{Host, Wait};
use crate::{Error, Rank};

/// What keeps a request from ending.
enum Verdict {
    /// Those whom it needs have left. The request fails.
    Hopeless(Error),
    /// Only a later call of this rank's could end it. The wait fails, and the request stays.
    Deadlock(Error),
}

impl<H: Host, C: Client<H>> Engine<H, C> {
    /// Whether a wait for any of these requests is over, which includes a [diagnosis](Self::diagnose) if it
    /// `is_thorough`.
    pub(crate) fn test_any(
        &mut self,
        any_of: &[RequestId],
        by: Deadline,
        is_thorough: bool,
    ) -> Poll<Result<(), Error>> {
        if is_thorough && !self.has_ended(any_of) {
            self.diagnose(any_of, by)?;
        }
        if self.has_ended(any_of) { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// Ends those of the requests that are hopeless. Fails if a wait for any of them, which began with
    /// this `deadline`, would never end. Otherwise a sleep ends when that changes.
    pub(crate) fn diagnose(
        &mut self,
        any_of: &[RequestId],
        deadline: Deadline,
    ) -> Result<(), Error> {
        let (mut deadlock, mut has_hope) = (None, false);
        self.inbox.post_calls(&mut self.core);
        self.settle();
        for &id in any_of {
            match self.verdict(id, deadline) {
                Some(Verdict::Hopeless(error)) => {
                    self.fail(id, error);
                    return Ok(());
                }
                Some(Verdict::Deadlock(error)) if !self.is_shared => deadlock = Some(error),
                // Only a departure, or a shortage here, could make another of them hopeless.
                _ if self.core.peers.departed.is_empty() && self.news.deferred.is_none() => {
                    return Ok(());
                }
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

    pub(super) fn fail(&mut self, receive: RequestId, error: Error) {
        self.inbox.unmatch(&mut self.core, receive);
        self.core.requests.complete(receive, Err(error));
        self.settle();
    }

    fn verdict(&mut self, id: RequestId, deadline: Deadline) -> Option<Verdict> {
        let (own, is_last_look) = (self.rank(), self.core.is_last_look());
        let entry = self.core.requests.entries.get(id).filter(|entry| entry.outcome.is_none())?;
        let itself = self.core.peers.get(own).filter(|_| is_last_look);
        // A rank that waits to send to itself receives nothing meanwhile.
        let is_stuck_on_itself = itself.is_some_and(|peer| !peer.inbound.blocked.is_empty());
        let error = match &entry.operation {
            Operation::Receive(receive) if receive.message.is_none() => {
                let (pattern, senders) = (receive.pattern, receive.senders.clone());
                let is_quiet = matches!(receive.target, Target::Probe(Probe::Quiet));
                return self.check_senders((pattern, Within(senders.as_ref())), is_quiet, deadline);
            }
            Operation::Send(send) if send.to.peer == own && itself.is_some() => match send
                .has_gone()
            {
                true => Error::InvalidArgument(
                    "a synchronous send to oneself has gone, but no receive is posted".to_owned(),
                ),
                false => is_stuck_on_itself.then(|| self.unmatched_full(own))?,
            },
            Operation::Condition { what: Wait::Flush, .. } if is_stuck_on_itself => {
                itself?.outbound.has_unsent().then(|| self.unmatched_full(own))?
            }
            _ => return None,
        };
        Some(Verdict::Deadlock(error))
    }

    fn check_senders(
        &mut self,
        (pattern, senders): (Pattern, Within<'_>),
        leaves_crash: bool,
        deadline: Deadline,
    ) -> Option<Verdict> {
        let (own, concerns) = (self.rank(), |rank| senders.member(rank).is_some());
        let (source, mut stuck) = (pattern.source, None);
        if let Some((_, error)) = self.news.deferred.filter(|it| source.unwrap_or(it.0) == it.0) {
            return Some(Verdict::Hopeless(error.into()));
        }
        let crash = source.is_none().then(|| self.core.peers.crash(concerns, !leaves_crash));
        if let Some(crash) = crash.flatten() {
            return Some(Verdict::Hopeless(crash));
        }
        let could_come = match source {
            Some(source) => self.could_send(source, &mut stuck),
            None => self.could_anyone_send(senders, &mut stuck),
        };
        // One that it accepts may be on its way already.
        (!could_come && self.inbox.unexpected.first(pattern).is_none()).then_some(())?;
        // Only a rank that has nothing left to do knows that it will not send to itself.
        let is_spent = !self.has_queued(own) && self.routes.is_loopback_idle();
        if !is_spent && !self.core.is_last_look() && source.is_none_or(|source| source == own) {
            self.news.has_doubts = true;
            return None;
        }
        match (stuck, self.core.peers.last_departure(concerns).filter(|_| source.is_none())) {
            // A caller that only looks in may be about to receive what the sender is stuck behind.
            (Some(_), _) if deadline == Deadline::Now => None,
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
        let is_at_limit = inbound.announced.len() > self.core.settings.max_requests as usize;
        let last = inbound.last_word.map(|id| &self.inbox.messages[id]);
        let last = last.filter(|last| last.traits.has(Traits::LAST) || is_at_limit);
        // One that is on its way to a receive will make room.
        let is_coming =
            |&id| !matches!(self.inbox.messages[id].stage, Stage::Announced { .. } | Stage::Whole);
        if last.is_some_and(|last| inbound.blocked.contains_key(&(last.cost(), last.order)))
            && !inbound.announced.values().any(is_coming)
        {
            *stuck = Some(rank);
            return false;
        }
        rank != self.rank() && self.core.peers.watch(&mut self.routes, rank)
    }

    fn unmatched_full(&self, rank: Rank) -> Error {
        Error::UnmatchedFull { rank, limit: self.settings().max_unmatched }
    }
}

/// Each rank starts with itself, so that they do not all watch the same one.
fn members(within: Within<'_>, own: Rank, size: u32) -> impl Iterator<Item = Rank> {
    let start = within.member(own).map_or(0, |member| member.0);
    (start..within.count(size)).chain(0..start).filter_map(move |at| within.peer(Rank(at)).ok())
}
