//! What a rank keeps across a restart.

use super::Sim;
use super::calls::in_run;
use super::platform::alive;
use super::process::Process;
use crate::seam::Checker;

/// The calling rank's files. After a [restart](crate::Simulation::restart), each holds what it did
/// when it was last [synced](Self::sync), as after a loss of power, and one that never was is gone.
///
/// Each change is a step, so a kill can come between a write and its sync. It never tears either.
///
/// # Panics
///
/// Every call does outside a run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Disk;

impl Disk {
    /// What the file holds, if there is one.
    #[track_caller]
    pub fn read(self, name: &str) -> Option<Vec<u8>> {
        in_run("Disk::read", |world| world.own().files.get(name).cloned())
    }

    /// Makes a file, or replaces its contents.
    #[track_caller]
    pub fn write(self, name: &str, bytes: &[u8]) {
        change(|process| _ = process.files.insert(name.to_owned(), bytes.to_vec()));
    }

    /// Adds to the end of a file, or makes one.
    #[track_caller]
    pub fn append(self, name: &str, bytes: &[u8]) {
        change(|process| process.files.entry(name.to_owned()).or_default().extend(bytes));
    }

    /// Makes what the file now holds durable, as `fsync` does. With no such file it does nothing.
    #[track_caller]
    pub fn sync(self, name: &str) {
        change(|Process { files, durable_files, .. }| {
            durable_files.extend(files.get(name).map(|bytes| (name.to_owned(), bytes.clone())));
        });
        Sim::mark(format_args!("{name:?} is synced"));
    }
}

#[track_caller]
fn change(change: impl FnOnce(&mut Process)) {
    in_run("a method of Disk", |_| ());
    <Sim as Checker>::step();
    alive(|world| {
        world.kernel.advances += 1;
        change(world.own());
    });
}
