//! Sending.

use std::task::Poll;
use std::time::Duration;

use super::outbox::{Cargo, Keeper, Lane, Transfer};
use super::peers::{Peer, Standing};
use super::single_copy::Showing;
use super::{Endpoint, Envelope, Patience};
use crate::layout::Slot;
use crate::platform::{Host, Platform, Wait};
use crate::route::{Route, Sent, Token};
use crate::{Error, Rank, Tag};

impl<P: Platform> Endpoint<P> {
    /// Sends `bytes`, of any length, to the rank `to`, which may be this one.
    ///
    /// Once this returns the message can be received, even if this process is then killed. It waits
    /// only for room, for a link that has not been made, or while the receiver copies a large
    /// message, and takes in messages meanwhile.
    ///
    /// # Errors
    ///
    /// [`Error::PeerGone`], [`Error::NoSuchRank`], [`Error::Unreachable`], [`Error::TooLong`], and
    /// for a message to oneself [`Error::UnmatchedFull`].
    #[inline]
    pub fn send(&mut self, to: Rank, tag: Tag, bytes: &[u8]) -> Result<(), Error> {
        self.send_in(Envelope::world(to, tag), bytes, Patience::Endless)
    }

    /// Like [`send`](Self::send), but waits for at most `timeout`.
    ///
    /// # Errors
    ///
    /// Also [`Error::Timeout`]. No part of the message is then delivered, and the link stays good.
    #[inline]
    pub fn send_timeout(
        &mut self,
        to: Rank,
        tag: Tag,
        bytes: &[u8],
        timeout: Duration,
    ) -> Result<(), Error> {
        self.send_in(Envelope::world(to, tag), bytes, Patience::For(timeout))
    }

    /// Like [`send`](Self::send), but never waits, and so takes only what fits one fragment.
    /// [`start_send`](Self::start_send) takes any length.
    ///
    /// # Errors
    ///
    /// Also [`Error::WouldBlock`], and [`Error::TooLong`] beyond `max_frag_size`.
    #[inline]
    pub fn try_send(&mut self, to: Rank, tag: Tag, bytes: &[u8]) -> Result<(), Error> {
        self.send_in(Envelope::world(to, tag), bytes, Patience::None)
    }

    /// Makes the link to `peer` now, so that the first send does not wait for it. This waits until
    /// the peer next calls the library.
    ///
    /// # Errors
    ///
    /// [`Error::PeerGone`], [`Error::NoSuchRank`] and [`Error::Unreachable`].
    pub fn prepare(&mut self, peer: Rank) -> Result<(), Error> {
        self.enter()?;
        self.await_link(peer, Patience::Endless)
    }

    /// Waits until every message that was sent or started can be received even if this process then
    /// dies. After `send` that is so at once, unless the reliable layer is on.
    ///
    /// # Errors
    ///
    /// - [`Error::PeerGone`] if, since the last flush, a link under the reliable layer has ended
    ///   with messages unacknowledged, as when the retries ran out. The other peers' messages are
    ///   flushed all the same. A peer that has exited or crashed is no failure.
    /// - [`Error::UnmatchedFull`] if a message to oneself can never go.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.enter()?;
        self.wait_until(Wait::Flush, Patience::Endless, |this| {
            if this.has_queued(this.rank) {
                this.check_not_stuck_on_itself(this.rank)?;
            }
            this.poll_flush()
        })
    }

    pub(super) fn poll_flush(&mut self) -> Poll<Result<(), Error>> {
        let has_queued = self.desk.peers.backlog().iter().any(|&to| self.has_queued(to));
        if has_queued || !self.routes.is_flushed() {
            return Poll::Pending;
        }
        let stranded = self.desk.peers.stranded.take();
        Poll::Ready(stranded.map_or(Ok(()), |(rank, cause)| Err(Error::PeerGone { rank, cause })))
    }

    fn has_queued(&self, to: Rank) -> bool {
        self.desk.peers.get(to).is_some_and(|peer| !peer.outbox.queue.is_empty())
    }

    /// A send in any message space.
    #[doc(hidden)]
    #[inline(always)]
    pub fn send_in(&mut self, to: Envelope, bytes: &[u8], patience: Patience) -> Result<(), Error> {
        if bytes.len() <= Slot::FIRST_LEN && self.is_brisk() && self.send_in_slots(to, bytes) {
            return Ok(());
        }
        self.send_any_length(to, bytes, patience)
    }

    #[inline(never)]
    fn send_any_length(
        &mut self,
        to: Envelope,
        bytes: &[u8],
        patience: Patience,
    ) -> Result<(), Error> {
        self.enter()?;
        let is_short = (bytes.len() as u64) < self.settings.single_copy_min;
        if self.send_in_slots(to, bytes) || is_short && self.send_in_fragment(to, bytes) {
            return Ok(());
        }
        self.send_cargo(to, Cargo::Bytes(bytes), patience)
    }

    pub(super) fn send_cargo(
        &mut self,
        to: Envelope,
        cargo: Cargo<'_>,
        patience: Patience,
    ) -> Result<(), Error> {
        if patience == Patience::None {
            return self.send_without_waiting(to, cargo);
        }
        let transfer = Transfer::new(to, None);
        match cargo {
            Cargo::Bytes(bytes) if self.may_show(to.peer, bytes.len(), patience) => {
                let address = self.host.expose(bytes);
                let wait = self.settings.single_copy_wait;
                let showing = (address != 0).then_some(Showing::Possible { address, wait });
                let sent = self.send_and_wait(transfer.with(showing), cargo, patience);
                self.host.conceal(address, &mut []);
                sent
            }
            _ => self.send_and_wait(transfer, cargo, patience),
        }
    }

    #[inline]
    fn send_and_wait(
        &mut self,
        transfer: Transfer,
        cargo: Cargo<'_>,
        patience: Patience,
    ) -> Result<(), Error> {
        let to = transfer.envelope;
        let Some(caller) = self.begin_transfer(transfer, cargo)? else { return Ok(()) };
        let sent = self.wait_until(Wait::Room(to.peer), patience, |this| {
            this.check_not_stuck_on_itself(to.peer)?;
            this.resume_send(to.peer, caller, cargo)
        });
        sent.inspect_err(|_| self.abandon_send(to.peer, caller))
    }

    /// Any offer that this makes stays open, for the next try to find cleared.
    fn send_without_waiting(&mut self, to: Envelope, cargo: Cargo<'_>) -> Result<(), Error> {
        let route = self.reach(to.peer)?;
        let (len, limit) = (cargo.len() as u64, self.routes.max_body_bytes(route) as u64);
        if len > limit {
            return Err(Error::TooLong { len, limit, setting: "max_frag_size, in try_send," });
        }
        let attempt = |this: &mut Self| match this.send_now(&mut Transfer::new(to, None), cargo) {
            Ok(None) => Poll::Pending,
            outcome => Poll::Ready(outcome.map(drop)),
        };
        match attempt(self) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => self.wait_until(Wait::Room(to.peer), Patience::None, attempt),
        }
    }

    /// Sends what there is room for. Unless that is all, the message gets a place in the queue,
    /// and the caller must [resume](Self::resume_send) it until it has gone, or
    /// [abandon](Self::abandon_send) it.
    pub(crate) fn begin_send(
        &mut self,
        to: Envelope,
        cargo: Cargo<'_>,
    ) -> Result<Option<Token>, Error> {
        self.begin_transfer(Transfer::new(to, None), cargo)
    }

    #[inline]
    fn begin_transfer(
        &mut self,
        mut transfer: Transfer,
        cargo: Cargo<'_>,
    ) -> Result<Option<Token>, Error> {
        if self.send_now(&mut transfer, cargo)?.is_some() {
            return Ok(None);
        }
        let caller = self.new_token();
        self.enqueue(transfer, Keeper::Caller(caller));
        Ok(Some(caller))
    }

    pub(crate) fn resume_send(
        &mut self,
        to: Rank,
        caller: Token,
        cargo: Cargo<'_>,
    ) -> Poll<Result<(), Error>> {
        self.desk.peers.named(to)?;
        let Some((peer, mut lane)) = self.lane(to) else { return Poll::Pending };
        let Some(&(mut transfer, Keeper::Caller(first))) = peer.outbox.queue.front() else {
            return Poll::Pending;
        };
        if first != caller {
            return Poll::Pending;
        }
        peer.outbox.check_length(cargo.len())?;
        if peer.outbox.advance(&mut lane, &mut transfer, cargo).is_none() {
            peer.outbox.queue[0].0 = transfer;
            return lane.failure.map_or(Poll::Pending, |error| Poll::Ready(Err(error.into())));
        }
        peer.outbox.queue.pop_front();
        peer.counters.sent(cargo.len());
        peer.counters.single_copies_sent += u64::from(transfer.showing.is_some());
        Poll::Ready(Ok(()))
    }

    pub(crate) fn abandon_send(&mut self, to: Rank, caller: Token) {
        if let Some(peer) = self.desk.peers.get_mut(to) {
            peer.outbox.abandon(caller);
            self.pump();
        }
    }

    /// Sends what there is room for, unless other messages are ahead. Once that is all of it, gives
    /// the outcome of its last frame.
    #[inline]
    pub(super) fn send_now(
        &mut self,
        transfer: &mut Transfer,
        cargo: Cargo<'_>,
    ) -> Result<Option<Sent>, Error> {
        let to = transfer.envelope.peer;
        self.reach(to)?;
        self.desk.peers.get(to).inspect(|peer| peer.announce(&self.host, to, cargo.len()));
        let Some((peer, mut lane)) = self.lane(to) else { return Ok(None) };
        peer.outbox.check_length(cargo.len())?;
        if !peer.outbox.queue.is_empty() {
            return Ok(None);
        }
        let sent = peer.outbox.advance(&mut lane, transfer, cargo);
        if let Err(error) = peer.outbox.check_lane(&mut lane, transfer) {
            self.desk.peers.add_to_backlog(to);
            return Err(error);
        }
        Ok(sent.inspect(|_| peer.counters.sent(cargo.len())))
    }

    pub(super) fn enqueue(&mut self, transfer: Transfer, keeper: Keeper) {
        let peer = self.desk.peers.meet(transfer.envelope.peer);
        peer.counters.waits += 1;
        peer.outbox.queue.push_back((transfer, keeper));
        self.desk.peers.add_to_backlog(transfer.envelope.peer);
    }

    /// Sends what the outboxes hold, as far as there is room.
    #[inline]
    pub(super) fn pump(&mut self) {
        if self.desk.peers.backlog().is_empty() {
            return;
        }
        for place in 0..self.desk.peers.backlog().len() {
            let rank = self.desk.peers.backlog()[place];
            while let Some((token, outcome)) = self.pump_one(rank) {
                self.settle(rank, token, outcome);
            }
        }
        self.desk.peers.trim_backlog();
    }

    /// Gives the outcome of the first queued message, if that is now off the queue.
    fn pump_one(&mut self, to: Rank) -> Option<(Option<Token>, Result<Sent, Error>)> {
        self.reach(to).ok()?;
        let (Peer { outbox, counters, .. }, mut lane) = self.lane(to)?;
        outbox.send_control(&mut lane)?;
        let (mut transfer, keeper) = outbox.queue.pop_front()?;
        let cargo = match &keeper {
            Keeper::Caller(_) => None,
            Keeper::Queue(bytes) => Some(Cargo::Bytes(bytes)),
            Keeper::Loan(loan) => Some(Cargo::Loan(loan)),
        };
        let outcome = cargo.and_then(|cargo| match outbox.check_length(cargo.len()) {
            Ok(()) => {
                let Some(sent) = outbox.advance(&mut lane, &mut transfer, cargo) else {
                    return outbox.check_lane(&mut lane, &transfer).err().map(Err);
                };
                counters.sent(cargo.len());
                Some(Ok(sent))
            }
            Err(error) => Some(Err(error)),
        });
        match outcome {
            None => outbox.queue.push_front((transfer, keeper)),
            Some(_) => self.activity += 1,
        }
        Some((transfer.token, outcome?))
    }

    /// Chooses the route to `rank`, and starts a link, unless that has been done.
    #[inline]
    pub(crate) fn reach(&mut self, rank: Rank) -> Result<Route, Error> {
        let route = self.route_to(rank)?;
        let peer = self.desk.peers.meet(rank);
        if matches!(peer.standing, Standing::Unlinked | Standing::Watched) {
            peer.standing = Standing::Linking;
            self.routes.transport(route).connect(rank);
        }
        Ok(route)
    }

    #[inline]
    pub(super) fn route_to(&mut self, rank: Rank) -> Result<Route, Error> {
        let peer = self.desk.peers.named(rank)?;
        peer.route = peer.route.or_else(|| self.routes.choose(rank));
        peer.route.ok_or(Error::Unreachable { rank })
    }

    pub(crate) fn await_link(&mut self, rank: Rank, patience: Patience) -> Result<(), Error> {
        self.reach(rank)?;
        self.wait_until(Wait::Link(rank), patience, |this| {
            let is_up = this.desk.peers.named(rank)?.standing == Standing::Up;
            if is_up { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
    }

    /// The way to `rank`, if it is up and has been [reached](Self::reach).
    #[inline]
    pub(super) fn lane(&mut self, rank: Rank) -> Option<(&mut Peer, Lane<'_, P::Host>)> {
        let Self { host, routes, desk, activity, is_dozing, .. } = self;
        let peer = desk.peers.get_mut(rank).filter(|peer| peer.standing == Standing::Up)?;
        let route = peer.route?;
        Some((
            peer,
            Lane {
                host,
                routes,
                route,
                peer: rank,
                activity,
                failure: None,
                is_dozing: *is_dozing,
            },
        ))
    }

    /// A rank that waits to send to itself receives nothing meanwhile.
    fn check_not_stuck_on_itself(&self, to: Rank) -> Result<(), Error> {
        let peers = &self.desk.peers;
        if to == self.rank && self.is_dozing && peers.get(to).is_some_and(|p| p.ledger.is_stuck()) {
            return Err(peers.unmatched_full(to));
        }
        Ok(())
    }

    pub(super) fn new_token(&mut self) -> Token {
        self.tokens += 1;
        Token(self.tokens)
    }
}
