//! The one loop. A *turn* takes in what has arrived, and moves on all that can move.

use super::attempt::Miss;
use super::client::Client;
use super::deadline::Deadline;
use super::fetch::{Fetcher, Pulls};
use super::intake::Intake;
use super::state::Engine;
use crate::platform::Host;
use crate::route::{Look, Routes};

/// For so many of the posted receives, a link asks for the next entries early.
const MAX_EXPECTED: usize = 7;
/// In a row of receives, every so many look whether the messages of the earlier ones have come.
const ROW: usize = 8;
/// A receive that follows one which has found its message has so many spins to find its own.
const ROW_SPINS: u32 = 16;
/// Beyond this, a request takes little time beside the copy.
const SHORT_BYTES: usize = 4096;

impl<H: Host, C: Client<H>> Engine<H, C> {
    /// This and the like stay out of line, so that tests share the simulator's optimised copies.
    #[inline(never)]
    pub(crate) fn turn(&mut self, look: Look) {
        self.poll(look, false);
        if !self.impatience.is_empty() {
            self.impatience.run(&mut self.core, &mut self.routes);
        }
        self.settle();
        if !self.conditions.is_empty() {
            self.try_conditions();
        }
        if std::mem::take(&mut self.news.has_doubts) && self.is_shared {
            self.review();
        }
    }

    /// Hears of new links and deaths and, unless it `is_only_listening`, takes in frames. Says whether there was news.
    pub(crate) fn poll(&mut self, look: Look, is_only_listening: bool) -> bool {
        if self.is_full != self.core.peers.has_left_too_much() {
            self.is_full ^= true;
            self.routes.local().set_full(self.is_full);
        }
        self.inbox.post_calls(&mut self.core);
        let now = self.clock.now;
        let (routes, mut intake) = self.intake(is_only_listening);
        let has_news = routes.poll(now, look, &mut intake);
        self.core.frames += u64::from(has_news);
        has_news
    }

    /// A turn of just the next link to have an entry, within so many `spins`. That is all that a turn
    /// would do while nothing waits to go, and it sees the entry sooner.
    #[inline(never)]
    pub(crate) fn drain(&mut self, spins: u32, pulls: Pulls) -> Result<(), Miss> {
        if self.has_work() || !self.conditions.is_empty() || !self.impatience.is_empty() {
            return Err(Miss::Busy);
        }
        if self.routes.busy_links().is_none() && self.routes.is_local() {
            let has_news = self.poll(Look::Spinning(spins), false);
            self.settle_with(pulls);
            return has_news.then_some(()).ok_or(Miss::Quiet);
        }
        let peer = self.await_entry(spins)?;
        let expected = self.inbox.posted.len().saturating_sub(1).min(MAX_EXPECTED) as u32;
        let (routes, mut intake) = self.intake(false);
        let has_news =
            routes.bare().is_some_and(|mesh| mesh.poll_link(peer, expected, &mut intake));
        self.core.frames += 1;
        self.settle_with(pulls);
        has_news.then_some(()).ok_or(Miss::Busy)
    }

    /// Now and then takes in what has come for a row of receives. If the next, of `len` bytes, should look for its
    /// message first, gives the spins for that. A look holds up the sends that may follow, so it is only for short messages.
    #[inline(always)]
    pub(crate) fn catch_up(&mut self, len: usize) -> Option<u32> {
        let is_due = self.inbox.posted.len() % ROW == ROW - 1;
        let looks = (self.pace.is_behind || is_due)
            && len <= SHORT_BYTES
            && (!is_due || self.drain_at_once());
        looks.then(|| {
            if self.pace.is_behind {
                ROW_SPINS.min(self.begin_receiving(Deadline::Never))
            } else {
                0
            }
        })
    }

    #[inline(never)]
    fn drain_at_once(&mut self) -> bool {
        self.try_enter().then(|| self.collect_orphans()).is_some()
            && self.drain(0, Pulls::Later).is_ok()
    }

    fn intake(&mut self, is_only_listening: bool) -> (&mut Routes<H>, Intake<'_, H, C>) {
        let Self { routes, core, inbox, client, news, .. } = self;
        (inbox.has_served, news.deferred) = (false, None);
        (routes, Intake { core, inbox, client, news, is_only_listening })
    }

    /// Whether a turn has something to do even if nothing arrives.
    #[inline(always)]
    pub(crate) fn has_work(&self) -> bool {
        !self.core.peers.busy.is_empty()
            || self.core.requests.started > 0
            || self.inbox.fetches.is_due
            || self.has_events()
    }

    /// Does all that needs the links, and so has had to wait for the end of a poll or of a change.
    pub(crate) fn settle(&mut self) {
        self.settle_with(Pulls::Now);
    }

    /// The start of an operation leaves the `pulls` for later. One takes long, and would keep the sends
    /// that are started next from a peer who could be pulling those meanwhile.
    #[inline(always)]
    pub(super) fn settle_with(&mut self, pulls: Pulls) {
        let Self { inbox, core, .. } = self;
        if inbox.contest.is_stirred() || inbox.fetches.is_due || !core.peers.busy.is_empty() {
            self.run_chores(pulls);
        }
    }

    #[inline(never)]
    fn run_chores(&mut self, pulls: Pulls) {
        let Self { core, routes, inbox, .. } = self;
        loop {
            while inbox.contest.is_stirred() || inbox.fetches.is_due {
                // A late match claims its message, and the sender is then bound until the pull.
                let pulls = if inbox.contest.is_stirred() { Pulls::Now } else { pulls };
                let mut fetcher = Fetcher { inbox, core, routes };
                fetcher.match_late();
                fetcher.run_fetches(pulls);
                core.frames += 1;
            }
            for place in 0..core.peers.busy.len() {
                core.pump(routes, core.peers.busy[place]);
            }
            core.peers.trim_busy();
            if core.requests.calls.is_empty() {
                inbox.fetches.is_due |= !inbox.fetches.pulls.is_empty();
                return;
            }
            inbox.post_calls(core);
        }
    }
}
