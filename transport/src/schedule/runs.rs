//! An endpoint's non-blocking collective calls, which go on within any of its calls that wait.

use std::collections::VecDeque;

use super::call::Call;
use super::op::Kernel;
use super::run::Run;
use crate::Error;
use crate::client::Engine;
use crate::engine::{Holder, RequestId, Within};
use crate::platform::Host;

const MAX_SPARE: usize = 16;

/// A call's buffers and its operator, which last only while the engine has its request, whatever the
/// types say.
pub(crate) type Work = (Call<'static>, Box<dyn Kernel + Send>);

struct Started {
    run: Box<Run>,
    work: Work,
    handle: RequestId,
    /// The condition that it waits for.
    awaited: Option<RequestId>,
}

#[derive(Default)]
pub(crate) struct Runs {
    /// Those of each communicator that has any, oldest first. Only the first is under way.
    queues: Vec<VecDeque<Started>>,
    spare_queue: VecDeque<Started>,
    #[allow(clippy::vec_box, reason = "a call takes one with it, and should move only a pointer")]
    spare: Vec<Box<Run>>,
}

impl Runs {
    /// See [`Run::begin`].
    #[inline(always)]
    pub(crate) fn begin<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        call: (Within<'_>, &Call<'_>),
        may_offer: bool,
    ) -> Result<Box<Run>, Error> {
        let mut run = self.spare.pop().unwrap_or_default();
        run.begin(engine, call, may_offer).map(|()| run)
    }

    #[inline]
    pub(crate) fn recycle(&mut self, run: Box<Run>) {
        if self.spare.len() < MAX_SPARE {
            self.spare.push(run);
        }
    }

    /// Gives the request that ends with the call. Once that is given up, [`sweep`](Self::sweep) must
    /// follow.
    pub(crate) fn start<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        within: Within<'_>,
        work: Work,
    ) -> Result<RequestId, Error> {
        engine.check_room_for_handle()?;
        let run = self.begin(engine, (within, &work.0), true)?;
        Ok(self.adopt(engine, (run, work), Holder::Handle))
    }

    /// The same for a call that has begun.
    pub(crate) fn adopt<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        (run, work): (Box<Run>, Work),
        holder: Holder,
    ) -> RequestId {
        let (team, handle) = (run.ticket.team, engine.calls().open_request(holder));
        let place = self.queues.iter().position(|queue| queue[0].run.ticket.team == team);
        let place = place.unwrap_or_else(|| {
            self.queues.push(std::mem::take(&mut self.spare_queue));
            self.queues.len() - 1
        });
        self.queues[place].push_back(Started { run, work, handle, awaited: None });
        handle
    }

    /// Moves on each call that has what it needed. The one that is `awaited` also looks so many times
    /// for what it has not.
    pub(crate) fn advance<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        awaited: Option<(RequestId, u32)>,
    ) {
        let mut place = 0;
        while let Some(queue) = self.queues.get_mut(place) {
            let spins = awaited.filter(|it| it.0 == queue[0].handle).map(|it| it.1);
            if !queue[0].advance(engine, spins) {
                place += 1;
                continue;
            }
            let ended = queue.pop_front().expect("no queue is empty");
            if queue.is_empty() {
                self.spare_queue = self.queues.swap_remove(place);
            }
            self.recycle(ended.run);
        }
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// Lets go of the calls whose requests have been given up.
    #[inline]
    pub(crate) fn sweep<H: Host>(&mut self, engine: &mut Engine<H>) {
        if self.is_empty() {
            return;
        }
        // All leave the lists before any is dropped, since an operator's destructor may panic.
        let mut given_up = Vec::new();
        self.queues.retain_mut(|queue| {
            let mut all = Vec::from(std::mem::take(queue));
            given_up.extend(all.extract_if(.., |it| it.is_given_up(engine)));
            *queue = all.into();
            !queue.is_empty()
        });
        if !self.is_empty() {
            engine.calls().stir();
        }
    }
}

impl Started {
    fn is_given_up<H: Host>(&mut self, engine: &mut Engine<H>) -> bool {
        let is_given_up = engine.is_complete(self.handle);
        if is_given_up {
            self.awaited.into_iter().for_each(|id| engine.abandon(id));
            self.run.give_up(engine, Error::Cancelled);
        }
        is_given_up
    }

    /// Says whether it has ended. With `spins`, it does not wait to hear that it can go on.
    fn advance<H: Host>(&mut self, engine: &mut Engine<H>, mut spins: Option<u32>) -> bool {
        if self.is_given_up(engine) {
            return true;
        }
        if spins.is_some() {
            self.awaited
                .take_if(|id| !engine.is_complete(*id))
                .into_iter()
                .for_each(|id| engine.forget(id));
        }
        while self.awaited.is_none_or(|id| engine.is_complete(id)) {
            let waited = self.awaited.take().map(|id| engine.finish(id, Ok(())).outcome);
            let work = (&mut self.work.0, &mut *self.work.1 as &mut dyn Kernel);
            let ended = match waited {
                Some(Err(error)) => Some(Err(self.run.give_up(engine, error))),
                _ => self.run.advance(engine, work, spins.take().unwrap_or(0)),
            };
            if let Some(outcome) = ended {
                engine.calls().end_request(self.handle, outcome.map_err(|error| *error));
                return true;
            }
            let mut need = self.run.need();
            need.is_background = true;
            self.awaited = Some(engine.calls().expect(need));
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_so_many_runs_are_kept_for_later_calls() {
        let mut runs = Runs::default();
        (0..2 * MAX_SPARE).for_each(|_| runs.recycle(Box::default()));
        assert_eq!(runs.spare.len(), MAX_SPARE);
    }
}
