//! Where an item's bytes lie.
//!
//! Every constructor makes a list of [`Part`]s, which refer to the layouts of older types. So a type
//! takes the room of its description, however many bytes it describes.

use std::ops::Range;
use std::sync::Arc;

use crate::abi;
use crate::error::{Result, error};

/// So many `blocks`, `stride` bytes apart from `offset` on, each of `len` items.
pub struct Part {
    pub offset: i64,
    pub blocks: usize,
    pub stride: i64,
    pub len: usize,
    pub of: Arc<Layout>,
}

impl Part {
    pub fn block(offset: i64, len: usize, of: &Arc<Layout>) -> Self {
        Self { offset, blocks: 1, stride: 0, len, of: Arc::clone(of) }
    }

    /// The lowest and the highest offset at which an item starts.
    fn reach(&self) -> Option<(isize, isize)> {
        let last = |count: usize, step: i64| i64::try_from(count - 1).ok()?.checked_mul(step);
        let (a, b) = (last(self.blocks, self.stride)?, last(self.len, self.of.extent() as i64)?);
        let sum = |a: i64, b| self.offset.checked_add(a)?.checked_add(b)?.try_into().ok();
        Some((sum(a.min(0), b.min(0))?, sum(a.max(0), b.max(0))?))
    }

    fn is_one_run(&self) -> bool {
        self.of.is_contiguous(self.len)
            && (self.blocks == 1 || self.stride == (self.len * self.of.size) as i64)
    }
}

pub struct Layout {
    /// The bytes of data.
    pub size: usize,
    /// The lower and upper bound, which say where the next item starts.
    pub bounds: Range<isize>,
    /// Those of the data.
    pub true_bounds: Range<isize>,
    pub align: usize,
    /// How many values of basic types it holds.
    pub elements: usize,
    /// The basic type that all of those have, if there is one.
    pub element: Option<abi::Datatype>,
    /// The one predefined type that all of its data is made of, which may be a pair. A type without
    /// data has none.
    pub predefined: Option<abi::Datatype>,
    /// The bounds come from a resized type, and so outrank those of any data.
    is_resized: bool,
    /// The data is all of `true_bounds`, in order.
    is_one_run: bool,
    /// None for a basic type.
    parts: Parts,
    /// Where each of them starts in a packed item.
    packed_starts: Vec<usize>,
    /// The offset and the length of each of them, if each is one run and the whole is not.
    pub(super) runs: Vec<(isize, usize)>,
}

/// Dropping them takes no stack, however deeply the types are nested.
#[derive(Default)]
struct Parts(Vec<Part>);

impl Drop for Parts {
    fn drop(&mut self) {
        while let Some(Part { of, .. }) = self.0.pop() {
            Arc::into_inner(of).iter_mut().for_each(|of| self.0.append(&mut of.parts.0));
        }
    }
}

fn widen(range: &mut Option<Range<isize>>, reach: (isize, isize), of: &Range<isize>) -> Option<()> {
    let (start, end) = (reach.0.checked_add(of.start)?, reach.1.checked_add(of.end)?);
    let wide = range.take().map_or(start..end, |old| old.start.min(start)..old.end.max(end));
    // The extent must fit too.
    wide.end.checked_sub(wide.start).map(|_| *range = Some(wide))
}

impl Layout {
    pub fn basic(handle: abi::Datatype, size: usize, align: usize) -> Self {
        Self {
            elements: 1,
            element: Some(handle),
            predefined: Some(handle),
            ..Self::run(size, align)
        }
    }

    fn run(size: usize, align: usize) -> Self {
        Self {
            size,
            bounds: 0..size as isize,
            true_bounds: 0..size as isize,
            align,
            elements: 0,
            element: None,
            predefined: None,
            is_resized: false,
            is_one_run: true,
            parts: Parts::default(),
            packed_starts: Vec::new(),
            runs: Vec::new(),
        }
    }

    pub fn new(parts: Vec<Part>) -> Result<Self> {
        Self::measure(parts)
            .ok_or_else(|| error!(ERR_ARG, "the datatype exceeds the address space"))
    }

    fn measure(mut parts: Vec<Part>) -> Option<Self> {
        parts.retain(|it| it.blocks > 0 && it.len > 0 && (it.of.size > 0 || it.of.is_resized));
        let mut new = Self::run(0, 1);
        new.is_resized = parts.iter().any(|part| part.of.is_resized);
        let (mut bounds, mut data) = (None, None::<Range<isize>>);
        for part @ Part { of, .. } in &parts {
            let (reach, items) = (part.reach()?, part.blocks.checked_mul(part.len)?);
            if of.size > 0 {
                new.packed_starts.push(new.size);
            }
            new.size = new.size.checked_add(items.checked_mul(of.size)?)?;
            isize::try_from(new.size).ok()?;
            new.elements += items * of.elements;
            new.align = new.align.max(of.align);
            if of.is_resized == new.is_resized {
                widen(&mut bounds, reach, &of.bounds)?;
            }
            if of.size > 0 {
                let start = reach.0.checked_add(of.true_bounds.start)?;
                let follows = data.as_ref().is_none_or(|before| before.end == start);
                new.is_one_run &= follows && part.is_one_run();
                widen(&mut data, reach, &of.true_bounds)?;
            }
        }
        parts.retain(|part| part.of.size > 0);
        let common = |field: fn(&Self) -> Option<abi::Datatype>| {
            let first = field(&parts.first()?.of)?;
            parts.iter().all(|part| field(&part.of) == Some(first)).then_some(first)
        };
        if !new.is_one_run && parts.iter().all(Part::is_one_run) {
            let start =
                |part: &Part| (part.offset as isize).wrapping_add(part.of.true_bounds.start);
            new.runs =
                parts.iter().map(|it| (start(it), it.blocks * it.len * it.of.size)).collect();
        }
        Some(Self {
            element: common(|of| of.element),
            predefined: common(|of| of.predefined),
            bounds: bounds.unwrap_or(0..0),
            true_bounds: data.unwrap_or(0..0),
            parts: Parts(parts),
            ..new
        })
    }

    /// With the padding that C gives a structure.
    pub fn padded(mut self) -> Self {
        if !self.is_resized {
            let padding = self.extent().wrapping_neg().rem_euclid(self.align as isize);
            self.bounds.end = self.bounds.end.saturating_add(padding);
        }
        self
    }

    pub fn resized(self, lower: i64, extent: i64) -> Result<Self> {
        let bounds = || {
            let lower = isize::try_from(lower).ok()?;
            Some(lower..lower.checked_add(extent.try_into().ok()?)?)
        };
        let bounds =
            bounds().ok_or_else(|| error!(ERR_ARG, "the bounds exceed the address space"))?;
        Ok(Self { bounds, is_resized: true, ..self })
    }

    #[inline]
    pub fn extent(&self) -> isize {
        self.bounds.end.wrapping_sub(self.bounds.start)
    }

    /// The bytes that a function of the program's may touch in an item. It may assign a whole structure,
    /// which starts at 0 and has its padding. A bound that is far from the data belongs to no structure.
    pub fn footprint(&self) -> Range<isize> {
        const MAX_PADDING: usize = 64 << 20;
        let data = &self.true_bounds;
        let is_near =
            |at: &isize| at.abs_diff(data.start).min(at.abs_diff(data.end)) <= MAX_PADDING;
        let edges = [0, self.bounds.start, self.bounds.end].into_iter().filter(is_near);
        edges.fold(data.clone(), |all, at| all.start.min(at)..all.end.max(at))
    }

    /// Whether so many items are one run of bytes, which needs no packing.
    #[inline]
    pub fn is_contiguous(&self, count: usize) -> bool {
        self.is_one_run && (count <= 1 || self.extent() == self.size as isize)
    }

    /// Those that have data. A basic type has none.
    #[inline]
    pub(super) fn parts(&self) -> &[Part] {
        &self.parts.0
    }

    /// Where a part starts in a packed item.
    pub(super) fn packed_start(&self, part: usize) -> usize {
        self.packed_starts[part]
    }

    /// The part that holds a byte of a packed item, and how far into that part it is.
    pub(super) fn part_at(&self, offset: usize) -> (usize, usize) {
        let part = self.packed_starts.partition_point(|&start| start <= offset) - 1;
        (part, offset - self.packed_starts[part])
    }

    /// How many basic values the first `len` bytes of a message hold, unless they end within one.
    pub fn elements_in(&self, len: usize) -> Option<usize> {
        self.convert(len, |layout| (layout.size, layout.elements))
    }

    /// The inverse of [`elements_in`](Self::elements_in).
    pub fn len_of(&self, elements: usize) -> Option<usize> {
        self.convert(elements, |layout| (layout.elements, layout.size))
    }

    /// Measures the start of a message in another unit. `units` gives an item's measure in both.
    fn convert(&self, amount: usize, units: fn(&Self) -> (usize, usize)) -> Option<usize> {
        let (mut layout, mut rest, mut total) = (self, amount, 0usize);
        loop {
            let (from, to) = units(layout);
            let Some(items) = rest.checked_div(from) else { return Some(0) };
            (rest, total) = (rest % from, total.checked_add(items.checked_mul(to)?)?);
            if rest == 0 {
                return Some(total);
            }
            let mut parts = layout.parts.0.iter();
            layout = loop {
                let Part { blocks, len, of, .. } = parts.next()?;
                let (items, (from, to)) = (blocks * len, units(of));
                if rest < items * from {
                    break of;
                }
                (rest, total) = (rest - items * from, total.checked_add(items * to)?);
            };
        }
    }
}
