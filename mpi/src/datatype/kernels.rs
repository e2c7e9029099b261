//! The predefined operators, for each basic type.

use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};
use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

use crate::abi::{self, Op};

/// Combines packed items into as many of `ours`, which may be either operand. None need be aligned.
pub type Kernel = fn(theirs: &[u8], ours: &mut [u8], is_ours_left: bool);
/// The operators that a type has.
pub type Kernels = fn(Op) -> Option<Kernel>;

/// Runs the loop with the widest vectors that pay. They round as single operations do.
#[inline(always)]
fn each<T: Pod>(theirs: &[u8], ours: &mut [u8], combine: impl Fn(T, T) -> T) {
    #[cfg(target_arch = "x86_64")]
    if ours.len() >= 128 && is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide<T: Pod>(theirs: &[u8], ours: &mut [u8], combine: impl Fn(T, T) -> T) {
            in_turn(theirs, ours, combine);
        }
        #[allow(unsafe_code)]
        // SAFETY: the processor has these instructions.
        return unsafe { wide(theirs, ours, combine) };
    }
    in_turn(theirs, ours, combine);
}

#[inline(always)]
fn in_turn<T: Pod>(theirs: &[u8], ours: &mut [u8], combine: impl Fn(T, T) -> T) {
    for (a, b) in theirs.chunks_exact(size_of::<T>()).zip(ours.chunks_exact_mut(size_of::<T>())) {
        b.copy_from_slice(bytes_of(&combine(pod_read_unaligned(a), pod_read_unaligned(b))));
    }
}

/// The same as [`each`] where the result is one of two floats. The fence keeps the compiler from
/// storing only those that change, by a mask, which takes five times as long on AMD's processors.
#[inline(always)]
fn choosing<T: Pod>(theirs: &[u8], ours: &mut [u8], choose: impl Fn(T, T) -> T) {
    let (blocks, rest) = ours.split_at_mut(ours.len() - ours.len() % size_of::<[T; 16]>());
    in_turn(&theirs[blocks.len()..], rest, &choose);
    each(theirs, blocks, |a: [T; 16], b: [T; 16]| {
        let chosen = std::array::from_fn(|at| choose(a[at], b[at]));
        compiler_fence(Ordering::SeqCst);
        chosen
    });
}

/// The order matters even to the predefined operators, where a float is NaN or a zero has a sign.
macro_rules! kernel {
    (either way $combine:expr) => {
        |theirs, ours, _| each(theirs, ours, $combine)
    };
    ($loop:ident, $combine:expr) => {
        |theirs, ours, is_ours_left| match is_ours_left {
            true => $loop(theirs, ours, |theirs, ours| $combine(ours, theirs)),
            false => $loop(theirs, ours, $combine),
        }
    };
}

pub trait Arithmetic: Pod + PartialOrd + Add<Output = Self> + Mul<Output = Self> {}
impl<T: Pod + PartialOrd + Add<Output = T> + Mul<Output = T>> Arithmetic for T {}

pub trait Bits: Pod + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> {}
impl<T: Pod + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>> Bits for T {}

pub fn none(_: Op) -> Option<Kernel> {
    None
}

pub fn integer<T: Bits + Ord + From<bool>>(op: Op) -> Option<Kernel>
where
    Wrapping<T>: Arithmetic,
{
    Some(match op {
        abi::SUM => kernel!(either way Wrapping::<T>::add),
        abi::PROD => kernel!(either way Wrapping::<T>::mul),
        abi::MIN => kernel!(either way T::min),
        abi::MAX => kernel!(either way T::max),
        _ => return logical::<T>(op).or(bitwise::<T>(op)),
    })
}

pub fn real<T: Arithmetic>(op: Op) -> Option<Kernel> {
    Some(match op {
        abi::SUM => kernel!(each, T::add),
        abi::PROD => kernel!(each, T::mul),
        abi::MIN => kernel!(choosing, |a: T, b: T| if a < b { a } else { b }),
        abi::MAX => kernel!(choosing, |a: T, b: T| if a > b { a } else { b }),
        _ => return None,
    })
}

pub fn complex<T: Arithmetic + Sub<Output = T>>(op: Op) -> Option<Kernel> {
    match op {
        abi::SUM => real::<T>(op),
        abi::PROD => {
            Some(kernel!(each, |[a, b]: [T; 2], [c, d]: [T; 2]| [a * c - b * d, a * d + b * c]))
        }
        _ => None,
    }
}

pub fn logical<T: Pod + PartialEq + From<bool>>(op: Op) -> Option<Kernel> {
    fn truths<T: Pod + PartialEq + From<bool>>(
        combine: impl Fn(bool, bool) -> bool,
    ) -> impl Fn(T, T) -> T {
        move |a, b| combine(a != T::zeroed(), b != T::zeroed()).into()
    }
    Some(match op {
        abi::LAND => kernel!(either way truths::<T>(bool::bitand)),
        abi::LOR => kernel!(either way truths::<T>(bool::bitor)),
        abi::LXOR => kernel!(either way truths::<T>(bool::bitxor)),
        _ => return None,
    })
}

pub fn bitwise<T: Bits>(op: Op) -> Option<Kernel> {
    Some(match op {
        abi::BAND => kernel!(either way T::bitand),
        abi::BOR => kernel!(either way T::bitor),
        abi::BXOR => kernel!(either way T::bitxor),
        _ => return None,
    })
}

/// For a value and its index. Among equal values, the lowest index wins.
pub fn located<T: Pod + PartialOrd, Index: Pod + PartialOrd>(op: Op) -> Option<Kernel> {
    #[inline(always)]
    fn pick<T: Pod + PartialEq, Index: Pod + PartialOrd>(
        theirs: &[u8],
        ours: &mut [u8],
        is_ours_left: bool,
        beats: fn(&T, &T) -> bool,
    ) {
        let (len, read) = (size_of::<T>() + size_of::<Index>(), |pair: &[u8]| -> (T, Index) {
            let (value, index) = pair.split_at(size_of::<T>());
            (pod_read_unaligned(value), pod_read_unaligned(index))
        });
        for (from, to) in theirs.chunks_exact(len).zip(ours.chunks_exact_mut(len)) {
            let (a, b) = if is_ours_left { (read(to), read(from)) } else { (read(from), read(to)) };
            if (beats(&a.0, &b.0) || a.0 == b.0 && a.1 < b.1) != is_ours_left {
                to.copy_from_slice(from);
            }
        }
    }
    match op {
        abi::MINLOC => Some(|theirs, ours, order| pick::<T, Index>(theirs, ours, order, T::lt)),
        abi::MAXLOC => Some(|theirs, ours, order| pick::<T, Index>(theirs, ours, order, T::gt)),
        _ => None,
    }
}
