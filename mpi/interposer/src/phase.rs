//! When a call may be made, and by which thread.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use shmlink_judge::finding::Kind;

use crate::program::python;
use crate::{abi, fault};

/// The thread that has started MPI, and the thread level.
static START: OnceLock<(rustix::thread::Pid, c_int)> = OnceLock::new();
static IS_FINALIZED: AtomicBool = AtomicBool::new(false);
static IS_BUSY: AtomicBool = AtomicBool::new(false);

pub fn start(level: c_int) {
    START.get_or_init(|| (rustix::thread::gettid(), level));
}

pub fn finalize() {
    IS_FINALIZED.store(true, Ordering::Release);
}

pub fn has_started() -> bool {
    START.get().is_some()
}

pub fn check_running() {
    let when = match (has_started(), IS_FINALIZED.load(Ordering::Acquire)) {
        (true, false) => return,
        (true, true) => "after MPI_Finalize",
        (false, _) => "before MPI_Init",
    };
    fault::report(Kind::Argument, format!("MPI is called {when}"), &[]);
    fault::refuse(format!("it calls MPI {when}"));
}

/// Lasts as long as a call that the judge follows. For the judge, a rank does one thing at a time.
pub struct Exclusive(());

impl Exclusive {
    pub fn enter() -> Self {
        let (main, level) = *START.wait();
        let is_concurrent = IS_BUSY.swap(true, Ordering::Acquire);
        if is_concurrent || level != abi::THREAD_SERIALIZED && main != rustix::thread::gettid() {
            if level != abi::THREAD_MULTIPLE {
                fault::report(
                    Kind::Argument,
                    "the thread level does not allow this thread's call",
                    &[],
                );
            }
            fault::refuse("several threads of one rank communicate");
        }
        Self(())
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        IS_BUSY.store(false, Ordering::Release);
    }
}

/// Whether another thread could call MPI while this one waits.
pub fn has_threads() -> bool {
    // The folder has two links of its own, and one for each thread.
    let has_tasks = || rustix::fs::stat("/proc/self/task").map_or(true, |it| it.st_nlink > 3);
    START.wait().1 == abi::THREAD_MULTIPLE && python::has_threads().unwrap_or_else(has_tasks)
}
