//! The life of a request: submitted, perhaps given up, and collected.

use std::borrow::Cow;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use slotmap::Key;

use super::awaited::Goal;
use super::envelope::Envelope;
use super::message::{Message, Status};
use super::peer::Standing;
use super::request::{
    Buffer, Completion, Condition, Contents, Deadline, Entry, Finished, Holder, Mode, Operation,
    Receive, RequestId, Send, Source, Target,
};
use super::space::Within;
use super::state::Engine;
use crate::layout::Farewell;
use crate::platform::record::Header;
use crate::platform::{Host, Wait};
use crate::route::{Look, Route, Sent, Token};
use crate::{Cause, Error, Loan, Rank};

/// What the program's callbacks are due to hear.
pub(crate) enum Event {
    Completed(Completion, Result<(), Error>),
    Up(Rank),
    Message(Message),
    Gone(Rank, Cause),
    /// No callback, but a non-blocking collective call, can go on.
    Collectives,
}

/// Until its caller knows a request, nobody else could take a borrowed buffer back.
struct AbandonOnPanic<'a, H: Host>(&'a mut Engine<H>, RequestId);

impl<H: Host> Drop for AbandonOnPanic<'_, H> {
    fn drop(&mut self) {
        self.0.abandon(self.1);
    }
}

impl<H: Host> Engine<H> {
    /// Fails if the program may hold no further request.
    #[inline]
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
        let id = self.core.send(&mut self.routes, send, holder)?;
        self.pump();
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
        let send = Send::new(to, Source::Borrowed(&[]), Mode::Acknowledged);
        self.core.check(&mut self.routes, &send, bytes.len())?;
        self.core.peers.meet(rank).outbound.callbacks += 1;
        self.core.requests.started += 1;
        let status = send.status(self.rank());
        let id = self.core.requests.insert(Operation::Send(send), Holder::Callback(done));
        match self.send_in_frame(to, &bytes, Some(Token(id.data().as_ffi()))) {
            Some(Sent::Done) => self.core.requests.complete(id, Ok(status)),
            Some(_) => {}
            None => {
                let send = self.core.requests.send(id).expect("it is new");
                send.source = Source::Owned(bytes.into_owned());
                self.core.enqueue(&mut self.routes, id);
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn receive(&mut self, mut receive: Receive, holder: Holder) -> RequestId {
        self.collect_orphans();
        let source = receive.pattern.source;
        receive.order.0 = self.inbox.next_order();
        let id = self.core.requests.insert(Operation::Receive(receive), holder);
        let guard = AbandonOnPanic(self, id);
        guard.0.start_receiving(id, source);
        std::mem::forget(guard);
        id
    }

    #[inline]
    fn start_receiving(&mut self, id: RequestId, source: Option<Rank>) {
        self.inbox.post(&mut self.core, id);
        // Whoever sleeps for all must see whether the sender of such a message has stalled.
        self.core.frames += u64::from(self.is_shared && !self.inbox.wildcards.is_empty());
        if let Some(source) = source.filter(|_| !self.is_complete(id)) {
            match (self.reach(source), self.routes.bare()) {
                (Ok(Route::SHARED_MEMORY), Some(mesh)) => mesh.focus(source),
                (Ok(_), _) => {}
                (Err(error), _) => self.retract(id, error),
            }
        }
        self.pump();
    }

    /// Turns a matched probe, which has ended, into the receive of its message.
    pub(crate) fn receive_matched(&mut self, id: RequestId, target: Target, deadline: Deadline) {
        let Some(Entry { operation: Operation::Receive(receive), outcome, .. }) =
            self.core.requests.entries.get_mut(id)
        else {
            return;
        };
        if let Some(message) = receive.message.filter(|_| !self.is_closed) {
            (receive.target, receive.deadline, *outcome) = (target, deadline, None);
            self.inbox.attend(&mut self.core, message);
            self.pump();
        }
    }

    pub(crate) fn truncate_long_messages(&mut self) {
        self.inbox.truncates = true;
    }

    pub(crate) fn expect(&mut self, condition: Condition) -> RequestId {
        self.collect_orphans();
        let id = self.core.requests.insert(Operation::Condition(condition), Holder::Call);
        // Earlier ones go first, as the barriers of several threads must.
        self.conditions.push(id);
        self.try_conditions();
        id
    }

    /// Sends a loan if it can go at once, or queues it if it waits for a link or must be copied.
    pub(crate) fn lend_or_skip(&mut self, to: Envelope, loan: &Arc<Loan>) -> bool {
        let Ok(route) = self.reach(to.peer) else { return false };
        let may_lag = self.standing(to.peer) == Standing::Up && self.routes.can_lend(route, loan);
        let mode = if may_lag { Mode::Try } else { Mode::Blocking(Deadline::Never) };
        if self.has_queued(to.peer) {
            return false;
        }
        let send = Send::new(to, Source::Loan(Arc::clone(loan)), mode);
        match self.send(send, if may_lag { Holder::Call } else { Holder::Nobody }) {
            Ok(id) => !may_lag || self.finish(id, Ok(())).outcome.is_ok(),
            Err(_) => false,
        }
    }

    /// Whether a request has yet to be collected.
    #[inline]
    pub(crate) fn holds(&self, id: RequestId) -> bool {
        self.core.requests.entries.contains_key(id)
    }

    pub(crate) fn has_requests(&self) -> bool {
        !self.core.requests.entries.is_empty()
    }

    /// Whether a request has ended. One that has been collected has.
    #[inline]
    pub(crate) fn is_complete(&self, id: RequestId) -> bool {
        self.core.requests.entries.get(id).is_none_or(|entry| entry.outcome.is_some())
    }

    #[inline]
    pub(crate) fn has_ended(&self, any_of: &[RequestId]) -> bool {
        any_of.iter().any(|&id| self.is_complete(id))
    }

    /// The outcome of a request that has ended, which stays to be collected.
    pub(crate) fn outcome(&self, id: RequestId) -> Option<Result<Status, Error>> {
        self.core.requests.entries.get(id)?.outcome.clone()
    }

    /// Grows whenever a request ends.
    #[inline]
    pub(crate) fn completions(&self) -> u64 {
        self.core.requests.completions
    }

    /// Notes that a call waits for these requests, and has each wake `waker` when it ends.
    #[inline]
    pub(crate) fn await_any<'a>(
        &mut self,
        ids: &'a [RequestId],
        waker: Option<&Waker>,
    ) -> Goal<'a> {
        let mut what = Wait::Callback;
        for &id in ids {
            if let Some(entry) = self.core.requests.entries.get_mut(id) {
                (entry.is_awaited, entry.waker, what) = (true, waker.cloned(), entry.what());
            }
        }
        Goal { what, any_of: ids }
    }

    /// Those to wake, once no lock is held.
    pub(crate) fn take_wakers(&mut self) -> Vec<Waker> {
        std::mem::take(&mut self.core.requests.wakers)
    }

    /// Collects a request. If it has not ended, it is given up, and fails as `waited` has.
    #[inline]
    pub(crate) fn finish(&mut self, id: RequestId, waited: Result<(), Error>) -> Finished {
        if !self.is_complete(id) {
            self.retract(id, waited.err().unwrap_or(Error::Cancelled));
        }
        match self.core.requests.remove(id) {
            Some(Entry { outcome: Some(outcome), operation, .. }) => {
                Finished { outcome, contents: operation.into_contents() }
            }
            _ => {
                let why = "the scope of this request has ended".to_owned();
                Finished { outcome: Err(Error::InvalidArgument(why)), contents: Contents::Nothing }
            }
        }
    }

    /// Gives up a request whose outcome nobody will see. Whatever it has taken is put back.
    pub(crate) fn abandon(&mut self, id: RequestId) {
        if !self.is_complete(id) {
            self.retract(id, Error::Cancelled);
        }
        let Some(entry) = self.core.requests.remove(id).filter(|_| self.may_clean_up()) else {
            return;
        };
        match (entry.operation, entry.outcome) {
            (Operation::Receive(receive), Some(Ok(status))) => {
                self.inbox.restore(&mut self.core, receive, status);
                self.core.frames += 1;
                self.pump();
            }
            (Operation::Condition(Condition::Barrier(space)), Some(Ok(_))) => {
                self.calls.pass_on(Within(space.as_ref()));
            }
            _ => {}
        }
    }

    /// Ends a request with [`Error::Cancelled`], unless it has got too far for that.
    pub(crate) fn cancel(&mut self, id: RequestId) {
        let is_in_time = match self.core.requests.pending_operation(id) {
            Some(Operation::Send(send)) => !send.has_gone(),
            Some(&mut Operation::Receive(Receive { message, .. })) => {
                message.is_none_or(|message| self.inbox.may_unmatch(&self.core, message))
            }
            Some(Operation::Condition(Condition::Collective)) => false,
            other => other.is_some(),
        };
        if is_in_time {
            self.retract(id, Error::Cancelled);
        }
    }

    /// Takes a request that has not ended out of every queue, and ends it with `error`.
    #[cold]
    fn retract(&mut self, id: RequestId, error: Error) {
        let mut is_open = self.may_clean_up();
        if is_open {
            self.inbox.post_calls(&mut self.core);
        }
        while is_open && self.is_written_to(id) {
            is_open = self.outwait_writers();
        }
        match self.core.requests.pending_operation(id) {
            None => return,
            Some(Operation::Send(send)) if is_open => {
                let to = send.to.peer;
                self.core.peers.meet(to).outbound.withdraw(&self.core.host, id, send);
                self.core.peers.mark_busy(to);
            }
            Some(Operation::Receive(_)) if is_open => self.inbox.unmatch(&mut self.core, id),
            Some(_) => {}
        }
        self.core.requests.complete(id, Err(error));
        if is_open {
            self.pump();
        }
    }

    fn is_written_to(&mut self, id: RequestId) -> bool {
        match self.core.requests.pending_operation(id) {
            Some(Operation::Receive(Receive { message: Some(message), .. })) => {
                self.inbox.messages[*message].has_invitation()
            }
            _ => false,
        }
    }

    /// Lets a peer that writes to a buffer here get on. It is in a call, so that takes a moment.
    /// `false` if there is no point.
    fn outwait_writers(&mut self) -> bool {
        let activity = self.core.activity();
        if self.is_dead() {
            return false;
        }
        self.clock.read(&self.core.host);
        self.turn(Look::Woken);
        if self.core.activity() == activity {
            self.host().sleep(self.clock.now + Duration::from_micros(100));
        }
        true
    }

    /// Lets go of the requests whose handles have been dropped.
    #[inline(always)]
    pub(crate) fn collect_orphans(&mut self) {
        if self.core.requests.handles > 0 && (self.orphans.is_any() || !self.lingering.is_empty()) {
            self.adopt_orphans();
        }
    }

    #[cold]
    fn adopt_orphans(&mut self) {
        let mut orphans = self.orphans.take();
        orphans.append(&mut self.lingering);
        // Receives that have nothing go first, so that none gets what another puts back.
        orphans.sort_by_key(|&id| self.is_complete(id));
        for id in orphans {
            if self.is_written_to(id) {
                self.lingering.push(id);
                continue;
            }
            match self.core.requests.entries.get_mut(id) {
                Some(Entry { operation: Operation::Send(_), holder, outcome, .. }) => {
                    *holder = Holder::Orphan;
                    outcome.take().into_iter().for_each(|end| self.core.requests.complete(id, end));
                }
                _ => self.abandon(id),
            }
        }
    }

    #[inline(always)]
    pub(crate) fn has_events(&self) -> bool {
        !self.core.requests.callbacks.is_empty()
            || self.inbox.has_due()
            || self.news.up.as_ref().is_some_and(|up| !up.is_empty())
            || self.news.has_collectives
            || self.news.gone.as_ref().is_some_and(|gone| !gone.is_empty())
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
        } else if let Some(rank) = self.news.up.as_mut().and_then(|up| up.pop_front()) {
            Event::Up(rank)
        } else if std::mem::take(&mut self.news.has_collectives) {
            Event::Collectives
        } else if let Some(message) = self.inbox.next_due(&mut self.core) {
            self.pump();
            Event::Message(message)
        } else {
            let (rank, cause) = self.news.gone.as_mut()?.pop_front()?;
            Event::Gone(rank, cause)
        };
        self.core.frames += 1;
        Some(event)
    }

    /// From now on, drops what arrives unless a receive is posted for it.
    pub(crate) fn start_closing(&mut self) {
        self.collect_orphans();
        self.inbox.start_closing(&mut self.core);
    }

    /// Fails if receives have taken messages that the program has not collected.
    pub(crate) fn check_collected(&self) -> Result<(), Error> {
        let has_message = |entry: &&Entry| {
            matches!(
                (&entry.holder, &entry.operation, &entry.outcome),
                (Holder::Handle, Operation::Receive(_), Some(Ok(_)))
            )
        };
        match self.core.requests.entries.values().filter(has_message).count() {
            0 => Ok(()),
            messages => Err(Error::Uncollected { messages }),
        }
    }

    /// Completes the sends that wait only for an acknowledgement. At the end, a message that can be
    /// received counts as complete.
    pub(crate) fn complete_unacknowledged(&mut self) {
        let is_safe = self.routes.is_flushed();
        for id in self.core.requests.pending(|entry| matches!(entry.holder, Holder::Callback(_))) {
            let own = self.rank();
            if let Some(send) = self.core.requests.send(id).filter(|s| is_safe && s.has_gone()) {
                let status = send.status(own);
                self.core.requests.complete(id, Ok(status));
            }
        }
    }

    /// Leaves the job, and ends every request with [`Error::Closed`].
    pub(crate) fn close(&mut self, farewell: Farewell) {
        let receives = self.core.requests.pending(|e| matches!(e.operation, Operation::Receive(_)));
        // No further peer is invited to write, and one that has been must finish with a borrowed
        // buffer. One that the engine owns is left to it.
        receives.iter().for_each(|&id| self.core.requests.receive(id).deadline = Deadline::Now);
        let is_owned = |this: &mut Self, id| {
            matches!(this.core.requests.receive(id).target, Target::Buffer(Buffer::Owned(_)))
        };
        while receives.iter().any(|&id| self.is_written_to(id) && !is_owned(self, id))
            && self.outwait_writers()
        {}
        for id in receives {
            if self.is_written_to(id) {
                let target = &mut self.core.requests.receive(id).target;
                std::mem::forget(std::mem::replace(target, Target::Message(None)));
            }
        }
        self.complete_unacknowledged();
        self.is_closed = true;
        self.clock.stop();
        for id in self.core.requests.pending(|_| true) {
            self.core.requests.complete(id, Err(Error::Closed));
        }
        self.host().board().set(Header::HasLeft, 1);
        self.routes.close(farewell);
    }
}
