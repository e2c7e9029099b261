//! The life of a request: submitted, awaited and collected.

use std::borrow::Cow;
use std::sync::Arc;
use std::task::Waker;

use super::awaited::Goal;
use super::client::Client;
use super::envelope::{Envelope, Pattern};
use super::fetch::Pulls;
use super::message::Message;
use super::peer::Standing;
use super::request::{
    Finished, Mode, Operation, Outcome, Receive, RequestId, Send, SendKind, Source, Target,
};
use super::requests::{Completion, Entry, Holder};
use super::state::Engine;
use crate::platform::{Host, Wait};
use crate::route::{Route, Sent, Token};
use crate::{Cause, Error, Loan, Rank};

/// What the program's callbacks are due to hear.
pub(crate) enum Event {
    Completed(Completion, Result<(), Error>),
    Up(Rank),
    Message(Message),
    Gone(Rank, Cause),
    /// No callback, but a client's work in the background, can go on.
    Background,
}

/// Until its caller knows a request, nobody else could take a borrowed buffer back.
struct AbandonOnPanic<'a, H: Host, C: Client<H>>(&'a mut Engine<H, C>, RequestId);

impl<H: Host, C: Client<H>> Drop for AbandonOnPanic<'_, H, C> {
    fn drop(&mut self) {
        self.0.abandon(self.1);
    }
}

impl<H: Host, C: Client<H>> Engine<H, C> {
    /// Fails if the program may hold no further request.
    #[inline(always)]
    pub(crate) fn check_room_for_handle(&mut self) -> Result<(), Error> {
        self.collect_orphans();
        let limit = self.core.settings.max_requests;
        if self.core.requests.handles < limit {
            Ok(())
        } else {
            Err(Error::TooManyRequests { limit })
        }
    }

    pub(crate) fn send(&mut self, send: Send, holder: Holder) -> Result<RequestId, Error> {
        self.core.check(&mut self.routes, &send, send.source.len())?;
        let id = self.core.requests.insert(Operation::Send(send), holder);
        self.core.enqueue(&mut self.routes, id);
        self.settle_with(Pulls::Later);
        Ok(id)
    }

    /// Sends with a callback. A slice is copied only if it cannot go at once in one frame.
    pub(crate) fn start_send(
        &mut self,
        to: Envelope,
        bytes: Cow<'_, [u8]>,
        done: Completion,
    ) -> Result<(), Error> {
        let (rank, limit) = (to.peer, self.core.settings.max_queued);
        if self.core.peers.named(rank)?.outbound.callbacks >= limit {
            return Err(Error::QueueFull { rank, limit });
        }
        let send = Send {
            kind: SendKind::Acknowledged,
            ..Send::new(to, Source::Borrowed(&[]), Mode::Blocking)
        };
        self.core.check(&mut self.routes, &send, bytes.len())?;
        let id = self.core.requests.insert(Operation::Send(send), Holder::Callback(done));
        match self.send_in_frame(to, &bytes, Token(id.on_wire())) {
            Some(Sent::Done) => self.core.requests.end_send(id, Ok(())),
            Some(_) => {}
            None => {
                let source =
                    Source::owning(bytes).inspect_err(|_| _ = self.core.requests.remove(id))?;
                self.core.requests.send(id).expect("it is new").source = source;
                self.core.enqueue(&mut self.routes, id);
            }
        }
        self.core.peers.meet(rank).outbound.callbacks += 1;
        self.core.requests.started += 1;
        Ok(())
    }

    pub(crate) fn receive(&mut self, receive: Receive, holder: Holder) -> RequestId {
        self.collect_orphans();
        self.receive_with(receive.pattern, || (receive, holder))
    }

    /// The same for a receive of `pattern` that is made in place, once orphans have been collected.
    #[inline(always)]
    pub(crate) fn receive_with(
        &mut self,
        pattern: Pattern,
        make: impl FnOnce() -> (Receive, Holder),
    ) -> RequestId {
        let mut only_looks = false;
        let id = self.core.requests.insert_with(|| {
            let (receive, holder) = make();
            only_looks = receive.only_looks();
            (Operation::Receive(receive), holder)
        });
        let guard = AbandonOnPanic(self, id);
        guard.0.inbox.post(&mut guard.0.core, id, pattern, only_looks);
        if let Some(source) = pattern.source
            && guard.0.routes.hot_link(source).is_none()
        {
            guard.0.listen_to(source, id);
        }
        guard.0.settle_with(Pulls::Later);
        std::mem::forget(guard);
        id
    }

    /// Sees to it that the link which a receive needs is made and polled.
    fn listen_to(&mut self, source: Rank, id: RequestId) {
        self.settle();
        if self.is_complete(id) {
            return;
        }
        match (self.reach(source), self.routes.bare()) {
            (Ok(Route::SHARED_MEMORY), Some(mesh)) => mesh.focus(source),
            (Ok(_), _) => {}
            (Err(Error::PeerGone { .. }), _) => {
                self.inbox.contest.stir(self.core.requests.receive(id).pattern);
            }
            (Err(error), _) => self.retract(id, error),
        }
    }

    /// Turns a matched probe, which has reported its message, into the receive of that.
    pub(crate) fn receive_matched(
        &mut self,
        id: RequestId,
        target: impl FnOnce() -> Target,
        is_patient: bool,
    ) {
        let Some(Entry { operation: Operation::Receive(receive), outcome, .. }) =
            self.core.requests.entries.get_mut(id)
        else {
            return;
        };
        if self.is_closed {
            return *outcome = Some(Err(Error::Closed.into()));
        }
        if outcome.is_none() || receive.message.is_some() {
            (receive.is_patient, *outcome) = (is_patient, None);
            receive.target = target();
        }
        let Some(message) = receive.message else { return };
        if let Some(error) = self.inbox.shortfall(receive, &self.inbox.messages[message]) {
            return self.fail(id, error);
        }
        let guard = AbandonOnPanic(self, id);
        guard.0.inbox.attend(&mut guard.0.core, message);
        guard.0.settle();
        std::mem::forget(guard);
    }

    /// Sends a loan if it can go at once, or queues it if it waits for a link or must be copied.
    pub(crate) fn lend_or_skip(&mut self, to: Envelope, loan: &Arc<Loan>) -> bool {
        let Ok(route) = self.reach(to.peer) else { return false };
        let may_lag =
            self.standing(to.peer) == Standing::Up && self.routes.can_lend((route, to.peer), loan);
        let kind = if may_lag { SendKind::Try } else { SendKind::Standard };
        if self.has_queued(to.peer) {
            return false;
        }
        let send = Send { kind, ..Send::new(to, Source::Loan(Arc::clone(loan)), Mode::Blocking) };
        match self.send(send, if may_lag { Holder::Call } else { Holder::Nobody }) {
            Ok(id) => !may_lag || self.finish(id, Ok(())).outcome.is_ok(),
            Err(_) => false,
        }
    }

    /// Whether a request has yet to be collected.
    pub(crate) fn holds(&self, id: RequestId) -> bool {
        self.core.requests.entries.get(id).is_some()
    }

    /// Whether a request has ended. One that has been collected has.
    pub(crate) fn is_complete(&self, id: RequestId) -> bool {
        self.core.requests.has_ended(id)
    }

    pub(crate) fn has_ended(&self, any_of: &[RequestId]) -> bool {
        any_of.iter().any(|&id| self.is_complete(id))
    }

    /// The outcome of a request that has ended, which stays to be collected.
    pub(crate) fn outcome(&self, id: RequestId) -> Option<Outcome> {
        Some(self.core.requests.entries.get(id)?.outcome.clone()?.map_err(|error| *error))
    }

    /// Notes that a call waits for these requests, and has each wake `waker` when it ends.
    pub(crate) fn await_any<'a>(
        &mut self,
        ids: &'a [RequestId],
        waker: Option<&Waker>,
    ) -> Goal<'a> {
        let mut what = Wait::Callback;
        for &id in ids {
            if let Some(entry) = self.core.requests.entries.get_mut(id) {
                (entry.waker, what) = (waker.cloned(), entry.operation.what());
            }
            self.impatience.add(&mut self.core, id);
        }
        Goal { what, any_of: ids }
    }

    /// Those to wake, once no lock is held.
    pub(crate) fn take_wakers(&mut self, into: &mut Vec<Waker>) {
        if !self.core.requests.wakers.is_empty() {
            into.append(&mut self.core.requests.wakers);
        }
    }

    /// Collects a request. If it has not ended, it is given up, and fails as `waited` has.
    pub(crate) fn finish(&mut self, id: RequestId, waited: Result<(), Error>) -> Finished {
        if !self.is_complete(id) {
            self.retract(id, waited.err().unwrap_or(Error::Cancelled));
        }
        match self.core.requests.remove(id) {
            Some(Entry { outcome: Some(outcome), operation, .. }) => {
                operation.finish(outcome.map_err(|error| *error))
            }
            _ => {
                let why = "the scope of this request has ended".to_owned();
                Finished::of(Err(Error::InvalidArgument(why)))
            }
        }
    }

    /// The same for a receive into a borrowed buffer, which has only its outcome to give.
    #[inline(always)]
    pub(crate) fn finish_receive(&mut self, id: RequestId, waited: Result<(), Error>) -> Outcome {
        self.core.requests.take_received(id).map_or_else(|| self.finish(id, waited).outcome, Ok)
    }

    pub(crate) fn has_events(&self) -> bool {
        !self.core.requests.callbacks.is_empty()
            || !self.inbox.handled.due.is_empty()
            || !self.news.up.is_empty()
            || self.core.requests.is_stirred
            || !self.news.gone.is_empty()
    }

    /// Completions go first, since they make room for the replies of handlers.
    pub(crate) fn next_event(&mut self) -> Option<Event> {
        let event = if let Some((to, done, outcome)) = self.core.requests.callbacks.pop_front() {
            if let Some(peer) = self.core.peers.get_mut(to) {
                peer.outbound.callbacks = peer.outbound.callbacks.saturating_sub(1);
            }
            self.core.requests.started -= 1;
            Event::Completed(done, outcome)
        } else if self.is_closed {
            return None;
        } else if let Some(rank) = self.news.up.pop_front() {
            Event::Up(rank)
        } else if std::mem::take(&mut self.core.requests.is_stirred) {
            Event::Background
        } else if let Some(message) = self.inbox.next_due(&mut self.core) {
            self.settle();
            Event::Message(message)
        } else {
            let (rank, cause) = self.news.gone.pop_front()?;
            Event::Gone(rank, cause)
        };
        self.core.frames += 1;
        self.callbacks_run += u64::from(!matches!(event, Event::Background));
        Some(event)
    }
}
