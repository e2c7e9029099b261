//! Types that are chosen by their properties, and what the library takes Fortran's to be.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use super::New;
use crate::abi;
use crate::args::{Address, Out};
use crate::calls::Info;
use crate::datatype::{Data, Datatype, unnamed};
use crate::error::{Result, error, require};

const SIZES: [(&str, &str); 4] = [
    ("mpi_logical_size", "4"),
    ("mpi_integer_size", "4"),
    ("mpi_real_size", "4"),
    ("mpi_double_precision_size", "8"),
];

const OPTIONAL_TYPES: [&str; 19] = [
    "logical1",
    "logical2",
    "logical4",
    "logical8",
    "logical16",
    "integer1",
    "integer2",
    "integer4",
    "integer8",
    "integer16",
    "real2",
    "real4",
    "real8",
    "real16",
    "complex4",
    "complex8",
    "complex16",
    "complex32",
    "double_complex",
];

pub fn type_create_f90_integer(range: c_int, new: New) -> Result {
    new.set_with(|| unnamed::integer(range))
}

pub fn type_create_f90_real(precision: c_int, range: c_int, new: New) -> Result {
    new.set_with(|| unnamed::float(abi::COMBINER_F90_REAL, precision, range))
}

pub fn type_create_f90_complex(precision: c_int, range: c_int, new: New) -> Result {
    new.set_with(|| unnamed::float(abi::COMBINER_F90_COMPLEX, precision, range))
}

pub fn type_get_value_index(value: abi::Datatype, index: abi::Datatype, pair: New) -> Result {
    pair.set_with(|| unnamed::value_and_index(value, index))
}

pub fn type_match_size(class: c_int, size: c_int, found: New) -> Result {
    use abi::*;
    let types: &[_] = match class {
        TYPECLASS_INTEGER => &[INTEGER1, INTEGER2, INTEGER4, INTEGER8, INTEGER16],
        TYPECLASS_REAL => &[REAL2, REAL4, REAL8, REAL16],
        TYPECLASS_COMPLEX => &[COMPLEX4, COMPLEX8, COMPLEX16, COMPLEX32],
        _ => return Err(error!(ERR_ARG, "{class} is no class of types")),
    };
    let fits = |&&it: &&_| self::Datatype::get(it).is_ok_and(|it| it.layout.size as c_int == size);
    let none = || error!(ERR_ARG, "no type of this class has {size} bytes");
    found.set(*types.iter().find(fits).ok_or_else(none)?)
}

pub fn abi_get_fortran_info(info: Out<abi::Info>) -> Result {
    let sizes = SIZES.map(|(key, size)| (key.to_owned(), size.to_owned()));
    let types = OPTIONAL_TYPES.map(|name| (format!("mpi_{name}_supported"), "true".to_owned()));
    info.set_with(|| Info::of(sizes.into_iter().chain(types)).create())
}

/// The sizes are fixed, so a program can only confirm them.
pub fn abi_set_fortran_info(info: abi::Info) -> Result {
    static IS_SET: AtomicBool = AtomicBool::new(false);
    require!(info != abi::INFO_NULL, ERR_INFO, "the info object is MPI_INFO_NULL");
    let info = Info::hints(info)?;
    for (key, size) in SIZES {
        let agrees = info.get(key.as_bytes()).is_none_or(|it| it.trim_ascii() == size.as_bytes());
        require!(agrees, ERR_ABI, "{key} can only be {size}");
    }
    require!(!IS_SET.swap(true, Ordering::Relaxed), ERR_ABI, "the sizes have been set already");
    Ok(())
}

/// The program's places for true and false, each with the bytes that it has here.
fn booleans(size: c_int, places: [Address; 2]) -> Result<[(Data, Vec<u8>); 2]> {
    require!(matches!(size, 1 | 2 | 4 | 8 | 16), ERR_ARG, "no logical has {size} bytes");
    require!(!places.contains(&Address::NULL), ERR_ARG, "an argument is a null pointer");
    let one = |place, value| -> Result<_> {
        let mut bytes = vec![0; size as usize];
        bytes[if cfg!(target_endian = "big") { size as usize - 1 } else { 0 }] = value;
        Ok((Data::new(place, size.into(), abi::BYTE)?, bytes))
    };
    Ok([one(places[0], 1)?, one(places[1], 0)?])
}

pub fn abi_get_fortran_booleans(
    size: c_int,
    yes: Address,
    no: Address,
    is_set: Out<c_int>,
) -> Result {
    is_set.check()?;
    booleans(size, [yes, no])?.iter().for_each(|(place, bytes)| place.unpack(bytes));
    is_set.set(1)
}

/// Likewise, these can only be confirmed.
pub fn abi_set_fortran_booleans(size: c_int, yes: Address, no: Address) -> Result {
    static IS_SET: AtomicBool = AtomicBool::new(false);
    let agree =
        booleans(size, [yes, no])?.iter().all(|(place, bytes)| place.bytes() == Some(bytes));
    require!(agree, ERR_ABI, "true can only be 1, and false 0");
    require!(!IS_SET.swap(true, Ordering::Relaxed), ERR_ABI, "the values have been set already");
    Ok(())
}
