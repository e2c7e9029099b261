//! The fence of a few members that map each other's control blocks, on the program's own memory.
//!
//! A short put waits in its origin's *outbox*, which is part of the control block. So a fence is one
//! round, and a put of a few bytes shares the cache line that says that its origin has come.
//!
//! ```text
//! each member                                 an origin, before its next access of another kind
//!   writes puts to its outbox
//!   stamps that with the fence's number
//!   finds every other stamp, and carries out
//!   the puts that are for its data
//!   stores the number as `APPLIED`              finds the number there, if the target had any puts
//! ```
//!
//! Fences take two outboxes in turn. A member that has stamped one has done with the others' previous ones.

use std::sync::atomic::Ordering::Relaxed;

use super::parts::{Block, Fences, Part, Window};
use crate::client::Await;
use crate::engine::Deadline;
use crate::layout::Run;
use crate::link::{Cells, ProtocolError};
use crate::one_sided::origin::Origin;
use crate::platform::Memory;
use crate::{Error, Platform, Rank};

/// An outbox starts with its stamp, the length of its puts and the set of their targets.
const HEAD_BYTES: usize = 16;
const ROOM_BYTES: usize = Block::OUTBOX_CELLS * size_of::<u32>() - HEAD_BYTES;
/// A put starts with its target, its length and a wide offset.
const PUT_BYTES: usize = 16;

fn room_for(len: usize) -> usize {
    PUT_BYTES + len.next_multiple_of(8)
}

/// Where the puts of the outbox at this cell start, in bytes.
fn first_put(outbox: usize) -> usize {
    outbox * size_of::<u32>() + HEAD_BYTES
}

/// Gives where the next goes.
fn write_put(
    memory: &impl Memory,
    at: usize,
    (member, offset): (Rank, usize),
    bytes: &[u8],
) -> usize {
    memory.write_array(at, (u64::from(member.0) | (bytes.len() as u64) << 32).to_le_bytes());
    memory.write_array(at + 8, (offset as u64).to_le_bytes());
    memory.write(at + PUT_BYTES, bytes);
    at + room_for(bytes.len())
}

/// Gives `take` each put for `member` in `len` bytes of an outbox, and where its bytes are. `None` if
/// they are unsound.
fn read_puts(
    memory: &impl Memory,
    (mut at, mut len): (usize, usize),
    member: usize,
    mut take: impl FnMut(Run, usize) -> Option<()>,
) -> Option<()> {
    while len > 0 {
        (PUT_BYTES..=ROOM_BYTES).contains(&len).then_some(())?;
        let head = u64::from_le_bytes(memory.read_array(at));
        let count = ((head >> 32) as usize).min(len);
        len = len.checked_sub(room_for(count))?;
        if head as u32 as usize == member {
            let offset = u64::from_le_bytes(memory.read_array(at + 8)).try_into().ok()?;
            take(Run { offset, len: count }, at + PUT_BYTES)?;
        }
        at += room_for(count);
    }
    Some(())
}

impl<P: Platform> Window<P> {
    /// The number of the next fence, and the first cell of its outbox.
    fn next_fence(&self, fences: &Fences) -> (u32, usize) {
        let number = fences.count.load(Relaxed).wrapping_add(1);
        (number, self.block().outbox(number as usize % 2))
    }

    /// Leaves a put for the next fence, if there is room for all of it.
    pub(super) fn defer(&self, member: Rank, runs: &[Run], mut from: &[u8]) -> Option<()> {
        let fences = self.fences.as_ref().filter(|it| it.unheard.load(Relaxed) == 0)?;
        let room: usize = runs.iter().map(|run| room_for(run.len)).sum();
        let grow = |filled| Some(filled + room).filter(|&end| end <= ROOM_BYTES);
        let start = fences.filled.fetch_update(Relaxed, Relaxed, grow).ok()?;
        fences.targets.fetch_or(1 << member.0, Relaxed);
        let mut at = first_put(self.next_fence(fences).1) + start;
        for run in runs {
            at = write_put(&self.control.0, at, (member, run.offset), from.split_off(..run.len)?);
        }
        Some(())
    }

    /// A member that is gone does not keep the others' puts from being carried out.
    pub(super) fn exchange_puts(
        &self,
        origin: &mut impl Origin<P>,
        fences: &Fences,
    ) -> Result<(), Error> {
        let (number, outbox) = self.next_fence(fences);
        if fences.unheard.load(Relaxed) == 0 {
            let targets = fences.targets.load(Relaxed);
            self.control.put(outbox + 1, &[fences.filled.load(Relaxed) as u32, targets]);
            fences.filled.store(0, Relaxed);
            fences.targets.store(0, Relaxed);
            fences.behind.store(targets, Relaxed);
            fences.unheard.store(((1 << self.parts.len()) - 1) & !(1 << self.own()), Relaxed);
            self.announce(origin, outbox, number)?;
        }
        let mut outcome = Ok(());
        while let unheard @ 1.. = fences.unheard.load(Relaxed) {
            let part = &self.parts[unheard.trailing_zeros() as usize];
            let stamped = self.await_number(origin, (part, outbox), number);
            match stamped.and_then(|theirs| self.carry_out(fences, (part, theirs), outbox)) {
                Ok(()) => {}
                gone @ Err(Error::PeerGone { .. }) => outcome = outcome.and(gone),
                interrupted => return interrupted,
            }
            fences.unheard.store(unheard & (unheard - 1), Relaxed);
        }
        fences.count.store(number, Relaxed);
        let (behind, own) = (fences.behind.load(Relaxed), 1 << self.own());
        fences.behind.store(behind & !own, Relaxed);
        if behind & own != 0 {
            self.announce(origin, Block::APPLIED, number)?;
        }
        outcome
    }

    /// Carries out the puts for this member in another's outbox. It fails only if that is unsound.
    fn carry_out(
        &self,
        fences: &Fences,
        (part, theirs): (&Part<P::Memory>, &Cells<P::Memory>),
        outbox: usize,
    ) -> Result<(), Error> {
        let (len, targets) = (theirs.load::<u32>(outbox + 1), theirs.load::<u32>(outbox + 2));
        fences.behind.store(fences.behind.load(Relaxed) | targets, Relaxed);
        let (Cells(memory), own) = (theirs, self.own());
        let len = if targets >> own & 1 == 0 { 0 } else { len as usize };
        let read = read_puts(memory, (first_put(outbox), len), own, |Run { offset, len }, at| {
            let run = Run { offset: offset.checked_add(self.parts[own].start)?, len };
            self.private.fill(run, |into| memory.read(at, into))
        });
        read.ok_or_else(|| {
            let cause = ProtocolError("a put that does not fit its outbox or its window").into();
            Error::PeerGone { rank: part.peer, cause }
        })
    }

    /// Waits until no put from before the last fence could still land on what is done to `member` now.
    #[inline]
    pub(super) fn await_puts(
        &self,
        origin: &mut impl Origin<P>,
        member: Rank,
    ) -> Result<(), Error> {
        let is_behind = |it: &&Fences| it.behind.load(Relaxed) >> member.0 & 1 != 0;
        let Some(fences) = self.fences.as_ref().filter(is_behind) else { return Ok(()) };
        // In a fence that has not ended, these are the targets of its own puts.
        if fences.unheard.load(Relaxed) == 0 {
            let cell = (&self.parts[member.0 as usize], Block::APPLIED);
            self.await_number(origin, cell, fences.count.load(Relaxed))?;
            fences.behind.fetch_and(!(1 << member.0), Relaxed);
        }
        Ok(())
    }

    /// Stores a fence's number in a cell of this member's, behind all that it has done before.
    fn announce(&self, origin: &mut impl Origin<P>, cell: usize, number: u32) -> Result<(), Error> {
        Cells::<P::Memory>::fence();
        self.control.put(cell, &[number]);
        origin.visit(|endpoint| {
            let others = self.parts.iter().filter(|part| !part.is_own);
            if let Some(mesh) = endpoint.engine.routes.bare() {
                others.for_each(|part| mesh.wake(part.peer));
            }
            Ok(())
        })
    }

    /// The other end of that. Gives the member's control block.
    fn await_number<'a>(
        &self,
        origin: &mut impl Origin<P>,
        (part, cell): (&'a Part<P::Memory>, usize),
        number: u32,
    ) -> Result<&'a Cells<P::Memory>, Error> {
        let theirs = part.control.get().expect("a window with outboxes maps every control block");
        let has_come = origin.visit(|endpoint| {
            let engine = &mut endpoint.engine;
            let mut spins = engine.calls().spins(Deadline::Never);
            while theirs.load::<u32>(cell) != number {
                let Some(left) = spins.checked_sub(1) else { return Ok(false) };
                spins = left;
                engine.pace.pause(&engine.core.host);
            }
            Ok(true)
        })?;
        if !has_come {
            let cells = theirs.clone();
            let test = Box::new(move || cells.load::<u32>(cell) == number);
            origin.wait_for(Await::Cells(test, vec![part.peer]))?;
        }
        Ok(theirs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::Host;
    use crate::platform::linux::LinuxHost;

    #[test]
    fn an_outbox_gives_a_member_its_puts_and_nothing_beyond_its_length() {
        let (_, memory) = LinuxHost::new(None).unwrap().create_sealed(ROOM_BYTES).unwrap();
        let puts = [(1, 40, 3), (2, 0, 9), (1, 7, 8)];
        let end = puts.into_iter().fold(0, |at, (member, offset, len)| {
            write_put(&memory, at, (Rank(member), offset), &vec![1; len])
        });
        let read = |len| {
            let mut found = Vec::new();
            let keep = |run: Run, at| {
                found.push((run.offset, run.len, at));
                Some(())
            };
            read_puts(&memory, (0, len), 1, keep).map(|()| found)
        };
        assert_eq!(read(end), Some(vec![(40, 3, 16), (7, 8, 72)]));
        assert_eq!([end - 1, end + 8, ROOM_BYTES + 16, usize::MAX].map(read), [const { None }; 4]);
        memory.write(4, &[255; 4]);
        assert_eq!(read(end), None);
    }
}
