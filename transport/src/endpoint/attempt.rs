//! The attempt that comes before an operation, for every driver.
//!
//! An operation keeps its arguments in memory, and moves them about in wider pieces than it wrote.
//! Such a load waits for every earlier store, and so for the cache line of the last message. These
//! functions stay in registers. One that fails has done nothing, and leaves any error to the operation.

use super::caller::{Caller, Wanted};
use super::driver::{Driver, EngineOf};
use crate::engine::{Deadline, Envelope, Keep, Message, Miss, Pattern, Status};
use crate::{Loan, Rank, Tag};

impl<D: Driver> Caller<'_, D> {
    fn attempt<T>(&mut self, act: impl FnOnce(&mut EngineOf<D>) -> Option<T>) -> Option<T> {
        let within = self.within;
        self.driver.try_with(
            #[inline(always)]
            |endpoint| {
                let engine = &mut endpoint.engine;
                (within.is_of(engine.owner) && engine.try_enter()).then_some(())?;
                act(engine)
            },
        )
    }

    #[inline(always)]
    pub(crate) fn send_now(&mut self, to: Envelope, bytes: &[u8]) -> bool {
        self.attempt(
            #[inline(always)]
            |engine| engine.send_now(to, bytes).then_some(()),
        )
        .is_some()
    }

    pub(crate) fn loan_now(&mut self, len: usize) -> Option<Loan> {
        self.attempt(
            #[inline(always)]
            |engine| engine.loan_now(len).ok()?,
        )
    }

    /// Gives the loan back if it has not gone.
    #[inline]
    pub(crate) fn lend_now(&mut self, to: Rank, tag: Tag, loan: Loan) -> Option<Loan> {
        let Ok(to) = self.within.envelope(to, tag) else { return Some(loan) };
        let mut unsent = Some(loan);
        self.attempt(|engine| unsent.take().map(|loan| unsent = engine.lend_now(to, loan)));
        unsent
    }

    #[inline(always)]
    pub(crate) fn recv_into_now(
        &mut self,
        from: Wanted,
        into: &mut [u8],
        by: Deadline,
    ) -> Option<Status> {
        let status = self.spin(
            (from, by),
            #[inline(always)]
            |engine, from, spins| engine.receive_now(from, spins, &mut *into).map(|taken| taken.1),
        );
        Some(self.within.status(status?))
    }

    #[inline(always)]
    pub(crate) fn recv_now(&mut self, from: Wanted, by: Deadline) -> Option<Message> {
        let mut message = self.spin((from, by), |engine, from, n| {
            engine.receive_now(from, n, Keep).map(Message::new)
        });
        message.iter_mut().for_each(|message| self.within.rename(message));
        message
    }

    pub(super) fn probe_now(&mut self, from: Wanted, by: Deadline) -> Option<Status> {
        let look = |engine: &mut EngineOf<D>, from, n| engine.probe_now(from, n).ok_or(Miss::Busy);
        self.spin((from, by), look).map(|status| self.within.status(status))
    }

    #[inline(always)]
    fn spin<T>(
        &mut self,
        (from, deadline): (Wanted, Deadline),
        mut take: impl FnMut(&mut EngineOf<D>, Pattern, u32) -> Result<T, Miss>,
    ) -> Option<T> {
        let (within, from) = (self.within, self.within.pattern(from).ok()?);
        self.driver.spin(
            deadline,
            #[inline(always)]
            |it, spins| {
                if within.is_of(it.owner) { take(it, from, spins) } else { Err(Miss::Busy) }
            },
        )
    }
}
