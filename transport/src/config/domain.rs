//! The kinds of value that a setting can have.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use super::launcher::Launcher;
use super::typed::{parse_bytes, parse_count, parse_time, show_bytes};

/// What a setting is set to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SettingValue {
    /// A whole number.
    Count(u32),
    /// A size.
    Bytes(u64),
    /// A time.
    Time(Duration),
    /// On or off.
    Switch(bool),
    /// Anything else, as text that would set it.
    Text(String),
}

/// The values that one setting allows.
pub(super) trait Domain<T> {
    /// `text` has no space at either end.
    fn parse(&self, text: &str) -> Option<T>;

    /// Completes the words "it must be ...".
    fn allowed(&self) -> String;

    /// A text that parses to `value`.
    fn show(&self, value: &T) -> String;

    fn value(&self, value: &T) -> SettingValue {
        SettingValue::Text(self.show(value))
    }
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

    fn value(&self, &count: &u32) -> SettingValue {
        SettingValue::Count(count)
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

    fn value(&self, &bytes: &T) -> SettingValue {
        SettingValue::Bytes(bytes.into())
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

    fn value(&self, &time: &Duration) -> SettingValue {
        SettingValue::Time(time)
    }
}

/// A time within a range of seconds.
pub(super) struct TimeWithin(pub(super) RangeInclusive<u64>);

impl Domain<Duration> for TimeWithin {
    fn parse(&self, text: &str) -> Option<Duration> {
        let [least, most] = [self.0.start(), self.0.end()].map(|&end| Duration::from_secs(end));
        parse_time(text).filter(|time| (least..=most).contains(time))
    }

    fn allowed(&self) -> String {
        format!("a time with its unit, from {}s to {}s", self.0.start(), self.0.end())
    }

    fn show(&self, time: &Duration) -> String {
        Time.show(time)
    }

    fn value(&self, &time: &Duration) -> SettingValue {
        SettingValue::Time(time)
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

    fn value(&self, &is_on: &bool) -> SettingValue {
        SettingValue::Switch(is_on)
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

/// A file, or none.
pub(super) struct File;

impl Domain<Option<PathBuf>> for File {
    fn parse(&self, text: &str) -> Option<Option<PathBuf>> {
        (!text.contains('\0')).then(|| (!text.is_empty()).then(|| text.into()))
    }

    fn allowed(&self) -> String {
        "a file's path, or empty".to_owned()
    }

    fn show(&self, path: &Option<PathBuf>) -> String {
        Directory.show(path)
    }
}

/// A TCP address, or none.
pub(super) struct HostAndPort;

impl Domain<Option<String>> for HostAndPort {
    fn parse(&self, text: &str) -> Option<Option<String>> {
        if text.is_empty() {
            return Some(None);
        }
        let text = text.to_ascii_lowercase();
        let text = text.trim_start_matches("tcp://");
        let (host, port) = text.rsplit_once(':')?;
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let is_host = !host.is_empty() && host.chars().all(is_in_name);
        let is_allowed = is_host || text.parse::<SocketAddr>().is_ok();
        (is_allowed && port.parse::<NonZeroU16>().is_ok()).then(|| Some(text.to_owned()))
    }

    fn allowed(&self) -> String {
        "a host and a port, such as node1:7000 or 10.0.0.1:7000, or empty".to_owned()
    }

    fn show(&self, address: &Option<String>) -> String {
        address.clone().unwrap_or_default()
    }
}

/// A network interface, or none.
pub(super) struct Interface;

impl Domain<Option<String>> for Interface {
    fn parse(&self, text: &str) -> Option<Option<String>> {
        let is_allowed = text.len() < libc::IF_NAMESIZE && !text.contains([' ', '/', '\0']);
        is_allowed.then(|| (!text.is_empty()).then(|| text.to_owned()))
    }

    fn allowed(&self) -> String {
        "an interface's name, such as eth0, or empty".to_owned()
    }

    fn show(&self, name: &Option<String>) -> String {
        name.clone().unwrap_or_default()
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
