//! Lines over a socket, with a deadline on each.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, Shutdown, recv, send, shutdown};

use super::{Line, MAX_LINE_BYTES};
use crate::Error;
use crate::job::start_up_error;

/// A poll is cut to this, which every kernel interface can hold.
const LONGEST_POLL: Duration = Duration::from_secs(3600);

pub(super) struct Channel {
    socket: OwnedFd,
    unread: Vec<u8>,
    pub(super) timeout: Duration,
}

impl Channel {
    pub(super) fn new(socket: OwnedFd, timeout: Duration) -> Self {
        Self { socket, unread: Vec::new(), timeout }
    }

    /// Sends `text` and a line's end. Slurm needs them in one write.
    pub(super) fn write(&mut self, text: &str) -> Result<(), Error> {
        let (since, text) = (Instant::now(), format!("{text}\n"));
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            match send(&self.socket, rest, SendFlags::NOSIGNAL | SendFlags::DONTWAIT) {
                Ok(len) => rest = &rest[len..],
                Err(Errno::AGAIN | Errno::INTR) => self.wait(PollFlags::OUT, since, "attention")?,
                Err(errno) => return Err(gone(errno)),
            }
        }
        Ok(())
    }

    /// Reads a line, whose command must be `expected`.
    pub(super) fn read(&mut self, expected: &str) -> Result<Line, Error> {
        let bytes = self.read_bytes(expected)?;
        match Line::parse(&bytes) {
            Ok(line) if line.command() == expected => Ok(line),
            _ => {
                let text = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
                Err(start_up_error!("the launcher said {:?} in place of {expected}", text.trim()))
            }
        }
    }

    fn read_bytes(&mut self, expected: &str) -> Result<Vec<u8>, Error> {
        let since = Instant::now();
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                return Ok(self.unread.drain(..=end).collect());
            }
            if self.unread.len() > MAX_LINE_BYTES {
                return Err(start_up_error!("the launcher's line exceeds {MAX_LINE_BYTES} bytes"));
            }
            let mut chunk = [0; 1024];
            match recv(&self.socket, &mut chunk, RecvFlags::DONTWAIT) {
                Ok((0, _)) => {
                    return Err(start_up_error!("the launcher hung up before {expected}"));
                }
                Ok((len, _)) => self.unread.extend_from_slice(&chunk[..len]),
                Err(Errno::AGAIN | Errno::INTR) => self.wait(PollFlags::IN, since, expected)?,
                Err(errno) => return Err(gone(errno)),
            }
        }
    }

    fn wait(&self, flags: PollFlags, since: Instant, expected: &str) -> Result<(), Error> {
        let left = self.timeout.saturating_sub(since.elapsed()).min(LONGEST_POLL);
        if left.is_zero() {
            let is_barrier = expected == "barrier_out";
            let hint = if is_barrier { ": some rank has not started its endpoint" } else { "" };
            let timeout = self.timeout;
            return Err(start_up_error!(
                "the launcher gave no {expected} within {timeout:?} (join_timeout){hint}"
            ));
        }
        let left = Timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos() as _ };
        // The caller tries again whatever the outcome, and meets any error there.
        let _ = poll(&mut [PollFd::new(&self.socket, flags)], Some(&left));
        Ok(())
    }

    /// Hangs up, although the inherited descriptor stays open.
    pub(super) fn hang_up(&self) {
        let _ = shutdown(&self.socket, Shutdown::Both);
    }
}

fn gone(errno: Errno) -> Error {
    start_up_error!("the launcher has gone away: {}", io::Error::from(errno))
}
