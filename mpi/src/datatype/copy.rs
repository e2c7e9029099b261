//! The loops that copy between runs and packed bytes.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use super::cursor::Cursor;

/// The first of some runs, and the bytes from each to the next.
#[derive(Clone, Copy)]
struct Runs(*mut u8, isize);

impl Runs {
    #[inline(always)]
    fn at(self, index: usize) -> *mut u8 {
        self.0.wrapping_offset((index as isize).wrapping_mul(self.1))
    }
}

#[inline]
pub fn pointer(address: isize) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// Copies the cursor's next `len` bytes, or as many as it has, to or from `packed`.
///
/// # Safety
///
/// The cursor's offsets are addresses. Both sides may be read, and the one that gets the bytes written.
#[inline]
pub unsafe fn transfer<const IS_PACKING: bool>(
    mut cursor: Cursor,
    mut packed: *mut u8,
    mut len: usize,
) {
    while let Some(stripe) = cursor.next_stripe(len) {
        let spread = Runs(pointer(stripe.start), stripe.stride);
        // SAFETY: the stripe is the cursor's, and has at most `len` bytes.
        unsafe { copy::<IS_PACKING>(spread, packed, stripe.len, stripe.count) };
        let copied = stripe.len * stripe.count;
        (packed, len) = (packed.wrapping_add(copied), len - copied);
    }
}

/// A run is often one number or a few, which a call of `memmove` would take far longer to copy.
///
/// # Safety
///
/// Both sides have `count` runs of `len` bytes.
#[inline(always)]
unsafe fn copy<const IS_PACKING: bool>(spread: Runs, packed: *mut u8, len: usize, count: usize) {
    let ends = |len: usize| match IS_PACKING {
        true => (spread, Runs(packed, len as isize)),
        false => (Runs(packed, len as isize), spread),
    };
    // SAFETY: each arm copies `len` bytes of each run.
    unsafe {
        match len {
            1 => exactly::<1>(ends(1), count),
            2 => exactly::<2>(ends(2), count),
            4 => exactly::<4>(ends(4), count),
            8 => exactly::<8>(ends(8), count),
            16 => exactly::<16>(ends(16), count),
            3 => by_ends::<2>(ends(len), len, count),
            5..8 => by_ends::<4>(ends(len), len, count),
            9..16 => by_ends::<8>(ends(len), len, count),
            17..=32 => by_ends::<16>(ends(len), len, count),
            33..=64 => by_ends::<32>(ends(len), len, count),
            _ => {
                let (from, to) = ends(len);
                (0..count).for_each(|run| from.at(run).copy_to(to.at(run), len));
            }
        }
    }
}

/// The program's bytes may be padding, which has no value.
type Bytes<const LEN: usize> = MaybeUninit<[u8; LEN]>;

/// Runs that span more than this are unlikely to be in the nearest cache.
const NEAR_BYTES: usize = 32 << 10;

/// # Safety
///
/// Both sides have `count` runs of `LEN` bytes.
#[inline(always)]
unsafe fn exactly<const LEN: usize>((from, to): (Runs, Runs), count: usize) {
    // SAFETY: it is given only runs below `count`.
    let read = |run| unsafe { from.at(run).cast::<Bytes<LEN>>().read() };
    // SAFETY: likewise.
    let write = |run, bytes| unsafe { to.at(run).cast::<Bytes<LEN>>().write(bytes) };
    // All are read before any is written, so that the packed side can move them as vectors.
    let four = |run| {
        let four = [read(run), read(run + 1), read(run + 2), read(run + 3)];
        write(run, four[0]);
        write(run + 1, four[1]);
        write(run + 2, four[2]);
        write(run + 3, four[3]);
    };
    let mut run = 0;
    if count.saturating_mul(from.1.unsigned_abs().max(to.1.unsigned_abs())) > NEAR_BYTES {
        // A processor fetches ahead along each of the halves, and so waits for more lines at once.
        let half = count / 8 * 4;
        while run < half {
            four(run);
            four(half + run);
            run += 4;
        }
        run += half;
    }
    while count - run >= 4 {
        four(run);
        run += 4;
    }
    (run..count).for_each(|run| write(run, read(run)));
}

/// Copies the first and the last `HALF` bytes of each run.
///
/// # Safety
///
/// Both sides have `count` runs of `len` bytes, which is from `HALF` to twice that.
#[inline(always)]
unsafe fn by_ends<const HALF: usize>((from, to): (Runs, Runs), len: usize, count: usize) {
    for run in 0..count {
        // SAFETY: both ends lie within the run.
        unsafe {
            let (from, to, last) = (from.at(run), to.at(run), len - HALF);
            let ends =
                (from.cast::<Bytes<HALF>>().read(), from.add(last).cast::<Bytes<HALF>>().read());
            to.cast::<Bytes<HALF>>().write(ends.0);
            to.add(last).cast::<Bytes<HALF>>().write(ends.1);
        }
    }
}
