//! The sending half of a stream: what is unacknowledged, and when to send it again.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Ack, Datagram, Sequence};
use crate::Cause;
use crate::platform::Instant;
use crate::route::Token;

/// The time-out doubles with each retry, up to so many times.
const MAX_DOUBLINGS: u32 = 5;

/// The wait for the oldest frame's acknowledgement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Timer {
    /// Nothing is unacknowledged.
    Off,
    /// It starts at the next poll, since a send is not told the time.
    Wound,
    Running(Instant),
    /// The time is up, but the peer has not taken the frame yet. It may be slow for ever.
    Unread,
    /// The peer has taken it late, and has until then to answer.
    Read(Instant),
    /// The frame is to be sent again, as soon as there is room.
    Resend,
}

/// What has gone to one peer.
pub(super) struct Outbox {
    /// The sequence number of the first of `frames`.
    oldest: Sequence,
    frames: VecDeque<(Datagram, Option<Token>)>,
    timer: Timer,
    /// Copies of the oldest frame that the peer took, and met with silence.
    retries: u32,
    /// A gap speeds up one copy of a frame, for all later frames will report the same gap.
    was_resent: bool,
    /// The peer has said something since the last time-out.
    was_heard: bool,
}

impl Outbox {
    pub(super) fn new() -> Self {
        Self {
            oldest: Sequence::FIRST,
            frames: VecDeque::new(),
            timer: Timer::Off,
            retries: 0,
            was_resent: false,
            was_heard: false,
        }
    }

    /// How many frames are unacknowledged.
    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.frames.len() as u32
    }

    #[inline]
    pub(super) fn next_sequence(&self) -> Sequence {
        self.oldest.plus(self.len())
    }

    /// Keeps a frame that has just been sent.
    #[inline]
    pub(super) fn push(&mut self, datagram: Datagram, token: Option<Token>) {
        self.frames.push_back((datagram, token));
        if self.timer == Timer::Off {
            self.timer = Timer::Wound;
        }
    }

    /// Gives `done` each frame that `ack` is the first to cover.
    #[inline]
    pub(super) fn settle(
        &mut self,
        ack: Ack,
        mut done: impl FnMut(Datagram, Option<Token>),
    ) -> Result<(), Cause> {
        self.was_heard = true;
        let Some(covered) = ack.next.past(self.oldest) else { return Ok(()) };
        if covered > self.len() {
            return Err(Cause::Corrupt("an acknowledgement of a frame that was never sent"));
        }
        if covered > 0 {
            for _ in 0..covered {
                let (datagram, token) = self.frames.pop_front().expect("it is within the length");
                done(datagram, token);
            }
            (self.oldest, self.retries, self.was_resent) = (ack.next, 0, false);
            self.timer = if self.frames.is_empty() { Timer::Off } else { Timer::Wound };
        }
        if ack.has_gap && !self.was_resent && !self.frames.is_empty() {
            self.timer = Timer::Resend;
        }
        Ok(())
    }

    /// Moves the timer on. `is_drained` says whether the peer has taken all that was sent.
    #[inline]
    pub(super) fn tick(
        &mut self,
        now: Instant,
        timeout: Duration,
        is_drained: impl FnOnce() -> bool,
    ) {
        let due = || now + timeout.saturating_mul(1 << self.retries.min(MAX_DOUBLINGS));
        self.timer = match self.timer {
            Timer::Wound => Timer::Running(due()),
            Timer::Running(due) if now < due => return,
            Timer::Running(_) | Timer::Unread => match (is_drained(), self.timer) {
                (false, _) => Timer::Unread,
                (true, Timer::Unread) => Timer::Read(due()),
                (true, _) => Timer::Read(now),
            },
            Timer::Off | Timer::Read(_) | Timer::Resend => return,
        };
    }

    /// Whether the peer has taken the oldest frame, and has had its time to answer.
    #[inline]
    pub(super) fn has_timed_out(&self, now: Instant) -> bool {
        matches!(self.timer, Timer::Read(due) if now >= due)
    }

    /// Asks for another copy after a time-out, and says how many have been met with silence. A peer
    /// that is heard is not silent: its answer may be queued behind its messages.
    pub(super) fn retry(&mut self) -> u32 {
        self.timer = Timer::Resend;
        self.retries += u32::from(!std::mem::take(&mut self.was_heard));
        self.retries
    }

    /// The frame to send again, if any.
    #[inline]
    pub(super) fn due_copy(&mut self) -> Option<&mut Datagram> {
        self.frames.front_mut().filter(|_| self.timer == Timer::Resend).map(|(frame, _)| frame)
    }

    /// The copy is on its way.
    pub(super) fn resent(&mut self) {
        (self.timer, self.was_resent) = (Timer::Wound, true);
    }

    /// When a poll is needed, if the transport below reports nothing.
    pub(super) fn alarm(&self) -> Instant {
        match self.timer {
            Timer::Wound => Instant::default(),
            Timer::Running(due) | Timer::Read(due) => due,
            Timer::Off | Timer::Unread | Timer::Resend => Instant::NEVER,
        }
    }
}
