//! The graph of a long reduction: a hypercube, whose corners are *seats*.
//!
//! If the number of members is no power of two, two neighbouring ranks, which are *mates*, share a seat.
//! The even one takes it, and odd ones stand in at the seats that are left over, which have no values of
//! their own.
//!
//! The rounds join seats 1, 2, 4, … apart, and a seat's ranks are consecutive. So a reduction is
//! bracketed as a binary tree over the ranks, `((0 1) (2 3)) ((4 5) 6)`, whatever the algorithm.

#[derive(Clone, Copy, Debug)]
pub(super) struct Seating {
    pub(super) rank: u32,
    pub(super) size: u32,
    /// There are 2 to the power of this many seats.
    pub(super) rounds: u32,
    /// 1 if ranks share seats, and otherwise 0.
    fold: u32,
}

/// One seat's view of a round, in which two groups of seats become one.
#[derive(Clone, Copy)]
pub(super) struct Round {
    /// The rank that takes the opposite seat.
    pub(super) partner: u32,
    pub(super) seat: u32,
    /// What that seat's number differs by.
    pub(super) bit: u32,
    /// Whether each group has the values of any rank.
    pub(super) has_ours: bool,
    pub(super) has_theirs: bool,
}

impl Round {
    #[inline]
    pub(super) fn is_upper(&self) -> bool {
        self.seat & self.bit != 0
    }
}

impl Seating {
    #[inline]
    pub(super) fn new(rank: u32, size: u32) -> Self {
        Self { rank, size, rounds: size.ilog2(), fold: (!size.is_power_of_two()).into() }
    }

    /// How many seats have values.
    #[inline]
    fn filled(self) -> u32 {
        (self.size + self.fold) >> self.fold
    }

    #[inline]
    pub(super) fn seat_of(self, rank: u32) -> Option<u32> {
        match rank & self.fold {
            0 => Some(rank >> self.fold),
            _ => Some(self.filled() + rank / 2).filter(|seat| seat >> self.rounds == 0),
        }
    }

    /// The seat through which the data of `rank` comes and goes fastest.
    #[inline]
    pub(super) fn nearest_seat(self, rank: u32) -> u32 {
        self.seat_of(rank).unwrap_or(rank / 2)
    }

    #[inline]
    pub(super) fn mate(self) -> Option<u32> {
        Some(self.rank ^ 1).filter(|&mate| self.fold == 1 && mate < self.size)
    }

    /// Whether this rank's values go to its mate's seat.
    #[inline]
    pub(super) fn is_odd(self) -> bool {
        self.rank & self.fold != 0
    }

    /// `None` after the last, and for a rank that has no seat.
    #[inline]
    pub(super) fn round(self, number: u32) -> Option<Round> {
        let seat = self.seat_of(self.rank).filter(|_| number < self.rounds)?;
        let (bit, filled) = (1 << number, self.filled());
        let has_values = |seat: u32| seat & !(bit - 1) < filled;
        let opposite = seat ^ bit;
        let partner = opposite.checked_sub(filled).map_or(opposite << self.fold, |k| 2 * k + 1);
        Some(Round {
            partner,
            seat,
            bit,
            has_ours: has_values(seat),
            has_theirs: has_values(opposite),
        })
    }
}
