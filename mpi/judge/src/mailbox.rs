//! The rules of matching, for one receiver on one communicator.
//!
//! A receive and a message can match if the receive is the oldest that accepts the message, and the
//! message is the oldest of its sender's that the receive accepts. A test holds this to the
//! specification in `shmlink-model`.

use std::collections::{BTreeMap, BTreeSet};

use crate::finding::Rank;
use crate::protocol::Pattern;

/// The ages of a receive and of a message that can match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pair {
    pub(crate) receive: u64,
    pub(crate) message: u64,
}

/// For each pattern, the ages of what it stands for. No set is empty.
#[derive(Default)]
struct Index(BTreeMap<Pattern, BTreeSet<u64>>);

impl Index {
    fn insert(&mut self, pattern: Pattern, age: u64) {
        self.0.entry(pattern).or_default().insert(age);
    }

    fn remove(&mut self, pattern: Pattern, age: u64) {
        if self.0.get_mut(&pattern).is_some_and(|ages| ages.remove(&age) && ages.is_empty()) {
            self.0.remove(&pattern);
        }
    }

    fn oldest(&self, pattern: Pattern) -> Option<u64> {
        self.0.get(&pattern)?.first().copied()
    }
}

/// The receives `R` and the messages `M` that have not matched, by their ages.
pub(crate) struct Mailbox<R, M> {
    receives: BTreeMap<u64, (Pattern, R)>,
    messages: BTreeMap<u64, (Rank, i32, M)>,
    posted: Index,
    /// Each message is listed with its tag, and with none.
    arrived: Index,
    senders: BTreeSet<Rank>,
}

impl<R, M> Default for Mailbox<R, M> {
    fn default() -> Self {
        let (receives, messages, posted, arrived, senders) = Default::default();
        Self { receives, messages, posted, arrived, senders }
    }
}

impl<R, M> Mailbox<R, M> {
    /// Gives the match that must follow, if any.
    pub(crate) fn post(&mut self, age: u64, pattern: Pattern, receive: R) -> Option<Pair> {
        self.receives.insert(age, (pattern, receive));
        self.posted.insert(pattern, age);
        self.pair(pattern)
    }

    /// Gives the match that must follow, if any.
    pub(crate) fn send(&mut self, age: u64, from: Rank, tag: i32, message: M) -> Option<Pair> {
        self.messages.insert(age, (from, tag, message));
        self.senders.insert(from);
        let patterns = [Some(tag), None].map(|tag| Pattern { from: Some(from), tag });
        patterns.into_iter().for_each(|pattern| self.arrived.insert(pattern, age));
        patterns.into_iter().find_map(|pattern| self.pair(pattern))
    }

    pub(crate) fn take_receive(&mut self, age: u64) -> Option<R> {
        let (pattern, receive) = self.receives.remove(&age)?;
        self.posted.remove(pattern, age);
        Some(receive)
    }

    pub(crate) fn take_message(&mut self, age: u64) -> Option<M> {
        let (from, tag, message) = self.messages.remove(&age)?;
        for tag in [Some(tag), None] {
            self.arrived.remove(Pattern { from: Some(from), tag }, age);
        }
        Some(message)
    }

    pub(crate) fn receive(&self, age: u64) -> &R {
        &self.receives[&age].1
    }

    pub(crate) fn message(&self, age: u64) -> &M {
        &self.messages[&age].2
    }

    pub(crate) fn receives(&self) -> impl Iterator<Item = &R> {
        self.receives.values().map(|(_, receive)| receive)
    }

    pub(crate) fn messages(&self) -> impl Iterator<Item = &M> {
        self.messages.values().map(|(.., message)| message)
    }

    /// A match that must follow now that a receive or a message has gone.
    pub(crate) fn forced(&self) -> Option<Pair> {
        self.posted.0.keys().find_map(|&pattern| self.pair(pattern))
    }

    pub(crate) fn has_wildcards(&self) -> bool {
        self.posted.0.first_key_value().is_some_and(|(pattern, _)| pattern.from.is_none())
    }

    /// For each receive from any source that can match, its options, with the oldest message first.
    pub(crate) fn open(&self) -> impl Iterator<Item = Vec<Pair>> {
        let wildcards = self.posted.0.keys().take_while(|pattern| pattern.from.is_none());
        let options = |&pattern: &Pattern| {
            let pairs = self.senders.iter().filter_map(|&from| self.pair_from(pattern, from));
            Vec::from_iter(BTreeSet::from_iter(pairs))
        };
        wildcards.map(options).filter(|options| !options.is_empty())
    }

    /// The match of the oldest receive with this pattern, if that names its source.
    fn pair(&self, pattern: Pattern) -> Option<Pair> {
        self.pair_from(pattern, pattern.from?)
    }

    fn pair_from(&self, pattern: Pattern, from: Rank) -> Option<Pair> {
        let receive = self.posted.oldest(pattern)?;
        let message = self.arrived.oldest(Pattern { from: Some(from), ..pattern })?;
        let tags = [Some(self.messages[&message].1), None];
        let accepting = [Some(from), None].map(|from| tags.map(|tag| Pattern { from, tag }));
        let oldest = accepting.as_flattened().iter().filter_map(|&it| self.posted.oldest(it)).min();
        (oldest == Some(receive)).then_some(Pair { receive, message })
    }
}

#[cfg(test)]
mod tests;
