//! The callbacks of a generalized request. They may call MPI, so none runs under a lock.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::transmute;

use crate::abi::{self, Status};
use crate::args::{Address, Out};
use crate::error::{Error, Result};

type Query = unsafe extern "C" fn(Address, *mut Status) -> c_int;
type Free = unsafe extern "C" fn(Address) -> c_int;
type Cancel = unsafe extern "C" fn(Address, c_int) -> c_int;

#[derive(Clone, Copy)]
pub struct Callbacks {
    query: Option<Query>,
    free: Option<Free>,
    cancel: Option<Cancel>,
    state: Address,
    /// The program has freed the request, whose handle lasts until it is declared complete.
    pub is_freed: bool,
}

fn check(callback: &str, code: Option<c_int>) -> Result {
    let Some(code) = code.filter(|&code| code != abi::SUCCESS) else { return Ok(()) };
    Err(Error::new(code, format_args!("a generalized request's {callback} callback failed")))
}

impl Callbacks {
    pub fn new(query: Address, free: Address, cancel: Address, state: Address) -> Self {
        // SAFETY: each is null, or has its type.
        unsafe {
            Self {
                query: transmute::<*mut c_void, Option<Query>>(query.get()),
                free: transmute::<*mut c_void, Option<Free>>(free.get()),
                cancel: transmute::<*mut c_void, Option<Cancel>>(cancel.get()),
                state,
                is_freed: false,
            }
        }
    }

    pub fn query(&self, out: Out<Status>) -> Result {
        let mut status = Status::EMPTY;
        // SAFETY: the program gave the function for this state.
        let code = self.query.map(|query| unsafe { query(self.state, &mut status) });
        out.report(status);
        check("query", code)
    }

    pub fn free(&self) -> Result {
        // SAFETY: likewise.
        check("free", self.free.map(|free| unsafe { free(self.state) }))
    }

    pub fn cancel(&self, is_complete: bool) -> Result {
        // SAFETY: likewise.
        check("cancel", self.cancel.map(|cancel| unsafe { cancel(self.state, is_complete.into()) }))
    }
}
