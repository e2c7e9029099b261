//! The names and attributes of communicators and datatypes.

use std::ffi::{c_char, c_int};

use crate::abi;
use crate::args::{Address, In, Out};
use crate::attributes::{Attributes, Holder, Key};
use crate::communicator::{self, Communicator};
use crate::datatype::Datatype;
use crate::error::Result;
use crate::handlers::LAST_USED_CODE;
use crate::sync::lock;

pub use self::{
    comm_create_keyval as keyval_create, comm_delete_attr as attr_delete,
    comm_free_keyval as keyval_free, comm_get_attr as attr_get, comm_set_attr as attr_put,
};

/// Spaces at the end of a name do not count.
pub fn set_name(of: &Attributes, name: In<c_char>) -> Result {
    *lock(&of.name) = name.text()?.trim_ascii_end().to_vec();
    Ok(())
}

pub fn get_name(name: &[u8], text: Out<c_char>, len: Out<c_int>) -> Result {
    len.set(text.set_text(name, abi::MAX_OBJECT_NAME)?)
}

pub fn comm_set_name(comm: abi::Comm, name: In<c_char>) -> Result {
    set_name(&Communicator::local(comm)?.attributes, name)
}

pub fn type_set_name(datatype: abi::Datatype, name: In<c_char>) -> Result {
    set_name(&Datatype::get(datatype)?.attributes, name)
}

pub fn comm_get_name(comm: abi::Comm, text: Out<c_char>, len: Out<c_int>) -> Result {
    match comm {
        abi::COMM_NULL => get_name(b"MPI_COMM_NULL", text, len),
        _ => get_name(&lock(&Communicator::local(comm)?.attributes.name), text, len),
    }
}

pub fn type_get_name(datatype: abi::Datatype, text: Out<c_char>, len: Out<c_int>) -> Result {
    match datatype {
        abi::DATATYPE_NULL => get_name(b"MPI_DATATYPE_NULL", text, len),
        _ => get_name(&lock(&Datatype::get(datatype)?.attributes.name), text, len),
    }
}

pub fn comm_create_keyval(
    copy: Address,
    delete: Address,
    key: Out<c_int>,
    state: Address,
) -> Result {
    key.set_with(|| Key::create(Holder::Communicator, copy, delete, state))
}

pub fn type_create_keyval(
    copy: Address,
    delete: Address,
    key: Out<c_int>,
    state: Address,
) -> Result {
    key.set_with(|| Key::create(Holder::Datatype, copy, delete, state))
}

pub fn comm_free_keyval(key: Out<c_int>) -> Result {
    Key::get(key.get()?, Holder::Communicator)?.free()?;
    key.set(abi::KEYVAL_INVALID)
}

pub fn type_free_keyval(key: Out<c_int>) -> Result {
    Key::get(key.get()?, Holder::Datatype)?.free()?;
    key.set(abi::KEYVAL_INVALID)
}

pub fn comm_set_attr(comm: abi::Comm, key: c_int, value: Address) -> Result {
    Communicator::local(comm)?.attributes.set(comm.0, Key::get(key, Holder::Communicator)?, value)
}

pub fn type_set_attr(datatype: abi::Datatype, key: c_int, value: Address) -> Result {
    Datatype::get(datatype)?.attributes.set(datatype.0, Key::get(key, Holder::Datatype)?, value)
}

pub fn comm_delete_attr(comm: abi::Comm, key: c_int) -> Result {
    Communicator::local(comm)?.attributes.delete(comm.0, &Key::get(key, Holder::Communicator)?)
}

pub fn type_delete_attr(datatype: abi::Datatype, key: c_int) -> Result {
    Datatype::get(datatype)?.attributes.delete(datatype.0, &Key::get(key, Holder::Datatype)?)
}

/// Every communicator has the predefined attributes.
pub fn comm_get_attr(comm: abi::Comm, key: c_int, value: Address, flag: Out<c_int>) -> Result {
    let (comm, all) = (Communicator::local(comm)?, communicator::predefined()?);
    let predefined: *const c_int = match key {
        abi::TAG_UB => &c_int::MAX,
        abi::IO => &abi::ANY_SOURCE,
        abi::HOST => &abi::PROC_NULL,
        abi::WTIME_IS_GLOBAL => &0,
        abi::APPNUM => &all.application,
        abi::UNIVERSE_SIZE => &all.universe_size,
        abi::LASTUSEDCODE => LAST_USED_CODE.as_ptr(),
        _ => return get_attribute(&comm.attributes, (key, Holder::Communicator), value, flag),
    };
    value.set(predefined.cast_mut().cast())?;
    flag.set(1)
}

pub fn type_get_attr(of: abi::Datatype, key: c_int, value: Address, flag: Out<c_int>) -> Result {
    get_attribute(&Datatype::get(of)?.attributes, (key, Holder::Datatype), value, flag)
}

pub fn get_attribute(
    of: &Attributes,
    key: (c_int, Holder),
    value: Address,
    flag: Out<c_int>,
) -> Result {
    let found = of.get(&Key::get(key.0, key.1)?);
    flag.set(found.map(|found| value.set(found.get())).transpose()?.is_some().into())
}
