//! Passes on what ranks print, a whole line at a time.
//!
//! Each stream has a thread, so that a slow reader of the launcher's output holds up the ranks that
//! print, and not the launcher.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};

/// An unfinished line is passed on when it is this long,
const LONGEST_LINE_BYTES: usize = 64 << 10;
/// or when nothing has been added to it for this long, since it may be a prompt.
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
const STACK_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
pub(super) enum Stream {
    Out,
    Err,
}

pub(super) struct Output {
    threads: Vec<JoinHandle<()>>,
    /// Closing the second tells the threads, through the first, that the ranks have ended.
    end: (Arc<PipeReader>, PipeWriter),
}

impl Output {
    pub(super) fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        Ok(Self { threads: Vec::new(), end: (Arc::new(reader), writer) })
    }

    pub(super) fn forward(&mut self, pipe: impl Into<OwnedFd>, to: Stream) -> io::Result<()> {
        let (pipe, end) = (File::from(pipe.into()), Arc::clone(&self.end.0));
        // If our own reader has left, closing the pipe tells the rank so.
        let run = move || _ = copy_lines(&pipe, &end, to);
        self.threads.retain(|thread| !thread.is_finished());
        self.threads.push(thread::Builder::new().stack_size(STACK_BYTES).spawn(run)?);
        Ok(())
    }

    /// Passes on what has been printed so far, even if some daemon keeps a pipe open.
    pub(super) fn finish(self) {
        drop(self.end);
        self.threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

fn copy_lines(mut pipe: &File, end: &PipeReader, to: Stream) -> io::Result<()> {
    let (mut held, mut chunk) = (Vec::new(), [0; 16 << 10]);
    loop {
        let mut fds = [PollFd::new(pipe, PollFlags::IN), PollFd::new(end, PollFlags::IN)];
        let ready = retry_on_intr(|| poll(&mut fds, (!held.is_empty()).then_some(&PAUSE)))?;
        if !fds[1].revents().is_empty() {
            pipe.take(ioctl_fionread(pipe)?).read_to_end(&mut held)?;
            return to.write(&held);
        }
        let len = if ready == 0 { 0 } else { pipe.read(&mut chunk)? };
        held.extend_from_slice(&chunk[..len]);
        let due = match held.iter().rposition(|&byte| byte == b'\n') {
            Some(last) => last + 1,
            None if len == 0 || held.len() >= LONGEST_LINE_BYTES => held.len(),
            None => continue,
        };
        to.write(held.drain(..due).as_slice())?;
        if ready > 0 && len == 0 {
            return Ok(());
        }
    }
}

impl Stream {
    fn write(self, bytes: &[u8]) -> io::Result<()> {
        // Both may lead to one pipe, which keeps only short writes whole, so both take one lock.
        let mut out = io::stdout().lock();
        match self {
            Self::Out => out.write_all(bytes).and_then(|()| out.flush()),
            Self::Err => io::stderr().write_all(bytes),
        }
    }
}
