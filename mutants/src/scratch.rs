//! The copy of the workspace under `target/mutants` that has the mutants woven into it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::mutant::{Id, Mutant};
use crate::shell::{Outcome, home, output_of, workspace};
use crate::weave::{Woven, weave};

/// The tests that face the mutants: all of these packages' that need no other program.
const TESTS: &str = "-p shmlink -p shmlink-checks -p shmlink-fuzz --lib --test endpoint --test job \
                     --test field --test layout --test link --test parts --test model";

/// A program of tests.
pub struct Program {
    pub name: String,
    pub path: PathBuf,
    pub package: PathBuf,
}

/// Builds the tests, with those of `mutants` that compile. It takes the others out.
pub fn build(mutants: &mut Vec<Mutant>) -> Outcome<Vec<Program>> {
    // The compiler stops at the first of its passes that fails, so this takes a few rounds.
    while let refused = refused(&write("sieve", mutants)?)?
        && !refused.is_empty()
    {
        mutants.retain(|mutant| !refused.contains(&mutant.id));
    }
    write("tree", mutants)?;
    let mut cargo = cargo("tree");
    cargo.args(["test", "--no-run", "--message-format=json-render-diagnostics"]);
    let built = output_of(cargo.args(TESTS.split_whitespace()))?;
    let program = |message: Value| {
        let package = Path::new(message["manifest_path"].as_str()?).parent()?.to_owned();
        let (name, path) = (message["target"]["name"].as_str()?, message["executable"].as_str()?);
        let is_test = message["profile"]["test"] == true;
        is_test.then(|| Program { name: name.to_owned(), path: path.into(), package })
    };
    Ok(messages(built.as_bytes()).filter_map(program).collect())
}

fn cargo(copy: &str) -> Command {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(home().join(copy)).env("CARGO_TARGET_DIR", home().join("target"));
    cargo.envs([("RUSTFLAGS", "--cap-lints=allow"), ("CARGO_PROFILE_DEV_OPT_LEVEL", "1")]);
    cargo
}

fn messages(output: &[u8]) -> impl Iterator<Item = Value> {
    serde_json::Deserializer::from_slice(output).into_iter().flatten()
}

/// Brings a copy up to date. It touches only the files that differ, since cargo goes by their times.
fn write(copy: &str, mutants: &[Mutant]) -> Outcome<BTreeMap<PathBuf, Woven>> {
    let put = |file: &Path, bytes: &[u8]| {
        let path = home().join(copy).join(file);
        if fs::read(&path).is_ok_and(|old| old == bytes) {
            return Ok(());
        }
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, bytes))
    };
    put("transport/src/switch.rs".as_ref(), include_bytes!("switch.rs"))?;
    let mut git = Command::new("git");
    git.args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
    let mut woven = BTreeMap::new();
    for file in output_of(git.current_dir(workspace()))?.split_terminator('\0').map(Path::new) {
        // Git also lists a file that has just been deleted.
        let Ok(mut bytes) = fs::read(workspace().join(file)) else { continue };
        let own = Vec::from_iter(mutants.iter().filter(|mutant| mutant.file == file));
        if file == Path::new("transport/src/lib.rs") {
            bytes.extend(b"mod switch;\n");
        } else if !own.is_empty() {
            let switched = weave(str::from_utf8(&bytes)?, &own)?;
            bytes = switched.text.clone().into();
            woven.insert(file.to_owned(), switched);
        }
        put(file, &bytes)?;
    }
    Ok(woven)
}

/// The mutants that the compiler's errors point at.
fn refused(woven: &BTreeMap<PathBuf, Woven>) -> Outcome<BTreeSet<Id>> {
    let check = ["check", "-p", "shmlink", "--all-features", "--message-format=json"];
    let output = cargo("sieve").args(check).output()?;
    let errors = messages(&output.stdout).map(|mut line| line["message"].take());
    let errors = Vec::from_iter(errors.filter(|message| message["level"] == "error"));
    let owner = |span: &Value| {
        let file = woven.get(Path::new(span["file_name"].as_str()?))?;
        file.owner(span["byte_start"].as_u64()? as usize)
    };
    // A span in a macro's definition leads to the macro's call.
    let culprit = |span: &Value| {
        let calls = std::iter::successors(Some(span), |inner| inner["expansion"].get("span"));
        calls.filter_map(owner).next()
    };
    let blame = |error: &Value| {
        let spans = error["spans"].as_array()?;
        let primary = spans.iter().filter(|span| span["is_primary"] == true);
        primary.chain(spans).find_map(culprit)
    };
    let left_out = woven.values().flat_map(|file| file.left_out.iter().copied());
    let refused = BTreeSet::from_iter(errors.iter().filter_map(blame).chain(left_out));
    if refused.is_empty() && !output.status.success() {
        let text = String::from_iter(errors.iter().filter_map(|error| error["rendered"].as_str()));
        let last_words = String::from_utf8_lossy(&output.stderr);
        return Err(format!("no mutant is to blame for these errors:\n{text}{last_words}").into());
    }
    Ok(refused)
}
