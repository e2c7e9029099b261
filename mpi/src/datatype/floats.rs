//! The floating-point types that Rust does not have, from `long_double.c`.
#![allow(unsafe_code)]

use super::kernels::Kernel;
use crate::abi::{self, Op};

type Function = unsafe extern "C" fn(*const u8, *mut u8, len: usize, is_ours_left: bool);

/// What the C compiler knows of a type. It has no functions if the compiler lacks the type.
#[repr(C)]
pub struct Float {
    pub size: usize,
    pub align: usize,
    /// The bits of the significand.
    pub digits: usize,
    functions: [Option<Function>; 8],
}

unsafe extern "C" {
    /// Long double, and IEEE's formats of 128 and of 16 bits.
    safe static shmlink_floats: [Float; 3];
}

pub const LONG_DOUBLE: usize = 0;
pub const QUAD: usize = 1;
pub const HALF: usize = 2;

pub fn get(which: usize) -> &'static Float {
    &shmlink_floats[which]
}

fn kernel<const WHICH: usize, const FUNCTION: usize>() -> Option<Kernel> {
    get(WHICH).functions[FUNCTION]?;
    Some(|theirs, ours, order| {
        let function = get(WHICH).functions[FUNCTION].expect("it has been checked");
        assert_eq!(theirs.len(), ours.len());
        // SAFETY: both hold that many bytes, which are whole items.
        unsafe { function(theirs.as_ptr(), ours.as_mut_ptr(), ours.len(), order) }
    })
}

macro_rules! kernels {
    ($($name:ident: $($op:ident $function:literal),*;)*) => {$(
        pub fn $name<const WHICH: usize>(op: Op) -> Option<Kernel> {
            match op {
                $(abi::$op => kernel::<WHICH, $function>(),)*
                _ => None,
            }
        }
    )*};
}

kernels! {
    real: SUM 0, PROD 1, MIN 2, MAX 3;
    complex: SUM 4, PROD 5;
    located: MINLOC 6, MAXLOC 7;
}
