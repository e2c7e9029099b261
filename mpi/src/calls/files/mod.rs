//! Opening and closing files, and what concerns a file as a whole.

mod access;
mod views;

use std::ffi::{OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

pub use access::*;
pub use views::*;

pub use super::errors::comm_create_errhandler as file_create_errhandler;
use super::info::Info;
use super::{give_group, private_space, raised};
use crate::args::{In, Out};
use crate::communicator::Communicator;
use crate::error::{Error, Result, error, require};
use crate::file::{self, Direction, Disk, File, Members, SharedPointer, View};
use crate::{abi, handlers};

fn path_of(name: In<c_char>) -> Result<PathBuf> {
    let name = OsStr::from_bytes(name.text()?);
    std::path::absolute(name).map_err(|cause| error!(ERR_BAD_FILE, "{name:?} is no path: {cause}"))
}

fn check_mode(mode: c_int) -> Result {
    use abi::{MODE_CREATE, MODE_EXCL, MODE_RDONLY, MODE_RDWR, MODE_SEQUENTIAL, MODE_WRONLY};
    let options = MODE_CREATE | MODE_EXCL | MODE_SEQUENTIAL;
    let options = options | abi::MODE_APPEND | abi::MODE_DELETE_ON_CLOSE | abi::MODE_UNIQUE_OPEN;
    let why = match mode & !options {
        MODE_RDONLY if mode & (MODE_CREATE | MODE_EXCL) != 0 => {
            "is read-only, and so cannot create"
        }
        MODE_RDWR if mode & MODE_SEQUENTIAL != 0 => "is sequential, and so cannot read and write",
        MODE_RDONLY | MODE_RDWR | MODE_WRONLY => return Ok(()),
        _ => "needs just one of MPI_MODE_RDONLY, RDWR and WRONLY, and no unknown bit",
    };
    Err(error!(ERR_AMODE, "the mode {mode} {why}"))
}

fn permissions_in(hints: abi::Info) -> Result<u32> {
    let hints = Info::hints(hints)?;
    let text = String::from_utf8_lossy(hints.get(b"file_perm").unwrap_or(b"666"));
    let bits = u32::from_str_radix(text.trim(), 8).ok().filter(|&bits| bits <= 0o7777);
    bits.ok_or_else(|| error!(ERR_INFO_VALUE, "file_perm is {text:?}, and not an octal mode"))
}

pub fn file_open(
    comm: abi::Comm,
    name: In<c_char>,
    mode: c_int,
    hints: abi::Info,
    out: Out<abi::File>,
) -> Result {
    let checked = out.set(abi::FILE_NULL).and(check_mode(mode));
    let arguments = checked.and_then(|()| Ok((path_of(name)?, permissions_in(hints)?)));
    open(comm, mode, arguments).and_then(|file| out.set(file.create()?)).map_err(file::claim)
}

fn open(comm: abi::Comm, mode: c_int, arguments: Result<(PathBuf, u32)>) -> Result<File> {
    let comm = Communicator::get(comm)?;
    comm.require_intra()?;
    let members = Members(private_space(&comm)?);
    let (path, permissions) = members.agree_on("the mode", mode.into(), arguments)?;
    // Only the first rank may make the file. It removes it again if another cannot open it.
    let mut first = None;
    members.once(|| Disk::open(&path, mode, permissions).map(|opened| first = Some(opened)))?;
    let is_new = first.as_ref().is_some_and(|&(_, is_new)| is_new);
    let opened = first.map_or_else(|| Disk::open(&path, mode & !abi::MODE_CREATE, 0), Ok);
    let placed = opened.and_then(|(disk, _)| {
        Ok((if mode & abi::MODE_APPEND != 0 { disk.size()? } else { 0 }, disk))
    });
    let shared = members
        .agree(placed)
        .and_then(|(position, disk)| Ok((SharedPointer::new(&members, position)?, position, disk)));
    let (shared, position, disk) = shared.inspect_err(|_| {
        _ = members.once(|| if is_new { file::delete(&path) } else { Ok(()) });
    })?;
    Ok(File {
        disk,
        path,
        mode,
        comm,
        members,
        view: Mutex::new(Arc::new(View::of_bytes()?)),
        position: position.into(),
        shared,
        is_atomic: false.into(),
        begun: Mutex::new(None),
        handler: file::default_handler().0.into(),
    })
}

/// The file is closed even if this fails, unless a split collective call has yet to end.
pub fn file_close(out: Out<abi::File>) -> Result {
    let handle = out.get().map_err(file::claim)?;
    let file = File::get(handle)?;
    let handler = abi::Errhandler(file.handler.load(Ordering::Relaxed));
    let close = || {
        file.members.agree(file.check_none_begun()).or_else(|error| match error.0.code {
            abi::ERR_IO => Err(error),
            // With a member gone, the others can still let go of the file.
            _ => Ok(()),
        })?;
        File::free_handle(handle);
        out.set(abi::FILE_NULL)?;
        let in_use = || error!(ERR_FILE_IN_USE, "another thread is in a call on the file");
        let File { disk, path, mode, members, shared, .. } =
            file.into_inner().ok_or_else(in_use)?;
        members.agree(disk.close().and(shared.free())).and(match mode & abi::MODE_DELETE_ON_CLOSE {
            0 => Ok(()),
            _ => members.once(|| file::delete(&path)),
        })
    };
    close().map_err(|mut error: Error| {
        error.0.audience = Some((abi::Comm(handle.0), handler));
        error
    })
}

pub fn file_delete(name: In<c_char>, hints: abi::Info) -> Result {
    Info::hints(hints).and_then(|_| file::delete(&path_of(name)?)).map_err(file::claim)
}

/// The first rank changes the size, after all ranks' earlier accesses and before their later ones.
fn resize(file: abi::File, size: i64, change: fn(&Disk, i64) -> Result) -> Result {
    let file = File::get(file)?;
    let check = || {
        require!(size >= 0, ERR_ARG, "{size} is not a size");
        file.check_allows(Direction::Write)?;
        file.check_not_sequential().and(file.check_none_begun())
    };
    file.members.agree_on("the size", size, check())?;
    file.members.once(|| change(&file.disk, size))
}

pub fn file_set_size(file: abi::File, size: i64) -> Result {
    resize(file, size, Disk::set_size)
}

pub fn file_preallocate(file: abi::File, size: i64) -> Result {
    resize(file, size, Disk::preallocate)
}

pub fn file_get_size(file: abi::File, size: Out<i64>) -> Result {
    size.set(File::get(file)?.disk.size()?)
}

pub fn file_sync(file: abi::File) -> Result {
    let file = File::get(file)?;
    file.members.agree(file.check_none_begun().and_then(|()| file.disk.sync()))
}

pub fn file_get_group(file: abi::File, group: Out<abi::Group>) -> Result {
    give_group(File::get(file)?.members.0.group().clone(), group)
}

pub fn file_get_amode(file: abi::File, mode: Out<c_int>) -> Result {
    mode.set(File::get(file)?.mode)
}

/// No hint is used once a file is open, and so none is kept.
pub fn file_set_info(file: abi::File, hints: abi::Info) -> Result {
    File::get(file).and(Info::hints(hints)).map(drop)
}

pub fn file_get_info(file: abi::File, hints: Out<abi::Info>) -> Result {
    let file = File::get(file)?;
    let name = Some(file.path.as_os_str().as_bytes());
    let name = name.filter(|name| name.len() < abi::MAX_INFO_VAL as usize);
    let kinds: (&[u8], &[u8]) = (b"mpi_memory_alloc_kinds", b"mpi,system");
    let pairs = name.map(|name| (&b"filename"[..], name)).into_iter().chain([kinds]);
    hints.set_with(|| Info::of(pairs).create())
}

pub fn file_set_atomicity(file: abi::File, flag: c_int) -> Result {
    let file = File::get(file)?;
    file.members.agree_on("the flag", (flag != 0).into(), Ok(()))?;
    file.is_atomic.store(flag != 0, Ordering::Relaxed);
    Ok(())
}

pub fn file_get_atomicity(file: abi::File, flag: Out<c_int>) -> Result {
    flag.set(File::get(file)?.is_atomic.load(Ordering::Relaxed).into())
}

pub fn file_set_errhandler(file: abi::File, handler: abi::Errhandler) -> Result {
    handler_of(file).and(handlers::check(handler))?;
    file::set_handler(file, handler)
}

fn handler_of(file: abi::File) -> Result<abi::Errhandler> {
    let unknown = || file::claim(error!(ERR_FILE, "{:#x} is no file, or was closed", file.0));
    file::handler_of(file).ok_or_else(unknown)
}

pub fn file_get_errhandler(file: abi::File, handler: Out<abi::Errhandler>) -> Result {
    handler.set(handler_of(file)?)
}

pub fn file_call_errhandler(file: abi::File, code: c_int) -> Result {
    handler_of(file).and(Err(raised(code)))
}
