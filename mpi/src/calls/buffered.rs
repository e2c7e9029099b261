//! Buffered sends. A message is copied to the library's own memory, and is only counted against the
//! buffer that the program has attached.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;

use super::messages::{destination, start_send};
use crate::abi;
use crate::args::{Address, Numbers, Out};
use crate::communicator::Communicator;
use crate::datatype::Data;
use crate::error::{Error, Result, error, require};
use crate::request::{State, When};
use crate::table::lock;
use crate::transfer::{Ended, Transfer};

/// By communicator. The process's own is under [`PROCESS`].
static ATTACHED: Mutex<BTreeMap<abi::Comm, Buffer>> = Mutex::new(BTreeMap::new());
const PROCESS: abi::Comm = abi::COMM_NULL;

struct Buffer {
    address: Address,
    len: usize,
    /// The sends that may not have ended, each with the room that it takes.
    sends: Vec<(Transfer, usize)>,
}

impl Buffer {
    /// Fails if one of the sends has.
    fn room(&mut self) -> Result<usize> {
        let mut failure = Ok(());
        self.sends.retain_mut(|(send, _)| match send.advance(false) {
            Ok(Some(Ended::Badly(error))) => {
                failure = Err(error);
                false
            }
            outcome => !matches!(outcome, Ok(Some(_))),
        });
        let used = self.sends.iter().map(|(_, len)| len).sum::<usize>();
        failure
            .map(|()| if self.address == Address::AUTOMATIC { usize::MAX } else { self.len - used })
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
    when.run(comm, move |comm| {
        let Some(to) = to else { return Ok(State::DONE) };
        let mut attached = lock(&ATTACHED);
        let owner = if attached.contains_key(&comm.handle) { comm.handle } else { PROCESS };
        let buffer = attached.get_mut(&owner).ok_or_else(none_attached)?;
        let (len, room) = (data.len(), buffer.room()?);
        require!(len <= room, ERR_BUFFER, "the attached buffer has room for {room} of {len} bytes");
        buffer.sends.push((start_send(comm, to, data.to_vec()?.into(), false)?, len));
        Ok(State::DONE)
    })
}

fn none_attached() -> Error {
    error!(ERR_BUFFER, "no buffer is attached")
}

fn attach(owner: abi::Comm, address: Address, len: i64) -> Result {
    let len = if address == Address::AUTOMATIC { Ok(0) } else { usize::try_from(len) };
    let len = len.map_err(|_| error!(ERR_ARG, "the size is negative"))?;
    require!(address != Address::NULL || len == 0, ERR_BUFFER, "the buffer is null");
    let mut attached = lock(&ATTACHED);
    require!(!attached.contains_key(&owner), ERR_BUFFER, "a buffer is attached already");
    attached.insert(owner, Buffer { address, len, sends: Vec::new() });
    Ok(())
}

/// An operation that ends when the buffer's messages have gone.
fn flushing(owner: abi::Comm) -> State {
    let sends = lock(&ATTACHED).get_mut(&owner).map(|buffer| std::mem::take(&mut buffer.sends));
    sends.into_iter().flatten().fold(State::DONE, |state, (send, _)| state.and(send))
}

/// Gives the buffer's address and length, which are null and 0 if there is none.
pub(super) fn detach(owner: abi::Comm) -> Result<(Address, usize)> {
    flushing(owner).finish()?.result?;
    Ok(lock(&ATTACHED).remove(&owner).map_or((Address::NULL, 0), |it| (it.address, it.len)))
}

fn give_back(owner: abi::Comm, address: Address, len: Numbers) -> Result {
    address.set(Address::NULL.get()).and(len.set(0))?;
    let buffer = detach(owner)?;
    address.set(buffer.0.get()).and(len.set(buffer.1 as i64))
}

pub(super) fn flush_all_buffers() -> Result {
    let owners: Vec<_> = lock(&ATTACHED).keys().copied().collect();
    owners.into_iter().try_for_each(|owner| detach(owner).map(drop))
}

pub fn buffer_attach(address: Address, len: i64) -> Result {
    attach(PROCESS, address, len)
}

pub fn comm_attach_buffer(comm: abi::Comm, address: Address, len: i64) -> Result {
    attach(Communicator::get(comm)?.handle, address, len)
}

pub fn buffer_detach(address: Address, len: Numbers) -> Result {
    give_back(PROCESS, address, len)
}

pub fn comm_detach_buffer(comm: abi::Comm, address: Address, len: Numbers) -> Result {
    give_back(Communicator::get(comm)?.handle, address, len)
}

pub fn buffer_flush() -> Result {
    flushing(PROCESS).finish()?.result
}

pub fn comm_flush_buffer(comm: abi::Comm) -> Result {
    flushing(Communicator::get(comm)?.handle).finish()?.result
}

pub fn buffer_iflush(request: Out<abi::Request>) -> Result {
    When::Start(request).run_once(Communicator::get(abi::COMM_SELF)?, |_| Ok(flushing(PROCESS)))
}

pub fn comm_iflush_buffer(comm: abi::Comm, request: Out<abi::Request>) -> Result {
    When::Start(request).run_once(Communicator::get(comm)?, |_| Ok(flushing(comm)))
}
