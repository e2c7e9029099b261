//! What was measured, round by round.

use std::collections::BTreeMap;

use shmlink_benches::Contestant;
use shmlink_harness::perf::{Sample, Test};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Measure {
    Latency,
    Touched,
    Bandwidth,
    P50,
    P99,
    P999,
}

impl Measure {
    /// What the figures of one batch are.
    pub(crate) fn of(test: Test) -> &'static [Self] {
        match test {
            Test::Lat => &[Self::Latency],
            Test::Touch => &[Self::Touched],
            Test::Bw => &[Self::Bandwidth],
            Test::Tail => &[Self::P50, Self::P99, Self::P999],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Case {
    pub(crate) measure: Measure,
    pub(crate) bytes: usize,
}

#[derive(Default)]
pub(crate) struct Figures(BTreeMap<(Case, Contestant), Vec<f64>>);

impl Figures {
    pub(crate) fn record(&mut self, case: Case, who: Contestant, figure: f64) {
        self.0.entry((case, who)).or_default().push(figure);
    }

    pub(crate) fn of(&self, case: Case, who: Contestant) -> Option<Sample> {
        Some(self.0.get(&(case, who))?.iter().copied().collect())
    }

    /// The ratio within each round, which the machine's moods affect least.
    pub(crate) fn ratio(&self, case: Case, who: Contestant, to: Contestant) -> Option<Sample> {
        let rounds = self.0.get(&(case, who))?.iter().zip(self.0.get(&(case, to))?);
        Some(rounds.map(|(who, to)| who / to).collect())
    }

    /// The peer against which shmlink does worst, and that ratio.
    pub(crate) fn against_best_peer(&self, case: Case) -> Option<(Contestant, Sample)> {
        let sign = if case.measure == Measure::Bandwidth { -1.0 } else { 1.0 };
        let ratio = |peer| Some((peer, self.ratio(case, Contestant::Shmlink, peer)?));
        let ratios = Contestant::PEERS.into_iter().filter_map(ratio);
        ratios.max_by(|(_, a), (_, b)| (sign * a.median()).total_cmp(&(sign * b.median())))
    }

    pub(crate) fn csv(&self) -> String {
        let lines = self.0.iter().flat_map(|((Case { measure, bytes }, who), figures)| {
            let line =
                move |(round, figure)| format!("{measure:?},{bytes},{who},{round},{figure:.1}\n");
            figures.iter().enumerate().map(line)
        });
        ["measure,bytes,contestant,round,value\n".to_owned()].into_iter().chain(lines).collect()
    }
}
