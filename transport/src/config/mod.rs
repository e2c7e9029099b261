//! Settings: from a [`Config`], else from the environment, else the defaults.

mod domain;
mod table;

use std::collections::BTreeMap;
use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Once;

pub use domain::{parse_bytes, show_bytes};
pub use table::{SETTINGS, Setting, Settings};

use crate::Error;

const PREFIX: &str = "SHMLINK_";
/// Variables that are not settings: launchers pass on the first kind, and tests read the second.
const RESERVED: [&str; 2] = ["SHMLINK_JOB_", "SHMLINK_TEST_"];

/// Settings that take precedence over the environment's `SHMLINK_<NAME>` and over the defaults.
///
/// `shmlink info` and `docs/settings.md` list them. Peers need not agree on any of them, unless a
/// setting says so.
///
/// ```
/// let config = shmlink::Config::new().set("fifo_size", 256)?.set("max_unmatched", "16 MiB")?;
/// let endpoint = shmlink::Endpoint::join_with("config-example", shmlink::Rank(0), 1, &config)?;
/// # Ok::<(), shmlink::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    values: BTreeMap<&'static str, String>,
}

/// Where a setting's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A [`Config`].
    Config,
    /// Its variable.
    Environment,
    /// The table.
    Default,
}

impl Config {
    /// A configuration that sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one setting, from a number or from text such as `"4 KiB"`, `"20ms"` or `"on"`.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownSetting`] and [`Error::BadSetting`].
    pub fn set(mut self, name: &str, value: impl Display) -> Result<Self, Error> {
        let setting = find(name).ok_or_else(|| Error::UnknownSetting { name: name.to_owned() })?;
        let value = value.to_string();
        setting.apply(&mut Settings::default(), setting.name, &value)?;
        self.values.insert(setting.name, value);
        Ok(self)
    }

    /// The settings that an endpoint gets from this configuration and the environment.
    #[doc(hidden)]
    pub fn resolve(&self) -> Result<Settings, Error> {
        static WARNED: Once = Once::new();
        WARNED.call_once(warn_of_unknown_variables);
        let mut settings = self.without_env();
        for setting in SETTINGS.iter().filter(|setting| !self.values.contains_key(setting.name)) {
            if let Some((variable, value)) = setting.in_environment() {
                setting.apply(&mut settings, &variable, &value)?;
            }
        }
        Ok(settings)
    }

    /// The settings from this configuration alone, which are the same on every machine.
    #[doc(hidden)]
    pub fn without_env(&self) -> Settings {
        let mut settings = Settings::default();
        for setting in SETTINGS {
            if let Some(value) = self.values.get(setting.name) {
                setting.apply(&mut settings, setting.name, value).expect("`set` has checked it");
            }
        }
        settings
    }

    /// Where [`resolve`](Self::resolve) takes `setting` from.
    #[doc(hidden)]
    pub fn origin(&self, setting: &Setting) -> Origin {
        if self.values.contains_key(setting.name) {
            Origin::Config
        } else if setting.in_environment().is_some() {
            Origin::Environment
        } else {
            Origin::Default
        }
    }
}

impl Setting {
    /// `given_as` is the name for an error to use.
    fn apply(&self, settings: &mut Settings, given_as: &str, value: &str) -> Result<(), Error> {
        (self.assign)(settings, value.trim()).then_some(()).ok_or_else(|| Error::BadSetting {
            name: given_as.to_owned(),
            value: value.to_owned(),
            allowed: (self.allowed)(),
        })
    }

    /// Its variable and that variable's value. An empty one counts as unset.
    fn in_environment(&self) -> Option<(String, String)> {
        variables().find(|(variable, value)| {
            find(variable).is_some_and(|named| named.name == self.name) && !value.trim().is_empty()
        })
    }
}

/// Case does not matter, `-` is `_`, and a variable's name stands for its setting.
fn find(name: &str) -> Option<&'static Setting> {
    let name = name.trim().to_uppercase().replace('-', "_");
    let name = name.strip_prefix(PREFIX).unwrap_or(&name);
    SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name))
}

fn variables() -> impl Iterator<Item = (String, String)> {
    env::vars_os()
        .filter(|(name, _)| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
}

/// They are no error, since a newer release in the same job may know them.
fn warn_of_unknown_variables() {
    for (variable, _) in variables() {
        if find(&variable).is_none() && !RESERVED.iter().any(|start| variable.starts_with(start)) {
            let _ = writeln!(io::stderr(), "shmlink: ignoring {variable}, which names no setting");
        }
    }
}
