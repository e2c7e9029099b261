//! The buffers of C's output, whose contents a crash or a launcher's signal would lose.
#![allow(unsafe_code)]

use std::ptr;

use rustix::fs::{FileType, fstat};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// Has each whole line go out at once, as on a terminal, if a launcher's pipe stands in for that.
pub fn buffer_by_line() {
    let is_pipe =
        fstat(std::io::stdout()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo());
    if !is_pipe || !shmlink::job::is_launched(&Default::default()) {
        return;
    }
    // SAFETY: the stream locks itself, and its new buffer is never freed.
    unsafe {
        // Of one byte, it is a stream that the program has made unbuffered.
        if __fbufsize(stdout) != 1 {
            libc::fflush(stdout);
            // A stream that has been written to heeds a new mode only with a new buffer.
            let buffer = vec![0; libc::BUFSIZ as usize].leak();
            libc::setvbuf(stdout, buffer.as_mut_ptr(), libc::_IOLBF, buffer.len());
        }
    }
}

pub fn flush() {
    // SAFETY: a null stream stands for all of them.
    unsafe { libc::fflush(ptr::null_mut()) };
}
