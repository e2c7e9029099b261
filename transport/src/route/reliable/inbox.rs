//! The receiving half of a stream: each frame once, and in order.

use std::collections::VecDeque;
use std::mem;

use super::{Ack, Data, Datagram, Sequence};
use crate::Cause;
use crate::layout::MAX_WINDOW;

/// A stream that never pauses is acknowledged after so many frames.
const FRAMES_PER_ACK: u32 = 16;

/// What has arrived from one peer.
pub(super) struct Inbox {
    next: Sequence,
    /// The frames that overtook `next`, by their distance from it.
    early: VecDeque<Option<Datagram>>,
    /// Frames that have arrived since the last acknowledgement.
    unacknowledged: u32,
    /// The sender is waiting on a loss, of its frame or of our acknowledgement.
    is_urgent: bool,
}

impl Inbox {
    pub(super) fn new() -> Self {
        Self { next: Sequence::FIRST, early: VecDeque::new(), unacknowledged: 0, is_urgent: false }
    }

    /// Keeps a frame that has come early, by taking its datagram. Drops a duplicate.
    #[cold]
    pub(super) fn set_aside(
        &mut self,
        sequence: Sequence,
        datagram: &mut Datagram,
    ) -> Result<(), Cause> {
        self.unacknowledged = self.unacknowledged.saturating_add(1);
        let Some(distance) = sequence.past(self.next) else {
            self.is_urgent = true;
            return Ok(());
        };
        if distance >= MAX_WINDOW {
            return Err(Cause::Corrupt("a sequence number beyond the window"));
        }
        self.is_urgent |= self.early.is_empty();
        self.early.resize_with(self.early.len().max(distance as usize + 1), || None);
        self.early[distance as usize] = Some(mem::take(datagram));
        Ok(())
    }

    /// Whether it is the turn of `data`.
    #[inline]
    pub(super) fn expects(&self, data: &Data<'_>) -> bool {
        data.sequence == self.next
    }

    /// The expected frame has been delivered. Gives the one after it, if that came early.
    #[inline]
    pub(super) fn advance(&mut self) -> Option<Datagram> {
        self.next = self.next.plus(1);
        self.unacknowledged = self.unacknowledged.saturating_add(1);
        self.is_urgent |= self.early.pop_front().is_some();
        self.early.front_mut()?.take()
    }

    #[inline]
    pub(super) fn ack(&self) -> Ack {
        Ack { next: self.next, has_gap: !self.early.is_empty() }
    }

    /// The latest [`ack`](Self::ack) is on its way.
    #[inline]
    pub(super) fn acknowledged(&mut self) {
        (self.unacknowledged, self.is_urgent) = (0, false);
    }

    #[inline]
    pub(super) fn owes_ack(&self) -> bool {
        self.unacknowledged > 0
    }

    /// Whether the acknowledgement should not wait for a reply to carry it.
    #[inline]
    pub(super) fn is_ack_pressing(&self) -> bool {
        self.is_urgent || self.unacknowledged >= FRAMES_PER_ACK
    }
}
