//! The slots of a FIFO, and the entries in them.
//!
//! ```text
//!              0       4      8                          16                 64
//! first slot   | stamp | head: form, kind, len, context, tag | 48 bytes of payload |
//! further slot | stamp | 60 bytes of payload                                       |
//! ```
//!
//! Payload never lies where a stamp does, so no old payload can pass for one.

use super::{Extent, Reader, Ticket, Writer};

/// The shape of a slot.
#[derive(Debug)]
pub enum Slot {}

impl Slot {
    /// A slot is one cache line.
    pub const LEN: usize = 64;
    /// Where an entry's [`Head`] lies in its first slot.
    pub const HEAD_AT: usize = 4;
    /// Where payload starts in an entry's first slot.
    pub const FIRST_AT: usize = Self::HEAD_AT + Head::LEN;
    /// The payload of an entry's first slot.
    pub const FIRST_LEN: usize = Self::LEN - Self::FIRST_AT;
    /// Where payload starts in a further slot.
    pub const FURTHER_AT: usize = 4;
    /// The payload of a further slot.
    pub const FURTHER_LEN: usize = Self::LEN - Self::FURTHER_AT;

    /// How many slots an entry with `len` bytes of payload takes.
    #[inline]
    pub fn span(len: u16) -> u32 {
        match usize::from(len) {
            ..=Self::FIRST_LEN => 1,
            len => 1 + (len - Self::FIRST_LEN).div_ceil(Self::FURTHER_LEN) as u32,
        }
    }
}

/// Where an entry's body is. Every form but `INLINE` starts its payload with a [`Ticket`], so a
/// receiver can refuse a form that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form(pub u8);

impl Form {
    /// The payload is the body.
    pub const INLINE: Self = Self(0);
    /// The payload is the [`Descriptor`] of a fragment, to be copied out.
    pub const FRAGMENT: Self = Self(1);
    /// The payload is the [`Descriptor`] of a loan, which may be read in place and kept.
    pub const LOAN: Self = Self(2);
}

/// What a frame means to the endpoint that receives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub u8);

impl Kind {
    /// A whole message.
    pub const WHOLE: Self = Self(1);
    /// The announcement of any other. The body is a [`ReadyToSend`](super::ReadyToSend).
    pub const READY_TO_SEND: Self = Self(2);
    /// The next bytes of the message that is coming in parts.
    pub const PART: Self = Self(3);
    /// The body is how many more bytes the receiver of this frame may send.
    pub const CREDIT: Self = Self(6);
    /// A whole message in lent memory.
    pub const LENT: Self = Self(8);
    /// A frame of the reliable layer, whose body holds any of the others.
    pub const RELIABLE: Self = Self(9);
    /// A one-sided [`RmaRequest`](super::RmaRequest), which needs no credit.
    pub const REQUEST: Self = Self(11);
    /// The next bytes of the answer to one.
    pub const ANSWER: Self = Self(12);

    // The body of each of these is the id of a send that was announced. Its sender says the first five.
    /// Its parts follow.
    pub const RESUME: Self = Self(13);
    /// Its second half has been written.
    pub const WRITTEN: Self = Self(14);
    /// A call waits for it, and it has no credit.
    pub const BLOCKED: Self = Self(15);
    /// It has been given up.
    pub const WITHDRAW: Self = Self(16);
    /// The receiver is to forget it, unless it has been matched.
    pub const CANCEL: Self = Self(17);
    /// Send it in parts.
    pub const CLEAR_TO_SEND: Self = Self(20);
    /// The receiver is about to read it in place.
    pub const CLAIM: Self = Self(21);
    /// Write its second half. The body is an [`Invite`](super::Invite), which starts with the id.
    pub const INVITE: Self = Self(22);
    /// The receiver has read its share.
    pub const PULLED: Self = Self(23);
    /// The receiver has forgotten it.
    pub const CANCELLED: Self = Self(24);
    /// A receive has taken it.
    pub const MATCHED: Self = Self(25);

    /// Several whole messages with one context and tag. The body is a [`Batch`](super::Batch).
    pub const BATCH: Self = Self(26);

    // These belong to the collective call whose position is the tag, and need no credit.
    /// The next bytes of a transfer.
    pub const PIECE: Self = Self(27);
    /// The call has failed.
    pub const NOTICE: Self = Self(28);
    /// The start of any of these, where it is too long for one frame.
    pub const PIECE_PART: Self = Self(29);
    /// An [`Opening`](super::Opening), and the data if that is short.
    pub const OPENING: Self = Self(30);
    /// An opening, and the address and the epoch at which the data can be pulled.
    pub const OFFER: Self = Self(31);
    /// How many bytes of an offer have been pulled. The rest is to come in pieces.
    pub const OFFER_PULLED: Self = Self(32);
    /// How much more of its window the receiver of this frame may use.
    pub const TAKEN: Self = Self(33);
    /// The opening of a member that has long been waiting for the receiver.
    pub const QUERY: Self = Self(34);
    /// The body is a [`RingNews`](super::RingNews).
    pub const RING: Self = Self(35);
    /// A step of an agreement. Its tag is no position.
    pub const VOTE: Self = Self(36);

    /// Whether it belongs to a collective call.
    #[inline]
    pub fn is_collective(self) -> bool {
        (Self::PIECE.0..=Self::VOTE.0).contains(&self.0)
    }

    /// Whether it is one of those that the call itself must take.
    #[inline]
    pub fn has_data(self) -> bool {
        matches!(self, Self::PIECE | Self::OPENING | Self::OFFER)
    }
}

/// All of a frame but its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What the frame means.
    pub kind: Kind,
    /// The message space that it belongs to.
    pub context: u32,
    /// The message's tag.
    pub tag: u32,
}

impl Header {
    /// The header of a frame that belongs to no message space.
    pub const fn of(kind: Kind) -> Self {
        Self { kind, context: 0, tag: 0 }
    }
}

/// The start of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// Where the body is.
    pub form: Form,
    /// Bytes of payload in the entry's slots.
    pub len: u16,
    /// The frame's header.
    pub header: Header,
}

impl Head {
    /// Three words.
    pub const LEN: usize = 12;

    /// Whether that is all that its entry takes.
    #[inline(always)]
    pub fn is_one_slot(self) -> bool {
        usize::from(self.len) <= Slot::FIRST_LEN
    }

    /// The head as it lies in a slot.
    #[inline]
    pub fn encode(self) -> [u8; Self::LEN] {
        let Header { kind, context, tag } = self.header;
        let control = u32::from(self.form.0) | u32::from(kind.0) << 8 | u32::from(self.len) << 16;
        let mut bytes = [0; Self::LEN];
        Writer::new(&mut bytes).word(control).word(context).word(tag);
        bytes
    }

    /// The inverse of [`encode`](Self::encode).
    #[inline]
    pub fn decode(bytes: [u8; Self::LEN]) -> Self {
        let words: [[u8; 4]; 3] = bytemuck::cast(bytes);
        let [control, context, tag] = words.map(u32::from_le_bytes);
        let header = Header { kind: Kind((control >> 8) as u8), context, tag };
        Self { form: Form(control as u8), len: (control >> 16) as u16, header }
    }
}

/// Names a body in the sender's pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// Where to acknowledge it.
    pub ticket: Ticket,
    /// The piece of the pool to map.
    pub piece: Extent,
    /// The body, which lies within the piece.
    pub body: Extent,
}

impl Descriptor {
    /// A word and four 64-bit entries.
    pub const LEN: usize = 36;
    /// The longest body in a fragment, whatever the sender's settings.
    pub const MAX_FRAGMENT_BYTES: u64 = 16 << 20;

    /// The descriptor as it lies in a slot.
    #[inline]
    pub fn encode(self) -> [u8; Self::LEN] {
        let Self { ticket, piece, body } = self;
        let mut bytes = [0; Self::LEN];
        let writer = Writer::new(&mut bytes).word(ticket.encode());
        writer.wide(piece.offset).wide(piece.len).wide(body.offset).wide(body.len);
        bytes
    }

    /// The inverse of [`encode`](Self::encode). `None` if `bytes` are too few.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let ticket = Ticket::decode(reader.word()?);
        let mut extent = || Some(Extent { offset: reader.wide()?, len: reader.wide()? });
        Some(Self { ticket, piece: extent()?, body: extent()? })
    }
}
