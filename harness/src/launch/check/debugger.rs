//! gdb on one rank. It attaches from here, since only this process has the terminal.

use std::io;
use std::process::{Child, Command};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};

pub(super) struct Debugger {
    gdb: Child,
    rank: Pid,
}

impl Debugger {
    pub(super) fn attach(rank: Pid) -> io::Result<Self> {
        // Ctrl-C is now for gdb.
        signal_hook::flag::register(Signal::INT.as_raw(), Arc::default())?;
        let arguments = ["-quiet", "-p", &rank.as_raw_nonzero().to_string(), "-ex", "continue"];
        let gdb = Command::new("gdb").args(arguments).spawn();
        let gdb = gdb.map_err(|error| io::Error::other(format!("cannot start gdb: {error}")))?;
        Ok(Self { gdb, rank })
    }

    pub(super) fn id(&self) -> u32 {
        self.gdb.id()
    }

    /// Has the rank stop where it is, unless it has ended, and waits until the user leaves gdb.
    pub(super) fn hand_over(mut self, is_running: bool) -> io::Result<()> {
        if is_running {
            _ = kill_process(self.rank, Signal::INT);
        }
        self.gdb.wait().map(drop)
    }
}
