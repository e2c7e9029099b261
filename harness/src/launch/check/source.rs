//! Calls in words, with their lines of source.

use std::cell::RefCell;
use std::collections::HashMap;
use std::env;
use std::ffi::OsString;
use std::path::Path;

use addr2line::Loader;
use serde_json::{Value, json};
use shmlink_judge::finding::{Call, Finding, Part, Place};

/// The debugging information of the objects so far.
#[derive(Default)]
pub(super) struct Sources(RefCell<HashMap<OsString, Option<Loader>>>);

impl Sources {
    /// A heading, and a line for each call.
    pub(super) fn explain(&self, finding: &Finding) -> String {
        format!("check: {}: {}{}", finding.kind, finding.text, self.list(&finding.parts))
    }

    /// Each on a new line.
    pub(super) fn list<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> String {
        parts.into_iter().map(|part| format!("\n  {}", self.sentence(part))).collect()
    }

    pub(super) fn sentence(&self, Part { verb, call }: &Part) -> String {
        format!("{} {verb} {}", call.rank, self.describe(call))
    }

    pub(super) fn describe(&self, call: &Call) -> String {
        match (self.line_of(call), &call.site.place) {
            (Some((file, line)), _) => format!("{call} at {}:{line}", shorten(file.as_ref())),
            (None, Some(Place::Code { object, address })) => {
                format!(
                    "{call} at {}+{address:#x} (no line: build with -g)",
                    shorten(object.as_ref())
                )
            }
            (None, _) => call.to_string(),
        }
    }

    pub(super) fn json(&self, part: &Part) -> Value {
        let (call, (file, line)) = (&part.call, self.line_of(&part.call).unzip());
        let (rank, function, text) = (call.rank.0, &call.site.function, self.sentence(part));
        json!({ "rank": rank, "function": function, "file": file, "line": line, "text": text })
    }

    fn line_of(&self, call: &Call) -> Option<(String, u32)> {
        match call.site.place.as_ref()? {
            Place::Script { file, line } => Some((file.clone(), *line)),
            Place::Code { object, address } => {
                let mut loaders = self.0.borrow_mut();
                let loader =
                    loaders.entry(object.clone()).or_insert_with(|| Loader::new(object).ok());
                let location = loader.as_ref()?.find_location(*address).ok()??;
                Some((location.file?.to_owned(), location.line?))
            }
        }
    }
}

/// Relative to the current directory, if it is in there.
fn shorten(path: &Path) -> String {
    let inside = env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    inside.unwrap_or(path).display().to_string()
}
