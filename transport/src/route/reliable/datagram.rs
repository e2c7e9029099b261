//! The reliable layer's frames.
//!
//! ```text
//!  in the header      in the body
//! | sequence | ack | inner body ... | context | tag | kind, flags | CRC32C of all before |
//! ```
//!
//! The first two words travel as the context and the tag of a [`Kind::RELIABLE`] header, so a
//! message of 32 bytes still fits one slot.

use super::Sequence;
use crate::layout::{Descriptor, Reader, Writer};
use crate::platform::copy_bytes;
use crate::route::{Body, Header, Kind};

const IN_HEADER: usize = 8;
const TRAILER: usize = 12;
const CHECKSUM: usize = 4;
/// The CRC32C of any bytes that end in their own.
const RESIDUE: u32 = 0x4867_4bc7;

const HAS_DATA: u32 = 1 << 8;
const HAS_GAP: u32 = 1 << 9;

/// What a receiver has got so far. Every frame carries one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack {
    /// All frames before this one have arrived.
    pub next: Sequence,
    /// So has a later one, which means that `next` is probably lost.
    pub has_gap: bool,
}

/// A frame of the layer above, and its place in the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Data<'a> {
    /// Its place.
    pub sequence: Sequence,
    /// Its header.
    pub header: Header,
    /// Its body.
    pub body: &'a [u8],
}

/// A buffer that holds one frame, and is used again for the next.
#[derive(Debug, Default)]
pub struct Datagram {
    /// It never shrinks, so that it is not zeroed twice.
    bytes: Vec<u8>,
    len: usize,
}

impl Datagram {
    /// How much longer a frame's body is than the body inside it.
    pub const OVERHEAD: usize = TRAILER + CHECKSUM;

    /// Writes a frame, which is a bare acknowledgement if it has no `data`.
    #[inline(always)]
    pub fn seal(&mut self, data: Option<Data<'_>>, ack: Ack) {
        let flags = if data.is_some() { HAS_DATA } else { 0 };
        let nothing = Data { sequence: Sequence(0), header: Header::of(Kind(0)), body: &[] };
        let Data { sequence, header, body } = data.unwrap_or(nothing);
        let (inner, trailer) = self.resize(body.len() + Self::OVERHEAD).1.split_at_mut(body.len());
        copy_bytes(body, inner);
        Writer::new(trailer).wide(pair(header.context, header.tag));
        self.close((sequence.0, u32::from(header.kind.0) | flags), ack);
    }

    /// Brings the acknowledgement in a sealed frame up to date.
    pub fn reseal(&mut self, ack: Ack) {
        let [sequence, control] = [0, self.len - CHECKSUM - 4].map(|at| word_at(&self.bytes, at));
        self.close((sequence, control & !HAS_GAP), ack);
    }

    /// Writes the words that depend on the acknowledgement.
    #[inline]
    fn close(&mut self, (sequence, control): (u32, u32), ack: Ack) {
        let (covered, checksum) = self.bytes[..self.len].split_at_mut(self.len - CHECKSUM);
        let (control_at, gap) = (covered.len() - 4, if ack.has_gap { HAS_GAP } else { 0 });
        Writer::new(covered).wide(pair(sequence, ack.next.0));
        Writer::new(&mut covered[control_at..]).word(control | gap);
        Writer::new(checksum).word(crc32c::crc32c(covered));
    }

    /// The header and the body that the transport below carries.
    #[inline]
    pub fn parts(&self) -> (Header, &[u8]) {
        let bytes = &self.bytes[..self.len];
        let (context, tag) = (word_at(bytes, 0), word_at(bytes, 4));
        (Header { kind: Kind::RELIABLE, context, tag }, &bytes[IN_HEADER..])
    }

    /// Copies in what the transport below has brought, and says whether it is an intact frame.
    #[inline]
    pub fn fill(&mut self, header: Header, body: &mut dyn Body) -> bool {
        let len = body.len_bytes();
        let is_possible = len >= Self::OVERHEAD && len as u64 <= Descriptor::MAX_FRAGMENT_BYTES;
        if header.kind != Kind::RELIABLE || !is_possible {
            return false;
        }
        let (first, rest) = self.resize(len);
        Writer::new(first).wide(pair(header.context, header.tag));
        body.copy_to(rest);
        crc32c::crc32c(&self.bytes[..self.len]) == RESIDUE
    }

    /// The contents of a frame that was sealed, or filled and found intact.
    #[inline(always)]
    pub fn open(&self) -> (Option<Data<'_>>, Ack) {
        let (front, trailer) = self.bytes[..self.len].split_at(self.len - Self::OVERHEAD);
        let [context, tag, control] = [0, 4, 8].map(|at| word_at(trailer, at));
        let data = Data {
            sequence: Sequence(word_at(front, 0)),
            header: Header { kind: Kind(control as u8), context, tag },
            body: &front[IN_HEADER..],
        };
        let ack = Ack { next: Sequence(word_at(front, 4)), has_gap: control & HAS_GAP != 0 };
        ((control & HAS_DATA != 0).then_some(data), ack)
    }

    /// Gives the part that travels in the header, and the part that is the body.
    #[inline]
    fn resize(&mut self, body_len: usize) -> (&mut [u8], &mut [u8]) {
        self.len = IN_HEADER + body_len;
        if self.bytes.len() < self.len {
            self.bytes.resize(self.len, 0);
        }
        self.bytes[..self.len].split_at_mut(IN_HEADER)
    }
}

/// Two words that are written as one, since the checksum could not load them until both had reached the cache.
#[inline]
fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

#[inline]
fn word_at(bytes: &[u8], at: usize) -> u32 {
    Reader(&bytes[at..]).word().expect("a datagram is never shorter than its overhead")
}
