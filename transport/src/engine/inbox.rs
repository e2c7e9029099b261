//! Where receives and messages meet.
//!
//! A message goes to its tag's handler, or else to the oldest posted receive that accepts it, or else
//! into the unexpected queue. A new receive takes the oldest unexpected message that it accepts, or
//! else is posted. A match is final: the receive never moves to another message. So a receive that
//! [cannot commit itself](Incoming::is_open_to) yet stays posted, and [matches late](super::late).

use super::contest::Contest;
use super::core::Core;
use super::credit::Cost;
use super::envelope::{Context, Envelope, Pattern};
use super::handlers::Handled;
use super::incoming::{Bytes, Fetches, Incoming, Owner, Stage};
use super::matching::{Order, Posted, Unexpected};
use super::message::{AlignedBytes, Message, Payload, Status};
use super::request::{Buffer, MessageId, Outcome, Probe, Receive, RequestId, Target};
use super::requests::Requests;
use super::slab::Slab;
use crate::layout::{Kind, Traits};
use crate::link::{Body, ProtocolError};
use crate::platform::Host;
use crate::{Error, Rank, SystemError, Tag};

pub(super) const INTERLEAVED: ProtocolError = ProtocolError("a message in the middle of another");
pub(super) const NO_LOAN: ProtocolError = ProtocolError("a lent message that is in no loan");
/// After a flood, room for more messages than this is given back.
const KEPT_MESSAGES: usize = 4096;

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) messages: Slab<MessageId, Incoming>,
    pub(super) posted: Posted<RequestId>,
    /// The probes that leave their messages to others.
    pub(super) probes: Posted<RequestId>,
    pub(super) unexpected: Unexpected<MessageId>,
    pub(super) handled: Handled,
    pub(super) contest: Contest,
    pub(super) fetches: Fetches,
    /// The memory of the last short message, for the next.
    spare: AlignedBytes,
    /// The last order that a receive or a message was given.
    order: Order,
    /// Receives commit themselves at once, and one whose buffer is too short keeps the start.
    pub(super) is_mpi: bool,
    /// The endpoint is being finalized.
    pub(super) is_closing: bool,
    /// A receive has ended, since this was last cleared.
    pub(super) has_served: bool,
}

impl Inbox {
    pub(super) fn new(is_mpi: bool) -> Self {
        Self { is_mpi, ..Self::default() }
    }

    pub(super) fn next_order(&mut self) -> Order {
        self.order += 1;
        self.order
    }

    /// Gives a new receive the oldest message that it accepts, or posts it.
    #[inline(always)]
    pub(super) fn post(
        &mut self,
        core: &mut Core<impl Host>,
        id: RequestId,
        pattern: Pattern,
        only_looks: bool,
    ) {
        if self.unexpected.is_empty() || !self.take_unexpected(core, id) {
            let order = self.next_order();
            let queue = if only_looks { &mut self.probes } else { &mut self.posted };
            queue.push(id, order, pattern);
        }
    }

    fn take_unexpected(&mut self, core: &mut Core<impl Host>, id: RequestId) -> bool {
        let receive = core.requests.receive(id);
        let Some(message) = self.unexpected.first(receive.pattern) else { return false };
        if self.contest.is_calm() && self.is_fit(receive, message) {
            self.pair(core, id, message);
            return true;
        }
        self.contest.stir(receive.pattern);
        false
    }

    /// Offers `take` the bytes of an unexpected message, if it is whole and no receive has a right to it.
    pub(super) fn take_whole<T>(
        &mut self,
        core: &mut Core<impl Host>,
        id: MessageId,
        take: impl FnOnce(&mut Payload) -> Option<T>,
    ) -> Option<(T, Status, u32)> {
        let message = &mut self.messages[id];
        let (status, Incoming { envelope, number, stage, .. }) = (message.status(), &*message);
        let (envelope, number, is_free) = (*envelope, *number, *stage == Stage::Whole);
        let Bytes::Own(payload) = &mut message.bytes else { return None };
        let taken = (is_free && self.contest.is_calm()).then(|| take(payload))??;
        self.unexpected.remove(id, envelope);
        self.consume(core, id);
        Some((taken, status, number))
    }

    /// Posts the receives of the calls that have gone. Nothing else may happen to them first.
    pub(super) fn post_calls(&mut self, core: &mut Core<impl Host>) {
        while let Some(call) = core.requests.calls.pop() {
            let pattern = core.requests.receive(call).pattern;
            self.post(core, call, pattern, false);
        }
    }

    #[inline]
    fn is_fit(&self, receive: &Receive, message: MessageId) -> bool {
        let message = &self.messages[message];
        message.is_open_to(receive, self.is_mpi) && self.shortfall(receive, message).is_none()
    }

    /// The failure of a receive that leaves a message to the next, for want of room.
    #[inline]
    pub(super) fn shortfall(&self, receive: &Receive, message: &Incoming) -> Option<Error> {
        let (needed, available) = (message.len, receive.target.room()?);
        (needed > available && !(self.is_mpi && message.envelope.context.is_programs()))
            .then_some(Error::BufferTooSmall { needed, available })
    }

    /// Takes in a message that is one frame. A failure has no effect on the messages here.
    #[inline(always)]
    pub(super) fn take_in(
        &mut self,
        core: &mut Core<impl Host>,
        (from, is_lent): (Envelope, bool),
        body: &mut (impl Body + ?Sized),
    ) -> Result<(), ProtocolError> {
        let len = core.check_length(body.len_bytes() as u64)?;
        let (peer, cost) = (core.peers.meet(from.peer), Cost::of(if is_lent { 0 } else { len }));
        if peer.inbound.streaming.is_some() {
            return Err(INTERLEAVED);
        }
        peer.inbound.credit.spend(cost, peer.inbound.credit.granted.is_fresh())?;
        let (number, is_owed) = (peer.counters.number_received(), peer.inbound.credit.is_owed());
        peer.counters.received(&core.host, Status::of(from, len), number);
        if self.hand_over(core, (from, number), body) {
            if is_owed {
                self.give_credit(core, from.peer);
            }
            return Ok(());
        }
        self.keep_whole(core, (from.peer, from.context), (from.tag, number), is_lent, body)
    }

    #[inline(never)]
    fn keep_whole(
        &mut self,
        core: &mut Core<impl Host>,
        (peer, context): (Rank, Context),
        (tag, number): (Tag, u32),
        is_lent: bool,
        body: &mut (impl Body + ?Sized),
    ) -> Result<(), ProtocolError> {
        let from = Envelope { context, peer, tag };
        let (len, place) = (body.len_bytes(), (self.next_order(), number));
        let payload = match is_lent {
            true => Ok(Payload::Lent(body.lease().ok_or(NO_LOAN)?)),
            false => Payload::copy_of(body, &mut self.spare),
        };
        let bytes = payload.map_or_else(Bytes::Lost, Bytes::Own);
        let id = self.messages.insert_with(|| Incoming::new(from, len, place, bytes));
        self.hold(core, id);
        self.place(core, id);
        Ok(())
    }

    /// Gives it straight to its receive, if that is posted and has a buffer that holds it.
    #[inline(always)]
    fn hand_over(
        &mut self,
        core: &mut Core<impl Host>,
        (envelope, number): (Envelope, u32),
        body: &mut (impl Body + ?Sized),
    ) -> bool {
        let (len, order) = (body.len_bytes(), self.order + 1);
        if !self.contest.is_calm() || self.handled.covers(envelope) {
            return false;
        }
        let taken = self.posted.take_if(
            envelope,
            #[inline(always)]
            |id| {
                core.requests.fill(
                    id,
                    Status::of(envelope, len),
                    #[inline(always)]
                    |receive| {
                        match receive.target.buffer()? {
                            Buffer::Borrowed(bytes) => body.copy_to(bytes.get_mut(..len)?),
                            other => (len <= other.len()).then(|| other.fill(0, body))?,
                        }
                        receive.place = (order, number);
                        Some(())
                    },
                )
            },
        );
        taken.inspect(|_| (self.order, self.has_served) = (order, true)).is_some()
    }

    /// Ends a probe with an unexpected message, or matches a receive with one. Neither is posted.
    pub(super) fn pair(&mut self, core: &mut Core<impl Host>, id: RequestId, with: MessageId) {
        let (message, receive) = (&mut self.messages[with], core.requests.receive(id));
        if receive.only_looks() {
            message.is_probed |= matches!(receive.target, Target::Probe(Probe::Plain));
            let status = message.status();
            return self.complete(&mut core.requests, id, Ok(status));
        }
        let envelope = message.envelope;
        self.unexpected.remove(with, envelope);
        self.stir_if_contested(envelope);
        self.commit(core, id, with);
    }

    fn commit(&mut self, core: &mut Core<impl Host>, id: RequestId, message: MessageId) {
        core.requests.receive(id).message = Some(message);
        self.messages[message].owner = Owner::Receive(id);
        self.attend(core, message);
    }

    /// Finds out whose a message is, which is in no queue.
    pub(super) fn place(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let Incoming { envelope, order, .. } = self.messages[id];
        if self.handled.covers(envelope) {
            self.handled.coming.insert((envelope.peer, order), id);
            self.messages[id].owner = Owner::Handler;
            return self.attend(core, id);
        }
        let Some(first) = self.posted.first(envelope) else {
            if self.is_closing || envelope.context == Context::REPLIES {
                self.messages[id].owner = Owner::Discard;
                return self.attend(core, id);
            }
            return self.keep(id);
        };
        let receive = core.requests.receive(first);
        if !(self.contest.is_calm() && self.is_fit(receive, id)) {
            return self.keep(id);
        }
        self.posted.remove(first, receive.pattern);
        self.commit(core, first, id);
    }

    fn keep(&mut self, id: MessageId) {
        let message = &mut self.messages[id];
        message.owner = Owner::Nobody;
        let Incoming { envelope, order, .. } = *message;
        self.unexpected.insert(id, order, envelope);
        self.stir(envelope);
    }

    /// The inverse of [`keep`](Self::keep).
    fn take_out(&mut self, id: MessageId) {
        let envelope = self.messages[id].envelope;
        self.unexpected.remove(id, envelope);
        self.stir(envelope);
    }

    /// Does what a message's stage allows, for whoever has it.
    pub(super) fn attend(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let message = &mut self.messages[id];
        let envelope @ Envelope { peer, .. } = message.envelope;
        match (message.owner, message.stage == Stage::Whole) {
            (Owner::Nobody, _) => self.stir(envelope),
            (Owner::Handler, true) => self.promote(envelope),
            (Owner::Handler, false) => self.fetch(core, id),
            (Owner::Discard, true) => {
                self.remove(core, id);
                if let Some(peer) = core.peers.get_mut(peer) {
                    peer.counters.total.late_replies +=
                        u64::from(envelope.context == Context::REPLIES);
                }
            }
            (Owner::Discard, false) => {
                message.bytes = Bytes::Lost(SystemError::out_of_memory("hold a message"));
                self.fetch(core, id);
            }
            // A matched probe has reported it, and its receive is yet to come.
            (Owner::Receive(request), _) if core.requests.has_ended(request) => {}
            (Owner::Receive(request), is_whole) => match &mut core.requests.receive(request).target
            {
                Target::Probe(_) => {
                    let status = message.status();
                    self.complete(&mut core.requests, request, Ok(status));
                }
                _ if is_whole => self.deliver(core, request, id),
                target => {
                    target.buffer().into_iter().for_each(|buffer| message.bind(buffer));
                    self.fetch(core, id);
                }
            },
        }
    }

    fn promote(&mut self, of: Envelope) {
        self.handled.promote(of.peer, |id| self.messages[id].stage == Stage::Whole);
    }

    /// Ends a receive whose message is whole.
    fn deliver(&mut self, core: &mut Core<impl Host>, request: RequestId, id: MessageId) {
        let (message, receive) = (&mut self.messages[id], core.requests.receive(request));
        let status = message.status();
        (receive.message, receive.place) = (None, (message.order, message.number));
        let mut outcome = Ok(status);
        match (&mut message.bytes, &mut receive.target) {
            (Bytes::Lost(error), _) => outcome = Err((*error).into()),
            (Bytes::Own(payload), Target::Buffer(buffer)) => buffer.write(0, payload),
            (Bytes::Own(payload), target) => {
                let kept = Message::new((std::mem::take(payload), status, message.number));
                *target = Target::Message(Some(Box::new(kept)));
            }
            (Bytes::InBuffer, _) => {}
        }
        self.consume(core, id);
        self.complete(&mut core.requests, request, outcome);
    }

    pub(super) fn complete(&mut self, requests: &mut Requests, id: RequestId, outcome: Outcome) {
        self.has_served = true;
        requests.complete(id, outcome);
    }

    /// Forgets a message that the program has got, and tells a sender that waits to hear so.
    fn consume(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let Incoming { envelope, send, traits, .. } = self.messages[id];
        if let Some(send) = send.filter(|_| traits.has(Traits::SYNCHRONOUS)) {
            core.peers.tell(envelope.peer, Kind::MATCHED, send.get());
        }
        self.remove(core, id);
    }

    /// Forgets a message that is in no queue, and gives back the credit that it held.
    fn remove(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        self.forget_send(core, id);
        let Incoming { envelope, held, stage, ref mut bytes, .. } = self.messages[id];
        if let (Stage::Whole, Bytes::Own(payload)) = (stage, bytes) {
            payload.recycle(&mut self.spare);
        }
        *self.messages.vacate(id) = None;
        if self.messages.len() == 0 && self.messages.capacity() > KEPT_MESSAGES {
            (self.messages, self.unexpected) = Default::default();
            // Their ids start anew.
            self.fetches.pulls.clear();
        }
        core.peers.hold(envelope.peer, Cost(-held.0));
        self.give_credit(core, envelope.peer);
    }

    /// Frees the lines of a sender that has left, so that a server does not grow.
    pub(super) fn forget_sender(&mut self, sender: Rank) {
        self.posted.forget(sender);
        self.probes.forget(sender);
    }

    /// Its sender will not speak of this message again.
    pub(super) fn forget_send(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let message = &mut self.messages[id];
        if let Some(send) = message.send.take()
            && let Some(peer) = core.peers.get_mut(message.envelope.peer)
        {
            peer.inbound.announced.remove(&send);
            peer.inbound.blocked.remove(&(message.cost(), message.order));
            peer.inbound.streaming.take_if(|&mut streaming| streaming == id);
            peer.inbound.last_word.take_if(|&mut last| last == id);
        }
    }

    /// Forgets a message whose sender has given it up, or has left. A receive that has matched it
    /// fails, and `true` says that this was one from any source.
    pub(super) fn withdraw(
        &mut self,
        core: &mut Core<impl Host>,
        id: MessageId,
        why: &Error,
    ) -> bool {
        self.end_invitation(core, id);
        let Incoming { envelope, order, owner, .. } = self.messages[id];
        match owner {
            Owner::Nobody => self.take_out(id),
            Owner::Handler => {
                self.handled.coming.remove(&(envelope.peer, order));
                self.promote(envelope);
            }
            Owner::Receive(_) | Owner::Discard => {}
        }
        self.remove(core, id);
        let Owner::Receive(request) = owner else { return false };
        let receive = core.requests.receive(request);
        receive.message = None;
        let is_wildcard = receive.pattern.source.is_none();
        self.complete(&mut core.requests, request, Err(why.clone()));
        is_wildcard
    }

    /// Takes a receive that has not ended out of matching. Its sender must not be writing to it.
    pub(super) fn unmatch(&mut self, core: &mut Core<impl Host>, request: RequestId) {
        let receive = core.requests.receive(request);
        let pattern = receive.pattern;
        if let Some(id) = receive.message.take() {
            let message = &mut self.messages[id];
            debug_assert!(!matches!(message.stage, Stage::Invited { .. }));
            receive.target.buffer().into_iter().for_each(|buffer| message.unbind(buffer));
            if !matches!(message.stage, Stage::Announced { .. }) {
                self.hold(core, id);
            }
            return self.place(core, id);
        }
        if receive.only_looks() {
            return self.probes.remove(request, pattern);
        }
        self.posted.remove(request, pattern);
        self.contest.receive_left(pattern);
        if pattern.context == Context::REPLIES {
            self.place_anew(core, pattern);
        }
    }

    /// Puts back the message of a receive that has ended, but that nobody will collect.
    pub(super) fn restore(&mut self, core: &mut Core<impl Host>, receive: Receive, of: Status) {
        let envelope = Envelope { context: receive.pattern.context, peer: of.source, tag: of.tag };
        let mut message = Incoming::new(envelope, of.len, receive.place, Bytes::InBuffer);
        match (receive.message, receive.target) {
            (Some(id), _) => return self.place(core, id),
            (_, Target::Message(Some(taken))) => message.bytes = Bytes::Own(taken.payload),
            (_, Target::Buffer(mut buffer)) if of.len <= buffer.len() => {
                message.unbind(&mut buffer)
            }
            _ => return,
        }
        let id = self.messages.insert_with(|| message);
        self.hold(core, id);
        self.place(core, id);
    }

    /// Takes the messages that `pattern` accepts out of the unexpected queue, for their new owner.
    fn place_anew(&mut self, core: &mut Core<impl Host>, pattern: Pattern) {
        while let Some(id) = self.unexpected.first(pattern) {
            self.take_out(id);
            self.place(core, id);
        }
    }

    /// Gives `tag` to a handler, or back to the receives.
    pub(super) fn set_handled(&mut self, core: &mut Core<impl Host>, tag: Tag, is_handled: bool) {
        if is_handled {
            self.handled.tags.insert(tag);
            let tagged = Pattern { context: Context::WORLD, source: None, tag: Some(tag) };
            self.place_anew(core, tagged);
        } else {
            let mut moved = self.handled.remove_tag(tag);
            moved.sort_by_key(|&id| self.messages[id].order);
            moved.into_iter().for_each(|id| self.place(core, id));
        }
        core.frames += 1;
    }

    /// The next message for a handler. For one that was lost, the next flush fails.
    pub(super) fn next_due(&mut self, core: &mut Core<impl Host>) -> Option<Message> {
        loop {
            let id = self.handled.due.pop_front()?;
            let message = &mut self.messages[id];
            let (status, number) = (message.status(), message.number);
            let bytes = std::mem::replace(&mut message.bytes, Bytes::InBuffer);
            self.consume(core, id);
            match bytes {
                Bytes::Own(payload) => return Some(Message::new((payload, status, number))),
                Bytes::Lost(error) => _ = core.requests.unreported.get_or_insert(error.into()),
                Bytes::InBuffer => unreachable!("a handler has no buffer"),
            }
        }
    }

    /// From now on, drops what no receive asks for, so that no sender waits for it.
    pub(super) fn start_closing(&mut self, core: &mut Core<impl Host>) {
        self.is_closing = true;
        let is_stuck = |it: &Incoming| it.owner == Owner::Nobody && it.stage != Stage::Whole;
        let stuck = self.messages.iter().filter(|(_, message)| is_stuck(message));
        for id in stuck.map(|(id, _)| id).collect::<Vec<_>>() {
            if self.posted.first(self.messages[id].envelope).is_none() {
                self.take_out(id);
                self.place(core, id);
            }
        }
    }
}
