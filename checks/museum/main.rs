//! A museum of real bugs. Each is planted in a scratch copy of the transport, and must be caught.
//!
//! ```text
//! cargo run --example museum                 # all of them
//! cargo run --example museum lost-wake-up    # those that are named
//! ```

mod checks;
mod exhibits;
mod scratch;

use std::collections::BTreeMap;
use std::process::ExitCode;

use checks::{CHECKS, LOOM, SHUTTLE, first_catch};
use exhibits::{BEYOND_LOOM, EXHIBITS, Exhibit, FOR_SHUTTLE};
use scratch::{Changes, Outcome, Scratch, changes};

fn main() -> ExitCode {
    let names = std::env::args_os().skip(1).map(|name| name.to_string_lossy().into_owned());
    match choose(names).and_then(|exhibits| tour(&exhibits)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn choose(names: impl Iterator<Item = String>) -> Outcome<Vec<&'static Exhibit>> {
    let find = |name: String| {
        let found = EXHIBITS.iter().find(|exhibit| exhibit.name.eq_ignore_ascii_case(name.trim()));
        let all = Vec::from_iter(EXHIBITS.iter().map(|exhibit| exhibit.name)).join(", ");
        found.ok_or(format!("there is no bug {name:?}; there are {all}"))
    };
    let chosen: Vec<_> = names.map(find).collect::<Result<_, _>>()?;
    Ok(if chosen.is_empty() { EXHIBITS.iter().collect() } else { chosen })
}

fn tour(exhibits: &[&Exhibit]) -> Outcome<()> {
    let planted: Vec<_> =
        exhibits.iter().map(|exhibit| changes(exhibit)).collect::<Outcome<_>>()?;
    let mut scratch = Scratch::new()?;
    let (mut catches, mut escaped) = (BTreeMap::new(), Vec::new());
    for (Exhibit { name, story, .. }, changes) in exhibits.iter().zip(&planted) {
        if changes.is_empty() {
            println!("{name} cannot be planted: {story}\n");
            continue;
        }
        println!("{name}: {story}");
        scratch.plant(changes)?;
        if BEYOND_LOOM.contains(name) {
            if let Some(catch) = first_catch(&scratch, &[LOOM])? {
                return Err(format!("{name} is within loom's bounds after all:\n{catch}").into());
            }
            println!("  passes every model under loom");
        }
        let checks = if FOR_SHUTTLE.contains(name) { &[SHUTTLE] } else { CHECKS };
        if let Some(catch) = first_catch(&scratch, checks)? {
            println!("{catch}\n");
            catches.insert(catch.test.clone(), catch);
        } else {
            println!("  NOT CAUGHT\n");
            escaped.push(*name);
        }
    }
    if !escaped.is_empty() {
        return Err(format!("no check caught {}", escaped.join(", ")).into());
    }
    scratch.plant(&Changes::new())?;
    for (test, catch) in catches {
        if catch.recurs(&scratch)? {
            return Err(
                format!("{test} fails with no bug planted, so it has caught nothing").into()
            );
        }
    }
    println!("Every planted bug was caught, by tests that pass without it.");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::exhibits::Edit;
    use super::*;

    #[test]
    fn every_edit_still_applies() {
        let stale = EXHIBITS.iter().filter_map(|exhibit| changes(exhibit).err());
        let stale = Vec::from_iter(stale.map(|error| error.to_string()));
        assert!(stale.is_empty(), "these edits must follow the code:\n{}", stale.join("\n"));
    }

    #[test]
    fn the_bugs_for_shuttle_exist() {
        choose(FOR_SHUTTLE.iter().chain(BEYOND_LOOM).map(|&name| name.to_owned())).unwrap();
    }

    #[test]
    fn an_edit_that_has_no_one_place_is_refused() {
        let refusal = |edits| changes(&Exhibit { name: "", story: "", edits }).unwrap_err();
        let nowhere = refusal(&[Edit { file: "lib.rs", old: "no such text", new: "" }]);
        assert!(nowhere.to_string().ends_with("lib.rs has `no such text` 0 times"), "{nowhere}");
        let everywhere = refusal(&[Edit { file: "lib.rs", old: "mod ", new: "" }]);
        assert!(everywhere.to_string().contains("lib.rs has `mod `"), "{everywhere}");
    }
}
