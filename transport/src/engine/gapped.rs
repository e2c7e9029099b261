//! Bytes that do not lie in one piece. They are packed and unpacked frame by frame, so that both ends
//! work at once, and no single copy is made to or from them.

use std::ops::Range;

use crate::platform::Outgoing;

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
    pub(super) stage: Stage,
}

/// The body of the next frame and where that starts, which are kept while it finds no room.
#[derive(Default)]
pub(super) struct Stage(Vec<u8>, Option<usize>);

impl Stage {
    pub(super) fn fill(&mut self, bytes: &dyn Gapped, range: Range<usize>) -> &[u8] {
        let Self(body, start) = self;
        if start.replace(range.start) != Some(range.start) || body.len() != range.len() {
            body.resize(range.len(), 0);
            bytes.read(range.start, body);
        }
        body
    }

    /// Makes it fit for the bytes of another send.
    pub(super) fn forget(&mut self) {
        self.1 = None;
    }
}

/// The body of one frame, which goes by a stage only if it is not packed straight into its fragment.
pub(super) struct Part<'a> {
    pub(super) bytes: &'a dyn Gapped,
    pub(super) range: Range<usize>,
    pub(super) stage: &'a mut Stage,
}

impl Outgoing for Part<'_> {
    const HAS_GAPS: bool = true;

    fn len_bytes(&self) -> usize {
        self.range.len()
    }

    fn bytes(&mut self) -> &[u8] {
        self.stage.fill(self.bytes, self.range.clone())
    }

    fn pack(&mut self, into: &mut [u8]) {
        self.bytes.read(self.range.start, into);
    }
}
