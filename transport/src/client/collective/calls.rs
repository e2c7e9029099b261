//! The beginning and the end of a collective call. Errors name members.

use std::sync::Arc;

use super::need::{Need, TeamId, Ticket, Want};
use super::port::Port;
use super::position::Position;
use super::signature::Signature;
use super::team::send_in_parts;
use super::teams::Teams;
use super::tree::Tree;
use crate::client::dispatch::{Awaited, Engine};
use crate::engine::{Condition, Deadline, Frames, Holder, RequestId, Within};
use crate::layout::{Kind, RingStage};
use crate::platform::{Host, Note, Wait};
use crate::{Error, Rank};

/// In a crowded job a call yields between its looks. That can take long, so it soon begins a wait.
const CROWDED_LOOKS: u32 = 8;

/// An engine, as collective calls use it.
pub(crate) struct Calls<'a, H: Host>(pub(super) &'a mut Engine<H>);

impl<H: Host> Engine<H> {
    #[inline(always)]
    pub(crate) fn calls(&mut self) -> Calls<'_, H> {
        Calls(self)
    }
}

impl<'a, H: Host> Calls<'a, H> {
    #[inline(always)]
    pub(super) fn teams(&mut self) -> &mut Teams<H> {
        &mut self.0.client.teams
    }

    #[inline(always)]
    pub(super) fn split(&mut self) -> (&mut Teams<H>, Frames<'_, H>) {
        let (client, frames) = self.0.split();
        (&mut client.teams, frames)
    }

    #[inline(always)]
    pub(crate) fn team(&mut self, within: Within<'_>) -> Result<TeamId, Error> {
        match self.teams().last(within) {
            Some(id) => Ok(id),
            None => Calls(self.0).look_up(within, false),
        }
    }

    #[inline(never)]
    fn look_up(mut self, within: Within<'_>, is_reserve: bool) -> Result<TeamId, Error> {
        let (teams, mut frames) = self.split();
        teams.look_up(&mut frames, (within, is_reserve))
    }

    /// Lets a dynamic peer take part in collective calls.
    pub(crate) fn relate(&mut self, peer: Rank) {
        self.teams().relatives.insert(peer);
    }

    /// Gives a call its position, and the signature that it has in the team's tree.
    #[inline(always)]
    pub(crate) fn begin(
        &mut self,
        id: TeamId,
        signature: impl FnOnce(&Arc<Tree>) -> Signature,
    ) -> Ticket {
        let (teams, frames) = self.split();
        let team = teams.team(id);
        let signature = signature(&team.tree);
        Ticket { team: id, position: team.begin(&mut frames.core.peers, signature) }
    }

    #[inline(always)]
    pub(crate) fn port(self, ticket: Ticket, spins: u32) -> Port<'a, H> {
        let (client, frames) = self.0.split();
        let (team, pieces, _) = client.teams.parts(ticket.team);
        Port { frames, pieces, signature: team.signature_of(ticket.position), team, spins }
    }

    /// How many times a call looks for what has not come, before it waits.
    #[inline]
    pub(crate) fn spins(&self, deadline: Deadline) -> u32 {
        match (self.0.pace.is_crowded(), self.0.is_shared) {
            _ if self.0.has_work() => 0,
            (false, _) => self.0.spins(deadline),
            (true, false) if deadline == Deadline::Never => CROWDED_LOOKS,
            (true, _) => 0,
        }
    }

    /// Ends a call, which `has_run_ahead` if it has succeeded with no word from another member.
    #[inline(always)]
    pub(crate) fn end(&mut self, Ticket { team: id, position }: Ticket, has_run_ahead: bool) {
        let (teams, mut frames) = self.split();
        let (team, pieces, _) = teams.parts(id);
        if has_run_ahead {
            team.ran_ahead = Some(position);
        }
        // The next call may be another thread's.
        frames.count_news();
        if team.end(position) {
            team.rings.finish(frames.routes.bare(), position, team.signature_of(position));
            if team.rings.is_due() | !pieces.is_empty() | team.has_skipped() {
                Calls(self.0).between(id, position);
            }
        }
    }

    /// Tidies up after the call at `position`, and after those behind it that have ended already.
    #[inline(never)]
    fn between(mut self, id: TeamId, position: Position) {
        self.tidy(id, position);
        while let Some(position) = self.teams().team(id).take_skipped() {
            let (teams, frames) = self.split();
            let team = teams.team(id);
            team.end(position);
            team.rings.finish(frames.routes.bare(), position, team.signature_of(position));
            self.tidy(id, position);
        }
    }

    /// Between the call at `position` and the next: what it has not taken is a sign of a mistake, and
    /// this is the moment to turn to rings.
    fn tidy(&mut self, id: TeamId, position: Position) {
        let (teams, mut frames) = self.split();
        let (team, pieces, stock) = teams.parts(id);
        let context = team.context();
        while let Some((peer, kind, bytes)) = pieces.take_any(context, position.tag()) {
            if let Some(Rank(member)) = team.within().member(peer) {
                _ = team.hear(&mut frames.core.peers, (position, member), (kind, &bytes));
            }
            pieces.release(peer, bytes);
        }
        let tree = team.rings.take_due().then(|| Arc::clone(&team.tree));
        for member in tree.iter().flat_map(|tree| tree.neighbours()) {
            if let (Ok(to), Some(mesh)) =
                (team.envelope(member, team.current), frames.routes.bare())
                && let Some(news) =
                    team.rings.negotiate((mesh, stock), (member, to.peer), team.current)
            {
                if news.stage == RingStage::Posting {
                    frames.core.host.note(Note::RingShared(to.peer));
                }
                _ = send_in_parts(&mut frames, to, Kind::RING, &news.encode());
                team.lagging.extend(frames.core.peers.is_lagging(to.peer).then_some(member));
            }
        }
        self.0.settle();
    }

    /// Ends a call that has failed, and tells its `partners`. Later calls fail too.
    #[cold]
    pub(crate) fn give_up(
        &mut self,
        ticket: Ticket,
        error: &Error,
        partners: impl IntoIterator<Item = u32>,
    ) {
        if self.0.may_clean_up() {
            let (teams, frames) = self.split();
            let team = teams.team(ticket.team);
            team.give_up(&mut frames.core.peers, (ticket.position, error), partners);
            team.set_reported();
            self.end(ticket, false);
            self.0.settle();
        }
    }

    /// Ends a barrier that must [move](super::Halt::Move), and begins it in the reserve.
    #[cold]
    pub(crate) fn move_barrier(&mut self, ticket: Ticket, error: &Error) -> Result<Ticket, Error> {
        let space = self.teams().team(ticket.team).space.clone();
        let reserve = Calls(self.0).look_up(Within(space.as_ref()), true)?;
        let (teams, frames) = self.split();
        let team = teams.team(ticket.team);
        let signature = team.signature_of(ticket.position);
        team.give_up(&mut frames.core.peers, (ticket.position, error), []);
        self.end(ticket, false);
        Ok(self.begin(reserve, |_| signature))
    }

    /// Fails the next call at the other members, which this one cannot make.
    pub(crate) fn back_out(&mut self, within: Within<'_>, error: &Error) -> Result<(), Error> {
        let team = self.team(within)?;
        let ticket = self.begin(team, |_| Signature::REFUSED);
        let size = self.teams().team(team).tree.size;
        self.give_up(ticket, error, 0..size);
        Ok(())
    }

    /// What a call waits for, which had so many `news` when it last looked.
    pub(crate) fn need(
        &mut self,
        (ticket, news): (Ticket, u64),
        (member, want): (u32, Want),
    ) -> Need {
        let within = self.teams().team(ticket.team).within();
        let peer = within.peer(Rank(member)).unwrap_or(Rank(member));
        Need { ticket, member, peer, want, news, looks: 0, is_background: false }
    }

    /// A request that ends when the call can go on.
    pub(crate) fn expect(&mut self, need: Need) -> RequestId {
        self.0.expect(Condition::Client(Wait::Barrier(need.peer), Awaited::Call(need)))
    }

    /// Fails with a mistake in a call that this member has left early, of which no later call has told.
    pub(crate) fn check(&mut self) -> Result<(), Error> {
        let (teams, frames) = self.split();
        teams.unreported(frames.routes).map_or(Ok(()), Err)
    }

    /// Makes the request by which the program holds a call in the background.
    pub(crate) fn open_request(&mut self, holder: Holder) -> RequestId {
        self.split().1.open(holder)
    }

    pub(crate) fn end_request(&mut self, id: RequestId, outcome: Result<(), Error>) {
        self.split().1.end(id, outcome);
    }

    /// Has the calls in the background moved on soon.
    pub(crate) fn stir(&mut self) {
        self.split().1.stir();
    }

    /// Leaves the request of a barrier for the next call to wait for.
    pub(crate) fn leave_barrier(&mut self, team: TeamId, id: RequestId) {
        self.teams().team(team).barriers.push_back(id);
    }

    #[inline(always)]
    pub(crate) fn resume_barrier(&mut self, team: TeamId) -> Option<RequestId> {
        self.teams().team(team).barriers.pop_front()
    }
}
