//! A copy of the workspace to plant bugs in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use serde_json::Value;

use crate::exhibits::Exhibit;

pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// Files by their paths in a workspace, with their new contents.
pub type Changes = BTreeMap<PathBuf, String>;

fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// What the edits of `exhibit` make of the workspace's files.
pub fn changes(exhibit: &Exhibit) -> Outcome<Changes> {
    let mut changes = Changes::new();
    for edit in exhibit.edits {
        let path = Path::new("transport/src").join(edit.file);
        let read = || fs::read_to_string(workspace().join(&path));
        let text = changes.remove(&path).map_or_else(read, Ok);
        let place = format!("{}, in checks/museum/exhibits.rs: {}", exhibit.name, path.display());
        let text = text.map_err(|error| format!("{place}: {error}"))?;
        match text.matches(edit.old).count() {
            1 => changes.insert(path, text.replace(edit.old, edit.new)),
            count => return Err(format!("{place} has `{}` {count} times", edit.old).into()),
        };
    }
    Ok(changes)
}

/// It lies under `target/museum`, and has a build directory of its own there.
pub struct Scratch {
    tree: PathBuf,
    target: PathBuf,
    /// What the files that are changed now held before.
    originals: Changes,
}

impl Scratch {
    pub fn new() -> Outcome<Self> {
        let home = workspace().join("target/museum");
        let (tree, target) = (home.join("tree"), home.join("target"));
        if tree.exists() {
            fs::remove_dir_all(&tree)?;
        }
        copy_sources(workspace(), &tree)?;
        Ok(Self { tree, target, originals: Changes::new() })
    }

    /// Makes these changes, and undoes all others.
    pub fn plant(&mut self, changes: &Changes) -> io::Result<()> {
        for (path, text) in std::mem::take(&mut self.originals) {
            fs::write(self.tree.join(path), text)?;
        }
        for (path, text) in changes {
            self.originals.insert(path.clone(), fs::read_to_string(self.tree.join(path))?);
            fs::write(self.tree.join(path), text)?;
        }
        Ok(())
    }

    /// Builds a test program, and gives its path. Most bugs are caught at once, so optimising would
    /// take longer than it saves.
    pub fn build(&self, program: &str) -> Outcome<PathBuf> {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(&self.tree).env("CARGO_TARGET_DIR", &self.target);
        cargo.env("CARGO_INCREMENTAL", "1");
        for setting in ["opt-level=0", "codegen-units=256"] {
            cargo.args(["--config", &format!("profile.dev.package.shmlink-model.{setting}")]);
        }
        cargo.args(["test", "--no-run", "--quiet", "--message-format=json-render-diagnostics"]);
        let output =
            cargo.args(["-p", "shmlink", "-p", "shmlink-checks", "--test", program]).output()?;
        if !output.status.success() {
            let errors = String::from_utf8_lossy(&output.stderr);
            return Err(format!("the scratch copy does not compile:\n{errors}").into());
        }
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
        let path = messages.flatten().find_map(|built| Some(built["executable"].as_str()?.into()));
        Ok(path.ok_or_else(|| format!("cargo built no program {program}"))?)
    }
}

fn copy_sources(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        if kind.is_file() {
            fs::copy(entry.path(), to.join(name))?;
        } else if kind.is_dir() && name != "target" && name != ".git" {
            copy_sources(&entry.path(), &to.join(name))?;
        }
    }
    Ok(())
}
