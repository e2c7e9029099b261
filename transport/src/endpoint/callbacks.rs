//! Active messages: a handler for each tag, and sends that report their completion.

use std::borrow::Cow;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustc_hash::FxHashMap;

use crate::client::Engine;
use crate::engine::{Completion, Context, Envelope, Event, Message, RequestId};
use crate::job::pmi;
use crate::layout::Farewell;
use crate::platform::Host;
use crate::schedule::Runs;
use crate::{Cause, Error, Rank, Tag};

type Handler = Box<dyn FnMut(&mut Responder<'_>, Message) + Send>;

/// Those who hear from the engine: the program's callbacks, its non-blocking collective calls, and
/// at the end its launcher.
#[derive(Default)]
pub(crate) struct Listeners {
    pub(super) handlers: FxHashMap<Tag, Handler>,
    pub(super) on_up: Option<Box<dyn FnMut(Rank) + Send>>,
    pub(super) on_gone: Option<Box<dyn FnMut(Rank, Cause) + Send>>,
    pub(crate) launcher: Option<pmi::Client>,
    pub(crate) runs: Runs,
}

impl Listeners {
    /// Runs the callbacks that are due. Between turns, they find the engine at rest.
    #[inline]
    pub(crate) fn run(&mut self, engine: &mut Engine<impl Host>) {
        if engine.has_events() {
            self.run_due(engine);
        }
    }

    /// Moves on the non-blocking collective calls, and runs no callback. See [`Runs::advance`].
    pub(crate) fn run_collectives(
        &mut self,
        engine: &mut Engine<impl Host>,
        awaited: Option<(RequestId, u32)>,
    ) {
        let guard = CloseOnPanic(self, engine);
        guard.0.runs.advance(guard.1, awaited);
        std::mem::forget(guard);
    }

    fn run_due(&mut self, engine: &mut Engine<impl Host>) {
        let guard = CloseOnPanic(self, engine);
        while let Some(event) = guard.1.next_event() {
            match event {
                Event::Background => guard.0.runs.advance(guard.1, None),
                Event::Completed(done, outcome) => done(outcome),
                Event::Up(rank) => guard.0.on_up.iter_mut().for_each(|f| f(rank)),
                Event::Message(message) => {
                    let handler = guard.0.handlers.get_mut(&message.tag());
                    let send: &mut StartSend = &mut |to, it, done| guard.1.start_send(to, it, done);
                    handler.expect("its tag is handled")(&mut Responder(send), message);
                }
                Event::Gone(rank, cause) => guard.0.on_gone.iter_mut().for_each(|f| f(rank, cause)),
            }
            assert_not_forked(guard.1.host());
        }
        std::mem::forget(guard);
    }

    /// Leaves the job, unless the endpoint has left it or is a forked copy.
    pub(super) fn close(&mut self, engine: &mut Engine<impl Host>, farewell: Farewell) {
        if engine.check_open().is_ok() {
            // The launcher hears first, so that it blames this rank and not one that finds it gone.
            self.launcher = None;
            engine.close(farewell);
            self.runs.sweep(engine);
        }
    }

    /// Runs the completions that closing has left. A destructor must not panic, and the panic hook
    /// has reported any that did.
    pub(super) fn run_last(engine: &mut Engine<impl Host>) {
        while engine.has_events()
            && !(engine.host().is_forked() || engine.is_dead())
            && let Some(Event::Completed(done, outcome)) = engine.next_event()
        {
            let _ = catch_unwind(AssertUnwindSafe(|| done(outcome)));
        }
    }
}

/// After the program's code has run within a call, which a child would carry on with its parent's
/// links.
pub(crate) fn assert_not_forked(host: &impl Host) {
    assert!(!host.is_forked(), "a child that was forked in a callback must not return from it");
}

/// A callback that panics may have cut a send or a receive short, so nothing may follow it.
struct CloseOnPanic<'a, H: Host>(&'a mut Listeners, &'a mut Engine<H>);

impl<H: Host> Drop for CloseOnPanic<'_, H> {
    fn drop(&mut self) {
        self.0.close(self.1, Farewell::Panicked);
    }
}

/// What a handler can do with its endpoint: send, without waiting.
pub struct Responder<'a>(&'a mut StartSend<'a>);

/// [`Engine::start_send`], on any platform.
type StartSend<'a> = dyn FnMut(Envelope, Cow<'_, [u8]>, Completion) -> Result<(), Error> + 'a;

impl Responder<'_> {
    /// See [`Endpoint::start_send`](crate::Endpoint::start_send).
    ///
    /// # Errors
    ///
    /// Those of `Endpoint::start_send`.
    pub fn start_send<'b>(
        &mut self,
        to: Rank,
        tag: Tag,
        bytes: impl Into<Cow<'b, [u8]>>,
        on_complete: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Result<(), Error> {
        let to = Envelope { context: Context::WORLD, peer: to, tag };
        self.0(to, bytes.into(), Box::new(on_complete))
    }

    /// Like [`start_send`](Self::start_send), but answers the [call](crate::Endpoint::call) that
    /// sent `request`.
    ///
    /// # Errors
    ///
    /// Those of `start_send`.
    pub fn start_reply<'b>(
        &mut self,
        request: &Message,
        bytes: impl Into<Cow<'b, [u8]>>,
        on_complete: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Result<(), Error> {
        self.0(request.reply_to(), bytes.into(), Box::new(on_complete))
    }
}

impl fmt::Debug for Responder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder").finish_non_exhaustive()
    }
}
