//! Ordered sets of processes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Name, Sentinel};
use crate::{Error, Rank};

/// An ordered set of processes, in which each has a rank from 0 up.
///
/// Groups are values: making one sends nothing, and makes no link. A run of consecutive processes
/// takes the room of one, so the group of a whole job is as cheap as any.
///
/// ```
/// use shmlink::{Endpoint, Rank};
///
/// let world = Endpoint::init()?.world().group().clone();
/// let workers = world.exclude(&[Rank(0)])?;
/// assert_eq!(workers.size(), world.size() - 1);
/// assert_eq!(world.translate(Rank(0), &workers), None);
/// # Ok::<(), shmlink::Error>(())
/// ```
#[derive(Clone)]
pub struct Group {
    /// In order of rank. None is empty, and none continues the one before it.
    by_rank: Arc<[Run]>,
    /// The same, in order of name.
    by_name: Arc<[Run]>,
    /// This process, member or not.
    own: Sentinel,
}

/// Members with consecutive sentinels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Run {
    first: u64,
    len: u32,
    /// The first one's rank in the group.
    rank: u32,
}

impl Run {
    fn sentinels(&self) -> Range<u64> {
        self.first..self.first + u64::from(self.len)
    }
}

impl Group {
    /// All `size` ranks of `job`, as rank `own` of its own job sees them.
    #[doc(hidden)]
    pub fn of_job(job: u32, size: u32, own: Rank) -> Self {
        let Sentinel(first) = Name { job, rank: Rank(0) }.pack();
        let own = Name { job: Name::OWN_JOB, rank: own }.pack();
        Self::new(own, std::iter::once(first..first + u64::from(size)))
    }

    /// These processes, as rank `own` of its own job sees them. `None` if one comes twice.
    pub(crate) fn of_names(names: impl Iterator<Item = Name>, own: Rank) -> Option<Self> {
        let parts = names.map(Name::pack).map(|Sentinel(one)| one..one + 1);
        let group = Self::new(Name { job: Name::OWN_JOB, rank: own }.pack(), parts);
        let is_apart = |runs: &[Run]| runs[0].sentinels().end <= runs[1].first;
        group.by_name.windows(2).all(is_apart).then_some(group)
    }

    /// `parts` do not overlap.
    fn new(own: Sentinel, parts: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut runs = Vec::<Run>::new();
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            let len = (part.end - part.start) as u32;
            let rank = runs.last().map_or(0, |last| last.rank + last.len);
            match runs.last_mut() {
                Some(last) if last.sentinels().end == part.start => last.len += len,
                _ => runs.push(Run { first: part.start, len, rank }),
            }
        }
        let by_rank = runs.as_slice().into();
        runs.sort_unstable_by_key(|run| run.first);
        Self { by_rank, by_name: runs.into(), own }
    }

    /// How many members it has.
    pub fn size(&self) -> u32 {
        self.by_rank.last().map_or(0, |last| last.rank + last.len)
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<Rank> {
        self.rank_of(self.own.unpack())
    }

    /// The rank in `other` of the process that has `rank` here, if both have such a member.
    pub fn translate(&self, rank: Rank, other: &Self) -> Option<Rank> {
        other.rank_of(self.name_of(rank).ok()?)
    }

    /// The members with these ranks, in this order.
    ///
    /// # Errors
    ///
    /// [`Error::NoSuchRank`], and [`Error::InvalidArgument`] if a rank is given twice.
    pub fn include(&self, ranks: &[Rank]) -> Result<Self, Error> {
        let mut sorted = ranks.to_vec();
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::InvalidArgument(format!("rank {} is listed twice", pair[0])));
        }
        let members = ranks.iter().map(|&rank| self.name_of(rank).map(Name::pack));
        let parts = members.map(|member| member.map(|Sentinel(one)| one..one + 1));
        Ok(Self::new(self.own, parts.collect::<Result<Vec<_>, _>>()?))
    }

    /// The members without these ranks.
    ///
    /// # Errors
    ///
    /// As for [`include`](Self::include).
    pub fn exclude(&self, ranks: &[Rank]) -> Result<Self, Error> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// This group's members, and then those that only `other` has.
    pub fn union(&self, other: &Self) -> Self {
        let (_, only_theirs) = other.sift(self);
        Self::new(self.own, self.by_rank.iter().map(Run::sentinels).chain(only_theirs))
    }

    /// The members that `other` has too, in this group's order.
    pub fn intersection(&self, other: &Self) -> Self {
        Self::new(self.own, self.sift(other).0)
    }

    /// The members that `other` lacks, in this group's order.
    pub fn difference(&self, other: &Self) -> Self {
        Self::new(self.own, self.sift(other).1)
    }

    /// This group's members that are in `other`, and those that are not.
    fn sift(&self, other: &Self) -> (Vec<Range<u64>>, Vec<Range<u64>>) {
        let (mut inside, mut outside) = (Vec::new(), Vec::new());
        for Range { mut start, end } in self.by_rank.iter().map(Run::sentinels) {
            for theirs in other.runs_from(start).iter().take_while(|run| run.first < end) {
                let common = start.max(theirs.first)..end.min(theirs.sentinels().end);
                outside.push(start..common.start);
                start = common.end;
                inside.push(common);
            }
            outside.push(start..end);
        }
        (inside, outside)
    }

    /// The runs that hold `sentinel` or later ones, in order of name.
    fn runs_from(&self, sentinel: u64) -> &[Run] {
        &self.by_name[self.by_name.partition_point(|run| run.sentinels().end <= sentinel)..]
    }

    /// The name of the member with `rank`.
    #[doc(hidden)]
    #[inline]
    pub fn name_of(&self, rank: Rank) -> Result<Name, Error> {
        let run =
            self.by_rank.get(self.by_rank.partition_point(|run| run.rank + run.len <= rank.0));
        let run = run.ok_or_else(|| Error::NoSuchRank { rank, size: self.size() })?;
        Ok(Sentinel(run.first + u64::from(rank.0 - run.rank)).unpack())
    }

    /// The inverse of [`name_of`](Self::name_of).
    #[doc(hidden)]
    #[inline]
    pub fn rank_of(&self, name: Name) -> Option<Rank> {
        let Sentinel(sentinel) = name.pack();
        let run = self.runs_from(sentinel).first()?;
        Some(Rank(run.rank + sentinel.checked_sub(run.first)? as u32))
    }

    /// The members that are not of this process's job.
    #[doc(hidden)]
    pub fn of_other_jobs(&self) -> impl Iterator<Item = Name> {
        let Sentinel(first) = Name { job: Name::OWN_JOB + 1, rank: Rank(0) }.pack();
        let runs = self.runs_from(first).iter();
        runs.flat_map(Run::sentinels).map(|sentinel| Sentinel(sentinel).unpack())
    }

    /// The members, in order.
    #[doc(hidden)]
    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.by_rank.iter().flat_map(Run::sentinels).map(|sentinel| Sentinel(sentinel).unpack())
    }
}

/// Groups are equal if they have the same members in the same order.
impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.by_rank == other.by_rank
    }
}

impl Eq for Group {}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.by_rank.iter().map(|run| {
            let Name { job, rank: Rank(first) } = Sentinel(run.first).unpack();
            (job, first..=first + (run.len - 1))
        });
        f.write_str("Group")?;
        f.debug_map().entries(runs).finish()
    }
}
