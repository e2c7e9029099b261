//! What every rank does around its scenario, so that the judge has all that it needs.

use std::sync::Arc;
use std::time::Duration;

use shmlink::{Any, Cause, Endpoint, Error, Platform, Rank};

use super::player::{ReceiveBy, Stop};
use super::{Played, Player};
use crate::check::Doing;
use crate::journal::Journal;
use crate::plan::Plan;

/// The waits for fragments start at this and double, which makes some seconds in all.
const FIRST_WAIT: Duration = Duration::from_micros(50);
const WAITS: u32 = 16;

/// One rank's whole part in a run. What comes of it is in the `journal`.
pub(crate) fn perform<P: Platform>(
    endpoint: Endpoint<P>,
    plan: &Arc<Plan>,
    journal: &Journal,
    play: fn(&mut Player<P>) -> Played,
) {
    let mut player = Player::new(endpoint, Arc::clone(plan), journal.clone());
    journal.open().ledger.began_at = Some(journal.now());
    journal.is_doing(Doing::Playing);
    if !plan.faults.is_empty() {
        player.watch_links();
    }
    // A violation is noted while the endpoint is open, and so before any echo of it.
    let ended = play(&mut player).and_then(|()| player.end());
    match ended.and_then(|()| Ok(player.endpoint.flush()?)) {
        Ok(()) => player.endpoint.finalize().unwrap_or_else(|error| journal.fail_with(&error)),
        Err(Stop::Violation(violation)) => journal.fail(violation),
        Err(Stop::Error(error)) => journal.fail_with(&error),
    }
    journal.is_doing(Doing::Done);
}

impl<P: Platform> Player<P> {
    /// Only the rank that ends a link knows why, and it may never again name that peer.
    fn watch_links(&mut self) {
        let journal = self.journal.clone();
        let watch = move |rank, cause| {
            if matches!(cause, Cause::Corrupt(_) | Cause::Unreachable) {
                journal.saw_gone(rank, cause);
            }
        };
        // Links that are made at start-up can also end there.
        let are_linked = self.plan.ranks <= self.settings.add_procs_cutoff;
        for peer in self.peers().into_iter().filter(|_| are_linked) {
            if let Err(Error::PeerGone { cause, .. }) = self.endpoint.prepare(peer) {
                watch(peer, cause);
            }
        }
        self.endpoint.on_peer_gone(watch);
    }

    fn end(&mut self) -> Played {
        self.mishaps.iter_mut().for_each(|(_, calls)| *calls = 0);
        self.tick();
        if let Some(victim) = self.plan.kill {
            if victim == self.rank() {
                self.journal.stage.perish(&self.journal);
            }
            self.hear_out(victim)?;
        }
        self.await_completions(|journal, _| journal.open().ledger.is_complete())?;
        self.journal.open().ledger.ended_at = Some(self.journal.now());
        self.journal.is_doing(Doing::Ending);
        if self.plan.scenario.ends_together {
            self.endpoint.flush()?;
            self.meet_survivors()?;
            self.look_for_extras()?;
            self.journal.open().ledger.leaked = self.count_leaks()?;
            // A rank that left now would give back what it has leaked.
            self.meet_survivors()?;
        }
        Ok(())
    }

    /// Receives all that `victim` has sent, up to the news of its death.
    fn hear_out(&mut self, victim: Rank) -> Played {
        loop {
            match self.fetch(Some(victim), None, ReceiveBy::Message) {
                Ok(()) => {}
                Err(Stop::Error(error)) => return Ok(self.journal.forgive(error)?),
                Err(violation) => return Err(violation),
            }
        }
    }

    fn meet_survivors(&mut self) -> Result<(), Error> {
        let world = self.endpoint.world();
        let survivors = world.lane(1).among(world.group().exclude(self.plan.kill.as_slice())?);
        survivors.map_or(Ok(()), |survivors| survivors.barrier(&mut self.endpoint))
    }

    /// Whatever arrives now is one too many.
    fn look_for_extras(&mut self) -> Played {
        loop {
            match self.endpoint.try_recv(Any, Any) {
                Ok(extra) => self.journal.receive(None, extra.source(), extra.tag(), &extra)?,
                Err(Error::WouldBlock) => return Ok(()),
                // Only where the victim was the last peer is its death reported again and again.
                Err(error) if self.plan.ranks == 2 => return Ok(self.journal.forgive(error)?),
                Err(error) => self.journal.forgive(error)?,
            }
        }
    }

    fn count_leaks(&mut self) -> Result<u32, Error> {
        let peers: Vec<_> = self.journal.open().ledger.accounts.keys().copied().map(Rank).collect();
        let mut waits = (0..WAITS).map(|doublings| FIRST_WAIT * (1 << doublings));
        loop {
            let mut out = self.endpoint.fragments_out()?;
            for &peer in &peers {
                out += self.endpoint.counters(peer)?.loans_out;
            }
            match waits.next() {
                Some(wait) if out > 0 => self.endpoint.sleep(wait)?,
                _ => return Ok(out),
            }
        }
    }
}
