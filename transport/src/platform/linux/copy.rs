//! Copies of payload, and the fetches ahead of them.

use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

use crate::platform::Access;
use crate::platform::distance::{LINE_BYTES, PORTION_BYTES};

/// `memcpy`, but without the call for the lengths that fit a slot: those take two moves, which may
/// overlap each other.
///
/// # Safety
///
/// As for [`ptr::copy_nonoverlapping`].
#[inline(always)]
pub(super) unsafe fn copy(from: *const u8, into: *mut u8, len: usize) {
    // SAFETY: each arm below passes a `width` of at most `len`, so both moves stay in the range.
    let ends = |width: usize| unsafe {
        ptr::copy_nonoverlapping(from, into, width);
        ptr::copy_nonoverlapping(from.add(len - width), into.add(len - width), width);
    };
    match len {
        8..=16 => ends(8),
        0 => {}
        1 => ends(1),
        2..=3 => ends(2),
        4..=7 => ends(4),
        17..=32 => ends(16),
        33..=64 => ends(32),
        // SAFETY: the caller's promise.
        _ if len > PORTION_BYTES && are_close(from, into) => unsafe {
            by_portions(from, into, len)
        },
        // SAFETY: the same.
        _ => unsafe { ptr::copy_nonoverlapping(from, into, len) },
    }
}

/// # Safety
///
/// As for [`copy`].
#[inline(never)]
unsafe fn by_portions(from: *const u8, into: *mut u8, len: usize) {
    for at in (0..len).step_by(PORTION_BYTES) {
        // SAFETY: each portion lies within the caller's ranges.
        unsafe {
            ptr::copy_nonoverlapping(from.add(at), into.add(at), PORTION_BYTES.min(len - at))
        };
    }
}

/// On AMD's Zen 3, `rep movsb` is 25 times slower if the target's place in its page is 1 to 31 bytes
/// after the source's. That is just where `malloc` puts a large buffer, seen from a fragment.
#[inline(always)]
pub(super) fn are_close(from: *const u8, into: *const u8) -> bool {
    (1..32).contains(&(into.addr().wrapping_sub(from.addr()) % 4096))
}

/// `copy_from_slice`, by way of [`copy`].
#[inline(always)]
pub(crate) fn copy_bytes(from: &[u8], into: &mut [u8]) {
    assert_eq!(from.len(), into.len());
    // SAFETY: both have this length, and a unique slice overlaps no other.
    unsafe { copy(from.as_ptr(), into.as_mut_ptr(), from.len()) };
}

/// The same for one of many blocks that another core has written, which also asks for the `next`.
///
/// It goes line by line, since `memcpy` may copy a block backwards, against the processor's own fetches, or by
/// `rep movsb`, which on Zen 3 takes nearly twice as long in some seconds as in others.
#[inline]
pub(crate) fn copy_block(from: &[u8], into: &mut [u8], next: &[u8]) {
    let ((lines, rest), (places, room)) = (from.as_chunks::<LINE_BYTES>(), into.as_chunks_mut());
    assert_eq!(lines.len(), places.len());
    for (line, place) in lines.iter().zip(places) {
        *place = *line;
        // Otherwise the compiler makes a `memcpy` of the loop.
        compiler_fence(Ordering::SeqCst);
    }
    copy_bytes(rest, room);
    next.iter().step_by(LINE_BYTES).for_each(|line| prefetch(line, Access::Read));
}

/// Does nothing on other architectures, where its use has not been measured.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(super) fn prefetch(line: *const u8, access: Access) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing and never faults, whatever its address.
    unsafe {
        use std::arch::asm;
        match access {
            Access::Read => {
                asm!("prefetcht0 [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
            }
            Access::Write => {
                asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
            }
        }
    }
}
