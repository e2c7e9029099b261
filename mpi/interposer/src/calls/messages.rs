//! Sends, receives and probes.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use shmlink_judge::protocol::{
    Context, Mode, OpId, Outcome, Pattern, Pool, Purpose, Quorum, Report, Step,
};

use crate::abi::{self, Address, Comm, Message, Ptr, Status};
use crate::buffer::{self, Buffer, Typed};
use crate::claims::Use;
use crate::communicator::Communicator;
use crate::error::{Error, Result, locked};
use crate::operation::{self, Plan, cancelled, empty, envelope};
use crate::request::{self, Sort, When};
use crate::{link, real};

/// A rank and a tag.
pub type Peer = (i64, i64);

/// The messages that matched probes have taken.
static PROBED: Mutex<BTreeMap<Message, (OpId, Arc<Communicator>)>> = Mutex::new(BTreeMap::new());

pub fn send(mode: Mode, typed: Typed, peer: Peer, comm: Comm, when: When) -> Result {
    when.run(Sort::Message, checked_send(mode, typed, peer, comm)?)
}

pub fn receive(typed: Typed, peer: Peer, comm: Comm, when: When) -> Result {
    when.run(Sort::Message, checked_receive(typed, peer, comm)?)
}

/// Without a buffer of its own, the receive replaces what is sent.
pub fn exchange(out: (Typed, Peer), back: (Option<Typed>, Peer), comm: Comm, when: When) -> Result {
    let send = checked_send(Mode::Standard, out.0, out.1, comm)?;
    let Plan { mut buffers, steps, deliver } =
        checked_receive(back.0.unwrap_or(out.0), back.1, comm)?;
    if back.0.is_some() || buffers.is_empty() {
        buffers.extend(send.buffers);
    }
    let steps = Box::new(move || (send.steps)().into_iter().chain(steps()).collect());
    when.run(Sort::Bound, Plan { buffers, steps, deliver })
}

fn checked_send(mode: Mode, typed: Typed, (rank, tag): Peer, comm: Comm) -> Result<Plan> {
    let (address, count, datatype) = typed;
    real::rehearse(|it| {
        real::Send_init_c(address, count, datatype, rank as _, tag as _, comm, it)
    })?;
    let comm = Communicator::get(comm)?;
    sending(mode, typed, (rank, tag), (&comm, comm.context))
}

pub(super) fn sending(
    mode: Mode,
    typed: Typed,
    peer: Peer,
    on: (&Communicator, Context),
) -> Result<Plan> {
    let ((rank, tag), (comm, context)) = (peer, on);
    let Some(to) = comm.peer(rank)? else { return Ok(Plan::of(Vec::new)) };
    let buffer = Buffer::new(typed)?;
    Ok(Plan {
        buffers: vec![(buffer.clone(), Use::Read)],
        steps: Box::new(move || {
            vec![Step::Send { context, to, tag: tag as _, mode, data: buffer.data() }]
        }),
        deliver: Box::new(
            |it| if matches!(it, Outcome::Cancelled) { cancelled() } else { Ok(empty()) },
        ),
    })
}

fn checked_receive(typed: Typed, peer: Peer, comm: Comm) -> Result<Plan> {
    check_receive(typed, peer, comm)?;
    let comm = Communicator::get(comm)?;
    receiving(typed, peer, (&comm, comm.context))
}

fn check_receive((address, count, datatype): Typed, (rank, tag): Peer, comm: Comm) -> Result {
    real::rehearse(|it| real::Recv_init_c(address, count, datatype, rank as _, tag as _, comm, it))
}

pub(super) fn receiving(
    typed: Typed,
    peer: Peer,
    (comm, context): (&Arc<Communicator>, Context),
) -> Result<Plan> {
    let Some(pattern) = pattern(comm, peer)? else { return Ok(from_nobody()) };
    Ok(into(Buffer::new(typed)?, Arc::clone(comm), move |room| Step::Receive {
        context,
        pattern,
        purpose: Purpose::Receive(room.signature.clone()),
    }))
}

fn from_nobody() -> Plan {
    Plan { deliver: Box::new(|_| envelope(abi::PROC_NULL, abi::ANY_TAG, 0)), ..Plan::of(Vec::new) }
}

/// `None` for `MPI_PROC_NULL`.
fn pattern(comm: &Communicator, (rank, tag): Peer) -> Result<Option<Pattern>> {
    let tag = Some(tag as c_int).filter(|&tag| tag != abi::ANY_TAG);
    if rank == abi::ANY_SOURCE.into() {
        return Ok(Some(Pattern { from: None, tag }));
    }
    Ok(comm.peer(rank)?.map(|from| Pattern { from: Some(from), tag }))
}

/// The plan that receives into `buffer` by `step`.
fn into(
    buffer: Buffer,
    comm: Arc<Communicator>,
    step: impl Fn(&Buffer) -> Step + Send + Sync + 'static,
) -> Plan {
    let (buffers, room) = (vec![(buffer.clone(), Use::Write)], buffer.clone());
    let deliver = move |outcome| {
        let Outcome::Message { from, tag, len_bytes, bytes } = outcome else { return cancelled() };
        buffer.scatter(&bytes);
        if len_bytes > buffer.signature.len_bytes {
            return Err(Error::new(
                abi::ERR_TRUNCATE,
                format!("{len_bytes} bytes do not fit the buffer"),
            ));
        }
        envelope(comm.rank_of(from), tag, len_bytes)
    };
    Plan { buffers, steps: Box::new(move || vec![step(&room)]), deliver: Box::new(deliver) }
}

/// An immediate probe has a `flag`, and a matched one gives a `message`.
pub fn probe(
    peer: Peer,
    comm: Comm,
    (flag, message): (Option<Ptr<c_int>>, Option<Ptr<Message>>),
    status: Ptr<Status>,
) -> Result {
    check_receive((Address(0), 0, abi::BYTE), peer, comm)?;
    let comm = Communicator::get(comm)?;
    flag.map_or(Ok(()), |flag| flag.set(1))?;
    let Some(pattern) = pattern(&comm, peer)? else {
        message.map_or(Ok(()), |out| out.set(abi::MESSAGE_NO_PROC))?;
        return request::write_status(status, envelope(abi::PROC_NULL, abi::ANY_TAG, 0)?);
    };
    let purpose = Purpose::Probe { takes: message.is_some(), is_immediate: flag.is_some() };
    let id = operation::announce(vec![Step::Receive { context: comm.context, pattern, purpose }]);
    let outcome = operation::wait(vec![id], Quorum::All, flag.is_some());
    let Some(Outcome::Message { from, tag, len_bytes, .. }) = outcome else {
        return flag.map_or(Ok(()), |flag| flag.set(0));
    };
    request::write_status(status, envelope(comm.rank_of(from), tag, len_bytes)?)?;
    message.map_or(Ok(()), |out| {
        let handle = Message(request::next_handle().0);
        locked(&PROBED).insert(handle, (id, comm));
        out.set(handle)
    })
}

pub fn receive_probed(typed: Typed, message: Ptr<Message>, when: When) -> Result {
    let (buffer, handle) = (Buffer::checked(typed, abi::COMM_SELF)?, message.get()?);
    let probed = locked(&PROBED).remove(&handle);
    let plan = match probed {
        Some((probe, comm)) => {
            into(buffer, comm, move |it| Step::Collect { probe, room: it.signature.clone() })
        }
        None if handle == abi::MESSAGE_NO_PROC => from_nobody(),
        None => return Err(Error::new(abi::ERR_ARG, format!("{:#x} is no message", handle.0))),
    };
    message.set(abi::MESSAGE_NULL)?;
    when.run(Sort::Message, plan)
}

fn pool_of(comm: Option<Comm>) -> Result<Pool> {
    comm.map(|comm| Ok(Communicator::get(comm)?.context)).transpose()
}

pub fn attach_buffer(
    comm: Option<Comm>,
    (address, size): (Address, i64),
    real: impl FnOnce() -> Result,
) -> Result {
    real()?;
    let is_automatic = address == abi::BUFFER_AUTOMATIC;
    buffer::check_fit((address, if is_automatic { 0 } else { size }, abi::BYTE))?;
    let size_bytes = if is_automatic { u64::MAX } else { size as u64 };
    link::tell(&Report::Attach(pool_of(comm)?, Some(size_bytes)));
    Ok(())
}

pub fn detach_buffer(comm: Option<Comm>, real: impl FnOnce() -> Result) -> Result {
    flush_buffer(comm, When::Now(Ptr::NULL))?;
    link::tell(&Report::Attach(pool_of(comm)?, None));
    real()
}

pub fn flush_buffer(comm: Option<Comm>, when: When) -> Result {
    let pool = pool_of(comm)?;
    when.run(Sort::Bound, Plan::of(move || vec![Step::Flush(pool)]))
}
