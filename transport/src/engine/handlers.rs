//! The messages that go to handlers, which get each sender's in order.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashSet;

use super::envelope::{Context, Envelope};
use super::matching::Order;
use super::request::MessageId;
use crate::{Rank, Tag};

#[derive(Default)]
pub(super) struct Handled {
    pub(super) tags: FxHashSet<Tag>,
    /// By sender and order, while they or earlier ones are not whole.
    pub(super) coming: BTreeMap<(Rank, Order), MessageId>,
    pub(super) due: VecDeque<MessageId>,
}

impl Handled {
    pub(super) fn is_any(&self) -> bool {
        !self.tags.is_empty()
    }

    #[inline(always)]
    pub(super) fn covers(&self, envelope: Envelope) -> bool {
        self.is_any() && self.has_tag(envelope.context, envelope.tag)
    }

    #[inline(never)]
    fn has_tag(&self, context: Context, tag: Tag) -> bool {
        context == Context::WORLD && self.tags.contains(&tag)
    }

    /// Gives back the messages of every tag, to be placed anew.
    pub(super) fn remove_tag(&mut self, tag: Tag) -> Vec<MessageId> {
        self.tags.remove(&tag);
        self.due.drain(..).chain(std::mem::take(&mut self.coming).into_values()).collect()
    }

    /// Makes the messages from `peer` due, as far as they are whole.
    pub(super) fn promote(&mut self, peer: Rank, is_whole: impl Fn(MessageId) -> bool) {
        while let Some((&key, &id)) = self.coming.range((peer, 0)..=(peer, Order::MAX)).next()
            && is_whole(id)
        {
            self.coming.remove(&key);
            self.due.push_back(id);
        }
    }
}
