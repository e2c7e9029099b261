//! The layout of the source.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up, each with the names that the crate's root exports from it.
const LAYERS: &[&[&str]] = &[
    &["platform", "Instant", "Linux", "SystemError"],
    &["layout"],
    &["config", "Config"],
    &["link", "Loan"],
    &["route"],
    &["job", "AsyncPlatform", "Group", "Job", "Platform", "ThreadLevel"],
    &["engine", "Any", "Counters", "Interrupter", "Message", "Status"],
    &["client"],
    &["schedule", "Collective", "Datum", "Operator", "op"],
    &[
        "endpoint",
        "Endpoint",
        "Matched",
        "MessageSpace",
        "On",
        "Request",
        "Responder",
        "Scope",
        "Unsent",
    ],
    &["collective", "Communicator", "Intercommunicator"],
    &["sharing", "AsyncEndpoint", "ProgressThread", "SharedEndpoint"],
    &["one_sided", "Array", "Atomics", "Feed", "Frame", "Heap", "Region", "Subscription"],
    &["binding", "Access", "Raw"],
    &["portable", "Task", "Thread"],
];

/// It gives two traits a second path, and the cycle test finds any use that `platform` makes of them.
const RE_EXPORT: &str = "pub use crate::job::{AsyncPlatform, Platform};";

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The first word of each path from the crate's root, outside comments.
fn used_by(source: &str) -> Vec<String> {
    let code: String = source.lines().filter_map(|line| line.split("//").next()).collect();
    let word =
        |text: &str| text.trim().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    let names = |path: &str| match path.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(word).collect(),
        None => vec![word(path)],
    };
    code.split("crate::").skip(1).flat_map(names).collect()
}

#[test]
fn each_layer_uses_only_those_below_it() {
    assert_eq!(used_by("use crate::{A, b::C};\n// crate::d\ncrate::e::F"), ["A", "b", "e"]);
    for (level, layer) in LAYERS.iter().enumerate() {
        let above = LAYERS[level + 1..].concat();
        for file in files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer[0])) {
            for name in used_by(&fs::read_to_string(&file).unwrap().replace(RE_EXPORT, "")) {
                assert!(!above.contains(&&*name), "{} uses {name}", file.display());
            }
        }
    }
}

#[test]
fn a_link_has_at_most_32_kib_of_shared_memory() {
    let settings = shmlink::config::Settings::default();
    let half = shmlink::layout::Geometry::new(settings.fifo_size, settings.max_in_flight).unwrap();
    assert!(2 * half.len_bytes().next_multiple_of(4096) <= 32 << 10);
}
