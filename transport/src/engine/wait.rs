//! The one way to wait: poll, spin, yield, and then arm, take a last look, and sleep.
//!
//! A wait is a series of *rounds*, with a [`Rest`] between them that needs no engine. So a thread
//! can release a lock for the rest, and a task or an event loop can sleep in its own way. Other
//! calls may then use up the very event that was to end the sleep. So the engine remembers how
//! things stood when it was armed, and its [alarm](Engine::alarm) goes off if they have changed.

use std::task::Poll;
use std::time::Duration;

use super::attempt::Miss;
use super::awaited::{Goal, Listing};
use super::client::Client;
use super::deadline::Deadline;
use super::fetch::Pulls;
use super::pace::Contention;
use super::request::RequestId;
use super::state::{Clock, Engine};
use crate::Error;
use crate::config::Settings;
use crate::platform::{Host, Instant, Note, Wait};
use crate::route::Look;

/// Enough turns to get through a full FIFO of the default size, twice.
pub(super) const LAST_TURNS: u32 = 8;

/// In how many pieces a thread spins, so that others get the lock in between.
pub(crate) const VISITS: u32 = 8;

/// What a waiter does between two rounds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rest {
    /// It goes straight on.
    None,
    /// Nothing has happened for this long.
    Spin(Duration),
    Sleep(Instant),
}

/// How far one wait has backed off.
#[derive(Default)]
pub(crate) struct Backoff<'a> {
    goal: Goal<'a>,
    listing: Listing,
    pub(crate) deadline: Deadline,
    /// The activity when it last changed, and the time.
    last_news: Option<(u64, Instant)>,
    /// How hard the next turn looks.
    look: Look,
    assumed: Contention,
    /// What its last yield has seen, until the engine learns of that.
    seen: Option<Contention>,
    /// How many rounds have had news.
    busy_rounds: u32,
    /// Spinning has stopped paying, so the next turn is the last look.
    is_tired: bool,
    is_armed: bool,
}

impl<'a> Backoff<'a> {
    /// A reply from a peer that is running comes well within this.
    const SPIN: Duration = Duration::from_micros(10);

    pub(crate) fn new(goal: impl Into<Goal<'a>>, deadline: Deadline) -> Self {
        Self { goal: goal.into(), deadline, ..Self::default() }
    }

    /// Shows the wait on the status board, until this is dropped.
    pub(crate) fn show<H: Host>(&mut self, engine: &mut Engine<H, impl Client<H>>) {
        engine.show(self.goal, self.deadline != Deadline::Never, &mut self.listing);
    }

    /// Rests by blocking this thread. It learns from the length of a yield who else wants the core.
    pub(crate) fn rest(&mut self, host: &impl Host, rest: Rest) {
        let (now, idle) = match (rest, self.last_news) {
            (Rest::Sleep(until), _) => return host.sleep(until),
            (Rest::Spin(idle), Some((_, since))) => (since + idle, idle),
            _ => return,
        };
        match self.assumed {
            Contention::None | Contention::Greedy { .. } if idle < Self::SPIN => {}
            Contention::Greedy { until } if now < until => self.is_tired = true,
            _ => self.seen = Some(Contention::by_yield(host, now)),
        }
    }
}

impl<H: Host, C: Client<H>> Engine<H, C> {
    /// Every call starts here. So a rank that never waits still notices new links and deaths.
    #[inline(always)]
    pub(crate) fn enter(&mut self) -> Result<(), Error> {
        if self.is_hot() { Ok(()) } else { self.look_around() }
    }

    /// The same for an attempt, which leaves the error to its operation.
    #[inline(always)]
    pub(crate) fn try_enter(&mut self) -> bool {
        self.is_hot() || self.look_around().is_ok()
    }

    /// Counts a call, and says whether it can do without a look at the clock.
    pub(super) fn is_hot(&mut self) -> bool {
        if self.clock.calls_left == 0 || self.core.host.is_forked() {
            return false;
        }
        self.clock.calls_left -= 1;
        true
    }

    /// How many polls to take between two looks at the clock.
    pub(crate) fn polls(&self) -> u32 {
        if self.pace.contention == Contention::Brief { 1 } else { H::POLLS_PER_CLOCK }
    }

    /// How many times a call looks at the links before it begins a wait, or lets go of the lock.
    pub(crate) fn spins(&self, deadline: Deadline) -> u32 {
        let spins = if deadline == Deadline::Now { 0 } else { 4 * (self.polls() - 1) };
        if self.is_shared { spins / VISITS } else { spins }
    }

    /// The same for a call that will take in what it finds, so that other threads need not poll.
    pub(crate) fn begin_receiving(&mut self, deadline: Deadline) -> u32 {
        self.pace.received_at = self.clock.now;
        self.spins(deadline)
    }

    /// What comes before a wait: it takes in frames while they follow each other within so many `spins`,
    /// until one of the requests has ended.
    pub(crate) fn spin_until(&mut self, any_of: &[RequestId], spins: u32) -> Result<(), Miss> {
        for _ in 0..LAST_TURNS {
            if self.has_ended(any_of) {
                return Ok(());
            }
            self.try_enter().then(|| self.collect_orphans()).ok_or(Miss::Busy)?;
            self.drain(spins, Pulls::Now)?;
        }
        Err(Miss::Busy)
    }

    #[cold]
    #[inline(never)]
    fn look_around(&mut self) -> Result<(), Error> {
        self.check_open()?;
        let now = self.clock.read(&self.core.host);
        if now >= self.clock.events_due {
            self.clock.events_due = now + Clock::PERIOD;
            self.poll(Look::Quick, true);
            self.settle();
        }
        Ok(())
    }

    /// Nobody waits while holding a shared endpoint's lock.
    pub(crate) fn allowed(&self, deadline: Deadline) -> Deadline {
        if self.is_shared { Deadline::Now } else { deadline }
    }

    /// Takes up to `polls` turns, and gives the wait's outcome or the rest to take.
    pub(crate) fn round<T>(
        &mut self,
        backoff: &mut Backoff<'_>,
        polls: u32,
        attempt: &mut impl FnMut(&mut Self, bool) -> Poll<Result<T, Error>>,
    ) -> Result<Result<T, Error>, Rest> {
        self.wake(backoff);
        self.collect_orphans();
        backoff.assumed = self.pace.learn(backoff.seen.take());
        if std::mem::take(&mut backoff.is_tired) {
            return self.last_look(backoff, attempt);
        }
        let activity = self.core.activity();
        for left in (0..if backoff.deadline == Deadline::Now { 0 } else { polls }).rev() {
            self.turn(std::mem::replace(&mut backoff.look, Look::Quick));
            let has_news = self.core.activity() != activity;
            backoff.busy_rounds = backoff.busy_rounds.wrapping_add(has_news.into());
            let is_thorough = if has_news { backoff.busy_rounds % 16 == 2 } else { left == 0 };
            if let Poll::Ready(outcome) = attempt(self, is_thorough) {
                return Ok(outcome);
            }
            if has_news {
                break;
            }
            self.host().relax();
        }
        let now = self.clock.read(&self.core.host);
        if now >= backoff.deadline.start(now) {
            return Ok(self.give_up_waiting(backoff.deadline, attempt));
        }
        if self.is_interrupted(backoff) {
            return Ok(Err(Error::Interrupted));
        }
        // A wait that other traffic keeps awake is shown too.
        if now - *backoff.listing.since.get_or_insert(now) > Clock::PERIOD {
            backoff.show(self);
        }
        let latest = self.core.activity();
        backoff.last_news.take_if(|&mut (seen, _)| seen != latest);
        let (_, since) = backoff.last_news.get_or_insert((latest, now));
        // What other tasks take straight from a link leaves no other trace.
        *since = self.pace.received_at.max(*since);
        let idle = now - *since;
        if latest != activity {
            return Err(Rest::None);
        }
        let Settings { spin_time, uncrowded_spin_time, .. } = self.core.settings;
        backoff.is_tired = idle >= uncrowded_spin_time.unwrap_or(spin_time);
        // One that stays awake must hear of callers and deaths as soon as a sleeper would.
        backoff.look =
            if idle >= spin_time && !backoff.is_tired { Look::Woken } else { Look::Complete };
        Err(if backoff.is_tired { Rest::None } else { Rest::Spin(idle) })
    }

    /// Whether this wait must fail. Start-up and a one-sided answer cannot be given up halfway.
    pub(crate) fn is_interrupted(&mut self, backoff: &Backoff<'_>) -> bool {
        self.heed_interrupt();
        self.interrupter.is_interrupted()
            && !matches!(backoff.goal.what, Wait::Others | Wait::Join | Wait::Answer(_))
    }

    /// Wakes every thread and task that waits, once for each interrupt.
    fn heed_interrupt(&mut self) {
        if self.interrupter.take_new() {
            self.core.requests.wake_all();
        }
    }

    #[cold]
    fn last_look<T>(
        &mut self,
        backoff: &mut Backoff<'_>,
        attempt: &mut impl FnMut(&mut Self, bool) -> Poll<Result<T, Error>>,
    ) -> Result<Result<T, Error>, Rest> {
        self.arm();
        self.turn(Look::Complete);
        let outcome = attempt(self, true);
        let until = backoff.deadline.start(self.clock.now).min(self.alarm());
        if outcome.is_pending() && until > self.clock.now {
            self.host().note(Note::Sleeping(backoff.goal.what));
            backoff.show(self);
            backoff.is_armed = true;
            return Err(Rest::Sleep(until));
        }
        self.disarm();
        if let Poll::Ready(outcome) = outcome { Ok(outcome) } else { Err(Rest::None) }
    }

    /// Ends the sleep of a wait, if it has slept.
    pub(crate) fn wake(&mut self, backoff: &mut Backoff<'_>) {
        if std::mem::take(&mut backoff.is_armed) {
            self.disarm();
            // Nothing need delay the reply to what ended the sleep.
            self.clock.events_due = self.clock.read(&self.core.host) + Clock::PERIOD;
        }
    }

    /// A call whose time is up still gets what had already arrived.
    pub(crate) fn give_up_waiting<T>(
        &mut self,
        deadline: Deadline,
        attempt: &mut impl FnMut(&mut Self, bool) -> Poll<Result<T, Error>>,
    ) -> Result<T, Error> {
        for _ in 0..LAST_TURNS {
            let activity = self.core.activity();
            self.turn(Look::Complete);
            if let Poll::Ready(outcome) = attempt(self, true) {
                return outcome;
            }
            if self.core.activity() == activity {
                break;
            }
        }
        if deadline != Deadline::Now {
            return Err(Error::Timeout);
        }
        self.give_way();
        Err(Error::WouldBlock)
    }

    /// A caller that polls in a loop is waiting too, and must let others have its core. Says whether
    /// many polls in a row have found nothing.
    pub(crate) fn give_way(&mut self) -> bool {
        let (activity, (seen, count)) = (self.core.activity(), self.pace.idle_polls);
        let count = if seen == activity { count.wrapping_add(1) } else { 1 };
        self.pace.idle_polls = (activity, count);
        if self.pace.is_crowded() || count.is_multiple_of(16) {
            self.pace.yield_core(&self.core.host);
        }
        count.is_multiple_of(64)
    }

    /// Among threads nobody can tell whether a peer that the cap holds up will ever be freed. So a
    /// sleeper warns of one, and gives the time at which it must look again.
    fn watch_standstill(&mut self) -> Instant {
        let is_watched = self.is_shared && !self.inbox.is_mpi;
        let Some(&peer) = self.inbox.fetches.blocked.first().filter(|_| is_watched) else {
            self.pace.standstill = None;
            return Instant::NEVER;
        };
        let (now, completions) = (self.clock.now, self.core.requests.completions);
        let new = (completions, now + self.core.settings.unmatched_timeout);
        self.pace.standstill.take_if(|standstill| standstill.0 != completions);
        let (_, due) = self.pace.standstill.get_or_insert(new);
        if now >= *due {
            *due = Instant::NEVER;
            self.core.host.note(Note::HeldUp(peer));
        }
        *due
    }

    /// Takes a turn for a caller that does not wait here, and gives the time.
    pub(crate) fn look(&mut self, look: Look) -> Instant {
        self.clock.events_due = self.clock.read(&self.core.host) + Clock::PERIOD;
        self.collect_orphans();
        self.heed_interrupt();
        self.turn(look);
        self.clock.now
    }

    /// Asks to be rung. All that is waited for must then be tried once more.
    #[inline(never)]
    pub(crate) fn arm(&mut self) {
        // With no news, this only adds to what was asked for last time.
        if !self.core.is_last_look() {
            self.disarm();
        }
        self.routes.arm();
        self.core.armed_at = Some(self.core.activity());
    }

    /// When a sleep must end, given all that has happened since [`arm`](Self::arm).
    #[inline(never)]
    pub(crate) fn alarm(&mut self) -> Instant {
        let is_called = self.orphans.is_any() || self.interrupter.is_new();
        if !self.core.is_last_look() || self.has_events() || is_called || self.is_closed {
            return Instant::default();
        }
        self.routes.alarm().min(self.watch_standstill()).min(self.condition_alarm())
    }

    /// Goes back to polling, and so sets off the [alarm](Self::alarm).
    #[inline(never)]
    pub(crate) fn disarm(&mut self) {
        if self.core.armed_at.take().is_some() && !self.is_closed {
            self.routes.disarm();
        }
    }
}
