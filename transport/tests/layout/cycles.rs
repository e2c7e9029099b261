//! No file imports, by any detour, from a file that imports from it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use crate::imports::{Graph, imports};

/// A shortest way from `start` back to itself.
fn cycle_through<'a>(graph: &'a Graph, start: &'a PathBuf) -> Option<Vec<&'a PathBuf>> {
    let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        for next in graph.get(way[way.len() - 1]).into_iter().flat_map(BTreeMap::keys) {
            let longer = [&way[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            ways.extend(seen.insert(next).then_some(longer));
        }
    }
    None
}

/// Describes enough cycles to name every file that is on one.
fn cycles(graph: &Graph) -> Vec<String> {
    let (mut found, mut named) = (Vec::new(), BTreeSet::new());
    for way in graph.keys().filter_map(|file| cycle_through(graph, file)) {
        if !named.contains(way[0]) {
            let step =
                |to: &[&PathBuf]| format!(" -> {} ({})", to[1].display(), graph[to[0]][to[1]]);
            found
                .push(way[0].display().to_string() + &way.windows(2).map(step).collect::<String>());
            named.extend(way);
        }
    }
    found
}

/// Every `lib.rs` and `main.rs` under `folder`, as a path from `workspace`.
fn crate_roots(workspace: &Path, folder: &Path) -> Vec<PathBuf> {
    let names = fs::read_dir(workspace.join(folder)).into_iter().flatten();
    let roots_at = |name: String| match name.as_str() {
        "lib.rs" | "main.rs" => vec![folder.join(name)],
        _ if name == "target" || name.starts_with('.') => Vec::new(),
        _ => crate_roots(workspace, &folder.join(name)),
    };
    names.flat_map(|entry| roots_at(entry.unwrap().file_name().into_string().unwrap())).collect()
}

#[test]
fn no_package_has_an_import_cycle() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let read = |file: &Path| fs::read_to_string(workspace.join(file)).ok();
    let roots = crate_roots(workspace, Path::new(""));
    let graph: Graph = roots.iter().flat_map(|root| imports(root, &read)).collect();
    let link = Path::new("transport/src/link");
    assert!(graph[&link.join("duplex/mod.rs")].contains_key(&link.join("fifo.rs")));

    let cycles = cycles(&graph);
    assert!(cycles.is_empty(), "files import from each other:\n{}", cycles.join("\n"));
}

#[test]
fn a_cycle_is_found_through_re_exports_and_in_macros() {
    let cycles_with = |parent: &str, b: &str| {
        let parent =
            format!("mod a; mod b; pub use a::A; pub(crate) use b::{{B as Bee}}; {parent}");
        let files = BTreeMap::from([
            ("lib.rs", "mod m; pub use m::A as Top;"),
            ("m/mod.rs", &parent),
            ("m/a.rs", "use super::{Bee, Shared}; pub struct A;"),
            ("m/b.rs", b),
        ]);
        let read = |file: &Path| files.get(file.to_str()?).map(|&source| source.to_owned());
        cycles(&imports(Path::new("lib.rs"), &read))
    };
    assert_eq!(cycles_with("struct Shared;", "/// [`super::A`]\npub struct B;"), [""; 0]);
    assert_eq!(cycles_with("", "mod tests { use super::B; }"), [""; 0]);
    assert_eq!(
        cycles_with("struct Shared(A);", ""),
        ["m/a.rs -> m/mod.rs (super::Shared) -> m/a.rs (A)"]
    );
    for (b, path) in [
        ("use super::A;", "super::A"),
        ("use crate::{Top as T};", "crate::Top"),
        ("fn f() { assert!(crate::m::a::A::is_set()) }", "crate::m::a::A::is_set"),
        ("use super::a::{self}; struct B(a::A);", "a::A"),
        ("use crate::*; struct B(Top);", "Top"),
    ] {
        assert_eq!(
            cycles_with("", b),
            [format!("m/a.rs -> m/b.rs (super::Bee) -> m/a.rs ({path})")]
        );
    }
}
