//! The algorithms.
//!
//! Short data goes in posts along the members' [tree](Tree). Long data goes in transfers, straight to
//! where it is needed if it can, and a *segment* at a time if it needs scratch memory. A member waits
//! only for the data that it needs.

mod moves;
mod reductions;
mod scans;
mod varying;

use std::ops::Range;

use super::call::{Call, Kind};
use super::step::{Area, Manner, Schedule, Span, Step, Target, Transfer, whole_records};
use crate::client::{Node, Tree};
use crate::layout::RingLayout;

/// A call is short if a member reads no more than this in the posts of its peers.
const SHORT_BYTES: usize = RingLayout::MAX_POST_BYTES / 2;
/// The most scratch memory that a segment uses for one purpose.
const SEGMENT_BYTES: usize = 4 << 20;

struct Planner<'a> {
    tree: &'a Tree,
    schedule: &'a mut Schedule,
    segment: usize,
    /// Neighbours in the tree use posts, and not transfers.
    is_short: bool,
    /// Peers are at their second posts.
    is_second_round: bool,
    /// The last step is a batch to which transfers are still added.
    is_batch_open: bool,
}

/// Writes the schedule of one segment.
pub(super) fn plan(
    (call, kind): (&Call<'_>, Kind),
    tree: &Tree,
    segment: usize,
    into: &mut Schedule,
) {
    into.steps.clear();
    into.readers.clear();
    into.table.clear();
    into.transfers.clear();
    (into.scratch_bytes, into.has_more) = (0, false);
    into.listens &= segment > 0;
    let (is_short, is_second_round, is_batch_open) = (true, false, false);
    let mut planner =
        Planner { tree, schedule: into, segment, is_short, is_second_round, is_batch_open };
    match kind {
        Kind::Refused | Kind::Barrier | Kind::LastingBarrier | Kind::Agreement => planner.barrier(),
        Kind::Broadcast => planner.broadcast(call),
        Kind::AllReduce | Kind::Reduce | Kind::ReduceScatter => planner.reduce(call),
        Kind::Scan | Kind::ExclusiveScan => planner.scan(call),
        Kind::Gather => planner.gather(call),
        Kind::Scatter => planner.scatter(call),
        Kind::AllGather => planner.all_gather(call),
        Kind::AllToAll => planner.all_to_all(call),
    }
}

impl Planner<'_> {
    /// All members but this one, starting with the next.
    fn others(&self) -> impl DoubleEndedIterator<Item = u32> + use<> {
        (self.tree.rank + 1..self.tree.size).chain(0..self.tree.rank)
    }

    /// Whether all members are peers that share memory, so that one post serves them all.
    fn are_on_one_node(&self) -> bool {
        self.tree.is_flat && !self.tree.spans_machines
    }

    /// The longest data that goes in one post for all. That saves a copy for each further reader, while
    /// a pair gains more from fragments.
    fn max_shared_bytes(&self) -> usize {
        if self.tree.size > 2 { RingLayout::MAX_POST_BYTES } else { SHORT_BYTES }
    }

    fn scratch(&mut self, len: usize) -> Span {
        let start = self.schedule.scratch_bytes.next_multiple_of(64);
        self.schedule.scratch_bytes = start + len;
        Span { area: Area::Scratch, start, len }
    }

    /// This segment's share of `len` bytes, which is at `most` so many unless a record is longer.
    fn cut(&mut self, len: usize, (most, record): (usize, usize)) -> Range<usize> {
        let most = whole_records(most, record);
        let end = len.min((self.segment + 1).saturating_mul(most));
        self.schedule.has_more = end < len;
        self.segment * most..end
    }

    fn push(&mut self, step: Step) {
        self.is_batch_open = false;
        self.schedule.steps.push(step);
    }

    fn copy(&mut self, from: Span, to: impl Into<Target>) {
        let to: Target = to.into();
        let is_plain = |from: Span, to: &Target| to.own.is_none() && from.area != to.span.area;
        match self.schedule.steps.last_mut() {
            _ if from == to.span || from.len == 0 => {}
            // Parts mostly lie back to back, and then take one step.
            Some(Step::Copy { from: last, to: last_to })
                if is_plain(*last, last_to)
                    && is_plain(from, &to)
                    && from.follows(*last)
                    && to.span.follows(last_to.span) =>
            {
                (*last, last_to.span) = (last.hull(from), last_to.span.hull(to.span));
            }
            _ => self.push(Step::Copy { from, to }),
        }
    }

    /// Later transfers begin only once the earlier ones have ended.
    fn then(&mut self) {
        self.is_batch_open = false;
    }

    fn transfer(&mut self, transfer: Transfer) {
        let Schedule { steps, transfers, .. } = self.schedule;
        if !std::mem::replace(&mut self.is_batch_open, true) {
            steps.push(Step::Batch(transfers.len()..transfers.len()));
        }
        transfers.push(transfer);
        if let Some(Step::Batch(batch)) = steps.last_mut() {
            batch.end += 1;
        }
    }

    fn send(&mut self, to: u32, span: Span) {
        self.transfer(Transfer::Send { to, span, may_offer: true });
    }

    /// The same, in pieces: the two members then copy at once, and the sender does not wait.
    fn stream(&mut self, to: u32, span: Span) {
        self.transfer(Transfer::Send { to, span, may_offer: false });
    }

    /// Copies this member's own part, once what it sends is under way.
    fn keep(&mut self, from: Span, to: Span) {
        match self.is_batch_open {
            true if from != to => self.transfer(Transfer::Keep { from, to }),
            _ => self.copy(from, to),
        }
    }

    fn receive(&mut self, from: u32, target: impl Into<Target>) {
        self.receive_as(Manner::Plain, from, target.into());
    }

    fn receive_as(&mut self, manner: Manner, from: u32, target: Target) {
        self.schedule.listens = true;
        self.transfer(Transfer::Receive { from, target, manner });
    }

    /// Exchanges `span` for a partner's bytes, with no copy.
    fn swap(&mut self, with: u32, span: Span) {
        self.stream(with, span);
        self.receive_as(Manner::Replacing, with, span.into());
    }

    /// Gives `span` to some neighbours in the tree: first to a parent or to peers, and second to children.
    fn tell(&mut self, readers: impl IntoIterator<Item = u32>, is_second: bool, span: Span) {
        if !self.is_short {
            return readers.into_iter().for_each(|to| self.send(to, span));
        }
        self.post(readers, is_second, (span, span.len));
    }

    fn post(
        &mut self,
        readers: impl IntoIterator<Item = u32>,
        is_second: bool,
        (span, len): (Span, usize),
    ) {
        let start = self.schedule.readers.len();
        self.schedule.readers.extend(readers);
        let readers = start..self.schedule.readers.len();
        if !readers.is_empty() {
            self.push(Step::Post { span, len, readers, is_second });
        }
    }

    /// The other end of [`tell`](Self::tell).
    fn hear(&mut self, from: u32, target: impl Into<Target>) {
        let target: Target = target.into();
        match self.is_short {
            true => self.read(from, (0, target.span.len), target),
            false => self.receive(from, target),
        }
    }

    /// Reads from `offset` on in a post of `len` bytes.
    fn read(&mut self, from: u32, (offset, len): (usize, usize), target: Target) {
        self.schedule.listens = true;
        let is_second = self.is_second_round || self.tree.parent == Some(from);
        self.push(Step::Read { from, is_second, offset, len, target });
    }

    /// Gathers something of every member up the tree, and brings the whole to `all` at the `goal`, or
    /// with `None` at every member.
    ///
    /// `join` hears some nodes, joins their shares with the share that this member has, and gives where
    /// the result lies. That is `all` if it is given that.
    fn collect(
        &mut self,
        (own, all): (Span, Span),
        goal: Option<u32>,
        join: impl Fn(&mut Self, (&Node, Span), &[Node], Option<Span>) -> Span,
    ) {
        let tree = self.tree;
        let is_on_way = |node: &&Node| goal.is_none_or(|goal| node.contains(goal));
        let share = match tree.children.is_empty() {
            true => own,
            false => join(self, (&Node::of(tree.rank), own), &tree.children, None),
        };
        self.then();
        let peers = tree.peers.iter().filter(is_on_way).map(Node::leader);
        self.tell(tree.parent.into_iter().chain(peers), false, share);
        if is_on_way(&&tree.own) {
            match tree.parent {
                Some(parent) => {
                    self.then();
                    self.hear(parent, all);
                }
                None => _ = join(self, (&tree.own, share), &tree.peers, Some(all)),
            }
            self.then();
            self.tell(tree.children.iter().filter(is_on_way).map(Node::leader), true, all);
        }
    }

    /// Gives every member the `span` of the `root`.
    fn spread(&mut self, span: Span, root: u32) {
        let tree = self.tree;
        let mut nodes = tree.children.iter().chain(&tree.peers);
        if root != tree.rank {
            let source = nodes.find(|node| node.contains(root)).map(Node::leader).or(tree.parent);
            self.hear(source.expect("the root is somewhere in the tree"), span);
            self.then();
        }
        if tree.own.contains(root) {
            self.tell(
                tree.parent.into_iter().chain(tree.peers.iter().map(Node::leader)),
                false,
                span,
            );
        }
        let children = tree.children.iter().filter(|node| !node.contains(root));
        self.tell(children.map(Node::leader), true, span);
    }

    fn barrier(&mut self) {
        self.collect((Span::NONE, Span::NONE), None, |this, _, nodes, _| {
            nodes.iter().for_each(|node| this.hear(node.leader(), Span::NONE));
            Span::NONE
        });
    }
}
