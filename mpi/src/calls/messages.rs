//! Sends and receives.

use std::ffi::c_int;

use shmlink::{Gapped, Rank, Raw, RequestId, Tag};

use crate::abi::{self, Status};
use crate::args::{Address, Out};
use crate::communicator::Communicator;
use crate::datatype::Data;
use crate::error::{Result, error};
use crate::operation::{Ending, Outcome, State};
use crate::request::{DONE, When, begin};
use crate::runtime::{call, with_raw};
use crate::sync::Ref;

/// A ready send may be a standard one.
pub use self::send as rsend;

/// `None` is `MPI_PROC_NULL`.
pub(super) type Destination = Option<(Rank, Tag)>;
/// Likewise, and within it `None` is any.
type Source = Option<(Option<Rank>, Option<Tag>)>;

#[inline(always)]
pub(super) fn tag_of(tag: c_int) -> Result<Tag> {
    u32::try_from(tag).map(Tag).map_err(|_| error!(ERR_TAG, "the tag {tag} is negative"))
}

#[inline(always)]
pub(super) fn destination(comm: &Communicator, rank: c_int, tag: c_int) -> Result<Destination> {
    let tag = tag_of(tag)?;
    Ok(if rank == abi::PROC_NULL { None } else { Some((comm.member(rank)?, tag)) })
}

#[inline(always)]
pub(super) fn source(comm: &Communicator, rank: c_int, tag: c_int) -> Result<Source> {
    let tag = if tag == abi::ANY_TAG { None } else { Some(tag_of(tag)?) };
    Ok(match rank {
        abi::PROC_NULL => None,
        abi::ANY_SOURCE => Some((None, tag)),
        _ => Some((Some(comm.member(rank)?), tag)),
    })
}

#[inline(always)]
fn start_send(
    (raw, comm): (&mut Raw, &Communicator),
    to: Destination,
    (data, is_synchronous): (&Data, bool),
    state: &mut State,
) -> Result {
    match to {
        Some(to) if is_synchronous || !data.send_now(raw, &comm.space, to) => {
            let id = request_send((raw, comm), to, data, is_synchronous)?;
            state.turn_to(State::Running(id, Ending::Sent));
        }
        _ => state.turn_to(State::Done),
    }
    Ok(())
}

#[inline(always)]
fn request_send(
    (raw, comm): (&mut Raw, &Communicator),
    to: (Rank, Tag),
    data: &Data,
    is_synchronous: bool,
) -> Result<RequestId> {
    Ok(raw.send(&comm.space, to, data.source(), is_synchronous)?)
}

#[inline(always)]
fn start_receive(
    (raw, comm): (&mut Raw, &Communicator),
    from: Source,
    data: &Data,
    state: &mut State,
) -> Result {
    let Some(from) = from else {
        state.turn_to(State::Ended(Outcome::FROM_NOBODY));
        return Ok(());
    };
    let id = match data.bytes_mut() {
        None => raw.receive(&comm.space, from, data.buffer())?,
        Some(buffer) => raw.receive(&comm.space, from, buffer)?,
    };
    state.turn_to(State::Running(id, Ending::Received(data.len())));
    Ok(())
}

/// Any form of a send.
#[inline(never)]
fn send_any(
    buffer: Address,
    (count, datatype): (i64, abi::Datatype),
    (rank, tag): (c_int, c_int),
    comm: abi::Comm,
    is_synchronous: bool,
    when: When,
) -> Result {
    let comm = &Communicator::get(comm)?;
    let (to, data) = (destination(comm, rank, tag)?, Data::new(buffer, count, datatype)?);
    match (when, to, data.bytes(), is_synchronous) {
        (When::Now(_), Some((to, tag)), Some(bytes), true) => {
            call!(&comm.space => ssend(to, tag, bytes))
        }
        (When::Now(_), Some((to, tag)), Some(bytes), false) => {
            call!(&comm.space => send(to, tag, bytes))
        }
        _ => when.run(comm, move |raw, comm, state| {
            start_send((raw, comm), to, (&data, is_synchronous), state)
        }),
    }
}

/// Items of a predefined type that go at once need no datatype to be held, and no request.
#[inline(always)]
pub fn send(
    buffer: Address,
    count: i64,
    datatype: abi::Datatype,
    rank: c_int,
    tag: c_int,
    handle: abi::Comm,
    when: When,
) -> Result {
    let out = if let When::Start(out) = when { out.check().map(|()| Some(out))? } else { None };
    if let (When::Now(_) | When::Start(_), Some(data)) =
        (when, Data::basic((buffer, count, datatype)))
        && let comm = &Communicator::get(handle)?
        && let Some((to, tag)) = destination(comm, rank, tag)?
        && with_raw!(|raw| Result::Ok(raw.send_now(&comm.space, to, tag, data.bytes())))?
    {
        return out.map_or(Ok(()), |out| out.set(DONE));
    }
    send_any(buffer, (count, datatype), (rank, tag), handle, false, when)
}

pub fn ssend(
    buffer: Address,
    count: i64,
    datatype: abi::Datatype,
    rank: c_int,
    tag: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    send_any(buffer, (count, datatype), (rank, tag), comm, true, when)
}

#[inline(always)]
pub fn recv(
    buffer: Address,
    count: i64,
    datatype: abi::Datatype,
    rank: c_int,
    tag: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    let comm = &Communicator::get(comm)?;
    match (when, source(comm, rank, tag)?, Data::basic((buffer, count, datatype))) {
        (When::Now(status), Some(from), Some(data)) => {
            recv_now(comm, from, data.bytes_mut(), status)
        }
        (When::Start(out), Some(from), Some(data)) => with_raw!(|raw| begin(
            (raw, comm),
            out,
            #[inline(always)]
            |raw, state| {
                match raw.take_waiting(&comm.space, (from, data.bytes_mut())) {
                    Some(message) => state.turn_to(State::Received(message, data.len)),
                    None => {
                        let id = raw.receive(&comm.space, from, data.bytes_mut())?;
                        state.turn_to(State::Running(id, Ending::Received(data.len)));
                    }
                }
                Ok(())
            }
        )),
        _ => recv_any(buffer, (count, datatype), (rank, tag), comm, when),
    }
}

#[inline(always)]
fn recv_now(
    comm: &Communicator,
    (rank, tag): (Option<Rank>, Option<Tag>),
    buffer: &mut [u8],
    status: Out<Status>,
) -> Result {
    let room = buffer.len();
    // Reported where it lies, since a move of the status would wait for the stores that have made it.
    let report = move |message| Outcome::received(&message, room).report(status);
    call!(&comm.space => recv_into(rank, tag, buffer).map(report))?
}

/// Any form of a receive, of any datatype.
#[inline(never)]
fn recv_any(
    buffer: Address,
    (count, datatype): (i64, abi::Datatype),
    (rank, tag): (c_int, c_int),
    comm: &Ref<Communicator>,
    when: When,
) -> Result {
    let (from, data) = (source(comm, rank, tag)?, Data::new(buffer, count, datatype)?);
    match (when, from) {
        (When::Now(status), Some(from)) => recv_data_now(comm, from, &data, status),
        _ => when.run(comm, move |raw, comm, state| start_receive((raw, comm), from, &data, state)),
    }
}

#[inline(always)]
fn recv_data_now(
    comm: &Ref<Communicator>,
    from: (Option<Rank>, Option<Tag>),
    data: &Data,
    status: Out<Status>,
) -> Result {
    if let Some(buffer) = data.bytes_mut() {
        return recv_now(comm, from, buffer, status);
    }
    let wanted = (from, data as &dyn Gapped);
    match with_raw!(|raw| Result::Ok(raw.take_arriving(&comm.space, wanted, true)))? {
        Some(message) => Outcome::received(&message, data.len()).report(status),
        None => When::Now(status)
            .run_once(comm, |raw, comm, state| start_receive((raw, comm), Some(from), data, state)),
    }
}

#[inline(always)]
fn exchange_now(
    comm: &Communicator,
    ((to, tag), bytes): ((Rank, Tag), &[u8]),
    ((from, wanted), buffer): ((Option<Rank>, Option<Tag>), &mut [u8]),
    status: Out<Status>,
) -> Result {
    let room = buffer.len();
    let message = call!(&comm.space => sendrecv(to, tag, bytes, from, wanted, buffer))?;
    Outcome::received(&message, room).report(status)
}

/// Starts a receive, and the send that `send` starts, as one operation.
#[inline(never)]
fn exchange(
    comm: &Ref<Communicator>,
    to: Destination,
    send: impl FnOnce((&mut Raw, &Communicator), (Rank, Tag)) -> Result<RequestId>,
    (from, data): (Source, &Data),
    when: When,
) -> Result {
    when.run_once(comm, move |raw, comm, state| {
        start_receive((raw, comm), from, data, state)?;
        let send = to.map(|to| send((raw, comm), to)).transpose();
        let send = send.inspect_err(|_| state.give_up(raw, comm))?;
        *state = std::mem::replace(state, State::Inactive).after(Vec::from_iter(send));
        Ok(())
    })
}

#[inline(always)]
pub fn sendrecv(
    sent: Address,
    sent_count: i64,
    sent_type: abi::Datatype,
    to: c_int,
    sent_tag: c_int,
    buffer: Address,
    count: i64,
    datatype: abi::Datatype,
    from: c_int,
    tag: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    let comm = &Communicator::get(comm)?;
    let (to, sent) = (destination(comm, to, sent_tag)?, &Data::new(sent, sent_count, sent_type)?);
    let (from, data) = (source(comm, from, tag)?, &Data::new(buffer, count, datatype)?);
    if let (When::Now(status), Some(to), Some(from)) = (when, to, from) {
        if with_raw!(|raw| Result::Ok(sent.send_now(raw, &comm.space, to)))? {
            return recv_data_now(comm, from, data, status);
        }
        if let (Some(bytes), Some(buffer)) = (sent.bytes(), data.bytes_mut()) {
            return exchange_now(comm, (to, bytes), (from, buffer), status);
        }
    }
    exchange(comm, to, |on, to| request_send(on, to, sent, false), (from, data), when)
}

/// The message that comes may overtake the one that goes, which is therefore copied.
pub fn sendrecv_replace(
    buffer: Address,
    count: i64,
    datatype: abi::Datatype,
    to: c_int,
    sent_tag: c_int,
    from: c_int,
    tag: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    let (comm, data) = (&Communicator::get(comm)?, &Data::new(buffer, count, datatype)?);
    let (to, from) = (destination(comm, to, sent_tag)?, source(comm, from, tag)?);
    let copy = if to.is_some() { data.to_vec()? } else { Vec::new() };
    if let (When::Now(status), Some(to), Some(from), Some(buffer)) =
        (when, to, from, data.bytes_mut())
    {
        return exchange_now(comm, (to, &copy), (from, buffer), status);
    }
    let send = |(raw, comm): (&mut Raw, &Communicator), to| {
        Ok(raw.send(&comm.space, to, shmlink::Source::Owned(copy), false)?)
    };
    exchange(comm, to, send, (from, data), when)
}
