//! The tree along which the members of a communicator pass short data.
//!
//! Up to eight members of one machine form a *node*, whose first member is its *leader*, and up to
//! eight nodes form a larger one. Only whole machines join those of other machines, so only their
//! leaders use the network. At the top, up to eight leaders are *peers*, and each reads all others.
//!
//! A reduction is bracketed as a binary tree over the ranks, `((0 1) (2 3)) ((4 5) 6)`. So a node has
//! one partial result for each of its *blocks*, the largest subtrees of that which lie within it.

use std::collections::BTreeMap;
use std::ops::Range;

const FAN_IN: usize = 8;

/// Some members, in rising order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Node(pub(crate) Vec<Range<u32>>);

impl Node {
    pub(crate) fn of(rank: u32) -> Self {
        Self(Vec::from([rank..rank + 1; 1]))
    }

    pub(crate) fn union<'a>(nodes: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut ranges = Vec::from_iter(nodes.into_iter().flat_map(|node| node.0.iter().cloned()));
        ranges.sort_unstable_by_key(|range| range.start);
        ranges
            .dedup_by(|next, last| (last.end == next.start).then(|| last.end = next.end).is_some());
        Self(ranges)
    }

    pub(crate) fn leader(&self) -> u32 {
        self.0[0].start
    }

    pub(crate) fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|range| range.contains(&rank))
    }

    /// Its blocks, among `size` members.
    pub(crate) fn blocks(&self, size: u32) -> impl Iterator<Item = Range<u32>> {
        self.0.iter().flat_map(move |&Range { start, end }| {
            let block_at = move |start: u32| {
                let most = 1u64 << start.trailing_zeros();
                let fitting = if end == size { most } else { 1 << (end - start).ilog2() };
                start..(u64::from(start) + most.min(fitting)).min(end.into()) as u32
            };
            let next = move |block: &Range<u32>| (block.end < end).then(|| block_at(block.end));
            std::iter::successors(Some(block_at(start)), next)
        })
    }
}

/// One member's view of the tree.
#[derive(Debug)]
pub(crate) struct Tree {
    pub(crate) rank: u32,
    pub(crate) size: u32,
    /// The largest node that this member leads.
    pub(crate) own: Node,
    /// The nodes that make that up, besides this member.
    pub(crate) children: Vec<Node>,
    /// `None` at the top.
    pub(crate) parent: Option<u32>,
    /// The other nodes at the top, if this is one.
    pub(crate) peers: Vec<Node>,
    /// The most blocks that any node has.
    pub(crate) most_blocks: usize,
    /// Every member is at the top.
    pub(crate) is_flat: bool,
    pub(crate) spans_machines: bool,
}

impl Tree {
    pub(super) fn new((rank, size): (u32, u32), mut machine_of: impl FnMut(u32) -> u64) -> Self {
        let mut machines = BTreeMap::<_, Vec<_>>::new();
        (0..size).for_each(|it| machines.entry(machine_of(it)).or_default().push(Node::of(it)));
        let mut tree = Self {
            rank,
            size,
            own: Node::of(rank),
            children: Vec::new(),
            parent: None,
            peers: Vec::new(),
            most_blocks: 1,
            is_flat: false,
            spans_machines: machines.len() > 1,
        };
        let most = if tree.spans_machines { 1 } else { FAN_IN };
        let mut nodes = Vec::from_iter(machines.into_values().flat_map(|it| tree.join(it, most)));
        nodes.sort_unstable_by_key(Node::leader);
        let mut top = tree.join(nodes, FAN_IN);
        tree.is_flat = top.len() == size as usize;
        top.retain(|node| tree.parent.is_none() && node.leader() != rank);
        Self { peers: top, ..tree }
    }

    /// Joins nodes into larger ones, until there are at `most` so many.
    fn join(&mut self, mut nodes: Vec<Node>, most: usize) -> Vec<Node> {
        while nodes.len() > most {
            let join = |parts: &[Node]| {
                let node = Node::union(parts);
                self.most_blocks = self.most_blocks.max(node.blocks(self.size).count());
                if node.leader() == self.rank {
                    self.own = node.clone();
                    self.children.extend_from_slice(&parts[1..]);
                } else if parts.iter().any(|part| part.leader() == self.rank) {
                    self.parent = Some(node.leader());
                }
                node
            };
            nodes = nodes.chunks(FAN_IN).map(join).collect();
        }
        nodes
    }

    pub(crate) fn neighbours(&self) -> impl Iterator<Item = u32> {
        self.children.iter().chain(&self.peers).map(Node::leader).chain(self.parent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_the_largest_subtrees_of_the_bracketing() {
        let blocks = |ranges, size| Vec::from_iter(Node(ranges).blocks(size));
        assert_eq!(blocks(vec![0..3, 5..14], 20), [0..2, 2..3, 5..6, 6..8, 8..12, 12..14]);
        assert_eq!(blocks(vec![0..1, 12..19], 19), [0..1, 12..16, 16..19]);
    }

    #[test]
    fn only_the_first_member_of_each_machine_has_a_neighbour_on_another() {
        for rank in 0..100 {
            let tree = Tree::new((rank, 100), |member| u64::from(member % 3));
            assert_eq!(tree.neighbours().any(|other| other % 3 != rank % 3), rank < 3);
        }
    }
}
