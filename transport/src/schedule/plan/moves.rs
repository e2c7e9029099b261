//! The calls that only move data.

use super::{Planner, SEGMENT_BYTES, SHORT_BYTES};
use crate::client::Node;
use crate::schedule::call::Call;
use crate::schedule::step::Span;

/// Among many members, parts up to this length travel together. Longer ones each go their own way.
const SHORT_PART_BYTES: usize = 512;

impl Planner<'_> {
    pub(super) fn broadcast(&mut self, call: &Call<'_>) {
        let (all, tree) = (call.output(), self.tree);
        self.is_short = all.len <= self.max_shared_bytes();
        if tree.size == 2 && tree.rank == call.root && !self.is_short {
            return self.stream(1 - tree.rank, all);
        }
        let most = if tree.is_flat { usize::MAX } else { SEGMENT_BYTES / 16 };
        let range = self.cut(all.len, (most, call.record));
        self.spread(all.part(range), call.root);
    }

    /// Fills `all` at the `goal` with the parts of all members, each of which lies from `start(rank)` on.
    fn concatenate(
        &mut self,
        spans: (Span, Span),
        goal: Option<u32>,
        start: impl Fn(u32) -> usize,
    ) {
        self.collect(spans, goal, |this, (own, share), nodes, all| {
            let union = Node::union(nodes.iter().chain([own]));
            let len_below = |node: &Node, end: u32| -> usize {
                node.0.iter().map(|it| start(it.end.min(end)) - start(it.start.min(end))).sum()
            };
            let end = this.tree.size;
            let all = all.unwrap_or_else(|| this.scratch(len_below(&union, end)));
            // The parts of a node lie back to back, though other members may lie between them.
            let places = |node: &Node, packed: Span| {
                let place = |it: &std::ops::Range<u32>| {
                    let of = |span: Span, node| {
                        span.part(len_below(node, it.start)..len_below(node, it.end))
                    };
                    (of(packed, node), of(all, &union))
                };
                Vec::from_iter(node.0.iter().map(place))
            };
            let mut copies = places(own, share);
            for node in nodes {
                let packed = match &node.0[..] {
                    [only] => all.part(len_below(&union, only.start)..len_below(&union, only.end)),
                    _ => this.scratch(len_below(node, end)),
                };
                this.hear(node.leader(), packed);
                copies.extend(places(node, packed));
            }
            copies.into_iter().for_each(|(from, to)| this.copy(from, to));
            all
        });
    }

    /// Whether equal parts of `len` bytes go along the tree.
    fn are_short(&self, call: &Call<'_>, len: usize) -> bool {
        let total = len.saturating_mul(self.tree.size as usize);
        let is_apt = self.tree.is_flat || len <= SHORT_PART_BYTES;
        call.varying.is_none() && is_apt && total - len <= SHORT_BYTES
    }

    pub(super) fn gather(&mut self, call: &Call<'_>) {
        let (rank, size) = (self.tree.rank, self.tree.size);
        let (parts, is_root) = (call.received(size), rank == call.root);
        let own = if is_root && call.input.is_none() { parts.of(rank) } else { call.input() };
        if self.are_short(call, own.len) {
            let all = if is_root { parts.whole } else { self.scratch(own.len * size as usize) };
            self.concatenate((own, all), Some(call.root), |rank| rank as usize * own.len);
            return;
        }
        if call.varying.is_some() && self.tree.is_flat {
            return self.gather_varying(call.root, own, parts);
        }
        if !is_root {
            return self.send(call.root, own);
        }
        self.others().for_each(|from| self.receive(from, parts.of(from)));
        self.keep(own, parts.of(rank));
    }

    pub(super) fn scatter(&mut self, call: &Call<'_>) {
        let (rank, size, root) = (self.tree.rank, self.tree.size, call.root);
        let parts = call.sent(size);
        let own = if rank == root && call.input.is_none() { parts.of(rank) } else { call.output() };
        if self.lists_parts(call) {
            return self.scatter_varying(root, parts, own);
        }
        match (self.are_short(call, own.len), rank == root) {
            (true, true) if self.tree.is_flat => self.post_parts(parts.whole),
            (true, true) => self.spread(parts.whole, root),
            (false, true) => self.others().for_each(|to| self.send(to, parts.of(to))),
            (true, false) if self.tree.is_flat => return self.read_part(root, own),
            (true, false) => {
                let all = self.scratch(own.len * size as usize);
                self.spread(all, root);
                return self.copy(all.nth(rank as usize, own.len), own);
            }
            (false, false) => return self.receive(root, own),
        }
        self.keep(parts.of(rank), own);
    }

    /// The parts that `member` posts for its peers: all but its own, if that is at either end.
    fn posted_parts(&self, member: u32) -> std::ops::Range<usize> {
        let size = self.tree.size as usize;
        usize::from(member == 0)..size - usize::from(member > 0 && member as usize == size - 1)
    }

    fn post_parts(&mut self, all: Span) {
        let (parts, len) = (self.posted_parts(self.tree.rank), all.len / self.tree.size as usize);
        self.tell(self.others(), false, all.part(parts.start * len..parts.end * len));
    }

    fn read_part(&mut self, from: u32, into: Span) {
        let parts = self.posted_parts(from);
        let offset = (self.tree.rank as usize - parts.start) * into.len;
        self.read(from, (offset, parts.len() * into.len), into.into());
    }

    pub(super) fn all_gather(&mut self, call: &Call<'_>) {
        let (tree, parts) = (self.tree, call.received(self.tree.size));
        let own = if call.input.is_some() { call.input() } else { parts.of(tree.rank) };
        let lens = (0..tree.size).map(|rank| parts.of(rank).len);
        let starts = Vec::from_iter([0].into_iter().chain(lens).scan(0usize, |sum, len| {
            *sum = sum.saturating_add(len);
            Some(*sum)
        }));
        let total = starts[tree.size as usize];
        self.is_short = total <= SHORT_BYTES
            || tree.is_flat && call.varying.is_none() && own.len <= self.max_shared_bytes();
        // Across machines, each part should cross only once.
        let is_shared = tree.spans_machines || total / tree.size as usize <= 8 * SHORT_PART_BYTES;
        if tree.is_flat || !is_shared || total > SEGMENT_BYTES {
            self.tell(self.others(), false, own);
            self.keep(own, parts.of(tree.rank));
            return self.others().rev().for_each(|from| self.hear(from, parts.of(from)));
        }
        let all = if call.varying.is_some() { self.scratch(total) } else { parts.whole };
        self.concatenate((own, all), None, |rank| starts[rank as usize]);
        for (rank, ends) in (0..).zip(starts.windows(2)) {
            self.copy(all.part(ends[0]..ends[1]), parts.of(rank));
        }
    }

    pub(super) fn all_to_all(&mut self, call: &Call<'_>) {
        let (rank, size) = (self.tree.rank, self.tree.size);
        let (sent, received) = (call.sent(size), call.received(size));
        if self.lists_parts(call) {
            return self.all_to_all_varying(call);
        }
        if !self.are_short(call, sent.of(rank).len) {
            return self.all_to_all_directly(call, |_| true);
        }
        if !self.tree.is_flat {
            return self.all_to_all_by_bits(sent.whole, received.whole);
        }
        self.post_parts(sent.whole);
        self.copy(sent.of(rank), received.of(rank));
        self.others().rev().for_each(|from| self.read_part(from, received.of(from)));
    }

    /// Exchanges the parts that `are_due` in transfers.
    pub(super) fn all_to_all_directly(&mut self, call: &Call<'_>, are_due: impl Fn(Span) -> bool) {
        let (rank, size) = (self.tree.rank, self.tree.size);
        let (sent, received) = (call.sent(size), call.received(size));
        let readers = self.others().filter(|&to| are_due(sent.of(to)));
        if call.input.is_none() {
            return readers.for_each(|other| self.swap(other, sent.of(other)));
        }
        readers.for_each(|to| self.send(to, sent.of(to)));
        self.keep(sent.of(rank), received.of(rank));
        let writers = self.others().rev().filter(|&from| are_due(received.of(from)));
        writers.for_each(|from| self.receive(from, received.of(from)));
    }

    /// Bruck's algorithm. A part that is *d* members from its goal moves 2^*k* of them in round *k*, if
    /// *d* has that bit.
    fn all_to_all_by_bits(&mut self, sent: Span, received: Span) {
        let (rank, size) = (self.tree.rank as usize, self.tree.size as usize);
        let len = sent.len / size;
        let [by_distance, going, coming] = [(); 3].map(|()| self.scratch(sent.len));
        let ahead = sent.len - rank * len;
        self.copy(sent.part(rank * len..sent.len), by_distance.part(0..ahead));
        self.copy(sent.part(0..rank * len), by_distance.part(ahead..sent.len));
        for bit in (0..size.next_power_of_two().ilog2()).map(|round| 1usize << round) {
            let runs = (bit..size).step_by(2 * bit).map(|at| at * len..size.min(at + bit) * len);
            let packed = runs
                .clone()
                .scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end));
            let (runs, total) = (runs.clone().zip(packed), runs.map(|run| run.len()).sum());
            runs.clone().for_each(|(run, at)| self.copy(by_distance.part(run), going.part(at)));
            self.then();
            self.send(((rank + bit) % size) as u32, going.part(0..total));
            self.receive(((rank + size - bit) % size) as u32, coming.part(0..total));
            runs.for_each(|(run, at)| self.copy(coming.part(at), by_distance.part(run)));
        }
        for distance in 0..size {
            self.copy(
                by_distance.nth(distance, len),
                received.nth((rank + size - distance) % size, len),
            );
        }
    }
}
