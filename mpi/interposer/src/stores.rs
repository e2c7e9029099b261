//! What the program has written to its own windows, and what it gives to calls from them.
//!
//! Other ranks write to a window only while its owner waits for the judge or for them. So whatever
//! else has changed since a copy was taken, the owner has stored.

use std::ops::Range;
use std::sync::Mutex;

use shmlink_judge::finding::Kind;
use shmlink_judge::protocol::{Context, Event, Report, SiteId};

use crate::buffer::{is_mapped, with_memory};
use crate::error::locked;
use crate::program::stack;
use crate::{fault, link, site};

/// So much of the start of a window is watched, since every call compares it.
const WATCHED_BYTES: u64 = 1 << 20;
const CHUNK_BYTES: usize = 256;

struct Watched {
    window: Context,
    memory: Range<u64>,
    /// The number that the window gives its first byte.
    offset: u64,
    site: SiteId,
    copy: Vec<u8>,
}

static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

pub fn watch(window: Context, memory: Range<u64>, offset: u64) {
    if !memory.is_empty() && !link::is_ignored(Kind::Window) {
        let memory = memory.start..memory.end.min(memory.start + WATCHED_BYTES);
        let (copy, site) = (with_memory(&memory, <[u8]>::to_vec), site::here());
        locked(&WATCHED).push(Watched { window, memory, offset, site, copy });
    }
}

/// Of the memory that starts there, or of all.
pub fn unwatch(window: Context, start: Option<u64>) {
    locked(&WATCHED)
        .retain(|it| it.window != window || start.is_some_and(|at| at != it.memory.start));
}

/// The program gives this memory back with `function`.
pub fn note_freed(memory: Range<u64>, function: &'static str) {
    // What is freed under the lock is this library's own.
    let Ok(mut all) = WATCHED.try_lock() else { return };
    let overlaps = |it: &mut Watched| it.memory.start < memory.end && memory.start < it.memory.end;
    for watched in all.extract_if(.., overlaps) {
        let _within = site::Within::call(function);
        watched.warn_of_loss();
    }
}

/// The current call reads these bytes, which may lie in windows.
pub fn note_lent(runs: &[Range<u64>]) {
    for Watched { window, memory, offset, .. } in locked(&WATCHED).iter() {
        let place = |address: u64| address.clamp(memory.start, memory.end) - memory.start + offset;
        let inside = runs.iter().map(|run| place(run.start)..place(run.end));
        let inside = Vec::from_iter(inside.filter(|run| !run.is_empty()));
        if !inside.is_empty() {
            link::tell(&Report::Window(*window, site::here(), Event::Lent(inside)));
        }
    }
}

/// Tells the judge of the stores so far.
pub fn report() {
    let mut all = locked(&WATCHED);
    all.extract_if(.., |it| !is_mapped(it.memory.clone())).for_each(|it| it.warn_of_loss());
    for watched in all.iter_mut() {
        if stack::is_dead(watched.memory.start) {
            let text = "the memory of a window is a variable of a function that has returned";
            fault::report(Kind::Window, text, &[("has given it to", watched.site)]);
        }
        let runs = with_memory(&watched.memory.clone(), |memory| watched.changes(memory));
        if !runs.is_empty() {
            link::tell(&Report::Window(watched.window, site::here(), Event::Stored(runs)));
        }
    }
}

/// Runs a wait, during which other ranks may write to the windows.
pub fn exposed<T>(wait: impl FnOnce() -> T) -> T {
    report();
    let outcome = wait();
    for Watched { memory, copy, .. } in locked(&WATCHED).iter_mut() {
        with_memory(memory, |memory| copy.copy_from_slice(memory));
    }
    outcome
}

impl Watched {
    /// Also brings the copy up to date.
    fn changes(&mut self, memory: &[u8]) -> Vec<Range<u64>> {
        let mut runs = Vec::<Range<u64>>::new();
        let chunks = self.copy.chunks_mut(CHUNK_BYTES).zip(memory.chunks(CHUNK_BYTES));
        let starts = (self.offset..).step_by(CHUNK_BYTES);
        for (start, (old, new)) in starts.zip(chunks).filter(|(_, (old, new))| old != new) {
            for (at, _) in (start..).zip(old.iter().zip(new)).filter(|(_, (old, new))| old != new) {
                match runs.last_mut() {
                    Some(last) if last.end == at => last.end += 1,
                    _ => runs.push(at..at + 1),
                }
            }
            old.copy_from_slice(new);
        }
        runs
    }

    fn warn_of_loss(&self) {
        let text = "the memory of a window is freed before the window";
        fault::warn(Kind::Window, text, &[("has given it to", self.site)]);
    }
}
