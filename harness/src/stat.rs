//! What `/proc/PID/stat` says of a process.

use std::fs;

/// `PF_EXITING` of the kernel's `sched.h`.
const EXITING: u64 = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stat {
    pub(crate) parent: u32,
    pub(crate) is_exiting: bool,
    /// The time that its threads have run.
    pub(crate) ticks: u64,
    pub(crate) threads: usize,
}

impl Stat {
    pub(crate) fn of(pid: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // The second field is the program's name, which may hold anything.
        let fields = Vec::from_iter(text.rsplit_once(')')?.1.split_whitespace());
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            parent: field(4)? as u32,
            is_exiting: field(9)? & EXITING != 0,
            ticks: field(14)? + field(15)?,
            threads: field(20)? as usize,
        })
    }
}
