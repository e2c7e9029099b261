//! The receive that is waiting.

use super::intake::Desk;
use super::message::AlignedBytes;
use super::single_copy::{Shown, Window};
use super::{Envelope, Message, Pattern, Status};
use crate::layout::Reading;
use crate::{Rank, SystemError};

/// What a receive wants of its message.
pub(super) enum Target<'a> {
    Buffer(&'a mut [u8]),
    Message,
    /// Only to hear of it.
    Status,
}

/// How a wait for a message ends.
pub(super) enum Found {
    Copied(Status),
    Message(Message),
    /// The message may be among the unmatched. Look there.
    Unmatched,
}

/// The receive that is waiting, if any.
pub(super) struct Posted<'a> {
    pub(super) pattern: Option<Pattern>,
    pub(super) target: Target<'a>,
    /// Whether a split message may go straight into the buffer.
    pub(super) may_bind: bool,
    /// The peer whose split message does.
    pub(super) bound: Option<Rank>,
    /// While there is one, the receive must not end.
    pub(super) window: Option<Window>,
    pub(super) found: Option<Found>,
    /// Whether a peer has left or got stuck, so that the wait may have become hopeless.
    pub(super) has_doubts: bool,
}

impl<'a> Posted<'a> {
    #[inline]
    pub(super) fn new(pattern: Pattern, target: Target<'a>, may_bind: bool) -> Self {
        Self { pattern: Some(pattern), target, may_bind, ..Self::nothing() }
    }

    #[inline]
    pub(super) fn nothing() -> Self {
        let target = Target::Status;
        Self {
            pattern: None,
            target,
            may_bind: false,
            bound: None,
            window: None,
            found: None,
            has_doubts: true,
        }
    }

    /// Leaves every frame where it is.
    pub(super) fn satisfied() -> Self {
        Self { found: Some(Found::Unmatched), ..Self::nothing() }
    }

    #[inline]
    pub(super) fn wants(&self, envelope: Envelope) -> bool {
        let is_open = self.found.is_none() && self.bound.is_none();
        is_open && self.pattern.is_some_and(|pattern| pattern.matches(envelope))
    }

    #[inline]
    pub(super) fn buffer(&mut self, len: usize) -> Option<&mut [u8]> {
        let Target::Buffer(buffer) = &mut self.target else { return None };
        buffer.get_mut(..len)
    }

    /// Takes over the split message that is arriving from `source`, if it is the one wanted.
    pub(super) fn adopt(&mut self, desk: &mut Desk, source: Rank) {
        if let Some(assembly) = desk.peers.get_mut(source).and_then(|peer| peer.assembly.as_mut())
            && self.wants(assembly.envelope)
            && !desk.callbacks.handles(assembly.envelope)
            && let Some(buffer) = self.buffer(assembly.len)
            && let Some(bytes) = assembly.bytes.take()
        {
            buffer[..bytes.len()].copy_from_slice(&bytes);
            self.bound = Some(source);
        }
    }

    /// The inverse of [`adopt`](Self::adopt), so that a receive which gives up loses nothing.
    /// Fails with the peer whose message there is no memory for.
    pub(super) fn spill(&mut self, desk: &mut Desk) -> Result<(), (Rank, SystemError)> {
        let Some(source) = self.bound.take() else { return Ok(()) };
        debug_assert!(self.window.is_none(), "the sender may be writing to the buffer");
        if desk.peers.meet(source).assembly.as_ref().is_some_and(|a| a.shown != Some(Shown::Read)) {
            desk.decline(source, Reading::Declined);
        }
        let assembly = desk.peers.meet(source).assembly.as_mut().expect("it is bound");
        let arrived = self.buffer(assembly.arrived).expect("the buffer holds the whole message");
        let mut bytes = AlignedBytes::default();
        let room = bytes.grow(arrived.len(), assembly.len).map_err(|error| (source, error))?;
        room.copy_from_slice(arrived);
        assembly.bytes = Some(bytes);
        Ok(())
    }
}
