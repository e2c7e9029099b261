//! The comparisons in which each turn is a whole job: of collective calls, and of MPI's messages.

use std::collections::BTreeMap;

use shmlink::config::show_bytes;
use shmlink_benches::Contestant::{self, *};
use shmlink_benches::{collectives, messages};
use shmlink_harness::perf::{Failure, Sample};

use crate::report::spread;

const PART_SIZES: [usize; 4] = [8, 4 << 10, 64 << 10, 8 << 20];
const MESSAGE_SIZES: [usize; 4] = [8, 4 << 10, 64 << 10, 4 << 20];

/// One of ours against the other MPIs.
struct Race<'a> {
    ours: Contestant,
    rounds: u32,
    without: &'a [Contestant],
    /// Those whose job has failed, and why.
    missing: BTreeMap<Contestant, Failure>,
}

/// The figures of one call at one size.
struct Cell {
    nanos: Sample,
    /// Our time over the best other's, within each round.
    ratio: Option<Sample>,
}

impl Race<'_> {
    /// The contestants take turns, a job each, which gives a time for each case.
    fn run(
        &mut self,
        name: &str,
        time: impl Fn(Contestant) -> Result<Vec<f64>, Failure>,
    ) -> Result<Vec<Cell>, Failure> {
        let mut others = vec![OpenMpiSm, OpenMpiUcx, MpichConda, MpichDebian];
        others.retain(|who| !self.without.contains(who));
        let (mut ours, mut theirs) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for round in 1..=self.rounds {
            eprintln!("{name}, round {round} of {}", self.rounds);
            ours.push(time(self.ours).map_err(|why| format!("{}: {why}", self.ours))?);
            others.retain(|who| !self.missing.contains_key(who));
            for &who in &others {
                match time(who) {
                    Ok(nanos) => theirs.entry(who).or_default().push(nanos),
                    Err(why) => _ = self.missing.insert(who, why),
                }
            }
        }
        theirs.retain(|who, _| !self.missing.contains_key(who));
        let cell = |case: usize| {
            let nanos = || ours.iter().map(|round| round[case]);
            let ratios = theirs.values().map(|rounds| -> Sample {
                nanos().zip(rounds).map(|(ours, theirs)| ours / theirs[case]).collect()
            });
            let ratio = ratios.max_by(|a, b| a.median().total_cmp(&b.median()));
            Cell { nanos: nanos().collect(), ratio }
        };
        Ok((0..ours[0].len()).map(cell).collect())
    }

    fn table(&self, title: &str, sizes: [usize; 4], rows: &str) -> String {
        let head = sizes.map(|bytes| show_bytes(bytes as u64)).join(" | ");
        let notes = self.missing.iter().map(|(who, why)| format!("\nMissing: {who}: {why}.\n"));
        format!(
            "\n| {title}: µs, and **÷ the best MPI** | {head} |\n|---|--:|--:|--:|--:|\n{rows}{}",
            String::from_iter(notes)
        )
    }
}

fn row(name: &str, cells: &[Cell]) -> String {
    let column = |at| match cells.get(at) {
        Some(Cell { nanos, ratio }) => {
            let ratio = ratio.as_ref().map(|ratio| format!(", **{}**", spread(ratio, 2)));
            format!(" {:.2}{} |", nanos.median() / 1e3, ratio.unwrap_or_default())
        }
        None => " |".to_owned(),
    };
    format!("| {name} |{}\n", String::from_iter((0..4).map(column)))
}

pub(crate) fn collectives(
    calls: &[(&str, char)],
    ranks: u32,
    rounds: u32,
    without: &[Contestant],
) -> Result<String, Failure> {
    let sizes = |call| if call == 'b' { &PART_SIZES[..1] } else { &PART_SIZES[..] };
    let cases_of = |&(_, call)| sizes(call).iter().map(move |&bytes| (call, bytes));
    let cases = Vec::from_iter(calls.iter().flat_map(cases_of));
    let mut race = Race { ours: Shmlink, rounds, without, missing: BTreeMap::new() };
    let name = format!("collective calls on {ranks} ranks");
    let mut cells = race.run(&name, |who| collectives::time(who, ranks, &cases))?;
    let rows = calls
        .iter()
        .map(|&(name, call)| row(name, &Vec::from_iter(cells.drain(..sizes(call).len()))));
    Ok(race.table(&format!("{ranks} ranks"), PART_SIZES, &String::from_iter(rows)))
}

/// Each pattern has its own rounds, so that the times of a ratio are taken close together.
pub(crate) fn messages(rounds: u32, without: &[Contestant]) -> Result<String, Failure> {
    let mut race = Race { ours: ShmlinkMpi, rounds, without, missing: BTreeMap::new() };
    let (mut rows, mut ratios) = (String::new(), Vec::new());
    for (name, pattern) in messages::PATTERNS {
        let cells = race.run(name, |who| messages::time(who, pattern, &MESSAGE_SIZES))?;
        rows += &row(name, &cells);
        ratios.extend(cells.iter().filter_map(|cell| Some(cell.ratio.as_ref()?.median())));
    }
    let mut text = race.table("one step", MESSAGE_SIZES, &rows);
    if let Some(worst) = ratios.iter().copied().max_by(f64::total_cmp) {
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        text +=
            &format!("\nThe ratios' geometric mean is {mean:.2}, and the worst is {worst:.2}.\n");
    }
    Ok(text)
}
