//! A collective write of short runs that interleave, in two phases.
//!
//! Alone, a rank needs a system call for each of its runs. So the ranks go through the file in rounds.
//! In each, a rank is sent all that belongs in one section, and writes that in runs as long as they get.

use std::ops::Range;
use std::sync::atomic::Ordering;

use shmlink::Collective;

use super::transfer::CALL_BYTES;
use super::{Disk, File, Members, Transfer};
use crate::error::{Result, error};
use crate::runtime::call;

/// The sections of one round have about this size together, and each at least the second.
const ROUND_BYTES: usize = 4 << 20;
const MIN_SECTION_BYTES: usize = 64 << 10;
/// With fewer runs than this, a rank is done sooner by itself.
const MIN_RUNS: usize = 32;

/// What a rank has yet to send.
struct Share<'a, 'b> {
    transfer: &'a mut Transfer<'b>,
    first_place: usize,
    places: Range<usize>,
    span: Range<isize>,
}

/// In a message: the offset within the section, the length, the stride and the count of some runs.
type Stripe = [u32; 4];

impl<'a, 'b> Share<'a, 'b> {
    /// `None` if this rank's data gains nothing from being combined, or cannot be.
    fn of(file: &File, transfer: &'a mut Transfer<'b>, position: i64) -> Option<Self> {
        let (view, places) = (&transfer.view, transfer.places(position).ok()?);
        if !view.representation.is_native() || file.is_atomic.load(Ordering::Relaxed) {
            return None;
        }
        let (mut cursor, most) =
            (view.cursor(places.start), places.len().min(MIN_RUNS * CALL_BYTES));
        (0..MIN_RUNS).try_fold(most, |left, _| Some(left - cursor.next_run(left)?.1))?;
        Some(Self { span: view.span(&places)?, first_place: places.start, places, transfer })
    }

    /// Appends the message for the next section: a count, so many stripes, and their bytes.
    fn send(&mut self, section: Range<isize>, message: &mut Vec<u8>) {
        let Transfer { view, data, .. } = &*self.transfer;
        let (start, end) = (self.places.start, view.first_from(section.end, self.places.clone()));
        let (mut cursor, mut left, mut words) = (view.cursor(start), end - start, vec![0]);
        while let Some(it) = cursor.next_stripe(left) {
            let stride = if it.count > 1 { it.stride as u32 } else { 0 };
            words.extend([
                (it.start - section.start) as u32,
                it.len as u32,
                stride,
                it.count as u32,
            ]);
            (words[0], left) = (words[0] + 1, left - it.len * it.count);
        }
        message.extend_from_slice(bytemuck::cast_slice(&words));
        let len = message.len();
        message.resize(len + end - start, 0);
        data.pack_at(start - self.first_place, &mut message[len..]);
        self.places.start = end;
    }
}

/// One rank's part of the file in a round.
struct Section {
    bytes: Vec<u8>,
    /// A 1 for each byte that some rank writes, and otherwise a 0.
    marks: Vec<u8>,
}

impl Section {
    /// `None` if the message is malformed.
    fn take(&mut self, message: &[u8]) -> Option<()> {
        let Some((count, rest)) = message.split_first_chunk() else { return Some(()) };
        let len = (u32::from_ne_bytes(*count) as usize).checked_mul(size_of::<Stripe>())?;
        let (stripes, mut bytes) = rest.split_at_checked(len)?;
        for stripe in stripes.chunks_exact(size_of::<Stripe>()) {
            let stripe: Stripe = bytemuck::pod_read_unaligned(stripe);
            let [mut at, len, stride, count] = stripe.map(|word| word as usize);
            for _ in 0..count {
                let run = at..at.checked_add(len)?;
                self.bytes.get_mut(run.clone())?.copy_from_slice(bytes.split_off(..len)?);
                self.marks[run].fill(1);
                at = at.checked_add(stride)?;
            }
        }
        Some(())
    }

    /// The first byte from `from` on that has `mark`, or else the end.
    #[allow(unsafe_code)]
    fn find(&self, mark: u8, from: usize) -> usize {
        let rest = &self.marks[from..];
        // SAFETY: it reads only the slice.
        let found = unsafe { libc::memchr(rest.as_ptr().cast(), mark.into(), rest.len()) };
        from + if found.is_null() { rest.len() } else { found.addr() - rest.as_ptr().addr() }
    }

    fn write(&mut self, disk: &Disk, offset: isize) -> Result {
        let mut start = self.find(1, 0);
        while start < self.marks.len() {
            let end = self.find(0, start);
            disk.write(offset + start as isize, &self.bytes[start..end], &mut 0)?;
            start = self.find(1, end);
        }
        self.marks.fill(0);
        Ok(())
    }
}

/// Sends each member its range of `sent`, and gives the range of `received` that each has filled.
fn exchange(
    Members(space): &Members,
    (sent, to): (&[u8], &[Range<usize>]),
    received: &mut Vec<u8>,
) -> Result<Vec<Range<usize>>> {
    let own: Vec<_> = to.iter().map(|range| range.len() as u64).collect();
    let (mut lens, mut end) = (vec![0u64; to.len()], 0);
    let call = Collective::all_to_all(&own, &mut lens);
    call!(space => run(call))?;
    let from = Vec::from_iter(lens.iter().map(|&len| {
        end += len as usize;
        end - len as usize..end
    }));
    received.resize(end, 0);
    let call = Collective::all_to_all_varying(sent, to, received, &from);
    call!(space => run(call))?;
    Ok(from)
}

impl File {
    /// Every member calls it, with its write and where that starts, or with why it has none. It
    /// returns once all have written, and fails at all if it fails at one.
    pub fn write_together(&self, write: Result<(&mut Transfer, i64)>) -> Result {
        let (mut write, members) = (write, &self.members);
        let mut share =
            write.as_mut().ok().and_then(|(it, position)| Share::of(self, it, *position));
        let card = |it: &Share| [it.span.start as i64, it.span.end as i64, it.places.len() as i64];
        let mut cards = members.exchange(share.as_ref().map_or([0; 3], card))?;
        cards.retain(|&[.., len]| len > 0);
        let start = cards.iter().map(|card| card[0]).min().unwrap_or(0);
        let end = cards.iter().map(|card| card[1]).max().unwrap_or(0);
        let sum = |of: fn(&[i64; 3]) -> i64| cards.iter().map(of).fold(0, i64::saturating_add);
        // Runs join only where the spans overlap, and most of what they cover is written.
        let pays = sum(|it| it[1] - it[0]) > end - start && sum(|it| it[2]) >= (end - start) / 2;
        let mut outcome = Ok(());
        if pays {
            outcome = self.combine(start as isize..end as isize, share.as_mut())?;
        }
        if pays && let Some(share) = share {
            return members.agree(outcome).inspect(|()| share.transfer.set_complete());
        }
        members.agree(write.and_then(|(transfer, position)| transfer.run(position)).and(outcome))
    }

    /// The inner result is that of this rank's writes. After one fails, it still takes part.
    fn combine(&self, span: Range<isize>, mut share: Option<&mut Share>) -> Result<Result> {
        let (rank, size) = (self.members.rank(), self.members.size());
        let len =
            (ROUND_BYTES.min(span.len()) / size).next_multiple_of(4096).max(MIN_SECTION_BYTES);
        let mut section = Section { bytes: vec![0; len], marks: vec![0; len] };
        let (mut sent, mut received, mut outcome) = (Vec::new(), Vec::new(), Ok(()));
        for round in span.step_by(len * size) {
            let start_of = |rank: usize| round.saturating_add_unsigned(rank * len);
            sent.clear();
            let to = Vec::from_iter((0..size).map(|to| {
                let start = sent.len();
                share.iter_mut().for_each(|it| it.send(start_of(to)..start_of(to + 1), &mut sent));
                start..sent.len()
            }));
            let from = exchange(&self.members, (&sent, &to), &mut received)?;
            outcome = outcome.and_then(|()| {
                let taken = from.into_iter().try_for_each(|range| section.take(&received[range]));
                taken.ok_or_else(|| error!(ERR_INTERN, "a rank has sent malformed runs"))?;
                section.write(&self.disk, start_of(rank))
            });
        }
        Ok(outcome)
    }
}
