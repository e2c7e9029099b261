//! The receiving half of a peer's state machine, and each message on its way in.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use rustc_hash::FxHashMap;

use super::credit::{Cost, ReceiveCredit};
use super::envelope::Envelope;
use super::message::{AlignedBytes, Payload, Status};
use super::request::{MessageId, RequestId};
use super::single_copy::{Invitation, Shown};
use crate::SystemError;
use crate::platform::copy_bytes;

pub(super) struct Inbound {
    pub(super) credit: ReceiveCredit,
    /// The split message whose frames are coming.
    pub(super) arriving: Option<MessageId>,
    /// The message at the front of the sender's queue, if that was offered.
    pub(super) offer: Option<MessageId>,
    pub(super) offers_seen: u32,
    /// The messages that are ready to send, by the sender's ids.
    pub(super) announced: FxHashMap<u64, MessageId>,
    /// Those of both kinds that have no leave yet, the cheapest first.
    pub(super) uncleared: BTreeMap<(Cost, u64), MessageId>,
    /// How many of those a call of the sender's waits for.
    pub(super) awaited: u32,
    /// The order of the newest message that a receive has matched.
    pub(super) last_matched: u64,
}

impl Inbound {
    pub(super) fn new(max_unmatched: u64) -> Self {
        let (arriving, offer, offers_seen, announced, uncleared) = Default::default();
        let (awaited, last_matched) = Default::default();
        let credit = ReceiveCredit::new(max_unmatched);
        Self { credit, arriving, offer, offers_seen, announced, uncleared, awaited, last_matched }
    }
}

/// A message that the engine knows of, and that no receive has taken. With its place in the
/// unexpected queue, it must fit the 256 bytes that every message counts for.
pub(super) struct Incoming {
    pub(super) envelope: Envelope,
    /// That of a loan is 0 until it is whole.
    pub(super) len: usize,
    /// Its place in matching.
    pub(super) order: u64,
    /// Its number on the link, once it is whole.
    pub(super) number: u32,
    pub(super) stage: Stage,
    pub(super) claim: Claim,
    /// What it holds of its sender's credit.
    pub(super) held: Cost,
    /// The id by which its sender wants to hear that it has been received.
    pub(super) synchronous: Option<NonZeroU64>,
    /// A receive from any source has given up on it, and no byte has come since.
    pub(super) is_stalled: bool,
}

impl Incoming {
    pub(super) fn status(&self) -> Status {
        Status { source: self.envelope.peer, tag: self.envelope.tag, len: self.len }
    }

    pub(super) fn assembly(&mut self) -> Option<&mut Assembly> {
        if let Stage::Arriving(assembly) = &mut self.stage { Some(assembly) } else { None }
    }

    pub(super) fn shown(&self) -> Option<Shown> {
        if let Stage::Arriving(assembly) = &self.stage { assembly.shown } else { None }
    }

    /// Whether its sender may be writing to its receive's buffer.
    pub(super) fn has_invitation(&self) -> bool {
        matches!(&self.stage, Stage::Arriving(assembly) if assembly.invitation.is_some())
    }

    pub(super) fn is_offered(&self) -> bool {
        matches!(self.stage, Stage::Announced { by: Announcement::Offer { .. }, .. })
    }

    pub(super) fn is_whole(&self) -> bool {
        matches!(self.stage, Stage::Whole(_))
    }
}

pub(super) enum Stage {
    Announced { by: Announcement, is_cleared: bool },
    Arriving(Box<Assembly>),
    Whole(Bytes<Payload>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Announcement {
    Offer { number: u32 },
    ReadyToSend { id: u64, is_awaited: bool },
}

impl Announcement {
    pub(super) fn is_awaited(self) -> bool {
        !matches!(self, Self::ReadyToSend { is_awaited: false, .. })
    }
}

/// Whose a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    /// It is in the unexpected queue.
    Nobody,
    Receive(RequestId),
    Handler,
    /// It is dropped as it comes, so that its sender does not wait.
    Discard,
}

impl Claim {
    pub(super) fn receive(self) -> Option<RequestId> {
        if let Self::Receive(id) = self { Some(id) } else { None }
    }
}

/// Where a message's bytes are.
pub(super) enum Bytes<T> {
    /// In the buffer of the receive that has matched it.
    InBuffer,
    Own(T),
    /// There was no memory for them. The receive that matches the message is told so.
    Lost(SystemError),
}

impl<T> From<Result<T, SystemError>> for Bytes<T> {
    fn from(bytes: Result<T, SystemError>) -> Self {
        bytes.map_or_else(Self::Lost, Self::Own)
    }
}

/// What has come of a split message.
pub(super) struct Assembly {
    pub(super) arrived: usize,
    pub(super) bytes: Bytes<AlignedBytes>,
    /// `None` while it comes in parts.
    pub(super) shown: Option<Shown>,
    /// While there is one, the receive must keep its buffer.
    pub(super) invitation: Option<Invitation>,
}

impl Assembly {
    pub(super) fn new() -> Box<Self> {
        let bytes = Bytes::Own(AlignedBytes::default());
        Box::new(Self { arrived: 0, bytes, shown: None, invitation: None })
    }

    /// The place for `more` bytes of `len`, where `buffer` is that of the message's receive.
    pub(super) fn room<'a>(
        &'a mut self,
        (more, len): (usize, usize),
        buffer: Option<&'a mut [u8]>,
    ) -> Option<&'a mut [u8]> {
        if let Bytes::Own(bytes) = &mut self.bytes
            && let Err(error) = bytes.reserve(more, len)
        {
            self.bytes = Bytes::Lost(error);
        }
        match &mut self.bytes {
            Bytes::InBuffer => Some(&mut buffer?[self.arrived..][..more]),
            Bytes::Own(bytes) => Some(bytes.grow(more)),
            Bytes::Lost(_) => None,
        }
    }

    /// Ends any single copy, and forgets what it has brought. Says whether it is owed an answer.
    pub(super) fn give_up_reading(&mut self) -> bool {
        let Some(shown) = self.shown.take() else { return false };
        self.arrived = 0;
        if let Bytes::Own(bytes) = &mut self.bytes {
            *bytes = AlignedBytes::default();
        }
        shown != Shown::Read
    }

    /// From now on the bytes go to `buffer`, which holds the whole message.
    pub(super) fn bind(&mut self, buffer: &mut [u8]) {
        if let Bytes::Own(bytes) = &self.bytes {
            copy_bytes(bytes, &mut buffer[..bytes.len()]);
            self.bytes = Bytes::InBuffer;
        }
    }

    /// The inverse of [`bind`](Self::bind), so that a receive which gives up loses nothing.
    pub(super) fn unbind(&mut self, buffer: &[u8], len: usize) {
        if let Bytes::InBuffer = self.bytes {
            let (arrived, mut bytes) = (&buffer[..self.arrived], AlignedBytes::default());
            let copied = bytes.reserve(arrived.len(), len);
            let copied = copied.map(|()| bytes.grow(arrived.len()).copy_from_slice(arrived));
            self.bytes = copied.map(|()| bytes).into();
        }
    }
}
