//! What lies under the lock.
//!
//! No wake-up is lost, because [`Hub::tidy`] restores three things before each release of the lock:
//!
//! 1. The waiter of each request that has ended is being woken.
//! 2. If a thread waits, then someone polls, is being woken to poll, or stands by.
//! 3. If the poller sleeps, either the engine's alarm allows that, or the poller is being woken.
//!
//! While one thread receives in quick succession it polls for all, and handing that duty back and
//! forth would cost a system call for each message. So a thread that has long been waiting *stands
//! by* instead: it looks in now and then, and takes over once the other has stopped. Each look
//! disturbs that one, so the pauses double for as long as it goes on.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use crate::client::{Awaited, Engine};
use crate::engine::{Backoff, Deadline, Listing, RequestId, Rest, VISITS};
use crate::platform::{Host, Instant, Note, Platform};
use crate::route::Look;
use crate::{Endpoint, Error};

/// In `spin_time`s.
const SHORTEST_STANDBY: u32 = 4;
const LONGEST_STANDBY: u32 = 64;

/// One thread's wait.
pub(super) struct Waiter<'a> {
    any_of: &'a [RequestId],
    /// Its place among the waiters, and when it began.
    key: (u64, Instant),
    pub(super) backoff: Backoff<'a>,
    waker: Waker,
    is_poller: bool,
    /// How long it will next stand by.
    pause: u32,
}

/// What a waiting thread does next, without the lock.
pub(super) enum Next {
    Return(Result<(), Error>),
    Park(Instant),
    Rest(Rest),
}

pub(super) struct Hub<P: Platform> {
    pub(super) endpoint: Endpoint<P>,
    /// The threads that wait, oldest first. One that is running has no waker here.
    waiters: BTreeMap<(u64, Instant), Option<Waker>>,
    waits: u64,
    /// The rest that the poller is taking, if there is one.
    poller: Option<Rest>,
    /// The waiter that will soon look in by itself.
    standby: Option<(u64, Instant)>,
    /// Ends the sleep of the poller.
    alarm: Waker,
}

impl<P: Platform> Hub<P> {
    pub(super) fn new(endpoint: Endpoint<P>) -> Self {
        let (waiters, alarm) = (BTreeMap::new(), endpoint.engine.host().waker());
        Self { endpoint, waiters, waits: 0, poller: None, standby: None, alarm }
    }

    /// Has `waker` woken when one of the requests ends, and ends any that is hopeless.
    pub(super) fn watch(
        &mut self,
        any_of: &[RequestId],
        waker: &Waker,
        listing: &mut Listing,
    ) -> Poll<Result<(), Error>> {
        let engine = &mut self.endpoint.engine;
        if engine.test_any(any_of, Deadline::Never, true)?.is_ready() {
            return Poll::Ready(Ok(()));
        }
        if engine.interrupter.is_interrupted() {
            return Poll::Ready(Err(Error::Interrupted));
        }
        let goal = engine.await_any(any_of, Some(waker));
        engine.show(goal, false, listing);
        Poll::Pending
    }

    pub(super) fn enlist<'a>(
        &mut self,
        any_of: &'a [RequestId],
        by: Deadline,
        waker: Waker,
    ) -> Waiter<'a> {
        self.waits += 1;
        let engine = &mut self.endpoint.engine;
        let (key, goal) =
            ((self.waits, engine.host().now()), engine.await_any(any_of, Some(&waker)));
        self.waiters.insert(key, None);
        let mut backoff = Backoff::new(goal, by);
        backoff.deadline.start(key.1);
        Waiter { any_of, key, backoff, waker, is_poller: false, pause: SHORTEST_STANDBY }
    }

    /// One step of a thread's wait.
    pub(super) fn step(&mut self, waiter: &mut Waiter<'_>) -> Next {
        self.standby.take_if(|&mut key| key == waiter.key);
        if std::mem::take(&mut waiter.is_poller) {
            self.endpoint.engine.wake(&mut waiter.backoff);
            self.poller = None;
        }
        let next = self.decide(waiter);
        if let Next::Park(_) = next {
            waiter.backoff.show(&mut self.endpoint.engine);
        }
        match next {
            Next::Return(_) => self.waiters.remove(&waiter.key),
            Next::Park(_) => self.waiters.insert(waiter.key, Some(waiter.waker.clone())),
            Next::Rest(_) => self.waiters.insert(waiter.key, None),
        };
        next
    }

    fn decide(&mut self, waiter: &mut Waiter<'_>) -> Next {
        let Endpoint { engine, listeners, .. } = &mut self.endpoint;
        if engine.has_ended(waiter.any_of) {
            return Next::Return(Ok(()));
        }
        let (any_of, by, now) = (waiter.any_of, waiter.backoff.deadline, engine.host().now());
        let mut attempt = |engine: &mut Engine<_>, is_thorough| {
            listeners.run(engine);
            engine.test_any(any_of, by, is_thorough)
        };
        let (deadline, spin_time) =
            (waiter.backoff.deadline.start(now), engine.settings().spin_time);
        if now >= deadline {
            return Next::Return(engine.give_up_waiting(by, &mut attempt));
        }
        if engine.is_interrupted(&waiter.backoff) {
            let outcome = engine.give_up_waiting(Deadline::Now, &mut attempt);
            let why = |error| if error == Error::WouldBlock { Error::Interrupted } else { error };
            return Next::Return(outcome.map_err(why));
        }
        let is_covered =
            now - engine.pace.received_at < spin_time && now - waiter.key.1 > spin_time;
        let pause = std::mem::replace(&mut waiter.pause, SHORTEST_STANDBY);
        if is_covered && self.standby.is_none() {
            engine.look(Look::Complete);
            if let Poll::Ready(outcome) = attempt(engine, true) {
                return Next::Return(outcome);
            }
            engine.host().note(Note::StandingBy);
            self.standby = Some(waiter.key);
            waiter.pause = LONGEST_STANDBY.min(2 * pause);
            return Next::Park(deadline.min(now + spin_time.saturating_mul(pause)));
        }
        if is_covered || self.poller.is_some() {
            return match engine.test_any(any_of, by, true) {
                Poll::Ready(outcome) => Next::Return(outcome),
                Poll::Pending => Next::Park(deadline),
            };
        }
        // Other threads get the lock between these few turns.
        match engine.round(&mut waiter.backoff, engine.polls().div_ceil(VISITS), &mut attempt) {
            Ok(outcome) => Next::Return(outcome),
            Err(rest) => {
                waiter.is_poller = true;
                Next::Rest(*self.poller.insert(rest))
            }
        }
    }

    /// One round of a task that polls for good. It fails when the endpoint has closed.
    #[cfg(feature = "tokio")]
    pub(super) fn poll_for_all(&mut self, backoff: &mut Backoff<'_>) -> Result<Rest, Error> {
        let Endpoint { engine, listeners, .. } = &mut self.endpoint;
        engine.check_open()?;
        engine.wake(backoff);
        let round = engine.round(backoff, 1, &mut |engine, _| {
            listeners.run(engine);
            Poll::<Result<(), _>>::Pending
        });
        Ok(*self.poller.insert(round.err().unwrap_or(Rest::None)))
    }

    /// Restores the invariants, and adds to those that are `due` to be woken once the lock is free.
    #[inline]
    pub(super) fn tidy(&mut self, due: &mut Vec<Waker>) {
        let engine = &mut self.endpoint.engine;
        let has_access = engine.client_waits().any(|it| matches!(it.1, Awaited::Access(_)));
        if has_access && engine.may_clean_up() {
            engine.try_conditions();
        }
        engine.take_wakers(due);
        match self.poller {
            None => {
                // The newest waiter is the likeliest to be served next.
                if let Some((&(_, since), waker)) = self.waiters.iter_mut().next_back()
                    && (self.standby.is_none()
                        || engine.recently() - since < engine.settings().spin_time)
                {
                    due.extend(waker.take());
                }
            }
            // This repeats until the poller is back, because any call may use up its event.
            Some(Rest::Sleep(until)) if engine.alarm() < until => {
                engine.disarm();
                due.push(self.alarm.clone());
            }
            Some(_) => {}
        }
    }
}

#[cfg(all(test, target_pointer_width = "64"))]
mod tests;
