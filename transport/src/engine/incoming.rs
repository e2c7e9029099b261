//! The receiving half of a peer's state machine, and each message on its way in.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

use rustc_hash::FxHashMap;

use super::credit::{Cost, ReceiveCredit};
use super::envelope::Envelope;
use super::matching::Order;
use super::message::{Payload, Status};
use super::request::{Buffer, MessageId, Receive, RequestId};
use crate::layout::Traits;
use crate::{Rank, SystemError};

#[derive(Default)]
pub(super) struct Inbound {
    pub(super) credit: ReceiveCredit,
    /// The message whose parts are coming.
    pub(super) streaming: Option<MessageId>,
    /// The messages that the sender may still speak of, by its ids.
    pub(super) announced: FxHashMap<NonZeroU64, MessageId>,
    /// Those that wait for room, the cheapest first.
    pub(super) blocked: BTreeMap<(Cost, Order), MessageId>,
    /// The last that was announced as one behind which nothing comes, or as one beyond `max_requests`.
    pub(super) last_word: Option<MessageId>,
}

/// The [fetches](super::fetch) that have to wait until the links are free to be used.
#[derive(Default)]
pub(super) struct Fetches {
    pub(super) pulls: Vec<MessageId>,
    /// The senders with messages that wait for room.
    pub(super) blocked: BTreeSet<Rank>,
    /// The senders that have been invited to write, and to how many buffers here they still may.
    pub(super) writers: BTreeMap<Rank, u32>,
    /// There is a pull to make, room has come free, or an invitation has ended.
    pub(super) is_due: bool,
}

/// A message that the engine knows of, and that no receive has taken. With its place in the
/// unexpected queue, it must fit the 256 bytes that every message counts for.
pub(super) struct Incoming {
    pub(super) envelope: Envelope,
    pub(super) len: usize,
    pub(super) order: Order,
    /// Its number on the link.
    pub(super) number: u32,
    pub(super) stage: Stage,
    pub(super) bytes: Bytes,
    pub(super) owner: Owner,
    /// What it holds of its sender's credit.
    pub(super) held: Cost,
    /// The id of its send, while it is among the [announced](Inbound::announced).
    pub(super) send: Option<NonZeroU64>,
    pub(super) traits: Traits,
    /// A probe has reported it, so a receive must not turn to another sender's instead.
    pub(super) is_probed: bool,
    /// A pull has failed after it wrote to the buffer of a receive that could have given up.
    pub(super) has_spoilt_buffer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// Nothing but its announcement has come. It lies at this address, unless that is 0, for as long
    /// as its sender's epoch is this.
    Announced {
        address: usize,
        epoch: u32,
    },
    /// Its sender must leave it at this address until it has been pulled.
    Claimed {
        address: usize,
    },
    /// Its sender may be writing the second half, to this address. The first `is_read`, or else the
    /// whole has been asked for in parts.
    Invited {
        address: usize,
        is_read: bool,
    },
    /// It has been asked for in parts.
    Cleared,
    /// So many of its bytes have come.
    Streaming {
        arrived: usize,
    },
    Whole,
}

/// Whose a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    /// It is in the unexpected queue.
    Nobody,
    Receive(RequestId),
    Handler,
    /// It is dropped as it comes, so that its sender does not wait.
    Discard,
}

/// Where a message's bytes are, or will go.
pub(super) enum Bytes {
    /// In the buffer of the receive that has matched it.
    InBuffer,
    Own(Payload),
    /// There was no memory for them. The receive that matches the message is told so.
    Lost(SystemError),
}

impl Bytes {
    pub(super) fn none_yet() -> Self {
        Self::Own(Payload::default())
    }
}

impl Incoming {
    /// A message that is whole, and that has yet to be placed.
    pub(super) fn new(envelope: Envelope, len: usize, place: (Order, u32), bytes: Bytes) -> Self {
        Self {
            envelope,
            len,
            order: place.0,
            number: place.1,
            stage: Stage::Whole,
            bytes,
            owner: Owner::Nobody,
            held: Cost::default(),
            send: None,
            traits: Traits::NONE,
            is_probed: false,
            has_spoilt_buffer: false,
        }
    }

    pub(super) fn status(&self) -> Status {
        Status::of(self.envelope, self.len)
    }

    #[inline]
    pub(super) fn cost(&self) -> Cost {
        let is_lent =
            self.traits.has(Traits::LENT) || matches!(self.bytes, Bytes::Own(Payload::Lent(_)));
        if is_lent { Cost::LENT } else { Cost::of(self.len) }
    }

    pub(super) fn receive(&self) -> Option<RequestId> {
        if let Owner::Receive(id) = self.owner { Some(id) } else { None }
    }

    /// Whether `receive` may match it as it is. A match is final, so one that must be able to give
    /// up, or to turn to another sender, waits until it needs nothing more of this sender.
    pub(super) fn is_open_to(&self, receive: &Receive, is_mpi: bool) -> bool {
        match self.stage {
            Stage::Whole => true,
            _ if self.traits.has(Traits::TIMED) => false,
            _ if is_mpi => true,
            // A pull may yet fail, and leave it to come in parts.
            Stage::Streaming { .. } | Stage::Claimed { .. } => {
                receive.is_patient && (receive.pattern.source.is_some() || self.is_probed)
            }
            _ => false,
        }
    }

    /// The place for the bytes at `range`, which follow all that have come. `buffer` is that of its
    /// receive. The place is cut short where that ends, and is empty if the bytes are lost.
    pub(super) fn room<'a>(
        &'a mut self,
        range: std::ops::Range<usize>,
        buffer: Option<&'a mut [u8]>,
    ) -> &'a mut [u8] {
        if let Bytes::Own(Payload::Large(bytes)) = &mut self.bytes
            && let Err(error) = bytes.reserve(range.len(), self.len)
        {
            self.bytes = Bytes::Lost(error);
        }
        match (&mut self.bytes, buffer) {
            (Bytes::Own(Payload::Large(bytes)), _) => bytes.grow(range.len()),
            (Bytes::InBuffer, Some(buffer)) => {
                let end = buffer.len();
                &mut buffer[range.start.min(end)..range.end.min(end)]
            }
            _ => &mut [],
        }
    }

    /// From now on its bytes go to `buffer`.
    pub(super) fn bind(&mut self, buffer: &mut Buffer) {
        if let Bytes::Own(payload) = &self.bytes {
            buffer.write(0, payload);
            self.bytes = Bytes::InBuffer;
        }
    }

    /// The inverse of [`bind`](Self::bind), so that a receive which gives up loses nothing.
    pub(super) fn unbind(&mut self, buffer: &mut Buffer) {
        self.has_spoilt_buffer = false;
        if let Bytes::InBuffer = self.bytes {
            let arrived = match self.stage {
                Stage::Streaming { arrived } => arrived,
                Stage::Whole => self.len,
                _ => 0,
            };
            self.bytes = Bytes::none_yet();
            let room = self.room(0..arrived, None);
            if room.len() < arrived || buffer.read(room).is_none() {
                self.bytes = Bytes::Lost(SystemError::out_of_memory("hold a message"));
            }
        }
    }
}
