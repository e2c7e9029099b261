//! The table of a communicator: from its ranks to the endpoint's, and back.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Group, Name};
use crate::{Error, Rank};

/// A group, and the ranks by which the endpoint knows its members.
#[derive(Clone, Debug)]
pub(crate) struct Roster {
    pub(crate) group: Group,
    /// A rank of this process's own job needs no entry.
    dynamic_peers: Arc<DynamicPeers>,
    /// The ranks below this are the same here and at the endpoint, as in the world and its copies.
    unchanged: u32,
}

#[derive(Clone, Debug, Default)]
struct DynamicPeers {
    by_name: BTreeMap<Name, Rank>,
    by_rank: BTreeMap<Rank, Name>,
}

impl Roster {
    fn of(group: Group, dynamic_peers: Arc<DynamicPeers>) -> Self {
        let is_unchanged = group == Group::of_job(Name::OWN_JOB, group.size(), Rank(0));
        Self { unchanged: if is_unchanged { group.size() } else { 0 }, group, dynamic_peers }
    }

    /// Of a group within this process's own job.
    pub(crate) fn new(group: Group) -> Self {
        Self::of(group, Arc::default())
    }

    /// Of a group whose members from other jobs are these peers of the endpoint.
    pub(super) fn with_peers(group: Group, by_name: BTreeMap<Name, Rank>) -> Self {
        let by_rank = by_name.iter().map(|(&name, &rank)| (rank, name)).collect();
        Self::of(group, Arc::new(DynamicPeers { by_name, by_rank }))
    }

    /// Of `group`, whose members are all in this one.
    pub(crate) fn part(&self, group: Group) -> Self {
        Self::of(group, Arc::clone(&self.dynamic_peers))
    }

    /// These members, and then those of `other`.
    pub(crate) fn with(&self, other: &Self) -> Self {
        let mut dynamic_peers = DynamicPeers::clone(&self.dynamic_peers);
        dynamic_peers.by_name.extend(&other.dynamic_peers.by_name);
        dynamic_peers.by_rank.extend(&other.dynamic_peers.by_rank);
        Self::of(self.group.union(&other.group), Arc::new(dynamic_peers))
    }

    /// The endpoint's rank for `member`.
    #[inline(always)]
    pub(crate) fn peer(&self, member: Rank) -> Result<Rank, Error> {
        // An error that shared a place with the rank would make the caller copy all of it.
        let peer = if member.0 < self.unchanged { Some(member) } else { self.find_peer(member) };
        match peer {
            Some(peer) => Ok(peer),
            None => Err(self.why_not(member)),
        }
    }

    #[inline(never)]
    fn find_peer(&self, member: Rank) -> Option<Rank> {
        self.look_up_peer(member).ok()
    }

    #[cold]
    fn why_not(&self, member: Rank) -> Error {
        self.look_up_peer(member).expect_err("it was not found")
    }

    fn look_up_peer(&self, member: Rank) -> Result<Rank, Error> {
        let name = self.group.name_of(member)?;
        Ok(if name.job == Name::OWN_JOB { name.rank } else { self.dynamic_peers.by_name[&name] })
    }

    /// The inverse of [`peer`](Self::peer).
    #[inline(always)]
    pub(crate) fn member(&self, peer: Rank) -> Option<Rank> {
        if peer.0 < self.unchanged { Some(peer) } else { self.look_up_member(peer) }
    }

    fn look_up_member(&self, peer: Rank) -> Option<Rank> {
        let own = Name { job: Name::OWN_JOB, rank: peer };
        self.group.rank_of(self.dynamic_peers.by_rank.get(&peer).copied().unwrap_or(own))
    }

    /// Makes an error that names one of the endpoint's peers name that member.
    #[cold]
    pub(crate) fn translate(&self, mut error: Error) -> Error {
        if let Error::PeerGone { rank, .. }
        | Error::Unreachable { rank }
        | Error::QueueFull { rank, .. }
        | Error::Unsupported { rank, .. }
        | Error::UnmatchedFull { rank, .. } = &mut error
        {
            *rank = self.member(*rank).unwrap_or(*rank);
        }
        error
    }
}
