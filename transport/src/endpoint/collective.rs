//! The operations that all members make together, written once for every [`Driver`].

use std::task::Poll;

use super::caller::Caller;
use super::driver::Driver;
use super::state::Endpoint;
use crate::Error;
use crate::engine::{Condition, Deadline, Within};
use crate::platform::Host;
use crate::schedule::{Call, Kernel, Progress, Run};

/// A call that has begun. If it is cancelled or panics, the other members hear that it has failed.
struct Running<'c, 'a, D: Driver> {
    caller: &'c mut Caller<'a, D>,
    run: Option<Box<Run>>,
}

impl<D: Driver> Drop for Running<'_, '_, D> {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut run) = self.run.take() {
            let space = self.caller.within.0.cloned();
            self.caller.driver.clean_up(move |engine| {
                run.give_up(engine, Within(space.as_ref()), Error::Cancelled);
            });
        }
    }
}

impl<D: Driver> Caller<'_, D> {
    #[inline]
    pub(crate) async fn barrier(&mut self, deadline: Deadline) -> Result<(), Error> {
        let allowed = self.driver.allowed(deadline);
        match self.enter(|endpoint, within| Ok(endpoint.engine.try_barrier(within, allowed)))? {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => {
                self.expect(Condition::Barrier(self.within.0.cloned()), deadline).await.map(drop)
            }
        }
    }

    #[inline]
    pub(crate) async fn run(
        &mut self,
        call: &mut Call<'_>,
        kernel: &mut impl Kernel,
        mut deadline: Deadline,
    ) -> Result<(), Error> {
        let within = self.within;
        if within.0.is_none_or(|space| space.roster.group.size() > 1) {
            self.driver.check_may_wait()?;
        }
        let run = self.enter(|Endpoint { engine, listeners, .. }, _| {
            Ok(listeners.runs.begin(engine, within, call))
        });
        let (mut running, mut waited) = (Running { run: Some(run??), caller: self }, Ok(()));
        loop {
            let Running { caller, run } = &mut running;
            let progress = caller.driver.with(|Endpoint { engine, listeners, .. }| {
                let ongoing = run.as_mut().expect("it has not ended");
                let progress = match std::mem::replace(&mut waited, Ok(())) {
                    Ok(()) => {
                        let spins = engine.spins_for_piece(deadline);
                        ongoing.advance(engine, within, (call, kernel), spins)
                    }
                    Err(error) => Progress::Done(Err(ongoing.give_up(engine, within, error))),
                };
                match progress {
                    Progress::Done(_) => {
                        run.take().into_iter().for_each(|run| listeners.runs.recycle(run))
                    }
                    Progress::Needs(_) if matches!(deadline, Deadline::After(_)) => {
                        deadline.start(engine.host().now());
                    }
                    Progress::Needs(_) => {}
                }
                Ok(progress)
            })?;
            match progress {
                Progress::Done(outcome) => return outcome,
                Progress::Needs(it) => {
                    waited = caller.expect(Condition::Piece(it), deadline).await.map(drop)
                }
            }
        }
    }
}
