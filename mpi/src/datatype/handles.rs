//! The predefined datatypes, and the table of those that the program has made.

use std::ffi::{
    c_char, c_int, c_long, c_longlong, c_short, c_uint, c_ulong, c_ulonglong, c_ushort,
};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use super::kernels::{self, Kernels, LongDouble};
use super::layout::{Layout, Part};
use crate::abi;
use crate::args::Number;
use crate::attributes::Attributes;
use crate::error::{Result, error, require};
use crate::table::{Kind, Ref, Serial, Table};

/// By their handles' distance from `MPI_DATATYPE_NULL`.
static PREDEFINED: LazyLock<[Option<Box<Datatype>>; 256]> = LazyLock::new(predefine);
static MADE: Serial<Table<Arc<Datatype>>> = Serial::new(Table::new(Kind::Datatype));

pub struct Datatype {
    pub handle: abi::Datatype,
    pub layout: Arc<Layout>,
    pub kernels: Kernels,
    pub contents: Contents,
    pub attributes: Attributes,
    pub is_committed: AtomicBool,
}

/// The arguments that a datatype was made from.
#[derive(Clone)]
pub struct Contents {
    pub combiner: c_int,
    pub numbers: Vec<Number>,
    pub types: Vec<Ref<Datatype>>,
}

impl Datatype {
    /// The size of a predefined type that has no gaps.
    #[inline(always)]
    pub fn basic_size(handle: abi::Datatype) -> Option<usize> {
        let layout = &PREDEFINED.get(handle.0.wrapping_sub(abi::DATATYPE_NULL.0))?.as_ref()?.layout;
        (layout.bounds.end == layout.size as isize).then_some(layout.size)
    }

    #[inline(always)]
    pub fn get(handle: abi::Datatype) -> Result<Ref<Self>> {
        match PREDEFINED.get(handle.0.wrapping_sub(abi::DATATYPE_NULL.0)) {
            Some(Some(predefined)) => Ok(Ref::predefined(predefined)),
            _ => Self::made(handle).map(Ref::made),
        }
    }

    fn made(handle: abi::Datatype) -> Result<Arc<Self>> {
        require!(handle != abi::DATATYPE_NULL, ERR_TYPE, "the datatype is MPI_DATATYPE_NULL");
        let made = MADE.with(|made| made.get(handle.0).cloned());
        made.ok_or_else(|| error!(ERR_TYPE, "{:#x} is no datatype of C, or was freed", handle.0))
    }

    #[inline(always)]
    pub fn committed(handle: abi::Datatype) -> Result<Ref<Self>> {
        let datatype = Self::get(handle)?;
        let is_committed = datatype.is_committed.load(Ordering::Relaxed);
        require!(is_committed, ERR_TYPE, "the datatype has not been committed");
        Ok(datatype)
    }

    pub fn create(layout: Arc<Layout>, contents: Contents) -> Result<abi::Datatype> {
        Self::create_with(layout, contents, |_| Ok(()))
    }

    /// Lets `amend` change the new type, which has its handle by then.
    pub fn create_with(
        layout: Arc<Layout>,
        contents: Contents,
        amend: impl FnOnce(&mut Self) -> Result,
    ) -> Result<abi::Datatype> {
        let handle = abi::Datatype(MADE.with(Table::reserve)?);
        let (attributes, is_committed) = Default::default();
        let mut new =
            Self { handle, layout, kernels: kernels::none, contents, attributes, is_committed };
        amend(&mut new).inspect_err(|_| new.free_handle())?;
        MADE.with(|made| *made.slot(handle.0).expect("it is reserved") = Some(Arc::new(new)));
        Ok(handle)
    }

    pub fn free_handle(&self) {
        MADE.with(|made| made.remove(self.handle.0));
    }
}

fn basic<T>() -> Layout {
    Layout::basic(size_of::<T>(), align_of::<T>())
}

/// A value and an `int`, as C lays them out.
fn pair(value: Layout) -> Layout {
    let index = Part::block(value.size.next_multiple_of(4) as i64, 1, &basic::<c_int>().into());
    Layout::new(vec![Part::block(0, 1, &value.into()), index]).expect("it is small").padded()
}

fn predefine() -> [Option<Box<Datatype>>; 256] {
    let mut all = [const { None }; 256];
    let mut add = |handle: abi::Datatype, name, layout, kernels: Kernels| {
        let (layout, attributes) = (Arc::new(layout), Attributes::named(name));
        let contents = Contents { combiner: abi::COMBINER_NAMED, numbers: vec![], types: vec![] };
        let is_committed = true.into();
        let datatype = Datatype { handle, layout, kernels, contents, attributes, is_committed };
        all[handle.0 - abi::DATATYPE_NULL.0] = Some(Box::new(datatype));
    };
    macro_rules! add {
        ($layout:expr, $kernels:expr => $($name:ident)*) => {
            $(add(abi::$name, concat!("MPI_", stringify!($name)), $layout, $kernels);)*
        };
        ($kernels:ident: $($name:ident $type:ty),*) => {
            $(add!(basic::<$type>(), kernels::$kernels::<$type> => $name);)*
        };
    }
    add!(integer: SHORT c_short, INT c_int, LONG c_long, LONG_LONG c_longlong);
    add!(integer: UNSIGNED_SHORT c_ushort, UNSIGNED c_uint, UNSIGNED_LONG c_ulong);
    add!(integer: UNSIGNED_LONG_LONG c_ulonglong, AINT isize, COUNT i64, OFFSET i64);
    // The standard gives `MPI_CHAR` no operators, but programs rely on them.
    add!(integer: CHAR c_char, SIGNED_CHAR i8, UNSIGNED_CHAR u8);
    add!(integer: INT8_T i8, INT16_T i16, INT32_T i32, INT64_T i64);
    add!(integer: UINT8_T u8, UINT16_T u16, UINT32_T u32, UINT64_T u64);
    add!(real: FLOAT f32, DOUBLE f64);
    add!(basic::<[f32; 2]>(), kernels::complex::<f32> => C_FLOAT_COMPLEX CXX_FLOAT_COMPLEX);
    add!(basic::<[f64; 2]>(), kernels::complex::<f64> => C_DOUBLE_COMPLEX CXX_DOUBLE_COMPLEX);
    add!(basic::<u8>(), kernels::logical::<u8> => C_BOOL CXX_BOOL);
    add!(basic::<u8>(), kernels::bitwise::<u8> => BYTE);
    add!(basic::<u8>(), kernels::none => PACKED);
    add!(basic::<libc::wchar_t>(), kernels::none => WCHAR);
    add!(pair(basic::<f32>()), kernels::located::<f32> => FLOAT_INT);
    add!(pair(basic::<f64>()), kernels::located::<f64> => DOUBLE_INT);
    add!(pair(basic::<c_long>()), kernels::located::<c_long> => LONG_INT);
    add!(pair(basic::<c_short>()), kernels::located::<c_short> => SHORT_INT);
    add(abi::_2INT, "MPI_2INT", pair(basic::<c_int>()), kernels::located::<c_int>);

    let long = |count| Layout::basic(count * LongDouble::size(), LongDouble::align());
    add!(long(1), LongDouble::real => LONG_DOUBLE);
    add!(long(2), LongDouble::complex => C_LONG_DOUBLE_COMPLEX CXX_LONG_DOUBLE_COMPLEX);
    add!(pair(long(1)), LongDouble::located => LONG_DOUBLE_INT);
    all
}
