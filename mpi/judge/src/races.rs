//! Conflicting accesses to a window that nothing orders.
//!
//! An access lasts from its call until the call that completes it. Two are ordered if one's end is
//! known at the other's start. The judge hears of causes before their effects, so it is enough to
//! hold each new access against the earlier ones.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use crate::clock::{Clock, Stamp};
use crate::finding::{Call, Rank};
use crate::shadow::Shadow;
use crate::signature::Basic;

#[derive(Debug)]
pub(crate) struct Touch {
    pub(crate) call: Rc<Call>,
    pub(crate) writes: bool,
    pub(crate) fetches: bool,
    /// Whether the window's owner has made it directly, with a store before that call or as a buffer of it.
    pub(crate) is_direct: bool,
    /// The type and the size of the elements on which it is atomic.
    pub(crate) element: Option<(Basic, u64)>,
    pub(crate) operator: Option<String>,
    pub(crate) target: Rank,
    /// Its bytes in the window of its target.
    pub(crate) runs: Vec<Range<u64>>,
    pub(crate) end: Cell<Option<Stamp>>,
}

impl Touch {
    pub(crate) fn finish(&self, stamp: Stamp) {
        self.end.set(self.end.get().or(Some(stamp)));
    }
}

/// A touch of one run of bytes, and where within an element that run's bytes start.
#[derive(Clone, Debug)]
struct Mark(Rc<Touch>, u64);

impl Mark {
    fn is_aligned_with(&self, other: &Self) -> bool {
        self.0.element == other.0.element && self.1 == other.1
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let are_atomic = self.0.element.is_some() && self.is_aligned_with(other);
        let operators = self.0.operator.as_ref().zip(other.0.operator.as_ref());
        // One origin's accumulates keep their order.
        let clash = operators.is_some_and(|(a, b)| a != b) && self.0.call.rank != other.0.call.rank;
        (self.0.writes || other.0.writes) && (!are_atomic || clash)
    }
}

/// Of two equal marks the later is enough, since it ends no sooner.
impl PartialEq for Mark {
    fn eq(&self, other: &Self) -> bool {
        let sort = |Self(it, _): &Self| (it.call.rank, it.writes, it.fetches, it.is_direct);
        sort(self) == sort(other)
            && self.0.operator == other.0.operator
            && self.is_aligned_with(other)
    }
}

/// The accesses to one rank's memory.
#[derive(Default)]
pub(crate) struct History {
    marks: Shadow<Vec<Mark>>,
    /// For each byte, what those knew who have updated it atomically.
    signals: Shadow<Clock>,
    /// What all knew who have written to any byte.
    pub(crate) written: Clock,
}

impl History {
    /// Gives an earlier access that races with this one, and the bytes that they share.
    pub(crate) fn add(
        &mut self,
        touch: &Rc<Touch>,
        known: &Clock,
    ) -> Option<(Rc<Touch>, Range<u64>)> {
        let mut race = None;
        for run in &touch.runs {
            let phase = touch.element.as_ref().and_then(|(_, size)| run.start.checked_rem(*size));
            let new = Mark(Rc::clone(touch), phase.unwrap_or(0));
            self.marks.update(run.clone(), |bytes, marks| {
                let is_over = |old: &Mark| old.0.end.get().is_some_and(|end| known.knows(end));
                if let Some(old) =
                    marks.iter().find(|old| old.conflicts_with(&new) && !is_over(old))
                {
                    race.get_or_insert((Rc::clone(&old.0), bytes));
                }
                marks.retain(|old| *old != new);
                marks.push(new.clone());
            });
        }
        race
    }

    /// Programs build locks and flags from atomics. So whoever reads what this touch has written
    /// learns what is `known`, and this gives what the touch has learned in that way itself.
    pub(crate) fn exchange(&mut self, touch: &Touch, known: &Clock) -> Clock {
        let mut news = Clock::default();
        for run in touch.runs.iter().filter(|_| touch.element.is_some()) {
            self.signals.update(run.clone(), |_, signal| {
                if touch.fetches {
                    news.join(signal);
                }
                if touch.writes {
                    signal.join(known);
                }
            });
        }
        if touch.writes {
            self.written.join(known);
        }
        news
    }
}
