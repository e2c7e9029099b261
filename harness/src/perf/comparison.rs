//! Whether one build is faster than another.

use std::fmt;

use rand::{Rng, RngExt};

use super::sample::Sample;

const ROUNDS: usize = 31;
/// The chance that any interval of one command misses its true ratio.
const RISK: f64 = 0.05;
/// Two builds that are closer than this are called equal, however sure the difference is.
const LEAST_DIFFERENCE: f64 = 0.01;

/// This build's figure over the other's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Comparison {
    median: f64,
    interval: (f64, f64),
    is_more_faster: bool,
}

impl Comparison {
    /// One of the `cases` that a command compares. `measure` gives a figure of build 0, which is
    /// this one, or of build 1.
    ///
    /// A coin decides who goes first in each round. Equal builds then win equally often whatever
    /// rhythm the machine's noise has, which is all that the sign test assumes.
    pub(super) fn make<E>(
        cases: usize,
        is_more_faster: bool,
        coin: &mut impl Rng,
        mut measure: impl FnMut(usize) -> Result<f64, E>,
    ) -> Result<Self, E> {
        let round = |_| {
            let (first, mut figures) = (coin.random_range(0..2), [0.0; 2]);
            for build in [first, 1 - first] {
                figures[build] = measure(build)?;
            }
            Ok(figures[0] / figures[1])
        };
        let ratios = (0..ROUNDS).map(round).collect::<Result<Sample, E>>()?;
        let interval = ratios.interval(RISK / cases as f64);
        Ok(Self { median: ratios.median(), interval, is_more_faster })
    }

    /// `None` if no difference can be told.
    fn is_faster(self) -> Option<bool> {
        let (low, high) = self.interval;
        let is_clear = low > 1.0 + LEAST_DIFFERENCE || high < 1.0 - LEAST_DIFFERENCE;
        is_clear.then_some((self.median > 1.0) == self.is_more_faster)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, interval: (low, high), .. } = self;
        let verdict = match self.is_faster() {
            None => "no difference can be told",
            Some(true) => "this build is faster",
            Some(false) => "this build is slower",
        };
        write!(f, "{median:.3} x the other (95%: {low:.3} to {high:.3}),{verdict}")
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    const CASES: usize = 6;
    const COMMANDS: usize = 2000;

    /// How many commands give `verdict` for some case, if this build's latency is `ratio` times the
    /// other's, and the machine stretches its `n`th measurement by `rhythm(n)` and by up to 20%.
    fn count(verdict: impl Fn(bool) -> bool, ratio: f64, rhythm: fn(u32) -> f64) -> usize {
        let [mut coin, mut noise] = [1, 2].map(ChaCha8Rng::seed_from_u64);
        let mut case = |_| {
            let mut n = 0;
            let measure = |build: usize| {
                n += 1;
                Ok::<_, ()>([ratio, 1.0][build] * rhythm(n) * noise.random_range(1.0..1.2))
            };
            Comparison::make(CASES, false, &mut coin, measure).unwrap().is_faster()
        };
        (0..COMMANDS).filter(|_| (0..CASES).filter_map(&mut case).any(&verdict)).count()
    }

    #[test]
    fn at_most_one_command_in_twenty_tells_a_build_from_its_copy() {
        // The last would always hit the same build, if the two took turns to go first.
        let rhythms: [fn(u32) -> f64; 3] =
            [|_| 1.0, |n| 1.0 + f64::from(n % 2), |n| if n % 4 < 2 { 2.0 } else { 1.0 }];
        for rhythm in rhythms {
            let wrong = count(|_| true, 1.0, rhythm);
            assert!(wrong <= COMMANDS / 20, "{wrong} of {COMMANDS}");
        }
    }

    #[test]
    fn a_real_difference_is_told() {
        assert_eq!(count(|is_faster| !is_faster, 1.15, |_| 1.0), COMMANDS);
        assert_eq!(count(|is_faster| is_faster, 0.85, |_| 1.0), COMMANDS);
    }
}
