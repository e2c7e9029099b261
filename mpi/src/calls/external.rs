//! Packing, for this job or in `external32` for any other.

use std::ffi::c_char;

use crate::abi;
use crate::args::{Address, In, Number, Numbers};
use crate::communicator::Communicator;
use crate::datatype::{Data, Datatype, External};
use crate::error::{self, Result, error, require};

pub fn pack_size(count: i64, datatype: abi::Datatype, comm: abi::Comm, size: Numbers) -> Result {
    Communicator::get(comm)?;
    let len = error::count(count)?.checked_mul(Datatype::get(datatype)?.layout.size);
    size.set(len.and_then(|len| len.try_into().ok()).unwrap_or(abi::UNDEFINED.into()))
}

/// Gives `act` the `needed` bytes of a packed buffer from `position` on, which then moves past them.
fn with_next(
    needed: usize,
    (buffer, len): (Address, i64),
    position: Numbers,
    act: impl FnOnce(Data) -> Result,
) -> Result {
    let (at, needed) = (position.read(1)?[0].value, needed as i64);
    require!((0..=len).contains(&at), ERR_ARG, "a buffer of {len} bytes has no position {at}");
    require!(
        needed <= len - at,
        ERR_TRUNCATE,
        "{needed} bytes exceed the {} that are left",
        len - at
    );
    act(Data::at(buffer, at as isize, needed, Datatype::get(abi::PACKED)?)?)?;
    position.set(at + needed)
}

pub fn pack(
    items: Address,
    count: i64,
    datatype: abi::Datatype,
    buffer: Address,
    len: i64,
    position: Numbers,
    comm: abi::Comm,
) -> Result {
    let data = Communicator::get(comm).and(Data::new(items, count, datatype))?;
    with_next(data.len(), (buffer, len), position, |bytes| {
        data.pack(bytes.bytes_mut().expect("bytes have no gaps"));
        Ok(())
    })
}

pub fn unpack(
    buffer: Address,
    len: i64,
    position: Numbers,
    items: Address,
    count: i64,
    datatype: abi::Datatype,
    comm: abi::Comm,
) -> Result {
    let data = Communicator::get(comm).and(Data::new(items, count, datatype))?;
    with_next(data.len(), (buffer, len), position, |bytes| {
        data.unpack(bytes.bytes().expect("bytes have no gaps"));
        Ok(())
    })
}

fn external_len(name: In<c_char>, count: usize, of: &Datatype) -> Result<usize> {
    let name = name.text()?;
    require!(
        name == b"external32",
        ERR_UNSUPPORTED_DATAREP,
        "\"{}\" is not external32",
        name.escape_ascii()
    );
    let len = External::size_of(&of.layout).and_then(|size| size.checked_mul(count));
    let len = len.filter(|&len| len <= isize::MAX as usize);
    len.ok_or_else(|| error!(ERR_COUNT, "{count} such items exceed the address space"))
}

pub fn pack_external_size(
    name: In<c_char>,
    count: i64,
    datatype: abi::Datatype,
    size: Numbers,
) -> Result {
    size.set(external_len(name, error::count(count)?, &*Datatype::get(datatype)?)? as i64)
}

pub fn pack_external(
    name: In<c_char>,
    items: Address,
    count: i64,
    datatype: abi::Datatype,
    buffer: Address,
    len: Number,
    position: Numbers,
) -> Result {
    let data = Data::new(items, count, datatype)?;
    let needed = external_len(name, data.count, &data.of)?;
    with_next(needed, (buffer, len.value), position, |bytes| {
        External::pack(&data, bytes.bytes_mut().expect("bytes have no gaps"))
    })
}

pub fn unpack_external(
    name: In<c_char>,
    buffer: Address,
    len: Number,
    position: Numbers,
    items: Address,
    count: i64,
    datatype: abi::Datatype,
) -> Result {
    let data = Data::new(items, count, datatype)?;
    let needed = external_len(name, data.count, &data.of)?;
    with_next(needed, (buffer, len.value), position, |bytes| {
        External::unpack(&data, bytes.bytes().expect("bytes have no gaps"))
    })
}
