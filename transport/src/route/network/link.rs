//! One peer on another machine: the numbers of its frames, their acknowledgement, and its end.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::wire::{Frame, Head, Parting, ticket};
use crate::layout::{AckStatus, Farewell, Header, Terms};
use crate::link::{ProtocolError, Sent, Sink, Token};
use crate::platform::Instant;
use crate::platform::fabric::{Connection, Ending, Fabric, Secret};
use crate::{Cause, Rank};

/// How many frames may be unacknowledged. It bounds those that a receiver keeps out of order.
pub const WINDOW: u32 = 256;
/// How long an acknowledgement waits for a frame to travel with, unless its rank goes to sleep.
const ACK_DELAY: Duration = Duration::from_millis(1);
/// How long the control connection has to say why a channel has failed.
const FAILURE_GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The peer has not yet proved itself.
    Calling,
    /// It has, and the channel to it is open. Nothing has come through its own channel.
    Greeted(Terms),
    Up,
    /// This end has said farewell, and stays until its frames have arrived. The sink hears no more.
    Leaving,
}

pub(super) struct Link {
    own: Rank,
    peer: Rank,
    pub(super) stage: Stage,
    /// Two if both ends have dialled at once. Keeping both spares them a tie-break.
    pub(super) connections: Vec<Connection>,
    /// Whether one of them was, or is, the peer's call.
    pub(super) was_called: bool,
    /// It is on the list of links that each poll attends to.
    pub(super) is_busy: bool,
    our_ticket: u64,
    their_ticket: u64,
    /// A packet has come through the peer's channel, perhaps ahead of its greeting.
    is_heard: bool,

    sent: u32,
    acknowledged: u32,
    /// The numbers of the frames whose completion the sink awaits.
    tokens: VecDeque<(u32, Token)>,

    received: u32,
    /// The value of `received` that the peer was last told.
    reported: u32,
    pub(super) ack_due: Instant,
    /// Frames that have overtaken another, by number.
    early: BTreeMap<u32, (Frame, Vec<u8>)>,

    parting: Option<Parting>,
    /// How the last of the connections has ended.
    ending: Option<Ending>,
    /// When to give up, since the channel has failed.
    pub(super) give_up_at: Instant,
    /// Why this end can go on no further.
    failure: Option<Cause>,
}

impl Link {
    pub(super) fn new(own: Rank, peer: Rank, secret: &Secret) -> Self {
        Self {
            own,
            peer,
            stage: Stage::Calling,
            connections: Vec::new(),
            was_called: false,
            is_busy: false,
            our_ticket: ticket(secret, own),
            their_ticket: ticket(secret, peer),
            is_heard: false,
            sent: 0,
            acknowledged: 0,
            tokens: VecDeque::new(),
            received: 0,
            reported: 0,
            ack_due: Instant::NEVER,
            early: BTreeMap::new(),
            parting: None,
            ending: None,
            give_up_at: Instant::NEVER,
            failure: None,
        }
    }

    /// Opens the channel. An empty acknowledgement goes first, so that the link comes up only once
    /// the peer's channel is known to work.
    pub(super) fn greeted(&mut self, fabric: &mut impl Fabric, terms: Terms, address: &[u8]) {
        fabric.open(self.peer, address);
        (self.stage, self.ack_due) = (Stage::Greeted(terms), Instant::default());
    }

    /// Brings the link up, if it is ready.
    pub(super) fn come_up(&mut self, sink: &mut dyn Sink) -> bool {
        let (Stage::Greeted(terms), true) = (self.stage, self.is_heard) else { return false };
        self.stage = Stage::Up;
        sink.up(self.peer, terms);
        true
    }

    pub(super) fn is_drained(&self) -> bool {
        self.acknowledged == self.sent
    }

    pub(super) fn send(
        &mut self,
        fabric: &mut impl Fabric,
        (header, body): (Header, &[u8]),
        token: Option<Token>,
    ) -> Sent {
        let frame = Frame { number: self.sent, is_awaited: token.is_some(), header };
        let has_room = self.sent.wrapping_sub(self.acknowledged) < WINDOW;
        let is_open = self.stage == Stage::Up && self.parting.is_none() && self.failure.is_none();
        if !(is_open && has_room && self.post(fabric, Some(frame), body)) {
            return Sent::Blocked;
        }
        self.tokens.extend(token.map(|token| (self.sent, token)));
        self.sent = self.sent.wrapping_add(1);
        if token.is_some() { Sent::Pending } else { Sent::Done }
    }

    /// Posts a packet, which acknowledges all that has been received.
    pub(super) fn post(
        &mut self,
        fabric: &mut impl Fabric,
        frame: Option<Frame>,
        body: &[u8],
    ) -> bool {
        let head = Head { ticket: self.our_ticket, from: self.own, received: self.received, frame };
        let has_gone = fabric.post(self.peer, &head.encode(), body);
        if has_gone {
            (self.reported, self.ack_due) = (self.received, Instant::NEVER);
        }
        has_gone
    }

    /// Whether `head` is the peer's. Anybody can send a packet in its name.
    pub(super) fn admits(&self, head: &Head) -> bool {
        head.ticket == self.their_ticket && self.failure.is_none()
    }

    /// Takes a packet that the link [admits](Self::admits).
    pub(super) fn take(&mut self, now: Instant, head: Head, body: &[u8], sink: &mut dyn Sink) {
        self.is_heard = true;
        self.come_up(sink);
        let outcome = self.acknowledge(head.received, sink).and_then(|()| match head.frame {
            Some(frame) if self.stage != Stage::Leaving => self.order(now, frame, body, sink),
            _ => Ok(()),
        });
        outcome.unwrap_or_else(|cause| self.fail(cause));
    }

    fn acknowledge(&mut self, count: u32, sink: &mut dyn Sink) -> Result<(), Cause> {
        let (before, more) = (self.acknowledged, count.wrapping_sub(self.acknowledged));
        // A packet that was overtaken has an older count.
        if more.cast_signed() <= 0 {
            return Ok(());
        }
        if more > self.sent.wrapping_sub(before) {
            return Err(ProtocolError("an acknowledgement of frames that were never sent").into());
        }
        self.acknowledged = count;
        while let Some(&(number, token)) = self.tokens.front()
            && number.wrapping_sub(before) < more
        {
            self.tokens.pop_front();
            sink.completed(self.peer, token, AckStatus::Delivered);
        }
        Ok(())
    }

    /// Gives the sink the frames in the order of their numbers.
    fn order(
        &mut self,
        now: Instant,
        frame: Frame,
        body: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Cause> {
        let ahead = frame.number.wrapping_sub(self.received);
        if self.stage != Stage::Up || ahead >= WINDOW || self.early.contains_key(&frame.number) {
            return Err(ProtocolError("a frame twice, or outside its window").into());
        }
        if ahead > 0 {
            self.early.insert(frame.number, (frame, body.to_vec()));
            return Ok(());
        }
        self.deliver(now, frame, body, sink)?;
        while let Some((frame, body)) = self.early.remove(&self.received) {
            self.deliver(now, frame, &body, sink)?;
        }
        Ok(())
    }

    fn deliver(
        &mut self,
        now: Instant,
        frame: Frame,
        mut body: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Cause> {
        if sink.frame(self.peer, frame.header, &mut body)? == AckStatus::UnknownType {
            return Err(ProtocolError("a frame of an unknown kind").into());
        }
        self.received = self.received.wrapping_add(1);
        let is_urgent = frame.is_awaited || self.received.wrapping_sub(self.reported) >= WINDOW / 4;
        self.ack_due = self.ack_due.min(if is_urgent { now } else { now + ACK_DELAY });
        Ok(())
    }

    pub(super) fn hear_parting(&mut self, parting: Parting, sink: &mut dyn Sink) {
        self.parting = Some(parting);
        // The peer may have been up, and have sent frames, while nothing had yet come from it.
        self.is_heard = true;
        self.acknowledge(parting.received, sink).unwrap_or_else(|cause| self.fail(cause));
    }

    pub(super) fn add(&mut self, connection: Connection) {
        self.connections.push(connection);
        self.ending = None;
    }

    pub(super) fn lose(&mut self, connection: Connection, ending: Ending) {
        self.connections.retain(|&other| other != connection);
        self.ending = self.connections.is_empty().then_some(ending);
    }

    /// Whether no connection is left, so that frames which have not yet come never will.
    pub(super) fn is_cut_off(&self) -> bool {
        self.ending.is_some()
    }

    pub(super) fn doubt(&mut self, now: Instant) {
        self.give_up_at = self.give_up_at.min(now + FAILURE_GRACE);
    }

    pub(super) fn fail(&mut self, cause: Cause) {
        self.failure.get_or_insert(cause);
    }

    /// Says farewell, unless that has been done.
    pub(super) fn leave(&mut self, fabric: &mut impl Fabric, farewell: Farewell) {
        if std::mem::replace(&mut self.stage, Stage::Leaving) != Stage::Leaving {
            let parting = Parting { farewell, sent: self.sent, received: self.received }.encode();
            self.connections.iter().for_each(|&connection| fabric.write(connection, &parting));
            (self.tokens, self.early, self.ack_due) =
                (VecDeque::new(), BTreeMap::new(), Instant::NEVER);
        }
    }

    /// Why the link is over, if it is.
    pub(super) fn end(&self, now: Instant) -> Option<Cause> {
        let is_done = self.stage == Stage::Leaving && (self.is_drained() || self.parting.is_some());
        let whole = self.parting.filter(|parting| parting.sent == self.received);
        self.failure.or(match (whole.map(|parting| parting.farewell), self.ending) {
            _ if is_done => Some(Cause::Disconnected),
            (Some(Farewell::Exited), _) => Some(Cause::Exited),
            (Some(Farewell::Panicked), _) => Some(Cause::Crashed),
            (Some(Farewell::Disconnected), _) => Some(Cause::Disconnected),
            (None, Some(Ending::Closed)) if self.stage == Stage::Calling => Some(Cause::Absent),
            (None, Some(Ending::Closed)) if self.parting.is_none() => Some(Cause::Crashed),
            (None, Some(_)) => Some(Cause::Unreachable),
            (None, None) => (now >= self.give_up_at).then_some(Cause::Unreachable),
        })
    }
}
