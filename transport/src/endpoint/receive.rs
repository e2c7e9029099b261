//! Receiving and probing.

use std::task::Poll;
use std::time::Duration;

use super::posted::{Found, Posted, Target};
use super::short_cuts::Keep;
use super::{Endpoint, Members, Message, Patience, Pattern, Status};
use crate::platform::{Host, Instant, Platform, Wait};
use crate::route::Route;
use crate::{Error, Rank, Tag};

impl<P: Platform> Endpoint<P> {
    /// Waits for the oldest message from `source` with `tag`. Either may be [`Any`](crate::Any).
    ///
    /// Messages from one sender arrive whole, once and in order.
    ///
    /// # Errors
    ///
    /// - [`Error::PeerGone`] once `source` has left and no message of its matches. From any source:
    ///   once for each linked peer that crashes, and whenever no possible sender remains.
    /// - [`Error::UnmatchedFull`] and [`Error::NoSender`], where it would otherwise wait for ever.
    /// - [`Error::NoSuchRank`] and [`Error::Unreachable`].
    #[inline]
    pub fn recv(
        &mut self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Message, Error> {
        self.recv_in(Pattern::world(source, tag), None, Patience::Endless)
    }

    /// Like [`recv`](Self::recv), but waits for at most `timeout`.
    ///
    /// # Errors
    ///
    /// Also [`Error::Timeout`], which loses nothing, even in the middle of a message.
    #[inline]
    pub fn recv_timeout(
        &mut self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        timeout: Duration,
    ) -> Result<Message, Error> {
        self.recv_in(Pattern::world(source, tag), None, Patience::For(timeout))
    }

    /// Like [`recv`](Self::recv), but never waits.
    ///
    /// # Errors
    ///
    /// Also [`Error::WouldBlock`].
    #[inline]
    pub fn try_recv(
        &mut self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Message, Error> {
        self.recv_in(Pattern::world(source, tag), None, Patience::None)
    }

    /// Like [`recv`](Self::recv), but copies the message to the start of `buffer`. The rest of the
    /// buffer may be overwritten too, by a message whose sender gave up or died.
    ///
    /// # Errors
    ///
    /// Also [`Error::BufferTooSmall`], which keeps the message.
    #[inline]
    pub fn recv_into(
        &mut self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        buffer: &mut [u8],
    ) -> Result<Status, Error> {
        self.recv_into_in(Pattern::world(source, tag), None, buffer, Patience::Endless)
    }

    /// Like [`recv_into`](Self::recv_into), but waits for at most `timeout`.
    ///
    /// # Errors
    ///
    /// Also [`Error::Timeout`], which loses nothing, even in the middle of a message.
    #[inline]
    pub fn recv_into_timeout(
        &mut self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        buffer: &mut [u8],
        timeout: Duration,
    ) -> Result<Status, Error> {
        self.recv_into_in(Pattern::world(source, tag), None, buffer, Patience::For(timeout))
    }

    /// Like [`recv_into`](Self::recv_into), but never waits.
    ///
    /// # Errors
    ///
    /// Also [`Error::WouldBlock`].
    #[inline]
    pub fn try_recv_into(
        &mut self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        buffer: &mut [u8],
    ) -> Result<Status, Error> {
        self.recv_into_in(Pattern::world(source, tag), None, buffer, Patience::None)
    }

    /// Waits for the message that [`recv`](Self::recv) would give, and leaves it to be received.
    ///
    /// # Errors
    ///
    /// Those of `recv`.
    pub fn probe(
        &mut self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Status, Error> {
        self.probe_in(Pattern::world(source, tag), None, Patience::Endless)
    }

    /// Like [`probe`](Self::probe), but waits for at most `timeout`.
    ///
    /// # Errors
    ///
    /// Also [`Error::Timeout`].
    pub fn probe_timeout(
        &mut self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
        timeout: Duration,
    ) -> Result<Status, Error> {
        self.probe_in(Pattern::world(source, tag), None, Patience::For(timeout))
    }

    /// Like [`probe`](Self::probe), but never waits.
    ///
    /// # Errors
    ///
    /// Also [`Error::WouldBlock`].
    pub fn try_probe(
        &mut self,
        source: impl Into<Option<Rank>>,
        tag: impl Into<Option<Tag>>,
    ) -> Result<Status, Error> {
        self.probe_in(Pattern::world(source, tag), None, Patience::None)
    }

    /// A receive in any message space. `senders` are those who could send in it, where `None` is
    /// the job and its guests.
    #[doc(hidden)]
    #[inline]
    pub fn recv_in(
        &mut self,
        pattern: Pattern,
        senders: Option<&dyn Members>,
        patience: Patience,
    ) -> Result<Message, Error> {
        self.enter()?;
        if let Some((status, payload)) = self.take_next(pattern, patience, Keep) {
            return Ok(Message { source: status.source, tag: status.tag, payload });
        }
        match self.find(&mut Posted::new(pattern, Target::Message, false), senders, patience)? {
            Found::Message(message) => Ok(message),
            _ => Ok(self.take_unmatched(pattern)),
        }
    }

    /// See [`recv_in`](Self::recv_in).
    #[doc(hidden)]
    #[inline(always)]
    pub fn recv_into_in(
        &mut self,
        pattern: Pattern,
        senders: Option<&dyn Members>,
        buffer: &mut [u8],
        patience: Patience,
    ) -> Result<Status, Error> {
        if let Some(status) = self.take_ready(pattern, buffer) {
            return Ok(status);
        }
        self.await_and_copy(pattern, senders, buffer, patience)
    }

    #[inline(never)]
    fn await_and_copy(
        &mut self,
        pattern: Pattern,
        senders: Option<&dyn Members>,
        buffer: &mut [u8],
        patience: Patience,
    ) -> Result<Status, Error> {
        self.enter()?;
        if let Some((status, ())) = self.take_next(pattern, patience, &mut *buffer) {
            return Ok(status);
        }
        self.find_and_copy(pattern, senders, buffer, patience)
    }

    /// See [`recv_in`](Self::recv_in).
    #[doc(hidden)]
    pub fn probe_in(
        &mut self,
        pattern: Pattern,
        senders: Option<&dyn Members>,
        patience: Patience,
    ) -> Result<Status, Error> {
        self.enter()?;
        self.find(&mut Posted::new(pattern, Target::Status, false), senders, patience)?;
        Ok(self.peek_unmatched(pattern))
    }

    #[inline(never)]
    fn find_and_copy(
        &mut self,
        pattern: Pattern,
        senders: Option<&dyn Members>,
        buffer: &mut [u8],
        patience: Patience,
    ) -> Result<Status, Error> {
        let mut posted = Posted::new(pattern, Target::Buffer(buffer), patience != Patience::None);
        if let Found::Copied(status) = self.find(&mut posted, senders, patience)? {
            return Ok(status);
        }
        let status = self.peek_unmatched(pattern);
        let too_small = Error::BufferTooSmall { needed: status.len, available: buffer.len() };
        let into = buffer.get_mut(..status.len).ok_or(too_small)?;
        into.copy_from_slice(&self.take_unmatched(pattern));
        Ok(status)
    }

    /// Waits for a match. [`Found::Unmatched`] from here means that it is among the unmatched.
    fn find(
        &mut self,
        posted: &mut Posted<'_>,
        senders: Option<&dyn Members>,
        patience: Patience,
    ) -> Result<Found, Error> {
        let pattern = posted.pattern.expect("a receive has a pattern");
        let patience = self.allowed(patience);
        if self.desk.unmatched.peek(pattern).is_some() {
            return Ok(Found::Unmatched);
        }
        if let Some(source) = pattern.source {
            if let (Route::SHARED_MEMORY, Some(mesh)) = (self.reach(source)?, self.routes.bare()) {
                mesh.focus(source);
            }
            // A caller that keeps timing out would copy the same bytes to and fro.
            if patience == Patience::Endless {
                posted.adopt(&mut self.desk, source);
            }
        }
        let what = Wait::Message(pattern.source, pattern.tag);
        let mut headway = None;
        let found = self.wait(what, patience, posted, |this, posted| {
            let is_unmatched = |this: &Self| this.desk.unmatched.peek(pattern).is_some();
            if let Some(source) = posted.bound {
                let may_invite = patience == Patience::Endless && pattern.source.is_some();
                this.read_shown(posted, source, may_invite);
            }
            // A sender that stalls in mid-message must not hold up the others.
            if let (Some(source), None) = (posted.bound, pattern.source)
                && (this.is_dozing || is_unmatched(this) && this.has_stalled(source, &mut headway))
            {
                this.spill(posted);
                posted.found = Some(Found::Unmatched);
            }
            match posted.found.take() {
                Some(Found::Unmatched) if !is_unmatched(this) => {
                    // The poll stopped early, so this turn is no ground for sleep.
                    this.activity += 1;
                    posted.has_doubts = true;
                }
                Some(found) => return Poll::Ready(Ok(found)),
                None => {}
            }
            if posted.bound.is_none() && (std::mem::take(&mut posted.has_doubts) || this.is_dozing)
            {
                this.desk.ask_for(|envelope| pattern.matches(envelope));
                this.check_hope(pattern, senders, patience)?;
            }
            Poll::Pending
        });
        found.inspect_err(|_| self.spill(posted))
    }

    /// Whether no more of the message from `source` has come for a while. `headway` is how much had,
    /// and when that was first seen.
    fn has_stalled(&mut self, source: Rank, headway: &mut Option<(usize, Instant)>) -> bool {
        const STALL: Duration = Duration::from_millis(1);
        let assembly = self.desk.peers.meet(source).assembly.as_ref();
        let (arrived, now) = (assembly.map_or(0, |assembly| assembly.arrived), self.host.now());
        headway.take_if(|&mut (before, _)| before != arrived);
        now - headway.get_or_insert((arrived, now)).1 > STALL
    }

    fn spill(&mut self, posted: &mut Posted<'_>) {
        if let Err((source, error)) = posted.spill(&mut self.desk)
            && let Ok(route) = self.route_to(source)
        {
            self.routes.transport(route).disconnect(source, error.into());
        }
        self.pump();
    }

    fn peek_unmatched(&self, pattern: Pattern) -> Status {
        self.desk.unmatched.peek(pattern).expect("it was just found").status()
    }

    fn take_unmatched(&mut self, pattern: Pattern) -> Message {
        let message = self.desk.take(pattern).expect("it was just found");
        self.pump();
        message
    }
}
