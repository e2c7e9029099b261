//! What a program attaches to a communicator, a datatype or a window: a name, and values under keys.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::sync::{Arc, Mutex, Weak};

use crate::abi;
use crate::args::Address;
use crate::error::{Error, Result, error};
use crate::sync::{Serial, lock};
use crate::table::{Kind, Table};

type CopyFunction =
    unsafe extern "C" fn(usize, c_int, Address, Address, *mut Address, *mut c_int) -> c_int;
type DeleteFunction = unsafe extern "C" fn(usize, c_int, Address, Address) -> c_int;

static KEYS: Serial<Table<Listing>> = Serial::new(Table::new(Kind::Key));

/// A key keeps its number until the program has freed it, and all of its values are deleted.
struct Listing {
    key: Weak<Key>,
    programs: Option<Arc<Key>>,
}

/// What a key's values can be attached to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Communicator,
    Datatype,
    Window,
}

pub struct Key {
    number: c_int,
    holder: Holder,
    copy: Address,
    delete: Address,
    state: Address,
}

impl Key {
    pub fn create(holder: Holder, copy: Address, delete: Address, state: Address) -> Result<c_int> {
        KEYS.with(|keys| {
            let handle = keys.reserve()?;
            let key = Arc::new(Self { number: handle as c_int, holder, copy, delete, state });
            let listing = Listing { key: Arc::downgrade(&key), programs: Some(key) };
            *keys.slot(handle).expect("it is reserved") = Some(listing);
            Ok(handle as c_int)
        })
    }

    pub fn get(number: c_int, holder: Holder) -> Result<Arc<Self>> {
        let key = KEYS.with(|keys| keys.get(number as usize)?.key.upgrade());
        let key = key.filter(|key| key.holder == holder);
        key.ok_or_else(|| error!(ERR_KEYVAL, "the program has no {holder:?} key {number}"))
    }

    /// Programs free a key in its delete callback, which runs for each of its values. So it may be
    /// freed again for as long as it has any.
    pub fn free(&self) -> Result {
        let freed = KEYS.with(|keys| Some(keys.get(self.number as usize)?.programs.take()));
        freed.map(drop).ok_or_else(|| error!(ERR_KEYVAL, "the key {} is gone", self.number))
    }

    fn copied(&self, handle: usize, value: Address) -> Result<Option<Address>> {
        let (mut copy, mut is_kept) = (Address::NULL, 0);
        match self.copy.get().addr() {
            0 => return Ok(None),
            1 => return Ok(Some(value)),
            // SAFETY: all but those two, the null and the duplicating callback, have this type.
            _ => check("copy", unsafe {
                let call = transmute::<*mut c_void, CopyFunction>(self.copy.get());
                call(handle, self.number, self.state, value, &mut copy, &mut is_kept)
            })?,
        }
        Ok((is_kept != 0).then_some(copy))
    }

    fn deleted(&self, handle: usize, value: Address) -> Result {
        // SAFETY: it is null, or has this type.
        check("delete", unsafe {
            let call = transmute::<*mut c_void, Option<DeleteFunction>>(self.delete.get());
            call.map_or(abi::SUCCESS, |call| call(handle, self.number, value, self.state))
        })
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        KEYS.with(|keys| keys.remove(self.number as usize));
    }
}

fn check(callback: &str, code: c_int) -> Result {
    let failure = || Error::new(code, format_args!("an attribute's {callback} callback failed"));
    if code == abi::SUCCESS { Ok(()) } else { Err(failure()) }
}

/// Callbacks may call MPI, so none runs under a lock. Each is told the `handle` of the holder.
#[derive(Default)]
pub struct Attributes {
    pub name: Mutex<Vec<u8>>,
    /// Oldest first.
    values: Mutex<Vec<(Arc<Key>, Address)>>,
}

impl Attributes {
    pub fn named(name: &str) -> Self {
        Self { name: Mutex::new(name.into()), ..Self::default() }
    }

    pub fn get(&self, key: &Arc<Key>) -> Option<Address> {
        lock(&self.values).iter().find(|(its, _)| Arc::ptr_eq(its, key)).map(|&(_, value)| value)
    }

    pub fn set(&self, handle: usize, key: Arc<Key>, value: Address) -> Result {
        self.delete(handle, &key)?;
        lock(&self.values).push((key, value));
        Ok(())
    }

    /// The value stays if its callback fails.
    pub fn delete(&self, handle: usize, key: &Arc<Key>) -> Result {
        if let Some(value) = self.get(key) {
            key.deleted(handle, value)?;
            lock(&self.values).retain(|(its, _)| !Arc::ptr_eq(its, key));
        }
        Ok(())
    }

    /// The newest goes first.
    pub fn delete_all(&self, handle: usize) -> Result {
        let newest = || lock(&self.values).last().map(|(key, _)| Arc::clone(key));
        std::iter::from_fn(newest).try_for_each(|key| self.delete(handle, &key))
    }

    /// Fills in the `copies` of a duplicate, whose handle is `new`.
    pub fn copy(&self, handle: usize, (copies, new): (&Self, usize)) -> Result {
        let all = lock(&self.values).clone();
        for (key, value) in all {
            let copy = key.copied(handle, value).inspect_err(|_| _ = copies.delete_all(new))?;
            lock(&copies.values).extend(copy.map(|copy| (key, copy)));
        }
        Ok(())
    }
}
