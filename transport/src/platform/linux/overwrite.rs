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
use std::slice;
use std::sync::LazyLock;
use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

use super::copy::{are_close, copy};
use super::stream::stream;
use crate::platform::{Distance, MAX_CACHED_BYTES, Outgoing, PORTION_BYTES};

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

/// How a body of more than [`PORTION_BYTES`] is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    /// It is packed where it is to lie. Each store waits for its line, which is soon there only if the
    /// reader is near and has dropped it from its first cache.
    Pack,
    /// It is copied in portions, which fetch their lines.
    Fetch,
    /// It is copied at once, which replaces them unread.
    Replace,
    /// It goes past the caches.
    Stream,
}

impl Way {
    /// It asks `is_far` at most once, and only if the answer matters.
    #[inline(always)]
    fn of(len: usize, has_gaps: bool, is_zen_3: bool, is_far: impl FnOnce() -> bool) -> Self {
        let is_cached = len <= MAX_CACHED_BYTES;
        let if_far = if is_zen_3 { Self::Stream } else { Self::Replace };
        let if_near = match is_cached {
            _ if has_gaps && (is_zen_3 || !is_cached) => Self::Pack,
            true => Self::Fetch,
            false => Self::Replace,
        };
        if if_far == if_near || is_far() { if_far } else { if_near }
    }
}

/// # Safety
///
/// The target has `len` writable bytes, and is apart from the body. If that has gaps, nothing else uses
/// the target meanwhile.
#[inline(always)]
pub(super) unsafe fn overwrite<B: Outgoing>(
    mut body: B,
    (into, len): (*mut u8, usize),
    readers: &mut Distance,
) {
    if len <= PORTION_BYTES {
        // SAFETY: the caller's promise.
        return unsafe { copy(body.bytes()[..len].as_ptr(), into, len) };
    }
    // SAFETY: the byte is within the target, which is about to be replaced.
    let measure = || unsafe { is_far(into.add(timed_byte(len))) };
    // SAFETY: the caller's promise, and only a body with gaps is packed.
    unsafe {
        match Way::of(len, B::HAS_GAPS, is_zen_3(), || readers.is_far(measure)) {
            Way::Pack => body.pack(slice::from_raw_parts_mut(into, len)),
            way => copy_by(way, body.bytes()[..len].as_ptr(), into, len),
        }
    }
}

/// # Safety
///
/// As for [`copy`], and `len` is not 0.
#[inline(always)]
unsafe fn copy_by(way: Way, from: *const u8, into: *mut u8, len: usize) {
    if way == Way::Stream {
        // SAFETY: the caller's promise, and the timed byte is within both ranges.
        unsafe {
            stream(from, into, len);
            // A line that has only been read soon leaves every cache, and its reader would then seem far for ever.
            if len > MAX_CACHED_BYTES {
                into.add(timed_byte(len)).write_volatile(from.add(timed_byte(len)).read());
            }
        }
        return;
    }
    if are_close(from, into) {
        // SAFETY: the caller's promise.
        return unsafe { copy(from, into, len) };
    }
    let portion = if way == Way::Fetch { PORTION_BYTES } else { len };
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
    fn each_body_goes_the_way_that_suits_its_processor_and_its_reader() {
        use Way::*;
        let (short, long) = (MAX_CACHED_BYTES, MAX_CACHED_BYTES + 1);
        let ways = |is_zen_3, is_far| {
            [(short, false), (long, false), (short, true), (long, true)]
                .map(|(len, has_gaps)| Way::of(len, has_gaps, is_zen_3, || is_far))
        };
        assert_eq!(ways(false, false), [Fetch, Replace, Fetch, Pack]);
        assert_eq!(ways(false, true), [Replace; 4]);
        assert_eq!(ways(true, false), [Fetch, Replace, Pack, Pack]);
        assert_eq!(ways(true, true), [Stream; 4]);
        assert_eq!(Way::of(long, false, false, || unreachable!()), Replace);
    }

    /// Has `write` copy to many places, each with room for exactly the bytes that it is given.
    fn assert_writes_just_its_range(case: &str, len: usize, write: impl Fn(&[u8], *mut u8)) {
        let source = Vec::from_iter((0..len).map(|at| 1 + (at % 251) as u8));
        // One of these starts is close to the source's, wherever the two buffers lie.
        let [mut target, zeros] = [(); 2].map(|()| vec![0; 4096 + len + 1]);
        for start in (0..4096).step_by(31) {
            write(&source, target[start..].as_mut_ptr());
            assert!(target[start..][..len] == source, "{case}, {len}, {start}");
            target[start..][..len].fill(0);
            assert!(target == zeros, "{case}, {len}, {start}");
        }
    }

    #[test]
    fn a_write_at_either_distance_and_each_way_to_copy_write_just_their_range() {
        for len in [2048, 2049, 4096, 6000, MAX_CACHED_BYTES + 1] {
            for (case, is_far) in [("near", false), ("far", true)] {
                assert_writes_just_its_range(case, len, |from, into| {
                    let mut readers = Distance::default();
                    (0..100).for_each(|_| _ = readers.is_far(|| is_far));
                    // SAFETY: the two are apart, and have so many bytes.
                    unsafe { overwrite(from, (into, len), &mut readers) };
                });
            }
            for way in [Way::Fetch, Way::Replace, Way::Stream] {
                assert_writes_just_its_range(&format!("{way:?}"), len, |from, into| {
                    // SAFETY: likewise.
                    unsafe { copy_by(way, from.as_ptr(), into, len) };
                });
            }
        }
    }
}
