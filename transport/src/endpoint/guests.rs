//! Processes that are not of one job, and meet by a name. Each is the other's *guest*.

use std::time::Duration;

use super::peers::Standing;
use super::posted::Posted;
use super::{Endpoint, Patience};
use crate::platform::{Address, Platform};
use crate::route::Look;
use crate::{Cause, Error, Rank};

fn address_of(name: &str) -> Address {
    Address(format!("listener {name}"))
}

impl<P: Platform> Endpoint<P> {
    /// From now on, lets processes of this user [`connect`](Self::connect) to `name`, which may be
    /// any text. Each gets a rank that no other peer has had, and shows as the source of its messages.
    ///
    /// # Errors
    ///
    /// [`Error::NameTaken`] and [`Error::System`].
    pub fn listen(&mut self, name: &str) -> Result<(), Error> {
        self.open_door(name)?;
        self.is_listening = true;
        Ok(())
    }

    /// Listens, without making a receive from any source wait for callers.
    pub(crate) fn open_door(&mut self, name: &str) -> Result<(), Error> {
        self.enter()?;
        if !self.routes.local().listen(&address_of(name))? {
            return Err(Error::NameTaken { name: name.to_owned() });
        }
        Ok(())
    }

    pub(crate) fn close_door(&mut self, name: &str) {
        self.routes.local().stop_listening(&address_of(name));
    }

    /// Links with the process that [listens](Self::listen) on `name`, and gives the rank that it has
    /// here. It waits for one to do so, for as long as `join_timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`], [`Error::TooManyPeers`], and [`Error::PeerGone`] if the listener refuses.
    pub fn connect(&mut self, name: &str) -> Result<Rank, Error> {
        self.connect_timeout(name, self.settings.join_timeout)
    }

    /// Like [`connect`](Self::connect), but waits for at most `timeout`.
    ///
    /// # Errors
    ///
    /// Those of `connect`.
    pub fn connect_timeout(&mut self, name: &str, timeout: Duration) -> Result<Rank, Error> {
        self.enter()?;
        let Some(rank) = self.routes.local().call(address_of(name)) else {
            let (max_procs, extra_procs) = (self.settings.max_procs, self.settings.extra_procs);
            return Err(if extra_procs <= max_procs.saturating_sub(self.size) {
                Error::TooManyPeers { limit: extra_procs, setting: "extra_procs" }
            } else {
                Error::TooManyPeers { limit: max_procs, setting: "max_procs" }
            });
        };
        self.desk.peers.meet(rank).standing = Standing::Linking;
        match self.await_link(rank, Patience::For(timeout)) {
            // The listener may have linked, said all that it had to say, and left.
            Err(Error::PeerGone {
                cause: Cause::Exited | Cause::Crashed | Cause::Disconnected,
                ..
            })
            | Ok(()) => Ok(rank),
            Err(error) => self.disconnect(rank).and(Err(error)),
        }
    }

    /// Ends the link with `peer` for good. Both ends then see the other as gone. Messages that this
    /// end has taken in can still be received, and those still in the link are lost.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchRank`], [`Error::Unreachable`], and [`Error::InvalidArgument`] for this rank.
    pub fn disconnect(&mut self, peer: Rank) -> Result<(), Error> {
        self.enter()?;
        if peer == self.rank {
            return Err(Error::InvalidArgument("a rank cannot disconnect from itself".to_owned()));
        }
        match self.route_to(peer) {
            Ok(route) => self.routes.transport(route).disconnect(peer, Cause::Disconnected),
            Err(Error::PeerGone { .. }) => {}
            Err(error) => return Err(error),
        }
        self.poll(Look::Quick, &mut Posted::satisfied());
        Ok(())
    }
}
