//! Links that the program makes and ends itself.

use super::client::Client;
use super::peer::Standing;
use super::state::Engine;
use crate::platform::{Address, Dialed, Host};
use crate::route::Look;
use crate::{Cause, Error, Rank};

impl<H: Host, C: Client<H>> Engine<H, C> {
    /// Takes calls at `name`, without making a receive from any source wait for callers.
    pub(crate) fn listen(&mut self, name: &str) -> Result<(), Error> {
        self.check_open()?;
        let address = Address::of_listener(name);
        self.routes.local().listen(&address)?.then_some(()).ok_or_else(|| Error::NameTaken {
            name: name.to_owned(),
            holder: self.host().holder_of(&address),
        })
    }

    /// Whether any process takes calls at `name`.
    pub(crate) fn has_listener(&self, name: &str) -> Result<bool, Error> {
        Ok(!matches!(self.host().dial(&Address::of_listener(name))?, Dialed::Absent))
    }

    pub(crate) fn stop_listening(&mut self, name: &str) {
        self.routes.local().stop_listening(&Address::of_listener(name));
    }

    /// Takes calls at `name` for the program, whose receives from any source then wait for callers.
    pub(crate) fn serve(&mut self, name: &str) -> Result<(), Error> {
        self.listen(name)?;
        if std::mem::take(&mut self.is_nameless) {
            self.host().board().name(name);
        }
        self.listening.insert(name.to_owned());
        Ok(())
    }

    pub(crate) fn stop_serving(&mut self, name: &str) -> Result<(), Error> {
        if !self.listening.remove(name) {
            return Err(Error::InvalidArgument(format!(
                "this endpoint is not listening on {name:?}"
            )));
        }
        self.stop_listening(name);
        // Another thread's receive may have lost its last possible sender.
        self.news.has_doubts = true;
        self.core.frames += 1;
        Ok(())
    }

    /// Starts a link to whoever listens at `name`, now or later, and gives the rank that it has.
    pub(crate) fn dial(&mut self, name: &str) -> Result<Rank, Error> {
        let Some(rank) = self.routes.local().call(Address::of_listener(name)) else {
            let (max_procs, extra_procs) = (self.settings().max_procs, self.settings().extra_procs);
            return Err(if extra_procs <= max_procs.saturating_sub(self.size()) {
                Error::TooManyPeers { limit: extra_procs, setting: "extra_procs" }
            } else {
                Error::TooManyPeers { limit: max_procs, setting: "max_procs" }
            });
        };
        self.core.peers.meet(rank).standing = Standing::Linking;
        Ok(rank)
    }

    pub(crate) fn disconnect(&mut self, peer: Rank) -> Result<(), Error> {
        self.enter()?;
        if peer == self.rank() {
            return Err(Error::InvalidArgument("a rank cannot disconnect from itself".to_owned()));
        }
        match self.route(peer) {
            Ok(route) => self.routes.transport(route).disconnect(peer, Cause::Disconnected),
            Err(Error::PeerGone { .. }) => {}
            Err(error) => return Err(error),
        }
        self.poll(Look::Quick, true);
        Ok(())
    }
}
