//! The one writable mapping of a loan's buffer.
//!
//! A `fork` would make it two, and the child could then write to bytes that the parent, or a
//! receiver, has a reference to. So the kernel is told to leave it out of the child.

use std::sync::Arc;

use memmap2::{Advice, MmapMut};

use super::fork::ForkDetector;
use super::{SystemError, cannot};
use crate::platform::Buffer;

const FORKED: &str = "a forked child cannot use its parent's loan";

/// A loan's bytes.
pub struct MappedBuffer {
    /// `None` only while it is dropped.
    pages: Option<MmapMut>,
    fork: Arc<ForkDetector>,
}

impl MappedBuffer {
    pub(super) fn new(pages: MmapMut, fork: &Arc<ForkDetector>) -> Result<Self, SystemError> {
        pages.advise(Advice::DontFork).map_err(cannot("keep a loan from forked children"))?;
        Ok(Self { pages: Some(pages), fork: Arc::clone(fork) })
    }
}

impl Buffer for MappedBuffer {
    #[inline]
    fn bytes(&self, len: usize) -> &[u8] {
        &self.pages.as_ref().filter(|_| !self.is_forked()).expect(FORKED)[..len]
    }

    #[inline]
    fn bytes_mut(&mut self, len: usize) -> &mut [u8] {
        &mut self.pages.as_mut().filter(|_| !self.fork.is_child()).expect(FORKED)[..len]
    }

    #[inline]
    fn is_forked(&self) -> bool {
        self.fork.is_child()
    }
}

impl Drop for MappedBuffer {
    fn drop(&mut self) {
        // The child may since have mapped something else at these addresses.
        if self.is_forked() {
            std::mem::forget(self.pages.take());
        }
    }
}
