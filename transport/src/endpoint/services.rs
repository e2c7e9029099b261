//! What collectives need of an endpoint, beyond its calls.

use std::task::Poll;

use super::outbox::{Cargo, Keeper, Transfer};
use super::peers::Standing;
use super::{Endpoint, Envelope, Message, Patience, Pattern};
use crate::platform::{Platform, Wait};
use crate::{Error, Rank};

impl<P: Platform> Endpoint<P> {
    /// Sends, unless a message that `objection` matches comes while it waits, or has come from a
    /// peer that is gone. It then gives that message.
    pub(crate) fn send_unless(
        &mut self,
        to: Envelope,
        bytes: &[u8],
        objection: Pattern,
    ) -> Result<Option<Message>, Error> {
        let cargo = Cargo::Bytes(bytes);
        let sent = self.begin_send(to, cargo).and_then(|caller| {
            let Some(caller) = caller else { return Ok(None) };
            let sent = self.wait_until(Wait::Room(to.peer), Patience::Endless, |this| {
                match this.resume_send(to.peer, caller, cargo)? {
                    Poll::Ready(()) => Poll::Ready(Ok(None)),
                    Poll::Pending => this.arrival(objection).map_ok(Some),
                }
            });
            self.abandon_send(to.peer, caller);
            sent
        });
        sent.or_else(|error| self.desk.take(objection).map(Some).ok_or(error))
    }

    /// Sends now or during later calls, unless the peer is out of reach.
    pub(crate) fn send_eventually(&mut self, to: Envelope, bytes: &[u8]) {
        let mut transfer = Transfer::new(to, None);
        if self.send_now(&mut transfer, Cargo::Bytes(bytes)) == Ok(None) {
            self.enqueue(transfer, Keeper::Queue(bytes.to_vec()));
        }
    }

    /// Like a receive, but its sender may be a process that has yet to connect.
    pub(crate) fn await_arrival(
        &mut self,
        pattern: Pattern,
        patience: Patience,
    ) -> Result<Message, Error> {
        self.enter()?;
        self.wait_until(Wait::Join, patience, |this| this.arrival(pattern))
    }

    fn arrival(&mut self, pattern: Pattern) -> Poll<Result<Message, Error>> {
        self.desk.ask_for(|envelope| pattern.matches(envelope));
        self.desk.take(pattern).map_or(Poll::Pending, |message| Poll::Ready(Ok(message)))
    }

    /// Whether there is a link to `rank`.
    fn has_peer(&self, rank: Rank) -> bool {
        self.desk.peers.get(rank).is_some_and(|peer| peer.standing == Standing::Up)
    }

    /// Fails unless the settings leave room for `count` more peers from outside the job.
    pub(crate) fn check_room_for_guests(&self, count: u32) -> Result<(), Error> {
        let guests = self.desk.peers.iter().filter(|&(r, _)| r.0 >= self.size && self.has_peer(r));
        let guests = guests.count() as u64 + u64::from(count);
        let (max_procs, extra_procs) = (self.settings.max_procs, self.settings.extra_procs);
        if guests > extra_procs.into() {
            return Err(Error::TooManyPeers { limit: extra_procs, setting: "extra_procs" });
        }
        if guests + self.job().local_ranks().len() as u64 > max_procs.into() {
            return Err(Error::TooManyPeers { limit: max_procs, setting: "max_procs" });
        }
        Ok(())
    }
}
