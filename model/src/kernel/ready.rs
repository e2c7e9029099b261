//! The tasks that can run, kept up to date so that no step has to look at all tasks.

use std::collections::BTreeSet;

use shmlink::platform::Instant;

use super::objects::TaskId;

#[derive(Default)]
pub(super) struct RunQueue {
    /// In order.
    pub(super) ready: Vec<TaskId>,
    /// Those that will be ready at some time, the earliest first.
    timed: BTreeSet<(Instant, usize)>,
    /// For each task, its time among those.
    times: Vec<Option<Instant>>,
    /// No time among those is earlier.
    earliest: Instant,
}

impl RunQueue {
    /// Says from when on `task` is ready.
    pub(super) fn set(&mut self, task: TaskId, ready_at: Instant, now: Instant) {
        self.times.resize(self.times.len().max(task.0 + 1), None);
        if let Some(time) = self.times[task.0].take() {
            self.timed.remove(&(time, task.0));
        }
        let is_ready = ready_at <= now && ready_at != Instant::NEVER;
        match (self.ready.binary_search_by_key(&task.0, |task| task.0), is_ready) {
            (Err(place), true) => self.ready.insert(place, task),
            (Ok(place), false) => _ = self.ready.remove(place),
            _ => {}
        }
        if !is_ready && ready_at != Instant::NEVER {
            self.timed.insert((ready_at, task.0));
            (self.times[task.0], self.earliest) = (Some(ready_at), self.earliest.min(ready_at));
        }
    }

    /// When the next task that waits for a time is ready.
    pub(super) fn next_time(&self) -> Option<Instant> {
        self.timed.first().map(|&(time, _)| time)
    }

    /// Readies those whose time has come.
    #[inline]
    pub(super) fn advance(&mut self, now: Instant) {
        if now < self.earliest {
            return;
        }
        while let Some(&(time, task)) = self.timed.first().filter(|(time, _)| *time <= now) {
            self.set(TaskId(task), time, now);
        }
        self.earliest = self.next_time().unwrap_or(Instant::NEVER);
    }
}
