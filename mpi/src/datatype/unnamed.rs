//! The predefined types that a program asks for by their properties: Fortran's, and the pairs.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use super::floats::{self, LONG_DOUBLE};
use super::handles::{Contents, Datatype};
use super::kernels::Kernels;
use super::layout::Layout;
use super::predefined::PAIRS;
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

/// The named pair of a value and an index, or else `MPI_DATATYPE_NULL`. The standard also allows
/// pairs without a name, but mpi4py fails on those.
pub fn value_and_index(value: abi::Datatype, index: abi::Datatype) -> Result<abi::Datatype> {
    Datatype::get(value).and(Datatype::get(index))?;
    let named = PAIRS.iter().find(|it| (it.2, it.3) == (value, index));
    Ok(named.map_or(abi::DATATYPE_NULL, |it| it.0))
}
