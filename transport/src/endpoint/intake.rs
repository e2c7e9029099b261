//! How frames become messages, and where each message goes: to its tag's handler, to the receive
//! that is waiting, or among the unmatched.

use std::collections::BTreeSet;

use super::callbacks::Callbacks;
use super::credit::Cost;
use super::message::{AlignedBytes, Payload};
use super::peers::{Peers, Standing};
use super::posted::{Found, Posted, Target};
use super::single_copy::Shown;
use super::windows::Windows;
use super::{Context, Envelope, Message, Pattern, Status, Unmatched};
use crate::layout::{AckStatus, Header, Kind, Reading, Show, Terms, unpack};
use crate::link::{Body, ProtocolError, Sink, Token, Verdict};
use crate::platform::{Host, Note};
use crate::{Cause, Error, Rank, SystemError};

/// A correct peer is at most two steps ahead in each barrier that it is in.
const MAX_SIGNALS: usize = 4096;

/// All of an endpoint that arriving frames act on.
pub(super) struct Desk {
    pub(super) peers: Peers,
    pub(super) unmatched: Unmatched,
    pub(super) callbacks: Callbacks,
    pub(super) windows: Windows,
    /// Peers that have made an offer, which may since have ended.
    pub(super) offerers: BTreeSet<Rank>,
    /// Peers that showed a message, in the last poll, that no receive was waiting for.
    pub(super) unclaimed: Vec<Rank>,
    /// A peer whose next message the last poll could not map.
    pub(super) deferred: Option<(Rank, SystemError)>,
    pub(super) max_message_bytes: u64,
    /// The endpoint is being finalized. It drops what arrives, so that no sender waits for it.
    pub(super) is_closing: bool,
}

impl Desk {
    /// Gives leave for the offers that `is_wanted` picks.
    pub(super) fn ask_for(&mut self, is_wanted: impl Fn(Envelope) -> bool) {
        self.offerers.retain(|&rank| {
            self.peers.consider_offer(rank, &is_wanted);
            self.peers.get(rank).is_some_and(|peer| peer.ledger.is_stuck())
        });
    }

    /// Removes the oldest unmatched message that `pattern` matches.
    pub(super) fn take(&mut self, pattern: Pattern) -> Option<Message> {
        let message = self.unmatched.take(pattern)?;
        self.peers.release(message.source(), Cost::of_message(&message));
        Some(message)
    }
}

/// A split message that has begun to arrive.
pub(super) struct Assembly {
    pub(super) envelope: Envelope,
    pub(super) len: usize,
    pub(super) arrived: usize,
    /// `None` while its parts go straight into the buffer of the receive that is waiting.
    pub(super) bytes: Option<AlignedBytes>,
    /// `None` while it comes in parts.
    pub(super) shown: Option<Shown>,
}

impl Assembly {
    /// Forgets what has arrived.
    pub(super) fn restart(&mut self) {
        self.arrived = 0;
        self.bytes = self.bytes.take().map(|_| AlignedBytes::default());
    }
}

/// The endpoint as a transport's sink.
pub(super) struct Intake<'a, 'b, H> {
    pub(super) host: &'a H,
    pub(super) desk: &'a mut Desk,
    pub(super) posted: &'a mut Posted<'b>,
}

impl<H: Host> Intake<'_, '_, H> {
    /// Checks the start of a message, and charges for it.
    #[inline]
    fn admit(&mut self, envelope: Envelope, len: u64, cost: Cost) -> Result<usize, ProtocolError> {
        let len = self.check_length(len)?;
        let peer = self.desk.peers.meet(envelope.peer);
        if peer.assembly.is_some() {
            return Err(ProtocolError("a message in the middle of another"));
        }
        peer.ledger.hold(envelope, cost).map(|()| len)
    }

    #[inline]
    fn check_length(&self, len: u64) -> Result<usize, ProtocolError> {
        let is_allowed = len <= self.desk.max_message_bytes;
        is_allowed.then_some(len as usize).ok_or(ProtocolError("a message beyond max_message_size"))
    }

    /// The waiting receive's buffer, if the message is to go there.
    #[inline]
    fn buffer_for(&mut self, envelope: Envelope, len: usize) -> Option<&mut [u8]> {
        let is_wanted = self.posted.wants(envelope) && !self.desk.callbacks.handles(envelope);
        self.posted.buffer(len).filter(|_| is_wanted)
    }

    #[inline]
    fn whole(
        &mut self,
        envelope: Envelope,
        is_lent: bool,
        body: &mut dyn Body,
    ) -> Result<(), Cause> {
        let len = body.len_bytes() as u64;
        let cost = if is_lent { Cost::LENT } else { Cost::of(len) };
        let len = self.admit(envelope, len, cost)?;
        if let Some(buffer) = self.buffer_for(envelope, len) {
            body.copy_to(buffer);
            self.copied(envelope, len, cost);
        } else if is_lent {
            let lease = body.lease().ok_or(ProtocolError("a lent message that is in no loan"))?;
            self.file(envelope, len, Payload::Lent(lease));
        } else {
            self.file(envelope, len, Payload::copy_of(body)?);
        }
        Ok(())
    }

    fn begin(&mut self, envelope: Envelope, len: u64) -> Result<(), ProtocolError> {
        let len = self.admit(envelope, len, Cost::of(len))?;
        let is_bound = self.posted.may_bind && self.buffer_for(envelope, len).is_some();
        self.posted.bound = self.posted.bound.or(is_bound.then_some(envelope.peer));
        let bytes = (!is_bound).then(AlignedBytes::default);
        let assembly = Assembly { envelope, len, arrived: 0, bytes, shown: None };
        self.desk.peers.meet(envelope.peer).assembly = Some(assembly);
        Ok(())
    }

    fn show(&mut self, source: Rank, show: Option<Show>) -> Result<(), ProtocolError> {
        let assembly = self.desk.peers.meet(source).assembly.as_mut();
        let assembly = assembly.filter(|a| a.arrived == 0 && a.shown.is_none());
        let (assembly, show) =
            assembly.zip(show).ok_or(ProtocolError("an address of no message"))?;
        assembly.shown = Some(Shown::New(show));
        if self.posted.bound != Some(source) {
            self.desk.unclaimed.push(source);
        }
        Ok(())
    }

    fn finish(&mut self, source: Rank) -> Result<(), ProtocolError> {
        let is_bound = self.posted.bound == Some(source);
        let peer = self.desk.peers.meet(source);
        let assembly = peer.assembly.take_if(|assembly| {
            assembly.shown == Some(Shown::Read) && (is_bound || assembly.bytes.is_some())
        });
        let assembly =
            assembly.ok_or(ProtocolError("the end of a message that has not been read"))?;
        peer.counters.single_copies_received += 1;
        self.host.note(Note::SingleCopy(source));
        self.close_window(source);
        self.complete(assembly);
        Ok(())
    }

    fn close_window(&mut self, source: Rank) {
        if self.posted.bound == Some(source) {
            self.posted.close_window(self.host);
        }
    }

    /// The sender has given up any single copy.
    fn fall_back(&mut self, source: Rank) {
        self.close_window(source);
        self.desk.decline(source, Reading::Declined);
    }

    fn part(&mut self, source: Rank, body: &mut dyn Body) -> Result<(), Cause> {
        self.fall_back(source);
        let place = &mut self.desk.peers.meet(source).assembly;
        let assembly = place.as_mut().filter(|a| body.len_bytes() <= a.len - a.arrived);
        let assembly = assembly.ok_or(ProtocolError("a part that belongs to no message"))?;
        let (start, end) = (assembly.arrived, assembly.arrived + body.len_bytes());
        let into = match &mut assembly.bytes {
            Some(bytes) => bytes.grow(end - start, assembly.len)?,
            // The buffer is gone only if a spill has failed, which ends the link.
            None => match self.posted.bound.filter(|&bound| bound == source) {
                Some(_) => &mut self.posted.buffer(end).expect("it holds the message")[start..],
                None => return Err(SystemError::out_of_memory("hold a message").into()),
            },
        };
        body.copy_to(into);
        assembly.arrived = end;
        if let Some(assembly) = place.take_if(|assembly| assembly.arrived == assembly.len) {
            self.complete(assembly);
        }
        Ok(())
    }

    fn complete(&mut self, Assembly { envelope, len, bytes, .. }: Assembly) {
        match bytes {
            Some(bytes) => self.file(envelope, len, Payload::Large(bytes)),
            None => self.copied(envelope, len, Cost::of(len as u64)),
        }
    }

    /// Forgets the message that `source` has begun or offered.
    fn cut_short(&mut self, source: Rank) {
        self.fall_back(source);
        let peer = self.desk.peers.meet(source);
        peer.ledger.withdrawn();
        if let Some(assembly) = peer.assembly.take() {
            self.host.note(Note::MessageCutShort(source));
            self.desk.peers.release(source, Cost::of(assembly.len as u64));
        }
        if self.posted.bound.take_if(|&mut bound| bound == source).is_some() {
            self.posted.found = Some(Found::Unmatched);
        }
    }

    fn offer(&mut self, envelope: Envelope, len: u64) -> Result<(), ProtocolError> {
        self.check_length(len)?;
        let Desk { peers, callbacks, offerers, is_closing, .. } = &mut *self.desk;
        peers.meet(envelope.peer).ledger.offered(envelope, Cost::of(len));
        let is_wanted = *is_closing || callbacks.handles(envelope) || self.posted.wants(envelope);
        peers.consider_offer(envelope.peer, |_| is_wanted);
        offerers.insert(envelope.peer);
        self.posted.has_doubts = true;
        Ok(())
    }

    fn signal(&mut self, source: Rank, context: Context, value: u64) -> Result<(), ProtocolError> {
        let signals = &mut self.desk.peers.meet(source).signals;
        if signals.len() == MAX_SIGNALS {
            return Err(ProtocolError("more steps of barriers than it can be ahead"));
        }
        signals.push_back((context, value));
        Ok(())
    }

    #[cold]
    fn serve(&mut self, source: Rank, header: Header, body: &mut dyn Body) -> Result<(), Cause> {
        if self.desk.peers.meet(source).outbox.has_control(Kind::ANSWER) {
            return Err(ProtocolError("a request before its last was answered").into());
        }
        let answer = self.desk.windows.serve(header, body)?;
        if !answer.is_empty() {
            self.desk.peers.tell_bytes(source, Header::of(Kind::ANSWER), answer);
        }
        Ok(())
    }

    /// The whole message is in the waiting receive's buffer.
    #[inline]
    fn copied(&mut self, Envelope { peer: source, tag, .. }: Envelope, len: usize, cost: Cost) {
        self.desk.peers.meet(source).counters.received(self.host, source, len);
        self.desk.peers.release(source, cost);
        self.posted.bound = None;
        self.posted.found = Some(Found::Copied(Status { source, tag, len }));
    }

    /// The whole message is in `payload`.
    #[inline]
    fn file(&mut self, envelope: Envelope, len: usize, payload: Payload) {
        let Envelope { context, peer: source, tag } = envelope;
        let message = Message { source, tag, payload };
        let Desk { peers, unmatched, callbacks, is_closing, .. } = &mut *self.desk;
        peers.meet(source).counters.received(self.host, source, len);
        let is_wanted = self.posted.wants(envelope);
        if callbacks.handles(envelope) {
            callbacks.deliver(message);
        } else if *is_closing {
            peers.release(source, Cost::of_message(&message));
        } else if is_wanted && matches!(self.posted.target, Target::Message) {
            peers.release(source, Cost::of_message(&message));
            self.posted.found = Some(Found::Message(message));
        } else {
            unmatched.push(context, message);
            if is_wanted {
                self.posted.found = Some(Found::Unmatched);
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

impl<H: Host> Sink for Intake<'_, '_, H> {
    fn up(&mut self, rank: Rank, terms: Terms) {
        let peer = self.desk.peers.meet(rank);
        peer.standing = Standing::Up;
        peer.outbox.purse.add(terms.credit_bytes);
        peer.outbox.max_message_bytes = terms.max_message_bytes.min(self.desk.max_message_bytes);
    }

    fn frame(&mut self, peer: Rank, header: Header, body: &mut dyn Body) -> Verdict {
        let envelope = Envelope::of(peer, header);
        match header.kind {
            Kind::WHOLE | Kind::LENT => self.whole(envelope, header.kind == Kind::LENT, body)?,
            Kind::BEGIN => self.begin(envelope, value(body)?)?,
            Kind::PART => self.part(peer, body)?,
            Kind::ABORT => self.cut_short(peer),
            Kind::OFFER => self.offer(envelope, value(body)?)?,
            Kind::CLEAR => self.desk.peers.meet(peer).outbox.purse.cleared(value(body)?),
            Kind::CREDIT => self.desk.peers.meet(peer).outbox.purse.add(value(body)?),
            Kind::SHOW => self.show(peer, Show::decode(control(body)?))?,
            Kind::INVITE => self.desk.peers.meet(peer).outbox.heard.invited(value(body)?)?,
            Kind::READ => {
                self.desk.peers.meet(peer).outbox.heard.read(Reading::decode(value(body)?))?;
            }
            Kind::FINISH => self.finish(peer)?,
            Kind::SIGNAL => self.signal(peer, envelope.context, value(body)?)?,
            Kind::REQUEST => self.serve(peer, header, body)?,
            Kind::ANSWER => self.desk.windows.hear(peer, body)?,
            _ => return Ok(AckStatus::UnknownType),
        }
        Ok(AckStatus::Delivered)
    }

    fn deferred(&mut self, peer: Rank, error: SystemError) {
        self.desk.deferred = Some((peer, error));
    }

    fn completed(&mut self, rank: Rank, token: Token, status: AckStatus) {
        if let Some(completion) = self.desk.peers.meet(rank).outbox.completions.remove(&token) {
            let outcome = (status == AckStatus::Delivered).then_some(());
            self.desk.callbacks.complete(rank, completion, outcome.ok_or(Error::Rejected { rank }));
        }
    }

    fn stranded(&mut self, rank: Rank, cause: Cause) {
        self.desk.peers.stranded.get_or_insert((rank, cause));
    }

    fn down(&mut self, rank: Rank, cause: Cause) {
        self.cut_short(rank);
        self.host.note(Note::Gone(rank, cause));
        let Desk { peers, callbacks, offerers, .. } = &mut *self.desk;
        let peer = peers.meet(rank);
        for completion in std::mem::take(&mut peer.outbox).completions.into_values() {
            callbacks.complete(rank, completion, Err(Error::PeerGone { rank, cause }));
        }
        if peer.standing != Standing::Unlinked {
            callbacks.report_gone(rank, cause);
        }
        peers.depart(rank, cause);
        offerers.remove(&rank);
        self.posted.has_doubts = true;
    }

    #[inline]
    fn is_satisfied(&self) -> bool {
        self.posted.found.is_some()
    }
}
