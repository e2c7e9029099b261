//! The one loop in which every call waits: poll, spin, yield, sleep.

use std::task::Poll;
use std::time::Duration;

use super::Endpoint;
use super::intake::Intake;
use super::posted::Posted;
use crate::Error;
use crate::platform::{Host, Instant, Note, Platform, Wait};
use crate::route::Look;

/// Enough turns to get through a full FIFO of the default size, twice.
const LAST_TURNS: u32 = 8;

/// How long a call may wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Not at all: it fails with [`Error::WouldBlock`].
    None,
    /// This long, and then it fails with [`Error::Timeout`].
    For(Duration),
    /// Until this moment, and then it fails with [`Error::Timeout`].
    Until(Instant),
    /// For as long as it could still succeed.
    Endless,
}

impl Patience {
    /// The same, but starting at `now`, to be shared by several waits.
    pub fn starting(self, now: Instant) -> Self {
        if let Self::For(timeout) = self { Self::Until(now + timeout) } else { self }
    }

    fn deadline(self, now: Instant) -> Instant {
        match self {
            Self::None => now,
            Self::For(timeout) => now + timeout,
            Self::Until(deadline) => deadline,
            Self::Endless => Instant::NEVER,
        }
    }
}

/// The time, read only every few calls while calls come thick and fast.
#[derive(Debug, Default)]
pub(super) struct Clock {
    pub(super) now: Instant,
    calls_left: u32,
    stride: u32,
    /// When calls that take short cuts must next attend to everything else.
    chores_due: Instant,
}

impl Clock {
    const MAX_STRIDE: u32 = 32;
    const PERIOD: Duration = Duration::from_millis(1);

    /// Reads the time, for a caller that is about to take a whole turn.
    pub(super) fn put_off_chores(&mut self, host: &impl Host) -> Instant {
        self.chores_due = self.read(host) + Self::PERIOD;
        self.now
    }

    fn read(&mut self, host: &impl Host) -> Instant {
        let (last, now) = (self.now, host.now());
        let is_brisk = now - last < Self::PERIOD / 4;
        self.stride = if is_brisk { Self::MAX_STRIDE.min(self.stride + 1) } else { 0 };
        (self.now, self.calls_left) = (now, self.stride);
        now
    }
}

/// Learns from the length of a yield who else wants this core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Company {
    /// Nobody, so spinning is free.
    None,
    /// Someone who soon gives it back, like a peer. Spinning only delays that peer.
    Brief,
    /// Someone who keeps it. A sleeper gets it back sooner than a yielder, so do not yield for now.
    Greedy { until: Instant },
}

impl Company {
    /// A reply from a peer that is running comes well within this.
    const SPIN: Duration = Duration::from_micros(10);
    const SWITCH: Duration = Duration::from_nanos(1500);
    const TIME_SLICE: Duration = Duration::from_micros(500);
    const GRUDGE: Duration = Duration::from_millis(50);

    /// Spins or yields after `idle` without news. `false` if it is better to sleep.
    pub(crate) fn pause(&mut self, host: &impl Host, now: Instant, idle: Duration) -> bool {
        match *self {
            Self::None | Self::Greedy { .. } if idle < Self::SPIN => return true,
            Self::Greedy { until } if now < until => return false,
            _ => host.yield_core(),
        }
        *self = match host.now() - now {
            away if away > Self::TIME_SLICE => Self::Greedy { until: now + Self::GRUDGE },
            away if away > Self::SWITCH => Self::Brief,
            _ => Self::None,
        };
        true
    }
}

impl<P: Platform> Endpoint<P> {
    /// Every call starts here. So a rank that never waits still notices new links and deaths.
    #[inline(always)]
    pub(crate) fn enter(&mut self) -> Result<(), Error> {
        if self.is_brisk() { Ok(()) } else { self.do_chores() }
    }

    /// Counts a call, and says whether it can do without chores.
    #[inline(always)]
    pub(super) fn is_brisk(&mut self) -> bool {
        let is_brisk = self.clock.calls_left > 0 && !self.host.is_forked();
        self.clock.calls_left -= u32::from(is_brisk);
        is_brisk
    }

    #[cold]
    fn do_chores(&mut self) -> Result<(), Error> {
        self.check_open()?;
        let now = self.clock.read(&self.host);
        if now >= self.clock.chores_due {
            self.clock.chores_due = now + Clock::PERIOD;
            self.poll(Look::Quick, &mut Posted::satisfied());
            self.pump();
        }
        Ok(())
    }

    /// Makes the next call check whether the endpoint is open.
    pub(super) fn stop_clock(&mut self) {
        self.clock.calls_left = 0;
    }

    /// Nobody waits while holding a shared endpoint's lock.
    #[inline]
    pub(super) fn allowed(&self, patience: Patience) -> Patience {
        if self.is_shared { Patience::None } else { patience }
    }

    /// How many polls to take between two looks at the clock.
    #[inline]
    pub(super) fn polls(&self) -> u32 {
        if self.company == Company::Brief { 1 } else { P::Host::POLLS_PER_CLOCK }
    }

    #[inline]
    pub(super) fn poll(&mut self, look: Look, posted: &mut Posted<'_>) {
        self.desk.decline_unclaimed(posted.bound);
        self.desk.deferred = None;
        let mut intake = Intake { host: &self.host, desk: &mut self.desk, posted };
        self.activity += u64::from(self.routes.poll(self.clock.now, look, &mut intake));
    }

    /// Takes in what has arrived, runs callbacks, tries `attempt`, and sends what is queued.
    #[inline]
    pub(super) fn turn<'a, T>(
        &mut self,
        look: Look,
        posted: &mut Posted<'a>,
        attempt: &mut impl FnMut(&mut Self, &mut Posted<'a>) -> T,
    ) -> T {
        self.poll(look, posted);
        // A callback that panicked would free the buffer that a peer is writing to.
        if posted.window.is_none() {
            self.name_writer(posted);
            self.run_callbacks();
        }
        let outcome = attempt(self, posted);
        self.pump();
        outcome
    }

    /// Keeps the endpoint going until `attempt` is ready. Whatever could make it so must either
    /// arrive through a transport, or be something that `attempt` has found no room for.
    pub(crate) fn wait_until<T>(
        &mut self,
        what: Wait,
        patience: Patience,
        mut attempt: impl FnMut(&mut Self) -> Poll<Result<T, Error>>,
    ) -> Result<T, Error> {
        self.wait(what, patience, &mut Posted::nothing(), |this, _| attempt(this))
    }

    #[inline]
    pub(super) fn wait<'a, T>(
        &mut self,
        what: Wait,
        patience: Patience,
        posted: &mut Posted<'a>,
        mut attempt: impl FnMut(&mut Self, &mut Posted<'a>) -> Poll<Result<T, Error>>,
    ) -> Result<T, Error> {
        let patience = self.allowed(patience);
        let (mut deadline, mut idle_since) = (None, None);
        let mut look = Look::Quick;
        loop {
            let activity = self.activity;
            for _ in 0..if patience == Patience::None { 0 } else { self.polls() } {
                let look = std::mem::replace(&mut look, Look::Quick);
                if let Poll::Ready(outcome) = self.turn(look, posted, &mut attempt) {
                    return outcome;
                }
                if self.activity != activity {
                    break;
                }
                self.host.relax();
            }
            let now = self.clock.read(&self.host);
            let deadline = *deadline.get_or_insert_with(|| patience.deadline(now));
            if now >= deadline {
                return self.give_up(patience, posted, &mut attempt);
            }
            if self.activity != activity {
                idle_since = None;
                continue;
            }
            if let (Wait::Message(source, _), Some((peer, error))) = (what, self.desk.deferred)
                && source.is_none_or(|source| source == peer)
                && posted.bound.is_none()
            {
                return Err(error.into());
            }
            look = Look::Complete;
            let idle = now - *idle_since.get_or_insert(now);
            if (idle >= self.settings.spin_time || !self.company.pause(&self.host, now, idle))
                && let Poll::Ready(outcome) = self.nap(what, deadline, posted, &mut attempt)
            {
                return outcome;
            }
        }
    }

    /// Sleeps, unless a last turn after asking to be rung brings something.
    #[cold]
    fn nap<'a, T>(
        &mut self,
        what: Wait,
        deadline: Instant,
        posted: &mut Posted<'a>,
        attempt: &mut impl FnMut(&mut Self, &mut Posted<'a>) -> Poll<T>,
    ) -> Poll<T> {
        let activity = self.activity;
        self.routes.arm();
        self.is_dozing = true;
        let outcome = self.turn(Look::Complete, posted, attempt);
        self.is_dozing = false;
        let until = deadline.min(self.routes.alarm());
        if outcome.is_pending() && self.activity == activity && until > self.clock.now {
            self.host.note(Note::Sleeping(what));
            self.host.sleep(until);
            // No chore need delay the reply to what ended the sleep.
            self.clock.put_off_chores(&self.host);
        }
        self.routes.disarm();
        outcome
    }

    /// A call whose time is up still gets what had already arrived.
    fn give_up<'a, T>(
        &mut self,
        patience: Patience,
        posted: &mut Posted<'a>,
        attempt: &mut impl FnMut(&mut Self, &mut Posted<'a>) -> Poll<Result<T, Error>>,
    ) -> Result<T, Error> {
        for _ in 0..LAST_TURNS {
            let activity = self.activity;
            if let Poll::Ready(outcome) = self.turn(Look::Complete, posted, attempt) {
                return outcome;
            }
            if self.activity == activity {
                break;
            }
        }
        Err(if patience == Patience::None { Error::WouldBlock } else { Error::Timeout })
    }
}
