//! `shmlink info`.

use std::{fs, thread};

use rustix::process::{Resource, getrlimit};
use shmlink::config::{Origin, SETTINGS, Settings, show_bytes};
use shmlink::job::{Environment, Launcher};
use shmlink::platform::Host;
use shmlink::platform::linux::LinuxHost;
use shmlink::{Config, Endpoint, Rank};

use super::{Exit, Trouble, say};
use crate::drive::fresh_job_name;

pub(super) fn run() -> Result<Exit, Trouble> {
    let config = Config::new();
    let settings = config.resolve().map_err(Trouble::usage)?;
    let mut lines = vec![format!("shmlink {}\n", env!("CARGO_PKG_VERSION"))];
    lines.push(format!("{:<20} {:<8} {:<12} meaning", "setting", "value", "origin"));
    for setting in SETTINGS {
        let origin = match config.origin(setting) {
            Origin::Default => "default",
            Origin::Environment | Origin::Config => "environment",
        };
        let value = Some((setting.show)(&settings)).filter(|value| !value.is_empty());
        let value = value.as_deref().unwrap_or("(empty)");
        lines.push(format!("{:<20} {value:<8} {origin:<12} {}", setting.name, setting.meaning));
    }
    lines.push("\nthis machine".to_owned());
    lines.extend(machine(&settings).map(|(name, fact)| format!("{name:<20} {fact}")));
    say(lines.join("\n"));
    Ok(Exit::Passed)
}

fn machine(settings: &Settings) -> [(&'static str, String); 9] {
    let read = |path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let limit = |resource, show: fn(u64) -> String| {
        getrlimit(resource).current.map_or_else(|| "no limit".to_owned(), show)
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let endpoint = Endpoint::join(&fresh_job_name(), Rank(0), 1);
    let has_membarrier = LinuxHost::new(None).is_ok_and(|host| host.has_heavy_fence());
    let fences = match has_membarrier {
        true => "yes: a rank that goes to sleep fences for its senders",
        false => "no: each send has a fence",
    };
    let scope = match read("/proc/sys/kernel/yama/ptrace_scope").as_deref() {
        None | Some("0") => "does not keep one process from reading another's memory",
        Some(_) => "keeps one process from reading another's memory",
    };
    let launcher = Launcher::choose(settings.bootstrap, &Environment::of_process());
    [
        ("kernel", read("/proc/sys/kernel/osrelease").unwrap_or_else(|| "unknown".to_owned())),
        ("cores", cores.to_string()),
        ("endpoints", endpoint.map_or_else(|error| format!("no: {error}"), |_| "yes".to_owned())),
        ("membarrier", fences.to_owned()),
        ("ptrace_scope", scope.to_owned()),
        ("open files", limit(Resource::Nofile, |count| count.to_string())),
        ("file size", limit(Resource::Fsize, show_bytes)),
        ("address space", limit(Resource::As, show_bytes)),
        ("launcher", launcher.name().to_owned()),
    ]
}
