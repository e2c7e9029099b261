//! Finds two accesses to a byte of payload, one of them a write, of which neither happens before
//! the other.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Touch;
use super::view::{Epoch, View};
use crate::kernel::Region;

type Access = (Epoch, Touch);

/// The accesses that a later one to a run of bytes must follow.
#[derive(Clone, Default)]
struct Span {
    write: Option<Access>,
    /// Each task's last read since that write.
    reads: Vec<Access>,
}

/// For each region, its spans by their starts. Each reaches to the next.
#[derive(Default)]
pub(super) struct Shadow(Vec<BTreeMap<usize, Span>>);

impl Shadow {
    /// Records an access by the task with `view`, or fails with an earlier one that it races with.
    pub(super) fn record(
        &mut self,
        region: &Region,
        range: Range<usize>,
        view: &View,
        access: Access,
    ) -> Result<(), Touch> {
        self.0.resize_with(self.0.len().max(region.id + 1), BTreeMap::new);
        let spans = &mut self.0[region.id];
        split(spans, range.start);
        split(spans, range.end);

        let (epoch, Touch { is_write, .. }) = access;
        let mut merged = Vec::new();
        for (&start, span) in spans.range_mut(range.clone()) {
            let reads = if is_write { span.reads.as_slice() } else { &[] };
            if let Some((_, rival)) =
                span.write.iter().chain(reads).find(|(e, _)| !view.follows(*e))
            {
                return Err(*rival);
            }
            if !is_write {
                span.reads.retain(|(earlier, _)| earlier.task() != epoch.task());
                span.reads.push(access);
            } else if start == range.start {
                span.write = Some(access);
                span.reads.clear();
            } else {
                merged.push(start);
            }
        }
        for start in merged {
            spans.remove(&start);
        }
        Ok(())
    }
}

/// Makes a span start at `at`.
fn split(spans: &mut BTreeMap<usize, Span>, at: usize) {
    match spans.range(..=at).next_back() {
        Some((&start, _)) if start == at => {}
        before => _ = spans.insert(at, before.map_or_else(Span::default, |(_, span)| span.clone())),
    }
}
