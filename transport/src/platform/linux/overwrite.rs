//! Long copies to lines that another core has read, on x86-64.
//!
//! `rep movsb` has two ways to write. Up to 2 KiB it fetches each line and then changes it. Beyond that
//! it replaces whole lines unread, which takes longer to start. With a reader that shares the writer's
//! last cache the first way is up to three times as fast, and with a distant reader the second is. So a
//! writer now and then times the fetch of one line, and chooses by that. No topology could tell it, since
//! a hypervisor moves virtual cores at will.
//!
//! On Zen 3 both ways are slow from afar. There the lines reach a distant reader in little more than half
//! the time by way of memory, and a near one in twice the time.

use std::arch::asm;
use std::arch::x86_64::__cpuid;
use std::sync::LazyLock;
use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

use super::copy::{are_close, copy};
use super::stream::stream;
use crate::platform::distance::{Distance, MAX_CACHED_BYTES, PORTION_BYTES};

/// A fetch that takes longer than this, beyond what the clock and the fence cost, comes from afar.
const NEAR: Duration = Duration::from_nanos(80);

/// Whether the processor is of AMD's family 19h, which has Zen 4 too. No other maker uses that number.
#[inline(always)]
pub(super) fn is_zen_3() -> bool {
    static IS_ZEN_3: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: every x86-64 has this leaf, as later versions of Rust know.
        #[allow(unused_unsafe)]
        let signature = unsafe { __cpuid(1) }.eax;
        (signature >> 8 & 0xf) + (signature >> 20 & 0xff) == 0x19
    });
    *IS_ZEN_3
}

/// # Safety
///
/// As for [`copy`].
#[inline(always)]
pub(super) unsafe fn overwrite(from: *const u8, into: *mut u8, len: usize, readers: &mut Distance) {
    if len <= PORTION_BYTES {
        // SAFETY: the caller's promise.
        return unsafe { copy(from, into, len) };
    }
    let (may_stream, is_cached, timed) = (is_zen_3(), len <= MAX_CACHED_BYTES, timed_byte(len));
    // SAFETY: the byte is within the target, which is about to be replaced.
    let is_far = (may_stream || is_cached) && readers.is_far(|| unsafe { is_far(into.add(timed)) });
    if is_far && may_stream {
        // SAFETY: the caller's promise, and the byte is within both ranges.
        unsafe {
            stream(from, into, len);
            // A line that has only been read soon leaves every cache, and its reader would then seem far for ever.
            if !is_cached {
                into.add(timed).write_volatile(from.add(timed).read());
            }
        }
        return;
    }
    if are_close(from, into) {
        // SAFETY: the same.
        return unsafe { copy(from, into, len) };
    }
    let portion = if is_cached && !is_far { PORTION_BYTES } else { len };
    for at in (0..len).step_by(portion) {
        // SAFETY: each portion lies within the caller's ranges, and the direction flag is clear.
        unsafe {
            asm!(
                "rep movsb",
                inout("rsi") from.add(at) => _,
                inout("rdi") into.add(at) => _,
                inout("rcx") portion.min(len - at) => _,
                options(nostack, preserves_flags),
            );
        }
    }
}

/// Whether plain stores to `target`, which is about to be replaced, take less time than a further copy. Each
/// waits for its line, which is soon there only if the reader is near and has dropped it from its first cache.
pub(super) fn suits_stores(target: &mut [u8], readers: &mut Distance) -> bool {
    let timed = timed_byte(target.len());
    let most_staged = if is_zen_3() { PORTION_BYTES } else { MAX_CACHED_BYTES };
    // SAFETY: the byte is the target's.
    target.len() > most_staged && !readers.is_far(|| unsafe { is_far(&raw mut target[timed]) })
}

/// The byte whose fetch is timed. It is the same in all long bodies, and too far in to have been fetched ahead.
#[inline(always)]
fn timed_byte(len: usize) -> usize {
    len.min(MAX_CACHED_BYTES) / 2
}

/// Times two stores to `byte`, of which only the first must fetch its line.
///
/// # Safety
///
/// The byte may be overwritten.
#[cold]
unsafe fn is_far(byte: *mut u8) -> bool {
    fence(Ordering::SeqCst);
    let start = Instant::now();
    let [fetched, repeated] = [(); 2].map(|()| {
        // SAFETY: the caller's promise.
        unsafe { byte.write_volatile(0) };
        fence(Ordering::SeqCst);
        Instant::now()
    });
    fetched - start > repeated - fetched + NEAR
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_way_writes_just_its_range() {
        let source = Vec::from_iter((0..40_000u32).map(|at| 1 + (at % 251) as u8));
        for (is_far, len) in [false, true].into_iter().flat_map(|is_far| {
            [2048, 2049, 4096, 6000, MAX_CACHED_BYTES + 1].map(|len| (is_far, len))
        }) {
            // One of these starts is close to the source's, wherever the two buffers lie.
            let [mut target, zeros] = [(); 2].map(|()| vec![0; 4096 + len + 1]);
            for start in (0..4096).step_by(31) {
                let mut readers = Distance::default();
                (0..100).for_each(|_| _ = readers.is_far(|| is_far));
                // SAFETY: the two are apart, and have so many bytes.
                unsafe {
                    overwrite(source.as_ptr(), target[start..].as_mut_ptr(), len, &mut readers)
                };
                assert!(target[start..][..len] == source[..len], "{is_far}, {len}, {start}");
                target[start..][..len].fill(0);
                assert!(target == zeros, "{is_far}, {len}, {start}");
            }
        }
    }
}
