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
//! that message. So only a receive that has no deadline and names its source gives an address, and
//! only a sender that is waiting asks for one.
//!
//! Each `SHOW` gets exactly one `READ`, and the next waits for it, so no answer can be mistaken.

use std::time::Duration;

use super::lane::{Lane, Stop};
use crate::layout::{Header, Kind, Reading, Show};
use crate::link::{PeerMemory, ProtocolError};
use crate::platform::{Host, Instant, Note};

/// The most that one turn copies, so that deadlines, other peers and deaths are not kept waiting.
pub(super) const BYTES_PER_TURN: usize = 4 << 20;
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
pub(super) struct Showing {
    /// When it was shown.
    at: Instant,
    /// The time for an answer is up. The sender may have spent it on a copy of its own, so it
    /// takes one more look.
    is_overdue: bool,
    /// The sender's share starts here, and has been written up to `written`.
    split: usize,
    written: usize,
}

impl Showing {
    /// Shows a message that has just begun, and whose bytes are exposed at `address`.
    pub(super) fn start<H: Host>(
        lane: &mut Lane<'_, H>,
        heard: &mut Heard,
        (address, len): (usize, usize),
        is_waiting: bool,
    ) -> Option<Self> {
        let can_write = is_waiting && lane.peer_memory().is_some_and(PeerMemory::can_write);
        let (split, at) = (if can_write { Show::split(len) } else { len }, lane.host.now());
        let show = Show { address: address as u64, split: split as u64 };
        let _ = lane.send(Header::of(Kind::SHOW), &show.encode(), None).ok()?;
        *heard = Heard::Nothing;
        Some(Self { at, is_overdue: false, split, written: split })
    }

    /// `true` once the message is whole at the receiver, and `false` if it must go in parts.
    pub(super) fn advance<H: Host>(
        &mut self,
        lane: &mut Lane<'_, H>,
        heard: Heard,
        bytes: &[u8],
    ) -> Result<bool, Stop> {
        match heard {
            Heard::Nothing if !lane.is_last_look && !self.is_overdue => {
                self.is_overdue = lane.host.now() - self.at >= lane.settings.single_copy_wait;
                Err(Stop::Blocked)
            }
            Heard::Invited(to @ 1..) | Heard::Read(to @ 1..) if self.written < bytes.len() => {
                let share = &bytes[self.written..bytes.len().min(self.written + BYTES_PER_TURN)];
                let to = to.wrapping_add(self.written - self.split);
                let is_fresh = lane.host.now() - self.at < FRESH;
                let write = |m: &mut PeerMemory<H>| (is_fresh || m.probe()) && m.write(to, share);
                if !lane.peer_memory().is_some_and(write) {
                    lane.host.note(Note::SingleCopyFailed(lane.peer));
                    return Ok(false);
                }
                self.written += share.len();
                *lane.activity += 1;
                Err(Stop::Blocked)
            }
            Heard::Invited(_) => Err(Stop::Blocked),
            Heard::Read(_) => lane.send(Header::of(Kind::FINISH), &[], None).map(|_| true),
            Heard::Nothing | Heard::Declined | Heard::Never => Ok(false),
        }
    }
}

/// The receiver's side of one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shown {
    /// It has had no answer. One that no receive has matched gets until the next poll to meet one.
    New { show: Show, poll: u64 },
    /// The receiver's share ends at `end`.
    Reading { address: usize, end: usize },
    /// Only `FINISH` is missing.
    Read,
}

/// The end of a receive's buffer, into which its sender may be writing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Invitation {
    pub(super) address: usize,
    pub(super) start: usize,
}
