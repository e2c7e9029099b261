//! The collective calls of all an endpoint's communicators, and the frames that come for them.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::need::{Ballot, Need, TeamId, votes_of};
use super::pieces::Pieces;
use super::position::Position;
use super::rings::Stock;
use super::team::Team;
use super::tree::Tree;
use crate::engine::{Context, Envelope, Frames, Peers, Space, Within};
use crate::layout::Kind;
use crate::link::{Body, ProtocolError};
use crate::platform::{Host, Memory};
use crate::route::Routes;
use crate::{Cause, Error, Rank};

pub(in crate::client) struct Teams<H: Host> {
    pub(super) pieces: Pieces,
    pub(super) stock: Stock<H::Memory>,
    /// The dynamic peers that share a communicator with this rank, unlike mere clients.
    pub(super) relatives: BTreeSet<Rank>,
    teams: Vec<Option<Box<Team<H::Memory>>>>,
    vacant: Vec<TeamId>,
    ids: FxHashMap<Context, TeamId>,
    /// The last that was asked for.
    last: Option<(Context, TeamId)>,
    /// How many teams there may be before those of freed communicators are looked for.
    sweep_at: usize,
    /// A mistake in a communicator that has been freed, of which no call has told.
    unreported: Option<Error>,
}

impl<H: Host> Default for Teams<H> {
    fn default() -> Self {
        let (pieces, stock, relatives, teams, vacant, ids, last, sweep_at, unreported) =
            Default::default();
        Self { pieces, stock, relatives, teams, vacant, ids, last, sweep_at, unreported }
    }
}

impl<H: Host> Teams<H> {
    #[inline(always)]
    pub(super) fn team(&mut self, id: TeamId) -> &mut Team<H::Memory> {
        self.parts(id).0
    }

    #[inline(always)]
    pub(super) fn parts(
        &mut self,
        TeamId(index): TeamId,
    ) -> (&mut Team<H::Memory>, &mut Pieces, &mut Stock<H::Memory>) {
        let team = self.teams[index as usize].as_deref_mut().expect("its communicator lives");
        (team, &mut self.pieces, &mut self.stock)
    }

    /// That of a communicator, if it is the last that was asked for.
    #[inline(always)]
    pub(super) fn last(&self, within: Within<'_>) -> Option<TeamId> {
        self.last.filter(|last| last.0 == within.context().inner()).map(|last| last.1)
    }

    pub(super) fn look_up(
        &mut self,
        frames: &mut Frames<'_, H>,
        (within, is_reserve): (Within<'_>, bool),
    ) -> Result<TeamId, Error> {
        let context = if is_reserve { within.context() } else { within.context().inner() };
        let id = match self.ids.get(&context) {
            Some(&id) => id,
            None => self.add(frames, (within, is_reserve))?,
        };
        self.last = Some((context, id));
        Ok(id)
    }

    fn add(
        &mut self,
        frames: &mut Frames<'_, H>,
        (within, is_reserve): (Within<'_>, bool),
    ) -> Result<TeamId, Error> {
        let (own, size) = (frames.core.rank, within.count(frames.core.peers.size));
        let Rank(rank) = within.member(own).ok_or(Error::NoSuchRank { rank: own, size })?;
        if self.ids.len() >= self.sweep_at {
            self.sweep(frames.routes);
        }
        // Every member must find the same tree, so no place counts unless all are known.
        let machine_of = |member| frames.routes.machine_of(within.peer(Rank(member)).ok()?);
        let machines: Option<Vec<_>> = (0..size).map(machine_of).collect();
        let place = |member: u32| machines.as_ref().map_or(0, |all| all[member as usize]);
        let space = within.0.filter(|space| space.number != Space::WORLD).cloned();
        let id = self.vacant.pop().unwrap_or(TeamId(self.teams.len() as u32));
        self.teams.resize_with(self.teams.len().max(id.0 as usize + 1), || None);
        let team = self.teams[id.0 as usize]
            .insert(Team::new((space, is_reserve), Tree::new((rank, size), place)).into());
        for (from, kind, bytes) in self.pieces.take_words(team.context()) {
            if let Some(Rank(member)) = within.member(from.peer) {
                _ = team.hear(
                    &mut frames.core.peers,
                    (Position(from.tag.0), member),
                    (kind, &bytes),
                );
            }
            self.pieces.release(from.peer, bytes);
        }
        self.ids.insert(team.context(), id);
        Ok(id)
    }

    /// Lets go of the teams whose communicators have been freed.
    fn sweep(&mut self, routes: &mut Routes<H>) {
        let reserves =
            BTreeSet::from_iter(self.ids.keys().filter(|it| it.is_programs()).map(|it| it.0));
        self.ids.retain(|context, &mut id| {
            // A team and its reserve each hold the space.
            let holders =
                1 + usize::from(!context.is_programs() && reserves.contains(&(context.0 - 1)));
            let slot = &mut self.teams[id.0 as usize];
            let Some(team) = slot else { return false };
            let is_freed = |space: &Arc<Space>| {
                Arc::strong_count(space) == holders && space.number > Space::LOCAL && team.is_idle()
            };
            if !team.space.as_ref().is_some_and(is_freed) {
                return true;
            }
            self.unreported = self.unreported.take().or(team.unreported());
            let is_done = routes.bare().is_none_or(|mesh| team.rings.retire(mesh, &mut self.stock));
            self.vacant.extend(slot.take_if(|_| is_done).map(|_| id));
            !is_done
        });
        self.sweep_at = self.ids.len() + self.ids.len() / 2 + 4;
    }

    /// A mistake in a call that this member has left early, of which no later call has told.
    pub(super) fn unreported(&mut self, routes: &mut Routes<H>) -> Option<Error> {
        for team in self.teams.iter_mut().flatten() {
            team.audit(routes);
            self.unreported = self.unreported.take().or(team.unreported());
        }
        self.unreported.take()
    }

    /// Takes in any frame of a collective call, or of an agreement.
    pub(in crate::client) fn hear(
        &mut self,
        peers: &mut Peers,
        (from, kind): (Envelope, Kind),
        body: &mut dyn Body,
    ) -> Result<(), ProtocolError> {
        if from.peer.0 >= peers.size && !self.relatives.contains(&from.peer) {
            return Err(ProtocolError("a collective call with no communicator"));
        }
        let team =
            self.ids.get(&from.context).and_then(|id| self.teams[id.0 as usize].as_deref_mut());
        take_in((peers, team, &mut self.pieces), (from, kind), body)
    }

    pub(in crate::client) fn test_call(
        &mut self,
        frames: &mut Frames<'_, H>,
        need: &mut Need,
    ) -> Result<bool, Error> {
        let tested = self.team(need.ticket.team).test(frames, need);
        if need.is_background && tested != Ok(false) {
            frames.stir();
        }
        tested
    }

    pub(in crate::client) fn test_ballot(
        &self,
        frames: &mut Frames<'_, H>,
        &Ballot { ref space, peer, is_vote }: &Ballot,
    ) -> Result<bool, Error> {
        let within = Within(space.as_ref());
        match is_vote {
            false => Ok(!frames.core.peers.is_lagging(peer)),
            true if self.pieces.has(votes_of(within, peer)) => Ok(true),
            true => frames.reach(peer).map(|_| false).map_err(|error| within.error(error)),
        }
    }

    /// Forgets a peer that has left, but for what a call may still need.
    pub(in crate::client) fn forget(&mut self, peer: Rank, cause: Cause) {
        self.pieces.forget(peer, cause);
        self.relatives.remove(&peer);
    }
}

/// Keeps a frame for its call, or gives it to the `team` of its context if this member has made any.
pub(super) fn take_in(
    (peers, team, pieces): (&mut Peers, Option<&mut Team<impl Memory>>, &mut Pieces),
    (from, kind): (Envelope, Kind),
    body: &mut dyn Body,
) -> Result<(), ProtocolError> {
    let Some(bytes) = pieces.assemble(from.peer, body, kind != Kind::PIECE_PART)? else {
        return Ok(());
    };
    let (position, has_data) = (Position(from.tag.0), kind.has_data());
    let member = team.as_ref().and_then(|team| team.within().member(from.peer));
    let heard = match (team, member) {
        _ if kind == Kind::VOTE => None,
        (Some(team), Some(_)) if has_data && position.is_from(team.current) => {
            team.news += 1;
            None
        }
        (Some(team), Some(Rank(member))) => {
            Some(team.hear(peers, (position, member), (kind, &bytes)))
        }
        // The first call takes up what has come before it. The sender of news of a ring repeats that
        // when it hears of this member's, and nothing else is owed to a communicator that has been freed.
        (None, _) if has_data || matches!(kind, Kind::QUERY | Kind::NOTICE) => None,
        _ => Some(Ok(())),
    };
    match heard {
        Some(_) => pieces.release(from.peer, bytes),
        None => pieces.keep(from, (kind, bytes)),
    }
    heard.unwrap_or(Ok(()))
}
