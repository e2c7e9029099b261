//! Files. Each process opens the file itself, and reads and writes it with `pread` and `pwrite`.
//!
//! | file | job |
//! | --- | --- |
//! | `disk` | the system calls |
//! | `members` | the ranks that have opened a file, and how they agree on an outcome |
//! | `pointer` | the shared file pointer |
//! | `view` | which bytes of the file a rank sees |
//! | `representation` | how values are stored |
//! | `transfer` | one read or write |
//! | `combine` | a collective write of short runs that interleave |

mod combine;
mod disk;
mod members;
mod pointer;
mod representation;
mod transfer;
mod view;

use std::ffi::c_int;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

pub use disk::{Direction, Disk, delete};
pub use members::Members;
pub use pointer::SharedPointer;
pub use representation::{Callbacks, Representation};
pub use transfer::Transfer;
pub use view::View;

use crate::abi;
use crate::communicator::Communicator;
use crate::error::{Error, Result, error, require};
use crate::sync::{Ref, Registry, lock};
use crate::table::Kind;

static OPEN: Registry<File> = Registry::new(Kind::File);
/// That of `MPI_FILE_NULL`, which new files inherit.
static DEFAULT_HANDLER: AtomicUsize = AtomicUsize::new(abi::ERRORS_RETURN.0);

pub struct File {
    pub disk: Disk,
    /// It is absolute, since the program may change its directory.
    pub path: PathBuf,
    pub mode: c_int,
    /// Only its requests need the communicator that it was opened on.
    pub comm: Ref<Communicator>,
    pub members: Members,
    pub view: Mutex<Arc<View>>,
    /// The individual file pointer, in the view's elementary types.
    pub position: AtomicI64,
    pub shared: SharedPointer,
    pub is_atomic: AtomicBool,
    /// The name and the status of the split collective call that has begun.
    pub begun: Mutex<Option<(&'static str, abi::Status)>>,
    pub handler: AtomicUsize,
}

pub fn default_handler() -> abi::Errhandler {
    abi::Errhandler(DEFAULT_HANDLER.load(Ordering::Relaxed))
}

pub fn handler_of(handle: abi::File) -> Option<abi::Errhandler> {
    let own = OPEN.inspect(handle.0, |file| abi::Errhandler(file.handler.load(Ordering::Relaxed)));
    own.or((handle == abi::FILE_NULL).then(default_handler))
}

pub fn set_handler(handle: abi::File, handler: abi::Errhandler) -> Result {
    match handle {
        abi::FILE_NULL => DEFAULT_HANDLER.store(handler.0, Ordering::Relaxed),
        _ => File::get(handle)?.handler.store(handler.0, Ordering::Relaxed),
    }
    Ok(())
}

/// Makes an error that concerns no open file go to the handler of `MPI_FILE_NULL`.
pub fn claim(mut error: Error) -> Error {
    error.0.audience = Some((abi::Comm(abi::FILE_NULL.0), default_handler()));
    error
}

impl File {
    pub fn get(handle: abi::File) -> Result<Ref<Self>> {
        OPEN.get(handle.0).ok_or_else(|| {
            claim(match handle {
                abi::FILE_NULL => error!(ERR_FILE, "the file is MPI_FILE_NULL"),
                _ => error!(ERR_FILE, "{:#x} is no file, or was closed", handle.0),
            })
        })
    }

    pub fn create(self) -> Result<abi::File> {
        OPEN.reserve().inspect(|&handle| OPEN.set(handle, self)).map(abi::File)
    }

    pub fn free_handle(handle: abi::File) {
        OPEN.remove(handle.0);
    }

    pub fn has(&self, mode: c_int) -> bool {
        self.mode & mode != 0
    }

    pub fn view(&self) -> Arc<View> {
        lock(&self.view).clone()
    }

    pub fn check_allows(&self, direction: Direction) -> Result {
        let is_write = direction == Direction::Write;
        require!(!is_write || !self.has(abi::MODE_RDONLY), ERR_READ_ONLY, "the file is read-only");
        require!(is_write || !self.has(abi::MODE_WRONLY), ERR_ACCESS, "the file is write-only");
        Ok(())
    }

    pub fn check_not_sequential(&self) -> Result {
        let why = "the file was opened with MPI_MODE_SEQUENTIAL";
        require!(!self.has(abi::MODE_SEQUENTIAL), ERR_UNSUPPORTED_OPERATION, "{why}");
        Ok(())
    }

    pub fn check_none_begun(&self) -> Result {
        let Some((name, _)) = *lock(&self.begun) else { return Ok(()) };
        Err(error!(ERR_IO, "a split collective call has begun, and needs its MPI_File_{name}_end"))
    }
}
