//! All that tells one front end from another: how it reaches the engine, and how it waits.
//!
//! An operation is an `async fn` over a [`Driver`]. A driver that blocks does so within its wait,
//! and so [`block_on`] runs the whole operation in one poll.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::state::Endpoint;
use crate::Error;
use crate::client::Engine;
use crate::engine::{Deadline, Finished, RequestId};
use crate::platform::{Platform, Seam};

pub(crate) type EngineOf<D> = Engine<<<D as Driver>::Platform as Seam>::Host>;

pub(crate) trait Driver: Sized {
    type Platform: Platform;
    /// Whether [`until_any`](Self::until_any) is always ready. An operation then cannot be forgotten halfway,
    /// and so may lend its buffers to the engine.
    const BLOCKS: bool;
    /// In how many pieces it spins, so that other threads get the lock in between.
    const VISITS: u32 = 8;

    /// The endpoint, if no lock guards it.
    #[inline(always)]
    fn unshared(&mut self) -> Option<&mut Endpoint<Self::Platform>> {
        None
    }

    fn with<T>(
        &mut self,
        act: impl FnOnce(&mut Endpoint<Self::Platform>) -> Result<T, Error>,
    ) -> Result<T, Error>;

    /// Like [`with`](Self::with), for an attempt, which needs no reason if it fails.
    #[inline(always)]
    fn try_with<T>(
        &mut self,
        act: impl FnOnce(&mut Endpoint<Self::Platform>) -> Option<T>,
    ) -> Option<T> {
        match self.unshared() {
            Some(endpoint) => act(endpoint),
            None => self.with(|endpoint| Ok(act(endpoint))).ok()?,
        }
    }

    /// Like [`with`](Self::with), for a destructor, which cannot be refused.
    fn clean_up(&mut self, act: impl FnOnce(&mut EngineOf<Self>) + Send + 'static);

    /// Waits until one of the requests has ended.
    async fn until_any(&mut self, any_of: &[RequestId], deadline: Deadline) -> Result<(), Error>;

    /// Lets other tasks run now and then, even if no call has to wait.
    #[inline(always)]
    async fn cooperate(&mut self) {}

    /// The deadline that a call really has. Under a shared endpoint's lock, none may wait.
    #[inline(always)]
    fn allowed(&mut self, deadline: Deadline) -> Deadline {
        self.unshared().map_or(deadline, |endpoint| endpoint.engine.allowed(deadline))
    }

    /// Refuses an operation that could not be undone if it had to wait, where it may not.
    fn check_may_wait(&mut self) -> Result<(), Error> {
        if self.allowed(Deadline::Never) == Deadline::Now { Err(Error::WouldBlock) } else { Ok(()) }
    }
}

impl<P: Platform> Driver for Endpoint<P> {
    type Platform = P;
    const BLOCKS: bool = true;
    const VISITS: u32 = 1;

    #[inline(always)]
    fn unshared(&mut self) -> Option<&mut Endpoint<P>> {
        Some(self)
    }

    #[inline(always)]
    fn with<T>(
        &mut self,
        act: impl FnOnce(&mut Endpoint<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        act(self)
    }

    fn clean_up(&mut self, act: impl FnOnce(&mut Engine<P::Host>) + Send + 'static) {
        act(&mut self.engine);
    }

    async fn until_any(&mut self, any_of: &[RequestId], deadline: Deadline) -> Result<(), Error> {
        let deadline = self.allowed(deadline);
        if self.spin_until(any_of, self.engine.spins(deadline)) || self.engine.has_ended(any_of) {
            return Ok(());
        }
        self.engine.check_open()?;
        let (goal, mut completions) =
            (self.engine.await_any(any_of, None), self.engine.completions());
        self.wait_until(goal, deadline, |engine, is_thorough| {
            let mut has_just_ended = |engine: &Engine<_>| {
                std::mem::replace(&mut completions, engine.completions()) != completions
                    && engine.has_ended(any_of)
            };
            if has_just_ended(engine)
                || is_thorough
                    && engine.diagnose(any_of, deadline).map(|()| has_just_ended(engine))?
            {
                return Poll::Ready(Ok(()));
            }
            Poll::Pending
        })
    }
}

/// Lets the steps of a longer operation share its driver.
impl<D: Driver> Driver for &mut D {
    type Platform = D::Platform;
    const BLOCKS: bool = D::BLOCKS;
    const VISITS: u32 = D::VISITS;

    #[inline(always)]
    fn unshared(&mut self) -> Option<&mut Endpoint<D::Platform>> {
        D::unshared(self)
    }

    #[inline(always)]
    fn with<T>(
        &mut self,
        act: impl FnOnce(&mut Endpoint<D::Platform>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        D::with(self, act)
    }

    fn clean_up(&mut self, act: impl FnOnce(&mut EngineOf<D>) + Send + 'static) {
        D::clean_up(self, act);
    }

    #[inline(always)]
    fn until_any(
        &mut self,
        any_of: &[RequestId],
        deadline: Deadline,
    ) -> impl Future<Output = Result<(), Error>> {
        D::until_any(self, any_of, deadline)
    }
}

/// Runs an operation whose driver blocks. It stays out of line, so that the attempt ahead of it is
/// all that is compiled into the caller.
#[inline(never)]
pub(crate) fn block_on<T>(operation: Pin<&mut impl Future<Output = T>>) -> T {
    match operation.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("a driver that blocks is never pending"),
    }
}

/// How a front end that blocks begins an attempt, and runs an operation.
macro_rules! block {
    (@begin $caller:ident) => {};
    ($operation:expr) => {
        $crate::endpoint::block_on(std::pin::pin!($operation))
    };
}

pub(crate) use block;

/// The requests of a call that has not returned. If it is cancelled or panics, they are abandoned.
pub(crate) struct Held<'a, D: Driver, const N: usize> {
    pub(crate) driver: &'a mut D,
    ids: [RequestId; N],
    is_collected: [bool; N],
}

impl<'a, D: Driver, const N: usize> Held<'a, D, N> {
    #[inline]
    pub(crate) fn new(driver: &'a mut D, ids: [RequestId; N]) -> Self {
        Self { driver, ids, is_collected: [false; N] }
    }

    /// Waits for one of them and collects it. If the wait fails, the request is given up.
    pub(crate) async fn finish(&mut self, which: usize, by: Deadline) -> Result<Finished, Error> {
        let waited = self.driver.until_any(&[self.ids[which]], by).await;
        self.collect(which, waited)
    }

    /// Collects one for which a wait has ended.
    #[inline]
    pub(crate) fn collect(
        &mut self,
        which: usize,
        waited: Result<(), Error>,
    ) -> Result<Finished, Error> {
        let id = self.ids[which];
        let finished = self.driver.with(|endpoint| Ok(endpoint.engine.finish(id, waited)))?;
        self.is_collected[which] = true;
        Ok(finished)
    }
}

impl<D: Driver, const N: usize> Drop for Held<'_, D, N> {
    #[inline]
    fn drop(&mut self) {
        for (id, _) in self.ids.into_iter().zip(self.is_collected).filter(|(_, is)| !is) {
            self.driver.clean_up(move |engine| engine.abandon(id));
        }
    }
}
