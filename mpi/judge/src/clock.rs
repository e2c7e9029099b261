//! Vector clocks, which say what the standard guarantees to have happened before what.

use crate::finding::Rank;

/// One moment of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

    pub(crate) fn includes(&self, other: &Self) -> bool {
        (0..)
            .map(Rank)
            .zip(&other.0)
            .all(|(rank, &tick)| tick == 0 || self.knows(Stamp { rank, tick }))
    }

    fn cover(&mut self, ranks: usize) {
        self.0.resize(self.0.len().max(ranks), 0);
    }
}
