//! The one walk over the bytes of some items, for packing, fragments, windows and files.

use super::layout::Layout;

/// So many runs of `len` bytes, `stride` bytes apart from `start` on.
#[derive(Clone, Copy, Default)]
pub struct Stripe {
    pub start: isize,
    pub len: usize,
    pub stride: isize,
    pub count: usize,
}

impl Stripe {
    #[inline(always)]
    fn run(start: isize, len: usize) -> Self {
        Self { start, len, stride: 0, count: 1 }
    }

    #[inline(always)]
    fn skip(&mut self, runs: usize) {
        self.start = step(self.start, runs, self.stride);
        self.count -= runs;
    }
}

/// The same `runs`, which have `len` bytes in all, in `count` items that are `stride` bytes apart.
pub struct Lattice<'a> {
    pub base: isize,
    pub runs: &'a [(isize, usize)],
    pub len: usize,
    pub stride: isize,
    pub count: usize,
}

#[inline(always)]
fn step(from: isize, times: usize, stride: isize) -> isize {
    from.wrapping_add((times as isize).wrapping_mul(stride))
}

/// What is left of some items whose layout is not one run.
#[derive(Clone, Copy)]
struct Level<'a> {
    of: &'a Layout,
    /// The current item, and how many are left with it.
    base: isize,
    count: usize,
    /// The next block within that item.
    part: usize,
    block: usize,
}

impl Level<'_> {
    #[inline(always)]
    fn end_part(&mut self) {
        (self.part, self.block) = (self.part + 1, 0);
        if self.part == self.of.parts().len() {
            (self.base, self.part) = (self.base.wrapping_add(self.of.extent()), 0);
            self.count -= 1;
        }
    }
}

/// A place among the packed bytes of some items. As an iterator, it gives the offset and the length
/// of each run from there on, in the order of a message.
#[derive(Clone)]
pub struct Cursor<'a> {
    /// The runs that come next, of which the first has lost `used` bytes.
    stripe: Stripe,
    used: usize,
    /// What follows them, and then what follows that, from the last element to the first.
    level: Level<'a>,
    outer: Vec<Level<'a>>,
}

impl<'a> Cursor<'a> {
    /// Starts `offset` packed bytes into `count` items, of which the first is at `base`. That takes
    /// one binary search for each level of nesting. A count may be endless, as that of a file's view is.
    #[inline]
    pub fn new(of: &'a Layout, base: isize, count: usize, offset: usize) -> Self {
        let level = Level { of, base, count: 0, part: 0, block: 0 };
        let mut cursor = Self { stripe: Stripe::default(), used: 0, level, outer: Vec::new() };
        if offset < count.saturating_mul(of.size) {
            cursor.enter(of, base, count, offset);
        }
        cursor
    }

    /// Goes `offset` bytes into some items that come next, and have more than that.
    #[inline]
    fn enter(&mut self, mut of: &'a Layout, mut base: isize, mut count: usize, mut offset: usize) {
        while !of.is_contiguous(1) {
            if self.level.count > 0 {
                self.outer.push(self.level);
            }
            self.level = Level { of, base, count, part: 0, block: 0 };
            if offset == 0 {
                return;
            }
            let (item, level) = (offset / of.size, &mut self.level);
            (level.base, level.count) = (step(base, item, of.extent()), count - item);
            (level.part, offset) = of.part_at(offset % of.size);
            let part = &of.parts()[level.part];
            let block_len = part.len * part.of.size;
            (level.block, offset) = (offset / block_len, offset % block_len);
            let Some(inner) = self.next_blocks() else { return self.used = offset };
            (of, base, count) = inner;
        }
        let (start, len) = (base.wrapping_add(of.true_bounds.start), of.size);
        if of.is_contiguous(count) {
            (self.stripe, self.used) = (Stripe::run(start, count.saturating_mul(len)), offset);
        } else {
            self.stripe = Stripe { start, len, stride: of.extent(), count };
            self.stripe.skip(offset / len);
            self.used = offset % len;
        }
    }

    /// Makes a stripe of the rest of the current part, or else gives the items of its next block.
    #[inline(always)]
    fn next_blocks(&mut self) -> Option<(&'a Layout, isize, usize)> {
        let level = &mut self.level;
        let part = &level.of.parts()[level.part];
        let (of, stride, count) = (&*part.of, part.stride as isize, part.blocks - level.block);
        let base = step(level.base.wrapping_add(part.offset as isize), level.block, stride);
        if of.is_contiguous(part.len) {
            let (start, len) = (base.wrapping_add(of.true_bounds.start), part.len * of.size);
            self.stripe = Stripe { start, len, stride, count };
            level.end_part();
            return None;
        }
        level.block += 1;
        if count == 1 {
            level.end_part();
        }
        Some((of, base, part.len))
    }

    /// Takes the next runs all at once, up to `most` bytes, if their layout has a list of them.
    #[inline(always)]
    pub(super) fn next_lattice(&mut self, most: usize) -> Option<Lattice<'a>> {
        let level @ &mut Level { of, base, part, .. } = &mut self.level;
        if self.stripe.count > 0 || level.count == 0 || level.block > 0 || of.runs.is_empty() {
            return None;
        }
        let (stride, start) = (of.extent(), of.packed_start(part));
        if most >= of.size - start {
            let count = if part == 0 { level.count.min(most / of.size) } else { 1 };
            (level.base, level.count, level.part) =
                (step(base, count, stride), level.count - count, 0);
            return Some(Lattice {
                base,
                runs: &of.runs[part..],
                len: of.size - start,
                stride,
                count,
            });
        }
        let (end, spare) = of.part_at(start + most);
        level.part = end;
        (end > part).then(|| Lattice {
            base,
            runs: &of.runs[part..end],
            len: most - spare,
            stride,
            count: 1,
        })
    }

    /// Where the next byte lies, unless there is none.
    #[inline(always)]
    fn position(&mut self) -> Option<isize> {
        while self.stripe.count == 0 {
            if self.level.count == 0 {
                self.level = self.outer.pop()?;
            }
            if let Some((of, base, count)) = self.next_blocks() {
                self.enter(of, base, count, 0);
            }
        }
        Some(self.stripe.start.wrapping_add(self.used as isize))
    }

    /// The rest of the current run, which is at `start`, or `most` bytes of it.
    #[inline(always)]
    fn take_run(&mut self, start: isize, most: usize) -> Stripe {
        let len = most.min(self.stripe.len - self.used);
        self.used += len;
        if self.used == self.stripe.len {
            self.used = 0;
            self.stripe.skip(1);
        }
        Stripe::run(start, len)
    }

    /// The next runs that are equally long and equally far apart, with at most `most` bytes in all.
    #[inline(always)]
    pub fn next_stripe(&mut self, most: usize) -> Option<Stripe> {
        if most == 0 {
            return None;
        }
        let (start, Stripe { len, count, .. }) = (self.position()?, self.stripe);
        if self.used > 0 || most < len {
            return Some(self.take_run(start, most));
        }
        let count = if count.saturating_mul(len) <= most { count } else { most / len };
        let taken = Stripe { count, ..self.stripe };
        self.stripe.skip(count);
        Some(taken)
    }

    /// The offset and the length of the next run, or of its first `most` bytes. Runs that touch are one.
    pub fn next_run(&mut self, most: usize) -> Option<(isize, usize)> {
        let (start, mut len) = (self.position()?, 0);
        while len < most && self.position() == Some(start.wrapping_add(len as isize)) {
            if self.stripe.stride == self.stripe.len as isize {
                let len = self.stripe.len.saturating_mul(self.stripe.count);
                self.stripe = Stripe::run(self.stripe.start, len);
            }
            len += self.take_run(start, most - len).len;
        }
        (len > 0).then_some((start, len))
    }
}

impl Iterator for Cursor<'_> {
    type Item = (isize, usize);

    fn next(&mut self) -> Option<(isize, usize)> {
        self.next_run(isize::MAX as usize)
    }
}
