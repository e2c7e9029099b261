//! The operations that all members make together, written once for every [`Driver`].

use crate::Error;
use crate::client::TeamId;
use crate::endpoint::{Caller, Driver, Endpoint, EngineOf, Undo};
use crate::engine::{Deadline, Holder, RequestId};
use crate::schedule::{Call, Collective, Kernel, Run};

/// A call that has begun. If it is cancelled or panics, the other members hear that it has failed.
struct Running<'c, 'a, D: Driver> {
    caller: &'c mut Caller<'a, D>,
    run: Option<Box<Run>>,
}

impl<D: Driver> Running<'_, '_, D> {
    /// Goes as far as it can, unless the last wait has failed. It keeps the run only if that must wait.
    #[inline(always)]
    fn advance(
        &mut self,
        work: (&mut Call<'_>, &mut dyn Kernel),
        failure: Option<Error>,
        deadline: Deadline,
    ) -> Result<(), Box<Error>> {
        let run = &mut self.run;
        self.caller.driver.with(
            #[inline(always)]
            |Endpoint { engine, listeners, .. }| {
                let Some(ongoing) = run else { return Ok(Ok(())) };
                let ended = match failure {
                    None => {
                        let spins = engine.calls().spins(deadline);
                        ongoing.advance(engine, work, spins)
                    }
                    Some(error) => Some(Err(ongoing.give_up(engine, error))),
                };
                if let Some(run) = run.take_if(|_| ended.is_some()) {
                    listeners.runs.recycle(run);
                }
                Ok(ended.unwrap_or(Ok(())))
            },
        )?
    }
}

impl<D: Driver> Drop for Running<'_, '_, D> {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut run) = self.run.take() {
            self.caller.driver.clean_up(move |engine| _ = run.give_up(engine, Error::Cancelled));
        }
    }
}

/// The request of a barrier, which goes on by itself. If its caller gives up, it is left for the next.
pub(crate) struct Barrier(TeamId, RequestId);

impl<D: Driver> Caller<'_, D> {
    /// Goes through a barrier as far as that takes no wait, and gives what is left of it.
    #[inline(always)]
    pub(crate) fn barrier_now(&mut self, deadline: Deadline) -> Result<Option<Barrier>, Error> {
        let (allowed, within) = (self.driver.allowed(deadline), self.within);
        self.driver.with(
            #[inline(always)]
            |Endpoint { engine, listeners, .. }| {
                within.check(engine.owner)?;
                engine.enter()?;
                let team = engine.calls().team(within)?;
                if let Some(id) = engine.calls().resume_barrier(team) {
                    return Ok(Some(Barrier(team, id)));
                }
                let Collective { mut call, mut kernel } = Collective::lasting_barrier();
                let mut run = listeners.runs.begin(engine, (within, &call), false)?;
                let spins = engine.calls().spins(allowed);
                match run.advance(engine, (&mut call, &mut kernel), spins) {
                    None => {
                        let id = listeners.runs.adopt(
                            engine,
                            (run, (call, Box::new(kernel))),
                            Holder::Call,
                        );
                        listeners.run_collectives(engine, None);
                        Ok(Some(Barrier(team, id)))
                    }
                    Some(ended) => {
                        listeners.runs.recycle(run);
                        ended.map(|()| None).map_err(|error| *error)
                    }
                }
            },
        )
    }

    pub(crate) async fn finish_barrier(
        &mut self,
        barrier: Barrier,
        by: Deadline,
    ) -> Result<(), Error> {
        let Barrier(team, id) = barrier;
        let leave = move |engine: &mut EngineOf<D>| engine.calls().leave_barrier(team, id);
        let mut entered = Undo { driver: &mut self.driver, undo: Some(leave) };
        entered.driver.until_any(&[id], by).await?;
        entered.undo = None;
        entered.driver.with(|endpoint| endpoint.engine.finish(id, Ok(())).outcome.map(drop))
    }

    pub(crate) async fn barrier(&mut self, deadline: Deadline) -> Result<(), Error> {
        let Some(barrier) = self.barrier_now(deadline)? else { return Ok(()) };
        self.finish_barrier(barrier, deadline).await
    }

    /// Begins a collective call, and gives what is left of it if it has to wait. Like an
    /// attempt to send, this is no operation, and its result fits registers.
    #[inline(never)]
    pub(crate) fn begin_run(
        &mut self,
        call: &mut Call<'_>,
        kernel: &mut dyn Kernel,
        deadline: Deadline,
    ) -> Result<Option<Box<Run>>, Box<Error>> {
        let within = self.within;
        let is_alone = || within.0.is_some_and(|space| space.roster.group.size() <= 1);
        self.driver.check_may_wait().or_else(|error| is_alone().then_some(()).ok_or(error))?;
        let run = self.driver.with(
            #[inline(always)]
            |Endpoint { engine, listeners, .. }| {
                within.check(engine.owner)?;
                engine.enter()?;
                // A future can be forgotten, and its buffers with it.
                listeners.runs.begin(engine, (within, call), D::BLOCKS)
            },
        )?;
        let mut running = Running { run: Some(run), caller: self };
        running.advance((call, kernel), None, deadline)?;
        Ok(running.run.take())
    }

    pub(crate) async fn finish_run(
        &mut self,
        run: Box<Run>,
        (call, kernel): (&mut Call<'_>, &mut impl Kernel),
        mut deadline: Deadline,
    ) -> Result<(), Error> {
        let mut running = Running { run: Some(run), caller: self };
        running.caller.driver.start_clock(&mut deadline)?;
        while let Some(need) = running.run.as_ref().map(|run| run.need()) {
            let waited = running.caller.await_request(|it| it.calls().expect(need), deadline).await;
            running.advance((call, kernel), waited.err(), deadline).map_err(|error| *error)?;
        }
        Ok(())
    }
}
