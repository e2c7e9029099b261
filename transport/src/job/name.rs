//! The name of a process in any job, and its packed form.

use crate::Rank;

/// A process, whether or not this one has ever dealt with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    /// [`OWN_JOB`](Self::OWN_JOB), or this endpoint's number for another job.
    pub job: u32,
    /// Its rank in that job.
    pub rank: Rank,
}

/// A name in one integer, which stands for its process in a group.
///
/// It is 64 bits wide on every machine, and it is never replaced by a pointer: an endpoint makes its
/// record of a process on first use, and keeps it elsewhere. So no name is cut short, no pointer can
/// pass for a name, and being a sentinel says nothing of where a process runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sentinel(pub u64);

impl Name {
    /// The job that this process belongs to.
    pub const OWN_JOB: u32 = 0;

    /// Consecutive ranks of one job get consecutive sentinels.
    pub fn pack(self) -> Sentinel {
        Sentinel(u64::from(self.job) << 32 | u64::from(self.rank.0))
    }
}

impl Sentinel {
    /// The inverse of [`Name::pack`].
    pub fn unpack(self) -> Name {
        Name { job: (self.0 >> 32) as u32, rank: Rank(self.0 as u32) }
    }
}
