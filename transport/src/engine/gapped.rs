//! Bytes that do not lie in one piece.

/// Bytes with gaps between them, which are numbered from 0 as if they were packed.
///
/// The transport asks only for ranges within [`len`](Self::len), in any order, and never for two at
/// once. It does so from within its progress loop, so a method must not use an endpoint.
#[allow(clippy::len_without_is_empty)]
pub trait Gapped: Send + Sync {
    /// How many there are, which never changes.
    fn len(&self) -> usize;

    /// Fills `into` with those from `offset` on.
    fn read(&self, offset: usize, into: &mut [u8]);

    /// Replaces those from `offset` on.
    fn write(&self, offset: usize, from: &[u8]);
}
