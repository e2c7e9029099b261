//! Sessions, their two process sets, and communicators that are made from groups alone.

use std::ffi::{c_char, c_int};

use shmlink::{Group, Tag};

use super::buffered::{Owner, detach};
use super::environment::{begin_session, end_session};
use super::errors::raised;
use super::groups::{give_group_in, group_of, session_of};
use super::info::Info;
use crate::args::{In, Out};
use crate::communicator::{Communicator, Heritage};
use crate::error::{Result, error, require};
use crate::session::{SETS, set_named};
use crate::{abi, handlers, runtime, session};

pub use super::errors::comm_create_errhandler as session_create_errhandler;

pub fn session_init(hints: abi::Info, handler: abi::Errhandler, new: Out<abi::Session>) -> Result {
    handlers::check(handler)?;
    let begin = || {
        Info::hints(hints).and_then(|_| begin_session())?;
        session::create(handler).inspect_err(|_| end_session())
    };
    new.set_with(begin).map_err(|error| error.to(handler))
}

pub fn session_finalize(handle: Out<abi::Session>) -> Result {
    let session = handle.get()?;
    let handler = session::check(session)?;
    detach(Owner::Session(session)).map_err(|error| error.to(handler))?;
    session::remove(session);
    end_session();
    handle.set(abi::SESSION_NULL)
}

pub fn session_get_errhandler(session: abi::Session, handler: Out<abi::Errhandler>) -> Result {
    handler.set(session::check(session)?)
}

pub fn session_set_errhandler(session: abi::Session, handler: abi::Errhandler) -> Result {
    session::check(session).and(handlers::check(handler))?;
    session::set_handler(session, handler);
    Ok(())
}

pub fn session_call_errhandler(session: abi::Session, code: c_int) -> Result {
    session::check(session).and_then(|_| Err(raised(code)))
}

pub fn session_get_info(session: abi::Session, info: Out<abi::Info>) -> Result {
    session::check(session)?;
    let level = match runtime::shared() {
        Some(_) => "MPI_THREAD_MULTIPLE",
        None => "MPI_THREAD_SERIALIZED",
    };
    let pairs = [("thread_level", level), ("mpi_memory_alloc_kinds", "mpi,system")];
    info.set_with(|| Info::of(pairs).create())
}

pub fn session_get_num_psets(session: abi::Session, hints: abi::Info, count: Out<c_int>) -> Result {
    session::check(session).and(Info::hints(hints))?;
    count.set(SETS.len() as c_int)
}

pub fn session_get_nth_pset(
    session: abi::Session,
    hints: abi::Info,
    index: c_int,
    len: Out<c_int>,
    text: Out<c_char>,
) -> Result {
    session::check(session).and(Info::hints(hints))?;
    let missing = || error!(ERR_ARG, "there is no process set {index} among {}", SETS.len());
    let (name, room) = (SETS.get(index as usize).ok_or_else(missing)?, len.get()?);
    require!(room >= 0, ERR_ARG, "{room} is not a length");
    if room > 0 {
        text.set_text(name.as_bytes(), room)?;
    }
    len.set(name.len() as c_int + 1)
}

pub fn session_get_pset_info(
    session: abi::Session,
    name: In<c_char>,
    info: Out<abi::Info>,
) -> Result {
    session::check(session)?;
    let size = set_named(name.text()?)?.size().to_string();
    info.set_with(|| Info::of([("mpi_size", &*size)]).create())
}

pub fn group_from_session_pset(
    session: abi::Session,
    name: In<c_char>,
    new: Out<abi::Group>,
) -> Result {
    session::check(session)?;
    give_group_in(session, set_named(name.text()?)?.clone(), new)
}

/// What a call that makes a communicator of `group` alone has in place of a parent and a tag.
pub(super) fn origin(
    group: abi::Group,
    text: In<c_char>,
    (hints, handler): (abi::Info, abi::Errhandler),
) -> Result<(Heritage, Tag)> {
    let (text, most) = (text.text()?, abi::MAX_STRINGTAG_LEN as usize);
    require!(text.len() <= most, ERR_ARG, "a string tag has at most {most} bytes");
    Info::hints(hints)?;
    Ok((Heritage { handler, session: session_of(group), topology: None }, shmlink::tag_of(text)))
}

/// A communicator of `group`, which only its members make.
pub(super) fn among(group: Group, tag: Tag) -> Result<shmlink::Communicator> {
    let made =
        runtime::access(|it| it.channel(group)?.map(|all| it.renumber(&all, tag)).transpose());
    made?.ok_or_else(|| error!(ERR_GROUP, "this process is not in the group"))
}

pub fn comm_create_from_group(
    group: abi::Group,
    text: In<c_char>,
    hints: abi::Info,
    handler: abi::Errhandler,
    new: Out<abi::Comm>,
) -> Result {
    handlers::check(handler)?;
    let create = || {
        let (heritage, tag) = origin(group, text, (hints, handler))?;
        match group {
            abi::GROUP_EMPTY => Ok(abi::COMM_NULL),
            _ => Communicator::create(among(group_of(group)?, tag)?, heritage),
        }
    };
    new.set_with(create).map_err(|error| error.to(handler))
}

/// The one resource that it knows is a machine's memory.
pub fn get_hw_resource_info(info: Out<abi::Info>) -> Result {
    info.set_with(|| Info::of([("mpi_shared_memory", "true")]).create())
}
