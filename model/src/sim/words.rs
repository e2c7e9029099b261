//! Atomic words under the C++20 memory model: a load may return any value that nothing rules out.
//!
//! Stores to one word take effect in the order in which they run, and no load sees a store that
//! has yet to run. So, as in loom, there is no load buffering.
//!
//! The single order of `SeqCst` accesses and fences is likewise that in which they run.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustc_hash::FxHashMap;
use shmlink::platform::Instant;

use super::view::{Epoch, Stamp, View};
use crate::kernel::{Region, TaskId};
use crate::seam::Fence;

/// The most values that a word can have at once.
const MAX_VERSIONS: usize = 6;
/// Every store is visible to all after this long, as the standard asks of real machines.
const MAX_DELAY: Duration = Duration::from_millis(1);

/// One value that a word has had.
struct Version {
    value: u64,
    stored_at: Instant,
    /// `None` for the value that the word had when it was first shared.
    writer: Option<Epoch>,
    /// Each reader's first look. Whoever sees that cannot read an older value either.
    readers: Vec<Epoch>,
    released: Option<Stamp>,
    /// What an update passes on from the values before it: the latest release of each task.
    inherited: Vec<Stamp>,
    /// The number of the first `SeqCst` access that wrote or read it, which later ones cannot precede.
    settled_by: Option<u64>,
}

impl Version {
    fn new(value: u64, stored_at: Instant) -> Self {
        let (writer, readers, released, inherited, settled_by) = Default::default();
        Self { value, stored_at, writer, readers, released, inherited, settled_by }
    }
}

fn acquires(ordering: Ordering) -> bool {
    !matches!(ordering, Ordering::Relaxed | Ordering::Release)
}

fn releases(ordering: Ordering) -> bool {
    !matches!(ordering, Ordering::Relaxed | Ordering::Acquire)
}

/// A word or a cell, and what it held when it was first shared.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    key: (usize, usize),
    first: u64,
}

impl Spot {
    pub(super) fn word(region: &Region, at: usize) -> Self {
        Self { key: (region.id, at), first: region.bytes.word(at).into() }
    }

    pub(super) fn cell(region: &Region, at: usize) -> Self {
        Self { key: (region.id, at), first: 0 }
    }
}

#[derive(Default)]
struct Thread {
    view: View,
    /// What its relaxed loads would have acquired, which its next fence does.
    unacquired: View,
    /// What its last fence released, which its relaxed stores pass on.
    fenced: Option<Stamp>,
}

/// All the words of a run, and what each task knows.
#[derive(Default)]
pub(super) struct Words {
    /// Oldest first, by region and offset. A word with no entry has the value in its region.
    versions: FxHashMap<(usize, usize), VecDeque<Version>>,
    threads: Vec<Thread>,
    /// What was visible at the light fences so far, at the others, and at the heavy ones alone.
    light: View,
    full: View,
    heavy: View,
    /// How many `SeqCst` accesses there have been.
    sequential: u64,
}

impl Words {
    /// Tasks are added in the order of their numbers.
    pub(super) fn add_task(&mut self) {
        let view = View::of(TaskId(self.threads.len()));
        self.threads.push(Thread { view, ..Thread::default() });
    }

    pub(super) fn view(&mut self, task: TaskId) -> &mut View {
        &mut self.threads[task.0].view
    }

    /// `lag` is told how many older values are allowed, and says how far back to go.
    pub(super) fn load(
        &mut self,
        (task, now): (TaskId, Instant),
        Spot { key, first }: Spot,
        ordering: Ordering,
        lag: impl FnOnce(usize) -> usize,
    ) -> u64 {
        let Thread { view, unacquired, .. } = &mut self.threads[task.0];
        let is_sequential = ordering == Ordering::SeqCst;
        self.sequential += u64::from(is_sequential);
        let settled = if is_sequential { self.sequential } else { view.settled };
        let Some(versions) = self.versions.get_mut(&key) else {
            return first;
        };
        let hides_older = |version: &Version| {
            let is_seen = |&epoch| view.sees(epoch) || is_sequential && self.full.sees(epoch);
            version.writer.iter().chain(&version.readers).any(is_seen)
                || now - version.stored_at >= MAX_DELAY
                || version.settled_by.is_some_and(|number| number <= settled)
        };
        let newest = versions.len() - 1;
        let oldest = versions.iter().rposition(hides_older).unwrap_or(0);
        let index = if oldest == newest { newest } else { newest - lag(newest - oldest) };

        let version = &mut versions[index];
        version.settled_by = version.settled_by.or(is_sequential.then_some(settled));
        if !version.readers.iter().any(|reader| reader.task() == task) {
            version.readers.push(view.epoch(task));
        }
        let view = if acquires(ordering) { view } else { unacquired };
        version.released.iter().chain(&version.inherited).for_each(|stamp| view.acquire(stamp));
        version.value
    }

    pub(super) fn store(
        &mut self,
        who: (TaskId, Instant),
        spot: Spot,
        ordering: Ordering,
        value: u64,
    ) {
        self.append(who, spot, ordering, value);
    }

    fn append(
        &mut self,
        (task, now): (TaskId, Instant),
        Spot { key, first }: Spot,
        ordering: Ordering,
        value: u64,
    ) -> &mut Version {
        let versions = self
            .versions
            .entry(key)
            .or_insert_with(|| [Version::new(first, Instant::default())].into());
        let Thread { view, fenced, .. } = &mut self.threads[task.0];
        let writer = Some(view.epoch(task));
        let settled_by = (ordering == Ordering::SeqCst).then_some(self.sequential + 1);
        self.sequential = settled_by.unwrap_or(self.sequential);
        let released = if releases(ordering) { Some(view.release(task)) } else { fenced.clone() };
        let is_full = versions.len() == MAX_VERSIONS;
        let mut readers =
            is_full.then(|| versions.pop_front()).flatten().map_or(vec![], |old| old.readers);
        readers.clear();
        versions.push_back(Version {
            writer,
            readers,
            released,
            settled_by,
            ..Version::new(value, now)
        });
        versions.back_mut().expect("it was just pushed")
    }

    /// Reads the newest value, and stores what `change` makes of it. That carries a release sequence on.
    pub(super) fn update(
        &mut self,
        who: (TaskId, Instant),
        spot: Spot,
        (ordering, on_failure): (Ordering, Ordering),
        change: impl FnOnce(u64) -> Option<u64>,
    ) -> u64 {
        let newest = self.versions.get(&spot.key).and_then(VecDeque::back);
        let Some(new) = change(newest.map_or(spot.first, |newest| newest.value)) else {
            return self.load(who, spot, on_failure, |_| 0);
        };
        let mut inherited = newest.map_or(Vec::new(), |newest| newest.inherited.clone());
        if let Some(stamp) = newest.and_then(|newest| newest.released.clone()) {
            inherited.retain(|earlier| earlier.task() != stamp.task());
            inherited.push(stamp);
        }
        let old = self.load(who, spot, ordering, |_| 0);
        self.append(who, spot, ordering, new).inherited = inherited;
        old
    }

    pub(super) fn fence(&mut self, task: TaskId, fence: Fence, ordering: Ordering) {
        let Thread { view, unacquired, fenced } = &mut self.threads[task.0];
        match ordering {
            Ordering::Acquire => return view.drain(unacquired),
            Ordering::Release => return *fenced = Some(view.release(task)),
            Ordering::AcqRel => {
                view.drain(unacquired);
                return *fenced = Some(view.release(task));
            }
            _ => {}
        }
        if fence == Fence::Light {
            view.catch_up(&self.heavy);
            self.light.catch_up(view);
            return view.end_epoch(task);
        }
        view.drain(unacquired);
        view.catch_up(&self.full);
        view.settled = self.sequential;
        if fence == Fence::Heavy {
            view.catch_up(&self.light);
            self.heavy.catch_up(view);
        }
        self.full.catch_up(view);
        *fenced = Some(view.release(task));
    }
}
