//! The predefined types that have no name: Fortran's by precision and range, and further pairs.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use super::floats::{self, LONG_DOUBLE};
use super::handles::{Contents, Datatype};
use super::kernels::{Kernels, located};
use super::layout::Layout;
use super::predefined::{PAIRS, pair};
use crate::abi;
use crate::error::{Result, error, require};
use crate::sync::lock;

/// By their combiners and arguments. They are never freed.
static MADE: Mutex<BTreeMap<(c_int, [isize; 2]), abi::Datatype>> = Mutex::new(BTreeMap::new());

fn once(
    key: (c_int, [isize; 2]),
    make: impl FnOnce() -> Result<abi::Datatype>,
) -> Result<abi::Datatype> {
    let mut made = lock(&MADE);
    let handle = made.get(&key).copied().map_or_else(make, Ok)?;
    made.insert(key, handle);
    Ok(handle)
}

fn create(layout: Arc<Layout>, contents: Contents, kernels: Kernels) -> Result<abi::Datatype> {
    Datatype::create_with(layout, contents, |new| {
        (new.kernels, new.is_committed) = (kernels, true.into());
        Ok(())
    })
}

fn like(named: abi::Datatype, combiner: c_int, numbers: &[c_int]) -> Result<abi::Datatype> {
    once((combiner, [numbers[0] as isize, numbers[numbers.len() - 1] as isize]), || {
        let (named, numbers) =
            (Datatype::get(named)?, numbers.iter().map(|&it| it.into()).collect());
        create(named.layout.clone(), Contents { combiner, numbers, types: vec![] }, named.kernels)
    })
}

/// What `selected_int_kind` chooses.
pub fn integer(range: c_int) -> Result<abi::Datatype> {
    use abi::*;
    let kinds = [(2, INTEGER1), (4, INTEGER2), (9, INTEGER4), (18, INTEGER8), (38, INTEGER16)];
    let kind = kinds.into_iter().find(|kind| range <= kind.0).filter(|_| range != UNDEFINED);
    let (_, named) = kind.ok_or_else(|| error!(ERR_ARG, "no integer has a range of {range}"))?;
    like(named, COMBINER_F90_INTEGER, &[range])
}

/// What `selected_real_kind` chooses, for a real or a complex `combiner`.
pub fn float(combiner: c_int, precision: c_int, range: c_int) -> Result<abi::Datatype> {
    let is_given = (precision, range) != (abi::UNDEFINED, abi::UNDEFINED);
    require!(is_given, ERR_ARG, "the precision and the range are both MPI_UNDEFINED");
    // Only x86 has a kind between those of 8 and of 16 bytes.
    let extended = if floats::get(LONG_DOUBLE).digits == 64 { (18, 4931) } else { (15, 307) };
    let kinds = [
        ((6, 37), abi::REAL4, abi::COMPLEX8),
        ((15, 307), abi::REAL8, abi::COMPLEX16),
        (extended, abi::LONG_DOUBLE, abi::C_LONG_DOUBLE_COMPLEX),
        ((33, 4931), abi::REAL16, abi::COMPLEX32),
    ];
    let kind = kinds.into_iter().find(|(most, ..)| precision <= most.0 && range <= most.1);
    let none = || error!(ERR_ARG, "no real has a precision of {precision} and a range of {range}");
    let (_, real, complex) = kind.ok_or_else(none)?;
    like(
        if combiner == abi::COMBINER_F90_REAL { real } else { complex },
        combiner,
        &[precision, range],
    )
}

/// Evaluates `$then` with `$type` as the Rust type of a basic integer type.
macro_rules! with_integer {
    ($handle:expr, $type:ident => $then:expr) => {{
        use abi::*;
        let is_signed = match $handle {
            SIGNED_CHAR | SHORT | INT | LONG | LONG_LONG | AINT | COUNT | OFFSET | INT8_T | INT16_T
            | INT32_T | INT64_T | INTEGER | INTEGER1 | INTEGER2 | INTEGER4 | INTEGER8 => true,
            UNSIGNED_CHAR | UNSIGNED_SHORT | UNSIGNED | UNSIGNED_LONG | UNSIGNED_LONG_LONG | UINT8_T
            | UINT16_T | UINT32_T | UINT64_T => false,
            _ => return None,
        };
        with_integer!(@ (is_signed, super::Datatype::basic_size($handle)?), $type => $then;
            (true, 1) i8, (true, 2) i16, (true, 4) i32, (true, _) i64,
            (false, 1) u8, (false, 2) u16, (false, 4) u32, (false, _) u64)
    }};
    (@ $key:expr, $type:ident => $then:expr; $($case:tt $rust:ty),*) => {
        match $key {$($case => {
            type $type = $rust;
            $then
        })*}
    };
}

fn pair_kernels(value: abi::Datatype, index: abi::Datatype) -> Option<Kernels> {
    fn with<Value: bytemuck::Pod + PartialOrd>(index: abi::Datatype) -> Option<Kernels> {
        with_integer!(index, Index => Some(located::<Value, Index>))
    }
    match value {
        abi::FLOAT | abi::REAL | abi::REAL4 => with::<f32>(index),
        abi::DOUBLE | abi::DOUBLE_PRECISION | abi::REAL8 => with::<f64>(index),
        _ => with_integer!(value, Value => with::<Value>(index)),
    }
}

/// The pair of a value and an index, or `MPI_DATATYPE_NULL` if there is none.
pub fn value_and_index(value: abi::Datatype, index: abi::Datatype) -> Result<abi::Datatype> {
    let types = vec![Datatype::get(value)?, Datatype::get(index)?];
    if let Some(&(named, ..)) = PAIRS.iter().find(|it| (it.2, it.3) == (value, index)) {
        return Ok(named);
    }
    let Some(kernels) = pair_kernels(value, index) else { return Ok(abi::DATATYPE_NULL) };
    let combiner = abi::COMBINER_VALUE_INDEX;
    once((combiner, [value.0 as isize, index.0 as isize]), || {
        let layout = pair(&types[0].layout, &types[1].layout).into();
        create(layout, Contents { combiner, numbers: vec![], types }, kernels)
    })
}
