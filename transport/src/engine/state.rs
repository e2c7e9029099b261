//! The engine's parts, and what a front end may ask of them without a request.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::client::{Client, Frames};
use super::core::Core;
use super::counters::Counters;
use super::gapped::Stage;
use super::impatience::Impatience;
use super::inbox::Inbox;
use super::intake::News;
use super::interrupt::Interrupter;
use super::orphans::Orphans;
use super::pace::Pace;
use super::peer::{Peers, Standing};
use super::request::{Condition, RequestId};
use super::requests::Requests;
use crate::config::Settings;
use crate::job::Owner;
use crate::platform::{Host, Instant};
use crate::route::{Route, Routes};
use crate::{Error, Rank, Tag};

/// All that moves an endpoint's messages.
pub(crate) struct Engine<H: Host, C: Client<H>> {
    pub(crate) routes: Routes<H>,
    pub(crate) client: C,
    pub(crate) owner: Owner,
    pub(crate) orphans: Arc<Orphans>,
    /// It lies under a lock, and other threads may send and receive.
    pub(crate) is_shared: bool,
    pub(crate) interrupter: Interrupter,
    /// It is in no job that has a name, so the status board shows the first on which it listens.
    pub(crate) is_nameless: bool,
    /// How many events have been given out for the program's callbacks.
    pub(crate) callbacks_run: u64,
    /// The names on which the program listens.
    pub(super) listening: BTreeSet<String>,
    pub(crate) core: Core<H>,
    pub(super) inbox: Inbox,
    pub(super) news: News,
    /// Where an attempt packs bytes with gaps.
    pub(super) stage: Stage,
    /// The conditions that have not come true.
    pub(super) conditions: Vec<(RequestId, Condition<C::Awaited>)>,
    pub(super) impatience: Impatience,
    pub(super) clock: Clock,
    pub(crate) pace: Pace,
    /// New dynamic peers are turned away.
    pub(super) is_full: bool,
    pub(super) is_closed: bool,
}

/// The time, read only every few calls while calls come thick and fast.
#[derive(Debug, Default)]
pub(super) struct Clock {
    pub(super) now: Instant,
    pub(super) calls_left: u32,
    stride: u32,
    /// Every call must find out that the endpoint has closed.
    is_stopped: bool,
    /// When calls that never wait must next look for new peers and deaths.
    pub(super) events_due: Instant,
}

impl Clock {
    pub(super) const PERIOD: Duration = Duration::from_millis(1);
    const MAX_STRIDE: u32 = 32;

    pub(super) fn stop(&mut self) {
        (self.is_stopped, self.calls_left) = (true, 0);
    }

    pub(super) fn read(&mut self, host: &impl Host) -> Instant {
        let (last, now) = (self.now, host.now());
        let is_frequent = now - last < Self::PERIOD / 4 && !self.is_stopped;
        self.stride = if is_frequent { Self::MAX_STRIDE.min(self.stride + 1) } else { 0 };
        (self.now, self.calls_left) = (now, self.stride);
        now
    }
}

impl<H: Host, C: Client<H>> Engine<H, C> {
    pub(crate) fn new(host: H, routes: Routes<H>, settings: Settings, seat: (Rank, u32)) -> Self {
        let (orphans, (rank, size)) = (Arc::new(Orphans::new(host.waker())), seat);
        let (peers, requests) =
            (Peers::new(size, &settings, host.board().clone()), Requests::new(rank));
        Self {
            routes,
            client: C::default(),
            owner: Owner::new(),
            orphans,
            is_shared: false,
            interrupter: Interrupter::new(host.waker()),
            is_nameless: false,
            callbacks_run: 0,
            listening: BTreeSet::new(),
            inbox: Inbox::new(settings.mpi_ranks.is_some()),
            core: Core { host, settings, rank, requests, peers, frames: 0, armed_at: None },
            news: News::default(),
            stage: Stage::default(),
            conditions: Vec::new(),
            impatience: Impatience::default(),
            clock: Clock::default(),
            pace: Pace::default(),
            is_full: false,
            is_closed: false,
        }
    }

    /// Its client, and what that may do.
    pub(crate) fn split(&mut self) -> (&mut C, Frames<'_, H>) {
        let Self { client, core, inbox, routes, pace, .. } = self;
        (client, Frames { core, inbox, routes, pace })
    }

    pub(crate) fn host(&self) -> &H {
        &self.core.host
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.core.settings
    }

    pub(crate) fn rank(&self) -> Rank {
        self.core.rank
    }

    pub(crate) fn size(&self) -> u32 {
        self.core.peers.size
    }

    /// The time when the clock was last read.
    pub(crate) fn recently(&self) -> Instant {
        self.clock.now
    }

    pub(crate) fn check_open(&self) -> Result<(), Error> {
        match (self.host().is_forked(), self.is_closed) {
            (true, _) => Err(Error::Forked),
            (_, true) => Err(Error::Closed),
            _ => Ok(()),
        }
    }

    /// Whether a receive from any source may be waiting for a process that has yet to connect.
    pub(super) fn is_listening(&self) -> bool {
        !self.listening.is_empty()
    }

    /// Whether a simulator has killed this process, and is only running its destructors.
    pub(crate) fn is_dead(&self) -> bool {
        self.host().now() == Instant::NEVER
    }

    /// Whether a destructor may go near the queues and the links. A forked child has only copies of
    /// them, and a simulated death can leave them at any step.
    pub(crate) fn may_clean_up(&self) -> bool {
        self.check_open().is_ok() && !self.is_dead()
    }

    /// Chooses the route to `rank`, unless there is none or the peer is gone.
    pub(crate) fn route(&mut self, rank: Rank) -> Result<Route, Error> {
        self.core.peers.route(&mut self.routes, rank).map(|(route, _)| route)
    }

    /// Also starts a link.
    pub(crate) fn reach(&mut self, rank: Rank) -> Result<Route, Error> {
        self.core.peers.reach(&mut self.routes, rank)
    }

    /// Fails unless `rank` is any, or names a peer, which may have left.
    pub(crate) fn check_exists(&mut self, rank: Option<Rank>) -> Result<(), Error> {
        match rank.map(|rank| self.core.peers.named(rank)) {
            Some(Err(error @ Error::NoSuchRank { .. })) => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) fn standing(&mut self, rank: Rank) -> Standing {
        self.core.peers.meet(rank).standing
    }

    /// Names the cause of a time-out, if that is the loans which `peer` holds.
    pub(crate) fn why_not_lent(&mut self, peer: Rank) -> Error {
        let is_full = self.routes.local().usage(Some(peer)).is_full;
        if is_full { Error::LoansHeld { setting: "max_in_flight" } } else { Error::Timeout }
    }

    /// The peers that have a link.
    pub(crate) fn linked(&self) -> impl Iterator<Item = Rank> {
        self.core.peers.iter().filter(|(_, peer)| peer.standing == Standing::Up).map(|peer| peer.0)
    }

    /// The job's other ranks that are not known to have left, and the dynamic peers that have a link.
    pub(crate) fn peers(&self) -> Vec<Rank> {
        let standing = |rank| self.core.peers.get(rank).map(|peer| peer.standing);
        let members = (0..self.size()).map(Rank).filter(|&rank| {
            rank != self.rank() && !matches!(standing(rank), Some(Standing::Gone(_)))
        });
        members.chain(self.linked().filter(|rank| rank.0 >= self.size())).collect()
    }

    pub(crate) fn counters(&mut self, peer: Rank) -> Result<Counters, Error> {
        self.check_exists(Some(peer))?;
        let counters =
            self.core.peers.get(peer).map(|peer| peer.counters.total).unwrap_or_default();
        let usage = self.routes.local().usage(Some(peer));
        Ok(Counters { fragments_out: usage.fragments_out, loans_out: usage.loans_out, ..counters })
    }

    /// Whether a message waits to go to `peer`.
    pub(crate) fn has_queued(&self, peer: Rank) -> bool {
        self.core.peers.get(peer).is_some_and(|peer| peer.outbound.has_queued())
    }

    /// Gives the messages with `tag` to a handler, or back to the receives.
    pub(crate) fn set_handled(&mut self, tag: Tag, is_handled: bool) {
        if self.check_open().is_ok() {
            self.inbox.set_handled(&mut self.core, tag, is_handled);
        }
    }

    /// From now on new links are events, and so are those that are up.
    pub(crate) fn report_links(&mut self) {
        self.news.up = self.linked().filter(|&rank| rank != self.rank()).collect();
        self.news.reports_up = true;
    }

    /// From now on, departures are events.
    pub(crate) fn report_departures(&mut self) {
        self.news.reports_gone = true;
    }
}
