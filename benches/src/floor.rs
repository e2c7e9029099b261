//! The plainest way to pass a message: one cache line each way, and no protocol.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use memmap2::MmapRaw;
use shmlink_harness::perf::{Channel, Failure};

const PAGE_BYTES: usize = 4096;
pub(crate) const BYTES: usize = 16 * PAGE_BYTES;
const MESSAGES_PER_PAGE: u32 = 256;
/// Beyond the reach of the prefetchers.
const APART_BYTES: usize = 512;

/// Where the message with this number goes. A line's address decides which part of the cache serves
/// it, so the lines keep moving on.
#[inline]
pub(crate) fn page_of(number: u32) -> usize {
    (number / MESSAGES_PER_PAGE) as usize * PAGE_BYTES % BYTES
}

/// Carries only a message's stamp, and only one message at a time.
pub(crate) struct Lines {
    pages: MmapRaw,
    rank: usize,
    sent: u32,
    received: u32,
}

impl Lines {
    pub(crate) fn open(socket: &Path, rank: u32) -> Result<Self, Failure> {
        let path = Path::new("/dev/shm").join(socket.iter().nth_back(1).ok_or("no folder")?);
        let file = File::options().read(true).append(true).create(true).open(&path)?;
        file.set_len(BYTES as u64)?;
        let pages = MmapRaw::map_raw(&file)?;
        // Once both have it open.
        crate::socket::meet(socket, rank)?;
        if rank == 0 {
            std::fs::remove_file(path)?;
        }
        Ok(Self { pages, rank: rank as usize, sent: 0, received: 0 })
    }

    /// The line in which `writer` puts the message with this number.
    #[allow(unsafe_code)]
    #[inline]
    fn line(&self, writer: usize, number: u32) -> &AtomicU32 {
        let at = page_of(number) + writer * APART_BYTES;
        // SAFETY: the word is aligned, lies within the mapping, and is only accessed atomically.
        unsafe { AtomicU32::from_ptr(self.pages.as_mut_ptr().add(at).cast()) }
    }
}

impl Channel for Lines {
    #[inline]
    fn send(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.sent = self.sent.wrapping_add(1);
        let word = self.sent << 8 | u32::from(bytes[0]);
        self.line(self.rank, self.sent).store(word, Ordering::Release);
        Ok(())
    }

    #[inline]
    fn recv(&mut self, into: &mut [u8]) -> Result<(), Failure> {
        self.received = self.received.wrapping_add(1);
        let (line, expected) = (self.line(1 - self.rank, self.received), self.received << 8);
        loop {
            let word = line.load(Ordering::Acquire);
            if word & !0xFF == expected {
                into[0] = word as u8;
                return Ok(());
            }
        }
    }
}
