//! The pointers and numbers that C passes. Each pointer is null or valid for the call's purpose, as
//! the [crate](crate#safety) says, and a null one that is needed gives `MPI_ERR_ARG`.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use crate::abi;
use crate::error::{Result, require};

/// A `void *`, or a callback that may also be a small number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Address(*mut c_void);

// SAFETY: it is the program's own, and any of its threads may name it.
unsafe impl Send for Address {}
// SAFETY: likewise.
unsafe impl Sync for Address {}

impl Address {
    pub const NULL: Self = Self(ptr::null_mut());
    pub const IN_PLACE: Self = Self(ptr::without_provenance_mut(1));
    pub const AUTOMATIC: Self = Self(ptr::without_provenance_mut(2));

    #[inline]
    pub fn get(self) -> *mut c_void {
        self.0
    }

    /// For the arguments that are declared `void *`, but point to a pointer.
    pub fn set(self, pointer: *mut c_void) -> Result {
        Out(self.0.cast()).set(pointer)
    }
}

/// A pointer to one value or more, which the call reads.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

/// A pointer to one value or more, which the call writes, and may read first.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> From<Out<T>> for In<T> {
    fn from(out: Out<T>) -> Self {
        Self(out.0)
    }
}

#[inline]
fn check_not_null<T>(pointer: *const T) -> Result {
    require!(!pointer.is_null(), ERR_ARG, "an argument is a null pointer");
    Ok(())
}

impl<T: Copy> In<T> {
    /// For a value that was passed as such. It must outlast the result.
    pub fn of(value: &T) -> Self {
        Self(value)
    }

    #[inline]
    pub fn get(self) -> Result<T> {
        Ok(self.slice(1)?[0])
    }

    /// For the constants that are passed in place of an array.
    pub fn address(self) -> usize {
        self.0.addr()
    }

    /// An element of the array, which is null if the array is.
    #[inline(always)]
    pub fn at(self, index: usize) -> Self {
        Out(self.0.cast_mut()).at(index).into()
    }

    #[inline]
    pub fn slice(&self, len: usize) -> Result<&[T]> {
        if len == 0 {
            return Ok(&[]);
        }
        check_not_null(self.0)?;
        // SAFETY: the call's other arguments say that the array has this length.
        Ok(unsafe { std::slice::from_raw_parts(self.0, len) })
    }
}

impl In<c_char> {
    pub fn text(&self) -> Result<&[u8]> {
        check_not_null(self.0)?;
        // SAFETY: it is a C string.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }
}

impl<T: Copy> Out<T> {
    pub const IGNORED: Self = Self(ptr::null_mut());

    /// Lets a call fail before it has had any effect.
    #[inline]
    pub fn check(self) -> Result {
        check_not_null(self.0)
    }

    #[inline]
    pub fn get(self) -> Result<T> {
        In::from(self).get()
    }

    #[inline]
    pub fn set(self, value: T) -> Result {
        self.check()?;
        // SAFETY: it points to a `T`.
        unsafe { self.0.write(value) };
        Ok(())
    }

    /// Stores what `make` gives, which does not run if there is nowhere to store it.
    #[inline]
    pub fn set_with(self, make: impl FnOnce() -> Result<T>) -> Result {
        self.check()?;
        self.set(make()?)
    }

    pub fn update(self, change: impl FnOnce(&mut T)) -> Result {
        let mut value = self.get()?;
        change(&mut value);
        self.set(value)
    }

    /// An element of the array, which is null if the array is.
    #[inline]
    pub fn at(self, index: usize) -> Self {
        if self.0.is_null() { self } else { Self(self.0.wrapping_add(index)) }
    }

    pub fn fill(self, values: impl IntoIterator<Item = T>) -> Result {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.at(index).set(value))
    }
}

impl Out<c_char> {
    /// Writes as much of `text` as fits `room` with its terminator, and gives that length.
    pub fn set_text(self, text: &[u8], room: c_int) -> Result<c_int> {
        let text = &text[..text.len().min(room as usize - 1)];
        self.fill(text.iter().chain(&[0]).map(|&byte| byte as c_char))?;
        Ok(text.len() as c_int)
    }
}

impl Out<abi::Status> {
    /// Fills in a status unless it is ignored. Its `MPI_ERROR` stays, as the standard demands.
    #[inline(always)]
    pub fn report(self, mut status: abi::Status) {
        if !self.0.is_null() {
            // SAFETY: it points to a status, whose field is copied without being looked at.
            unsafe {
                let error = (&raw mut (*self.0).error).cast::<std::mem::MaybeUninit<c_int>>();
                let kept = error.read();
                status.error = abi::SUCCESS;
                self.0.write(status);
                error.write(kept);
            }
        }
    }

    /// The status of a request that is null or not active, which is set whole.
    pub fn report_nothing(self) {
        self.report(abi::Status::EMPTY);
        self.report_error(abi::SUCCESS);
    }

    pub fn report_error(self, code: c_int) {
        if !self.0.is_null() {
            // SAFETY: it points to a status.
            unsafe { (*self.0).error = code };
        }
    }
}

/// The C type of a number. The forms of a call for large counts differ in nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Int,
    Aint,
    Count,
}

#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub value: i64,
    pub width: Width,
}

/// A pointer to numbers of any [`Width`].
#[derive(Clone, Copy)]
pub struct Numbers(*mut c_void, Width);

macro_rules! widths {
    ($($width:ident $type:ty),*) => {
        $(
            impl From<$type> for Number {
                fn from(value: $type) -> Self {
                    Self { value: value as i64, width: Width::$width }
                }
            }

            impl From<In<$type>> for Numbers {
                fn from(pointer: In<$type>) -> Self {
                    Self(pointer.0.cast_mut().cast(), Width::$width)
                }
            }

            impl From<Out<$type>> for Numbers {
                fn from(pointer: Out<$type>) -> Self {
                    In::from(pointer).into()
                }
            }
        )*

        impl Numbers {
            pub fn read(self, len: usize) -> Result<Vec<Number>> {
                match self.1 {$(Width::$width => {
                    Ok(In::<$type>(self.0.cast()).slice(len)?.iter().map(|&n| n.into()).collect())
                })*}
            }

            #[inline]
            pub fn get(self, index: usize) -> Result<i64> {
                match self.1 {$(Width::$width => {
                    Ok(Number::from(In::<$type>(self.0.cast()).slice(index + 1)?[index]).value)
                })*}
            }

            /// `None` if the array is null, or the element is negative or too large.
            #[inline(always)]
            pub fn natural(self, index: usize) -> Option<usize> {
                (!self.0.is_null()).then_some(())?;
                match self.1 {$(Width::$width => In::<$type>(self.0.cast()).slice(index + 1).ok()?[index].try_into().ok(),)*}
            }

            /// A value that does not fit becomes `MPI_UNDEFINED`.
            pub fn set(self, value: i64) -> Result {
                match self.1 {$(Width::$width => {
                    Out::<$type>(self.0.cast()).set(value.try_into().unwrap_or(abi::UNDEFINED as _))
                })*}
            }
        }
    };
}

widths!(Int c_int, Aint isize, Count i64);
