//! What the engine offers to collective calls and to agreements. Errors name members.

use std::sync::Arc;

use super::deadline::Deadline;
use super::envelope::Envelope;
use super::message::Status;
use super::need::{Ballot, Need, TeamId, Ticket, Want};
use super::port::Port;
use super::request::{Condition, Operation, RequestId};
use super::requests::Holder;
use super::signature::Signature;
use super::space::{Position, Within};
use super::state::Engine;
use super::tree::Tree;
use crate::layout::Kind;
use crate::platform::Host;
use crate::{Error, Rank, Tag};

/// A call that is polled, and so never sleeps, sends its query after so many looks.
const LOOKS_BEFORE_QUERY: u32 = 4096;
/// In a crowded job a call yields between its looks. That can take long, so it soon begins a wait.
const CROWDED_LOOKS: u32 = 8;
/// Votes have no positions, which differ if members have failed in different calls.
const VOTES: Tag = Tag(u32::MAX);

impl<H: Host> Engine<H> {
    #[inline(always)]
    pub(crate) fn team(&mut self, within: Within<'_>) -> Result<TeamId, Error> {
        self.calls.find((&mut self.core, &mut self.routes), within)
    }

    /// Lets a dynamic peer take part in collective calls.
    pub(crate) fn relate(&mut self, peer: Rank) {
        self.calls.relatives.insert(peer);
    }

    /// Gives a call its position, and the signature that it has in the team's tree.
    #[inline(always)]
    pub(crate) fn begin_call(
        &mut self,
        id: TeamId,
        signature: impl FnOnce(&Arc<Tree>) -> Signature,
    ) -> Ticket {
        let team = self.calls.team(id);
        let signature = signature(&team.tree);
        Ticket { team: id, position: team.begin(&mut self.core, signature), signature }
    }

    #[inline(always)]
    pub(crate) fn port(
        &mut self,
        Ticket { team, signature, .. }: Ticket,
        spins: u32,
    ) -> Port<'_, H> {
        let Self { calls, core, routes, inbox, pace, .. } = self;
        let (team, pieces, _) = calls.parts(team);
        Port { core, routes, inbox, pieces, team, signature, spins, pace }
    }

    /// How many times a collective call looks for what has not come, before it waits.
    #[inline]
    pub(crate) fn spins_for_call(&self, deadline: Deadline) -> u32 {
        match (self.pace.is_crowded(), self.is_shared) {
            _ if self.has_work() => 0,
            (false, false) => self.spins(deadline),
            (false, true) => self.spins(deadline) / 8,
            (true, false) if deadline == Deadline::Never => CROWDED_LOOKS,
            (true, _) => 0,
        }
    }

    /// Ends a call, which `has_run_ahead` if it has succeeded with no word from another member.
    #[inline(always)]
    pub(crate) fn end_call(&mut self, ticket: Ticket, has_run_ahead: bool) {
        let (team, pieces, _) = self.calls.parts(ticket.team);
        if has_run_ahead {
            team.ran_ahead = Some(ticket.position);
        }
        // The next call may be another thread's.
        self.core.frames += 1;
        if team.end(ticket.position) {
            team.rings.finish(self.routes.bare(), ticket.position, ticket.signature);
            if team.rings.is_due() | !pieces.is_empty() | team.has_skipped() {
                self.between_calls(ticket.team, ticket.position);
            }
        }
    }

    /// Tidies up after the call at `position`, and after those behind it that have ended already.
    #[inline(never)]
    fn between_calls(&mut self, id: TeamId, position: Position) {
        self.tidy_team(id, position);
        while let Some(position) = self.calls.team(id).take_skipped() {
            let team = self.calls.team(id);
            let signature = team.signature(position).unwrap_or_default();
            team.end(position);
            team.rings.finish(self.routes.bare(), position, signature);
            self.tidy_team(id, position);
        }
    }

    /// Between the call at `position` and the next: what it has not taken is a sign of a mistake, and
    /// this is the moment to turn to rings.
    fn tidy_team(&mut self, id: TeamId, position: Position) {
        let Self { calls, core, routes, .. } = self;
        let (team, pieces, stock) = calls.parts(id);
        let context = team.context();
        while let Some((peer, kind, bytes)) = pieces.take_any(context, position.tag()) {
            if let Some(Rank(member)) = team.within().member(peer) {
                _ = team.hear(core, (position, member), (kind, &bytes));
            }
            pieces.release(peer, bytes);
        }
        let tree = team.rings.take_due().then(|| Arc::clone(&team.tree));
        for member in tree.iter().flat_map(|tree| tree.neighbours()) {
            if let (Ok(to), Some(mesh)) = (team.envelope(member, team.current), routes.bare())
                && let Some(news) =
                    team.rings.negotiate((&core.host, mesh, stock), (member, to.peer), team.current)
            {
                _ = core.tell_in_parts(routes, to, Kind::RING, &news.encode());
                team.lagging.extend(core.has_untold(to.peer).then_some(member));
            }
        }
        self.settle();
    }

    /// Ends a call that has failed, and tells its `partners`. Later calls fail too.
    #[cold]
    pub(crate) fn give_up(
        &mut self,
        ticket: Ticket,
        error: &Error,
        partners: impl IntoIterator<Item = u32>,
    ) {
        if self.may_clean_up() {
            let team = self.calls.team(ticket.team);
            team.give_up(&mut self.core, (ticket.position, error), partners);
            team.set_reported();
            self.end_call(ticket, false);
            self.settle();
        }
    }

    /// Ends a barrier that must [move](super::Halt::Move), and begins it in the reserve.
    #[cold]
    pub(crate) fn move_barrier(&mut self, ticket: Ticket, error: &Error) -> Result<Ticket, Error> {
        let space = self.calls.team(ticket.team).space.clone();
        let parts = (&mut self.core, &mut self.routes);
        let reserve = self.calls.look_up(parts, (Within(space.as_ref()), true))?;
        let team = self.calls.team(ticket.team);
        team.give_up(&mut self.core, (ticket.position, error), []);
        self.end_call(ticket, false);
        Ok(self.begin_call(reserve, |_| ticket.signature))
    }

    /// Fails the next call at the other members, which this one cannot make.
    pub(crate) fn back_out(&mut self, within: Within<'_>, error: &Error) -> Result<(), Error> {
        let team = self.team(within)?;
        let ticket = self.begin_call(team, |_| Signature::REFUSED);
        let size = self.calls.team(team).tree.size;
        self.give_up(ticket, error, 0..size);
        Ok(())
    }

    /// What a call waits for, which had so many `news` when it last looked.
    pub(crate) fn need(
        &mut self,
        (ticket, news): (Ticket, u64),
        (member, want): (u32, Want),
    ) -> Need {
        let Ticket { team: id, position, .. } = ticket;
        let team = self.calls.team(id);
        let peer = team.within().peer(Rank(member)).unwrap_or(Rank(member));
        let (looks, is_background) = (0, false);
        Need { team: id, position, member, peer, want, news, looks, is_background }
    }

    pub(super) fn test_need(&mut self, need: &mut Need) -> Result<bool, Error> {
        let Need { position, member, peer, want, .. } = *need;
        let Self { calls, core, routes, .. } = self;
        let team = calls.team(need.team);
        if want == Want::Turn {
            return Ok(team.news != need.news);
        }
        // This comes first, so that all which the peer did before it left is seen below.
        let reached = core.peers.reach(routes, peer).map_err(|error| team.within().error(error));
        let is_met = match want {
            Want::Link => !core.has_untold(peer),
            Want::Turn | Want::Data => false,
            Want::Answer => reached.is_err(),
            Want::Post { is_second } => {
                let ring = team.rings.of(member).and_then(|it| it.source(position));
                ring.is_none_or(|ring| ring.has_post((position.0, is_second)))
            }
            Want::Room(len) => {
                team.audit(routes) != Some(member)
                    || team.rings.own.as_ref().is_none_or(|it| it.0.has_room(position.0, len))
            }
        };
        if is_met || team.news != need.news {
            return Ok(true);
        }
        reached?;
        if let Some(mesh) = routes.bare() {
            mesh.expect(peer, matches!(want, Want::Post { .. } | Want::Room(_)));
        }
        need.looks += 1;
        if (core.is_last_look() || need.looks == LOOKS_BEFORE_QUERY)
            && team.edges.get_or_default(Rank(member)).queried.replace(position) != Some(position)
        {
            let query = team.signature(position).unwrap_or_default().opening(0).encode();
            core.tell_in_parts(routes, team.envelope(member, position)?, Kind::QUERY, &query)?;
        }
        Ok(false)
    }

    /// A mistake in a call that this member has left early, of which no later call has told.
    pub(crate) fn check_calls(&mut self) -> Result<(), Error> {
        self.calls.unreported(&mut self.routes).map_or(Ok(()), Err)
    }

    /// Makes the request by which the program holds a non-blocking collective call.
    pub(crate) fn open_collective(&mut self, holder: Holder) -> RequestId {
        self.core.requests.insert(Operation::Condition(Condition::Collective), holder)
    }

    /// Has the non-blocking collective calls moved on soon.
    pub(crate) fn stir_collectives(&mut self) {
        self.news.has_collectives = true;
    }

    /// Ends one.
    pub(crate) fn end_collective(&mut self, id: RequestId, outcome: Result<(), Error>) {
        let status = Status { source: self.rank(), tag: Tag(0), len: 0 };
        self.core.requests.complete(id, outcome.map(|()| status));
    }

    /// Leaves the request of a barrier for the next call to wait for.
    pub(crate) fn leave_barrier(&mut self, team: TeamId, id: RequestId) {
        self.calls.team(team).barriers.push_back(id);
    }

    #[inline(always)]
    pub(crate) fn resume_barrier(&mut self, team: TeamId) -> Option<RequestId> {
        self.calls.team(team).barriers.pop_front()
    }

    /// Begins an agreement, which takes the place of a call, and so fails any other there. After one that
    /// was cut short, the members' votes would be out of step.
    pub(crate) fn begin_agreement(&mut self, within: Within<'_>) -> Result<(), Error> {
        let team = self.team(within)?;
        if std::mem::replace(&mut self.calls.team(team).is_agreeing, true) {
            let why = "an earlier agree or shrink in this communicator has not come to its end";
            return Err(Error::InvalidArgument(why.to_owned()));
        }
        let ticket = self.begin_call(team, |_| Signature::AGREEMENT);
        self.end_call(ticket, false);
        self.settle();
        Ok(())
    }

    pub(crate) fn end_agreement(&mut self, within: Within<'_>) -> Result<(), Error> {
        self.team(within).map(|team| self.calls.team(team).is_agreeing = false)
    }

    /// Sends a vote, or queues a copy. One to a member that has left is dropped.
    pub(crate) fn send_vote(
        &mut self,
        within: Within<'_>,
        to: Rank,
        vote: &[u8],
    ) -> Result<(), Error> {
        self.core.tell_in_parts(&mut self.routes, within.envelope(to, VOTES)?, Kind::VOTE, vote)
    }

    /// Gives `read` the next vote of `peer`, if that has come.
    pub(crate) fn take_vote<T>(
        &mut self,
        (within, peer): (Within<'_>, Rank),
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let (_, vote) = self.calls.pieces.take(votes_of(within, peer))?;
        let read = read(&vote);
        self.calls.pieces.release(peer, vote);
        read
    }

    pub(super) fn test_ballot(
        &mut self,
        Ballot { space, peer, is_vote }: &Ballot,
    ) -> Result<bool, Error> {
        let within = Within(space.as_ref());
        match is_vote {
            false => Ok(!self.core.has_untold(*peer)),
            true if self.calls.pieces.has(votes_of(within, *peer)) => Ok(true),
            true => self.reach(*peer).map(|_| false).map_err(|error| within.error(error)),
        }
    }
}

fn votes_of(within: Within<'_>, peer: Rank) -> Envelope {
    Envelope { context: within.context(), peer, tag: VOTES }
}
