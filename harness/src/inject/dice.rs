//! Which fault each frame meets.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use shmlink::Rank;

use super::{Fault, Faults};
use crate::seeded::{self, Purpose};

const MAX_DELAY_MICROS: u32 = 2000;

/// The fate of each frame that one rank sends, in order.
pub(super) struct Dice {
    faults: Faults,
    rank: Rank,
    rng: ChaCha8Rng,
    countdown: i64,
    frame: u64,
}

impl Dice {
    pub(super) fn new(faults: Faults, rank: Rank, seed: u64) -> Self {
        let rng = seeded::rng(seed, Purpose::Faults(rank));
        let mut dice = Self { faults, rank, rng, countdown: 0, frame: 0 };
        // The floor does not apply to the first countdown.
        if dice.faults.floor <= dice.faults.ceiling && dice.faults.ceiling > 0 {
            dice.countdown = dice.below_ceiling().into();
        }
        dice
    }

    /// The fate of the next frame.
    pub(super) fn roll(&mut self) -> Option<Fault> {
        let listed = self.faults.listed.get(&(self.rank, self.frame)).copied();
        let is_over = self.faults.until.is_some_and(|until| self.frame >= until);
        self.frame += 1;
        let drawn = if is_over { None } else { self.count_down().or_else(|| self.by_chance()) };
        listed.or(drawn).filter(|_| self.faults.gate.is_none_or(|gate| gate()))
    }

    fn below_ceiling(&mut self) -> u32 {
        self.rng.random_range(0..self.faults.ceiling)
    }

    fn count_down(&mut self) -> Option<Fault> {
        if self.faults.ceiling == 0 {
            return None;
        }
        let is_due = self.countdown <= 0;
        if is_due {
            self.countdown = self.below_ceiling().max(self.faults.floor).into();
            if self.countdown % 2 == 1 {
                return Some(Fault::Drop);
            }
        }
        self.countdown -= 1;
        is_due.then(|| Fault::Flip(self.rng.random()))
    }

    /// One draw decides, so each kind has its stated probability while they sum to 1 or less.
    fn by_chance(&mut self) -> Option<Fault> {
        let mut draw: f64 = self.rng.random();
        let mut hits = |probability: f64| {
            draw -= probability.max(0.0);
            draw < 0.0
        };
        let Faults { drop, flip, duplicate, delay, reorder, .. } = self.faults;
        Some(if hits(drop) {
            Fault::Drop
        } else if hits(flip) {
            Fault::Flip(self.rng.random())
        } else if hits(duplicate) {
            Fault::Duplicate
        } else if hits(delay) {
            Fault::Delay(self.rng.random_range(1..=MAX_DELAY_MICROS))
        } else if hits(reorder) {
            Fault::Reorder
        } else {
            return None;
        })
    }
}
