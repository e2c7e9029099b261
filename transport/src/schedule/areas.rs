//! The memory that spans name, and how values get into it.

use std::convert::Infallible;

use bytemuck::{cast_slice, cast_slice_mut};

use super::call::Call;
use super::op::{Kernel, swap_if_big_endian};
use super::step::{Area, Side, Span, Target, whole_records};
use crate::client::grown;
use crate::engine::Gapped;
use crate::layout::PartEntry;
use crate::platform::{copy_block, copy_bytes};

/// Values that cannot go straight to their place go by a buffer, so many bytes at a time.
const BOUNCE_BYTES: usize = 32 << 10;

/// A peer's values are copied and combined so many bytes at a time.
const BLEND_BYTES: usize = 2 << 10;

/// A run's own memory, which it keeps for later calls.
#[derive(Default)]
pub(super) struct Memory {
    pub(super) scratch: Vec<u64>,
    /// For values on their way, and for those that they are combined with.
    bounce: [Vec<u64>; 2],
}

pub(super) struct Areas<'a, 'c> {
    call: &'a mut Call<'c>,
    kernel: &'a mut dyn Kernel,
    memory: &'a mut Memory,
}

impl<'a, 'c> Areas<'a, 'c> {
    #[inline(always)]
    pub(super) fn new(
        call: &'a mut Call<'c>,
        kernel: &'a mut dyn Kernel,
        memory: &'a mut Memory,
    ) -> Self {
        Self { call, kernel, memory }
    }

    pub(super) fn record(&self) -> usize {
        self.call.record
    }

    pub(super) fn has_predefined_operator(&self) -> bool {
        self.kernel.is_predefined()
    }

    #[inline(always)]
    fn gaps_of(&self, span: Span) -> Option<&'c dyn Gapped> {
        self.call.gapped.get(span.area as usize).copied().flatten()
    }

    /// The bytes of `span`, if they lie in one piece, in the order of the wire.
    #[inline(always)]
    pub(super) fn in_place(&self, span: Span) -> Option<&[u8]> {
        let is_plain = self.gaps_of(span).is_none()
            && (cfg!(target_endian = "little") || self.call.lane.1 == 1);
        is_plain.then(|| self.bytes(span))
    }

    #[inline(always)]
    fn bytes(&self, span: Span) -> &[u8] {
        match span.area {
            Area::Input => &self.call.input.unwrap_or_default()[span.range()],
            Area::Output => &self.call.output[span.range()],
            Area::Scratch => &cast_slice(&self.memory.scratch)[span.range()],
        }
    }

    /// The same in any case.
    #[inline(always)]
    pub(super) fn for_wire(&mut self, span: Span) -> &[u8] {
        if self.in_place(span).is_none() {
            return self.packed(span);
        }
        self.in_place(span).unwrap_or_default()
    }

    #[inline(never)]
    fn packed(&mut self, span: Span) -> &[u8] {
        let mut buffer = std::mem::take(&mut self.memory.bounce[0]);
        self.read(span, grown(&mut buffer, span.len));
        self.memory.bounce[0] = buffer;
        let bytes = grown(&mut self.memory.bounce[0], span.len);
        swap_if_big_endian(bytes, self.call.lane.1);
        bytes
    }

    #[inline]
    fn read(&self, span: Span, into: &mut [u8]) {
        match self.gaps_of(span) {
            Some(gapped) => gapped.read(span.start, into),
            None => copy_bytes(self.bytes(span), into),
        }
    }

    /// Two spans that lie in one piece and apart, of which the first is not in the input.
    #[inline(always)]
    fn pair(&mut self, to: Span, from: Span) -> Option<(&mut [u8], &[u8], &mut dyn Kernel)> {
        (self.gaps_of(to).is_none() && self.gaps_of(from).is_none()).then_some(())?;
        let (Call { input, output, .. }, scratch) =
            (&mut *self.call, cast_slice_mut(&mut self.memory.scratch));
        let (ours, other): (&mut [u8], &[u8]) = match to.area {
            Area::Output => (output, scratch),
            _ => (scratch, output),
        };
        if from.area != to.area {
            let source = if from.area == Area::Input { input.unwrap_or_default() } else { other };
            return Some((&mut ours[to.range()], &source[from.range()], self.kernel));
        }
        let [to, from] = ours.get_disjoint_mut([to.range(), from.range()]).ok()?;
        Some((to, from, self.kernel))
    }

    /// Whether values can come straight to their place, however many they are.
    #[inline(always)]
    pub(super) fn is_direct(&self, Target { span, own }: &Target) -> bool {
        self.gaps_of(*span).is_none() && own.as_ref().is_none_or(|(own, _)| own != span)
    }

    /// Puts in `target` what `fill` gets from the wire. If that fails, any operand is as it was.
    #[inline(always)]
    pub(super) fn fill<E>(
        &mut self,
        target: &Target,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Target { span, ref own } = *target;
        let lane = self.call.lane.1;
        let fill = |bytes: &mut [u8]| fill(bytes).map(|()| swap_if_big_endian(bytes, lane));
        if self.is_direct(target) {
            fill(self.plain(span).0)?;
            if let Some((own, side)) = *own {
                self.copy_into(own, span, Some(side == Side::Right));
            }
            return Ok(());
        }
        let mut buffer = std::mem::take(&mut self.memory.bounce[0]);
        let bytes = grown(&mut buffer, span.len);
        let filled = fill(bytes).map(|()| self.put(bytes, *target));
        self.memory.bounce[0] = buffer;
        filled
    }

    /// The same for `bytes` that a peer has written. Each block is combined while it is in the nearest cache, and
    /// while the processor fetches the next.
    pub(super) fn blend(&mut self, target: &Target, bytes: &[u8]) {
        let most = whole_records(BLEND_BYTES, self.call.record);
        let nexts = bytes.chunks(most).skip(1).chain([&[][..]]);
        for ((block, next), start) in bytes.chunks(most).zip(nexts).zip((0..).step_by(most)) {
            let Ok(()) = self.fill(&target.part(start..start + block.len()), |into| {
                copy_block(block, into, next);
                Ok::<_, Infallible>(())
            });
        }
    }

    /// Puts `bytes` in `target`, and may spoil them.
    #[inline]
    fn put(&mut self, bytes: &mut [u8], Target { span, own }: Target) {
        match (self.gaps_of(span), own) {
            (None, None) => copy_bytes(bytes, self.plain(span).0),
            (None, Some((own, side))) if own == span => {
                let (ours, kernel) = self.plain(span);
                kernel.combine(ours, bytes, side == Side::Left);
            }
            (Some(gapped), None) => gapped.write(span.start, bytes),
            (_, Some((own, side))) => {
                let mut buffer = std::mem::take(&mut self.memory.bounce[1]);
                let ours = grown(&mut buffer, span.len);
                self.read(own, ours);
                self.kernel.combine(ours, bytes, side == Side::Left);
                self.put(ours, span.into());
                self.memory.bounce[1] = buffer;
            }
        }
    }

    #[inline(always)]
    fn plain(&mut self, span: Span) -> (&mut [u8], &mut dyn Kernel) {
        let area = if span.area == Area::Output {
            &mut *self.call.output
        } else {
            cast_slice_mut(&mut self.memory.scratch)
        };
        (&mut area[span.range()], self.kernel)
    }

    /// Writes a `table` such that it is as the wire wants it, once it has passed for numbers of the call.
    pub(super) fn list(&mut self, table: &[PartEntry], to: Span) {
        let (lane, (bytes, _)) = (self.call.lane.1, self.plain(to));
        bytes.fill(0);
        for (place, entry) in bytes.chunks_exact_mut(PartEntry::LEN).zip(table) {
            place.copy_from_slice(&entry.encode());
        }
        swap_if_big_endian(bytes, lane);
    }

    /// `to` has no operand, or is its own.
    #[inline(always)]
    pub(super) fn copy(&mut self, from: &Span, to: &Target) {
        self.copy_into(*from, to.span, to.own.as_ref().map(|(_, side)| *side == Side::Left));
    }

    /// With `is_left`, it combines: that says whether the values in `to` are the left operand.
    #[inline(always)]
    fn copy_into(&mut self, from: Span, to: Span, is_left: Option<bool>) {
        let is_done = match (self.pair(to, from), is_left) {
            (None, _) => false,
            (Some((ours, theirs, _)), None) => return copy_bytes(theirs, ours),
            (Some((ours, theirs, kernel)), Some(is_left)) => {
                kernel.try_combine(ours, theirs, is_left)
            }
        };
        if !is_done {
            let own = is_left.map(|is_left| (to, if is_left { Side::Left } else { Side::Right }));
            self.copy_by_buffer(from, Target { span: to, own });
        }
    }

    /// Where the two overlap, `to` comes first.
    #[inline(never)]
    fn copy_by_buffer(&mut self, from: Span, to: Target) {
        let most = whole_records(BOUNCE_BYTES, self.call.record);
        let mut buffer = std::mem::take(&mut self.memory.bounce[0]);
        for start in (0..from.len).step_by(most) {
            let range = start..from.len.min(start + most);
            let bytes = grown(&mut buffer, range.len());
            self.read(from.part(range.clone()), bytes);
            self.put(bytes, to.part(range));
        }
        self.memory.bounce[0] = buffer;
    }
}
