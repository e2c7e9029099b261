//! The Chrome trace format. Each rank is a thread of one process.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Event, Trace, What};

/// A flow must start and end in a slice, so a send or a receive lasts until the rank's next event,
/// and at most this long.
const MAX_SLICE_NANOS: u64 = 1000;
/// A flow is bound to a slice by its time alone, so no two events share one, and no slices touch.
const GAP_NANOS: u64 = 2;

pub(super) fn render(trace: &Trace) -> String {
    let (mut trace, mut earliest) = (trace.clone(), 0);
    for event in &mut trace.events {
        event.at = event.at.max(earliest);
        earliest = event.at.saturating_add(2 * GAP_NANOS);
    }
    let last = trace.events.last().map_or(0, |event| event.at);
    let mut next_at = BTreeMap::new();
    let ends = trace.events.iter().rev().map(|event| next_at.insert(event.rank, event.at));
    let ends: Vec<_> =
        ends.map(|next| next.unwrap_or(last + MAX_SLICE_NANOS) - GAP_NANOS).collect();

    let mut records =
        vec![json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": trace.title}})];
    for rank in trace.events.iter().map(|event| event.rank).collect::<BTreeSet<_>>() {
        let name =
            json!({"ph": "M", "name": "thread_name", "args": {"name": format!("rank {rank}")}});
        records.push(placed(name, rank, 0.0));
    }
    let mut flows = BTreeMap::new();
    for (event, &end) in trace.events.iter().zip(ends.iter().rev()) {
        let mut add = |record| records.push(placed(record, event.rank, trace.micros(event.at)));
        add(record_of(event, end));
        let next_flow = flows.len();
        match event.what {
            What::Send { id, .. } => add(flow("s", *flows.entry(id).or_insert(next_flow))),
            What::Receive { id, .. } => {
                flows.get(&id).into_iter().for_each(|&id| add(flow("f", id)))
            }
            _ => {}
        }
    }
    if let Some(violation) = &trace.violation {
        let mark = json!({"ph": "i", "s": "g", "cat": "violation", "name": violation.to_string()});
        let at = if violation.at == u64::MAX { last } else { violation.at };
        records.push(placed(mark, violation.rank, trace.micros(at)));
    }
    let lines: Vec<_> = records.iter().map(Value::to_string).collect();
    format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", lines.join(",\n"))
}

/// `end` is just before the rank's next event.
fn record_of(Event { at, what, .. }: &Event, end: u64) -> Value {
    let name = what.to_string();
    let slice = |category, nanos: u64| json!({"ph": "X", "cat": category, "name": name, "dur": nanos as f64 / 1e3});
    let mark = |category| json!({"ph": "i", "s": "t", "cat": category, "name": name});
    match what {
        What::Send { .. } | What::Receive { .. } => slice("message", MAX_SLICE_NANOS.min(end - at)),
        What::Sleep(_) => slice("sleep", end - at),
        What::Fault { .. } | What::Killed | What::Stalled | What::Resumed => mark("fault"),
        _ => mark("note"),
    }
}

fn flow(phase: &str, id: usize) -> Value {
    json!({"ph": phase, "bp": "e", "cat": "message", "name": "message", "id": id})
}

fn placed(mut record: Value, rank: u32, micros: f64) -> Value {
    // Thread 0 would be the system's idle thread.
    (record["pid"], record["tid"], record["ts"]) = (1.into(), (rank + 1).into(), micros.into());
    record
}
