//! The failure of a call.

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error {
    pub code: c_int,
    /// `None` if it is the library's, which has then told the error handler.
    pub why: Option<String>,
}

impl Error {
    pub fn new(code: c_int, why: impl Into<String>) -> Self {
        Self { code, why: Some(why.into()) }
    }
}

/// An error handler may throw an exception through any call, which leaves no table half changed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
