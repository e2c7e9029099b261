//! What the core tells a watching platform.

use std::fmt;

use super::SystemError;
use crate::{Cause, Rank, Tag};

/// A rare path that has just run. The rank in each is the peer concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Note {
    /// A link is ready for use.
    LinkUp(Rank),
    /// Likewise, to another machine.
    NetworkLinkUp(Rank),
    /// A link has ended.
    LinkDown(Rank),
    /// A peer has left, with or without a link.
    Gone(Rank, Cause),
    /// A caller could not be accepted, and keeps its place in the queue.
    CallDeferred(SystemError),
    /// Both ends dialed at once, and one gave way.
    DialsCrossed(Rank),
    /// A FIFO had no room for an entry.
    FifoFull(Rank),
    /// A FIFO went from its last slot to its first.
    FifoWrapped(Rank),
    /// A free list grew by a step.
    PoolGrew,
    /// A free list at its cap had no fragment to give.
    PoolExhausted,
    /// An idle link is no longer polled.
    Parked(Rank),
    /// A sleeping peer was woken.
    Rang(Rank),
    /// A send found the receiver's cap on unmatched messages in its way.
    OutOfCredit(Rank),
    /// A send waits for its receiver to fetch it, for that cap or for a single copy.
    Announced(Rank),
    /// That cap has held up this peer for `unmatched_timeout`, while this endpoint slept.
    HeldUp(Rank),
    /// A receive accepts a message of this peer's that is not yet within its reach.
    MatchingLate(Rank),
    /// A peer left, or gave up, in the middle of a message.
    MessageCutShort(Rank),
    /// A message came straight from its sender's buffer.
    SingleCopy(Rank),
    /// A copy to or from a peer's private memory failed, so the message goes in parts.
    SingleCopyFailed(Rank),
    /// The reliable layer sent a frame again.
    Retransmitted(Rank),
    /// From now on, the short data of a communicator's collective calls goes to this peer by a ring.
    RingShared(Rank),
    /// A collective call is a whole ring ahead of a reader.
    RingFull,
    /// A thread that has long been waiting leaves the polling to a busy one, for a moment.
    StandingBy,
    /// The endpoint is about to sleep.
    Sleeping(Wait),
}

impl Note {
    /// The name of its kind, such as `fifo-full`. It is derived, so a new kind needs no line here.
    pub fn name(self) -> String {
        let mut name = String::new();
        for letter in format!("{self:?}").chars().take_while(char::is_ascii_alphanumeric) {
            if letter.is_ascii_uppercase() && !name.is_empty() {
                name.push('-');
            }
            name.push(letter.to_ascii_lowercase());
        }
        name
    }

    /// The peer concerned, for a watcher that knows it by another number.
    pub fn peer_mut(&mut self) -> Option<&mut Rank> {
        match self {
            Self::LinkUp(peer)
            | Self::NetworkLinkUp(peer)
            | Self::LinkDown(peer)
            | Self::Gone(peer, _)
            | Self::DialsCrossed(peer)
            | Self::FifoFull(peer)
            | Self::FifoWrapped(peer)
            | Self::Parked(peer)
            | Self::Rang(peer)
            | Self::OutOfCredit(peer)
            | Self::HeldUp(peer)
            | Self::MatchingLate(peer)
            | Self::Announced(peer)
            | Self::MessageCutShort(peer)
            | Self::SingleCopy(peer)
            | Self::SingleCopyFailed(peer)
            | Self::RingShared(peer)
            | Self::Retransmitted(peer) => Some(peer),
            Self::Sleeping(wait) => wait.peer_mut(),
            Self::CallDeferred(_)
            | Self::PoolGrew
            | Self::PoolExhausted
            | Self::RingFull
            | Self::StandingBy => None,
        }
    }
}

/// One end of a message's way. Those from one rank to another are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Passage {
    /// The other end.
    pub peer: Rank,
    /// Whether it has been taken in whole. If not, it is about to be sent, perhaps not for the
    /// first time.
    pub has_arrived: bool,
    /// Its number.
    pub number: u64,
    /// Its tag.
    pub tag: Tag,
    /// Its length.
    pub len: usize,
}

/// What a sleeping endpoint waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// The job's other ranks.
    Join,
    /// A link to this peer.
    Link(Rank),
    /// Room to send to this peer.
    Room(Rank),
    /// This peer to receive a message that has gone.
    Match(Rank),
    /// This peer's reply to a call.
    Reply(Rank),
    /// A message with this source and tag, where `None` is any.
    Message(Option<Rank>, Option<Tag>),
    /// This peer's part in a barrier.
    Barrier(Rank),
    /// This peer's part in a one-sided access.
    Answer(Rank),
    /// A write to one-sided memory.
    Cell,
    /// Lent memory.
    Loan,
    /// Sends that have not gone out.
    Flush,
    /// Something for a callback to do.
    Callback,
    /// A moment in time.
    Time,
    /// Nothing of its own. It polls for other threads, or for tasks.
    #[default]
    Others,
}

impl Wait {
    /// See [`Note::peer_mut`].
    pub fn peer_mut(&mut self) -> Option<&mut Rank> {
        match self {
            Self::Link(peer)
            | Self::Room(peer)
            | Self::Match(peer)
            | Self::Reply(peer)
            | Self::Barrier(peer)
            | Self::Answer(peer) => Some(peer),
            Self::Message(source, _) => source.as_mut(),
            Self::Join | Self::Cell | Self::Loan | Self::Flush => None,
            Self::Callback | Self::Time | Self::Others => None,
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Join => write!(f, "the other ranks to join"),
            Self::Link(peer) => write!(f, "a link to rank {peer}"),
            Self::Room(peer) => write!(f, "room to send to rank {peer}"),
            Self::Match(peer) => write!(f, "rank {peer} to receive its message"),
            Self::Reply(peer) => write!(f, "a reply from rank {peer}"),
            Self::Message(source, tag) => {
                write!(f, "a message")?;
                source.map_or(Ok(()), |source| write!(f, " from rank {source}"))?;
                tag.map_or(Ok(()), |tag| write!(f, " with tag {tag}"))
            }
            Self::Barrier(peer) => write!(f, "rank {peer} in a collective call"),
            Self::Answer(peer) => write!(f, "rank {peer} to serve a one-sided access"),
            Self::Cell => write!(f, "a write to its one-sided memory"),
            Self::Loan => write!(f, "lent memory to come back"),
            Self::Flush => write!(f, "its sends to go out"),
            Self::Callback => write!(f, "a callback to run"),
            Self::Time => write!(f, "time to pass"),
            Self::Others => write!(f, "work for its threads or tasks"),
        }
    }
}
