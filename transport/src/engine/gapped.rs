//! Bytes that do not lie in one piece. They are packed and unpacked frame by frame, so that both ends
//! work at once, and no single copy is made to or from them.

use std::ops::Range;

use crate::link::Outgoing;

/// Bytes with gaps between them, which are numbered from 0 as if they were packed.
///
/// The transport asks only for ranges within [`len`](Self::len), in any order, and never for two at
/// once. It does so from within its progress loop, so a method must neither use an endpoint nor panic.
#[allow(clippy::len_without_is_empty)]
pub trait Gapped: Send + Sync {
    /// How many there are, which never changes.
    fn len(&self) -> usize;

    /// Fills `into` with those from `offset` on.
    fn read(&self, offset: usize, into: &mut [u8]);

    /// Replaces those from `offset` on.
    fn write(&self, offset: usize, from: &[u8]);
}

/// The bytes of such a send.
pub struct Packer {
    pub(super) bytes: Box<dyn Gapped>,
    /// The body of the next frame and where that starts, which are kept while it finds no room.
    staged: (Vec<u8>, Option<usize>),
}

impl Packer {
    pub(super) fn new(bytes: Box<dyn Gapped>) -> Box<Self> {
        Box::new(Self { bytes, staged: Default::default() })
    }

    pub(super) fn stage(&mut self, range: Range<usize>) -> &[u8] {
        let (body, start) = &mut self.staged;
        if start.replace(range.start) != Some(range.start) || body.len() != range.len() {
            body.resize(range.len(), 0);
            self.bytes.read(range.start, body);
        }
        body
    }

    /// The request may stay long after its last frame.
    pub(super) fn release(&mut self) {
        self.staged = Default::default();
    }
}

impl Outgoing for (&mut Packer, Range<usize>) {
    const HAS_GAPS: bool = true;

    fn len_bytes(&self) -> usize {
        self.1.len()
    }

    fn bytes(&mut self) -> &[u8] {
        self.0.stage(self.1.clone())
    }

    fn pack(&mut self, into: &mut [u8]) {
        self.0.bytes.read(self.1.start, into);
    }
}
