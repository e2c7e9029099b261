//! What a rank and the judge tell each other.
//!
//! A rank says [`Hello`], and gets a [`Welcome`]. It then sends [`Report`]s, of which only a
//! [`Wait`] has an [`Answer`]. Data goes the same way, so it arrives when the judge says so.
#![allow(missing_docs, reason = "the fields are named after the arguments of MPI's calls")]

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::finding::{Kind, Rank, Site};
use crate::signature::{Basic, Signature};

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub rank: Rank,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub ignored: Vec<Kind>,
    /// Whether what would be a warning is a fault.
    pub is_strict: bool,
    /// The process that is about to attach to this rank, which waits for that.
    pub debugger: Option<u32>,
}

/// Counts the [`Report::Site`]s of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SiteId(pub u32);

/// Counts the operations of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OpId(pub u64);

/// Names a communicator, a window, a file or a persistent collective, alike at all its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Context(pub u64);

impl Context {
    pub const WORLD: Self = Self(0);
}

/// The buffer that is attached to this communicator, or else to the process.
pub type Pool = Option<Context>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Site(Site),
    /// The operation ends once all of its steps have. They replace a [`Step::Manual`] that it had.
    Start(OpId, SiteId, Vec<Step>),
    Wait(Wait),
    /// Ends a [`Step::Manual`].
    Complete(OpId),
    /// Its request has been freed. Its outcome goes with a later answer.
    Forget(OpId),
    /// Gives a pool so many bytes, or takes it away.
    Attach(Pool, Option<u64>),
    Window(Context, SiteId, Event),
    /// Each site follows a verb. Unless it is a leak, the rank then stops.
    Fault(Kind, String, Vec<(String, SiteId)>),
    /// The same for a fault that does no harm, after which the rank goes on.
    Warning(Kind, String, Vec<(String, SiteId)>),
    /// The rank does what cannot be checked, and stops.
    Refusal(String, SiteId),
    /// The rank ends the job, so it is to blame for the deaths that follow.
    Abort(SiteId),
    /// `MPI_Finalize` has returned.
    Finalized,
}

impl Report {
    /// Whether the rank does nothing more, whatever the others do.
    pub fn is_last(&self) -> bool {
        matches!(self, Self::Refusal(..))
            || matches!(self, Self::Fault(kind, ..) if *kind != Kind::Leak)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Wait {
    pub site: SiteId,
    pub ops: Vec<OpId>,
    pub quorum: Quorum,
    /// Whether an empty answer will do.
    pub is_test: bool,
    /// Whether the rank has other threads that are allowed to call MPI meanwhile.
    pub has_threads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quorum {
    All,
    Any,
    Some,
}

/// The operations that have ended.
pub type Answer = Vec<(OpId, Outcome)>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Done,
    Cancelled,
    /// A probe gets no bytes.
    Message {
        from: Rank,
        tag: i32,
        len_bytes: u64,
        bytes: Bytes,
    },
    /// One for each of [`Collective::receives`].
    Pieces(Vec<Bytes>),
    /// The puts of the epoch that this has opened are to land at once.
    Early,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Data {
    pub signature: Signature,
    pub bytes: Bytes,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    Send {
        context: Context,
        to: Rank,
        tag: i32,
        mode: Mode,
        data: Data,
    },
    Receive {
        context: Context,
        pattern: Pattern,
        purpose: Purpose,
    },
    /// Receives the message that a matched probe has taken.
    Collect {
        probe: OpId,
        room: Signature,
    },
    /// Ends once the pool's messages have left it.
    Flush(Pool),
    Collective(Collective),
    Cancel(OpId),
    Epoch(Context, Epoch),
    /// Ends while every other rank waits, so that this one has all windows to itself. An idle one
    /// only lets the others go first.
    Turn {
        is_idle: bool,
    },
    Manual,
    /// Ends at once.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Standard,
    Synchronous,
    Ready,
    Buffered,
}

/// `None` is any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pattern {
    pub from: Option<Rank>,
    pub tag: Option<i32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Purpose {
    Receive(Signature),
    /// An immediate one is withdrawn if its first test fails.
    Probe {
        takes: bool,
        is_immediate: bool,
    },
}

/// One rank's part in a collective call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Collective {
    pub context: Context,
    /// In ascending order.
    pub members: Vec<Rank>,
    /// That of the function, without the suffix for large counts.
    pub name: String,
    /// Names and values of the arguments on which all who give them must agree.
    pub terms: Vec<(String, String)>,
    /// Whether it ends only once all members have come, whatever the seed.
    pub is_barrier: bool,
    /// The pieces from one rank to another match in their order.
    pub sends: Vec<(Vec<Rank>, Data)>,
    pub receives: Vec<(Rank, Signature)>,
}

/// A call that opens an epoch.
#[derive(Debug, Serialize, Deserialize)]
pub enum Epoch {
    /// Its step ends at once. A collective step does the waiting.
    Fence {
        no_precede: bool,
        no_succeed: bool,
        promises: Promises,
    },
    Start {
        targets: Vec<Rank>,
        no_check: bool,
    },
    /// Its step ends once these ranks have completed their accesses.
    Post {
        origins: Vec<Rank>,
        promises: Promises,
        no_check: bool,
    },
    Lock {
        targets: Vec<Rank>,
        is_exclusive: bool,
    },
}

/// What a rank asserts of its own memory, as it exposes it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Promises {
    pub no_put: bool,
    pub no_store: bool,
}

/// What else happens to a window. Its bytes are counted from its base, which is 0 if it is dynamic.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Create {
        unit_bytes: u64,
        /// Whether the members load from and store to each other's memory.
        is_shared: bool,
    },
    Attach(Range<u64>),
    Detach(u64),
    Access(Access),
    /// The rank has itself changed these bytes since its last call.
    Stored(Vec<Range<u64>>),
    /// It gives these bytes to a call that reads them.
    Lent(Vec<Range<u64>>),
    /// The accesses to this rank, or to any, are complete here, or at their targets too.
    Flush {
        target: Option<Rank>,
        is_local: bool,
    },
    /// The request of this access is complete.
    Finish(OpId),
    Unlock(Option<Rank>),
    Complete,
    Waited,
    /// `MPI_Win_sync`, after which the rank may look at its memory.
    Sync,
    Free,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Access {
    pub id: OpId,
    pub target: Rank,
    pub displacement: i64,
    /// From the displacement, in bytes.
    pub runs: Vec<Range<i64>>,
    pub signature: Signature,
    pub writes: bool,
    /// Whether it is over at the target once it is over at its origin.
    pub fetches: bool,
    /// The type and the size of the elements on which it is atomic.
    pub element: Option<(Basic, u64)>,
    /// Unless it only replaces or fetches, which programs mix with anything.
    pub operator: Option<String>,
}

/// The arguments that matter, for people.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let context = match self {
            Self::Send { context, to, tag, data, .. } => {
                write!(f, "{} to {to}, tag {tag}", data.signature)?;
                context
            }
            Self::Receive { context, pattern: Pattern { from, tag }, purpose } => {
                if let Purpose::Receive(room) = purpose {
                    write!(f, "{room} ")?;
                }
                let from = from.map_or("any rank".to_owned(), |from| from.to_string());
                let tag = tag.map_or("any tag".to_owned(), |tag| format!("tag {tag}"));
                write!(f, "from {from}, {tag}")?;
                context
            }
            Self::Collective(Collective { terms, .. }) => {
                let terms = terms.iter().filter(|(_, value)| value != "false");
                let terms = terms.map(|(name, value)| format!("{name}: {value}"));
                return f.write_str(&Vec::from_iter(terms).join(", "));
            }
            Self::Collect { room, .. } => return write!(f, "{room}"),
            Self::Epoch(_, Epoch::Lock { targets, is_exclusive }) if targets.len() == 1 => {
                let sort = if *is_exclusive { "exclusive" } else { "shared" };
                return write!(f, "{sort}, {}", targets[0]);
            }
            _ => return Ok(()),
        };
        match *context {
            Context::WORLD => Ok(()),
            Context(number) => write!(f, ", communicator {:04x}", number as u16),
        }
    }
}
