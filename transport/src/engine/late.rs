//! Late matching, for a receive that accepts a message but cannot commit itself to it yet.
//!
//! The receive stays posted and the message unexpected, while the message is fetched. Meanwhile the
//! receive may give up, or take another sender's, and nothing has been written to its buffer. One rule
//! keeps the order: a receive and a message match only if it is the oldest posted receive that accepts
//! the message, and that is the oldest of its sender's that the receive accepts.

use super::contest::Contest;
use super::envelope::{Envelope, Pattern};
use super::fetch::Fetcher;
use super::inbox::Inbox;
use super::incoming::{Incoming, Stage};
use super::matching::Order;
use super::request::{MessageId, Probe, RequestId, Target};
use crate::Rank;
use crate::layout::Traits;
use crate::platform::{Host, Note};

impl Inbox {
    /// An unexpected message in `envelope` has come, moved on or gone.
    #[inline(always)]
    pub(super) fn stir(&mut self, envelope: Envelope) {
        if self.posted.first(envelope).is_some() || self.probes.first(envelope).is_some() {
            envelope.patterns().into_iter().for_each(|pattern| self.contest.stir(pattern));
        }
    }

    /// The same for one that has been matched, which concerns others only if they waited for it too.
    #[inline]
    pub(super) fn stir_if_contested(&mut self, envelope: Envelope) {
        if !self.contest.is_calm() {
            envelope.patterns().into_iter().for_each(|pattern| self.contest.stir(pattern));
        } else if !self.probes.is_empty() {
            self.stir(envelope);
        }
    }

    /// The messages that the rule of order lets a receive match, oldest first.
    fn candidates(&mut self, id: RequestId, pattern: Pattern) -> Vec<MessageId> {
        let mut fronts = self.unexpected.fronts(pattern);
        let count = fronts.len();
        fronts.retain(|&it| self.posted.first(self.messages[it].envelope).is_none_or(|r| r == id));
        if fronts.len() < count {
            self.contest.behind.insert(pattern);
        }
        fronts.sort_by_key(|&front| {
            let Incoming { envelope, order, .. } = self.messages[front];
            (self.contest.passed.get(&envelope.peer).map_or(order, |&at| at.max(order)), order)
        });
        fronts
    }
}

impl<H: Host> Fetcher<'_, H> {
    /// Makes every match that has become possible, and fails the receives whose senders have left.
    pub(super) fn match_late(&mut self) {
        while let Some(pattern) = self.inbox.contest.stirred.pop_first() {
            self.inbox.contest.open.remove(&pattern);
            self.inbox.contest.behind.remove(&pattern);
            while let Some(id) = self.inbox.posted.first_with(pattern) {
                if !self.serve(id) {
                    let Inbox { contest, unexpected, .. } = self.inbox;
                    contest.open.extend(unexpected.first(pattern).map(|_| pattern));
                    break;
                }
            }
            while let Some(id) = self.inbox.probes.first_with(pattern)
                && self.serve(id)
            {}
        }
        let Contest { open, behind, passed, is_active, .. } = &mut self.inbox.contest;
        let is_passed = |&sender: &Rank, at: &mut Order| {
            self.inbox.unexpected.oldest_of(sender).is_some_and(|oldest| oldest < *at)
        };
        passed.retain(is_passed);
        *is_active = !(open.is_empty() && behind.is_empty() && passed.is_empty());
    }

    /// Tries to end or to match the oldest receive or probe of its pattern, and says whether it did.
    fn serve(&mut self, id: RequestId) -> bool {
        let pattern = self.core.requests.receive(id).pattern;
        let fronts = self.inbox.candidates(id, pattern);
        let Some(place) = self.choose(id, &fronts) else {
            if self.inbox.unexpected.first(pattern).is_none()
                && let Some(source) = pattern.source
                && let Err(error) = self.core.peers.named(source)
            {
                self.inbox.unmatch(self.core, id);
                self.inbox.forget_sender(source);
                self.inbox.complete(&mut self.core.requests, id, Err(error));
                return true;
            }
            fronts.into_iter().for_each(|front| self.fetch_late(front));
            return false;
        };
        let (chosen, receive) = (fronts[place], self.core.requests.receive(id));
        let shortfall = self.inbox.shortfall(receive, &self.inbox.messages[chosen]);
        let only_looks = receive.only_looks() || shortfall.is_some();
        let needs_bytes = match receive.target {
            Target::Probe(probe) => probe == Probe::Quiet,
            _ => !only_looks,
        };
        if needs_bytes && !self.is_open(chosen, id) {
            let can_pull = self.can_pull(chosen);
            if !(can_pull && (only_looks || self.secure(id, chosen))) {
                self.fetch_late(chosen);
                // It has just been recalled, or its pull has failed, so there may be a better one.
                return can_pull && self.serve(id);
            }
        }
        if only_looks {
            let (now, Inbox { contest, messages, .. }) = (self.inbox.next_order(), &mut self.inbox);
            let senders = fronts[..place].iter().map(|&passed| messages[passed].envelope.peer);
            contest.passed.extend(senders.map(|sender| (sender, now)));
        }
        if self.core.requests.receive(id).only_looks() {
            self.inbox.probes.remove(id, pattern);
        } else {
            self.inbox.posted.remove(id, pattern);
            self.inbox.contest.receive_left(pattern);
        }
        match shortfall {
            Some(error) => {
                self.inbox.messages[chosen].is_probed = true;
                self.inbox.complete(&mut self.core.requests, id, Err(error));
            }
            None => self.inbox.pair(self.core, id, chosen),
        }
        true
    }

    /// Claims a message, and says whether the receive may now match it.
    fn secure(&mut self, receive: RequestId, id: MessageId) -> bool {
        self.claim(id) && (self.is_open(id, receive) || self.pull_ahead(id, receive))
    }

    fn is_open(&mut self, message: MessageId, to: RequestId) -> bool {
        self.inbox.messages[message].is_open_to(self.core.requests.receive(to), self.inbox.is_mpi)
    }

    fn fetch_late(&mut self, id: MessageId) {
        self.core.host.note(Note::MatchingLate(self.inbox.messages[id].envelope.peer));
        self.inbox.fetch(self.core, id);
    }

    /// The first that is within reach, or that a probe has promised. Failing that, whoever needs only a
    /// length takes it from an announcement.
    fn choose(&mut self, id: RequestId, fronts: &[MessageId]) -> Option<usize> {
        let within_reach = fronts.iter().position(|&front| {
            self.inbox.messages[front].is_probed || self.is_open(front, id) || self.can_pull(front)
        });
        let receive = &*self.core.requests.receive(id);
        let is_told = |&front: &MessageId| {
            let message = &self.inbox.messages[front];
            !message.traits.has(Traits::TIMED)
                && match receive.target {
                    // One that is on its way anyhow is reported when a `try_recv` would get it.
                    Target::Probe(Probe::Plain) => matches!(message.stage, Stage::Announced { .. }),
                    Target::Probe(probe) => probe == Probe::Matched,
                    _ => self.inbox.shortfall(receive, message).is_some(),
                }
        };
        within_reach.or_else(|| fronts.iter().position(is_told))
    }
}
