//! What outlives a link.

use std::sync::Arc;

use super::Pool;
use super::doorbell::{Doorbell, hear_rings};
use super::tickets::Tickets;
use crate::layout::Wants;
use crate::platform::{Host, Site};

/// What is left of a link whose peer may still be reading our pool.
pub(super) struct DrainingLink<H: Host> {
    pub(super) wire: Arc<H::Wire>,
    pub(super) doorbell: Doorbell<H::Memory>,
    pub(super) tickets: Tickets<H::Memory>,
    pub(super) hung_up: bool,
}

impl<H: Host> DrainingLink<H> {
    pub(super) fn loans_out(&self) -> u32 {
        self.tickets.loans_out()
    }

    /// Takes back what the peer has let go. Gives the link back if it still holds something,
    /// having asked to be rung when that changes.
    pub(super) fn settle(mut self, host: &H, pool: &mut Pool<H>) -> Option<Self> {
        // The link has ended already, so a fault changes nothing.
        let _ = hear_rings(host, &self.wire, &mut self.doorbell, &mut self.hung_up);
        if !self.hung_up && !self.tickets.is_settled() {
            self.doorbell.ask(Wants::ROOM);
            host.heavy_fence(Site::NapFence);
            self.tickets.reap(pool);
            if !self.tickets.is_settled() {
                return Some(self);
            }
        }
        self.tickets.forfeit(pool);
        None
    }
}
