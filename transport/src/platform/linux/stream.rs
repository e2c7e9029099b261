//! Copies that go past the caches to memory, on x86-64.

use std::arch::asm;

use super::copy::copy;
use crate::platform::LINE_BYTES;

/// Writes the target's whole lines by non-temporal stores. No later store of the caller's can overtake them.
///
/// # Safety
///
/// As for [`copy`].
#[inline(never)]
pub(super) unsafe fn stream(from: *const u8, into: *mut u8, len: usize) {
    let start = (into.addr().wrapping_neg() % LINE_BYTES).min(len);
    let end = len - (len - start) % LINE_BYTES;
    // SAFETY: the three parts make up the caller's ranges. The target of the last is whole lines, as `movntdq`
    // needs, and `sfence` makes its stores as ordered as any others before the block ends.
    unsafe {
        copy(from, into, start);
        copy(from.add(end), into.add(end), len - end);
        asm!(
            "jmp 3f",
            "2:",
            ".irp part, 0, 16, 32, 48",
            "movdqu {bytes}, [{from} + {at} + \\part]",
            "movntdq [{into} + {at} + \\part], {bytes}",
            ".endr",
            "add {at}, 64",
            "3:",
            "cmp {at}, {end}",
            "jb 2b",
            "sfence",
            from = in(reg) from,
            into = in(reg) into,
            at = inout(reg) start => _,
            end = in(reg) end,
            bytes = out(xmm_reg) _,
            options(nostack),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_writes_just_its_range_wherever_it_starts_and_ends() {
        let source = Vec::from_iter(1..=200);
        for start in 0..LINE_BYTES {
            for len in 0..source.len() {
                let (mut target, mut right) = ([0; 300], [0; 300]);
                // SAFETY: the two are apart, and have so many bytes.
                unsafe { stream(source.as_ptr(), target[start..].as_mut_ptr(), len) };
                right[start..][..len].copy_from_slice(&source[..len]);
                assert_eq!(target, right, "{start}, {len}");
            }
        }
    }
}
