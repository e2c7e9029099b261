//! Buffers that a sender fills in place. Each is a piece of the pool to itself.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;

use crate::layout::Extent;
use crate::platform::Buffer;

/// A buffer in shared memory, to fill in place and send without a copy.
///
/// It comes from [`Endpoint::loan`](crate::Endpoint::loan), is aligned to at least 16 bytes, and
/// holds zeros or the bytes of an earlier loan. Dropping it unsent publishes nothing.
///
/// Its memory is not copied by `fork`, so reading or writing it in the child panics. A slice
/// that was borrowed before the `fork` must not be used there.
#[must_use = "a loan does nothing until it is sent"]
pub struct Loan {
    /// `None` only while it is dropped.
    block: Option<Box<Block>>,
    len: usize,
}

/// A mapped piece of the pool, which serves one loan after another.
pub(super) struct Block {
    pub(super) buffer: Box<dyn Buffer>,
    pub(super) piece: Extent,
    /// How much of the piece has memory, and the shelf's number for that size.
    pub(super) backed_bytes: u64,
    pub(super) bin: usize,
    /// Whether a descriptor may name the piece, and whether one has.
    pub(super) is_public: bool,
    pub(super) was_named: AtomicBool,
    /// It has been idle since the shelf was last trimmed.
    pub(super) is_stale: bool,
    pub(super) is_broadcast: bool,
    pub(super) home: Weak<Returned>,
}

/// The blocks of loans that have been dropped, which may happen on any thread.
#[derive(Default)]
pub(super) struct Returned(Mutex<Home>);

#[derive(Default)]
struct Home {
    #[expect(clippy::vec_box, reason = "a block moves to and from its loan as one pointer")]
    blocks: Vec<Box<Block>>,
    /// Of an endpoint that has found no room. No peer rings it for a loan that was never sent.
    waiter: Option<Waker>,
    /// The waiter has been woken since the endpoint was last armed.
    has_woken: bool,
}

impl Returned {
    fn lock(&self) -> MutexGuard<'_, Home> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn put(&self, block: Box<Block>) {
        let mut home = self.lock();
        home.blocks.push(block);
        if let Some(waiter) = home.waiter.take() {
            home.has_woken = true;
            drop(home);
            waiter.wake();
        }
    }

    pub(super) fn take(&self) -> Option<Box<Block>> {
        self.lock().blocks.pop()
    }

    /// Has the next block wake `waker`. `false`, and nothing done, if one is here already.
    pub(super) fn wake_for_next(&self, waker: impl FnOnce() -> Waker) -> bool {
        let mut home = self.lock();
        if home.blocks.is_empty() {
            home.waiter.get_or_insert_with(waker);
        }
        home.blocks.is_empty()
    }

    /// The endpoint is about to try once more for all that it waits for.
    pub(super) fn arm(&self) {
        self.lock().has_woken = false;
    }

    /// Whether a block that was waited for has come since then.
    pub(super) fn has_woken(&self) -> bool {
        self.lock().has_woken
    }
}

const HAS_BLOCK: &str = "a loan has its block until it is dropped";

impl Loan {
    #[inline(always)]
    pub(super) fn new(mut block: Box<Block>, len: usize) -> Self {
        block.is_broadcast = false;
        Self { block: Some(block), len }
    }

    #[inline(always)]
    fn block(&self) -> &Block {
        self.block.as_ref().expect(HAS_BLOCK)
    }

    #[inline(always)]
    pub(super) fn into_block(mut self) -> Box<Block> {
        self.block.take().expect(HAS_BLOCK)
    }

    /// Whether it can be sent in place by the pool that it returns to `home`.
    #[inline(always)]
    pub(super) fn is_public_in(&self, home: &Arc<Returned>) -> bool {
        self.block().is_public && self.block().home.as_ptr() == Arc::as_ptr(home)
    }

    /// For a descriptor: the piece of the pool that the loan is, and the part of it that is in use.
    #[inline(always)]
    pub(super) fn name(&self) -> (Extent, Extent) {
        let Block { piece, was_named, .. } = self.block();
        // It is read only by whoever next owns the block.
        was_named.store(true, Relaxed);
        (*piece, Extent { len: self.len as u64, ..*piece })
    }

    /// Its place in the pool.
    pub(super) fn offset(&self) -> u64 {
        self.block().piece.offset
    }

    /// What it counts against `max_loan_memory`.
    pub(super) fn backed_bytes(&self) -> u64 {
        self.block().backed_bytes
    }

    /// Its length, without a look at its bytes.
    #[inline(always)]
    pub(crate) fn len_bytes(&self) -> usize {
        self.len
    }

    /// Readies it for peers that may be skipped, and that therefore get only a share of the memory.
    pub(crate) fn into_broadcast(mut self) -> Arc<Self> {
        self.block.as_mut().expect(HAS_BLOCK).is_broadcast = true;
        Arc::new(self)
    }

    #[inline(always)]
    pub(crate) fn is_broadcast(&self) -> bool {
        self.block().is_broadcast
    }

    /// Shortens the loan to `len` bytes. It does nothing if the loan is already that short.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl Deref for Loan {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.block().buffer.bytes(self.len)
    }
}

impl DerefMut for Loan {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.block.as_mut().map_or(&mut [], |block| block.buffer.bytes_mut(self.len))
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for Loan {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl Drop for Loan {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            block.go_home();
        }
    }
}

impl Block {
    fn go_home(self: Box<Self>) {
        // In a forked child, the lock may belong to a thread that was not copied.
        if !self.buffer.is_forked()
            && let Some(home) = self.home.upgrade()
        {
            home.put(self);
        }
    }
}

impl fmt::Debug for Loan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loan").field("len", &self.len).finish_non_exhaustive()
    }
}
