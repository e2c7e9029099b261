//! Waiting for requests, and starting, cancelling and freeing them.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use shmlink_judge::protocol::{OpId, Quorum, Report, Step};

use super::partitions::forget_partitions;
use crate::abi::{self, Ptr, Request, Status, output};
use crate::error::{Error, Result, locked};
use crate::operation::{self, Plan, empty};
use crate::request::{self, Entry, Sort, write_status};
use crate::{fault, leaks, link, real, site};

/// The generalized requests that are not complete. The program may have freed them.
static GENERALIZED: Mutex<BTreeMap<Request, OpId>> = Mutex::new(BTreeMap::new());

/// The requests of a call, which takes those that have ended, or only looks at them.
pub enum Array {
    Taken(i64, Ptr<Request>),
    Kept(Vec<Request>),
}

/// Where a call puts statuses. One with an array of them puts errors there too.
#[derive(Clone, Copy)]
pub enum Statuses {
    One(Ptr<Status>),
    Each(Ptr<Status>),
}

impl Array {
    /// The operation of each request that is active, after a wait or a test.
    fn settle(&self, quorum: Quorum, is_test: bool) -> Result<Vec<Option<OpId>>> {
        let handles = match self {
            Self::Taken(count, array) => &array.read(*count)?,
            Self::Kept(handles) => handles,
        };
        let op_of = |&handle: &Request| match handle {
            abi::REQUEST_NULL => Ok(None),
            _ => Ok(request::get(handle)?.active.map(|(op, _)| op)),
        };
        let ops = handles.iter().map(op_of).collect::<Result<Vec<_>>>()?;
        let (ended, open): (Vec<_>, Vec<_>) =
            ops.iter().flatten().partition(|&&op| operation::has_ended(op));
        if !open.is_empty() && (quorum == Quorum::All || ended.is_empty()) {
            operation::wait(open, quorum, is_test);
        }
        Ok(ops)
    }

    fn finish(&self, index: usize, op: OpId) -> Result<Status> {
        let Self::Taken(_, array) = self else { return operation::status(op, true) };
        let handle = array.at(index).get()?;
        match request::get(handle)? {
            entry @ Entry { plan: Some(_), .. } => {
                _ = request::insert(handle, Entry { active: None, ..entry })
            }
            _ => {
                request::remove(handle);
                array.at(index).set(abi::REQUEST_NULL)?;
            }
        }
        operation::status(op, false)
    }
}

impl Statuses {
    fn write(self, statuses: Vec<Result<Status>>) -> Result {
        let out = match self {
            Self::One(out) => {
                return statuses.into_iter().try_for_each(|it| write_status(out, it?));
            }
            Self::Each(out) => out,
        };
        let failure = statuses.iter().find_map(|status| status.clone().err());
        failure.iter().for_each(fault::report_error);
        for (index, status) in statuses.into_iter().enumerate().filter(|_| !out.is_null()) {
            let status = status.unwrap_or_else(|it| Status { error: it.code, ..empty() });
            if failure.is_some() {
                out.at(index).set(status)
            } else {
                write_status(out.at(index), status)
            }?;
        }
        failure.map_or(Ok(()), |it| Err(Error { code: abi::ERR_IN_STATUS, ..it }))
    }

    /// The status of no request is empty in its field `MPI_ERROR` too.
    fn clear(self, index: usize) -> Result {
        let (Self::One(out) | Self::Each(out)) = self;
        if out.is_null() { Ok(()) } else { out.at(index).set(empty()) }
    }
}

/// A test has a `flag`.
pub fn complete_all(array: Array, flag: Option<Ptr<c_int>>, statuses: Statuses) -> Result {
    flag.map_or(Ok(()), |flag| flag.set(0))?;
    let ops = array.settle(Quorum::All, flag.is_some())?;
    if !ops.iter().flatten().all(|&op| operation::has_ended(op)) {
        return Ok(());
    }
    flag.map_or(Ok(()), |flag| flag.set(1))?;
    let finish = |(index, op): (usize, Option<OpId>)| match op {
        Some(op) => array.finish(index, op),
        None => statuses.clear(index).map(|()| empty()),
    };
    statuses.write(ops.into_iter().enumerate().map(finish).collect())
}

pub fn complete_any(
    array: Array,
    flag: Option<Ptr<c_int>>,
    index: Ptr<c_int>,
    status: Ptr<Status>,
) -> Result {
    index.set(abi::UNDEFINED)?;
    flag.map_or(Ok(()), |flag| flag.set(1))?;
    let ops = array.settle(Quorum::Any, flag.is_some())?;
    match endings(&ops).next() {
        Some((at, op)) => {
            index.set(at as c_int).and_then(|()| write_status(status, array.finish(at, op)?))
        }
        None if ops.iter().all(Option::is_none) => Statuses::One(status).clear(0),
        None => flag.map_or(Ok(()), |flag| flag.set(0)),
    }
}

pub fn complete_some(
    array: Array,
    is_test: bool,
    (count, indices): (Ptr<c_int>, Ptr<c_int>),
    statuses: Ptr<Status>,
) -> Result {
    count.set(abi::UNDEFINED)?;
    let ops = array.settle(Quorum::Some, is_test)?;
    if ops.iter().all(Option::is_none) {
        return Ok(());
    }
    let ended = Vec::from_iter(endings(&ops));
    count.set(ended.len() as c_int)?;
    ended
        .iter()
        .enumerate()
        .try_for_each(|(place, (at, _))| indices.at(place).set(*at as c_int))?;
    Statuses::Each(statuses).write(ended.into_iter().map(|(at, op)| array.finish(at, op)).collect())
}

fn endings(ops: &[Option<OpId>]) -> impl Iterator<Item = (usize, OpId)> {
    ops.iter()
        .enumerate()
        .filter_map(|(at, op)| Some((at, op.filter(|&op| operation::has_ended(op))?)))
}

pub fn start_all(count: i64, requests: Ptr<Request>) -> Result {
    for handle in requests.read(count)? {
        let entry = request::get(handle)?;
        let (Some(plan), None) = (&entry.plan, entry.active) else {
            return Err(Error::new(
                abi::ERR_REQUEST,
                "the request is active already, or not persistent",
            ));
        };
        let active = Some((operation::start(plan, true), site::here()));
        request::insert(handle, Entry { active, ..entry });
    }
    Ok(())
}

pub fn cancel(handle: Ptr<Request>) -> Result {
    match request::get(handle.get()?)? {
        Entry { sort: Sort::Generalized, .. } => return real::Cancel(handle),
        Entry { sort: Sort::Message, active: Some((op, _)), .. } => {
            _ = operation::perform(Step::Cancel(op))
        }
        _ => {
            return Err(Error::new(
                abi::ERR_REQUEST,
                "only an active send or receive can be cancelled",
            ));
        }
    }
    Ok(())
}

pub fn free_request(pointer: Ptr<Request>) -> Result {
    leaks::freeing(pointer, || {
        let handle = pointer.get()?;
        match request::get(handle)? {
            Entry { sort: Sort::Bound, active: Some((op, _)), .. } if !operation::has_ended(op) => {
                return Err(Error::new(
                    abi::ERR_REQUEST,
                    "this request cannot be freed while it is active",
                ));
            }
            Entry { active, .. } => active.into_iter().for_each(|(op, _)| operation::forget(op)),
        }
        request::remove(handle);
        forget_partitions(handle);
        pointer.set(abi::REQUEST_NULL)
    })
}

/// The plan that takes `steps`, and then waits for one of the library's own requests.
pub(super) fn awaiting(
    own: Request,
    steps: impl Fn() -> Vec<Step> + Send + Sync + 'static,
) -> Plan {
    let deliver = move |_| output(|status| real::Wait(Ptr::to(&mut { own }), status));
    Plan { deliver: Box::new(deliver), ..Plan::of(steps) }
}

pub fn start_generalized(out: Ptr<Request>, real: impl FnOnce() -> Result) -> Result {
    real()?;
    let handle = out.get()?;
    let op = operation::start(&Arc::new(awaiting(handle, || vec![Step::Manual])), true);
    locked(&GENERALIZED).insert(handle, op);
    request::insert(
        handle,
        Entry { sort: Sort::Generalized, plan: None, active: Some((op, site::here())) },
    );
    Ok(())
}

pub fn complete_generalized(handle: Request, real: impl FnOnce() -> Result) -> Result {
    real()?;
    let op = locked(&GENERALIZED).remove(&handle);
    op.inspect(|&op| link::tell(&Report::Complete(op)));
    Ok(())
}
