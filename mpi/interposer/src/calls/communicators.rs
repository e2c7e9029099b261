//! Making and freeing communicators.

use shmlink_judge::finding::Rank;
use shmlink_judge::protocol::{Collective, Step};

use super::requests::awaiting;
use crate::abi::{self, Comm, Group, Ptr, Request};
use crate::communicator::{Communicator, barrier, context_of, ranks_of, term};
use crate::error::{Error, Result};
use crate::operation::{self, meet};
use crate::request::{Sort, When};

pub fn meet_on(comm: Comm, real: impl FnOnce() -> Result) -> Result {
    meet(Communicator::get(comm)?.collective(Vec::new()), real)
}

fn make(call: Collective, out: Ptr<Comm>, real: impl FnOnce() -> Result) -> Result {
    meet(call, real)?;
    match out.get()? {
        abi::COMM_NULL => Ok(()),
        comm => Communicator::adopt(comm),
    }
}

/// All ranks must give the same `arrays`.
pub fn derive(
    comm: Comm,
    arrays: &[(&str, Vec<i64>)],
    out: Ptr<Comm>,
    real: impl FnOnce() -> Result,
) -> Result {
    let terms = arrays.iter().map(|(name, array)| term(name, format!("{array:?}")));
    make(Communicator::get(comm)?.collective(terms.collect()), out, real)
}

/// Ranks may give different groups, if these are disjoint.
pub fn derive_for(
    comm: Comm,
    group: Group,
    out: Ptr<Comm>,
    real: impl FnOnce() -> Result,
) -> Result {
    let ranks = ranks_of(group)?;
    let listed = format!("{:?}", Vec::from_iter(ranks.iter().map(|rank| rank.0)));
    let terms = ranks.iter().map(|rank| term(&format!("group of {rank}"), &listed));
    make(Communicator::get(comm)?.collective(terms.collect()), out, real)
}

pub fn derive_among(
    comm: Comm,
    (group, tag): (Group, i64),
    out: Ptr<Comm>,
    real: impl FnOnce() -> Result,
) -> Result {
    let (comm, ranks) = (Communicator::get(comm)?, ranks_of(group)?);
    let members = if ranks.contains(&comm.me()) { ranks } else { vec![comm.me()] };
    make(barrier(context_of((comm.context, tag, &members)), members), out, real)
}

/// Each group meets, then the leaders do, and then each group hears of that.
pub fn bridge(
    (local, leader): (Comm, i64),
    (peer, remote_leader, tag): (Comm, i64, i64),
    out: Ptr<Comm>,
    real: impl FnOnce() -> Result,
) -> Result {
    let local = Communicator::get(local)?;
    let named = |rank: Option<Rank>| {
        rank.ok_or_else(|| Error::new(abi::ERR_RANK, "a leader is MPI_PROC_NULL"))
    };
    let leader = named(local.peer(leader)?)?;
    let call = local.collective(vec![term("leader", leader)]);
    operation::perform(Step::Collective(call.clone()));
    if leader == local.me() {
        let peer = Communicator::get(peer)?;
        let mut leaders = vec![leader, named(peer.peer(remote_leader)?)?];
        leaders.sort_unstable();
        operation::perform(Step::Collective(barrier(
            context_of((peer.context, &leaders, tag)),
            leaders,
        )));
    }
    make(call, out, real)
}

pub fn duplicate_later(
    comm: Comm,
    out: Ptr<Comm>,
    request: Ptr<Request>,
    real: impl FnOnce() -> Result,
) -> Result {
    let comm = Communicator::get(comm)?;
    real()?;
    comm.child().register(out.get()?);
    let call = comm.collective(Vec::new());
    When::Start(request)
        .run(Sort::Bound, awaiting(request.get()?, move || vec![Step::Collective(call.clone())]))
}

/// The standard expects this to wait for nobody, and programs rely on that.
pub fn free_communicator(pointer: Ptr<Comm>, real: impl FnOnce() -> Result) -> Result {
    let handle = pointer.get()?;
    real().map(|()| Communicator::forget(handle))
}

pub fn disconnect(pointer: Ptr<Comm>, real: impl FnOnce() -> Result) -> Result {
    meet_on(pointer.get()?, || free_communicator(pointer, real))
}
