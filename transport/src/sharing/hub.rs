//! What lies under the lock.
//!
//! No wake-up is lost, because [`Hub::tidy`] restores two things before each release of the lock:
//!
//! 1. If a wish is pending, someone has the watch, or a waiter is on its way to take it.
//! 2. If the watch sleeps, either the endpoint's alarm allows that, or the watch is being woken.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::endpoint::{Company, Wish};
use crate::platform::{Host, Instant, Note, Platform};
use crate::route::Look;
use crate::{Endpoint, Error};

/// Names a call that waits. Earlier calls have lower numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CallId(u64);

/// The right, and the duty, to spin and sleep for all. There is only one.
pub(super) struct Watch {
    company: Company,
    /// The endpoint's activity when it last changed, and the time.
    last_news: Option<(u64, Instant)>,
    /// Spinning has stopped paying, so the next turn is the last before a sleep.
    is_tired: bool,
}

impl Watch {
    /// Lets a moment pass between two turns, in which other threads can have the lock.
    pub(super) fn pause<H: Host>(&mut self, host: &H, idle: Duration) {
        (0..H::POLLS_PER_CLOCK.div_ceil(8)).for_each(|_| host.relax());
        self.is_tired = !idle.is_zero() && !self.company.pause(host, host.now(), idle);
    }
}

/// What the holder of the watch does next, without the lock.
pub(super) enum Rest {
    /// Nothing has happened for this long.
    Spin(Duration),
    Sleep(Instant),
}

/// Where the watch is.
enum Post {
    Vacant(Watch),
    Awake,
    Asleep { until: Instant },
}

struct Waiter {
    wish: Wish,
    /// `None` while the caller is running, or has the watch.
    waker: Option<Waker>,
}

pub(super) struct Hub<P: Platform> {
    pub(super) endpoint: Endpoint<P>,
    /// In the order of their calls, which is that of the sends to each peer.
    waiters: BTreeMap<CallId, Waiter>,
    /// For their callers to collect.
    outcomes: BTreeMap<CallId, Result<(), Error>>,
    calls: u64,
    post: Post,
    /// The endpoint's activity when the wishes were last tried.
    tried_at: u64,
    /// To be woken once the lock is free.
    due: Vec<Waker>,
    /// Ends the sleep of the watch.
    alarm: Waker,
}

impl<P: Platform> Hub<P> {
    pub(super) fn new(endpoint: Endpoint<P>) -> Self {
        let watch = Watch { company: Company::None, last_news: None, is_tired: false };
        let (waiters, outcomes, calls, tried_at, due) = Default::default();
        let (post, alarm) = (Post::Vacant(watch), endpoint.host.waker());
        Self { endpoint, waiters, outcomes, calls, post, tried_at, due, alarm }
    }

    /// The caller must have tried for `wish` since it took the lock. That is its last look, if the
    /// watch is asleep.
    pub(super) fn enlist(&mut self, wish: Wish) -> CallId {
        self.calls += 1;
        self.waiters.insert(CallId(self.calls), Waiter { wish, waker: None });
        CallId(self.calls)
    }

    /// Ends the wait of `call`.
    pub(super) fn answer(&mut self, call: CallId, outcome: Result<(), Error>) {
        let Some(Waiter { wish, waker }) = self.waiters.remove(&call) else { return };
        if outcome.is_err() && self.endpoint.check_open().is_ok() {
            self.endpoint.withdraw(&wish);
        }
        self.outcomes.insert(call, outcome);
        // A caller without a waker may be the one that sleeps.
        match waker {
            Some(waker) => self.due.push(waker),
            None => self.endpoint.rouse(),
        }
    }

    pub(super) fn is_waiting(&self, call: CallId) -> bool {
        self.waiters.contains_key(&call)
    }

    pub(super) fn collect(&mut self, call: CallId) -> Option<Result<(), Error>> {
        self.outcomes.remove(&call)
    }

    /// Has `waker` woken when `call` has ended, or should take the watch.
    pub(super) fn wake_with(&mut self, call: CallId, waker: Option<Waker>) {
        if let Some(waiter) = self.waiters.get_mut(&call) {
            waiter.waker = waker;
        }
    }

    pub(super) fn take_watch(&mut self) -> Option<Watch> {
        match std::mem::replace(&mut self.post, Post::Awake) {
            Post::Vacant(watch) => return Some(watch),
            taken => self.post = taken,
        }
        None
    }

    pub(super) fn leave_watch(&mut self, watch: Watch) {
        self.endpoint.rouse();
        self.post = Post::Vacant(Watch { last_news: None, is_tired: false, ..watch });
    }

    /// Takes one turn for all. The watch's own call ends at `deadline`.
    pub(super) fn keep_watch(&mut self, watch: &mut Watch, deadline: Instant) -> Rest {
        self.endpoint.rouse();
        self.post = Post::Awake;
        if watch.is_tired {
            self.endpoint.doze();
        }
        let now = self.turn();
        let activity = self.endpoint.activity();
        watch.last_news.take_if(|&mut (seen, _)| seen != activity);
        let idle = now - watch.last_news.get_or_insert((activity, now)).1;
        if !watch.is_tired && idle >= self.endpoint.settings.spin_time {
            watch.is_tired = true;
            return self.keep_watch(watch, deadline);
        }
        let until = deadline.min(self.endpoint.alarm());
        if std::mem::take(&mut watch.is_tired) && until > now {
            if let Some(first) = self.waiters.values().next() {
                self.endpoint.host.note(Note::Sleeping(first.wish.what()));
            }
            self.post = Post::Asleep { until };
            return Rest::Sleep(until);
        }
        Rest::Spin(idle)
    }

    /// Moves the endpoint on, tries every wish, and gives the time.
    pub(super) fn turn(&mut self) -> Instant {
        let (waiters, tried_at, mut ended) = (&self.waiters, &mut self.tried_at, Vec::new());
        let now = self.endpoint.look(Look::Complete, |endpoint| {
            // A receive can end only by news, while room comes unannounced.
            let has_news = std::mem::replace(tried_at, endpoint.activity()) != *tried_at;
            for (&call, Waiter { wish, .. }) in waiters {
                if (has_news || !matches!(wish, Wish::Message(_)))
                    && let Poll::Ready(outcome) = endpoint.grant(wish)
                {
                    ended.push((call, outcome));
                }
            }
        });
        ended.into_iter().for_each(|(call, outcome)| self.answer(call, outcome));
        now
    }

    /// Restores the invariants, and gives those to wake once the lock is free.
    pub(super) fn tidy(&mut self) -> Vec<Waker> {
        if let Err(error) = self.endpoint.check_open() {
            while let Some(&call) = self.waiters.keys().next() {
                self.answer(call, Err(error.clone()));
            }
        }
        match self.post {
            Post::Vacant(_) => {
                let heir = self.waiters.values_mut().next();
                self.due.extend(heir.and_then(|waiter| waiter.waker.take()));
            }
            // This repeats until the watch is back, because any call may use up its event.
            Post::Asleep { until } if self.endpoint.alarm() < until => {
                self.endpoint.rouse();
                self.due.push(self.alarm.clone());
            }
            Post::Asleep { .. } | Post::Awake => {}
        }
        std::mem::take(&mut self.due)
    }
}
