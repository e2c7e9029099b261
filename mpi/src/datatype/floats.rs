//! The floating-point types that Rust does not have, from `long_double.c`.
#![allow(unsafe_code)]

use super::kernels::Kernel;
use crate::abi::{self, Op};
use crate::error::{Result, require};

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
    fn shmlink_convert_long_double(from: *const u8, to: *mut u8, is_widening: bool) -> bool;
}

pub const LONG_DOUBLE: usize = 0;
pub const QUAD: usize = 1;
pub const HALF: usize = 2;

pub fn get(which: usize) -> &'static Float {
    &shmlink_floats[which]
}

/// Converts long doubles to IEEE's format of 128 bits, or else back, in this machine's byte order.
pub fn convert(from: &[u8], to: &mut [u8], is_widening: bool) -> Result {
    let (narrow, wide) = (get(LONG_DOUBLE).size, get(QUAD).size);
    let lens = if is_widening { (narrow, wide) } else { (wide, narrow) };
    for (from, to) in from.chunks_exact(lens.0).zip(to.chunks_exact_mut(lens.1)) {
        // SAFETY: each has the length of its format.
        let is_done =
            unsafe { shmlink_convert_long_double(from.as_ptr(), to.as_mut_ptr(), is_widening) };
        require!(is_done, ERR_CONVERSION, "the library's C compiler had no float of 128 bits");
    }
    Ok(())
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
