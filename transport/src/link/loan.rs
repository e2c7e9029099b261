//! Buffers that a sender fills in place. Each is a piece of the pool to itself.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use super::pool::Arena;
use crate::layout::Extent;
use crate::platform::{Buffer, Host, SystemError};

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
    block: Option<Block>,
    len: usize,
    home: Arc<Returned>,
}

struct Block {
    buffer: Box<dyn Buffer>,
    piece: Extent,
}

/// Blocks that nobody is using. A loan may come home from any thread.
#[derive(Default)]
struct Returned(Mutex<Home>);

#[derive(Default)]
struct Home {
    blocks: Vec<Block>,
    /// Of an endpoint that has found no room. No peer rings it for a loan that was never sent.
    waiter: Option<Waker>,
    /// The waiter has been woken since the endpoint last dozed.
    has_woken: bool,
}

impl Returned {
    fn lock(&self) -> MutexGuard<'_, Home> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Loan {
    fn block(&self) -> &Block {
        self.block.as_ref().expect("a loan has its block until it is dropped")
    }

    /// The piece of the pool that the loan is, and the part of it that is in use.
    pub(super) fn extents(&self) -> (Extent, Extent) {
        let piece = self.block().piece;
        (piece, Extent { len: self.len as u64, ..piece })
    }

    /// Its length, without a look at its bytes.
    pub(crate) fn len_bytes(&self) -> usize {
        self.len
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
    fn drop(&mut self) {
        // In a forked child, the lock may belong to a thread that was not copied.
        let Some(block) = self.block.take().filter(|block| !block.buffer.is_forked()) else {
            return;
        };
        let mut home = self.home.lock();
        home.blocks.push(block);
        if let Some(waiter) = home.waiter.take() {
            home.has_woken = true;
            drop(home);
            waiter.wake();
        }
    }
}

impl fmt::Debug for Loan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loan").field("len", &self.len).finish_non_exhaustive()
    }
}

/// Makes blocks in powers of two, reuses them, and keeps their memory under a cap.
pub(super) struct Shelf {
    returned: Arc<Returned>,
    /// Blocks whose memory went back to the system. Peers may still map them, so they keep their
    /// place in the pool.
    hollow: Vec<Block>,
    backed_bytes: u64,
    cap_bytes: u64,
}

impl Shelf {
    pub(super) fn new(cap_bytes: u64) -> Self {
        Self { returned: Arc::default(), hollow: Vec::new(), backed_bytes: 0, cap_bytes }
    }

    pub(super) fn owns(&self, loan: &Loan) -> bool {
        Arc::ptr_eq(&self.returned, &loan.home)
    }

    fn block_len(&self, len: usize) -> u64 {
        (len as u64).max(4096).next_power_of_two().min(self.cap_bytes)
    }

    pub(super) fn has_spare(&self, len: usize) -> bool {
        self.returned.lock().blocks.iter().any(|block| block.piece.len == self.block_len(len))
    }

    /// Takes the first line of the next loan of `len` bytes from its last reader.
    pub(super) fn claim_next(&self, len: usize) {
        let mut home = self.returned.lock();
        let next = home.blocks.iter_mut().rfind(|block| block.piece.len == self.block_len(len));
        if let Some(block) = next {
            block.buffer.bytes_mut(1)[0] = 0;
        }
    }

    /// The endpoint is about to try once more for all that it waits for.
    pub(super) fn arm(&self) {
        self.returned.lock().has_woken = false;
    }

    /// Whether a block that was waited for has come home since it was armed.
    pub(super) fn has_woken(&self) -> bool {
        self.returned.lock().has_woken
    }

    /// `len` is at most the cap.
    pub(super) fn take<H: Host>(
        &mut self,
        arena: &mut Arena<H>,
        len: usize,
    ) -> Result<Option<Loan>, SystemError> {
        let block_len = self.block_len(len);
        let reused = take_block(&mut self.returned.lock().blocks, block_len);
        let block = match reused {
            Some(block) => block,
            None if self.make_room(arena, block_len) => self.back(arena, block_len)?,
            None => return Ok(None),
        };
        Ok(Some(Loan { block: Some(block), len, home: Arc::clone(&self.returned) }))
    }

    /// Hollows out idle blocks until `len` more bytes fit under the cap. If they cannot, the next
    /// block to come home ends the endpoint's sleep.
    fn make_room<H: Host>(&mut self, arena: &Arena<H>, len: u64) -> bool {
        while self.backed_bytes + len > self.cap_bytes {
            let mut home = self.returned.lock();
            let Some(block) = home.blocks.pop() else {
                home.waiter.get_or_insert_with(|| arena.host.waker());
                return false;
            };
            drop(home);
            arena.host.release(&arena.segment, block.piece.offset, block.piece.len as usize);
            self.backed_bytes -= block.piece.len;
            self.hollow.push(block);
        }
        true
    }

    fn back<H: Host>(&mut self, arena: &mut Arena<H>, len: u64) -> Result<Block, SystemError> {
        let size = usize::try_from(len).map_err(|_| SystemError::out_of_memory("map a loan"))?;
        let block = if let Some(block) = take_block(&mut self.hollow, len) {
            if let Err(error) = arena.host.reserve(&arena.segment, block.piece.offset, size) {
                self.hollow.push(block);
                return Err(error);
            }
            block
        } else {
            let map = |host: &H, segment: &_, offset| host.map_buffer(segment, offset, size);
            let (piece, buffer) = arena.cut(size, map)?;
            Block { buffer: Box::new(buffer), piece }
        };
        self.backed_bytes += len;
        Ok(block)
    }
}

fn take_block(blocks: &mut Vec<Block>, len: u64) -> Option<Block> {
    blocks.iter().rposition(|block| block.piece.len == len).map(|index| blocks.swap_remove(index))
}
