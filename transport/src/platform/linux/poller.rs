//! The one descriptor on which an endpoint sleeps.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::task::Wake;
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};

use super::fork::ForkDetector;
use super::{SystemError, cannot};
use crate::platform::Key;

pub(super) const WAKER: Key = Key(0);
const EVENTS_PER_CALL: usize = 64;

/// An edge-triggered epoll set, and an eventfd in it by which other threads end a sleep.
pub(super) struct Poller {
    epoll: OwnedFd,
    waker: OwnedFd,
    /// Only for those who wait on the set themselves, and so have no time-out of ours.
    timer: OnceLock<OwnedFd>,
    last_key: Mutex<u64>,
    pub(super) fork: Arc<ForkDetector>,
}

impl Poller {
    pub(super) fn new() -> Result<Self, SystemError> {
        let failed = cannot("make an event queue");
        let poller = Self {
            epoll: epoll::create(CreateFlags::CLOEXEC).map_err(&failed)?,
            waker: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(&failed)?,
            timer: OnceLock::new(),
            last_key: WAKER.0.into(),
            fork: Arc::new(ForkDetector::new()?),
        };
        poller.watch(&poller.waker, WAKER)?;
        Ok(poller)
    }

    pub(super) fn new_key(&self) -> Key {
        let mut last = self.last_key.lock().unwrap_or_else(PoisonError::into_inner);
        *last += 1;
        Key(*last)
    }

    pub(super) fn watch(&self, source: impl AsFd, key: Key) -> Result<(), SystemError> {
        epoll::add(&self.epoll, source, EventData::new_u64(key.0), EventFlags::IN | EventFlags::ET)
            .map_err(cannot("watch a descriptor"))
    }

    /// Closing a descriptor is not enough while another process holds a copy of it.
    pub(super) fn unwatch(&self, source: impl AsFd) {
        let _ = epoll::delete(&self.epoll, source);
    }

    pub(super) fn timer(&self) -> Result<&OwnedFd, SystemError> {
        if let Some(timer) = self.timer.get() {
            return Ok(timer);
        }
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC);
        let timer = timer.map_err(cannot("make a timer"))?;
        self.watch(&timer, WAKER)?;
        Ok(self.timer.get_or_init(|| timer))
    }

    /// Makes the set readable after `delay`, which is not zero, in place of any earlier request.
    pub(super) fn wake_after(&self, delay: Duration) -> Result<(), SystemError> {
        let once = Itimerspec { it_interval: Timespec::default(), it_value: timespec(delay) };
        let set = time::timerfd_settime(self.timer()?, TimerfdTimerFlags::empty(), &once);
        set.map(drop).map_err(cannot("set a timer"))
    }

    pub(super) fn events(&self, keys: &mut Vec<Key>) {
        let mut room = [MaybeUninit::uninit(); EVENTS_PER_CALL];
        // A wait of no time cannot be interrupted, so it cannot fail.
        while let Ok((events, _)) = epoll::wait(&self.epoll, &mut room, Some(&Timespec::default()))
        {
            keys.extend(events.iter().map(|event| Key(event.data.u64())).filter(|&k| k != WAKER));
            if events.len() < EVENTS_PER_CALL {
                break;
            }
        }
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

impl Wake for Poller {
    fn wake(self: Arc<Self>) {
        // Each write is an edge, so the count is never read. It cannot fill in 2^64 wake-ups.
        let _ = rustix::io::write(&self.waker, &1u64.to_ne_bytes());
    }
}

/// Waits until `source` is readable, for at most `timeout`. A signal ends the wait early.
pub(super) fn is_readable(source: impl AsFd, timeout: Option<Duration>) -> bool {
    poll(&mut [PollFd::new(&source, PollFlags::IN)], timeout.map(timespec).as_ref()) == Ok(1)
}

fn timespec(duration: Duration) -> Timespec {
    // A 32-bit kernel interface may hold no more seconds than this.
    let seconds = duration.as_secs().min(i32::MAX as u64);
    Timespec { tv_sec: seconds as _, tv_nsec: duration.subsec_nanos() as _ }
}
