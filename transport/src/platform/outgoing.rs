//! Bytes on their way into shared memory.

/// The body of a frame that is to go.
pub trait Outgoing {
    /// Whether it has yet to be packed, so that [`bytes`](Self::bytes) takes a copy.
    const HAS_GAPS: bool = false;

    /// Its length.
    fn len_bytes(&self) -> usize;

    /// All of it, in one piece.
    fn bytes(&mut self) -> &[u8];

    /// Packs it into `into` instead, which has exactly its length.
    fn pack(&mut self, into: &mut [u8]) {
        into.copy_from_slice(self.bytes());
    }
}

impl<T: AsRef<[u8]> + ?Sized> Outgoing for &T {
    #[inline(always)]
    fn len_bytes(&self) -> usize {
        (*self).as_ref().len()
    }

    #[inline(always)]
    fn bytes(&mut self) -> &[u8] {
        (*self).as_ref()
    }
}
