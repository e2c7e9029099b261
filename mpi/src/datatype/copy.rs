//! The loops that copy between runs and packed bytes.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::mem::MaybeUninit;

use super::cursor::{Cursor, Lattice, Stripe};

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
    cursor: &mut Cursor,
    mut packed: *mut u8,
    mut len: usize,
) {
    while len > 0 {
        // SAFETY: the runs are the cursor's, and have at most `len` bytes.
        let copied = unsafe {
            if let Some(lattice) = cursor.next_lattice(len) {
                copy_lattice::<IS_PACKING>(&lattice, packed);
                lattice.len * lattice.count
            } else if let Some(stripe) = cursor.next_stripe(len) {
                copy_stripe::<IS_PACKING>(stripe, packed);
                stripe.len * stripe.count
            } else {
                return;
            }
        };
        (packed, len) = (packed.wrapping_add(copied), len - copied);
    }
}

/// # Safety
///
/// As for [`transfer`], and `packed` has the bytes of all the runs.
#[inline(always)]
pub(super) unsafe fn copy_stripe<const IS_PACKING: bool>(stripe: Stripe, packed: *mut u8) {
    let (spread, Stripe { len, count, .. }) = (Runs(pointer(stripe.start), stripe.stride), stripe);
    // SAFETY: each arm copies `len` bytes of each run.
    unsafe {
        match len {
            1 => exactly::<u8, IS_PACKING>(spread, packed.cast(), count),
            2 => exactly::<u16, IS_PACKING>(spread, packed.cast(), count),
            4 => exactly::<u32, IS_PACKING>(spread, packed.cast(), count),
            8 => exactly::<u64, IS_PACKING>(spread, packed.cast(), count),
            16 => exactly::<[u64; 2], IS_PACKING>(spread, packed.cast(), count),
            _ => copy::<IS_PACKING>(spread, Runs(packed, len as isize), len, count),
        }
    }
}

/// Structures are copied a field at a time, in as many of them as stay in the cache meanwhile.
///
/// # Safety
///
/// As for [`copy_stripe`].
#[inline(never)]
unsafe fn copy_lattice<const IS_PACKING: bool>(lattice: &Lattice, packed: *mut u8) {
    const MAX_TOGETHER: usize = 32;
    let &Lattice { base, runs, len, stride, count } = lattice;
    let (spread, packed) = (Runs(pointer(base), stride), Runs(packed, len as isize));
    let each_run = |first: usize, items: usize| {
        let (item, mut next) = (spread.at(first), packed.at(first));
        for &(offset, len) in runs {
            let spread = Runs(item.wrapping_offset(offset), stride);
            // SAFETY: it is given only items below `count`.
            unsafe { copy::<IS_PACKING>(spread, Runs(next, packed.1), len, items) };
            next = next.wrapping_add(len);
        }
    };
    if count < 4 || len > 256 {
        (0..count).for_each(|item| each_run(item, 1));
    } else {
        (0..count).step_by(MAX_TOGETHER).for_each(|at| each_run(at, MAX_TOGETHER.min(count - at)));
    }
}

/// A run is often one number or a few, which a call of `memmove` would take far longer to copy.
///
/// # Safety
///
/// Both sides have `count` runs of `len` bytes, which is not 0.
#[inline(always)]
unsafe fn copy<const IS_PACKING: bool>(spread: Runs, packed: Runs, len: usize, count: usize) {
    let ends @ (from, to) = if IS_PACKING { (spread, packed) } else { (packed, spread) };
    // SAFETY: each arm copies `len` bytes of each run.
    unsafe {
        match len {
            8..=16 => by_ends::<8>(ends, len, count),
            4..8 => by_ends::<4>(ends, len, count),
            17..=32 => by_ends::<16>(ends, len, count),
            33..=64 => by_ends::<32>(ends, len, count),
            2..4 => by_ends::<2>(ends, len, count),
            1 => by_ends::<1>(ends, len, count),
            _ => (0..count).for_each(|run| from.at(run).copy_to(to.at(run), len)),
        }
    }
}

/// The program's bytes may be padding, which has no value.
type Bytes<const LEN: usize> = MaybeUninit<[u8; LEN]>;

/// Copies runs that are as long as a `T`.
///
/// # Safety
///
/// Both sides have `count` of them.
#[inline(always)]
unsafe fn exactly<T, const IS_PACKING: bool>(
    spread: Runs,
    packed: *mut MaybeUninit<T>,
    count: usize,
) {
    let done = count / 16 * 16;
    // SAFETY: each run is below `count`.
    unsafe {
        if done > 0 {
            in_sixteens::<T, IS_PACKING>(spread, packed.cast(), count / 16);
        }
        for run in done..count {
            let (spread, packed) = (spread.at(run).cast::<MaybeUninit<T>>(), packed.add(run));
            let (from, to) = if IS_PACKING { (spread, packed) } else { (packed, spread) };
            to.write_unaligned(from.read_unaligned());
        }
    }
}

/// # Safety
///
/// Both sides have 16 times `steps` runs that are as long as a `T`.
#[inline(never)]
unsafe fn in_sixteens<T, const IS_PACKING: bool>(
    spread: Runs,
    packed: *mut [MaybeUninit<T>; 4],
    steps: usize,
) {
    /// Packed bytes mostly lie in a peer's cache, and stores would hold up their loads. So they are asked for
    /// this far ahead, but never beyond their end, where the peer may be writing.
    const AHEAD_BYTES: usize = 2 << 10;
    // Otherwise the compiler finds each run from the last, in a chain of additions that sets the pace.
    let (firsts, stride) =
        black_box(([0, 1, 2, 3].map(|run| spread.at(run)), spread.1.wrapping_mul(4)));
    let four = |index: usize| {
        let offset = stride.wrapping_mul(index as isize);
        let runs = firsts.map(|first| first.wrapping_offset(offset).cast::<MaybeUninit<T>>());
        // SAFETY: it is given only four runs that both sides have.
        unsafe {
            if IS_PACKING {
                gather(runs, packed.add(index))
            } else {
                scatter(packed.add(index), runs)
            }
        }
    };
    let mut done = 0;
    if !IS_PACKING {
        let len = steps * size_of::<[T; 16]>();
        let ask = |at: usize| prefetch(packed.cast::<u8>().wrapping_add(at));
        (0..len.min(AHEAD_BYTES)).step_by(64).for_each(ask);
        for at in (AHEAD_BYTES..len).step_by(size_of::<[T; 8]>()) {
            ask(at);
            four(done);
            four(done + 1);
            done += 2;
        }
    }
    (done..4 * steps).for_each(four);
}

#[inline(always)]
fn prefetch(_line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has this instruction, which changes nothing and never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_line.cast());
    }
}

/// Stores to lines that a peer has read wait in a queue, so they are made as wide as can be.
///
/// # Safety
///
/// All the pointers are valid, though perhaps not aligned.
#[inline(always)]
unsafe fn gather<T>(runs: [*mut MaybeUninit<T>; 4], packed: *mut [MaybeUninit<T>; 4]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has these instructions, and each arm moves four `T`s.
    unsafe {
        use std::arch::x86_64::*;
        let vectors = packed.cast::<__m128i>();
        if size_of::<T>() == 8 {
            let [a, b, c, d] = runs.map(|run| _mm_loadu_si64(run.cast()));
            _mm_storeu_si128(vectors, _mm_unpacklo_epi64(a, b));
            return _mm_storeu_si128(vectors.add(1), _mm_unpacklo_epi64(c, d));
        } else if size_of::<T>() == 4 {
            let [a, b, c, d] = runs.map(|run| _mm_loadu_si32(run.cast()));
            let halves = (_mm_unpacklo_epi32(a, b), _mm_unpacklo_epi32(c, d));
            return _mm_storeu_si128(vectors, _mm_unpacklo_epi64(halves.0, halves.1));
        }
    }
    // SAFETY: the caller's promise.
    unsafe { packed.write_unaligned(runs.map(|run| run.read_unaligned())) }
}

/// # Safety
///
/// As for [`gather`].
#[inline(always)]
unsafe fn scatter<T>(packed: *mut [MaybeUninit<T>; 4], runs: [*mut MaybeUninit<T>; 4]) {
    // SAFETY: the caller's promise.
    unsafe {
        let [a, b, c, d] = packed.read_unaligned();
        runs[0].write_unaligned(a);
        runs[1].write_unaligned(b);
        runs[2].write_unaligned(c);
        runs[3].write_unaligned(d);
    }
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
