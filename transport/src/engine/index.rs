//! Lists by pattern, oldest first.
//!
//! Exactly four patterns match a message: its source or any, with its tag or any. A receive is on
//! the list of its pattern, and a message on all four of its. So a search looks only at fronts.

use std::collections::hash_map::Entry;
use std::num::NonZeroU32;

use rustc_hash::FxHashMap;
use slotmap::Key;

use super::envelope::Pattern;
use super::slab::place_of;

/// Which of the two a pattern leaves open.
#[inline]
fn shape(pattern: Pattern) -> usize {
    2 * usize::from(pattern.source.is_none()) + usize::from(pattern.tag.is_none())
}

/// Names a node in half the bytes of its key.
#[derive(Clone, Copy)]
struct Place(NonZeroU32);

impl Place {
    fn of(key: impl Key) -> Self {
        Self(NonZeroU32::MIN.saturating_add(place_of(key)))
    }

    #[inline]
    fn at(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Clone, Copy, Default)]
struct Links {
    older: Option<Place>,
    newer: Option<Place>,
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
    nodes: Vec<Node<K>>,
    /// The oldest and the newest of each list that is not empty.
    ends: FxHashMap<Pattern, (Place, Place)>,
    /// How many lists of each shape that is, so that a shape which is not in use costs no look-up.
    counts: [u32; 4],
}

impl<K: Key> Index<K> {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub(super) fn contains(&self, id: K) -> bool {
        self.nodes.get(Place::of(id).at()).is_some_and(|node| node.id == id)
    }

    /// The oldest on the list of `pattern`, with its order.
    pub(super) fn first(&self, pattern: Pattern) -> Option<(K, u64)> {
        let (oldest, _) = (self.counts[shape(pattern)] > 0).then(|| self.ends.get(&pattern))??;
        let Node { id, order, .. } = self.nodes[oldest.at()];
        Some((id, order))
    }

    pub(super) fn insert<const N: usize>(&mut self, id: K, order: u64, patterns: [Pattern; N]) {
        let place = Place::of(id);
        self.nodes.resize_with(self.nodes.len().max(place.at() + 1), Node::default);
        self.nodes[place.at()] = Node { id, order, links: Default::default() };
        patterns.into_iter().for_each(|pattern| self.link(place, pattern));
    }

    pub(super) fn remove<const N: usize>(&mut self, id: K, patterns: [Pattern; N]) {
        let place = Place::of(id);
        assert!(std::mem::take(&mut self.nodes[place.at()].id) == id, "it was not linked");
        patterns.into_iter().for_each(|pattern| self.unlink(place, pattern));
    }

    fn link(&mut self, place: Place, pattern: Pattern) {
        let (nodes, shape) = (&mut self.nodes, shape(pattern));
        let (oldest, newest) = match self.ends.entry(pattern) {
            Entry::Occupied(ends) => ends.into_mut(),
            Entry::Vacant(ends) => {
                ends.insert((place, place));
                return self.counts[shape] += 1;
            }
        };
        let order = nodes[place.at()].order;
        let mut links = Links { older: Some(*newest), newer: None };
        if order < nodes[newest.at()].order {
            links = Links { older: None, newer: Some(*oldest) };
            while let Some(next) = links.newer.filter(|&next| nodes[next.at()].order < order) {
                links = Links { older: Some(next), newer: nodes[next.at()].links[shape].newer };
            }
        }
        nodes[place.at()].links[shape] = links;
        match links.older {
            Some(older) => nodes[older.at()].links[shape].newer = Some(place),
            None => *oldest = place,
        }
        match links.newer {
            Some(newer) => nodes[newer.at()].links[shape].older = Some(place),
            None => *newest = place,
        }
    }

    fn unlink(&mut self, place: Place, pattern: Pattern) {
        let (nodes, shape) = (&mut self.nodes, shape(pattern));
        let Links { older, newer } = nodes[place.at()].links[shape];
        older.inspect(|&older| nodes[older.at()].links[shape].newer = newer);
        newer.inspect(|&newer| nodes[newer.at()].links[shape].older = older);
        match (older, newer) {
            (None, None) => {
                self.ends.remove(&pattern);
                self.counts[shape] -= 1;
            }
            (None, Some(newer)) => _ = self.ends.entry(pattern).and_modify(|ends| ends.0 = newer),
            (Some(older), None) => _ = self.ends.entry(pattern).and_modify(|ends| ends.1 = older),
            (Some(_), Some(_)) => {}
        }
    }
}
