//! Sleeping in the program's own event loop.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use super::state::Endpoint;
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
        self.engine.check_open()?;
        // A timer is most needed when there are no descriptors left, to try a caller again.
        self.engine.host().prepare_timer()?;
        let until = self.arm_until()?;
        Ok(self.engine.host().wake_at(until)?)
    }
}

/// The descriptor for an event loop to wait on. See [`Endpoint::arm`].
impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.engine.host().as_fd()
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
    /// call that arms allows no sleep, and the one after it does.
    #[doc(hidden)]
    pub fn arm_until(&mut self) -> Result<Instant, Error> {
        self.engine.check_open()?;
        if self.engine.is_shared {
            let why = "a shared endpoint cannot be armed: its own threads wait on the descriptor";
            return Err(Error::InvalidArgument(why.to_owned()));
        }
        let now = self.engine.look(Look::Woken);
        self.listeners.run(&mut self.engine);
        let alarm = self.engine.alarm();
        if alarm <= now {
            self.engine.arm();
        }
        Ok(alarm.max(now))
    }
}
