//! Active messages: a handler for each tag, and sends that report their completion.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fmt;
use std::task::Poll;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::credit::Cost;
use super::outbox::{Cargo, Keeper, Transfer};
use super::posted::Posted;
use super::{Any, Context, Endpoint, Envelope, Message, Patience, Pattern};
use crate::layout::Farewell;
use crate::platform::{Host, Platform, Wait};
use crate::route::{Look, Sent, Token};
use crate::{Cause, Error, Rank, Tag};

pub(super) type Completion = Box<dyn FnOnce(Result<(), Error>) + Send>;
type Handler = Box<dyn FnMut(&mut Responder<'_>, Message) + Send>;

/// The program's callbacks, and the calls of them that are due. Transports never call them
/// directly, so a callback finds the endpoint at rest.
#[derive(Default)]
pub(super) struct Callbacks {
    /// `None` while it runs.
    handlers: FxHashMap<Tag, Option<Handler>>,
    on_gone: Option<Box<dyn FnMut(Rank, Cause) + Send>>,
    completed: VecDeque<(Rank, Completion, Result<(), Error>)>,
    arrived: VecDeque<Message>,
    gone: VecDeque<(Rank, Cause)>,
    /// How many have run.
    count: u64,
}

impl Callbacks {
    #[inline]
    pub(super) fn handles(&self, envelope: Envelope) -> bool {
        !self.handlers.is_empty()
            && envelope.context == Context::WORLD
            && self.handlers.contains_key(&envelope.tag)
    }

    /// Whether no message can be a handler's.
    #[inline(always)]
    pub(super) fn is_idle(&self) -> bool {
        self.handlers.is_empty()
    }

    #[inline]
    pub(super) fn has_due(&self) -> bool {
        !(self.completed.is_empty() && self.arrived.is_empty() && self.gone.is_empty())
    }

    pub(super) fn deliver(&mut self, message: Message) {
        self.arrived.push_back(message);
    }

    pub(super) fn complete(
        &mut self,
        to: Rank,
        completion: Completion,
        outcome: Result<(), Error>,
    ) {
        self.completed.push_back((to, completion, outcome));
    }

    pub(super) fn report_gone(&mut self, rank: Rank, cause: Cause) {
        self.gone.extend(self.on_gone.is_some().then_some((rank, cause)));
    }
}

/// What a handler can do with its endpoint: send, without waiting.
pub struct Responder<'a> {
    endpoint: &'a mut dyn StartSend,
}

/// An endpoint on any platform.
trait StartSend {
    fn start(&mut self, to: Envelope, bytes: Cow<'_, [u8]>, done: Completion) -> Result<(), Error>;
}

impl Responder<'_> {
    /// See [`Endpoint::start_send`].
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
        self.endpoint.start(Envelope::world(to, tag), bytes.into(), Box::new(on_complete))
    }
}

impl fmt::Debug for Responder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder").finish_non_exhaustive()
    }
}

impl<P: Platform> Endpoint<P> {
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
        self.desk.callbacks.handlers.insert(tag, Some(Box::new(handler)));
        let pattern = Pattern::world(Any, tag);
        while let Some(message) = self.desk.unmatched.take(pattern) {
            self.desk.callbacks.deliver(message);
        }
        self.desk.ask_for(|envelope| pattern.matches(envelope));
        self.activity += 1;
    }

    /// Gives the messages with `tag` back to the receives.
    pub fn remove_handler(&mut self, tag: Tag) {
        let callbacks = &mut self.desk.callbacks;
        callbacks.handlers.remove(&tag);
        for message in std::mem::take(&mut callbacks.arrived) {
            if message.tag() == tag {
                self.desk.unmatched.push(Context::WORLD, message);
            } else {
                callbacks.deliver(message);
            }
        }
        self.activity += 1;
    }

    /// Calls `handler` for each peer that leaves, after the handlers of its last messages. It covers
    /// the peers that have a link with this rank, or that a call has waited for.
    pub fn on_peer_gone(&mut self, handler: impl FnMut(Rank, Cause) + Send + 'static) {
        self.desk.callbacks.on_gone = Some(Box::new(handler));
    }

    /// Sends without waiting. What there is no room for is queued, which copies a slice and keeps a
    /// `Vec`, and goes out during later calls, in order with all other sends to that rank.
    ///
    /// Unless this fails, `on_complete` runs once, and never within this call: when a small message
    /// has been published, when the receiver has acknowledged a larger one, or when it has failed.
    ///
    /// # Errors
    ///
    /// [`Error::QueueFull`], [`Error::PeerGone`], [`Error::NoSuchRank`], [`Error::Unreachable`] and
    /// [`Error::TooLong`].
    pub fn start_send<'b>(
        &mut self,
        to: Rank,
        tag: Tag,
        bytes: impl Into<Cow<'b, [u8]>>,
        on_complete: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Result<(), Error> {
        self.enter()?;
        self.start(Envelope::world(to, tag), bytes.into(), Box::new(on_complete))
    }

    /// Moves everything on as far as it goes without waiting. Gives the number of callbacks run.
    ///
    /// # Errors
    ///
    /// Only those of every call: [`Error::Closed`] and [`Error::Forked`].
    pub fn progress(&mut self) -> Result<usize, Error> {
        self.enter()?;
        let before = self.desk.callbacks.count;
        self.turn(Look::Complete, &mut Posted::nothing(), &mut |_, _| ());
        Ok((self.desk.callbacks.count - before) as usize)
    }

    /// Like [`progress`](Self::progress), but waits for at most `timeout` until a callback has run.
    /// Gives 0 if none has.
    ///
    /// # Errors
    ///
    /// Those of `progress`.
    pub fn progress_timeout(&mut self, timeout: Duration) -> Result<usize, Error> {
        self.enter()?;
        let before = self.desk.callbacks.count;
        let ran = self.wait_until(Wait::Callback, Patience::For(timeout), |this| {
            match (this.desk.callbacks.count - before) as usize {
                0 => Poll::Pending,
                ran => Poll::Ready(Ok(ran)),
            }
        });
        if ran == Err(Error::Timeout) { Ok(0) } else { ran }
    }

    /// The send with `token` is off its queue. Its completion is due, unless it awaits the peer.
    pub(super) fn settle(&mut self, to: Rank, token: Option<Token>, outcome: Result<Sent, Error>) {
        let completions = &mut self.desk.peers.meet(to).outbox.completions;
        if outcome != Ok(Sent::Pending)
            && let Some(completion) = token.and_then(|token| completions.remove(&token))
        {
            self.desk.callbacks.complete(to, completion, outcome.map(drop));
        }
    }

    /// At the end, a message that can be received counts as complete.
    pub(super) fn complete_unacknowledged(&mut self) {
        for rank in self.desk.peers.iter().map(|(rank, _)| rank).collect::<Vec<_>>() {
            let completions = std::mem::take(&mut self.desk.peers.meet(rank).outbox.completions);
            for completion in completions.into_values() {
                self.desk.callbacks.complete(rank, completion, Ok(()));
            }
        }
        self.run_callbacks();
    }

    #[inline]
    pub(super) fn run_callbacks(&mut self) {
        if self.desk.callbacks.has_due() {
            let guard = CloseOnPanic(self);
            while guard.0.run_callback().is_some() {
                guard.0.assert_not_forked();
                guard.0.desk.callbacks.count += 1;
                guard.0.activity += 1;
            }
            std::mem::forget(guard);
        }
    }

    /// After the program's code has run within a call, which a child would carry on with its
    /// parent's links.
    pub(super) fn assert_not_forked(&self) {
        assert!(
            !self.host.is_forked(),
            "a child that was forked in a callback must not return from it"
        );
    }

    /// Completions go first, since they make room for the replies of handlers.
    fn run_callback(&mut self) -> Option<()> {
        let (peers, callbacks) = (&mut self.desk.peers, &mut self.desk.callbacks);
        if let Some((to, completion, outcome)) = callbacks.completed.pop_front() {
            if let Some(peer) = peers.get_mut(to) {
                peer.outbox.started = peer.outbox.started.saturating_sub(1);
            }
            completion(outcome);
        } else if let Some(message) = callbacks.arrived.pop_front() {
            peers.release(message.source(), Cost::of_message(&message));
            let tag = message.tag();
            let mut handler = callbacks.handlers.get_mut(&tag)?.take()?;
            handler(&mut Responder { endpoint: self }, message);
            self.desk.callbacks.handlers.insert(tag, Some(handler));
        } else {
            let (rank, cause) = callbacks.gone.pop_front()?;
            callbacks.on_gone.as_mut()?(rank, cause);
        }
        Some(())
    }
}

impl<P: Platform> StartSend for Endpoint<P> {
    fn start(&mut self, to: Envelope, bytes: Cow<'_, [u8]>, done: Completion) -> Result<(), Error> {
        let (rank, limit) = (to.peer, self.settings.max_queued);
        if self.desk.peers.named(rank)?.outbox.started >= limit {
            return Err(Error::QueueFull { rank, limit });
        }
        let token = self.new_token();
        let mut transfer = Transfer::new(to, Some(token));
        let sent = self.send_now(&mut transfer, Cargo::Bytes(&bytes))?;
        let outbox = &mut self.desk.peers.meet(rank).outbox;
        outbox.started += 1;
        if sent == Some(Sent::Done) {
            self.desk.callbacks.complete(rank, done, Ok(()));
        } else {
            outbox.completions.insert(token, done);
        }
        if sent.is_none() {
            self.enqueue(transfer, Keeper::Queue(bytes.into_owned()));
        }
        Ok(())
    }
}

/// A callback that panics may have cut a send or a receive short, so nothing may follow it.
struct CloseOnPanic<'a, P: Platform>(&'a mut Endpoint<P>);

impl<P: Platform> Drop for CloseOnPanic<'_, P> {
    fn drop(&mut self) {
        self.0.close(Farewell::Panicked);
    }
}
