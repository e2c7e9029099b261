//! The calls of a few members in which only the two ends of a part know its length.
//!
//! Those two may disagree even on whether the part is short. So a post always names the length, and has
//! the data too if that is short. Otherwise a transfer follows. A post for one reader names it as its own
//! length, and one for several starts with a [table](PartEntry).

use super::{Planner, SHORT_BYTES};
use crate::layout::PartEntry;
use crate::schedule::call::{Call, Parts};
use crate::schedule::step::{Manner, Span, Step};

impl Planner<'_> {
    /// Whether the parts of a scatter or an all-to-all go this way.
    pub(super) fn lists_parts(&self, call: &Call<'_>) -> bool {
        call.varying.is_some() && (self.tree.size == 2 || self.are_on_one_node())
    }

    /// The longest part that goes in a post for all peers.
    fn max_listed_bytes(&self) -> usize {
        SHORT_BYTES / (self.tree.size as usize - 1).max(1)
    }

    fn post_part(&mut self, to: u32, part: Span) {
        self.post([to], false, (part.only_if(part.len <= SHORT_BYTES), part.posted_len()));
    }

    /// Posts the part of every peer.
    fn post_listed(&mut self, parts: Parts<'_>) {
        let (rank, size, most) = (self.tree.rank, self.tree.size, self.max_listed_bytes());
        if size <= 2 {
            return self.others().for_each(|to| self.post_part(to, parts.of(to)));
        }
        let of = |member| parts.of(member).only_if(member != rank);
        let data = |member| of(member).only_if(of(member).len <= most);
        let mut end = PartEntry::table_len(size);
        let post = self.scratch(end + (0..size).map(|member| data(member).len).sum::<usize>());
        self.push(Step::List(post.part(0..end)));
        for member in 0..size {
            let entry = PartEntry { offset: end as u32, len: of(member).posted_len() as u32 };
            self.schedule.table.push(entry);
            self.copy(data(member), post.part(end..end + data(member).len));
            end += data(member).len;
        }
        self.post(self.others(), false, (post, end));
    }

    /// The other end of [`post_listed`](Self::post_listed).
    fn read_listed(&mut self, from: u32, part: Span) {
        let (len, target) = (part.posted_len(), part.only_if(part.len <= self.max_listed_bytes()));
        if self.tree.size == 2 {
            return self.read(from, (0, len), target.into());
        }
        self.schedule.listens = true;
        self.push(Step::Pick { from, place: self.tree.rank as usize, len, target });
    }

    pub(super) fn gather_varying(&mut self, root: u32, own: Span, parts: Parts<'_>) {
        let is_long = |part: Span| part.len > SHORT_BYTES;
        if self.tree.rank != root {
            self.post_part(root, own);
            if is_long(own) {
                self.send(root, own);
            }
            return;
        }
        // A peer that is late must hold up no long part of another's, so each transfer reads its own post.
        let (long, short): (Vec<_>, Vec<_>) = self.others().partition(|&it| is_long(parts.of(it)));
        long.into_iter().for_each(|it| self.receive_as(Manner::Announced, it, parts.of(it).into()));
        self.keep(own, parts.of(root));
        short.into_iter().for_each(|from| self.hear(from, parts.of(from)));
    }

    pub(super) fn scatter_varying(&mut self, root: u32, parts: Parts<'_>, own: Span) {
        let most = self.max_listed_bytes();
        if self.tree.rank != root {
            self.read_listed(root, own);
            if own.len > most {
                self.receive(root, own);
            }
            return;
        }
        self.post_listed(parts);
        self.others()
            .filter(|&to| parts.of(to).len > most)
            .for_each(|to| self.send(to, parts.of(to)));
        self.keep(parts.of(root), own);
    }

    pub(super) fn all_to_all_varying(&mut self, call: &Call<'_>) {
        let (size, most) = (self.tree.size, self.max_listed_bytes());
        self.post_listed(call.sent(size));
        self.others().rev().for_each(|from| self.read_listed(from, call.received(size).of(from)));
        self.all_to_all_directly(call, |part| part.len > most);
    }
}
