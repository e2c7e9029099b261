//! The environment's `SHMLINK_<NAME>`, in any case.

use std::env;
use std::io::{self, Write};

use super::table::{SETTINGS, Setting};

const PREFIX: &str = "SHMLINK_";
/// Variables that are not settings: launchers pass on the first kind, and tests read the second.
const RESERVED: [&str; 2] = ["SHMLINK_JOB_", "SHMLINK_TEST_"];

/// Case does not matter, `-` is `_`, and a variable's name stands for its setting.
pub(super) fn setting_named(name: &str) -> Option<&'static Setting> {
    let name = name.trim().to_uppercase().replace('-', "_");
    let name = name.strip_prefix(PREFIX).unwrap_or(&name);
    SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name))
}

/// A variable that starts with the prefix.
pub(crate) struct Variable {
    pub(crate) name: String,
    pub(super) value: String,
    /// The name of its setting, if there is one.
    pub(crate) setting: Option<&'static str>,
}

impl Variable {
    /// Those of this process, by name, which puts upper case first.
    pub(crate) fn all() -> Vec<Self> {
        let ours = env::vars_os().filter(|(name, _)| {
            let start = name.as_encoded_bytes().get(..PREFIX.len());
            start.is_some_and(|start| start.eq_ignore_ascii_case(PREFIX.as_bytes()))
        });
        let mut all = Vec::from_iter(ours.map(|(name, value)| {
            let [name, value] = [name, value].map(|text| text.to_string_lossy().into_owned());
            Self { setting: setting_named(&name).map(|setting| setting.name), name, value }
        }));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// An empty one counts as unset.
    fn sets(&self, setting: &str) -> bool {
        self.setting == Some(setting) && !self.value.trim().is_empty()
    }
}

/// The one of `all` that gives the setting of this name its value.
pub(super) fn deciding<'a>(all: &'a [Variable], setting: &str) -> Option<&'a Variable> {
    all.iter().find(|variable| variable.sets(setting))
}

/// An unknown name is no error, since a newer release in the same job may know it.
pub(super) fn warn_of_ignored(all: &[Variable]) {
    for variable @ Variable { name, .. } in all {
        let reason = match variable.setting {
            None if RESERVED.iter().any(|start| name.starts_with(start)) => continue,
            None => "which names no setting".to_owned(),
            Some(setting) => match deciding(all, setting) {
                Some(first) if first.name != *name && variable.sets(setting) => {
                    format!("since {} is set too", first.name)
                }
                _ => continue,
            },
        };
        let _ = io::stderr().write_all(format!("shmlink: ignoring {name}, {reason}\n").as_bytes());
    }
}
