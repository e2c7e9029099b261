//! The predefined operators, for each basic type.

use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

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

/// The order matters even to the predefined operators, where a float is NaN or a zero has a sign.
macro_rules! kernel {
    (either way $combine:expr) => {
        |theirs, ours, _| each(theirs, ours, $combine)
    };
    ($combine:expr) => {
        |theirs, ours, is_ours_left| match is_ours_left {
            true => each(theirs, ours, |theirs, ours| $combine(ours, theirs)),
            false => each(theirs, ours, $combine),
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

pub fn integer<T: Bits + PartialEq + From<bool>>(op: Op) -> Option<Kernel>
where
    Wrapping<T>: Arithmetic,
{
    real::<Wrapping<T>>(op).or(logical::<T>(op)).or(bitwise::<T>(op))
}

pub fn real<T: Arithmetic>(op: Op) -> Option<Kernel> {
    Some(match op {
        abi::SUM => kernel!(T::add),
        abi::PROD => kernel!(T::mul),
        abi::MIN => kernel!(|a: T, b: T| if a < b { a } else { b }),
        abi::MAX => kernel!(|a: T, b: T| if a > b { a } else { b }),
        _ => return None,
    })
}

pub fn complex<T: Arithmetic + Sub<Output = T>>(op: Op) -> Option<Kernel> {
    match op {
        abi::SUM => real::<T>(op),
        abi::PROD => Some(kernel!(|[a, b]: [T; 2], [c, d]: [T; 2]| [a * c - b * d, a * d + b * c])),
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
