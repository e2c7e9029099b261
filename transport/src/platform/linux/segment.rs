//! Segments are memfds: they have no name to leave behind, and take no room in `/dev/shm`.

use std::os::fd::{AsRawFd, OwnedFd};

use memmap2::{MmapMut, MmapOptions};
use rustix::fs::{self, FallocateFlags, MemfdFlags, Mode, OFlags, SealFlags};
use rustix::io::{Errno, fcntl_dupfd_cloexec, pread, retry_on_intr};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use super::{Mapping, SystemError, cannot, cgroup};
use crate::platform::Access;

/// Shared memory that can grow but never shrink, so that no access to it raises SIGBUS.
#[derive(Debug)]
pub struct Segment(pub(super) OwnedFd);

impl Segment {
    pub(super) fn create() -> Result<Self, SystemError> {
        Self::unsealed()?.sealed()
    }

    /// After the seal against writing, only the mapping that came before it can change the bytes.
    pub(super) fn create_sealed(len: usize) -> Result<(Self, Mapping), SystemError> {
        let segment = Self::unsealed()?;
        segment.reserve(0, len)?;
        let pages = MmapOptions::new().len(len).map_raw(&segment.0);
        let mapping = Mapping::new(pages.map_err(cannot("map shared memory"))?, Access::Write);
        match fs::fcntl_add_seals(&segment.0, SealFlags::FUTURE_WRITE) {
            // A kernel that only imitates Linux may lack this seal, on which nothing relies.
            Ok(()) | Err(Errno::INVAL) => Ok((segment.sealed()?, mapping)),
            Err(errno) => Err(cannot("seal shared memory")(errno)),
        }
    }

    /// A seal would also forbid the owner to map new pieces, and to give memory back. So the file is
    /// opened anew for reading, and loses the permission to be opened in any other way.
    pub(super) fn read_only(&self) -> Result<Self, SystemError> {
        let path = format!("/proc/thread-self/fd/{}", self.0.as_raw_fd());
        fs::fchmod(&self.0, Mode::RUSR | Mode::RGRP).map_err(cannot("protect shared memory"))?;
        let opened = match fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()) {
            // Without /proc there is no way to a descriptor with fewer rights.
            Err(Errno::NOENT | Errno::ACCESS) => fcntl_dupfd_cloexec(&self.0, 0),
            opened => opened,
        };
        opened.map(Self).map_err(cannot("open shared memory for peers"))
    }

    fn unsealed() -> Result<Self, SystemError> {
        let file = fs::memfd_create("shmlink", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING);
        file.map(Self).map_err(cannot("make shared memory"))
    }

    fn sealed(self) -> Result<Self, SystemError> {
        let sealed = fs::fcntl_add_seals(&self.0, SealFlags::SHRINK | SealFlags::SEAL);
        sealed.map(|()| self).map_err(cannot("seal shared memory"))
    }

    /// # Safety
    ///
    /// See [`Host::allot`](crate::platform::Host::allot).
    pub(super) unsafe fn allot(&self, offset: u64, len: usize) -> Result<(), SystemError> {
        let failed = cannot("reserve shared memory");
        let end = end_within_limit(offset, len).map_err(&failed)?;
        let size = fs::fstat(&self.0).map_err(&failed)?.st_size as u64;
        if offset < size {
            // SAFETY: the caller's promise.
            unsafe { self.release(offset, len) };
        }
        if size < end {
            retry_on_intr(|| fs::ftruncate(&self.0, end)).map_err(failed)
        } else {
            Ok(())
        }
    }

    pub(super) fn reserve(&self, offset: u64, len: usize) -> Result<(), SystemError> {
        let failed = cannot("reserve shared memory");
        end_within_limit(offset, len).map_err(&failed)?;
        if !cgroup::can_hold(len) {
            return Err(failed(Errno::NOSPC));
        }
        retry_on_intr(|| fs::fallocate(&self.0, FallocateFlags::empty(), offset, len as u64))
            .map_err(failed)
    }

    /// # Safety
    ///
    /// See [`Host::release`](crate::platform::Host::release).
    pub(super) unsafe fn release(&self, offset: u64, len: usize) {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        // The kernel would only zero a part of a page, and keep it.
        let end = (offset + len as u64).next_multiple_of(page_size() as u64);
        // If this fails the memory merely stays in use.
        let _ = retry_on_intr(|| fs::fallocate(&self.0, flags, offset, end - offset));
    }

    pub(super) fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), SystemError> {
        let failed = cannot("read shared memory");
        let mut done = 0;
        while done < into.len() {
            match retry_on_intr(|| pread(&self.0, &mut into[done..], offset + done as u64)) {
                Ok(0) => return Err(failed(Errno::NODATA)),
                outcome => done += outcome.map_err(&failed)?,
            }
        }
        Ok(())
    }

    /// A peer may have sent any kind of file, so the seal is checked, and before the size.
    fn holds(&self, offset: u64, len: usize) -> bool {
        let Some(end) = offset.checked_add(len as u64) else { return false };
        fs::fcntl_get_seals(&self.0).is_ok_and(|seals| seals.contains(SealFlags::SHRINK))
            && fs::fstat(&self.0).is_ok_and(|stat| end <= stat.st_size as u64)
    }

    pub(super) fn map(
        &self,
        offset: u64,
        len: usize,
        access: Access,
    ) -> Result<Option<Mapping>, SystemError> {
        if len == 0 || !offset.is_multiple_of(4) || !self.holds(offset, len) {
            return Ok(None);
        }
        let mut options = MmapOptions::new();
        options.offset(offset).len(len);
        let pages = match access {
            Access::Read => options.map_raw_read_only(&self.0),
            Access::Write => options.map_raw(&self.0),
        };
        Ok(Some(Mapping::new(pages.map_err(cannot("map shared memory"))?, access)))
    }

    /// # Safety
    ///
    /// See [`Host::map_buffer`](crate::platform::Host::map_buffer).
    pub(super) unsafe fn map_buffer(
        &self,
        offset: u64,
        len: usize,
    ) -> Result<MmapMut, SystemError> {
        assert!(self.holds(offset, len), "a buffer is reserved before it is mapped");
        // SAFETY: the file cannot shrink, and the caller answers for all other access.
        let pages = unsafe { MmapOptions::new().offset(offset).len(len).map_mut(&self.0) };
        pages.map_err(cannot("map shared memory"))
    }
}

/// Past the limit on a file's size, the kernel would kill the process with SIGXFSZ.
fn end_within_limit(offset: u64, len: usize) -> Result<u64, Errno> {
    let end = offset.saturating_add(len as u64);
    let is_beyond = getrlimit(Resource::Fsize).current.is_some_and(|limit| end > limit);
    if is_beyond { Err(Errno::FBIG) } else { Ok(end) }
}
