//! Large messages, copied once: straight from the sender's buffer into the receiver's.
//!
//! ```text
//! sender                                 receiver, whose receive is waiting
//!   BEGIN(len), SHOW(address, split) →
//!                                    ←   INVITE(address of its buffer from split on, or 0)
//!   writes split..len, if invited          reads 0..split, or else everything
//!                                    ←   READ(done)
//!   FINISH                           →   the message is whole
//! ```
//!
//! Nothing counts until `FINISH`. So the receiver's reading binds the sender to nothing: at any
//! point the sender may send the message in `PART`s instead, or `ABORT`, or die, and the receiver
//! forgets what it read. The sender does so when the receiver declines, when a copy fails, and when
//! no invitation has come within `single_copy_wait`, or by the time that it would sleep.
//!
//! An invitation does bind the receiver, whose buffer must stay until the sender's next frame of
//! that message. So only a receive that has no deadline and names its source gives an address.
//!
//! Each `SHOW` gets exactly one `READ`, and the next waits for it, so no answer can be mistaken.

use std::time::Duration;

use super::intake::Desk;
use super::outbox::Lane;
use super::posted::Posted;
use super::{Endpoint, Patience};
use crate::Rank;
use crate::layout::{Header, Kind, Reading, Show};
use crate::link::{PeerMemory, ProtocolError};
use crate::platform::{Host, Instant, Note, Platform};
use crate::route::{Route, Routes};

/// The most that one turn copies, so that deadlines, other peers and deaths are not kept waiting.
const BYTES_PER_TURN: usize = 4 << 20;
/// An invitation shows what a probe would: that the process id still names the receiver. For this
/// long it is as recent as a probe could be.
const FRESH: Duration = Duration::from_micros(20);

/// What a sender has heard about the last message that it showed to one peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Heard {
    /// Nothing is outstanding.
    #[default]
    Declined,
    Nothing,
    /// Where to write, or 0.
    Invited(usize),
    /// The same, and the receiver has read its share.
    Read(usize),
    /// The peer cannot read this process, so it is shown nothing more.
    Never,
}

impl Heard {
    pub(super) fn invited(&mut self, address: usize) -> Result<(), ProtocolError> {
        let Self::Nothing = self else { return Err(ProtocolError("an invitation to no message")) };
        *self = Self::Invited(address);
        Ok(())
    }

    pub(super) fn read(&mut self, reading: Option<Reading>) -> Result<(), ProtocolError> {
        *self = match (*self, reading) {
            (Self::Invited(address), Some(Reading::Done)) => Self::Read(address),
            (Self::Nothing | Self::Invited(_), Some(Reading::Declined)) => Self::Declined,
            (Self::Nothing | Self::Invited(_), Some(Reading::Never)) => Self::Never,
            _ => return Err(ProtocolError("an answer to no message")),
        };
        Ok(())
    }

    /// Whether a message may be shown now.
    pub(super) fn is_settled(self) -> bool {
        matches!(self, Self::Declined | Self::Read(_))
    }
}

/// The sender's side of one message.
#[derive(Clone, Copy, Debug)]
pub(super) enum Showing {
    /// The bytes stay at this `address` for as long as the send lasts.
    Possible { address: usize, wait: Duration },
    /// It was shown `at` this time. The sender's share starts at `split`, and has been written up
    /// to `written`.
    Shown { at: Instant, wait: Duration, split: usize, written: usize },
}

/// How far [`Showing::advance`] got.
pub(super) enum Step {
    Waiting,
    Finished,
    /// The message must go in parts.
    GivenUp,
}

impl Showing {
    /// Moves a message on whose `BEGIN` has gone.
    pub(super) fn advance<H: Host>(
        &mut self,
        lane: &mut Lane<'_, H>,
        heard: &mut Heard,
        bytes: &[u8],
    ) -> Step {
        match (&mut *self, *heard) {
            (&mut Self::Possible { address, wait }, _) if heard.is_settled() => {
                let can_write = peer_memory(lane.routes, lane.peer).is_some_and(|m| m.can_write());
                let split = if can_write { Show::split(bytes.len()) } else { bytes.len() };
                let show = Show { address: address as u64, split: split as u64 };
                let at = lane.host.now();
                if lane.send(Header::of(Kind::SHOW), &show.encode(), None).is_none() {
                    return Step::GivenUp;
                }
                (*self, *heard) = (Self::Shown { at, wait, split, written: split }, Heard::Nothing);
                Step::Waiting
            }
            (Self::Shown { at, wait, .. }, Heard::Nothing)
                if !lane.is_dozing && lane.host.now() - *at < *wait =>
            {
                Step::Waiting
            }
            (
                Self::Shown { at, split, written, .. },
                Heard::Invited(to @ 1..) | Heard::Read(to @ 1..),
            ) if *written < bytes.len() => {
                let share = &bytes[*written..bytes.len().min(*written + BYTES_PER_TURN)];
                let to = to.wrapping_add(*written - *split);
                let is_fresh = lane.host.now() - *at < FRESH;
                let write = |m: &mut PeerMemory<H>| (is_fresh || m.probe()) && m.write(to, share);
                if !peer_memory(lane.routes, lane.peer).is_some_and(write) {
                    lane.host.note(Note::SingleCopyFailed(lane.peer));
                    return Step::GivenUp;
                }
                *written += share.len();
                *lane.activity += 1;
                Step::Waiting
            }
            (Self::Shown { .. }, Heard::Invited(_)) => Step::Waiting,
            (Self::Shown { .. }, Heard::Read(_)) => lane
                .send(Header::of(Kind::FINISH), &[], None)
                .map_or(Step::Waiting, |_| Step::Finished),
            _ => Step::GivenUp,
        }
    }
}

/// The receiver's side of one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shown {
    /// It has had no answer.
    New(Show),
    /// The receiver's share ends at `end`.
    Reading { address: usize, end: usize },
    /// Only `FINISH` is missing.
    Read,
}

/// The end of a receive's buffer, into which its sender may be writing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    address: usize,
    start: usize,
    end: usize,
}

impl Posted<'_> {
    /// The sender has sent a further frame, or is gone, and so will write no more.
    pub(super) fn close_window(&mut self, host: &impl Host) {
        if let Some(Window { address, start, end }) = self.window.take() {
            host.conceal(address, &mut self.buffer(end).expect("it holds the message")[start..]);
        }
    }
}

impl Desk {
    /// A message that is shown just as another call ends gets until the next poll to meet its receive.
    #[inline]
    pub(super) fn decline_unclaimed(&mut self, claimed: Option<Rank>) {
        while let Some(source) = self.unclaimed.pop() {
            let assembly = self.peers.get(source).and_then(|peer| peer.assembly.as_ref());
            let is_new = assembly.is_some_and(|a| matches!(a.shown, Some(Shown::New(_))));
            if is_new && claimed != Some(source) {
                self.decline(source, Reading::Declined);
            }
        }
    }

    /// Gives up the single copy from `source`, if there is one, and forgets what has been read.
    pub(super) fn decline(&mut self, source: Rank, reading: Reading) {
        let Some(assembly) = &mut self.peers.meet(source).assembly else { return };
        let Some(shown) = assembly.shown.take() else { return };
        assembly.restart();
        if shown != Shown::Read {
            self.peers.tell(source, Header::of(Kind::READ), reading as u64);
        }
    }
}

impl<P: Platform> Endpoint<P> {
    /// Whether the system lets this process read the memory of `peer`, with which it has a link.
    #[doc(hidden)]
    pub fn can_read_peer(&mut self, peer: Rank) -> bool {
        peer_memory(&mut self.routes, peer).is_some_and(PeerMemory::probe)
    }

    /// Whether a blocking send of `len` bytes to `peer` should try a single copy.
    #[inline]
    pub(super) fn may_show(&mut self, peer: Rank, len: usize, patience: Patience) -> bool {
        let has_time = match self.allowed(patience) {
            Patience::For(timeout) => timeout > self.settings.single_copy_wait,
            other => other == Patience::Endless,
        };
        len as u64 >= self.settings.single_copy_min
            && has_time
            && self.settings.single_copy
            && self.route_to(peer) == Ok(Route::SHARED_MEMORY)
            && self.routes.bare().is_some()
    }

    /// Tells the links who may be writing to the buffer of `posted`.
    #[inline]
    pub(super) fn name_writer(&mut self, posted: &Posted<'_>) {
        if let Some(mesh) = self.routes.bare() {
            mesh.set_writer(posted.window.and(posted.bound));
        }
    }

    /// Moves on the single copy from `source` into the buffer of `posted`, if there is one.
    pub(super) fn read_shown(&mut self, posted: &mut Posted<'_>, source: Rank, may_invite: bool) {
        let Some(assembly) = &mut self.desk.peers.meet(source).assembly else { return };
        let memory = peer_memory(&mut self.routes, source).filter(|_| self.settings.single_copy);
        let (len, arrived) = (assembly.len, assembly.arrived);
        let Some(buffer) = posted.buffer(len) else { return };
        match assembly.shown {
            None | Some(Shown::Read) => return,
            Some(Shown::New(show)) => {
                let can_read = memory.is_some_and(PeerMemory::can_read);
                let Some(address) = usize::try_from(show.address).ok().filter(|_| can_read) else {
                    return self.desk.decline(source, Reading::Never);
                };
                let split = usize::try_from(show.split).ok().filter(|&at| may_invite && at < len);
                posted.window = split.map(|start| Window {
                    address: self.host.expose_mut(&mut buffer[start..]),
                    start,
                    end: len,
                });
                assembly.shown = Some(Shown::Reading { address, end: split.unwrap_or(len) });
                let invitation = posted.window.map_or(0, |window| window.address as u64);
                self.desk.peers.tell(source, Header::of(Kind::INVITE), invitation);
                self.name_writer(posted);
                self.pump();
                return self.read_shown(posted, source, may_invite);
            }
            Some(Shown::Reading { address, end }) => {
                let share = &mut buffer[arrived..end.min(arrived + BYTES_PER_TURN)];
                let Some(memory) = memory else { return };
                if memory.read(address.wrapping_add(arrived), share) {
                    assembly.arrived += share.len();
                    if assembly.arrived == end {
                        assembly.shown = Some(Shown::Read);
                        self.desk.peers.tell(source, Header::of(Kind::READ), Reading::Done as u64);
                    }
                } else {
                    self.host.note(Note::SingleCopyFailed(source));
                    let can_read = memory.can_read();
                    self.desk
                        .decline(source, if can_read { Reading::Declined } else { Reading::Never });
                }
            }
        }
        self.activity += 1;
    }
}

fn peer_memory<H: Host>(routes: &mut Routes<H>, peer: Rank) -> Option<&mut PeerMemory<H>> {
    routes.bare()?.peer_memory(peer)
}
