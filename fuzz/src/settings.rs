//! Lines of `NAME=VALUE`, as people type them. A refusal names its cause; what is accepted can be
//! shown and read back, means the same in any case and with space around it, and starts an endpoint.

use shmlink::config::{SETTINGS, parse_bytes, show_bytes};
use shmlink::{Config, Error, Rank, Tag};

use crate::parts::{BRIEF, join};
use crate::support::solo::{self, SoloHost};
use crate::support::stand_in::roll;

fn set(config: &Config, name: &str, value: &str) -> Option<Config> {
    let outcome = config.clone().set(name, value);
    let untidy_name = format!(" {}\t", name.to_ascii_uppercase());
    // Paths, and the names of hosts and interfaces, keep their case.
    let is_name =
        ["/a/path", "host:1", "eth0"].iter().any(|it| Config::new().set(name, it).is_ok());
    let shouted = if is_name { value.to_owned() } else { value.to_ascii_uppercase() };
    let untidy = config.clone().set(&untidy_name, format!("\t{shouted} "));
    let meaning = |outcome: &Result<Config, _>| outcome.as_ref().ok().map(Config::without_env);
    assert_eq!(meaning(&untidy), meaning(&outcome), "{name:?} = {value:?}");

    let refusal = outcome.as_ref().err().map(|error| (error, error.to_string()));
    match refusal {
        None => {}
        Some((Error::UnknownSetting { .. }, text)) => assert!(text.contains(&format!("{name:?}"))),
        Some((Error::BadSetting { .. }, text)) => assert!(text.contains(&format!("{value:?}"))),
        Some((_, text)) => panic!("{text}"),
    }
    outcome.ok()
}

/// Runs one input.
pub fn run(input: &[u8]) {
    let mut config = Config::new();
    for line in String::from_utf8_lossy(input).lines().take(32) {
        // A line with no name is tried on every setting.
        let (names, value) = match line.split_once('=') {
            Some((name, value)) => (vec![name], value),
            None => (SETTINGS.iter().map(|setting| setting.name).collect(), line),
        };
        config = names.iter().fold(config, |old, name| set(&old, name, value).unwrap_or(old));
        if let Some(bytes) = parse_bytes(value) {
            assert_eq!(parse_bytes(&show_bytes(bytes)), Some(bytes));
        }
    }
    let settings = config.without_env();
    let shown = SETTINGS.iter().try_fold(Config::new(), |shown, setting| {
        shown.set(setting.name, (setting.show)(&settings))
    });
    assert_eq!(shown.unwrap().without_env(), settings);

    // This host takes no `socket_dir`, so an input cannot make files.
    let mut endpoint = join(&SoloHost::new(), roll(&solo::new_run(), 0, 1), &settings).unwrap();
    endpoint.send_timeout(Rank(0), Tag(0), &[], BRIEF).unwrap();
    assert!(endpoint.recv_timeout(Rank(0), Tag(0), BRIEF).unwrap().is_empty());
}
