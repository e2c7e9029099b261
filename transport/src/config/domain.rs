//! The kinds of value that a setting can have.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use super::typed::{parse_bytes, parse_count, parse_time, show_bytes};
use crate::job::Launcher;

/// The values that one setting allows.
pub(super) trait Domain<T> {
    /// `text` has no space at either end.
    fn parse(&self, text: &str) -> Option<T>;

    /// Completes the words "it must be ...".
    fn allowed(&self) -> String;

    /// A text that parses to `value`.
    fn show(&self, value: &T) -> String;
}

pub(super) struct Count(pub(super) RangeInclusive<u32>);

impl Domain<u32> for Count {
    fn parse(&self, text: &str) -> Option<u32> {
        parse_count(text)?.try_into().ok().filter(|count| self.0.contains(count))
    }

    fn allowed(&self) -> String {
        format!("a whole number from {} to {}", self.0.start(), self.0.end())
    }

    fn show(&self, count: &u32) -> String {
        count.to_string()
    }
}

pub(super) struct Size(pub(super) RangeInclusive<u64>);

impl<T: TryFrom<u64> + Into<u64> + Copy> Domain<T> for Size {
    fn parse(&self, text: &str) -> Option<T> {
        parse_bytes(text).filter(|bytes| self.0.contains(bytes))?.try_into().ok()
    }

    fn allowed(&self) -> String {
        format!("a size from {} to {}", show_bytes(*self.0.start()), show_bytes(*self.0.end()))
    }

    fn show(&self, &bytes: &T) -> String {
        show_bytes(bytes.into())
    }
}

pub(super) struct Time;

impl Domain<Duration> for Time {
    fn parse(&self, text: &str) -> Option<Duration> {
        parse_time(text)
    }

    fn allowed(&self) -> String {
        "a time with its unit, such as 50us, 20ms or 3s".to_owned()
    }

    fn show(&self, &time: &Duration) -> String {
        humantime::format_duration(time).to_string()
    }
}

pub(super) struct Switch;

impl Domain<bool> for Switch {
    fn parse(&self, text: &str) -> Option<bool> {
        match text.to_lowercase().as_str() {
            "on" | "true" | "yes" | "1" => Some(true),
            "off" | "false" | "no" | "0" => Some(false),
            _ => None,
        }
    }

    fn allowed(&self) -> String {
        "on or off".to_owned()
    }

    fn show(&self, &is_on: &bool) -> String {
        if is_on { "on" } else { "off" }.to_owned()
    }
}

/// A directory for sockets, or none.
pub(super) struct Directory;

impl Directory {
    /// What a socket's path, of at most 107 bytes, leaves beside its name.
    const MAX_BYTES: usize = 63;
}

impl Domain<Option<PathBuf>> for Directory {
    fn parse(&self, text: &str) -> Option<Option<PathBuf>> {
        let is_allowed = text.len() <= Self::MAX_BYTES && !text.contains('\0');
        is_allowed.then(|| (!text.is_empty()).then(|| text.into()))
    }

    fn allowed(&self) -> String {
        format!("a directory's path of at most {} bytes, or empty", Self::MAX_BYTES)
    }

    fn show(&self, path: &Option<PathBuf>) -> String {
        path.as_ref().map(|path| path.display().to_string()).unwrap_or_default()
    }
}

/// A launcher, or none to have it detected.
pub(super) struct Bootstrap;

impl Domain<Option<Launcher>> for Bootstrap {
    fn parse(&self, text: &str) -> Option<Option<Launcher>> {
        let mut choices = Launcher::DETECTED.map(Some).into_iter().chain([None]);
        choices.find(|choice| self.show(choice).eq_ignore_ascii_case(text))
    }

    fn allowed(&self) -> String {
        format!("one of auto, {}", Launcher::DETECTED.map(Launcher::name).join(", "))
    }

    fn show(&self, launcher: &Option<Launcher>) -> String {
        launcher.map_or("auto", Launcher::name).to_owned()
    }
}
