//! Late matching, for a receive that accepts a message but cannot commit itself to it yet.
//!
//! The receive stays posted and the message unexpected, while the message is fetched. Meanwhile the
//! receive may give up, or take another sender's, and nothing has been written to its buffer. One rule
//! keeps the order: a receive and a message match only if it is the oldest posted receive that accepts
//! the message, and that is the oldest of its sender's that the receive accepts.

use super::contest::Contest;
use super::core::Core;
use super::envelope::{Envelope, Pattern};
use super::inbox::Inbox;
use super::incoming::{Incoming, Stage};
use super::matching::Order;
use super::request::{MessageId, Probe, RequestId, Target};
use crate::Rank;
use crate::layout::Traits;
use crate::platform::{Host, Note};
use crate::route::Routes;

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

    /// Makes every match that has become possible, and fails the receives whose senders have left.
    pub(super) fn match_late<H: Host>(&mut self, core: &mut Core<H>, routes: &mut Routes<H>) {
        while let Some(pattern) = self.contest.stirred.pop_first() {
            self.contest.open.remove(&pattern);
            self.contest.behind.remove(&pattern);
            while let Some(id) = self.posted.first_with(pattern) {
                if !self.serve(core, routes, id) {
                    self.contest.open.extend(self.unexpected.first(pattern).map(|_| pattern));
                    break;
                }
            }
            while let Some(id) = self.probes.first_with(pattern)
                && self.serve(core, routes, id)
            {}
        }
        let Contest { open, behind, passed, is_active, .. } = &mut self.contest;
        let is_passed = |&sender: &Rank, at: &mut Order| {
            self.unexpected.oldest_of(sender).is_some_and(|oldest| oldest < *at)
        };
        passed.retain(is_passed);
        *is_active = !(open.is_empty() && behind.is_empty() && passed.is_empty());
    }

    /// Tries to end or to match the oldest receive or probe of its pattern, and says whether it did.
    fn serve<H: Host>(
        &mut self,
        core: &mut Core<H>,
        routes: &mut Routes<H>,
        id: RequestId,
    ) -> bool {
        let pattern = core.requests.receive(id).pattern;
        let fronts = self.candidates(id, pattern);
        let Some(place) = self.choose(core, routes, id, &fronts) else {
            if self.unexpected.first(pattern).is_none()
                && let Some(source) = pattern.source
                && let Err(error) = core.peers.named(source)
            {
                self.unmatch(core, id);
                self.forget_sender(source);
                self.complete(&mut core.requests, id, Err(error));
                return true;
            }
            fronts.into_iter().for_each(|front| self.fetch_late(core, front));
            return false;
        };
        let (chosen, receive) = (fronts[place], core.requests.receive(id));
        let shortfall = self.shortfall(receive, &self.messages[chosen]);
        let only_looks = receive.only_looks() || shortfall.is_some();
        let needs_bytes = match receive.target {
            Target::Probe(probe) => probe == Probe::Quiet,
            _ => !only_looks,
        };
        if needs_bytes && !self.messages[chosen].is_open_to(receive, self.is_mpi) {
            let can_pull = self.can_pull(core, routes, chosen);
            if !(can_pull && (only_looks || self.secure(core, routes, id, chosen))) {
                self.fetch_late(core, chosen);
                // It has just been recalled, or its pull has failed, so there may be a better one.
                return can_pull && self.serve(core, routes, id);
            }
        }
        if only_looks {
            let now = self.next_order();
            let senders = fronts[..place].iter().map(|&passed| self.messages[passed].envelope.peer);
            self.contest.passed.extend(senders.map(|sender| (sender, now)));
        }
        if core.requests.receive(id).only_looks() {
            self.probes.remove(id, pattern);
        } else {
            self.posted.remove(id, pattern);
            self.contest.receive_left(pattern);
        }
        match shortfall {
            Some(error) => {
                self.messages[chosen].is_probed = true;
                self.complete(&mut core.requests, id, Err(error));
            }
            None => self.pair(core, id, chosen),
        }
        true
    }

    /// Claims a message, and says whether the receive may now match it.
    fn secure<H: Host>(
        &mut self,
        core: &mut Core<H>,
        routes: &mut Routes<H>,
        receive: RequestId,
        id: MessageId,
    ) -> bool {
        self.claim(core, routes, id)
            && (self.messages[id].is_open_to(core.requests.receive(receive), self.is_mpi)
                || self.pull_ahead(core, routes, id, receive))
    }

    fn fetch_late(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        core.host.note(Note::MatchingLate(self.messages[id].envelope.peer));
        self.fetch(core, id);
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

    /// The first that is within reach, or that a probe has promised. Failing that, whoever needs only a
    /// length takes it from an announcement.
    fn choose<H: Host>(
        &mut self,
        core: &mut Core<H>,
        routes: &mut Routes<H>,
        id: RequestId,
        fronts: &[MessageId],
    ) -> Option<usize> {
        let within_reach = fronts.iter().position(|&front| {
            let message = &self.messages[front];
            message.is_probed
                || message.is_open_to(core.requests.receive(id), self.is_mpi)
                || self.can_pull(core, routes, front)
        });
        let receive = &*core.requests.receive(id);
        let is_told = |&front: &MessageId| {
            let message = &self.messages[front];
            !message.traits.has(Traits::TIMED)
                && match receive.target {
                    // One that is on its way anyhow is reported when a `try_recv` would get it.
                    Target::Probe(Probe::Plain) => matches!(message.stage, Stage::Announced { .. }),
                    Target::Probe(probe) => probe == Probe::Matched,
                    _ => self.shortfall(receive, message).is_some(),
                }
        };
        within_reach.or_else(|| fronts.iter().position(is_told))
    }
}
