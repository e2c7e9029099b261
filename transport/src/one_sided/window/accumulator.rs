//! What an accumulate does to an element.

use crate::platform::{Memory, Site, Update, Width};

/// Combines packed `operand`s into as many packed `elements`. The last argument is always true, and
/// says that the elements are the left operands.
pub type Kernel = fn(operand: &[u8], elements: &mut [u8], bool);

/// Gives the accumulator that has a code. It must be the same at every member.
pub type Accumulators = fn(u64) -> Option<Accumulator>;

/// How an element changes.
#[derive(Clone, Copy, Debug)]
pub enum Effect {
    /// It does not, and there is no operand.
    Keep,
    /// It becomes the operand.
    Replace,
    /// Its operand is two elements. If it equals the first, it becomes the second.
    CompareSwap,
    /// The wrapping sum of integers, which this computes.
    Add(Kernel),
    /// Whatever this computes.
    Combine(Kernel),
}

/// An operator on one type of element.
#[derive(Clone, Copy, Debug)]
pub struct Accumulator {
    /// Its name in frames, which is not 0.
    pub code: u64,
    /// The bytes of an element when it is packed, which are not 0.
    pub unit: usize,
    /// What it does.
    pub effect: Effect,
}

impl Accumulator {
    /// The length of the operand for so many bytes of elements.
    #[inline(always)]
    pub(super) fn operand_len(&self, len: usize) -> usize {
        match self.effect {
            Effect::Keep => 0,
            Effect::CompareSwap => 2 * len,
            _ => len,
        }
    }

    pub(super) fn writes(&self) -> bool {
        !matches!(self.effect, Effect::Keep)
    }

    /// Changes packed elements.
    pub(super) fn apply(&self, operand: &[u8], elements: &mut [u8]) {
        match self.effect {
            Effect::Keep => {}
            Effect::Replace => elements.copy_from_slice(operand),
            Effect::CompareSwap => {
                let pairs = operand.chunks(2 * self.unit).map(|pair| pair.split_at(self.unit));
                for (element, (expected, new)) in elements.chunks_mut(self.unit).zip(pairs) {
                    if element == expected {
                        element.copy_from_slice(new);
                    }
                }
            }
            Effect::Add(kernel) | Effect::Combine(kernel) => kernel(operand, elements, true),
        }
    }

    /// The width of its elements, if `len` bytes at `at` of a mapping are whole atomic cells. An
    /// element's type and place decide that, and so every origin treats it alike.
    #[inline(always)]
    pub(super) fn width(&self, at: usize, len: usize, has_wide_atomics: bool) -> Option<Width> {
        let width = match self.unit {
            1 => Width::One,
            2 => Width::Two,
            4 => Width::Four,
            8 if has_wide_atomics => Width::Eight,
            _ => return None,
        };
        ((at | len) & (width.bytes() - 1) == 0).then_some(width)
    }

    /// Changes `len` bytes of such cells, or else one, each in one step. `old` gets what they held,
    /// unless it is empty.
    #[inline(always)]
    pub(super) fn apply_to_cells(
        &self,
        (memory, width): (&impl Memory, Width),
        (at, len): (usize, Option<usize>),
        operand: &[u8],
        old: &mut [u8],
    ) {
        match width {
            Width::One => self.each::<1>((memory, Width::One), (at, len), operand, old),
            Width::Two => self.each::<2>((memory, Width::Two), (at, len), operand, old),
            Width::Four => self.each::<4>((memory, Width::Four), (at, len), operand, old),
            Width::Eight => self.each::<8>((memory, Width::Eight), (at, len), operand, old),
        }
    }

    /// The value of a cell is its bytes read as little-endian, whatever the processor makes of them.
    #[inline(always)]
    fn each<const N: usize>(
        &self,
        (memory, width): (&impl Memory, Width),
        (start, len): (usize, Option<usize>),
        operand: &[u8],
        old: &mut [u8],
    ) {
        let cell = |at: usize| {
            let mut bytes = [0; 8];
            bytes[..N].copy_from_slice(&operand[at..at + N]);
            u64::from_le_bytes(bytes)
        };
        for done in (0..len.map_or(1, |len| len / N)).map(|index| index * N) {
            let update = |how| memory.update_cell(start + done, width, how, Site::CellUpdate);
            let load = || memory.load_cell(start + done, width, Site::CellLoad);
            let was = match self.effect {
                Effect::Keep => load(),
                Effect::Replace => update(Update::Swap(cell(done))),
                Effect::CompareSwap => update(Update::CompareSwap {
                    expected: cell(2 * done),
                    new: cell(2 * done + N),
                }),
                Effect::Add(_) if cfg!(target_endian = "little") => update(Update::Add(cell(done))),
                Effect::Add(kernel) | Effect::Combine(kernel) => {
                    let mut expected = load();
                    loop {
                        let mut new = expected.to_le_bytes();
                        kernel(&operand[done..done + N], &mut new[..N], true);
                        match update(Update::CompareSwap { expected, new: u64::from_le_bytes(new) })
                        {
                            found if found == expected => break found,
                            found => expected = found,
                        }
                    }
                }
            };
            if let Some(old) = old.get_mut(done..done + N) {
                old.copy_from_slice(&was.to_le_bytes()[..N]);
            }
        }
    }
}
