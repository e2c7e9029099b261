//! The command's standard output and standard error.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd};
use std::process;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags, fcntl_getfl, fstat, open};
use rustix::io::{Errno, retry_on_intr, write};
use rustix::stdio;

use crate::exit::Exit;

/// Unlike [`io::Stdout`], it has no buffer and no lock, and it reports every error.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stream {
    Out,
    Err,
}

impl Stream {
    /// Waits for room, even if another process has made the file non-blocking.
    pub(crate) fn write_all(self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match retry_on_intr(|| write(self, bytes)) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(len) => bytes = &bytes[len..],
                Err(Errno::AGAIN) => {
                    retry_on_intr(|| poll(&mut [PollFd::new(&self, PollFlags::OUT)], None))?;
                }
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// Whether both lead to one file, as they do on a terminal or after `2>&1`.
    pub(crate) fn are_one() -> bool {
        let [out, err] = [Self::Out, Self::Err].map(|stream| {
            let file = fstat(stream).ok()?;
            Some((file.st_dev, file.st_ino, fcntl_getfl(stream).ok()?))
        });
        out.is_some() && out == err
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Out => stdio::stdout(),
            Self::Err => stdio::stderr(),
        }
    }
}

impl Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Out => "the standard output",
            Self::Err => "the standard error",
        })
    }
}

/// Prints lines in one write, so that those of several ranks do not mix. If nobody reads them,
/// there is nobody to give a verdict to, and the command ends.
pub(crate) fn say(lines: impl Display) {
    if let Err(error) = Stream::Out.write_all(format!("{lines}\n").as_bytes()) {
        if error.kind() != ErrorKind::BrokenPipe {
            warn(format_args!("error: cannot write the output: {error}"));
        }
        process::exit(Exit::NoVerdict as i32);
    }
}

/// Prints lines on the standard error, whose own failure there is nowhere to report.
pub(crate) fn warn(lines: impl Display) {
    let _ = Stream::Err.write_all(format!("{lines}\n").as_bytes());
}

/// Fills each closed standard descriptor with one that refuses writes.
///
/// It must run before Rust's runtime, which would fill it with one that swallows them.
pub extern "C" fn plug_closed_streams() {
    while let Ok(plug) = open("/dev/null", OFlags::RDONLY, Mode::empty())
        && plug.as_raw_fd() <= stdio::raw_stderr()
    {
        let _stays_open = plug.into_raw_fd();
    }
}
