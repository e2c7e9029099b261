//! The members of a call across machines, in aligned *blocks* of 2^*k* ranks that share a machine.
//!
//! A pass over the members climbs a binomial tree to the first rank of each block, its *leader*, goes
//! over a [`Seating`] of the leaders, and comes down the trees again. So only leaders use the network.
//! A block is a subtree of the binary tree over all ranks, so a reduction keeps its bracketing.

use std::ops::Range;

use super::seating::Seating;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Blocks {
    /// All the members.
    pub(super) all: Seating,
    /// *k*. With 0, each rank is a leader.
    pub(super) shift: u32,
}

/// An edge of a block's tree, as one end sees it.
pub(super) struct Branch {
    pub(super) partner: u32,
    pub(super) is_to_parent: bool,
    /// The child, and all below it.
    pub(super) ranks: Range<u32>,
}

impl Blocks {
    /// The edges to this rank's children, the nearest first, and then to its parent.
    #[inline]
    pub(super) fn branches(self) -> impl DoubleEndedIterator<Item = Branch> {
        let Seating { rank, size, .. } = self.all;
        (0..self.shift.min(rank.trailing_zeros() + 1)).filter_map(move |level| {
            let (bit, child) = (1 << level, rank | 1 << level);
            let ranks = child..size.min(child + bit);
            (child < size).then_some(Branch {
                partner: rank ^ bit,
                is_to_parent: child == rank,
                ranks,
            })
        })
    }

    /// The seating in which each block is one rank, if this rank leads its own.
    #[inline]
    pub(super) fn leaders(self) -> Option<Seating> {
        let Seating { rank, size, .. } = self.all;
        let seating = || Seating::new(rank >> self.shift, size.div_ceil(1 << self.shift));
        (rank.trailing_zeros() >= self.shift).then(seating)
    }

    /// Those with whom this rank shakes hands.
    pub(super) fn neighbours(self) -> impl Iterator<Item = u32> {
        let seated = |seating: Seating| {
            seating.all_rounds().map(|round| round.partner).chain(seating.mate())
        };
        let leaders =
            self.leaders().into_iter().flat_map(seated).map(move |block| block << self.shift);
        self.branches().map(|branch| branch.partner).chain(leaders)
    }
}
