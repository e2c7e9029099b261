//! The language of schedules.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Area {
    /// The caller's buffer that is only read.
    Input,
    Output,
    Scratch,
}

/// Some bytes of one area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub(super) area: Area,
    pub(super) start: usize,
    pub(super) len: usize,
}

impl Span {
    pub(super) const NONE: Self = Self { area: Area::Scratch, start: 0, len: 0 };

    #[inline]
    pub(super) fn range(self) -> Range<usize> {
        self.start..self.start + self.len
    }

    /// `range` counts from this one's start.
    #[inline]
    pub(super) fn part(self, range: Range<usize>) -> Self {
        debug_assert!(range.end <= self.len);
        Self { area: self.area, start: self.start + range.start, len: range.end - range.start }
    }

    #[inline]
    pub(super) fn only_if(self, is_wanted: bool) -> Self {
        if is_wanted { self } else { Self::NONE }
    }
}

/// What becomes of the values that are already where new ones go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Merge {
    Replace,
    /// They are the operator's left operand.
    Append,
    /// They are its right operand.
    Prepend,
}

/// Both partners send, if only a signature, and both receive. The two spans are the same or apart.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exchange {
    pub(super) partner: u32,
    pub(super) send: Span,
    pub(super) receive: Span,
    pub(super) merge: Merge,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Exchange(Exchange),
    Copy {
        from: Span,
        to: Span,
        merge: Merge,
    },
    /// Copies the even blocks to the first half of `to`, and the odd ones to the second.
    Unzip {
        from: Span,
        to: Span,
        block: usize,
    },
}
