//! What each arriving frame does. Nothing that a peer says is trusted.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;

use slotmap::KeyData;

use super::calls::Calls;
use super::core::Core;
use super::credit::Cost;
use super::envelope::Envelope;
use super::inbox::Inbox;
use super::incoming::{Announcement, Assembly, Bytes, Inbound, Incoming, Stage};
use super::message::{Message, Payload, Status};
use super::outbound::{Control, Outbound};
use super::peer::Standing;
use super::request::{Entry, MessageId, Operation, RequestId, Target};
use super::rma::Windows;
use super::single_copy::Shown;
use crate::layout::{AckStatus, Batch, Header, Kind, Reading, ReadyToSend, Show, Terms, unpack};
use crate::link::{Body, ProtocolError, Sink, Token, Verdict};
use crate::platform::record::LinkState;
use crate::platform::{Host, Instant, Note};
use crate::{Cause, Error, Rank, SystemError};

/// What polls have found, and the rest of the engine has yet to act on.
#[derive(Default)]
pub(super) struct News {
    pub(super) polls: u64,
    /// New links for the program's handler, if it has one.
    pub(super) up: Option<VecDeque<Rank>>,
    /// Departures for the program's handler, if it has one.
    pub(super) gone: Option<VecDeque<(Rank, Cause)>>,
    /// A peer has left, so that a receive from any source may have become hopeless.
    pub(super) has_doubts: bool,
    /// A non-blocking collective call can go on.
    pub(super) has_collectives: bool,
    /// A peer whose next message the last poll could not map.
    pub(super) deferred: Option<(Rank, SystemError)>,
    /// Peers that the cap may be holding up.
    pub(super) held_up: BTreeMap<Rank, Option<Standstill>>,
}

/// Since when no message of a peer has come or been received.
#[derive(Clone, Copy)]
pub(super) struct Standstill {
    pub(super) since: Instant,
    /// The messages that had come by then, and the cost of those that were held.
    pub(super) traffic: (u64, i64),
    pub(super) is_overdue: bool,
}

/// The engine as a transport's sink.
pub(super) struct Intake<'a, H> {
    pub(super) core: &'a mut Core<H>,
    pub(super) inbox: &'a mut Inbox,
    pub(super) calls: &'a mut Calls,
    pub(super) windows: &'a mut Windows,
    pub(super) news: &'a mut News,
    /// Frames are to stay where they are.
    pub(super) is_only_listening: bool,
}

impl<H: Host> Intake<'_, H> {
    #[inline]
    fn inbound(&mut self, peer: Rank) -> &mut Inbound {
        &mut self.core.peers.meet(peer).inbound
    }

    fn outbound(&mut self, peer: Rank) -> &mut Outbound {
        &mut self.core.peers.meet(peer).outbound
    }

    #[inline]
    fn check_length(&self, len: u64) -> Result<usize, ProtocolError> {
        let is_allowed = len <= Terms::from(&self.core.settings).max_message_bytes;
        is_allowed.then_some(len as usize).ok_or(ProtocolError("a message beyond max_message_size"))
    }

    /// Charges for a message that begins. If it is the one that was offered, gives that.
    #[inline]
    fn admit(
        &mut self,
        envelope: Envelope,
        cost: Cost,
    ) -> Result<Option<MessageId>, ProtocolError> {
        let inbound = &mut self.core.peers.meet(envelope.peer).inbound;
        if inbound.arriving.is_some() {
            return Err(ProtocolError("a message in the middle of another"));
        }
        let Some(id) = inbound.offer else {
            return inbound.credit.spend(cost, false).map(|()| None);
        };
        let offered = &self.inbox.messages[id];
        let is_same = (offered.envelope, Cost::of(offered.len)) == (envelope, cost);
        let is_cleared = matches!(offered.stage, Stage::Announced { is_cleared: true, .. });
        inbound.credit.spend(cost, is_same && is_cleared)?;
        inbound.offer = None;
        if is_same {
            self.inbox.reserve(self.core, id);
        } else {
            // What has just been spent must not come back as credit.
            self.core.peers.hold(envelope.peer, cost);
            self.inbox.withdraw(self.core, id, Error::Cancelled);
            self.core.peers.hold(envelope.peer, Cost(-cost.0));
        }
        Ok(is_same.then_some(id))
    }

    #[inline]
    fn whole(
        &mut self,
        envelope: Envelope,
        is_lent: bool,
        body: &mut dyn Body,
    ) -> Result<(), Cause> {
        let (peer, len) = (envelope.peer, self.check_length(body.len_bytes() as u64)?);
        let cost = if is_lent { Cost::LENT } else { Cost::of(len) };
        let resumed = self.inbound(peer).arriving.filter(|_| is_lent);
        let known = match resumed.filter(|&id| self.inbox.messages[id].len == 0) {
            Some(id) => {
                self.fall_back(id);
                self.inbound(peer).arriving.take()
            }
            None => self.admit(envelope, cost)?,
        };
        let status = Status { source: peer, tag: envelope.tag, len };
        let payload = |body: &mut dyn Body| match is_lent {
            true => body.lease().map(|lease| Ok(Payload::Lent(lease))),
            false => Some(Payload::copy_of(body)),
        };
        const NO_LOAN: ProtocolError = ProtocolError("a lent message that is in no loan");

        // A message whose receive is posted needs no place in the inbox.
        if known.is_none()
            && !self.inbox.is_handled(envelope)
            && let Some(id) = self.inbox.posted.first(envelope)
            && let receive = self.core.requests.receive(id)
            && !matches!(receive.target, Target::Probe(_))
            && receive.buffer().is_none_or(|buffer| len <= buffer.len())
        {
            let payload = match receive.buffer() {
                Some(buffer) => {
                    body.copy_to(&mut buffer[..len]);
                    Ok(None)
                }
                None => payload(body).ok_or(NO_LOAN)?.map(Some),
            };
            self.inbox.posted.remove(id, receive.pattern);
            let sender = self.core.peers.meet(peer);
            receive.order.0 = self.inbox.next_order();
            receive.order.1 = sender.counters.received(&self.core.host, peer, envelope.tag, len);
            sender.inbound.last_matched = receive.order.0;
            let outcome = payload.map_err(Error::from).map(|payload| {
                if let Some(payload) = payload {
                    let message = Message::new(status, receive.order.1, payload);
                    receive.target = Target::Message(Some(message));
                }
                status
            });
            self.inbox.complete(self.core, id, outcome);
            self.inbox.give_credit(self.core, peer);
            return Ok(());
        }
        // Even a message that fails here has a place by then, which its sender's departure frees.
        let id = known.unwrap_or_else(|| self.add(envelope, len, cost));
        let bytes = payload(body);
        if bytes.is_none() {
            self.begun(id, known.is_none());
        }
        self.inbox.messages[id].len = len;
        self.arrived(id, bytes.ok_or(NO_LOAN)?.into(), known.is_none());
        Ok(())
    }

    /// Makes a place for a message, which must then have [begun](Self::begun) or [arrived](Self::arrived).
    fn add(&mut self, envelope: Envelope, len: usize, cost: Cost) -> MessageId {
        let order = self.inbox.next_order();
        self.inbox.add(self.core, (envelope, len, order), (Stage::Whole(Bytes::InBuffer), cost))
    }

    /// Matches a message that `is_new`, or else tells its holder that it has moved on.
    fn proceed(&mut self, id: MessageId, is_new: bool) {
        if is_new { self.inbox.place(self.core, id) } else { self.inbox.attend(self.core, id) }
    }

    fn begun(&mut self, id: MessageId, is_new: bool) {
        let message = &mut self.inbox.messages[id];
        (message.stage, message.is_stalled) = (Stage::Arriving(Assembly::new()), false);
        self.core.peers.meet(message.envelope.peer).inbound.arriving = Some(id);
        self.proceed(id, is_new);
    }

    fn arrived(&mut self, id: MessageId, bytes: Bytes<Payload>, is_new: bool) {
        let message = &mut self.inbox.messages[id];
        let peer = self.core.peers.meet(message.envelope.peer);
        let Envelope { peer: from, tag, .. } = message.envelope;
        message.number = peer.counters.received(&self.core.host, from, tag, message.len);
        peer.inbound.arriving = None;
        (message.stage, message.is_stalled) = (Stage::Whole(bytes), false);
        self.proceed(id, is_new);
    }

    fn batch(&mut self, envelope: Envelope, body: &mut dyn Body) -> Result<(), Cause> {
        const UNSOUND: ProtocolError = ProtocolError("a batch that is too long, or cut short");
        let mut bytes = [0; Batch::MAX_BYTES];
        let bytes = bytes.get_mut(..body.len_bytes()).ok_or(UNSOUND)?;
        body.copy_to(bytes);
        let mut rest = &*bytes;
        while !rest.is_empty() {
            self.whole(envelope, false, &mut Batch::split_first(&mut rest).ok_or(UNSOUND)?)?;
        }
        Ok(())
    }

    fn begin(&mut self, envelope: Envelope, len: u64) -> Result<(), ProtocolError> {
        let len = self.check_length(len)?;
        let known = self.admit(envelope, Cost::of(len))?;
        let id = known.unwrap_or_else(|| self.add(envelope, len, Cost::of(len)));
        self.begun(id, known.is_none());
        Ok(())
    }

    fn resume(&mut self, peer: Rank, send: u64) -> Result<(), ProtocolError> {
        let inbound = &mut self.core.peers.meet(peer).inbound;
        let id = inbound.announced.get(&send).copied().filter(|_| inbound.arriving.is_none());
        let Some((id, &Incoming { stage: Stage::Announced { is_cleared: true, .. }, held, .. })) =
            id.map(|id| (id, &self.inbox.messages[id]))
        else {
            return Err(ProtocolError("a message that was not clear to send"));
        };
        inbound.announced.remove(&send);
        inbound.credit.spend(held, true)?;
        self.begun(id, false);
        Ok(())
    }

    /// The split message that is arriving from `peer`, if `is_apt`.
    fn arriving(
        &mut self,
        peer: Rank,
        is_apt: impl FnOnce(&Assembly) -> bool,
    ) -> Option<(MessageId, &mut Assembly)> {
        let id = self.inbound(peer).arriving?;
        self.inbox.messages[id].assembly().filter(|assembly| is_apt(assembly)).map(|a| (id, a))
    }

    fn part(&mut self, peer: Rank, body: &mut dyn Body) -> Result<(), ProtocolError> {
        const STRAY: ProtocolError = ProtocolError("a part that belongs to no message");
        let (id, more) = (self.inbound(peer).arriving.ok_or(STRAY)?, body.len_bytes());
        self.fall_back(id);
        let message = &mut self.inbox.messages[id];
        message.is_stalled = false;
        let (len, claim) = (message.len, message.claim);
        let assembly = message.assembly().filter(|a| more <= len - a.arrived).ok_or(STRAY)?;
        let buffer = self.core.requests.buffer_of(claim.receive());
        assembly.room((more, len), buffer).into_iter().for_each(|room| body.copy_to(room));
        assembly.arrived += more;
        if assembly.arrived == len {
            self.assembled(id);
        }
        Ok(())
    }

    fn assembled(&mut self, id: MessageId) {
        let assembly = self.inbox.messages[id].assembly().expect("it was arriving");
        let bytes = match std::mem::replace(&mut assembly.bytes, Bytes::InBuffer) {
            Bytes::InBuffer => Bytes::InBuffer,
            Bytes::Own(bytes) => Bytes::Own(Payload::Large(bytes)),
            Bytes::Lost(error) => Bytes::Lost(error),
        };
        self.arrived(id, bytes, false);
    }

    fn show(&mut self, peer: Rank, show: Option<Show>) -> Result<(), ProtocolError> {
        let poll = self.news.polls;
        let arriving = self.arriving(peer, |a| a.arrived == 0 && a.shown.is_none()).zip(show);
        let ((_, assembly), show) = arriving.ok_or(ProtocolError("an address of no message"))?;
        assembly.shown = Some(Shown::New { show, poll });
        self.core.peers.mark_busy(peer);
        Ok(())
    }

    fn finish(&mut self, peer: Rank) -> Result<(), ProtocolError> {
        let arriving = self.arriving(peer, |assembly| assembly.shown == Some(Shown::Read));
        let (id, _) =
            arriving.ok_or(ProtocolError("the end of a message that has not been read"))?;
        self.core.peers.meet(peer).counters.single_copies_received += 1;
        self.core.host.note(Note::SingleCopy(peer));
        self.end_invitation(id);
        self.assembled(id);
        Ok(())
    }

    /// The sender has sent a further frame, or is gone, and so will write no more.
    fn end_invitation(&mut self, id: MessageId) {
        let message = &mut self.inbox.messages[id];
        if let Some(invitation) = message.assembly().and_then(|assembly| assembly.invitation.take())
            && let Some(buffer) = self.core.requests.buffer_of(message.claim.receive())
        {
            self.core.host.conceal(invitation.address, &mut buffer[invitation.start..message.len]);
        }
    }

    /// The sender has given up any single copy.
    fn fall_back(&mut self, id: MessageId) {
        self.end_invitation(id);
        let message = &mut self.inbox.messages[id];
        if message.assembly().is_some_and(Assembly::give_up_reading) {
            self.core.peers.tell(message.envelope.peer, Kind::READ, Reading::Declined as u64);
        }
    }

    /// Forgets the message that `peer` has begun. Says whether there was one.
    fn cut_short(&mut self, peer: Rank, why: Error) -> bool {
        let Some(id) = self.inbound(peer).arriving.take() else { return false };
        self.core.host.note(Note::MessageCutShort(peer));
        self.fall_back(id);
        self.inbox.withdraw(self.core, id, why);
        true
    }

    fn withdraw_offer(&mut self, peer: Rank) {
        if let Some(id) = self.inbound(peer).offer.take() {
            self.inbox.withdraw(self.core, id, Error::Cancelled);
        }
    }

    fn announce(&mut self, to: Envelope, len: u64, by: Announcement) -> Result<(), ProtocolError> {
        let (peer, len) = (to.peer, self.check_length(len)?);
        self.withdraw_offer(peer);
        if let Announcement::ReadyToSend { id, .. } = by {
            let limit = self.core.settings.max_requests as usize;
            let announced = &self.inbound(peer).announced;
            if announced.len() >= limit || announced.contains_key(&id) {
                return Err(ProtocolError("an announcement too many"));
            }
        }
        let (order, stage) = (self.inbox.next_order(), Stage::Announced { by, is_cleared: false });
        let message = self.inbox.add(self.core, (to, len, order), (stage, Cost::default()));
        let inbound = self.inbound(peer);
        inbound.uncleared.insert((Cost::of(len), order), message);
        inbound.awaited += u32::from(by.is_awaited());
        match by {
            Announcement::Offer { .. } => inbound.offer = Some(message),
            Announcement::ReadyToSend { id, .. } => _ = inbound.announced.insert(id, message),
        }
        self.inbox.place(self.core, message);
        self.inbox.give_credit(self.core, peer);
        if self.inbound(peer).awaited > 0 {
            self.news.held_up.entry(peer).or_default();
        }
        self.check_backlog(peer)
    }

    /// The sender wants to hear when the message that it has begun is received.
    fn synchronize(&mut self, peer: Rank, send: u64) -> Result<(), ProtocolError> {
        let id =
            self.inbound(peer).arriving.ok_or(ProtocolError("a synchronous send of nothing"))?;
        self.inbox.messages[id].synchronous = NonZeroU64::new(send);
        self.check_backlog(peer)
    }

    /// A correct peer reads its answers long before there are so many.
    fn check_backlog(&mut self, peer: Rank) -> Result<(), ProtocolError> {
        let limit = (2 * self.core.settings.max_requests as usize).max(1 << 20);
        let is_read = self.outbound(peer).control_len() <= limit;
        is_read.then_some(()).ok_or(ProtocolError("requests whose answers it does not read"))
    }

    /// The send to `peer` that it names. One that has been withdrawn since is no error.
    fn send_named(&mut self, peer: Rank, id: u64) -> Option<RequestId> {
        let id = RequestId::from(KeyData::from_ffi(id));
        self.core.requests.send(id).filter(|send| send.to.peer == peer).map(|_| id)
    }

    fn clear_to_send(&mut self, peer: Rank, id: RequestId) {
        let send = self.core.requests.send(id).expect("it was named");
        self.core.peers.meet(peer).outbound.clear_to_send(id, send);
        self.core.peers.mark_busy(peer);
    }

    /// Ends a send that has gone, and that waited for the peer's word.
    fn confirm(&mut self, peer: Rank, id: u64, outcome: Result<(), Error>) {
        if let Some(id) = self.send_named(peer, id)
            && let Some(send) = self.core.requests.send(id).filter(|send| send.has_gone())
        {
            let status = send.status(self.core.rank);
            self.core.requests.complete(id, outcome.map(|()| status));
        }
    }

    #[cold]
    fn serve(&mut self, peer: Rank, header: Header, body: &mut dyn Body) -> Result<(), Cause> {
        if self.outbound(peer).has_control(Kind::ANSWER) {
            return Err(ProtocolError("a request before its last was answered").into());
        }
        let answer = self.windows.serve(header, body)?;
        if !answer.is_empty() {
            self.core.peers.tell_with(peer, Header::of(Kind::ANSWER), Control::Bytes(answer, 0));
        }
        Ok(())
    }

    #[inline(never)]
    fn other_frame(&mut self, peer: Rank, header: Header, body: &mut dyn Body) -> Verdict {
        let envelope = Envelope::of(peer, header);
        match header.kind {
            Kind::BEGIN => self.begin(envelope, value(body)?)?,
            Kind::BATCH => self.batch(envelope, body)?,
            Kind::PART => self.part(peer, body)?,
            Kind::ABORT if self.cut_short(peer, Error::Cancelled) => {}
            Kind::ABORT => self.withdraw_offer(peer),
            Kind::CREDIT => self.outbound(peer).add_credit(value(body)?),
            Kind::OFFER => {
                let number = self.inbound(peer).offers_seen.wrapping_add(1);
                self.inbound(peer).offers_seen = number;
                self.announce(envelope, value(body)?, Announcement::Offer { number })?;
            }
            Kind::CLEAR => self.outbound(peer).offer_cleared(value(body)?),
            Kind::READY_TO_SEND => {
                let ReadyToSend { id, len, is_awaited } = ReadyToSend::decode(control(body)?);
                self.announce(envelope, len, Announcement::ReadyToSend { id, is_awaited })?;
            }
            Kind::CLEAR_TO_SEND => {
                let named = self.send_named(peer, value(body)?);
                named.into_iter().for_each(|id| self.clear_to_send(peer, id));
            }
            Kind::RESUME => self.resume(peer, value(body)?)?,
            Kind::WITHDRAW => {
                let id = self.inbound(peer).announced.remove(&value(body)?);
                let id = id.ok_or(ProtocolError("the withdrawal of no message"))?;
                self.inbox.withdraw(self.core, id, Error::Cancelled);
            }
            Kind::SYNCHRONOUS => self.synchronize(peer, value(body)?)?,
            Kind::MATCHED => self.confirm(peer, value(body)?, Ok(())),
            Kind::SHOW => self.show(peer, Show::decode(control(body)?))?,
            Kind::INVITE => self.outbound(peer).heard.invited(value(body)?)?,
            Kind::READ => self.outbound(peer).heard.read(Reading::decode(value(body)?))?,
            Kind::FINISH => self.finish(peer)?,
            Kind::SIGNAL => self.calls.hear_signal(envelope, value(body)?)?,
            Kind::PIECE | Kind::PIECE_PART | Kind::NOTICE => {
                if peer.0 >= self.core.peers.size && !self.calls.relatives.contains(&peer) {
                    return Err(ProtocolError("a collective call with no communicator").into());
                }
                // The next piece is better left in its link, from where its call copies it once.
                self.inbox.has_served |= header.kind == Kind::PIECE;
                self.calls.hear(envelope, header.kind, body)?;
            }
            Kind::REQUEST => self.serve(peer, header, body)?,
            Kind::ANSWER => self.windows.hear(peer, body)?,
            _ => return Ok(AckStatus::UnknownType),
        }
        Ok(AckStatus::Delivered)
    }
}

/// The body of a frame that is not a message's bytes.
fn control<const LEN: usize>(body: &mut dyn Body) -> Result<[u8; LEN], ProtocolError> {
    if body.len_bytes() != LEN {
        return Err(ProtocolError("a control frame of the wrong length"));
    }
    let mut bytes = [0; LEN];
    body.copy_to(&mut bytes);
    Ok(bytes)
}

fn value<W: TryFrom<u64>>(body: &mut dyn Body) -> Result<W, ProtocolError> {
    unpack(control(body)?).ok_or(ProtocolError("a value that is too wide for this process"))
}

impl<H: Host> Sink for Intake<'_, H> {
    fn up(&mut self, rank: Rank, terms: Terms) {
        if let Some(up) = self.news.up.as_mut().filter(|_| rank != self.core.rank) {
            up.push_back(rank);
        }
        let peer = self.core.peers.meet(rank);
        peer.standing = Standing::Up;
        peer.show_link(LinkState::Up);
        peer.outbound.open(terms, Terms::from(&self.core.settings).max_message_bytes);
    }

    fn frame(&mut self, peer: Rank, header: Header, body: &mut dyn Body) -> Verdict {
        let (Kind::WHOLE | Kind::LENT) = header.kind else {
            return self.other_frame(peer, header, body);
        };
        self.whole(Envelope::of(peer, header), header.kind == Kind::LENT, body)?;
        Ok(AckStatus::Delivered)
    }

    fn completed(&mut self, rank: Rank, Token(id): Token, status: AckStatus) {
        let outcome = (status == AckStatus::Delivered).then_some(());
        self.confirm(rank, id, outcome.ok_or(Error::Rejected { rank }));
    }

    fn deferred(&mut self, peer: Rank, error: SystemError) {
        (self.news.deferred, self.news.has_doubts) = (Some((peer, error)), true);
    }

    fn stranded(&mut self, rank: Rank, cause: Cause) {
        self.core.requests.unreported.get_or_insert(Error::PeerGone { rank, cause });
    }

    fn down(&mut self, rank: Rank, cause: Cause) {
        let error = Error::PeerGone { rank, cause };
        self.core.host.note(Note::Gone(rank, cause));
        self.cut_short(rank, error.clone());
        let inbound = self.inbound(rank);
        let mut announced: Vec<_> = inbound.announced.drain().map(|(_, id)| id).collect();
        announced.extend(inbound.offer.take());
        announced.sort_by_key(|&id| self.inbox.messages[id].order);
        announced.into_iter().for_each(|id| self.inbox.withdraw(self.core, id, error.clone()));

        let peer = self.core.peers.meet(rank);
        std::mem::take(&mut peer.outbound).end_transfer(&self.core.host);
        if let Some(gone) = self.news.gone.as_mut().filter(|_| peer.standing != Standing::Unlinked)
        {
            gone.push_back((rank, cause));
        }
        self.core.peers.depart(rank, cause);
        self.calls.forget(rank, cause);
        self.news.has_doubts = true;
        for id in self.core.requests.pending(|entry: &Entry| match &entry.operation {
            Operation::Send(send) => send.to.peer == rank,
            Operation::Receive(receive) => receive.pattern.source == Some(rank),
            Operation::Condition(_) => false,
        }) {
            if let Operation::Receive(_) = self.core.requests.entries[id].operation {
                self.inbox.unmatch(self.core, id);
            }
            self.core.requests.complete(id, Err(error.clone()));
        }
    }

    /// The next message is better left in its link than copied, unless a receive is posted for it.
    #[inline]
    fn is_satisfied(&self) -> bool {
        self.is_only_listening || self.inbox.has_served && self.inbox.posted.is_empty()
    }
}
