//! All that tells one front end from another: how it reaches the engine, and how it waits.
//!
//! An operation is an `async fn` over a [`Driver`]. A driver that blocks does so within its wait,
//! and so [`block_on`] runs the whole operation in one poll.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::state::Endpoint;
use crate::Error;
use crate::client::Engine;
use crate::engine::{Deadline, Finished, Miss, RequestId, VISITS};
use crate::platform::{Platform, Seam};

pub(crate) type EngineOf<D> = Engine<<<D as Driver>::Platform as Seam>::Host>;

pub(crate) trait Driver: Sized {
    type Platform: Platform;
    /// Whether [`until_any`](Self::until_any) is always ready. An operation then cannot be forgotten halfway,
    /// and so may lend its buffers to the engine.
    const BLOCKS: bool;

    /// The endpoint, if no lock guards it.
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

    /// An attempt that is given a number of spins. Under a lock, it spins for a moment at a time.
    #[inline(always)]
    fn spin<T>(
        &mut self,
        by: Deadline,
        mut act: impl FnMut(&mut EngineOf<Self>, u32) -> Result<T, Miss>,
    ) -> Option<T> {
        let (by, visits) = (self.allowed(by), if self.unshared().is_some() { 1 } else { VISITS });
        for _ in 0..visits {
            let found = self.try_with(
                #[inline(always)]
                |Endpoint { engine, .. }| {
                    let spins = engine.try_enter().then(|| engine.begin_receiving(by))?;
                    match act(engine, spins) {
                        Ok(found) => Some(Some(found)),
                        Err(miss) => (miss == Miss::Quiet && spins > 0).then_some(None),
                    }
                },
            );
            if let Some(found) = found? {
                return Some(found);
            }
        }
        None
    }

    /// Like [`with`](Self::with), for a destructor, which cannot be refused.
    fn clean_up(&mut self, act: impl FnOnce(&mut EngineOf<Self>) + Send + 'static);

    /// Waits until one of the requests has ended.
    async fn until_any(&mut self, any_of: &[RequestId], deadline: Deadline) -> Result<(), Error>;

    /// Waits for the request of a call, and collects it. If the wait fails, the request is given up.
    fn finish(
        &mut self,
        id: RequestId,
        deadline: Deadline,
    ) -> impl Future<Output = Result<Finished, Error>> {
        self.finish_with(id, deadline, Engine::finish)
    }

    /// The same, where `collect` is told how the wait has ended.
    async fn finish_with<T>(
        &mut self,
        id: RequestId,
        deadline: Deadline,
        collect: impl FnOnce(&mut EngineOf<Self>, RequestId, Result<(), Error>) -> T,
    ) -> Result<T, Error> {
        let mut held = hold(self, id);
        let waited = held.driver.until_any(&[id], deadline).await;
        held.driver.with(|it| Ok(collect(&mut it.engine, id, waited))).inspect(|_| held.undo = None)
    }

    /// Fixes the moment of a deadline that several waits share.
    fn start_clock(&mut self, deadline: &mut Deadline) -> Result<(), Error> {
        let Deadline::After(_) = deadline else { return Ok(()) };
        self.with(|endpoint| Ok(deadline.start(endpoint.now()))).map(drop)
    }

    /// The deadline that a call really has. Under a shared endpoint's lock, none may wait.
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
        let (goal, mut seen) =
            (self.engine.await_any(any_of, None), self.engine.core.requests.completions);
        self.wait_until(goal, deadline, |engine, is_thorough| {
            let has_news = std::mem::replace(&mut seen, engine.core.requests.completions) != seen;
            if has_news || is_thorough {
                engine.test_any(any_of, deadline, is_thorough)
            } else {
                Poll::Pending
            }
        })
    }
}

/// Lets the steps of a longer operation share its driver.
impl<D: Driver> Driver for &mut D {
    type Platform = D::Platform;
    const BLOCKS: bool = D::BLOCKS;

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

    fn until_any(
        &mut self,
        any_of: &[RequestId],
        by: Deadline,
    ) -> impl Future<Output = Result<(), Error>> {
        D::until_any(self, any_of, by)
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

/// How a front end that blocks begins a call, and runs an operation.
macro_rules! block {
    (@begin) => {};
    ($operation:expr) => {
        $crate::endpoint::block_on(std::pin::pin!($operation))
    };
}

pub(crate) use block;

/// Undoes a step of a call that is then cancelled, fails or panics.
pub(crate) struct Undo<'a, D: Driver, F: FnOnce(&mut EngineOf<D>) + Send + 'static> {
    pub(crate) driver: &'a mut D,
    /// The call takes this once the step is to stand.
    pub(crate) undo: Option<F>,
}

/// Abandons a request whose call does not live to collect it.
pub(super) fn hold<D: Driver>(
    driver: &mut D,
    id: RequestId,
) -> Undo<'_, D, impl FnOnce(&mut EngineOf<D>) + Send + 'static + use<D>> {
    Undo { driver, undo: Some(move |engine: &mut EngineOf<D>| engine.abandon(id)) }
}

impl<D: Driver, F: FnOnce(&mut EngineOf<D>) + Send + 'static> Drop for Undo<'_, D, F> {
    #[inline]
    fn drop(&mut self) {
        self.undo.take().into_iter().for_each(|undo| self.driver.clean_up(undo));
    }
}
