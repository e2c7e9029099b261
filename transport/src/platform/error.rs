//! What the operating system refused.

use std::{fmt, io};

use rustix::io::Errno;

/// The operating system refused something. Where a limit was the cause, the message names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemError {
    action: &'static str,
    code: i32,
}

impl SystemError {
    /// `action` completes the words "cannot ...", and `code` is an `errno`.
    #[doc(hidden)]
    pub const fn new(action: &'static str, code: i32) -> Self {
        Self { action, code }
    }

    pub(crate) const fn out_of_memory(action: &'static str) -> Self {
        Self::new(action, Errno::NOMEM.raw_os_error())
    }

    pub(crate) const fn bad_address(action: &'static str) -> Self {
        Self::new(action, Errno::FAULT.raw_os_error())
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.code == Errno::NOMEM.raw_os_error()
    }

    /// The system's `errno`.
    pub fn raw_os_error(&self) -> i32 {
        self.code
    }

    fn limit(&self) -> Option<&'static str> {
        let limits = [
            (Errno::MFILE, "open descriptors: RLIMIT_NOFILE, `ulimit -n`"),
            (Errno::NFILE, "the machine's open files: fs.file-max"),
            (Errno::FBIG, "file size: RLIMIT_FSIZE, `ulimit -f`"),
            (Errno::NOMEM, "memory or address space: RLIMIT_AS, `ulimit -v`, vm.max_map_count"),
            (Errno::NOSPC, "memory: the machine's, or the control group's memory.max"),
        ];
        let (_, limit) = limits.into_iter().find(|(errno, _)| errno.raw_os_error() == self.code)?;
        Some(limit)
    }
}

impl fmt::Display for SystemError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: {}", self.action, io::Error::from_raw_os_error(self.code))?;
        self.limit().map_or(Ok(()), |limit| write!(f, "; the limit is on {limit}"))
    }
}

impl std::error::Error for SystemError {}

/// For `map_err`: says what the failed call was for.
pub(super) fn cannot<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> SystemError {
    move |error| {
        let code = error.into().raw_os_error();
        SystemError::new(action, code.unwrap_or(Errno::INVAL.raw_os_error()))
    }
}
