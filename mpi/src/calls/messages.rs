//! Sends, receives and probes.

use std::borrow::Cow;
use std::ffi::c_int;
use std::time::Duration;

use shmlink::{Matched, On, Rank, Tag};

use super::shortcuts;
use crate::abi::{self, Status};
use crate::args::{Address, Out};
use crate::communicator::Communicator;
use crate::datatype::{Data, Staging};
use crate::error::{Result, error, require};
use crate::request::{Ending, Outcome, State, When};
use crate::runtime::{call, none_yet};
use crate::table::{Kind, Ref, Serial, Table};
use crate::transfer::Transfer;

/// A ready send may be a standard one.
pub use self::send as rsend;

/// Each with its communicator.
static MATCHED: Serial<Table<(Matched, Ref<Communicator>)>> =
    Serial::new(Table::new(Kind::Message));

const FROM_NOBODY: Outcome = Outcome { status: Status::FROM_NOBODY, result: Ok(()) };

/// `None` is `MPI_PROC_NULL`.
pub(super) type Destination = Option<(Rank, Tag)>;
/// Likewise, and within it `None` is any.
type Source = Option<(Option<Rank>, Option<Tag>)>;

#[inline]
pub(super) fn tag_of(tag: c_int) -> Result<Tag> {
    u32::try_from(tag).map(Tag).map_err(|_| error!(ERR_TAG, "the tag {tag} is negative"))
}

#[inline]
pub(super) fn destination(comm: &Communicator, rank: c_int, tag: c_int) -> Result<Destination> {
    let tag = tag_of(tag)?;
    Ok(if rank == abi::PROC_NULL { None } else { Some((comm.member(rank)?, tag)) })
}

#[inline]
fn source(comm: &Communicator, rank: c_int, tag: c_int) -> Result<Source> {
    let tag = if tag == abi::ANY_TAG { None } else { Some(tag_of(tag)?) };
    Ok(match rank {
        abi::PROC_NULL => None,
        abi::ANY_SOURCE => Some((None, tag)),
        _ => Some((Some(comm.member(rank)?), tag)),
    })
}

#[inline(always)]
pub(super) fn start_send(
    comm: &Communicator,
    (to, tag): (Rank, Tag),
    bytes: Cow<'static, [u8]>,
    is_synchronous: bool,
) -> Result<Transfer> {
    match (bytes, is_synchronous) {
        (Cow::Borrowed(bytes), false) => Transfer::start(
            &comm.space,
            #[inline(always)]
            |it| it.isend(to, tag, bytes),
        ),
        (Cow::Borrowed(bytes), true) => {
            Transfer::start(&comm.space, |it| it.issend(to, tag, bytes))
        }
        (Cow::Owned(bytes), false) => {
            Transfer::start(&comm.space, |it| On::isend(it, to, tag, bytes))
        }
        (Cow::Owned(bytes), true) => {
            Transfer::start(&comm.space, |it| On::issend(it, to, tag, bytes))
        }
    }
}

#[inline(always)]
fn start_receive(comm: &Communicator, from: Source, data: &Data) -> Result<State> {
    let Some((rank, tag)) = from else { return Ok(State::Ended(FROM_NOBODY)) };
    Ok(match data.bytes_mut() {
        Some(buffer) => {
            let request = Transfer::start(
                &comm.space,
                #[inline(always)]
                |it| it.irecv_into(rank, tag, buffer),
            )?;
            State::running(request, Ending::Received(data.len()))
        }
        None => State::running(
            Transfer::start(&comm.space, |it| it.irecv(rank, tag))?,
            Ending::Unpack(Box::new((data.clone(), None))),
        ),
    })
}

#[inline(always)]
fn send_by(
    (comm, data): (Ref<Communicator>, Data),
    to: Destination,
    is_synchronous: bool,
    when: When,
) -> Result {
    match (when, to, data.bytes()) {
        (When::Now(_), Some((to, tag)), Some(bytes)) if is_synchronous => {
            call!(&comm.space => ssend(to, tag, bytes))
        }
        (When::Now(_), Some((to, tag)), Some(bytes)) => call!(&comm.space => send(to, tag, bytes)),
        _ => when.run(
            comm,
            #[inline(always)]
            move |comm| match to {
                Some(to) => {
                    Ok(State::sending(start_send(comm, to, data.packed()?, is_synchronous)?))
                }
                None => Ok(State::DONE),
            },
        ),
    }
}

#[inline(always)]
pub fn send(
    buffer: Address,
    count: i64,
    datatype: abi::Datatype,
    rank: c_int,
    tag: c_int,
    comm: abi::Comm,
    when: When,
) -> Result {
    if let Some(outcome) = shortcuts::send((buffer, count, datatype), (rank, tag), comm, when) {
        return outcome;
    }
    let comm = Communicator::get(comm)?;
    let to = destination(&comm, rank, tag)?;
    send_by((comm, Data::new(buffer, count, datatype)?), to, false, when)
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
    let comm = Communicator::get(comm)?;
    let to = destination(&comm, rank, tag)?;
    send_by((comm, Data::new(buffer, count, datatype)?), to, true, when)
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
    if let Some(outcome) = shortcuts::recv((buffer, count, datatype), (rank, tag), comm, when) {
        return outcome;
    }
    let comm = Communicator::get(comm)?;
    let (from, data) = (source(&comm, rank, tag)?, Data::new(buffer, count, datatype)?);
    match (when, from, data.bytes_mut()) {
        (When::Now(status), Some((rank, tag)), Some(buffer)) => {
            let message = call!(&comm.space => recv_into(rank, tag, buffer))?;
            Outcome::received(message, data.len()).report(status)
        }
        _ => when.run(
            comm,
            #[inline(always)]
            move |comm| start_receive(comm, from, &data),
        ),
    }
}

#[inline(always)]
fn exchange(
    comm: Ref<Communicator>,
    (to, bytes): (Destination, Cow<'static, [u8]>),
    (from, data): (Source, Data),
    when: When,
) -> Result {
    if let (When::Now(status), Some((to, tag)), Some(from), Some(buffer)) =
        (when, to, from, data.bytes_mut())
    {
        let message = call!(&comm.space => sendrecv(to, tag, &*bytes, from.0, from.1, buffer))?;
        return Outcome::received(message, data.len()).report(status);
    }
    when.run_once(comm, |comm| {
        let receive = start_receive(comm, from, &data)?;
        match to.map(|to| start_send(comm, to, bytes, false)) {
            Some(Ok(send)) if from.is_none() => {
                Ok(State::running(send, Ending::SentWithoutReceiving))
            }
            Some(Ok(send)) => Ok(receive.and(send)),
            Some(Err(error)) => Err(receive.give_up(error)),
            None => Ok(receive),
        }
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
    if let Some(outcome) = shortcuts::sendrecv(
        ((sent, sent_count, sent_type), (to, sent_tag)),
        ((buffer, count, datatype), (from, tag)),
        comm,
        when,
    ) {
        return outcome;
    }
    let comm = Communicator::get(comm)?;
    let send =
        (destination(&comm, to, sent_tag)?, Data::new(sent, sent_count, sent_type)?.packed()?);
    let receive = (source(&comm, from, tag)?, Data::new(buffer, count, datatype)?);
    exchange(comm, send, receive, when)
}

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
    let (comm, data) = (Communicator::get(comm)?, Data::new(buffer, count, datatype)?);
    let send = (destination(&comm, to, sent_tag)?, data.to_vec()?.into());
    let from = source(&comm, from, tag)?;
    exchange(comm, send, (from, data), when)
}

/// Says whether there is a message.
fn look(from: (c_int, c_int, abi::Comm), may_wait: bool, status: Out<Status>) -> Result<bool> {
    let comm = Communicator::get(from.2)?;
    let found = match source(&comm, from.0, from.1)? {
        None => return FROM_NOBODY.report(status).map(|()| true),
        Some((rank, tag)) if may_wait => Some(call!(&comm.space => probe(rank, tag))?),
        Some((rank, tag)) => {
            call!(&comm.space => try_probe(rank, tag).map(Some).or_else(none_yet))?
        }
    };
    Ok(found.map(|message| status.report(Status::of(message, usize::MAX))).is_some())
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
fn take(
    from: (c_int, c_int, abi::Comm),
    may_wait: bool,
    status: Out<Status>,
) -> Result<abi::Message> {
    let comm = Communicator::get(from.2)?;
    let found = match source(&comm, from.0, from.1)? {
        None => return FROM_NOBODY.report(status).map(|()| abi::MESSAGE_NO_PROC),
        Some((rank, tag)) if may_wait => Some(call!(&comm.space => mprobe(rank, tag))?),
        Some((rank, tag)) => {
            call!(&comm.space => mprobe_timeout(rank, tag, Duration::ZERO).map(Some).or_else(none_yet))?
        }
    };
    let Some(message) = found else { return Ok(abi::MESSAGE_NULL) };
    status.report(Status::of(message.status(), usize::MAX));
    MATCHED.with(|matched| matched.insert((message, comm))).map(abi::Message)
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
    let comm = match MATCHED.with(|matched| matched.get(handle.0).map(|it| it.1.clone())) {
        Some(comm) => comm,
        None => {
            require!(handle == abi::MESSAGE_NO_PROC, ERR_REQUEST, "{:#x} is no message", handle.0);
            Communicator::get(abi::COMM_SELF)?
        }
    };
    let received = when.run_once(comm.clone(), |comm| {
        let data = Data::new(buffer, count, datatype)?;
        message.set(abi::MESSAGE_NULL)?;
        let Some((matched, _)) = MATCHED.with(|matched| matched.remove(handle.0)) else {
            return Ok(State::Ended(FROM_NOBODY));
        };
        let (buffer, ending) = match data.bytes_mut() {
            Some(buffer) => (buffer, Ending::Received(data.len())),
            None => {
                let staging = Staging::new(matched.status().len().min(data.len()))?;
                (staging.lend(), Ending::Unpack(Box::new((data, Some(staging)))))
            }
        };
        Ok(State::running(
            Transfer::start(&comm.space, |it| it.irecv_matched_into(matched, buffer))?,
            ending,
        ))
    });
    received.map_err(|error| comm.claim(error))
}
