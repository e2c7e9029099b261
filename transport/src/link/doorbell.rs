//! Sleep and wake, with no wake-up lost.
//!
//! ```text
//! sleeper                          waker
//!   ask to be rung  (NapAnnounce)    publish the news
//!   fence           (NapFence)       fence               (RingFence)
//!   take a last look for news        look for a sleeper  (NapCheck)
//!   sleep                            ring
//! ```
//!
//! Whichever fence comes second sees what the other side wrote before its own, so the sleeper finds
//! the news or the waker finds the sleeper. Sends are many and naps are few, so where both ends
//! can, the sleeper pays for both fences with a heavy one.

use super::{Halves, ProtocolError};
use crate::Cause;
use crate::layout::{Geometry, Nap, Packet, Refusal, Wants};
use crate::platform::{Fetched, Host, Memory, Site};

/// The most rings fetched at a time. A correct peer leaves about one.
const RINGS_PER_TURN: u32 = 512;

/// One end's part in both roles.
#[derive(Clone, Debug)]
pub(super) struct Doorbell<M> {
    pub(super) halves: Halves<M>,
    sleeper_pays: bool,
    /// What our nap word says.
    announced: Nap,
    rings_heard: u32,
    /// The count in the peer's nap word when we last rang.
    rang_at: Option<u32>,
}

impl<M: Memory> Doorbell<M> {
    pub(super) fn new(halves: Halves<M>, both_have_heavy_fences: bool) -> Self {
        let announced = Nap::new(Wants::NOTHING, 0);
        Self {
            halves,
            sleeper_pays: both_have_heavy_fences,
            announced,
            rings_heard: 0,
            rang_at: None,
        }
    }

    /// Asks to be rung. The caller fences once for all its links, and then looks again.
    pub(super) fn ask(&mut self, wants: Wants) {
        let nap = Nap::new(wants, self.rings_heard);
        if nap != self.announced {
            self.announced = nap;
            self.halves.ours.store(Geometry::NAP_AT, nap.0, Site::NapAnnounce);
        }
    }

    /// A ring has been fetched, so the next nap needs one of its own.
    pub(super) fn heard_ring(&mut self) {
        self.rings_heard = self.rings_heard.wrapping_add(1);
    }

    /// After `news` has been published: the peer's nap, if it wants to be rung for that.
    #[inline(always)]
    pub(super) fn sleeper(&self, news: Wants) -> Option<Nap> {
        if self.sleeper_pays {
            M::light_fence(Site::RingFence);
        } else {
            M::fence(Site::RingFence);
        }
        let nap = Nap(self.halves.theirs.load(Geometry::NAP_AT, Site::NapCheck));
        nap.wants(news).then_some(nap)
    }

    /// Like [`sleeper`](Self::sleeper), but true only once until the peer has heard that ring.
    #[inline(always)]
    pub(super) fn must_ring(&mut self, news: Wants) -> bool {
        self.sleeper(news).is_some_and(|nap| self.rang_at.replace(nap.rings()) != Some(nap.rings()))
    }
}

/// Takes all that `wire` holds, even past a fault, since no further event would tell of a hang-up
/// behind it. Sets `hung_up` if there is one.
pub(super) fn hear_rings<H: Host>(
    host: &H,
    wire: &H::Wire,
    doorbell: &mut Doorbell<H::Memory>,
    hung_up: &mut bool,
) -> Result<(), Cause> {
    let mut outcome = Ok(());
    // More than a socket holds, so after that the peer is still ringing, and causes another event.
    for _ in 0..RINGS_PER_TURN {
        match host.fetch(wire) {
            Ok(Fetched::Ring) => doorbell.heard_ring(),
            Ok(Fetched::Empty) => break,
            Ok(Fetched::HungUp) => {
                *hung_up = true;
                break;
            }
            Ok(Fetched::Packet(bytes, _)) => {
                outcome = Err(match Packet::decode(&bytes) {
                    Ok(Packet::Refusal(refusal @ Refusal::Short(_))) => refusal.into(),
                    _ => ProtocolError("a packet after its greeting").into(),
                });
            }
            Err(error) => outcome = Err(error.into()),
        }
    }
    outcome
}
