//! Attaching the program's own memory, and showing peers where they can copy to it.
#![allow(unsafe_code, reason = "the program names that memory by its address")]

use super::parts::{Block, Flavor, Window};
use crate::layout::Run;
use crate::link::PeerMemory;
use crate::one_sided::origin::Origin;
use crate::platform::Host;
use crate::{Endpoint, Error, Platform, Rank};

impl<P: Platform> Window<P> {
    /// Adds a range of the program's memory to a dynamic window. It must overlap no other.
    ///
    /// # Safety
    ///
    /// Until it is detached or the window is freed, the range stays valid and its provenance exposed.
    /// No reference to a byte lives while a member accesses that.
    pub unsafe fn attach(&self, origin: &mut impl Origin<P>, range: Run) -> Result<(), Error> {
        self.check_dynamic()?;
        // SAFETY: the caller's promise.
        unsafe { self.attach_range(origin, range) }
    }

    /// # Safety
    ///
    /// As for [`attach`](Self::attach).
    pub(super) unsafe fn attach_range(
        &self,
        origin: &mut impl Origin<P>,
        range: Run,
    ) -> Result<(), Error> {
        let is_exposed = origin.visit(|endpoint| Ok(can_be_written(endpoint)))?;
        // SAFETY: the caller's promise.
        let Some(slot) = (unsafe { self.private.attach(range, is_exposed) }) else {
            let Run { offset, len } = range;
            let why = format!("the {len} bytes at {offset:#x} overlap memory that is attached");
            return Err(Error::InvalidArgument(why));
        };
        slot.into_iter().for_each(|slot| self.show(slot, range));
        Ok(())
    }

    /// Takes back the range that starts at `address`.
    pub fn detach(&self, address: usize) -> Result<(), Error> {
        self.check_dynamic()?;
        let why = || Error::InvalidArgument(format!("no memory is attached at {address:#x}"));
        self.withdraw(address).ok_or_else(why)
    }

    pub(super) fn withdraw(&self, address: usize) -> Option<()> {
        if let Some(slot) = self.private.detach(address)? {
            self.show(slot, Run { offset: 0, len: 0 });
            self.private.free_slot(slot);
        }
        Some(())
    }

    fn check_dynamic(&self) -> Result<(), Error> {
        let why = || Error::InvalidArgument("the window is not dynamic".to_owned());
        (self.flavor == Flavor::Dynamic).then_some(()).ok_or_else(why)
    }

    fn show(&self, slot: usize, range: Run) {
        let halves = [range.offset, range.len].map(|it| [it as u32, (it as u64 >> 32) as u32]);
        self.control.put(Block::slot(slot), halves.as_flattened());
    }
}

pub(super) fn can_copy<P: Platform>(endpoint: &mut Endpoint<P>, peer: Rank) -> bool {
    can_be_written(endpoint)
        && (endpoint.engine.routes.bare())
            .and_then(|mesh| mesh.live_link(peer)?.peer_memory())
            .is_some_and(PeerMemory::can_write)
}

/// Whether peers may write this process's memory at its own addresses. A simulator exposes a copy,
/// which the program would not see.
fn can_be_written<P: Platform>(endpoint: &Endpoint<P>) -> bool {
    let (host, mut byte) = (endpoint.engine.host(), [0]);
    endpoint.engine.settings().single_copy && {
        let address = host.expose_mut(&mut byte);
        host.conceal(address, &mut byte);
        address == byte.as_ptr().addr()
    }
}
