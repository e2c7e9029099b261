//! What a rank writes to its standard error.

use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

/// Sends the standard error back to where it went, also for the message of a panic.
struct Restore<'a>(BorrowedFd<'a>);

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        redirect(self.0);
    }
}

fn redirect(to: BorrowedFd<'_>) {
    // SAFETY: the standard error stays open, and nothing relies on what it leads to.
    assert_eq!(unsafe { libc::dup2(to.as_raw_fd(), libc::STDERR_FILENO) }, libc::STDERR_FILENO);
}

/// Gives what `run` returns, and the lines that it writes.
pub fn warnings_of<T>(run: impl FnOnce() -> T) -> (T, Vec<String>) {
    let (mut file, mut text) = (tempfile::tempfile().unwrap(), String::new());
    let original = io::stderr().as_fd().try_clone_to_owned().unwrap();
    let _restore = Restore(original.as_fd());
    redirect(file.as_fd());
    let outcome = run();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
    (outcome, text.lines().map(str::to_owned).collect())
}
