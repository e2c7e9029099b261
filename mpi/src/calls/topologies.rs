//! Cartesian topologies. Ranks keep their order, and the last axis varies fastest.

use std::ffi::c_int;

use shmlink::Rank;

use super::communicators::derive;
use crate::abi;
use crate::args::{In, Out};
use crate::communicator::Communicator;
use crate::error::{Result, error, require};
use crate::topology::{Axis, Topology, coordinates, rank_at, shifted};

pub(super) fn topology_of(comm: &Communicator) -> Result<&Topology> {
    comm.topology.as_deref().ok_or_else(|| error!(ERR_TOPOLOGY, "the communicator has no topology"))
}

fn axes_of(comm: &Communicator) -> Result<&[Axis]> {
    match topology_of(comm)? {
        Topology::Grid(axes) => Ok(axes),
        _ => Err(error!(ERR_TOPOLOGY, "the communicator's topology is not Cartesian")),
    }
}

fn dimensions(count: c_int) -> Result<usize> {
    usize::try_from(count).map_err(|_| error!(ERR_DIMS, "{count} is not a number of dimensions"))
}

/// The axes of a new grid, and its size.
fn grid(
    comm: &Communicator,
    count: c_int,
    lens: In<c_int>,
    periods: In<c_int>,
) -> Result<(Vec<Axis>, c_int)> {
    comm.require_intra()?;
    let (lens, periods) = (lens.slice(dimensions(count)?)?, periods.slice(dimensions(count)?)?);
    require!(lens.iter().all(|&len| len > 0), ERR_DIMS, "the dimensions {lens:?} must be positive");
    let size = lens.iter().try_fold(1, |size: c_int, &len| size.checked_mul(len));
    let too_big = || error!(ERR_ARG, "a grid of {lens:?} needs more than {} ranks", comm.size);
    let axes =
        lens.iter().zip(periods).map(|(&len, &period)| Axis { len, is_periodic: period != 0 });
    Ok((axes.collect(), size.filter(|&size| size <= comm.size).ok_or_else(too_big)?))
}

fn check_room(axes: &[Axis], room: c_int) -> Result {
    require!(axes.len() as c_int <= room, ERR_ARG, "the grid has {} dimensions", axes.len());
    Ok(())
}

pub fn cart_create(
    comm: abi::Comm,
    count: c_int,
    lens: In<c_int>,
    periods: In<c_int>,
    _may_reorder: c_int,
    new: Out<abi::Comm>,
) -> Result {
    let comm = Communicator::get(comm)?;
    let (axes, size) = grid(&comm, count, lens, periods)?;
    let members = comm.space.group().include(&Vec::from_iter((0..size as u32).map(Rank)))?;
    derive(&comm, members, Some(Topology::Grid(axes)), new)
}

pub fn cart_map(
    comm: abi::Comm,
    count: c_int,
    lens: In<c_int>,
    periods: In<c_int>,
    rank: Out<c_int>,
) -> Result {
    let comm = Communicator::get(comm)?;
    rank.set(if comm.rank < grid(&comm, count, lens, periods)?.1 {
        comm.rank
    } else {
        abi::UNDEFINED
    })
}

pub fn cart_sub(comm: abi::Comm, remain: In<c_int>, new: Out<abi::Comm>) -> Result {
    let comm = Communicator::get(comm)?;
    let axes = axes_of(&comm)?;
    let (remain, own) = (remain.slice(axes.len())?, coordinates(axes, comm.rank));
    let is_member = |&rank: &c_int| {
        let theirs = coordinates(axes, rank);
        (0..axes.len()).all(|axis| remain[axis] != 0 || theirs[axis] == own[axis])
    };
    let ranks: Vec<_> = (0..comm.size).filter(is_member).map(|rank| Rank(rank as u32)).collect();
    let kept = axes.iter().zip(remain).filter(|&(_, &remains)| remains != 0).map(|(&axis, _)| axis);
    derive(&comm, comm.space.group().include(&ranks)?, Some(Topology::Grid(kept.collect())), new)
}

pub fn topo_test(comm: abi::Comm, kind: Out<c_int>) -> Result {
    kind.set(match Communicator::local(comm)?.topology.as_deref() {
        Some(Topology::Grid(_)) => abi::CART,
        Some(Topology::Graph { .. }) => abi::GRAPH,
        Some(Topology::Distributed { .. }) => abi::DIST_GRAPH,
        None => abi::UNDEFINED,
    })
}

pub fn cartdim_get(comm: abi::Comm, count: Out<c_int>) -> Result {
    count.set(axes_of(&*Communicator::get(comm)?)?.len() as c_int)
}

pub fn cart_get(
    comm: abi::Comm,
    room: c_int,
    lens: Out<c_int>,
    periods: Out<c_int>,
    own: Out<c_int>,
) -> Result {
    let comm = Communicator::get(comm)?;
    let axes = axes_of(&comm)?;
    check_room(axes, room)?;
    lens.fill(axes.iter().map(|axis| axis.len))?;
    periods.fill(axes.iter().map(|axis| axis.is_periodic.into()))?;
    own.fill(coordinates(axes, comm.rank))
}

pub fn cart_coords(comm: abi::Comm, rank: c_int, room: c_int, out: Out<c_int>) -> Result {
    let comm = Communicator::get(comm)?;
    let axes = axes_of(&comm)?;
    comm.member(rank).and(check_room(axes, room))?;
    out.fill(coordinates(axes, rank))
}

pub fn cart_rank(comm: abi::Comm, at: In<c_int>, rank: Out<c_int>) -> Result {
    let comm = Communicator::get(comm)?;
    let axes = axes_of(&comm)?;
    let at = at.slice(axes.len())?;
    let found = rank_at(axes, at.iter().map(|&at| at.into()));
    rank.set(found.ok_or_else(|| error!(ERR_ARG, "{at:?} is outside the grid"))?)
}

pub fn cart_shift(
    comm: abi::Comm,
    axis: c_int,
    steps: c_int,
    source: Out<c_int>,
    destination: Out<c_int>,
) -> Result {
    let comm = Communicator::get(comm)?;
    let axes = axes_of(&comm)?;
    require!((axis as usize) < axes.len(), ERR_ARG, "there is no axis {axis} among {}", axes.len());
    let neighbour = |steps| shifted(axes, comm.rank, axis as usize, steps);
    source.set(neighbour(-i64::from(steps))).and(destination.set(neighbour(steps.into())))
}

pub fn dims_create(size: c_int, count: c_int, lens: Out<c_int>) -> Result {
    require!(size > 0, ERR_ARG, "a grid cannot have {size} ranks");
    let given = In::from(lens).slice(dimensions(count)?)?.to_vec();
    let divide = |rest: c_int, &len: &c_int| match len {
        0 => Some(rest),
        _ => (len > 0 && rest % len == 0).then(|| rest / len),
    };
    let free = given.iter().filter(|&&len| len == 0).count();
    let factors = given.iter().try_fold(size, divide).and_then(|rest| {
        let small = (1..=rest.isqrt()).filter(|divisor| rest % divisor == 0);
        let mut divisors: Vec<_> = small.flat_map(|divisor| [divisor, rest / divisor]).collect();
        divisors.sort_unstable();
        divisors.dedup();
        let mut best = None;
        balance(rest, free, &divisors, &mut Vec::new(), &mut best);
        best
    });
    let (_, factors) =
        factors.ok_or_else(|| error!(ERR_DIMS, "no grid {given:?} has {size} ranks"))?;
    let mut factors = factors.into_iter();
    lens.fill(given.iter().map(|&len| if len > 0 { len } else { factors.next().unwrap_or(1) }))
}

/// The largest factor less the smallest, and then the smallest negated. Less is better.
type Imbalance = (c_int, c_int);

/// Extends `chosen` by `count` falling factors of `size` from the sorted `divisors`, and keeps the best
/// result, without its ones. It leaves a branch that cannot beat that.
fn balance(
    size: c_int,
    count: usize,
    divisors: &[c_int],
    chosen: &mut Vec<c_int>,
    best: &mut Option<(Imbalance, Vec<c_int>)>,
) {
    let power = |it: c_int| it.checked_pow(count.min(31) as u32).map_or(i64::MAX, i64::from);
    // No factor that is yet to come can make the smallest larger than this.
    let within_root = divisors.partition_point(|&it| power(it) <= size.into());
    let smallest = divisors[within_root - 1];
    let bound = (chosen.first().map_or(0, |largest| largest - smallest), -smallest);
    if best.as_ref().is_some_and(|(its, _)| *its < bound) {
        return;
    }
    if size == 1 {
        // Among equals, the one with fewer ones wins, and then that whose small factors are larger.
        let merit = |all: &[c_int]| (all.len(), Vec::from_iter(all.iter().rev().copied()));
        if best.as_ref().is_none_or(|(its, all)| bound < *its || merit(chosen) > merit(all)) {
            *best = Some((bound, chosen.clone()));
        }
        return;
    }
    for (at, &next) in divisors.iter().enumerate() {
        if size % next == 0 && power(next) >= size.into() {
            chosen.push(next);
            balance(size / next, count - 1, &divisors[..=at], chosen, best);
            chosen.pop();
        }
    }
}
