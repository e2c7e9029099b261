//! Lists by pattern, oldest first.
//!
//! Exactly four patterns match a message: its source or any, with its tag or any. A receive is on
//! the list of its pattern, and a message on all four of its. So a search looks only at fronts.

use rustc_hash::FxHashMap;
use slotmap::Key;

use super::envelope::Pattern;
use super::slab::place_of;

/// Which of the two a pattern leaves open.
fn shape(pattern: Pattern) -> usize {
    2 * usize::from(pattern.source.is_none()) + usize::from(pattern.tag.is_none())
}

/// The places of a node's neighbours. Each list is a ring, in which the newest comes before the oldest.
#[derive(Clone, Copy, Default)]
struct Links {
    before: u32,
    after: u32,
}

#[derive(Default)]
struct Node<K> {
    /// It is null in a node that is on no list.
    id: K,
    order: u64,
    /// By shape.
    links: [Links; 4],
}

#[derive(Default)]
pub(super) struct Index<K: Key> {
    /// Each lies at the place of its id.
    nodes: Vec<Node<K>>,
    /// The front of each list that is not empty.
    oldest: FxHashMap<Pattern, u32>,
    /// How many nodes are on lists of each shape, so that a shape which is not in use costs no look-up.
    counts: [u32; 4],
}

impl<K: Key> Index<K> {
    pub(super) fn is_empty(&self) -> bool {
        self.oldest.is_empty()
    }

    pub(super) fn contains(&self, id: K) -> bool {
        self.nodes.get(place_of(id) as usize).is_some_and(|node| node.id == id)
    }

    /// The oldest on the list of `pattern`, with its order.
    #[inline]
    pub(super) fn first(&self, pattern: Pattern) -> Option<(K, u64)> {
        let &oldest = (self.counts[shape(pattern)] > 0).then(|| self.oldest.get(&pattern))??;
        let Node { id, order, .. } = self.nodes[oldest as usize];
        Some((id, order))
    }

    pub(super) fn insert(&mut self, id: K, order: u64, patterns: &[Pattern]) {
        let (nodes, place) = (&mut self.nodes, place_of(id));
        nodes.resize_with(nodes.len().max(place as usize + 1), Node::default);
        nodes[place as usize] =
            Node { id, order, links: [Links { before: place, after: place }; 4] };
        for &pattern in patterns {
            let (oldest, shape) = (self.oldest.entry(pattern).or_insert(place), shape(pattern));
            let (node, mut after) = (|at: u32| &nodes[at as usize], *oldest);
            if order < node(node(after).links[shape].before).order {
                while node(after).order < order {
                    after = node(after).links[shape].after;
                }
                *oldest = if after == *oldest { place } else { *oldest };
            }
            let before = std::mem::replace(&mut nodes[after as usize].links[shape].before, place);
            nodes[before as usize].links[shape].after = place;
            nodes[place as usize].links[shape] = Links { before, after };
            self.counts[shape] += 1;
        }
    }

    pub(super) fn remove(&mut self, id: K, patterns: &[Pattern]) {
        let (nodes, place) = (&mut self.nodes, place_of(id));
        assert!(std::mem::take(&mut nodes[place as usize].id) == id, "it was not linked");
        for &pattern in patterns {
            let shape = shape(pattern);
            let Links { before, after } = nodes[place as usize].links[shape];
            nodes[before as usize].links[shape].after = after;
            nodes[after as usize].links[shape].before = before;
            self.counts[shape] -= 1;
            if after == place {
                self.oldest.remove(&pattern);
            } else if let Some(oldest) = self.oldest.get_mut(&pattern).filter(|it| **it == place) {
                *oldest = after;
            }
        }
    }
}
