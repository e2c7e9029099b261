//! What noisy figures say, with no assumption about their distribution.

/// At least one figure, in order.
#[derive(Clone, Debug)]
pub struct Sample(Vec<f64>);

impl FromIterator<f64> for Sample {
    fn from_iter<I: IntoIterator<Item = f64>>(figures: I) -> Self {
        let mut figures = Vec::from_iter(figures);
        figures.sort_by(f64::total_cmp);
        Self(figures)
    }
}

impl Sample {
    /// The middle figure.
    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    /// The ends of the middle half.
    pub fn quartiles(&self) -> (f64, f64) {
        self.trimmed(self.0.len() / 4)
    }

    /// The ends of the middle four fifths.
    pub fn deciles(&self) -> (f64, f64) {
        self.trimmed(self.0.len() / 10)
    }

    /// Misses the true median with a probability of at most `risk`, by the sign test, unless there
    /// are too few figures for even their whole range to be that sure.
    pub fn interval(&self, risk: f64) -> (f64, f64) {
        let count = self.0.len();
        // The chances that exactly, and that at most, `trim` figures lie below the median.
        let (mut trim, mut exactly) = (0, 0.5f64.powi(count as i32));
        let mut at_most = exactly;
        loop {
            exactly *= (count - trim) as f64 / (trim + 1) as f64;
            at_most += exactly;
            if 2.0 * at_most > risk {
                return self.trimmed(trim);
            }
            trim += 1;
        }
    }

    fn trimmed(&self, by: usize) -> (f64, f64) {
        (self.0[by], self.0[self.0.len() - 1 - by])
    }
}

#[test]
fn the_interval_has_the_ranks_of_the_binomial_tables() {
    for (count, ranks) in [(6, (1, 6)), (15, (4, 12)), (31, (10, 22)), (100, (40, 61))] {
        let sample: Sample = (1..=count).rev().map(f64::from).collect();
        assert_eq!(sample.interval(0.05), (ranks.0.into(), ranks.1.into()));
    }
}
