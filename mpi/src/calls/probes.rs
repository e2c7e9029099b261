//! Probes, and the receives of matched messages.

use std::ffi::c_int;

use shmlink::{Rank, Raw, RequestId, Tag};

use super::messages::source;
use crate::abi::{self, Status};
use crate::args::{Address, Out};
use crate::communicator::Communicator;
use crate::datatype::{Basic, Data};
use crate::error::{Result, require};
use crate::operation::{Ending, Outcome, State};
use crate::request::When;
use crate::runtime::{self, Guarded, call, none_yet, with_raw};
use crate::sync::Ref;
use crate::table::{Kind, Table};

static MATCHED: Guarded<Matched> = Guarded::new(Matched {
    table: Table::new(Kind::Message),
    copy: Bytes([0; 4096]),
    has_copy: false,
});

/// The messages that matched probes have taken. A program mostly receives each before it probes again,
/// so one of them may be a copy.
struct Matched {
    table: Table<(Ref<Communicator>, Probed)>,
    copy: Bytes,
    has_copy: bool,
}

/// Up to this length, a second copy of a message costs less than a request.
#[repr(align(64))]
struct Bytes([u8; 4096]);

enum Probed {
    Copied(shmlink::Status),
    /// By this request of the transport's.
    Kept(RequestId),
}

impl Matched {
    /// Frees the handle of the copy, and gives its bytes.
    #[inline(always)]
    fn take_copy(&mut self, handle: abi::Message, len: usize) -> &[u8] {
        self.table.free(handle.0);
        self.has_copy = false;
        &self.copy.0[..len]
    }
}

/// Says whether there is a message.
fn look(from: (c_int, c_int, abi::Comm), may_wait: bool, status: Out<Status>) -> Result<bool> {
    let comm = Communicator::get(from.2)?;
    let found = match source(&comm, from.0, from.1)? {
        None => return Outcome::FROM_NOBODY.report(status).map(|()| true),
        Some((rank, tag)) if may_wait => Some(call!(&comm.space => probe(rank, tag))?),
        Some((rank, tag)) => {
            call!(&comm.space => try_probe(rank, tag).map(Some).or_else(none_yet))?
        }
    };
    Ok(found.map(|message| status.report(Status::of(&message, usize::MAX))).is_some())
}

pub fn probe(rank: c_int, tag: c_int, comm: abi::Comm, status: Out<Status>) -> Result {
    look((rank, tag, comm), true, status).map(drop)
}

pub fn iprobe(
    rank: c_int,
    tag: c_int,
    comm: abi::Comm,
    flag: Out<c_int>,
    status: Out<Status>,
) -> Result {
    flag.set(look((rank, tag, comm), false, status)?.into())
}

/// Like [`look`], but takes the message. `MPI_MESSAGE_NULL` if there is none.
#[inline(always)]
fn take(
    from: (c_int, c_int, abi::Comm),
    may_wait: bool,
    status: Out<Status>,
) -> Result<abi::Message> {
    let comm = &Communicator::get(from.2)?;
    let Some(from) = source(comm, from.0, from.1)? else {
        return Outcome::FROM_NOBODY.report(status).map(|()| abi::MESSAGE_NO_PROC);
    };
    let short = with_raw!(|raw| take_short(raw, comm, from, may_wait, status))?;
    if short != abi::MESSAGE_NULL {
        return Ok(short);
    }
    let (id, found) = runtime::with(|raw| Ok(raw.mprobe(&comm.space, from)?))?;
    let Some(message) = found.map_or_else(|| await_match(comm, id, may_wait), |it| Ok(Some(it)))?
    else {
        return Ok(abi::MESSAGE_NULL);
    };
    status.report(Status::of(&message, usize::MAX));
    let probed = (comm.clone(), Probed::Kept(id));
    runtime::with(|raw| MATCHED.get(raw).table.insert(probed).map(abi::Message))
}

#[inline(always)]
fn take_short(
    raw: &mut Raw,
    comm: &Ref<Communicator>,
    from: (Option<Rank>, Option<Tag>),
    may_wait: bool,
    status: Out<Status>,
) -> Result<abi::Message> {
    let Matched { table, copy, has_copy: has_copy @ false } = &mut *MATCHED.get(raw) else {
        return Ok(abi::MESSAGE_NULL);
    };
    let handle = table.reserve()?;
    let Some(message) = raw.take_arriving(&comm.space, (from, &mut copy.0[..]), may_wait) else {
        table.free(handle);
        return Ok(abi::MESSAGE_NULL);
    };
    *table.slot(handle).expect("it is reserved") = Some((comm.clone(), Probed::Copied(message)));
    *has_copy = true;
    status.report(Status::of(&message, usize::MAX));
    Ok(abi::Message(handle))
}

/// Gives up a matched probe that finds nothing.
#[inline(never)]
fn await_match(
    comm: &Communicator,
    id: RequestId,
    may_wait: bool,
) -> Result<Option<shmlink::Status>> {
    let waited = runtime::wait(&[id], may_wait);
    runtime::with(|raw| match raw.outcome(&comm.space, id) {
        Some(Ok(message)) => Ok(Some(message)),
        _ => match raw.collect(&comm.space, id) {
            Err(shmlink::Error::Cancelled) => waited.map(|()| None),
            ended => Ok(Some(ended?)),
        },
    })
}

pub fn mprobe(
    rank: c_int,
    tag: c_int,
    comm: abi::Comm,
    message: Out<abi::Message>,
    status: Out<Status>,
) -> Result {
    message.set_with(|| take((rank, tag, comm), true, status))
}

pub fn improbe(
    rank: c_int,
    tag: c_int,
    comm: abi::Comm,
    flag: Out<c_int>,
    message: Out<abi::Message>,
    status: Out<Status>,
) -> Result {
    flag.check()?;
    message.set_with(|| take((rank, tag, comm), false, status))?;
    flag.set((message.get()? != abi::MESSAGE_NULL).into())
}

pub fn mrecv(
    buffer: Address,
    count: i64,
    datatype: abi::Datatype,
    message: Out<abi::Message>,
    when: When,
) -> Result {
    let handle = message.get()?;
    if let (When::Now(out), Some(data)) = (when, Data::basic((buffer, count, datatype)))
        && let Some(result) = with_raw!(|raw| Result::Ok(receive_copy(raw, handle, data, out)))?
    {
        return message.set(abi::MESSAGE_NULL).and(result);
    }
    let comm =
        runtime::with(|raw| Ok(MATCHED.get(raw).table.peek(handle.0).map(|it| it.0.clone())))?;
    require!(
        comm.is_some() || handle == abi::MESSAGE_NO_PROC,
        ERR_REQUEST,
        "{:#x} is no message",
        handle.0
    );
    let comm = comm.map_or_else(|| Communicator::get(abi::COMM_SELF), Ok)?;
    let received = when.run_once(&comm, |raw, _, state| {
        let (data, mut matched) = (Data::new(buffer, count, datatype)?, MATCHED.get(raw));
        match matched.table.peek(handle.0) {
            Some(&(_, Probed::Kept(id))) => {
                matched.table.free(handle.0);
                state.turn_to(State::Running(id, Ending::Received(data.len())));
                match data.bytes_mut() {
                    None => raw.receive_matched(id, data.buffer()),
                    Some(buffer) => raw.receive_matched(id, buffer),
                }
            }
            Some(&(_, Probed::Copied(status))) => {
                data.unpack(matched.take_copy(handle, status.len()));
                *state = State::Received(status, data.len());
            }
            None => *state = State::Ended(Outcome::FROM_NOBODY),
        }
        message.set(abi::MESSAGE_NULL)
    });
    received.map_err(|error| comm.claim(error))
}

/// Receives the message that has been copied. `None` if `handle` names another.
#[inline(always)]
fn receive_copy(raw: &Raw, handle: abi::Message, data: Basic, out: Out<Status>) -> Option<Result> {
    let mut matched = MATCHED.get(raw);
    let (comm, Probed::Copied(status)) = matched.table.peek(handle.0)? else { return None };
    let result = Outcome::received(status, data.len).report(out).map_err(|it| comm.claim(it));
    let len = status.len().min(data.len);
    data.bytes_mut()[..len].copy_from_slice(matched.take_copy(handle, len));
    Some(result)
}
