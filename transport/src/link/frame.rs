//! The words in which a link, or any transport, talks with the layer above.

use super::Lease;
use crate::layout::{AckStatus, Header, Slot, Terms};
use crate::platform::{SystemError, copy_bytes};
use crate::{Cause, Rank};

/// Names a frame whose sender wants to hear of its completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(pub u64);

/// The outcome of a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Sent {
    /// The frame is on its way, and nothing more will be said of it.
    Done,
    /// The frame is on its way, and its token will come back through [`Sink::completed`], unless
    /// the peer goes [down](Sink::down) first.
    Pending,
    /// Nothing was sent. A sleep will end when it is worth trying again, or the peer is down.
    Blocked,
    /// Nothing was sent, for want of something in this process that no peer can give back. The link
    /// is as it was, and the call that wanted to send fails. A sender that has nobody to tell may
    /// take this for [`Blocked`](Self::Blocked), since the next sleep is short.
    Failed(SystemError),
}

impl Sent {
    /// Whether the frame is on its way.
    #[inline]
    pub fn has_gone(self) -> bool {
        matches!(self, Self::Done | Self::Pending)
    }
}

/// How hard a poll looks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Look {
    /// Only where that costs no system call, unless one is due anyway.
    #[default]
    Quick,
    /// The same, where shared memory spins so many times for a first entry. All else that a poll does
    /// is then out of the way when that comes.
    Spinning(u32),
    /// Wherever a frame whose send has returned could be.
    Complete,
    /// That, and at every event, so that none is left to end the next sleep.
    Woken,
}

/// What a link, or all of them, has of this endpoint's pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Fragments not yet back.
    pub fragments_out: u32,
    /// Loans not yet back.
    pub loans_out: u32,
    /// Whether the link has all the loans that it may.
    pub is_full: bool,
}

/// The body of a frame that has arrived. It can be copied only once.
pub trait Body {
    /// Its length.
    fn len_bytes(&self) -> usize;

    /// Copies it all out. `into` has exactly its length.
    fn copy_to(&mut self, into: &mut [u8]);

    /// The same for one that would fit a slot, with any bytes after its end. A value that is written
    /// whole can be moved at once, while one that is filled in part must first reach the cache.
    fn copy_short(&mut self) -> [u8; Slot::FIRST_LEN] {
        let mut bytes = [0; Slot::FIRST_LEN];
        self.copy_to(&mut bytes[..self.len_bytes()]);
        bytes
    }

    /// Shows it to `take` instead, in place if possible. `take` must only copy it.
    fn show(&mut self, take: &mut dyn FnMut(&[u8])) {
        let (len, mut short, mut long) = (self.len_bytes(), [0; 512], Vec::new());
        let bytes = short.get_mut(..len).unwrap_or_else(|| {
            long.resize(len, 0);
            &mut long
        });
        self.copy_to(bytes);
        take(bytes);
    }

    /// Keeps it where it is instead, if it is a loan.
    fn lease(&mut self) -> Option<Lease> {
        None
    }
}

impl Body for &[u8] {
    #[inline]
    fn len_bytes(&self) -> usize {
        self.len()
    }

    #[inline]
    fn copy_to(&mut self, into: &mut [u8]) {
        copy_bytes(self, into);
    }

    fn show(&mut self, take: &mut dyn FnMut(&[u8])) {
        take(self);
    }
}

/// What a sink made of a frame. An error ends the link to its sender.
pub type Verdict = Result<AckStatus, Cause>;

/// Takes what a poll finds. For each peer the calls are `up`, any others, and `down`; or `down`
/// alone, if no link came about.
pub trait Sink {
    /// Frames can now be sent to `peer`.
    fn up(&mut self, peer: Rank, terms: Terms);

    /// The next frame from `peer`.
    fn frame(&mut self, peer: Rank, header: Header, body: &mut dyn Body) -> Verdict;

    /// A frame that was [pending](Sent::Pending) has been acknowledged.
    fn completed(&mut self, peer: Rank, token: Token, status: AckStatus);

    /// `peer` is about to go down with `cause`, although it may be alive, and it has not
    /// acknowledged all the frames that were kept for it.
    fn stranded(&mut self, _peer: Rank, _cause: Cause) {}

    /// The next frame from `peer` is a loan that this process cannot map. It stays where it is, with
    /// all that is behind it, and each poll tries again. A receive that waits for it should fail.
    fn deferred(&mut self, _peer: Rank, _error: SystemError) {}

    /// Nothing more will come from `peer`.
    fn down(&mut self, peer: Rank, cause: Cause);

    /// Whether the poll should leave further frames where they are. A sink takes them all the same
    /// if it is given them.
    fn is_satisfied(&self) -> bool;
}
