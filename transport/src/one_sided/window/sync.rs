//! Flushes, fences and signals.

use std::sync::atomic::Ordering::Relaxed;

use super::parts::{Part, Window};
use crate::client::Await;
use crate::link::Cells;
use crate::one_sided::memory::test_access;
use crate::one_sided::origin::{Origin, quiet};
use crate::{Endpoint, Error, Platform, Rank};

/// A program that polls memory moves its messages on, and lets others have its core, once in so many calls.
const POLLS_PER_TURN: u32 = 256;
const POLLS_PER_CROWDED_TURN: u32 = 32;

/// What one member tells another. They are counted, so none is lost and none waits for credit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// The receiver may access the sender's data.
    Post,
    /// The sender has made its accesses to the receiver's data.
    Complete,
}

#[cold]
fn take_turn<P: Platform>(endpoint: &mut Endpoint<P>) -> Result<(), Error> {
    let is_crowded = endpoint.engine.pace.is_crowded();
    endpoint.engine.client.origin.polls =
        if is_crowded { POLLS_PER_CROWDED_TURN } else { POLLS_PER_TURN };
    endpoint.progress()?;
    if is_crowded {
        endpoint.engine.pace.pause(&endpoint.engine.core.host);
    }
    Ok(())
}

impl<P: Platform> Window<P> {
    /// Orders this thread's loads, stores and direct accesses, and serves other members.
    pub fn sync(&self, origin: &mut impl Origin<P>) -> Result<(), Error> {
        self.keep_going(origin)?;
        Cells::<P::Memory>::quiet();
        Ok(())
    }

    /// For any call that a program may repeat until another member has done something.
    pub fn keep_going(&self, origin: &mut impl Origin<P>) -> Result<(), Error> {
        origin.visit(|endpoint| {
            let Some(left) = endpoint.engine.client.origin.polls.checked_sub(1) else {
                return take_turn(endpoint);
            };
            endpoint.engine.client.origin.polls = left;
            if self.is_served() {
                endpoint.engine.enter()?;
                endpoint.serve_requests();
            }
            Ok(())
        })
    }

    /// Waits until this rank's accesses to a member's data are complete there.
    pub fn flush(&self, origin: &mut impl Origin<P>, member: Rank) -> Result<(), Error> {
        let part = self.part(member)?;
        if self.has_sent.load(Relaxed) {
            self.quiet(origin, part).map_err(|error| self.translate(error))?;
        }
        self.sync(origin)
    }

    pub(super) fn quiet(
        &self,
        origin: &mut impl Origin<P>,
        part: &Part<P::Memory>,
    ) -> Result<(), Error> {
        quiet(origin, (part.peer, part.control_at.number))
    }

    /// The same for every member.
    pub fn flush_all(&self, origin: &mut impl Origin<P>) -> Result<(), Error> {
        self.quiet_all(origin).and_then(|()| self.sync(origin))
    }

    /// A member that is gone does not keep the accesses to the others from completing.
    fn quiet_all(&self, origin: &mut impl Origin<P>) -> Result<(), Error> {
        if !self.has_sent.load(Relaxed) {
            return Ok(());
        }
        let member = |peer: &Rank| self.members.space.roster.member(*peer);
        let members = origin.visit(|endpoint| {
            Ok(Vec::from_iter(endpoint.engine.client.origin.unquiet.keys().filter_map(member)))
        })?;
        let outcomes = members.into_iter().map(|it| self.quiet(origin, &self.parts[it.0 as usize]));
        outcomes.fold(Ok(()), Result::and).map_err(|error| self.translate(error))
    }

    /// Waits until every member has called this. All their earlier accesses are then complete.
    pub fn fence(&self, origin: &mut impl Origin<P>) -> Result<(), Error> {
        self.check(origin)?;
        let flushed = self.quiet_all(origin);
        let met = match &self.fences {
            Some(fences) => self.exchange_puts(origin, fences).map_err(|it| self.translate(it)),
            None => {
                Cells::<P::Memory>::fence();
                origin.barrier_of(&self.members)
            }
        };
        flushed.and(met)
    }

    /// Sends a signal. A member that takes it sees all that this rank has done to its data before.
    pub fn signal(
        &self,
        origin: &mut impl Origin<P>,
        signal: Signal,
        to: Rank,
    ) -> Result<(), Error> {
        let cell = (self.part(to)?, self.block().signals(signal as usize, self.own()));
        self.bump(origin, cell, true).map_err(|error| self.translate(error))
    }

    /// Takes a signal from each of some members. Unless it `may_wait`, it takes none if one has yet
    /// to come. Says whether it has taken them.
    pub fn take_signals(
        &self,
        origin: &mut impl Origin<P>,
        (signal, from): (Signal, &[Rank]),
        may_wait: bool,
    ) -> Result<bool, Error> {
        self.check(origin)?;
        for &member in from {
            let part = self.part(member)?;
            let index = self.block().signals(signal as usize, member.0 as usize);
            let awaited = self.change_of(index, part.taken[signal as usize].load(Relaxed), [part]);
            let has_come = match may_wait {
                true => origin.wait_for(awaited).map(|()| true),
                false => origin.visit(|endpoint| {
                    let has_come = test_access(&mut endpoint.engine, &awaited)?;
                    if !has_come {
                        endpoint.progress()?;
                        endpoint.engine.give_way();
                    }
                    Ok(has_come)
                }),
            };
            if !has_come.map_err(|error| self.translate(error))? {
                return Ok(false);
            }
        }
        for member in from {
            self.parts[member.0 as usize].taken[signal as usize].fetch_add(1, Relaxed);
        }
        Ok(true)
    }

    /// The wait until a cell of this rank's control block is no longer `seen`, or one of `writers` is gone.
    pub(super) fn change_of<'a>(
        &self,
        index: usize,
        seen: u32,
        writers: impl IntoIterator<Item = &'a Part<P::Memory>>,
    ) -> Await {
        let control = self.control.clone();
        let peers = writers.into_iter().filter(|part| !part.is_own).map(|part| part.peer);
        Await::Cells(Box::new(move || control.load::<u32>(index) != seen), peers.collect())
    }
}
