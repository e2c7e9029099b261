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
    /// That of the constant in `abi`.
    pub name: &'static str,
    pub layout: Arc<Layout>,
    pub kernels: Kernels,
}

/// A value and its index, as C lays them out.
fn pair(handle: abi::Datatype, value: &Arc<Layout>, index: &Arc<Layout>) -> Layout {
    let index = Part::block(value.size.next_multiple_of(index.align) as i64, 1, index);
    let mut pair = Layout::new(vec![Part::block(0, 1, value), index]).expect("it is small");
    pair.predefined = Some(handle);
    pair.padded()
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

    macro_rules! pairs {
        ($($name:ident($value:ident, $index:ident) $kernels:expr;)*) => {$({
            let of = |handle| &all.iter().find(|it| it.handle == handle).expect("it is basic").layout;
            add!($name, pair(abi::$name, of(abi::$value), of(abi::$index)), $kernels);
        })*};
    }
    pairs! {
        FLOAT_INT(FLOAT, INT) kernels::located::<f32, c_int>;
        DOUBLE_INT(DOUBLE, INT) kernels::located::<f64, c_int>;
        LONG_INT(LONG, INT) kernels::located::<c_long, c_int>;
        _2INT(INT, INT) kernels::located::<c_int, c_int>;
        SHORT_INT(SHORT, INT) kernels::located::<c_short, c_int>;
        LONG_DOUBLE_INT(LONG_DOUBLE, INT) floats::located::<LONG_DOUBLE>;
        _2REAL(REAL, REAL) kernels::located::<f32, f32>;
        _2DOUBLE_PRECISION(DOUBLE_PRECISION, DOUBLE_PRECISION) kernels::located::<f64, f64>;
        _2INTEGER(INTEGER, INTEGER) kernels::located::<i32, i32>;
    }
    all
}
