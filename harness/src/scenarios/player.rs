//! One rank's endpoint, with every send and receive written down and checked.
//!
//! Once the plan's victim is gone, a call that names it does nothing, and so a scenario needs no
//! code for a death.

use std::fmt::{Debug, Display};
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use shmlink::config::Settings;
use shmlink::{Any, Endpoint, Error, Platform, Rank, Request, Tag};

use crate::check::{Doing, Kind, MessageId, Traffic, Violation};
use crate::journal::{Journal, Mishap};
use crate::plan::Plan;
use crate::seeded::{self, Purpose};

/// What an unmatched message costs its sender beside its bytes.
const MESSAGE_OVERHEAD_BYTES: u64 = 256;
const MAX_BURST: u64 = 16;
const MAX_BURST_BYTES: u64 = 2 << 20;
/// So short that it often runs out in the middle of a message.
const HASTE: Duration = Duration::from_micros(20);

/// Why a rank stops short.
#[derive(Debug)]
pub(crate) enum Stop {
    Violation(Violation),
    Error(Error),
}

impl From<Violation> for Stop {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(crate) type Played<T = ()> = Result<T, Stop>;

/// A way to send. Those that can give up are followed by a send that does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SendBy {
    Blocking,
    Starting,
    Lending,
    Trying,
    Hurrying,
    /// By a request, which [`Player::await_requests`] ends.
    Requesting,
    /// Likewise, and synchronously.
    Synchronizing,
}

/// A way to receive. Those that can give up are followed by a receive that does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReceiveBy {
    Buffer,
    Message,
    Probing,
    Trying,
    Hurrying,
    /// By a request, which is cancelled unless it ends at once.
    Cancelling,
    Requesting,
    Matching,
}

pub(crate) struct Player<P: Platform> {
    pub(crate) endpoint: Endpoint<P>,
    pub(crate) plan: Arc<Plan>,
    /// For the scenario's own choices at this rank.
    pub(crate) rng: ChaCha8Rng,
    pub(crate) journal: Journal,
    pub(super) traffic: Arc<Traffic>,
    pub(super) settings: Settings,
    /// Those yet to strike this rank, each after so many more calls.
    pub(super) mishaps: Vec<(Mishap, u64)>,
    requests: Vec<(MessageId, Request)>,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

impl<P: Platform> Player<P> {
    pub(super) fn new(endpoint: Endpoint<P>, plan: Arc<Plan>, journal: Journal) -> Self {
        let mut rng = seeded::rng(plan.seed, Purpose::Choices(journal.rank));
        let ranks = u64::from(plan.ranks);
        let calls = (2 * (plan.scenario.pairs)(ranks) * plan.messages / ranks).max(1);
        let mishaps = [(Mishap::Stall, plan.stall), (Mishap::Kill, plan.kill)].into_iter();
        let mishaps = mishaps.filter(|&(_, rank)| rank == Some(journal.rank));
        let mishaps = mishaps.map(|(mishap, _)| (mishap, rng.random_range(0..calls))).collect();
        let (traffic, settings) = (Arc::clone(&journal.traffic), plan.resolved_settings());
        let (requests, outgoing, incoming) = Default::default();
        Self {
            endpoint,
            plan,
            rng,
            journal,
            traffic,
            settings,
            mishaps,
            requests,
            outgoing,
            incoming,
        }
    }

    pub(crate) fn rank(&self) -> Rank {
        self.journal.rank
    }

    /// The rank so many places after this one, round the job.
    pub(crate) fn after(&self, places: u32) -> Rank {
        Rank((self.rank().0 + places) % self.plan.ranks)
    }

    /// The other ranks, starting with the next. A rank that is alone is its own peer.
    pub(crate) fn peers(&self) -> Vec<Rank> {
        (1..self.plan.ranks.max(2)).map(|places| self.after(places)).collect()
    }

    /// Counts a result of the scenario's own, which must be `right`.
    pub(crate) fn expect<T: PartialEq + Debug>(
        &mut self,
        what: impl Display,
        is: T,
        right: T,
    ) -> Played {
        self.tick();
        if is != right {
            let text = format!("at rank {}, {what} is {is:?}, not {right:?}", self.rank());
            return Err(Violation::new(Kind::WrongResult, self.rank(), text).into());
        }
        self.journal.open().ledger.results += 1;
        Ok(())
    }

    /// How many messages fit under a peer's cap on unmatched ones. This can be 0.
    fn room(&self) -> u64 {
        self.settings.max_unmatched / (self.plan.size.end() + MESSAGE_OVERHEAD_BYTES)
    }

    /// The plan's messages, in runs that ranks may all [post](Self::post) before they receive.
    pub(crate) fn bursts(&self) -> impl Iterator<Item = std::ops::Range<u64>> + use<P> {
        let by_memory = MAX_BURST_BYTES / self.plan.size.end().max(&1);
        let (burst, messages) =
            (self.room().min(by_memory).clamp(1, MAX_BURST), self.plan.messages);
        (0..messages.div_ceil(burst)).map(move |nth| nth * burst..messages.min((nth + 1) * burst))
    }

    /// Sends the next message to a rank that may itself be sending.
    pub(crate) fn post(&mut self, to: Rank, by: SendBy) -> Played {
        let by = match by {
            // A later message may pass a request, and the victim's death would then leave a gap.
            SendBy::Requesting | SendBy::Synchronizing if self.plan.kill != Some(self.rank()) => by,
            _ if self.room() == 0 => SendBy::Starting,
            SendBy::Requesting | SendBy::Synchronizing => SendBy::Blocking,
            _ => by,
        };
        self.send(to, by)
    }

    /// Sends the next message to `to`.
    pub(crate) fn send(&mut self, to: Rank, by: SendBy) -> Played {
        self.tick();
        if self.is_gone(to) {
            return Ok(());
        }
        if by == SendBy::Starting {
            self.await_completions(|journal, settings| journal.may_start(to, settings))?;
        }
        let (id, tag) = self.journal.begin(to, &mut self.outgoing);
        self.journal.is_doing(Doing::Sending(id));
        let sent = self.dispatch(id, tag, by);
        match sent {
            Ok(()) if by == SendBy::Starting => self.journal.started(id),
            Ok(()) if matches!(by, SendBy::Requesting | SendBy::Synchronizing) => {}
            Ok(()) => self.journal.sent(id),
            Err(error) => self.journal.forgive(error)?,
        }
        self.journal.is_doing(Doing::Playing);
        Ok(())
    }

    /// Waits for the sends that were made by requests.
    pub(crate) fn await_requests(&mut self) -> Played {
        for (id, mut request) in std::mem::take(&mut self.requests) {
            self.journal.is_doing(Doing::Sending(id));
            match self.endpoint.wait(&mut request) {
                Ok(_) => self.journal.sent(id),
                Err(error) => self.journal.forgive(error)?,
            }
        }
        self.journal.is_doing(Doing::Playing);
        Ok(())
    }

    fn dispatch(&mut self, id: MessageId, tag: Tag, by: SendBy) -> Result<(), Error> {
        let (endpoint, to, bytes) = (&mut self.endpoint, Rank(id.to), &self.outgoing[..]);
        let attempt = match by {
            SendBy::Blocking => Err(Error::WouldBlock),
            SendBy::Starting => endpoint.start_send(to, tag, bytes, self.journal.completion(id)),
            SendBy::Trying => endpoint.try_send(to, tag, bytes),
            SendBy::Hurrying => endpoint.send_timeout(to, tag, bytes, HASTE),
            SendBy::Requesting => {
                endpoint.isend(to, tag, bytes).map(|r| self.requests.push((id, r)))
            }
            SendBy::Synchronizing => {
                endpoint.issend(to, tag, bytes).map(|r| self.requests.push((id, r)))
            }
            SendBy::Lending => endpoint.loan_timeout(bytes.len(), HASTE).and_then(|mut loan| {
                loan.copy_from_slice(bytes);
                Ok(endpoint.send_loan_timeout(to, tag, loan, 50 * HASTE)?)
            }),
        };
        match attempt {
            Err(
                Error::WouldBlock
                | Error::Timeout
                | Error::TooLong { .. }
                | Error::LoansHeld { .. },
            ) => endpoint.send(to, tag, bytes),
            other => other,
        }
    }

    /// Receives the next message from `from`.
    pub(crate) fn recv(&mut self, from: Rank) -> Played {
        self.recv_matching(Some(from), None, ReceiveBy::Buffer)
    }

    /// Receives a message, or hears of the victim's death.
    pub(crate) fn recv_matching(
        &mut self,
        from: Option<Rank>,
        tag: Option<Tag>,
        by: ReceiveBy,
    ) -> Played {
        self.tick();
        if from.is_some_and(|from| self.is_gone(from)) {
            return Ok(());
        }
        self.fetch(from, tag, by).or_else(|stop| match stop {
            Stop::Error(error) => Ok(self.journal.forgive(error)?),
            violation => Err(violation),
        })?;
        self.journal.is_doing(Doing::Playing);
        Ok(())
    }

    pub(super) fn fetch(&mut self, from: Option<Rank>, tag: Option<Tag>, by: ReceiveBy) -> Played {
        self.journal.is_receiving(from, tag);
        if by == ReceiveBy::Message {
            let message = self.endpoint.recv(from, tag)?;
            return Ok(self.journal.receive(tag, message.source(), message.tag(), &message)?);
        }
        // Zeroed memory costs nothing until it is used.
        if self.incoming.is_empty() {
            self.incoming = vec![0; *self.plan.size.end() as usize];
        }
        let (endpoint, buffer) = (&mut self.endpoint, &mut self.incoming[..]);
        let attempt = match by {
            ReceiveBy::Buffer | ReceiveBy::Message => Err(Error::WouldBlock),
            ReceiveBy::Trying => endpoint.try_recv_into(from, tag, buffer),
            ReceiveBy::Hurrying => endpoint.recv_into_timeout(from, tag, buffer, HASTE),
            ReceiveBy::Cancelling | ReceiveBy::Requesting => endpoint.scope(|scope| {
                let mut request = scope.irecv_into(from, tag, buffer)?;
                if by == ReceiveBy::Cancelling && scope.test(&mut request)?.is_none() {
                    scope.cancel(&mut request)?;
                }
                scope.wait(&mut request)
            }),
            ReceiveBy::Matching => {
                endpoint.mprobe(from, tag).and_then(|it| endpoint.recv_matched_into(it, buffer))
            }
            ReceiveBy::Probing => endpoint.probe(from, tag).and_then(|status| {
                let fitting = status.len().min(buffer.len());
                endpoint.recv_into(status.source(), status.tag(), &mut buffer[..fitting])
            }),
        };
        let status = match attempt {
            Err(Error::WouldBlock | Error::Timeout | Error::Cancelled) => {
                endpoint.recv_into(from, tag, buffer)
            }
            other => other,
        }?;
        Ok(self.journal.receive(tag, status.source(), status.tag(), &buffer[..status.len()])?)
    }

    /// The earliest message from `from` that has not been received, if its number is below `end`.
    pub(crate) fn awaited(&self, from: Rank, end: u64) -> Option<MessageId> {
        let next = self.journal.open().arrivals.expected(from, None);
        (next.number < end && !self.is_gone(from)).then_some(next)
    }

    /// The source for a receive that `from` is sure to satisfy: any, unless `from` may die, since a
    /// receive from any source hears only of peers that it has a link with.
    pub(crate) fn any_or(&self, from: Rank) -> Option<Rank> {
        if self.plan.kill == Some(from) { Some(from) } else { Any.into() }
    }

    /// Keeps the endpoint going until `is_enough` of the sends that were started have completed.
    pub(super) fn await_completions(
        &mut self,
        is_enough: impl Fn(&Journal, &Settings) -> bool,
    ) -> Played {
        while !is_enough(&self.journal, &self.settings) {
            self.journal.is_doing(Doing::AwaitingCompletions);
            self.journal.check()?;
            self.endpoint.progress_timeout(Duration::MAX)?;
        }
        Ok(self.journal.check()?)
    }

    pub(super) fn is_gone(&self, rank: Rank) -> bool {
        self.plan.kill == Some(rank) && self.journal.open().ledger.bereaved_at.is_some()
    }

    /// Counts a call, and cues the mishaps that are due.
    pub(super) fn tick(&mut self) {
        self.mishaps.retain_mut(|(mishap, calls)| {
            let is_due = *calls == 0;
            if is_due {
                self.journal.stage.cue(&self.journal, *mishap, self.rng.random());
            }
            *calls = calls.saturating_sub(1);
            !is_due
        });
    }
}
