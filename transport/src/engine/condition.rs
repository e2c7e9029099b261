//! Requests that wait for what no single frame brings about, and what each turn therefore tests.

use std::sync::Arc;

use super::client::Client;
use super::core::Core;
use super::request::{Condition, Operation, RequestId};
use super::requests::Holder;
use super::state::Engine;
use crate::Error;
use crate::platform::{Host, Instant, Wait};

impl<H: Host, C: Client<H>> Engine<H, C> {
    /// Makes a request that ends only with the endpoint. It gives a wait for `what` something to be woken by.
    pub(crate) fn idle(&mut self, what: Wait) -> RequestId {
        self.collect_orphans();
        self.core.requests.insert(Operation::Condition { what, loan: None }, Holder::Call)
    }

    /// Makes a request that ends when `condition` holds, or fails.
    pub(crate) fn expect(&mut self, condition: Condition<C::Awaited>) -> RequestId {
        let what = match condition {
            Condition::Link(peer, _) => Wait::Link(peer),
            Condition::Flush => Wait::Flush,
            Condition::Loan(_) => Wait::Loan,
            Condition::Client(what, _) => what,
        };
        let id = self.idle(what);
        if what == Wait::Flush {
            self.await_all_sends();
        }
        self.conditions.push((id, condition));
        self.try_conditions();
        id
    }

    /// The inverse of [`expect`](Self::expect).
    pub(crate) fn forget(&mut self, id: RequestId) {
        self.conditions.retain(|condition| condition.0 != id);
        self.core.requests.remove(id);
    }

    /// What its client waits for, and by which requests.
    pub(crate) fn client_waits(&self) -> impl Iterator<Item = (RequestId, &C::Awaited)> {
        self.conditions.iter().filter_map(|(id, condition)| match condition {
            Condition::Client(_, awaited) => Some((*id, awaited)),
            _ => None,
        })
    }

    /// When the time of the first of them is up.
    pub(super) fn condition_alarm(&self) -> Instant {
        let until = |(id, condition): &(_, _)| match *condition {
            Condition::Link(_, until) if !self.is_complete(*id) => until,
            _ => Instant::NEVER,
        };
        self.conditions.iter().map(until).min().unwrap_or(Instant::NEVER)
    }

    /// Ends the requests whose conditions hold, and lets go of those that have been given up.
    #[inline(never)]
    pub(crate) fn try_conditions(&mut self) {
        let mut conditions = std::mem::take(&mut self.conditions);
        conditions.retain_mut(|(id, condition)| {
            let outcome = (!self.is_complete(*id)).then(|| self.test(*id, condition));
            let goes_on = outcome == Some(Ok(false));
            if let Some(outcome) = outcome.filter(|_| !goes_on) {
                self.core.requests.end_condition(*id, outcome.map(drop));
            }
            goes_on
        });
        self.conditions = conditions;
    }

    fn test(&mut self, id: RequestId, it: &mut Condition<C::Awaited>) -> Result<bool, Error> {
        match *it {
            Condition::Link(rank, until) => {
                let is_up = self.core.peers.is_up(rank)?;
                (is_up || self.clock.now < until).then_some(is_up).ok_or(Error::Timeout)
            }
            Condition::Flush => {
                // Other threads may have started more.
                if self.core.is_last_look() {
                    self.await_all_sends();
                }
                let Core { requests, peers, .. } = &mut self.core;
                let is_empty = requests.entries.len() == 1 && peers.busy.is_empty();
                let has_unsent = !is_empty && peers.iter().any(|(_, it)| it.outbound.has_unsent());
                let is_flushed = !has_unsent && self.routes.is_flushed();
                requests.unreported.take_if(|_| is_flushed).map_or(Ok(is_flushed), Err)
            }
            Condition::Loan(len) => {
                // Counted first, so that whatever came back by then is there for the taking.
                let is_ours = !self.is_shared && self.routes.local().usage(None).loans_out == 0;
                let loan = self.routes.local().loan(len)?.map(Arc::new);
                let is_met = loan.is_some();
                if !is_met && is_ours && self.core.peers.busy.is_empty() {
                    return Err(Error::LoansHeld { setting: "max_loan_memory" });
                }
                self.core.requests.entries[id].operation =
                    Operation::Condition { what: Wait::Loan, loan };
                Ok(is_met)
            }
            Condition::Client(_, ref mut awaited) => {
                let (client, mut frames) = self.split();
                client.test(&mut frames, awaited)
            }
        }
    }

    fn await_all_sends(&mut self) {
        let sends = self.core.requests.pending(|it| matches!(it.operation, Operation::Send(_)));
        sends.into_iter().for_each(|id| self.impatience.add(&mut self.core, id));
    }
}
