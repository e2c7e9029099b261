//! The program's handles for operations.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use shmlink_judge::finding::Kind;
use shmlink_judge::protocol::{OpId, Quorum, SiteId};

use crate::abi::{self, Ptr, Request, Status};
use crate::error::{Error, Result, locked};
use crate::operation::{self, Plan};
use crate::{fault, leaks, site};

/// Above the predefined handles, and below those that the library makes.
const HANDLES: Range<usize> = 0x1000..1 << 27;
/// How many unfinished requests a finding names.
const MAX_NAMED: usize = 8;

static REQUESTS: Mutex<BTreeMap<Request, Entry>> = Mutex::new(BTreeMap::new());

/// What a request stands for, as far as that limits what may be done with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Message,
    /// A collective call, or anything else that can be neither cancelled nor freed while it is active.
    Bound,
    /// One of the library's own, under its own handle.
    Generalized,
}

#[derive(Clone)]
pub struct Entry {
    pub sort: Sort,
    /// That of a persistent request.
    pub plan: Option<Arc<Plan>>,
    /// Its operation, and where that was started, unless it is inactive.
    pub active: Option<(OpId, SiteId)>,
}

/// The form of a call.
#[derive(Clone, Copy)]
pub enum When {
    Now(Ptr<Status>),
    Start(Ptr<Request>),
    Persist(Ptr<Request>),
}

impl When {
    pub fn run(self, sort: Sort, plan: Plan) -> Result {
        let plan = Arc::new(plan);
        match self {
            Self::Now(status) => {
                let id = operation::start(&plan, false);
                if !operation::has_ended(id) {
                    operation::wait(vec![id], Quorum::All, false);
                }
                write_status(status, operation::status(id, false)?)
            }
            Self::Start(out) => {
                out.check()?;
                let active = Some((operation::start(&plan, true), site::here()));
                out.set(insert(next_handle(), Entry { sort, plan: None, active }))
            }
            Self::Persist(out) => leaks::making(out, || {
                out.set(insert(next_handle(), Entry { sort, plan: Some(plan), active: None }))
            }),
        }
    }
}

/// Leaves the field `MPI_ERROR` alone, as the standard demands.
pub fn write_status(out: Ptr<Status>, status: Status) -> Result {
    if out.is_null() { Ok(()) } else { out.set(Status { error: out.get()?.error, ..status }) }
}

/// A handle comes round again only after all others, so one that is stale is nearly always seen.
pub fn next_handle() -> Request {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let next = || Request(HANDLES.start + COUNT.fetch_add(1, Ordering::Relaxed) % HANDLES.len());
    let requests = locked(&REQUESTS);
    std::iter::repeat_with(next).find(|it| !requests.contains_key(it)).unwrap_or_default()
}

pub fn insert(handle: Request, entry: Entry) -> Request {
    locked(&REQUESTS).insert(handle, entry);
    handle
}

pub fn get(handle: Request) -> Result<Entry> {
    let unknown =
        || Error::new(abi::ERR_REQUEST, format!("{:#x} is no request, or no longer one", handle.0));
    locked(&REQUESTS).get(&handle).cloned().ok_or_else(unknown)
}

pub fn remove(handle: Request) -> Option<Entry> {
    locked(&REQUESTS).remove(&handle)
}

pub fn report_unfinished() {
    let active = Vec::from_iter(locked(&REQUESTS).values().filter_map(|entry| entry.active));
    let parts = Vec::from_iter(
        active.iter().take(MAX_NAMED).map(|&(_, site)| ("has started it with", site)),
    );
    if !parts.is_empty() {
        fault::report(Kind::LooseEnd, "a request is never completed", &parts);
    }
}
