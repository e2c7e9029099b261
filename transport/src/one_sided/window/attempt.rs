//! The one try that comes before an access or a flush. It needs only a mapping, and gives no reason if
//! it fails, in which case it has had no effect.

use std::sync::atomic::Ordering::Relaxed;

use super::accumulator::Accumulator;
use super::data::{Data, Mapped};
use super::parts::Window;
use crate::link::Cells;
use crate::{Endpoint, Platform, Rank};

impl<P: Platform> Window<P> {
    /// The mapping that has a run of a member's data, and the offset in it.
    #[inline(always)]
    fn at_hand(
        &self,
        endpoint: &mut Endpoint<P>,
        (member, offset): (Rank, usize),
        len: usize,
    ) -> Option<(&Mapped<P::Memory>, usize)> {
        let part = self.parts.get(member.0 as usize)?;
        let (data, room) = (part.data.get()?, part.len.checked_sub(offset)?);
        (len <= room && self.enter(endpoint, part)).then(|| (data, part.start + offset))
    }

    /// Tries a [`put`](Self::put) to one run.
    #[inline(always)]
    pub fn try_put(
        &self,
        endpoint: &mut Endpoint<P>,
        to: (Rank, usize),
        from: &[u8],
    ) -> Option<()> {
        let (data, at) = self.at_hand(endpoint, to, from.len())?;
        data.copy_in(at, from);
        Some(())
    }

    /// Tries a [`get`](Self::get) from one run.
    #[inline(always)]
    pub fn try_get(
        &self,
        endpoint: &mut Endpoint<P>,
        from: (Rank, usize),
        into: &mut [u8],
    ) -> Option<()> {
        let (data, at) = self.at_hand(endpoint, from, into.len())?;
        data.copy_out(at, into);
        Some(())
    }

    /// Tries to [`accumulate`](Self::accumulate) on one element.
    #[inline(always)]
    pub fn try_accumulate(
        &self,
        endpoint: &mut Endpoint<P>,
        (at, how): ((Rank, usize), &Accumulator),
        operand: &[u8],
        old: &mut [u8],
    ) -> Option<()> {
        (operand.len() == how.operand_len(how.unit)).then_some(())?;
        let (data, offset) = self.at_hand(endpoint, at, how.unit)?;
        let width = how.width(offset, how.unit, data.has_wide_atomics)?;
        how.apply_to_cells((&data.memory, width), (offset, None), operand, old);
        Some(())
    }

    /// Tries a [`flush`](Self::flush) of any member.
    #[inline(always)]
    pub fn try_flush(&self, endpoint: &mut Endpoint<P>) -> Option<()> {
        (!self.has_sent.load(Relaxed) && !self.is_served()).then_some(())?;
        let polls = &mut endpoint.engine.client.origin.polls;
        *polls = polls.checked_sub(1)?;
        Cells::<P::Memory>::quiet();
        Some(())
    }
}
