//! Counts, sizes and times, as people type them and as they mistype them.

use std::process::Command;
use std::time::Duration;

use shmlink::config::{SETTINGS, Settings};
use shmlink::{Config, Error};

fn with(name: &str, value: &str) -> Result<Settings, Error> {
    Config::new().set(name, value).map(|config| config.without_env())
}

#[test]
fn no_setting_joins_two_numbers_into_one() {
    let numbers =
        ["1 5", "1\t5", "1\u{a0}5", "1. 5", "1 .5", "1.2 5", "1_ 5", "1 e3", "1,5", "1 024"];
    let names = ["socket_dir", "secret_file", "network_interface"];
    for setting in SETTINGS.iter().filter(|setting| !names.contains(&setting.name)) {
        for number in numbers {
            for unit in ["", "M", " KiB", "s", " ms", "m 3s"] {
                let value = format!("{number}{unit}");
                let is_refused =
                    matches!(with(setting.name, &value), Err(Error::BadSetting { .. }));
                assert!(is_refused, "{}={value}", setting.name);
            }
        }
    }
}

#[test]
fn a_size_is_exact_or_refused() {
    let size = |text| with("max_message_size", text).ok().map(|set| set.max_message_size);
    for text in ["1536", "1.5k", "1.5 KiB", "1.5\u{a0}KiB", "1_536 B", "1.536e3", "15360E-1"] {
        assert_eq!(size(text), Some(1536), "{text}");
    }
    for text in ["4.096", "1.5 B", "1M 5k", "k", "", "184467440737095516155"] {
        assert_eq!(size(text), None, "{text}");
    }
}

#[test]
fn a_time_is_exact_or_refused() {
    let time = |text| with("join_timeout", text).ok().map(|set| set.join_timeout);
    for text in ["90s", "90 S", "1.5min", "1m30s", "1 m 30 s", "90_000ms", "90000000μs"] {
        assert_eq!(time(text), Some(Duration::from_secs(90)), "{text}");
    }
    assert_eq!(time("0"), Some(Duration::ZERO));
    for text in ["90", "1m 30", "1m 3 0s", "1:30", "-1s", "18446744073709551615s 1000ms"] {
        assert_eq!(time(text), None, "{text}");
    }
}

#[test]
#[cfg_attr(not(target_pointer_width = "64"), ignore = "starts itself, so it cannot be emulated")]
fn a_variable_in_any_case_takes_effect_or_is_warned_of() {
    const CHILD: &str = "SHMLINK_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        let settings = Config::new().resolve().unwrap();
        return assert_eq!((settings.fifo_size, settings.max_queued), (32, 7));
    }
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .envs([(CHILD, "1"), ("shmlink_fifo_size", "32"), ("shmlink_warp", "9")])
        .envs([("Shmlink_Max_Queued", "8"), ("SHMLINK_MAX_QUEUED", "7")])
        .output()
        .unwrap();
    let warnings = "shmlink: ignoring Shmlink_Max_Queued, since SHMLINK_MAX_QUEUED is set too\n\
        shmlink: ignoring shmlink_warp, which names no setting\n";
    let said = String::from_utf8_lossy(&child.stderr);
    assert_eq!((child.status.success(), &*said), (true, warnings));
}

#[test]
#[cfg_attr(not(target_pointer_width = "64"), ignore = "starts itself, so it cannot be emulated")]
fn the_environment_yields_to_a_config_and_warns_once_of_an_unknown_name() {
    const CHILD: &str = "SHMLINK_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        let settings = Config::new().resolve().unwrap();
        assert_eq!((settings.fifo_size, settings.eager_limit), (32, 1024));
        assert_eq!(Config::new().set("fifo_size", "16").unwrap().resolve().unwrap().fifo_size, 16);
        return;
    }
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .envs([(CHILD, "1"), ("SHMLINK_FIFO_SIZE", "32"), ("SHMLINK_EAGER_LIMIT", " 1 KiB")])
        .env("SHMLINK_WARP", "9")
        .output()
        .unwrap();
    let warning = "shmlink: ignoring SHMLINK_WARP, which names no setting\n";
    assert_eq!((child.status.success(), &*String::from_utf8_lossy(&child.stderr)), (true, warning));
}
