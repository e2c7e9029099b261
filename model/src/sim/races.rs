//! Finds two accesses to a byte of payload, one of them a write, of which neither happens before
//! the other.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Touch;
use super::view::{Epoch, View};
use crate::kernel::Region;

/// A region is watched in blocks of this size, so that none has many spans.
const BLOCK_BYTES: usize = 1024;

type Access = (Epoch, Touch);

/// A run of bytes, and the accesses that a later one to them must follow.
#[derive(Clone)]
struct Span {
    range: Range<usize>,
    write: Option<Access>,
    /// Each task's last read since that write.
    reads: Vec<Access>,
}

/// By region and block, the spans that have been accessed. They are in order, and do not overlap.
#[derive(Default)]
pub(super) struct Shadow(FxHashMap<(usize, usize), Vec<Span>>);

impl Shadow {
    /// Records an access by the task with `view`, or fails with an earlier one that it races with.
    pub(super) fn record(
        &mut self,
        region: &Region,
        range: Range<usize>,
        view: &View,
        access: Access,
    ) -> Result<(), Touch> {
        for block in range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES) {
            let part =
                range.start.max(block * BLOCK_BYTES)..range.end.min((block + 1) * BLOCK_BYTES);
            record(self.0.entry((region.id, block)).or_default(), part, view, access)?;
        }
        Ok(())
    }
}

fn record(
    spans: &mut Vec<Span>,
    range: Range<usize>,
    view: &View,
    access: Access,
) -> Result<(), Touch> {
    let (epoch, Touch { is_write, .. }) = access;
    let mut index = spans.partition_point(|span| span.range.end <= range.start);
    let (mut at, mut count) = (range.start, 0);
    while at < range.end {
        index = cut(spans, index, at..range.end);
        let span = &mut spans[index];
        let reads = if is_write { span.reads.as_slice() } else { &[] };
        if let Some((_, rival)) = span.write.iter().chain(reads).find(|(e, _)| !view.follows(*e)) {
            return Err(*rival);
        }
        if is_write {
            span.write = Some(access);
            span.reads.clear();
        } else {
            span.reads.retain(|(earlier, _)| earlier.task() != epoch.task());
            span.reads.push(access);
        }
        (index, at) = (index + 1, span.range.end);
        count += 1;
    }
    if is_write && count > 1 {
        spans[index - count].range = range;
        spans.drain(index - count + 1..index);
    }
    Ok(())
}

/// Makes a span start where `range` does and end within it, and gives its index. The spans before
/// `index` end by that start, and the others later.
fn cut(spans: &mut Vec<Span>, mut index: usize, range: Range<usize>) -> usize {
    let start = spans.get(index).map_or(usize::MAX, |span| span.range.start);
    if start > range.start {
        let gap = range.start..start.min(range.end);
        spans.insert(index, Span { range: gap, write: None, reads: Vec::new() });
    } else if start < range.start {
        split(spans, index, range.start);
        index += 1;
    }
    if spans[index].range.end > range.end {
        split(spans, index, range.end);
    }
    index
}

fn split(spans: &mut Vec<Span>, index: usize, at: usize) {
    let back = Span { range: at..spans[index].range.end, ..spans[index].clone() };
    spans[index].range.end = at;
    spans.insert(index + 1, back);
}
