//! The commonest blocking calls: in the world, on a basic type, without threads. They go straight to
//! the endpoint, and keep their arguments in registers. One that gives `None` has done nothing, and
//! leaves any bad argument to the general form.

use std::ffi::c_int;

use shmlink::{Collective, Rank, Tag};

use crate::abi::{self, Status};
use crate::args::{Address, Out};
use crate::datatype::{Data, Datatype};
use crate::error::Result;
use crate::operator::Reduction;
use crate::request::{Outcome, When};
use crate::runtime::{shared, with_plain};

type Buffer = (Address, i64, abi::Datatype);

/// Gives the place for the status.
#[inline(always)]
fn applies(comm: abi::Comm, when: When) -> Option<Out<Status>> {
    let When::Now(status) = when else { return None };
    (comm == abi::COMM_WORLD && shared().is_none()).then_some(status)
}

#[inline(always)]
fn envelope((rank, tag): (c_int, c_int)) -> Option<(Rank, Tag)> {
    Some((Rank(rank.try_into().ok()?), Tag(tag.try_into().ok()?)))
}

#[inline(always)]
pub fn send(sent: Buffer, to: (c_int, c_int), comm: abi::Comm, when: When) -> Option<Result> {
    let (_, (to, tag), bytes) = (applies(comm, when)?, envelope(to)?, Data::basic(sent)?.bytes());
    Some(with_plain(
        #[inline(always)]
        |endpoint| endpoint.send(to, tag, bytes),
    ))
}

#[inline(always)]
pub fn recv(into: Buffer, from: (c_int, c_int), comm: abi::Comm, when: When) -> Option<Result> {
    let (status, (from, tag), into) = (applies(comm, when)?, envelope(from)?, Data::basic(into)?);
    let received = with_plain(
        #[inline(always)]
        |endpoint| endpoint.recv_into(from, tag, into.bytes_mut()),
    );
    Some(received.and_then(|message| Outcome::received(message, into.len).report(status)))
}

#[inline(always)]
pub fn sendrecv(
    (sent, to): (Buffer, (c_int, c_int)),
    (into, from): (Buffer, (c_int, c_int)),
    comm: abi::Comm,
    when: When,
) -> Option<Result> {
    let (status, to, from) = (applies(comm, when)?, envelope(to)?, envelope(from)?);
    let (bytes, into) = (Data::basic(sent)?.bytes(), Data::basic(into)?);
    let received = with_plain(
        #[inline(always)]
        |endpoint| endpoint.sendrecv(to.0, to.1, bytes, from.0, from.1, into.bytes_mut()),
    );
    Some(received.and_then(|message| Outcome::received(message, into.len).report(status)))
}

#[inline(always)]
pub fn allreduce(
    input: Address,
    output @ (_, count, datatype): Buffer,
    op: abi::Op,
    comm: abi::Comm,
    when: When,
) -> Option<Result> {
    let (_, output) = (applies(comm, when)?, Data::basic(output)?);
    let op = Reduction::new(op, &Datatype::get(datatype).ok()?).ok()?;
    let call = if input == Address::IN_PLACE {
        Collective::all_reduce_in_place(output.bytes_mut(), op)
    } else {
        let input = Data::basic((input, count, datatype)).filter(|it| it.is_apart_from(output))?;
        Collective::all_reduce(input.bytes(), output.bytes_mut(), op)
    };
    Some(with_plain(
        #[inline(always)]
        |endpoint| endpoint.run(call),
    ))
}
