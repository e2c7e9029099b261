//! Vector clocks, which say what the standard guarantees to have happened before what.

use crate::finding::Rank;

/// One moment of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    rank: Rank,
    tick: u64,
}

/// The latest moment of each rank that is known. Ranks beyond its end are unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Clock(Vec<u64>);

impl Clock {
    /// Starts a new moment of `rank`, whose clock this is.
    pub(crate) fn tick(&mut self, rank: Rank) -> Stamp {
        self.cover(rank.index() + 1);
        self.0[rank.index()] += 1;
        Stamp { rank, tick: self.0[rank.index()] }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        self.cover(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(own, its)| *own = (*own).max(*its));
    }

    pub(crate) fn knows(&self, stamp: Stamp) -> bool {
        self.0.get(stamp.rank.index()).is_some_and(|&tick| tick >= stamp.tick)
    }

    /// The first moment of `rank` that is not known.
    pub(crate) fn next(&self, rank: Rank) -> Stamp {
        Stamp { rank, tick: self.0.get(rank.index()).map_or(1, |tick| tick + 1) }
    }

    fn cover(&mut self, ranks: usize) {
        self.0.resize(self.0.len().max(ranks), 0);
    }
}
