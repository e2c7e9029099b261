//! Copies of payload.

use std::ptr;

use crate::platform::distance::PORTION_BYTES;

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
