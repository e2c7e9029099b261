//! Buffered sends. A message is copied to the library's own memory, and is only counted against the
//! buffer that the program has attached.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::sync::Mutex;

use shmlink::{Raw, RequestId, Source};

use super::messages::destination;
use crate::args::{Address, Numbers, Out};
use crate::communicator::{Communicator, predefined};
use crate::datatype::Data;
use crate::error::{Error, Result, error, require};
use crate::operation::State;
use crate::request::When;
use crate::sync::lock;
use crate::{abi, session};

static ATTACHED: Mutex<BTreeMap<Owner, Buffer>> = Mutex::new(BTreeMap::new());

/// What a buffer can be attached to. A send takes the first of these that has one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Communicator(abi::Comm),
    Session(abi::Session),
    Process,
}

impl Owner {
    fn communicator(handle: abi::Comm) -> Result<Self> {
        Communicator::get(handle).map(|_| Self::Communicator(handle))
    }

    fn session(handle: abi::Session) -> Result<Self> {
        session::check(handle).map(|_| Self::Session(handle))
    }
}

struct Buffer {
    address: Address,
    len: usize,
    /// The sends that may not have ended, oldest first, each with the room that it takes.
    sends: VecDeque<(RequestId, usize)>,
    used: usize,
}

impl Buffer {
    fn room(&self) -> usize {
        if self.address == Address::AUTOMATIC { usize::MAX } else { self.len - self.used }
    }

    /// Forgets the oldest sends that have ended, and any others if there is no room for `len` bytes.
    /// Fails if one of them has.
    fn sweep(&mut self, raw: &mut Raw, comm: &Communicator, len: usize) -> Result {
        if len > self.room() {
            while raw.poll()? {}
            self.sends.make_contiguous().sort_by_key(|&(id, _)| !raw.has_ended(id));
        }
        while let Some(&(id, len)) = self.sends.front().filter(|send| raw.has_ended(send.0)) {
            self.sends.pop_front();
            self.used -= len;
            raw.collect(&comm.space, id)?;
        }
        Ok(())
    }
}

pub fn bsend(
    buffer: Address,
    count: i64,
    datatype: abi::Datatype,
    rank: c_int,
    tag: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    let comm = Communicator::get(comm)?;
    let (to, data) = (destination(&comm, rank, tag)?, Data::new(buffer, count, datatype)?);
    when.run(&comm, move |raw, comm, state| {
        let Some(to) = to else {
            *state = State::Done;
            return Ok(());
        };
        let mut attached = lock(&ATTACHED);
        let owners = [Owner::Communicator(comm.handle), Owner::Session(comm.session)];
        let owner =
            owners.into_iter().find(|it| attached.contains_key(it)).unwrap_or(Owner::Process);
        let buffer = attached.get_mut(&owner).ok_or_else(none_attached)?;
        buffer.sweep(raw, comm, data.len())?;
        let (len, room) = (data.len(), buffer.room());
        require!(len <= room, ERR_BUFFER, "the attached buffer has room for {room} of {len} bytes");
        let bytes = data.to_vec()?;
        if !raw.send_now(&comm.space, to.0, to.1, &bytes) {
            let id = raw.send(&comm.space, to, Source::Owned(bytes), false)?;
            buffer.sends.push_back((id, len));
            buffer.used += len;
        }
        *state = State::Done;
        Ok(())
    })
}

fn none_attached() -> Error {
    error!(ERR_BUFFER, "no buffer is attached")
}

fn attach(owner: Owner, address: Address, len: i64) -> Result {
    let len = if address == Address::AUTOMATIC { Ok(0) } else { usize::try_from(len) };
    let len = len.map_err(|_| error!(ERR_ARG, "the size is negative"))?;
    require!(address != Address::NULL || len == 0, ERR_BUFFER, "the buffer is null");
    let mut attached = lock(&ATTACHED);
    require!(!attached.contains_key(&owner), ERR_BUFFER, "a buffer is attached already");
    attached.insert(owner, Buffer { address, len, sends: VecDeque::new(), used: 0 });
    Ok(())
}

/// An operation that ends when the buffer's messages have gone.
fn flushing(owner: Owner) -> State {
    let mut attached = lock(&ATTACHED);
    let Some(buffer) = attached.get_mut(&owner) else { return State::Done };
    buffer.used = 0;
    State::Done.after(buffer.sends.drain(..).map(|(id, _)| id).collect())
}

fn flush(owner: Owner) -> Result {
    flushing(owner).finish(&predefined()?.world, Out::IGNORED)
}

fn start_flush(owner: Owner, comm: abi::Comm, request: Out<abi::Request>) -> Result {
    When::Start(request).run_once(&Communicator::get(comm)?, |_, _, state| {
        *state = flushing(owner);
        Ok(())
    })
}

/// Gives the buffer's address and length, which are null and 0 if there is none.
pub(super) fn detach(owner: Owner) -> Result<(Address, usize)> {
    flush(owner)?;
    Ok(lock(&ATTACHED).remove(&owner).map_or((Address::NULL, 0), |it| (it.address, it.len)))
}

fn give_back(owner: Owner, address: Address, len: Numbers) -> Result {
    address.set(Address::NULL.get()).and(len.set(0))?;
    let buffer = detach(owner)?;
    address.set(buffer.0.get()).and(len.set(buffer.1 as i64))
}

pub(super) fn flush_all_buffers() -> Result {
    let owners: Vec<_> = lock(&ATTACHED).keys().copied().collect();
    owners.into_iter().try_for_each(|owner| detach(owner).map(drop))
}

pub fn buffer_attach(address: Address, len: i64) -> Result {
    attach(Owner::Process, address, len)
}

pub fn comm_attach_buffer(comm: abi::Comm, address: Address, len: i64) -> Result {
    attach(Owner::communicator(comm)?, address, len)
}

pub fn buffer_detach(address: Address, len: Numbers) -> Result {
    give_back(Owner::Process, address, len)
}

pub fn comm_detach_buffer(comm: abi::Comm, address: Address, len: Numbers) -> Result {
    give_back(Owner::communicator(comm)?, address, len)
}

pub fn buffer_flush() -> Result {
    flush(Owner::Process)
}

pub fn comm_flush_buffer(comm: abi::Comm) -> Result {
    flush(Owner::communicator(comm)?)
}

pub fn buffer_iflush(request: Out<abi::Request>) -> Result {
    start_flush(Owner::Process, abi::COMM_SELF, request)
}

pub fn comm_iflush_buffer(comm: abi::Comm, request: Out<abi::Request>) -> Result {
    start_flush(Owner::Communicator(comm), comm, request)
}

pub fn session_attach_buffer(session: abi::Session, address: Address, len: i64) -> Result {
    attach(Owner::session(session)?, address, len)
}

pub fn session_detach_buffer(session: abi::Session, address: Address, len: Numbers) -> Result {
    give_back(Owner::session(session)?, address, len)
}

pub fn session_flush_buffer(session: abi::Session) -> Result {
    flush(Owner::session(session)?)
}

pub fn session_iflush_buffer(session: abi::Session, request: Out<abi::Request>) -> Result {
    start_flush(Owner::session(session)?, abi::COMM_SELF, request)
}
