//! MPI's two queues: the receives that wait for a message, and the messages that wait for a receive.
//!
//! Exactly four patterns match a message: its source or any, with its tag or any. Each pattern has
//! a list, oldest first. A receive is on the list of its pattern, and a message on all four of its.
//! So a match looks only at the fronts of lists, and costs the same behind any number of others.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use slotmap::{Key, SecondaryMap};

use super::envelope::{Envelope, Pattern};

/// The receives that have no message. Each has an *order*, which is lower for an older one.
#[derive(Default)]
pub(super) struct Posted<K: Key>(Lists<K>);

impl<K: Key> Posted<K> {
    /// Adds a receive. It is quickest for the newest and for the oldest.
    #[inline]
    pub(super) fn insert(&mut self, id: K, order: u64, pattern: Pattern) {
        self.0.nodes.insert(id, Node { order, links: Default::default() });
        self.0.link(id, pattern);
    }

    /// Removes a receive that is there.
    #[inline]
    pub(super) fn remove(&mut self, id: K, pattern: Pattern) {
        self.0.unlink(id, pattern);
    }

    /// The oldest receive that accepts a message in `envelope`.
    #[inline]
    pub(super) fn first(&self, envelope: Envelope) -> Option<K> {
        let fronts = patterns(envelope).into_iter().filter_map(|pattern| self.0.first(pattern));
        fronts.reduce(|a, b| std::cmp::min_by_key(a, b, |&id| self.0.nodes[id].order))
    }

    /// The oldest receive with this very `pattern`.
    pub(super) fn first_with(&self, pattern: Pattern) -> Option<K> {
        self.0.first(pattern)
    }

    /// Whether there is no receive.
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.ends.is_empty()
    }
}

/// The messages that have no receive. Each has an *order*, which is lower for an older one.
#[derive(Default)]
pub(super) struct Unexpected<K: Key>(Lists<K>);

impl<K: Key> Unexpected<K> {
    /// Adds a message. It is quickest for the newest and for the oldest.
    pub(super) fn insert(&mut self, id: K, order: u64, envelope: Envelope) {
        self.0.nodes.insert(id, Node { order, links: Default::default() });
        patterns(envelope).into_iter().for_each(|pattern| self.0.link(id, pattern));
    }

    /// Removes a message that is there.
    pub(super) fn remove(&mut self, id: K, envelope: Envelope) {
        patterns(envelope).into_iter().for_each(|pattern| self.0.unlink(id, pattern));
    }

    /// The oldest message that `pattern` accepts.
    #[inline]
    pub(super) fn first(&self, pattern: Pattern) -> Option<K> {
        self.0.first(pattern)
    }

    /// All that it accepts, oldest first.
    pub(super) fn matches(&self, pattern: Pattern) -> impl Iterator<Item = K> {
        let newer = move |&id: &K| self.0.nodes[id].links[shape(pattern)].newer;
        std::iter::successors(self.first(pattern), newer)
    }
}

/// The patterns that accept a message in an envelope.
#[inline]
pub(super) fn patterns(Envelope { context, peer, tag }: Envelope) -> [Pattern; 4] {
    let (source, tag) = (Some(peer), Some(tag));
    let all = [(source, tag), (source, None), (None, tag), (None, None)];
    all.map(|(source, tag)| Pattern { context, source, tag })
}

/// The place of `pattern` among the [`patterns`] of a message.
#[inline]
fn shape(pattern: Pattern) -> usize {
    2 * usize::from(pattern.source.is_none()) + usize::from(pattern.tag.is_none())
}

#[derive(Clone, Copy, Default)]
struct Links<K> {
    older: Option<K>,
    newer: Option<K>,
}

struct Node<K> {
    order: u64,
    /// By shape.
    links: [Links<K>; 4],
}

#[derive(Default)]
struct Lists<K: Key> {
    nodes: SecondaryMap<K, Node<K>>,
    /// The oldest and the newest of each list that is not empty.
    ends: FxHashMap<Pattern, (K, K)>,
    /// How many lists of each shape that is, so that a shape which is not in use costs no look-up.
    counts: [u32; 4],
}

impl<K: Key> Lists<K> {
    #[inline]
    fn first(&self, pattern: Pattern) -> Option<K> {
        (self.counts[shape(pattern)] > 0).then(|| Some(self.ends.get(&pattern)?.0))?
    }

    #[inline]
    fn link(&mut self, id: K, pattern: Pattern) {
        let (nodes, shape) = (&mut self.nodes, shape(pattern));
        let (oldest, newest) = match self.ends.entry(pattern) {
            Entry::Occupied(ends) => ends.into_mut(),
            Entry::Vacant(ends) => {
                ends.insert((id, id));
                return self.counts[shape] += 1;
            }
        };
        let order = nodes[id].order;
        let mut links = Links { older: Some(*newest), newer: None };
        if order < nodes[*newest].order {
            links = Links { older: None, newer: Some(*oldest) };
            while let Some(next) = links.newer.filter(|&next| nodes[next].order < order) {
                links = Links { older: Some(next), newer: nodes[next].links[shape].newer };
            }
        }
        nodes[id].links[shape] = links;
        match links.older {
            Some(older) => nodes[older].links[shape].newer = Some(id),
            None => *oldest = id,
        }
        match links.newer {
            Some(newer) => nodes[newer].links[shape].older = Some(id),
            None => *newest = id,
        }
    }

    #[inline]
    fn unlink(&mut self, id: K, pattern: Pattern) {
        let (nodes, shape) = (&mut self.nodes, shape(pattern));
        let Links { older, newer } = nodes[id].links[shape];
        older.inspect(|&older| nodes[older].links[shape].newer = newer);
        newer.inspect(|&newer| nodes[newer].links[shape].older = older);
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
