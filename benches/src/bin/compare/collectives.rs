//! The comparison of collective calls.

use shmlink::config::show_bytes;
use shmlink_benches::Contestant::{self, *};
use shmlink_benches::collectives::{CALLS, time};
use shmlink_harness::perf::{Failure, Sample};

use crate::report::spread;

const SIZES: [usize; 4] = [8, 4 << 10, 64 << 10, 8 << 20];

/// The contestants take turns, a job each. Gives a table.
pub(crate) fn compare(ranks: u32, rounds: u32, without: &[Contestant]) -> Result<String, Failure> {
    let sizes = |call| if call == 'b' { &SIZES[..1] } else { &SIZES[..] };
    let cases =
        CALLS.iter().flat_map(|&(_, call)| sizes(call).iter().map(move |&bytes| (call, bytes)));
    let (cases, mut notes) = (Vec::from_iter(cases), String::new());
    let all = [Shmlink, OpenMpiSm, OpenMpiUcx, MpichConda, MpichDebian].into_iter();
    let mut runs = Vec::from_iter(
        all.filter(|who| *who == Shmlink || !without.contains(who)).map(|who| (who, Vec::new())),
    );
    for round in 0..rounds {
        eprintln!("collective calls on {ranks} ranks, round {} of {rounds}", round + 1);
        for (who, times) in runs.iter_mut().filter(|(_, times)| times.len() == round as usize) {
            match time(*who, ranks, &cases) {
                Ok(nanos) => times.push(nanos),
                Err(why) if *who != Shmlink => notes += &format!("\nMissing: {who}: {why}.\n"),
                Err(why) => return Err(why),
            }
        }
    }
    runs.retain(|(_, times)| times.len() == rounds as usize);
    let cell = |case: usize| {
        let ours = || runs[0].1.iter().map(|round| round[case]);
        let ratio = |theirs: &[Vec<f64>]| {
            ours().zip(theirs).map(|(ours, theirs)| ours / theirs[case]).collect()
        };
        let ratios = runs[1..].iter().map(|(_, theirs)| -> Sample { ratio(theirs) });
        let worst = ratios.max_by(|a, b| a.median().total_cmp(&b.median()));
        let ratio = worst.map_or(String::new(), |ratio| format!(", **{}**", spread(&ratio, 2)));
        format!(" {:.2}{ratio} |", ours().collect::<Sample>().median() / 1e3)
    };
    let row = |&(name, call): &(&str, char)| {
        let cells = (0..cases.len()).filter(|&case| cases[case].0 == call).map(cell);
        format!(
            "| {name} |{}{}\n",
            String::from_iter(cells),
            " |".repeat(SIZES.len() - sizes(call).len())
        )
    };
    let head = SIZES.map(|bytes| show_bytes(bytes as u64)).join(" | ");
    let rows = String::from_iter(CALLS.iter().map(row));
    Ok(format!(
        "\n| {ranks} ranks: µs, and **÷ the best MPI** | {head} |\n|---|--:|--:|--:|--:|\n{rows}{notes}"
    ))
}
