//! What was measured, round by round.

use std::collections::BTreeMap;

use shmlink_benches::Contestant;
use shmlink_harness::perf::{Sample, Test};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Measure {
    Latency,
    Touched,
    Bandwidth,
    Exchange,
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
            Test::Exchange => &[Self::Exchange],
            Test::Tail => &[Self::P50, Self::P99, Self::P999],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Case {
    pub(crate) measure: Measure,
    pub(crate) bytes: usize,
}

/// One batch of each contestant, one after the other.
#[derive(Clone)]
pub(crate) struct Heat {
    /// The floor just before and just after.
    pub(crate) floors: [f64; 2],
    pub(crate) figures: BTreeMap<Contestant, f64>,
}

#[derive(Clone, Default)]
pub(crate) struct Figures(BTreeMap<Case, Vec<Heat>>);

impl Figures {
    pub(crate) fn record(&mut self, case: Case, heat: Heat) {
        self.0.entry(case).or_default().push(heat);
    }

    fn sample(&self, case: Case, figure: impl Fn(&Heat) -> Option<f64>) -> Option<Sample> {
        self.0.get(&case).filter(|heats| !heats.is_empty())?.iter().map(figure).collect()
    }

    pub(crate) fn of(&self, case: Case, who: Contestant) -> Option<Sample> {
        self.sample(case, |heat| heat.figures.get(&who).copied())
    }

    /// The ratio within each heat, which the machine's moods affect least.
    pub(crate) fn ratio(&self, case: Case, who: Contestant, to: Contestant) -> Option<Sample> {
        self.sample(case, |heat| Some(heat.figures.get(&who)? / heat.figures.get(&to)?))
    }

    /// A hypervisor moves virtual cores nearer and further apart, and a median across that says
    /// little. So if the floor has varied twofold, this gives the heats below and above its middle,
    /// without those during which it crossed. Each part has a name, with its floor.
    pub(crate) fn by_distance(&self) -> Vec<(String, Self)> {
        let named = |name: &str, part: Self| {
            let floors: Sample = part.0.values().flatten().flat_map(|heat| heat.floors).collect();
            (format!("{name}a floor of {:.0} ns", floors.median()), part)
        };
        let floors: Sample = self.0.values().flatten().flat_map(|heat| heat.floors).collect();
        let (low, high) = floors.deciles();
        let part = |is_near: bool| {
            let mut part = self.clone();
            let belongs = |floor: &f64| (floor * floor < low * high) == is_near;
            part.0
                .values_mut()
                .for_each(|heats| heats.retain(|heat| heat.floors.iter().all(belongs)));
            Some(part).filter(|part| part.0.values().all(|heats| !heats.is_empty()))
        };
        match (part(false), part(true)) {
            (Some(far), Some(near)) if high > 2.0 * low => {
                vec![named("cores far apart, ", far), named("cores near, ", near)]
            }
            _ => vec![named("", self.clone())],
        }
    }

    /// The fewest and the most heats behind a figure.
    pub(crate) fn heats(&self) -> (usize, usize) {
        let counts = self.0.values().map(Vec::len);
        (counts.clone().min().unwrap_or(0), counts.max().unwrap_or(0))
    }

    /// The peer against which shmlink does worst, and that ratio.
    pub(crate) fn against_best_peer(&self, case: Case) -> Option<(Contestant, Sample)> {
        let sign = if case.measure == Measure::Bandwidth { -1.0 } else { 1.0 };
        let ratio = |peer| Some((peer, self.ratio(case, Contestant::Shmlink, peer)?));
        let ratios = Contestant::PEERS.into_iter().filter_map(ratio);
        ratios.max_by(|(_, a), (_, b)| (sign * a.median()).total_cmp(&(sign * b.median())))
    }

    pub(crate) fn csv(&self) -> String {
        let mut csv = "measure,bytes,round,floor_before,floor_after,contestant,value\n".to_owned();
        for (Case { measure, bytes }, heats) in &self.0 {
            for (round, Heat { floors: [before, after], figures }) in heats.iter().enumerate() {
                csv.extend(figures.iter().map(|(who, figure)| {
                    format!(
                        "{measure:?},{bytes},{round},{before:.1},{after:.1},{who},{figure:.1}\n"
                    )
                }));
            }
        }
        csv
    }
}
