//! The figures as Markdown tables.

use shmlink::config::show_bytes;
use shmlink_benches::Contestant::{self, *};
use shmlink_harness::perf::Sample;

use crate::figures::{Case, Figures, Measure};

pub(crate) fn markdown(name: &str, figures: &Figures, sizes: &[usize]) -> String {
    let by_size = |measure| {
        let column = |&bytes: &usize| (show_bytes(bytes as u64), Case { measure, bytes });
        sizes.iter().map(column).collect::<Vec<_>>()
    };
    let (fewest, most) = figures.heats();
    let tails = [("p50", Measure::P50), ("p99", Measure::P99), ("p99.9", Measure::P999)];
    let tails = tails.map(|(name, measure)| (name.to_owned(), Case { measure, bytes: 8 }));
    [
        format!("\n### With {name}\n\nMedians of {fewest} to {most} rounds, ± half the range of their middle half.\n"),
        table(figures, "latency one way, ns", &by_size(Measure::Latency)),
        table(figures, "bandwidth, MB/s", &by_size(Measure::Bandwidth)),
        table(figures, "latency with every byte written and read, ns", &by_size(Measure::Touched)),
        table(figures, "both send and then receive, ns", &by_size(Measure::Exchange)),
        table(figures, "single round trips of 8 B, ns", &tails),
        situations(figures, sizes),
        batches(figures).unwrap_or_default(),
    ]
    .concat()
}

fn table(figures: &Figures, title: &str, columns: &[(String, Case)]) -> String {
    let row = |name: &str, cell: &dyn Fn(Case) -> Option<String>| {
        let cells: Option<Vec<_>> = columns.iter().map(|&(_, case)| cell(case)).collect();
        cells.map(|cells| format!("| {name} | {} |\n", cells.join(" | ")))
    };
    let contestants = [Shmlink].into_iter().chain(Contestant::PEERS);
    let rows: String = contestants
        .filter_map(|who| row(&who.to_string(), &|case| Some(spread(&figures.of(case, who)?, 0))))
        .chain(row("**shmlink ÷ best peer**", &|case| {
            Some(format!("**{}**", spread(&figures.against_best_peer(case)?.1, 2)))
        }))
        .chain(row("**`sendrecv` ÷ best peer**", &|case| {
            let best =
                figures.against_best_peer(case).filter(|_| case.measure == Measure::Exchange);
            Some(format!("**{}**", spread(&figures.ratio(case, Combined, best?.0)?, 2)))
        }))
        .collect();
    if rows.is_empty() {
        return rows;
    }
    let names: Vec<_> = columns.iter().map(|(name, _)| name.as_str()).collect();
    format!("\n| {title} | {} |\n|---|{}\n{rows}", names.join(" | "), "--:|".repeat(names.len()))
}

/// shmlink against the floor, and against itself.
fn situations(figures: &Figures, sizes: &[usize]) -> String {
    let at_8_bytes = [
        (Shmlink, Floor),
        (AnySource, Shmlink),
        (IdlePeers, AnySource),
        (BehindMany, BehindFew),
        (BehindManyReceives, BehindFewReceives),
        (Messages, Shmlink),
        (Handler, Shmlink),
        (ThirdRank, Shmlink),
        (Requests, Shmlink),
        (Shared, Shmlink),
        (SharedBesideIdle, Shared),
        (Async, Shmlink),
        (AsyncBesideIdle, Async),
        (Reliable, Shmlink),
        (Put, Floor),
    ];
    let loans = sizes.iter().map(|&bytes| (Loans, Floor, bytes));
    let row = |(who, to, bytes): (Contestant, Contestant, usize)| {
        let (case, size) = (Case { measure: Measure::Latency, bytes }, show_bytes(bytes as u64));
        let [ours, base] = [who, to].map(|who| figures.of(case, who).map(|ns| spread(&ns, 0)));
        let ratio = spread(&figures.ratio(case, who, to)?, 2);
        Some(format!("| {who} at {size} | {} | {to} | {} | **{ratio}** |\n", ours?, base?))
    };
    let pairs = at_8_bytes
        .into_iter()
        .map(|(who, to)| (who, to, 8))
        .chain([(Shared, Shmlink, 64 << 10), (Async, Shmlink, 64 << 10)])
        .chain(loans);
    let rows: String = pairs.filter_map(row).collect();
    let head = "\n| latency of | ns | against | ns | ratio |\n|---|--:|---|--:|--:|\n";
    if rows.is_empty() { rows } else { head.to_owned() + &rows }
}

fn batches(figures: &Figures) -> Option<String> {
    let case = Case { measure: Measure::Bandwidth, bytes: 8 };
    let ratio = figures.ratio(case, Combined, figures.against_best_peer(case)?.0)?;
    let rate = spread(&figures.of(case, Combined)?, 0);
    Some(format!(
        "\nBatches of 8 B: {rate} MB/s, **{}** times the best peer's.\n",
        spread(&ratio, 2)
    ))
}

pub(crate) fn spread(sample: &Sample, decimals: usize) -> String {
    let (median, (low, high)) = (sample.median(), sample.quartiles());
    format!("{median:.decimals$} ±{:.0}%", (high - low) / 2.0 / median * 100.0)
}
