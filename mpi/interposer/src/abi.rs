//! The types and the constants of `mpi.h`.
//!
//! A [`Ptr`] or an [`Address`] is the program's, and is trusted as far as the standard lets a library
//! trust it: if it is not null, it points to what the call's declaration says.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::marker::PhantomData;

use crate::error::{Error, Result};

/// The bits of a handle.
pub trait Handle: Copy {
    const NOUN: &str;

    fn bits(self) -> usize;

    fn is_predefined(self) -> bool {
        self.bits() < 0x1000
    }
}

macro_rules! handles {
    ($($name:ident $noun:literal),*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub usize);

        impl Handle for $name {
            const NOUN: &str = $noun;

            fn bits(self) -> usize {
                self.0
            }
        }
    )*};
}
handles!(Comm "communicator", Datatype "datatype", Errhandler "error handler", File "file");
handles!(Group "group", Info "info object", Message "message", Op "operator");
handles!(Request "request", Session "session", Win "window");

#[allow(dead_code)]
mod constants {
    use super::*;
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}
pub use constants::*;

pub const IN_PLACE: Address = Address(1);
pub const BUFFER_AUTOMATIC: Address = Address(2);

/// The name of a predefined datatype or operator.
pub fn name_of(handle: impl Handle) -> Option<&'static str> {
    NAMES.iter().find(|(bits, _)| *bits == handle.bits()).map(|&(_, name)| name)
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    pub internal: [c_int; 5],
}

/// A buffer, a function, or anything else that is only handed on.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address(pub usize);

#[repr(transparent)]
#[derive(Debug)]
pub struct Ptr<T>(pub usize, PhantomData<T>);

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T: Copy> Ptr<T> {
    pub const NULL: Self = Self::new(Address(0));

    pub const fn new(address: Address) -> Self {
        Self(address.0, PhantomData)
    }

    /// For a call that is over before `value` is next used.
    pub fn to(value: &mut T) -> Self {
        Self::to_all(std::slice::from_mut(value))
    }

    pub fn to_all(values: &mut [T]) -> Self {
        Self(values.as_mut_ptr().expose_provenance(), PhantomData)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// The element with this index. Nothing follows from a null pointer.
    pub fn at(self, index: usize) -> Self {
        Self(
            if self.is_null() { 0 } else { self.0.wrapping_add(index * size_of::<T>()) },
            PhantomData,
        )
    }

    /// The first page is never mapped, and the ABI's special addresses are in it.
    pub fn check(self) -> Result<*mut T> {
        let pointer = (self.0 >= 0x1000).then(|| std::ptr::with_exposed_provenance_mut(self.0));
        pointer.ok_or_else(|| Error::new(ERR_ARG, "a pointer is null"))
    }

    pub fn get(self) -> Result<T> {
        // SAFETY: the program has given it as a pointer to a `T`.
        self.check().map(|pointer| unsafe { pointer.read_unaligned() })
    }

    pub fn set(self, value: T) -> Result {
        // SAFETY: the program has given it as the place for a `T`.
        self.check().map(|pointer| unsafe { pointer.write_unaligned(value) })
    }

    pub fn read(self, count: i64) -> Result<Vec<T>> {
        (0..length(count)?).map(|index| self.at(index).get()).collect()
    }
}

pub fn length(count: i64) -> Result<usize> {
    usize::try_from(count).map_err(|_| Error::new(ERR_COUNT, format!("a count is {count}")))
}

/// What `call` writes to its pointer.
pub fn output<T: Copy + Default>(call: impl FnOnce(Ptr<T>) -> Result) -> Result<T> {
    let mut value = T::default();
    call(Ptr::to(&mut value)).map(|()| value)
}

/// An array of integers, whose width depends on the form of the call.
#[derive(Clone, Copy)]
pub enum Numbers {
    Int(Ptr<c_int>),
    Aint(Ptr<isize>),
    Count(Ptr<i64>),
}

impl Numbers {
    pub fn get(self, index: usize) -> Result<i64> {
        match self {
            Self::Int(array) => array.at(index).get().map(i64::from),
            Self::Aint(array) => array.at(index).get().map(|it| it as i64),
            Self::Count(array) => array.at(index).get(),
        }
    }

    pub fn read(self, count: i64) -> Result<Vec<i64>> {
        (0..length(count)?).map(|index| self.get(index)).collect()
    }

    /// The same, with 1 for every value that is true.
    pub fn flags(self, count: i64) -> Result<Vec<i64>> {
        Ok(self.read(count)?.into_iter().map(|flag| (flag != 0).into()).collect())
    }
}

macro_rules! numbers {
    ($($variant:ident $width:ty),*) => {$(
        impl From<Ptr<$width>> for Numbers {
            fn from(array: Ptr<$width>) -> Self {
                Self::$variant(array)
            }
        }
    )*};
}
numbers!(Int c_int, Aint isize, Count i64);
