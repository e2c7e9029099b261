//! The types and constants of `mpi.h`, without `MPI_`.
#![allow(dead_code)]

use std::ffi::{c_int, c_void};

include!(concat!(env!("OUT_DIR"), "/constants.rs"));

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(transparent)]
        pub struct $name(pub usize);
    )*};
}

handles!(Comm Datatype Errhandler File Group Info Message Op Request Session Win);

pub type UserFunction<Count> =
    unsafe extern "C" fn(*const c_void, *mut c_void, *mut Count, *mut Datatype);
pub type ErrorFunction = unsafe extern "C-unwind" fn(*mut Comm, *mut c_int, ...);

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Status {
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    /// In halves, since a status is aligned only as an `int` is.
    len_bytes: [u32; 2],
    pub is_cancelled: c_int,
    unused: [c_int; 2],
}

impl Status {
    pub const EMPTY: Self = Self::new(ANY_SOURCE, ANY_TAG, 0);
    pub const FROM_NOBODY: Self = Self::new(PROC_NULL, ANY_TAG, 0);

    #[inline]
    pub const fn new(source: c_int, tag: c_int, len_bytes: usize) -> Self {
        let len_bytes = [len_bytes as u32, (len_bytes as u64 >> 32) as u32];
        Self { source, tag, error: SUCCESS, len_bytes, is_cancelled: 0, unused: [0; 2] }
    }

    /// Of a message of which at most `room` bytes were received.
    #[inline]
    pub fn of(message: &shmlink::Status, room: usize) -> Self {
        Self::new(message.source().0 as c_int, message.tag().0 as c_int, message.len().min(room))
    }

    pub fn len_bytes(&self) -> usize {
        (u64::from(self.len_bytes[0]) | u64::from(self.len_bytes[1]) << 32) as usize
    }

    pub fn set_len_bytes(&mut self, len: usize) {
        self.len_bytes = Self::new(0, 0, len).len_bytes;
    }
}
