//! Graph topologies, whole or distributed. Ranks keep their order.

use std::ffi::c_int;
use std::ops::Range;

use shmlink::{Collective, Rank};

use super::communicators::derive;
use super::info::Info;
use super::topologies::topology_of;
use crate::abi;
use crate::args::{In, Out};
use crate::communicator::Communicator;
use crate::error::{Result, error, require};
use crate::runtime::call;
use crate::topology::{Edge, Topology, edges_of};

/// The addresses that stand for `MPI_UNWEIGHTED` and `MPI_WEIGHTS_EMPTY`.
const UNWEIGHTED: usize = 10;
const NO_WEIGHTS: usize = 11;

fn len_of(len: c_int) -> Result<usize> {
    usize::try_from(len).map_err(|_| error!(ERR_ARG, "{len} is not a number of nodes or edges"))
}

fn graph(comm: &Communicator, nodes: c_int, ends: In<c_int>, edges: In<c_int>) -> Result<Topology> {
    comm.require_intra()?;
    require!(nodes <= comm.size, ERR_ARG, "{nodes} nodes need more than {} ranks", comm.size);
    let ends = ends.slice(len_of(nodes)?)?.to_vec();
    let is_sound = [0].iter().chain(&ends).is_sorted();
    require!(is_sound, ERR_ARG, "the index must not be negative, or fall");
    let edges = edges.slice(ends.last().map_or(0, |&end| end as usize))?.to_vec();
    match edges.iter().find(|node| !(0..nodes).contains(node)) {
        Some(node) => Err(error!(ERR_RANK, "there is no node {node} among {nodes}")),
        None => Ok(Topology::Graph { ends, edges }),
    }
}

fn graph_of(comm: &Communicator) -> Result<(&[c_int], &[c_int])> {
    match topology_of(comm)? {
        Topology::Graph { ends, edges } => Ok((ends, edges)),
        _ => Err(error!(ERR_TOPOLOGY, "the communicator's topology is not a graph")),
    }
}

/// Writes as many as there is room for.
fn fill(out: Out<c_int>, room: c_int, values: impl IntoIterator<Item = c_int>) -> Result {
    out.fill(values.into_iter().take(len_of(room)?))
}

pub fn graph_create(
    comm: abi::Comm,
    nodes: c_int,
    ends: In<c_int>,
    edges: In<c_int>,
    _may_reorder: c_int,
    new: Out<abi::Comm>,
) -> Result {
    let comm = Communicator::get(comm)?;
    let graph = graph(&comm, nodes, ends, edges)?;
    let members = comm.group().include(&Vec::from_iter((0..nodes as u32).map(Rank)))?;
    derive(&comm, members, Some(graph), new)
}

pub fn graph_map(
    comm: abi::Comm,
    nodes: c_int,
    ends: In<c_int>,
    edges: In<c_int>,
    rank: Out<c_int>,
) -> Result {
    let comm = Communicator::get(comm)?;
    graph(&comm, nodes, ends, edges)?;
    rank.set(if comm.rank < nodes { comm.rank } else { abi::UNDEFINED })
}

pub fn graphdims_get(comm: abi::Comm, node_count: Out<c_int>, edge_count: Out<c_int>) -> Result {
    let comm = Communicator::get(comm)?;
    let (ends, edges) = graph_of(&comm)?;
    node_count.set(ends.len() as c_int).and(edge_count.set(edges.len() as c_int))
}

pub fn graph_get(
    comm: abi::Comm,
    nodes: c_int,
    room: c_int,
    ends: Out<c_int>,
    edges: Out<c_int>,
) -> Result {
    let comm = Communicator::get(comm)?;
    let graph = graph_of(&comm)?;
    fill(ends, nodes, graph.0.iter().copied()).and(fill(edges, room, graph.1.iter().copied()))
}

fn neighbours_of(comm: &Communicator, rank: c_int) -> Result<&[c_int]> {
    let (ends, edges) = graph_of(comm)?;
    comm.member(rank).map(|_| edges_of(ends, edges, rank))
}

pub fn graph_neighbors_count(comm: abi::Comm, rank: c_int, count: Out<c_int>) -> Result {
    count.set(neighbours_of(&*Communicator::get(comm)?, rank)?.len() as c_int)
}

pub fn graph_neighbors(comm: abi::Comm, rank: c_int, room: c_int, out: Out<c_int>) -> Result {
    fill(out, room, neighbours_of(&*Communicator::get(comm)?, rank)?.iter().copied())
}

fn edges(
    comm: &Communicator,
    len: usize,
    ranks: In<c_int>,
    weights: In<c_int>,
) -> Result<Vec<Edge>> {
    let is_missing = len > 0 && weights.address() == NO_WEIGHTS;
    require!(!is_missing, ERR_ARG, "{len} edges cannot have MPI_WEIGHTS_EMPTY");
    let weights = weights.slice(if weights.address() == UNWEIGHTED { 0 } else { len })?;
    let edge = |(at, &rank): (usize, &c_int)| {
        let weight = weights.get(at).map_or(1, |&weight| weight);
        require!(weight >= 0, ERR_ARG, "the weight {weight} is negative");
        comm.member(rank).map(|_| Edge { rank, weight })
    };
    ranks.slice(len)?.iter().enumerate().map(edge).collect()
}

pub fn dist_graph_create_adjacent(
    comm: abi::Comm,
    inward: c_int,
    sources: In<c_int>,
    source_weights: In<c_int>,
    outward: c_int,
    destinations: In<c_int>,
    weights: In<c_int>,
    hints: abi::Info,
    _may_reorder: c_int,
    new: Out<abi::Comm>,
) -> Result {
    let comm = Communicator::get(comm)?;
    comm.require_intra().and(Info::hints(hints))?;
    let topology = Topology::Distributed {
        sources: edges(&comm, len_of(inward)?, sources, source_weights)?,
        destinations: edges(&comm, len_of(outward)?, destinations, weights)?,
        is_weighted: [source_weights, weights].iter().all(|it| it.address() != UNWEIGHTED),
    };
    derive(&comm, comm.group().clone(), Some(topology), new)
}

fn ranges_of(lens: &[u64]) -> Vec<Range<usize>> {
    let next = |end: &mut usize, &len: &u64| {
        let start = std::mem::replace(end, end.saturating_add(len as usize));
        Some(start..*end)
    };
    lens.iter().scan(0, next).collect()
}

/// Gives each rank the words that are meant for it, in the order of their senders.
fn deliver(comm: &Communicator, by_rank: &[Vec<c_int>]) -> Result<Vec<c_int>> {
    let lens = Vec::from_iter(by_rank.iter().map(|words| words.len() as u64));
    let mut coming = vec![0; lens.len()];
    let call = Collective::all_to_all(&lens, &mut coming);
    call!(&comm.space => run(call))?;
    let (input, sent, received) = (by_rank.concat(), ranges_of(&lens), ranges_of(&coming));
    let len = received.last().map_or(0, |last| last.end);
    let mut output = crate::error::with_room(len)?;
    output.resize(len, 0);
    let call = Collective::all_to_all_varying(&input, &sent, &mut output, &received);
    call!(&comm.space => run(call)).map(|()| output)
}

/// Any rank may name any edge, and tells both of its ends.
pub fn dist_graph_create(
    comm: abi::Comm,
    count: c_int,
    sources: In<c_int>,
    degrees: In<c_int>,
    destinations: In<c_int>,
    weights: In<c_int>,
    hints: abi::Info,
    _may_reorder: c_int,
    new: Out<abi::Comm>,
) -> Result {
    let comm = Communicator::get(comm)?;
    comm.require_intra().and(Info::hints(hints)).and(new.check())?;
    let (sources, degrees) = (sources.slice(len_of(count)?)?, degrees.slice(len_of(count)?)?);
    let total = degrees.iter().map(|&degree| len_of(degree)).sum::<Result<usize>>()?;
    let mut named = edges(&comm, total, destinations, weights)?.into_iter();
    let mut by_rank = vec![Vec::new(); comm.size as usize];
    for (&source, &degree) in sources.iter().zip(degrees) {
        comm.member(source)?;
        for Edge { rank, weight } in named.by_ref().take(degree as usize) {
            by_rank[rank as usize].extend([0, source, weight]);
            by_rank[source as usize].extend([1, rank, weight]);
        }
    }
    let heard = deliver(&comm, &by_rank)?;
    let [sources, destinations] = [0, 1].map(|way| {
        let edges = heard.chunks_exact(3).filter(|words| words[0] == way);
        edges.map(|words| Edge { rank: words[1], weight: words[2] }).collect()
    });
    let is_weighted = weights.address() != UNWEIGHTED;
    let topology = Topology::Distributed { sources, destinations, is_weighted };
    derive(&comm, comm.group().clone(), Some(topology), new)
}

fn distributed_of(comm: &Communicator) -> Result<([&[Edge]; 2], bool)> {
    match topology_of(comm)? {
        Topology::Distributed { sources, destinations, is_weighted } => {
            Ok(([sources, destinations], *is_weighted))
        }
        _ => Err(error!(ERR_TOPOLOGY, "the communicator's topology is not a distributed graph")),
    }
}

pub fn dist_graph_neighbors_count(
    comm: abi::Comm,
    inward: Out<c_int>,
    outward: Out<c_int>,
    flag: Out<c_int>,
) -> Result {
    let comm = Communicator::get(comm)?;
    let ([sources, destinations], is_weighted) = distributed_of(&comm)?;
    inward.set(sources.len() as c_int).and(outward.set(destinations.len() as c_int))?;
    flag.set(is_weighted.into())
}

pub fn dist_graph_neighbors(
    comm: abi::Comm,
    inward: c_int,
    sources: Out<c_int>,
    source_weights: Out<c_int>,
    outward: c_int,
    destinations: Out<c_int>,
    weights: Out<c_int>,
) -> Result {
    let comm = Communicator::get(comm)?;
    let (both_ways, is_weighted) = distributed_of(&comm)?;
    let outs = [(inward, sources, source_weights), (outward, destinations, weights)];
    for (edges, (room, ranks, weights)) in both_ways.into_iter().zip(outs) {
        fill(ranks, room, edges.iter().map(|edge| edge.rank))?;
        if is_weighted && ![UNWEIGHTED, NO_WEIGHTS].contains(&In::from(weights).address()) {
            fill(weights, room, edges.iter().map(|edge| edge.weight))?;
        }
    }
    Ok(())
}
