//! Waits and tests. Each is one of three calls, on one request or many: for all, any or some.

use std::ffi::c_int;

use crate::abi::{self, REQUEST_NULL, Status};
use crate::args::{In, Out};
use crate::error::{self, Error, Result};
use crate::request::{Outcome, Request, State};

type Handles = Out<abi::Request>;

/// The requests of a call, which go back to their table when it ends.
struct Taken {
    /// `None` for one that is null or has been freed.
    requests: Vec<Option<(abi::Request, Box<Request>)>>,
    /// The program's array, unless the call only looks.
    completes: Option<Handles>,
    may_wait: bool,
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.requests.drain(..).flatten().for_each(|(handle, request)| request.put_back(handle));
    }
}

impl Taken {
    fn to_wait(count: c_int, handles: Handles) -> Result<Self> {
        Self::new(In::from(handles).slice(error::count(count)?)?, Some(handles), true)
    }

    fn to_test(count: c_int, handles: Handles) -> Result<Self> {
        Self::new(In::from(handles).slice(error::count(count)?)?, Some(handles), false)
    }

    fn to_look(count: c_int, handles: In<abi::Request>) -> Result<Self> {
        Self::new(handles.slice(error::count(count)?)?, None, false)
    }

    fn new(handles: &[abi::Request], completes: Option<Handles>, may_wait: bool) -> Result<Self> {
        let mut taken = Self { requests: Vec::with_capacity(handles.len()), completes, may_wait };
        for &handle in handles {
            let request = (handle != REQUEST_NULL).then(|| Request::take(handle)).transpose()?;
            taken.requests.push(request.map(|request| (handle, request)));
        }
        Ok(taken)
    }

    fn active(&mut self) -> impl Iterator<Item = (usize, &mut Request)> {
        let all = self.requests.iter_mut().enumerate();
        all.filter_map(|(index, it)| Some((index, &mut *it.as_mut()?.1)))
            .filter(|(_, request)| !matches!(request.state, State::Inactive))
    }

    /// The outcome of one that is not running, which the call then completes.
    #[inline(always)]
    fn collect(&mut self, index: usize) -> Outcome {
        let Some((_, request)) = &mut self.requests[index] else { return Outcome::EMPTY };
        let State::Ended(outcome) = &request.state else { return Outcome::EMPTY };
        let result = outcome.result.clone().map_err(|error| request.comm.claim(error));
        let outcome = Outcome { status: outcome.status, result };
        match self.completes {
            Some(_) if request.is_persistent() => request.state = State::Inactive,
            Some(handles) => {
                let (handle, request) = self.requests[index].take().expect("it is there");
                request.free(handle);
                handles.at(index).set(REQUEST_NULL).expect("it has been read");
            }
            None => {}
        }
        outcome
    }

    /// Collects those at `indices`. Their statuses get error codes only if one has failed.
    fn collect_each(
        &mut self,
        indices: impl Iterator<Item = usize>,
        statuses: Out<Status>,
    ) -> Result {
        let mut first = None;
        for (at, index) in indices.enumerate() {
            let result = self.collect(index).report(statuses.at(at));
            if let (Err(error), None) = (&result, &first) {
                (0..at).for_each(|earlier| statuses.at(earlier).report_error(abi::SUCCESS));
                first = Some(in_status(index, error));
            }
            if first.is_some() {
                statuses.at(at).report_error(result.map_or_else(|it| it.0.code, |()| abi::SUCCESS));
            }
        }
        first.map_or(Ok(()), Err)
    }

    /// Says whether all have ended.
    #[inline]
    fn finish_all(&mut self) -> Result<bool> {
        for (handle, request) in self.requests.iter_mut().flatten() {
            while !advance(request, self.may_wait)? {
                if !self.may_wait {
                    return Ok(false);
                }
                request.heed_cancellation(*handle);
            }
        }
        Ok(true)
    }

    /// Up to `most` that have ended. `None` if none is active.
    fn find_ended(&mut self, most: usize) -> Result<Option<Vec<usize>>> {
        let Some(comm) = self.active().next().map(|(_, it)| it.comm.clone()) else {
            return Ok(None);
        };
        let (mut ended, may_wait) = (Vec::new(), self.may_wait);
        while may_wait && self.active().all(|(_, request)| request.is_running()) {
            self.requests
                .iter_mut()
                .flatten()
                .for_each(|(handle, it)| it.heed_cancellation(*handle));
            Request::wait_any(self.active().map(|(_, it)| it))
                .map_err(|error| comm.claim(error))?;
        }
        // One that a wait has found needs no search for another.
        let is_found = may_wait && most == 1;
        for (index, request) in self.active() {
            if ended.len() < most
                && (!request.is_running() || !is_found && advance(request, false)?)
            {
                ended.push(index);
            }
        }
        Ok(Some(ended))
    }

    fn one(mut self, status: Out<Status>, flag: Option<Out<c_int>>) -> Result {
        flag.map_or(Ok(()), Out::check)?;
        let has_ended = self.finish_all()?;
        flag.map_or(Ok(()), |flag| flag.set(has_ended.into()))?;
        if has_ended { self.collect(0).report(status) } else { Ok(()) }
    }

    fn all(mut self, statuses: Out<Status>, flag: Option<Out<c_int>>) -> Result {
        let have_ended = self.finish_all()?;
        flag.map_or(Ok(()), |flag| flag.set(have_ended.into()))?;
        if have_ended { self.collect_each(0..self.requests.len(), statuses) } else { Ok(()) }
    }

    fn any(mut self, index: Out<c_int>, status: Out<Status>, flag: Option<Out<c_int>>) -> Result {
        let found = self.find_ended(1)?.map(|ended| ended.first().copied());
        flag.map_or(Ok(()), |flag| flag.set((found != Some(None)).into()))?;
        index.set(found.flatten().map_or(abi::UNDEFINED, |index| index as c_int))?;
        match found {
            Some(Some(index)) => self.collect(index).report(status),
            Some(None) => Ok(()),
            None => Outcome::EMPTY.report(status),
        }
    }

    fn some(mut self, count: Out<c_int>, indices: Out<c_int>, statuses: Out<Status>) -> Result {
        let Some(ended) = self.find_ended(usize::MAX)? else { return count.set(abi::UNDEFINED) };
        count.set(ended.len() as c_int)?;
        indices.fill(ended.iter().map(|&index| index as c_int))?;
        self.collect_each(ended.into_iter(), statuses)
    }
}

/// Says whether it has ended.
#[inline]
fn advance(request: &mut Request, may_wait: bool) -> Result<bool> {
    request.state.advance(may_wait).map_err(|error| request.comm.claim(error))?;
    Ok(!request.is_running())
}

fn in_status(index: usize, Error(first): &Error) -> Error {
    let mut error = error::error!(ERR_IN_STATUS, "request {index} has failed: {}", first.why);
    error.0.audience = first.audience;
    error
}

pub fn wait(request: Handles, status: Out<Status>) -> Result {
    Taken::to_wait(1, request)?.one(status, None)
}

pub fn test(request: Handles, flag: Out<c_int>, status: Out<Status>) -> Result {
    Taken::to_test(1, request)?.one(status, Some(flag))
}

pub fn request_get_status(request: abi::Request, flag: Out<c_int>, status: Out<Status>) -> Result {
    Taken::new(&[request], None, false)?.one(status, Some(flag))
}

pub fn waitall(count: c_int, requests: Handles, statuses: Out<Status>) -> Result {
    Taken::to_wait(count, requests)?.all(statuses, None)
}

pub fn testall(count: c_int, requests: Handles, flag: Out<c_int>, statuses: Out<Status>) -> Result {
    Taken::to_test(count, requests)?.all(statuses, Some(flag))
}

pub fn request_get_status_all(
    count: c_int,
    requests: In<abi::Request>,
    flag: Out<c_int>,
    statuses: Out<Status>,
) -> Result {
    Taken::to_look(count, requests)?.all(statuses, Some(flag))
}

pub fn waitany(count: c_int, requests: Handles, index: Out<c_int>, status: Out<Status>) -> Result {
    Taken::to_wait(count, requests)?.any(index, status, None)
}

pub fn testany(
    count: c_int,
    requests: Handles,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: Out<Status>,
) -> Result {
    Taken::to_test(count, requests)?.any(index, status, Some(flag))
}

pub fn request_get_status_any(
    count: c_int,
    requests: In<abi::Request>,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: Out<Status>,
) -> Result {
    Taken::to_look(count, requests)?.any(index, status, Some(flag))
}

pub fn waitsome(
    count: c_int,
    requests: Handles,
    ended: Out<c_int>,
    indices: Out<c_int>,
    statuses: Out<Status>,
) -> Result {
    Taken::to_wait(count, requests)?.some(ended, indices, statuses)
}

pub fn testsome(
    count: c_int,
    requests: Handles,
    ended: Out<c_int>,
    indices: Out<c_int>,
    statuses: Out<Status>,
) -> Result {
    Taken::to_test(count, requests)?.some(ended, indices, statuses)
}

pub fn request_get_status_some(
    count: c_int,
    requests: In<abi::Request>,
    ended: Out<c_int>,
    indices: Out<c_int>,
    statuses: Out<Status>,
) -> Result {
    Taken::to_look(count, requests)?.some(ended, indices, statuses)
}

fn with(handle: abi::Request, act: impl FnOnce(&mut Request) -> Result) -> Result {
    let mut request = Request::take(handle)?;
    let outcome = act(&mut request).map_err(|error| request.comm.claim(error));
    request.put_back(handle);
    outcome
}

pub fn start(request: Handles) -> Result {
    with(request.get()?, Request::restart)
}

pub fn startall(count: c_int, requests: Handles) -> Result {
    (0..error::count(count)?).try_for_each(|index| start(requests.at(index)))
}

pub fn cancel(request: Handles) -> Result {
    Request::cancel(request.get()?)
}

pub fn request_free(request: Handles) -> Result {
    let handle = request.get()?;
    with(handle, |request| request.check_may_free())?;
    Request::take(handle)?.free(handle);
    request.set(REQUEST_NULL)
}
