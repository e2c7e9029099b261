//! A rank that waits for operations, and what it may be told.

use std::rc::Rc;

use crate::choice::Topic;
use crate::finding::{Call, Part};
use crate::protocol::{Answer, OpId, Quorum, Wait};
use crate::run::{Moment, Run};

/// How many of a rank's unfinished operations a finding names.
const MAX_NAMED: usize = 4;

pub(crate) struct Waiter {
    pub(crate) wait: Wait,
    pub(crate) at: Moment,
    /// Counts the waits of its rank.
    number: u64,
    /// So many of its first operations are known to have ended.
    ended: usize,
}

impl Waiter {
    pub(crate) fn new(wait: Wait, at: Moment, number: u64) -> Self {
        Self { wait, at, number, ended: 0 }
    }

    /// Whether there is only one answer that is not empty, and that can be given.
    pub(crate) fn is_served(&mut self, run: &Run) -> bool {
        let Wait { ops, quorum, .. } = &self.wait;
        let rest = ops[self.ended..].iter();
        self.ended += rest.take_while(|&&op| run.has_ended((self.at.call.rank, op))).count();
        self.ended == ops.len() && (*quorum == Quorum::All || ops.len() < 2)
    }

    /// Whether it can be answered, once no rank can go on without a choice.
    pub(crate) fn is_answerable(&self, run: &Run) -> bool {
        self.wait.is_test || self.wait.quorum != Quorum::All && self.endings(run).next().is_some()
    }

    /// `may_delay` says whether a test may fail although it need not.
    pub(crate) fn answer(&self, run: &mut Run, may_delay: bool) -> Answer {
        let (Wait { ops, quorum, is_test, .. }, call) = (&self.wait, &self.at.call);
        let mut ended = Vec::from_iter(self.endings(run));
        let is_short = ended.is_empty() || *quorum == Quorum::All && ended.len() < ops.len();
        let may_delay =
            may_delay && *is_test && !ended.iter().all(|&op| run.is_proven((call.rank, op)));
        if is_short || may_delay && run.chooser.does(Topic::Test, self.number, NOT_YET, call) {
            ended.clear();
        } else if *quorum != Quorum::All {
            // The plain answer to a wait for some is all that have ended.
            let first = usize::from(*quorum == Quorum::Some && ended.len() > 1);
            let point = (Topic::Request, call.rank, self.number);
            let option = run.chooser.choose(point, first + ended.len(), |option| {
                let index = ops.iter().position(|op| *op == ended[option - first]).unwrap_or(0);
                (format!("gets active request {index} first from"), Rc::clone(call))
            });
            ended = option.checked_sub(first).map_or(ended.clone(), |it| vec![ended[it]]);
        }
        ended.into_iter().map(|op| (op, run.collect((call.rank, op)))).collect()
    }

    /// Its call, and those of the operations that keep it waiting.
    pub(crate) fn parts(&self, run: &Run) -> Vec<Part> {
        let own = &self.at.call;
        let all = self.wait.ops.iter().filter_map(|&op| run.operations.get(&(own.rank, op)));
        let calls =
            Vec::from_iter(all.filter(|it| it.steps_left > 0).map(|it| &it.call).take(MAX_NAMED));
        let verb = if self.wait.is_test { "polls with" } else { "waits in" };
        let is_own = |call: &Rc<Call>| Rc::ptr_eq(&call.site, &own.site);
        match calls[..] {
            [call] if is_own(call) => vec![Part::new(verb, call)],
            _ => {
                let awaited = calls.into_iter().map(|call| Part::new("has not finished", call));
                [Part::new(verb, own)].into_iter().chain(awaited).collect()
            }
        }
    }

    fn endings(&self, run: &Run) -> impl Iterator<Item = OpId> {
        self.wait.ops.iter().copied().filter(|&op| run.has_ended((self.at.call.rank, op)))
    }
}

pub(crate) const NOT_YET: &str = "is told \"not yet\" by";
