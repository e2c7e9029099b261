//! What this rank has started, and the judge has yet to end.
//!
//! No table is locked while a plan runs, since that may call the program, and the program MPI.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use shmlink_judge::protocol::{Collective, OpId, Outcome, Quorum, Report, Step, Wait};

use crate::abi::{self, Ptr, Status};
use crate::buffer::Buffer;
use crate::claims::{Claims, Use};
use crate::error::{Result, locked};
use crate::{link, phase, real, site, stores};

/// How an operation starts and ends. A persistent request uses one many times.
pub struct Plan {
    pub buffers: Vec<(Buffer, Use)>,
    /// With no steps, it ends at once.
    pub steps: Box<dyn Fn() -> Vec<Step> + Send + Sync>,
    pub deliver: Box<dyn Fn(Outcome) -> Result<Status> + Send + Sync>,
}

impl Plan {
    /// One with no buffers, and nothing to deliver.
    pub fn of(steps: impl Fn() -> Vec<Step> + Send + Sync + 'static) -> Self {
        Self { buffers: Vec::new(), steps: Box::new(steps), deliver: Box::new(|_| Ok(empty())) }
    }
}

struct Pending {
    plan: Arc<Plan>,
    claims: Claims,
    is_forgotten: bool,
}

static PENDING: Mutex<BTreeMap<OpId, Pending>> = Mutex::new(BTreeMap::new());
static ENDED: Mutex<BTreeMap<OpId, Result<Status>>> = Mutex::new(BTreeMap::new());

pub fn next_id() -> OpId {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    OpId(COUNT.fetch_add(1, Ordering::Relaxed))
}

/// Starts an operation that has no plan. [`outcome`] ends it.
pub fn announce(steps: Vec<Step>) -> OpId {
    let id = next_id();
    stores::report();
    link::tell(&Report::Start(id, site::here(), steps));
    id
}

/// `returns` says whether the program will run before the operation ends.
pub fn start(plan: &Arc<Plan>, returns: bool) -> OpId {
    let claims = Claims::new(&plan.buffers, false);
    let steps = (plan.steps)();
    if steps.is_empty() {
        let (id, status) = (next_id(), (plan.deliver)(Outcome::Done));
        locked(&ENDED).insert(id, status);
        return id;
    }
    let id = announce(steps);
    if returns {
        claims.seal();
    }
    let pending = Pending { plan: Arc::clone(plan), claims, is_forgotten: false };
    locked(&PENDING).insert(id, pending);
    id
}

/// Asks the judge, and delivers what has ended. Gives the outcome of an operation that has no plan.
pub fn wait(ops: Vec<OpId>, quorum: Quorum, is_test: bool) -> Option<Outcome> {
    let wait = Wait { site: site::here(), ops, quorum, is_test, has_threads: phase::has_threads() };
    let mut unplanned = None;
    for (id, outcome) in stores::exposed(|| link::ask(wait)) {
        let pending = locked(&PENDING).remove(&id);
        let Some(Pending { plan, claims, is_forgotten }) = pending else {
            unplanned = Some(outcome);
            continue;
        };
        claims.unseal();
        let status = (plan.deliver)(outcome);
        claims.release();
        locked(&ENDED).extend((!is_forgotten).then_some((id, status)));
    }
    unplanned
}

/// Waits for an operation that has no plan.
pub fn outcome(id: OpId) -> Outcome {
    wait(vec![id], Quorum::All, false).unwrap_or_default()
}

pub fn perform(step: Step) -> Outcome {
    outcome(announce(vec![step]))
}

/// Has the library make a collective call once all members have come to it, so that it cannot hang.
pub fn meet(collective: Collective, real: impl FnOnce() -> Result) -> Result {
    perform(Step::Collective(collective));
    real()
}

pub fn has_ended(id: OpId) -> bool {
    locked(&ENDED).contains_key(&id)
}

/// The status of one that has ended. Unless it is `kept`, nothing is then left of it.
pub fn status(id: OpId, is_kept: bool) -> Result<Status> {
    let mut ended = locked(&ENDED);
    if is_kept { ended.get(&id).cloned() } else { ended.remove(&id) }.unwrap_or(Ok(empty()))
}

/// The program may learn in other ways that it is over, so its buffers are no longer watched.
pub fn forget(id: OpId) {
    locked(&ENDED).remove(&id);
    if let Some(pending) = locked(&PENDING).get_mut(&id) {
        pending.is_forgotten = true;
        std::mem::take(&mut pending.claims).unseal();
        link::tell(&Report::Forget(id));
    }
}

pub fn empty() -> Status {
    Status { source: abi::ANY_SOURCE, tag: abi::ANY_TAG, ..Status::default() }
}

pub fn envelope(source: c_int, tag: c_int, len_bytes: u64) -> Result<Status> {
    let mut status = Status { source, tag, ..empty() };
    real::Status_set_elements_c(Ptr::to(&mut status), abi::BYTE, len_bytes as i64).map(|()| status)
}

pub fn cancelled() -> Result<Status> {
    let mut status = empty();
    real::Status_set_cancelled(Ptr::to(&mut status), 1).map(|()| status)
}
