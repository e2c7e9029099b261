//! Where receives and messages meet.
//!
//! A message is matched when its first frame, or its announcement, arrives. It goes to its tag's
//! handler, or else to the oldest posted receive that accepts it, or else into the unexpected
//! queue. A new receive takes the oldest unexpected message that it accepts, or else is posted. So
//! no posted receive ever accepts an unexpected message.
//!
//! A match comes undone if either side gives up. The other then goes through the same steps again,
//! and keeps its place in the order.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashSet;
use slotmap::SlotMap;

use super::core::Core;
use super::credit::Cost;
use super::envelope::{Context, Envelope, Pattern};
use super::incoming::{Announcement, Bytes, Claim, Incoming, Stage};
use super::matching::{Posted, Unexpected, patterns};
use super::message::{Message, Payload, Status};
use super::request::{Deadline, MessageId, Probe, Receive, RequestId, Target};
use crate::layout::Kind;
use crate::platform::{Host, Instant, copy_bytes};
use crate::{Error, Rank, SystemError, Tag};

/// After a flood, room for more messages than this is given back.
const KEPT_MESSAGES: usize = 4096;

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) messages: SlotMap<MessageId, Incoming>,
    pub(super) posted: Posted<RequestId>,
    /// The probes that wait for a message to be whole in the unexpected queue.
    pub(super) probes: Posted<RequestId>,
    pub(super) unexpected: Unexpected<MessageId>,
    /// The last order that a receive or a message was given.
    order: u64,
    /// The tags that have handlers.
    handled: FxHashSet<Tag>,
    /// Their messages, by sender and order, while they or earlier ones are not whole.
    for_handlers: BTreeMap<(Rank, u64), MessageId>,
    /// Their messages that are ready.
    due: VecDeque<MessageId>,
    /// Receives from any source whose messages were not whole, with the headway that those had made.
    pub(super) wildcards: Vec<(RequestId, Option<(usize, Instant)>)>,
    /// A receive takes a message that is too long for its buffer, and keeps only the start.
    pub(super) truncates: bool,
    /// The endpoint is being finalized.
    pub(super) is_closing: bool,
    /// A receive that some call waits for has ended, since this was last cleared.
    pub(super) has_served: bool,
}

impl Inbox {
    #[inline(always)]
    pub(super) fn is_handled(&self, envelope: Envelope) -> bool {
        self.has_handlers()
            && envelope.context == Context::WORLD
            && self.handled.contains(&envelope.tag)
    }

    #[inline(always)]
    pub(super) fn has_handlers(&self) -> bool {
        !self.handled.is_empty()
    }

    #[inline(always)]
    pub(super) fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    #[inline]
    pub(super) fn next_order(&mut self) -> u64 {
        self.order += 1;
        self.order
    }

    /// Gives a receive the oldest message that it accepts, or posts it.
    #[inline]
    pub(super) fn post(&mut self, core: &mut Core<impl Host>, id: RequestId) {
        let receive = core.requests.receive(id);
        let (pattern, order, only_looks) = (receive.pattern, receive.order.0, receive.only_looks());
        match self.unexpected.first(pattern) {
            Some(message) if !only_looks => return self.pair(core, id, message),
            Some(_) if self.probe(core, id, pattern) => return,
            _ => {}
        }
        match pattern.source.map(|source| core.peers.named(source)) {
            Some(Err(error)) => core.requests.complete(id, Err(error)),
            _ if only_looks => self.probes.insert(id, order, pattern),
            _ => self.posted.insert(id, order, pattern),
        }
    }

    /// Posts the receives of the calls that have gone. Nothing else may happen to them first.
    #[inline]
    pub(super) fn post_calls(&mut self, core: &mut Core<impl Host>) {
        while let Some(call) = core.requests.calls.pop() {
            core.requests.receive(call).order.0 = self.next_order();
            self.post(core, call);
        }
    }

    /// The oldest unexpected message of each sender that `pattern` accepts, oldest first.
    pub(super) fn fronts(&self, pattern: Pattern) -> impl Iterator<Item = MessageId> {
        let (mut senders, most) = (FxHashSet::default(), pattern.source.map_or(usize::MAX, |_| 1));
        let is_front = move |&id: &MessageId| senders.insert(self.messages[id].envelope.peer);
        self.unexpected.matches(pattern).take(most).filter(is_front)
    }

    /// Ends a probe if a receive of `pattern` could have a whole message. If not, asks for those
    /// that it could have.
    fn probe(&mut self, core: &mut Core<impl Host>, id: RequestId, pattern: Pattern) -> bool {
        let is_whole = |&id: &MessageId| self.messages[id].is_whole();
        let whole = self.unexpected.first(pattern).filter(is_whole);
        match whole.or_else(|| self.fronts(pattern).find(is_whole)) {
            Some(whole) => self.complete(core, id, Ok(self.messages[whole].status())),
            None => {
                Vec::from_iter(self.fronts(pattern)).into_iter().for_each(|id| self.clear(core, id))
            }
        }
        core.requests.entries[id].outcome.is_some()
    }

    /// Does the same for the probes that wait, now that a message in `envelope` has come or gone.
    #[inline]
    fn review_probes(&mut self, core: &mut Core<impl Host>, envelope: Envelope) {
        for pattern in
            patterns(envelope).into_iter().take(if self.probes.is_empty() { 0 } else { 4 })
        {
            while let Some(id) = self.probes.first_with(pattern)
                && self.probe(core, id, Pattern { source: Some(envelope.peer), ..pattern })
            {
                self.probes.remove(id, pattern);
            }
        }
    }

    /// Matches a receive with an unexpected message.
    pub(super) fn pair(&mut self, core: &mut Core<impl Host>, id: RequestId, with: MessageId) {
        let message = &mut self.messages[with];
        if let Some(error) = too_small(core.requests.receive(id), message, self.truncates) {
            return core.requests.complete(id, Err(error));
        }
        let envelope = message.envelope;
        self.unexpected.remove(with, envelope);
        self.claim(core, id, with);
        self.attend(core, with);
        self.review_probes(core, envelope);
    }

    fn claim(&mut self, core: &mut Core<impl Host>, id: RequestId, message: MessageId) {
        let (receive, incoming) = (core.requests.receive(id), &mut self.messages[message]);
        (receive.message, incoming.claim) = (Some(message), Claim::Receive(id));
        if let Some(peer) = core.peers.get_mut(incoming.envelope.peer) {
            peer.inbound.last_matched = peer.inbound.last_matched.max(incoming.order);
        }
        if receive.pattern.source.is_none() && !incoming.is_whole() {
            self.wildcards.push((id, None));
        }
    }

    /// Adds a message that holds this much of its sender's credit. It must then be placed.
    pub(super) fn add(
        &mut self,
        core: &mut Core<impl Host>,
        (envelope, len, order): (Envelope, usize, u64),
        (stage, held): (Stage, Cost),
    ) -> MessageId {
        core.peers.hold(envelope.peer, held);
        let (claim, number, synchronous, is_stalled) = (Claim::Nobody, 0, None, false);
        self.messages.insert(Incoming {
            envelope,
            len,
            order,
            number,
            stage,
            claim,
            held,
            synchronous,
            is_stalled,
        })
    }

    /// Finds out whose a message is, which is in no queue.
    pub(super) fn place(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let Incoming { envelope, order, .. } = self.messages[id];
        if self.is_handled(envelope) {
            self.for_handlers.insert((envelope.peer, order), id);
            self.messages[id].claim = Claim::Handler;
            return self.attend(core, id);
        }
        while let Some(request) = self.posted.first(envelope) {
            let receive = core.requests.receive(request);
            self.posted.remove(request, receive.pattern);
            match too_small(receive, &self.messages[id], self.truncates) {
                Some(error) => self.complete(core, request, Err(error)),
                None => {
                    self.claim(core, request, id);
                    return self.attend(core, id);
                }
            }
        }
        if self.is_closing || envelope.context == Context::REPLIES {
            self.messages[id].claim = Claim::Discard;
            return self.attend(core, id);
        }
        self.messages[id].claim = Claim::Nobody;
        self.unexpected.insert(id, order, envelope);
        self.review_probes(core, envelope);
    }

    /// Does what a message's stage allows, for whoever has it.
    pub(super) fn attend(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let message = &mut self.messages[id];
        let (status, envelope @ Envelope { peer, .. }) = (message.status(), message.envelope);
        match (message.claim, &mut message.stage) {
            (Claim::Nobody, _) => self.review_probes(core, envelope),
            (Claim::Handler, Stage::Arriving(_)) => {}
            (_, Stage::Announced { .. }) => self.clear(core, id),
            (Claim::Discard, Stage::Arriving(assembly)) => {
                assembly.bytes = Bytes::Lost(SystemError::out_of_memory("hold a message"));
            }
            (Claim::Discard, Stage::Whole(_)) => {
                let is_late = self.remove(core, id).envelope.context == Context::REPLIES;
                core.peers.get_mut(peer).into_iter().for_each(|peer| {
                    peer.counters.late_replies += u64::from(is_late);
                });
            }
            (Claim::Handler, Stage::Whole(_)) => self.promote(peer),
            (Claim::Receive(request), stage) => {
                let receive = core.requests.receive(request);
                let deadline = receive.deadline;
                match (&receive.target, stage) {
                    (_, Stage::Whole(Bytes::Lost(_))) => self.deliver(core, request),
                    (Target::Probe(Probe::Matched), Stage::Arriving(_)) if status.len == 0 => {}
                    (Target::Probe(Probe::Matched), _) => {
                        receive.is_committed = true;
                        self.complete(core, request, Ok(status));
                    }
                    (_, Stage::Arriving(assembly)) => {
                        // A caller that keeps timing out would copy the same bytes to and fro.
                        let is_worth_it = deadline == Deadline::Never
                            || deadline != Deadline::Now && assembly.arrived == 0;
                        let buffer = receive.buffer().and_then(|all| all.get_mut(..status.len));
                        buffer.filter(|_| is_worth_it).into_iter().for_each(|b| assembly.bind(b));
                    }
                    _ => self.deliver(core, request),
                }
            }
        }
    }

    /// Ends a receive whose message is whole.
    fn deliver(&mut self, core: &mut Core<impl Host>, request: RequestId) {
        let receive = core.requests.receive(request);
        let id = receive.message.take().expect("it has matched one");
        if let Some(error) = too_small(receive, &self.messages[id], self.truncates) {
            self.complete(core, request, Err(error));
            return self.place(core, id);
        }
        let message = self.take(core, id);
        let (status, receive) = (message.status(), core.requests.receive(request));
        let Incoming { stage: Stage::Whole(bytes), number, .. } = message else {
            unreachable!("it is whole")
        };
        receive.order = (message.order, number);
        match (bytes, receive.buffer()) {
            (Bytes::Lost(error), _) => return self.complete(core, request, Err(error.into())),
            (Bytes::InBuffer, _) => {}
            (Bytes::Own(payload), Some(buffer)) => {
                let len = status.len.min(buffer.len());
                copy_bytes(&Message::new(status, number, payload)[..len], &mut buffer[..len]);
            }
            (Bytes::Own(payload), None) => {
                receive.target = Target::Message(Some(Message::new(status, number, payload)));
            }
        }
        self.complete(core, request, Ok(status));
    }

    #[inline]
    pub(super) fn complete(
        &mut self,
        core: &mut Core<impl Host>,
        id: RequestId,
        outcome: Result<Status, Error>,
    ) {
        self.has_served |= core.requests.entries[id].is_awaited;
        core.requests.complete(id, outcome);
    }

    /// Removes a message that the program gets, and tells a sender that waits for that.
    fn take(&mut self, core: &mut Core<impl Host>, id: MessageId) -> Incoming {
        let message = self.remove(core, id);
        if let Some(send) = message.synchronous {
            core.peers.tell(message.envelope.peer, Kind::MATCHED, send.get());
        }
        message
    }

    fn remove(&mut self, core: &mut Core<impl Host>, id: MessageId) -> Incoming {
        let message = self.messages.remove(id).expect("only messages that exist are named");
        if self.messages.is_empty() && self.messages.capacity() > KEPT_MESSAGES {
            (self.messages, self.unexpected) = Default::default();
        }
        core.peers.hold(message.envelope.peer, Cost(-message.held.0));
        self.give_credit(core, message.envelope.peer);
        message
    }

    /// Gives `rank` the credit that it is owed, and leave for the messages that now fit.
    #[inline]
    pub(super) fn give_credit(&mut self, core: &mut Core<impl Host>, rank: Rank) {
        while let Some(inbound) = core.peers.get_mut(rank).map(|peer| &mut peer.inbound) {
            match (inbound.credit.top_up(), inbound.uncleared.first_key_value()) {
                (Some(credit), _) => core.peers.tell(rank, Kind::CREDIT, credit),
                (_, Some((&(cost, _), &id))) if inbound.credit.fits(cost) => self.clear(core, id),
                _ => break,
            }
        }
    }

    /// Gives an announced message leave to come.
    fn clear(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let Stage::Announced { by, is_cleared: false } = self.messages[id].stage else { return };
        self.reserve(core, id);
        let peer = self.messages[id].envelope.peer;
        match by {
            Announcement::Offer { number } => core.peers.tell(peer, Kind::CLEAR, number.into()),
            Announcement::ReadyToSend { id, .. } => core.peers.tell(peer, Kind::CLEAR_TO_SEND, id),
        }
    }

    /// Counts an announced message against the cap, unless it is counted already.
    pub(super) fn reserve(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let message = &mut self.messages[id];
        if let Stage::Announced { by, is_cleared: is_cleared @ false } = &mut message.stage {
            let peer = core.peers.meet(message.envelope.peer);
            (*is_cleared, message.held) = (true, Cost::of(message.len));
            peer.inbound.uncleared.remove(&(message.held, message.order));
            peer.inbound.awaited -= u32::from(by.is_awaited());
            peer.hold(message.held);
        }
    }

    /// Forgets a message whose sender has given it up, or has left. Its receive starts again.
    pub(super) fn withdraw(&mut self, core: &mut Core<impl Host>, id: MessageId, why: Error) {
        self.reserve(core, id);
        let Incoming { envelope, order, claim, .. } = self.messages[id];
        if claim == Claim::Nobody {
            self.unexpected.remove(id, envelope);
        }
        self.remove(core, id);
        self.review_probes(core, envelope);
        if let Claim::Receive(request) = claim {
            let receive = core.requests.receive(request);
            receive.message = None;
            match receive.is_committed {
                true => self.complete(core, request, Err(why)),
                false => self.post(core, request),
            }
        } else if self.for_handlers.remove(&(envelope.peer, order)).is_some() {
            self.promote(envelope.peer);
        }
    }

    /// Takes a receive that has not ended out of matching. It must have given no invitation.
    pub(super) fn unmatch(&mut self, core: &mut Core<impl Host>, request: RequestId) {
        let receive = core.requests.receive(request);
        let Some(id) = receive.message.take() else {
            let queue = if receive.only_looks() { &mut self.probes } else { &mut self.posted };
            return queue.remove(request, receive.pattern);
        };
        let len = self.messages[id].len;
        if let Some((assembly, buffer)) = self.messages[id].assembly().zip(receive.buffer()) {
            debug_assert!(assembly.invitation.is_none(), "the sender may be writing");
            assembly.unbind(buffer, len);
        }
        self.place(core, id);
    }

    /// Puts back the message of a receive that has ended, but that nobody will collect.
    pub(super) fn restore(&mut self, core: &mut Core<impl Host>, mut receive: Receive, of: Status) {
        let bytes = match (receive.message, receive.buffer()) {
            (Some(id), _) => return self.place(core, id),
            (None, Some(buffer)) if buffer.len() < of.len => return,
            (None, Some(buffer)) => Payload::copy_of(&mut &buffer[..of.len]).into(),
            (None, None) => match receive.target {
                Target::Message(Some(message)) => Bytes::Own(message.payload),
                _ => return,
            },
        };
        let is_lent = matches!(bytes, Bytes::Own(Payload::Lent(_)));
        let cost = if is_lent { Cost::LENT } else { Cost::of(of.len) };
        let envelope = Envelope { context: receive.pattern.context, peer: of.source, tag: of.tag };
        let (order, number) = receive.order;
        let id = self.add(core, (envelope, of.len, order), (Stage::Whole(bytes), cost));
        self.messages[id].number = number;
        self.place(core, id);
    }

    /// Whether undoing the match of `message` keeps the order of its sender's messages, and leaves
    /// nobody writing to the receive's buffer.
    pub(super) fn may_unmatch(&self, core: &Core<impl Host>, message: MessageId) -> bool {
        let message = &self.messages[message];
        let peer = core.peers.get(message.envelope.peer);
        peer.is_none_or(|peer| peer.inbound.last_matched <= message.order)
            && !message.has_invitation()
    }

    /// Gives `tag` to a handler, or back to the receives.
    pub(super) fn set_handled(&mut self, core: &mut Core<impl Host>, tag: Tag, is_handled: bool) {
        let mut moved: Vec<_>;
        if is_handled {
            self.handled.insert(tag);
            let pattern = Pattern { context: Context::WORLD, source: None, tag: Some(tag) };
            moved = self.unexpected.matches(pattern).collect();
            moved.iter().for_each(|&id| self.unexpected.remove(id, self.messages[id].envelope));
        } else {
            self.handled.remove(&tag);
            moved = self.due.drain(..).chain(self.for_handlers.values().copied()).collect();
            moved.sort_by_key(|&id| self.messages[id].order);
            self.for_handlers.clear();
        }
        moved.into_iter().for_each(|id| self.place(core, id));
        core.frames += 1;
    }

    /// Makes the handlers' messages from `peer` due, as far as they are whole.
    fn promote(&mut self, peer: Rank) {
        while let Some((&key, &id)) = self.for_handlers.range((peer, 0)..=(peer, u64::MAX)).next()
            && self.messages[id].is_whole()
        {
            self.for_handlers.remove(&key);
            self.due.push_back(id);
        }
    }

    /// The next message for a handler. For one that was lost, the next flush fails.
    pub(super) fn next_due(&mut self, core: &mut Core<impl Host>) -> Option<Message> {
        loop {
            let id = self.due.pop_front()?;
            let message = self.take(core, id);
            match (message.status(), message.stage) {
                (status, Stage::Whole(Bytes::Own(payload))) => {
                    return Some(Message::new(status, message.number, payload));
                }
                (_, Stage::Whole(Bytes::Lost(error))) => {
                    core.requests.unreported.get_or_insert(error.into());
                }
                _ => unreachable!("a handler's message is whole, and in no buffer"),
            }
        }
    }

    /// From now on, drops what no receive asks for, so that no sender waits for it.
    pub(super) fn start_closing(&mut self, core: &mut Core<impl Host>) {
        self.is_closing = true;
        let is_stuck = |message: &Incoming| message.claim == Claim::Nobody && !message.is_whole();
        let stuck: Vec<_> =
            self.messages.iter().filter(|(_, m)| is_stuck(m)).map(|m| m.0).collect();
        for id in stuck {
            self.unexpected.remove(id, self.messages[id].envelope);
            self.place(core, id);
        }
    }
}

/// The failure of a receive that leaves a whole message to the next, for want of room.
#[inline]
fn too_small(receive: &mut Receive, message: &Incoming, truncates: bool) -> Option<Error> {
    let Stage::Whole(Bytes::Own(_)) = message.stage else { return None };
    let (needed, available) = (message.len, receive.buffer()?.len());
    (needed > available && !(truncates && message.envelope.context.is_programs()))
        .then_some(Error::BufferTooSmall { needed, available })
}
