//! What waits to go to one peer, and how a message becomes frames.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::Envelope;
use super::callbacks::Completion;
use super::credit::{Cost, Purse};
use super::single_copy::{Heard, Showing, Step};
use crate::layout::{Header, Kind, pack};
use crate::platform::{Host, Note};
use crate::route::{Route, Routes, Sent, Token};
use crate::{Error, Loan, Rank, SystemError};

/// A message's bytes.
#[derive(Clone, Copy)]
pub(crate) enum Cargo<'a> {
    Bytes(&'a [u8]),
    Loan(&'a Arc<Loan>),
}

impl Cargo<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Loan(loan) => loan,
        }
    }

    pub(super) fn len(self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Loan(loan) => loan.len_bytes(),
        }
    }
}

/// How far a message has got.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    pub(super) envelope: Envelope,
    /// Asks for an acknowledgement of the last frame.
    pub(super) token: Option<Token>,
    /// `None` until the first frame has gone.
    sent_bytes: Option<usize>,
    /// `None` unless it may go by single copy, or has.
    pub(super) showing: Option<Showing>,
}

impl Transfer {
    pub(super) fn new(envelope: Envelope, token: Option<Token>) -> Self {
        Self { envelope, token, sent_bytes: None, showing: None }
    }

    pub(super) fn with(self, showing: Option<Showing>) -> Self {
        Self { showing, ..self }
    }
}

/// Who has a queued message's bytes.
pub(super) enum Keeper {
    /// A call that is waiting for the message to go, and moves it on itself.
    Caller(Token),
    Queue(Vec<u8>),
    Loan(Arc<Loan>),
}

/// The way to a peer that is up.
pub(super) struct Lane<'a, H: Host> {
    pub(super) host: &'a H,
    pub(super) routes: &'a mut Routes<H>,
    pub(super) route: Route,
    pub(super) peer: Rank,
    /// Counts the frames that go.
    pub(super) activity: &'a mut u64,
    /// Why a frame did not go, if that was not for want of room.
    pub(super) failure: Option<SystemError>,
    /// The endpoint will sleep unless something happens now.
    pub(super) is_dozing: bool,
}

impl<H: Host> Lane<'_, H> {
    /// `None`, here and below, means that there was no room.
    #[inline]
    pub(super) fn send(
        &mut self,
        header: Header,
        body: &[u8],
        token: Option<Token>,
    ) -> Option<Sent> {
        let sent = self.routes.transport(self.route).send(self.peer, header, body, token);
        self.count(sent)
    }

    /// Sends the bytes after the first `sent`, in at least one frame.
    #[cold]
    fn send_parts(&mut self, header: Header, bytes: &[u8], sent: &mut usize) -> Option<()> {
        loop {
            let end = bytes.len().min(*sent + self.routes.max_body_bytes(self.route));
            let _ = self.send(header, &bytes[*sent..end], None)?;
            *sent = end;
            if end == bytes.len() {
                return Some(());
            }
        }
    }

    fn lend(&mut self, header: Header, loan: &Arc<Loan>) -> Option<Sent> {
        let sent = self.routes.bare()?.lend(self.peer, header, loan);
        self.count(sent)
    }

    #[inline]
    fn count(&mut self, sent: Sent) -> Option<Sent> {
        if let Sent::Failed(error) = sent {
            self.failure = Some(error);
        }
        *self.activity += u64::from(sent.has_gone());
        sent.has_gone().then_some(sent)
    }
}

/// The body of a frame that needs no credit.
enum Control {
    Value(u64),
    /// The first so many have gone.
    Bytes(Vec<u8>, usize),
}

/// The sending half of a peer.
#[derive(Default)]
pub(super) struct Outbox {
    pub(super) purse: Purse,
    pub(super) heard: Heard,
    /// The lower of the two ends' `max_message_size`.
    pub(super) max_message_bytes: u64,
    /// Frames that need no credit. They go first, even between the parts of a message.
    control: VecDeque<(Header, Control)>,
    pub(super) queue: VecDeque<(Transfer, Keeper)>,
    /// Of the sends that are queued, or not yet acknowledged.
    pub(super) completions: BTreeMap<Token, Completion>,
    /// Sends that were started, and whose completions have not run.
    pub(super) started: u32,
}

impl Outbox {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.control.is_empty() && self.queue.is_empty()
    }

    pub(super) fn has_control(&self, kind: Kind) -> bool {
        self.control.iter().any(|(header, _)| header.kind == kind)
    }

    /// Queues a control frame. Credit adds up and an answer replaces an answer, so that a peer which does
    /// not read cannot make the queue grow.
    pub(super) fn tell(&mut self, header: Header, value: u64) {
        let same_kind = self.control.iter_mut().find(|(queued, _)| queued.kind == header.kind);
        match (header.kind, same_kind) {
            (Kind::CREDIT, Some((_, Control::Value(credit)))) => {
                *credit = credit.saturating_add(value);
            }
            (Kind::CLEAR | Kind::INVITE | Kind::READ, Some((_, Control::Value(answer)))) => {
                *answer = value
            }
            _ => self.control.push_back((header, Control::Value(value))),
        }
    }

    pub(super) fn tell_bytes(&mut self, header: Header, bytes: Vec<u8>) {
        self.control.push_back((header, Control::Bytes(bytes, 0)));
    }

    #[inline]
    pub(super) fn send_control<H: Host>(&mut self, lane: &mut Lane<'_, H>) -> Option<()> {
        while let Some((header, control)) = self.control.front_mut() {
            match control {
                Control::Value(value) => _ = lane.send(*header, &pack(*value), None)?,
                Control::Bytes(bytes, sent) => lane.send_parts(*header, bytes, sent)?,
            }
            self.control.pop_front();
        }
        Some(())
    }

    #[inline]
    pub(super) fn check_length(&self, len: usize) -> Result<(), Error> {
        let (len, limit) = (len as u64, self.max_message_bytes);
        if len > limit {
            return Err(Error::TooLong { len, limit, setting: "max_message_size" });
        }
        Ok(())
    }

    /// Sends as much of a message as there is room for. Once that is all of it, gives the outcome
    /// of its last frame.
    #[inline]
    pub(super) fn advance<H: Host>(
        &mut self,
        lane: &mut Lane<'_, H>,
        transfer: &mut Transfer,
        cargo: Cargo<'_>,
    ) -> Option<Sent> {
        self.send_control(lane)?;
        let Transfer { envelope, token, sent_bytes, showing } = transfer;
        if let Cargo::Loan(loan) = cargo
            && lane.routes.can_lend(lane.route, loan)
        {
            return self
                .begin(lane, *envelope, None, |lane| lane.lend(envelope.header(Kind::LENT), loan));
        }
        let bytes = cargo.bytes();
        let (len, max_body) = (bytes.len(), lane.routes.max_body_bytes(lane.route));
        if sent_bytes.is_none() {
            showing.take_if(|_| !self.heard.is_settled());
        }
        if len <= max_body && showing.is_none() && sent_bytes.is_none() {
            return self.begin(lane, *envelope, Some(len), |lane| {
                lane.send(envelope.header(Kind::WHOLE), bytes, *token)
            });
        }
        if sent_bytes.is_none() {
            let _ = self.begin(lane, *envelope, Some(len), |lane| {
                lane.send(envelope.header(Kind::BEGIN), &pack(len as u64), None)
            })?;
        }
        let sent_bytes = sent_bytes.get_or_insert(0);
        match showing.as_mut().map(|showing| showing.advance(lane, &mut self.heard, bytes)) {
            Some(Step::Waiting) => return None,
            Some(Step::Finished) => return Some(Sent::Done),
            Some(Step::GivenUp) | None => *showing = None,
        }
        loop {
            let part = &bytes[*sent_bytes..len.min(*sent_bytes + max_body)];
            let is_last = *sent_bytes + part.len() == len;
            let sent = lane.send(Header::of(Kind::PART), part, token.filter(|_| is_last))?;
            *sent_bytes += part.len();
            if is_last {
                return Some(sent);
            }
        }
    }

    /// Sends a message's first frame if the receiver has room for `copied_len`, or else an offer.
    #[inline]
    fn begin<H: Host>(
        &mut self,
        lane: &mut Lane<'_, H>,
        envelope: Envelope,
        copied_len: Option<usize>,
        first_frame: impl FnOnce(&mut Lane<'_, H>) -> Option<Sent>,
    ) -> Option<Sent> {
        let len = copied_len.unwrap_or(0) as u64;
        let cost = Cost::of(len);
        if self.purse.allows(envelope, cost) {
            return first_frame(lane).inspect(|_| self.purse.spend(cost));
        }
        if !self.purse.has_offered(envelope, cost) {
            let _ = lane.send(envelope.header(Kind::OFFER), &pack(len), None)?;
            lane.host.note(Note::OutOfCredit(lane.peer));
            self.purse.offered(envelope, cost);
        }
        None
    }

    /// Gives up `transfer`, which is on no queue, if the lane has failed.
    pub(super) fn check_lane<H: Host>(
        &mut self,
        lane: &mut Lane<'_, H>,
        transfer: &Transfer,
    ) -> Result<(), Error> {
        let Some(error) = lane.failure else { return Ok(()) };
        if transfer.sent_bytes.is_some() || self.purse.withdraw() {
            self.tell(Header::of(Kind::ABORT), 0);
            self.send_control(lane);
        }
        Err(error.into())
    }

    /// Takes a caller's message off the queue. The receiver is told to forget what it has of it.
    pub(super) fn abandon(&mut self, caller: Token) {
        let is_ours = |(_, keeper): &(_, _)| matches!(keeper, Keeper::Caller(c) if *c == caller);
        let Some(place) = self.queue.iter().position(is_ours) else { return };
        let has_begun = self.queue.remove(place).is_some_and(|(t, _)| t.sent_bytes.is_some());
        if place == 0 && (has_begun || self.purse.withdraw()) {
            self.tell(Header::of(Kind::ABORT), 0);
        }
    }
}
