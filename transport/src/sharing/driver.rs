//! How threads and tasks reach the engine, and how each waits.

use std::future::poll_fn;

use super::handle::Handle;
use super::hub::Next;
use crate::client::Engine;
use crate::endpoint::Driver;
use crate::engine::{Deadline, Listing, RequestId};
use crate::platform::{Platform, Threads};
use crate::{Endpoint, Error};

/// That of a thread if it `BLOCKS`, and otherwise that of a task.
pub(crate) struct Locked<'a, P: Platform, const BLOCKS: bool>(pub(super) &'a Handle<P>);

impl<P: Platform, const BLOCKS: bool> Driver for Locked<'_, P, BLOCKS> {
    type Platform = P;
    const BLOCKS: bool = BLOCKS;

    #[inline]
    fn with<T>(
        &mut self,
        act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.0.visit(|hub| act(&mut hub.endpoint))?
    }

    fn clean_up(&mut self, act: impl FnOnce(&mut Engine<P::Host>) + Send + 'static) {
        self.0.visit_soon(|hub| act(&mut hub.endpoint.engine));
    }

    /// A task that wants a deadline cancels its call.
    async fn until_any(&mut self, any_of: &[RequestId], deadline: Deadline) -> Result<(), Error> {
        if BLOCKS {
            return self.block_until(any_of, deadline);
        }
        let mut listing = Listing::default();
        poll_fn(|task| self.0.visit(|hub| hub.watch(any_of, task.waker(), &mut listing))?).await
    }
}

impl<P: Platform, const BLOCKS: bool> Locked<'_, P, BLOCKS> {
    fn block_until(&mut self, any_of: &[RequestId], deadline: Deadline) -> Result<(), Error> {
        if self.spin(deadline, |engine, spins| engine.spin_until(any_of, spins)).is_some() {
            return Ok(());
        }
        let (mut waiter, mut next) = self.0.visit(|hub| {
            let mut waiter = hub.enlist(any_of, deadline, P::Threads::unparker());
            let next = hub.step(&mut waiter);
            (waiter, next)
        })?;
        loop {
            match next {
                Next::Return(outcome) => return outcome,
                Next::Park(until) => P::Threads::park(until),
                Next::Rest(rest) => waiter.backoff.rest(&self.0.host, rest),
            }
            next = self.0.visit(|hub| hub.step(&mut waiter))?;
        }
    }
}
