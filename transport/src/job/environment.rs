//! A process's environment variables.

use std::collections::BTreeMap;
use std::env;

use super::start_up_error;
use crate::Error;

/// A process's variables. An empty one counts as unset.
#[derive(Clone, Debug, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// Those of this process.
    pub fn of_process() -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub(super) fn text(&self, name: &str) -> Result<&str, Error> {
        self.get(name).ok_or_else(|| start_up_error!("{name} is not set"))
    }

    pub(super) fn number(&self, name: &str) -> Result<u32, Error> {
        let text = self.text(name)?;
        text.parse().map_err(|_| start_up_error!("{name} is {text:?}, which is no whole number"))
    }

    pub(super) fn number_or(&self, name: &str, default: u32) -> Result<u32, Error> {
        self.get(name).map_or(Ok(default), |_| self.number(name))
    }

    /// The values of those of `names` that are set.
    pub(super) fn joined(&self, names: &[&str]) -> String {
        names.iter().filter_map(|name| self.get(name)).collect::<Vec<_>>().join(" ")
    }
}

impl<S: Into<String>> FromIterator<(S, S)> for Environment {
    fn from_iter<I: IntoIterator<Item = (S, S)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
