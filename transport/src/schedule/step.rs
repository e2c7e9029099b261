//! The language of schedules.

use std::ops::Range;

use crate::layout::PartEntry;

/// The length of as many records as fit in `bytes`, and of at least one.
#[inline]
pub(super) fn whole_records(bytes: usize, record: usize) -> usize {
    record * (bytes / record).max(1)
}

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

    /// Part `index` of those that have `len` bytes each.
    pub(super) fn nth(self, index: usize, len: usize) -> Self {
        self.part(index * len..(index + 1) * len)
    }

    /// Its length, as far as a post can name it.
    pub(super) fn posted_len(self) -> usize {
        self.len.min(u32::MAX as usize)
    }

    /// Whether it starts where `other` ends.
    pub(super) fn follows(self, other: Self) -> bool {
        (self.area, self.start) == (other.area, other.range().end)
    }

    /// The shortest span that has both, which lie in one area.
    pub(super) fn hull(self, other: Self) -> Self {
        let start = self.start.min(other.start);
        Self { start, len: self.range().end.max(other.range().end) - start, ..self }
    }

    /// Those of its bytes that `other` has too, counted from its start.
    pub(super) fn overlap(self, other: Self) -> Range<usize> {
        let place = |at: usize| at.saturating_sub(self.start).min(self.len);
        place(other.start)..place(other.range().end)
    }

    /// The records of its area that it touches, which have this length.
    pub(super) fn widened(self, record: usize) -> Self {
        let start = self.start - self.start % record;
        let end = if self.len == 0 { start } else { self.range().end.next_multiple_of(record) };
        Self { start, len: end - start, ..self }
    }

    pub(super) fn only_if(self, is_wanted: bool) -> Self {
        if is_wanted { self } else { Self::NONE }
    }
}

/// Which operand of the operator some values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Left,
    Right,
}

/// Where new values go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Target {
    pub(super) span: Span,
    /// The values with which they are combined on their way, which lie in `span` or apart from it.
    pub(super) own: Option<(Span, Side)>,
}

impl From<Span> for Target {
    fn from(span: Span) -> Self {
        Self { span, own: None }
    }
}

impl Target {
    pub(super) fn combining(span: Span, own: Span, side: Side) -> Self {
        Self { span, own: Some((own, side)) }
    }

    /// The new values are the right operand of those that are in `span`.
    pub(super) fn behind(span: Span) -> Self {
        Self::combining(span, span, Side::Left)
    }

    #[inline]
    pub(super) fn part(self, range: Range<usize>) -> Self {
        let own = self.own.map(|(own, side)| (own.part(range.clone()), side));
        Self { span: self.span.part(range), own }
    }
}

/// What sets a receive apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manner {
    Plain,
    /// It overwrites the bytes of the send ahead of it, and only those that have gone.
    Replacing,
    /// Its sender first names the [length](Span::posted_len) in a post.
    Announced,
}

/// Data of any length, for or from one partner.
#[derive(Clone, Copy, Debug)]
pub(super) enum Transfer {
    /// With `may_offer`, long data is better pulled than sent in pieces.
    Send {
        to: u32,
        span: Span,
        may_offer: bool,
    },
    Receive {
        from: u32,
        target: Target,
        manner: Manner,
    },
    /// This member's own part, which it copies while its partners are busy with theirs.
    Keep {
        from: Span,
        to: Span,
    },
}

impl Transfer {
    pub(super) fn partner(self) -> Option<u32> {
        match self {
            Self::Send { to: partner, .. } | Self::Receive { from: partner, .. } => Some(partner),
            Self::Keep { .. } => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Copy {
        from: Span,
        to: Target,
    },
    /// Short data for some neighbours in the tree, who are a range of the schedule's readers. A member
    /// posts at most twice in a call. `len` is that of `span`, or of data that follows in a transfer.
    Post {
        span: Span,
        len: usize,
        readers: Range<usize>,
        is_second: bool,
    },
    /// Reads from `offset` on in a post of `len` bytes.
    Read {
        from: u32,
        is_second: bool,
        offset: usize,
        len: usize,
        target: Target,
    },
    /// Writes the schedule's table here, ahead of the parts that it lists.
    List(Span),
    /// Finds this member's part, of `len` bytes, by entry `place` of the table in a post. The `target` is empty if
    /// that part follows in a transfer.
    Pick {
        from: u32,
        place: usize,
        len: usize,
        target: Span,
    },
    /// A range of the schedule's transfers, which go on at once. None writes what another has yet to
    /// read, and at most one goes each way between two members.
    Batch(Range<usize>),
}

/// One member's steps in one segment of a call.
#[derive(Debug, Default)]
pub(super) struct Schedule {
    pub(super) steps: Vec<Step>,
    pub(super) readers: Vec<u32>,
    /// That of its post, if that has parts which vary.
    pub(super) table: Vec<PartEntry>,
    pub(super) transfers: Vec<Transfer>,
    pub(super) scratch_bytes: usize,
    /// Another segment follows.
    pub(super) has_more: bool,
    /// It needs a word from another member.
    pub(super) listens: bool,
}
