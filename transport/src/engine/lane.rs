//! The way to one peer that is up.

use std::sync::Arc;

use crate::config::Settings;
use crate::layout::Header;
use crate::link::PeerMemory;
use crate::platform::Host;
use crate::route::{Route, Routes, Sent, Token};
use crate::{Loan, Rank, SystemError};

/// Why a message has not gone yet.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    /// It waits for room or for the peer. A sleep ends when that is worth another try.
    Blocked,
    /// This process lacks something that it needs. The link is as it was.
    Failed(SystemError),
}

pub(super) struct Lane<'a, H: Host> {
    pub(super) host: &'a H,
    pub(super) settings: &'a Settings,
    pub(super) routes: &'a mut Routes<H>,
    pub(super) route: Route,
    pub(super) peer: Rank,
    /// Counts the frames that go.
    pub(super) activity: &'a mut u64,
    /// The endpoint will sleep unless something happens now.
    pub(super) is_last_look: bool,
}

impl<H: Host> Lane<'_, H> {
    #[inline]
    pub(super) fn send(
        &mut self,
        header: Header,
        body: &[u8],
        token: Option<Token>,
    ) -> Result<Sent, Stop> {
        let sent = self.routes.transport(self.route).send(self.peer, header, body, token);
        self.count(sent)
    }

    /// Sends the bytes after the first `sent`, in at least one frame. `token` goes with the last.
    pub(super) fn send_parts(
        &mut self,
        header: Header,
        (bytes, sent): (&[u8], &mut usize),
        token: Option<Token>,
    ) -> Result<Sent, Stop> {
        let max_body = self.routes.max_body_bytes(self.route);
        loop {
            let end = bytes.len().min(*sent + max_body);
            let is_last = end == bytes.len();
            let outcome = self.send(header, &bytes[*sent..end], token.filter(|_| is_last))?;
            *sent = end;
            if is_last {
                return Ok(outcome);
            }
        }
    }

    pub(super) fn lend(&mut self, header: Header, loan: &Arc<Loan>) -> Result<Sent, Stop> {
        let sent = self.routes.bare().ok_or(Stop::Blocked)?.lend(self.peer, header, loan);
        self.count(sent)
    }

    /// The peer's private memory, if single copy is on and the link is bare.
    pub(super) fn peer_memory(&mut self) -> Option<&mut PeerMemory<H>> {
        self.routes.bare().filter(|_| self.settings.single_copy)?.peer_memory(self.peer)
    }

    #[inline]
    fn count(&mut self, sent: Sent) -> Result<Sent, Stop> {
        match sent {
            Sent::Blocked => return Err(Stop::Blocked),
            Sent::Failed(error) => return Err(Stop::Failed(error)),
            Sent::Done | Sent::Pending => *self.activity += 1,
        }
        Ok(sent)
    }
}
