//! Cutting the runs of an access into batches of whole elements.

use std::ops::Range;

use crate::layout::Run;

/// What one batch may have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// Bytes of the window.
    pub(super) len: usize,
    /// Bytes of a frame, and how many of them each run and each byte of the window take.
    pub(super) room: usize,
    pub(super) per_run: usize,
    pub(super) per_byte: usize,
    /// The bytes of an element.
    pub(super) unit: usize,
}

/// The runs that are left.
pub(super) struct Batches<'a> {
    runs: &'a [Run],
    /// How much of the first has gone, and how much of all.
    skipped: usize,
    done: usize,
    batch: Vec<Run>,
}

impl<'a> Batches<'a> {
    pub(super) fn new(runs: &'a [Run]) -> Self {
        Self { runs, skipped: 0, done: 0, batch: Vec::new() }
    }

    /// The next runs, and their place among the packed bytes. `None` if no element is left, or fits.
    pub(super) fn next(&mut self, limits: Limits) -> Option<(&[Run], Range<usize>)> {
        let (mut room, mut len) = (limits.room, 0);
        let mut skipped = self.skipped;
        for run in self.runs {
            let Some(left) = room.checked_sub(limits.per_run) else { break };
            let rest = run.len - std::mem::take(&mut skipped);
            let fits =
                left.checked_div(limits.per_byte).unwrap_or(usize::MAX).min(limits.len - len);
            len += rest.min(fits);
            if rest >= fits {
                break;
            }
            room = left - rest * limits.per_byte;
        }
        let mut left = len - len % limits.unit;
        let place = self.done..self.done + left;
        self.done = place.end;
        self.batch.clear();
        while left > 0 {
            let Run { offset, len } = self.runs[0];
            let taken = left.min(len - self.skipped);
            self.batch.push(Run { offset: offset + self.skipped, len: taken });
            (left, self.skipped) = (left - taken, self.skipped + taken);
            if self.skipped == len {
                (self.runs, self.skipped) = (&self.runs[1..], 0);
            }
        }
        (!place.is_empty()).then_some((&self.batch, place))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_have_every_byte_once_in_whole_elements_and_within_their_limits() {
        let runs = [(0, 2), (4, 6), (12, 4), (20, 60), (90, 1), (92, 5)];
        let runs = runs.map(|(offset, len)| Run { offset, len });
        let bytes =
            |runs: &[Run]| Vec::from_iter(runs.iter().flat_map(|it| it.offset..it.offset + it.len));
        for (room, len, per_byte) in (44..120).flat_map(|it| [(it, 6, 0), (it, 40, 1), (it, 99, 2)])
        {
            let (mut batches, mut seen) = (Batches::new(&runs), Vec::new());
            let limits = Limits { len, room, per_run: 16, per_byte, unit: 6 };
            while let Some((batch, place)) = batches.next(limits) {
                assert!(place.len() <= len && 16 * batch.len() + per_byte * place.len() <= room);
                assert_eq!((place.start, place.len() % 6), (seen.len(), 0));
                seen.extend(bytes(batch));
            }
            assert_eq!(seen, bytes(&runs), "{limits:?}");
        }
    }
}
