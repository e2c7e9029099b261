//! The system calls on a file.

use std::ffi::{c_int, c_short};
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{Mode, OFlags};
use rustix::io::retry_on_intr;

use crate::abi;
use crate::error::{Error, Result, require};
use crate::sync::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

pub struct Disk {
    file: std::fs::File,
    /// The system's locks belong to the descriptor, and so do not keep its threads apart.
    turn: Mutex<()>,
    /// This process has changed the file since it last flushed it.
    is_dirty: AtomicBool,
}

fn failure(act: impl Display, cause: impl Into<io::Error>) -> Error {
    let cause = cause.into();
    let class = match cause.raw_os_error().unwrap_or(0) {
        libc::ENOENT => abi::ERR_NO_SUCH_FILE,
        libc::EEXIST => abi::ERR_FILE_EXISTS,
        libc::EACCES | libc::EPERM => abi::ERR_ACCESS,
        libc::EROFS => abi::ERR_READ_ONLY,
        libc::ENOSPC => abi::ERR_NO_SPACE,
        libc::EDQUOT => abi::ERR_QUOTA,
        libc::EBUSY | libc::ETXTBSY => abi::ERR_FILE_IN_USE,
        libc::EISDIR | libc::ENOTDIR | libc::ENAMETOOLONG | libc::ELOOP => abi::ERR_BAD_FILE,
        _ => abi::ERR_IO,
    };
    Error::new(class, format_args!("cannot {act}: {cause}"))
}

pub fn delete(path: &Path) -> Result {
    std::fs::remove_file(path).map_err(|cause| failure(format!("delete {path:?}"), cause))
}

/// Makes a call of the C library, again if a signal ends it.
fn retry(mut call: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    loop {
        match call() {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

impl Disk {
    /// Opens a file in one of MPI's modes, and says whether that has made it.
    pub fn open(path: &Path, mode: c_int, permissions: u32) -> Result<(Self, bool)> {
        let access = match mode & (abi::MODE_RDONLY | abi::MODE_WRONLY) {
            abi::MODE_RDONLY => OFlags::RDONLY,
            abi::MODE_WRONLY => OFlags::WRONLY,
            _ => OFlags::RDWR,
        };
        // Without `NONBLOCK`, opening a pipe would wait for its other end.
        let flags = access | OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK;
        let permissions = Mode::from_raw_mode(permissions);
        let open = |more| retry_on_intr(|| rustix::fs::open(path, flags | more, permissions));
        let opened =
            match (mode & abi::MODE_CREATE != 0).then(|| open(OFlags::CREATE | OFlags::EXCL)) {
                None => open(OFlags::empty()).map(|file| (file, false)),
                Some(Err(rustix::io::Errno::EXIST)) if mode & abi::MODE_EXCL == 0 => {
                    open(OFlags::CREATE).map(|file| (file, false))
                }
                Some(made) => made.map(|file| (file, true)),
            };
        let (file, is_new) = opened.map_err(|cause| failure(format!("open {path:?}"), cause))?;
        let file = std::fs::File::from(file);
        require!(
            !file.metadata().is_ok_and(|it| it.is_dir()),
            ERR_BAD_FILE,
            "{path:?} is a directory"
        );
        require!(rustix::fs::tell(&file).is_ok(), ERR_BAD_FILE, "{path:?} has no offsets");
        Ok((Self { file, turn: Mutex::new(()), is_dirty: is_new.into() }, is_new))
    }

    /// A network's file system may report only here that a write has failed.
    #[allow(unsafe_code)]
    pub fn close(self) -> Result {
        // SAFETY: the descriptor is ours, and is not used again.
        match unsafe { libc::close(self.file.into_raw_fd()) } {
            0 => Ok(()),
            _ => Err(failure("close the file", io::Error::last_os_error())),
        }
    }

    /// Fills `into` as far as the file goes, and says how far that is.
    pub fn read(&self, offset: isize, into: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < into.len() {
            let at = offset as u64 + done as u64;
            match self.file.read_at(&mut into[done..], at) {
                Ok(0) => break,
                Ok(len) => done += len,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(failure(format!("read at byte {at}"), cause)),
            }
        }
        Ok(done)
    }

    /// Writes all of `bytes` or fails, and adds to `done` what it has written.
    pub fn write(&self, offset: isize, mut bytes: &[u8], done: &mut usize) -> Result {
        let mut at = offset as u64;
        while !bytes.is_empty() {
            let cause = match self.file.write_at(bytes, at) {
                Ok(0) => ErrorKind::WriteZero.into(),
                Ok(len) => {
                    (bytes, at, *done) = (&bytes[len..], at + len as u64, *done + len);
                    self.is_dirty.store(true, Relaxed);
                    continue;
                }
                Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
                Err(cause) => cause,
            };
            return Err(failure(format!("write at byte {at}"), cause));
        }
        Ok(())
    }

    pub fn size(&self) -> Result<i64> {
        Ok(self.file.metadata().map_err(|cause| failure("get the size", cause))?.len() as i64)
    }

    pub fn set_size(&self, size: i64) -> Result {
        self.is_dirty.store(true, Relaxed);
        self.file.set_len(size as u64).map_err(|it| failure(format!("set the size to {size}"), it))
    }

    /// The C library does the work itself where the file system cannot.
    #[allow(unsafe_code)]
    pub fn preallocate(&self, size: i64) -> Result {
        // SAFETY: it has no conditions.
        let allocate = || match unsafe { libc::posix_fallocate64(self.file.as_raw_fd(), 0, size) } {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code)),
        };
        self.is_dirty.store(true, Relaxed);
        let allocated = if size == 0 { Ok(()) } else { retry(allocate) };
        allocated.map_err(|cause| failure(format!("allocate {size} bytes"), cause))
    }

    pub fn sync(&self) -> Result {
        if !self.is_dirty.swap(false, Relaxed) {
            return Ok(());
        }
        match self.file.sync_data() {
            // It is a device that keeps nothing back.
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            Err(cause) => {
                self.is_dirty.store(true, Relaxed);
                Err(failure("flush the file", cause))
            }
            Ok(()) => Ok(()),
        }
    }

    /// Runs `act` while no other access under this lock conflicts with one to `range`. A holder
    /// waits for no other rank, and the system frees the lock of one that dies.
    pub fn locked(
        &self,
        range: Range<isize>,
        to: Direction,
        act: impl FnOnce() -> Result,
    ) -> Result {
        let _turn = lock(&self.turn);
        self.set_lock(&range, if to == Direction::Write { libc::F_WRLCK } else { libc::F_RDLCK })?;
        act().and(self.set_lock(&range, libc::F_UNLCK))
    }

    #[allow(unsafe_code)]
    fn set_lock(&self, range: &Range<isize>, kind: c_int) -> Result {
        // SAFETY: it holds only integers.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        (lock.l_type, lock.l_start, lock.l_len) =
            (kind as c_short, range.start as _, range.len() as _);
        // SAFETY: the call only reads `lock`.
        let set = || match unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_SETLKW, &lock) }
        {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        };
        retry(set).map_err(|cause| failure("lock the file for atomic mode", cause))
    }
}
