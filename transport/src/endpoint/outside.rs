//! Sleeping outside the endpoint: in an event loop, or with its lock released.
//!
//! The steps are those of every sleep: ask to be rung, take a last look, sleep. But other calls may
//! come between them, and use up the very event that was to end the sleep. So the endpoint remembers
//! how things stood when it dozed, and its alarm goes off at once if they have changed since.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use super::Endpoint;
use super::posted::Posted;
use crate::Error;
use crate::platform::{Instant, Platform};
use crate::route::Look;

impl Endpoint {
    /// Sees to it that the endpoint's [descriptor](AsFd) becomes readable when a call that failed
    /// with [`Error::WouldBlock`] is worth trying again, or [`progress`](Self::progress) has work.
    ///
    /// Call it last, each time before your event loop waits. No wake-up is then lost, whatever you
    /// called before and in whatever order, and whether the loop is triggered by levels or by edges.
    /// The descriptor may be readable for nothing. Do not read from it.
    ///
    /// ```
    /// # use shmlink::{Any, Endpoint, Error, Rank, Tag};
    /// use rustix::event::{PollFd, PollFlags, poll};
    ///
    /// # let mut endpoint = Endpoint::join("arm-example", Rank(0), 1)?;
    /// # endpoint.send(Rank(0), Tag(1), b"news")?;
    /// let message = loop {
    ///     match endpoint.try_recv(Any, Any) {
    ///         Err(Error::WouldBlock) => endpoint.arm()?,
    ///         outcome => break outcome?,
    ///     }
    ///     poll(&mut [PollFd::new(&endpoint, PollFlags::IN)], None)?;
    /// };
    /// # assert_eq!(&*message, b"news");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::System`] if there is no descriptor left for a timer, and
    /// [`Error::InvalidArgument`] on an endpoint that is shared.
    pub fn arm(&mut self) -> Result<(), Error> {
        self.check_open()?;
        // A timer is most needed when there are no descriptors left, to try a caller again.
        self.host.prepare_timer()?;
        let until = self.arm_until()?;
        Ok(self.host.wake_at(until)?)
    }
}

/// The descriptor for an event loop to wait on. See [`Endpoint::arm`].
impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.host.as_fd()
    }
}

impl AsRawFd for Endpoint {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl<P: Platform> Endpoint<P> {
    /// [`arm`](Endpoint::arm) on any platform. Gives the moment until which the host may sleep.
    ///
    /// Only the program knows what it waits for, so its next round of calls is the last look: a
    /// call that dozes allows no sleep, and the one after it does.
    #[doc(hidden)]
    pub fn arm_until(&mut self) -> Result<Instant, Error> {
        self.check_open()?;
        if self.is_shared {
            let why = "a shared endpoint cannot be armed: its own threads wait on the descriptor";
            return Err(Error::InvalidArgument(why.to_owned()));
        }
        let now = self.look(Look::Woken, |_| ());
        let alarm = self.alarm();
        if alarm > now {
            return Ok(alarm);
        }
        // With no news, this round only adds to what the last one asked for.
        if self.dozed_at != Some(self.activity) {
            self.rouse();
        }
        self.doze();
        Ok(now)
    }

    /// Takes one turn, and gives the time.
    pub(crate) fn look(&mut self, look: Look, mut attempt: impl FnMut(&mut Self)) -> Instant {
        let now = self.clock.put_off_chores(&self.host);
        self.turn(look, &mut Posted::nothing(), &mut |this, _| attempt(this));
        now
    }

    /// Asks to be rung. All that is waited for must then be tried once more.
    pub(crate) fn doze(&mut self) {
        self.routes.arm();
        self.dozed_at = Some(self.activity);
    }

    /// When a sleep must end, given all that has happened since the [doze](Self::doze).
    pub(crate) fn alarm(&mut self) -> Instant {
        let is_still = self.dozed_at == Some(self.activity) && !self.desk.callbacks.has_due();
        if is_still && !self.is_closed { self.routes.alarm() } else { Instant::default() }
    }

    /// Ends a doze, and so sets off the [alarm](Self::alarm).
    pub(crate) fn rouse(&mut self) {
        if self.dozed_at.take().is_some() && !self.is_closed {
            self.routes.disarm();
        }
    }

    /// A number that grows whenever something happens.
    pub(crate) fn activity(&self) -> u64 {
        self.activity
    }
}
