//! What can go wrong.

use std::time::Duration;
use std::{fmt, io};

use crate::{Rank, SystemError};

/// Why a call failed. Unless a variant says otherwise, the endpoint goes on working.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The peer has left, and the messages that it sent before have all arrived.
    #[error("rank {rank} is gone: {cause}")]
    #[non_exhaustive]
    PeerGone {
        /// The peer.
        rank: Rank,
        /// How it left.
        cause: Cause,
    },

    /// The time given to a call ran out. A send delivered nothing, and a receive lost nothing.
    #[error("the time ran out")]
    Timeout,

    /// A `try_` call would have had to wait, and did nothing.
    #[error("the call would have to wait")]
    WouldBlock,

    /// An [`Interrupter`](crate::Interrupter) ended the call, with the same effect as a time-out.
    #[error("the call was interrupted")]
    Interrupted,

    /// The rank is neither a member of the job nor a process that connected later.
    #[error("there is no rank {rank} among {size}")]
    #[non_exhaustive]
    NoSuchRank {
        /// What was asked for.
        rank: Rank,
        /// How many ranks the job, or the communicator, has.
        size: u32,
    },

    /// No transport reaches the rank, which is on another machine.
    #[error("no transport reaches rank {rank}, which is on another machine")]
    #[non_exhaustive]
    Unreachable {
        /// The peer.
        rank: Rank,
    },

    /// The message is longer than the buffer. It is still there to be received.
    #[error("the message needs a buffer of {needed} bytes, and this one has {available}")]
    #[non_exhaustive]
    BufferTooSmall {
        /// The message's length.
        needed: usize,
        /// The buffer's length.
        available: usize,
    },

    /// A message or a loan is longer than a setting allows.
    #[error("{len} bytes are more than the {limit} that {setting} allows")]
    #[non_exhaustive]
    TooLong {
        /// The length asked for.
        len: u64,
        /// The most allowed, by the sender or by the receiver.
        limit: u64,
        /// The setting that says so.
        setting: &'static str,
    },

    /// A one-sided access goes beyond its allocation, and did nothing.
    #[error("{count} elements from index {index} on do not fit an allocation of {len}")]
    #[non_exhaustive]
    OutOfBounds {
        /// Where it starts.
        index: usize,
        /// How many elements it covers.
        count: usize,
        /// How many the allocation has.
        len: usize,
    },

    /// The receive could never end: its sender is held up behind messages that nobody has received.
    #[error(
        "rank {rank} can send no more until some of its earlier messages are received: \
         with its next one they would exceed max_unmatched, which is {limit} bytes"
    )]
    #[non_exhaustive]
    UnmatchedFull {
        /// The sender.
        rank: Rank,
        /// The value of `max_unmatched`.
        limit: u64,
    },

    /// Too many sends that were started have not yet gone out. Make progress, and try again.
    #[error(
        "{limit} sends are already waiting for rank {rank}, which is all that max_queued allows"
    )]
    #[non_exhaustive]
    QueueFull {
        /// The receiver.
        rank: Rank,
        /// The value of `max_queued`.
        limit: u32,
    },

    /// Loans that nobody has dropped take up all that a setting allows.
    #[error("loans that are still held take up all that {setting} allows")]
    #[non_exhaustive]
    LoansHeld {
        /// The setting.
        setting: &'static str,
    },

    /// The program holds as many requests as `max_requests` allows. Wait for some, and try again.
    #[error("{limit} requests are outstanding, which is all that max_requests allows")]
    #[non_exhaustive]
    TooManyRequests {
        /// The value of `max_requests`.
        limit: u32,
    },

    /// The operation was cancelled: here, or by the sender of a message that was matched.
    #[error("the operation was cancelled")]
    Cancelled,

    /// The endpoint was finalized while receives that nobody had waited for held messages.
    #[error("{messages} messages were received by requests that nobody waited for")]
    #[non_exhaustive]
    Uncollected {
        /// How many.
        messages: usize,
    },

    /// The peer lacks what the call needs. No call gives this, since all peers speak one version.
    #[error("rank {rank} runs a release of shmlink that has no {what}")]
    #[non_exhaustive]
    Unsupported {
        /// The peer.
        rank: Rank,
        /// What it lacks.
        what: &'static str,
    },

    /// The receive could never end, because only this rank itself could send the message.
    #[error("no message matches, and there is no other rank that could send one")]
    NoSender,

    /// The receiver does not know this type of message, and skipped it.
    #[error("rank {rank} does not know this type of message")]
    #[non_exhaustive]
    Rejected {
        /// The receiver.
        rank: Rank,
    },

    /// Not all of the job's ranks turned up within `join_timeout`.
    #[error("job {job:?} is not complete after {waited:?} (join_timeout): {}", Missing(missing))]
    #[non_exhaustive]
    JoinTimeout {
        /// The job's name.
        job: String,
        /// How long this rank waited.
        waited: Duration,
        /// The ranks that did not turn up.
        missing: Vec<Rank>,
    },

    /// Another live process has this place in the job.
    #[error("another process is already rank {rank} of job {job:?}")]
    #[non_exhaustive]
    RankTaken {
        /// The job's name.
        job: String,
        /// The rank.
        rank: Rank,
    },

    /// Two ranks disagree on the size of their job.
    #[error("job {job:?} has {size} ranks here, but {other_size} according to rank {other}")]
    #[non_exhaustive]
    SizeMismatch {
        /// The job's name.
        job: String,
        /// The size that this rank gave.
        size: u32,
        /// The rank that disagrees.
        other: Rank,
        /// The size that it gave.
        other_size: u32,
    },

    /// The launcher has gone away, what it says makes no sense, or another rank has failed to join.
    /// The text gives the cause.
    #[error("cannot start up: {0}")]
    StartUp(String),

    /// Some of the job's ranks are on other machines that it cannot reach, and `allow_unreachable`
    /// is off.
    #[error(
        "only {reached} of the job's {size} ranks are on this machine, and nothing reaches the \
         others, since {why}; SHMLINK_ALLOW_UNREACHABLE=on would let each machine's ranks talk \
         among themselves"
    )]
    #[non_exhaustive]
    SpansMachines {
        /// How many ranks this one reaches, itself included.
        reached: u32,
        /// How many ranks the job has.
        size: u32,
        /// What is missing, for people.
        why: String,
    },

    /// Another member's part in a collective call has failed.
    #[error("rank {rank} gave up a collective call: {reason}")]
    #[non_exhaustive]
    Abandoned {
        /// The member at which it failed.
        rank: Rank,
        /// The text of its error.
        reason: String,
    },

    /// A child job could not be started. The text gives the cause.
    #[error("cannot spawn: {0}")]
    Spawn(String),

    /// An endpoint listens on this name, or a child that was forked while one did still lives.
    #[error("the name {name:?} is taken: {holder}")]
    #[non_exhaustive]
    NameTaken {
        /// The name.
        name: String,
        /// Who has it, for people.
        holder: String,
    },

    /// There would be more peers than a setting allows.
    #[error("there is no room for so many processes: {setting} is {limit}")]
    #[non_exhaustive]
    TooManyPeers {
        /// The setting's value.
        limit: u32,
        /// The setting.
        setting: &'static str,
    },

    /// An argument makes no sense. The text says why.
    #[error("{0}")]
    InvalidArgument(String),

    /// No setting has this name.
    #[error("there is no setting {name:?}; `shmlink info` lists them")]
    #[non_exhaustive]
    UnknownSetting {
        /// The name as it was given.
        name: String,
    },

    /// A setting cannot have this value.
    #[error("{name} cannot be {value:?}: it must be {allowed}")]
    #[non_exhaustive]
    BadSetting {
        /// The setting, or the environment variable.
        name: String,
        /// The value as it was given.
        value: String,
        /// What is allowed.
        allowed: String,
    },

    /// The operating system refused something.
    #[error(transparent)]
    System(#[from] SystemError),

    /// The endpoint was finalized, or a callback panicked. Nothing more can be done with it.
    #[error("the endpoint is closed: it was finalized, or one of its callbacks panicked")]
    Closed,

    /// This process is a forked child, and the endpoint is its parent's.
    #[error("the endpoint belongs to the process that this one was forked from")]
    Forked,
}

/// The class of an [`Error`], for a caller that treats similar errors alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// [`Error::PeerGone`].
    PeerGone,
    /// [`Error::Timeout`] and [`Error::JoinTimeout`].
    Timeout,
    /// [`Error::WouldBlock`].
    WouldBlock,
    /// [`Error::Interrupted`].
    Interrupted,
    /// The operation was given up, here or by a peer: [`Error::Cancelled`], [`Error::Abandoned`] and
    /// [`Error::Uncollected`].
    Cancelled,
    /// The call would have waited for ever: [`Error::NoSender`] and [`Error::UnmatchedFull`].
    Deadlock,
    /// A setting's limit has been reached, and the call may succeed later: [`Error::QueueFull`],
    /// [`Error::LoansHeld`], [`Error::TooManyRequests`] and [`Error::TooManyPeers`].
    Full,
    /// An argument or a setting is wrong, so the same call will fail again.
    InvalidInput,
    /// [`Error::RankTaken`] and [`Error::NameTaken`].
    Taken,
    /// [`Error::Unreachable`] and [`Error::SpansMachines`].
    Unreachable,
    /// The peer lacks what the call needs: [`Error::Unsupported`] and [`Error::Rejected`].
    Unsupported,
    /// A job could not start: [`Error::StartUp`] and [`Error::Spawn`].
    StartUp,
    /// [`Error::System`].
    System,
    /// The endpoint is of no more use: [`Error::Closed`] and [`Error::Forked`].
    Closed,
}

impl Error {
    /// Its class.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::PeerGone { .. } => ErrorKind::PeerGone,
            Self::Timeout | Self::JoinTimeout { .. } => ErrorKind::Timeout,
            Self::WouldBlock => ErrorKind::WouldBlock,
            Self::Interrupted => ErrorKind::Interrupted,
            Self::Cancelled | Self::Abandoned { .. } | Self::Uncollected { .. } => {
                ErrorKind::Cancelled
            }
            Self::NoSender | Self::UnmatchedFull { .. } => ErrorKind::Deadlock,
            Self::QueueFull { .. }
            | Self::LoansHeld { .. }
            | Self::TooManyRequests { .. }
            | Self::TooManyPeers { .. } => ErrorKind::Full,
            Self::NoSuchRank { .. }
            | Self::BufferTooSmall { .. }
            | Self::TooLong { .. }
            | Self::OutOfBounds { .. }
            | Self::SizeMismatch { .. }
            | Self::InvalidArgument(_)
            | Self::UnknownSetting { .. }
            | Self::BadSetting { .. } => ErrorKind::InvalidInput,
            Self::RankTaken { .. } | Self::NameTaken { .. } => ErrorKind::Taken,
            Self::Unreachable { .. } | Self::SpansMachines { .. } => ErrorKind::Unreachable,
            Self::Unsupported { .. } | Self::Rejected { .. } => ErrorKind::Unsupported,
            Self::StartUp(_) | Self::Spawn(_) => ErrorKind::StartUp,
            Self::System(_) => ErrorKind::System,
            Self::Closed | Self::Forked => ErrorKind::Closed,
        }
    }
}

/// The result has the nearest [`io::ErrorKind`], and [`io::Error::downcast`] gives the error back.
///
/// [`Error::Interrupted`] becomes `Other`. It lasts until it is reset, and `write_all` and its like
/// would retry [`io::ErrorKind::Interrupted`] for ever.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match (&error, error.kind()) {
            (Error::System(system), _) => Self::from_raw_os_error(system.raw_os_error()).kind(),
            (_, ErrorKind::PeerGone) => io::ErrorKind::ConnectionReset,
            (_, ErrorKind::Timeout) => io::ErrorKind::TimedOut,
            (_, ErrorKind::WouldBlock) => io::ErrorKind::WouldBlock,
            (_, ErrorKind::Deadlock) => io::ErrorKind::Deadlock,
            (_, ErrorKind::Full) => io::ErrorKind::QuotaExceeded,
            (_, ErrorKind::InvalidInput) => io::ErrorKind::InvalidInput,
            (_, ErrorKind::Taken) => io::ErrorKind::AddrInUse,
            (_, ErrorKind::Unreachable) => io::ErrorKind::HostUnreachable,
            (_, ErrorKind::Unsupported) => io::ErrorKind::Unsupported,
            (_, ErrorKind::Closed) => io::ErrorKind::NotConnected,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// How a peer came to be gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// It finalized or dropped its endpoint.
    #[error("it exited")]
    Exited,
    /// It was killed, ended without dropping its endpoint, or dropped it during a panic.
    #[error("it crashed")]
    Crashed,
    /// It left before it had a link with this rank, so there is no telling how.
    #[error("it left before it had a link with this rank")]
    Absent,
    /// One end ended the link, and both may be alive.
    #[error("the link was ended")]
    Disconnected,
    /// It wrote what no correct peer writes. The text is for people, and says what.
    #[error("it wrote {0}")]
    Corrupt(&'static str),
    /// It runs a release of shmlink with another version of the wire.
    #[error(
        "it speaks version {newest} of the wire and this process version {own}, so both must be \
         built with the same release of shmlink"
    )]
    #[non_exhaustive]
    Incompatible {
        /// Its oldest version.
        oldest: u32,
        /// Its newest version.
        newest: u32,
        /// This process's version.
        own: u32,
    },
    /// It turned the link down.
    #[error("it refused the link")]
    Refused,
    /// It has as many peers as its settings allow, or too many messages of peers that have left.
    #[error(
        "it has as many peers as its max_procs and extra_procs allow, or more unreceived messages \
         of peers that have left than its max_unmatched allows"
    )]
    Full,
    /// The reliable layer ran out of retries, or the network to the peer's machine has failed.
    #[error("it is unreachable: the retries ran out, or the network failed")]
    Unreachable,
    /// This process lacked something that the link needs.
    #[error("its link failed here: {0}")]
    System(SystemError),
    /// The peer lacked something that the link needs.
    #[error("it {0}")]
    Short(SystemError),
}

impl Cause {
    /// Whether the peer left in good order, as far as anyone can tell.
    pub(crate) fn is_clean(self) -> bool {
        matches!(self, Self::Exited | Self::Absent | Self::Disconnected)
    }
}

impl From<SystemError> for Cause {
    fn from(error: SystemError) -> Self {
        Self::System(error)
    }
}

struct Missing<'a>(&'a [Rank]);

impl fmt::Display for Missing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        let shown: Vec<_> = self.0.iter().take(SHOWN).map(Rank::to_string).collect();
        match self.0.len() {
            0 => write!(f, "its lowest rank has not answered"),
            1 => write!(f, "rank {} is missing", shown[0]),
            2..=SHOWN => write!(f, "ranks {} are missing", shown.join(", ")),
            all => write!(f, "ranks {} and {} more are missing", shown.join(", "), all - SHOWN),
        }
    }
}
