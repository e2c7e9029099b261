//! Waits and tests. Each is one of three calls, on one request or many: for all, any or some.

use std::cell::Cell;
use std::ffi::c_int;

use shmlink::{Raw, RequestId};

use crate::abi::{self, REQUEST_NULL, Status};
use crate::args::{In, Out};
use crate::communicator::Communicator;
use crate::error::{self, Error, Result, require};
use crate::generalized::Callbacks;
use crate::operation::State;
use crate::request::{DONE, Request, Requests, requests};
use crate::runtime::{self, with_raw};
use crate::sync::Ref;

type Handles = Out<abi::Request>;

/// The requests of a call.
struct List {
    handles: In<abi::Request>,
    len: usize,
    /// The program's array, unless the call only looks.
    completes: Option<Handles>,
    may_wait: bool,
    /// The generalized requests that it has collected, whose callbacks run once it holds no lock.
    declared: Cell<Option<Box<Declared>>>,
}

/// One of those, with its index and its status, and the one before it.
struct Declared(Callbacks, usize, Out<Status>, Option<Box<Declared>>);

/// What a look at a list has come to.
enum Step {
    /// The call is complete, and may have failed.
    Return(Result),
    /// Nothing can be returned until one of these has ended. The communicator hears of any failure.
    Await(Box<(Vec<RequestId>, Ref<Communicator>)>),
    /// A test has found nothing.
    NotYet,
}

impl Step {
    #[cold]
    fn awaiting(id: RequestId, request: &Request) -> Self {
        Self::Await((vec![id], request.comm.clone()).into())
    }
}

impl List {
    #[inline(always)]
    fn new(count: c_int, handles: Handles, may_wait: bool) -> Result<Self> {
        Ok(Self { completes: Some(handles), may_wait, ..Self::to_look(count, handles.into())? })
    }

    #[inline(always)]
    fn to_look(count: c_int, handles: In<abi::Request>) -> Result<Self> {
        let len = handles.slice(error::count(count)?)?.len();
        Ok(Self { handles, len, completes: None, may_wait: false, declared: None.into() })
    }

    /// `index` is below the length.
    #[inline(always)]
    fn handle(&self, index: usize) -> abi::Request {
        self.handles.at(index).get().unwrap_or(REQUEST_NULL)
    }

    /// Repeats `look` until the call is complete. A test looks once, and sets `flag` to whether it is.
    #[inline(always)]
    fn run(
        &self,
        flag: Option<Out<c_int>>,
        mut look: impl FnMut(&mut Raw, &mut Requests) -> Result<Step>,
    ) -> Result {
        flag.map_or(Ok(()), |flag| flag.set(0))?;
        loop {
            let look = &mut look;
            match with_raw!(|raw| self.step(raw, look))? {
                Step::Return(result) => return flag.map_or(Ok(()), |flag| flag.set(1)).and(result),
                Step::Await(awaited) => {
                    runtime::wait(&awaited.0, self.may_wait).map_err(|it| awaited.1.claim(it))?;
                }
                Step::NotYet => {}
            }
            if !self.may_wait {
                return Ok(());
            }
        }
    }

    /// A test that keeps finding nothing gives way, and now and then looks whether it ever could.
    #[inline(always)]
    fn step(
        &self,
        raw: &mut Raw,
        look: &mut impl FnMut(&mut Raw, &mut Requests) -> Result<Step>,
    ) -> Result<Step> {
        let has_news = !self.may_wait && raw.poll()?;
        let mut requests = requests(raw);
        Ok(match look(raw, &mut requests)? {
            Step::Await(_) if !self.may_wait && (has_news || !raw.give_way()) => Step::NotYet,
            step => step,
        })
    }

    /// Moves one on. Unless it is still running, reports on it, and the call completes it.
    #[inline(always)]
    fn collect(
        &self,
        (raw, requests): (&mut Raw, &mut Requests),
        index: usize,
        status: Out<Status>,
    ) -> Result<Step> {
        let (handle, mut result) = (self.handle(index), Ok(()));
        match requests.get(handle)? {
            None if handle == DONE => status.report(Status::EMPTY),
            None | Some(Request { state: State::Inactive, .. }) => {
                status.report_nothing();
                return Ok(Step::Return(result));
            }
            Some(request) => {
                if let Some(id) = request.state.advance(raw, &request.comm, self.may_wait) {
                    return Ok(Step::awaiting(id, request));
                }
                if let State::Declared(callbacks) = &request.state {
                    self.defer(**callbacks, index, status);
                }
                result = request.state.report(status).map_err(|error| request.comm.claim(error));
                match self.completes {
                    Some(_) if request.is_persistent() => {
                        request.state.reset();
                        return Ok(Step::Return(result));
                    }
                    Some(_) => requests.remove(handle),
                    None => {}
                }
            }
        }
        self.completes.inspect(|handles| _ = handles.at(index).set(REQUEST_NULL));
        Ok(Step::Return(result))
    }

    #[cold]
    fn defer(&self, callbacks: Callbacks, index: usize, status: Out<Status>) {
        self.declared.set(Some(Declared(callbacks, index, status, self.declared.take()).into()));
    }

    /// Ends a call that has come to `result`. One for many requests gives `statuses` and their number.
    #[inline(always)]
    fn conclude(&self, result: Result, statuses: Option<(Out<Status>, usize)>) -> Result {
        match self.declared.take() {
            Some(last) => self.call_back(last, result, statuses),
            None => result,
        }
    }

    #[cold]
    fn call_back(
        &self,
        last: Box<Declared>,
        mut result: Result,
        statuses: Option<(Out<Status>, usize)>,
    ) -> Result {
        let mut all = vec![last];
        while let Some(earlier) = all.last_mut().and_then(|it| it.3.take()) {
            all.push(earlier);
        }
        for Declared(callbacks, index, status, _) in all.into_iter().rev().map(|it| *it) {
            let queried = callbacks.query(status);
            let Err(error) = queried.and(self.completes.map_or(Ok(()), |_| callbacks.free()))
            else {
                continue;
            };
            let Some((statuses, count)) = statuses else { return result.and(Err(error)) };
            if result.is_ok() {
                (0..count).for_each(|at| statuses.at(at).report_error(abi::SUCCESS));
                result = Err(in_status(index, &error));
            }
            status.report_error(error.0.code);
        }
        result
    }

    /// Collects those at `indices`, from `progress` on. Statuses get error codes only if one has failed.
    #[inline(always)]
    fn collect_each(
        &self,
        (raw, requests): (&mut Raw, &mut Requests),
        (count, index_of): (usize, impl Fn(usize) -> usize),
        statuses: Out<Status>,
        (next, first_failure): &mut (usize, Option<Error>),
    ) -> Result<Step> {
        for at in *next..count {
            if let (Some(handles), None) = (self.completes, &first_failure)
                && let Some(status) = requests.remove_received(self.handle(index_of(at)))
            {
                statuses.at(at).report(status);
                _ = handles.at(index_of(at)).set(REQUEST_NULL);
                continue;
            }
            match self.collect((raw, requests), index_of(at), statuses.at(at))? {
                Step::Return(Ok(())) if first_failure.is_none() => {}
                Step::Return(result) => {
                    let first = first_failure.take();
                    *first_failure =
                        Some(report_in_status((at, index_of(at)), result, first, statuses));
                }
                awaiting => {
                    *next = at;
                    return Ok(awaiting);
                }
            }
        }
        Ok(Step::Return(first_failure.take().map_or(Ok(()), Err)))
    }

    #[inline(always)]
    fn one(&self, status: Out<Status>, flag: Option<Out<c_int>>) -> Result {
        if let (Some(handles), DONE, true) = (self.completes, self.handle(0), self.may_wait) {
            status.report(Status::EMPTY);
            return handles.set(REQUEST_NULL);
        }
        self.conclude(
            self.run(flag, |raw, requests| self.collect((raw, requests), 0, status)),
            None,
        )
    }

    /// A wait collects each as it ends, and a test all or none.
    #[inline(always)]
    fn all(&self, statuses: Out<Status>, flag: Option<Out<c_int>>) -> Result {
        let mut progress = (0, None);
        let result = self.run(flag, |raw, requests| {
            if progress.0 == 0 {
                requests.check(self.handles.slice(self.len)?)?;
            }
            for index in 0..if self.may_wait { 0 } else { self.len } {
                if let Some(request) = requests.get(self.handle(index))?
                    && let Some(id) = request.advance(raw)
                {
                    return Ok(Step::awaiting(id, request));
                }
            }
            self.collect_each((raw, requests), (self.len, |at| at), statuses, &mut progress)
        });
        self.conclude(result, Some((statuses, self.len)))
    }

    /// Calls `collect` with up to `most` that have ended, or with none if none is active.
    fn when_some(
        &self,
        most: usize,
        flag: Option<Out<c_int>>,
        collect: impl Fn((&mut Raw, &mut Requests), &[usize]) -> Result<Step>,
    ) -> Result {
        self.run(flag, |raw, requests| {
            let handles = self.handles.slice(self.len)?;
            let (mut ended, mut running, mut comm) = (Vec::new(), Vec::new(), None);
            for (index, &handle) in handles.iter().enumerate() {
                match requests.get(handle)? {
                    None => ended.extend((handle == DONE).then_some(index)),
                    Some(Request { state: State::Inactive, .. }) => {}
                    Some(request) => match request.advance(raw) {
                        Some(id) => {
                            running.push(id);
                            comm.get_or_insert_with(|| request.comm.clone());
                        }
                        None => ended.push(index),
                    },
                }
                if ended.len() == most {
                    break;
                }
            }
            if ended.len() > 1 {
                requests.check(&Vec::from_iter(ended.iter().map(|&index| handles[index])))?;
            }
            Ok(match comm.filter(|_| ended.is_empty()) {
                Some(comm) => Step::Await((running, comm).into()),
                None => collect((raw, requests), &ended)?,
            })
        })
    }

    fn any(&self, index: Out<c_int>, status: Out<Status>, flag: Option<Out<c_int>>) -> Result {
        index.set(abi::UNDEFINED)?;
        let result = self.when_some(1, flag, |parts, ended| match *ended {
            [at] => index.set(at as c_int).and_then(|()| self.collect(parts, at, status)),
            _ => {
                status.report_nothing();
                Ok(Step::Return(Ok(())))
            }
        });
        self.conclude(result, None)
    }

    fn some(&self, count: Out<c_int>, indices: Out<c_int>, statuses: Out<Status>) -> Result {
        count.set(0)?;
        let result = self.when_some(usize::MAX, None, |parts, ended| {
            count.set(if ended.is_empty() { abi::UNDEFINED } else { ended.len() as c_int })?;
            indices.fill(ended.iter().map(|&index| index as c_int))?;
            self.collect_each(parts, (ended.len(), |at| ended[at]), statuses, &mut (0, None))
        });
        self.conclude(result, Some((statuses, count.get()?.max(0) as usize)))
    }
}

/// Gives a status its error code, since it or an earlier one has failed. Gives the call's own error.
#[cold]
fn report_in_status(
    (at, index): (usize, usize),
    result: Result,
    first: Option<Error>,
    statuses: Out<Status>,
) -> Error {
    statuses.at(at).report_error(result.as_ref().map_or_else(|it| it.0.code, |()| abi::SUCCESS));
    first.unwrap_or_else(|| {
        (0..at).for_each(|earlier| statuses.at(earlier).report_error(abi::SUCCESS));
        in_status(index, &result.expect_err("one of the two has failed"))
    })
}

fn in_status(index: usize, Error(first): &Error) -> Error {
    let mut error = error::error!(ERR_IN_STATUS, "request {index} has failed: {}", first.why);
    error.0.audience = first.audience;
    error
}

pub fn wait(request: Handles, status: Out<Status>) -> Result {
    List::new(1, request, true)?.one(status, None)
}

pub fn test(request: Handles, flag: Out<c_int>, status: Out<Status>) -> Result {
    List::new(1, request, false)?.one(status, Some(flag))
}

pub fn request_get_status(request: abi::Request, flag: Out<c_int>, status: Out<Status>) -> Result {
    List::to_look(1, In::of(&request))?.one(status, Some(flag))
}

pub fn waitall(count: c_int, requests: Handles, statuses: Out<Status>) -> Result {
    List::new(count, requests, true)?.all(statuses, None)
}

pub fn testall(count: c_int, requests: Handles, flag: Out<c_int>, statuses: Out<Status>) -> Result {
    List::new(count, requests, false)?.all(statuses, Some(flag))
}

pub fn request_get_status_all(
    count: c_int,
    requests: In<abi::Request>,
    flag: Out<c_int>,
    statuses: Out<Status>,
) -> Result {
    List::to_look(count, requests)?.all(statuses, Some(flag))
}

pub fn waitany(count: c_int, requests: Handles, index: Out<c_int>, status: Out<Status>) -> Result {
    List::new(count, requests, true)?.any(index, status, None)
}

pub fn testany(
    count: c_int,
    requests: Handles,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: Out<Status>,
) -> Result {
    List::new(count, requests, false)?.any(index, status, Some(flag))
}

pub fn request_get_status_any(
    count: c_int,
    requests: In<abi::Request>,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: Out<Status>,
) -> Result {
    List::to_look(count, requests)?.any(index, status, Some(flag))
}

pub fn waitsome(
    count: c_int,
    requests: Handles,
    ended: Out<c_int>,
    indices: Out<c_int>,
    statuses: Out<Status>,
) -> Result {
    List::new(count, requests, true)?.some(ended, indices, statuses)
}

pub fn testsome(
    count: c_int,
    requests: Handles,
    ended: Out<c_int>,
    indices: Out<c_int>,
    statuses: Out<Status>,
) -> Result {
    List::new(count, requests, false)?.some(ended, indices, statuses)
}

pub fn request_get_status_some(
    count: c_int,
    requests: In<abi::Request>,
    ended: Out<c_int>,
    indices: Out<c_int>,
    statuses: Out<Status>,
) -> Result {
    List::to_look(count, requests)?.some(ended, indices, statuses)
}

pub fn start(request: Handles) -> Result {
    startall(1, request)
}

pub fn startall(count: c_int, handles: Handles) -> Result {
    let list = List::new(count, handles, false)?;
    runtime::with(|raw| {
        let mut requests = requests(raw);
        for &handle in list.handles.slice(list.len)? {
            let not_persistent = || error::error!(ERR_REQUEST, "the request is not persistent");
            requests.get(handle)?.ok_or_else(not_persistent)?.restart(raw)?;
        }
        Ok(())
    })
}

pub fn cancel(request: Handles) -> Result {
    let handle = request.get()?;
    require!(handle != REQUEST_NULL, ERR_REQUEST, "the request is MPI_REQUEST_NULL");
    let generalized = runtime::with(|raw| {
        let mut requests = requests(raw);
        let Some(request) = requests.get(handle)? else { return Ok(None) };
        match request.callbacks(raw) {
            Some((callbacks, is_complete)) => Ok(Some((*callbacks, is_complete))),
            None => request.cancel(raw).map(|()| None),
        }
    });
    generalized?.map_or(Ok(()), |(callbacks, is_complete)| callbacks.cancel(is_complete))
}

pub fn request_free(request: Handles) -> Result {
    let handle = request.get()?;
    let over = runtime::with(|raw| requests(raw).free(raw, handle))?;
    request.set(REQUEST_NULL).and(over.map_or(Ok(()), |callbacks| callbacks.free()))
}

/// Lets the receives that the program has freed get all of their messages, which have been sent.
pub(super) fn finish_freed() -> Result {
    while runtime::with(|raw| Ok(raw.poll()?))? {}
    while let Some(id) = runtime::with(|raw| Ok(requests(raw).sweep(raw)))? {
        runtime::wait(&[id], true)?;
    }
    Ok(())
}
