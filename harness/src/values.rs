//! Options' values, as people type them.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use shmlink::config::{SETTINGS, parse_bytes, parse_count, parse_time};
use shmlink::platform::Site;
use shmlink::{Config, Rank};

use crate::inject::Fault;
use crate::scenarios::Scenario;

type Parsed<T> = Result<T, String>;

const TIMES: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(36_525 * 24 * 60 * 60);

/// Case does not matter in a name, and `_` and a space are `-`.
fn as_name(text: &str) -> String {
    text.trim().to_lowercase().replace(['_', ' '], "-")
}

pub(crate) fn scenario(text: &str) -> Parsed<&'static Scenario> {
    Scenario::named(&as_name(text)).ok_or_else(|| {
        let names: Vec<_> = Scenario::all().map(|scenario| scenario.name).collect();
        format!("there is no such scenario; there are {}", names.join(", "))
    })
}

pub(crate) fn site(text: &str) -> Parsed<Site> {
    match Site::ALL.iter().copied().find(|site| site.name() == as_name(text)) {
        Some(site) if Site::ordered().any(|ordered| ordered == site) => Ok(site),
        Some(_) => Err("that site is relaxed already, so it cannot be weakened".into()),
        None => Err("there is no such site; `shmlink list sites` lists them".into()),
    }
}

pub(crate) fn number<T: TryFrom<u64>>(text: &str) -> Parsed<T> {
    parse_count(text).ok_or("not a whole number")?.try_into().map_err(|_| "too large".into())
}

pub(crate) fn threads(text: &str) -> Parsed<u16> {
    let count = number(text).ok().filter(|count| (1..=1024).contains(count));
    count.ok_or_else(|| "not a whole number from 1 to 1024".into())
}

pub(crate) fn rank(text: &str) -> Parsed<Rank> {
    number(text).map(Rank)
}

pub(crate) fn bytes(text: &str) -> Parsed<u64> {
    parse_bytes(text).ok_or_else(|| format!("{text:?} is not a size, such as 100, 4k or 1MiB"))
}

/// Both ends count.
pub(crate) fn size(text: &str) -> Parsed<RangeInclusive<u64>> {
    let (least, most) = text.split_once("..").unwrap_or((text, text));
    let size = bytes(least)?..=bytes(most.strip_prefix('=').unwrap_or(most))?;
    if size.is_empty() { Err("the range is empty: MIN is above MAX".into()) } else { Ok(size) }
}

/// As in Rust, the end counts only after `..=`.
pub(crate) fn seeds(text: &str) -> Parsed<Range<u64>> {
    let (start, end) = text.split_once("..").ok_or("not a range, such as 0..1000")?;
    let end = match end.strip_prefix('=') {
        Some(last) => number::<u64>(last)?.checked_add(1).ok_or("too large")?,
        None => number(end)?,
    };
    let seeds = number(start)?..end;
    if seeds.is_empty() { Err("the range is empty: A..B ends before B".into()) } else { Ok(seeds) }
}

pub(crate) fn probability(text: &str) -> Parsed<f64> {
    let value = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse().map(|percent: f64| percent / 100.0),
        None => text.trim().parse(),
    };
    let value = value.ok().filter(|value| (0.0..=1.0).contains(value));
    value.ok_or_else(|| "not a probability from 0 to 1, such as 0.02 or 2%".into())
}

pub(crate) fn time(text: &str) -> Parsed<Duration> {
    let time = parse_time(text).filter(|time| TIMES.contains(time));
    time.ok_or_else(|| "not a time from 1ms to 100years with its unit, such as 500ms or 30s".into())
}

/// Gives the setting's own name, and its value as `shmlink info` shows it.
pub(crate) fn setting(text: &str) -> Parsed<(&'static str, String)> {
    let (name, value) = text.split_once('=').ok_or("not of the form NAME=VALUE")?;
    let config = Config::new().set(name, value).map_err(|error| error.to_string())?;
    let is_set = |setting: &&_| config.origin(setting) == shmlink::config::Origin::Config;
    let setting = SETTINGS.iter().find(is_set).expect("one has just been set");
    Ok((setting.name, (setting.show)(&config.without_env())))
}

pub(crate) fn fault(text: &str) -> Parsed<(Rank, u64, Fault)> {
    let [sender, frame, fault] = text.splitn(3, ':').collect::<Vec<_>>()[..] else {
        return Err("not of the form RANK:FRAME:FAULT, such as 0:12:drop".into());
    };
    Ok((rank(sender)?, number(frame)?, fault.parse()?))
}
