//! The frames of an agreement.

use super::calls::Calls;
use super::need::votes_of;
use super::signature::Signature;
use super::team::send_in_parts;
use crate::engine::{Envelope, Within};
use crate::layout::Kind;
use crate::platform::Host;
use crate::{Error, Rank};

impl<H: Host> Calls<'_, H> {
    /// Begins an agreement, which takes the place of a call, and so fails any other there. After one that
    /// was cut short, the members' votes would be out of step.
    pub(crate) fn begin_agreement(&mut self, within: Within<'_>) -> Result<(), Error> {
        let team = self.team(within)?;
        if std::mem::replace(&mut self.teams().team(team).is_agreeing, true) {
            let why = "an earlier agree or shrink in this communicator has not come to its end";
            return Err(Error::InvalidArgument(why.to_owned()));
        }
        let ticket = self.begin(team, |_| Signature::AGREEMENT);
        self.end(ticket, false);
        self.0.settle();
        Ok(())
    }

    pub(crate) fn end_agreement(&mut self, within: Within<'_>) -> Result<(), Error> {
        self.team(within).map(|team| self.teams().team(team).is_agreeing = false)
    }

    /// Sends a vote, or queues a copy. One to a member that has left is dropped.
    pub(crate) fn send_vote(
        &mut self,
        within: Within<'_>,
        to: Rank,
        vote: &[u8],
    ) -> Result<(), Error> {
        let to = Envelope { context: within.context_at(to), ..votes_of(within, within.peer(to)?) };
        send_in_parts(&mut self.split().1, to, Kind::VOTE, vote)
    }

    /// Gives `read` the next vote of `peer`, if that has come.
    pub(crate) fn take_vote<T>(
        &mut self,
        (within, peer): (Within<'_>, Rank),
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let pieces = &mut self.teams().pieces;
        let (_, vote) = pieces.take(votes_of(within, peer))?;
        let read = read(&vote);
        pieces.release(peer, vote);
        read
    }
}
