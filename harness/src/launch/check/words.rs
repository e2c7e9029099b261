//! Findings in words and as JSON, with their lines of source.

use std::env;
use std::path::Path;

use serde_json::{Value, json};
use shmlink_judge::finding::{Call, Finding, Part, Place};

/// A heading, and a line for each call.
pub(super) fn explain(finding: &Finding) -> String {
    format!("check: {}: {}{}", finding.kind, finding.text, list(&finding.parts))
}

/// Each on a new line.
pub(super) fn list<'a>(parts: impl IntoIterator<Item = &'a Part>) -> String {
    parts.into_iter().map(|part| format!("\n  {}", sentence(part))).collect()
}

pub(super) fn sentence(Part { verb, call }: &Part) -> String {
    format!("{} {verb} {}", call.rank, describe(call))
}

pub(super) fn describe(call: &Call) -> String {
    match &call.site.place {
        Some(Place::Source { file, line }) => {
            format!("{call} at {}:{line}", shorten(file.as_ref()))
        }
        Some(Place::Code { object, address }) => {
            format!("{call} at {}+{address:#x} (no line: build with -g)", shorten(object.as_ref()))
        }
        None => call.to_string(),
    }
}

pub(super) fn json(Finding { kind, text, parts }: &Finding) -> Value {
    let calls = Vec::from_iter(parts.iter().map(json_of_part));
    json!({ "kind": kind.to_string(), "text": text, "calls": calls })
}

pub(super) fn json_of_part(part: &Part) -> Value {
    let Call { rank, site, .. } = &*part.call;
    let (file, line) = match &site.place {
        Some(Place::Source { file, line }) => (Some(file), Some(line)),
        _ => (None, None),
    };
    let text = sentence(part);
    json!({ "rank": rank.0, "function": site.function, "file": file, "line": line, "text": text })
}

/// Relative to the current directory, if it is in there.
fn shorten(path: &Path) -> String {
    let inside = env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    inside.unwrap_or(path).display().to_string()
}
