//! Starting other jobs, and meeting them at ports.

use std::collections::BTreeMap;
use std::ffi::{OsStr, c_char, c_int};
use std::io::{self, ErrorKind, Read, Write};
use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Mutex;

use rustix::event::{PollFd, PollFlags, poll};
use shmlink::job::Listing;
use shmlink::{Program, Rank};

use super::communicators::free;
use super::info::Info;
use crate::abi;
use crate::args::{In, Out};
use crate::communicator::{self, Communicator};
use crate::error::{Error, Result, error, require};
use crate::runtime::{self, call};
use crate::sync::{Ref, lock};

type Text = Out<c_char>;
type Name = Vec<u8>;
type New = Out<abi::Comm>;

/// The services that this process has published, each with its port.
static PUBLISHED: Mutex<BTreeMap<Name, (Name, Listing)>> = Mutex::new(BTreeMap::new());

/// Gives the failure the class of its chapter, unless it has a more telling one.
fn classed(class: c_int) -> impl Fn(Error) -> Error {
    move |mut error| {
        if matches!(error.0.code, abi::ERR_OTHER | abi::ERR_ARG | abi::ERR_PROC_ABORTED) {
            error.0.code = class;
        }
        error
    }
}

fn side_of(comm: abi::Comm, root: c_int, new: New) -> Result<(Ref<Communicator>, Rank)> {
    let comm = Communicator::get(comm)?;
    comm.require_intra().and(new.set(abi::COMM_NULL))?;
    let size = comm.size;
    require!((0..size).contains(&root), ERR_ROOT, "there is no rank {root} among {size}");
    Ok((comm, Rank(root as u32)))
}

pub fn comm_get_parent(parent: New) -> Result {
    communicator::predefined().and_then(|_| parent.set(communicator::parent()))
}

fn program(name: In<c_char>, args: Out<Text>, count: c_int, hints: abi::Info) -> Result<Program> {
    require!(count >= 0, ERR_ARG, "{count} is not a number of processes");
    let words = (0..).map_while(|at| args.at(at).get().ok().filter(|word| word.check().is_ok()));
    let words = Vec::from_iter(words.map(In::from));
    let words = words.iter().map(|word| word.text().map(OsStr::from_bytes));
    let words = words.collect::<Result<Vec<_>>>()?;
    let mut program = Program::new(OsStr::from_bytes(name.text()?), words, count as u32);

    let hints = Info::hints(hints)?;
    let [path, directory] = [b"path", b"wdir"].map(|key| hints.get(key).map(OsStr::from_bytes));
    let first = path.into_iter().flat_map(std::env::split_paths).chain(directory.map(Into::into));
    program.folders.splice(..0, first);
    program.folders.push(PathBuf::new());
    program.directory = directory.map_or(program.directory, Into::into);
    Ok(program)
}

/// `programs` runs only at the root, and gives their processes too.
fn spawn(
    (comm, root): (abi::Comm, c_int),
    programs: impl FnOnce() -> Result<(Vec<Program>, usize)>,
    (new, codes): (New, Out<c_int>),
) -> Result {
    let (comm, root) = side_of(comm, root, new)?;
    let programs = (comm.space.rank() == root).then(programs);
    let asked = programs.iter().flatten().next().map_or(0, |(_, count)| *count);
    let programs = programs.map(|programs| programs.map(|(all, _)| all));
    let met = runtime::led(programs, |access, all| access.spawn((&comm.space, root), all));
    let (code, count) = match &met {
        Ok(children) => (abi::SUCCESS, children.remote_size() as usize),
        Err(_) => (abi::ERR_SPAWN, asked),
    };
    if codes.check().is_ok() {
        codes.fill(std::iter::repeat_n(code, count))?;
    }
    new.set(Communicator::create(met.map_err(classed(abi::ERR_SPAWN))?, comm.heritage())?)
}

pub fn comm_spawn(
    name: In<c_char>,
    args: Out<Text>,
    count: c_int,
    hints: abi::Info,
    root: c_int,
    comm: abi::Comm,
    new: New,
    codes: Out<c_int>,
) -> Result {
    let programs = || Ok((vec![program(name, args, count, hints)?], count as usize));
    spawn((comm, root), programs, (new, codes))
}

pub fn comm_spawn_multiple(
    len: c_int,
    names: Out<Text>,
    args: Out<Out<Text>>,
    counts: In<c_int>,
    hints: In<abi::Info>,
    root: c_int,
    comm: abi::Comm,
    new: New,
    codes: Out<c_int>,
) -> Result {
    let programs = || {
        require!(len > 0, ERR_ARG, "{len} is not a number of programs");
        let (counts, hints) = (counts.slice(len as usize)?, hints.slice(len as usize)?);
        let all = (0..counts.len()).map(|at| {
            let args = args.at(at).get().unwrap_or(Out::IGNORED);
            program(names.at(at).get()?.into(), args, counts[at], hints[at])
        });
        Ok((all.collect::<Result<_>>()?, counts.iter().map(|&count| count as usize).sum()))
    };
    spawn((comm, root), programs, (new, codes))
}

fn port_of(name: In<c_char>) -> Result<String> {
    Ok(String::from_utf8_lossy(name.text()?).into())
}

pub fn open_port(hints: abi::Info, name: Text) -> Result {
    Info::hints(hints).and(name.check())?;
    let port = runtime::access(|access| access.open_port())?;
    name.set_text(port.as_bytes(), abi::MAX_PORT_NAME).map(drop)
}

pub fn close_port(name: In<c_char>) -> Result {
    let port = port_of(name)?;
    runtime::access(|access| access.close_port(&port)).map_err(classed(abi::ERR_PORT))
}

fn meet(
    (name, hints): (In<c_char>, abi::Info),
    (comm, root, new): (abi::Comm, c_int, New),
    is_server: bool,
) -> Result {
    let (comm, root) = side_of(comm, root, new)?;
    let port = (comm.space.rank() == root).then(|| Info::hints(hints).and(port_of(name)));
    let met = runtime::led(port, |access, port| match is_server {
        true => access.accept((&comm.space, root), port),
        false => access.connect((&comm.space, root), port),
    });
    new.set(Communicator::create(met.map_err(classed(abi::ERR_PORT))?, comm.heritage())?)
}

pub fn comm_accept(
    name: In<c_char>,
    hints: abi::Info,
    root: c_int,
    comm: abi::Comm,
    new: New,
) -> Result {
    meet((name, hints), (comm, root, new), true)
}

pub fn comm_connect(
    name: In<c_char>,
    hints: abi::Info,
    root: c_int,
    comm: abi::Comm,
    new: New,
) -> Result {
    meet((name, hints), (comm, root, new), false)
}

/// The links stay, since other communicators may share them, and end with either process.
pub fn comm_disconnect(handle: New) -> Result {
    let comm = Communicator::get(handle.get()?)?;
    free(&comm, handle, || call!(comm.all() => barrier()))
}

/// Sends a few bytes, and gives as many of the other end's. The socket may be one that does not block.
fn swap(mut socket: &TcpStream, own: &[u8]) -> io::Result<Vec<u8>> {
    let (mut theirs, mut sent, mut heard) = (vec![0; own.len()], 0, 0);
    while heard < own.len() {
        let (moved, count, event) = match sent < own.len() {
            true => (socket.write(&own[sent..]), &mut sent, PollFlags::OUT),
            false => (socket.read(&mut theirs[heard..]), &mut heard, PollFlags::IN),
        };
        match moved {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(len) => *count += len,
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                _ = poll(&mut [PollFd::new(socket, event)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(theirs)
}

/// Each end opens a port, and the one with the lower name accepts.
#[allow(unsafe_code)]
pub fn comm_join(descriptor: c_int, new: New) -> Result {
    let (alone, root) = side_of(abi::COMM_SELF, 0, new)?;
    require!(descriptor >= 0, ERR_ARG, "{descriptor} is not a file descriptor");
    // SAFETY: it is the program's socket, which is only used for this call and never closed.
    let socket = ManuallyDrop::new(unsafe { TcpStream::from_raw_fd(descriptor) });
    let swap =
        |own: &[u8]| swap(&socket, own).map_err(|why| error!(ERR_OTHER, "the socket: {why}"));
    let own = runtime::access(|access| access.open_port())?;
    let join = || {
        let other = String::from_utf8_lossy(&swap(own.as_bytes())?).into_owned();
        let is_near = other != own && runtime::access(|access| access.has_port(&other))?;
        if swap(&[is_near.into()])? != [1] || !is_near {
            return Ok(abi::COMM_NULL);
        }
        let met = runtime::access(|access| match own < other {
            true => access.accept((&alone.space, root), Ok(own.clone())),
            false => access.connect((&alone.space, root), Ok(other)),
        });
        Communicator::create(met?, alone.heritage())
    };
    new.set_with(join).and(runtime::access(|access| access.close_port(&own)))
}

pub fn publish_name(service: In<c_char>, hints: abi::Info, port: In<c_char>) -> Result {
    Info::hints(hints)?;
    let (service, port, most) = (service.text()?, port.text()?, abi::MAX_PORT_NAME as usize - 1);
    require!((1..=most).contains(&port.len()), ERR_PORT, "a port's name has 1 to {most} bytes");
    let listing = Listing::new(service, port).map_err(|why| match why.kind() {
        ErrorKind::AddrInUse => error!(ERR_SERVICE, "{} is taken", service.escape_ascii()),
        _ => error!(ERR_OTHER, "cannot publish {}: {why}", service.escape_ascii()),
    })?;
    lock(&PUBLISHED).insert(service.to_vec(), (port.to_vec(), listing));
    Ok(())
}

pub fn unpublish_name(service: In<c_char>, hints: abi::Info, port: In<c_char>) -> Result {
    Info::hints(hints)?;
    let (service, port, mut published) = (service.text()?, port.text()?, lock(&PUBLISHED));
    let is_known = published.get(service).is_some_and(|(its, _)| its == port);
    let name = service.escape_ascii();
    require!(is_known, ERR_SERVICE, "this process has not published that port as {name}");
    published.remove(service);
    Ok(())
}

pub fn lookup_name(service: In<c_char>, hints: abi::Info, port: Text) -> Result {
    Info::hints(hints)?;
    let (service, name) = (service.text()?, service.text()?.escape_ascii());
    let found = Listing::look_up(service).map_err(|why| error!(ERR_OTHER, "{name}: {why}"))?;
    let found =
        found.ok_or_else(|| error!(ERR_NAME, "nobody on this machine has published {name}"))?;
    port.set_text(&found, abi::MAX_PORT_NAME).map(drop)
}

pub(super) fn unpublish_all() {
    lock(&PUBLISHED).clear();
}
