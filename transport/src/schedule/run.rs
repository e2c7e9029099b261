//! The interpreter. It goes as far as it can without waiting, and then says what it needs.
//!
//! In an exchange each side sends a signature and then its data, in *pieces*. Neither gets more than
//! a window ahead of what it has taken from the other, so a side that has less to send makes up the
//! difference with empty pieces.

use std::ops::Range;

use super::blocks::Blocks;
use super::call::{Call, Kind, Shape};
use super::op::{Kernel, swap_if_big_endian};
use super::plan::plan;
use super::seating::Seating;
use super::signature::Signature;
use super::step::{Area, Exchange, Merge, Span, Step};
use crate::engine::{Engine, Envelope, Need, Position, Within};
use crate::platform::{Host, copy_bytes};
use crate::{Error, Rank};

/// So many bytes go in one piece with their signature.
const INLINE_BYTES: usize = 1 << 10;
/// Short pieces let the two sides overlap their copies sooner, and long ones cost less.
const PIECE_BYTES: Range<usize> = 8 << 10..64 << 10;
const WINDOW: usize = 4;
/// A piece is at least a record. Longer ones go one at a time, to bound what the partner must hold.
const MAX_WINDOWED_BYTES: usize = 1 << 20;
/// Where a signature lies in the buffer, so that the data behind it is aligned.
const SIGNATURE: Range<usize> = 32 - Signature::LEN..32;

/// One member's way through a call. It is kept for later calls, with its memory.
#[derive(Default)]
pub(crate) struct Run {
    members: Blocks,
    position: Position,
    signature: Signature,
    /// What is wrong with this member's own arguments.
    refusal: Option<Error>,
    steps: Vec<Step>,
    /// The call whose whole schedule those are. Programs repeat calls, and so mostly need no new one.
    planned: Option<Shape>,
    /// The next step, and the next segment if there is one.
    step: usize,
    segment: Option<usize>,
    /// The pieces of the current exchange that have been sent and taken.
    sent: usize,
    taken: usize,
    /// The peer that it waits for, and whether for a piece or for room.
    awaited: (Rank, bool),
    scratch: Vec<u64>,
    /// For a piece that cannot go from or to its place.
    buffer: Vec<u64>,
}

/// The memory that spans name.
struct Areas<'a> {
    input: &'a [u8],
    output: &'a mut [u8],
    scratch: &'a mut [u8],
}

impl Areas<'_> {
    #[inline]
    fn get(&self, span: Span) -> &[u8] {
        match span.area {
            Area::Input => &self.input[span.range()],
            Area::Output => &self.output[span.range()],
            Area::Scratch => &self.scratch[span.range()],
        }
    }

    #[inline]
    fn get_mut(&mut self, span: Span) -> &mut [u8] {
        debug_assert_ne!(span.area, Area::Input);
        if span.area == Area::Output {
            &mut self.output[span.range()]
        } else {
            &mut self.scratch[span.range()]
        }
    }

    fn copy(&mut self, from: Span, to: Span) {
        let (source, target): (&[u8], &mut [u8]) = match (from.area, to.area) {
            (Area::Output, Area::Output) => return self.output.copy_within(from.range(), to.start),
            (Area::Scratch, Area::Scratch) => {
                return self.scratch.copy_within(from.range(), to.start);
            }
            (Area::Input, Area::Output) => (self.input, self.output),
            (Area::Input, _) => (self.input, self.scratch),
            (Area::Output, _) => (self.output, self.scratch),
            (Area::Scratch, _) => (self.scratch, self.output),
        };
        copy_bytes(&source[from.range()], &mut target[to.range()]);
    }

    #[inline]
    fn merge(&mut self, bytes: &mut [u8], to: Span, merge: Merge, kernel: &mut dyn Kernel) {
        match merge {
            Merge::Replace => copy_bytes(bytes, self.get_mut(to)),
            _ => kernel.combine(self.get_mut(to), bytes, merge == Merge::Append),
        }
    }
}

/// One direction of an exchange. Piece 0 is the signature, with the data if that is short.
#[derive(Clone, Copy)]
struct Stream {
    span: Span,
    piece_bytes: usize,
    pieces: usize,
}

impl Stream {
    #[inline]
    fn new(span: Span, record: usize) -> Self {
        if span.len <= INLINE_BYTES {
            return Self { span, piece_bytes: 0, pieces: 1 };
        }
        let piece_bytes = piece_bytes(span.len, record);
        Self { span, piece_bytes, pieces: 1 + span.len.div_ceil(piece_bytes) }
    }

    #[inline]
    fn piece(self, number: usize) -> Span {
        match number.checked_sub(1) {
            None => self.span.only_if(self.pieces == 1),
            Some(_) if number >= self.pieces => Span::NONE,
            Some(k) => {
                self.span.part(k * self.piece_bytes..self.span.len.min(number * self.piece_bytes))
            }
        }
    }
}

fn piece_bytes(len: usize, record: usize) -> usize {
    let bytes = (len / WINDOW).next_multiple_of(64).clamp(PIECE_BYTES.start, PIECE_BYTES.end);
    record * (bytes / record).max(1)
}

/// At least `len` bytes of `words`.
#[inline]
fn grown(words: &mut Vec<u64>, len: usize) -> &mut [u8] {
    if words.len() * 8 < len {
        words.resize(len.div_ceil(8), 0);
    }
    &mut bytemuck::cast_slice_mut(words)[..len]
}

impl Run {
    /// Gives the call its position. A failure here has no effect on the other members.
    #[inline(always)]
    pub(crate) fn begin<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        within: Within<'_>,
        call: &Call<'_>,
    ) -> Result<(), Error> {
        let (Rank(rank), size) = engine.seat(within)?;
        self.position = engine.begin_call(within);
        (self.step, self.segment, self.sent, self.taken) = (0, None, 0, 0);
        let shift = engine.block_of(within);
        if self.planned.is_none() || self.planned != call.shape((rank, size, shift)) {
            self.prepare(call, Blocks { all: Seating::new(rank, size), shift });
        }
        Ok(())
    }

    #[inline(never)]
    fn prepare(&mut self, call: &Call<'_>, members: Blocks) {
        (self.signature, self.refusal) = match call.check(members.all) {
            Ok(len) => (Signature::of(call, len), None),
            Err(error) => (Signature::REFUSED, Some(error)),
        };
        self.members = members;
        self.plan(call, 0);
    }

    #[inline(never)]
    fn plan(&mut self, call: &Call<'_>, segment: usize) {
        let kind = if self.refusal.is_some() { Kind::Refused } else { call.kind };
        let (scratch_bytes, has_more) = plan((call, kind), self.members, segment, &mut self.steps);
        (self.step, self.segment) = (0, has_more.then_some(segment + 1));
        let is_whole = segment == 0 && !has_more && self.refusal.is_none();
        let Blocks { all, shift } = self.members;
        self.planned = call.shape((all.rank, all.size, shift)).filter(|_| is_whole);
        grown(&mut self.scratch, scratch_bytes);
    }

    /// Says whether the call has ended. It looks at a link for so many `spins` before it gives in and
    /// [needs](Self::need) a wait. Errors name members.
    #[inline(always)]
    pub(crate) fn advance<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        within: Within<'_>,
        work: (&mut Call<'_>, &mut dyn Kernel),
        spins: u32,
    ) -> Result<bool, Error> {
        match self.take_steps(engine, within, work, spins) {
            Ok(true) if self.refusal.is_some() => self.refusal.take().map_or(Ok(true), Err),
            Ok(has_ended) => Ok(has_ended),
            Err(error) => Err(self.give_up(engine, within, error)),
        }
    }

    pub(crate) fn need(&self, within: Within<'_>) -> Need {
        let (peer, is_piece) = self.awaited;
        let piece = is_piece.then(|| self.channel(within, peer).pattern());
        Need { space: within.0.cloned(), peer, piece, is_background: false }
    }

    #[inline]
    fn channel(&self, within: Within<'_>, peer: Rank) -> Envelope {
        Envelope { context: within.inner_context(), peer, tag: self.position.tag() }
    }

    /// Ends the call here and at the other members. Gives the error to report.
    #[cold]
    pub(crate) fn give_up<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        within: Within<'_>,
        error: Error,
    ) -> Error {
        let error = self.refusal.take().unwrap_or(error);
        let planned = self.steps.iter().filter_map(|step| match step {
            Step::Exchange(exchange) => Some(exchange.partner),
            _ => None,
        });
        let Blocks { all, .. } = self.members;
        let seated = self.members.neighbours().chain(Blocks { all, shift: 0 }.neighbours());
        let partners: Vec<_> = planned.chain(seated).map(Rank).collect();
        engine.give_up(within, (self.position, &error), &partners);
        error
    }

    #[inline]
    fn take_steps<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        within: Within<'_>,
        (call, kernel): (&mut Call<'_>, &mut dyn Kernel),
        spins: u32,
    ) -> Result<bool, Error> {
        if (self.step, self.sent) == (0, 0) {
            engine.check_call(within, Some(self.position))?;
        }
        loop {
            let Some(&step) = self.steps.get(self.step) else {
                let Some(segment) = self.segment else { return Ok(true) };
                self.plan(call, segment);
                continue;
            };
            match step {
                Step::Exchange(exchange) => {
                    if !self.exchange(engine, within, (call, kernel), (exchange, spins))? {
                        return Ok(false);
                    }
                    (self.sent, self.taken) = (0, 0);
                }
                Step::Copy { from, to, merge: Merge::Replace } => {
                    areas(call, &mut self.scratch).copy(from, to)
                }
                Step::Copy { from, to, merge } => {
                    let piece = piece_bytes(from.len, call.record);
                    let mut areas = areas(call, &mut self.scratch);
                    for start in (0..from.len).step_by(piece) {
                        let range = start..from.len.min(start + piece);
                        let bytes = grown(&mut self.buffer, range.len());
                        copy_bytes(areas.get(from.part(range.clone())), bytes);
                        areas.merge(bytes, to.part(range), merge, kernel);
                    }
                }
                Step::Unzip { from, to, block } => {
                    let mut areas = areas(call, &mut self.scratch);
                    for index in 0..from.len.checked_div(block).unwrap_or(0) {
                        let (source, target) =
                            (index * block, index % 2 * to.len / 2 + index / 2 * block);
                        areas.copy(
                            from.part(source..source + block),
                            to.part(target..target + block),
                        );
                    }
                }
            }
            self.step += 1;
        }
    }

    /// Says whether the exchange has ended.
    #[inline]
    fn exchange<H: Host>(
        &mut self,
        engine: &mut Engine<H>,
        within: Within<'_>,
        (call, kernel): (&mut Call<'_>, &mut dyn Kernel),
        (Exchange { partner, send, receive, merge }, spins): (Exchange, u32),
    ) -> Result<bool, Error> {
        let (peer, lane) = (within.peer(Rank(partner))?, call.lane.1);
        let channel = self.channel(within, peer);
        let (outgoing, incoming) =
            (Stream::new(send, call.record), Stream::new(receive, call.record));
        let window = if call.record > MAX_WINDOWED_BYTES { 1 } else { WINDOW };
        let to_send = outgoing.pieces.max(incoming.pieces.saturating_sub(window));
        let to_take = incoming.pieces.max(outgoing.pieces.saturating_sub(window));
        let mut areas = areas(call, &mut self.scratch);
        loop {
            // Sending comes first, so a piece has gone before the partner's takes its place.
            let may_send = self.sent < to_send.min(self.taken + window);
            if (may_send || self.taken == to_take) && engine.has_unsent_piece(peer) {
                self.awaited = (peer, false);
                return Ok(false);
            }
            if may_send {
                let mut bytes = areas.get(outgoing.piece(self.sent));
                if self.sent == 0 || cfg!(target_endian = "big") {
                    let buffer = grown(&mut self.buffer, SIGNATURE.end + bytes.len());
                    let words = self.signature.encode(send.len);
                    buffer[SIGNATURE].copy_from_slice(bytemuck::bytes_of(&words));
                    copy_bytes(bytes, &mut buffer[SIGNATURE.end..]);
                    swap_if_big_endian(&mut buffer[SIGNATURE.end..], lane);
                    bytes = &buffer[if self.sent == 0 { SIGNATURE.start } else { SIGNATURE.end }..];
                }
                let to = Envelope { context: within.inner_context_at(Rank(partner)), ..channel };
                engine.send_piece(to, bytes).map_err(|error| within.error(error))?;
                self.sent += 1;
                continue;
            }
            if self.taken == to_take {
                return Ok(true);
            }
            let span = incoming.piece(self.taken);
            let is_direct = self.taken > 0 && merge == Merge::Replace;
            let (room, due) = match self.taken {
                0 => {
                    let buffer = grown(&mut self.buffer, SIGNATURE.end + INLINE_BYTES);
                    (&mut buffer[SIGNATURE.start..], Signature::LEN + span.len)
                }
                _ if is_direct => (areas.get_mut(span), span.len),
                _ => (grown(&mut self.buffer, span.len), span.len),
            };
            let Some(len) = engine.take_piece(channel, room, spins) else {
                self.awaited = (peer, true);
                return Ok(false);
            };
            let skipped = if self.taken == 0 { Signature::LEN } else { 0 };
            if skipped > 0 && (Signature::LEN..=room.len()).contains(&len) {
                let words = [0, 8, 16].map(|at| bytemuck::pod_read_unaligned(&room[at..at + 8]));
                if !self.signature.is_in(words, receive.len) {
                    return Err(self.signature.mismatch(
                        (self.members.all.rank, partner),
                        words,
                        receive.len,
                    ));
                }
            }
            if len != due {
                let why = format!("rank {partner} disagrees on the length of a value or a record");
                return Err(Error::InvalidArgument(why));
            }
            swap_if_big_endian(&mut room[skipped..due], lane);
            if !is_direct {
                let start = if skipped > 0 { SIGNATURE.end } else { 0 };
                let bytes = &mut grown(&mut self.buffer, start + span.len)[start..];
                areas.merge(bytes, span, merge, kernel);
            }
            self.taken += 1;
        }
    }
}

#[inline]
fn areas<'a>(call: &'a mut Call<'_>, scratch: &'a mut [u64]) -> Areas<'a> {
    let (input, scratch) = (call.input.unwrap_or_default(), bytemuck::cast_slice_mut(scratch));
    Areas { input, output: call.output, scratch }
}
