//! Puts, gets and accumulates, by each route: a mapping, cross-memory attach, or frames.

use std::sync::atomic::Ordering::Relaxed;

use super::accumulator::Accumulator;
use super::batches::{Batches, Limits};
use super::data::Data;
use super::parts::{Block, Flavor, Part, Window};
use super::private::SLOTS;
use crate::layout::{ByteRequest, Reply, RmaRequest, Run};
use crate::link::Link;
use crate::one_sided::origin::{Origin, request, room_in_frame};
use crate::platform::Pulled;
use crate::{Error, Platform, Rank};

/// Cross-memory attach takes a system call for each run. So beyond a few runs, short ones go as frames.
const FEW_RUNS: usize = 16;
const SHORT_RUN_BYTES: usize = 1 << 10;
/// Up to here, two copies are quicker than that system call, if the target is bound to make the second.
const SHORT_PUT_BYTES: usize = 8 << 10;
/// The most that is accumulated while others are locked out.
const LOCKED_BYTES: usize = 64 << 10;

/// The bytes that an access is to.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// Whose data they are.
    pub member: Rank,
    /// Where they lie in it, in the order of the packed bytes.
    pub runs: &'a [Run],
}

/// The call that will complete a put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// A flush or an unlock, or any of the others. The target need not call shmlink meanwhile.
    AtFlush,
    /// A signal which the target takes, or a fence.
    AtSignal,
    /// The next fence, and no other call.
    AtFence,
}

/// Runs of one member's data, which lie within it as far as the origin can tell.
type Reach<'a, M> = (&'a Part<M>, &'a [Run]);

fn check_len(needed: usize, given: usize) -> Result<(), Error> {
    let why = || format!("an access to a window needs {needed} bytes, and has {given}");
    if needed == given { Ok(()) } else { Err(Error::InvalidArgument(why())) }
}

#[cold]
fn unattached(runs: &[Run]) -> Error {
    let count = runs.iter().map(|run| run.len).sum();
    Error::OutOfBounds { index: runs.first().map_or(0, |run| run.offset), count, len: 0 }
}

impl<P: Platform> Window<P> {
    /// Checks the runs, and gives their length.
    fn reach<'a>(&'a self, at: Target<'a>) -> Result<(Reach<'a, P::Memory>, usize), Error> {
        let (part, mut total) = (self.part(at.member)?, 0usize);
        for &Run { offset, len } in at.runs {
            if offset > part.len || len > part.len - offset {
                return Err(Error::OutOfBounds { index: offset, count: len, len: part.len });
            }
            total = total.saturating_add(len);
        }
        Ok(((part, at.runs), total))
    }

    /// Copies packed bytes to the target. They are there when they are `due`.
    pub fn put(
        &self,
        origin: &mut impl Origin<P>,
        to: Target<'_>,
        from: &[u8],
        due: Due,
    ) -> Result<(), Error> {
        let (reach @ (part, runs), len) = self.reach(to)?;
        check_len(len, from.len())?;
        let is_short = due != Due::AtFlush && len <= SHORT_PUT_BYTES && !part.is_own;
        if is_short && due == Due::AtFence && self.defer(to.member, runs, from).is_some() {
            return Ok(());
        }
        let as_frames = is_short && self.flavor == Flavor::Created;
        let put = self
            .await_puts(origin, to.member)
            .and_then(|()| self.write(origin, reach, from, as_frames));
        put.map_err(|error| self.translate(error))
    }

    /// Copies the target's bytes, packed.
    pub fn get(
        &self,
        origin: &mut impl Origin<P>,
        from: Target<'_>,
        into: &mut [u8],
    ) -> Result<(), Error> {
        let (reach, len) = self.reach(from)?;
        check_len(len, into.len())?;
        let got =
            self.await_puts(origin, from.member).and_then(|()| self.read(origin, reach, into));
        got.map_err(|error| self.translate(error))
    }

    /// Changes each element of the target in one step, as other accumulates on such an element see it,
    /// and after this thread's earlier ones. `old` gets what they held, unless it is empty.
    pub fn accumulate(
        &self,
        origin: &mut impl Origin<P>,
        (at, how): (Target<'_>, &Accumulator),
        operand: &[u8],
        old: &mut [u8],
    ) -> Result<(), Error> {
        let (reach, len) = self.reach(at)?;
        check_len(len.next_multiple_of(how.unit), len)?;
        check_len(how.operand_len(len), operand.len())?;
        check_len(if old.is_empty() { 0 } else { len }, old.len())?;
        self.await_puts(origin, at.member)
            .and_then(|()| self.combine(origin, (reach, len), how, (operand, old)))
            .map_err(|error| self.translate(error))
    }

    fn write(
        &self,
        origin: &mut impl Origin<P>,
        to @ (part, runs): Reach<'_, P::Memory>,
        from: &[u8],
        as_frames: bool,
    ) -> Result<(), Error> {
        if let Some(data) = self.mapped(origin, part)? {
            data.scatter((part.start, runs), from);
            return Ok(());
        }
        if part.is_own {
            return self
                .check_attached(to)
                .map(|()| self.private.scatter((part.start, runs), from));
        }
        let write = |link: &mut Link<P::Host>, address, place| {
            link.peer_memory().is_some_and(|memory| memory.write(address, &from[place]))
        };
        if !as_frames && self.copy_across(origin, to, write)? {
            return Ok(());
        }
        self.by_frames(origin, (to, from.len()), None, (from, &mut []))
    }

    fn read(
        &self,
        origin: &mut impl Origin<P>,
        from @ (part, runs): Reach<'_, P::Memory>,
        into: &mut [u8],
    ) -> Result<(), Error> {
        if let Some(data) = self.mapped(origin, part)? {
            data.gather((part.start, runs), into);
            return Ok(());
        }
        if part.is_own {
            return self
                .check_attached(from)
                .map(|()| self.private.gather((part.start, runs), into));
        }
        let read = |link: &mut Link<P::Host>, address, place| {
            link.peer_memory().is_some_and(|memory| memory.can_read())
                && link.pull(address, &mut into[place]) == Pulled::All
        };
        if self.copy_across(origin, from, read)? {
            return Ok(());
        }
        self.by_frames(origin, (from, into.len()), None, (&[], into))
    }

    fn combine(
        &self,
        origin: &mut impl Origin<P>,
        (at @ (part, runs), len): (Reach<'_, P::Memory>, usize),
        how: &Accumulator,
        (operand, old): (&[u8], &mut [u8]),
    ) -> Result<(), Error> {
        let data = self.mapped(origin, part)?;
        let is_cells = |run: &Run| {
            how.width(part.start + run.offset, run.len, self.has_wide_atomics).is_some()
        };
        if let Some(data) = data.filter(|_| runs.iter().all(is_cells)) {
            data.accumulate((part.start, runs), how, operand, old);
            return Ok(());
        }
        if !self.is_direct && !part.is_own {
            return self.by_frames(origin, (at, len), Some(how), (operand, old));
        }
        if part.is_own && data.is_none() {
            self.check_attached(at)?;
        }
        let (mut batches, unit) = (Batches::new(runs), how.unit);
        let limits = Limits { len: LOCKED_BYTES.max(unit), room: 0, per_run: 0, per_byte: 0, unit };
        while let Some((runs, place)) = batches.next(limits) {
            let operand = &operand[how.operand_len(place.start)..how.operand_len(place.end)];
            let old = old.get_mut(place.clone()).unwrap_or_default();
            let here = |old: &mut [u8]| match data {
                Some(data) => data.accumulate((part.start, runs), how, operand, old),
                None => self.private.accumulate((part.start, runs), how, operand, old),
            };
            if !self.is_direct {
                // No request is served during a visit.
                origin.visit(|_| {
                    here(old);
                    Ok(())
                })?;
                continue;
            }
            self.exclusively(origin, part, |origin| {
                if data.is_some() || part.is_own {
                    here(old);
                    return Ok(());
                }
                let mut elements = vec![0; place.len()];
                self.read(origin, (part, runs), &mut elements)?;
                old.copy_from_slice(&elements[..old.len()]);
                if !how.writes() {
                    return Ok(());
                }
                how.apply(operand, &mut elements);
                self.write(origin, (part, runs), &elements, false)?;
                if self.has_sent.load(Relaxed) { self.quiet(origin, part) } else { Ok(()) }
            })?;
        }
        Ok(())
    }

    fn check_attached(&self, (part, runs): Reach<'_, P::Memory>) -> Result<(), Error> {
        let is_held =
            |run: &Run| self.private.holds(Run { offset: part.start + run.offset, ..*run });
        runs.iter().find(|run| !is_held(run)).map_or(Ok(()), |&run| Err(unattached(&[run])))
    }

    /// Runs `copy` on the address of each run and its place among the packed bytes, if cross-memory
    /// attach pays and the member shows a range that has them all. Says whether all were copied.
    fn copy_across(
        &self,
        origin: &mut impl Origin<P>,
        (part, runs): Reach<'_, P::Memory>,
        mut copy: impl FnMut(&mut Link<P::Host>, usize, std::ops::Range<usize>) -> bool,
    ) -> Result<bool, Error> {
        let len: usize = runs.iter().map(|run| run.len).sum();
        if runs.len() > FEW_RUNS && len / runs.len() < SHORT_RUN_BYTES {
            return Ok(false);
        }
        let Some(control) = self.control_of(origin, part)? else { return Ok(false) };
        let first = part.start + runs.iter().map(|run| run.offset).min().unwrap_or(0);
        let end = part.start + runs.iter().map(|run| run.offset + run.len).max().unwrap_or(0);
        // A slot can be read half-written, but not while a correct program accesses its range.
        let has_all = |slot| {
            let mut cells = [0u32; Block::SLOT_CELLS];
            control.get(Block::slot(slot), &mut cells);
            let [start, len] =
                [0, 2].map(|at| u64::from(cells[at]) | u64::from(cells[at + 1]) << 32);
            start <= first as u64 && end as u64 <= start.saturating_add(len)
        };
        if !(0..SLOTS).any(has_all) {
            return Ok(false);
        }
        origin.visit(|endpoint| {
            let is_on = endpoint.engine.settings().single_copy;
            let link = endpoint.engine.routes.bare().and_then(|mesh| mesh.live_link(part.peer));
            let (Some(link), true, mut done) = (link, is_on, 0) else { return Ok(false) };
            Ok(runs.iter().all(|run| {
                done += run.len;
                copy(link, part.start + run.offset, done - run.len..done)
            }))
        })
    }

    /// An accumulate, or else a get if `old` is not empty, or else a put.
    fn by_frames(
        &self,
        origin: &mut impl Origin<P>,
        ((part, runs), len): (Reach<'_, P::Memory>, usize),
        how: Option<&Accumulator>,
        (operand, old): (&[u8], &mut [u8]),
    ) -> Result<(), Error> {
        let reply = match self.flavor {
            _ if !old.is_empty() => Reply::Bytes,
            // Only its owner knows what is attached.
            Flavor::Dynamic => Reply::Status,
            // The next accumulate may take the mapping, and must not pass this one.
            _ if part.data.get().is_some() => Reply::Status,
            _ => Reply::None,
        };
        let (code, unit) = how.map_or((ByteRequest::COPY, 1), |how| (how.code, how.unit));
        let (mut batches, mut done) = (Batches::new(runs), 0);
        while done < len {
            let (room, per_byte) = (room_in_frame(origin, part.peer)?, operand.len() / len);
            let limits = Limits {
                len: RmaRequest::MAX_ANSWER_BYTES,
                room: room.saturating_sub(ByteRequest::RUNS_AT),
                per_run: ByteRequest::RUN_BYTES,
                per_byte,
                unit,
            };
            let Some((runs, place)) = batches.next(limits) else {
                let len = ByteRequest::RUNS_AT + 2 * ByteRequest::RUN_BYTES + per_byte * unit;
                return Err(Error::TooLong {
                    len: len as u64,
                    limit: room as u64,
                    setting: "max_frag_size",
                });
            };
            done = place.end;
            let operand = &operand[per_byte * place.start..per_byte * place.end];
            let frame = ByteRequest::encode((code, reply), (part.start, runs), operand);
            let old = old.get_mut(place).unwrap_or_default();
            let answer_len = old.len() + usize::from(reply != Reply::None);
            if answer_len == 0 {
                self.has_sent.store(true, Relaxed);
            }
            match request(origin, (part.peer, part.data_at.number), frame, answer_len)?.split_last()
            {
                Some((0, bytes)) => old.copy_from_slice(bytes),
                Some(_) => return Err(unattached(runs)),
                None => {}
            }
        }
        Ok(())
    }
}
