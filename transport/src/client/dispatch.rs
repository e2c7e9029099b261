//! The engine with both its clients, and which frames are whose.

use super::collective::Teams;
use super::one_sided::{Origin, Retiring, Windows};
use crate::engine::{self, Client, Envelope, Frames, Peers, RequestId};
use crate::layout::{AckStatus, Header, Kind};
use crate::link::{Body, Verdict};
use crate::platform::Host;
use crate::{Cause, Rank};

/// All that moves an endpoint's data.
pub(crate) type Engine<H> = engine::Engine<H, Clients<H>>;

pub(crate) struct Clients<H: Host> {
    pub(super) teams: Teams<H>,
    pub(crate) windows: Windows,
    pub(crate) retiring: Retiring<H::Memory>,
    pub(crate) origin: Origin,
}

impl<H: Host> Default for Clients<H> {
    fn default() -> Self {
        let (teams, windows, retiring, origin) = Default::default();
        Self { teams, windows, retiring, origin }
    }
}

impl<H: Host> Client<H> for Clients<H> {
    fn frame(&mut self, peers: &mut Peers, from: (Rank, Header), body: &mut dyn Body) -> Verdict {
        let (peer, header) = from;
        match header.kind {
            Kind::REQUEST => self.windows.answer(peers, from, body)?,
            Kind::ANSWER => self.origin.hear(peer, body)?,
            kind if kind.is_collective() => {
                self.teams.hear(peers, (Envelope::of(peer, header), kind), body)?;
            }
            _ => return Ok(AckStatus::UnknownType),
        }
        Ok(AckStatus::Delivered)
    }

    fn forget(&mut self, peer: Rank, cause: Cause) {
        self.teams.forget(peer, cause);
    }

    #[inline(always)]
    fn is_waiting(&self) -> bool {
        self.teams.is_waiting() || self.origin.is_waiting()
    }

    fn test_waits(&mut self, frames: &mut Frames<'_, H>) {
        self.teams.test_waits(frames);
        self.origin.test_waits(frames);
    }

    fn background_waits(&self) -> Vec<RequestId> {
        self.teams.background_waits()
    }
}
