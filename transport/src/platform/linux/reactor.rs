//! A host's sleep, as a future of tokio's.

use std::os::fd::{AsFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::{LinuxHost, SystemError, cannot};
use crate::platform::Instant;

const ACTION: &str = "watch the endpoint in tokio";

/// A host whose descriptor is known to a runtime.
pub(crate) struct Reactor {
    events: AsyncFd<OwnedFd>,
    host: LinuxHost,
}

impl Reactor {
    /// Registers with the current runtime.
    pub(crate) fn new(host: &LinuxHost) -> Result<Self, SystemError> {
        host.prepare_timer()?;
        let copy = host.as_fd().try_clone_to_owned().map_err(cannot(ACTION))?;
        // SAFETY: the `AsyncFd` owns the descriptor, and nothing here replaces it.
        let events = unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) };
        Ok(Self { events: events.map_err(cannot(ACTION))?, host: host.clone() })
    }

    /// See [`Host::sleep`](crate::platform::Host::sleep). The caller then takes the events.
    pub(crate) async fn sleep(&self, until: Instant) -> Result<(), SystemError> {
        self.host.wake_at(until)?;
        self.events.readable().await.map_err(cannot(ACTION))?.clear_ready();
        Ok(())
    }
}
