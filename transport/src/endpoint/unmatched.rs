//! Messages that arrived before a receive asked for them.
//!
//! Exactly four patterns match a message: its source or any, with its tag or any. The message is on
//! a list for each, so every receive takes the front of one list, however many others are waiting.

use rustc_hash::FxHashMap;

use super::{Context, Message, Pattern};

/// After a flood, room for more messages than this is given back.
const KEPT_NODES: usize = 4096;

type Index = u32;
const NONE: Index = Index::MAX;

#[derive(Clone, Copy)]
struct Neighbours {
    older: Index,
    newer: Index,
}

struct Ends {
    oldest: Index,
    newest: Index,
}

struct Node {
    /// `None` while the node is free.
    message: Option<Message>,
    /// On the list of each of the message's [`patterns`].
    lists: [Neighbours; 4],
}

/// Messages in their order of arrival. Every operation takes constant time.
#[derive(Default)]
pub struct Unmatched {
    nodes: Vec<Node>,
    free: Vec<Index>,
    /// The lists that are not empty.
    lists: FxHashMap<Pattern, Ends>,
}

fn patterns(context: Context, message: &Message) -> [Pattern; 4] {
    let (source, tag) = (Some(message.source()), Some(message.tag()));
    let all = [(source, tag), (source, None), (None, tag), (None, None)];
    all.map(|(source, tag)| Pattern { context, source, tag })
}

impl Unmatched {
    /// Adds the newest message.
    pub fn push(&mut self, context: Context, message: Message) {
        let index = self.free.pop().unwrap_or(self.nodes.len() as Index);
        let mut lists = [Neighbours { older: NONE, newer: NONE }; 4];
        for (list, pattern) in patterns(context, &message).into_iter().enumerate() {
            let ends = self.lists.entry(pattern).or_insert(Ends { oldest: index, newest: NONE });
            lists[list].older = std::mem::replace(&mut ends.newest, index);
            if let Some(older) = self.nodes.get_mut(lists[list].older as usize) {
                older.lists[list].newer = index;
            }
        }
        let node = Node { message: Some(message), lists };
        match self.nodes.get_mut(index as usize) {
            Some(free) => *free = node,
            None => self.nodes.push(node),
        }
    }

    /// Whether there is no message.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    /// The oldest message that matches.
    #[inline]
    pub fn peek(&self, pattern: Pattern) -> Option<&Message> {
        if self.is_empty() {
            return None;
        }
        self.nodes[self.lists.get(&pattern)?.oldest as usize].message.as_ref()
    }

    /// Removes the oldest message that matches.
    pub fn take(&mut self, pattern: Pattern) -> Option<Message> {
        let index = self.lists.get(&pattern)?.oldest;
        let node = &mut self.nodes[index as usize];
        let (message, lists) = (node.message.take()?, node.lists);
        for (list, pattern) in patterns(pattern.context, &message).into_iter().enumerate() {
            self.unlink(pattern, list, lists[list]);
        }
        self.free.push(index);
        if self.lists.is_empty() && self.nodes.len() > KEPT_NODES {
            *self = Self::default();
        }
        Some(message)
    }

    fn unlink(&mut self, pattern: Pattern, list: usize, Neighbours { older, newer }: Neighbours) {
        if (older, newer) == (NONE, NONE) {
            self.lists.remove(&pattern);
            return;
        }
        let ends = self.lists.get_mut(&pattern).expect("a list with a message on it has ends");
        match self.nodes.get_mut(older as usize) {
            Some(node) => node.lists[list].newer = newer,
            None => ends.oldest = newer,
        }
        match self.nodes.get_mut(newer as usize) {
            Some(node) => node.lists[list].older = older,
            None => ends.newest = older,
        }
    }
}
