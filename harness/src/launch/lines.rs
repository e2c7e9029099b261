//! Cuts what a rank prints into pieces that can be mixed with those of other ranks.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::io::{ioctl_fionbio, ioctl_fionread};

/// An unfinished line is passed on when it is this long,
pub(super) const LONGEST_LINE_BYTES: usize = 64 << 10;
/// or this old, since it may be a prompt or a row of dots.
const LONGEST_HOLD: Duration = Duration::from_millis(200);
/// One with a carriage return redraws a progress bar, unless the `\n` of a `\r\n` follows at once.
const LONGEST_REDRAW_HOLD: Duration = Duration::from_millis(10);

/// One pipe from a rank.
pub(super) struct Lines {
    pipe: PipeReader,
    /// The start of a line, and when that was read.
    held: Vec<u8>,
    held_since: Instant,
    is_redraw: bool,
    has_ended: bool,
    /// It goes before each line.
    label: String,
    is_within_line: bool,
}

impl Lines {
    pub(super) fn new(pipe: PipeReader, label: String) -> io::Result<Self> {
        ioctl_fionbio(&pipe, true)?;
        let (held, held_since) = (Vec::new(), Instant::now());
        Ok(Self {
            pipe,
            held,
            held_since,
            is_redraw: false,
            has_ended: false,
            label,
            is_within_line: false,
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// When [`read`](Self::read) will give the unfinished line, if there is one.
    pub(super) fn due(&self) -> Option<Instant> {
        let hold = if self.is_redraw { LONGEST_REDRAW_HOLD } else { LONGEST_HOLD };
        (!self.held.is_empty()).then(|| self.held_since + hold)
    }

    /// Gives what can be passed on now, without waiting. It looks for the rest of a line before it
    /// gives up on that, so a slow reader of the launcher's output makes no line overdue.
    pub(super) fn read(&mut self, scratch: &mut [u8]) -> io::Result<Vec<u8>> {
        let fresh = match self.pipe.read(scratch) {
            Ok(len) => {
                self.has_ended = len == 0;
                &scratch[..len]
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => &[],
            Err(error) => return Err(error),
        };
        let whole = fresh.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let (lines, rest) = fresh.split_at(whole);
        let mut ready = Vec::new();
        if !lines.is_empty() {
            ready.append(&mut self.held);
            ready.extend_from_slice(lines);
        }
        if self.held.is_empty() {
            (self.held_since, self.is_redraw) = (Instant::now(), false);
        }
        self.held.extend_from_slice(rest);
        self.is_redraw |= rest.contains(&b'\r');
        let is_due = self.due().is_some_and(|due| due <= Instant::now());
        if is_due || self.has_ended || self.held.len() >= LONGEST_LINE_BYTES {
            ready.append(&mut self.held);
        }
        Ok(self.labelled(ready))
    }

    fn labelled(&mut self, text: Vec<u8>) -> Vec<u8> {
        if self.label.is_empty() {
            return text;
        }
        let mut labelled = Vec::new();
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if !std::mem::replace(&mut self.is_within_line, !line.ends_with(b"\n")) {
                labelled.extend_from_slice(self.label.as_bytes());
            }
            labelled.extend_from_slice(line);
        }
        labelled
    }

    /// Gives all that has been printed so far, even if some daemon keeps the pipe open.
    pub(super) fn drain(mut self) -> io::Result<Vec<u8>> {
        (&self.pipe).take(ioctl_fionread(&self.pipe)?).read_to_end(&mut self.held)?;
        let rest = std::mem::take(&mut self.held);
        Ok(self.labelled(rest))
    }
}

impl AsFd for Lines {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
