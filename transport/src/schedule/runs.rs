//! An endpoint's non-blocking collective calls, which go on within any of its calls that wait.

use std::sync::Arc;

use super::call::Call;
use super::op::Kernel;
use super::run::Run;
use crate::Error;
use crate::engine::{Condition, Engine, Need, RequestId, Space, Within};
use crate::platform::Host;

/// This bounds the pieces that a member can be ahead of another.
const MAX_OUTSTANDING: usize = 1024;
const MAX_SPARE: usize = 16;

/// Its buffers and its operator last only while the engine has its `handle`, whatever the types say.
struct Started {
    run: Box<Run>,
    call: Call<'static>,
    kernel: Box<dyn Kernel + Send>,
    space: Option<Arc<Space>>,
    handle: RequestId,
    /// The condition that it waits for.
    awaited: Option<RequestId>,
}

#[derive(Default)]
pub(crate) struct Runs {
    started: Vec<Started>,
    #[allow(clippy::vec_box, reason = "a call takes one with it, and should move only a pointer")]
    spare: Vec<Box<Run>>,
}

impl Runs {
    #[inline(always)]
    pub(crate) fn begin<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        within: Within<'_>,
        call: &Call<'_>,
    ) -> Result<Box<Run>, Error> {
        let mut run = self.spare.pop().unwrap_or_default();
        run.begin(engine, within, call).map(|()| run)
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
        (call, kernel): (Call<'static>, Box<dyn Kernel + Send>),
    ) -> Result<RequestId, Error> {
        engine.check_room_for_handle()?;
        if self.started.len() == MAX_OUTSTANDING {
            let why = format!("at most {MAX_OUTSTANDING} collective calls can be outstanding");
            return Err(Error::InvalidArgument(why));
        }
        let (run, handle) = (self.begin(engine, within, &call)?, engine.open_collective());
        self.started.push(Started {
            run,
            call,
            kernel,
            space: within.0.cloned(),
            handle,
            awaited: None,
        });
        Ok(handle)
    }

    /// Moves on each call that has what it needed.
    pub(crate) fn advance<H: Host>(&mut self, engine: &mut Engine<H>) {
        for Started { run, .. } in self.started.extract_if(.., |started| started.advance(engine)) {
            self.spare.extend((self.spare.len() < MAX_SPARE).then_some(run));
        }
    }

    /// Lets go of the calls whose requests have been given up.
    #[inline]
    pub(crate) fn sweep<H: Host>(&mut self, engine: &mut Engine<H>) {
        if !self.started.is_empty() {
            // All leave the list before any is dropped, since an operator's destructor may panic.
            drop(Vec::from_iter(self.started.extract_if(.., |it| it.is_given_up(engine))));
        }
    }
}

impl Started {
    fn is_given_up<H: Host>(&mut self, engine: &mut Engine<H>) -> bool {
        let is_given_up = engine.is_complete(self.handle);
        if is_given_up {
            self.awaited.into_iter().for_each(|id| engine.abandon(id));
            self.run.give_up(engine, Within(self.space.as_ref()), Error::Cancelled);
        }
        is_given_up
    }

    /// Says whether it has ended.
    fn advance<H: Host>(&mut self, engine: &mut Engine<H>) -> bool {
        if self.is_given_up(engine) {
            return true;
        }
        let within = Within(self.space.as_ref());
        while self.awaited.is_none_or(|id| engine.is_complete(id)) {
            let waited = self.awaited.take().map(|id| engine.finish(id, Ok(())).outcome);
            let has_ended = match waited {
                Some(Err(error)) => Err(self.run.give_up(engine, within, error)),
                _ => self.run.advance(engine, within, (&mut self.call, &mut *self.kernel), 0),
            };
            if has_ended != Ok(false) {
                engine.end_collective(self.handle, has_ended.map(drop));
                return true;
            }
            let need = Need { is_background: true, ..self.run.need(within) };
            self.awaited = Some(engine.expect(Condition::Piece(need)));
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
