//! How the command ends.

use std::fmt::Display;
use std::io;

/// The command's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Passed = 0,
    Broken = 1,
    WrongUsage = 2,
    NoVerdict = 3,
}

/// Why the command stops short.
#[derive(Debug)]
pub(crate) struct Trouble {
    pub(crate) exit: Exit,
    pub(crate) text: String,
}

impl Trouble {
    pub(crate) fn broken(why: impl Display) -> Self {
        Self { exit: Exit::Broken, text: why.to_string() }
    }

    pub(crate) fn usage(why: impl Display) -> Self {
        Self { exit: Exit::WrongUsage, text: why.to_string() }
    }

    pub(crate) fn cannot(why: impl Display) -> Self {
        Self { exit: Exit::NoVerdict, text: why.to_string() }
    }
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::cannot(error)
    }
}

impl From<shmlink::Error> for Trouble {
    fn from(error: shmlink::Error) -> Self {
        Self::cannot(error)
    }
}
