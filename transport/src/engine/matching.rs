//! MPI's two queues: the receives that wait for a message, and the messages that wait for a receive.
//!
//! Programs mostly receive in the order in which messages come. So each queue starts as a plain
//! line, whose front is compared and usually matches. What a search has to pass over moves to an
//! [`Index`], once, and so a match costs the same behind any number of others.

use std::collections::{BTreeSet, VecDeque};

use slotmap::Key;

use super::envelope::{Context, Envelope, Pattern};
use super::index::Index;
use crate::rank_map::RankMap;
use crate::{Rank, Tag};

/// The place of a receive or a message in matching. An older one has a lower order.
pub(super) type Order = u64;

/// After a flood, a line gives back its room for more than this.
const KEPT: usize = 2048;

type Line<K, T> = VecDeque<(K, Order, T)>;

#[inline(always)]
fn pop_front<T>(line: &mut VecDeque<T>) -> Option<T> {
    if line.capacity() > KEPT && line.len() < line.capacity() / 4 {
        line.shrink_to(KEPT.max(2 * line.len()));
    }
    line.pop_front()
}

/// The receives that have no message.
#[derive(Default)]
pub(super) struct Posted<K: Key> {
    /// The lines of those that name each sender, and of those that accept any.
    named: RankMap<Line<K, Pattern>>,
    wildcards: Line<K, Pattern>,
    /// Each of these is older than all in its line.
    index: Index<K>,
    len: usize,
}

impl<K: Key> Posted<K> {
    /// Adds a receive that is newer than all others.
    #[inline(always)]
    pub(super) fn push(&mut self, id: K, order: Order, pattern: Pattern) {
        self.len += 1;
        let line = match pattern.source {
            Some(source) => self.named.get_or_default(source),
            None => &mut self.wildcards,
        };
        line.push_back((id, order, pattern));
    }

    /// Removes a receive that is there.
    pub(super) fn remove(&mut self, id: K, pattern: Pattern) {
        self.len -= 1;
        let (line, index) = self.line(pattern.source);
        if let Some(line) = line {
            if line.back().is_some_and(|newest| newest.0 == id) {
                line.pop_back();
                return;
            }
            if Self::seek(line, index, |&(other, ..)| other == id).is_some() {
                pop_front(line);
                return;
            }
        }
        index.remove(id, &[pattern]);
    }

    /// The oldest receive that accepts a message in `envelope`.
    #[inline(always)]
    pub(super) fn first(&mut self, envelope: Envelope) -> Option<K> {
        if self.is_empty() {
            return None;
        }
        let front = self.matching_line(envelope).and_then(|line| Some(line.front()?.0));
        front.or_else(|| Some(self.search(envelope.peer, envelope.context, envelope.tag)?.0))
    }

    /// Removes that receive, unless `take` declines it.
    #[inline(always)]
    pub(super) fn take_if(
        &mut self,
        envelope: Envelope,
        mut take: impl FnMut(K) -> Option<()>,
    ) -> Option<K> {
        if let Some(line) = self.matching_line(envelope) {
            let id = line.front()?.0;
            take(id)?;
            pop_front(line);
            self.len -= 1;
            return Some(id);
        }
        (!self.is_empty()).then_some(())?;
        let (id, _, pattern) = self.search(envelope.peer, envelope.context, envelope.tag)?;
        take(id)?;
        self.remove(id, pattern);
        Some(id)
    }

    /// The line at whose front that receive is, if it can be told without a search.
    #[inline(always)]
    fn matching_line(&mut self, envelope: Envelope) -> Option<&mut Line<K, Pattern>> {
        let wildcard = self.wildcards.front().map_or(Order::MAX, |front| front.1);
        let named = self.named.get_mut(envelope.peer);
        let named = named.filter(|line| line.front().is_some_and(|front| front.1 < wildcard));
        let line = named.unwrap_or(&mut self.wildcards);
        (self.index.is_empty() && line.front()?.2.matches(envelope)).then_some(line)
    }

    /// How many receives there are.
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The oldest receive with this very `pattern`.
    pub(super) fn first_with(&mut self, pattern: Pattern) -> Option<K> {
        let (line, index) = self.line(pattern.source);
        let indexed = index.first(pattern).map(|(id, _)| id);
        indexed.or_else(|| Some(Self::seek(line?, index, |entry| entry.2 == pattern)?.0))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Frees the line of a sender that has left.
    pub(super) fn forget(&mut self, sender: Rank) {
        if let Some(mut line) = self.named.remove(sender) {
            Self::seek(&mut line, &mut self.index, |_| false);
        }
    }

    fn line(&mut self, source: Option<Rank>) -> (Option<&mut Line<K, Pattern>>, &mut Index<K>) {
        let line = source.map_or(Some(&mut self.wildcards), |source| self.named.get_mut(source));
        (line, &mut self.index)
    }

    #[inline(never)]
    fn search(&mut self, peer: Rank, context: Context, tag: Tag) -> Option<(K, Order, Pattern)> {
        let envelope = Envelope { context, peer, tag };
        let [named, wildcard] = [Some(peer), None].map(|source| {
            let (line, index) = self.line(source);
            Self::seek(line?, index, |it| it.2.matches(envelope))
        });
        let front = |pattern| self.index.first(pattern).map(|(id, order)| (id, order, pattern));
        let indexed = envelope.patterns().into_iter().filter_map(front);
        indexed.chain(named).chain(wildcard).min_by_key(|&(_, order, _)| order)
    }

    /// Moves receives from a line to the index, until the one at its front `is_sought`.
    fn seek(
        line: &mut Line<K, Pattern>,
        index: &mut Index<K>,
        is_sought: impl Fn(&(K, Order, Pattern)) -> bool,
    ) -> Option<(K, Order, Pattern)> {
        while !is_sought(line.front()?) {
            let (id, order, pattern) = pop_front(line)?;
            index.insert(id, order, &[pattern]);
        }
        line.front().copied()
    }
}

/// The messages that have no receive.
#[derive(Default)]
pub(super) struct Unexpected<K: Key> {
    line: Line<K, Envelope>,
    /// Each of these is older than all in the line.
    index: Index<K>,
    /// The senders of those, in each message space.
    senders: BTreeSet<(Rank, Context)>,
    /// The highest order that has been added.
    newest: Order,
}

impl<K: Key> Unexpected<K> {
    /// Adds a message of any age. It is quickest for the newest and for the oldest.
    #[inline(always)]
    pub(super) fn insert(&mut self, id: K, order: Order, envelope: Envelope) {
        if order > self.newest {
            self.newest = order;
            return self.line.push_back((id, order, envelope));
        }
        self.seek(|_| false);
        self.add_to_index((id, order, envelope));
    }

    /// Removes a message that is there.
    pub(super) fn remove(&mut self, id: K, envelope: Envelope) {
        if !self.index.contains(id) && self.seek(|&(other, ..)| other == id).is_some() {
            pop_front(&mut self.line);
            return;
        }
        self.index.remove(id, &envelope.patterns());
        if self.oldest_in(envelope.context, envelope.peer).is_none() {
            self.senders.remove(&(envelope.peer, envelope.context));
        }
    }

    /// The oldest message that `pattern` accepts.
    #[inline(always)]
    pub(super) fn first(&mut self, pattern: Pattern) -> Option<K> {
        if self.is_empty() { None } else { self.search(pattern) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.line.is_empty() && self.index.is_empty()
    }

    /// The oldest message of each sender that `pattern` accepts.
    pub(super) fn fronts(&mut self, pattern: Pattern) -> Vec<K> {
        if pattern.source.is_some() {
            return Vec::from_iter(self.first(pattern));
        }
        self.seek(|_| false);
        let senders = self.senders.iter().filter(|&&(_, context)| context == pattern.context);
        let from = |&(sender, _): &_| self.index.first(Pattern { source: Some(sender), ..pattern });
        senders.filter_map(from).map(|(id, _)| id).collect()
    }

    /// The order of a sender's oldest message, if a search has passed over it.
    pub(super) fn oldest_of(&self, sender: Rank) -> Option<Order> {
        let spaces = self.senders.range((sender, Context(0))..=(sender, Context(u32::MAX)));
        spaces.filter_map(|&(_, context)| self.oldest_in(context, sender)).min()
    }

    fn oldest_in(&self, context: Context, sender: Rank) -> Option<Order> {
        self.index.first(Pattern { context, source: Some(sender), tag: None }).map(|it| it.1)
    }

    fn search(&mut self, pattern: Pattern) -> Option<K> {
        let indexed = self.index.first(pattern).map(|(id, _)| id);
        indexed.or_else(|| self.seek(|entry| pattern.matches(entry.2)))
    }

    /// Moves messages from the line to the index, until the one at its front `is_sought`.
    fn seek(&mut self, is_sought: impl Fn(&(K, Order, Envelope)) -> bool) -> Option<K> {
        while !is_sought(self.line.front()?) {
            let passed = pop_front(&mut self.line)?;
            self.add_to_index(passed);
        }
        self.line.front().map(|front| front.0)
    }

    fn add_to_index(&mut self, (id, order, envelope): (K, Order, Envelope)) {
        self.index.insert(id, order, &envelope.patterns());
        self.senders.insert((envelope.peer, envelope.context));
    }
}
