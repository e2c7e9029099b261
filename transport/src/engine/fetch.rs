//! How the bytes of an announced message are got: by a *pull* straight from the sender's buffer, or
//! else by a *clear-to-send*, after which they come in parts.
//!
//! ```text
//! sender                                 receiver
//!   READY_TO_SEND(address, epoch)    →
//!                                    ←   CLAIM, and a look at the sender's epoch
//!                                    ←   INVITE(address of the second half), if both have time
//!   writes the second half                 reads the first half, or else all
//!   WRITTEN                          →
//!                                    ←   PULLED
//! ```
//!
//! A sender that wants its buffer back [recalls](crate::link::Link::recall) its addresses, unless
//! they have been claimed. If a claim comes too late or a copy fails, the message goes in parts.

use super::core::Core;
use super::inbox::Inbox;
use super::incoming::{Bytes, Incoming, Owner, Stage};
use super::request::{Buffer, MessageId, RequestId, Target};
use crate::Rank;
use crate::layout::{Header, Invite, Kind, Traits};
use crate::platform::{Host, Note, Pulled};
use crate::route::Routes;

/// Memory of the library's grows by at most this, since a length is only a peer's word.
const STEP_BYTES: usize = 4 << 20;

/// When the pulls that are due are made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pulls {
    Now,
    /// In the next turn.
    Later,
}

/// The inbox between two polls, when it may use the links.
pub(super) struct Fetcher<'a, H: Host> {
    pub(super) inbox: &'a mut Inbox,
    pub(super) core: &'a mut Core<H>,
    pub(super) routes: &'a mut Routes<H>,
}

impl Inbox {
    /// Has the bytes of a message come, unless they have been asked for.
    pub(super) fn fetch(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let message = &self.messages[id];
        let (Stage::Announced { address, .. } | Stage::Claimed { address }) = message.stage else {
            return;
        };
        let inbound = &mut core.peers.meet(message.envelope.peer).inbound;
        inbound.blocked.remove(&(message.cost(), message.order));
        let is_wanted = message.owner != Owner::Discard;
        self.hold(core, id);
        if address != 0 && is_wanted {
            self.fetches.pulls.push(id);
            self.fetches.is_due = true;
        } else {
            self.clear(core, id);
        }
    }

    /// Counts a message against the cap, if it is to take memory here.
    #[inline]
    pub(super) fn hold(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let message = &mut self.messages[id];
        if message.held.0 == 0
            && (matches!(message.bytes, Bytes::Own(_)) || message.stage == Stage::Whole)
        {
            message.held = message.cost();
            core.peers.hold(message.envelope.peer, message.held);
        }
    }

    /// Asks for a message in parts.
    fn clear(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        self.hold(core, id);
        let message = &mut self.messages[id];
        let peer = message.envelope.peer;
        core.peers.meet(peer).inbound.blocked.remove(&(message.cost(), message.order));
        if let Bytes::Own(_) = message.bytes {
            message.bytes = Bytes::none_yet();
        }
        if !matches!(message.stage, Stage::Invited { .. }) {
            message.stage = Stage::Cleared;
        }
        core.peers.tell(peer, Kind::CLEAR_TO_SEND, message.send.map_or(0, u64::from));
    }

    /// The sender cannot go on until this message is taken in, which it is once there is room.
    pub(super) fn await_room(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let Some(message) = self.messages.get(id) else { return };
        if let (Stage::Announced { .. }, Bytes::Own(_), 0) =
            (message.stage, &message.bytes, message.held.0)
        {
            let peer = message.envelope.peer;
            core.peers.meet(peer).inbound.blocked.insert((message.cost(), message.order), id);
            self.fetches.blocked.insert(peer);
            self.fetches.is_due = true;
        }
    }

    /// Gives `rank` the credit that it is owed.
    pub(super) fn give_credit(&mut self, core: &mut Core<impl Host>, rank: Rank) {
        if let Some(credit) = core.peers.get_mut(rank).and_then(|it| it.inbound.credit.top_up()) {
            core.peers.tell(rank, Kind::CREDIT, credit);
        }
        self.fetches.is_due |= !self.fetches.blocked.is_empty();
    }

    /// The sender has sent a further frame about this message, or is gone, and so will write no more.
    /// Says whether the first half has been read.
    pub(super) fn end_invitation(&mut self, core: &mut Core<impl Host>, id: MessageId) -> bool {
        let message = &mut self.messages[id];
        let Stage::Invited { address, is_read } = message.stage else { return false };
        let buffer = core.requests.buffer_of(message.receive()).and_then(Buffer::bytes);
        let buffer = buffer.expect("it was invited to that");
        core.host.conceal(address, &mut buffer[Invite::split(message.len)..message.len]);
        self.fetches.writers.entry(message.envelope.peer).and_modify(|count| *count -= 1);
        (message.stage, self.fetches.is_due) = (Stage::Cleared, true);
        is_read
    }

    /// A single copy has brought all of a message.
    pub(super) fn copied(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let peer = self.messages[id].envelope.peer;
        core.peers.meet(peer).counters.total.single_copies_received += 1;
        core.host.note(Note::SingleCopy(peer));
        self.arrived(core, id);
    }

    /// The last bytes of an announced message have come.
    pub(super) fn arrived(&mut self, core: &mut Core<impl Host>, id: MessageId) {
        let message = &mut self.messages[id];
        let peer = core.peers.meet(message.envelope.peer);
        peer.counters.received(&core.host, message.status(), message.number);
        peer.inbound.streaming.take_if(|&mut streaming| streaming == id);
        message.stage = Stage::Whole;
        if !message.traits.has(Traits::SYNCHRONOUS) {
            self.forget_send(core, id);
        }
        self.attend(core, id);
    }
}

impl<H: Host> Fetcher<'_, H> {
    /// Takes in the messages that now have room, and makes the pulls.
    pub(super) fn run_fetches(&mut self, pulls: Pulls) {
        self.inbox.fetches.is_due = false;
        let mut blocked = std::mem::take(&mut self.inbox.fetches.blocked);
        blocked.retain(|&rank| {
            while let Some((&(cost, _), &id)) =
                self.core.peers.get(rank).and_then(|peer| peer.inbound.blocked.first_key_value())
            {
                if !self.core.peers.has_room(rank, cost) {
                    return true;
                }
                self.inbox.fetch(self.core, id);
            }
            false
        });
        self.inbox.fetches.blocked = blocked;
        if pulls == Pulls::Now {
            self.run_pulls();
        }
        self.inbox.fetches.writers.retain(|&rank, &mut count| {
            self.routes.bare().into_iter().for_each(|mesh| mesh.set_writer(rank, count > 0));
            count > 0
        });
    }

    fn run_pulls(&mut self) {
        self.inbox.fetches.pulls.reverse();
        while let Some(id) = self.inbox.fetches.pulls.pop() {
            if self.inbox.messages.get(id).is_some() && self.claim(id) {
                self.pull(id, self.inbox.messages[id].receive());
            }
        }
    }

    /// Whether a claim of this message is likely to succeed.
    pub(super) fn can_pull(&mut self, id: MessageId) -> bool {
        let Incoming { envelope, stage, .. } = self.inbox.messages[id];
        let Stage::Announced { address: 1.., epoch } = stage else { return false };
        let link = self.routes.bare().and_then(|mesh| mesh.live_link(envelope.peer));
        self.core.settings.single_copy && link.is_some_and(|link| link.can_pull(epoch))
    }

    /// Binds the sender to leave a message where it is, or else asks for it in parts.
    pub(super) fn claim(&mut self, id: MessageId) -> bool {
        let Incoming { envelope, stage, send, .. } = self.inbox.messages[id];
        let Stage::Announced { address, epoch } = stage else {
            return matches!(stage, Stage::Claimed { .. });
        };
        let can_pull = self.can_pull(id);
        let link = self.routes.bare().and_then(|mesh| mesh.live_link(envelope.peer));
        let is_claimed = can_pull && link.zip(send).is_some_and(|(l, id)| l.claim(id.get(), epoch));
        self.core.frames += 1;
        if is_claimed {
            self.inbox.messages[id].stage = Stage::Claimed { address };
        } else {
            self.inbox.clear(self.core, id);
            self.inbox.attend(self.core, id);
        }
        is_claimed
    }

    /// Pulls a claimed message for a `receive` that could not wait for its parts, before the two match.
    /// `false` says that they must not, and that the receive's buffer is as it was.
    pub(super) fn pull_ahead(&mut self, id: MessageId, receive: RequestId) -> bool {
        let buffer = self.core.requests.buffer_of(Some(receive));
        buffer.into_iter().for_each(|buffer| self.inbox.messages[id].bind(buffer));
        let pulled = self.pull(id, Some(receive));
        let is_in_buffer = matches!(self.inbox.messages[id].bytes, Bytes::InBuffer);
        if pulled == Pulled::Nothing && is_in_buffer {
            self.inbox.messages[id].bytes = Bytes::none_yet();
            self.inbox.hold(self.core, id);
        }
        let has_spoilt_buffer = pulled == Pulled::Spoilt && is_in_buffer;
        self.inbox.messages[id].has_spoilt_buffer = has_spoilt_buffer;
        pulled == Pulled::All || has_spoilt_buffer
    }

    fn pull(&mut self, id: MessageId, receive: Option<RequestId>) -> Pulled {
        let Incoming { envelope, stage, send, len, .. } = self.inbox.messages[id];
        let (Stage::Claimed { address }, peer) = (stage, envelope.peer) else {
            return Pulled::Nothing;
        };
        if let Some(Buffer::Gapped(_)) = self.core.requests.buffer_of(receive) {
            self.inbox.clear(self.core, id);
            return Pulled::Nothing;
        }
        let end = if self.invite(id) { Invite::split(len) } else { len };
        let message = &mut self.inbox.messages[id];
        let step = if let Bytes::InBuffer = message.bytes { end.max(1) } else { STEP_BYTES };
        let link = self.routes.bare().and_then(|mesh| mesh.live_link(peer));
        let pulled = link.map_or(Pulled::Nothing, |link| {
            for start in (0..end).step_by(step) {
                let buffer = self.core.requests.buffer_of(receive).and_then(Buffer::bytes);
                let room = message.room(start..end.min(start + step), buffer);
                if room.is_empty() {
                    break;
                }
                match link.pull(address.wrapping_add(start), room) {
                    Pulled::All => {}
                    failure => return failure,
                }
            }
            Pulled::All
        });
        if pulled != Pulled::All {
            self.core.host.note(Note::SingleCopyFailed(peer));
            self.inbox.clear(self.core, id);
            return pulled;
        }
        self.core.peers.tell(peer, Kind::PULLED, send.map_or(0, u64::from));
        self.core.pump(self.routes, peer);
        match &mut message.stage {
            Stage::Invited { is_read, .. } => *is_read = true,
            _ => self.inbox.copied(self.core, id),
        }
        pulled
    }

    /// Shares the copying with a sender that is waiting. Its receive is then at the sender's mercy,
    /// and so must be one that a call or a scope can wait for.
    fn invite(&mut self, id: MessageId) -> bool {
        let message = &mut self.inbox.messages[id];
        let Incoming { envelope: to, len, traits, send, .. } = *message;
        let Some(receive) = message.receive().map(|id| self.core.requests.receive(id)) else {
            return false;
        };
        let may_wait =
            receive.is_patient && (self.inbox.is_mpi || receive.pattern.source.is_some());
        let Target::Buffer(Buffer::Borrowed(buffer)) = &mut receive.target else { return false };
        let is_apt = may_wait && traits.has(Traits::WAITING) && !self.inbox.is_closing;
        let share = buffer.get_mut(Invite::split(len)..len).filter(|_| is_apt);
        let Some(address @ 1..) = share.map(|share| self.core.host.expose_mut(share)) else {
            return false;
        };
        message.stage = Stage::Invited { address, is_read: false };
        *self.inbox.fetches.writers.entry(to.peer).or_default() += 1;
        self.routes.bare().into_iter().for_each(|mesh| mesh.set_writer(to.peer, true));
        let invite = Invite { id: send.map_or(0, u64::from), address: address as u64 };
        self.core.peers.queue(to.peer, Header::of(Kind::INVITE), invite.encode().into());
        self.core.pump(self.routes, to.peer);
        true
    }
}
