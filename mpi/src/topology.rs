//! The shapes that a communicator can give its ranks.

use std::ffi::c_int;

use crate::abi;

pub enum Topology {
    Grid(Vec<Axis>),
    /// Every rank's neighbours, one list after another, and where each list ends.
    Graph {
        ends: Vec<c_int>,
        edges: Vec<c_int>,
    },
    /// This rank's own edges.
    Distributed {
        sources: Vec<Edge>,
        destinations: Vec<Edge>,
        is_weighted: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub len: c_int,
    pub is_periodic: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub rank: c_int,
    pub weight: c_int,
}

pub fn coordinates(axes: &[Axis], mut rank: c_int) -> Vec<c_int> {
    let mut all = vec![0; axes.len()];
    for (at, axis) in all.iter_mut().zip(axes).rev() {
        (*at, rank) = (rank % axis.len, rank / axis.len);
    }
    all
}

/// `None` beyond the end of an axis that is not periodic.
pub fn rank_at(axes: &[Axis], coordinates: impl IntoIterator<Item = i64>) -> Option<c_int> {
    axes.iter().zip(coordinates).try_fold(0, |rank, (axis, at)| {
        let within = at.rem_euclid(axis.len.into());
        (axis.is_periodic || within == at).then_some(rank * axis.len + within as c_int)
    })
}

/// The rank that is so many `steps` from `rank` along an axis, or `MPI_PROC_NULL`.
pub fn shifted(axes: &[Axis], rank: c_int, axis: usize, steps: i64) -> c_int {
    let mut at = Vec::from_iter(coordinates(axes, rank).into_iter().map(i64::from));
    at[axis] += steps;
    rank_at(axes, at).unwrap_or(abi::PROC_NULL)
}

/// `rank` is one of the graph's.
pub fn edges_of<'a>(ends: &[c_int], edges: &'a [c_int], rank: c_int) -> &'a [c_int] {
    let start = ends[..rank as usize].last().map_or(0, |&end| end as usize);
    &edges[start..ends[rank as usize] as usize]
}

impl Topology {
    /// Those whom `rank`, which is this process, hears from and sends to, in the order of their blocks.
    pub fn neighbours(&self, rank: c_int) -> [Vec<c_int>; 2] {
        let both_ways = match self {
            Self::Grid(axes) => {
                let along = |axis| [-1, 1].map(|steps| shifted(axes, rank, axis, steps));
                (0..axes.len()).flat_map(along).collect()
            }
            Self::Graph { ends, edges } => edges_of(ends, edges, rank).to_vec(),
            Self::Distributed { sources, destinations, .. } => {
                return [sources, destinations].map(|all| all.iter().map(|it| it.rank).collect());
            }
        };
        [both_ways.clone(), both_ways]
    }
}
