//! What is wrong with a program, and where.

use std::ffi::OsString;
use std::fmt;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

/// A rank of `MPI_COMM_WORLD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rank(pub u32);

impl Rank {
    /// Its place in a table of all ranks.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.0)
    }
}

/// A kind of finding. The user can turn each off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// No rank can go on.
    Deadlock,
    /// The program fails, or prints something else, under some choices only.
    Race,
    /// It fails with no unusual choice.
    Crash,
    /// Calls that belong together disagree.
    Mismatch,
    /// A buffer is used while an operation has it.
    Buffer,
    /// A rule of one-sided access is broken.
    Window,
    /// A call is invalid in itself.
    Argument,
    /// A message, a request or a collective call is unfinished at the end.
    LooseEnd,
    /// An object is never freed.
    Leak,
}

impl Kind {
    /// All of them, with their names.
    pub const ALL: [(Self, &str); 9] = [
        (Self::Deadlock, "deadlock"),
        (Self::Race, "race"),
        (Self::Crash, "crash"),
        (Self::Mismatch, "mismatch"),
        (Self::Buffer, "buffer"),
        (Self::Window, "window"),
        (Self::Argument, "argument"),
        (Self::LooseEnd, "loose-end"),
        (Self::Leak, "leak"),
    ];
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::ALL[*self as usize].1)
    }
}

/// Where a program calls a function of MPI.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    /// Such as `MPI_Send`.
    pub function: String,
    /// `None` if the stack does not tell.
    pub place: Option<Place>,
}

/// A place in a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    /// In machine code that has no debugging information.
    Code {
        /// The path of the executable or the library.
        object: OsString,
        /// The address of the instruction, as that file counts them.
        address: u64,
    },
    /// At a line of source.
    Source {
        /// The path of the source.
        file: String,
        /// Counted from 1.
        line: u32,
    },
}

/// One call by one rank.
#[derive(Debug)]
pub struct Call {
    /// Who made it.
    pub rank: Rank,
    /// Where.
    pub site: Rc<Site>,
    /// The arguments that matter, for people.
    pub details: String,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.details {
            "" => write!(f, "{}", self.site.function),
            details => write!(f, "{}({details})", self.site.function),
        }
    }
}

/// A call's part in a finding. It reads as its rank, the verb and the call.
#[derive(Clone, Debug)]
pub struct Part {
    /// Such as `waits in`.
    pub verb: String,
    /// The call.
    pub call: Rc<Call>,
}

impl Part {
    pub(crate) fn new(verb: &str, call: &Rc<Call>) -> Self {
        Self { verb: verb.to_owned(), call: Rc::clone(call) }
    }
}

/// A fault of the program's.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Its kind.
    pub kind: Kind,
    /// What is wrong.
    pub text: String,
    /// The calls that have a part in it.
    pub parts: Vec<Part>,
}
