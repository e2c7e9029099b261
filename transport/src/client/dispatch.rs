//! The engine with both its clients, and which frames are whose.

use super::collective::{Ballot, Need, Teams};
use super::one_sided::{Await, Origin, Retiring, Windows};
use crate::engine::{self, Client, Envelope, Frames, Peers};
use crate::layout::{AckStatus, Header, Kind};
use crate::link::{Body, Verdict};
use crate::platform::Host;
use crate::{Cause, Error, Rank};

/// All that moves an endpoint's data.
pub(crate) type Engine<H> = engine::Engine<H, Clients<H>>;

/// What a call of either client waits for.
pub(crate) enum Awaited {
    Call(Need),
    Ballot(Ballot),
    /// That of a thread of a shared endpoint. Any call of another thread can bring it about.
    Access(Await),
}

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
    type Awaited = Awaited;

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

    fn test(&mut self, frames: &mut Frames<'_, H>, awaited: &mut Awaited) -> Result<bool, Error> {
        match awaited {
            Awaited::Call(need) => self.teams.test_call(frames, need),
            Awaited::Ballot(ballot) => self.teams.test_ballot(frames, ballot),
            Awaited::Access(access) => self.origin.test(frames, access),
        }
    }

    fn is_background(awaited: &Awaited) -> bool {
        matches!(awaited, Awaited::Call(Need { is_background: true, .. }))
    }
}
