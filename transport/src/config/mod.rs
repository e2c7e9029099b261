//! Settings: from a [`Config`], else from the environment, else the defaults.

mod domain;
mod launcher;
mod table;
mod typed;
mod variables;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Once;
use std::time::Duration;

pub use domain::SettingValue;
pub use launcher::Launcher;
pub use table::{SETTINGS, Setting, Settings};
pub use typed::{parse_bytes, parse_count, parse_time, show_bytes};
pub(crate) use variables::Variable;

use crate::Error;

/// A sleeper may take 50 µs to wake. Ranks that compute in step wait for each other all the time, and would
/// pay that at each step.
const MPI_SPIN_TIME: Duration = Duration::from_millis(10);

/// Settings that take precedence over the environment's `SHMLINK_<NAME>` and over the defaults.
///
/// `shmlink info` and `docs/settings.md` list them. Peers need not agree on any of them, unless a
/// setting says so. A setting that is a number, a size in bytes, a time or a switch has a method
/// of its name, and [`set`](Self::set) takes any setting as text.
///
/// ```
/// let config = shmlink::Config::new().fifo_size(256)?.set("max_unmatched", "16 MiB")?;
/// let endpoint = shmlink::Endpoint::join_with("config-example", shmlink::Rank(0), 1, &config)?;
/// # Ok::<(), shmlink::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    values: BTreeMap<&'static str, String>,
    is_mpi: bool,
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
        let setting = variables::setting_named(name)
            .ok_or_else(|| Error::UnknownSetting { name: name.to_owned() })?;
        let value = value.to_string();
        setting.apply(&mut Settings::default(), setting.name, &value)?;
        self.values.insert(setting.name, value);
        Ok(self)
    }

    /// Makes the endpoint follow MPI where that differs. A receive whose buffer is too short keeps the
    /// start of its message, and its status gives the whole length. Every receive commits itself to a
    /// message as soon as that is announced, and `max_unmatched` covers all senders together.
    #[doc(hidden)]
    #[must_use]
    pub fn with_mpi_rules(self) -> Self {
        Self { is_mpi: true, ..self }
    }

    /// The settings that an endpoint gets from this configuration and the environment.
    #[doc(hidden)]
    pub fn resolve(&self) -> Result<Settings, Error> {
        static WARNED: Once = Once::new();
        let variables = Variable::all();
        WARNED.call_once(|| variables::warn_of_ignored(&variables));
        let mut settings = self.without_env();
        if self.is_mpi && self.leaves_default("spin_time") {
            settings.uncrowded_spin_time = Some(MPI_SPIN_TIME);
        }
        for setting in SETTINGS.iter().filter(|setting| !self.values.contains_key(setting.name)) {
            if let Some(Variable { name, value, .. }) =
                variables::deciding(&variables, setting.name)
            {
                setting.apply(&mut settings, name, value)?;
            }
        }
        Ok(settings)
    }

    /// The settings from this configuration alone, which are the same on every machine.
    #[doc(hidden)]
    pub fn without_env(&self) -> Settings {
        self.applied_to(Settings::default())
    }

    /// `settings`, with those replaced that this configuration sets.
    #[doc(hidden)]
    pub fn applied_to(&self, mut settings: Settings) -> Settings {
        if self.is_mpi {
            (settings.mpi_ranks, settings.max_requests) = (Some(1), 1 << 21);
            (settings.max_heap_memory, settings.huge_pages) = (1 << 40, true);
        }
        for setting in SETTINGS {
            if let Some(value) = self.values.get(setting.name) {
                setting.apply(&mut settings, setting.name, value).expect("`set` has checked it");
            }
        }
        settings
    }

    /// Whether neither this nor the environment gives the setting `name`.
    pub(crate) fn leaves_default(&self, name: &str) -> bool {
        variables::setting_named(name).is_some_and(|it| self.origin(it) == Origin::Default)
    }

    /// Where [`resolve`](Self::resolve) takes `setting` from.
    #[doc(hidden)]
    pub fn origin(&self, setting: &Setting) -> Origin {
        if self.values.contains_key(setting.name) {
            Origin::Config
        } else if variables::deciding(&Variable::all(), setting.name).is_some() {
            Origin::Environment
        } else {
            Origin::Default
        }
    }
}

/// The typed form of [`Config::set`], for the settings whose values have a plain type.
macro_rules! setter {
    ($name:ident: u32, $meaning:literal) => {
        setter!($name, $meaning, u32, Clone::clone);
    };
    ($name:ident: u64, $meaning:literal) => {
        setter!($name, $meaning, u64, Clone::clone);
    };
    ($name:ident: bool, $meaning:literal) => {
        setter!($name, $meaning, bool, Clone::clone);
    };
    ($name:ident: Duration, $meaning:literal) => {
        setter!($name, $meaning, Duration, |time: &Duration| humantime::format_duration(*time));
    };
    ($name:ident: $other:ident, $meaning:literal) => {};
    ($name:ident, $meaning:literal, $type:ty, $text:expr) => {
        #[doc = $meaning]
        ///
        /// # Errors
        ///
        /// [`Error::BadSetting`] for a value that the setting does not allow.
        pub fn $name(self, value: $type) -> Result<Self, Error> {
            self.set(stringify!($name), $text(&value))
        }
    };
}

impl Config {
    table::setters!();

    /// The directory in which processes meet, in place of abstract sockets.
    ///
    /// # Errors
    ///
    /// [`Error::BadSetting`] for a path that is too long for a socket, is not UTF-8, or starts or
    /// ends with white space.
    pub fn socket_dir(self, directory: impl AsRef<Path>) -> Result<Self, Error> {
        let directory = directory.as_ref();
        match directory.to_str().filter(|text| text.trim() == *text) {
            Some(text) => self.set("socket_dir", text),
            None => Err(Error::BadSetting {
                name: "socket_dir".to_owned(),
                value: directory.display().to_string(),
                allowed: "a path in UTF-8 with no white space at its ends".to_owned(),
            }),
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
}
