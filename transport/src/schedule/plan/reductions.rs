//! The calls that combine data. Each keeps the bracketing of a binary tree over the ranks.

use std::ops::Range;

use super::{Planner, SEGMENT_BYTES, SHORT_BYTES};
use crate::client::Node;
use crate::schedule::call::{Call, Kind};
use crate::schedule::seating::{Round, Seating};
use crate::schedule::step::{Side, Span, Target};

/// Where the partial result of a block of ranks is.
#[derive(Clone, Copy)]
enum Partial {
    Here(Span),
    /// In a neighbour's post, from this offset on in so many bytes.
    Posted(u32, (usize, usize)),
}

impl Planner<'_> {
    pub(super) fn reduce(&mut self, call: &Call<'_>) {
        let (tree, input) = (self.tree, call.input());
        let root = (call.kind == Kind::Reduce).then_some(call.root);
        let has_all = call.kind != Kind::ReduceScatter && root.is_none_or(|root| root == tree.rank);
        let posts = (tree.size as usize - 1).clamp(1, 7).max(tree.most_blocks);
        self.is_short = input.len <= SHORT_BYTES / posts;
        if tree.size == 1 {
            let result = if has_all { input } else { call.sent(1).of(0) };
            return self.copy(result, call.output().part(0..result.len));
        }
        match call.kind {
            Kind::Reduce if tree.size == 2 => self.reduce_pair(call, root),
            Kind::AllReduce if tree.size == 2 && self.is_short => self.reduce_pair(call, root),
            Kind::ReduceScatter if self.are_on_one_node() => self.reduce_scatter(call),
            _ if self.is_short => {
                let all = self.scratch(input.len);
                self.collect((input, all), root, |this, own, nodes, all| {
                    this.join(own, nodes, (input.len, all))
                });
                let result = if call.kind == Kind::ReduceScatter {
                    call.sent(tree.size).of(tree.rank)
                } else {
                    input.only_if(has_all)
                };
                self.copy(all.part(result.range()), call.output().part(0..result.len));
            }
            Kind::ReduceScatter => self.reduce_scatter(call),
            _ if tree.is_flat && tree.size > 2 => self.reduce_by_slices(call, root),
            _ => self.reduce_by_halves(call, root),
        }
    }

    fn reduce_pair(&mut self, call: &Call<'_>, root: Option<u32>) {
        let (rank, input) = (self.tree.rank, call.input());
        let (other, output) = (1 - rank, call.output());
        let side = if rank == 0 { Side::Left } else { Side::Right };
        match root {
            Some(root) if root == rank => {}
            _ if self.is_short => self.tell([other], false, input),
            _ => self.stream(other, input),
        }
        if root.is_none_or(|root| root == rank) {
            self.hear(other, Target::combining(output, input, side));
        }
    }

    /// Joins the partial results of some nodes, of `len` bytes each. See [`collect`](Self::collect).
    fn join(
        &mut self,
        own: (&Node, Span),
        nodes: &[Node],
        (len, all): (usize, Option<Span>),
    ) -> Span {
        let size = self.tree.size;
        let here = |node: &Node, span: Span| {
            let partials = (0..).map(move |index| Partial::Here(span.nth(index, len)));
            Vec::from_iter(node.blocks(size).zip(partials))
        };
        let mut partials = here(own.0, own.1);
        for node in nodes {
            match node.blocks(size).count() {
                1 => partials.push((node.0[0].clone(), Partial::Posted(node.leader(), (0, len)))),
                count => {
                    let span = self.scratch(count * len);
                    self.hear(node.leader(), span);
                    partials.extend(here(node, span));
                }
            }
        }
        partials.sort_unstable_by_key(|(block, _)| block.start);
        self.combine(partials, (len, all))
    }

    /// Combines partial results, which are in order of rank, as far as the bracketing allows. Gives
    /// where those that are left lie, back to back. If that is just one, it may be told where: at `all`.
    fn combine(
        &mut self,
        partials: Vec<(Range<u32>, Partial)>,
        (len, all): (usize, Option<Span>),
    ) -> Span {
        let (size, mut blocks) = (self.tree.size, Vec::<Range<u32>>::new());
        let depth = if all.is_some() { size.ilog2() as usize + 1 } else { partials.len() };
        let stack = self.scratch(depth * len);
        let slot = |index| all.filter(|_| index == 0).unwrap_or_else(|| stack.nth(index, len));
        let are_siblings = |left: &Range<u32>, right: &Range<u32>| {
            let is_whole =
                right.len() == left.len() || right.end == size && right.len() < left.len();
            left.end == right.start
                && is_whole
                && (left.start as usize).is_multiple_of(2 * left.len())
        };
        for (mut block, partial) in partials {
            let left = blocks.pop_if(|left| are_siblings(left, &block));
            let top = slot(blocks.len());
            let target = if left.is_some() { Target::behind(top) } else { top.into() };
            match partial {
                Partial::Here(span) => self.copy(span, target),
                Partial::Posted(from, place) => self.read(from, place, target),
            }
            block.start = left.map_or(block.start, |left| left.start);
            while let Some(left) = blocks.pop_if(|left| are_siblings(left, &block)) {
                self.copy(slot(blocks.len() + 1), Target::behind(slot(blocks.len())));
                block.start = left.start;
            }
            blocks.push(block);
        }
        all.unwrap_or_else(|| stack.part(0..blocks.len() * len))
    }

    /// Gives each member its `slice` of this one's `input`, and reduces this one's slice of all inputs.
    fn reduce_slice(
        &mut self,
        input: Span,
        slice: impl Fn(u32) -> Span,
        into: Option<Span>,
    ) -> Span {
        let (rank, size) = (self.tree.rank, self.tree.size);
        self.is_short = self.are_on_one_node() && input.len <= self.max_shared_bytes();
        if self.is_short {
            return self.reduce_posted_slice(slice, into);
        }
        self.others().for_each(|to| self.send(to, slice(to)));
        if let (2, Some(into)) = (size, into) {
            let side = if rank == 0 { Side::Left } else { Side::Right };
            self.receive(1 - rank, Target::combining(into, slice(rank), side));
            return into;
        }
        let (own, theirs) = (slice(rank), self.scratch(slice(rank).len * size as usize));
        self.others().rev().for_each(|from| self.receive(from, theirs.nth(from as usize, own.len)));
        // Combining starts in the first slice, and so overwrites none that it has yet to read.
        let of = |member| if member == rank { own } else { theirs.nth(member as usize, own.len) };
        let partials = (0..size).map(|member| (member..member + 1, Partial::Here(of(member))));
        let into = into.unwrap_or(theirs.nth(0, own.len));
        self.combine(partials.collect(), (own.len, Some(into)))
    }

    /// The same with one post, which reaches from the first of the others' slices to the last.
    fn reduce_posted_slice(&mut self, slice: impl Fn(u32) -> Span, into: Option<Span>) -> Span {
        let (rank, size, own) = (self.tree.rank, self.tree.size, slice(self.tree.rank));
        let posted_by = |member| {
            let others = (0..size).filter(|&other| other != member).map(&slice);
            others.reduce(Span::hull).expect("it has peers")
        };
        self.tell(self.others(), false, posted_by(rank));
        let into = into.unwrap_or_else(|| self.scratch(own.len));
        let of = |member| match (member == rank, posted_by(member)) {
            (true, _) => Partial::Here(own),
            (false, post) => Partial::Posted(member, (own.start - post.start, post.len)),
        };
        let partials = (0..size).map(|member| (member..member + 1, of(member)));
        self.combine(partials.collect(), (own.len, Some(into)))
    }

    /// A part may begin or end within a record, so its member reduces the whole records that it touches.
    fn reduce_scatter(&mut self, call: &Call<'_>) {
        let (rank, size, parts) = (self.tree.rank, self.tree.size, call.sent(self.tree.size));
        let records = |member| parts.of(member).widened(call.record);
        let longest = (0..size).map(|member| records(member).len).max().unwrap_or(0);
        let range = self.cut(longest, (SEGMENT_BYTES / 4 / size as usize, call.record));
        let within = |span: Span| range.start.min(span.len)..range.end.min(span.len);
        let slice = |member| records(member).part(within(records(member)));
        let (part, own) = (parts.of(rank), slice(rank));
        let result = call.output().part(part.overlap(own));
        let into = call.input.filter(|_| result.len == own.len).map(|_| result);
        let reduced = self.reduce_slice(call.input(), slice, into);
        self.copy(reduced.part(own.overlap(part)), result);
    }

    /// Each of a few members reduces one slice, and gives that to the root, or to all.
    fn reduce_by_slices(&mut self, call: &Call<'_>, root: Option<u32>) {
        let (rank, size) = (self.tree.rank, self.tree.size as usize);
        let range = self.cut(call.input().len, (SEGMENT_BYTES / 4, call.record));
        let start = |member: u32| {
            range.start + range.len() / call.record * member as usize / size * call.record
        };
        let slice = |of: Span, member: u32| of.part(start(member)..start(member + 1));
        let wants = |member: &u32| root.is_none_or(|root| root == *member);
        let result = wants(&rank).then(|| slice(call.output(), rank));
        let (input, into) = (call.input(), call.input.and(result));
        let reduced = self.reduce_slice(input, |member| slice(input, member), into);
        self.then();
        self.is_second_round = true;
        self.tell(self.others().filter(wants), true, reduced);
        if let Some(result) = result {
            self.others().rev().for_each(|from| self.hear(from, slice(call.output(), from)));
            self.copy(reduced, result);
        }
    }

    /// Recursive halving, and then doubling. Neighbours, which mostly share a machine, swap the most.
    fn reduce_by_halves(&mut self, call: &Call<'_>, root: Option<u32>) {
        let seating = Seating::new(self.tree.rank, self.tree.size);
        let range =
            self.cut(call.input().len, ((64 << 10) << seating.rounds.clamp(2, 6), call.record));
        // The caller's buffer changes only once the members are known to agree.
        if self.segment == 0 && seating.size > 2 {
            self.is_short = true;
            self.barrier();
        }
        let work = match root.is_none_or(|root| root == seating.rank) {
            true => call.output().part(range.clone()),
            false => self.scratch(range.len()),
        };
        let mut own = call.input().part(range);
        match seating.mate() {
            Some(mate) if seating.is_odd() => self.stream(mate, own),
            Some(mate) => {
                self.receive(mate, Target::combining(work, own, Side::Left));
                own = work;
            }
            None => {}
        }
        self.halve(
            (seating, 0),
            (own, work, call.record),
            root.map(|root| seating.nearest_seat(root)),
        );
        // A mate that stands in at a seat has got the result there.
        let is_owed = seating.seat_of(seating.rank | 1).is_none()
            && root.is_none_or(|root| root == seating.rank | 1);
        self.then();
        match seating.mate().filter(|_| is_owed) {
            Some(mate) if seating.is_odd() => self.receive(mate, work),
            Some(mate) => self.stream(mate, work),
            None => {}
        }
    }

    /// Reduces half of `own` at each partner, and so on in the later rounds. Then the results come
    /// back together in `work`, at every seat or at one.
    fn halve(
        &mut self,
        (seating, number): (Seating, u32),
        spans: (Span, Span, usize),
        goal: Option<u32>,
    ) {
        let (Some(round), (own, work, record)) = (seating.round(number), spans) else { return };
        let sides = |span: Span| {
            let middle = work.len / record / 2 * record;
            let (lower, upper) = (span.part(0..middle), span.part(middle..span.len));
            if round.is_upper() { (upper, lower) } else { (lower, upper) }
        };
        let ((ours, theirs), (keep, give)) = (sides(own), sides(work));
        let Round { partner, seat, bit, .. } = round;
        self.then();
        if round.has_ours {
            self.stream(partner, theirs);
        }
        let side = if round.is_upper() { Side::Right } else { Side::Left };
        match (round.has_theirs, round.has_ours) {
            (true, true) => self.receive(partner, Target::combining(keep, ours, side)),
            (true, false) => self.receive(partner, keep),
            (false, has_ours) => self.copy(ours.only_if(has_ours), keep),
        }
        self.halve((seating, number + 1), (keep, keep, record), goal);
        let collects = |seat: u32| goal.is_none_or(|goal| (seat ^ goal) < bit);
        self.then();
        if collects(seat ^ bit) {
            self.stream(partner, keep);
        }
        if collects(seat) {
            self.receive(partner, give);
        }
    }
}
