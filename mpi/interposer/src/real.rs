//! The functions of the real library.
#![allow(non_snake_case, unsafe_code, unused_parens)]
#![allow(clippy::too_many_arguments, clippy::type_complexity)]

use std::ffi::{CStr, CString, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use crate::abi::*;
use crate::error::{Error, Result};

include!(concat!(env!("OUT_DIR"), "/real.rs"));

/// A link beside this library. Under its own name, the loader would give this one again.
const LIBRARY: &str = "libshmlink_checked.so";

fn checked(code: c_int) -> Result {
    if code == SUCCESS { Ok(()) } else { Err(Error { code, why: None }) }
}

/// `F` is the type of a pointer to the function with that name.
fn find<F>(name: &CStr) -> F {
    static HANDLE: OnceLock<usize> = OnceLock::new();
    let library = std::ptr::with_exposed_provenance_mut(*HANDLE.get_or_init(open));
    // SAFETY: the handle is open, and the name ends in a zero.
    let function = unsafe { libc::dlsym(library, name.as_ptr()) };
    if function.is_null() {
        give_up(&format!("{LIBRARY} lacks {name:?}"));
    }
    // SAFETY: the library and `F` both follow the declaration in `mpi.h`.
    unsafe { std::mem::transmute_copy(&function) }
}

fn open() -> usize {
    // SAFETY: the structure holds only pointers, which may be null.
    let mut own: libc::Dl_info = unsafe { std::mem::zeroed() };
    // SAFETY: the address is in this library, so the call succeeds and gives that library's name.
    let own = unsafe {
        libc::dladdr(LIBRARY.as_ptr().cast(), &mut own);
        CStr::from_ptr(own.dli_fname)
    };
    let path = Path::new(OsStr::from_bytes(own.to_bytes())).with_file_name(LIBRARY);
    let name = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
    // SAFETY: the name ends in a zero.
    let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL) };
    if library.is_null() {
        give_up(&format!("cannot load {path:?}"));
    }
    library.expose_provenance()
}

/// Ends the process, without its exit handlers, since they might call MPI.
pub fn give_up(why: &str) -> ! {
    _ = std::io::Write::write_all(&mut std::io::stderr(), format!("shmlink: {why}\n").as_bytes());
    // SAFETY: it has no conditions.
    unsafe { libc::_exit(127) }
}

/// Has the library check the arguments of a persistent call, whose request is then never started.
pub fn rehearse(call: impl FnOnce(Ptr<Request>) -> Result) -> Result {
    Request_free(Ptr::to(&mut output(call)?))
}

/// Makes a non-blocking call, and waits for it.
pub fn finish(call: impl FnOnce(Ptr<Request>) -> Result) -> Result {
    Wait(Ptr::to(&mut output(call)?), Ptr::NULL)
}
