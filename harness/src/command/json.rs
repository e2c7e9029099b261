//! `--json`: one object a line for each run.

use serde_json::{Value, json};

use crate::check::{Totals, Violation};
use crate::drive::Report;

/// `shrunk` is the smallest run that was found to fail in the same way.
pub(super) fn line(report: &Report, shrunk: Option<&Report>) -> String {
    let Report { plan, coverage, .. } = report;
    let Totals { sent, delivered, bytes, results, dropped, corrupted, disturbed } = report.totals;
    let mut object = json!({
        "verdict": report.verdict(),
        "violation": report.violation.as_ref().map(violation),
        "scenario": plan.scenario.name,
        "on": plan.on,
        "ranks": plan.ranks,
        "seed": plan.seed,
        "sent": sent,
        "delivered": delivered,
        "bytes": bytes,
        "results": results,
        "dropped": dropped,
        "corrupted": corrupted,
        "disturbed": disturbed,
        "seconds": report.elapsed.as_secs_f64(),
        "coverage": coverage,
        "replay": plan.command_line(),
    });
    if let Some(simulated) = report.simulated {
        object["steps"] = simulated.steps.into();
        // As a number, most readers of JSON would round it.
        object["trace_hash"] = format!("{:016x}", simulated.trace_hash).into();
    }
    if let Some(mourning) = report.mourning {
        object["death_noticed_seconds"] = mourning.as_secs_f64().into();
    }
    if let Some(Report { plan, violation: found, .. }) = shrunk {
        object["shrunk"] =
            json!({ "violation": found.as_ref().map(violation), "replay": plan.command_line() });
    }
    object.to_string()
}

fn violation(violation: &Violation) -> Value {
    let Violation { kind, text, rank, peer, message, .. } = violation;
    json!({ "kind": kind.name(), "text": text, "rank": rank, "peer": peer, "message": message })
}
