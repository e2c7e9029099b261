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
    guests: Arc<Guests>,
}

#[derive(Clone, Debug, Default)]
struct Guests {
    by_name: BTreeMap<Name, Rank>,
    by_rank: BTreeMap<Rank, Name>,
}

impl Roster {
    /// Of a group within this process's own job.
    pub(crate) fn new(group: Group) -> Self {
        Self { group, guests: Arc::default() }
    }

    /// Of another job, whose ranks are these `guests` of the endpoint that has the rank `own`.
    pub(crate) fn of_guests(job: u32, guests: &[Rank], own: Rank) -> Self {
        let group = Group::of_job(job, guests.len() as u32, own);
        let by_name: BTreeMap<_, _> = group.names().zip(guests.iter().copied()).collect();
        let by_rank = by_name.iter().map(|(&name, &rank)| (rank, name)).collect();
        Self { group, guests: Arc::new(Guests { by_name, by_rank }) }
    }

    /// Of `group`, whose members are all in this one.
    pub(crate) fn part(&self, group: Group) -> Self {
        Self { group, guests: Arc::clone(&self.guests) }
    }

    /// These members, and then those of `other`.
    pub(crate) fn followed_by(&self, other: &Self) -> Self {
        let mut guests = Guests::clone(&self.guests);
        guests.by_name.extend(&other.guests.by_name);
        guests.by_rank.extend(&other.guests.by_rank);
        Self { group: self.group.union(&other.group), guests: Arc::new(guests) }
    }

    /// The endpoint's rank for `member`.
    #[inline]
    pub(crate) fn peer(&self, member: Rank) -> Result<Rank, Error> {
        let name = self.group.name_of(member)?;
        Ok(if name.job == Name::OWN_JOB { name.rank } else { self.guests.by_name[&name] })
    }

    /// The inverse of [`peer`](Self::peer).
    #[inline]
    pub(crate) fn member(&self, peer: Rank) -> Option<Rank> {
        let own = Name { job: Name::OWN_JOB, rank: peer };
        self.group.rank_of(self.guests.by_rank.get(&peer).copied().unwrap_or(own))
    }

    /// Makes an error that names one of the endpoint's peers name that member.
    #[cold]
    pub(crate) fn translate(&self, mut error: Error) -> Error {
        if let Error::PeerGone { rank, .. }
        | Error::Unreachable { rank }
        | Error::UnmatchedFull { rank, .. } = &mut error
        {
            *rank = self.member(*rank).unwrap_or(*rank);
        }
        error
    }
}
