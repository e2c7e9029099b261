//! The sending half of a peer's state machine: its queue, its credit, and messages into frames.
//!
//! Messages are matched in the order of the queue. One that fits a frame, and has credit, is that
//! frame. Any other starts with a *ready-to-send*. If it has credit, and is too short for a
//! [pull](super::fetch), its parts follow at once. Otherwise it leaves the queue, so that later
//! messages pass it, and waits for the receiver to fetch it.

use std::collections::VecDeque;

use super::counters::Tally;
use super::credit::{Cost, SendCredit};
use super::envelope::{Context, Pattern};
use super::lane::{Lane, Stop};
use super::request::{
    Mode, Operation, Receive, RequestId, Send, SendKind, SendStage, Source, Target,
};
use super::requests::Requests;
use crate::layout::{Header, Invite, Kind, ReadyToSend, Terms, Traits, pack};
use crate::platform::{Host, Note};
use crate::route::{Sent, Token};
use crate::{Error, SystemError, Tag};

/// The body of a frame that needs no credit.
pub(super) enum Control {
    Value(u64),
    /// The first so many have gone.
    Bytes(Source, usize),
}

/// What a send acts on besides its own peer.
pub(super) struct Books<'a, H> {
    pub(super) host: &'a H,
    pub(super) requests: &'a mut Requests,
    pub(super) counters: &'a mut Tally,
}

#[derive(Default)]
pub(super) struct Outbound {
    pub(super) credit: SendCredit,
    /// The lower of the two ends' `max_message_size`.
    max_message_bytes: u64,
    /// How many more messages may be announced. After one beyond those, the queue waits.
    announceable: i64,
    /// Frames that need no credit. They go first, even between the parts of a message.
    pub(super) control: VecDeque<(Header, Control)>,
    queue: VecDeque<RequestId>,
    /// An announced message that the queue may not pass.
    ahead: Option<RequestId>,
    /// Announced messages that are to go, in parts or as a write. Some may have ended.
    asked: VecDeque<RequestId>,
    /// The message whose parts are going, and how many of its bytes have.
    stream: Option<(RequestId, usize)>,
    /// How many sends have been started, and have not gone.
    pub(super) unsent: u64,
    /// Is odd while the receiver is pulling, and grows with each pull.
    pub(super) pulls: u64,
    /// Why a one-sided request could not go.
    pub(super) request_failure: Option<SystemError>,
    /// Sends that were started with a callback which has not run.
    pub(super) callbacks: u32,
}

impl Outbound {
    pub(super) fn open(&mut self, theirs: Terms, max_message_bytes: u64) {
        self.credit = SendCredit::new(theirs.credit_bytes);
        self.max_message_bytes = theirs.max_message_bytes.min(max_message_bytes);
        self.announceable = theirs.max_announced.into();
    }

    /// Whether a message may go at once, given that the peer is not busy.
    pub(super) fn allows(&self, len: usize, cost: Cost) -> bool {
        self.credit.covers(cost) && len as u64 <= self.max_message_bytes
    }

    /// What the peer's terms rule out, which is known only once it is up.
    pub(super) fn check(&self, len: usize) -> Result<(), Error> {
        let (len, limit) = (len as u64, self.max_message_bytes);
        if len > limit {
            return Err(Error::TooLong { len, limit, setting: "max_message_size" });
        }
        Ok(())
    }

    /// Whether nothing can move until a frame or a send comes, and a new send need not queue.
    pub(super) fn is_idle(&self) -> bool {
        self.control.is_empty() && self.asked.is_empty() && !self.has_queued()
    }

    pub(super) fn has_queued(&self) -> bool {
        self.stream.is_some() || self.is_held() || !self.queue.is_empty()
    }

    /// Whether the queue waits for an announced message to end.
    fn is_held(&self) -> bool {
        self.ahead.is_some() || self.announceable < 0
    }

    /// Whether a message, or the word that one has been received, would be lost with this process.
    pub(super) fn has_unsent(&self) -> bool {
        let words = [Kind::MATCHED, Kind::PULLED, Kind::NOTICE, Kind::RING];
        self.unsent > 0 || words.into_iter().any(|kind| self.has_control(kind))
    }

    pub(super) fn has_control(&self, kind: Kind) -> bool {
        self.control.iter().any(|(header, _)| header.kind == kind)
    }

    /// Queues a control frame. Credit adds up, so that a peer which does not read cannot make the
    /// queue grow by that.
    pub(super) fn tell(&mut self, header: Header, control: Control) {
        match (self.control.back_mut(), &control) {
            (Some((last, Control::Value(old))), &Control::Value(new))
                if (last.kind, header.kind) == (Kind::CREDIT, Kind::CREDIT) =>
            {
                *old = old.saturating_add(new);
            }
            _ => self.control.push_back((header, control)),
        }
    }

    pub(super) fn tell_of(&mut self, kind: Kind, id: RequestId) {
        self.tell(Header::of(kind), Control::Value(id.on_wire()));
    }

    pub(super) fn enqueue(&mut self, id: RequestId, send: &mut Send) {
        (send.stage, self.unsent) = (SendStage::Queued, self.unsent + 1);
        self.queue.push_back(id);
    }

    /// Has an announced message go in parts.
    fn clear(&mut self, id: RequestId, send: &mut Send) {
        match send.stage {
            SendStage::Announced | SendStage::Claimed => self.asked.push_back(id),
            SendStage::Invited { .. } | SendStage::Released => {}
            _ => return,
        }
        send.stage = SendStage::Cleared;
        self.pulls += self.pulls % 2;
    }

    /// Has one go in parts although nobody has asked for it. Its address has been recalled.
    pub(super) fn release(&mut self, id: RequestId, send: &mut Send) {
        send.stage = SendStage::Released;
        self.asked.push_back(id);
    }

    /// Asks the receiver to forget a message, unless it has been matched.
    pub(super) fn ask_to_cancel(&mut self, id: RequestId, send: &mut Send) {
        let is_at_rest = matches!(send.stage, SendStage::Announced | SendStage::Gone);
        if !std::mem::replace(&mut send.is_cancelling, true) && is_at_rest {
            self.tell_of(Kind::CANCEL, id);
        }
    }

    /// Acts on what the receiver says of a send that it knows. An invitation comes with an `address`.
    pub(super) fn hear(
        &mut self,
        books: &mut Books<'_, impl Host>,
        kind: Kind,
        id: RequestId,
        address: usize,
    ) {
        let send = books.requests.send(id).expect("it has not ended");
        self.pulls += u64::from(kind == Kind::PULLED) * (self.pulls % 2);
        match (kind, &mut send.stage) {
            (Kind::CLEAR_TO_SEND, _) => self.clear(id, send),
            (Kind::CLAIM, SendStage::Announced) if send.shown.is_some() => {
                (send.stage, self.pulls) = (SendStage::Claimed, self.pulls | 1);
            }
            (Kind::INVITE, SendStage::Claimed) => {
                send.stage = SendStage::Invited { address, is_pulled: false };
                self.asked.push_back(id);
            }
            (Kind::PULLED, SendStage::Invited { is_pulled, .. }) => *is_pulled = true,
            (Kind::PULLED, SendStage::Claimed) => self.copied(books, id),
            (Kind::MATCHED, SendStage::Gone) => {
                self.forget(books.host, id, send);
                books.requests.end_send(id, Ok(()));
            }
            (Kind::CANCELLED, SendStage::Announced | SendStage::Gone) if send.is_cancelling => {
                self.forget(books.host, id, send);
                books.requests.end_send(id, Err(Error::Cancelled));
            }
            _ => {}
        }
    }

    /// Takes a send back, and has the receiver forget it, unless all of it has gone.
    pub(super) fn withdraw(&mut self, host: &impl Host, id: RequestId, send: &mut Send) {
        if send.is_announced {
            self.tell_of(Kind::WITHDRAW, id);
        }
        self.forget(host, id, send);
    }

    /// The same without a word.
    fn forget(&mut self, host: &impl Host, id: RequestId, send: &mut Send) {
        if send.stage == SendStage::Queued {
            let place = self.queue.back().filter(|&&last| last == id).map(|_| self.queue.len() - 1);
            let place = place.or_else(|| self.queue.iter().position(|&other| other == id));
            place.map(|place| self.queue.remove(place));
        }
        self.let_pass(host, id, send);
        self.announceable += i64::from(std::mem::take(&mut send.is_announced));
    }

    /// A send needs its bytes no more.
    fn let_pass(&mut self, host: &impl Host, id: RequestId, send: &mut Send) {
        send.conceal(host);
        if let Source::Gapped(packer) = &mut send.source {
            // The request may stay long after its last frame.
            packer.stage = Default::default();
        }
        self.stream.take_if(|stream| stream.0 == id);
        self.ahead.take_if(|&mut ahead| ahead == id);
        self.unsent -= u64::from(!send.has_gone());
        send.stage = SendStage::Gone;
    }

    fn send_control<H: Host>(&mut self, lane: &mut Lane<'_, H>) -> Result<(), Stop> {
        while let Some((header, control)) = self.control.front_mut() {
            let sent = match control {
                Control::Value(value) => lane.send(*header, &pack(*value)[..], None),
                Control::Bytes(bytes, sent) => lane.send_parts(*header, (bytes, sent), None),
            };
            // The other frames belong to no call that could fail, and so are tried again.
            match sent {
                Err(Stop::Failed(error)) if header.kind == Kind::REQUEST => {
                    self.request_failure = Some(error);
                }
                other => _ = other?,
            }
            self.control.pop_front();
        }
        Ok(())
    }

    /// Sends as much as there is room and credit for.
    pub(super) fn pump<H: Host>(&mut self, lane: &mut Lane<'_, H>, books: &mut Books<'_, H>) {
        while self.send_control(lane).is_ok() {
            let is_asked = |&id: &RequestId| {
                let stage = books.requests.send(id).map(|send| send.stage);
                use SendStage::{Cleared, Invited, Released};
                matches!(stage, Some(Cleared | Released | Invited { .. }))
            };
            let stale = self.asked.iter().position(is_asked).unwrap_or(self.asked.len());
            self.asked.drain(..stale);
            let queued = self.queue.front().filter(|_| !self.is_held());
            let next = self.stream.as_ref().map(|stream| &stream.0).or(self.asked.front());
            let Some(&id) = next.or(queued) else { return };
            let send = books.requests.send(id).expect("a send is withdrawn before it ends");
            let error = match self.check(send.source.len()) {
                Ok(()) => match self.advance(lane, books, id) {
                    Ok(()) => continue,
                    Err(Stop::Blocked) => return,
                    Err(Stop::Failed(error)) => error.into(),
                },
                Err(error) => error,
            };
            self.withdraw(lane.host, id, books.requests.send(id).expect("it has not moved"));
            books.requests.complete(id, Err(error));
        }
    }

    /// Moves a send on by one stage.
    fn advance<H: Host>(
        &mut self,
        lane: &mut Lane<'_, H>,
        books: &mut Books<'_, H>,
        id: RequestId,
    ) -> Result<(), Stop> {
        let send = books.requests.send(id).expect("it has not ended");
        let (to, len) = (send.to, send.source.len());
        let token = (send.kind == SendKind::Acknowledged).then(|| Token(id.on_wire()));
        let loan = match &send.source {
            Source::Loan(loan) if lane.routes.can_lend((lane.route, lane.peer), loan) => Some(loan),
            _ => None,
        };
        let is_lent = loan.is_some();
        let cost = if is_lent { Cost::LENT } else { Cost::of(len) };
        let sent = match (send.stage, &mut self.stream) {
            (SendStage::Queued, _) => {
                books.counters.sending(lane.host, to, len);
                let is_try = send.kind == SendKind::Try;
                let has_credit = self.credit.covers(cost) || is_try && self.credit.is_fresh();
                let is_whole = is_lent || len <= lane.max_whole_bytes(send.may_show());
                let sent =
                    match (has_credit && is_whole && send.kind != SendKind::Synchronous, loan) {
                        (true, Some(loan)) => lane.lend(to.header(Kind::LENT), loan)?,
                        (true, None) => {
                            lane.send(to.header(Kind::WHOLE), send.source.bytes(0..len), token)?
                        }
                        (false, _) if is_try => return Err(Stop::Blocked),
                        (false, _) => {
                            self.announce(lane, (id, send), is_lent)?;
                            send.number = books.counters.number_sent();
                            return Ok(());
                        }
                    };
                self.queue.pop_front();
                self.credit.spend(cost);
                send.number = books.counters.number_sent();
                sent
            }
            (SendStage::Invited { address, is_pulled }, _) => {
                let share = send.source.bytes(Invite::split(len)..len);
                if address != 0 && !lane.write(address, share) {
                    lane.host.note(Note::SingleCopyFailed(to.peer));
                    self.clear(id, send);
                    return Ok(());
                }
                // If there is no room to say so, the next try does not write again.
                send.stage = SendStage::Invited { address: 0, is_pulled };
                let _ = lane.send(Header::of(Kind::WRITTEN), &pack(id.on_wire())[..], None)?;
                send.stage = SendStage::Claimed;
                is_pulled.then(|| self.copied(books, id));
                return Ok(());
            }
            (SendStage::Released, _) if !self.credit.covers(cost) => {
                send.stage = SendStage::Announced;
                self.tell_of(Kind::BLOCKED, id);
                return Ok(());
            }
            (_, None) => {
                lane.provide(if is_lent { 0 } else { len })?;
                let _ = lane.send(Header::of(Kind::RESUME), &pack(id.on_wire())[..], None)?;
                self.credit.spend(cost);
                send.conceal(lane.host);
                (send.stage, self.stream) = (SendStage::Streaming, Some((id, 0)));
                return Ok(());
            }
            (_, Some((_, sent_bytes))) => match loan {
                Some(loan) => lane.lend(to.header(Kind::LENT), loan)?,
                None => {
                    let bytes = (&mut send.source, sent_bytes);
                    lane.send_parts(Header::of(Kind::PART), bytes, token)?
                }
            },
        };
        self.gone(books, id, sent);
        Ok(())
    }

    /// Sends the ready-to-send of the message at the front.
    fn announce<H: Host>(
        &mut self,
        lane: &mut Lane<'_, H>,
        (id, send): (RequestId, &mut Send),
        is_lent: bool,
    ) -> Result<(), Stop> {
        let len = send.source.len();
        let cost = if is_lent { Cost::LENT } else { Cost::of(len) };
        if send.shown.is_none() && send.may_show() && self.announceable > 0 {
            send.shown = lane.show(send.source.bytes(0..len));
        }
        let (address, epoch) = send.shown.map_or((0, 0), |shown| (shown.address, shown.epoch));
        let follows = address == 0 && self.credit.covers(cost);
        lane.provide(if follows && !is_lent { len } else { 0 })?;
        let is_last = send.mode == Mode::Blocking;
        let is_waiting = matches!(send.mode, Mode::Blocking | Mode::Shared);
        let traits = Traits::NONE
            .with(Traits::FOLLOWS, follows)
            .with(Traits::SYNCHRONOUS, send.kind == SendKind::Synchronous)
            .with(Traits::TIMED, send.is_timed || is_lent)
            .with(Traits::LENT, is_lent)
            .with(Traits::WAITING, address != 0 && is_waiting && lane.can_write())
            .with(Traits::LAST, is_last && !send.is_timed);
        let (len, address) = (len as u64, address as u64);
        let ready = ReadyToSend { id: id.on_wire(), len, address, epoch, traits };
        let _ = lane.send(send.to.header(Kind::READY_TO_SEND), &ready.encode()[..], None)?;
        self.queue.pop_front();
        (send.is_announced, self.announceable) = (true, self.announceable - 1);
        if follows {
            self.credit.spend(cost);
            (send.stage, self.stream) = (SendStage::Streaming, Some((id, 0)));
        } else {
            (send.stage, self.ahead) = (SendStage::Announced, is_last.then_some(id));
            let is_stuck = self.is_held() && address == 0;
            lane.host.note(if is_stuck { Note::OutOfCredit } else { Note::Announced }(lane.peer));
        }
        Ok(())
    }

    fn copied(&mut self, books: &mut Books<'_, impl Host>, id: RequestId) {
        books.counters.total.single_copies_sent += 1;
        self.gone(books, id, Sent::Done);
    }

    /// The receiver can have all of a message.
    fn gone(&mut self, books: &mut Books<'_, impl Host>, id: RequestId, sent: Sent) {
        let Books { host, requests, counters } = books;
        let send = requests.send(id).expect("it has not ended");
        counters.sent(send.source.len());
        self.let_pass(*host, id, send);
        if send.kind == SendKind::Synchronous {
            // The receiver ignores the wish to cancel a message that is on its way.
            if send.is_cancelling {
                self.tell_of(Kind::CANCEL, id);
            }
            return;
        }
        self.forget(*host, id, send);
        if send.kind == SendKind::Call {
            let (source, tag) = (Some(send.to.peer), Some(Tag(send.number)));
            let pattern = Pattern { context: Context::REPLIES, source, tag };
            let reply = Receive::new(pattern, None, Target::Message(None), true);
            requests.entries[id].operation = Operation::Receive(reply);
            requests.calls.push(id);
        } else if sent == Sent::Done {
            requests.end_send(id, Ok(()));
        }
    }
}
