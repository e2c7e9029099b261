//! Atomic words under the C++20 memory model: a load may return any value that nothing rules out.
//!
//! Stores to one word take effect in the order in which they run, and no load sees a store that
//! has yet to run. So, as in loom, there is no load buffering.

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
        let Some(versions) = self.versions.get_mut(&key) else {
            return first;
        };
        let Thread { view, unacquired, .. } = &mut self.threads[task.0];
        let hides_older = |version: &Version| {
            version.writer.iter().chain(&version.readers).any(|&epoch| view.sees(epoch))
                || now - version.stored_at >= MAX_DELAY
        };
        let newest = versions.len() - 1;
        let oldest = versions.iter().rposition(hides_older).unwrap_or(0);
        let index = if oldest == newest { newest } else { newest - lag(newest - oldest) };

        let version = &mut versions[index];
        if !version.readers.iter().any(|reader| reader.task() == task) {
            version.readers.push(view.epoch(task));
        }
        if let Some(stamp) = &version.released {
            if ordering == Ordering::Relaxed { unacquired } else { view }.acquire(stamp);
        }
        version.value
    }

    pub(super) fn store(
        &mut self,
        (task, now): (TaskId, Instant),
        Spot { key, first }: Spot,
        ordering: Ordering,
        value: u64,
    ) {
        let versions = self.versions.entry(key).or_insert_with(|| {
            let (value, stored_at) = (first, Instant::default());
            [Version { value, stored_at, writer: None, readers: vec![], released: None }].into()
        });
        let Thread { view, fenced, .. } = &mut self.threads[task.0];
        let writer = Some(view.epoch(task));
        let released =
            if ordering == Ordering::Relaxed { fenced.clone() } else { Some(view.release(task)) };
        let is_full = versions.len() == MAX_VERSIONS;
        let mut readers =
            is_full.then(|| versions.pop_front()).flatten().map_or(vec![], |old| old.readers);
        readers.clear();
        versions.push_back(Version { value, stored_at: now, writer, readers, released });
    }

    /// Reads the newest value, and stores what `change` makes of it. A relaxed one ends a release
    /// sequence here, which the standard's does not: that only allows more stale values.
    pub(super) fn update(
        &mut self,
        who: (TaskId, Instant),
        spot: Spot,
        ordering: Ordering,
        change: impl FnOnce(u64) -> Option<u64>,
    ) -> u64 {
        let old = self.load(who, spot, ordering, |_| 0);
        if let Some(new) = change(old) {
            self.store(who, spot, ordering, new);
        }
        old
    }

    pub(super) fn fence(&mut self, task: TaskId, fence: Fence, ordering: Ordering) {
        let Thread { view, unacquired, fenced } = &mut self.threads[task.0];
        match ordering {
            Ordering::Acquire => return view.acquire_all(unacquired),
            Ordering::Release => return *fenced = Some(view.release(task)),
            _ => {}
        }
        if fence == Fence::Light {
            view.catch_up(&self.heavy);
            self.light.catch_up(view);
            return view.end_epoch(task);
        }
        view.acquire_all(unacquired);
        view.catch_up(&self.full);
        if fence == Fence::Heavy {
            view.catch_up(&self.light);
            self.heavy.catch_up(view);
        }
        self.full.catch_up(view);
        *fenced = Some(view.release(task));
    }
}
