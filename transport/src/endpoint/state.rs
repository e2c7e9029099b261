//! The endpoint: an engine, and the program's part in it.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::callbacks::{Listeners, Responder};
use crate::client::Engine;
use crate::engine::{
    Backoff, Counters, Deadline, Goal, Interrupter, Message, Orphans, RequestId, Space,
};
use crate::job::{Job, Registry};
use crate::layout::Farewell;
use crate::link::PeerMemory;
use crate::platform::{Host, Instant, Linux, Platform, Wait};
use crate::route::Look;
use crate::{Cause, Error, Rank, Tag};

/// The requests of a scope, oldest first, each with its communicator.
pub(super) type Scoped = Vec<(RequestId, Option<Arc<Space>>)>;

/// One process's place in a job: all its links, and the messages that wait for it.
///
/// It is `Send`, and takes no lock. It moves only within its calls: there is no hidden thread.
/// Besides the errors that each call lists, any can fail with [`Error::Closed`] or
/// [`Error::Forked`], and any that waits with [`Error::Interrupted`].
pub struct Endpoint<P: Platform = Linux> {
    pub(crate) engine: Engine<P::Host>,
    pub(crate) listeners: Listeners,
    pub(crate) job: Job,
    pub(crate) registry: Registry,
    /// The spaces shared with the job that spawned this one: that of its ranks, and that of both jobs.
    pub(crate) parent: Option<[Arc<Space>; 2]>,
    /// The list of the last scope, which is empty, so that the next needs no allocation.
    pub(super) scoped: Scoped,
    /// Given back by handles, so that a new handle needs no atomic operation.
    pub(super) spare_orphans: Vec<Arc<Orphans>>,
}

impl<P: Platform> Endpoint<P> {
    pub(super) fn new(engine: Engine<P::Host>, job: Job) -> Self {
        let (listeners, registry, parent, scoped, spare_orphans) = Default::default();
        Self { engine, listeners, job, registry, parent, scoped, spare_orphans }
    }

    /// This process's rank.
    pub fn rank(&self) -> Rank {
        self.engine.rank()
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.engine.size()
    }

    /// The time, which is virtual in the simulator.
    pub fn now(&self) -> Instant {
        self.engine.host().now()
    }

    /// A handle by which another thread, or a signal handler, ends this endpoint's waits. It goes on
    /// working once the endpoint is shared among threads or tasks.
    pub fn interrupter(&self) -> Interrupter {
        self.engine.interrupter.clone()
    }

    /// The traffic with `peer`. That of a peer from outside the job is forgotten when it leaves.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchRank`].
    pub fn counters(&mut self, peer: Rank) -> Result<Counters, Error> {
        self.engine.enter()?;
        self.engine.counters(peer)
    }

    /// Ends the link with `peer` for good. Both ends then see the other as gone. Messages that this
    /// end has taken in can still be received, and those still in the link are lost.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchRank`], [`Error::Unreachable`], and [`Error::InvalidArgument`] for this rank.
    pub fn disconnect(&mut self, peer: Rank) -> Result<(), Error> {
        self.engine.disconnect(peer)
    }

    /// The fragments that are on no free list, whoever has them.
    #[doc(hidden)]
    pub fn fragments_out(&mut self) -> Result<u32, Error> {
        self.engine.enter()?;
        Ok(self.engine.routes.local().usage(None).fragments_out)
    }

    /// Whether the system lets this process read the memory of `peer`, with which it has a link.
    #[doc(hidden)]
    pub fn can_read_peer(&mut self, peer: Rank) -> bool {
        let mesh = self.engine.routes.bare();
        mesh.and_then(|mesh| mesh.live_link(peer)?.peer_memory()).is_some_and(PeerMemory::probe)
    }

    /// Asks the launcher to end every rank, and to exit with `status`. Only one that speaks PMI can
    /// be asked. This process should then exit too.
    #[doc(hidden)]
    pub fn abort_job(&mut self, status: i32) {
        self.listeners.launcher.iter_mut().for_each(|launcher| launcher.abort(status));
    }

    /// Gives `handler` every message with `tag`, those already waiting included. No receive sees
    /// them. It replaces any earlier handler of that tag.
    ///
    /// Callbacks run within [`progress`](Self::progress), and within any call that waits. If one
    /// panics the endpoint closes, and its peers see a crash. A child that is forked in one panics if
    /// it returns from it.
    pub fn on_message(
        &mut self,
        tag: Tag,
        handler: impl FnMut(&mut Responder<'_>, Message) + Send + 'static,
    ) {
        self.listeners.handlers.insert(tag, Box::new(handler));
        self.engine.set_handled(tag, true);
    }

    /// Gives the messages with `tag` back to the receives.
    pub fn remove_handler(&mut self, tag: Tag) {
        self.engine.set_handled(tag, false);
        self.listeners.handlers.remove(&tag);
    }

    /// Calls `handler` for each peer that has a link with this rank, now or later, before the
    /// handlers of its messages. It replaces any earlier such handler.
    pub fn on_peer_up(&mut self, handler: impl FnMut(Rank) + Send + 'static) {
        self.listeners.on_up = Some(Box::new(handler));
        self.engine.report_links();
    }

    /// Calls `handler` for each peer that leaves, after the handlers of its last messages. It covers
    /// the peers that have a link with this rank, or that a call has waited for.
    pub fn on_peer_gone(&mut self, handler: impl FnMut(Rank, Cause) + Send + 'static) {
        self.listeners.on_gone = Some(Box::new(handler));
        self.engine.report_departures();
    }

    /// Moves everything on as far as it goes without waiting. Gives the number of callbacks run.
    ///
    /// # Errors
    ///
    /// Only those of every call: [`Error::Closed`] and [`Error::Forked`].
    pub fn progress(&mut self) -> Result<usize, Error> {
        self.engine.enter()?;
        let before = self.engine.callbacks_run;
        self.engine.collect_orphans();
        self.engine.turn(Look::Complete);
        self.listeners.run(&mut self.engine);
        Ok((self.engine.callbacks_run - before) as usize)
    }

    /// Like [`progress`](Self::progress), but waits for at most `timeout` until a callback has run.
    /// Gives 0 if none has.
    ///
    /// # Errors
    ///
    /// Those of `progress`.
    pub fn progress_timeout(&mut self, timeout: Duration) -> Result<usize, Error> {
        self.engine.enter()?;
        let before = self.engine.callbacks_run;
        let ran = self.wait_until(Wait::Callback, Deadline::After(timeout), |engine, _| {
            let ran = (engine.callbacks_run - before) as usize;
            if ran == 0 { Poll::Pending } else { Poll::Ready(Ok(ran)) }
        });
        if ran == Err(Error::Timeout) { Ok(0) } else { ran }
    }

    /// The engine's [`spin_until`](Engine::spin_until), which also serves a collective call's request.
    pub(crate) fn spin_until(&mut self, any_of: &[RequestId], spins: u32) -> bool {
        if let (false, &[id]) = (self.listeners.runs.is_empty(), any_of) {
            self.listeners.run_collectives(&mut self.engine, Some((id, spins)));
        }
        self.engine.spin_until(any_of, spins).is_ok()
    }

    /// Keeps the engine and the callbacks going until `attempt` is ready. Whatever could make it so must either
    /// arrive through a transport, or be something that a turn has found no room for.
    ///
    /// `attempt` follows each turn, and is told whether to be thorough: whether the wait is about to
    /// rest or to give up, or has long been kept busy.
    pub(crate) fn wait_until<'a, T>(
        &mut self,
        goal: impl Into<Goal<'a>>,
        deadline: Deadline,
        mut attempt: impl FnMut(&mut Engine<P::Host>, bool) -> Poll<Result<T, Error>>,
    ) -> Result<T, Error> {
        let Self { engine, listeners, .. } = self;
        let mut backoff = Backoff::new(goal, engine.allowed(deadline));
        let mut attempt = |engine: &mut Engine<_>, is_thorough| {
            listeners.run(engine);
            attempt(engine, is_thorough)
        };
        loop {
            match engine.round(&mut backoff, engine.polls(), &mut attempt) {
                Ok(outcome) => return outcome,
                Err(rest) => backoff.rest(engine.host(), rest),
            }
        }
    }

    /// The end of `finalize`: runs the completions that are left, if the flush has ended, and leaves.
    pub(super) fn finish_closing(&mut self, flushed: Result<(), Error>) -> Result<(), Error> {
        if matches!(flushed, Ok(()) | Err(Error::PeerGone { .. })) {
            self.engine.complete_unacknowledged();
            self.listeners.run(&mut self.engine);
        }
        let outcome =
            flushed.and_then(|()| self.engine.check_collected().and(self.engine.calls().check()));
        self.leave();
        outcome
    }

    pub(crate) fn leave(&mut self) {
        let farewell = if std::thread::panicking() { Farewell::Panicked } else { Farewell::Exited };
        self.listeners.close(&mut self.engine, farewell);
        Listeners::run_last(&mut self.engine);
    }
}

impl<P: Platform> Drop for Endpoint<P> {
    fn drop(&mut self) {
        self.leave();
    }
}

impl<P: Platform> fmt::Debug for Endpoint<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Endpoint");
        fields.field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}
