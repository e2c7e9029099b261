//! The format of a status board, which `docs/layout.md` describes.
//!
//! A board is a series of *records* of sixteen 64-bit words. The first is the [`Header`], and the
//! next few hold the job's name. Each later one starts with its [`Kind`].

/// The words in a record.
pub const WORDS: usize = 16;
/// The length of a record.
pub const RECORD_BYTES: usize = 8 * WORDS;
/// The records after the header that hold the job's name.
pub const NAME_RECORDS: usize = 7;
/// The permissions of a board's memfd, which tell it from the others.
pub const MODE: u32 = 0o400;
/// The value of [`Header::Magic`]. A format that changes the meaning of a word gets another.
pub const MAGIC: u64 = u64::from_le_bytes(*b"shmstat1");

/// The words of the first record.
#[derive(Clone, Copy, Debug)]
pub enum Header {
    /// [`MAGIC`], once the rest has been written.
    Magic,
    /// The process, as it knows itself. A forked child has the board too, but another id.
    Pid,
    /// Its rank.
    Rank,
    /// How many ranks the job has.
    Size,
    /// How many of those are on this machine.
    Locals,
    /// Tells jobs of one name apart. It is 0 until all ranks have met.
    Instance,
    /// 1 once the endpoint has left its job.
    HasLeft,
    /// 1 if threads or tasks share the endpoint.
    IsShared,
    /// The cap on [`Peer::UnexpectedBytes`].
    MaxUnmatched,
    /// The cap on [`Peer::QueuedSends`] that were started as requests.
    MaxRequests,
    /// The cap on [`Peer::LoansHeld`].
    MaxLoans,
    /// Grows whenever a frame comes or goes during a wait that is shown.
    Activity,
    /// 0, or an [`MpiState`].
    Mpi,
}

/// The value of [`Header::Mpi`].
#[derive(Clone, Copy, Debug)]
pub enum MpiState {
    /// The endpoint is that of the MPI library.
    Running = 1,
    /// The program has called `MPI_Finalize`.
    Finalizing,
}

/// The first word of any later record, which is 0 while that is free or being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Its words are those of [`Peer`].
    Peer = 1,
    /// Its words are those of [`Waiting`].
    Waiting,
    /// Its words are those of [`Meeting`].
    Meeting,
}

/// The words of a record about a peer.
#[derive(Clone, Copy, Debug)]
pub enum Peer {
    /// Its rank, as this endpoint knows it.
    Rank = 1,
    /// Its process, or 0 if it has had no shared-memory link.
    Pid,
    /// A [`LinkState`].
    Link,
    /// Messages that have gone to it whole.
    MessagesSent,
    /// Their bytes.
    BytesSent,
    /// Messages from it that have been taken in whole.
    MessagesReceived,
    /// Their bytes.
    BytesReceived,
    /// What its messages that no receive has taken count for against `max_unmatched`.
    UnexpectedBytes,
    /// Sends to it that have been started, and have not gone.
    QueuedSends,
    /// Its loans that this process has not dropped.
    LoansHeld,
    /// This process's loans that it holds, as of the last wait for a loan.
    LoansOut,
    /// For a dynamic peer, a number that the other end's record has too.
    LinkId,
}

/// The words of a record about a link that this endpoint has made by `connect`.
#[derive(Clone, Copy, Debug)]
pub enum Meeting {
    /// Its [`Peer::LinkId`].
    LinkId = 1,
    /// From here on the name that was called, padded with zeros.
    Name,
}

/// The value of [`Peer::Link`], which is 0 until there is a link.
#[derive(Clone, Copy, Debug)]
pub enum LinkState {
    /// Messages can pass.
    Up = 1,
    /// The peer has left in good order.
    Ended,
    /// It has crashed, or the link has failed.
    Failed,
}

/// The words of a record about a call that is waiting.
#[derive(Clone, Copy, Debug)]
pub enum Waiting {
    /// When it began, in nanoseconds of `CLOCK_MONOTONIC`.
    Since = 1,
    /// 1 if it will time out.
    HasDeadline,
    /// How many ranks could end it, or one of [`ANY_RANK`], [`ANY_PROCESS`] and [`ANY_HOLDER`].
    Count,
    /// From here on those ranks, two in each word.
    Ranks,
    /// From here on text for people, padded with zeros.
    Text = Self::Ranks as isize + MAX_AWAITED as isize / 2,
}

/// The most ranks that the record of a wait names. One with more says [`ANY_RANK`].
pub const MAX_AWAITED: usize = 8;
/// Any other rank of the job, or any peer, could end the wait.
pub const ANY_RANK: u64 = u64::MAX;
/// So could a process that has yet to connect.
pub const ANY_PROCESS: u64 = u64::MAX - 1;
/// Any peer that has [loans out](Peer::LoansOut) could.
pub const ANY_HOLDER: u64 = u64::MAX - 2;
