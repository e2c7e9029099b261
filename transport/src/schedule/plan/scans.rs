//! The calls that give each member the combination of the ranks up to its own.
//!
//! The ranks below a member fall into blocks, one for each bit of its rank. It puts the total of each
//! ahead of what it has, from the nearest block on, whatever the algorithm.

use super::{Planner, SEGMENT_BYTES};
use crate::schedule::call::{Call, Kind};
use crate::schedule::step::{Side, Span, Target};

/// A member's result, while it grows.
struct Prefix {
    /// Where it lies, if it has any values yet.
    at: Option<Span>,
    /// Where it is built, and where it belongs. Those differ if the call is in place.
    work: Span,
    result: Span,
}

impl Prefix {
    /// Where the total of the next block goes. Once that `is_last`, the input is needed no more.
    fn extend(&mut self, is_last: bool) -> Target {
        let span = if is_last { self.result } else { self.work };
        Target { span, own: self.at.replace(span).map(|own| (own, Side::Right)) }
    }
}

impl Planner<'_> {
    pub(super) fn scan(&mut self, call: &Call<'_>) {
        let rank = self.tree.rank;
        let range = self.cut(call.input().len, (SEGMENT_BYTES / 16, call.record));
        let (own, is_inclusive) = (call.input().part(range.clone()), call.kind == Kind::Scan);
        let result = if is_inclusive || rank > 0 { call.output().part(range) } else { Span::NONE };
        let work = if call.input.is_some() { result } else { self.scratch(own.len) };
        let mut prefix = Prefix { at: is_inclusive.then_some(own), work, result };
        if self.tree.is_flat {
            self.is_short = call.input().len <= self.max_shared_bytes();
            self.scan_by_blocks(own, &mut prefix);
        } else {
            self.scan_by_doubling(own, &mut prefix);
        }
        // The final copy must wait for the last receive. Rank 0 receives no prefix, so its copy may overlap its send.
        if rank > 0 {
            self.then();
        }
        prefix.at.into_iter().for_each(|at| self.keep(at, result));
    }

    /// Each of a few members gives the total of the largest block that ends with it to all who need that.
    /// The block is made of this member and the nearest blocks below it, one for each trailing 1 of its rank.
    fn scan_by_blocks(&mut self, own: Span, prefix: &mut Prefix) {
        let (rank, size, inner) = (self.tree.rank, self.tree.size, self.tree.rank.trailing_ones());
        let (readers, is_inclusive) =
            (rank + 1..size.min(rank + 1 + (1 << inner)), prefix.at.is_some());
        let last_ranks =
            (0..u32::BITS).filter(|power| rank >> power & 1 == 1).map(|it| (rank >> it << it) - 1);
        let (mut last_ranks, mut total) = (last_ranks.peekable(), own);
        while let Some(from) = last_ranks.next_if(|from| from.trailing_ones() < inner) {
            self.then();
            if is_inclusive || readers.is_empty() {
                self.hear(from, prefix.extend(last_ranks.peek().is_none()));
                total = prefix.at.expect("it was just extended");
            } else {
                let [theirs, sum] = [(); 2].map(|()| self.scratch(own.len));
                self.hear(from, theirs);
                self.merge(theirs, Target::combining(sum, total, Side::Right));
                self.merge(theirs, prefix.extend(false));
                total = sum;
            }
        }
        self.then();
        self.tell(readers, false, total);
        while let Some(from) = last_ranks.next() {
            self.then();
            self.hear(from, prefix.extend(last_ranks.peek().is_none()));
        }
    }

    /// Recursive doubling. Each member also keeps the total of its own block.
    fn scan_by_doubling(&mut self, own: Span, prefix: &mut Prefix) {
        let (rank, size) = (self.tree.rank, self.tree.size);
        let (mut total, [sum, theirs]) = (own, [(); 2].map(|()| self.scratch(own.len)));
        let bits = (0..size.next_power_of_two().ilog2()).map(|round| 1u32 << round);
        for (bit, partner) in bits.map(|bit| (bit, rank ^ bit)).filter(|it| it.1 < size) {
            // Nobody needs the total of a block that has the last rank.
            let is_inner = (rank | (2 * bit - 1)) < size - 1;
            self.then();
            if rank < partner || is_inner {
                self.stream(partner, total);
            }
            if is_inner {
                self.receive(partner, theirs);
                let side = if rank < partner { Side::Left } else { Side::Right };
                self.merge(theirs, Target::combining(sum, total, side));
                total = sum;
            }
            match (partner < rank, is_inner) {
                (true, true) => self.merge(theirs, prefix.extend(false)),
                (true, false) => self.receive(partner, prefix.extend(partner < bit)),
                (false, _) => {}
            }
        }
    }

    /// A copy to a target whose operand may lie elsewhere.
    fn merge(&mut self, from: Span, Target { span, own }: Target) {
        own.into_iter().for_each(|(own, _)| self.copy(own, span));
        self.copy(from, Target { span, own: own.map(|(_, side)| (span, side)) });
    }
}
