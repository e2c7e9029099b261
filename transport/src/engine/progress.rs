//! The one loop. A *turn* takes in what has arrived, and moves on all that can move.

use std::task::Poll;
use std::time::Duration;

use super::incoming::{Assembly, Bytes};
use super::intake::Intake;
use super::message::Status;
use super::peer::{Peer, Standing};
use super::request::{Condition, Deadline, MessageId, Operation, Receive, RequestId};
use super::single_copy::{BYTES_PER_TURN, Invitation, Shown};
use super::space::Within;
use super::state::Engine;
use crate::layout::{Kind, Reading};
use crate::link::PeerMemory;
use crate::platform::{Host, Instant, Note};
use crate::route::Look;
use crate::{Error, Rank, Tag};

/// How long a sender may pause in mid-message before a receive from any source turns to another.
const STALL: Duration = Duration::from_millis(1);

impl<H: Host> Engine<H> {
    #[inline]
    pub(crate) fn turn(&mut self, look: Look) {
        self.poll(look, false);
        self.pump();
        if !self.conditions.is_empty() {
            self.try_conditions();
        }
        if !self.inbox.wildcards.is_empty() {
            self.pass_stalled_senders(self.core.is_last_look());
        }
        if !self.news.held_up.is_empty() {
            self.time_standstills();
        }
        if std::mem::take(&mut self.news.has_doubts) && self.is_shared {
            self.review();
        }
    }

    /// Hears of new links and deaths and, unless it `is_only_listening`, takes in frames.
    #[inline]
    pub(crate) fn poll(&mut self, look: Look, is_only_listening: bool) {
        if self.is_full != self.core.peers.has_left_too_much() {
            self.is_full ^= true;
            self.routes.local().set_full(self.is_full);
        }
        self.inbox.post_calls(&mut self.core);
        let Self { routes, core, inbox, calls, windows, news, .. } = self;
        (inbox.has_served, news.deferred, news.polls) = (false, None, news.polls + 1);
        let mut intake = Intake { core, inbox, calls, windows, news, is_only_listening };
        let has_news = routes.poll(self.clock.now, look, &mut intake);
        self.core.frames += u64::from(has_news);
    }

    /// Moves on the state machine of each busy peer.
    #[inline]
    pub(super) fn pump(&mut self) {
        if !self.core.peers.busy.is_empty() {
            self.pump_busy();
        }
    }

    #[inline(never)]
    fn pump_busy(&mut self) {
        for place in 0..self.core.peers.busy.len() {
            let rank = self.core.peers.busy[place];
            self.read_shown(rank);
            self.core.pump(&mut self.routes, rank);
        }
        self.inbox.post_calls(&mut self.core);
        let messages = &self.inbox.messages;
        let is_shown = |id| messages[id].shown().is_some_and(|shown| shown != Shown::Read);
        self.core
            .peers
            .trim_busy(|peer| peer.is_writer || peer.inbound.arriving.is_some_and(is_shown));
    }

    /// Moves on the single copy from `rank`, if there is one.
    fn read_shown(&mut self, rank: Rank) {
        let arriving = self.core.peers.get(rank).and_then(|peer| peer.inbound.arriving);
        let answer = arriving.and_then(|id| self.accept_shown(rank, id));
        // Whatever ends the link, a peer that was invited must not be taken for gone before it is.
        let is_writer = arriving.is_some_and(|id| self.inbox.messages[id].has_invitation());
        if let (Some(peer), Some(mesh)) = (self.core.peers.get_mut(rank), self.routes.bare())
            && std::mem::replace(&mut peer.is_writer, is_writer) != is_writer
        {
            mesh.set_writer(rank, is_writer);
        }
        let Some(id) = arriving else { return };
        if let Some(reading) = answer.or_else(|| self.read_share(rank, id)) {
            if reading != Reading::Done {
                self.inbox.messages[id].assembly().map(Assembly::give_up_reading);
            }
            self.core.peers.tell(rank, Kind::READ, reading as u64);
        }
    }

    /// Starts to read a message that has been shown, or gives the answer that declines it.
    fn accept_shown(&mut self, rank: Rank, id: MessageId) -> Option<Reading> {
        let message = &mut self.inbox.messages[id];
        let (len, claim, envelope) = (message.len, message.claim, message.envelope);
        let assembly = message.assembly()?;
        let Some(Shown::New { show, poll }) = assembly.shown else { return None };
        if claim.receive().is_none() && self.inbox.probes.first(envelope).is_none() {
            return (poll < self.news.polls).then_some(Reading::Declined);
        }
        let (mut lane, _, requests) = self.core.lane(&mut self.routes, rank)?;
        let can_read = lane.peer_memory().is_some_and(PeerMemory::can_read);
        let Some(address) = usize::try_from(show.address).ok().filter(|_| can_read) else {
            return Some(Reading::Never);
        };
        let receive = claim.receive().map(|request| requests.receive(request)).filter(|receive| {
            matches!(assembly.bytes, Bytes::InBuffer)
                && receive.deadline == Deadline::Never
                && receive.pattern.source.is_some()
        });
        let buffer = receive.and_then(Receive::buffer);
        let split = usize::try_from(show.split).ok().filter(|&at| buffer.is_some() && at < len);
        assembly.invitation = split.zip(buffer).map(|(start, buffer)| Invitation {
            address: lane.host.expose_mut(&mut buffer[start..len]),
            start,
        });
        assembly.shown = Some(Shown::Reading { address, end: split.unwrap_or(len) });
        let invitation = assembly.invitation.map_or(0, |invitation| invitation.address as u64);
        self.core.peers.tell(rank, Kind::INVITE, invitation);
        None
    }

    /// Reads some more of the receiver's share, and gives the answer once there is one.
    fn read_share(&mut self, rank: Rank, id: MessageId) -> Option<Reading> {
        let message = &mut self.inbox.messages[id];
        let (len, claim) = (message.len, message.claim);
        let Some(Shown::Reading { address, end }) = message.shown() else { return None };
        let (mut lane, peer, requests) = self.core.lane(&mut self.routes, rank)?;
        // The sender starts on its share when it hears the invitation.
        let _ = peer.outbound.send_control(&mut lane);
        lane.peer_memory()?;
        *lane.activity += 1;
        message.is_stalled = false;
        let assembly = message.assembly()?;
        let (start, more) = (assembly.arrived, BYTES_PER_TURN.min(end - assembly.arrived));
        let Some(room) = assembly.room((more, len), requests.buffer_of(claim.receive())) else {
            return Some(Reading::Declined);
        };
        if !lane.peer_memory()?.read(address.wrapping_add(start), room) {
            lane.host.note(Note::SingleCopyFailed(rank));
            let can_read = lane.peer_memory().is_some_and(PeerMemory::can_read);
            return Some(if can_read { Reading::Declined } else { Reading::Never });
        }
        assembly.arrived += more;
        (assembly.arrived == end)
            .then(|| assembly.shown = Some(Shown::Read))
            .map(|()| Reading::Done)
    }

    /// A sender that stalls in mid-message must not hold up a receive that another could satisfy.
    /// With `is_urgent`, any message that is not whole counts as stalled.
    pub(super) fn pass_stalled_senders(&mut self, is_urgent: bool) {
        let now = self.host().now();
        for (request, mut headway) in std::mem::take(&mut self.inbox.wildcards) {
            let entry = self.core.requests.entries.get(request);
            let Some(Operation::Receive(receive)) = entry.map(|entry| &entry.operation) else {
                continue;
            };
            let Some(id) = receive.message.filter(|_| !receive.is_committed) else { continue };
            let (pattern, message) = (receive.pattern, &mut self.inbox.messages[id]);
            let arrived = message.assembly().map_or(0, |assembly| assembly.arrived);
            headway.take_if(|&mut (before, _)| before != arrived);
            message.is_stalled |=
                is_urgent || now - headway.get_or_insert((arrived, now)).1 > STALL;

            let (is_stalled, stalled) = (message.is_stalled, message.envelope.peer);
            let is_apt = |&other: &MessageId| {
                let other = &self.inbox.messages[other];
                other.envelope.peer != stalled && !other.is_stalled
            };
            let other = is_stalled.then(|| self.inbox.fronts(pattern).find(is_apt));
            match other.flatten().filter(|_| self.inbox.may_unmatch(&self.core, id)) {
                Some(other) => {
                    self.inbox.unmatch(&mut self.core, request);
                    self.inbox.pair(&mut self.core, request, other);
                    self.pump();
                }
                None => self.inbox.wildcards.push((request, headway)),
            }
        }
    }

    pub(super) fn try_conditions(&mut self) {
        let mut conditions = std::mem::take(&mut self.conditions);
        conditions.retain(|&id| !self.try_condition(id));
        self.conditions = conditions;
    }

    /// When the time of the first of them is up.
    pub(super) fn condition_alarm(&self) -> Instant {
        let until = |&id| match self.core.requests.entries.get(id)?.operation {
            Operation::Condition(Condition::Link(_, until)) => Some(until),
            _ => None,
        };
        self.conditions.iter().filter_map(until).min().unwrap_or(Instant::NEVER)
    }

    /// Says whether the request has ended.
    fn try_condition(&mut self, id: RequestId) -> bool {
        let Some(Operation::Condition(condition)) = self.core.requests.pending_operation(id) else {
            return true;
        };
        let mut condition = std::mem::replace(condition, Condition::Never);
        let outcome = self.test_condition(&mut condition);
        self.core.requests.entries[id].operation = Operation::Condition(condition);
        let Poll::Ready(outcome) = outcome else { return false };
        let status = Status { source: self.rank(), tag: Tag(0), len: 0 };
        self.core.requests.complete(id, outcome.map(|()| status));
        true
    }

    fn test_condition(&mut self, condition: &mut Condition) -> Poll<Result<(), Error>> {
        let is_true = match condition {
            &mut Condition::Link(rank, until) => match self.core.peers.named(rank)?.standing {
                Standing::Up => true,
                _ if self.clock.now >= until => return Poll::Ready(Err(Error::Timeout)),
                _ => false,
            },
            Condition::Flush => {
                let has_unsent = |(_, peer): (_, &Peer)| peer.outbound.has_unsent();
                let is_empty =
                    self.core.requests.entries.len() == 1 && self.core.peers.busy.is_empty();
                let is_flushed = (is_empty || !self.core.peers.iter().any(has_unsent))
                    && self.routes.is_flushed();
                self.core.requests.unreported.take_if(|_| is_flushed).map_or(Ok(is_flushed), Err)?
            }
            Condition::Loan(len, loan) => {
                // Counted first, so that whatever came back by then is there for the taking.
                let is_ours = !self.is_shared && self.routes.local().usage(None).loans_out == 0;
                *loan = self.routes.local().loan(*len)?;
                if loan.is_none() && is_ours && self.core.peers.busy.is_empty() {
                    return Poll::Ready(Err(Error::LoansHeld { setting: "max_loan_memory" }));
                }
                loan.is_some()
            }
            Condition::Barrier(space) => {
                let parts = (&mut self.core, &mut self.routes);
                return self.calls.advance_barrier(parts, Within(space.as_ref()), 0);
            }
            Condition::Piece(need) => {
                let tested = self.test_piece(need);
                self.news.has_collectives |= need.is_background && tested != Ok(false);
                tested?
            }
            Condition::Collective | Condition::Never => false,
        };
        if is_true { Poll::Ready(Ok(())) } else { Poll::Pending }
    }
}
