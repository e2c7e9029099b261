//! The engine's fast paths, as an endpoint that is not shared takes them before any operation.
//!
//! An operation keeps its arguments in memory, and moves them about in wider pieces than it wrote.
//! Such a load waits for every earlier store, and so for the cache line of the last message. These
//! functions stay in registers. One that fails has done nothing, and the operation follows.

use super::caller::{Caller, Wanted};
use super::driver::{Driver, EngineOf};
use super::request::Request;
use crate::engine::{Deadline, Keep, Message, Status};
use crate::{Loan, Rank, Tag};

impl<D: Driver> Caller<'_, D> {
    #[inline(always)]
    fn engine(&mut self) -> Option<&mut EngineOf<D>> {
        let engine = &mut self.driver.unshared()?.engine;
        self.within.check(engine.owner).is_ok().then_some(engine)
    }

    #[inline(always)]
    pub(crate) fn send_at_once(&mut self, to: Rank, tag: Tag, bytes: &[u8]) -> bool {
        let Ok(to) = self.within.envelope(to, tag) else { return false };
        self.engine().is_some_and(
            #[inline(always)]
            |engine| engine.send_at_once(to, bytes),
        )
    }

    #[inline(always)]
    pub(crate) fn recv_into_at_once(
        &mut self,
        from: Wanted,
        into: &mut [u8],
        deadline: Deadline,
    ) -> Option<Status> {
        let from = self.within.pattern(from).ok()?;
        let status = self.engine()?.receive_at_once(from, into, deadline)?;
        Some(self.within.status(status))
    }

    #[inline(always)]
    pub(crate) fn recv_at_once(&mut self, from: Wanted, deadline: Deadline) -> Option<Message> {
        let (within, from) = (self.within, self.within.pattern(from).ok()?);
        let engine = self.engine()?;
        let mut message = engine.receive_soon(from, engine.spins(engine.allowed(deadline)), Keep);
        message.iter_mut().for_each(|message| within.rename(message));
        message
    }

    #[inline(always)]
    pub(crate) fn loan_at_once(&mut self, len: usize) -> Option<Loan> {
        self.engine()?.loan_at_once(len)
    }

    /// Gives the loan back if it has not gone.
    #[inline(always)]
    pub(crate) fn lend_at_once(&mut self, to: Rank, tag: Tag, loan: Loan) -> Option<Loan> {
        match (self.within.envelope(to, tag), self.engine()) {
            (Ok(to), Some(engine)) => engine.lend_at_once(to, loan),
            _ => Some(loan),
        }
    }

    /// Says whether all `requests` have succeeded.
    #[inline]
    pub(crate) fn wait_at_once(&mut self, requests: &mut [Request]) -> bool {
        let Some(endpoint) = self.driver.unshared() else { return false };
        let have_succeeded = requests.iter_mut().all(|request| request.succeed_at_once(endpoint));
        requests.iter_mut().for_each(|request| request.is_reported |= have_succeeded);
        have_succeeded
    }
}
