//! The numbers of message spaces: those that every endpoint has, and how one space gives rise to others.

use crate::engine::Space;
use crate::job::{Owner, Roster};

impl Space {
    pub(super) const SELF: u32 = 1;
    /// Where two jobs that have no space in common agree on one.
    pub(crate) const INTRODUCTIONS: u32 = 3;
    /// A number that is given out stands for so many spaces, which lie `LANE_STRIDE` apart.
    pub(super) const LANES: u32 = 5;
    /// Each space has two contexts, and the last context is that of replies.
    pub(super) const LANE_STRIDE: u32 = u32::MAX / 2 / Self::LANES;
    pub(super) const LAST_NUMBER: u32 = Self::LANE_STRIDE - 1;

    /// A space that has the same number at every member.
    pub(crate) fn new(owner: Owner, number: u32, roster: Roster) -> Self {
        Self { owner, number, offsets: None, roster }
    }

    /// Another space of the same endpoint, which has `number` here and `numbers` at its members.
    pub(super) fn derive(
        &self,
        number: u32,
        roster: Roster,
        numbers: impl IntoIterator<Item = u32>,
    ) -> Self {
        let offsets = Vec::from_iter(numbers.into_iter().map(|its| its.wrapping_sub(number)));
        let offsets = offsets.iter().any(|&offset| offset != 0).then(|| offsets.into());
        Self { offsets, ..Self::new(self.owner, number, roster) }
    }

    /// The same members in another of the spaces that this one's numbers stand for.
    pub(super) fn lane(&self, lane: u32) -> Self {
        let number = self.number % Self::LANE_STRIDE + lane % Self::LANES * Self::LANE_STRIDE;
        Self { offsets: self.offsets.clone(), ..Self::new(self.owner, number, self.roster.clone()) }
    }
}
