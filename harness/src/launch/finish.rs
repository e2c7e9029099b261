//! The launcher's end, after that of its ranks: the rest of the output, and the exit status.

use std::io;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::Signal;

use super::output::{Loss, Writers};
use super::signals::{self, Signals};
use crate::exit::Exit;

/// How long a reader gets, once a signal has used up the job's own time.
const LAST_CHANCE: Duration = Duration::from_millis(300);

/// A signal from outside that has asked the job to end.
#[derive(Clone, Copy)]
pub(super) struct Interruption {
    pub(super) signal: Signal,
    /// Until when the ranks, had they run alone, would have gone on writing: the end of the grace
    /// period if one of them has handled the signal, and otherwise the signal's arrival.
    pub(super) deadline: Instant,
}

/// Waits for the output's reader, as the ranks would have, for as long as no signal says otherwise.
/// `status` is that of the ranks, and the result is the launcher's.
pub(super) fn finish(
    writers: Writers,
    mut signals: Signals,
    mut interruption: Option<Interruption>,
    status: u8,
) -> io::Result<u8> {
    if let Some(Interruption { deadline, .. }) = &mut interruption {
        *deadline = Instant::now().max(*deadline);
    }
    loop {
        let left = interruption
            .map(|asked| (asked.deadline + LAST_CHANCE).saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        let mut events =
            [PollFd::new(&writers, PollFlags::IN), PollFd::new(signals.get_read(), PollFlags::IN)];
        let ready = retry_on_intr(|| poll(&mut events, timeout.as_ref()))?;
        if !events[0].revents().is_empty() {
            return Ok(status_after(writers.join(), status));
        }
        if let Some(Interruption { signal, .. }) = interruption.filter(|_| ready == 0) {
            writers.abandon();
            return Ok(if status == 0 { signals::status_of(signal) } else { status });
        }
        for signal in signals.pending().filter_map(Signal::from_named_raw) {
            if signal == Signal::TSTP {
                signals::stop_self();
            } else if signals::ENDING.contains(&signal) {
                interruption.get_or_insert(Interruption { signal, deadline: Instant::now() });
            }
        }
    }
}

/// A rank's own failure comes first. Its SIGPIPE is only how it learned of the loss.
fn status_after(loss: Option<Loss>, status: u8) -> u8 {
    let broken_pipe = signals::status_of(Signal::PIPE);
    match loss.filter(|_| status == 0 || status == broken_pipe) {
        None => status,
        Some(Loss::ReaderLeft) => broken_pipe,
        Some(Loss::WriteFailed) => Exit::NoVerdict as u8,
    }
}
