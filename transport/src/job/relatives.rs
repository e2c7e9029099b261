//! The processes of other jobs that this one shares, or has shared, a communicator with.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Group, Name, Roster};
use crate::{Error, Rank};

/// What every process calls a job. A [`Name`] means something only at one endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct JobId(pub(crate) u64);

impl JobId {
    pub(crate) fn of(name: &str) -> Self {
        let digest = sha1_smol::Sha1::from(name).digest().bytes();
        Self(u64::from_le_bytes(*digest.first_chunk().expect("a digest has 20 bytes")))
    }
}

/// What every process calls a process.
pub(crate) type Identity = (JobId, Rank);

#[derive(Default)]
pub(crate) struct Relatives {
    /// The jobs that have been heard of. That at index *i* has the number *i* + 1 in a [`Name`].
    jobs: Vec<JobId>,
    numbers: BTreeMap<JobId, u32>,
    /// The endpoint's rank for each, or `None` while it has yet to answer a call.
    pub(crate) peers: BTreeMap<Name, Option<Rank>>,
    /// Each call that may yet make links holds a clone of this.
    pub(crate) meetings: Arc<()>,
    pub(crate) is_listening: bool,
}

impl Relatives {
    /// This endpoint's name for a process, where its own job is `own`.
    pub(crate) fn name(&mut self, own: JobId, (id, rank): Identity) -> Name {
        if id == own {
            return Name { job: Name::OWN_JOB, rank };
        }
        let number = || {
            self.jobs.push(id);
            self.jobs.len() as u32
        };
        Name { job: *self.numbers.entry(id).or_insert_with(number), rank }
    }

    /// The inverse of [`name`](Self::name).
    pub(crate) fn identity(&self, own: JobId, Name { job, rank }: Name) -> Identity {
        (job.checked_sub(1).map_or(own, |index| self.jobs[index as usize]), rank)
    }

    pub(crate) fn peer(&self, name: Name) -> Option<Rank> {
        *self.peers.get(&name)?
    }

    /// Fails unless this process has met every member that is of another job.
    pub(crate) fn roster(&self, group: Group) -> Result<Roster, Error> {
        let peers = group.of_other_jobs().map(|name| Some((name, self.peer(name)?)));
        let why = "the group has a process of another job that has left";
        let peers = peers.collect::<Option<_>>().ok_or(Error::InvalidArgument(why.to_owned()))?;
        Ok(Roster::with_peers(group, peers))
    }
}
