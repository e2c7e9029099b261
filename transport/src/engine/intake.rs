//! What each arriving frame does. Nothing that a peer says is trusted.

use std::collections::VecDeque;
use std::num::NonZeroU64;

use super::client::Client;
use super::core::Core;
use super::envelope::Envelope;
use super::inbox::{INTERLEAVED, Inbox, NO_LOAN};
use super::incoming::{Bytes, Inbound, Incoming, Owner, Stage};
use super::message::Payload;
use super::outbound::Books;
use super::peer::Standing;
use super::request::{MessageId, Operation, RequestId};
use crate::layout::{AckStatus, Batch, Header, Invite, Kind, ReadyToSend, Terms, Traits, unpack};
use crate::link::{Body, ProtocolError, Sink, Token, Verdict};
use crate::platform::record::LinkState;
use crate::platform::{Host, Memory, Note, Site};
use crate::{Cause, Error, Rank, SystemError};

/// What polls have found, and the rest of the engine has yet to act on.
#[derive(Default)]
pub(super) struct News {
    /// New links and departures for the program's handlers, and whether it has one for each.
    pub(super) up: VecDeque<Rank>,
    pub(super) gone: VecDeque<(Rank, Cause)>,
    pub(super) reports_up: bool,
    pub(super) reports_gone: bool,
    /// A peer has left, so that a receive from any source may have become hopeless.
    pub(super) has_doubts: bool,
    /// A peer whose next message the last poll could not map.
    pub(super) deferred: Option<(Rank, SystemError)>,
}

/// The engine as a transport's sink.
pub(super) struct Intake<'a, H, C> {
    pub(super) core: &'a mut Core<H>,
    pub(super) inbox: &'a mut Inbox,
    pub(super) client: &'a mut C,
    pub(super) news: &'a mut News,
    /// Frames are to stay where they are.
    pub(super) is_only_listening: bool,
}

impl<H: Host, C: Client<H>> Intake<'_, H, C> {
    fn inbound(&mut self, peer: Rank) -> &mut Inbound {
        &mut self.core.peers.meet(peer).inbound
    }

    /// A loan that was announced comes as the only part of its message.
    fn lent(&mut self, from: Envelope, body: &mut dyn Body) -> Result<(), Cause> {
        let Some(id) = self.inbound(from.peer).streaming else {
            return Ok(self.inbox.take_in(self.core, (from, true), body)?);
        };
        let message = &mut self.inbox.messages[id];
        if !message.traits.has(Traits::LENT) || message.len != body.len_bytes() {
            return Err(INTERLEAVED.into());
        }
        message.bytes = Bytes::Own(Payload::Lent(body.lease().ok_or(NO_LOAN)?));
        self.inbox.arrived(self.core, id);
        Ok(())
    }

    fn batch(&mut self, envelope: Envelope, body: &mut dyn Body) -> Result<(), Cause> {
        const UNSOUND: ProtocolError = ProtocolError("a batch that is too long, or cut short");
        let mut bytes = [0; Batch::MAX_BYTES];
        let bytes = bytes.get_mut(..body.len_bytes()).ok_or(UNSOUND)?;
        body.copy_to(bytes);
        let mut rest = &*bytes;
        while !rest.is_empty() {
            let mut message = Batch::split_first(&mut rest).ok_or(UNSOUND)?;
            self.inbox.take_in(self.core, (envelope, false), &mut message)?;
        }
        Ok(())
    }

    fn announce(&mut self, from: Envelope, ready: ReadyToSend) -> Result<(), ProtocolError> {
        let (len, limit) = (self.core.check_length(ready.len)?, self.core.settings.max_requests);
        let ReadyToSend { epoch, traits, .. } = ready;
        // No receive may commit itself to a message that could be given up, or that lies in a loan.
        let is_firm = !traits.has(Traits::TIMED) && !traits.has(Traits::LENT);
        let traits = traits.with(Traits::TIMED, !is_firm);
        let address = usize::try_from(ready.address).ok().filter(|_| is_firm).unwrap_or(0);
        let peer = self.core.peers.meet(from.peer);
        let announced = &mut peer.inbound.announced;
        let is_new = |send: &_| announced.len() <= limit as usize && !announced.contains_key(send);
        let send = NonZeroU64::new(ready.id).filter(is_new);
        let send = send.ok_or(ProtocolError("an announcement too many"))?;
        let place = (self.inbox.next_order(), peer.counters.number_received());
        let id = self.inbox.messages.insert_with(|| Incoming {
            stage: Stage::Announced { address, epoch },
            send: Some(send),
            traits,
            ..Incoming::new(from, len, place, Bytes::none_yet())
        });
        announced.insert(send, id);
        let is_at_limit = is_firm && announced.len() > limit as usize;
        peer.inbound.last_word = (traits.has(Traits::LAST) || is_at_limit).then_some(id);
        // Even a message that fails here has a place by then, which its sender's departure frees.
        let resumed = if traits.has(Traits::FOLLOWS) { self.resume(id) } else { Ok(()) };
        self.inbox.place(self.core, id);
        match (traits.has(Traits::FOLLOWS), address) {
            (true, _) => self.count_stream(from.peer),
            (false, 0) => self.inbox.await_room(self.core, id),
            (false, _) => {}
        }
        resumed.and_then(|()| self.check_backlog(from.peer))
    }

    /// The parts of a message follow.
    fn resume(&mut self, id: MessageId) -> Result<(), ProtocolError> {
        self.inbox.end_invitation(self.core, id);
        let message = &mut self.inbox.messages[id];
        let inbound = &mut self.core.peers.meet(message.envelope.peer).inbound;
        let (Stage::Announced { .. } | Stage::Cleared, None) = (message.stage, inbound.streaming)
        else {
            return Err(INTERLEAVED);
        };
        inbound.credit.spend(message.cost(), message.stage == Stage::Cleared)?;
        inbound.blocked.remove(&(message.cost(), message.order));
        (message.stage, inbound.streaming) = (Stage::Streaming { arrived: 0 }, Some(id));
        Ok(())
    }

    /// One that goes straight to its receive's buffer holds no credit.
    fn count_stream(&mut self, peer: Rank) {
        if let Some(id) = self.inbound(peer).streaming {
            self.inbox.hold(self.core, id);
            self.inbox.give_credit(self.core, peer);
        }
    }

    fn part(&mut self, peer: Rank, body: &mut dyn Body) -> Result<(), ProtocolError> {
        const STRAY: ProtocolError = ProtocolError("a part that belongs to no message");
        let (id, more) = (self.inbound(peer).streaming.ok_or(STRAY)?, body.len_bytes());
        let message = &mut self.inbox.messages[id];
        let Stage::Streaming { arrived } = message.stage else { return Err(STRAY) };
        if more > message.len - arrived || message.traits.has(Traits::LENT) {
            return Err(STRAY);
        }
        match (&message.bytes, self.core.requests.buffer_of(message.receive())) {
            (Bytes::InBuffer, Some(buffer)) => buffer.fill(arrived, body),
            _ => match message.room(arrived..arrived + more, None) {
                [] => {}
                room => body.copy_to(room),
            },
        }
        message.stage = Stage::Streaming { arrived: arrived + more };
        if arrived + more == message.len {
            self.inbox.arrived(self.core, id);
        }
        Ok(())
    }

    /// What a sender says of a message that it has announced. It may not know that this has ended.
    fn of_message(&mut self, peer: Rank, kind: Kind, send: u64) -> Result<(), ProtocolError> {
        let announced = &self.inbound(peer).announced;
        let Some(&id) = NonZeroU64::new(send).and_then(|send| announced.get(&send)) else {
            let is_late = !matches!(kind, Kind::RESUME | Kind::WRITTEN);
            return is_late.then_some(()).ok_or(ProtocolError("the bytes of no message"));
        };
        let Incoming { stage, owner, is_probed, .. } = self.inbox.messages[id];
        match (kind, stage) {
            (Kind::RESUME, _) => {
                self.resume(id)?;
                self.inbox.attend(self.core, id);
                self.count_stream(peer);
            }
            (Kind::WRITTEN, _) if self.inbox.end_invitation(self.core, id) => {
                self.inbox.copied(self.core, id);
            }
            (Kind::BLOCKED, _) => self.inbox.await_room(self.core, id),
            (Kind::WITHDRAW, Stage::Whole) => self.inbox.forget_send(self.core, id),
            (Kind::WITHDRAW, _) => _ = self.cut_short(id, &Error::Cancelled),
            (Kind::CANCEL, Stage::Announced { .. } | Stage::Whole)
                if owner == Owner::Nobody && !is_probed =>
            {
                self.inbox.withdraw(self.core, id, &Error::Cancelled);
                self.core.peers.tell(peer, Kind::CANCELLED, send);
            }
            _ => {}
        }
        self.check_backlog(peer)
    }

    fn cut_short(&mut self, id: MessageId, why: &Error) -> bool {
        let Incoming { envelope, stage, .. } = self.inbox.messages[id];
        if matches!(stage, Stage::Streaming { .. } | Stage::Invited { .. }) {
            self.core.host.note(Note::MessageCutShort(envelope.peer));
        }
        self.inbox.withdraw(self.core, id, why)
    }

    /// A correct peer reads its answers long before there are so many.
    fn check_backlog(&mut self, peer: Rank) -> Result<(), ProtocolError> {
        let limit = (2 * self.core.settings.max_requests as usize).max(1 << 20);
        let is_read = self.core.peers.meet(peer).outbound.control.len() <= limit;
        is_read.then_some(()).ok_or(ProtocolError("requests whose answers it does not read"))
    }

    /// What a receiver says of a send. One that has been withdrawn since is no error.
    fn of_send(&mut self, rank: Rank, kind: Kind, (id, address): (u64, usize)) {
        let Core { host, requests, peers, .. } = &mut *self.core;
        let (id, peer) = (RequestId::from_wire(id), peers.meet(rank));
        if requests.send(id).is_some_and(|send| send.to.peer == rank && send.is_announced) {
            let books = &mut Books { host, requests, counters: &mut peer.counters };
            peer.outbound.hear(books, kind, id, address);
            peers.mark_busy(rank);
            // The reply to a call may be the very next frame.
            self.inbox.post_calls(self.core);
        }
    }

    #[inline(never)]
    fn other_frame(&mut self, peer: Rank, header: Header, body: &mut dyn Body) -> Verdict {
        let envelope = Envelope::of(peer, header);
        match header.kind {
            Kind::LENT => self.lent(envelope, body)?,
            Kind::BATCH => self.batch(envelope, body)?,
            Kind::READY_TO_SEND => self.announce(envelope, ReadyToSend::decode(control(body)?))?,
            Kind::PART => self.part(peer, body)?,
            Kind::RESUME | Kind::WRITTEN | Kind::BLOCKED | Kind::WITHDRAW | Kind::CANCEL => {
                self.of_message(peer, header.kind, value(body)?)?;
            }
            Kind::CLEAR_TO_SEND | Kind::CLAIM | Kind::PULLED | Kind::MATCHED | Kind::CANCELLED => {
                self.of_send(peer, header.kind, (value(body)?, 0));
            }
            Kind::INVITE => {
                let Invite { id, address } = Invite::decode(control(body)?);
                // A write to the last address fails, as it must if the true one is out of range.
                let address = usize::try_from(address).ok().filter(|&address| address != 0);
                self.of_send(peer, header.kind, (id, address.unwrap_or(usize::MAX)));
            }
            Kind::CREDIT => self.core.peers.meet(peer).outbound.credit.add(value(body)?),
            kind => {
                // The next is better left in its link, from where the client copies it once.
                self.inbox.has_served |= kind.has_data();
                return self.client.frame(&mut self.core.peers, (peer, header), body);
            }
        }
        Ok(AckStatus::Delivered)
    }

    /// Forgets the messages of a peer that has left, unless they are whole. Says whether a receive
    /// from any source has failed for that.
    fn drop_unfinished(&mut self, rank: Rank, error: &Error) -> bool {
        let mut announced = Vec::from_iter(self.inbound(rank).announced.values().copied());
        announced.sort_by_key(|&id| self.inbox.messages[id].order);
        announced.retain(|&id| self.inbox.messages[id].stage != Stage::Whole);
        announced.into_iter().fold(false, |has_failed, id| self.cut_short(id, error) | has_failed)
    }

    /// Fails its sends, and has its receives fail unless they still get a message.
    fn end_requests(&mut self, rank: Rank, cause: Cause) {
        // The peer may be in a pull, after which it looks whether the link has ended.
        H::Memory::fence(Site::ClaimFence);
        let Core { host, requests, .. } = &mut *self.core;
        for id in requests.pending(|_| true) {
            match &mut requests.entries[id].operation {
                Operation::Send(send) if send.to.peer == rank => {
                    send.conceal(host);
                    let is_cancelled = send.is_cancelling && cause == Cause::Exited;
                    let gone = Error::PeerGone { rank, cause };
                    requests.complete(id, Err(if is_cancelled { Error::Cancelled } else { gone }));
                }
                Operation::Receive(receive) if receive.pattern.source == Some(rank) => {
                    self.inbox.contest.stir(receive.pattern);
                }
                _ => {}
            }
        }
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

impl<H: Host, C: Client<H>> Sink for Intake<'_, H, C> {
    fn up(&mut self, rank: Rank, terms: Terms) {
        self.news.up.extend((self.news.reports_up && rank != self.core.rank).then_some(rank));
        let peer = self.core.peers.meet(rank);
        peer.standing = Standing::Up;
        peer.show_link(LinkState::Up);
        peer.outbound.open(terms, self.core.settings.max_message_bytes());
    }

    #[inline(always)]
    fn frame(&mut self, peer: Rank, header: Header, body: &mut dyn Body) -> Verdict {
        if header.kind != Kind::WHOLE {
            return self.other_frame(peer, header, body);
        }
        self.inbox.take_in(self.core, (Envelope::of(peer, header), false), body)?;
        Ok(AckStatus::Delivered)
    }

    fn completed(&mut self, rank: Rank, Token(id): Token, status: AckStatus) {
        let (id, requests) = (RequestId::from_wire(id), &mut self.core.requests);
        if requests.send(id).is_some_and(|send| send.has_gone()) {
            let outcome = (status == AckStatus::Delivered).then_some(());
            requests.end_send(id, outcome.ok_or(Error::Rejected { rank }));
        }
    }

    fn deferred(&mut self, peer: Rank, error: SystemError) {
        (self.news.deferred, self.news.has_doubts) = (Some((peer, error)), true);
    }

    fn stranded(&mut self, rank: Rank, cause: Cause) {
        self.core.requests.unreported.get_or_insert(Error::PeerGone { rank, cause });
    }

    fn down(&mut self, rank: Rank, cause: Cause) {
        self.core.host.note(Note::Gone(rank, cause));
        let is_reported = self.drop_unfinished(rank, &Error::PeerGone { rank, cause });
        let peer = self.core.peers.meet(rank);
        peer.outbound = Default::default();
        let is_news = self.news.reports_gone && peer.standing != Standing::Unlinked;
        self.news.gone.extend(is_news.then_some((rank, cause)));
        self.core.peers.depart(rank, cause);
        self.core.peers.crash(|other| other == rank, is_reported);
        self.client.forget(rank, cause);
        self.inbox.forget_sender(rank);
        self.news.has_doubts = true;
        self.end_requests(rank, cause);
    }

    /// The next message is better left in its link than copied, unless a receive is posted for it.
    #[inline(always)]
    fn is_satisfied(&self) -> bool {
        let Inbox { has_served, posted, handled, contest, .. } = &*self.inbox;
        self.is_only_listening
            || *has_served && posted.is_empty() && !handled.is_any()
            || contest.is_stirred()
    }
}
