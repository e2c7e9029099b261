//! Partitioned messages. Each goes as one, when its last partition is ready.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::sync::Mutex;

use shmlink_judge::protocol::{Context, Mode, OpId, Quorum, Report, Step};

use super::messages::{Peer, receiving, sending};
use crate::abi::{self, Comm, Ptr, Request};
use crate::buffer::Typed;
use crate::communicator::{Communicator, context_of, next_number};
use crate::error::{Error, Result, locked};
use crate::operation::{self, Plan};
use crate::request::{self, Sort, When};
use crate::{link, site};

static PARTITIONED: Mutex<BTreeMap<Request, Partitioned>> = Mutex::new(BTreeMap::new());

struct Partitioned {
    count: i64,
    /// `None` at the receiver.
    send: Option<Plan>,
    /// The operation whose partitions `ready` has.
    op: Option<OpId>,
    ready: BTreeSet<i64>,
}

/// The requests with one envelope match in the order in which they were made.
fn context(comm: &Communicator, peer: Peer, sends: bool) -> Context {
    context_of((comm.context, next_number((comm.context, peer, sends))))
}

fn register(out: Ptr<Request>, plan: Plan, count: i64, send: Option<Plan>) -> Result {
    When::Persist(out).run(Sort::Bound, plan)?;
    locked(&PARTITIONED)
        .insert(out.get()?, Partitioned { count, send, op: None, ready: BTreeSet::new() });
    Ok(())
}

pub(super) fn forget_partitions(request: Request) {
    locked(&PARTITIONED).remove(&request);
}

pub fn send_partitioned(
    (address, each, datatype): Typed,
    count: i64,
    peer: Peer,
    comm: Comm,
    out: Ptr<Request>,
    rehearsal: impl FnOnce() -> Result,
) -> Result {
    rehearsal()?;
    let (comm, whole) = (Communicator::get(comm)?, (address, each.saturating_mul(count), datatype));
    let send = sending(Mode::Standard, whole, peer, (&comm, context(&comm, peer, true)))?;
    let has_steps = !send.buffers.is_empty();
    register(
        out,
        Plan::of(move || Vec::from_iter(has_steps.then_some(Step::Manual))),
        count,
        Some(send),
    )
}

pub fn receive_partitioned(
    (address, each, datatype): Typed,
    count: i64,
    peer: Peer,
    comm: Comm,
    out: Ptr<Request>,
    rehearsal: impl FnOnce() -> Result,
) -> Result {
    rehearsal()?;
    let (comm, whole) = (Communicator::get(comm)?, (address, each.saturating_mul(count), datatype));
    register(out, receiving(whole, peer, (&comm, context(&comm, peer, false)))?, count, None)
}

pub fn mark_ready(partitions: impl IntoIterator<Item = i64>, request: Request) -> Result {
    let (op, mut all) = (request::get(request)?.active.map(|(op, _)| op), locked(&PARTITIONED));
    let (Some(id), Some(Partitioned { count, send: Some(send), op: current, ready })) =
        (op, all.get_mut(&request))
    else {
        return Err(Error::new(abi::ERR_REQUEST, "the request is no active partitioned send"));
    };
    if std::mem::replace(current, op) != op {
        ready.clear();
    }
    for partition in partitions {
        check(partition, *count)?;
        if !ready.insert(partition) {
            return Err(Error::new(
                abi::ERR_ARG,
                format!("partition {partition} is ready already"),
            ));
        }
        if ready.len() as i64 == *count && !operation::has_ended(id) {
            link::tell(&Report::Start(id, site::here(), (send.steps)()));
        }
    }
    Ok(())
}

pub fn has_arrived(request: Request, partition: i64, flag: Ptr<c_int>) -> Result {
    if request == abi::REQUEST_NULL {
        return flag.set(1);
    }
    match locked(&PARTITIONED).get(&request) {
        Some(Partitioned { count, send: None, .. }) => check(partition, *count)?,
        _ => return Err(Error::new(abi::ERR_REQUEST, "the request is no partitioned receive")),
    }
    let Some((op, _)) = request::get(request)?.active else { return flag.set(1) };
    if !operation::has_ended(op) {
        operation::wait(vec![op], Quorum::All, true);
    }
    flag.set(operation::has_ended(op).into())
}

fn check(partition: i64, count: i64) -> Result {
    let missing =
        || Error::new(abi::ERR_ARG, format!("there is no partition {partition} among {count}"));
    (0..count).contains(&partition).then_some(()).ok_or_else(missing)
}
