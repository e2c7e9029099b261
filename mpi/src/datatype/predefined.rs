//! The predefined datatypes. Those of Fortran are as gfortran has them by default.

use std::ffi::{
    c_char, c_int, c_long, c_longlong, c_short, c_uint, c_ulong, c_ulonglong, c_ushort,
};
use std::sync::Arc;

use super::floats::{self, HALF, LONG_DOUBLE, QUAD};
use super::kernels::{self, Kernels};
use super::layout::{Layout, Part};
use crate::abi;

pub struct Definition {
    pub handle: abi::Datatype,
    /// Without `MPI_`.
    pub name: &'static str,
    pub layout: Arc<Layout>,
    pub kernels: Kernels,
}

/// The pairs that have names, with the types of their values and their indices.
pub const PAIRS: [(abi::Datatype, &str, abi::Datatype, abi::Datatype, Kernels); 9] = {
    use abi::*;
    use kernels::located;
    [
        (FLOAT_INT, "FLOAT_INT", FLOAT, INT, located::<f32, c_int>),
        (DOUBLE_INT, "DOUBLE_INT", DOUBLE, INT, located::<f64, c_int>),
        (LONG_INT, "LONG_INT", LONG, INT, located::<c_long, c_int>),
        (_2INT, "2INT", INT, INT, located::<c_int, c_int>),
        (SHORT_INT, "SHORT_INT", SHORT, INT, located::<c_short, c_int>),
        (
            LONG_DOUBLE_INT,
            "LONG_DOUBLE_INT",
            LONG_DOUBLE,
            INT,
            floats::located::<{ floats::LONG_DOUBLE }>,
        ),
        (_2REAL, "2REAL", REAL, REAL, located::<f32, f32>),
        (
            _2DOUBLE_PRECISION,
            "2DOUBLE_PRECISION",
            DOUBLE_PRECISION,
            DOUBLE_PRECISION,
            located::<f64, f64>,
        ),
        (_2INTEGER, "2INTEGER", INTEGER, INTEGER, located::<i32, i32>),
    ]
};

/// A value and its index, as C lays them out.
fn pair(value: &Arc<Layout>, index: &Arc<Layout>) -> Layout {
    let index = Part::block(value.size.next_multiple_of(index.align) as i64, 1, index);
    Layout::new(vec![Part::block(0, 1, value), index]).expect("it is small").padded()
}

pub fn all() -> Vec<Definition> {
    let mut all = Vec::<Definition>::new();
    macro_rules! add {
        ($name:ident, $layout:expr, $kernels:expr) => {{
            let (handle, name, layout) = (abi::$name, stringify!($name), Arc::new($layout));
            all.push(Definition { handle, name, layout, kernels: $kernels });
        }};
    }
    macro_rules! basic {
        ($kernels:ident $values:literal: $($name:ident $type:ty),*) => {$(add!(
            $name,
            Layout::basic(abi::$name, $values * size_of::<$type>(), align_of::<$type>()),
            kernels::$kernels::<$type>
        );)*};
    }
    basic!(integer 1: SHORT c_short, INT c_int, LONG c_long, LONG_LONG c_longlong);
    basic!(integer 1: UNSIGNED_SHORT c_ushort, UNSIGNED c_uint, UNSIGNED_LONG c_ulong);
    basic!(integer 1: UNSIGNED_LONG_LONG c_ulonglong, AINT isize, COUNT i64, OFFSET i64);
    // The standard gives `MPI_CHAR` and `MPI_CHARACTER` no operators, but programs rely on them.
    basic!(integer 1: CHAR c_char, SIGNED_CHAR i8, UNSIGNED_CHAR u8, CHARACTER u8);
    basic!(integer 1: INT8_T i8, INT16_T i16, INT32_T i32, INT64_T i64);
    basic!(integer 1: UINT8_T u8, UINT16_T u16, UINT32_T u32, UINT64_T u64);
    basic!(integer 1: INTEGER i32, INTEGER1 i8, INTEGER2 i16, INTEGER4 i32, INTEGER8 i64);
    basic!(integer 1: INTEGER16 i128);
    basic!(real 1: FLOAT f32, DOUBLE f64, REAL f32, DOUBLE_PRECISION f64, REAL4 f32, REAL8 f64);
    basic!(complex 2: C_FLOAT_COMPLEX f32, CXX_FLOAT_COMPLEX f32, COMPLEX f32, COMPLEX8 f32);
    basic!(complex 2: C_DOUBLE_COMPLEX f64, CXX_DOUBLE_COMPLEX f64);
    basic!(complex 2: DOUBLE_COMPLEX f64, COMPLEX16 f64);
    basic!(logical 1: C_BOOL u8, CXX_BOOL u8, LOGICAL i32);
    basic!(logical 1: LOGICAL1 i8, LOGICAL2 i16, LOGICAL4 i32, LOGICAL8 i64, LOGICAL16 i128);
    basic!(bitwise 1: BYTE u8);
    let wide = size_of::<libc::wchar_t>();
    add!(PACKED, Layout::basic(abi::PACKED, 1, 1), kernels::none);
    add!(WCHAR, Layout::basic(abi::WCHAR, wide, wide), kernels::none);

    macro_rules! float {
        ($kernels:ident $values:literal: $($name:ident $which:ident),*) => {$(add!(
            $name,
            Layout::basic(abi::$name, $values * floats::get($which).size, floats::get($which).align),
            floats::$kernels::<$which>
        );)*};
    }
    float!(real 1: LONG_DOUBLE LONG_DOUBLE, REAL16 QUAD, REAL2 HALF);
    float!(complex 2: C_LONG_DOUBLE_COMPLEX LONG_DOUBLE, CXX_LONG_DOUBLE_COMPLEX LONG_DOUBLE);
    float!(complex 2: COMPLEX32 QUAD, COMPLEX4 HALF);

    for (handle, name, value, index, kernels) in PAIRS {
        let of = |basic| &all.iter().find(|it| it.handle == basic).expect("it is basic").layout;
        let mut layout = pair(of(value), of(index));
        layout.predefined = Some(handle);
        all.push(Definition { handle, name, layout: layout.into(), kernels });
    }
    all
}
