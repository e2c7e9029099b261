//! Settings, as people type them.

use std::fmt::Write;
use std::time::Duration;

use shmlink::config::{SETTINGS, Settings};
use shmlink::{Config, Error};

use crate::{assert_matches, config};

fn with(name: &str, value: &str) -> Settings {
    Config::new().set(name, value).unwrap().without_env()
}

#[test]
fn one_value_has_many_spellings() {
    let spellings: [(&str, &[&str]); 4] = [
        ("max_frag_size", &["4096", "4k", "4K", "4KiB", "4 KiB", " 4 kib ", "4kB", "4_096"]),
        ("fifo_size", &["1024", " 1024\t", "1_024", "+1024"]),
        ("spin_time", &["2ms", "2 ms", "2MS", "2000us", "2000µs", "0.002s"]),
        ("reliable", &["on", "ON", "True", "yes", "1"]),
    ];
    for (name, values) in spellings {
        let clean = with(name, values[0]);
        assert_ne!(clean, Settings::default());
        for value in values {
            assert_eq!(with(name, value), clean, "{name}={value}");
        }
    }
}

#[test]
fn one_name_has_many_spellings() {
    for name in ["fifo_size", "FIFO_SIZE", " fifo-size ", "SHMLINK_FIFO_SIZE"] {
        assert_eq!(with(name, "7").fifo_size, 7);
    }
    assert_matches!(Config::new().set("fifo", 7), Err(Error::UnknownSetting { .. }));
}

#[test]
fn a_typed_setter_does_what_the_text_does() -> Result<(), Error> {
    let typed = Config::new().fifo_size(7)?.max_unmatched(5000)?.reliable(true)?;
    let typed = typed.spin_time(Duration::new(61, 1))?.socket_dir("/tmp/a")?;
    let text = "fifo_size=7 max_unmatched=5000 reliable=on spin_time=61s1ns socket_dir=/tmp/a";
    assert_eq!(typed.without_env(), config(text).without_env());
    assert_eq!(
        Config::new().join_timeout(Duration::MAX)?.without_env().join_timeout,
        Duration::MAX
    );
    assert_eq!(Config::new().fifo_size(0), Config::new().set("fifo_size", 0));
    assert_matches!(Config::new().socket_dir("/tmp/a "), Err(Error::BadSetting { .. }));
    Ok(())
}

#[test]
fn a_job_of_one_has_no_use_for_a_rendezvous() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = config("join_timeout=1s").set("rendezvous", taken.local_addr().unwrap()).unwrap();
    assert_eq!(shmlink::Endpoint::standalone_with(&config).map(|it| it.size()), Ok(1));
}

#[test]
fn a_bad_value_is_named_with_what_is_allowed() {
    for value in ["0", "-1", "65537", "many", "", "1.5", "99999999999999999999999"] {
        let error = Config::new().set("fifo_size", value).unwrap_err().to_string();
        let allowed = "it must be a whole number from 1 to 65536";
        assert_eq!(error, format!("fifo_size cannot be {value:?}: {allowed}"));
    }
    assert_matches!(Config::new().set("spin_time", 50), Err(Error::BadSetting { .. }));
    assert_matches!(Config::new().set("eager_limit", "4 KiX"), Err(Error::BadSetting { .. }));
}

#[test]
fn every_default_can_be_typed_as_it_is_shown() {
    for setting in SETTINGS {
        let shown = (setting.show)(&Settings::default());
        assert_eq!(with(setting.name, &shown), Settings::default());
    }
}

#[test]
fn the_manual_lists_the_table() {
    let mut table = String::from("| setting | default | meaning | allowed |\n|---|---|---|---|\n");
    for setting in SETTINGS {
        let (default, allowed) = ((setting.show)(&Settings::default()), (setting.allowed)());
        let (name, meaning) = (setting.name, setting.meaning);
        writeln!(table, "| `{name}` | {default} | {meaning} | {allowed} |").unwrap();
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let prose = manual.split("| setting |").next().unwrap();
    if std::env::var_os("SHMLINK_TEST_BLESS").is_some() {
        return std::fs::write(path, format!("{prose}{table}")).unwrap();
    }
    assert_eq!(manual[prose.len()..], table, "run this with SHMLINK_TEST_BLESS=1 to update it");
}
