//! The way to one peer that is up.

use std::sync::Arc;

use super::gapped::Part;
use super::request::{Shown, Source};
use crate::config::Settings;
use crate::layout::Header;
use crate::link::Link;
use crate::platform::{Host, Outgoing};
use crate::route::{Route, Routes, Sent, Token};
use crate::{Loan, Rank, SystemError};

/// After so much of a message, the frames of its receiver get a turn.
const MAX_BURST_BYTES: usize = 1 << 20;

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
}

impl<H: Host> Lane<'_, H> {
    pub(super) fn send(
        &mut self,
        header: Header,
        body: impl Outgoing,
        token: Option<Token>,
    ) -> Result<Sent, Stop> {
        let sent = self.routes.send((self.route, self.peer), header, body, token);
        self.count(sent)
    }

    /// Sends the bytes after the first `sent`, in at least one frame. `token` goes with the last.
    pub(super) fn send_parts(
        &mut self,
        header: Header,
        (source, sent): (&mut Source, &mut usize),
        token: Option<Token>,
    ) -> Result<Sent, Stop> {
        let (len, first) = (source.len(), *sent);
        let most = self.routes.max_body_bytes(self.route, self.peer);
        loop {
            let end = len.min(*sent + most);
            let token = token.filter(|_| end == len);
            let outcome = match source {
                Source::Gapped(packer) => {
                    let body =
                        Part { bytes: &*packer.bytes, range: *sent..end, stage: &mut packer.stage };
                    self.send(header, body, token)?
                }
                _ => self.send(header, source.bytes(*sent..end), token)?,
            };
            *sent = end;
            if end == len {
                return Ok(outcome);
            }
            // What the peer has written for this process is best taken while it is in the cache.
            if end - first >= MAX_BURST_BYTES
                && self.routes.hot_link(self.peer).is_some_and(|it| it.has_news())
            {
                return Err(Stop::Blocked);
            }
        }
    }

    /// A receive may match a message once its parts are said to follow, so none of them may fail.
    pub(super) fn provide(&mut self, len: usize) -> Result<(), Stop> {
        match self.route {
            Route::SHARED_MEMORY => {
                self.routes.local().provide(self.peer, len).map_err(Stop::Failed)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn lend(&mut self, header: Header, loan: &Arc<Loan>) -> Result<Sent, Stop> {
        let sent = self.routes.bare().ok_or(Stop::Blocked)?.lend(self.peer, header, loan);
        self.count(sent)
    }

    /// The longest message that goes in one frame, given whether it could be shown instead.
    pub(super) fn max_whole_bytes(&mut self, may_show: bool) -> usize {
        let most = self.routes.max_body_bytes(self.route, self.peer);
        self.min_shown_bytes().filter(|_| may_show).map_or(most, |least| most.min(least - 1))
    }

    fn min_shown_bytes(&mut self) -> Option<usize> {
        let least = usize::try_from(self.settings.single_copy_min).ok()?;
        Some(least.max(self.link()?.max_inline() + 1))
    }

    /// Lets the peer read `bytes` where they are, if they are long enough for that to pay. Permission
    /// mostly goes both ways, so a peer that this process cannot read is shown nothing.
    pub(super) fn show(&mut self, bytes: &[u8]) -> Option<Shown> {
        (bytes.len() >= self.min_shown_bytes()?).then_some(())?;
        let link = self.link()?;
        let epoch = link.peer_memory()?.can_read().then(|| link.epoch())?;
        Some(Shown { address: self.routes.bare()?.expose(bytes), epoch })
    }

    pub(super) fn can_write(&mut self) -> bool {
        self.link().and_then(Link::peer_memory).is_some_and(|memory| memory.can_write())
    }

    /// Writes to a range that the peer has invited this process to.
    pub(super) fn write(&mut self, address: usize, bytes: &[u8]) -> bool {
        *self.activity += 1;
        self.link().and_then(Link::peer_memory).is_some_and(|memory| memory.write(address, bytes))
    }

    /// The link, if single copy is on and the link is bare.
    fn link(&mut self) -> Option<&mut Link<H>> {
        let mesh = self.routes.bare_to((self.route, self.peer));
        mesh.filter(|_| self.settings.single_copy)?.live_link(self.peer)
    }

    fn count(&mut self, sent: Sent) -> Result<Sent, Stop> {
        match sent {
            Sent::Blocked => return Err(Stop::Blocked),
            Sent::Failed(error) => return Err(Stop::Failed(error)),
            Sent::Done | Sent::Pending => *self.activity += 1,
        }
        Ok(sent)
    }
}
