//! The program's own memory, as the data of a window.
#![allow(unsafe_code, reason = "the program names that memory by its address")]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{ptr, slice};

use super::data::Data;
use crate::layout::Run;

/// So many ranges are shown in the control block. Peers reach any others by frames.
pub(super) const SLOTS: usize = 64;

/// The ranges that the program has attached. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Private(Arc<Mutex<Ranges>>);

#[derive(Default)]
struct Ranges {
    /// By their addresses: the length, which is not 0, and the slot. None overlap.
    attached: BTreeMap<usize, (usize, Option<usize>)>,
    /// How often an empty range has been attached at each address.
    empty: BTreeMap<usize, usize>,
    /// A bit for each slot that is in use.
    slots: u64,
}

impl Ranges {
    /// A run may span ranges that touch.
    fn holds(&self, Run { offset: mut at, len }: Run) -> bool {
        let Some(end) = at.checked_add(len) else { return false };
        while at < end {
            match self.attached.range(..=at).next_back() {
                Some((start, (len, _))) if start + len > at => at = start + len,
                _ => return false,
            }
        }
        true
    }
}

impl Private {
    fn ranges(&self) -> MutexGuard<'_, Ranges> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a range, and gives it a slot if it `wants_slot` and one is free. `None` if it overlaps another.
    ///
    /// # Safety
    ///
    /// See [`Window::attach`](super::Window::attach).
    pub(super) unsafe fn attach(&self, range: Run, wants_slot: bool) -> Option<Option<usize>> {
        let (mut ranges, end) = (self.ranges(), range.offset.checked_add(range.len)?);
        if range.len == 0 {
            *ranges.empty.entry(range.offset).or_default() += 1;
            return Some(None);
        }
        let before = ranges.attached.range(..end).next_back();
        before.is_none_or(|(start, (len, _))| start + len <= range.offset).then_some(())?;
        let slot =
            Some(ranges.slots.trailing_ones() as usize).filter(|&it| wants_slot && it < SLOTS);
        ranges.slots |= slot.map_or(0, |slot| 1 << slot);
        ranges.attached.insert(range.offset, (range.len, slot));
        Some(slot)
    }

    /// Removes the range that starts at `address`, if there is one. Its slot stays in use.
    pub(super) fn detach(&self, address: usize) -> Option<Option<usize>> {
        let mut ranges = self.ranges();
        if let Some((_, slot)) = ranges.attached.remove(&address) {
            return Some(slot);
        }
        let count = ranges.empty.remove(&address)?;
        ranges.empty.extend((count > 1).then(|| (address, count - 1)));
        Some(None)
    }

    pub(super) fn free_slot(&self, slot: usize) {
        self.ranges().slots &= !(1 << slot);
    }

    /// Lets `fill` write a run, if that is attached.
    pub(super) fn fill(&self, run: Run, fill: impl FnOnce(&mut [u8])) -> Option<()> {
        let ranges = self.ranges();
        ranges.holds(run).then_some(())?;
        if run.len > 0 {
            let start = ptr::with_exposed_provenance_mut(run.offset);
            // SAFETY: the run stays attached while `ranges` is held, and the program keeps off
            // the bytes that others put until it has synchronised with them.
            fill(unsafe { slice::from_raw_parts_mut(start, run.len) });
        }
        Some(())
    }

    /// Runs `copy` on the address of a run that stays attached meanwhile.
    fn with_pointer(&self, run: Run, copy: impl FnOnce(*mut u8)) {
        let ranges = self.ranges();
        assert!(ranges.holds(run), "access outside the attached memory");
        if run.len > 0 {
            copy(ptr::with_exposed_provenance_mut(run.offset));
        }
    }
}

impl Data for Private {
    fn holds(&self, run: Run) -> bool {
        self.ranges().holds(run)
    }

    fn copy_out(&self, offset: usize, into: &mut [u8]) {
        let len = into.len();
        // SAFETY: the run is attached, and so the program has promised that it can be read.
        self.with_pointer(Run { offset, len }, |at| unsafe { at.copy_to(into.as_mut_ptr(), len) });
    }

    fn copy_in(&self, offset: usize, from: &[u8]) {
        let len = from.len();
        // SAFETY: likewise, that it can be written.
        self.with_pointer(Run { offset, len }, |at| unsafe { at.copy_from(from.as_ptr(), len) });
    }
}
