//! The operators of reductions. Any closure `FnMut(T, T) -> T` is one too.

use std::marker::PhantomData;

use bytemuck::Pod;

use crate::Element;

mod sealed {
    pub trait Lanes: bytemuck::Pod {
        type Lane: crate::Element;
    }
}

/// What typed calls carry: an [`Element`], or an array of them. It means the same to processes of
/// any byte order.
pub trait Datum: sealed::Lanes + Send + Sync {}

impl<T: Element> Datum for T {}
impl<T: Element> sealed::Lanes for T {
    type Lane = T;
}
impl<T: Element, const N: usize> Datum for [T; N] {}
impl<T: Element, const N: usize> sealed::Lanes for [T; N] {
    type Lane = T;
}

/// The name and the size of the numbers in a `T`.
pub(super) const fn lane_of<T: Datum>() -> (&'static str, usize) {
    (<T::Lane as crate::platform::Bits>::NAME, size_of::<T::Lane>())
}

/// Turns numbers of `lane` bytes into little-endian ones, or back.
#[inline(always)]
pub(super) fn swap_if_big_endian(bytes: &mut [u8], lane: usize) {
    if cfg!(target_endian = "big") {
        bytes.chunks_exact_mut(lane).for_each(<[u8]>::reverse);
    }
}

/// The same for the bytes of some `T`.
#[inline(always)]
pub(crate) fn to_wire<T: Datum>(bytes: &mut [u8]) {
    swap_if_big_endian(bytes, lane_of::<T>().1);
}

/// How a reduction combines two values. It must be associative, and need not be commutative: the
/// lower ranks' value is always on the left.
pub trait Operator<T> {
    /// Combines two slices of one length into `ours`. It may spoil `theirs`.
    #[doc(hidden)]
    fn combine(&mut self, ours: &mut [T], theirs: &mut [T], is_ours_left: bool);

    /// The same, if it needs no leave to spoil `theirs`. Otherwise it does nothing, and says so.
    #[doc(hidden)]
    fn try_combine(&mut self, _ours: &mut [T], _theirs: &[T], _is_ours_left: bool) -> bool {
        false
    }

    /// Whether it runs no code of the program's.
    #[doc(hidden)]
    fn is_predefined(&self) -> bool {
        false
    }

    /// How many values belong together.
    #[doc(hidden)]
    fn unit(&self) -> usize {
        1
    }
}

/// Two plain loops, which the compiler vectorises.
impl<T: Copy, F: FnMut(T, T) -> T> Operator<T> for F {
    #[inline]
    fn combine(&mut self, ours: &mut [T], theirs: &mut [T], is_ours_left: bool) {
        self.try_combine(ours, theirs, is_ours_left);
    }

    #[inline]
    fn try_combine(&mut self, ours: &mut [T], theirs: &[T], is_ours_left: bool) -> bool {
        let pairs = ours.iter_mut().zip(theirs);
        if is_ours_left {
            pairs.for_each(|(ours, theirs)| *ours = self(*ours, *theirs));
        } else {
            pairs.for_each(|(ours, theirs)| *ours = self(*theirs, *ours));
        }
        true
    }
}

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident: $([$($type:ty),*] $combine:expr),*;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name;
        $($(impl Operator<$type> for $name {
            #[inline]
            fn combine(&mut self, ours: &mut [$type], theirs: &mut [$type], is_ours_left: bool) {
                self.try_combine(ours, theirs, is_ours_left);
            }

            #[inline]
            fn try_combine(&mut self, ours: &mut [$type], theirs: &[$type], is_ours_left: bool) -> bool {
                fn typed(combine: impl Fn($type, $type) -> $type) -> impl Operator<$type> {
                    combine
                }
                typed($combine).try_combine(ours, theirs, is_ours_left)
            }

            fn is_predefined(&self) -> bool {
                true
            }
        })*)*
    )*};
}

macro_rules! every_operator {
    ($($int:ty),*) => {
        operators! {
            /// The sum. That of integers wraps.
            Sum: [$($int),*] |a, b| a.wrapping_add(b), [f32, f64] |a, b| a + b;
            /// The product. That of integers wraps.
            Product: [$($int),*] |a, b| a.wrapping_mul(b), [f32, f64] |a, b| a * b;
            /// The least. If either float is NaN, it is the left one.
            Min: [$($int,)* f32, f64] |a, b| if b < a { b } else { a };
            /// The greatest. If either float is NaN, it is the left one.
            Max: [$($int,)* f32, f64] |a, b| if b > a { b } else { a };
            /// Of pairs `[value, location]`, the least value with its lowest location.
            MinLoc: [$([$int; 2],)* [f32; 2], [f64; 2]]
                |a, b| if (b[0] < a[0]) | (b[0] == a[0]) & (b[1] < a[1]) { b } else { a };
            /// Of pairs `[value, location]`, the greatest value with its lowest location.
            MaxLoc: [$([$int; 2],)* [f32; 2], [f64; 2]]
                |a, b| if (b[0] > a[0]) | (b[0] == a[0]) & (b[1] < a[1]) { b } else { a };
            /// 1 if neither integer is 0, and otherwise 0.
            And: [$($int),*] |a, b| ((a != 0) & (b != 0)).into();
            /// 1 if either integer is not 0, and otherwise 0.
            Or: [$($int),*] |a, b| ((a != 0) | (b != 0)).into();
            /// 1 if just one of the integers is not 0, and otherwise 0.
            Xor: [$($int),*] |a, b| ((a != 0) ^ (b != 0)).into();
            /// The bitwise `&`.
            BitAnd: [$($int),*] |a, b| a & b;
            /// The bitwise `|`.
            BitOr: [$($int),*] |a, b| a | b;
            /// The bitwise `^`.
            BitXor: [$($int),*] |a, b| a ^ b;
        }
    };
}
every_operator!(u8, i8, u16, i16, u32, i32, u64, i64);

/// An operator on whole slices of records, as MPI's user-defined operators are.
#[derive(Clone, Copy, Debug)]
pub struct Slices<F> {
    record: usize,
    combine: F,
}

impl<F> Slices<F> {
    /// `combine(left, right)` leaves its result in `right`. The slices have one length, and hold
    /// whole records of `record` values each. A record may have at most 256 MiB.
    pub fn new<T>(record: usize, combine: F) -> Self
    where
        F: FnMut(&[T], &mut [T]),
    {
        Self { record, combine }
    }
}

impl<T: Copy, F: FnMut(&[T], &mut [T])> Operator<T> for Slices<F> {
    fn combine(&mut self, ours: &mut [T], theirs: &mut [T], is_ours_left: bool) {
        if is_ours_left {
            (self.combine)(ours, theirs);
            ours.copy_from_slice(theirs);
        } else {
            (self.combine)(theirs, ours);
        }
    }

    fn unit(&self) -> usize {
        self.record
    }
}

/// Stands for the operator of a call that reduces nothing. It has no values outside this crate.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unused;

impl<T> Operator<T> for Unused {
    fn combine(&mut self, _: &mut [T], _: &mut [T], _: bool) {}
}

/// An operator on bytes that are aligned for its type.
pub(crate) trait Kernel {
    fn combine(&mut self, ours: &mut [u8], theirs: &mut [u8], is_ours_left: bool);

    fn try_combine(&mut self, ours: &mut [u8], theirs: &[u8], is_ours_left: bool) -> bool;

    fn is_predefined(&self) -> bool;
}

pub(crate) struct Typed<T, O>(pub(super) O, pub(super) PhantomData<T>);

impl<T: Pod, O: Operator<T>> Kernel for Typed<T, O> {
    fn combine(&mut self, ours: &mut [u8], theirs: &mut [u8], is_ours_left: bool) {
        if !ours.is_empty() {
            let (ours, theirs) = (bytemuck::cast_slice_mut(ours), bytemuck::cast_slice_mut(theirs));
            self.0.combine(ours, theirs, is_ours_left);
        }
    }

    fn try_combine(&mut self, ours: &mut [u8], theirs: &[u8], is_ours_left: bool) -> bool {
        use bytemuck::{cast_slice, cast_slice_mut};
        ours.is_empty()
            || self.0.try_combine(cast_slice_mut(ours), cast_slice(theirs), is_ours_left)
    }

    fn is_predefined(&self) -> bool {
        self.0.is_predefined()
    }
}
