//! The signals that the launcher passes on.

use std::os::unix::net::UnixStream;
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use rustix::process::{Signal, getpid, kill_process};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

/// Those that ask the job to end.
pub(super) const ENDING: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];
const OTHERS: [Signal; 4] = [Signal::USR1, Signal::USR2, Signal::TSTP, Signal::CONT];

/// Those of the others that were ignored before the launcher caught them. It still passes them on, since a rank may
/// install a handler.
pub(super) static IGNORED_BY_RANKS: LazyLock<Vec<Signal>> =
    LazyLock::new(|| OTHERS.into_iter().filter(|&signal| is_ignored(signal)).collect());

pub(super) type Signals = SignalDelivery<UnixStream, SignalOnly>;

pub(super) fn catch() -> io::Result<Signals> {
    LazyLock::force(&IGNORED_BY_RANKS);
    if is_ignored(Signal::CHILD) {
        // The kernel would discard the ranks' statuses. Any handler makes it keep them.
        signal_hook::flag::register(Signal::CHILD.as_raw(), Arc::default())?;
    }
    let caught = ENDING.into_iter().chain(OTHERS).filter(|&s| s != Signal::HUP || !is_ignored(s));
    let (reader, writer) = UnixStream::pair()?;
    SignalDelivery::with_pipe(reader, writer, SignalOnly, caught.map(Signal::as_raw))
}

/// The status that a shell reports for a process that `signal` has ended.
pub(super) fn status_of(signal: Signal) -> u8 {
    128 + signal.as_raw() as u8
}

/// Does what SIGTSTP would have done, had it not been caught.
pub(super) fn stop_self() {
    let _ = kill_process(getpid(), Signal::STOP);
}

/// As SIGHUP is under `nohup`.
fn is_ignored(signal: Signal) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|mask| mask >> (signal.as_raw() - 1) & 1 == 1)
}
